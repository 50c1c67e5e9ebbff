"""HDF5 files: plain datasets, and the frames that pandas stores there, as DeepLabCut does."""

import io
import pickle
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from strode.data import Stream
from strode.data.table import listed
from strode.io.limits import check_size
from strode.io.memory import frame_stream
from strode.io.reader import Reader, ReadOptions, Streams, parsing
from strode.io.text.layout import joined_names
from strode.io.variables import LABEL_NAMES, RATE_NAMES, as_text, streams_of
from strode.support.extras import require_device_library

KIND = "an HDF5"


class Hdf5Reader(Reader):
    endings = (".h5", ".hdf5", ".hdf", ".he5")

    def read(self, path: Path, options: ReadOptions) -> Streams:
        require_device_library("HDF5 files", "h5py")
        import h5py

        variables: dict[str, Any] = {}
        frames: dict[str, Any] = {}

        def visit(name: str, node: Any) -> None:
            if name.startswith(tuple(f"{frame}/" for frame in frames)):
                return
            if node.attrs.get("pandas_type") in (b"frame", b"frame_table"):
                frames[name] = partial(_stored_frame, path, node)
            elif isinstance(node, h5py.Dataset):
                variables[name] = node
            for key in node.attrs:
                if RATE_NAMES.fullmatch(key.lower()) or LABEL_NAMES.fullmatch(key.lower()):
                    variables[f"{name}/{key}".lstrip("/")] = np.asarray(node.attrs[key])

        # The file closes when the last of its datasets is let go.
        with parsing(path, KIND):
            file = h5py.File(path, "r")
            visit("", file)
            file.visititems(visit)
        return {**frames, **streams_of(path, KIND, variables, every=options.stream is not None)}


def _stored_frame(path: Path, group: Any) -> Stream:
    """pandas' own reader unpickles whatever the file holds, and so could run its code."""
    with parsing(path, KIND):
        check_size(unpacked=sum(getattr(node, "nbytes", 0) for node in group.values()))
        blocks, index, index_type = _table_format(group["table"]) if "table" in group else _fixed_format(group)
        texts = [str(label) for names, values in blocks if values.dtype.kind not in "biuf" for label in names]
        blocks = [block for block in blocks if block[1].dtype.kind in "biuf"]
        labels = [label for names, _ in blocks for label in names]
        frame = pd.concat([pd.DataFrame(values) for _, values in blocks], axis=1)
        levels = [[str(part) for part in (label if isinstance(label, tuple) else [label])] for label in labels]
        frame.columns = pd.Index(joined_names([list(level) for level in zip(*levels, strict=True)]))
        if (kind := as_text(index_type)).startswith(("datetime64", "timedelta64")):
            index = index.astype(kind if "[" in kind else f"{kind}[ns]")
        notes = (f"left out {listed(texts)}: pandas stored them in a form that is not safe to open",) * bool(texts)
        return replace(frame_stream(frame.set_axis(pd.Index(index)), None), notes=notes)


def _table_format(table: Any) -> tuple[list[tuple[list[Any], np.ndarray]], np.ndarray, bytes]:
    rows, names = table[()], [name for name in table.dtype.names if name != "index"]
    blocks = [(_PlainUnpickler(io.BytesIO(table.attrs[f"{name}_kind"])).load(), rows[name]) for name in names]
    return blocks, rows["index"], table.attrs["index_kind"]


def _fixed_format(group: Any) -> tuple[list[tuple[list[Any], np.ndarray]], np.ndarray, bytes]:
    def labels(key: str) -> list[Any]:
        if key in group:
            return [*map(as_text, group[key])]
        levels = range(group.attrs[f"{key}_nlevels"])
        parts = [map(as_text, group[f"{key}_level{n}"][()][group[f"{key}_label{n}"][()]]) for n in levels]
        return list(zip(*parts, strict=True))

    blocks = [(labels(f"block{n}_items"), group[f"block{n}_values"][()]) for n in range(group.attrs["nblocks"])]
    if "axis1" not in group:
        return blocks, np.arange(len(blocks[0][1])), b"integer"
    return blocks, group["axis1"][()], group["axis1"].attrs["kind"]


class _PlainUnpickler(pickle.Unpickler):
    """Lists, tuples, strings and numbers, and nothing that could run."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"its column names hold the object {module}.{name}")
