"""The frames and series that pandas stores in HDF5. Its own reader unpickles, and so could run a file's code."""

import io
import pickle
import re
from contextlib import suppress
from datetime import timedelta, timezone
from typing import Any, ClassVar, NoReturn

import numpy as np
import pandas as pd

from strode.data.stream import Roles
from strode.data.table import listed, unique_names
from strode.io.coding import Coding, as_text
from strode.io.limits import check_size
from strode.io.memory import frame_stream
from strode.io.text.layout import joined_names
from strode.io.variables import Column, Layout

KINDS = ("frame", "frame_table", "series", "series_table")
ROW_ARRAYS = re.compile(r"table|values|block\d+_values|(axis1|index)(_label\d+)?")
NO_CATEGORY = -1


def is_frame(node: Any) -> bool:
    return as_text(node.attrs.get("pandas_type", "")) in KINDS


def members(name: str, group: Any) -> list[str]:
    return [f"{name}/{key}" for key in group if ROW_ARRAYS.fullmatch(key)]


def _index(name: str, group: Any) -> tuple[Column, np.ndarray] | None:
    """Where a plain index is stored, and what is stored there."""
    key = next((key for key in ("table", "axis1", "index") if key in group), None)
    if key is None:
        return None
    if key == "table":
        facts = _inert(group.attrs["info"]).get("index", {})
        label, coding = facts.get("index_name"), _coding(group[key].attrs["index_kind"], facts.get("tz"))
    else:
        attributes = group[key].attrs
        label, coding = _inert(attributes.get("name")), _coding(attributes["kind"], _inert(attributes.get("tz")))
    field = "index" if key == "table" else None
    return Column(str(label or ""), f"{name}/{key}", field, 0, coding), (
        group[key].fields(field) if field else group[key]
    )[()]


