"""JSON Lines: an object for each row. Nested objects and lists become columns such as `acc.x` and `acc.0`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow

from strode.data import Stream
from strode.data.table import BLOCK_CELLS, spans
from strode.errors import StrodeError
from strode.io.reader import Reader, ReadOptions
from strode.io.spool import Spool
from strode.io.text.decoding import CUT_NOTE, Lines

MOST_KEYS = 4096


class JsonLinesReader(Reader):
    endings = (".jsonl", ".ndjson")

    def claims(self, path: Path, options: ReadOptions) -> bool:
        return path.name.lower().removesuffix(".gz").endswith((*self.endings, ".json"))

    def read(self, path: Path, options: ReadOptions) -> Stream:
        """Numbers stay text, as in any text table, so that every digit of a stamp is kept. Arrow's would not."""
        lines, spool = Lines(path), Spool()
        decode = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str).decode
        places: dict[str, int] = {}
        number, broken_line = 0, 0
        for block in lines:
            rows = []
            for line in block.splitlines():
                number += 1
                if line.strip() and broken_line:
                    raise _not_json(path, broken_line)
                try:
                    row = decode(line.decode()) if line.strip() else None
                    rows += [] if row is None else [dict(_flattened(row))]
                except (ValueError, RecursionError):
                    broken_line = number
            _add(spool, places, rows)
        table = spool.text_table([*places])
        if broken_line and not table.rows:
            raise _not_json(path, broken_line)
        if table.rows == 1 and len(places) > 1 and not broken_line:
            raise StrodeError(f"{path} is a single JSON value; JSON Lines needs one object on each line")
        return Stream(table, notes=(CUT_NOTE,) * bool(broken_line or lines.is_cut))


def _not_json(path: Path, line: int) -> StrodeError:
    return StrodeError(f"{path}, line {line}: JSON Lines needs one whole value on each line")


def _add(spool: Spool, places: dict[str, int], rows: list[dict[str, str]]) -> None:
    """A key that is new gets a place, and empty cells in the earlier rows."""
    earlier = spool.rows(0)
    names = dict.fromkeys(name for row in rows for name in row)
    if len(names | places) > MOST_KEYS:
        raise StrodeError(f"the rows have over {MOST_KEYS:,} different keys; JSON Lines needs one object on each line")
    for name in [name for name in names if name not in places]:
        places[name] = len(places)
        for start, stop in spans(0, earlier, BLOCK_CELLS):
            spool.add(places[name], pyarrow.repeat(pyarrow.scalar("", "string"), stop - start))
    for name, place in places.items():
        # JSON can spell half of a character, and UTF-8 cannot.
        spool.add(place, pyarrow.array([row.get(name, "").encode(errors="replace") for row in rows], "string"))


def _flattened(value: Any, name: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, dict | list):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flattened(part, f"{name}.{key}" if name else str(key))
    else:
        yield name or "0", "" if value is None else str(value)
