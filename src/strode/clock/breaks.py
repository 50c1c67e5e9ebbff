"""Places where the record breaks: the stamps jump, the counter restarts, or the signal does not run on.

Each has rival explanations: an outage that the stamps measure, a step of their clock, whole turns of the counter,
or a pause of unknown length. The content, the counter and the stamps each weigh every length of gap.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from strode.clock.fitting import PART_OF_PACKET, Fit
from strode.clock.noise import LOG_RANGE, normal_density
from strode.clock.search import JUMP, LONG, RESTART, RESTART_CHANCE, RESTART_IN_OUTAGE, STEP_CHANCE, TAIL, WILD
from strode.clock.smoother import Clock
from strode.data import Flags, Floats, Ints

LISTED = 1024
"""Gaps up to this long are weighed one by one, and longer ones as one."""
PAUSE_AT_RESTART = 0.5
OFF_TICK = 0.3
"""The chance that a device comes back from an outage at another phase."""
HALF_HOURS = 0.05
"""The share of steps that are a change of time zone by any one number of half hours."""
MOST_HALF_HOURS = 48
WHOLE_MILLISECONDS = 0.3
"""The share of other steps that are a whole number of milliseconds."""
SUSPECT, MOST_SUSPECTS = 0.05, 20
"""A loss is doubted if the content's odds on it are below the first. More than the second are not steps."""
LEAST_ODDS, ALWAYS_WEIGHED = 0.01, 10
MOST_BREAKS, WIDEST_SEARCH = 2000, 5000


class Break(NamedTuple):
    """The likeliest explanation, in ticks. `shorter` and `longer` take the time across it to its 90% interval."""

    row: int
    gap: float
    step: float
    p_lost: float
    p_step: float
    shorter: float
    longer: float
    on_tick: bool
    """Whether the stamps go on along the same line."""


