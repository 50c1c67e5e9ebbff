"""From the paths that a user gives to one corpus."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from strode.errors import StrodeError
from strode.speech.corpora.chime import REFERENCE, WORN, read_chime, transcription_folder
from strode.speech.corpora.corpus import Corpus, Utterance
from strode.speech.corpora.kaldi import read_kaldi

PathLike = str | os.PathLike[str]
Source = PathLike | Sequence[PathLike]

SUFFIXES = {".wav", ".flac", ".ogg", ".opus", ".mp3", ".aif", ".aiff", ".au", ".sph", ".oga", ".caf", ".w64", ".m4a"}
"""Of audio files. libsndfile cannot read the last, and it is better named than passed over."""


def open_source(source: Source, microphone: str) -> Corpus:
    return open_corpus([Path(source)] if isinstance(source, str | os.PathLike) else [*map(Path, source)], microphone)


def open_corpus(paths: Sequence[Path], microphone: str = WORN) -> Corpus:
    """One folder, or any number of audio files."""
    if not re.fullmatch(rf"{WORN}|{REFERENCE}|u\d\d", name := microphone.strip().lower()):
        raise StrodeError(f"--microphone must be worn, ref or an array such as U01; got {microphone!r}")
    folders = [path for path in paths if path.is_dir()]
    if not paths or (folders and len(paths) > 1):
        raise StrodeError("give one folder, or one or more audio files")
    if folders and (transcriptions := transcription_folder(folders[0])):
        return read_chime(transcriptions, name)
    if name != WORN:
        raise StrodeError("--microphone is for a part of CHiME, such as CHiME6/audio/dev")
    return _in_folder(folders[0]) if folders else _of_files(paths)


def _in_folder(folder: Path) -> Corpus:
    if (folder / "wav.scp").exists():
        return read_kaldi(folder)
    if (folder / "transcriptions").is_dir():
        raise StrodeError(f"{folder} is all of CHiME; name one part, such as {folder / 'audio' / 'train'}")
    if files := sorted(path for path in folder.glob("[!.]*") if path.suffix.lower() in SUFFIXES):
        return _of_files(files)
    raise StrodeError(f"{folder} has no wav.scp and no audio files, and is no part of CHiME")


def _of_files(paths: Sequence[Path]) -> Corpus:
    # A space would end the id in a transcript.
    names = ["_".join(path.stem.split()) or "_" for path in paths]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise StrodeError(f"{count} files would have the id {name}; rename them, or give ids in a folder's wav.scp")
    return Corpus([Utterance(name, path) for name, path in zip(names, paths, strict=True)], files=list(paths))
