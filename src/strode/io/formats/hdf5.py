"""HDF5 files: plain datasets, NWB's time series, and the frames that pandas stores there, as DeepLabCut does."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from strode.data import Stream
from strode.data.table import listed
from strode.errors import StrodeError
from strode.io.coding import Coding, as_text
from strode.io.formats import hdf5_frames, nwb
from strode.io.reader import Reader, ReadOptions, Streams, parsing
from strode.io.variables import LABEL_NAMES, RATE_NAMES, Layout, grouped, layout_of, stream_of
from strode.support.extras import require_device_library

KIND = "an HDF5"
ENDINGS = (".h5", ".hdf5", ".hdf", ".he5", ".nwb")


class Hdf5Reader(Reader):
    endings = ENDINGS

    def read(self, path: Path, options: ReadOptions) -> Streams:
        # The file closes when the last of its datasets is let go.
        contents = Contents(path, every=options.stream is not None)
        notes = (f"left out links that lead nowhere: {listed(contents.broken)}",) * bool(contents.broken)
        if notes and not contents.layouts:
            raise StrodeError(
                f"{path} holds no series of numbers, and its links {listed(contents.broken)} lead nowhere"
            )

        def stream(name: str) -> Stream:
            found = stream_of(path, KIND, contents.variables, contents.layouts[name])
            return replace(found, notes=(*found.notes, *notes))

        names = contents.layouts if options.stream is not None else contents.distinct()
        return {name: partial(stream, name) for name in names}


class Contents:
    """What a file holds, by path. `every` keeps the arrays that are unlikely to be recordings too."""

    def __init__(self, path: Path, every: bool) -> None:
        require_device_library("HDF5 files", "h5py")

        require_device_library("HDF5 files", "hdf5plugin")
        import h5py

        _register_filters()
        self.broken: list[str] = []
        self.external: list[str] = []
        self.variables: dict[str, Any] = {}
        self.members: dict[str, list[str]] = {}
        """The datasets whose rows belong together, by the name of their stream. Some, such as images, are not read."""
        self.layouts: dict[str, Callable[[], Layout]] = {}
        loose: dict[str, Any] = {}
        with parsing(path, KIND):
            self.file = h5py.File(path, "r")
            nodes = dict(self._nodes())
            frames = [name for name, node in nodes.items() if hdf5_frames.is_frame(node)]
            for name, node in nodes.items():
                if isinstance(node, h5py.Dataset):
                    self.variables[name] = node
                if name in frames:
                    self.members[name] = hdf5_frames.members(name, node)
                    self.layouts[name] = partial(hdf5_frames.layout, name, node)
                elif isinstance(node, h5py.Group) and (members := nwb.members(name, node)):
                    self.members[members[0]] = members
                    if nwb.is_table(node["data"]):
                        self.layouts[members[0]] = partial(nwb.layout, members, node)
                elif isinstance(node, h5py.Dataset) and not name.startswith(tuple(f"{frame}/" for frame in frames)):
                    loose[name] = node
                for key in node.attrs:
                    if RATE_NAMES.fullmatch(key.lower()) or LABEL_NAMES.fullmatch(key.lower()):
                        loose[f"{name}/{key}".lstrip("/")] = np.asarray(node.attrs[key])
            # The other arrays of NWB, such as its electrodes and spike times, are no recordings.
            if "nwb_version" not in self.file.attrs:
                taken = {member for members in self.members.values() for member in members}
                groups = grouped({name: array for name, array in loose.items() if name not in taken}, every)
                self.members |= groups
                self.layouts |= {name: partial(_layout, members, loose) for name, members in groups.items()}
                self.variables |= loose

    def stored(self, name: str) -> frozenset[Any]:
        """A stream's arrays, whatever links lead to them."""
        arrays = {member: self.variables[member] for member in self.members[name]}
        return frozenset(member if isinstance(array, np.ndarray) else array.id for member, array in arrays.items())

    def distinct(self) -> list[str]:
        """The streams, without those whose arrays are all in another under other names."""
        order = {name: place for place, name in enumerate(self.variables)}
        kept: dict[str, frozenset[Any]] = {}
        for name in sorted(self.layouts, key=lambda name: (-len(self.members[name]), order[self.members[name][0]])):
            if not any(map((arrays := self.stored(name)).issubset, kept.values())):
                kept[name] = arrays
        return [name for name in self.layouts if name in kept]

    def _nodes(self) -> Iterator[tuple[str, Any]]:
        """Each dataset under all its names, and each group once. Links come last, so that true paths are preferred."""
        import h5py

        waiting, seen = deque([("", self.file["/"])]), set()
        while waiting:
            name, node = waiting.popleft()
            if node.id in seen:
                continue
            yield name, node
            if not isinstance(node, h5py.Group):
                continue
            seen.add(node.id)
            children = []
            for key in node:
                link, child, path = node.get(key, getlink=True), follow(node, key), f"{name}/{key}".lstrip("/")
                if child is None:
                    self.broken.append(f"{path} -> {getattr(link, 'filename', link.path)}")
                elif isinstance(link, h5py.HardLink):
                    children.append((path, child))
                else:
                    waiting.append((path, child))
                    self.external += [path] * isinstance(link, h5py.ExternalLink)
            waiting.extendleft(reversed(children))


def follow(group: Any, name: str) -> Any:
    """None where a link is broken, or leads round in a circle."""
    try:
        return group.get(name)
    except RuntimeError:
        return None


def _layout(members: list[str], variables: dict[str, Any]) -> Layout:
    layout = layout_of(members, variables)
    codings = {name: _coding(getattr(variables[name], "attrs", {})) for name in members}
    return layout._replace(columns=[column._replace(coding=codings[column.array]) for column in layout.columns])


def _coding(attributes: Any) -> Coding:
    """By the CF conventions, which NetCDF and HDF-EOS follow."""

    def single(name: str, kinds: str, default: Any) -> Any:
        value = np.ravel(attributes.get(name, []))
        return value[0] if value.size == 1 and value.dtype.kind in kinds else default

    return Coding(
        unit=as_text(single("unit", "OSU", single("units", "OSU", ""))),
        scale=float(single("scale_factor", "iuf", 1)) or 1,
        offset=float(single("add_offset", "iuf", 0)),
        missing=single("_FillValue", "iuf", single("missing_value", "iuf", None)),
    )


@cache
def _register_filters() -> None:
    """Filters such as Blosc. They replace any that netCDF4 has put on the path, which suit only its own HDF5."""
    import hdf5plugin

    # A filter that an open dataset is using cannot be replaced, and need not be.
    with suppress(RuntimeError):
        hdf5plugin.register()
