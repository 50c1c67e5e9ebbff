"""What is learned from a recording in closed form: its components, their autoregressions, and its cycles."""

from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from strode.content.pretrained.filters import GapFilters, regress, running_mean, windows
from strode.content.pretrained.memory import Memory
from strode.data import Signal
from strode.data.grid import LONGEST_COUNTED_GAP

MOST_CHANNELS = 8
MOST_MIXES = 12
SHORT, MIDDLE, LONG = 3, 12, 32
"""The orders, in rows. A short one is not upset by other losses nearby, and a long one hears a faint tone."""
JOINT_ORDER, JOINT_MIXES = 4, 8
ROWS_PER_COEFFICIENT = 12
SCALE_ROWS = 12
COUNTS = list(range(LONGEST_COUNTED_GAP))


def steps_of(signal: Signal) -> Tensor:
    """(channel, row), and zero where a sequence starts."""
    return torch.from_numpy(signal.steps() * (signal.before > 0)[:, None]).T


def compress(values: Tensor) -> Tensor:
    """Like the inverse hyperbolic sine, but quicker."""
    return values.abs().log1p_().copysign_(values)


class Errors(NamedTuple):
    """Prediction errors (filter, 1, row), and their size just before and just after each gap, which leaves it out."""

    forward: Tensor
    backward: Tensor
    before: Tensor
    after: Tensor

    @classmethod
    def of(cls, filters: GapFilters, around: Tensor) -> Self:
        forward, backward = filters.errors(around), filters.backward_errors(around)
        before, after = running_mean(forward.abs(), -SCALE_ROWS, -1), running_mean(backward.abs(), 1, SCALE_ROWS)
        return cls(forward, backward, 1.25 * before + 0.05, 1.25 * after + 0.05)

    @property
    def scale(self) -> Tensor:
        return (self.before + self.after) / 2


class Context(NamedTuple):
    projection: Tensor
    """(component, channel): some channels as they are, which shows an artefact in one, and then mixes of them all."""
    channels: int
    extremes: Tensor
    """(2, component, 1): the least and greatest value."""
    filters: tuple[GapFilters, ...]
    """Of the three orders, and of the middle one fitted to the liveliest stretches."""
    joint: GapFilters
    memory: Memory
    remembered: Tensor
    """(quantity, component, row): what the middle filter made of each row."""
    traits: Tensor
    """(trait, component, 1): the share of steps that are zero, and how heavy the errors' tails are."""
    floor: Tensor
    """(component, 1): a change in the step that is too small to matter."""

    @classmethod
    def of(cls, signal: Signal) -> Self:
        raw, room = steps_of(signal), torch.from_numpy(signal.before)
        projection, channels = _components(raw)
        steps = (projection @ raw)[:, None]
        fit = _RobustFit(steps, room, mixes=slice(channels if len(steps) > channels else 0, None))
        fit.taps(SHORT)
        for order in (SHORT, MIDDLE, LONG):
            fit.suspect(fit.taps(order))
        energy = running_mean(steps[:, 0].square(), -16, 16)
        lively = 0.01 + (energy >= energy[:, ::8].quantile(0.7, dim=1, keepdim=True))
        taps = fit.taps(LONG), fit.taps(MIDDLE), fit.taps(MIDDLE, lively), fit.taps(SHORT)
        filters = tuple(GapFilters.of(own, COUNTS) for own in taps)
        middle = filters[1]._replace(
            whitening=filters[1].whitening[:, :2], log_determinants=filters[1].log_determinants[:, :2]
        )
        errors = Errors.of(middle, around := middle.around(steps.float()))
        ratios = compress(middle.log_ratios(middle.energies(around), errors.scale))
        relative = compress(torch.cat([errors.forward, middle.artefact_scores(around)[:, :1]], 1) / errors.scale)
        remembered = torch.cat([relative, relative.abs(), ratios, errors.scale.log()], 1).transpose(0, 1)
        tails = (relative[:, 1].abs() - 1.5).clamp(min=0).mean(1)
        traits = torch.stack([2 * (steps[:, 0] == 0).float().mean(1), (tails + 1e-3).log() / 2 + 2])[..., None]
        extremes = torch.stack((projection @ torch.from_numpy(signal.values).T).aminmax(dim=1, keepdim=True))
        floor = 0.1 * steps[:, 0].diff().abs().mean(1, keepdim=True).float() + 1e-4
        return cls(projection, channels, extremes, filters, fit.joint(), Memory.of(raw), remembered, traits, floor)


