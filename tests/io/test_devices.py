import json
import pickle
import subprocess
import sys
from pathlib import Path

import h5py
import mne
import numpy as np
import pandas as pd
import polars
import pytest
import scipy.io
import soundfile
from devices import NAMES, TICKS, VALUES, edf, pose, ulog, xdf
from recordings import tones, without

import strode
from strode.data import Table
from strode.io.columns import columns_of
from strode.io.reader import ReadOptions
from strode.io.registry import open_session, read_stream


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(path, **options):
    return read_stream(Path(path), ReadOptions(**options))


def names(path):
    return [*open_session(Path(path), ReadOptions())]


def signal(stream):
    return columns_of(stream).choose(None)


@pytest.mark.parametrize(("name", "error"), [("in.edf", 1e-4), ("in.bdf", 1e-6)])
def test_edf_gives_its_rate_channels_and_annotations(name, error):
    stream = read(edf(name, annotations=[(3.0, 1.5, "eyes closed"), (3.0, None, "beep"), (9.5, None, "end")]))
    assert stream.rate == 50 and signal(stream).columns == tuple(NAMES)
    np.testing.assert_allclose(signal(stream).values, VALUES, atol=error)
    assert stream.cells().annotations[stream.cells().annotations != ""].to_dict() == {
        150: "beep; eyes closed",
        475: "end",
    }


def test_an_annotation_that_is_not_utf8_is_kept():
    Path("in.edf").write_bytes(Path(edf("in.edf")).read_bytes().replace(b"eyes", b"\xe4yes"))
    assert read("in.edf").cells().annotations[150] == "?yes closed"


def test_a_flat_stream_beside_another_is_only_unsure():
    results = strode.check(edf("in.edf", others=[("flat", np.ones(100), 10, {})]))
    assert [own.verdict for own in results] == ["faulty", "unsure"]


def test_text_beside_an_array_is_its_markers():
    with h5py.File("in.h5", "w") as file:
        file["data"], file["marker"] = VALUES, np.where(TICKS == 9, b"go", b"")
    assert read("in.h5").cells().marker[9] == "go" and columns_of(read("in.h5")).markers([]) == ("marker",)


def test_a_stored_frame_names_the_columns_that_it_leaves_out():
    pd.DataFrame(VALUES, columns=NAMES).assign(event="go", run=1).set_index("run", append=True).to_hdf("in.h5", key="k")
    assert [*read("in.h5").cells()] == NAMES and "left out 'event'" in read("in.h5").notes[0]


def test_edf_has_a_stream_for_each_rate():
    edf("in.edf", others=[("SpO2", np.sin(np.arange(100.0)), 10, {})])
    with pytest.raises(strode.StrodeError, match="'50Hz', '10Hz'; choose one with --stream"):
        read("in.edf")
    assert read("in.edf", stream="10hz").rows == 100


def test_a_discontinuous_edf_has_the_times_of_its_records():
    content = Path(edf("in.edf", tones(np.arange(500.0)), annotations=[])).read_bytes()
    for second in range(9, 6, -1):
        content = content.replace(f"+{second}\x14\x14\0".encode(), f"+{second + 20}\x14\x14".encode())
    Path("in.edf").write_bytes(content.replace(b"EDF+C", b"EDF+D"))
    (result,) = strode.check("in.edf")
    assert result.events[["row", "kind", "size"]].to_numpy().tolist() == [[350, "loss", 1000]]


@pytest.mark.parametrize("name", ["in.wav", "in.flac"])
def test_audio_gives_its_rate_and_samples(name):
    soundfile.write(name, VALUES / 3, 8000, "PCM_24")
    assert read(name).rate == 8000 and not read(name).notes
    np.testing.assert_allclose(signal(read(name)).values, VALUES / 3, atol=1e-6)


def test_files_that_were_cut_short_say_so():
    soundfile.write("in.wav", VALUES / 3, 8000)
    for path in (Path("in.wav"), Path(edf("in.edf")), xdf(Path("in.xdf"), [("s", 50, TICKS / 50, VALUES, 0)])):
        path.write_bytes(path.read_bytes()[:-700])
        stream = read(path)
        assert 300 < stream.rows <= 500 and len(stream.notes) == 1, path


@pytest.mark.parametrize("ending", ["xdf", "edf", "bdf", "wav", "flac", "mat", "h5", "ulg", "fif", "jsonl"])
@pytest.mark.parametrize("content", [b"", b"a,b\n1,2\n" * 99])
def test_another_kind_of_file_gets_a_clear_error(ending, content):
    Path(f"in.{ending}").write_bytes(content)
    with pytest.raises(strode.StrodeError, match=f"in.{ending}|empty"):
        read(f"in.{ending}")
    with pytest.raises(strode.StrodeError, match="No such file"):
        read(f"absent.{ending}")


