"""From a file to its text."""

import gzip
from pathlib import Path

from strode.errors import StrodeError
from strode.io.limits import check_size
from strode.io.text.layout import HEAD_LINES

CHUNK_BYTES = 1 << 24
CUT_NOTE = "the file ends abruptly, as after a power cut, and was read up to its last whole line"


def read_text(path: Path) -> tuple[str, bool]:
    """As `decoded`. It reads in chunks, so that a file past a limit is refused before the rest is unpacked."""
    check_size(unpacked=path.stat().st_size)
    chunks, lines = [], 0
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        while chunk := file.read(CHUNK_BYTES):
            chunks.append(chunk)
            lines += chunk.count(b"\n")
            check_size(rows=lines - HEAD_LINES, unpacked=sum(map(len, chunks)))
    return decoded(b"".join(chunks))


def decoded(content: bytes) -> tuple[str, bool]:
    """The text, and whether it ended in NULs: space that a logger reserved and never filled."""
    from bs4.dammit import UnicodeDammit

    whole = UnicodeDammit(content or b" ", user_encodings=["utf-8", "windows-1252", "latin-1"]).unicode_markup or ""
    text = whole.rstrip("\0")
    if "\0" in text:
        raise StrodeError("the file is not text, and its ending is not that of a format that Strode reads")
    if cut := len(text) < len(whole):
        text = text[: 1 + max(text.rfind("\n"), text.rfind("\r"))]
    if not text or text.isspace():
        raise StrodeError("the file is empty")
    check_size(rows=max(text.count("\n"), text.count("\r")) - HEAD_LINES)
    return text, cut