@dataclass(frozen=True)
class Place:
    """What is known of the gap before one row. A figure is NaN where its hint says nothing."""

    row: int
    weights: Floats
    """Content times prior, for gaps of 1 to `LONG` ticks."""
    packet: int
    modulus: int
    residue: float
    """The gap that the counter shows."""
    restart_value: float
    """The chance of the counter's next reading, if it restarted."""
    stamp: int = -1
    measured: float = np.nan
    """The gap that the stamps show, give or take `spread`."""
    spread: float = 1.0
    step_chance: float = STEP_CHANCE
    pause_odds: float = 1.0
    second: float = 1.0
    """In ticks."""
    other_steps: tuple[float, ...] = ()

    def weigh(self, gaps: Floats) -> Floats:
        """(3, gap): the weight of each gap with the stamps on their line, off it by a part of a tick, and stepped."""
        from strode.clock.sweeps import long_gap

        long = gaps >= LONG
        whole = PART_OF_PACKET + (1 - PART_OF_PACKET) * self.packet * ((gaps - 1) % self.packet == 0)
        weight = self.weights[np.minimum(gaps, LONG).astype(int) - 1] * np.where(long, long_gap(gaps) * whole, 1)
        if not np.isnan(self.residue):
            apart = (gaps - self.residue) % self.modulus if self.modulus else gaps - self.residue
            weight *= (apart == 0) + self.restart_value * np.where(long, RESTART_IN_OUTAGE, RESTART_CHANCE)
        if np.isnan(self.measured):
            return np.stack([0 * weight, 0 * weight, weight])
        step = self.measured - gaps
        off_tick = OFF_TICK * long
        on = (1 - off_tick) * normal_density(step, self.spread)
        off = off_tick * normal_density(step, np.hypot(self.spread, 0.4))
        stepped = self.step_chance * self._step_density(step) * np.where(long, self.pause_odds, 1)
        return np.asarray(weight * np.stack([on, off, stepped]))

    def _step_density(self, steps: Floats) -> Floats:
        """A step has any order of magnitude, but one clock's steps are alike, and people like round numbers."""
        sizes, others = np.log1p(np.abs(steps)), np.log1p(np.abs(self.other_steps[:20]))
        alike = sum(normal_density(sizes - other, 1.0) / 2 for other in others)
        density = (1 / LOG_RANGE + alike) / (1 + len(others)) / (1 + np.abs(steps))
        milli = self.second / 1000
        zone = 1800 * self.second
        if milli > 4 * self.spread:
            rounded = milli * normal_density((steps + milli / 2) % milli - milli / 2, self.spread)
            density *= 1 - WHOLE_MILLISECONDS + WHOLE_MILLISECONDS * rounded
        zones = np.round(steps / zone)
        is_zone = (np.abs(zones) < MOST_HALF_HOURS) & (zones != 0)
        return np.asarray(density + HALF_HOURS * is_zone * normal_density(steps - zones * zone, self.spread))

    def beside(self, steps: list[float], rows: int) -> "Place":
        """A clock that has stepped elsewhere in so many `rows` is likelier to have stepped here."""
        chance = self.step_chance * (1 + len(steps) / rows / STEP_CHANCE)
        return replace(self, other_steps=tuple(steps), step_chance=chance)

    def near(self, gap: float, reach: float) -> Floats:
        """Whole gaps around `gap`, and the nearest that the counter allows."""
        turns = np.round((gap - self.residue) / self.modulus) + np.arange(-1, 2) if self.modulus else np.zeros(1)
        ticks = min(int(reach), WIDEST_SEARCH)
        gaps = np.r_[np.round(gap) + np.arange(-ticks, ticks + 1), self.residue + turns * self.modulus]
        return np.asarray(gaps[gaps >= 1])

    def explained(self, around: float | None = None, reach: float = 0.0) -> tuple[Break, float]:
        """The verdict and its total weight. With `around`, another hint puts the gap within `reach` of that."""
        from strode.clock.sweeps import long_gap

        if around is None:
            shown = np.r_[self.near(self.measured, 6 * self.spread + 2), self.near(self.residue, 0)]
            gaps = np.union1d(np.arange(1.0, LISTED), shown)
            # All longer gaps weigh as much as a run of typical ones, scaled by the tail's mass.
            typical = LISTED + np.arange(self.packet * min(self.modulus or 1, LISTED), dtype=float)
            typical = typical[typical != self.residue] if len(typical) > 1 else typical + (typical == self.residue)
            beyond = np.mean(self.weigh(typical)[2] / long_gap(typical)) * (LONG / LISTED) ** TAIL
            weights = np.c_[self.weigh(gaps), [0, 0, beyond]]
            gaps = np.append(gaps, np.inf)
        else:
            gaps = np.unique(self.near(around, reach))
            gaps = gaps[np.abs(gaps - around) <= reach + 0.5]
            nearness = np.exp(-2 * ((gaps - around) / (reach + 0.5)) ** 2)
            weights = self.weigh(gaps) * nearness if len(gaps) else np.zeros((3, 0))
        if not (total := float(weights.sum())) > 0:
            return Break(self.row, 1, 0, 0, 0, 0, 0, False), 0.0
        on, off, stepped = weights / total
        unknown = (gaps >= LONG) & (gaps != self.residue) & (around is None)
        kinds = [on + off, stepped * ~unknown, stepped * unknown]
        kind = int(np.argmax([part.sum() for part in kinds]))
        gap = gaps[np.argmax((stepped * (gaps >= LONG) if kind == 2 else kinds[kind]) * np.isfinite(gaps))]
        # The time across the break is what the stamps show, unless they stepped.
        chances = np.r_[kinds[0].sum(), stepped]
        span = self.measured if kind == 0 else gap
        low, high = (
            np.quantile(np.r_[np.nan_to_num(self.measured), ends], share, weights=chances, method="inverted_cdf")
            for ends, share in ((np.where(unknown, LONG, gaps), 0.05), (np.where(unknown, np.inf, gaps), 0.95))
        )
        stamped = not np.isnan(self.measured)
        p_lost = float((on + off + stepped)[gaps > 1].sum())
        step, p_step = (self.measured - gap if kind else 0.0, stepped.sum()) if stamped else (0.0, 0.0)
        shorter, longer = max(0.0, span - low), max(0.0, high - span)
        return Break(self.row, gap, step, p_lost, p_step, shorter, longer, kind == 0 and on.sum() > off.sum()), total


