"""BrainVision, EEGLAB, EyeLink, WFDB, NetCDF and C3D; their companion files; formats that are not read."""

import struct
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import c3d
import h5py
import netCDF4
import numpy as np
import pandas as pd
import pytest
import scipy.io
import wfdb
from command import strode as command
from devices import ulog
from recordings import tones, without

import strode
from strode.inputs import files_in
from strode.io.reader import CUT_SHORT

VALUES = tones(np.arange(400))
CODES = (VALUES * 100).round().astype("<i2")


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(path, name=None):
    return strode.open(path, stream=name).only()


def marks(stream, name):
    cells = stream.cells()[name]
    return cells[cells != ""].to_dict()


def units(stream):
    return [channel["unit"] for channel in stream.header.channels.values()]


def shorten(path, length):
    Path(path).write_bytes(Path(path).read_bytes()[:length])


def brainvision(markers="", data="rec.eeg", orientation="MULTIPLEXED"):
    Path("rec.vhdr").write_text(
        "Brain Vision Data Exchange Header File Version 1.0\n[Common Infos]\nCodepage=UTF-8\n"
        f"DataFile={data}\nMarkerFile=rec.vmrk\nDataFormat=BINARY\nDataOrientation={orientation}\nDataPoints=400\n"
        "NumberOfChannels=3\nSamplingInterval=4000\n[Binary Infos]\nBinaryFormat=INT_16\n"
        "[Channel Infos]\nCh1=Cz,,0.5,µV\nCh2=GSR,,2,µS\nCh3=Belt,,1,ARU\n",
        "utf-8",
    )
    Path("rec.vmrk").write_text(
        f"Brain Vision Data Exchange Marker File, Version 1.0\n[Common Infos]\nDataFile={data}\n[Marker Infos]\n"
        f"Mk1=New Segment,,1,1,0,20240305101500250000\nMk2=Stimulus,S  1,51,1,0\n{markers}"
    )
    Path(data).write_bytes((CODES if orientation == "MULTIPLEXED" else CODES.T).tobytes())
    return "rec.vhdr"


@pytest.mark.parametrize("orientation", ["MULTIPLEXED", "VECTORIZED"])
def test_brainvision_gives_units_date_and_markers(orientation):
    stream = read(brainvision(orientation=orientation))
    np.testing.assert_allclose(stream.read(7, 90).iloc[:, :3], CODES[7:90] * [0.5e-6, 2e-6, 1], rtol=1e-6)
    assert (stream.rate, units(stream), stream.notes) == (250, ["V", "S", "ARU"], ())
    assert stream.header.start == datetime(2024, 3, 5, 10, 15, 0, 250_000, UTC)
    assert marks(stream, "annotations") == {50: "Stimulus/S  1"}


def test_a_new_segment_dates_the_rows_after_a_pause():
    stream = read(brainvision("Mk3=New Segment,,201,1,0,20240305101510250000\n"))
    np.testing.assert_allclose(stream.read()[stream.hints["stamps"]][198:202], [0.792, 0.796, 10, 10.004])


def test_cut_brainvision_is_read_unless_its_channels_follow_each_other():
    path = brainvision()
    shorten("rec.eeg", 6 * 300 + 2)
    assert (read(path).rows, read(path).notes) == (300, (CUT_SHORT,))
    brainvision(orientation="VECTORIZED")
    shorten("rec.eeg", 6 * 300)
    with pytest.raises(strode.StrodeError, match="cut short"):
        read(path)


def eeglab(inside=False, trials=1):
    events = np.array(
        [("go", 51.0, np.zeros(0)), ("rest", 101.0, 25.0)], [("type", "O"), ("latency", "O"), ("duration", "O")]
    )
    channels = np.array([(name,) for name in ("Fz", "Cz", "Pz")], [("labels", "O")])
    fields = {"srate": 250.0, "nbchan": 3, "pnts": 400, "trials": trials, "event": events, "chanlocs": channels}
    scipy.io.savemat("rec.set", {"EEG": {**fields, "data": VALUES.T if inside else "rec.fdt"}}, appendmat=False)
    if not inside:
        VALUES.astype("<f4").tofile("rec.fdt")
    return "rec.set"


@pytest.mark.parametrize("inside", [False, True])
def test_eeglab_gives_volts_and_events(inside):
    stream = read(eeglab(inside))
    np.testing.assert_allclose(stream.read()[["Fz", "Cz", "Pz"]], VALUES * 1e-6, rtol=1e-6)
    assert (stream.rate, units(stream), stream.notes) == (250, ["V"] * 3, ())
    np.testing.assert_allclose(stream.annotations["annotations"][["start", "stop"]], [[50, 50], [100, 125]])


