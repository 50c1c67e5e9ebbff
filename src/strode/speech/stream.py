"""From chunks of audio to words, as soon as each is known."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from strode.errors import StrodeError
from strode.speech.audio import BLOCK_SECONDS, HIGHEST_RATE, LOUDEST, LOWEST_RATE, Samples
from strode.speech.features import BANDS, HOP, WINDOW, LogMel
from strode.speech.layers import Memory, padded
from strode.speech.network import FLUSH_FRAMES, Network
from strode.speech.relations import RECENT, SKETCHED_FRAMES, History, sketch
from strode.speech.settings import FRAMES_PER_STEP, STEP
from strode.speech.units import Decoder, Units
from strode.support.checks import check_count
from strode.support.tensors import untensored

MOST_CHANNELS = 32


class Word(NamedTuple):
    text: str
    time: float
    """The seconds of its utterance that had to be heard before it was given."""


class Steps:
    """One utterance's log probabilities (step, unit), from its log-mel frames in pieces of any length."""

    def __init__(self, network: Network, past: Iterable[Tensor] = ()) -> None:
        self._network = network
        self._memory = Memory()
        self._history = network.normalised_history(History.of([list(past)]))
        self._waiting = network.centre.new_zeros(0, BANDS)

    @torch.no_grad()
    def hear(self, frames: Tensor, last: bool = False) -> Tensor:
        network = self._network
        ahead = FRAMES_PER_STEP * network.design.steps_ahead
        waiting = torch.cat([self._waiting, network.normalised(frames)])
        if last and (self._memory or len(waiting)):
            waiting = padded(waiting, FLUSH_FRAMES + ahead + FRAMES_PER_STEP - 1)
        whole = len(waiting) - len(waiting) % FRAMES_PER_STEP
        if whole <= (0 if self._memory else ahead):
            self._waiting = waiting
            return torch.zeros(0, network.shape.units)
        self._waiting = waiting[whole:]
        return network.decode(network.encode(waiting[None, :whole], self._history, self._memory), self._memory)[0]


class WordStream(ABC):
    """Takes audio of `rate` samples a second, and gives words."""

    def __init__(self, rate: int) -> None:
        check_count(rate, "the sample rate", LOWEST_RATE, HIGHEST_RATE)
        self._rate = int(rate)

    def feed(self, samples: ArrayLike | Tensor) -> list[Word]:
        """The words that these samples, (time,) or (time, channel), complete: floats within 1 of 0, or int16."""
        single = _mono(samples)
        block = BLOCK_SECONDS * self._rate
        return [word for start in range(0, len(single), block) for word in self._hear(single[start : start + block])]

    @abstractmethod
    def finish(self) -> list[Word]: ...

    @abstractmethod
    def _hear(self, samples: Samples, last: bool = False) -> list[Word]: ...


class Stream(WordStream):
    """Made by `Recogniser.stream`. However the audio is cut into chunks, the words are the same."""

    def __init__(self, network: Network, units: Units, rate: int, past: Iterable[Tensor] = ()) -> None:
        super().__init__(rate)
        self._network = network
        self._units = units
        self._past = deque(past, RECENT)
        self._begin()

    def finish(self) -> list[Word]:
        """End the utterance, and give its last words. What is fed next is the conversation's next utterance."""
        words = self._hear(np.zeros(0, np.float32), last=True)
        if unfinished := self._decoder.flush():
            words.append(Word(unfinished, self._samples / self._rate))
        if len(self._latest):
            self._past.append(sketch(self._latest))
        self._begin()
        return words

    def _begin(self) -> None:
        self._bank = LogMel(self._rate)
        self._steps = Steps(self._network, self._past)
        self._decoder = Decoder(self._units)
        self._samples = 0
        self._step = self._network.design.steps_ahead
        self._latest = torch.zeros(0, BANDS)

    def _hear(self, samples: Samples, last: bool = False) -> list[Word]:
        frames = self._bank.frames(samples, last)
        words = []
        self._samples += len(samples)
        if self._network.design.relates:
            self._latest = torch.cat([self._latest, frames])[-SKETCHED_FRAMES:]
        for unit in self._steps.hear(frames, last).argmax(-1).tolist():
            self._step += 1
            if text := self._decoder.step(unit):
                words.append(Word(text, min(step_end(self._step), self._samples / self._rate)))
        return words


def step_end(count: int) -> float:
    """The seconds of audio in so many steps."""
    return round(count * STEP + WINDOW - HOP, 6)


def _mono(samples: ArrayLike | Tensor) -> Samples:
    try:
        given = np.asarray(untensored(samples))
    except (TypeError, ValueError) as error:
        raise StrodeError(f"the samples are not an array of numbers: {error}") from error
    if given.dtype != np.int16 and given.dtype.kind != "f":
        raise StrodeError(f"samples must be floats or int16; got {given.dtype}. For raw bytes, use numpy.frombuffer")
    if not (given.ndim == 1 or (given.ndim == 2 and 1 <= given.shape[1] <= MOST_CHANNELS)):
        raise StrodeError(f"samples must have the shape (time,) or (time, channel); got {given.shape}")
    scaled = given / 32_768 if given.dtype == np.int16 else given
    if not np.abs(scaled).max(initial=0) <= LOUDEST:
        raise StrodeError("samples must be finite, with full scale at 1")
    single = scaled.astype(np.float32)
    return single.mean(1) if single.ndim == 2 else single
