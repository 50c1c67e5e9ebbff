"""Units of measurement, in a row under the names or beside each number."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from strode.data import Table
from strode.io.numbers import ANY_NUMBER, is_empty

_SYMBOL = (
    r"(?:[nuµμmcdhkM]?(?:s|m|g|l|V|A|W|Wh|J|N|Hz|Pa|bar|mol|rad|Ω)|[nuµμm][TS]|[CFK]|hr?|yr|mo|dy|mn"
    r"|(?i:(?:°|deg(?:rees?)?) ?[CF]?|% ?(?:RH)?|pp[mbt]|[br]pm|dps|dBm?|psi|lux|px|gauss|volts?|amps?|k?ohms?"
    r"|(?:milli|micro|nano|[mun])?sec(?:ond)?s?|min))"
)
_UNIT = rf"{_SYMBOL}(?:\^?-?[23²³])?(?:[/*· ]\(?{_SYMBOL}(?:\^?-?[123²³])?\)?)*"
_NO_NAME = re.compile(rf"{_UNIT}|[(\[].*[)\]]|no_units|TS|RN|[0-9]+[sdn]|(?i:[ymdhs:/ .-]{{8,}})")
"""Beside units, such rows hold codes for stamps and record numbers, widths and types of fields, or date formats."""
_MEASURE = re.compile(rf"{ANY_NUMBER} ?({_UNIT})")


def share_of_units(row: Sequence[str]) -> float:
    """Among the filled cells."""
    cells = [cell.strip("# ") for cell in row if not is_empty(cell)]
    return sum(_NO_NAME.fullmatch(cell) is not None for cell in cells) / max(1, len(cells))


def without_units(table: Table, first_rows: list[list[str]]) -> tuple[Table, dict[int, str]]:
    """Where cells read like `21.5 °C`, the values are the numbers alone. The units are given by their places."""
    units = {}
    for place, cells in enumerate(zip(*first_rows, strict=True)):
        if (first := _MEASURE.fullmatch(cells[0])) and len(set(cells)) > 1:
            matches = [_MEASURE.fullmatch(cell) for cell in cells if not is_empty(cell)]
            if all(match and match[1] == first[1] for match in matches):
                units[place] = first[1]

    def bare(column: Any, unit: str) -> pd.Series:
        cells: pd.Series = column if isinstance(column, pd.Series) else column.to_pandas()
        return cells.astype("string[pyarrow]").str.strip().str.removesuffix(unit).str.rstrip()

    def values(start: int, stop: int, places: Sequence[int]) -> list[Any]:
        columns = zip(places, table.values(start, stop, places), strict=True)
        return [bare(column, units[place]) if place in units else column for place, column in columns]

    return replace(table, values=values) if units else table, units