def test_cut_eeglab_is_read_and_epochs_are_refused():
    path = eeglab()
    shorten("rec.fdt", 12 * 300 + 5)
    np.testing.assert_allclose(read(path).read().Pz, VALUES[:300, 2] * 1e-6, rtol=1e-6)
    assert read(path).notes == (CUT_SHORT,)
    with pytest.raises(strode.StrodeError, match="epochs"):
        read(eeglab(trials=2))


def gaze_lines(times, eyes=1, extra=""):
    cells = (f"\t{500 + 9 * x:7.1f}\t{400 + 9 * y:7.1f}\t{900 + 9 * z:7.1f}" for x, y, z in VALUES)
    return "".join(
        f"{time}{row * eyes}{extra}\t{'.' * (1 + 2 * eyes)}\n" for time, row in zip(times, cells, strict=False)
    )


def gaze_block(times, eyes="LEFT", rate=500, more="", extra=""):
    lines = f"START\t{times[0]} \t{eyes}\tSAMPLES\tEVENTS\nSAMPLES\tGAZE\t{eyes}\tRATE\t{rate}.00\tTRACKING\tCR{more}\n"
    return lines + gaze_lines(times, len(eyes.split()), extra) + f"END\t{times[-1]} \tSAMPLES\tEVENTS\n"


def test_a_pause_between_eyelink_blocks_is_no_loss():
    first, second = 1000 + 2 * without(300, 100), 9001 + 2 * np.arange(300)
    header = "** CONVERTED FROM a.edf\n** DATE: Wed Jul  5 13:13:12 2023\n"
    messages = "MSG\t1020 TRIALID 1\nEFIX L 1000\t1010\t12\t 1.0\t 2.0\t 3\nMSG\t9027 6 shown\n"
    Path("eye.ASC").write_text(header + gaze_block(first) + messages + gaze_block(second))
    stream = read("eye.ASC")
    assert marks(stream, "messages") == {10: "TRIALID 1", 309: "shown"} and not stream.notes
    assert stream.header.start == datetime(2023, 7, 5, 13, 13, 12)
    np.testing.assert_allclose(stream.read().y_left[:299], 400 + 9 * VALUES[:299, 1], atol=0.051)
    [result] = strode.check("eye.ASC")
    assert (result.lost, len(result.timing.events)) == (1, 1) and result.to_dict()["rate"] == pytest.approx(500)


