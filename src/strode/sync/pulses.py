"""Matching two lists of events by their intervals. Either may miss some, and have others of its own."""

from typing import NamedTuple

import numpy as np

from strode.clock.noise import normal_density
from strode.data import Floats, Ints
from strode.sync.decision import MOST_SPEED_ERROR, NO_MATCH, SURE, Match, Pairs, chance_of_lead, probability_of
from strode.sync.mapping import OUTLIER, ClockMap, best_path, fit_map

RUN = 24
"""Events in one probe: a run of the other's, which is tried against every event of the reference."""
MOST_PROBES, FEWEST_PROBES, MOST_TRIALS = 32, 8, 300_000
ANCHORS, PRUNED_AFTER, BEAM = 3, 8, 300
MISSED = 0.3
STEP_COST = 15.0
"""In nats."""
JITTERS = (4e-4, 3e-3, 2e-2)
"""As shares of the usual interval."""
VARIATIONS = 2
"""Successive intervals spread over about so many times their usual difference."""
FEWEST_EVENTS = 4
LEAST_PAIRED = 0.4
"""The share of the sparser list that must find partners, where the two overlap."""


class Search(NamedTuple):
    reference: Floats
    jitter: float
    spacing: float
    """One over the density of chance partners."""
    most_offset: float


class Lines(NamedTuple):
    """The best first."""

    scores: Floats
    offsets: Floats
    partners: Floats
    """(event, line): the reference's time, or NaN."""


def match_events(reference: Floats, other: Floats, resolution: float, most_offset: float) -> Match:
    """Both lists rise, and are in seconds. `resolution` is the standard deviation that sampling gives a pair."""
    if min(len(reference), len(other)) < FEWEST_EVENTS:
        return NO_MATCH
    # Probes are best drawn from the shorter list, where most events have partners.
    if 2 * len(reference) < len(other):
        return _matched(other, reference, resolution, most_offset).swapped()
    return _matched(reference, other, resolution, most_offset)


