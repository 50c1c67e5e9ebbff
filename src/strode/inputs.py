"""What Python programs pass as `data` and as keywords."""

import os
from collections.abc import Hashable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from strode.clock.hints.base import Hints
from strode.data import Session, Stream
from strode.errors import StrodeError
from strode.io.arrays import Data
from strode.io.formats.video import Video, video_stream
from strode.io.memory import memory_stream
from strode.io.reader import ReadOptions
from strode.io.registry import open_session, with_options

Input: TypeAlias = "Data | Video | Session | Stream | str | os.PathLike[str]"
"""Also an `mne.io.Raw` or a polars frame, whose libraries are never imported for this."""
FILE_KEYWORDS = ("stream", "separator", "sheet")
READ_KEYWORDS = (*FILE_KEYWORDS, "markers", "decimal")


def opened(data: Input, by: Hashable | None, keywords: Mapping[str, Any]) -> tuple[Session, Hints]:
    """The streams that could be meant, and the keywords that are hints."""
    hints = Hints.of({name: value for name, value in keywords.items() if name not in READ_KEYWORDS})
    options = ReadOptions(by, **{name: keywords.get(name) for name in READ_KEYWORDS})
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
        return Session({name: partial(stream, name) for name in data}, data.source), hints
    return Session({"": partial(stream, "")}), hints