def test_eyelink_blocks_of_other_eyes_or_rates_are_other_streams():
    remote = "\t127.0\t...\t 5000.0\t 4000.0\t  600.5"
    fast = gaze_block(5000 + np.arange(100) // 2, "LEFT\tRIGHT", 2000)
    Path("eye.asc").write_text(gaze_block(range(0, 200, 2), "RIGHT", more="\tHTARGET\tINPUT", extra=remote) + fast)
    one, both = (read("eye.asc", name).read() for name in ("right 500Hz", "left+right 2000Hz"))
    assert one.iloc[0, 4:].to_dict() == {"input": 127, "target_x": 5000, "target_y": 4000, "target_distance": 600.5}
    np.testing.assert_array_equal(both.time, 5000 + np.arange(100) / 2)


def test_eyelink_samples_with_no_header_a_blink_and_a_cut_line():
    blink = "1200\t   .\t   .\t    0.0\t   .\t   .\t    0.0\t.....\n"
    Path("eye.asc").write_text(gaze_lines(range(1000, 1200, 2), eyes=2) + blink + "1202\t  500.1\t  400.2\t  9")
    stream = read("eye.asc")
    assert stream.columns == ("time", "x_left", "y_left", "pupil_left", "x_right", "y_right", "pupil_right")
    np.testing.assert_array_equal(stream.read(-1).iloc[0], [1200, np.nan, np.nan, 0, np.nan, np.nan, 0])
    assert stream.notes == (CUT_SHORT,)


def test_other_text_may_end_in_asc():
    pd.DataFrame(VALUES, columns=[*"abc"]).to_csv("table.asc", sep="\t", index=False)
    assert read("table.asc").columns == tuple("abc")


def record(name="rec", packing="16"):
    scale = {"fmt": [packing] * 3, "adc_gain": [100.0] * 3, "baseline": [10] * 3}
    dated = datetime(2024, 3, 5, 10, 15)
    wfdb.wrsamp(name, 250, ["mV", "mV", "mmHg"], ["I", "II", "ABP"], d_signal=CODES, base_datetime=dated, **scale)
    wfdb.wrann(name, "atr", np.array([50, 120]), ["N", "+"], aux_note=["", "(AFIB"])
    return f"{name}.hea"


@pytest.mark.parametrize("packing", ["16", "212", "516"])
def test_wfdb_gives_physical_units_its_date_and_annotations(packing):
    stream = read(record(packing=packing))
    np.testing.assert_allclose(stream.read(33, 111).iloc[:, :3], (CODES[33:111] - 10) / 100)
    assert (stream.rate, units(stream), stream.header.start) == (
        250,
        ["mV", "mV", "mmHg"],
        datetime(2024, 3, 5, 10, 15),
    )
    assert marks(stream, "atr") == {50: "N", 120: "+ (AFIB"} and not stream.notes


@pytest.mark.parametrize(("packing", "length"), [("16", 6 * 301 + 3), ("212", 1355)])
def test_cut_wfdb_gives_its_whole_frames(packing, length):
    path = record(packing=packing)
    shorten("rec.dat", length)
    np.testing.assert_allclose(read(path).read().iloc[:, :3], (CODES[:301] - 10) / 100)
    assert read(path).notes == (CUT_SHORT,)


@pytest.mark.parametrize("length", ["", " 400"])
def test_wfdb_signals_of_two_rates(length):
    Path("two.hea").write_text(f"two 2 50{length}\ntwo.dat 16x2 1/mV 16 0 0 0 0 ECG\ntwo.dat 16 1/K 16 0 0 0 0 T\n")
    CODES.tofile("two.dat")
    np.testing.assert_array_equal(read("two.hea", "100Hz").read(5, 700).ECG, CODES[:, :2].ravel()[5:700])
    np.testing.assert_array_equal(read("two.hea", "50Hz").read()["T"], CODES[:, 2])


def test_wfdb_differences_are_summed_from_the_start():
    Path("d.hea").write_text("d 1 50 100\nd.dat 8 1/mV 8 0 7 0 0 ECG\n")
    np.ones(100, np.int8).tofile("d.dat")
    np.testing.assert_array_equal(read("d.hea").read(50, 53).ECG, [58, 59, 60])


def test_wfdb_segments_are_one_record():
    record("a"), record("b")
    Path("all.hea").write_text("all/2 3 250 800\na 400\nb 400\n")
    np.testing.assert_allclose(read("all.hea").read(390, 410), (np.r_[CODES[390:], CODES[:10]] - 10) / 100)
    assert files_in(Path()) == [Path("all.hea")]


def netcdf(kind="NETCDF4", unit="minutes since 2024-03-05 10:00:00 0:00", calendar="standard", length=None):
    with netCDF4.Dataset("met.nc", "w", format=kind) as file:
        file.createDimension("time", length)
        file.createDimension("level", 2)
        time = file.createVariable("time", "f8", "time")
        time.setncatts({"units": unit, "calendar": calendar})
        time[:] = without(402, 100, 200)
        air = file.createVariable("air", "i2", "time", fill_value=-999)
        air.setncatts({"units": "K", "scale_factor": 0.01, "add_offset": 280.0})
        air[:] = np.ma.masked_where(np.arange(400) == 9, 280 + CODES[:, 0] / 100)
        file.createVariable("wind", "f8", ("time", "level"))[:399] = VALUES[:399, 1:]
    return "met.nc"


@pytest.mark.parametrize("kind", ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF4"])
def test_netcdf_gives_dates_scales_and_fill_values(kind):
    stream = read(netcdf(kind))
    assert stream.columns == ("air", "wind.0", "wind.1", "time") and not stream.notes
    assert stream.header.start == datetime(2024, 3, 5, 10) and stream.header.channels["air"]["unit"] == "K"
    rows = stream.read()
    assert rows.time[100] == datetime(2024, 3, 5, 11, 41) and rows.iloc[-1].isna().sum() == 2
    np.testing.assert_allclose(rows.air[8:11], [280 + CODES[8, 0] / 100, np.nan, 280 + CODES[10, 0] / 100])
    np.testing.assert_array_equal(rows[["wind.0", "wind.1"]][:399], VALUES[:399, 1:])


@pytest.mark.parametrize("calendar", ["standard", "360_day"])
def test_losses_in_netcdf_under_any_calendar(calendar):
    [result] = strode.check(netcdf(unit="hours since 2000-01-01", calendar=calendar))
    assert result.lost == 2 and result.to_dict()["rate"] == pytest.approx(1 / 3600)


@pytest.mark.parametrize("longest_padded", [0, 10**6])
def test_cut_netcdf_3_is_not_filled_with_zeros(longest_padded, monkeypatch):
    monkeypatch.setattr("strode.io.formats.netcdf.LONGEST_PADDED", longest_padded)
    path = netcdf("NETCDF3_CLASSIC")
    shorten(path, -(28 * 99 + 5))
    assert (read(path).rows, read(path).notes) == (300, (CUT_SHORT,))


def test_netcdf_3_that_is_nearly_all_header():
    with scipy.io.netcdf_file("short.nc", "w") as file:
        for number in range(600):
            setattr(file, f"k{number}", "x" * 9)
        file.createDimension("time", 5)
        file.createVariable("a", "d", ("time",))[:] = VALUES[:5, 0]
    assert ([*read("short.nc").read().a], read("short.nc").notes) == ([*VALUES[:5, 0]], ())


def test_each_netcdf_group_is_a_stream():
    with netCDF4.Dataset(netcdf(), "a") as file:
        group = file.createGroup("mast")
        group.createDimension("sample", None)
        group.createVariable("load", "f8", "sample")[:] = VALUES[:, 0]
    assert [*strode.open("met.nc")] == ["time", "mast/sample"]
    np.testing.assert_array_equal(read("met.nc", "mast/sample").read().load, VALUES[:, 0])


def trial(unseen_at_first=0):
    writer = c3d.Writer(point_rate=100, analog_rate=200, point_units="mm")
    for frame in range(200):
        points = np.c_[VALUES[[frame, 200 + frame]], np.zeros((2, 2))].astype(np.float32)
        points[:, 3] = -1 * np.array([frame < unseen_at_first, frame < unseen_at_first or frame == 20])
        frames = np.empty((1, 2), object)
        frames[0, 0], frames[0, 1] = points, VALUES[2 * frame : 2 * frame + 2].T
        writer.add_frames(frames)
    writer.set_point_labels(["HEEL", "TOE"])
    writer.set_analog_labels(["Fx", "Fy", "Fz"])
    events = writer.add_group(30, "EVENT", "")
    events.add_param("TIMES", bytes_per_element=4, dimensions=[2, 1], bytes=struct.pack("<2f", 0, 0.5))
    for name, text in (("CONTEXTS", b"Left"), ("LABELS", b"Foot Off")):
        events.add_param(name, bytes_per_element=-1, dimensions=[len(text), 1], bytes=text)
    with Path("walk.C3D").open("wb") as file:
        writer.write(file)
    return "walk.C3D"


def test_c3d_gives_points_analog_and_events():
    points, analog = (read(trial(), name) for name in ("points", "analog"))
    assert (points.rate, analog.rate, units(points), points.notes) == (100, 200, ["mm"] * 6, ())
    toe = np.where(np.arange(200) == 20, np.nan, VALUES[200:, 2])
    np.testing.assert_allclose(points.read()[["HEEL.x", "TOE.z"]].T, [VALUES[:200, 0], toe], rtol=1e-6)
    np.testing.assert_allclose(analog.read()[["Fx", "Fy", "Fz"]], VALUES, rtol=1e-6)
    assert (marks(points, "events"), marks(analog, "events")) == ({50: "Left Foot Off"}, {100: "Left Foot Off"})


def test_c3d_frames_before_the_subject_is_in_view_are_no_loss_and_shift_no_time():
    [result] = strode.check(path := trial(unseen_at_first=10), stream="points")
    assert result.verdict != "faulty" and result.timing.time_est[0] == pytest.approx(0.1)
    assert marks(read(path, "points"), "events") == {40: "Left Foot Off"}


def test_c3d_whose_analog_rate_is_no_exact_multiple():
    content = Path(path := trial()).read_bytes()
    for old, new in ((100, 59.94), (200, 119.88001)):
        content = content.replace(struct.pack("<f", old), struct.pack("<f", new))
    Path(path).write_bytes(content)
    assert (read(path, "analog").rate, read(path, "analog").rows) == (119.88, 400)


def test_cut_c3d_gives_its_whole_frames():
    shorten(path := trial(), -3000)
    stream = read(path, "analog")
    assert 200 < stream.rows < 400 and stream.notes == (CUT_SHORT,)
    np.testing.assert_allclose(stream.read().Fz, VALUES[: stream.rows, 2], rtol=1e-6)


def test_matlab_7_3_keeps_the_order_of_variables_and_fields():
    names = [*"zebraCow"]
    with h5py.File("in.mat", "w", userblock_size=512, track_order=True) as file:
        fields = np.empty(len(names), h5py.vlen_dtype("S1"))
        for place, name in enumerate(names):
            file[name] = VALUES[:, :1]
            file[f"s/{name}"] = VALUES[:300, :1]
            fields[place] = np.array([name], "S1")
        file["s"].attrs["MATLAB_fields"] = fields
    with Path("in.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    assert [[*stream.columns] for stream in strode.open("in.mat").values()] == [names, names]


def test_a_cut_ulog_has_a_note():
    path = ulog(Path("in.ulg"), {"gyro": (range(1000, 401_000, 1000), VALUES)})
    assert read(path).notes == ()
    shorten(path, -7)
    assert (read(path).rows, read(path).notes) == (399, (CUT_SHORT,))


@pytest.mark.parametrize("write", [brainvision, eeglab, record])
def test_endings_in_upper_case(write):
    expected = read(name := write()).cells()
    for path in [*Path().iterdir()]:
        path.rename(path.with_suffix(path.suffix.upper()))
    [found] = files_in(Path())
    assert found.name.lower() == name
    pd.testing.assert_frame_equal(read(found).cells(), expected)


def test_renamed_brainvision_files_find_each_other():
    expected = read(brainvision()).cells()
    for path in [*Path().iterdir()]:
        path.rename(path.with_stem("renamed"))
    pd.testing.assert_frame_equal(read("renamed.vhdr").cells(), expected)


@pytest.mark.parametrize(("write", "lost"), [(brainvision, "rec.eeg"), (eeglab, "rec.fdt"), (record, "rec.dat")])
def test_a_companion_points_to_its_header_and_is_named_when_missing(write, lost):
    header = write()
    with pytest.raises(strode.StrodeError, match=f"give its .*{Path(header).suffix}"):
        read(lost)
    Path(lost).unlink()
    with pytest.raises(strode.StrodeError, match=f"needs its samples, {lost}"):
        read(header)


def test_companions_in_a_folder_are_no_recordings():
    import mne

    headers = [brainvision(data="samples.dat"), eeglab(), record("ecg"), "eye.asc", "logger.dat", "long_raw.fif"]
    Path("eye.edf").write_bytes(b"SR_RESEARCH_COMBFILE\n")
    for name in ("eye.asc", "logger.dat", "sub-01_task-a_events.tsv", "participants.tsv", "dataset_description.json"):
        Path(name).touch()
    raw = mne.io.RawArray(np.ones((10, 60_000)), mne.create_info(10, 1000), verbose="error")
    assert len(raw.save("long_raw.fif", split_size="2MB", verbose="error")) > 2
    assert files_in(Path()) == sorted(map(Path, headers))


def test_no_output_replaces_a_companion():
    Path(brainvision(data="samples.csv")).rename("sub-01_eeg.vhdr")
    Path("sub-01_events.tsv").write_text("onset\n1\n")
    for flag, name in (("--events", "sub-01_events.tsv"), ("--events", "samples.csv"), ("--save-model", "rec.vmrk")):
        before = Path(name).read_bytes()
        result = command("retime", "sub-01_eeg.vhdr", "-o", "out.csv", flag, name)
        assert "never overwritten" in result.stderr and Path(name).read_bytes() == before


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("run.TDMS", b"TDSm\x0e\0\0\0", "LabVIEW TDMS file.*npTDMS"),
        ("eye.edf", b"SR_RESEARCH_COMBFILE\n", "EyeLink binary file.*edf2asc"),
        ("wind.cdf", b"\xcd\xf3\x00\x01\0\0", "NASA CDF"),
        ("eye.asc", b"MSG\t100 start\n", "holds no samples"),
        *((f"bad.{ending}", b"\x01junk" * 200, "damaged") for ending in ("bag", "mcap", "db3", "vhdr", "set", "hea")),
        *((f"bad.{ending}", b"\x01junk" * 200, "damaged") for ending in ("nc", "c3d")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_is_named(name, content, words):
    Path(name).write_bytes(content)
    with pytest.raises(strode.StrodeError, match=words):
        read(name)


def test_text_under_a_binary_formats_ending_is_read():
    pd.DataFrame(VALUES, columns=[*"abc"]).to_csv("logger.xls", sep="\t", index=False)
    assert read("logger.xls").rows == 400


def test_a_format_that_is_only_read_is_named():
    result = command("resample", brainvision(), "-o", "out.vhdr")
    assert "BrainVision files are only read; end its name in" in result.stderr


def test_a_missing_library_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "wfdb", None)
    with pytest.raises(strode.StrodeError, match=r"pip install '.\[wfdb\]'"):
        read("rec.hea")


def test_a_plain_table_does_not_look_for_other_packages():
    Path("log.csv").write_text("x\n1\n2\n")
    code = "import strode, strode.io.registry as r; strode.open('log.csv'); print(r._entry_points.cache_info().misses)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "0\n"
