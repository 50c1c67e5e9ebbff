"""Which character separates a text table's cells."""

import re

from strode.errors import StrodeError
from strode.io.numbers import is_number
from strode.io.text.layout import BODY_LINES, COMMENT

SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "bar": "|", "space": " "}
SNIFFED_CHARACTERS = 20_000


def named_separator(given: str) -> str:
    separator = {**SEPARATORS, "\\t": "\t", "pipe": "|"}.get(given.strip().lower(), given)
    if len(separator) != 1 or not separator.isascii() or separator.isalnum() or separator in '"\r\n':
        raise StrodeError(f"--separator must be one character such as ';', or {', '.join(SEPARATORS)}; got {given!r}")
    return separator


def find_separator(head: list[str]) -> str:
    """Judged on the later lines, which are past any title."""
    lines = [line for line in head if line.strip()]
    lines = lines[len(lines) // 2 :][-BODY_LINES:]
    lines = [line for line in lines if not re.match(COMMENT, line)] or lines
    sample = "".join(lines[: max(2, SNIFFED_CHARACTERS // max(map(len, lines), default=1))])
    # Dates and labels hold spaces too, so spaces separate only where nothing else could.
    words = re.sub('"[^"]*"', "x", sample).split()
    marks = {mark for word in words if not _is_plain_number(word) for mark in ",;|" if mark in word}
    marks |= {"\t"} & set(sample)
    if not marks:
        return " " if len(words) > len(sample.splitlines()) else ","
    candidates = [mark for mark in SEPARATORS.values() if mark in sample and mark != " "]
    if len(candidates) == 1:
        return candidates[0]
    import clevercsv  # Its import alone takes a quarter of a second.

    dialect = clevercsv.Detector().detect(sample, delimiters=candidates)
    return str(dialect.delimiter) if dialect and dialect.delimiter else candidates[0]


def _is_plain_number(word: str) -> bool:
    """Its comma, if it has one, may be a decimal mark."""
    return is_number(word) and not word.startswith(",") and not word.endswith(",")
