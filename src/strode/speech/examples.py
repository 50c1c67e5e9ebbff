"""A corpus as training examples, split by speaker."""

import hashlib
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from torch import Tensor

from strode.speech.audio import opened
from strode.speech.corpora.corpus import Corpus, Unusable, Utterance, predecessors
from strode.speech.features import log_mel
from strode.speech.relations import RECENT
from strode.speech.settings import FRAMES_PER_STEP, STEP_MS
from strode.speech.units import Units
from strode.support.progress import Progress

LONGEST_SECONDS = 60
ONE_HELD_IN = 10


class Example(NamedTuple):
    utterance: Utterance
    frames: Tensor
    """In half precision, since a whole corpus is held."""
    labels: list[int]


class Split(NamedTuple):
    examples: list[Example]
    pasts: list[list[int]]

    @classmethod
    def of(cls, examples: list[Example]) -> "Split":
        return cls(examples, predecessors([example.utterance for example in examples], RECENT))

    def fingerprint(self) -> str:
        digest = hashlib.sha256(repr(self.pasts).encode())
        for example in self.examples:
            digest.update(example.frames.numpy().tobytes() + repr(example.labels).encode())
        return digest.hexdigest()


def read_examples(corpus: Corpus, progress: Progress) -> tuple[list[Example], Units]:
    """Whatever cannot be used goes into the corpus's omissions."""
    heard = []
    for done, utterance in enumerate(corpus.utterances):
        progress("Reading audio", done / len(corpus.utterances))
        with corpus.omissions.noting(utterance.name):
            if utterance.words is None:
                raise Unusable("no line in text")
            heard.append((utterance, utterance_frames(utterance, corpus.omissions.cut_short).half()))
    units = Units.of(word for utterance, _ in heard for word in utterance.words or ())
    examples = []
    for utterance, frames in heard:
        labels = units.encode(utterance.words or ())
        steps = len(frames) // FRAMES_PER_STEP
        # CTC needs a blank between two equal units.
        if (needed := len(labels) + sum(one == other for one, other in pairwise(labels))) > steps:
            detail = f"needs {needed:,} steps of {STEP_MS} ms, and has {steps:,}"
            corpus.omissions.add(utterance.name, "a transcript too long for its audio", detail)
        else:
            examples.append(Example(utterance, frames, labels))
    if sum(bool(example.labels) for example in examples) < 2:
        raise corpus.omissions.refusal("training needs at least 2 utterances with audio and words")
    return examples, units


def utterance_frames(utterance: Utterance, cut_short: list[str] | None = None) -> Tensor:
    with opened(utterance, cut_short) as sound:
        if sound.seconds > LONGEST_SECONDS:
            raise Unusable(f"lasting over {LONGEST_SECONDS} s (cut it up in `segments`)", f"{sound.seconds:,.0f} s")
        frames = log_mel(sound)
    if len(frames) < FRAMES_PER_STEP:
        raise Unusable("audio shorter than one step", f"{1000 * sound.seconds:.0f} ms")
    return frames


def split_by_speaker(examples: Sequence[Example]) -> tuple[Split, Split, list[str]]:
    """The training part, the validation part, and a note if that is not of other speakers. No seed changes it."""
    groups = [example.utterance.speaker or example.utterance.name for example in examples]
    notes = []
    if len(set(groups)) < 3 or not any(example.utterance.speaker for example in examples):
        groups = [example.utterance.name for example in examples]
        notes = [
            "fewer than 3 speakers are named, so validation is on held-out utterances, and says nothing of new voices"
        ]
    spoken = sorted({group for group, example in zip(groups, examples, strict=True) if example.labels})
    held = set(spoken[min(len(spoken), ONE_HELD_IN) // 2 :: ONE_HELD_IN])
    training = [example for group, example in zip(groups, examples, strict=True) if group not in held]
    validation = [example for group, example in zip(groups, examples, strict=True) if group in held]
    return Split.of(training), Split.of(validation), notes
