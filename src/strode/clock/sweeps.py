"""The clock's compiled loops: the Kalman steps, and the smoother and the beam search that share them."""

import math
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from strode.clock.noise import Noise
from strode.clock.search import ClockHypothesis, ClockModel, Observations
from strode.clock.smoother import Track
from strode.data import Floats, Ints
from strode.support.compiled import compiled

Ticks = TypeVar("Ticks", float, Floats)

# Repeated from `noise` and `search`, whose changes numba's cache would miss. A test holds them equal.
WILD_STAMP, LOG_RANGE = 1e-4, 32.0
LONG, TAIL = 16, 0.25
STEP_CHANCE, RATE_CHANCE, RESTART_CHANCE, RESTART_IN_OUTAGE = 1e-5, 1e-6, 1e-5, 0.05
NOMINAL_SPREAD, PERIOD_SPREAD = 5e-5, 0.05
JUMP, RATE, RESTART, WILD, NOMINAL = 1, 2, 4, 8, 16

WILD_COUNT = 1e-4
"""The chance, for each row, that the counter's reading is wild."""
WIDTH, ROOM = 32, 2048
HOPELESS, UNPROMISING = 1e-10, 1e-7
"""Beside the best hypothesis, one is dropped below the first, or below the second if nothing on its row supports it."""
TIME, PERIOD, TIME_VARIANCE, COVARIANCE, PERIOD_VARIANCE = range(5)
"""A clock's Kalman state is its time, its period, and the three entries of their covariance."""
WEIGHT, COUNT, OPEN, PARENT, GAP, DRAWN_PARENT, DRAWN_GAP, FAULTS = range(5, 13)
"""What a hypothesis holds after its Kalman state."""
MAY_JUMP, MUST_JUMP = 1.0, 2.0
"""How open a hypothesis is, after a long gap whose length it has guessed, or has left to the next stamp."""
PACKETS = 3
"""The most whole packets whose loss is tried by its exact length, where that is long."""
UNKNOWN_OFFSET = 1e4
"""In variances of the delay."""
NEGLIGIBLE, SURPRISING = 60, 6
"""Squared residuals, in variances. Past the first a part of the mixture is skipped; past the second a jump is tried."""
LEAST_RATE_CHANGE = 0.01
ALIKE_VARIANCES = 100
"""Hypotheses are not merged if one's period has more than this many times the other's variance."""


@compiled
def jump_density(jump: float) -> float:
    """The density of a jump of unknown size."""
    return 1 / (LOG_RANGE * (1 + abs(jump)))


@compiled
def delay_likelihood(mixture: Floats, residual: float, variance: float) -> tuple[float, float, float]:
    """The density of a stamp's residual from a time known to `variance`, and minus its log's slope and curvature."""
    total = WILD_STAMP * jump_density(residual)
    slope = curvature = 0.0
    for part in range(mixture.shape[1]):
        precision = 1 / (mixture[2, part] + variance)
        pull = (residual - mixture[1, part]) * precision
        distance = pull * (residual - mixture[1, part])
        if distance < NEGLIGIBLE:
            share = mixture[0, part] * math.exp(-distance / 2) * math.sqrt(precision / (2 * math.pi))
            total += share
            slope += share * pull
            curvature += share * (precision - pull * pull)
    return total, slope / total, max(0.0, curvature / total + (slope / total) ** 2)


@compiled
def advance(state: Floats, ticks: float, wander: float, variance: float) -> None:
    """Let `ticks` pass, which adds `variance` to the time."""
    state[TIME] += ticks * state[PERIOD]
    state[TIME_VARIANCE] += ticks * (2 * state[COVARIANCE] + ticks * (state[PERIOD_VARIANCE] + wander * ticks / 3))
    state[TIME_VARIANCE] += variance
    state[COVARIANCE] += ticks * (state[PERIOD_VARIANCE] + wander * ticks / 2)
    state[PERIOD_VARIANCE] += wander * ticks


