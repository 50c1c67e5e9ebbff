"""From a message's bytes to the cells of a row, named like `vector.x` and `position.0`."""

import json
import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from rosbags.typesys import Stores, get_types_from_idl, get_types_from_msg, get_typestore

from strode.errors import StrodeError
from strode.io.ros.storage import Channel

LONGEST_ARRAY = 64
"""A longer one is an image, a scan or a cloud of points."""
TIME_FIELDS = ({"sec", "nanosec"}, {"sec", "nsec"})
IDL_TITLE = re.compile(r"^={80}\nIDL: .*\n", re.MULTILINE)


class Rows:
    """Makes rows of one topic's messages, and remembers which fields were times and which were left out."""

    def __init__(self) -> None:
        self.times: set[str] = set()
        self.left_out: set[str] = set()
        self._decoders: dict[Channel, Callable[[bytes], Any]] = {}

    def of(self, channel: Channel, content: bytes) -> dict[str, Any]:
        if channel not in self._decoders:
            self._decoders[channel] = _decoder(channel)
        row: dict[str, Any] = {}
        self._add(row, "", self._decoders[channel](content))
        return row

    def _add(self, row: dict[str, Any], name: str, value: Any) -> None:
        if value is None or isinstance(value, float | int | str):
            row[name or "data"] = value
            return
        if isinstance(value, list | np.ndarray):
            if len(value) > LONGEST_ARRAY:
                self.left_out.add(name)
                return
            fields: dict[Any, Any] = dict(enumerate(value if isinstance(value, list) else value.tolist()))
        else:
            fields = value if isinstance(value, dict) else _fields(value)
        if fields.keys() in TIME_FIELDS:
            self.times.add(name or "data")
            row[name or "data"] = int(fields["sec"]) * 10**9 + int(fields["nanosec" if "nanosec" in fields else "nsec"])
            return
        for field, part in fields.items():
            self._add(row, f"{name}.{field}" if name else str(field), part)


def _fields(message: Any) -> dict[str, Any]:
    """rosbags makes each type a dataclass, with its name as one more field."""
    return {name: value for name, value in vars(message).items() if name != "__msgtype__"}


def _decoder(channel: Channel) -> Callable[[bytes], Any]:
    if channel.encoding == "json":
        return json.loads
    if channel.encoding not in ("ros1", "cdr"):
        raise StrodeError(
            f"the messages of {channel.topic} are in {channel.encoding}, and Strode reads ROS's encodings and JSON; "
            "export the topic as JSON Lines or CSV"
        )
    name = channel.message_type if channel.message_type.count("/") > 1 else channel.message_type.replace("/", "/msg/")
    store = get_typestore(Stores.EMPTY if channel.definition else Stores.ROS2_HUMBLE)
    if IDL_TITLE.match(channel.definition) or re.search(r"^module \w+ *\{", channel.definition, re.MULTILINE):
        for definition in filter(None, IDL_TITLE.split(channel.definition)):
            store.register(get_types_from_idl(definition))
    elif channel.definition:
        store.register(get_types_from_msg(channel.definition, name))
    if name not in store.types:
        raise StrodeError(
            f"the bag does not define {name}, the type of {channel.topic}; "
            "where that type is installed, convert the bag to MCAP with ros2 bag convert"
        )
    return partial(store.deserialize_ros1 if channel.encoding == "ros1" else store.deserialize_cdr, typename=name)
