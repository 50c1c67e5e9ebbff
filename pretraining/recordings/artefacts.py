"""Faults of a sensor or tracker in which no time is lost. Each changes `values` (row, channel) in place."""

from collections.abc import Callable, Iterator

import numpy as np

from pretraining.recordings.draws import Rng, log_uniform, wander
from strode.data import Flags, Floats


def _some(channels: int, rng: Rng) -> Flags:
    """One channel, some or all."""
    chosen = rng.random(channels) < rng.choice([0, 0.3, 0.6, 1])
    chosen[rng.integers(channels)] = True
    return np.asarray(chosen)


def _places(values: Floats, rng: Rng) -> list[int]:
    count = 1 + rng.poisson(len(values) * log_uniform(5e-4, 0.012, rng))
    return [int(row) for row in rng.integers(1, len(values), count)]


def _jumps(values: Floats, rng: Rng) -> Iterator[tuple[int, Floats]]:
    """Rows, each with a jump that is anything from barely visible to huge."""
    step, usual = np.diff(values, axis=0).std(0), log_uniform(1, 40, rng)
    same = _some(len(step), rng) if rng.random() < 0.3 else None
    for row in _places(values, rng):
        pattern = rng.standard_normal(len(step))
        pattern = np.sign(pattern) if rng.random() < 0.5 else pattern
        yield row, (_some(len(step), rng) if same is None else same) * pattern * step * usual * rng.uniform(0.3, 2)


def spikes(values: Floats, rng: Rng) -> None:
    for row, jump in _jumps(values, rng):
        values[row] += jump


def level_steps(values: Floats, rng: Rng) -> None:
    """Some decay again, as when an electrode pops."""
    decay = np.exp(-np.arange(len(values))[:, None] / (log_uniform(2, 300, rng) if rng.random() < 0.3 else np.inf))
    for row, jump in _jumps(values, rng):
        values[row:] += jump * decay[: len(values) - row]


def tracking_glitches(values: Floats, rng: Rng) -> None:
    """For a few rows, a point is put somewhere else, or stays where it was."""
    frozen, usual = rng.random() < 0.3, log_uniform(2, 20, rng)
    for row, jump in _jumps(values, rng):
        run = values[row : row + rng.geometric(1 / usual)]
        run[:] = np.where(frozen & (jump != 0), values[row - 1], run + jump * rng.normal(1, 0.05, (len(run), 1)))


def clipping(values: Floats, rng: Rng) -> None:
    low, high = np.quantile(values, [rng.uniform(0, 0.2) * rng.integers(2), rng.uniform(0.7, 0.995)], axis=0)
    np.copyto(values, values.clip(low, high), where=_some(values.shape[1], rng))


def wrapped_angles(values: Floats, rng: Rng) -> None:
    turn = np.maximum(np.ptp(values, axis=0) * log_uniform(0.15, 1, rng), 8 * np.diff(values, axis=0).std(0)) + 1e-9
    spin = turn * np.arange(len(values))[:, None] / log_uniform(15, 1000, rng) * rng.integers(2)
    np.copyto(values, (values + spin) % turn, where=_some(values.shape[1], rng))


def sign_flips(values: Floats, rng: Rng) -> None:
    """A quaternion and its negative are the same rotation."""
    group = values[:, :4]
    group += group.std(0) * rng.standard_normal(group.shape[1]) * 2
    if rng.random() < 0.5:
        group *= np.where(group[:, :1] < np.quantile(group[:, 0], rng.uniform(0.05, 0.5)), -1, 1)
    else:
        group *= (-1) ** np.bincount(_places(values, rng), minlength=len(values)).cumsum()[:, None]


def empty_cells(values: Floats, rng: Rng) -> None:
    usual = log_uniform(1, 30, rng)
    for row in _places(values, rng):
        values[row : row + rng.geometric(1 / usual), _some(values.shape[1], rng)] = np.nan


def slow_updates(values: Floats, rng: Rng) -> None:
    """Some channels are read less often than the rest, and are held or left empty between."""
    rows, chosen = np.arange(len(values)), _some(values.shape[1], rng)
    chosen[0] &= len(chosen) == 1
    period = rng.choice([float(rng.integers(2, 11)), log_uniform(1.1, 50, rng)])
    fresh = np.diff((rows + rng.choice([0, 0.3]) * rng.standard_normal(len(rows))) // period, prepend=-9) > 0
    held = values[np.maximum.accumulate(rows * fresh)]
    values[:, chosen] = (held if rng.random() < 0.8 else np.where(fresh[:, None], held, np.nan))[:, chosen]


SUDDEN: dict[Callable[[Floats, Rng], None], float] = {
    **{spikes: 0.2, level_steps: 0.2, tracking_glitches: 0.06},
    **{wrapped_angles: 0.05, sign_flips: 0.03},
}
LASTING: dict[Callable[[Floats, Rng], None], float] = {clipping: 0.06, slow_updates: 0.06, empty_cells: 0.06}
"""With the share of recordings that has each."""


def spoil(values: Floats, rng: Rng) -> Flags:
    """Add artefacts, and flag the rows at which one makes the values jump."""
    before = values.copy()
    for artefact, share in SUDDEN.items():
        if rng.random() < share:
            artefact(values, rng)
    bends = (np.abs(np.diff(part, 2, axis=0, prepend=part[:1], append=part[-1:])) for part in (values, before))
    after, usual = bends
    jumps = (after > 2 * usual + 2 * usual.mean(0)).any(1)
    for artefact, share in LASTING.items():
        if rng.random() < share:
            artefact(values, rng)
    return np.asarray(jumps)


def side_channel(rows: int, rng: Rng) -> Floats:
    """A column that is logged beside the signal: event markers, a state, a slow reading or plain noise."""
    kind, events = rng.integers(4), rng.random(rows) < log_uniform(1e-3, 0.03, rng)
    if kind == 0:
        return np.asarray(events * rng.integers(1, rng.integers(2, 6), rows), float)
    if kind == 1:
        return np.asarray(rng.integers(0, 4, rows)[events.cumsum() - 1], float)
    if kind == 2:
        return np.asarray(rng.standard_normal(rows).cumsum()[np.arange(rows) // rng.integers(3, 100)])
    return np.round(wander(rows, 1, 500, rng)[:, 0] * 2 + log_uniform(0.05, 3, rng) * rng.standard_normal(rows))