@compiled
def correct(state: Floats, slope: float, curvature: float) -> None:
    """Take in a stamp, as `delay_likelihood` describes it."""
    variance, covariance = state[TIME_VARIANCE], state[COVARIANCE]
    curvature = min(curvature, (1 - 1e-12) / variance)
    state[TIME] += variance * slope
    state[PERIOD] += covariance * slope
    state[TIME_VARIANCE] -= variance * variance * curvature
    state[COVARIANCE] -= variance * covariance * curvature
    state[PERIOD_VARIANCE] = max(state[PERIOD_VARIANCE] - covariance * covariance * curvature, 1e-30)


@compiled
def kalman_filter(track: Track, mixture: Floats, noise: Noise, observations: Floats, states: Floats) -> float:
    """Fill `states` (predicted or filtered, stamp, entry). `observations` (value or precision, stamp) may be empty."""
    state = np.array([0.0, 1.0, 0.0, 0.0, 0.0])
    total = 0.0
    usual = noise.jitter**2 + noise.lateness**2
    for at in range(len(track.stamps)):
        state[PERIOD] *= track.period_ratio[at]
        state[PERIOD_VARIANCE] += (track.period_spread[at] * state[PERIOD]) ** 2
        ticks = track.ticks[at]
        advance(state, ticks, noise.wander, noise.drift * ticks + track.variance[at] * state[PERIOD] ** 2)
        if track.reset[at]:
            state[TIME] = states[1, at, TIME] if observations.shape[1] else track.stamps[at] - noise.lateness
            state[TIME_VARIANCE] += UNKNOWN_OFFSET * (usual + 0.25)
        _copy(state, states[0, at])
        if observations.shape[1]:
            curvature = observations[1, at] / (1 + observations[1, at] * state[TIME_VARIANCE])
            correct(state, curvature * (observations[0, at] - state[TIME]), curvature)
        elif track.reset[at]:
            correct(state, 0.0, 1 / (state[TIME_VARIANCE] + usual + 20 * noise.stalls * (usual + 0.25)))
        else:
            density, slope, curvature = delay_likelihood(mixture, track.stamps[at] - state[TIME], state[TIME_VARIANCE])
            correct(state, slope, curvature)
            total += math.log(density)
        _copy(state, states[1, at])
    return total


@compiled
def rts_smoother(ticks: Floats, states: Floats) -> None:
    """Rauch, Tung and Striebel's pass, which turns the filtered states into smoothed ones."""
    for at in range(len(ticks) - 2, -1, -1):
        state = states[1, at]
        predicted = states[0, at + 1]
        later = states[1, at + 1]
        span = ticks[at + 1]
        scale = predicted[TIME_VARIANCE] * predicted[PERIOD_VARIANCE]
        scale = max(scale - predicted[COVARIANCE] ** 2, 1e-14 * scale)
        a, b = _gain(state[TIME_VARIANCE] + span * state[COVARIANCE], state[COVARIANCE], predicted, scale)
        c, d = _gain(state[COVARIANCE] + span * state[PERIOD_VARIANCE], state[PERIOD_VARIANCE], predicted, scale)
        time, period = later[TIME] - predicted[TIME], later[PERIOD] - predicted[PERIOD]
        x, y = later[TIME_VARIANCE] - predicted[TIME_VARIANCE], later[COVARIANCE] - predicted[COVARIANCE]
        z = later[PERIOD_VARIANCE] - predicted[PERIOD_VARIANCE]
        state[TIME], state[PERIOD] = state[TIME] + a * time + b * period, state[PERIOD] + c * time + d * period
        state[TIME_VARIANCE] += a * a * x + 2 * a * b * y + b * b * z
        state[COVARIANCE] += a * c * x + (a * d + b * c) * y + b * d * z
        state[PERIOD_VARIANCE] += c * c * x + 2 * c * d * y + d * d * z


@compiled
def _gain(on_time: float, on_period: float, predicted: Floats, determinant: float) -> tuple[float, float]:
    """One row of covariances, times the inverse of the predicted covariance."""
    first = on_time * predicted[PERIOD_VARIANCE] - on_period * predicted[COVARIANCE]
    return first / determinant, (on_period * predicted[TIME_VARIANCE] - on_time * predicted[COVARIANCE]) / determinant


