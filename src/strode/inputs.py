"""What Python programs pass as `data` and as keywords."""

import os
from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from strode.clock.hints.base import Hints
from strode.data import Session, Stream
from strode.errors import StrodeError
from strode.io.companions import bag_parts, companions, is_sidecar
from strode.io.formats.unsupported import why_unread
from strode.io.formats.video import Video, video_stream
from strode.io.memory import memory_stream
from strode.io.reader import ReadOptions
from strode.io.registry import has_known_ending, meant, open_session, session_of, with_options
from strode.io.video import IMAGE_ENDINGS
from strode.training.holdout import FEWEST_GAPS

if TYPE_CHECKING:
    import pandas as pd
    import torch
    from numpy.typing import ArrayLike

Input: TypeAlias = "pd.DataFrame | torch.Tensor | ArrayLike | Video | Session | Stream | str | os.PathLike[str]"
"""Also an `mne.io.Raw` or a polars frame, whose libraries are never imported for this."""
Inputs: TypeAlias = "Sequence[str | os.PathLike[str]]"
FRAME_SHARE = 0.9
FILE_KEYWORDS = ("separator", "sheet")
READ_KEYWORDS = (*FILE_KEYWORDS, "stream", "markers", "decimal")


def options_of(by: Hashable | None, keywords: Mapping[str, Any]) -> tuple[ReadOptions, Hints]:
    """The keywords that say how to read, and those that are hints."""
    hints = Hints.of({name: value for name, value in keywords.items() if name not in READ_KEYWORDS})
    return ReadOptions(by, **{name: keywords.get(name) for name in READ_KEYWORDS}), hints


def is_many(data: object) -> bool:
    return isinstance(data, list | tuple) and bool(data) and all(isinstance(path, str | os.PathLike) for path in data)


def listed_files(data: Any, always: bool) -> list[Path] | None:
    """The files in a list of paths or in a folder of recordings. Unless `always`, None for any single input."""
    if is_many(data):
        return [file for path in data for file in files_in(Path(path))]
    if not isinstance(data, str | os.PathLike):
        return None
    files = files_in(Path(data))
    return files if always or files != [Path(data)] else None


def files_in(source: Path) -> list[Path]:
    """In a folder and below it: the files with a known ending, each ROS 2 bag, and each folder that holds only frames.

    A recording's companion files are left out. A linked folder is followed, once.
    """
    if not source.is_dir():
        return [source]
    found, visited = [], {source.resolve()}
    for folder, below, names in os.walk(source, followlinks=True):
        places = {Path(folder, name).resolve(): name for name in sorted(below, reverse=True) if name[0] != "."}
        below[:] = sorted(name for place, name in places.items() if place not in visited)
        visited |= places.keys()
        paths = [Path(folder, name) for name in sorted(names) if not name.startswith((".", "~$"))]
        # A few images beside the recordings are figures.
        images = sum(path.suffix.lower() in IMAGE_ENDINGS for path in paths)
        is_film = images > max(FEWEST_GAPS, FRAME_SHARE * len(paths))
        found += [Path(folder)] if is_film or bag_parts(Path(folder)) else _recordings(paths)
    if not (found or any(path.suffix.lower() in IMAGE_ENDINGS for path in source.iterdir())):
        advice = next(filter(None, map(why_unread, [source, *sorted(source.iterdir())])), "name the files themselves")
        raise StrodeError(f"{source} holds no file of a kind that Strode reads; {advice}")
    return found or [source]


def _recordings(paths: list[Path]) -> list[Path]:
    known = [path for path in paths if not is_sidecar(path) and has_known_ending(path)]
    parts = {part for path in known for part in companions(path)}
    return [path for path in known if path not in parts]


def opened(data: Any, by: Hashable | None, keywords: Mapping[str, Any]) -> tuple[Session, Hints]:
    """The streams that could be meant, and the keywords that are hints."""
    options, hints = options_of(by, keywords)
    if isinstance(data, str | os.PathLike):
        return open_session(Path(data), options), hints
    if misplaced := [name for name in FILE_KEYWORDS if keywords.get(name) is not None]:
        raise StrodeError(f"{misplaced[0]} applies to files, and the data is a {type(data).__name__}")

    def stream(name: str) -> Stream:
        source = data[name] if isinstance(data, Session) else data
        if not isinstance(source, Stream):
            source = video_stream(source, by) if isinstance(source, Video) else memory_stream(source, by)
        return with_options(source, options)

    if isinstance(data, Session):
        names = meant([*data], options.stream, data.source)
        return Session({name: partial(stream, name) for name in names}, data.source), hints
    return session_of(stream(""), options, "the data"), hints
