"""The recogniser's batches and loss, run through the common training loop."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import ctc_loss
from torch.nn.utils.rnn import pad_sequence

from strode.speech.augmentation import at_another_tempo, in_another_voice, masked
from strode.speech.examples import Split
from strode.speech.layers import Memory, padded
from strode.speech.network import FLUSH_FRAMES, Network, step_means
from strode.speech.postdiction import STEPS_AHEAD, Future
from strode.speech.relations import History, sketch
from strode.speech.scoring import TAG, Score, score
from strode.speech.settings import FRAMES_PER_STEP, STEP
from strode.speech.units import Decoder, Units
from strode.training.checkpoint import Checkpoint
from strode.training.distributed import shared_loss
from strode.training.loop import Recipe, train

BATCH = 16
USUAL_UPDATES, FEWEST_EPOCHS = 3_000, 10
UPDATES_PER_CHECK = 200
LENGTH_JITTER = 0.1
KL_WEIGHT = 0.01
FORECAST_WEIGHT = 0.1
WEIGHT_DECAY = 0.05


class Batch(NamedTuple):
    frames: Tensor
    """Normalised, with zeros after each utterance's end."""
    heard_steps: Tensor
    output_steps: Tensor
    history: History
    labels: list[list[int]]


def make_batch(network: Network, split: Split, chosen: Sequence[int]) -> Batch:
    """Augmented if the network is training."""
    examples, varied = [split.examples[index] for index in chosen], network.training
    utterances = [at_another_tempo(own.frames) if varied else own.frames.float() for own in examples]
    lengths = torch.tensor([len(own) for own in utterances])
    # A network that could count on the flush might keep its last word until then.
    flush = torch.randint(FLUSH_FRAMES + 1, lengths.shape) if varied else FLUSH_FRAMES
    output_steps = ((lengths + flush) / FRAMES_PER_STEP).ceil().long()
    length = FRAMES_PER_STEP * (int(output_steps.max()) + network.design.steps_ahead)
    frames = padded(pad_sequence(utterances, batch_first=True), length - int(lengths.max()))

    pasts = [split.pasts[index] if network.design.relates else [] for index in chosen]
    sketches, present = History.of([[sketch(split.examples[index].frames) for index in past] for past in pasts])
    together = torch.cat([frames, sketches.flatten(1, 2)], 1)
    together = network.normalised(in_another_voice(together) if varied else together)
    frames = together[:, :length] * (torch.arange(length) < lengths[:, None]).unsqueeze(-1).to(together)
    history = History(together[:, length:].reshape(sketches.shape), present.to(together.device))
    return Batch(frames, lengths // FRAMES_PER_STEP, output_steps, history, [own.labels for own in examples])


def transcript_loss(log_probabilities: Tensor, batch: Batch) -> Tensor:
    labels = torch.tensor([label for own in batch.labels for label in own], dtype=torch.long)
    counts = torch.tensor([len(own) for own in batch.labels])
    # A faster tempo can leave too few steps for a transcript that only just fitted.
    return ctc_loss(
        log_probabilities.transpose(0, 1),
        labels.to(log_probabilities.device),
        batch.output_steps,
        counts,
        reduction="sum",
        zero_infinity=True,
    )


def forecast_errors(future: Future, batch: Batch) -> Tensor:
    """Each step's mean squared error against the real steps ahead, and 0 where those pass the utterance's end.

    Every range counts alike. Weighted by the posterior, the error would pull each range to 0.
    """
    steps, real = future.ranges.shape[1], step_means(batch.frames)
    ahead = torch.arange(1, STEPS_AHEAD + 1, device=real.device)
    places = torch.arange(real.shape[1] - steps, real.shape[1], device=real.device)[:, None] + ahead
    errors = (future.read(STEP * ahead) - real[:, places.clamp(max=real.shape[1] - 1)]).square().mean(-1)
    return (errors * (places < batch.heard_steps.to(places)[:, None, None])).mean(-1)


def training_loss(network: Network, batch: Batch) -> Tensor:
    memory: Memory = {}
    encoding = network.encode(masked(batch.frames), batch.history, memory)
    loss = transcript_loss(network.decode(encoding, memory), batch) + KL_WEIGHT * encoding.graph_kl.sum()
    if (future := encoding.future) is not None:
        within = (torch.arange(future.ranges.shape[1]) < batch.output_steps[:, None]).to(loss)
        loss = loss + KL_WEIGHT * (within * network.postdiction.kl(future)).sum()
        loss = loss + FORECAST_WEIGHT * forecast_errors(future, batch).sum()
    return loss / len(batch.labels)


def outputs(network: Network, split: Split) -> Iterator[tuple[list[int], Batch, Tensor]]:
    """Which examples, their batch, and its log probabilities."""
    for chosen in _by_length(split, 0.0):
        batch, memory = make_batch(network, split, chosen), Memory()
        yield chosen, batch, network.decode(network.encode(batch.frames, batch.history, memory), memory)


def validation_loss(network: Network, split: Split) -> Tensor:
    losses = [transcript_loss(log_probabilities, batch) for _, batch, log_probabilities in outputs(network, split)]
    return torch.stack(losses).sum() / sum(len(example.labels) for example in split.examples)


@torch.no_grad()
def validation_score(network: Network, units: Units, split: Split) -> Score | None:
    """None if the split has nothing but tags such as [noise]."""
    said, heard = {}, {}
    for chosen, batch, log_probabilities in outputs(network, split):
        for index, steps, likeliest in zip(chosen, batch.output_steps, log_probabilities.argmax(-1), strict=True):
            utterance = split.examples[index].utterance
            said[utterance.name] = utterance.words or ()
            heard[utterance.name] = Decoder(units).words(likeliest[:steps].tolist())
    return score(said, heard) if any(TAG.sub("", " ".join(words)).strip() for words in said.values()) else None


def _by_length(split: Split, jitter: Tensor | float) -> list[list[int]]:
    """Batches of like lengths, which waste little on padding."""
    lengths = torch.tensor([len(example.frames) for example in split.examples])
    order = (lengths.log() + jitter).argsort(stable=True)
    return [chosen.tolist() for chosen in order.tensor_split(math.ceil(len(order) / BATCH))]


def usual_epochs(training: Split) -> int:
    return max(FEWEST_EPOCHS, round(USUAL_UPDATES / math.ceil(len(training.examples) / BATCH)))


def fit_network(
    network: Network,
    training: Split,
    validation: Split,
    *,
    epochs: int,
    learning_rate: float,
    report: Callable[[float], None],
    checkpoint: Checkpoint | None,
) -> None:
    def shuffled() -> Iterator[list[int]]:
        while True:
            batches = _by_length(training, LENGTH_JITTER * torch.randn(len(training.examples)))
            yield from (batches[index] for index in torch.randperm(len(batches)))

    def batch_loss(network: Network) -> Tensor:
        chosen = torch.tensor(next(batches))
        return shared_loss(chosen, lambda own: training_loss(network, make_batch(network, training, own.tolist())))

    _set_normalisation(network, training)
    batches, per_epoch = shuffled(), math.ceil(len(training.examples) / BATCH)
    # Checks fall between epochs, where a resumed training starts. None stops it: CTC begins on a long plateau.
    check_every = per_epoch * math.ceil(UPDATES_PER_CHECK / per_epoch)
    train(
        network,
        batch_loss,
        lambda network: validation_loss(network, validation),
        steps=epochs * per_epoch,
        learning_rate=learning_rate,
        report=report,
        recipe=Recipe(weight_decay=WEIGHT_DECAY, check_every=check_every, patience=math.inf),
        checkpoint=checkpoint,
    )


def _set_normalisation(network: Network, training: Split) -> None:
    """One spread for all bands, since a warp moves sound between them."""
    count = sum(len(example.frames) for example in training.examples)
    centre = torch.stack([example.frames.double().sum(0) for example in training.examples]).sum(0) / count
    squares = torch.stack([(example.frames - centre).square().mean(1).sum() for example in training.examples])
    network.centre.copy_(centre)
    network.spread.copy_((squares.sum() / count).sqrt().clamp(min=1.0))
