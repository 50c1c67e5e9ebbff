"""Repair keeps what was real: cells, markers and the band below the new rate."""

from pathlib import Path

import edfio
import mne
import numpy as np
import pandas as pd
import pytest
import soundfile
from command import strode as command
from devices import NAMES, TICKS, VALUES, edf, pose, xdf
from recordings import tones, without
from scipy.signal import firwin, upfirdn

import strode
from strode.repair.antialiasing import low_passed

REAL = TICKS.astype(int)


def repaired(source, output, *options):
    done = command("resample", source, "-o", output, "--effort", 0, *options)
    assert done.exit_code == 0, done.output
    return done.stdout


def test_without_a_rate_real_cells_keep_their_spelling_and_holes(folder):
    table = pd.DataFrame(VALUES, columns=NAMES).map("{:.4f}".format).assign(who="007")
    table.loc[40, "Cz"], table.loc[41, "Pz"] = "", "NA"
    table.to_csv("in.csv", index=False)
    assert "and 3 invented" in repaired("in.csv", "out.csv")
    out = pd.read_csv("out.csv", dtype=str, keep_default_na=False)
    assert out.iloc[REAL, :4].to_numpy().tolist() == table.to_numpy().tolist()
    np.testing.assert_allclose(out[NAMES][out.invented == "True"].astype(float), tones([100, 300, 301]), atol=0.04)


def test_unsure_pose_points_are_kept_and_do_not_bend_the_filled_rows():
    frame = pose(TICKS, [99, 200])
    even = strode.resample(strode.retime(frame, gaps="drops", effort=0))
    np.testing.assert_array_equal(even.iloc[REAL, 0], frame.iloc[:, 0])
    assert len(even) == 503 and abs(even.iloc[100, 0] - np.sin(31)) < 0.1


def test_nine_rows_are_repaired_by_their_counter():
    ticks = without(10, 4)
    even = strode.resample(strode.retime(pd.DataFrame({"x": np.sin(ticks / 3), "n": ticks}), counter="n"))
    np.testing.assert_allclose(even.x, np.sin(np.arange(10) / 3), atol=0.02)


@pytest.fixture(scope="module")
def marked(drops_model):
    table = pd.DataFrame(VALUES).assign(code=0, note="", phase=np.where(TICKS < 300, "walk", "run"), gate=0)
    table.loc[[0, 99, 100, 101, 230, 410, 499], "code"] = [5, 1, 1, 2, 3, 1, 4]
    table.loc[[17, 298], "note"], table.loc[90:120, "gate"] = ["cough", "=1+1"], 1
    return table, drops_model.infer(table, rate=50)


@pytest.mark.parametrize("to_rate", [None, 3, 50, *np.random.default_rng(0).uniform(2, 14, 7) ** 2])
def test_each_marker_lands_once_near_its_time_at_any_rate(marked, to_rate):
    table, timing = marked
    even, period = strode.resample(timing, to_rate), 1 / (to_rate or 50)
    for name, rest in (("code", 0), ("note", "")):
        given, got = table[name] != rest, even[name] != rest
        assert [*even[name][got]] == [*table[name][given]]
        misses = np.abs(even.time_est[got].to_numpy() - TICKS[given] / 50) / period
        assert misses.max() < (2.51 if name == "code" else 0.51)
    assert (even.phase != even.phase.shift()).sum() == 2 and (even.gate.diff() == 1).sum() == 1
    assert even.time_est[even.phase == "run"].iloc[0] == pytest.approx(302 / 50, abs=0.51 * period)
    assert even.time_est[even.gate == 1].iloc[[0, -1]].tolist() == pytest.approx([1.8, 2.42], abs=0.51 * period)


@pytest.mark.parametrize("rest", [0, -1, "n/a", np.nan])
@pytest.mark.parametrize("to_rate", [None, 10, 125])
def test_held_and_single_markers_share_a_column_whatever_it_rests_at(drops_model, rest, to_rate):
    marks, other = pd.Series([rest] * 500, dtype=object), 0 if rest != 0 else 4
    marks[50:150], marks[[200, 298, 400]] = 1, [2, other, 2]
    even = strode.resample(
        drops_model.infer(pd.DataFrame(VALUES).assign(event=marks.infer_objects()), rate=50), to_rate
    )
    held, near = even.time_est[even.event == 1], 0.51 / (to_rate or 50)
    assert held.iloc[[0, -1]].tolist() == pytest.approx([1, 3], abs=near) and np.allclose(held.diff()[1:], near / 0.51)
    assert even.time_est[even.event.isin([2, other])].tolist() == pytest.approx([4.02, 5.98, 8.06], abs=near)


def test_lines_that_hold_only_a_marker_are_kept_and_are_no_fault(drops_model):
    table = pd.DataFrame(tones(np.arange(300.0))).assign(time=np.arange(300) / 100)
    extra = pd.DataFrame({"time": [0.505, 1.505], "event": "go"})
    timing = drops_model.infer(pd.concat([table, extra]).sort_values("time", ignore_index=True), stamps="time")
    assert timing.verdict == "sound" and [*np.flatnonzero(strode.resample(timing).event == "go")] == [50, 150]


