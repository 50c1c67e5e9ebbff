"""From the fitted clock to the model of positions. The search fixes the breaks, and the band places small losses."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from strode.clock.breaks import Break, places, settled, uneven_breaks, with_suspect_losses
from strode.clock.delays import FEWEST_STAMPS, Delay, refitted_delay
from strode.clock.fitting import Fit
from strode.clock.hints.base import Hints, listed_rows
from strode.clock.hints.registry import Trait
from strode.clock.noise import ROUNDING_MARGIN
from strode.clock.observations import Fitted
from strode.clock.search import JUMP, LONG, PERIOD_SPREAD, RATE, RATE_CHANCE, RESTART, WILD
from strode.clock.smoother import Clock, Track, log_likelihood, smooth
from strode.clock.stamps import NEARLY_ALL
from strode.data import Flags, Floats, Ints, Readings, known_pairs
from strode.data.events import Event
from strode.data.summary import span
from strode.errors import StrodeError
from strode.inference.intervals import Z_90
from strode.inference.position_model import Doubts, PositionModel, TimeScale
from strode.inference.positions import LEAST_CHANCE, PositionLikelihood, PositionTransitions
from strode.support.numerics import sigmoid

PRECISE = 0.3
"""Ticks. Stamps that stray less than this, on nearly every row, count the samples exactly."""
WIDEST_REACH, MOST_STEPS = 150, 50
POSSIBLE_STEP, SURE_STEP = 0.05, 0.9
"""A step is reported above the first chance. Above the second, it makes other steps likelier."""
NOTABLE_JITTER, NOTABLE_STALLS, NOTABLE_WANDER = 0.1, 0.02, 5e-4
"""What is worth a note: in ticks, and as shares of the stamps and of the rate."""
NO_STEP = 1e-30
"""The chance of a step in a clock that is never set. At 0, a gap that nothing else explains would have no verdict."""


@dataclass(frozen=True, kw_only=True)
class ClockScale(TimeScale):
    """Each row has its own line, through its time at its likeliest position, so the period may change."""

    slopes: Floats

    def seconds(self, cells: Floats) -> Floats:
        return self.slopes * cells + self.offset


def with_clock(model: PositionModel, fitted: Fitted, stamps: Readings | None, hints: Hints) -> PositionModel:
    if stamps and model.transitions.grid.lattice:
        fitted = fitted._replace(fit=with_suspect_losses(fitted.fit, model.gaps.information))
    fit = fitted.fit
    transitions = model.transitions
    stamp_rows = fit.stamp_rows
    clock = smooth(fit.track(), fit.noise) if len(stamp_rows) else None
    if transitions.grid.lattice:
        verdicts = _verdicts(model, fitted, clock, stamps, hints)
    else:
        verdicts = uneven_breaks(fit, clock, transitions.long) if clock else []
    gaps = fit.hypothesis.gaps.copy()
    broken = np.array([verdict.row for verdict in verdicts], np.int64)
    gaps[broken] = [verdict.gap for verdict in verdicts]
    counted = np.isfinite(fit.observed.counts) & (fit.hypothesis.faults & WILD == 0)
    centre = _meeting_the_total(transitions.running(gaps), fit, counted, transitions.moments[1], hints)

    doubts = Doubts.none(len(gaps))
    for verdict in verdicts:
        doubts.shorter[verdict.row], doubts.longer[verdict.row] = verdict.shorter, verdict.longer
        doubts.p_lost[verdict.row] = verdict.p_lost
    model = model.adding(doubts=doubts, counted=bool(counted.any() or clock), notes=_counter_notes(fit, model, hints))
    if transitions.grid.lattice:
        model = model.adding(transitions=_transitions(model, fit, gaps, broken, counted))
    else:
        lengthened = np.round(gaps - fit.hypothesis.gaps).astype(np.int64)
        model = model.adding(transitions=replace(transitions, shortest=lengthened))
    if counted.any():
        model = model.adding(PositionLikelihood.exactly(np.where(counted, centre, np.nan)))
    return _with_stamps(model, fitted, stamps, centre, verdicts) if clock and stamps else model


def _verdicts(
    model: PositionModel, fitted: Fitted, clock: Clock | None, stamps: Readings | None, hints: Hints
) -> list[Break]:
    """The explanation of each break, in the light of any total."""
    fit, tick, *_ = fitted
    values = np.abs(stamps.origin + stamps.seconds[fit.stamp_rows]) if stamps else np.zeros(0)
    found = list(places(fit, clock, values < np.roll(values, 1) / 2, _leaps(stamps) / tick, tick))
    if stamps and stamps.monotonic:
        found = [replace(place, step_chance=NO_STEP) if place.measured >= LONG else place for place in found]
    jumps = [place.explained()[0] for place in found if place.stamp >= 0]
    steps = [jump for jump in jumps if jump.p_step > SURE_STEP][:MOST_STEPS]
    gaps, _, faults, _ = fit.hypothesis
    found = [place.beside([jump.step for jump in steps if jump.row != place.row], len(gaps)) for place in found]
    verdicts = [place.explained()[0] for place in found]
    rows = np.array([place.row for place in found], np.int64)
    last = len(gaps) - 1
    period = tick * np.median(clock.period) if clock else model.nominal
    totals = [] if hints["missing"] is None else [(0, last, last + hints["missing"], 0.0)]
    spans = [(0, last, hints["duration"])] if hints["duration"] else []
    if anchors := hints["anchors"]:
        earlier, later = known_pairs(anchors.seconds, model.transitions.sequence)
        spans += zip(earlier, later, anchors.seconds[later] - anchors.seconds[earlier], strict=True)
    if period:
        totals += [(a, b, seconds / period, 1 + (b - a) * (1e-3 if clock else 0.02)) for a, b, seconds in spans]
    position = np.cumsum(gaps)
    for start, end, ticks, reach in totals:
        if (inside := (rows > start) & (rows <= end)).any():
            changed = sum(verdicts[at].gap - gaps[rows[at]] for at in np.flatnonzero(inside))
            verdicts = settled(found, verdicts, inside, ticks - (position[end] - position[start] + changed), reach)
    # An ordinary gap that is in no doubt is left to the band.
    return [
        verdict
        for place, verdict in zip(found, verdicts, strict=True)
        if place.stamp >= 0 or verdict.gap >= LONG or verdict.longer >= LONG or faults[verdict.row] & RESTART
    ]


def _meeting_the_total(cells: Floats, fit: Fit, counted: Flags, variance: Floats, hints: Hints) -> Floats:
    """The positions, stretched to `--missing` over the gaps that the clock has not counted exactly."""
    if hints["missing"] is None or not (surplus := len(cells) - 1 + hints["missing"] - cells[-1]):
        return cells
    precise = len(fit.stamp_rows) > NEARLY_ALL * len(cells) and fit.noise.scale < PRECISE
    exact = np.flatnonzero(counted | (precise & np.isfinite(fit.observed.stamps)))
    rows = np.arange(len(cells))
    free = (variance + 1e-6) * (rows > 0) * ((rows <= exact[0]) | (rows > exact[-1]) if len(exact) else 1)
    if not free.any() or (len(exact) and -surplus > ((np.diff(cells, prepend=-1) - 1) * (free > 0)).sum()):
        name, skips = ("counter", "the counter skips") if counted.any() else ("stamps", "the stamps skip")
        raise StrodeError(
            f"--missing and --{name} contradict each other: "
            f"{skips} {cells[-1] - len(cells) + 1:,.0f} samples, not {int(hints['missing']):,}"
        )
    free = free if len(exact) else np.minimum(rows, 1.0)
    shift = surplus * np.cumsum(free) / free.sum()
    return np.asarray(cells + (shift.round() if len(exact) else shift))


def _transitions(model: PositionModel, fit: Fit, gaps: Floats, broken: Ints, counted: Flags) -> PositionTransitions:
    """The content under the clock's own prior, with the breaks and the counted gaps fixed."""
    observed = fit.observed
    transitions = model.transitions
    fixed = observed.first | (gaps >= LONG) | (counted & np.roll(counted, 1))
    fixed[broken] = True
    steps = observed.content * fit.prior.astype(np.float32)[observed.boundary]
    steps[:, -1] *= 0.01 if counted.any() or len(fit.stamp_rows) else 1
    steps /= steps.sum(1, keepdims=True)
    steps += LEAST_CHANCE
    steps[fixed] = np.eye(LONG)[0]
    return replace(transitions, steps=steps, shortest=np.where(fixed, gaps, 1).astype(np.int64))


