"""JSON Lines: an object for each row. Nested objects and lists become columns such as `acc.x` and `acc.0`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from strode.data import Stream
from strode.errors import StrodeError
from strode.io.limits import check_size
from strode.io.reader import Reader, ReadOptions
from strode.io.text.decoding import CUT_NOTE, read_text


class JsonLinesReader(Reader):
    endings = (".jsonl", ".ndjson")

    def claims(self, path: Path, options: ReadOptions) -> bool:
        return path.name.lower().removesuffix(".gz").endswith((*self.endings, ".json"))

    def read(self, path: Path, options: ReadOptions) -> Stream:
        """Numbers stay text, as in any text table, so that every digit of a stamp is kept."""
        text, cut = read_text(path)
        lines, rows = text.rstrip().split("\n"), list[dict[str, str]]()
        decode = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str).decode
        for number, line in enumerate(lines, 1):
            try:
                row = decode(line) if line.strip() else None
                rows += [] if row is None else [dict(_flattened(row))]
            except (ValueError, RecursionError) as error:
                if not (cut := number == len(lines) and bool(rows)):
                    raise StrodeError(
                        f"{path}, line {number}: JSON Lines needs one whole value on each line"
                    ) from error
        if len(rows) == 1 and len(rows[0]) > 1 and len(lines) == 1:
            raise StrodeError(f"{path} is a single JSON value; JSON Lines needs one object on each line")
        check_size(unpacked=8 * len(rows) * len({name for row in rows for name in row}))
        return Stream(pd.DataFrame(rows, dtype=str).fillna(""), notes=(CUT_NOTE,) * cut)


def _flattened(value: Any, name: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, dict | list):
        for key, own in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flattened(own, f"{name}.{key}" if name else str(key))
    else:
        yield name or "0", "" if value is None else str(value)
