"""Learning an adapter from unlabelled speech, with the offline recogniser as the teacher."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from strode.errors import StrodeError
from strode.speech.pretrained.adapter import Adapter
from strode.speech.pretrained.clips import SEGMENT, Clips
from strode.speech.pretrained.encoder import CHUNK, POSTDICTED, REVISED, Encoder, Window
from strode.speech.pretrained.generator import GENERATED, READ, Generator
from strode.speech.pretrained.loading import Frozen
from strode.speech.pretrained.waiting import CUES, Range, examples
from strode.speech.pretrained.words import Hypothesis
from strode.training.budget import Budget
from strode.training.loop import Recipe, train
from strode.training.setting import seeded

PREDICTION_STEPS, PREDICTION_BATCH, PREDICTION_RATE = 1_500, 192, 2e-3
ROUNDS, STREAMS, DISTILLATION_RATE = 10, 12, 2e-4
"""A round streams that many segments side by side, with an update after every chunk."""
PREDICTION_WEIGHT = 0.3
"""Of the error in the generated features, beside the divergence from the teacher."""
RANGE_STEPS, RANGE_RATE = 500, 1e-2
EXAMPLES_PER_CHUNK = 4
"""Room for the range's examples. Speech gives about two."""

PREDICTION = Recipe(averaged=False, check_every=500, patience=math.inf, keeps_last=True)
RANGE = Recipe(weight_decay=0.1, averaged=False, check_every=RANGE_STEPS, keeps_last=True)
# A check falls between rounds, where a resumed training can start. A limit on the gradient would couple the adapters.
DISTILLATION = Recipe(
    largest_gradient=math.inf, averaged=False, check_every=SEGMENT, patience=math.inf, warm_up=15, keeps_last=True
)


def fit_adapters(frozen: Frozen, adapters: Sequence[Adapter], clips: Clips, budget: Budget) -> None:
    """Each ends as if it had been trained alone. They share the passes that need no adapter."""
    centre = clips.features.mean(0, dtype=torch.float32)
    spread = torch.stack([(part - centre).square().sum() for part in clips.features.split(SEGMENT * CHUNK)]).sum()
    for adapter in adapters:
        adapter.generator.centre.copy_(centre)
        adapter.generator.spread.copy_((spread / clips.features.numel()).sqrt().clamp(min=torch.finfo().eps))
        if isinstance(adapter.generator, Generator):
            _learn_to_predict(adapter.generator, clips.features, budget)
    for adapter, seen in zip(adapters, _distil(frozen, adapters, clips, budget), strict=True):
        _fit_range(adapter.range, seen.cpu(), budget)
        adapter.round()


def _learn_to_predict(generator: Generator, features: Tensor, budget: Budget) -> None:
    """This needs no pass through the transformer, so it can learn from every frame."""

    def loss(generator: Generator) -> Tensor:
        starts = torch.randint(len(features), (PREDICTION_BATCH, 1))
        frames = features[(starts + torch.arange(READ + GENERATED)) % len(features)]
        return functional.mse_loss(generator.continuation(frames[:, :READ]), generator.standardised(frames[:, READ:]))

    with seeded(budget.seed):
        train(
            generator,
            loss,
            loss,
            steps=budget.steps(PREDICTION_STEPS),
            learning_rate=PREDICTION_RATE,
            report=budget.reporter("Learning to predict"),
            recipe=PREDICTION,
            checkpoint=budget.checkpoint,
        )


class _Students(nn.Module):
    """Everything that a checkpoint must hold between rounds."""

    step: Tensor
    seen: Tensor

    def __init__(self, adapters: Sequence[Adapter], rounds: int) -> None:
        super().__init__()
        self.generators = nn.ModuleList(adapter.generator for adapter in adapters)
        self.register_buffer("step", torch.tensor(0))
        room = SEGMENT * STREAMS * EXAMPLES_PER_CHUNK
        self.register_buffer("seen", torch.full((len(adapters), rounds, room, CUES + 1), torch.nan))