def test_xdf_applies_clock_offsets_and_places_markers_by_them():
    stamps = 100 + TICKS / 50 + np.random.default_rng(0).normal(0, 1e-3, 500)
    xdf(Path("in.xdf"), [("EEG", 50, stamps, VALUES, -90), ("cues", 0, [5, 16, 17, 99], ["a", "b", "c", "d"], -5)])
    stream = read("in.xdf")
    np.testing.assert_allclose(stream.cells().time_stamps, stamps - 90, atol=1e-6)
    assert stream.read().cues[50] == "b" and "left out 2 markers" in stream.notes[0]
    assert signal(stream).columns == tuple(NAMES)


def test_a_long_jump_of_an_xdf_clock_is_an_outage_whatever_the_signal_does():
    ticks = np.r_[0:300, 5300:5600]
    xdf(Path("in.xdf"), [("EEG", 55, ticks / 50 + np.sin(ticks) / 999, tones(np.arange(600.0)), 0)])
    (result,) = strode.check("in.xdf")
    assert result.lost == pytest.approx(5000, abs=3) and result.rate == pytest.approx(50, rel=1e-3)


def test_a_stream_with_no_fixed_rate_loses_nothing():
    times = np.random.default_rng(0).exponential(size=200).cumsum()
    (result,) = strode.check(xdf(Path("in.xdf"), [("clicks", 0, times, tones(times), 0)]))
    assert result.verdict == "unsure" and result.lost == 0 and "no steady rate" in result.reason


def test_each_ulog_topic_is_a_stream():
    topics = {"imu": ((TICKS * 20_000).astype(int), VALUES), "baro": (np.arange(9) * 10**6, VALUES[:9])}
    results = {own.stream: own for own in strode.check(ulog(Path("in.ulg"), topics))}
    assert (results["imu"].lost, results["imu"].columns) == (3, ("v[0]", "v[1]", "v[2]"))
    assert results["imu"].rate == pytest.approx(50) and results["baro"].verdict == "sound"


@pytest.mark.parametrize("turned", [False, True])
def test_matlab_arrays_bring_their_times_labels_and_rate(turned):
    eeg = {"data": VALUES.T if turned else VALUES, "t": TICKS / 50, "Fs": 50, "gains": np.ones(3)}
    scipy.io.savemat("in.mat", {"eeg": eeg | {"labels": np.array(NAMES, object)}, "who": "x", "trials": {"n": 2}})
    stream = read("in.mat")
    assert (stream.name, stream.rate, [*stream.cells()]) == ("eeg/data", 50, [*NAMES, "t"])
    np.testing.assert_array_equal(signal(stream).values, VALUES)


def test_hdf5_groups_vectors_and_finds_a_stream_by_any_of_them():
    with h5py.File("in.h5", "w") as file:
        file["time"], file["eeg/data"], file["eeg/gains"] = TICKS, VALUES.astype(">f4"), np.ones(3)
        file["imu/x"], file["imu/y"], file["image"] = VALUES[:, 0], VALUES[:, 1], np.zeros((99, 9, 9))
        file["log"] = np.rec.fromarrays(VALUES[:200].T, names=NAMES)
        file["eeg/data"].attrs["sampling_rate"] = 50
    assert sorted(names("in.h5")) == ["eeg/data", "imu/x+imu/y", "log"]
    assert (read("in.h5", stream="/eeg/data").rate, read("in.h5", stream="y").rate) == (50, None)
    assert [*read("in.h5", stream="y").cells()] == ["x", "y", "time"] and [
        *read("in.h5", stream="log").cells()
    ] == NAMES
    np.testing.assert_allclose(signal(read("in.h5", stream="data")).values, VALUES, atol=1e-6)


@pytest.mark.parametrize("form", ["csv", "table", "fixed", "memory"])
def test_a_pose_point_with_a_low_likelihood_is_unobserved(form):
    frame, path = pose(TICKS, [7, 50]), "in.csv" if form == "csv" else "in.h5"
    frame.to_csv(path) if form in ("csv", "memory") else frame.to_hdf(path, key="df_with_missing", format=form)
    recording = columns_of(strode.Stream(Table.of(frame)) if form == "memory" else read(path)).choose(None)
    assert form == "memory" or recording.columns == ("nose_x", "nose_y", "tail_x", "tail_y")
    assert np.argwhere(np.isnan(recording.values)).tolist() == [[7, 0], [7, 1], [50, 0], [50, 1]]