def _matched(reference: Floats, other: Floats, resolution: float, most_offset: float) -> Match:
    count = min(np.clip(MOST_TRIALS // len(reference), FEWEST_PROBES, MOST_PROBES), 2 * len(other) // RUN + 1)
    starts = np.linspace(0, max(len(other) - RUN, 0), count).astype(int)
    gap = _usual_gap(reference)
    jitters = np.unique(np.maximum(np.multiply(JITTERS, gap), resolution))
    # Among nearly even events, one that fits by chance makes the next likely to: they are as if this dense.
    spacing = gap if most_offset < gap else VARIATIONS * np.median(np.abs(np.diff(reference, 2)))
    searches = [Search(reference, jitter, min(gap, max(spacing, 8 * jitter)), most_offset) for jitter in jitters]
    trials = [[_probe(search, other[at : at + RUN]) for at in starts] for search in searches]
    probes = min(trials, key=lambda probes: sum(np.log(probe.chance) for probe in probes))
    best = min(probes, key=lambda probe: probe.chance)
    if best.pairs is None:
        return NO_MATCH
    chance = best.chance * len(starts) * len(jitters)
    sure = [probe.pairs for probe in probes if probe.pairs and probability_of(probe.chance) >= SURE] or [best.pairs]
    times, first = np.unique(np.concatenate([pairs.other for pairs in sure]), return_index=True)
    partners = np.concatenate([pairs.reference for pairs in sure])[first]
    guide = fit_map(Pairs(times, partners, np.zeros(len(times), int), resolution / 10))
    return Match(min(chance, 1.0), paired(reference, other, guide, resolution) if guide else None, best.alternatives)


def paired(reference: Floats, other: Floats, guide: ClockMap, resolution: float, slack: float = 0.0) -> Pairs | None:
    """Every event that has a partner where the guide expects one, give or take `slack` seconds. None if few do."""
    for _ in range(3):
        lines = np.array([guide.along(other, np.full(len(other), line)) for line in range(len(guide.steps) + 1)])
        expected, sd = other + lines[:, 0], np.hypot(lines[:, 1], guide.scatter) + slack / OUTLIER
        partners = nearest(reference, expected)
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


def _probe(search: Search, run: Floats) -> Match:
    """A stray event is the start of few lines, among which one would win too easily. So several events start them."""
    trials = [_lines(search, run, anchor) for anchor in range(ANCHORS)]
    if not (trials := [trial for trial in trials if len(trial.scores)]):
        return NO_MATCH
    winner = max(trials, key=lambda trial: trial.scores[0])
    best, partners = winner.scores[0], winner.partners[:, 0]
    hits = np.isfinite(partners)
    # A line that finds the same partners is no rival.
    rivals = [2 * (trial.partners == partners[:, None]).sum(0) < hits.sum() for trial in trials]
    scores = [trial.scores[rival] for trial, rival in zip(trials, rivals, strict=True)]
    # Where rivals fit nearly as well, as periodic pulses do, the luck of one missed event decides between them.
    worth = np.log(search.spacing / (np.sqrt(2 * np.pi) * search.jitter * MISSED))
    least_scale = max(1.0, worth * np.concatenate(scores).max(initial=0) / max(best, 1))
    chance = max(chance_of_lead(best, rival_scores, least_scale) for rival_scores in scores)
    alternatives = [
        winner.offsets[0],
        *winner.offsets[next(r for t, r in zip(trials, rivals, strict=True) if t is winner)][:4],
    ]
    return Match(chance, Pairs(run[hits], partners[hits], np.zeros(hits.sum(), int), 0.0), [*map(float, alternatives)])


def _lines(search: Search, run: Floats, anchor: int) -> Lines:
    """Pair one event of the run with each of the reference's, and fit a line through the partners that follow."""
    reference, jitter, spacing, most_offset = search
    offsets = reference - run[anchor]
    offsets = offsets[np.abs(offsets) <= most_offset]
    # For each line y(t) about its offset: its score, and the sums of 1, t, t², y and ty, with the speed's prior in t².
    sums = np.tile(np.array([0, 1, 0, (jitter / MOST_SPEED_ERROR) ** 2, 0, 0])[:, None], len(offsets))
    partners = np.full((len(run), len(offsets)), np.nan)
    partners[anchor] = offsets + run[anchor]
    for done, index in enumerate(np.delete(np.arange(len(run)), anchor)):
        if done == PRUNED_AFTER:
            kept = np.argsort(-sums[0], kind="stable")[:BEAM]
            offsets, sums, partners = offsets[kept], sums[:, kept], partners[:, kept]
        score, count, t, tt, y, ty = sums
        elapsed = run[index] - run[anchor]
        leverage = (elapsed - t / count) / (tt - t**2 / count)
        expected = run[index] + offsets + y / count + leverage * (ty - t * y / count)
        sd = jitter * np.sqrt(1 + 1 / count + leverage * (elapsed - t / count))
        found = nearest(reference, expected)
        ratio = (1 - MISSED) * normal_density(found - expected, sd) * spacing
        score += np.log(MISSED + ratio)
        hit = ratio > MISSED
        sums[1:4] += hit * elapsed ** np.arange(3)[:, None]
        sums[4:] += hit * (found - run[index] - offsets) * elapsed ** np.arange(2)[:, None]
        partners[index, hit] = found[hit]
    order = np.argsort(-sums[0], kind="stable")
    return Lines(sums[0, order], offsets[order], partners[:, order])


def nearest(events: Floats, times: Floats) -> Floats:
    after = np.searchsorted(events, times).clip(1, len(events) - 1)
    return np.asarray(events[after - (times - events[after - 1] < events[after] - times)])


def _usual_gap(events: Floats) -> float:
    return float(np.median(np.diff(events)))
