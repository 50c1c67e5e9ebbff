"""Finding a table's own stamp and counter columns."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from strode.clock.counts import find_wrap
from strode.clock.hints.base import Hint, Hints
from strode.clock.hints.times import legible
from strode.clock.stamps import spacing, unwrapped
from strode.clock.straight import straight_pieces
from strode.data import Floats, Ints, Stream, known_pairs
from strode.data.timing import DATE_COLUMN, OUTPUT_COLUMNS
from strode.errors import StrodeError
from strode.io.clocks import COUNT_WORDS, TIME_WORDS, is_clock, words_in
from strode.io.columns import Columns
from strode.io.dates import AmbiguousDates
from strode.io.numbers import to_numbers
from strode.io.times import UNITS, UNIX_TIMES, read_times

HEAD_ROWS = 20_000


class Auto(Hint):
    def check(self, value: str) -> None:
        if str(value).strip().lower() not in ("auto", "none"):
            raise StrodeError(f"--hints must be auto or none; got {value!r}")

    def suggest(self, stream: Stream, hints: Hints, notes: list[str]) -> dict[str, Any]:
        if hints["hints"].strip().lower() == "none":
            return {}
        table = Columns(stream.read(0, HEAD_ROWS), stream.by, stream.roles)
        taken = {table.match(value) for value in hints.values.values() if isinstance(value, str | int)}
        taken |= set(map(table.match, [*stream.roles.markers, *stream.roles.row_numbers, *hints.refused]))
        ranked: dict[str, list[tuple[Any, str]]] = {"stamps": [], "counter": []}
        for name in table.names:
            if name not in taken and not name.endswith((*OUTPUT_COLUMNS, DATE_COLUMN)):
                with suppress(StrodeError):
                    if role := _role(name, table, hints["date_format"]):
                        ranked[role[0]].append((role[1], name))
        found = {
            role: max(own, key=lambda entry: entry[0])[1] for role, own in ranked.items() if own and hints[role] is None
        }
        used = " and ".join(f"{name!r} as the {role}" for role, name in found.items())
        notes += [f"used {used}"] * bool(found)
        return found


def _role(name: str, table: Columns, date_format: str | None) -> tuple[str, tuple[float, ...]] | None:
    """Whether the column is stamps or a counter, and how much it can tell, for choosing among several."""
    cells, words, sequence = legible(table.column(name), name, []), words_in(name), table.sequence
    numbers = None if cells.dtype.kind in "mM" else to_numbers(cells, name)
    if numbers is not None:
        numbers = numbers[table.order]
        if np.isinf(numbers).any() or not (is_clock(name, numbers, sequence) or _is_named_clock(words, numbers)):
            return None
        if name == "T" and (np.diff(numbers) < 0).any():
            return None  # A temperature.
        # A distance or a count of pulses rises too, so only a name or a Unix time makes numbers stamps.
        is_unix = any(UNIX_TIMES[0] < np.nanmedian(numbers) * unit < UNIX_TIMES[1] for unit in UNITS.values())
        if not (is_unix or words & TIME_WORDS):
            return ("counter", (share,)) if (share := _counting_share(numbers, words, sequence)) else None
    elif not cells.head(200).map(str).astype(str).str.contains("[0-9][-:/. T_][0-9]").any():
        return None
    try:
        stamps = read_times(cells, name, date_format)[0][table.order]
    except AmbiguousDates:
        # They are still the stamps, and reading them in full will ask how they are spelled.
        return "stamps", (1.0, 0.0)
    stamps, _ = unwrapped(stamps, sequence)
    spacing(stamps.seconds, sequence)
    distinct = pd.Series(stamps.seconds).nunique() / len(sequence)
    # Beside a time of day, a column of dates alone is not even, and yet says next to nothing.
    is_fine = distinct > min(0.5, 10 / len(sequence))
    return "stamps", (is_fine, straight_pieces(stamps, sequence) is None, round(distinct, 1), bool(words & TIME_WORDS))


def _counting_share(numbers: Floats, words: set[str], sequence: Ints) -> float:
    """The share of rows on which a counter rises. It is 0 for a row number, which says nothing, and for no counter."""
    earlier, later = known_pairs(numbers, sequence)
    rises = numbers[later] - numbers[earlier]
    if (np.nan_to_num(numbers) % 1).any() or ((rises == 1).all() and np.nanmin(numbers) <= 1):
        return 0.0
    find_wrap(numbers, sequence)
    return float(np.mean(rises != 0)) * bool(words & COUNT_WORDS or np.mean(rises == 1) > 0.6)


def _is_named_clock(words: set[str], numbers: Floats) -> bool:
    """Late stamps and swapped packets may fall too often to pass for a clock by their shape alone."""
    rises = np.diff(numbers[np.isfinite(numbers)])
    return bool(words & (TIME_WORDS | COUNT_WORDS) and (rises > 0).sum() > 2 * (rises < 0).sum())
