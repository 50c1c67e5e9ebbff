"""How a network does on examples that it was not trained on."""

from collections.abc import Iterator

import torch
from torch import Tensor

from strode.speech.batches import Batch, by_length, make_batch
from strode.speech.examples import Split
from strode.speech.layers import Memory
from strode.speech.losses import transcript_loss
from strode.speech.network import Network
from strode.speech.scoring import TAG, Score, score
from strode.speech.units import Decoder, Units


def outputs(network: Network, split: Split) -> Iterator[tuple[list[int], Batch, Tensor]]:
    """Which examples, their batch, and its log probabilities."""
    for chosen in by_length(split):
        batch = make_batch(network, split, chosen)
        memory = Memory()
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
