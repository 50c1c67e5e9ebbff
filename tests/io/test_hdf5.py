from datetime import UTC, datetime, timedelta
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np
import pandas as pd
import pynwb
import pytest
from insertions import any_numbers, inserted, some_ticks

import strode
from strode.io.formats.hdf5_writer import Hdf5Writer

TICKS = np.r_[0:40, 43:103]
VALUES = np.c_[2.0 * TICKS, -4.0 * TICKS]
WHOLE = np.c_[2.0 * np.arange(103), -4.0 * np.arange(103)]
STORAGES = [
    {},
    {"chunks": True, "compression": "gzip", "compression_opts": 7, "shuffle": True, "fletcher32": True},
    {"maxshape": (None, None), "compression": "lzf", "fillvalue": 9},
    dict(hdf5plugin.Blosc("zstd")),
]
START = datetime(2024, 5, 1, tzinfo=UTC)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rewritten(ticks, source="in.h5", output="out.h5", **options):
    """`ticks` are for every stream, or by name."""
    session = strode.open(source)
    ticks = ticks if isinstance(ticks, dict) else dict.fromkeys(session, ticks)
    repaired = {name: inserted(session[name], places, **options) for name, places in ticks.items()}
    return Hdf5Writer().rewrite(Path(source), repaired, Path(output))


def storage(dataset):
    settings = dataset.id.get_create_plist()
    filters = [settings.get_filter(place) for place in range(settings.get_nfilters())]
    return dataset.id.get_type(), dataset.chunks, dataset.fillvalue, filters


@pytest.mark.parametrize(("seed", "dtype"), [*enumerate(["f4", ">f8", "i8", "u8", ">i2", "u1", "f2", "i4"])])
def test_a_sound_file_comes_back_equal_and_a_lossy_one_keeps_every_real_cell(seed, dtype):
    rng = np.random.default_rng(seed)
    ticks, axis = some_ticks(rng, rng.integers(100, 300)), int(rng.integers(2))
    values = any_numbers(rng, (len(ticks), 3), dtype)
    with h5py.File("in.h5", "w", userblock_size=512, libver=["earliest", "latest"][seed % 2]) as file:
        group = file.create_group("eeg", track_order=True)
        group["time"] = ticks / 50
        data = group.create_dataset("data", data=np.moveaxis(values, 0, axis), **STORAGES[seed % 4])
        group["event"], group["gains"] = [f"é{tick}" for tick in ticks], np.ones(3)
        group["time"].make_scale("time")
        data.dims[axis].attach_scale(group["time"])
        data.attrs.update(unit="µV", none=h5py.Empty("f4"), fixed=np.bytes_("ab"), pair=np.array([1, 2], ">u2"))
        file["soft"], file["z/hard"], file["z/all"] = h5py.SoftLink("/eeg/data"), data, [data.ref, group.ref]
        file.attrs["main"] = data.ref
    assert [*strode.open("in.h5")] == ["eeg/data"]
    rewritten(ticks)
    with h5py.File("in.h5") as given, h5py.File("out.h5") as got:
        data = got["eeg/data"]
        assert np.moveaxis(data[()], axis, 0)[ticks].tobytes() == values.tobytes()
        np.testing.assert_allclose(data.dims[axis][0], np.arange(ticks[-1] + 1) / 50)
        events = got["eeg/event"].asstr()[()]
        assert [*events[ticks]] == [f"é{tick}" for tick in ticks] == [*filter(None, events)]
        assert storage(data) == storage(given["eeg/data"]) and list(got["eeg"]) == list(given["eeg"])
        for name in ("unit", "none", "fixed", "pair"):
            assert repr(data.attrs[name]) == repr(given["eeg/data"].attrs[name])
        assert np.diff(data.attrs["strode_BAD_loss"]).sum() == ticks[-1] + 1 - len(ticks)
        assert data == got["z/hard"] == got[got.attrs["main"]] == got[got["z/all"][0]]
        assert data == got[got["eeg/time"].attrs["REFERENCE_LIST"][0][0]]
        assert got.get("soft", getlink=True).path == "/eeg/data" and got.userblock_size == 512
    rewritten({}, output="same.h5")
    assert Path("same.h5").read_bytes() == Path("in.h5").read_bytes()