def _with_stamps(
    model: PositionModel, fitted: Fitted, stamps: Readings, centre: Floats, verdicts: list[Break]
) -> PositionModel:
    """Smooth the clock through the explained breaks, and weigh each stamp against it."""
    fit, tick, bursts, _ = fitted
    transitions = model.transitions
    stamp_rows = fit.stamp_rows
    noise = fit.noise
    sequence = transitions.sequence
    rows = np.arange(len(centre))
    assert bursts is not None
    track = fit.track(np.diff(centre, prepend=0) * ~transitions.first)
    next_stamps = np.searchsorted(stamp_rows, [verdict.row for verdict in verdicts])
    is_jump = np.append(fit.hypothesis.faults[stamp_rows] & JUMP, 0)
    jumped = [(at, verdict) for at, verdict in zip(next_stamps, verdicts, strict=True) if is_jump[at]]
    track.reset[[at for at, verdict in jumped if verdict.on_tick]] = False
    if (centre % 1).any() and transitions.grid.lattice:
        # A total has stretched the positions, so the rate is not what it seemed.
        track.period_spread[0] = PERIOD_SPREAD
    clock = smooth(track, noise)
    steps = np.zeros(len(rows))
    events = list[Event]()
    if clock.period.min() <= 0:
        raise StrodeError("--stamps: the column is no clock, since it runs backwards for whole stretches")
    leaps = np.abs(_leaps(stamps))
    for at, verdict in jumped:
        between = np.arange(stamp_rows[at - 1], stamp_rows[at]) + 1
        row = verdict.row if verdict.gap >= LONG else int(between[leaps[between].argmax()])
        steps[row] = clock.jump[at] * (verdict.step != 0)
        size = clock.jump[at] if verdict.step else (verdict.gap - 1) * clock.period[at]
        # Where a counter shows that nothing is lost, a shift of less than a tick is only a change of delay.
        is_delay = abs(size) < clock.period[at] and np.isfinite(fit.observed.counts[row]) and verdict.gap < LONG
        steps[row] *= not is_delay
        if verdict.p_step > POSSIBLE_STEP and not is_delay:
            size = float(size * tick) if verdict.longer < np.inf else np.nan
            events.append(Event(int(row), "step", size, verdict.p_step))
    events += _rate_events(fit, track, clock, tick)

    # Between two stamps time runs straight, and beyond the first or last it runs at their period.
    stepped = transitions.running(steps)
    time = clock.time - stepped[stamp_rows]
    same = np.append(np.diff(sequence[stamp_rows]) == 0, False)
    secant = np.diff(time, append=0) / np.where(same, np.diff(centre[stamp_rows], append=np.inf), 1).clip(min=1e-9)
    near = (np.searchsorted(stamp_rows, rows, "right") - 1).clip(min=0)
    near = np.minimum(near + (sequence[stamp_rows[near]] < sequence), len(stamp_rows) - 1)
    ahead = centre - centre[stamp_rows[near]]
    stamped = sequence[stamp_rows[near]] == sequence
    period = clock.period[near]
    times = time[near] + ahead * np.where(same[near] & (ahead > 0), secant[near], period)
    reach = min(2 + 3 * noise.scale, WIDEST_REACH)
    likelihood, shift = _stamps_likelihood(model, fit, clock, centre, period, reach)
    # A coarse stamp names the start of a span, whose last row is the one in use.
    zero = stamps.seconds[stamp_rows[0]] - tick * fit.observed.stamps[stamp_rows[0]]
    half = 0.5 * transitions.grid.shortest * bool(bursts.unit)
    seconds = np.where(stamped, zero + tick * (times + shift - half * period) + bursts.unit, tick * period * centre)
    variance = np.maximum(clock.variance[near], clock.variance[np.minimum(near + same[near], len(stamp_rows) - 1)])
    error = tick * (Z_90 * np.sqrt(variance) + half) * stamped

    usual = float(tick * np.average(period))
    slopes = tick * period
    scale = ClockScale(usual, seconds - slopes * centre, error, reach, tick * steps, slopes=slopes)
    wild = clock.wild & (np.abs(fit.observed.stamps[stamp_rows] - clock.time) * tick > 2 * bursts.unit)
    skipped_first = stamp_rows[0] > bursts.last[0] and len(stamp_rows) > len(bursts.last) / 2
    notes = _stamp_notes(fitted, int(wild.sum()) + int(skipped_first))
    return model.adding(likelihood, scale=scale, notes=notes, events=(*model.events, *events))


