"""Beam search over patterns of loss, with a posterior from the lattice that it leaves."""

from typing import NamedTuple

import torch
from torch import Tensor

from strode.dynamics.kalman import FilterBank

WIDTH = 12
MERGE_AFTER = 10
"""Patterns that agree on this many latest gaps are merged into the likelier one."""
IMPOSSIBLE = -1e9


class Decoded(NamedTuple):
    """Each is (window, row after the first, ...). `skipped` is one pattern drawn from the posterior."""

    posterior: Tensor
    skipped: Tensor
    log_likelihood: Tensor


class _Arcs(NamedTuple):
    log_chance: Tensor
    child: Tensor
    """The survivor that each arc leads to, or WIDTH where it was pruned."""
    survivors: Tensor


def decode(bank: FilterBank, root: Tensor, rows: Tensor, present: Tensor, log_prior: Tensor) -> Decoded:
    """Search `rows` (row, component, window) side by side. `present` (row, window) is False on padding."""
    windows, gaps = rows.shape[-1], len(log_prior)
    bank.start(rows[0].repeat_interleave(WIDTH, 1), root)
    survivors = torch.full((windows, WIDTH), IMPOSSIBLE)
    survivors[:, 0] = 0
    history = torch.zeros(windows, WIDTH, dtype=torch.long)
    first_filter = WIDTH * torch.arange(windows)[:, None]
    lattice, totals = [], []
    for values, counts in zip(rows[1:], present[1:], strict=True):
        row = values.repeat_interleave(WIDTH, 1)
        scores = bank.score(row).view(windows, WIDTH, gaps) * counts[:, None, None]
        joint = (survivors.unsqueeze(-1) + scores + log_prior).flatten(1)
        totals.append(joint.logsumexp(1))
        arcs, chosen, history = _prune(joint.log_softmax(1), history, gaps)
        bank.advance(row, (chosen // gaps + first_filter).flatten(), (chosen % gaps).flatten())
        lattice.append(arcs)
        survivors = arcs.survivors
    return Decoded(_marginals(lattice), _draw(lattice, gaps), torch.stack(totals, 1))


def _prune(log_chance: Tensor, history: Tensor, gaps: int) -> tuple[_Arcs, Tensor, Tensor]:
    best, arc = log_chance.topk(2 * WIDTH)
    recent = (history.gather(1, arc // gaps) * gaps + arc % gaps) % gaps**MERGE_AFTER
    alike = recent[:, :, None] == recent[:, None]
    merged = torch.where(alike, best[:, None], IMPOSSIBLE).logsumexp(2)
    survivors, kept = merged.masked_fill(alike.tril(-1).any(2), IMPOSSIBLE).topk(WIDTH)
    history = recent.gather(1, kept)
    joins, child = ((recent[:, :, None] == history[:, None]) & (survivors[:, None] > IMPOSSIBLE / 2)).max(2)
    children = torch.full_like(log_chance, WIDTH, dtype=torch.uint8)
    children.scatter_(1, arc, torch.where(joins, child, WIDTH).to(torch.uint8))
    return _Arcs(log_chance, children, survivors), arc.gather(1, kept), history


def _marginals(lattice: list[_Arcs]) -> Tensor:
    """The backward pass. A pruned arc is taken to explain later rows as well as the average survivor."""
    mass, marginals = lattice[-1].survivors.double().exp(), []
    for arcs in reversed(lattice):
        onward = mass / arcs.survivors.double().exp().clamp(min=1e-300)
        onward = torch.nn.functional.pad(onward, (0, 1), value=1.0)
        chances = arcs.log_chance.double().exp() * onward.gather(1, arcs.child.long())
        chances = (chances / chances.sum(1, keepdim=True)).unflatten(1, (WIDTH, -1))
        marginals.append(chances.sum(1))
        mass = chances.sum(2)
    return torch.stack(marginals[::-1], 1)


def _draw(lattice: list[_Arcs], gaps: int) -> Tensor:
    # Its own generator, so that inference neither needs a seed nor disturbs the caller's.
    generator = torch.Generator().manual_seed(0)
    survivor, skipped = lattice[-1].survivors.argmax(1, keepdim=True), []
    for arcs in reversed(lattice):
        perturbed = arcs.log_chance - torch.empty_like(arcs.log_chance).exponential_(generator=generator).log()
        arc = perturbed.masked_fill(arcs.child != survivor, -torch.inf).argmax(1, keepdim=True)
        skipped.append(arc[:, 0] % gaps)
        survivor = arc // gaps
    return torch.stack(skipped[::-1], 1)