def test_links_are_followed_and_a_broken_one_is_named():
    with h5py.File("raw.h5", "w") as file:
        file["take/data"] = VALUES
    with h5py.File("in.h5", "w") as file:
        file["gone"], file["loop"] = h5py.ExternalLink("absent.h5", "/x"), h5py.SoftLink("/loop")
    with pytest.raises(strode.StrodeError, match=r"gone -> absent\.h5.*lead nowhere"):
        strode.open("in.h5")
    with h5py.File("in.h5", "a") as file:
        file["eeg/data"], file["eeg/up"] = h5py.ExternalLink("raw.h5", "/take/data"), h5py.SoftLink("/")
        file["store/t"], file["eeg/time"] = TICKS / 50, h5py.SoftLink("/store/t")
    stream = strode.open("in.h5").only()
    assert stream.columns == ("data1", "data2", "time") and "loop -> /loop" in stream.notes[0]
    raw = Path("raw.h5").read_bytes()
    rewritten({"eeg/data": TICKS})
    with h5py.File("out.h5") as got:
        np.testing.assert_array_equal(got["eeg/data"], WHOLE)
        assert len(got["eeg/time"]) == 103 and Path("raw.h5").read_bytes() == raw


def test_values_that_are_stored_outside_the_file_are_never_written_to():
    with h5py.File("in.h5", "w") as file:
        file.create_dataset("data", data=VALUES, external="raw.bin")
    rewritten(TICKS)
    assert Path("raw.bin").read_bytes() == VALUES.tobytes()
    np.testing.assert_array_equal(strode.open("out.h5").only().cells(), WHOLE)


def test_a_fill_value_is_an_empty_cell_and_packed_numbers_are_scaled():
    with h5py.File("in.h5", "w") as file:
        file["data"] = np.where(TICKS[:, None] == 5, -999, VALUES).astype("i2")
        file["data"].attrs.update(_FillValue=np.int16(-999), scale_factor=0.5, add_offset=7, units="K")
    stream = strode.open("in.h5").only()
    np.testing.assert_array_equal(stream.read(4, 6), [[11, -1], [np.nan, np.nan]])
    assert stream.header.channels["data1"] == {"unit": "K"}
    assert "hold 0" not in " ".join(rewritten(TICKS, empty=["data2"]))
    with h5py.File("out.h5") as got:
        assert got["data"][[5, 41]].tolist() == [[-999, -999], [82, -999]]


def test_many_marks_fit_and_those_of_an_earlier_repair_move_with_their_rows():
    with h5py.File("in.h5", "w") as file:
        file["data"] = np.ones((5000, 2), "i2")
    assert "hold 0" in rewritten(2 * np.arange(5000), block_rows=4000, empty=["data1"])[-1]
    rewritten(np.r_[0, 3:10001], "out.h5", "again.h5", block_rows=4000)
    with h5py.File("again.h5") as got:
        assert len(got["data"].attrs["strode_BAD_loss"]) == 5000
        assert got["data"].attrs["strode_BAD_loss"][:3].tolist() == [[1, 3], [3, 4], [5, 6]]


@pytest.mark.parametrize("fault", ["share 'time'", "regions", "lossy"])
def test_what_cannot_stay_right_is_refused_before_writing(fault):
    with h5py.File("in.h5", "w") as file:
        file["time"] = TICKS / 50
        data = file.create_dataset("a", data=VALUES, scaleoffset=1 if fault == "lossy" else None)
        file.update({"b": VALUES} if "share" in fault else {})
        file.attrs.update({"trial": data.regionref[50:60]} if fault == "regions" else {})
    with pytest.raises(strode.StrodeError, match=fault):
        rewritten({"a": TICKS})
    assert not Path("out.h5").exists()


def test_streams_that_share_their_times_grow_together_and_other_rows_are_named():
    with h5py.File("in.h5", "w") as file:
        file.update(time=TICKS / 50, a=VALUES, b=VALUES, frames=np.zeros((100, 2, 2)))
    assert "'frames' had a row for each" in rewritten(TICKS)[0]
    assert [stream.rows for stream in strode.open("out.h5").values()] == [103, 103]