def with_suspect_losses(fit: Fit, information: float) -> Fit:
    """Losses that only the stamps measure are weighed as jumps, if their length is open or the content doubts them.

    A few of the latter may be steps of whole ticks. Many of them are losses that the content cannot see.
    Its doubt counts only as far as its `information` goes.
    """
    observed = fit.observed
    gaps, _, faults, _ = fit.hypothesis
    stamp_rows = fit.stamp_rows
    sequence = np.cumsum(fit.observed.first)
    rows = np.flatnonzero((gaps > 1) & (np.isnan(observed.counts) | (faults & RESTART > 0)))
    rows = rows[(rows > stamp_rows[0]) & (rows <= stamp_rows[-1])]
    odds = observed.content[rows, np.minimum(gaps[rows], LONG).astype(int) - 1] / observed.content[rows, 0]
    doubted = odds**information < SUSPECT
    at = np.searchsorted(stamp_rows, rows[(gaps[rows] == LONG) | (doubted & (doubted.sum() <= MOST_SUSPECTS))])
    faults = faults.copy()
    faults[stamp_rows[at[sequence[stamp_rows[at - 1]] == sequence[stamp_rows[at]]]]] |= JUMP
    return replace(fit, hypothesis=fit.hypothesis._replace(faults=faults))


def places(fit: Fit, clock: Clock | None, restarted: Flags, leaps: Floats, tick: float) -> Iterator[Place]:
    """Each jump of the stamps, and the gaps most in doubt where there are no stamps.

    `restarted` flags the stamps that fell towards zero, and `leaps` is every row's rise in the stamps.
    `tick` is the seconds in their unit.
    """
    from strode.clock.sweeps import any_count

    observed = fit.observed
    gaps, _, faults, _ = fit.hypothesis
    stamp_rows = fit.stamp_rows
    sequence = np.cumsum(observed.first, dtype=np.int64)
    position = np.cumsum(gaps)
    taken = np.minimum(gaps, LONG).astype(int).clip(min=1) - 1
    odds = observed.content[:, -1] * fit.prior[observed.boundary, -1]
    odds /= observed.content[np.arange(len(gaps)), taken] * fit.prior[observed.boundary, taken]
    counts = observed.counts
    read = np.flatnonzero(np.isfinite(counts) & (faults & WILD == 0))
    counted = _enclosed(read, sequence)

    def place(row: int) -> Place:
        residue = np.nan
        is_small = False
        if counted[row]:
            before, after = read[np.searchsorted(read, row) - np.array([1, 0])]
            residue = counts[after] - counts[before] - (position[after] - position[before] - gaps[row])
            is_small = abs(counts[after]) < LONG
        value = 0.5 if is_small else any_count(float(residue), float(fit.modulus))
        weights = observed.content[row] * fit.prior[observed.boundary[row]]
        packet = fit.packet if observed.boundary[row] else 1
        residue = (residue - 1) % fit.modulus + 1 if fit.modulus else residue
        return Place(row, weights, packet, fit.modulus, residue, value)

    for at in np.flatnonzero(faults[stamp_rows] & JUMP).tolist() if clock else ():
        assert clock is not None
        rows = np.arange(stamp_rows[at - 1], stamp_rows[at]) + 1
        # The jump is where the counter restarts, or where the stamps leap, or else where the content likes it best.
        leaping = np.abs(leaps[rows]) > max(abs(clock.jump[at]) / 2, LONG)
        row = int(rows[np.lexsort((odds[rows], gaps[rows], leaping, gaps[rows] >= LONG, faults[rows] & RESTART))[-1]])
        rival_odds = max(odds[rows][leaping == leaping.max()].sum(), odds[row])
        period = clock.period[at]
        yield replace(
            place(row),
            stamp=at,
            measured=gaps[row] + clock.jump[at] / period,
            spread=float(np.sqrt(clock.jump_variance[at]) / period) + 0.02,
            step_chance=STEP_CHANCE * len(rows) * odds[row] / rival_odds,
            pause_odds=PAUSE_AT_RESTART / fit.prior[observed.boundary[row], -1] if restarted[at] else 1.0,
            second=1 / (tick * period),
        )

    doubt = np.where(faults & RESTART, np.inf, odds * np.where(counted, (fit.modulus > 0) / max(fit.modulus, 1), 1))
    doubt *= np.where(_enclosed(stamp_rows, sequence) | observed.first, np.nan, 1)
    ranked = np.argsort(-np.nan_to_num(doubt, nan=-1, posinf=1e300))[:MOST_BREAKS]
    # The likeliest few are kept whatever their odds, since a total may call for an outage.
    for rank, row in enumerate(ranked[doubt[ranked] > 0].tolist()):
        if doubt[row] > LEAST_ODDS or rank < ALWAYS_WEIGHED:
            yield place(row)


