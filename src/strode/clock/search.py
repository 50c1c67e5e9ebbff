"""Beam search for the likeliest story: the gap before each row, and where the stamps or the counter went wrong.

Each hypothesis carries a Kalman filter of the clock's time and period. Those that expect the same future are merged,
so the weights that remain add up to the marginal likelihood, by which structures and noises are compared.
"""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from strode.clock.noise import (
    COVARIANCE,
    PERIOD,
    PERIOD_VARIANCE,
    TIME,
    TIME_VARIANCE,
    Noise,
    advance,
    any_size,
    correct,
    hear,
)
from strode.data import Flags, Floats, Ints
from strode.support.compiled import compiled, compiled_part

WIDTH, ROOM = 32, 2048
HOPELESS, UNPROMISING = 1e-10, 1e-7
"""Beside the best hypothesis, one is dropped below the first, or below the second if nothing on its row supports it."""
STEP_CHANCE, RATE_CHANCE, RESTART_CHANCE, WILD_COUNT = 1e-5, 1e-6, 1e-5, 1e-4
"""For each row."""
RESTART_IN_OUTAGE = 0.05
TAIL = 0.25
"""The chance that an outage is longer than n ticks falls as n to the minus this."""
NOMINAL_SPREAD, PERIOD_SPREAD, SEQUENCE_SPREAD = 5e-5, 0.05, 1e-3
"""A period is the nominal one to within the first, or else near its first guess. Sequences differ by the third."""
LONG = 16
"""The content cannot tell gaps of this many ticks from longer ones."""
WEIGHT, COUNT, OPEN, PARENT, GAP, DRAWN_PARENT, DRAWN_GAP, FAULTS = range(5, 13)
"""What a hypothesis holds after its Kalman state."""
MAY_JUMP, MUST_JUMP = 1.0, 2.0
"""How open a hypothesis is, after a long gap whose length it has guessed, or has left to the next stamp."""
PACKETS = 3
"""The most whole packets whose loss is tried by its exact length, where that is long."""
SLOPE_STAMPS = 24
JUMP, RATE, RESTART, WILD, NOMINAL = 1, 2, 4, 8, 16