@pytest.mark.parametrize("form", ["fixed", "table"])
@pytest.mark.parametrize("zone", ["Europe/Berlin", "UTC", "+05:30", None])
def test_a_frame_keeps_its_index_zone_and_types(form, zone):
    times = pd.date_range("2024-03-31 00:59", periods=103, freq="s", tz=zone, name="when", unit="us")
    whole = pd.DataFrame({"z": WHOLE[:, 0], "n": 3 * np.arange(103), "a": WHOLE[:, 1], "seen": times}, times)
    whole = whole.assign(ok=True, **({"who": "full"} if form == "table" else {}))
    whole.iloc[TICKS].to_hdf("in.h5", key="log", format=form, complib="blosc", complevel=5)
    stream = strode.open("in.h5").only()
    assert stream.columns == ("z", "n", "a", "seen", "ok", "when") and stream.index == "when"
    assert stream.cells().when.tolist() == times[TICKS].tolist() and str(stream.cells().when.dt.tz) == str(times.tz)
    rewritten(TICKS)
    pd.testing.assert_frame_equal(pd.read_hdf("out.h5"), whole, check_freq=False)
    if form == "table":
        assert len(pd.read_hdf("out.h5", where="index >= times[41]")) == 62


@pytest.mark.parametrize("form", ["fixed", "table"])
def test_row_numbers_count_on_and_a_series_is_a_stream(form):
    pd.Series(VALUES[:, 0], name="x").to_hdf("in.h5", key="log", format=form)
    assert strode.open("in.h5").only().columns == ("x",)
    rewritten(TICKS)
    pd.testing.assert_series_equal(pd.read_hdf("out.h5"), pd.Series(WHOLE[:, 0], name="x"))


def test_nwb_is_read_in_its_units_and_written_back_valid():
    recording = pynwb.NWBFile("a session", "id", START)
    eeg = pynwb.TimeSeries(
        name="eeg", data=VALUES.astype("i2"), unit="volts", conversion=0.5, offset=1.0, starting_time=2.0, rate=50.0
    )
    speed = pynwb.TimeSeries(name="speed", data=VALUES[:, 0], unit="m/s", timestamps=TICKS / 50)
    others = [pynwb.TimeSeries(name=name, data=VALUES, unit="m", timestamps=speed) for name in ("place", "aside")]
    wide = pynwb.TimeSeries(name="wide", data=np.ones((3, 9)), unit="m", timestamps=[0.0, 1, 3], continuity="step")
    for series in (eeg, speed, wide, *others):
        recording.add_acquisition(series)
    recording.add_epoch(0.5, 1.2, timeseries=[speed, others[1]])
    with pynwb.NWBHDF5IO("in.nwb", "w") as file:
        file.write(recording)
    streams = {name.split("/")[1]: (stream.rows, stream.steady) for name, stream in strode.open("in.nwb").items()}
    assert len(streams) == 5 and streams["wide"] == (3, False) and streams["speed"] == (100, True)
    stream = strode.open("in.nwb", stream="eeg").only()
    assert (stream.rate, stream.header.start) == (50, START + timedelta(seconds=2))
    np.testing.assert_array_equal(stream.read(), VALUES / 2 + 1)
    assert stream.header.channels["data1"] == {"unit": "volts"}
    rewritten({f"acquisition/{name}/data": TICKS for name in ("eeg", "speed", "place")}, "in.nwb", "out.nwb")
    assert pynwb.validate(path="out.nwb") == []
    with pynwb.NWBHDF5IO("out.nwb") as file:
        got = file.read()
        np.testing.assert_array_equal(got.acquisition["eeg"].data, WHOLE)
        lengths = {name: len(got.acquisition[name].timestamps) for name in ("speed", "place", "aside")}
        assert lengths == {"speed": 103, "place": 103, "aside": 100}
        repaired, untouched = got.epochs["timeseries"][0]
        np.testing.assert_allclose(repaired.timestamps, np.arange(25, 60) / 50)
        np.testing.assert_allclose(untouched.timestamps, np.r_[25:40, 43:60] / 50)
