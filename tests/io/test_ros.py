"""ROS bags and MCAP, on files that their own libraries write."""

import json
import sqlite3
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command import strode as command
from mcap.writer import CompressionType
from mcap.writer import Writer as McapWriter
from recordings import tones, without
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

import strode
from strode.inputs import files_in
from strode.io.reader import CUT_SHORT

TICKS = without(600, 200, 400, 401).astype(np.int64)
VALUES = tones(TICKS)
STAMPS = 1_700_000_000 * 10**9 + TICKS * 10**7 + (np.sin(TICKS) * 1e5).astype(int)
ARRIVALS = STAMPS + np.random.default_rng(0).integers(10**6, 2 * 10**6, len(TICKS))
VECTOR, JOINTS, NUMBER = "geometry_msgs/msg/Vector3Stamped", "sensor_msgs/msg/JointState", "std_msgs/msg/Float64"
FIELDS = ["vector.x", "vector.y", "vector.z"]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def bag(kind, packing=None, stamps=STAMPS, name="run"):
    is_first = kind == "ros1"
    store = get_typestore(Stores.ROS1_NOETIC if is_first else Stores.ROS2_HUMBLE)
    path = Path(f"{name}.bag" if is_first else name)
    if is_first:
        writer = rosbag1.Writer(path)
        writer.chunk_threshold = 20_000
        if packing:
            writer.set_compression(writer.CompressionFormat[packing])
    else:
        writer = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[kind])
        if packing:
            writer.set_compression(rosbag2.CompressionMode[packing], rosbag2.CompressionFormat.ZSTD)
    make, serialize = store.types, store.serialize_ros1 if is_first else store.serialize_cdr
    with writer:
        types = {"/field": VECTOR, "/joints": JOINTS, "/speed": NUMBER}
        topics = [writer.add_connection(topic, message_type, typestore=store) for topic, message_type in types.items()]
        for row, (stamp, arrival, values) in enumerate(zip(stamps.tolist(), ARRIVALS.tolist(), VALUES, strict=True)):
            time = make["builtin_interfaces/msg/Time"](*divmod(stamp, 10**9))
            header = make["std_msgs/msg/Header"](*[row] * is_first, time, "base")
            messages = [
                make[VECTOR](header, make["geometry_msgs/msg/Vector3"](*values)),
                make[JOINTS](header, ["hip", "knee"], values[:2].copy(), np.zeros(0), np.zeros(65 * (row == 0))),
                make[NUMBER](values[0] if row else np.inf),
            ]
            for topic, message in zip(topics, messages, strict=True):
                writer.write(topic, arrival, serialize(message, topic.msgtype))
    return path


def mcap(path, encoding="json", **options):
    store = get_typestore(Stores.ROS1_NOETIC)
    with Path(path).open("wb") as file:
        writer = McapWriter(file, **options)
        writer.start()
        schema = writer.register_schema("geometry_msgs/Point", "ros1msg", b"float64 x\nfloat64 y\nfloat64 z")
        channel = writer.register_channel("/field", encoding, schema if encoding == "ros1" else 0)
        for stamp, arrival, values in zip(STAMPS.tolist(), ARRIVALS.tolist(), VALUES.tolist(), strict=True):
            time = dict(zip(("sec", "nsec"), divmod(stamp, 10**9), strict=True))
            content = json.dumps({"timestamp": time, "vector": dict(zip("xyz", values, strict=True))}).encode()
            if encoding == "ros1":
                point = store.types["geometry_msgs/msg/Point"](*values)
                content = bytes(store.serialize_ros1(point, point.__msgtype__))
            writer.add_message(channel, arrival, content, arrival)
        writer.finish()
    return Path(path)


def cut(path, share=0.6):
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])


@pytest.mark.parametrize(
    ("kind", "packing"),
    [("ros1", None), ("ros1", "LZ4"), ("MCAP", None), ("MCAP", "FILE"), ("SQLITE3", None), ("SQLITE3", "MESSAGE")],
)
def test_each_topic_is_a_stream_with_its_nested_fields(kind, packing):
    session = strode.open(bag(kind, packing))
    assert [*session] == ["/field", "/joints", "/speed"]
    field, joints, speed = session.values()
    np.testing.assert_array_equal(field.cells()[FIELDS], VALUES)
    np.testing.assert_array_equal(field.cells()[["header.stamp", "log_time"]].T, [STAMPS, ARRIVALS])
    assert field.hints["stamps"] == "header.stamp" and speed.hints["stamps"] == "log_time" and not field.notes
    assert field.header.start.isoformat() == "2023-11-14T22:13:20+00:00"
    np.testing.assert_array_equal(joints.read()[["position.0", "position.1"]], VALUES[:, :2])
    assert joints.notes == ("left out 'effort': long arrays",) and joints.cells()["name.1"][5] == "knee"
    np.testing.assert_array_equal(speed.read()["data"], [np.nan, *VALUES[1:, 0]])


