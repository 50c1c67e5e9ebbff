"""Thinning gives labels for free: remove rows at random, and ask how many original gaps each new gap spans."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.ndimage import maximum_filter1d
from torch import Tensor

from strode.data import Flags, Grid, Ints, Signal
from strode.data.grid import summed_pmfs

MOST_SPANNED = 16
CONTEXT_ROWS = 24
MOST_COPIES = 24
HIDDEN_SHARE = 0.1
TESTED_GAPS = 8_000
BRIEF_COPIES, BRIEF_GAPS = 5, (600, 4_000)
SHORTEST_SEQUENCE = 40
"""Thinning shortens a sequence, and a network that sees both its ends learns to count the rows, not to read them."""
TINY = 1e-30


def span_chances(rate: Tensor, grid: Grid | None = None, burst_share: float = 0.0) -> Tensor:
    """P(a new gap spans j original gaps) for j = 1..MOST_SPANNED, along a new last axis.

    Each row is removed with chance `rate`. Only a steady clock also loses long bursts.
    """
    rate, burst_share = rate.unsqueeze(-1), burst_share if grid and grid.lattice else 0.0
    extra = torch.arange(MOST_SPANNED)
    chances = (1 - rate) * rate**extra + burst_share * rate * (extra > 0) / MOST_SPANNED
    return chances / chances.sum(-1, keepdim=True)


def span_log_chance(evidence: Tensor, spans: Tensor, chances: Tensor, prior: Tensor) -> Tensor:
    """log p(j | rows) at the true j, where p(j | rows) is proportional to p(j) sum_k exp(evidence_k) p(k | j)."""
    likelihood = (evidence - evidence.detach().amax(-1, keepdim=True)).exp()
    joint = (likelihood @ summed_pmfs(prior, MOST_SPANNED).T + TINY) * chances
    return (joint.gather(-1, spans.unsqueeze(-1) - 1).squeeze(-1) + TINY).log() - joint.sum(-1).log()


def one_bump(outputs: Tensor, grid: Grid) -> Tensor:
    """Evidence from a network's two outputs. Thinning shows a continuous gap only through sums, which fix no more."""
    centre, sharpness = 1 + outputs[..., :1] / 2, outputs[..., 1:].clamp(max=3).exp()
    return -4 * (sharpness * (grid.values.sqrt().float().to(outputs.device) - centre)).square().log1p()


@dataclass(frozen=True)
class HiddenRowTest:
    """Copies of the held-out stretches with rows hidden at random, and where those were."""

    signal: Signal
    asked: Ints
    """The rows of `signal` whose gaps are scored; the others are context."""
    spans: Tensor
    """For each asked row, how many original gaps its gap spans. `chances` is their distribution."""
    origins: Ints
    """For each asked row, its place in the recording."""
    chances: Tensor

    @property
    def copies(self) -> float:
        """How often each row is asked about."""
        return len(self.origins) / len(np.unique(self.origins))


def brief_test(signal: Signal, held: Flags) -> HiddenRowTest:
    """Enough to temper a source that is nearly calibrated already."""
    return hide_rows(signal, held, int(np.clip(BRIEF_COPIES * held.sum(), *BRIEF_GAPS)))


def hide_rows(signal: Signal, held: Flags, gaps: int = TESTED_GAPS) -> HiddenRowTest:
    """About so many `gaps` are asked about, if the held rows allow."""
    chances = span_chances(torch.tensor(HIDDEN_SHARE, dtype=torch.float64))
    shown = np.flatnonzero(maximum_filter1d(held, 2 * CONTEXT_ROWS + 1))
    stretch = shown - np.arange(len(shown)) + signal.sequence[shown]
    kept, labels = [], []
    for copy in range(int(np.clip(round(gaps / held.sum()), 2, MOST_COPIES))):
        picks = (torch.multinomial(chances, len(shown), replacement=True) + 1).cumsum(0).numpy() - 1
        picks = picks[picks < len(shown)]
        kept.append(shown[picks])
        labels.append(stretch[picks] + copy * (stretch[-1] + 1))
    rows = np.concatenate(kept)
    thinned = signal.take(rows, np.concatenate(labels))
    if not held.all():
        thinned = replace(thinned, context=signal.stretches(~held))
    asked = np.flatnonzero(held[rows] & (thinned.before > 0))
    spans = torch.from_numpy(rows[asked] - rows[asked - 1])
    # The spans as they came out: a short sequence has no room for long ones.
    counts = (spans - 1).bincount(minlength=MOST_SPANNED) + chances
    return HiddenRowTest(thinned, asked, spans, rows[asked], counts / counts.sum())
