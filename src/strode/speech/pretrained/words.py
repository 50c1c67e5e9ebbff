"""From logits that each chunk revises to words that are never taken back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from strode.speech.pretrained.encoder import REVISED

LONGEST_WORD = 100
"""A word is ended after so many frames, so that nothing is held for ever."""


class Span(NamedTuple):
    """A word, and its frames in the utterance."""

    text: str
    first: int
    last: int
    """The frames of its first and last letters."""
    end: int | None
    """The frame that ends it. None while more letters may come."""

    def is_among(self, others: Sequence["Span"]) -> bool:
        return any(self.text == it.text and self.first <= it.last and it.first <= self.last for it in others)


@dataclass(frozen=True)
class Alphabet:
    letters: Sequence[str]
    """For each unit. The blank, the delimiter and other special units spell nothing."""
    delimiter: int

    def spell(self, units: Sequence[int], start: int = 0) -> list[Span]:
        """Greedy CTC decoding of the likeliest unit of each frame, from frame `start` on."""
        words: list[Span] = []
        word = previous = None
        for frame, unit in enumerate(units, start):
            if letter := self.letters[unit]:
                if word is None:
                    word = Span(letter, frame, frame, None)
                else:
                    word = Span(word.text + letter * (unit != previous), word.first, frame, None)
            if word and (unit == self.delimiter or frame - word.first >= LONGEST_WORD):
                words.append(word._replace(end=frame))
                word = None
            previous = unit
        return [*words, word] if word else words


class Hypothesis:
    """The latest estimate of an utterance's recent frames: those from `start` up to `heard`."""

    def __init__(self, alphabet: Alphabet) -> None:
        self.alphabet = alphabet
        self.start = self.heard = 0
        self.units: NDArray[np.int64] = np.zeros(0, np.int64)
        self.margins: NDArray[np.float32] = np.zeros(0, np.float32)
        """By how much each frame's likeliest unit leads the next, in nats."""
        self.swayed: NDArray[np.bool_] = np.zeros(0, bool)
        """Whether the generated future changed that unit."""
        self.words: list[Span] = []
        self.earlier_words: list[Span] = []
        """As they stood one chunk ago."""

    def revise(self, added: int, logits: Tensor, plain: Tensor) -> None:
        """Take in the logits (frame, unit) of a window with `added` new frames, and the `plain` ones with no future."""
        start = min([max(0, self.heard - REVISED), *(word.first for word in self.words if not self.is_settled(word))])
        self.heard += added
        kept = slice(start - self.start, self.heard - len(logits) - self.start)
        best, units = (part.numpy(force=True) for part in logits.topk(2))
        self.units = np.append(self.units[kept], units[:, 0])
        self.margins = np.append(self.margins[kept], best[:, 0] - best[:, 1])
        self.swayed = np.append(self.swayed[kept], units[:, 0] != plain.argmax(-1).numpy(force=True))
        self.start = start
        self.earlier_words = self.words
        self.words = self.alphabet.spell(self.units.tolist(), start)

    def future_of(self, word: Span) -> int:
        """The frames that have been heard since a word ended, or -1 if it has not."""
        return -1 if word.end is None else self.heard - word.end - 1

    def is_settled(self, word: Span) -> bool:
        """No later chunk will encode its frames again."""
        return self.future_of(word) >= REVISED


Rule = Callable[[Hypothesis, Span], bool]
"""Whether a word that has ended, but may yet be revised, is to be given now."""


def fixed_wait(frames: int) -> Rule:
    return lambda hypothesis, word: hypothesis.future_of(word) >= frames


class Release:
    """Gives out each word once, in order. Whole words are given, since a letter's frame moves from chunk to chunk."""

    def __init__(self, is_ready: Rule) -> None:
        self._is_ready = is_ready
        self._given = -1

    def words(self, hypothesis: Hypothesis, last: bool = False) -> list[Span]:
        """The words that are due. With `last`, that is all that are left."""
        due = []
        for word in hypothesis.words:
            # It was given already, or is a revision of one that was.
            if word.first <= self._given:
                continue
            if not (last or hypothesis.is_settled(word) or (word.end is not None and self._is_ready(hypothesis, word))):
                break
            due.append(word)
            self._given = word.last
        return due
