"""The acoustic model. All five designs are this one network, with some parts left out."""

from bisect import bisect_left
from typing import NamedTuple

import torch
from torch import Tensor, nn

from strode.speech import relations
from strode.speech.features import BANDS
from strode.speech.layers import Dropout, Front, Memory, Recurrent, Window
from strode.speech.postdiction import Future, Postdiction
from strode.speech.relations import History, Relations
from strode.speech.settings import FRAMES_PER_STEP, Design, Shape, Size
from strode.training.setting import seeded

WINDOWS = 3
FLUSH_FRAMES = 16
"""Blank frames after the end, in which a word that ends with the audio can still be emitted."""


class Encoding(NamedTuple):
    states: Tensor
    future: Future | None
    graph_kl: Tensor


class Network(nn.Module):
    centre: Tensor
    spread: Tensor

    def __init__(self, design: Design, shape: Shape) -> None:
        super().__init__()
        self.design = design
        self.shape = shape
        width = shape.width
        layer = Window if design.model == "dnn" else Recurrent
        self.register_buffer("centre", torch.zeros(BANDS))
        self.register_buffer("spread", torch.ones(()))
        self.front = Front(shape.channels, width)
        self.windows = nn.ModuleList(Window(width, 0 if index else design.steps_ahead) for index in range(WINDOWS))
        self.lower = nn.ModuleList(layer(width) for _ in range(shape.layers // 2))
        self.upper = nn.ModuleList(layer(width) for _ in range(shape.layers // 2))
        self.out = nn.Sequential(nn.LayerNorm(width), Dropout(), nn.Linear(width, shape.units))
        # To append an input and then mix is the same as to add a linear map of it.
        if design.relates:
            self.relations = Relations()
            self.from_relations = nn.Linear(relations.SIZE, width, bias=False)
        if design.generates:
            self.postdiction = Postdiction(width, infers_range=design.model == "strode")
            self.from_future = nn.Linear(BANDS, width, bias=False)

    def normalised(self, frames: Tensor) -> Tensor:
        """By the training set's figures. An utterance's own would let its end change its start."""
        return (frames.to(self.centre) - self.centre) / self.spread

    def normalised_history(self, history: History) -> History:
        return History(self.normalised(history.sketches), history.present.to(self.centre.device))

    def encode(self, frames: Tensor, history: History, memory: Memory) -> Encoding:
        """From whole steps of normalised frames (batch, time, band). A first piece must outlast the look-ahead."""
        states = self.front(frames, memory)
        graph_kl = frames.new_zeros(len(frames))
        for layer in self.windows:
            states = layer(states, memory)
        if self.design.relates:
            if self.relations not in memory:
                memory[self.relations] = self.relations(*history)
            summary, graph_kl = memory[self.relations]
            states = states + self.from_relations(summary).unsqueeze(1)
        for layer in self.lower:
            states = layer(states, memory)
        if not self.design.generates:
            return Encoding(states, None, graph_kl)
        # With real look-ahead, the ODE starts from the latest step that has been heard.
        return Encoding(states, self.postdiction(states, step_means(frames)[:, -states.shape[1] :]), graph_kl)

    def decode(self, encoding: Encoding, memory: Memory) -> Tensor:
        """Log probabilities (batch, step, unit)."""
        states, future, _ = encoding
        return self.respond(states, None if future is None else future.read(future.ranges[..., None])[:, :, 0], memory)

    def respond(self, states: Tensor, generated: Tensor | None, memory: Memory) -> Tensor:
        if generated is not None:
            states = states + self.from_future(generated)
        for layer in self.upper:
            states = layer(states, memory)
        scores: Tensor = self.out(states)
        return scores.log_softmax(-1)

    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())


def step_means(frames: Tensor) -> Tensor:
    return frames.reshape(len(frames), -1, FRAMES_PER_STEP, BANDS).mean(2)


def matched_shape(design: Design, size: Size, units: int) -> Shape:
    def count(design: Design, width: int) -> int:
        with seeded(0), torch.device("meta"):
            return Network(design, Shape(width, size.layers, size.channels, units)).parameter_count()

    width = size.widths.get(design.model)
    if width is None:
        model, its_width = next(iter(size.widths.items()))
        wanted = count(Design(model), its_width)
        widths = range(4, 3 * its_width)
        above = bisect_left(widths, wanted, key=lambda width: count(design, width))
        width = min(widths[max(0, above - 1) : above + 1], key=lambda width: abs(count(design, width) - wanted))
    return Shape(width, size.layers, size.channels, units)
