"""Examples as batches of like lengths."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from strode.speech.augmentation import at_another_tempo, in_another_voice
from strode.speech.examples import Split
from strode.speech.layers import padded
from strode.speech.network import FLUSH_FRAMES, Network
from strode.speech.relations import History, sketch
from strode.speech.settings import FRAMES_PER_STEP

BATCH = 16
LENGTH_JITTER = 0.1


class Batch(NamedTuple):
    frames: Tensor
    """Normalised, with zeros after each utterance's end."""
    output_steps: Tensor
    history: History
    labels: list[list[int]]


def make_batch(network: Network, split: Split, chosen: Sequence[int]) -> Batch:
    """Augmented if the network is training."""
    examples = [split.examples[index] for index in chosen]
    varied = network.training
    utterances = [at_another_tempo(example.frames) if varied else example.frames.float() for example in examples]
    lengths = torch.tensor([len(frames) for frames in utterances])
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
    return Batch(frames, output_steps, history, [example.labels for example in examples])


def batch_count(split: Split) -> int:
    return math.ceil(len(split.examples) / BATCH)


def by_length(split: Split, jitter: Tensor | float = 0.0) -> list[list[int]]:
    """Batches of like lengths, which waste little on padding."""
    lengths = torch.tensor([len(example.frames) for example in split.examples])
    order = (lengths.log() + jitter).argsort(stable=True)
    return [chosen.tolist() for chosen in order.tensor_split(batch_count(split))]


def shuffled(split: Split) -> Iterator[list[int]]:
    while True:
        batches = by_length(split, LENGTH_JITTER * torch.randn(len(split.examples)))
        yield from (batches[index] for index in torch.randperm(len(batches)))
