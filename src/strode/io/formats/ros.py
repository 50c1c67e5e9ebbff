"""ROS 1 bags, ROS 2 bags and MCAP files. Each topic is a stream."""

from collections import Counter
from datetime import UTC, datetime
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from strode.data import Stream, Table
from strode.data.stream import Header, Roles
from strode.data.table import listed, unique_names
from strode.io.companions import bag_parts
from strode.io.limits import check_size
from strode.io.reader import CUT_SHORT, Reader, ReadOptions, Streams, parsing
from strode.io.times import is_unix_time
from strode.support.extras import require_extra

if TYPE_CHECKING:
    from strode.io.ros.storage import Storage

KIND = "a ROS bag or MCAP"
STAMP_FIELDS = ("header.stamp", "stamp", "timestamp")
ARRIVAL = "log_time"
NO_SERIES = ("rosgraph_msgs/", "rcl_interfaces/", "rosbag2_interfaces/", "diagnostic_msgs/", "tf2_msgs/", "tf/")
"""Types that many nodes send to one topic, each when it likes. Such a topic is read only when it is named."""
LEAST_STAMPED = 0.5
"""The share of messages on which a stamp must have moved on. Many drivers never fill it in."""
BLOCK_MESSAGES = 10_000


class RosReader(Reader):
    endings = (".bag", ".bag.active", ".mcap", ".db3", ".mcap.zstd", ".db3.zstd")

    def claims(self, path: Path, options: ReadOptions) -> bool:
        return bool(bag_parts(path)) if path.is_dir() else super().claims(path, options)

    def read(self, path: Path, options: ReadOptions) -> Streams:
        require_extra("ros", "ROS bags and MCAP files need", "rosbags", "mcap")
        from strode.io.ros.storage import open_storage

        parts: list[Storage] = []
        counts = Counter[str]()
        for file in bag_parts(path) if path.is_dir() else [path]:
            # A crash can come before anything reaches a new part.
            if parts and not file.stat().st_size:
                parts[-1].is_cut = True
                continue
            with parsing(file, KIND):
                parts.append(open_storage(file))
            for channel, count in parts[-1].counts.items():
                is_wanted = options.stream is not None or not channel.message_type.startswith(NO_SERIES)
                counts[channel.topic] += count * is_wanted
        return {topic: partial(_stream, parts, topic) for topic in sorted(counts) if counts[topic] > 1}


def _stream(parts: list["Storage"], topic: str) -> Stream:
    """A header's stamp says when a message was measured. Its arrival is later and less even, and so second best."""
    from strode.io.ros.messages import Rows

    rows = Rows()
    blocks, arrivals = [], []
    held_bytes = 0
    for part in parts:
        with parsing(part.path, KIND):
            decoded = ((arrival, rows.of(channel, content)) for channel, arrival, content in part.messages(topic))
            while block := [*islice(decoded, BLOCK_MESSAGES)]:
                arrivals.append(np.array([arrival for arrival, _ in block], np.int64))
                blocks.append(pd.DataFrame([row for _, row in block]))
                check_size(unpacked=(held_bytes := held_bytes + 8 * blocks[-1].size))
    cells = pd.concat(blocks, ignore_index=True)
    arrival = unique_names([*cells.columns, ARRIVAL])[-1]
    cells = pd.concat([cells, pd.Series(np.concatenate(arrivals), name=arrival)], axis=1)

    stamped = [name for name in STAMP_FIELDS if name in rows.times]
    clock = next((name for name in stamped if cells[name].diff().ne(0).mean() > LEAST_STAMPED), arrival)
    notes = [CUT_SHORT] * any(part.is_cut for part in parts)
    notes += [f"left out {listed(sorted(rows.left_out))}: long arrays"] * bool(rows.left_out)
    if stamped and clock == arrival:
        notes.append(f"{stamped[0]!r} is mostly not filled in, so the times of arrival are the clock")
    # A range with no echo is infinite, and a stamp that was not set is 0.
    values = cells.replace([np.inf, -np.inf], np.nan)
    if clock != arrival and is_unix_time(cells[clock].max() / 1e9):
        values[clock] = cells[clock].mask(cells[clock] == 0)
    first = values[clock].dropna().iloc[0]
    start = datetime.fromtimestamp(first / 1e9, UTC) if is_unix_time(first / 1e9) else None
    times = [*rows.times, arrival]
    return Stream(
        Table.of(cells, values),
        hints={"stamps": clock, "time_unit": "ns"},
        notes=tuple(notes),
        roles=Roles(not_signal=[*times, "header.seq"]),
        header=Header(start, {name: {"unit": "ns"} for name in times}),
    )
