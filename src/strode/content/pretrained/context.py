"""What is learned from a recording in closed form: its components, their autoregressions, and its cycles."""

from typing import NamedTuple, Self

import numpy as np

from strode.content.pretrained.arrays import compress, padded, running_mean
from strode.content.pretrained.filters import GapFilters, regress, windows
from strode.content.pretrained.memory import Memory
from strode.data import Ints, Signal
from strode.data.grid import LONGEST_COUNTED_GAP
from strode.support.numerics import Reals

MOST_CHANNELS = 8
MOST_MIXES = 12
SHORT, MIDDLE, LONG = 3, 12, 32
"""The orders, in rows. A short one is not upset by other losses nearby, and a long one finds a faint tone."""
JOINT_ORDER = 4
JOINT_MIXES = 8
ROWS_PER_COEFFICIENT = 12
SCALE_ROWS = 12
COUNTS = list(range(LONGEST_COUNTED_GAP))
MOTIONLESS = 1e-12
"""The size of a channel's steps below which it is taken to be constant."""


def steps_of(signal: Signal) -> Reals:
    """(channel, row), and zero where a sequence starts."""
    return np.multiply(signal.steps().T, signal.before > 0, order="C")


class Errors(NamedTuple):
    """Prediction errors (filter, 1, row), and their size just before and just after each gap, which leaves it out."""

    forward: Reals
    backward: Reals
    before: Reals
    after: Reals

    @classmethod
    def of(cls, filters: GapFilters, around: Reals) -> Self:
        forward, backward = filters.errors(around), filters.backward_errors(around)
        before = running_mean(np.abs(forward), -SCALE_ROWS, -1)
        after = running_mean(np.abs(backward), 1, SCALE_ROWS)
        return cls(forward, backward, 1.25 * before + 0.05, 1.25 * after + 0.05)

    @property
    def scale(self) -> Reals:
        return (self.before + self.after) / 2


class Context(NamedTuple):
    projection: Reals
    """(component, channel): some channels as they are, which shows an artefact in one, and then mixes of them all."""
    channels: int
    extremes: Reals
    """(2, component, 1): the least and greatest value."""
    filters: tuple[GapFilters, ...]
    """The long one, the middle one, the middle one fitted to the liveliest stretches, and the short one."""
    joint: GapFilters
    memory: Memory
    remembered: Reals
    """(row, component, quantity): what the middle filter made of each row."""
    traits: Reals
    """(component, trait, 1): the share of steps that are zero, and how heavy the errors' tails are."""
    floor: Reals
    """(component, 1): a change in the step that is too small to matter."""

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, signal: Signal) -> Self:
        raw = steps_of(signal)
        projection, channels = _components(raw)
        steps = projection @ raw
        fit = _RobustFit(steps, signal.before, mixes_among(len(steps), channels))
        fit.taps(SHORT)
        for order in (SHORT, MIDDLE, LONG):
            fit.suspect(fit.taps(order))
        energy = running_mean(steps**2, -16, 16)
        lively = 0.01 + (energy >= np.quantile(energy[:, ::8], 0.7, axis=1, keepdims=True))
        fits = fit.taps(LONG), fit.taps(MIDDLE), fit.taps(MIDDLE, lively), fit.taps(SHORT)
        filters = tuple(GapFilters.of(taps, COUNTS) for taps in fits)

        middle = GapFilters.of(fits[1], COUNTS[:2])
        around = middle.around(steps[:, None].astype(np.float32))
        errors = Errors.of(middle, around)
        ratios = compress(middle.log_ratios(middle.energies(around), errors.scale))
        relative = compress(np.concatenate([errors.forward, middle.artefact_scores(around)[:, :1]], 1) / errors.scale)
        remembered = np.concatenate([relative, np.abs(relative), ratios, np.log(errors.scale)], 1)
        tails = (np.abs(relative[:, 1]) - 1.5).clip(min=0).mean(1)
        values = projection @ signal.values.T
        return cls(
            projection,
            channels,
            extremes=np.stack([values.min(1), values.max(1)])[..., None],
            filters=filters,
            joint=fit.joint(),
            memory=Memory.of(raw),
            remembered=remembered.transpose(2, 0, 1).copy(),
            traits=np.stack([2 * (steps == 0).mean(1), np.log(tails + 1e-3) / 2 + 2], 1, dtype=np.float32)[..., None],
            floor=0.1 * (np.abs(np.diff(steps)).sum(1, keepdims=True) / (len(signal) - 1)).astype(np.float32) + 1e-4,
        )


def mixes_among(components: int, channels: int) -> slice:
    """Which components are mixes. A lone channel stands for them."""
    return slice(channels if components > channels else 0, None)


