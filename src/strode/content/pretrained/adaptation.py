"""A little more training on the user's recording, with rows removed on purpose.

Only the top learns. What comes before it is computed once, so a step is cheap, and few rows cannot spoil it.
"""

from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from strode.content.pretrained.context import Context
from strode.content.pretrained.network import Weights
from strode.content.pretrained.reading import BLOCK_ROWS, blocks, encode_passage, sample_of, workers
from strode.content.pretrained.top import Top
from strode.content.source import Training
from strode.data import Floats, Grid, Signal
from strode.data.recording import spread_sample
from strode.priors.drops import Drops
from strode.support.tensors import arrays_of, tensors_of
from strode.training.holdout import LONGEST_STRETCH
from strode.training.loop import Recipe, train
from strode.training.losses import span_log_chance
from strode.training.thinning import span_chances, thinned_copies

THINNING_RATES = (0.12, 0.06, 0.2)
BURST_SHARE = 0.35
EXISTING_LOSS_RATES = np.geomspace(0.005, 0.5, 12).tolist()
EXISTING_BURSTS = (0.2, 0.6, 0.85)
TRAINING_ROWS = 8_000
HELD_OUT_ROWS = 2_500
MOST_EFFORT = 4
"""More effort than this buys more steps, but no more rows."""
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


def adapt(weights: Weights, training: Training, both_ways: bool) -> Weights:
    budget, grid = training.budget, training.grid
    with workers() as pool:
        examples, held_out = _examples(weights, training, both_ways, pool)
    top = Top().to(budget.device)
    top.load_state_dict(tensors_of({name: weights[f"top.{name}"] for name in top.state_dict()}))
    prior = _existing_losses(top, examples, grid) if grid.lattice else training.prior

    def loss(network: Top, batch: _Thinned) -> Tensor:
        evidence = network(batch.pooled, batch.tests).evidence(grid)
        return -(span_log_chance(evidence, batch.spans.clamp(min=1), batch.chances, prior) * (batch.spans > 0)).mean()

    def batch_loss(network: Top) -> Tensor:
        rows = (torch.randint(len(examples.spans), (WINDOWS, 1)) + torch.arange(WINDOW_ROWS)) % len(examples.spans)
        return loss(network, _Thinned(*(part[rows] for part in examples)))

    train(
        top,
        batch_loss,
        lambda network: loss(network, _Thinned(*(part[None] for part in held_out))),
        steps=budget.steps(STEPS),
        learning_rate=LEARNING_RATE,
        report=budget.reporter("Adapting to this recording"),
        recipe=RECIPE,
        checkpoint=budget.checkpoint,
    )
    return weights | arrays_of(top.state_dict(prefix="top."))


@torch.no_grad()
def _existing_losses(top: Top, examples: _Thinned, grid: Grid) -> Floats:
    """The law of the losses that the recording already has. Were too few assumed, the network would learn to doubt."""
    scored = examples.spans > 0
    evidence = top(examples.pooled[None], examples.tests[None]).evidence(grid)[0, scored]
    spans, chances = examples.spans[scored], examples.chances[scored]
    priors = [Drops(rate, burst).pmf(grid) for rate in EXISTING_LOSS_RATES for burst in EXISTING_BURSTS]
    return max(priors, key=lambda prior: span_log_chance(evidence, spans, chances, prior).sum().item())


def _examples(weights: Weights, training: Training, both_ways: bool, pool: Executor) -> tuple[_Thinned, _Thinned]:
    """For training, and from the held-out rows."""

    def example(signal: Signal, context: Context, rows: int, in_context: bool) -> _Thinned:
        """About so many `rows`, from copies that are each thinned in another way."""
        copies = int(np.clip(round(rows / len(signal)), 1, MOST_COPIES))
        chances = span_chances(np.resize(THINNING_RATES, copies), training.grid, BURST_SHARE).astype(np.float32)
        picks = (torch.multinomial(torch.from_numpy(chances), len(signal), replacement=True) + 1).cumsum(1).numpy()
        thinned, kept, copy = thinned_copies(signal, picks - picks[:, :1])
        pooled, tests = encode_passage(weights, thinned, context, kept if in_context else None, pool.map)
        spans = np.diff(kept, prepend=0) * (thinned.before > 0)
        fields = pooled.T.copy(), tests.transpose(2, 0, 1).copy(), spans, chances[copy]
        return _Thinned(*(torch.from_numpy(field).to(training.budget.device) for field in fields))

    rows = round(TRAINING_ROWS * min(training.budget.effort, MOST_EFFORT))
    shown = sample_of(training.signal.stretches(~training.held), max(2 * rows, BLOCK_ROWS))
    parts = [shown.part(block) for block, _ in blocks(len(shown), BLOCK_ROWS)]
    several = len(parts) > 1
    if both_ways:
        # Alternate blocks are read backwards, and a lone one is read in each direction.
        parts = [part.reversed() if index % 2 else part for index, part in enumerate(parts if several else parts * 2)]
    contexts = list(pool.map(Context.of, parts))
    examples = [
        example(part, context, rows // len(parts), in_context=True)
        for part, context in zip(parts, contexts, strict=True)
    ]
    unseen = training.signal.stretches(training.held)
    unseen = unseen.stretches(spread_sample(len(unseen), HELD_OUT_ROWS, LONGEST_STRETCH))
    context = Context.of(sample_of(shown)) if several else contexts[0]
    held_out = example(unseen, context, min(rows, HELD_OUT_ROWS), in_context=False)
    return _Thinned(*map(torch.cat, zip(*examples, strict=True))), held_out
