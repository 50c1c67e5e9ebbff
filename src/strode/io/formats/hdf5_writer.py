"""An HDF5 or NWB file written back: a copy of its bytes, in which each repaired dataset is replaced by a longer one."""

import secrets
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from posixpath import basename, dirname
from typing import Any

import numpy as np
import pandas as pd

from strode.data import Ints
from strode.data.table import listed
from strode.errors import StrodeError
from strode.io.formats import hdf5_frames
from strode.io.formats.hdf5 import ENDINGS, KIND, Contents
from strode.io.formats.hdf5_objects import longer_dataset, read_rows, referrers, write_rows
from strode.io.formats.hdf5_plan import Plan
from strode.io.reader import parsing
from strode.io.writer import Repaired, Rewriter

MARKS_PREFIX = "strode_"
"""Of the attributes that have the first row, and the row after the last, of each loss, outage and break."""


class Hdf5Writer(Rewriter):
    endings = ENDINGS

    def rewrite(self, source: Path, repaired: Mapping[str, Repaired], path: Path) -> list[str]:
        if not repaired:
            shutil.copyfile(source, path)
            return []
        contents = Contents(source, every=True)
        import h5py

        with parsing(source, KIND):
            plan = Plan(contents, repaired)
            series = {
                contents.file[f"/{dirname(member)}"].id: repaired[name].places
                for member, name in plan.owners.items()
                if basename(member) == "data"
            }
            stale = referrers(contents.file, plan.moved, series)
            notes = [*plan.warnings(path)]
        shutil.copyfile(source, path)
        try:
            with h5py.File(path, "r+") as file:
                datasets = _replace_datasets(file, plan)
                for name in repaired:
                    notes += _write_stream(file, plan, name, datasets)
                for referrer in stale:
                    referrer.rewrite(file)
        # h5py raises this where the disk fills up as the file closes.
        except RuntimeError as error:
            raise StrodeError(f"cannot write {path}: {str(error)[:120]}") from error
        return notes


def _replace_datasets(file: Any, plan: Plan) -> dict[str, Any]:
    """The new, empty ones, by path. The old ones go first, so that their room can be used again."""
    orders = {group: list(file[f"/{group}"]) for group in map(dirname, plan.links)}
    datasets = {path: file[path] for path, target in plan.links.items() if target is None}
    for path in plan.links:
        del file[path]
    for path in dict.fromkeys(filter(None, plan.links.values())):
        repaired, layout = plan.repaired[plan.owners[path]], plan.layouts[plan.owners[path]]
        old = plan.contents.variables[path]
        marks = _marks(repaired, old) if path == next(iter(layout.time_axes)) else {}
        datasets[path] = longer_dataset(file, old, layout.time_axes[path], repaired.rows, marks)
    for path, target in plan.links.items():
        file[path] = datasets[target or path]
    for name, order in orders.items():
        # A group may list its members in the order in which they were linked.
        if list(group := file[f"/{name}"]) != order:
            aside = secrets.token_hex()
            for key in order:
                group.move(key, aside)
                group.move(aside, key)
    return {path: datasets[path] for path in plan.links.values() if path}


def _marks(repaired: Repaired, old: Any) -> dict[str, np.ndarray]:
    """With those of an earlier repair."""
    marks = {
        name: repaired.places(np.ravel(old.attrs[name]).astype(float)).reshape(-1, 2)
        for name in old.attrs
        if name.startswith(f"{MARKS_PREFIX}BAD")
    }
    for text, spans in repaired.marks.groupby("text"):
        name = f"{MARKS_PREFIX}{text}"
        marks[name] = np.vstack([marks.get(name, np.zeros((0, 2))), spans[["start", "stop"]].to_numpy(float)])
    return {name: np.unique(spans.round().astype(np.int64), axis=0) for name, spans in marks.items()}


def _write_stream(file: Any, plan: Plan, name: str, datasets: Mapping[str, Any]) -> Iterator[str]:
    """Real rows are copied as they are stored. Gives notes."""
    repaired, layout = plan.repaired[name], plan.layouts[name]
    paths = [path for path in layout.time_axes if path in datasets and plan.owners[path] == name]
    is_frame = name not in plan.contents.variables and name in plan.contents.file
    numbering = hdf5_frames.row_numbers(name, plan.contents.file[name], layout) if is_frame else None
    zeroed: dict[str, None] = {}
    start, latest = 0, 0
    for block in (block for block in repaired.blocks() if len(block.source)):
        is_new = block.source < 0
        sources = pd.Series(block.source).mask(is_new).ffill().fillna(latest).to_numpy(np.int64)
        for path in paths:
            rows = _stored_rows(plan.contents.variables[path], layout.time_axes[path], sources, is_new)
            for place, column in enumerate(layout.columns):
                if column.array == path and is_new.any():
                    cells, stored = block.cells.iloc[is_new, place], column.within(rows)
                    stored[is_new] = column.coding.stored(cells, stored.dtype)
                    if not column.coding.has_empty(stored.dtype) and cells.isna().any():
                        zeroed[path] = None
            if numbering and numbering.array == path:
                numbering.within(rows)[:] = start + np.arange(len(rows))
            write_rows(datasets[path], layout.time_axes[path], start, rows)
        start += len(sources)
        latest = sources[-1]
    if is_frame:
        hdf5_frames.declare_rows(file[name], repaired.rows)
    if len(repaired.marks):
        yield f"the attributes {MARKS_PREFIX}* of {next(iter(layout.time_axes))!r} say which rows were repaired"
    if zeroed:
        yield f"integers with no _FillValue cannot be empty, so rows with no value hold 0 in {listed([*zeroed])}"


def _stored_rows(dataset: Any, time_axis: int, sources: Ints, is_new: np.ndarray) -> np.ndarray:
    """An inserted row begins as the real one before it, but with a record's text only where the next has the same."""
    import h5py

    first = int(sources.min())
    span = read_rows(dataset, time_axis, first, min(int(sources.max()) + 2, dataset.shape[time_axis]))
    rows = span[sources - first]
    for field in rows.dtype.names or ():
        if h5py.check_string_dtype(rows.dtype[field].base):
            following = span[field][np.minimum(sources[is_new] - first + 1, len(span) - 1)]
            rows[field][is_new] = np.where(rows[field][is_new] == following, following, b"")
    return rows
