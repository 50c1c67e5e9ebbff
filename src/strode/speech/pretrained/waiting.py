"""The range as a waiting time: after each chunk, whether a word needs more real future than it has had."""

from collections.abc import Iterator, Sequence

import jiwer
import numpy as np
import torch
from torch import Tensor, nn

from strode.speech.pretrained.encoder import CACHED, CHUNK, REVISED
from strode.speech.pretrained.words import Hypothesis, Rule, Span

CUES = 17
HIDDEN = 32
LEAD_IN = 2
"""A doubtful frame this near before a word may be its true first letter."""


def cues(hypothesis: Hypothesis, word: Span) -> list[float]:
    """Signs of whether an ended word will hold: its future so far, its length, and how sure its frames are."""
    future = hypothesis.future_of(word)
    end = len(hypothesis.units) - future - 1
    last = word.last - hypothesis.start
    within = slice(max(0, word.first - hypothesis.start - LEAD_IN), end + 1)
    margins = hypothesis.margins
    letters_since = sum(bool(hypothesis.alphabet.letters[unit]) for unit in hypothesis.units[end:])
    amounts = [
        future,
        hypothesis.heard - word.last,
        len(word.text),
        word.last - word.first,
        margins[within].min(),
        margins[within].mean(),
        margins[last],
        margins[end],
        margins[end:].min(),
        letters_since,
        hypothesis.swayed[within].sum(),
        hypothesis.swayed[end:].sum(),
        np.exp(-margins[within] / 2).sum(),
    ]
    return [
        *np.log1p(amounts).tolist(),
        future / CHUNK,
        (hypothesis.heard - word.last) / CHUNK,
        min(hypothesis.heard / CACHED, 1),
        word.is_among(hypothesis.earlier_words),
    ]


def examples(hypothesis: Hypothesis, settled: Sequence[Span], offline: Sequence[Span]) -> Iterator[list[float]]:
    """For each word that could wait, its cues, and the errors that giving it now would add.

    Errors are counted against the `offline` words, with the rest of the utterance as it `settled` in the end.
    """
    if not hypothesis.words:
        return
    reference = " ".join(word.text for word in offline)

    def errors(words: Sequence[Span]) -> int:
        aligned = jiwer.process_words(reference, " ".join(word.text for word in words))
        return aligned.substitutions + aligned.deletions + aligned.insertions

    given = [word for word in settled if word.last < hypothesis.words[0].first]
    before = errors(settled)
    for word in hypothesis.words:
        given.append(word)
        after = errors(given + [later for later in settled if later.first > word.last])
        if word.end is not None and not hypothesis.is_settled(word):
            yield [*cues(hypothesis, word), after - before]
        before = after


class Range(nn.Module):
    """A word's range is a stopping time: it ends at the first chunk where little is to be gained by waiting on."""

    thresholds: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.gain = nn.Sequential(nn.Linear(CUES, HIDDEN), nn.SiLU(), nn.Linear(HIDDEN, 1), nn.Sigmoid(), nn.Flatten(0))
        self.register_buffer("thresholds", torch.zeros(REVISED + 1))

    @torch.no_grad()
    def calibrate(self, seen: Tensor) -> None:
        """From cues (example, CUES), set each threshold to hold back as many words as that fixed wait does."""
        self.thresholds = self.gain(seen).quantile(torch.linspace(1, 0, REVISED + 1))
        self.thresholds[0] = torch.inf
        self.thresholds[-1] = -torch.inf

    def rule(self, frames: int) -> Rule:
        """It waits about so many frames on average."""

        @torch.no_grad()
        def is_ready(hypothesis: Hypothesis, word: Span) -> bool:
            return bool(self.gain(self.thresholds.new_tensor([cues(hypothesis, word)])) <= self.thresholds[frames])

        return is_ready
