"""The network's forward pass: convolutions shared by all components, pooled so that their order does not matter.

`top.py` has the last layers in torch, and pretraining has the rest. Here the rows are the last axis.
"""

from typing import NamedTuple

import numpy as np

from strode.content.pretrained.arrays import padded
from strode.content.pretrained.features import Features
from strode.data import Grid, Singles
from strode.data.grid import LONGEST_COUNTED_GAP
from strode.support.numerics import Reals
from strode.training.thinning import one_bump

Weights = dict[str, Reals]
"""Keyed as the `state_dict` of the torch form."""
DILATIONS = {"first": (1, 2), "compare": (1, 3), "second": (4,), "top.trunk": (4, 8, 16, 1)}
COUNTS = LONGEST_COUNTED_GAP - 1
REACH = 40
"""Rows that the network sees to either side."""


class Reading(NamedTuple):
    losses: Reals
    """(row, count): the log-likelihood of 1, 2 … lost samples against none, if the clock is steady."""
    bump: Reals
    """(row, 2): where the gap's length lies and how sharply, if the clock is uneven."""
    uneven: Reals
    """(row,): the log odds that the clock is uneven."""

    def evidence(self, grid: Grid) -> Singles:
        """(row, bin)"""
        evidence = padded(self.losses, 2, 0) if grid.lattice else one_bump(self.bump, grid)
        return evidence.astype(np.float32, copy=False)


def encode(weights: Weights, features: Features) -> tuple[Reals, Reals]:
    """The pooled state (width, row) and the pooled tests (test, count, row).

    Components are read apart, compared, read again in that light, and pooled.
    """
    states = [_blocks(weights, "first", _linear(weights, "read_own", part)) for part in features.components]
    shared = _linear(weights, "read_shared", features.shared)
    shared += _pool(weights, "first_pool", states)
    shared = _blocks(weights, "compare", shared)
    comparison = _linear(weights, "back", shared)
    states = [_blocks(weights, "second", state + comparison) for state in states]
    gates = np.stack([1 + np.tanh(_linear(weights, "own_gates", state) / 2) for state in states]) / (2 * len(states))
    tests = np.einsum("cfkr,cfr->fkr", features.component_tests, gates)
    return shared + _pool(weights, "second_pool", states), np.concatenate([tests, features.shared_tests])


def decode(weights: Weights, pooled: Reals, tests: Reals) -> Reading:
    """The layers after the pooling. The closed-form tests reach the output through gates, and size a burst."""
    state = _blocks(weights, "top.trunk", pooled)
    gated = np.einsum("tkr,tr->kr", tests, _linear(weights, "top.gates", state))
    any_loss, losses, bump, uneven, _ = np.split(_linear(weights, "top.emit", state), [1, -4, -2, -1])
    return Reading((2 * any_loss + losses + gated).T, bump.T, uneven[0])


def _linear(weights: Weights, name: str, inputs: Reals) -> Reals:
    outputs = weights[f"{name}.weight"] @ inputs
    outputs += weights[f"{name}.bias"][:, None]
    return outputs


def _blocks(weights: Weights, name: str, state: Reals) -> Reals:
    """Residual convolutions with three taps."""
    taps = np.empty((3, *state.shape), np.float32)
    for index, dilation in enumerate(DILATIONS[name]):
        taps[0, :, :dilation] = taps[2, :, -dilation:] = 0
        taps[0, :, dilation:] = state[:, :-dilation]
        taps[1] = state
        taps[2, :, :-dilation] = state[:, dilation:]
        mixed = _linear(weights, f"{name}.{index}.taps", taps.reshape(-1, state.shape[1]))
        change = _linear(weights, f"{name}.{index}.out", _silu(mixed))
        state = np.add(change, state, out=change)
    return state


def _silu(values: Reals) -> Reals:
    """In place, and through the hyperbolic tangent, which cannot overflow."""
    values *= 0.5
    gate = np.tanh(values)
    gate += 1
    values *= gate
    return values


def _pool(weights: Weights, name: str, states: list[Reals]) -> Reals:
    """The mean over the components, and means weighted by attention, in which one may speak for all."""
    attention = np.exp(8 * np.tanh(np.stack([_linear(weights, f"{name}.scores", state) for state in states]) / 4))
    attention /= attention.sum(0)
    _, heads, rows = attention.shape
    means = np.zeros((2, heads, len(states[0]) // heads, rows), np.float32)
    for state, share in zip(states, attention, strict=True):
        means[0] += state.reshape(heads, -1, rows)
        means[1] += state.reshape(heads, -1, rows) * share[:, None]
    means[0] /= len(states)
    return _linear(weights, f"{name}.out", means.reshape(-1, rows))