@pytest.mark.parametrize("kind", ["ros1", "SQLITE3"])
def test_losses_are_found_and_times_are_the_headers(kind):
    path = bag(kind)
    assert [result.lost for result in strode.check(path)] == [3, 3, 3]
    command("retime", path, "--stream", "field", "-o", "out.csv")
    np.testing.assert_allclose(pd.read_csv("out.csv").time_est - 1_700_000_000, TICKS / 100, atol=3e-4)


def test_a_stamp_that_was_never_filled_in_gives_way_to_the_arrival():
    stream = strode.open(bag("ros1", stamps=0 * STAMPS))["/field"]
    assert stream.hints["stamps"] == "log_time" and "not filled in" in stream.notes[0]


def test_one_unset_stamp_is_empty():
    stream = strode.open(bag("ros1", stamps=STAMPS * (TICKS != 7)))["/field"]
    assert [*np.flatnonzero(stream.read()["header.stamp"].isna())] == [7]


@pytest.mark.parametrize(
    ("kind", "packing"), [("ros1", None), ("ros1", "LZ4"), ("ros1", "BZ2"), ("MCAP", None), ("SQLITE3", None)]
)
def test_a_bag_that_is_cut_short_gives_what_it_has(kind, packing):
    path = bag(kind, packing)
    if path.is_dir():
        (path / "metadata.yaml").unlink()
    cut(next(path.iterdir()) if path.is_dir() else path)
    stream = strode.open(path)["/field"]
    assert 200 < stream.rows < 500 and stream.notes == (CUT_SHORT,)
    np.testing.assert_array_equal(stream.cells()[FIELDS], VALUES[: stream.rows])


def test_no_message_comes_from_half_a_page_of_sqlite():
    part = next(bag("SQLITE3").glob("*.db3"))
    part.write_bytes(part.read_bytes()[:-100])
    for topic, name in (("/field", "vector.x"), ("/joints", "position.0")):
        stream = strode.open(part)[topic]
        assert CUT_SHORT in stream.notes and stream.rows > 500
        np.testing.assert_array_equal(stream.cells()[name], VALUES[: stream.rows, 0])


def test_the_parts_of_a_bag_are_read_in_order_as_one():
    Path("study/run").mkdir(parents=True)
    for number in (2, 10):
        part = next(bag("SQLITE3", stamps=STAMPS + number * 10**10, name=f"part{number}").glob("*.db3"))
        part.rename(f"study/run/run_{number}.db3")
    assert files_in(Path("study")) == [Path("study/run")]
    stamps = strode.open("study/run")["/field"].cells()["header.stamp"]
    np.testing.assert_array_equal(stamps, np.r_[STAMPS + 2 * 10**10, STAMPS + 10**11])


def test_an_old_bag_without_definitions_has_the_standard_types():
    database = sqlite3.connect(part := next(bag("SQLITE3").glob("*.db3")))
    database.execute("DROP TABLE message_definitions")
    database.execute("UPDATE topics SET type = 'mine/msg/Speed' WHERE name = '/speed'")
    database.commit()
    database.close()
    np.testing.assert_array_equal(strode.open(part)["/field"].cells()[FIELDS], VALUES)
    with pytest.raises(strode.StrodeError, match="does not define mine/msg/Speed"):
        strode.open(part)["/speed"]


@pytest.mark.parametrize("options", [{}, {"use_chunking": False}, {"use_statistics": False}])
def test_a_bare_mcap_of_json(options):
    stream = strode.open(mcap("RUN.MCAP", **options))["/field"]
    assert stream.hints["stamps"] == "timestamp" and not stream.notes
    np.testing.assert_array_equal(stream.cells()[FIELDS], VALUES)
    np.testing.assert_array_equal(stream.cells()["timestamp"], STAMPS)


@pytest.mark.parametrize(
    "options", [{"chunk_size": 3000}, {"use_chunking": False}, {"compression": CompressionType.NONE}]
)
def test_a_cut_mcap_of_ros_1_messages(options):
    cut(path := mcap("run.mcap", "ros1", **options))
    stream = strode.open(path)["/field"]
    assert 200 < stream.rows < 500 and stream.notes == (CUT_SHORT,)
    np.testing.assert_array_equal(stream.cells()[[*"xyz"]], VALUES[: stream.rows])


def test_another_encoding_is_named():
    with pytest.raises(strode.StrodeError, match="are in protobuf"):
        strode.open(mcap("run.mcap", "protobuf")).only()
