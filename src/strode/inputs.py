"""What Python programs pass as `data` and as keywords."""

import os
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

from strode.clock.hints.base import Hints
from strode.errors import StrodeError
from strode.io.arrays import Data
from strode.io.formats.video import Video, video_stream
from strode.io.memory import memory_stream
from strode.io.reader import ReadOptions, Streams
from strode.io.registry import open_streams, with_options

Input = Data | Video | str | os.PathLike[str]
"""Also an `mne.io.Raw` or a polars frame, whose libraries are never imported for this."""
FILE_KEYWORDS = ("stream", "separator", "sheet")
READ_KEYWORDS = (*FILE_KEYWORDS, "markers", "decimal")


def opened(data: Input, by: Hashable | None, keywords: Mapping[str, Any]) -> tuple[Streams, Hints]:
    """The streams that could be meant, and the keywords that are hints."""
    hints = Hints.of({name: value for name, value in keywords.items() if name not in READ_KEYWORDS})
    options = ReadOptions(by, **{name: keywords.get(name) for name in READ_KEYWORDS})
    if isinstance(data, str | os.PathLike):
        return open_streams(Path(data), options), hints
    if misplaced := [name for name in FILE_KEYWORDS if keywords.get(name) is not None]:
        raise StrodeError(f"{misplaced[0]} applies to files, and the data is a {type(data).__name__}")
    stream = with_options(video_stream(data, by) if isinstance(data, Video) else memory_stream(data, by), options)
    return {"": lambda: stream}, hints