@compiled
def as_normal(stamps: Floats, smoothed: Floats, mixture: Floats) -> Floats:
    observations = np.zeros((2, len(stamps)))
    for at in range(len(stamps)):
        residual = stamps[at] - smoothed[at, TIME]
        total = WILD_STAMP * jump_density(residual)
        precision = 1e-300
        pull = 0.0
        for part in range(mixture.shape[1]):
            variance = mixture[2, part] + min(max(smoothed[at, TIME_VARIANCE], 0.0), mixture[2, part])
            share = mixture[0, part] * math.exp(-((residual - mixture[1, part]) ** 2) / variance / 2)
            share /= math.sqrt(2 * math.pi * variance)
            total += share
            precision += share / mixture[2, part]
            pull += share * (residual - mixture[1, part]) / mixture[2, part]
        observations[0, at] = smoothed[at, TIME] + pull / precision
        observations[1, at] = precision / total
    return observations


class _Trail(NamedTuple):
    """Every row's hypotheses, end to end, from which the best is traced back."""

    ends: Ints
    gaps: Floats
    links: NDArray[np.uint8]
    """(hypothesis, 4): its parent, its faults, and a parent and a gap drawn from those that were merged into it."""


def beam_search(observed: Observations, model: ClockModel, period: float, nominal: float) -> ClockHypothesis:
    """`period` is a first guess, and `nominal` is the period of the given rate, or 0."""
    guesses = [(period, PERIOD_SPREAD, 0)] + ([(nominal, NOMINAL_SPREAD, NOMINAL)] if nominal else [])
    rows = len(observed.first)
    beam = np.zeros((WIDTH, FAULTS + 1))
    for start, (guess, spread, flag) in zip(beam, guesses, strict=False):
        start[[PERIOD, PERIOD_VARIANCE, WEIGHT, FAULTS]] = guess, (guess * spread) ** 2, 1 / len(guesses), flag
    trail = _Trail(np.zeros(rows + 1, np.int64), np.empty(rows * WIDTH), np.empty((rows * WIDTH, 4), np.uint8))
    hypothesis = ClockHypothesis(np.zeros(rows), np.zeros(rows, np.int64), np.zeros(rows, np.int64), 0.0)
    # Its own generator, so that inference neither needs a seed nor disturbs the caller's.
    draws = np.random.default_rng(0).random(rows + ROOM + 9)
    return hypothesis._replace(log_likelihood=_search(observed, model, beam, len(guesses), draws, trail, hypothesis))


@compiled
def _search(
    observed: Observations,
    model: ClockModel,
    beam: Floats,
    alive: int,
    draws: Floats,
    trail: _Trail,
    hypothesis: ClockHypothesis,
) -> float:
    children = np.zeros((ROOM + 8, FAULTS + 1))
    options = np.zeros((2 * LONG + 16, 4))
    child = np.zeros(FAULTS + 1)
    total = 0.0
    since_stamp = 0
    timed = False
    for row in range(len(observed.first)):
        count = 0
        best = 0.0
        since_stamp += 1
        stamp = observed.stamps[row]
        reading = observed.counts[row]
        timed = timed and not observed.first[row]
        least = UNPROMISING if math.isnan(stamp) and math.isnan(reading) else HOPELESS / 10
        for slot in range(alive):
            expected = np.nan if observed.first[row] else beam[slot, COUNT]
            for option in range(_options(observed, model, row, reading - expected, options)):
                gap, chance, is_open, fault = options[option]
                if chance * beam[slot, WEIGHT] < best * least or count >= ROOM:
                    continue
                _copy(beam[slot], child)
                child[WEIGHT] *= chance
                child[PARENT], child[GAP] = slot, gap
                child[DRAWN_PARENT] = slot
                child[DRAWN_GAP] = min(gap, LONG)
                child[FAULTS] = child[FAULTS] * (row == 0) + fault
                child[OPEN] = max(child[OPEN], is_open) * timed
                child[COUNT] = expected + gap if math.isnan(reading) or fault == WILD else reading
                if timed:
                    variance = model.noise.drift * gap + observed.variance[row] * child[PERIOD] ** 2
                    advance(child, gap, model.noise.wander, variance)
                _copy(child, children[count])
                after = count + 1
                if not math.isnan(stamp):
                    ratio = observed.speed_ratio[row]
                    after = _stamped(child, stamp, ratio, since_stamp * timed, model, children, count)
                for new in range(count, after):
                    if children[new, WEIGHT] > best * HOPELESS:
                        _copy(children[new], children[count])
                        best = max(best, children[new, WEIGHT])
                        count += 1
        if not math.isnan(stamp):
            since_stamp = 0
            timed = True
        alive, mass = _merge(children[:count], beam, model.modulus, model.noise.jitter, draws[row:])
        total += math.log(mass)
        trail.ends[row + 1] = trail.ends[row] + alive
        for slot in range(alive):
            at = trail.ends[row] + slot
            trail.gaps[at] = beam[slot, GAP]
            trail.links[at, 0], trail.links[at, 1] = beam[slot, PARENT], beam[slot, FAULTS]
            trail.links[at, 2], trail.links[at, 3] = beam[slot, DRAWN_PARENT], beam[slot, DRAWN_GAP]
    chosen = drawn = np.argmax(beam[:alive, WEIGHT])
    for row in range(len(observed.first) - 1, -1, -1):
        at, other = trail.ends[row] + chosen, trail.ends[row] + drawn
        hypothesis.gaps[row] = trail.gaps[at]
        hypothesis.faults[row] = trail.links[at, 1]
        hypothesis.drawn[row] = trail.links[other, 3]
        chosen, drawn = np.int64(trail.links[at, 0]), np.int64(trail.links[other, 2])
    return total


