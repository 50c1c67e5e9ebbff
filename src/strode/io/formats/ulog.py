"""PX4's flight logs. Each topic is a stream."""

import io
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from strode.data import Stream, Table
from strode.data.stream import Outage, Roles
from strode.io.limits import check_size
from strode.io.reader import CUT_SHORT, Reader, ReadOptions, Streams, parsing
from strode.support.extras import require_device_library

FILE_HEADER_BYTES = 16
MESSAGE_HEADER_BYTES = 3
"""The length of the rest in two bytes, and the kind."""


class UlogReader(Reader):
    endings = (".ulg", ".ulog")

    def read(self, path: Path, options: ReadOptions) -> Streams:
        require_device_library("ULog files", "pyulog")
        check_size(unpacked=path.stat().st_size)
        log = _parsed(path)
        outages = _outages(path, log)
        notes = ("the file is damaged in places, and what could not be read was left out",) * log.file_corruption
        notes += (CUT_SHORT,) * (not log.file_corruption and _is_cut(path, log))
        return {
            topic.name + f"/{topic.multi_id}" * bool(topic.multi_id): partial(_stream, topic.data, notes, outages)
            for topic in log.data_list
            if len(topic.data["timestamp"]) > 1
        }


def _parsed(path: Path, topics: list[str] | None = None) -> Any:
    from pyulog import ULog

    # pyulog prints its warnings, which would spoil `check --json`.
    with parsing(path, "a ULog"), redirect_stdout(io.StringIO()), path.open("rb") as file:
        return ULog(file, topics)


def _is_cut(path: Path, log: Any) -> bool:
    """Whether the last message is unfinished, which pyulog passes over. Data that was appended may follow a cut."""
    if log.has_data_appended:
        return False
    content = path.read_bytes()
    place = FILE_HEADER_BYTES
    while place + MESSAGE_HEADER_BYTES <= len(content):
        place += MESSAGE_HEADER_BYTES + content[place] + 256 * content[place + 1]
    return place != len(content)


def _outages(path: Path, log: Any) -> tuple[Outage, ...]:
    """A dropout's record has no time, so pyulog gives it the highest stamp before it.

    That may be a stale one from an earlier flight. The log is then read again, by one topic whose stamps rise.
    """
    stamps = [(topic.name, topic.data["timestamp"]) for topic in log.data_list]
    rising = {name: len(times) for name, times in stamps if times[-1] > times[0] and times[-1] == times.max()}
    stale = {int(times.max()) for name, times in stamps if name not in rising}
    if rising and any(dropout.timestamp in stale for dropout in log.dropouts):
        log = _parsed(path, [max(rising, key=rising.__getitem__)])
    return tuple(Outage(dropout.timestamp / 1e6, dropout.duration / 1e3) for dropout in log.dropouts)


def _stream(fields: dict[str, Any], notes: tuple[str, ...], outages: tuple[Outage, ...]) -> Stream:
    """`timestamp` is when a message was published. Where the time of sampling is kept too, that is the better one."""
    table = pd.DataFrame(fields)
    sampled = "timestamp_sample" in table and table["timestamp_sample"].is_unique
    hints = {"stamps": "timestamp_sample" if sampled else "timestamp", "time_unit": "us"}
    if not (is_stamped := bool(np.ptp(fields[hints["stamps"]]))):
        hints, notes = {}, (*notes, "every message has the same stamp")
    roles = Roles(not_signal=[name for name in fields if "timestamp" in name])
    # PX4 writes infinity for a limit that is not set.
    has_infinity = any(np.isinf(values).any() for values in fields.values())
    finite = table.replace([np.inf, -np.inf], np.nan) if has_infinity else table
    return Stream(
        Table.of(table, finite),
        hints=hints,
        notes=notes,
        steady=is_stamped,
        monotonic=True,
        roles=roles,
        outages=outages,
    )
