"""Word error rate, with an interval."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import jiwer
import numpy as np

from strode.errors import StrodeError
from strode.speech.corpora.chime import HUMS, WORN, read_chime, transcription_folder
from strode.speech.corpora.kaldi import read_transcripts

Transcripts = Mapping[str, str | Sequence[str]] | str | os.PathLike[str]

RESAMPLES = 2_000
TAG = re.compile(r"\[[^\[\]]*\]|<[^<>]*>")


@dataclass(frozen=True)
class Score:
    """Counts of words, where `words` is the reference's. `wer` and its `interval` are shares of those."""

    words: int
    substitutions: int
    deletions: int
    insertions: int
    interval: tuple[float, float]
    """The 95% bootstrap interval of `wer`, over utterances."""
    notes: tuple[str, ...]

    @property
    def wer(self) -> float:
        return (self.substitutions + self.deletions + self.insertions) / self.words

    def summary(self) -> str:
        return (
            f"WER {self.wer:.2%} (95% interval {self.interval[0]:.1%} to {self.interval[1]:.1%}) on {self.words:,} "
            f"words: {self.substitutions:,} substituted, {self.deletions:,} deleted, {self.insertions:,} inserted."
        )


def score(reference: Transcripts, hypothesis: Transcripts) -> Score:
    """The word error rate, of what was recognised against what was said. Case and tags such as [noise] are ignored.

    Each is a file of `id words`, a data folder, or a mapping from each id to its words.
    """
    chime = not isinstance(reference, Mapping) and transcription_folder(Path(reference)) is not None
    notes: list[str] = []
    said, heard = (_scored_words(given, HUMS if chime else {}, notes) for given in (reference, hypothesis))
    if not any(said.values()):
        raise StrodeError("the reference has no words; each line needs an id, a space and the words")
    if heard and not said.keys() & heard.keys():
        raise StrodeError(f"no id is in both: the reference has {next(iter(said))}, and the other {next(iter(heard))}")
    if absent := [name for name in said if name not in heard]:
        notes.append(f"{len(absent):,} with no hypothesis count as all deleted: {', '.join(absent)}")
    if extra := [name for name in heard if name not in said]:
        notes.append(f"{len(extra):,} with no reference are not scored: {', '.join(extra)}")
    counts = np.array([_counts(said[name], heard.get(name, [])) for name in sorted(said)])
    words, substitutions, deletions, insertions = counts.sum(0).tolist()
    interval = bootstrap_interval(counts[:, 1:].sum(1).tolist(), counts[:, 0].tolist())
    return Score(words, substitutions, deletions, insertions, interval, tuple(notes))


def bootstrap_interval(errors: Sequence[float], words: Sequence[int]) -> tuple[float, float]:
    """Of the sum of errors over the sum of words. Errors come in runs, so utterances are drawn, not words."""
    pairs = np.column_stack([errors, words])
    rng = np.random.default_rng(0)
    sums = np.array([pairs[rng.integers(len(pairs), size=len(pairs))].sum(0) for _ in range(RESAMPLES)])
    low, high = np.quantile(sums[:, 0] / sums[:, 1].clip(min=1), [0.025, 0.975]).tolist()
    return low, high


def _counts(said: list[str], heard: list[str]) -> tuple[int, int, int, int]:
    aligned = jiwer.process_words(" ".join(said), " ".join(heard))
    return len(said), aligned.substitutions, aligned.deletions, aligned.insertions


def _scored_words(given: Transcripts, same: Mapping[str, str], notes: list[str]) -> dict[str, list[str]]:
    transcripts = given if isinstance(given, Mapping) else _read(Path(given), notes)
    lines = {name: words if isinstance(words, str) else " ".join(words) for name, words in transcripts.items()}
    plain = {name: TAG.sub(" ", line).casefold().split() for name, line in lines.items()}
    return {name: [same.get(word, word) for word in words] for name, words in plain.items()}


def _read(path: Path, notes: list[str]) -> Mapping[str, Sequence[str]]:
    if transcriptions := transcription_folder(path):
        corpus = read_chime(transcriptions, WORN)
        notes += corpus.omissions.notes()
        return {utterance.name: utterance.words or () for utterance in corpus.utterances}
    return read_transcripts(path / "text" if path.is_dir() else path)