@compiled
def _options(observed: Observations, model: ClockModel, row: int, rise: float, options: Floats) -> int:
    """Fill `options` with (gap, chance, openness, fault), and return how many. The counter rose by `rise`, or NaN."""
    if observed.first[row]:
        return _add(options, 0, 0.0, 1.0, 0.0, 0)
    content = observed.content[row]
    prior = model.prior[observed.boundary[row]]
    modulus = model.modulus
    count = 0
    long = content[-1] * prior[-1]
    whole = model.packet > 1 and observed.boundary[row] == 1
    rise = (rise - 1) % modulus + 1 if modulus else rise
    if 1 <= rise < LONG:
        count = _add(options, count, rise, content[int(rise) - 1] * prior[int(rise) - 1], 0.0, 0)
    # Whole turns of the counter can hide an outage, which only stamps can show.
    if rise >= LONG or (rise >= 1 and modulus):
        gap = rise if rise >= LONG else rise + modulus * math.ceil((LONG - rise) / modulus)
        share = model.packet if whole and (gap - 1) % model.packet == 0 else 1
        count = _add(options, count, gap, long * min(1.0, share * long_gap(gap)), MAY_JUMP, 0)
    for option in range(len(content) + PACKETS * whole):
        gap = observed.shortest[row] + option
        if option < len(content):
            chance = content[option] * prior[option]
            is_open = MUST_JUMP * (option == LONG - 1)
        else:
            lost = option - len(content) + 1 + (LONG - 2) // model.packet
            gap = 1.0 + lost * model.packet
            chance = long * 0.6 * 0.3 ** (option - len(content))
            is_open = MAY_JUMP
        if math.isnan(rise):
            count = _add(options, count, gap, chance, is_open, 0)
        elif gap != rise:
            anywhere = any_count(rise, modulus)
            restart = RESTART_IN_OUTAGE if gap >= LONG else RESTART_CHANCE
            count = _add(options, count, gap, chance * WILD_COUNT * anywhere, is_open, WILD)
            restart *= 0.5 if abs(observed.counts[row]) < LONG else anywhere
            count = _add(options, count, gap, chance * restart, is_open, RESTART)
    return count


@compiled
def _add(options: Floats, count: int, gap: float, chance: float, is_open: float, fault: int) -> int:
    options[count, 0], options[count, 1], options[count, 2], options[count, 3] = gap, chance, is_open, fault
    return count + 1


@compiled
def any_count(rise: float, modulus: float) -> float:
    """The chance of a reading that has nothing to do with the one before."""
    return 1 / max(modulus, 256.0) if modulus else jump_density(max(abs(rise), LONG))


@compiled
def long_gap(ticks: Ticks) -> Ticks:
    """The probability that a long gap has this many ticks. Outages have any length, so its tail is very heavy."""
    return TAIL * LONG**TAIL * np.maximum(ticks, LONG) ** (-1 - TAIL)  # type: ignore[no-any-return]