class _RobustFit:
    """Least squares that is not misled by the losses that the recording already has, nor by its artefacts.

    Rows are weighted as under Student's t with a local scale. A window that spans a suspected loss counts for little.
    """

    def __init__(self, steps: Tensor, room: Tensor, mixes: slice) -> None:
        self.steps, self.room, self.mixes = steps, room, mixes
        self.lags = windows(steps, LONG - 1, 0).contiguous()
        self.weights = _student_weights(steps[:, 0].abs())
        self.log_intact = torch.zeros_like(self.weights)

    def taps(self, order: int, emphasis: Tensor | float = 1.0) -> Tensor:
        """For errors whose usual size is 1. Each fit leaves the weights for the next."""
        used, lags = self._used(order, 1), self.lags[:, -order:]
        share = self._intact(self.log_intact, used) * emphasis
        taps = regress(lags, share * self.weights, 1, used)
        sizes = (taps @ lags)[:, 0].abs()
        self.weights, usual = _student_weights(sizes), (sizes * share).sum(1) / share.sum(1)
        return taps / (1.25 * usual.clamp(min=0.01))[:, None, None]

    def suspect(self, taps: Tensor) -> None:
        filters = GapFilters.of(taps, [0, 1, 6])
        errors = Errors.of(filters, around := filters.around(self.steps.float()))
        ratios = filters.log_ratios(filters.energies(around), errors.scale)
        together = (4 * compress(ratios[self.mixes] / 4)).sum(0).amax(0)
        outlying = (filters.artefact_scores(around) / errors.scale).square().amax(1) / 2 - 10
        self.log_intact = logsigmoid(-outlying.maximum(together - 4)).clamp(min=-6).double()

    def joint(self) -> GapFilters:
        mixes = self.steps[self.mixes][: min(JOINT_MIXES, max(1, len(self.room) // (2 * ROWS_PER_COEFFICIENT)))]
        lags, used = windows(mixes.transpose(0, 1), JOINT_ORDER - 1, 0), self._used(JOINT_ORDER, len(mixes))
        share = self._intact(self.log_intact[self.mixes].mean(0, keepdim=True), used)
        sizes = mixes.square().mean(0).sqrt()
        for _ in range(2):
            taps = regress(lags, share * _student_weights(sizes), len(mixes), used)
            sizes = (taps @ lags).square().mean(1).sqrt()
        return GapFilters.of(taps / ((sizes * share).sum() / share.sum()).clamp(min=0.01), COUNTS)

    def _used(self, order: int, dimensions: int) -> int:
        """As many lags as the rows can support."""
        rows = int((self.room > 0).sum()) // (ROWS_PER_COEFFICIENT * dimensions)
        return max(1, min(order - 1, rows, int(self.room.median())))

    def _intact(self, log_intact: Tensor, used: int) -> Tensor:
        return ((running_mean(log_intact, -used, 0) * (used + 1)).exp() + 1e-3) * (self.room > used) + 1e-9


def _student_weights(sizes: Tensor) -> Tensor:
    local = running_mean(sizes, -16, 16) + 0.1 * sizes.mean(1, keepdim=True) + 1e-9
    return 1 / (6 * local.square() + sizes.square())


def _components(steps: Tensor) -> tuple[Tensor, int]:
    """A projection, and how many of its components are plain channels. Units, signs and order make no difference."""
    size = steps.square().mean(1).sqrt()
    units = torch.diag(1 / size.clamp(min=1e-12))[(size > 1e-12) | (size.max() <= 1e-12)]
    motion, roughness = _covariance(units @ steps), _covariance((units @ steps).diff(n=2, prepend=0 * units[:, :2]))
    parts = [units[(roughness.diagonal() / motion.diagonal()).argsort()[:MOST_CHANNELS]]]
    if len(units) > 1:
        # Slow feature analysis: the mixes whose motion is largest beside their roughness.
        variances, directions = torch.linalg.eigh(roughness)
        whitening = directions / (variances + 1e-6 * variances[-1]).sqrt()
        mixes = whitening @ torch.linalg.eigh(whitening.T @ motion @ whitening)[1].flip(1)[:, :MOST_MIXES]
        parts.append(mixes.T @ units)
    projection = torch.cat(parts)
    projected = projection @ steps
    size = projected.square().mean(1, keepdim=True).sqrt() + 1e-6 * (projection.abs() @ size)[:, None] + 1e-12
    return projection / size.copysign(projected.pow(3).sum(1, keepdim=True)), len(parts[0])


def _covariance(steps: Tensor) -> Tensor:
    """One in which a few violent rows do not outweigh the rest."""
    energy = (steps / (steps.abs().mean(1, keepdim=True) + 1e-12)).square().mean(0)
    levelled = steps / (running_mean(energy, -4, 4) + energy / 4 + 0.02).sqrt()
    return levelled @ levelled.T / steps.shape[1] + 1e-14 * torch.eye(len(steps))