def test_objects_in_a_stored_frames_names_are_not_loaded():
    pose(TICKS, []).to_hdf("in.h5", key="frame", format="table")
    with h5py.File("in.h5", "a") as file:
        file["frame/table"].attrs["values_block_0_kind"] = np.bytes_(pickle.dumps([Path("x")] * 6, 0))
    with pytest.raises(strode.StrodeError, match="hold the object pathlib"):
        read("in.h5")


def test_json_lines_keep_every_digit_and_flatten_what_is_nested():
    rows = [{"t": 1_700_000_000_123_456_789 + row, "acc": {"x": row / 2}, "q": [row, None]} for row in range(5)]
    Path("in.jsonl").write_text("\n".join(map(json.dumps, [*rows, {"t": 9, "note": "hi"}])) + '\n\n{"t": 1')
    stream = read("in.jsonl")
    assert [*stream.cells().iloc[1]] == ["1700000000123456790", "0.5", "1", "", ""] and "abruptly" in stream.notes[0]
    assert [*stream.cells()] == ["t", "acc.x", "q.0", "q.1", "note"] and stream.rows == 6


def test_a_vicon_export_has_a_stream_for_each_section():
    rows = pd.DataFrame(VALUES[:99]).to_csv(header=False)
    Path("in.csv").write_text(
        f"Devices\n1000\n,EMG,,\nFrame,1,2,3\n,V,V,V\n{rows}\nTrajectories\n100\nFrame,X,Y,Z\n{rows}"
    )
    streams = [read("in.csv", stream=name) for name in names("in.csv")]
    assert [(own.name, own.rate, own.rows) for own in streams] == [
        ("Devices", 1000, 99),
        ("Trajectories", 100, 99),
    ]


def test_a_missing_library_is_named_with_its_install_line(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyxdf", None)
    with pytest.raises(strode.StrodeError, match=r"XDF files need .* pip install '\.\[devices\]'.*pyxdf"):
        read("in.xdf")


def test_a_raw_gets_annotations_that_reject_the_epochs_with_a_loss():
    info = mne.create_info([*NAMES, "STI"], 50, ["eeg"] * 3 + ["stim"])
    raw = mne.io.RawArray(np.c_[VALUES, np.arange(500) % 70 == 0].T, info, first_samp=123, verbose="error")
    timing = strode.retime(raw, gaps="drops", effort=0)
    assert timing.columns == tuple(NAMES) and timing.rate == pytest.approx(50)
    raw.set_annotations(timing.to_annotations())
    events = np.c_[123 + np.array([80, 95, 101, 290]), [0] * 4, [1] * 4]
    log = mne.Epochs(raw, events, tmin=0, tmax=0.2, baseline=None, preload=True, verbose="error").drop_log
    assert log == ((), ("BAD_loss",), (), ("BAD_loss",))


def test_an_index_of_times_is_the_stamps_unless_a_hint_gives_seconds(drops_model):
    dates = pd.Timestamp("2024-03-01") + pd.to_timedelta(TICKS / 50, "s")
    assert abs(drops_model.infer(pd.DataFrame(VALUES, dates)).datetime_est - dates).max() < pd.Timedelta("1ms")
    assert drops_model.infer(pd.DataFrame(VALUES, 7 + TICKS / 50)).time_est[0] == pytest.approx(7, abs=1e-3)
    assert drops_model.infer(pd.DataFrame(VALUES, dates), rate=10).time_est[:2] == pytest.approx([0, 0.1], abs=1e-3)
    for labels in (TICKS.astype(int), np.random.default_rng(0).permutation(dates)):
        assert drops_model.infer(pd.DataFrame(VALUES, labels)).unit == "steps"


def test_a_polars_frame_is_a_table(drops_model):
    ticks = without(200, 70)
    frame = polars.DataFrame(
        {"0": tones(ticks)[:, 0], "1": tones(ticks)[:, 1], "2": tones(ticks)[:, 2], "t": ticks / 9}
    )
    np.testing.assert_allclose(drops_model.infer(frame, stamps="t").time_est, ticks / 9, atol=1e-3)


def test_no_formats_library_is_imported_unless_it_is_used():
    libraries = {"mne", "polars", "pyxdf", "edfio", "h5py", "pyulog", "pymatreader", "soundfile"}
    libraries |= {"rosbags", "mcap", "wfdb", "xarray", "netCDF4", "c3d"}
    code = f"import sys, strode.checking, strode.repair.export, strode.cli.job; print(sys.modules.keys() & {libraries})"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