@dataclass
class _Round:
    features: Tensor
    teacher: Tensor
    """The offline logits, (stream, frame, unit)."""
    histories: list[list[list[Hypothesis]]]
    """For each adapter and stream, the hypothesis after every chunk so far."""
    window: Window | None = None


def _distil(frozen: Frozen, adapters: Sequence[Adapter], clips: Clips, budget: Budget) -> list[Tensor]:
    """Draw the streamed softmax toward the offline one. Returns each adapter's examples for the range.

    They come from audio that the generator had not yet been trained on, unless there is too little to fill the rounds.
    """
    encoder = Encoder(frozen.model)
    rounds = budget.steps(ROUNDS)
    students = _Students(adapters, rounds)
    current: _Round
    latest = torch.zeros(())

    def loss(students: _Students) -> Tensor:
        nonlocal current, latest
        number, chunk = divmod(int(students.step), SEGMENT)
        students.step += 1
        if chunk == 0:
            features = clips.segments(number * STREAMS, STREAMS)
            teacher = torch.stack([encoder.offline(segment) for segment in features])
            current = _Round(features, teacher, [[[Hypothesis(frozen.alphabet)] for _ in features] for _ in adapters])
        heard = (chunk + 1) * CHUNK
        window = current.window = encoder.advance(current.window, current.features[:, heard - CHUNK : heard])
        target = current.teacher[:, heard - POSTDICTED : heard].log_softmax(-1)
        real = current.features[:, heard : heard + GENERATED]
        latest = target.new_zeros(())
        for index, (adapter, histories) in enumerate(zip(adapters, current.histories, strict=True)):
            generator = adapter.generator
            future = generator(window)
            logits = encoder.postdict(window, future)
            _extend(histories, logits, window.logits)
            if chunk == SEGMENT - 1:
                _keep_examples(histories, current.teacher[:, :heard], students.seen[index, number])
            streamed = logits[:, -POSTDICTED:].log_softmax(-1)
            divergence = functional.kl_div(streamed, target, reduction="none", log_target=True).sum(-1).mean()
            error = ((future.features - real) / generator.spread).square().mean()
            latest = latest + divergence + PREDICTION_WEIGHT * error
        return latest

    with seeded(budget.seed):
        train(
            students,
            loss,
            lambda _: latest,
            steps=rounds * SEGMENT,
            learning_rate=DISTILLATION_RATE,
            report=budget.reporter("Learning from the teacher"),
            recipe=DISTILLATION,
            checkpoint=budget.checkpoint,
        )
    # In the first round the generator is still far from what it will be.
    kept = students.seen[:, min(1, rounds - 1) :].flatten(1, 2)
    return [seen[seen[:, 0].isfinite()] for seen in kept]


def _extend(histories: Sequence[list[Hypothesis]], logits: Tensor, plain: Tensor) -> None:
    for history, own, own_plain in zip(histories, logits, plain, strict=True):
        history.append(copy.copy(history[-1]))
        history[-1].revise(CHUNK, own, own_plain)


def _keep_examples(histories: Sequence[list[Hypothesis]], teacher: Tensor, room: Tensor) -> None:
    rows: list[list[float]] = []
    for history, logits in zip(histories, teacher, strict=True):
        final = history[-1]
        offline = final.alphabet.spell(logits.argmax(-1).tolist())
        earlier = [word for past in history[:-1] for word in past.words if past.is_settled(word)]
        # The words of the last chunks never get to settle.
        for hypothesis in history[: -REVISED // CHUNK]:
            rows += examples(hypothesis, earlier + final.words, offline)
    if rows := rows[: len(room)]:
        room[: len(rows)] = torch.tensor(rows)


def _fit_range(network: Range, seen: Tensor, budget: Budget) -> None:
    if not len(seen):
        raise StrodeError("the recogniser heard no words in this audio; give it speech in the model's language")

    def loss(network: Range) -> Tensor:
        return functional.mse_loss(network.gain(seen[:, :CUES]), seen[:, CUES])

    with seeded(budget.seed):
        report = budget.reporter("Learning when to wait")
        train(network, loss, loss, steps=RANGE_STEPS, learning_rate=RANGE_RATE, report=report, recipe=RANGE)
    network.calibrate(seen[:, :CUES])
