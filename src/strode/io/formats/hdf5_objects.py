"""Copies of HDF5 datasets, and the references that must follow them.

h5py's low-level calls keep each stored type exactly. Its high-level ones change how text is padded, and turn
PyTables' flags into integers.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from strode.data import Floats
from strode.errors import StrodeError

LARGEST_COMPACT = 60_000
"""In bytes. An attribute or a dataset that lies in its object's header can have a little under 64 KiB."""
NWB_ROWS = ("idx_start", "count", "timeseries")


def longer_dataset(file: Any, old: Any, time_axis: int, rows: int, extra: Mapping[str, np.ndarray]) -> Any:
    """An empty one with no name, with the old one's type, storage and attributes, and the `extra` attributes."""
    from h5py import Dataset, h5a, h5d, h5p, h5s

    shape, most = list(old.shape), [h5s.UNLIMITED if size is None else size for size in old.maxshape]
    shape[time_axis] = rows
    most[time_axis] = max(most[time_axis], rows) if old.chunks else rows
    # Settings that name other files would have the rows written into those.
    is_elsewhere = old.is_virtual or old.external
    settings = h5p.create(h5p.DATASET_CREATE) if is_elsewhere else old.id.get_create_plist()
    if settings.get_layout() == h5d.COMPACT and np.prod(shape) * old.dtype.itemsize > LARGEST_COMPACT:
        settings.set_layout(h5d.CONTIGUOUS)
    attributes = {name: old.attrs.get_id(name) for name in old.attrs if name not in extra}
    values = {name: _attribute_value(attribute) for name, attribute in attributes.items()}
    if any(value.nbytes > LARGEST_COMPACT for value in (*values.values(), *extra.values())):
        # This brings the newer form of header, whose attributes may have any size.
        settings.set_attr_creation_order(h5p.CRT_ORDER_TRACKED | h5p.CRT_ORDER_INDEXED)
    space = h5s.create_simple(tuple(shape), tuple(shape if is_elsewhere else most))
    new = Dataset(h5d.create(file.id, None, old.id.get_type().copy(), space, settings))
    for name, attribute in attributes.items():
        copy = h5a.create(new.id, name.encode(), attribute.get_type().copy(), attribute.get_space())
        if values[name].size:
            copy.write(values[name], _memory_type(attribute))
    new.attrs.update(extra)
    return new


def read_rows(dataset: Any, time_axis: int, start: int, stop: int) -> np.ndarray:
    """With time first."""
    memory, stored = _spaces(dataset, time_axis, start, stop)
    rows = np.zeros(memory.shape, dataset.dtype)
    dataset.id.read(memory, stored, rows, _memory_type(dataset.id))
    return np.moveaxis(rows, time_axis, 0)


def write_rows(dataset: Any, time_axis: int, start: int, rows: np.ndarray) -> None:
    stored = np.ascontiguousarray(np.moveaxis(rows, 0, time_axis))
    dataset.id.write(*_spaces(dataset, time_axis, start, start + len(rows)), stored, _memory_type(dataset.id))


def _spaces(dataset: Any, time_axis: int, start: int, stop: int) -> tuple[Any, Any]:
    from h5py import h5s

    corner = tuple(start if axis == time_axis else 0 for axis in range(dataset.ndim))
    shape = tuple(stop - start if axis == time_axis else size for axis, size in enumerate(dataset.shape))
    stored = dataset.id.get_space()
    stored.select_hyperslab(corner, shape)
    return h5s.create_simple(shape), stored


def _memory_type(stored: Any) -> Any:
    """The stored type itself, so that nothing is converted, unless its values are Python objects."""
    from h5py import h5t

    is_plain = not stored.dtype.hasobject and stored.dtype.itemsize == stored.get_type().get_size()
    return stored.get_type() if is_plain else h5t.py_create(stored.dtype)


def _attribute_value(attribute: Any) -> np.ndarray:
    value = np.zeros(0 if attribute.shape is None else attribute.shape, attribute.dtype)
    if value.size:
        attribute.read(value, _memory_type(attribute))
    return value


def has_references(dtype: np.dtype[Any]) -> bool:
    import h5py

    if dtype.base.names:
        return any(has_references(dtype.base[field]) for field in dtype.base.names)
    inner = h5py.check_vlen_dtype(dtype.base)
    return has_references(inner) if isinstance(inner, np.dtype) else h5py.check_ref_dtype(dtype.base) is not None


class Referrer(NamedTuple):
    """A dataset or an attribute whose references must change."""

    path: str
    attribute: str | None
    value: np.ndarray
    cells: list[tuple[np.ndarray, tuple[int, ...], str]]
    """For each reference: a view of `value`, its place there, and the path that it must lead to."""

    def rewrite(self, file: Any) -> None:
        for array, place, target in self.cells:
            array[place] = file[target].ref
        if self.attribute is None:
            file[self.path][...] = self.value
        else:
            attribute = file[self.path].attrs.get_id(self.attribute)
            attribute.write(self.value, _memory_type(attribute))


def referrers(file: Any, moved: Mapping[Any, str], series: Mapping[Any, Callable[[Floats], Floats]]) -> list[Referrer]:
    """`moved` has the new path of each replaced dataset, and `series` the new rows of each repaired NWB group."""
    import h5py

    found = []

    def target(reference: Any) -> Any:
        with suppress(KeyError, ValueError):
            return file[reference].id

    def visit(path: str, node: Any) -> None:
        attributes = {name: node.attrs.get_id(name) for name in node.attrs}
        values: dict[str | None, np.ndarray] = {
            name: _attribute_value(held) for name, held in attributes.items() if has_references(held.dtype)
        }
        if isinstance(node, h5py.Dataset) and node.size and has_references(node.dtype):
            values[None] = node[...]
        for name, value in values.items():
            cells = [
                (array, place, moved[key])
                for array, place in _references(value)
                if (key := target(array[place])) in moved
            ]
            for array, place, grown in cells:
                if isinstance(array[place], h5py.RegionReference):
                    raise StrodeError(f"{path!r} refers to regions of {grown!r}, whose rows would move; write a table")
            spans = (
                [row for row in value.reshape(-1) if target(row["timeseries"]) in series and row["idx_start"] >= 0]
                if value.dtype.names == NWB_ROWS
                else []
            )
            for row in spans:
                ends = np.array([row["idx_start"], row["idx_start"] + max(1, row["count"]) - 1], float)
                first, last = series[target(row["timeseries"])](ends).round()
                row["idx_start"] = first
                row["count"] = last - first + 1 if row["count"] else 0
            if cells or spans:
                found.append(Referrer(path, name, value, cells))

    visit("/", file["/"])
    file.visititems(visit)
    return found


def _references(value: np.ndarray) -> Iterator[tuple[np.ndarray, tuple[int, ...]]]:
    for field in value.dtype.names or ():
        if has_references(value.dtype[field]):
            yield from _references(value[field])
    for place in () if value.dtype.names else np.ndindex(value.shape):
        yield from _references(value[place]) if isinstance(value[place], np.ndarray) else [(value, place)]
