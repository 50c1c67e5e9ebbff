"""`strode.open` reads only what is asked for."""

import tracemalloc

import devices
import numpy as np
import pandas as pd
import pytest
from logs import logged

import strode


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_a_stream_gives_the_rows_and_columns_that_are_asked_for(tmp_path, ending):
    table = logged(range(1000))
    getattr(table, f"to_{ending}")(tmp_path / f"log.{ending}", index=False)
    session = strode.open(tmp_path / f"log.{ending}")
    stream = session.only()
    assert [*session] == [""] and (stream.rows, stream.columns) == (1000, tuple(table.columns))
    for start, stop in [(0, None), (10, 20), (-3, None), (990, 5000), (30, 20)]:
        found, expected = stream.read(start, stop, ["z", "time"]), table.iloc[start:stop][["z", "time"]]
        pd.testing.assert_frame_equal(found, expected)
    with pytest.raises(strode.StrodeError, match="no column 'w'"):
        stream.read(0, 1, ["w"])


def test_a_few_rows_of_a_long_file_take_little_memory(tmp_path):
    values = np.arange(2_000_000.0).reshape(-1, 2)
    np.save(tmp_path / "long.npy", values)
    np.save(tmp_path / "short.npy", values[:10])
    strode.open(tmp_path / "short.npy").only().read()
    tracemalloc.start()
    rows = strode.open(tmp_path / "long.npy").only().read(700_000, 700_002)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert rows.to_numpy().tolist() == values[700_000:700_002].tolist()
    assert peak < values.nbytes / 10


def test_each_stream_of_a_device_file_is_found_by_name_and_can_be_retimed(tmp_path):
    topics = {"gyro": (20_000 * devices.TICKS.astype(int), devices.VALUES), "baro": (range(1, 51), devices.VALUES[:50])}
    session = strode.open(devices.ulog(tmp_path / "flight.ulg", topics))
    assert {name: stream.rows for name, stream in session.items()} == {"gyro": 500, "baro": 50}
    np.testing.assert_allclose(session["gyro"].read(7, 9, ["v[1]"])["v[1]"], devices.VALUES[7:9, 1], rtol=1e-6)
    assert strode.retime(session["gyro"], effort=0).lost_est.sum() == 3
    with pytest.raises(strode.StrodeError, match="choose one with --stream"):
        session.only()


def test_a_session_opens_a_stream_once_and_only_when_it_is_asked_for():
    opened = []
    session = strode.Session({name: lambda name=name: opened.append(name) or name for name in "ab"})
    assert [*session] == ["a", "b"] and "a" in session and len(session) == 2 and not opened
    assert session["b"] == session["b"] == "b" and opened == ["b"]
