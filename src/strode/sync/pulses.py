"""Matching two lists of events by their intervals. Either may miss some, and have others of its own."""

import numpy as np

from strode.clock.noise import normal_density
from strode.data import Floats, Ints
from strode.sync.decision import MOST_SPEED_ERROR, NO_MATCH, SURE, Match, Pairs, chance_of_lead, probability_of
from strode.sync.mapping import OUTLIER, ClockMap, best_path, fit_map

RUN = 24
"""Events in one probe: a run of the other's, which is tried against every event of the reference."""
MOST_PROBES, FEWEST_PROBES, MOST_TRIALS = 48, 8, 500_000
PRUNED_AFTER, BEAM = 6, 300
MISSED = 0.3
STEP_COST = 15.0
"""In nats."""
JITTERS = (4e-4, 3e-3, 2e-2)
"""As shares of the usual interval."""
FEWEST_EVENTS = 4
LEAST_PAIRED = 0.4
"""The share of the sparser list that must find partners, where the two overlap."""


def match_events(reference: Floats, other: Floats, resolution: float, most_offset: float) -> Match:
    """Both lists rise, and are in seconds. `resolution` is the standard deviation that sampling gives a pair."""
    if min(len(reference), len(other)) < FEWEST_EVENTS:
        return NO_MATCH
    # Probes are best drawn from the shorter list, where most events have partners.
    if 2 * len(reference) < len(other):
        return _matched(other, reference, resolution, most_offset).swapped()
    return _matched(reference, other, resolution, most_offset)


