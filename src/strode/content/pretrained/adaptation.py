"""A little more training on the user's recording, with rows removed on purpose.

Only the trunk learns. What comes before it is computed once, so a step is cheap, and few rows cannot spoil it.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from strode.content.pretrained.context import Context
from strode.content.pretrained.network import Network
from strode.content.pretrained.reading import BLOCK_ROWS, Passage, blocks, encode, sample_of
from strode.content.source import Training
from strode.data import Grid, Ints, Signal
from strode.priors.drops import Drops
from strode.training.distributed import shared_loss
from strode.training.holdout import LONGEST_STRETCH, spread_sample
from strode.training.loop import Recipe, train
from strode.training.thinning import span_chances, span_log_chance
from strode.training.threads import side_by_side

THINNING_RATES = (0.12, 0.06, 0.2)
BURST_SHARE = 0.35
OWN_LOSSES, OWN_BURSTS = np.geomspace(0.005, 0.5, 12).tolist(), (0.2, 0.6, 0.85)
TRAINING_ROWS, HELD_OUT_ROWS = 8_000, 2_500
MOST_COPIES = 12
WINDOWS, WINDOW_ROWS = 12, 96
STEPS = 100
LEARNING_RATE = 4e-4
RECIPE = Recipe(weight_decay=0.0, check_every=20, patience=2, warm_up=5)


class _Thinned(NamedTuple):
    """Each has a leading axis of rows, or of windows and rows. `spans` is 0 where a sequence starts."""

    pooled: Tensor
    tests: Tensor
    spans: Tensor
    chances: Tensor


def adapt(network: Network, training: Training, both_ways: bool) -> None:
    budget, grid = training.budget, training.grid
    examples, held_out = _examples(network, training, both_ways)
    prior = (_own_losses(network, examples, grid) if grid.lattice else training.prior).float().to(budget.device)

    def loss(trunk: nn.Module, batch: _Thinned) -> Tensor:
        evidence, scored = trunk(batch.pooled, batch.tests).evidence(grid), batch.spans > 0
        return -(span_log_chance(evidence, batch.spans.clamp(min=1), batch.chances, prior) * scored).mean()

    def batch_loss(trunk: nn.Module) -> Tensor:
        rows = (torch.randint(len(examples.spans), (WINDOWS, 1)) + torch.arange(WINDOW_ROWS)) % len(examples.spans)
        return shared_loss(torch.arange(WINDOWS), lambda own: loss(trunk, _Thinned(*(p[rows[own]] for p in examples))))

    train(
        network.top,
        batch_loss,
        lambda trunk: loss(trunk, _Thinned(*(part[None] for part in held_out))),
        steps=budget.steps(STEPS),
        learning_rate=LEARNING_RATE,
        report=budget.reporter("Adapting to this recording"),
        recipe=RECIPE,
        checkpoint=budget.checkpoint,
    )


@torch.no_grad()
def _own_losses(network: Network, examples: _Thinned, grid: Grid) -> Tensor:
    """The law of the losses that the recording already has. Were too few assumed, the network would learn to doubt."""
    scored = examples.spans > 0
    evidence = network.top(examples.pooled[None], examples.tests[None]).evidence(grid)[0, scored]
    spans, chances = examples.spans[scored], examples.chances[scored]
    laws = [Drops(loss, burst).pmf(grid).to(evidence) for loss in OWN_LOSSES for burst in OWN_BURSTS]
    return max(laws, key=lambda law: span_log_chance(evidence, spans, chances, law).sum().item())


def _examples(network: Network, training: Training, both_ways: bool) -> tuple[_Thinned, _Thinned]:
    """For training, and from the held-out rows."""
    signal, held, rows = training.signal, training.held, round(TRAINING_ROWS * min(training.budget.effort, 4))
    shown, unseen = sample_of(signal.stretches(~held), max(2 * rows, BLOCK_ROWS)), signal.stretches(held)
    parts = [shown.part(own) for own, _ in blocks(len(shown), BLOCK_ROWS)]
    others = [sample_of(shown)] if len(parts) > 1 else []
    if both_ways:
        # Alternate blocks are read backwards, and a lone one is read in each direction.
        parts = [part.reversed() if index % 2 else part for index, part in enumerate(parts if others else parts * 2)]
    contexts = side_by_side(Context.of, [*parts, *others])
    copies = [_thin(part, rows // len(parts), training.grid) for part in parts]
    passages = [Passage(own.signal, context, own.kept) for own, context in zip(copies, contexts, strict=False)]
    unseen = unseen.stretches(spread_sample(len(unseen), HELD_OUT_ROWS, LONGEST_STRETCH))
    copies.append(_thin(unseen, min(rows, HELD_OUT_ROWS), training.grid))
    passages.append(Passage(copies[-1].signal, contexts[-1 if others else 0], None))
    *examples, held_out = (
        _Thinned(pooled[0], tests[0], own.spans.to(pooled.device), own.chances.to(pooled.device))
        for (pooled, tests), own in zip(encode(network, passages), copies, strict=True)
    )
    return _Thinned(*map(torch.cat, zip(*examples, strict=True))), held_out


class _Copies(NamedTuple):
    signal: Signal
    kept: Ints
    spans: Tensor
    chances: Tensor


def _thin(signal: Signal, rows: int, grid: Grid) -> _Copies:
    """About so many rows, from copies of the signal that are each thinned in another way."""
    copies = int(np.clip(round(rows / len(signal)), 1, MOST_COPIES))
    rates = torch.tensor(THINNING_RATES)
    chances = span_chances(rates.repeat(copies)[:copies], grid, BURST_SHARE)
    picks = (torch.multinomial(chances, len(signal), replacement=True) + 1).cumsum(1).numpy()
    picks = picks - picks[:, :1]
    copy, kept = np.nonzero(picks < len(signal))[0], picks[picks < len(signal)]
    thinned = signal.take(kept, signal.sequence[kept] + copy * len(signal.lengths))
    return _Copies(thinned, kept, torch.from_numpy(np.diff(kept, prepend=0) * (thinned.before > 0)), chances[copy])
