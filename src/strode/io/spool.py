"""Columns that were parsed once: in memory up to a bound, and past it in an anonymous temporary file."""

import os
import tempfile
import threading
import weakref
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from typing import IO

import pyarrow

from strode.data.table import Table
from strode.errors import StrodeError

MEMORY_BYTES = 128_000_000


class Spool:
    """Each column, known by its place, grows by blocks. A block on disk is a range of the file's bytes."""

    def __init__(self, memory_bytes: int | None = None) -> None:
        self._memory_bytes = memory_bytes or MEMORY_BYTES
        self._blocks: dict[int, list[pyarrow.Array | range]] = defaultdict(list)
        self._edges: dict[int, list[int]] = defaultdict(lambda: [0])
        self._added_bytes = 0
        self._lock = threading.Lock()

    def rows(self, place: int) -> int:
        return self._edges[place][-1]

    def add(self, place: int, block: pyarrow.Array) -> None:
        self._added_bytes += block.get_total_buffer_size()
        self._blocks[place].append(block if self._added_bytes <= self._memory_bytes else self._stored(block))
        self._edges[place].append(self.rows(place) + len(block))

    def blocks(self, place: int) -> Iterator[pyarrow.Array]:
        return map(self._loaded, self._blocks[place])

    def pieces(self, place: int, start: int, stop: int) -> list[pyarrow.Array]:
        """Those rows, as a slice of each block that has some."""
        edges = self._edges[place]
        return [
            self._loaded(self._blocks[place][index])[max(0, start - edges[index]) : stop - edges[index]]
            for index in range(bisect_right(edges, start) - 1, bisect_right(edges, stop - 1))
        ]

    def text_table(self, labels: Sequence[Hashable]) -> Table:
        def cells(start: int, stop: int, places: Sequence[int]) -> list[pyarrow.ChunkedArray]:
            return [pyarrow.chunked_array(self.pieces(place, start, stop), pyarrow.string()) for place in places]

        return Table(labels, self.rows(0), cells, cells)

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def _stored(self, block: pyarrow.Array) -> range:
        batch, packed = pyarrow.record_batch([block], ["cells"]), pyarrow.BufferOutputStream()
        with pyarrow.ipc.new_stream(packed, batch.schema) as writer:
            writer.write_batch(batch)
        try:
            with self._lock:
                start = self._file.seek(0, os.SEEK_END)
                self._file.write(packed.getvalue())
                self._file.flush()
                return range(start, self._file.tell())
        except OSError as error:
            raise StrodeError(f"a table this long needs room for a temporary file: {error}; set TMPDIR") from error

    def _loaded(self, block: pyarrow.Array | range) -> pyarrow.Array:
        if not isinstance(block, range):
            return block
        with self._lock:
            self._file.seek(block.start)
            return pyarrow.ipc.open_stream(self._file.read(len(block))).read_next_batch()[0]
