"""Kaldi's data folders, and its `id value` files."""

import math
from contextlib import suppress
from pathlib import Path

from strode.errors import StrodeError
from strode.speech.corpora.corpus import ENDS_BEFORE_START, Corpus, Utterance

MOST_BYTES = 2**30


def read_text(path: Path) -> str:
    if not path.is_file():
        raise StrodeError(f"cannot read {path}: there is no such file")
    if path.stat().st_size > MOST_BYTES:
        raise StrodeError(f"{path} is over the limit of 1 GB for a list or a transcript")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise StrodeError(f"{path} is not UTF-8 text; save it as UTF-8") from error
    except OSError as error:
        raise StrodeError(f"cannot read {path}: {error.strerror or error}") from error


def read_entries(path: Path) -> dict[str, str]:
    """Each line's first field, and the rest of the line."""
    entries: dict[str, str] = {}
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if fields := line.split(maxsplit=1):
            if "\0" in line:
                raise StrodeError(f"{path} is not UTF-8 text; save it as UTF-8")
            if fields[0] in entries:
                raise StrodeError(f"{path}, line {number}: the id {fields[0]} is there twice")
            entries[fields[0]] = "".join(fields[1:]).strip()
    return entries


def read_transcripts(path: Path) -> dict[str, tuple[str, ...]]:
    return {name: tuple(words.split()) for name, words in read_entries(path).items()}


def read_kaldi(folder: Path) -> Corpus:
    """Only `wav.scp` must be there. A conversation is a recording that is cut into segments, or else a speaker."""
    scp, text, utt2spk, segments = files = [folder / name for name in ("wav.scp", "text", "utt2spk", "segments")]
    recordings = _recordings(scp)
    transcripts = read_transcripts(text) if text.exists() else {}
    speakers = read_entries(utt2spk) if utt2spk.exists() else {}
    corpus = Corpus(files=[*files, *recordings.values()])
    listing = segments if segments.exists() else scp
    listed = read_entries(listing)
    for name, entry in listed.items():
        speaker, words = speakers.get(name) or None, transcripts.get(name)
        if listing == scp:
            corpus.utterances.append(Utterance(name, recordings[name], speaker, speaker, words))
            continue
        recording, start, end, channel = _segment(entry, f"{segments}: {name}")
        if recording not in recordings:
            corpus.omissions.add_unlisted(name, scp.name, recording)
        elif start < 0:
            corpus.omissions.add(name, "a segment that starts before its recording", f"{start:g} s")
        elif end is not None and end < start:
            corpus.omissions.add(name, ENDS_BEFORE_START, f"{start:g} to {end:g} s")
        else:
            audio = recordings[recording]
            corpus.utterances.append(Utterance(name, audio, speaker, recording, words, start, end, channel))
    for name in transcripts:
        if name not in listed:
            corpus.omissions.add_unlisted(name, listing.name)
    return corpus


def _recordings(scp: Path) -> dict[str, Path]:
    entries = read_entries(scp)
    for name, source in entries.items():
        if not source:
            raise StrodeError(f"{scp}: the line {name!r} needs an id, a space and the path of an audio file")
        if source.endswith("|") or source.startswith("|"):
            raise StrodeError(f"{scp}: {name} is a piped command, and those are never run; give an audio file's path")
    return {name: Path(source) for name, source in entries.items()}


def _segment(entry: str, place: str) -> tuple[str, float, float | None, int | None]:
    """As in Kaldi, an end of -1 is the end of the recording, and one more field is a channel, counted from 0."""
    with suppress(ValueError):
        recording, first, last, *rest = entry.split()
        start, end = float(first), float(last)
        if math.isfinite(start + end) and len(rest) <= 1:
            return recording, start, None if end == -1 else end, int(rest[0]) if rest else None
    raise StrodeError(f"{place} needs a recording, then a start and an end in seconds such as 1.25; got {entry[:80]!r}")