@compiled
def _copy(source: Floats, target: Floats) -> None:
    for place in range(len(source)):
        target[place] = source[place]


@compiled
def _stamped(
    before: Floats, stamp: float, ratio: float, rows: int, model: ClockModel, children: Floats, count: int
) -> int:
    """Add the ways in which a hypothesis can meet a stamp: by a delay, a jump or a new rate. Return the new count.

    `rows` have passed since the last stamp, and are 0 if this is the sequence's first.
    """
    noise = model.noise
    timed = rows > 0
    usual = noise.jitter**2 + noise.lateness**2
    residual = stamp - before[TIME]
    is_surprising = timed and (residual - noise.lateness) ** 2 > SURPRISING * (usual + before[TIME_VARIANCE])
    for fault in (0, JUMP, RATE):
        if (fault == JUMP and not is_surprising) or (fault == RATE and abs(ratio - 1) < LEAST_RATE_CHANGE):
            continue
        child = children[count]
        _copy(before, child)
        if fault == RATE:
            change = (ratio - 1) * child[PERIOD]
            child[WEIGHT] *= RATE_CHANCE * rows if timed else 0.01
            child[PERIOD] += change
            child[TIME] += change * rows
            variance = (0.3 * change) ** 2 + (0.005 * child[PERIOD]) ** 2
            child[PERIOD_VARIANCE] += variance
            child[COVARIANCE] += variance * rows
            child[TIME_VARIANCE] += (variance + change**2 / 4) * rows**2
        if fault == JUMP or not timed:
            outage = long_gap(LONG + residual / child[PERIOD]) if before[OPEN] and residual > 0 else 0.0
            child[WEIGHT] *= STEP_CHANCE * rows * jump_density(residual) + outage if timed else 1.0
            child[TIME] = stamp - noise.lateness
            child[COVARIANCE] = 0.0
            child[TIME_VARIANCE] = usual + 20 * noise.stalls * (usual + 0.25)
        else:
            density, slope, curvature = delay_likelihood(model.mixture, stamp - child[TIME], child[TIME_VARIANCE])
            child[WEIGHT] *= density * (long_gap(LONG) if before[OPEN] == MUST_JUMP else 1.0)
            correct(child, slope, curvature)
        child[FAULTS] += fault
        child[OPEN] = 0.0
        count += 1
    return count


@compiled
def _merge(children: Floats, beam: Floats, modulus: float, jitter: float, draws: Floats) -> tuple[int, float]:
    """Fill the beam with the likeliest distinct children, scaled to sum to 1. Return how many, and their sum before."""
    alive = 0
    mass = 0.0
    for index in np.argsort(-children[:, WEIGHT])[: 4 * WIDTH]:
        child = children[index]
        slot = 0
        if alive and child[WEIGHT] < HOPELESS * beam[0, WEIGHT]:
            break
        while slot < alive and not _alike(child, beam[slot], modulus, jitter):
            slot += 1
        if slot < alive:
            beam[slot, WEIGHT] += child[WEIGHT]
            if (draws[0] + draws[1 + index]) % 1 * beam[slot, WEIGHT] < child[WEIGHT]:
                beam[slot, DRAWN_PARENT], beam[slot, DRAWN_GAP] = child[DRAWN_PARENT], child[DRAWN_GAP]
        elif alive < WIDTH:
            _copy(child, beam[slot])
            alive += 1
        mass += child[WEIGHT]
    for slot in range(alive):
        beam[slot, WEIGHT] /= mass
    return alive, mass


@compiled
def _alike(one: Floats, other: Floats, modulus: float, jitter: float) -> bool:
    apart = one[COUNT] - other[COUNT]
    if one[OPEN] != other[OPEN] or abs(apart % modulus if modulus else apart) > 0:
        return False
    if (one[TIME] - other[TIME]) ** 2 > min(one[TIME_VARIANCE], other[TIME_VARIANCE], 0.1) + 0.01 * min(jitter**2, 1):
        return False
    low, high = min(one[PERIOD_VARIANCE], other[PERIOD_VARIANCE]), max(one[PERIOD_VARIANCE], other[PERIOD_VARIANCE])
    return bool((one[PERIOD] - other[PERIOD]) ** 2 <= low and high <= ALIKE_VARIANCES * low)
