"""From chunks of audio to words, through a frozen recogniser."""

import numpy as np
import soxr
import torch
from torch import Tensor

from strode.speech.audio import Samples
from strode.speech.pretrained.encoder import CHUNK, POSTDICTED, Encoder, Window
from strode.speech.pretrained.frontend import Frontend
from strode.speech.pretrained.generator import Constant
from strode.speech.pretrained.loading import Frozen
from strode.speech.pretrained.words import Hypothesis, Release, Rule
from strode.speech.stream import Word, WordStream

PAUSE = 3
"""After so many windows with no letter, a stream starts afresh. Speech that follows a cache of silence is misheard."""


class Decoding:
    """One utterance's words, from its features a chunk at a time."""

    def __init__(self, frozen: Frozen, generator: Constant | None, is_ready: Rule) -> None:
        self._encoder = Encoder(frozen.model)
        self._generator = generator
        self._release = Release(is_ready)
        self._window: Window | None = None
        self.hypothesis = Hypothesis(frozen.alphabet)
        self.silent_windows = 0

    @torch.no_grad()
    def hear(self, chunk: Tensor, last: bool = False) -> list[str]:
        """`chunk` is (frame, width). The `last` may be short, and gets no generated future."""
        window = self._window = self._encoder.advance(self._window, chunk[None])
        generator = None if last else self._generator
        logits = self._encoder.postdict(window, generator(window)) if generator else window.logits
        self.hypothesis.revise(len(chunk), logits[0], window.logits[0])
        has_letters = self.hypothesis.alphabet.spell(window.logits[0].argmax(-1).tolist())
        self.silent_windows = 0 if has_letters else self.silent_windows + 1
        return [word.text for word in self._release.words(self.hypothesis)]

    def finish(self) -> list[str]:
        if self._window is not None:
            # There turned out to be no future, so a generated one is taken away.
            plain = self._window.logits[0, -POSTDICTED:]
            self.hypothesis.revise(0, plain, plain)
        return [word.text for word in self._release.words(self.hypothesis, last=True)]


class PretrainedStream(WordStream):
    """Made by `PretrainedRecogniser.stream`. However the audio is cut into pieces, the words are the same."""

    def __init__(self, frozen: Frozen, generator: Constant | None, is_ready: Rule, rate: int) -> None:
        super().__init__(rate)
        self._frozen = frozen
        self._generator = generator
        self._is_ready = is_ready
        self._begin()

    def finish(self) -> list[Word]:
        """End the utterance, and give its last words. What is fed next is a new utterance."""
        words = self._hear(np.zeros(0, np.float32), last=True)
        words += [Word(text, self._samples / self._rate) for text in self._decoding.finish()]
        self._begin()
        return words

    def _begin(self) -> None:
        target = self._frozen.rate
        self._resampler = None if self._rate == target else soxr.ResampleStream(self._rate, target, 1)
        self._frontend = Frontend(self._frozen)
        self._decoding = Decoding(self._frozen, self._generator, self._is_ready)
        self._samples = self._frames = 0

    def _hear(self, samples: Samples, last: bool = False) -> list[Word]:
        self._samples += len(samples)
        if self._resampler is not None:
            samples = self._resampler.resample_chunk(np.ascontiguousarray(samples), last)
        words = []
        for chunk in self._frontend.chunks(samples, last):
            texts = self._decoding.hear(chunk, last)
            self._frames += len(chunk)
            needed = self._frontend.samples_in(self._frames) / self._frozen.rate
            if self._decoding.silent_windows == PAUSE and not last:
                texts += self._decoding.finish()
                self._decoding = Decoding(self._frozen, self._generator, self._is_ready)
                # Speech may have begun in this chunk, so it is heard again.
                self._frontend.restart()
                self._frames -= CHUNK
            words += [Word(text, self._samples / self._rate if last else needed) for text in texts]
        return words
