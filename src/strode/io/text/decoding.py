"""From a file to its lines, in blocks."""

import codecs
import gzip
import re
from collections.abc import Iterator
from pathlib import Path

from strode.errors import StrodeError

BLOCK_BYTES = 1 << 22
LONGEST_LINE = 1 << 26
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]
NOT_TEXT = "the file is not text, and its ending is not that of a format that Strode reads"
CUT_NOTE = "the file ends abruptly, as after a power cut, and was read up to its last whole line"
_PADDING = re.compile(rb'(?<=[^\0])\0{1,255}(?=[,;\t"\r\n])')
"""What fills up a text field of fixed width."""


class Lines:
    """Blocks of whole lines in UTF-8, each line ended by a line feed. Only the file's last line may lack one."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.encoding = "utf-8"
        self.is_cut = False
        """Whether the file ended in NULs: space that a logger reserved and never filled. Known once it is read."""

    def __iter__(self) -> Iterator[bytes]:
        self.is_cut = False
        pending, is_blank = b"", True
        for block in self._in_utf8():
            text, nul, rest = (_PADDING.sub(b"", block) if b"\0" in block else block).partition(b"\0")
            if rest.strip(b"\0") or (self.is_cut and text):
                raise StrodeError(NOT_TEXT)
            self.is_cut |= bool(nul)
            is_blank = is_blank and (not text or text.isspace())
            # A carriage return at the very end may be half of a line end.
            if end := 1 + max(text.rfind(b"\n"), text.rfind(b"\r", 0, -1)):
                yield _with_line_feeds(b"".join([pending, memoryview(text)[:end]]))
                pending = b""
            pending += text[end:]
            if len(pending) > LONGEST_LINE:
                raise StrodeError(f"a line is over the limit of {LONGEST_LINE >> 20} MB; time must run down the rows")
        if is_blank:
            raise StrodeError("the file is empty")
        pending = _with_line_feeds(pending)
        yield pending[: 1 + pending.rfind(b"\n")] if self.is_cut else pending

    def _in_utf8(self) -> Iterator[bytes]:
        """The encodings agree on ASCII, so the first block that has anything else decides between them."""
        decoder = None
        with gzip.open(self._path) if self._path.suffix.lower() == ".gz" else self._path.open("rb") as file:
            while block := file.read(BLOCK_BYTES):
                if decoder is None and not block.isascii():
                    # The block must not end inside a character.
                    while not block[-1:].isascii() and len(block) < 2 * BLOCK_BYTES and (more := file.read(2)):
                        block += more
                    self.encoding = _encoding(block).lower()
                    decoder = codecs.getincrementaldecoder(self.encoding)("replace")
                yield decoder.decode(block).encode() if decoder else block


def encoding_of(path: Path) -> str:
    """As Python names it. Text that is all ASCII is UTF-8."""
    lines = Lines(path)
    for block in lines._in_utf8():
        if not block.isascii() or lines.encoding != "utf-8":
            break
    return codecs.lookup(lines.encoding).name


def _encoding(block: bytes) -> str:
    import chardet

    encoding = chardet.detect(block.rstrip(b"\0"), max_bytes=len(block), include_encodings=ENCODINGS)["encoding"]
    if encoding is None:
        raise StrodeError(NOT_TEXT)
    return encoding


def _with_line_feeds(text: bytes) -> bytes:
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text