def _enclosed(rows: Ints, sequence: Ints) -> Flags:
    """For every row, whether its sequence has one of `rows` before it, and one from it on."""
    bounds = np.r_[-1, sequence[rows], -1]
    before = np.searchsorted(rows, np.arange(len(sequence)))
    return np.asarray((bounds[before] == sequence) & (bounds[before + 1] == sequence))


def settled(found: list[Place], verdicts: list[Break], inside: Flags, surplus: float, reach: float) -> list[Break]:
    """The verdicts, once a total has said that the gaps `inside` are `surplus` ticks longer, give or take `reach`."""
    best = 1e-5 / (1 + abs(surplus))
    chosen = None
    for index in np.flatnonzero(inside):
        verdict, weight = found[index].explained(verdicts[index].gap + surplus, reach)
        share = weight / (found[index].explained()[1] + 1e-300)
        # With no surplus, the gap that was least known is the one that the total has measured.
        share *= 1 if abs(surplus) > reach else np.isinf(verdicts[index].longer) / (share + 1e-300)
        if share > best:
            best = share
            chosen = (index, verdict)
    return [chosen[1] if chosen and index == chosen[0] else verdict for index, verdict in enumerate(verdicts)]


def uneven_breaks(fit: Fit, clock: Clock, too_long: Floats) -> list[Break]:
    """Off a steady clock, a jump is an outage or a step. `too_long` is the chance of a gap beyond the grid."""
    verdicts = []
    stamp_rows = fit.stamp_rows
    for at in np.flatnonzero(fit.hypothesis.faults[stamp_rows] & JUMP).tolist():
        rows = np.arange(stamp_rows[at - 1], stamp_rows[at]) + 1
        jump = float(clock.jump[at] / clock.period[at])
        row = int(rows[too_long[rows].argmax()])
        outage = too_long[rows].sum() * (jump > 0)
        p_step = float(1e-2 / (1e-2 + outage / max(1 - outage, 1e-9)))
        gap = float(fit.hypothesis.gaps[row])
        step = jump * (p_step > 0.5)
        doubt = jump / fit.hypothesis.gaps[~fit.observed.first].mean()
        shorter, longer = doubt * (0.05 < p_step <= 0.5), doubt * (0.5 < p_step < 0.95)
        verdicts.append(Break(row, gap + jump - step, step, 0.0, p_step, shorter, longer, False))
    return verdicts
