"""Unlabelled speech as features to train on."""

import hashlib
from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import soxr
import torch
from torch import Tensor

from strode.speech.audio import opened
from strode.speech.corpora.corpus import Corpus, Omissions, Utterance
from strode.speech.pretrained.degradation import degraded
from strode.speech.pretrained.encoder import CHUNK
from strode.speech.pretrained.frontend import Frontend
from strode.speech.pretrained.loading import Frozen
from strode.support.progress import Progress

ONE_HELD_IN = 10
MOST_FRAMES = 180_000
"""About an hour. No more is read, since all of it is held in memory."""
SHORTEST_SECONDS = 0.5
DEGRADED_SHARE = 0.75
SEGMENT = 32
"""The chunks that are streamed from each start."""


def split(corpus: Corpus) -> tuple[list[Utterance], list[Utterance]]:
    """Utterances to train on, and those of a tenth of the speakers. A file with no named speaker counts as one."""
    groups = [utterance.speaker or utterance.name for utterance in corpus.utterances]
    names = list(dict.fromkeys(groups))
    held = set(names[::ONE_HELD_IN] if len(names) > 1 else [])
    pairs = list(zip(groups, corpus.utterances, strict=True))
    return [it for group, it in pairs if group not in held], [it for group, it in pairs if group in held]


class Clips:
    """Features (frame, width) of clips of up to 20 s, end to end in a random order. Most are made harder first."""

    def __init__(
        self,
        frozen: Frozen,
        utterances: Sequence[Utterance],
        omissions: Omissions,
        seed: int,
        progress: Progress,
        most_frames: int = MOST_FRAMES,
    ) -> None:
        rng = np.random.default_rng(seed)
        digest = hashlib.sha256()
        clips: list[Tensor] = []
        frames = 0
        for done, index in enumerate(rng.permutation(len(utterances))):
            utterance = utterances[index]
            if frames >= most_frames:
                break
            with omissions.noting(utterance.name), opened(utterance, omissions.cut_short) as sound:
                for block in sound.blocks:
                    progress("Reading the audio", max(done / len(utterances), frames / most_frames))
                    if frames >= most_frames or len(block) < SHORTEST_SECONDS * sound.rate:
                        break
                    digest.update(block.tobytes())
                    samples = soxr.resample(block, sound.rate, frozen.rate)
                    if rng.random() < DEGRADED_SHARE:
                        samples = degraded(samples, frozen.rate, rng)
                    clips.append(torch.cat([*Frontend(frozen).chunks(samples, last=True)]))
                    frames += len(clips[-1])
        self.features = torch.cat(clips) if clips else torch.zeros(0)
        self.starts = [*accumulate(map(len, clips), initial=0)][:-1]
        self.fingerprint = digest.hexdigest()

    def each(self) -> Sequence[Tensor]:
        return self.features.tensor_split(self.starts[1:]) if self.starts else []

    def segments(self, first: int, count: int) -> Tensor:
        """(count, frame, width), from the starts of that many clips. A short clip runs on into the next.

        Each has one chunk more than is streamed, as the last one's future.
        """
        starts = torch.tensor([self.starts[index % len(self.starts)] for index in range(first, first + count)])
        return self.features[(starts[:, None] + torch.arange((SEGMENT + 1) * CHUNK)) % len(self.features)]
