"""The CHiME-5 and CHiME-6 layouts, with the text as Kaldi's recipes for them prepare it."""

import json
import re
from pathlib import Path
from typing import Any

from strode.errors import StrodeError
from strode.speech.corpora.corpus import ENDS_BEFORE_START, Corpus, Unusable, Utterance
from strode.speech.corpora.kaldi import read_text

WORN, REFERENCE = "worn", "ref"
CLOCK = re.compile(r"(\d{1,3}):(\d{1,2}):(\d{1,2}(?:\.\d*)?)", re.ASCII)
LABEL = re.compile(r"\w{1,32}", re.ASCII)
HUMS = {"mhm": "hmm", "mm": "hmm", "mmm": "hmm"}
"""Spellings that Kaldi's scoring takes as one word."""


def transcription_folder(folder: Path) -> Path | None:
    """From one part of the corpus, such as CHiME6/audio/dev or CHiME6/transcriptions/dev."""
    # Not resolved, since a corpus is often put together from links.
    folder = folder.absolute()
    transcriptions = folder.parent.parent / "transcriptions" / folder.name
    return transcriptions if folder.parent.name in ("audio", "transcriptions") and transcriptions.is_dir() else None


def normalise(words: str) -> tuple[str, ...]:
    plain = " ".join(re.sub(r'[".?,:;!]', "", words).lower().split())
    plain = re.sub(r"\[inaudible[- 0-9]*\]", "[inaudible]", plain).replace("mm-", "mm")
    return tuple(word for word in plain.split() if word != "-")


def read_chime(transcriptions: Path, microphone: str) -> Corpus:
    audio = transcriptions.parent.parent / "audio" / transcriptions.name
    sessions = sorted(transcriptions.glob("[!.]*.json"))
    corpus = Corpus(files=[*sessions, *audio.glob("*.wav")])
    names = set()
    for session in sessions:
        for number, entry in enumerate(_entries(session), 1):
            with corpus.omissions.noting(f"{session.name} entry {number}"):
                utterance = _utterance(entry, audio, microphone)
                if utterance.name in names:
                    raise Unusable("repeating an earlier entry", utterance.name)
                names.add(utterance.name)
                corpus.utterances.append(utterance)
    return corpus


def _entries(session: Path) -> list[dict[str, Any]]:
    try:
        entries = json.loads(text := read_text(session))
    except (json.JSONDecodeError, RecursionError) as error:
        raise StrodeError(f"{session} is not valid JSON: {error}") from error
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise StrodeError(f"{session} is not a CHiME transcription, a list of entries; it starts {text[:20]!r}")
    return entries


def _utterance(entry: dict[str, Any], audio: Path, microphone: str) -> Utterance:
    if not isinstance(words := entry.get("words"), str):
        raise Unusable("a missing field", "words")
    if "[redacted]" in words.lower():
        raise Unusable("being redacted")
    session, speaker = _label(entry, "session_id"), _label(entry, "speaker")
    # Named on the original clock, so that one reference scores every microphone.
    start, end = _span(entry, "original")
    name = f"{speaker}_{session}-{round(100 * start):07d}-{round(100 * end):07d}"
    file = f"{session}_{speaker}.wav"
    if microphone != WORN:
        array = _label(entry, "ref") if microphone == REFERENCE else microphone.upper()
        start, end = _span(entry, array)
        file = f"{session}_{array}.CH1.wav"
    return Utterance(name, audio / file, speaker, session, normalise(words), start, end)


def _label(entry: dict[str, Any], key: str) -> str:
    if not isinstance(label := entry.get(key), str) or not LABEL.fullmatch(label):
        raise Unusable("a missing field", key)
    return label


def _span(entry: dict[str, Any], device: str) -> tuple[float, float]:
    start, end = (_seconds(entry, key, device) for key in ("start_time", "end_time"))
    if end < start:
        raise Unusable(ENDS_BEFORE_START, f"{start:g} to {end:g} s")
    return start, end


def _seconds(entry: dict[str, Any], key: str, device: str) -> float:
    """CHiME-5 gives a time for each device, and CHiME-6 one for all."""
    time = entry.get(key)
    time = time.get(device) if isinstance(time, dict) else time
    if not isinstance(time, str) or not (parts := CLOCK.fullmatch(time.strip())):
        raise Unusable("a missing or unreadable time", f"{key} of {device}")
    return 3600 * int(parts[1]) + 60 * int(parts[2]) + float(parts[3])