def _stamps_likelihood(
    model: PositionModel, fit: Fit, clock: Clock, centre: Floats, period: Floats, reach: float
) -> tuple[PositionLikelihood, Floats]:
    """What the stamps say of the positions, and the ticks (row,) by which the clock's line must move to suit that."""
    grid = model.transitions.grid
    residuals = np.full(len(centre), np.nan)
    residuals[fit.stamp_rows] = np.where(clock.wild, np.nan, fit.observed.stamps[fit.stamp_rows] - clock.time)
    known = np.where(np.isnan(residuals), np.nan, centre)

    def delays(rows: Ints, cells: Floats) -> Floats:
        return np.asarray(residuals[rows] - period[rows] * (cells - centre[rows]))

    def likelihood(delay: Delay) -> PositionLikelihood:
        return PositionLikelihood(
            known, known - reach, known + reach, lambda rows, cells: delay.log_density(rows, delays(rows, cells))
        )

    delay = Delay(fit.noise, float(np.median(clock.variance)) + grid.bin_width / 4, 0.0, np.zeros(len(centre)))
    has_edge = fit.noise.lateness > PRECISE and len(fit.stamp_rows) >= FEWEST_STAMPS * fit.track().reset.sum()
    if grid.lattice and has_edge:
        posterior = model.adding(likelihood(delay)).posterior
        if np.mean(posterior.positions.high > posterior.positions.low) > 1 - NEARLY_ALL:
            delay = refitted_delay(delay, fit.least_jitter, posterior, delays)
    return likelihood(delay), delay.shift