def layout(name: str, group: Any) -> Layout:
    stored = _table_format(name, group) if "table" in group else _fixed_format(name, group)
    texts = [str(label) for label, column in stored.items() if column is None]
    kept = {label: column for label, column in stored.items() if column}
    check_size(channels=len(kept) // 8)
    levels = [[str(part) for part in (label if isinstance(label, tuple) else [label])] for label in kept]
    labels = joined_names([list(level) for level in zip(*levels, strict=True)]) if kept else []
    columns = [column._replace(label=label) for column, label in zip(kept.values(), labels, strict=True)]
    facts: dict[str, Any] = {
        "notes": (f"left out {listed(texts)}: pandas stored them in a form that is not safe to open",) * bool(texts),
        "roles": Roles(not_signal=[column.label for column in columns if column.coding.missing == NO_CATEGORY]),
    }
    if found := _index(name, group):
        index, stored_times = found
        times = pd.Index(index.coding.values(stored_times), name=index.label or None)
        if label := frame_stream(pd.DataFrame(index=times), None).index:
            facts["index"] = unique_names([*labels, label])[-1]
            columns.append(index._replace(label=facts["index"]))
    # Pickled columns have one row, and must not give the stream its length.
    paths = dict.fromkeys([*(column.array for column in columns), *members(name, group)], 0)
    return Layout(paths, columns, facts)


def row_numbers(name: str, group: Any, layout: Layout) -> Column | None:
    """The index, if it only counts the rows from 0."""
    found = None if "index" in layout.facts else _index(name, group)
    return found[0] if found and np.array_equal(found[1], np.arange(len(found[1]))) else None


def declare_rows(group: Any, rows: int) -> None:
    """Puts right what pandas and PyTables have noted of a frame's rows."""
    for key in filter(ROW_ARRAYS.fullmatch, group):
        if "NROWS" in group[key].attrs:
            group[key].attrs.modify("NROWS", rows)
        if "freq" in group[key].attrs:
            group[key].attrs["freq"] = np.bytes_(pickle.dumps(None, 0))
    # PyTables does not search by an index that is marked so.
    for index in group.get("_i_table", {}).values():
        index.attrs.modify("DIRTY", 1)


def _table_format(name: str, group: Any) -> dict[Any, Column | None]:
    """Each column by its label, in the frame's order. None stands for one that is not read."""
    table, facts = group["table"], _inert(group.attrs["info"])
    columns: dict[Any, Column | None] = {}
    for field in (field for field in table.dtype.names if field != "index"):
        coding = _coding(table.attrs.get(f"{field}_dtype", ""), facts.get(field, {}).get("tz"))
        if table.attrs.get(f"{field}_meta") == b"category":
            coding = Coding(missing=NO_CATEGORY)
        is_numeric = table.dtype[field].base.kind in "biuf"
        for place, label in enumerate(_PlainUnpickler(io.BytesIO(table.attrs[f"{field}_kind"])).load()):
            columns[label] = Column("", f"{name}/table", field, place, coding) if is_numeric else None
    ((_, order),) = _PlainUnpickler(io.BytesIO(group.attrs["non_index_axes"])).load()
    return {label: columns[label] for label in order if label in columns} | columns


def _fixed_format(name: str, group: Any) -> dict[Any, Column | None]:
    def labels(key: str) -> list[Any]:
        if key in group:
            return [*map(as_text, group[key])]
        levels = range(group.attrs[f"{key}_nlevels"])
        parts = [map(as_text, group[f"{key}_level{n}"][()][group[f"{key}_label{n}"][()]]) for n in levels]
        return list(zip(*parts, strict=True))

    if "values" in group:
        blocks, order = {"values": [_inert(group.attrs.get("name")) or "values"]}, []
    else:
        blocks = {f"block{n}_values": labels(f"block{n}_items") for n in range(group.attrs["nblocks"])}
        order = labels("axis0")
    columns: dict[Any, Column | None] = dict.fromkeys(order)
    for key, names in blocks.items():
        coding = _coding(group[key].attrs.get("value_type", ""), _inert(group[key].attrs.get("tz")))
        is_numeric = group[key].dtype.kind in "biuf"
        for place, label in enumerate(names):
            columns[label] = Column("", f"{name}/{key}", None, place, coding) if is_numeric else None
    return columns


def _coding(kind: Any, zone: Any) -> Coding:
    if not (found := re.match(r"(datetime64|timedelta64)(?:\[(\w+))?", as_text(kind))):
        return Coding()
    return Coding(time_type=f"{found[1]}[{found[2] or 'ns'}]", zone=_time_zone(zone))


def _time_zone(stored: Any) -> Any:
    """From its name, or from the call that would have unpickled it. One that is not known is given as UTC."""
    if not isinstance(stored, _Inert):
        return stored
    first = next(iter(stored.arguments), None)
    if isinstance(first, _Inert) and first.name == "timedelta":
        return timezone(timedelta(*first.arguments))
    return first if isinstance(first, str) else "UTC"


def _inert(attribute: Any) -> Any:
    """PyTables stores text as it is, and pickles what is not text or a number."""
    if isinstance(attribute, bytes) and attribute.endswith(b"."):
        with suppress(pickle.UnpicklingError, EOFError, ValueError):
            return _InertUnpickler(io.BytesIO(attribute), encoding="latin1").load()
    return as_text(attribute) if isinstance(attribute, bytes) else attribute


class _Inert:
    """Stands for any class or function in a pickle, and only keeps the arguments of the last call to it."""

    name: ClassVar[str]
    arguments: tuple[Any, ...] = ()

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __call__(self, *arguments: Any) -> "_Inert":
        return type(self)(*arguments)

    def __setstate__(self, state: Any) -> None:
        pass


class _InertUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        return type("Inert", (_Inert,), {"name": name})


class _PlainUnpickler(pickle.Unpickler):
    """Lists, tuples, strings and numbers, and nothing that could run."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"its column names hold the object {module}.{name}")
