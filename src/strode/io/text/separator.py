"""Which character separates a text table's cells."""

import csv
import re
from itertools import filterfalse

from strode.errors import StrodeError
from strode.io.numbers import WITH_COMMA
from strode.io.text.rows import COMMENT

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
    filled = [*filter(str.strip, head)]
    uncommented = [*filterfalse(re.compile(COMMENT).match, filled)] or filled
    lines = uncommented[len(uncommented) // 2 :][-SNIFFED_LINES:]
    sample = "\n".join(_WITHIN_CELLS.sub("x", line.strip(" \n")) for line in lines)
    marks = [mark for mark in PREFERRED if mark in sample] or [" " if " " in sample else ","]
    if len(marks) == 1:
        return marks[0]
    sniffer = csv.Sniffer()
    # A mark within the cells may be on every row, but is not in the header.
    sniffer.preferred = sorted(marks, key=lambda mark: sum(mark not in line for line in uncommented))
    try:
        return sniffer.sniff(sample, "".join(marks)).delimiter
    except csv.Error:
        return max(marks, key=sample.count)