def _leaps(stamps: Readings | None) -> Floats:
    """Each stamp's rise from the one before. A median of three keeps a wild cell from making two."""
    steady = pd.Series(stamps.seconds if stamps else [], dtype=float).dropna().rolling(3, center=True).median()
    return steady.diff().reindex(range(len(stamps.seconds) if stamps else 0)).fillna(0).to_numpy()


def _rate_events(fit: Fit, track: Track, clock: Clock, tick: float) -> list[Event]:
    """A change's probability is from the likelihood of the stamps around it, with and without it."""
    stamp_rows = fit.stamp_rows
    events = []
    changes = np.flatnonzero((fit.hypothesis.faults[stamp_rows] & RATE > 0) & (track.ticks > 0))
    for at, end in zip(changes.tolist(), [*changes[1:], len(stamp_rows)], strict=False):
        part = Track._make(column[max(0, at - 500) : at + 500].copy() for column in track)
        place = min(at, 500)
        part.reset[0] = True
        part.ticks[0] = 0
        part.period_ratio[0] = clock.period[at - place]
        part.period_spread[0] = 0.01
        gain = log_likelihood(part, fit.noise)
        part.period_ratio[place] = 1
        part.period_spread[place] = 0
        part.variance[place] = 0
        odds = gain - log_likelihood(part, fit.noise) + np.log(RATE_CHANCE * track.ticks[at])
        rate = 1 / (tick * np.median(clock.period[at:end]))
        events.append(Event(int(stamp_rows[at - 1]) + 1, "rate", float(rate), float(sigmoid(odds))))
    return events


def _counter_notes(fit: Fit, model: PositionModel, hints: Hints) -> list[str]:
    notes = []
    faults = fit.hypothesis.faults
    if len(rows := model.input_rows[faults & RESTART > 0]):
        notes.append(f"the counter restarts at {listed_rows(rows)}")
    if len(rows := model.input_rows[faults & WILD > 0]):
        notes.append(f"the counter does not fit its neighbours in {listed_rows(rows)}, and was ignored there")
    content = fit.observed.content
    taken = fit.hypothesis.gaps.clip(1, fit.observed.content.shape[1]).astype(int) - 1
    unconfirmed = (taken > 0) & (content[:, -1] > 0.1 * content[np.arange(len(taken)), taken])
    if fit.modulus and len(hints.that(Trait.POSITIONS)) == 1 and len(rows := model.input_rows[unconfirmed]):
        notes.append(f"the content cannot tell whether whole turns were lost before {listed_rows(rows)}")
    return notes


def _stamp_notes(fitted: Fitted, wild: int) -> list[str]:
    fit, tick, bursts, beats = fitted
    assert bursts is not None
    bunching = bursts._replace(packet=fit.packet).describe(len(fit.observed.stamps) * bursts.bunched)
    traits = [bunching] if bunching else []
    jitter, lateness, stalls, wander, _ = fit.noise
    if fit.noise.scale > max(NOTABLE_JITTER, ROUNDING_MARGIN * fit.least_jitter) and not bursts.unit:
        late = f"late by a random delay of about {span(lateness * tick)}"
        traits.append(late if lateness > jitter else f"off by about {span(jitter * tick)}")
    traits += ["now and then held up by a stall"] * bool(stalls > NOTABLE_STALLS and not bursts.unit)
    notes = [f"the stamps are {' and '.join(traits) or ('uneven' if beats else 'precise')}"]
    notes += ["the stamps slip at regular intervals, which the content does not confirm as losses"] * beats
    if (swing := np.sqrt(wander * len(fit.hypothesis.gaps))) > NOTABLE_WANDER and len(fit.prior[0]) > 1:
        notes.append(f"the rate wanders slowly, by about {swing:.2%}")
    return notes + [f"stamps far from their neighbours were ignored ({wild:,} of them)"] * bool(wild)
