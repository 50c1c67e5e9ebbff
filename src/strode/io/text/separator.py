"""Which character separates a text table's cells."""

import csv
import re
from itertools import filterfalse, islice

from strode.errors import StrodeError
from strode.io.numbers import WITH_COMMA
from strode.io.text.layout import BODY_LINES, COMMENT

SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "bar": "|", "space": " "}
PREFERRED = ["\t", ";", ",", "|"]
"""Where several would do. Spaces separate only where none of these could, since dates and labels hold them too."""
SNIFFED_LINES = 10
_WITHIN_CELLS = re.compile(rf'"[^"]*"|\'|(?<=[,;|])[ \t]+|(?<![^\s;|]){WITH_COMMA}(?![^\s;|])', re.IGNORECASE)
"""Quoted text, padding and decimal commas, which the sniffer would take for separators."""


def named_separator(given: str) -> str:
    separator = {**SEPARATORS, "\\t": "\t", "pipe": "|"}.get(given.strip().lower(), given)
    if len(separator) != 1 or not separator.isascii() or separator.isalnum() or separator in '"\r\n':
        raise StrodeError(f"--separator must be one character such as ';', or {', '.join(SEPARATORS)}; got {given!r}")
    return separator


def find_separator(head: list[str]) -> str:
    """Judged on the later lines, which are past any title."""
    lines = [*filter(str.strip, head)]
    lines = lines[len(lines) // 2 :][-BODY_LINES:]
    lines = [*islice(filterfalse(re.compile(COMMENT).match, reversed(lines)), SNIFFED_LINES)] or lines
    sample = "\n".join(_WITHIN_CELLS.sub("x", line.strip(" \n")) for line in lines)
    marks = [mark for mark in PREFERRED if mark in sample] or [" " if " " in sample else ","]
    sniffer = csv.Sniffer()
    sniffer.preferred = marks
    try:
        return sniffer.sniff(sample, "".join(marks)).delimiter if len(marks) > 1 else marks[0]
    except csv.Error:
        return max(marks, key=sample.count)