class _RobustFit:
    """Least squares that is not misled by the losses that the recording already has, nor by its artefacts.

    Rows are weighted as under Student's t with a local scale. A window that spans a suspected loss counts for little.
    `steps` is (component, row), and `room` counts the rows that precede each in its sequence.
    """

    def __init__(self, steps: Reals, room: Ints, mixes: slice) -> None:
        self.steps, self.room, self.mixes = steps, room, mixes
        self.lags = windows(steps[:, None], LONG - 1, 0)
        self.weights = _student_weights(np.abs(steps))
        self.log_intact = np.zeros_like(self.weights)
        self.usual_room = int(np.sort(room)[(len(room) - 1) // 2])

    def taps(self, order: int, emphasis: Reals | float = 1.0) -> Reals:
        """For errors whose usual size is 1. Each fit leaves the weights for the next."""
        used = self._used(order, 1)
        lags = self.lags[:, -order:]
        share = self._intact(self.log_intact, used) * emphasis
        taps = regress(lags, share * self.weights, 1, used)
        sizes = np.abs(taps @ lags)[:, 0]
        self.weights = _student_weights(sizes)
        usual = (sizes * share).sum(1) / share.sum(1)
        taps /= 1.25 * usual.clip(min=0.01)[:, None, None]
        return taps

    def suspect(self, taps: Reals) -> None:
        filters = GapFilters.of(taps, [0, 1, 6])
        around = filters.around(self.steps[:, None].astype(np.float32))
        scale = Errors.of(filters, around).scale
        ratios = filters.log_ratios(filters.energies(around), scale)
        together = (4 * compress(ratios[self.mixes] / 4)).sum(0).max(0)
        outlying = np.square(filters.artefact_scores(around) / scale).max(1) / 2 - 10
        log_odds = np.maximum(outlying, together - 4)
        self.log_intact = -np.minimum(np.log1p(np.exp(log_odds)), 6).astype(np.float64)

    def joint(self) -> GapFilters:
        mixes = self.steps[self.mixes][: min(JOINT_MIXES, max(1, len(self.room) // (2 * ROWS_PER_COEFFICIENT)))]
        lags = windows(mixes[None], JOINT_ORDER - 1, 0)
        used = self._used(JOINT_ORDER, len(mixes))
        share = self._intact(self.log_intact[self.mixes].mean(0, keepdims=True), used)
        sizes = root_mean_square(mixes[None], 1)
        for _ in range(2):
            taps = regress(lags, share * _student_weights(sizes), len(mixes), used)
            sizes = root_mean_square(taps @ lags, 1)
        return GapFilters.of(taps / max((sizes * share).sum() / share.sum(), 0.01), COUNTS)

    def _used(self, order: int, dimensions: int) -> int:
        """As many lags as the rows can support."""
        supported = int((self.room > 0).sum()) // (ROWS_PER_COEFFICIENT * dimensions)
        return max(1, min(order - 1, supported, self.usual_room))

    def _intact(self, log_intact: Reals, used: int) -> Reals:
        chances: Reals = np.exp(running_mean(log_intact, -used, 0) * (used + 1))
        return (chances + 1e-3) * (self.room > used) + 1e-9


def root_mean_square(values: Reals, axis: int) -> Reals:
    return np.asarray(np.sqrt(np.square(values).mean(axis)))


def _student_weights(sizes: Reals) -> Reals:
    local: Reals = running_mean(sizes, -16, 16) + (0.1 * sizes.mean(1, keepdims=True) + 1e-9)
    return 1 / (6 * local**2 + sizes**2)


def _components(steps: Reals) -> tuple[Reals, int]:
    """A projection, and how many of its components are plain channels. Units, signs and order make no difference."""
    size = root_mean_square(steps, 1)
    units = np.diag(1 / size.clip(min=MOTIONLESS))[(size > MOTIONLESS) | (size.max() <= MOTIONLESS)]
    standard = units @ steps
    motion = _covariance(standard)
    roughness = _covariance(np.diff(padded(standard, 2, 0), n=2))
    parts = [units[(roughness.diagonal() / motion.diagonal()).argsort(stable=True)[:MOST_CHANNELS]]]
    if len(units) > 1:
        # Slow feature analysis: the mixes whose motion is largest beside their roughness.
        variances, directions = np.linalg.eigh(roughness)
        whitening = directions / np.sqrt(variances + 1e-6 * variances[-1])
        mixes = whitening @ np.linalg.eigh(whitening.T @ motion @ whitening)[1][:, ::-1][:, :MOST_MIXES]
        parts.append(mixes.T @ units)
    projection = np.concatenate(parts)
    projected = projection @ steps
    size = root_mean_square(projected, 1) + 1e-6 * (np.abs(projection) @ size) + 1e-12
    return projection / np.copysign(size, (projected**2 * projected).sum(1))[:, None], len(parts[0])


def _covariance(steps: Reals) -> Reals:
    """One in which a few violent rows do not outweigh the rest."""
    energy = np.square(steps / (np.abs(steps).mean(1, keepdims=True) + 1e-12)).mean(0)
    levelled: Reals = steps / np.sqrt(running_mean(energy, -4, 4) + energy / 4 + 0.02)
    return levelled @ levelled.T / len(energy) + 1e-14 * np.eye(len(steps))