def test_close_markers_stay_two_annotations(folder):
    pd.DataFrame(VALUES).assign(marker=np.where(np.isin(TICKS, [50, 53]), "go", "")).to_csv("in.csv", index=False)
    repaired("in.csv", "out.edf", "--rate", 50, "--to-rate", 10)
    assert [own[:2] for own in edfio.read_edf("out.edf").annotations if own.text == "go"] == [(1, None), (1.06, None)]


def test_a_packet_sent_twice_brings_its_marker_once(drops_model):
    ticks = np.r_[0:204, 200:400]
    table = pd.DataFrame(tones(np.arange(400.0))[ticks]).assign(marker=ticks == 201, n=ticks)
    even = strode.resample(drops_model.infer(table, counter="n"))
    assert len(even) == 400 and [*np.flatnonzero(even.marker)] == [201]


def test_markers_stay_in_their_own_sequence(drops_model):
    table = pd.DataFrame(tones(np.r_[0:200, 0:200])).assign(run=np.repeat([*"ab"], 200), marker=0)
    table.loc[[198, 199, 200], "marker"] = [1, 2, 3]
    even = strode.resample(drops_model.infer(table, by="run", rate=50), 10)
    assert even[["run", "marker"]][even.marker > 0].to_numpy().tolist() == [["a", 1], ["a", 2], ["b", 3]]


def test_named_markers_are_no_signal(drops_model):
    table = pd.DataFrame(VALUES).assign(dose=np.where(np.arange(500) % 7, 0, 0.25))
    assert strode.resample(drops_model.infer(table, markers="dose", rate=50), 80).dose.sum() == table.dose.sum()


def test_a_lower_rate_keeps_slow_tones_and_folds_no_quick_one():
    ticks = without(900, 400)
    slow, quick = np.sin(ticks * 0.2), np.sin(ticks * 1.1)
    even = strode.resample(strode.retime(slow + quick, gaps="drops", effort=0, rate=100, counter=ticks), 25)
    np.testing.assert_allclose(even["0"][20:-20], np.sin(even.time_est[20:-20] * 20), atol=0.01)


def test_the_filter_agrees_with_scipys():
    values = np.random.default_rng(0).standard_normal((600, 1))
    peer = upfirdn(firwin(145, 0.445 / 3, window=("kaiser", 8.0), fs=1), values[:, 0], down=3)[24:224]
    np.testing.assert_allclose(low_passed(values, np.arange(0.0, 600, 3), 3)[24:-24, 0], peer[24:-24], atol=1e-5)


@pytest.mark.parametrize("name", ["edf", "bdf"])
def test_edf_keeps_every_bit_and_annotation_and_gains_its_losses(folder, name):
    reader, codes = getattr(edfio, f"read_{name}"), np.where(np.arange(500) == 400, 9.0, 0)
    whole = {"physical_range": (-999, 999), "digital_range": (-999, 999)}
    repaired(edf(f"in.{name}", others=[("Status", codes, 50, whole), ("flat", np.ones(500), 50, {})]), f"out.{name}")
    before, after = reader(f"in.{name}"), reader(f"out.{name}")
    assert after.labels == before.labels and after.duration == pytest.approx(503 / 50)
    for old, new in zip(before.signals, after.signals, strict=True):
        np.testing.assert_array_equal(new.digital[REAL], old.digital)
        assert (new.physical_dimension, new.sampling_frequency) == (old.physical_dimension, pytest.approx(50))
    assert after.annotations == ((2.0, 0.02, "BAD_loss"), (3.02, 1.5, "eyes closed"), (6.0, 0.04, "BAD_loss"))


@pytest.mark.parametrize("name", ["in.wav", "in.flac"])
def test_audio_keeps_every_bit(folder, name):
    soundfile.write(name, (VALUES * 16_000).astype(np.int16), 8000)
    repaired(name, output := name.replace("in", "out"))
    np.testing.assert_array_equal(soundfile.read(output)[0][REAL], soundfile.read(name)[0])
    assert (soundfile.info(output).samplerate, soundfile.info(output).subtype) == (8000, "PCM_16")


@pytest.mark.parametrize("output", ["out_raw.fif", "out.edf"])
def test_an_outage_is_annotated_and_a_marker_inside_it_keeps_its_time(folder, output):
    ticks = np.r_[0:300, 400:701]
    stamps = 9 + ticks / 50.3 + np.sin(ticks) / 1e4
    xdf(Path("in.xdf"), [("EEG", 50, stamps, tones(ticks), 0), ("cues", 0, [10, 16], ["go", "stop"], 0)])
    assert "100 lie in outages" in repaired("in.xdf", output)
    raw = mne.io.read_raw(output, verbose="error")
    found = {own["description"]: (own["onset"], own["duration"]) for own in raw.annotations}
    assert raw.ch_names == NAMES and raw.info["sfreq"] == pytest.approx(50.3, rel=1e-4)
    np.testing.assert_allclose(
        [found[k] for k in ("go", "stop", "BAD_outage")], [(1, 0), (7, 0), (5.964, 1.988)], atol=2e-3
    )
    np.testing.assert_allclose(raw.get_data().T[ticks], tones(ticks), atol=1e-4)


def test_a_device_file_needs_a_rate(folder):
    assert "needs a rate" in command("resample", "log.csv", "-o", "out.edf").stderr