def _matched(reference: Floats, other: Floats, resolution: float, most_offset: float) -> Match:
    count = np.clip(MOST_TRIALS // len(reference), FEWEST_PROBES, MOST_PROBES)
    # A probe fails if its first event was missed, so short lists get several that overlap.
    count = min(count, max(4, 3 * len(other) // RUN))
    starts = np.unique(
        np.linspace(0, max(len(other) - RUN // 2, min(3, len(other) - FEWEST_EVENTS)), count).astype(int)
    )
    jitters = np.unique(np.maximum(np.multiply(JITTERS, _usual_gap(reference)), resolution))
    trials = [[_probe(reference, other[at : at + RUN], jitter, most_offset) for at in starts] for jitter in jitters]
    probes = min(trials, key=lambda probes: sum(np.log(probe.chance) for probe in probes))
    best = min(probes, key=lambda probe: probe.chance)
    # Probes that share no events are separate witnesses, so the second best may vouch for the best.
    tests = len(starts) * len(jitters)
    chance = best.chance * tests
    if best.pairs is None:
        return NO_MATCH
    offset, time = best.alternatives[0], best.pairs.other[0]
    sure = [probe.pairs for probe in probes if probe.pairs and probability_of(probe.chance) >= SURE] or [best.pairs]
    for probe, pairs in ((probe, probe.pairs) for probe in probes if probe.pairs):
        apart = abs(pairs.other[0] - time)
        is_separate = apart > np.ptp(best.pairs.other) + np.ptp(pairs.other)
        if is_separate and abs(probe.alternatives[0] - offset) < MOST_SPEED_ERROR * apart:
            chance = min(chance, best.chance * tests * min(1, probe.chance * tests))
    times, first = np.unique(np.concatenate([pairs.other for pairs in sure]), return_index=True)
    partners = np.concatenate([pairs.reference for pairs in sure])[first]
    guide = fit_map(Pairs(times, partners, np.zeros(len(times), int), resolution / 10))
    return Match(min(chance, 1.0), guide and paired(reference, other, guide, resolution), best.alternatives)


def paired(reference: Floats, other: Floats, guide: ClockMap, resolution: float, slack: float = 0.0) -> Pairs | None:
    """Every event that has a partner where the guide expects one, give or take `slack` seconds. None if few do."""
    for _ in range(3):
        lines = np.array([guide.along(other, np.full(len(other), line)) for line in range(len(guide.steps) + 1)])
        expected, sd = other + lines[:, 0], np.hypot(lines[:, 1], guide.scatter) + slack / OUTLIER
        partners = _nearest(reference, expected)
        ratios = normal_density(partners - expected, sd) * _usual_gap(reference)
        segments = _likeliest_lines(np.log(MISSED + (1 - MISSED) * ratios))
        chosen, expected, sd = (part[segments, np.arange(len(other))] for part in (partners, expected, sd))
        kept = np.abs(chosen - expected) < np.minimum(OUTLIER * sd, _usual_gap(reference) / 3)
        if (refitted := fit_map(Pairs(other[kept], chosen[kept], segments[kept], resolution / 10))) is None:
            return None
        guide, slack = refitted, 0.0
    pairs = guide.pairs
    spans = [np.ptp(np.searchsorted(*both)) + 1 for both in ((other, pairs.other), (reference, pairs.reference))]
    return pairs if len(pairs.other) >= LEAST_PAIRED * min(spans) else None


def _likeliest_lines(evidence: Floats) -> Ints:
    """For each event, from its `evidence` for each line. A probe in an even burst can offer a line that is one off."""
    if len(evidence) == 1:
        return np.zeros(evidence.shape[1], int)
    return best_path(evidence.T, STEP_COST, STEP_COST)


def _probe(reference: Floats, run: Floats, jitter: float, most_offset: float) -> Match:
    """Pair the run's first event with each of the reference's, and extend a line through the partners that follow."""
    offsets = reference - run[0]
    if not len(offsets := offsets[np.abs(offsets) <= most_offset]):
        return NO_MATCH
    density = 1 / _usual_gap(reference)
    # For each hypothesis: its score, and the weighted sums of 1, t, t², y and ty, for a line y(t) about its offset.
    sums = np.tile([[0], [1], [0], [(jitter / MOST_SPEED_ERROR) ** 2], [0], [0.0]], len(offsets))
    partners = np.full((len(run), len(offsets)), np.nan)
    partners[0] = offsets + run[0]
    for index, elapsed in enumerate(run[1:] - run[0], 1):
        if index == PRUNED_AFTER:
            kept = np.argsort(-sums[0], kind="stable")[:BEAM]
            offsets, sums, partners = offsets[kept], sums[:, kept], partners[:, kept]
        score, count, t, tt, y, ty = sums
        leverage = (elapsed - t / count) / (tt - t**2 / count)
        expected = run[index] + offsets + y / count + leverage * (ty - t * y / count)
        variance = jitter**2 * (1 + 1 / count + leverage * (elapsed - t / count))
        nearest = _nearest(reference, expected)
        ratio = (1 - MISSED) * normal_density(nearest - expected, np.sqrt(variance))
        score += np.log(MISSED + ratio / density)
        hit = ratio / density > MISSED
        shift = nearest - run[index] - offsets
        sums[1:] += hit * np.array(np.broadcast_arrays(1, elapsed, elapsed**2, shift, elapsed * shift))
        partners[index, hit] = nearest[hit]
    order = np.argsort(-sums[0], kind="stable")
    best, hits = sums[0, order[0]], np.isfinite(partners[:, order[0]])
    # A line that starts from a close neighbour, and then finds the same partners, is no rival.
    shared = (partners[:, order] == partners[:, order[:1]]).sum(0)
    rivals = order[2 * shared < hits.sum()]
    # Where rivals fit nearly as well, as periodic pulses do, the luck of one missed event decides between them.
    worth = np.log(1 / (np.sqrt(2 * np.pi) * jitter * density * MISSED))
    least_scale = max(1.0, worth * sums[0, rivals].max(initial=0) / max(best, 1))
    pairs = Pairs(run[hits], partners[hits, order[0]], np.zeros(hits.sum(), int), 0.0)
    alternatives = offsets[[order[0], *rivals[:4]]].tolist()
    return Match(chance_of_lead(best, sums[0, rivals], least_scale), pairs, alternatives)


def _nearest(events: Floats, times: Floats) -> Floats:
    after = np.searchsorted(events, times).clip(1, len(events) - 1)
    return np.where(times - events[after - 1] < events[after] - times, events[after - 1], events[after])


def _usual_gap(events: Floats) -> float:
    return float(np.median(np.diff(events)))
