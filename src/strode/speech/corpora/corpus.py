"""Utterances, and the account of those that could not be used."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from strode.errors import StrodeError

ENDS_BEFORE_START = "a segment that ends before it starts"


@dataclass(frozen=True)
class Utterance:
    name: str
    audio: Path
    speaker: str | None = None
    conversation: str | None = None
    """Utterances that share it are each other's context."""
    words: tuple[str, ...] | None = None
    start: float = 0.0
    end: float | None = None
    """In seconds. None is the end of the file."""
    channel: int | None = None
    """None is the mean of all."""


class Unusable(StrodeError):
    """One utterance cannot be used. The rest of its corpus still can."""

    def __init__(self, cause: str, detail: object = "") -> None:
        super().__init__(f"{cause}: {detail}" if detail else cause)
        self.cause = cause
        self.detail = str(detail)


@dataclass
class Omissions:
    """For each cause, the utterances that it left out. Those in `cut_short` lack only their end."""

    by_cause: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    cut_short: list[str] = field(default_factory=list)
    unlisted: int = 0
    """How many are named, but given no audio. A corpus's own redactions and slips are no failure to hear it."""

    def add(self, name: str, cause: str, detail: str = "") -> None:
        self.by_cause[cause].append(f"{name} ({detail})" if detail else name)

    @contextmanager
    def noting(self, name: str) -> Iterator[None]:
        """Leave the utterance out, and go on, if the block finds it unusable."""
        try:
            yield
        except Unusable as fault:
            self.add(name, fault.cause, fault.detail)

    def add_unlisted(self, name: str, list_name: str, detail: str = "") -> None:
        self.add(name, f"no line in {list_name}", detail)
        self.unlisted += 1

    def notes(self) -> list[str]:
        notes = [f"left out {len(names):,} for {cause}: {', '.join(names)}" for cause, names in self.by_cause.items()]
        if names := self.cut_short:
            notes.append(f"{len(names):,} may lack words, since the audio file is cut short: {', '.join(names)}")
        return notes

    def refusal(self, complaint: str) -> StrodeError:
        """For when too little is left. It names one example of each cause."""
        causes = [f"{len(names):,} for {cause}, such as {names[0]}" for cause, names in self.by_cause.items()]
        return StrodeError(f"{complaint}; left out {'; '.join(causes)}" if causes else complaint)


@dataclass
class Corpus:
    utterances: list[Utterance] = field(default_factory=list)
    omissions: Omissions = field(default_factory=Omissions)
    files: list[Path] = field(default_factory=list)
    """Everything that it reads or names, which no output may replace."""


def predecessors(utterances: Sequence[Utterance], most: int) -> list[list[int]]:
    """For each utterance, the latest of its conversation that had ended when it began.

    Whole files have no common clock, so they are taken to follow each other in the order listed.
    """
    so_far: dict[str, list[int]] = defaultdict(list)
    found: list[list[int]] = [[] for _ in utterances]
    for index in sorted(range(len(utterances)), key=lambda index: utterances[index].start):
        utterance = utterances[index]
        if utterance.conversation is None:
            continue
        for earlier in reversed(so_far[utterance.conversation]):
            other = utterances[earlier]
            whole_files = other.end is None and other.audio != utterance.audio
            if whole_files or (other.end is not None and other.end <= utterance.start):
                found[index].insert(0, earlier)
            if len(found[index]) == most:
                break
        so_far[utterance.conversation].append(index)
    return found
