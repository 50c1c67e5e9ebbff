"""Thinning gives labels for free: remove rows at random, and ask how many original gaps each new gap spans."""

from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np

from strode.data import Flags, Floats, Grid, Ints, Signal, Singles
from strode.data.events import widened
from strode.data.grid import summed_pmfs
from strode.support.numerics import Reals

MOST_SPANNED = 16
CONTEXT_ROWS = 24
MOST_COPIES = 24
HIDDEN_SHARE = 0.1
TESTED_GAPS = 8_000
SHORTEST_SEQUENCE = 40
"""Thinning shortens a sequence, and a network that sees both its ends learns to count the rows, not to read them."""
SHARPEST_BUMP = 3.0
TINY = 1e-30
AnySignal = TypeVar("AnySignal", bound=Signal)


def span_chances(rate: Floats | float, grid: Grid | None = None, burst_share: float = 0.0) -> Floats:
    """P(a new gap spans j original gaps) for j = 1..MOST_SPANNED, along a new last axis.

    Each row is removed with chance `rate`. Only a steady clock also loses long bursts.
    """
    rates = np.asarray(rate)[..., None]
    extra = np.arange(MOST_SPANNED)
    chances = (1 - rates) * rates**extra
    if grid and grid.lattice:
        chances += burst_share * rates * (extra > 0) / MOST_SPANNED
    return np.asarray(chances / chances.sum(-1, keepdims=True))


def thinned_copies(signal: AnySignal, picks: Ints) -> tuple[AnySignal, Ints, Ints]:
    """The copies end to end, and the row and copy that each row came from. `picks` (copy, row) may pass the end."""
    inside = picks < len(signal)
    rows = picks[inside]
    copy = np.nonzero(inside)[0]
    return signal.take(rows, signal.sequence[rows] + copy * len(signal.lengths)), rows, copy


class SpanScore(NamedTuple):
    log_chances: Floats
    """(row,): log p(j | rows) at the true j."""
    by_evidence: Floats
    """(row, bin): the gradient of their sum in the evidence."""
    by_sums: Floats
    """(span, bin): and in p(k | j)."""


def span_score(evidence: Floats, spans: Ints, chances: Floats, sums: Floats) -> SpanScore:
    """p(j | rows) is proportional to p(j) sum_k exp(evidence_k) p(k | j). `chances` is p(j), and `sums` is p(k | j)."""
    likelihood = np.exp(evidence - evidence.max(1, keepdims=True))
    joint = chances[:, None] * sums
    true = np.einsum("rk,rk->r", likelihood, joint[spans - 1]) + TINY * (1 + chances[spans - 1])
    total = likelihood @ joint.sum(0) + TINY
    # Column j holds each row's derivative in its likelihood of span j.
    by_span = np.zeros((len(spans), len(chances)))
    by_span[np.arange(len(spans)), spans - 1] = 1 / true
    by_span -= 1 / total[:, None]
    return SpanScore(np.log(true / total), likelihood * (by_span @ joint), chances[:, None] * (by_span.T @ likelihood))


def span_log_chance(evidence: Floats, spans: Ints, chances: Floats, prior: Floats) -> Floats:
    """log p(j | rows) for each row of `evidence` (row, bin), at its true span j. `prior` is on the original gaps."""
    return span_score(evidence, spans, chances, summed_pmfs(prior, MOST_SPANNED)).log_chances


def one_bump(outputs: Reals, grid: Grid) -> Singles:
    """Evidence from a network's two outputs. Thinning shows a continuous gap only through sums, which fix no more."""
    centre = 1 + outputs[..., :1] / 2
    sharpness = np.exp(outputs[..., 1:].clip(max=SHARPEST_BUMP))
    return np.asarray(-4 * np.log1p((sharpness * (np.sqrt(grid.values, dtype=np.float32) - centre)) ** 2), np.float32)


@dataclass(frozen=True)
class HiddenRowTest:
    """Copies of the held-out stretches with rows hidden at random, and where those were."""

    signal: Signal
    asked: Ints
    """The rows of `signal` whose gaps are scored; the others are context."""
    spans: Ints
    """For each asked row, how many original gaps its gap spans. `chances` is their distribution."""
    origins: Ints
    """For each asked row, its place in the recording."""
    chances: Floats
    share: float = HIDDEN_SHARE
    """Of the rows, that were hidden."""

    @property
    def copies(self) -> float:
        """How often each row is asked about."""
        return len(self.origins) / len(np.unique(self.origins))


def hide_rows(
    signal: Signal, held: Flags, seed: int, gaps: int = TESTED_GAPS, share: float = HIDDEN_SHARE
) -> HiddenRowTest:
    """About so many `gaps` are asked about, if the held rows allow, and that `share` of the rows is hidden."""
    chances = span_chances(share)
    is_shown = widened(held, CONTEXT_ROWS)
    shown = np.flatnonzero(is_shown)
    copies = int(np.clip(round(gaps / held.sum()), 2, MOST_COPIES))
    spans = 1 + _draws(chances, copies * len(shown), seed).reshape(copies, -1)
    thinned, kept, _ = thinned_copies(signal.stretches(is_shown), spans.cumsum(1) - 1)
    rows = shown[kept]
    if not held.all():
        thinned = replace(thinned, context=signal.stretches(~held))
    asked = np.flatnonzero(held[rows] & (thinned.before > 0))
    spans = rows[asked] - rows[asked - 1]
    # The spans as they came out: a short sequence has no room for long ones.
    counts = np.bincount(spans - 1, minlength=MOST_SPANNED) + chances
    return HiddenRowTest(thinned, asked, spans, rows[asked], counts / counts.sum(), share)


def _draws(chances: Floats, count: int, seed: int) -> Ints:
    """What `torch.multinomial` draws from this seed. A saved model's results on a new recording depend on them."""
    high, low = np.random.RandomState(seed % 2**32).randint(2**32, size=(count, 2), dtype=np.uint32).T
    uniform = (high % 2**21 * 2.0**32 + low) / 2.0**53
    return np.asarray(np.searchsorted(chances.cumsum()[:-1], uniform))