class Observations(NamedTuple):
    """An entry for each row. `stamps` and `counts` are in ticks, and NaN on a row that has none to listen to."""

    first: Flags
    content: Floats
    """(row, option): the likelihood of a gap of `shortest` + option."""
    shortest: Floats
    variance: Floats
    """Of a gap, about its option. It is 0 on a steady clock."""
    boundary: Ints
    """1 if the row begins a packet or a burst, and otherwise 0."""
    stamps: Floats
    speed_ratio: Floats
    """The stamps' slope after each row, over that before it: the proposal for a change of rate."""
    counts: Floats

    def with_stamps(self, stamps: Floats) -> "Observations":
        heard, ratio = np.flatnonzero(np.isfinite(stamps)), np.ones(len(stamps))
        if self.content.shape[1] > 1:
            lag, window = int(np.clip(len(heard) // 100, 1, 4)), int(np.clip(len(heard) // 6, 3, SLOPE_STAMPS))
            rises = pd.DataFrame({"stamp": stamps[heard], "row": heard, "sequence": np.cumsum(self.first)[heard]}).diff(
                lag
            )
            slopes = (rises.stamp / rises.row).where(rises.sequence == 0)
            before, after = (own.rolling(window, 3).median().sort_index() for own in (slopes, slopes[::-1]))
            ratio[heard] = after.shift(1 - lag) / before.shift()
        return self._replace(stamps=stamps, speed_ratio=np.where((ratio > 0.01) & (ratio < 100), ratio, 1.0))


class Story(NamedTuple):
    """`gaps` and `faults` are the likeliest. `drawn` gaps are from the posterior, and are cut off at `LONG`."""

    gaps: Floats
    drawn: Ints
    faults: Ints
    log_likelihood: float


class ClockModel(NamedTuple):
    """`prior` is (boundary, option). The counter's `modulus` is 0 if it never wraps."""

    prior: Floats
    packet: int
    modulus: float
    noise: Noise
    mixture: Floats


class _Trail(NamedTuple):
    """Every row's hypotheses, end to end, from which the best story is traced back."""

    ends: Ints
    gaps: Floats
    links: NDArray[np.uint8]
    """(hypothesis, 4): its parent, its faults, and a parent and a gap drawn from those that were merged into it."""


def search(seen: Observations, model: ClockModel, period: float, nominal: float) -> Story:
    """`period` is a first guess, and `nominal` is the period of the given rate, or 0."""
    rows, guesses = (
        len(seen.first),
        [(period, PERIOD_SPREAD, 0), (nominal, NOMINAL_SPREAD, NOMINAL)][: 1 + bool(nominal)],
    )
    beam, room = np.zeros((WIDTH, FAULTS + 1)), rows * WIDTH
    for own, (guess, spread, flag) in zip(beam, guesses, strict=False):
        own[[PERIOD, PERIOD_VARIANCE, WEIGHT, FAULTS]] = guess, (guess * spread) ** 2, 1 / len(guesses), flag
    trail = _Trail(np.zeros(rows + 1, np.int64), np.empty(room), np.empty((room, 4), np.uint8))
    story = Story(np.zeros(rows), np.zeros(rows, np.int64), np.zeros(rows, np.int64), 0.0)
    # Its own generator, so that inference neither needs a seed nor disturbs the caller's.
    draws = np.random.default_rng(0).random(rows + ROOM + 9)
    return story._replace(log_likelihood=_search(seen, model, beam, len(guesses), draws, trail, story))


@compiled
def _search(
    seen: Observations, model: ClockModel, beam: Floats, alive: int, draws: Floats, trail: _Trail, story: Story
) -> float:
    children, options = np.zeros((ROOM + 8, FAULTS + 1)), np.zeros((2 * LONG + 16, 4))
    child, total, unheard, timed = np.zeros(FAULTS + 1), 0.0, 0, False
    for row in range(len(seen.first)):
        count, best, unheard = 0, 0.0, unheard + 1
        stamp, reading, timed = seen.stamps[row], seen.counts[row], timed and not seen.first[row]
        least = UNPROMISING if math.isnan(stamp) and math.isnan(reading) else HOPELESS / 10
        for own in range(alive):
            expected = np.nan if seen.first[row] else beam[own, COUNT]
            for option in range(_options(seen, model, row, reading - expected, options)):
                gap, chance, is_open, fault = options[option]
                if chance * beam[own, WEIGHT] < best * least or count >= ROOM:
                    continue
                _copy(beam[own], child)
                child[WEIGHT], child[PARENT], child[GAP] = chance * child[WEIGHT], own, gap
                child[DRAWN_PARENT], child[DRAWN_GAP] = own, min(gap, LONG)
                child[FAULTS], child[OPEN] = child[FAULTS] * (row == 0) + fault, max(child[OPEN], is_open) * timed
                child[COUNT] = expected + gap if math.isnan(reading) or fault == WILD else reading
                if timed:
                    variance = model.noise.drift * gap + seen.variance[row] * child[PERIOD] ** 2
                    advance(child, gap, model.noise.wander, variance)
                _copy(child, children[count])
                ratio, first = seen.speed_ratio[row], count
                after = (
                    count + 1
                    if math.isnan(stamp)
                    else _stamped(child, stamp, ratio, unheard * timed, model, children, count)
                )
                for new in range(first, after):
                    if children[new, WEIGHT] > best * HOPELESS:
                        _copy(children[new], children[count])
                        count, best = count + 1, max(best, children[new, WEIGHT])
        if not math.isnan(stamp):
            unheard, timed = 0, True
        alive, mass = _merge(children[:count], beam, model.modulus, model.noise.jitter, draws[row:])
        total, trail.ends[row + 1] = total + math.log(mass), trail.ends[row] + alive
        for own in range(alive):
            at = trail.ends[row] + own
            trail.gaps[at], trail.links[at, 0], trail.links[at, 1] = (
                beam[own, GAP],
                beam[own, PARENT],
                beam[own, FAULTS],
            )
            trail.links[at, 2], trail.links[at, 3] = beam[own, DRAWN_PARENT], beam[own, DRAWN_GAP]
    chosen = 0
    for own in range(alive):
        chosen = own if beam[own, WEIGHT] > beam[chosen, WEIGHT] else chosen
    drawn = chosen
    for row in range(len(seen.first) - 1, -1, -1):
        at, other = trail.ends[row] + chosen, trail.ends[row] + drawn
        story.gaps[row], story.faults[row], story.drawn[row] = trail.gaps[at], trail.links[at, 1], trail.links[other, 3]
        chosen, drawn = np.int64(trail.links[at, 0]), np.int64(trail.links[other, 2])  # type: ignore[assignment]
    return total


@compiled_part
def _options(seen: Observations, model: ClockModel, row: int, shown: float, options: Floats) -> int:
    """Fill `options` with (gap, chance, openness, fault), and return how many. The counter rose by `shown`, or NaN."""
    if seen.first[row]:
        return _add(options, 0, 0.0, 1.0, 0.0, 0)
    content, prior, modulus, count = seen.content[row], model.prior[seen.boundary[row]], model.modulus, 0
    long, whole = content[-1] * prior[-1], model.packet > 1 and seen.boundary[row] == 1
    shown = (shown - 1) % modulus + 1 if modulus else shown
    if 1 <= shown < LONG:
        count = _add(options, count, shown, content[int(shown) - 1] * prior[int(shown) - 1], 0.0, 0)
    # Whole turns of the counter can hide an outage, which only stamps can show.
    if shown >= LONG or (shown >= 1 and modulus):
        gap = shown if shown >= LONG else shown + modulus * math.ceil((LONG - shown) / modulus)
        share = model.packet if whole and (gap - 1) % model.packet == 0 else 1
        count = _add(options, count, gap, long * min(1.0, share * long_gap(gap)), MAY_JUMP, 0)
    for option in range(len(content) + PACKETS * whole):
        gap, chance, is_open = seen.shortest[row] + option, 0.0, 0.0
        if option < len(content):
            chance, is_open = content[option] * prior[option], MUST_JUMP * (option == LONG - 1)
        else:
            lost = option - len(content) + 1 + (LONG - 2) // model.packet
            gap, chance, is_open = 1.0 + lost * model.packet, long * 0.6 * 0.3 ** (option - len(content)), MAY_JUMP
        if math.isnan(shown):
            count = _add(options, count, gap, chance, is_open, 0)
        elif gap != shown:
            anywhere, restart = any_count(shown, modulus), RESTART_IN_OUTAGE if gap >= LONG else RESTART_CHANCE
            count = _add(options, count, gap, chance * WILD_COUNT * anywhere, is_open, WILD)
            restart *= 0.5 if abs(seen.counts[row]) < LONG else anywhere
            count = _add(options, count, gap, chance * restart, is_open, RESTART)
    return count


@compiled_part
def _add(options: Floats, count: int, gap: float, chance: float, is_open: float, fault: int) -> int:
    options[count, 0], options[count, 1], options[count, 2], options[count, 3] = gap, chance, is_open, fault
    return count + 1


@compiled
def any_count(rise: float, modulus: float) -> float:
    """The chance of a reading that has nothing to do with the one before."""
    return 1 / max(modulus, 256.0) if modulus else any_size(max(abs(rise), LONG))


@compiled_part
def long_gap(ticks: float) -> float:
    """The probability that a long gap has this many ticks. Outages have any length, so its tail is very heavy."""
    return float(TAIL * LONG**TAIL * max(ticks, LONG) ** (-1 - TAIL))


@compiled_part
def _copy(source: Floats, target: Floats) -> None:
    for place in range(len(source)):
        target[place] = source[place]


@compiled_part
def _stamped(
    before: Floats, stamp: float, ratio: float, rows: int, model: ClockModel, children: Floats, count: int
) -> int:
    """Add the ways in which a hypothesis can meet a stamp: by a delay, a jump or a new rate. Return the new count.

    `rows` have passed since the last stamp, and are 0 if this is the sequence's first.
    """
    noise, timed = model.noise, rows > 0
    usual = noise.jitter**2 + noise.lateness**2
    for fault in (0, JUMP, RATE):
        child, miss = children[count], stamp - before[TIME]
        if fault == JUMP and not (timed and (miss - noise.lateness) ** 2 > 6 * (usual + before[TIME_VARIANCE])):
            continue
        if fault == RATE and abs(ratio - 1) < 0.01:
            continue
        _copy(before, child)
        if fault == RATE:
            change, ticks = (ratio - 1) * child[PERIOD], rows
            child[WEIGHT] *= RATE_CHANCE * rows if timed else 0.01
            child[PERIOD], child[TIME] = child[PERIOD] + change, child[TIME] + change * ticks
            variance = (0.3 * change) ** 2 + (0.005 * child[PERIOD]) ** 2
            child[PERIOD_VARIANCE], child[COVARIANCE] = (
                child[PERIOD_VARIANCE] + variance,
                child[COVARIANCE] + variance * ticks,
            )
            child[TIME_VARIANCE] += (variance + change**2 / 4) * ticks**2
        if fault == JUMP or not timed:
            outage = long_gap(LONG + miss / child[PERIOD]) if before[OPEN] and miss > 0 else 0.0
            child[WEIGHT] *= STEP_CHANCE * rows * any_size(miss) + outage if timed else 1.0
            child[TIME], child[COVARIANCE] = stamp - noise.lateness, 0.0
            child[TIME_VARIANCE] = usual + 20 * noise.stalls * (usual + 0.25)
        else:
            density, slope, bend = hear(model.mixture, stamp - child[TIME], child[TIME_VARIANCE])
            child[WEIGHT] *= density * (long_gap(LONG) if before[OPEN] == MUST_JUMP else 1.0)
            correct(child, slope, bend)
        child[FAULTS], child[OPEN], count = child[FAULTS] + fault, 0.0, count + 1
    return count


@compiled_part
def _merge(children: Floats, beam: Floats, modulus: float, jitter: float, draws: Floats) -> tuple[int, float]:
    """Fill the beam with the likeliest distinct children, scaled to sum to 1. Return how many, and their sum before."""
    alive, mass = 0, 0.0
    for index in np.argsort(-children[:, WEIGHT])[: 4 * WIDTH]:
        child, own = children[index], 0
        if alive and child[WEIGHT] < HOPELESS * beam[0, WEIGHT]:
            break
        while own < alive and not _alike(child, beam[own], modulus, jitter):
            own += 1
        if own < alive:
            beam[own, WEIGHT] += child[WEIGHT]
            if (draws[0] + draws[1 + index]) % 1 * beam[own, WEIGHT] < child[WEIGHT]:
                beam[own, DRAWN_PARENT], beam[own, DRAWN_GAP] = child[DRAWN_PARENT], child[DRAWN_GAP]
        elif alive < WIDTH:
            _copy(child, beam[own])
            alive += 1
        mass += child[WEIGHT]
    for own in range(alive):
        beam[own, WEIGHT] /= mass
    return alive, mass


@compiled_part
def _alike(one: Floats, other: Floats, modulus: float, jitter: float) -> bool:
    apart = one[COUNT] - other[COUNT]
    if one[OPEN] != other[OPEN] or abs(apart % modulus if modulus else apart) > 0:
        return False
    if (one[TIME] - other[TIME]) ** 2 > min(one[TIME_VARIANCE], other[TIME_VARIANCE], 0.1) + 0.01 * min(jitter**2, 1):
        return False
    low, high = min(one[PERIOD_VARIANCE], other[PERIOD_VARIANCE]), max(one[PERIOD_VARIANCE], other[PERIOD_VARIANCE])
    return bool((one[PERIOD] - other[PERIOD]) ** 2 <= low and high <= 100 * low)
