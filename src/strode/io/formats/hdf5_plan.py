"""Which datasets of an HDF5 file grow with which stream. What cannot stay right is refused before any writing."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from posixpath import basename, dirname
from typing import Any

import numpy as np

from strode.data.table import listed
from strode.errors import StrodeError
from strode.io.formats.hdf5 import Contents
from strode.io.formats.hdf5_objects import has_references
from strode.io.writer import Repaired

LOSSY_FILTERS = {32013: "ZFP", 32017: "SZ", 32024: "SZ3", 32028: "SPERR"}


class Plan:
    def __init__(self, contents: Contents, repaired: Mapping[str, Repaired]) -> None:
        self.contents = contents
        self.repaired = repaired
        self.layouts = {name: contents.layouts[name]() for name in repaired}
        self.owners = self._owners()
        """For each path that grows, its stream."""
        self.links: dict[str, str | None] = {}
        """The paths to link anew: each to the dataset that is written for that path, or for None to its old one."""
        self.moved: dict[Any, str] = {}
        """From a dataset that is replaced, to the path that its references must follow."""
        aliases = defaultdict(list)
        for path, array in contents.variables.items():
            if not isinstance(array, np.ndarray):
                aliases[array.id].append(path)
        for key, paths in aliases.items():
            if self.owners.keys() & paths:
                self._link(key, paths)

    def _owners(self) -> dict[str, str]:
        owners: dict[str, str] = {}
        for name, layout in self.layouts.items():
            for path, axis in layout.time_axes.items():
                _check_replaceable(path, self.contents.variables[path], axis, self.repaired[name].stream.rows)
                owners.setdefault(path, name)
        # A stream that is only links to a repaired one follows it.
        arrays = {name: self.contents.stored(name) for name in self.repaired}
        for name, members in self.contents.members.items():
            stored = self.contents.stored(name)
            follows = name if name in arrays else next((other for other in arrays if stored <= arrays[other]), None)
            for path in members:
                owner = owners.setdefault(path, follows) if follows else owners.get(path)
                if owner and not (follows and self._are_alike(owner, follows)):
                    advice = "write each to a table with --stream" if follows else "repair both, or write a table"
                    raise StrodeError(
                        f"{owner!r} and {name!r} share {path!r}, and their rows would no longer match; {advice}"
                    )
        return owners

    def _are_alike(self, name: str, other_name: str) -> bool:
        if name == other_name:
            return True
        one, other = self.repaired[name], self.repaired[other_name]
        rows = np.arange(one.stream.rows, dtype=float)
        return one.rows == other.rows and np.array_equal(one.places(rows), other.places(rows))

    def _link(self, key: Any, paths: list[str]) -> None:
        """Streams that share a dataset by links go on sharing it, unless their rows come to differ."""
        import h5py

        file = self.contents.file
        written = [path for path in paths if path in self.owners and path in self.layouts[self.owners[path]].time_axes]
        in_streams = {member for members in self.contents.members.values() for member in members}
        targets: dict[str, str | None] = {}
        for path in paths:
            if path in self.owners:
                targets[path] = next(one for one in written if self._are_alike(self.owners[one], self.owners[path]))
            else:
                targets[path] = None if path in in_streams else written[0]
        is_split = len(set(targets.values())) > 1
        for path, target in targets.items():
            if (holder := self.contents.variables[path].file if is_split else file[f"/{dirname(path)}"].file) != file:
                raise StrodeError(
                    f"{path!r} lies in the linked file {holder.filename}; repair that file, or write a table"
                )
            is_soft = isinstance(file.get(path, getlink=True), h5py.SoftLink)
            if is_split if is_soft else target:
                self.links[path] = target
            if target and not is_soft:
                self.moved.setdefault(key, target)

    def warnings(self, output: Path) -> Iterator[str]:
        """What stays as it was, and may no longer be right."""
        import h5py

        file, variables = self.contents.file, self.contents.variables
        for name, layout in self.layouts.items():
            groups = {dirname(path) for path in layout.time_axes}
            in_streams = {member for members in self.contents.members.values() for member in members}
            beside = [path for path in variables if dirname(path) in groups and path not in in_streams]
            if alike := [
                path for path in beside if (variables[path].shape or ())[:1] == (self.repaired[name].stream.rows,)
            ]:
                yield f"{listed(alike)} had a row for each of {name!r}, and was left as it was"
        replaced = {variables[path].id for path in self.owners}
        for path in (path for path in variables if basename(path) == "data"):
            if getattr(file.get(f"{dirname(path)}/indexed_timeseries/data"), "id", None) in replaced:
                yield f"{path!r} was left as it was, so it holds the row numbers from before the repair"
        outside = [path for path in self.contents.external if path not in self.links]
        outside += [
            path
            for path, array in variables.items()
            if isinstance(array, h5py.Dataset) and path not in self.owners and (array.is_virtual or array.external)
        ]
        if outside and output.resolve().parent != Path(file.filename).resolve().parent:
            yield f"other files hold {listed(outside)}, and may have to be copied beside the output"


def _check_replaceable(path: str, dataset: Any, time_axis: int, rows: int) -> None:
    if isinstance(dataset, np.ndarray) or dataset.shape[time_axis] != rows or has_references(dataset.dtype):
        raise StrodeError(f"rows cannot be inserted in {path!r}, which is an attribute or holds objects; write a table")
    settings = dataset.id.get_create_plist()
    filters = [LOSSY_FILTERS.get(settings.get_filter(place)[0]) for place in range(settings.get_nfilters())]
    if dataset.scaleoffset is not None and dataset.dtype.kind == "f":
        filters.append("scale-offset")
    if lossy := next(filter(None, filters), None):
        raise StrodeError(f"{path!r} has lossy {lossy} compression, so its real values would change; write a table")
