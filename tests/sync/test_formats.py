"""Each input comes back in its own format. All hold parts of one signal, and the reference starts 2 s into it."""

from importlib import import_module
from pathlib import Path

import av
import edfio
import numpy as np
import pandas as pd
import pytest
import pyxdf
import soundfile
from command import strode as command
from devices import edf, xdf
from scipy.ndimage import gaussian_filter1d

SIGNAL = gaussian_filter1d(np.random.default_rng(0).normal(size=(2500, 3)), 1, axis=0)
TIMES = np.arange(len(SIGNAL)) / 50


@pytest.fixture(autouse=True)
def reference(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(SIGNAL, columns=[*"abc"]).assign(time_s=1000 + TIMES)[100:].to_csv("first.csv", index=False)


def test_every_stream_of_an_xdf_file_is_restamped():
    streams = [
        ("EEG", 50, 70 + TIMES[300:] * 1.001, SIGNAL[300:], -50),
        ("slow", 5, 25 + TIMES[300::10] * 1.001, np.ones((220, 3)), -5),
        ("cues", 0, 20 + np.array([1, 10, 30]) * 1.001, ["early", "go", "=stop"], 0),
    ]
    xdf(Path("lab.xdf"), streams)
    for _ in range(2):
        assert command("sync", "first.csv", "lab.xdf", "-o", "out").exit_code == 0
    eeg, slow, cues = pyxdf.load_xdf("out/lab.xdf", dejitter_timestamps=False)[0]
    assert np.array_equal(eeg["time_series"], SIGNAL[300:])
    assert eeg["time_stamps"] == pytest.approx(1000 + TIMES[300:], abs=0.004)
    assert slow["time_stamps"] == pytest.approx(1000 + TIMES[300::10], abs=0.004)
    assert cues["time_stamps"] == pytest.approx([1001, 1010, 1030], abs=0.004)
    assert cues["time_series"] == [["early"], ["go"], ["=stop"]]
    assert pd.read_csv("out/lab.times.csv").time_est[0] == pytest.approx(1006, abs=0.004)


def test_an_edf_file_starts_with_the_reference_and_its_loss_is_marked():
    edf(Path("amp.edf"), np.r_[SIGNAL[300:1400], SIGNAL[1450:]], [(4.0, 1.0, "before"), (30.0, 0.5, "after")])
    assert command("sync", "first.csv", "amp.edf", "-o", "out").exit_code == 0
    written = edfio.read_edf("out/amp.edf")
    is_same = np.abs(written.signals[0].data[:2400] - SIGNAL[100:, 0]) < 1e-3
    assert is_same[200:1290].all() and is_same[1360:].all()
    marks = [(note.text, round(note.onset, 1), round(note.duration, 1)) for note in written.annotations]
    assert marks[:2] == [("BAD_outage", 0, 4), ("before", 8, 1)]
    assert marks[2] == ("BAD_outage", pytest.approx(26, abs=0.2), 1)
    assert marks[3] == ("after", 35, 0.5)


def test_the_merged_table_is_the_same_in_any_blocks(monkeypatch):
    edf(Path("amp.edf"), SIGNAL[300:], [(4.0, 1.0, "=go")])
    assert command("sync", "first.csv", "amp.edf", "-o", "whole.csv").exit_code == 0
    monkeypatch.setattr(import_module("strode.sync.merging"), "BLOCK_CELLS", 20_000)
    assert command("sync", "first.csv", "amp.edf", "-o", "parts.csv").exit_code == 0
    assert Path("whole.csv").read_text() == Path("parts.csv").read_text()
    table = pd.read_csv("whole.csv")
    assert table["amp.Fz"][:199].isna().all()
    assert table["amp.Fz"][201:-1].to_numpy() == pytest.approx(SIGNAL[301:-1, 0], abs=0.05)
    assert table["amp.annotations"].dropna().to_dict() == {400: "'=go"}


@pytest.mark.parametrize("missed", [0, 1.07])
def test_a_video_is_matched_by_its_sound_and_keeps_its_frames(missed):
    rng = np.random.default_rng(0)
    sound = (rng.normal(0, 0.1, 24_000) * rng.random(300).repeat(80) ** 3).astype(np.float32)
    soundfile.write("room.wav", sound[round(8000 * missed) :], 8000)
    with av.open("film.mov", "w") as film:
        video, audio = film.add_stream("libx264", 10), film.add_stream("pcm_f32le", 8000, layout="mono")
        video.width = video.height = 32
        for picture in rng.integers(0, 255, (20, 32, 32, 3), np.uint8):
            film.mux(video.encode(av.VideoFrame.from_ndarray(picture)))
        frame = av.AudioFrame.from_ndarray(sound[None, 6000:22_000], "flt", "mono")
        frame.sample_rate, frame.pts = 8000, 0
        film.mux([*audio.encode(frame), *video.encode(), *audio.encode()])
    assert command("sync", "room.wav", "film.mov", "-o", "out").exit_code == 0
    truth = 0.75 - missed + np.arange(20) / 10
    assert pd.read_csv("out/film.times.csv").time_est.to_numpy() == pytest.approx(truth, abs=0.002)
    with av.open("film.mov") as given, av.open("out/film.mov") as written:
        before, after = ([*film.decode(video=0)][-15:] for film in (given, written))
        assert [frame.time for frame in after] == pytest.approx(truth[-15:], abs=0.002)
        assert np.array_equal(before[7].to_ndarray(), after[7].to_ndarray())


def test_a_wav_file_keeps_its_samples_and_their_type():
    soundfile.write("mic.wav", SIGNAL[300:] / 4, 50, "PCM_24")
    assert command("sync", "first.csv", "mic.wav", "-o", "out").exit_code == 0
    assert soundfile.info("out/mic.wav").subtype == "PCM_24"
    written = soundfile.read("out/mic.wav")[0]
    assert np.array_equal(written[200:], soundfile.read("mic.wav")[0]) and not written[:199].any()


def test_even_stamps_stand_when_the_newest_row_is_first():
    table = pd.DataFrame(SIGNAL, columns=[*"abc"]).drop(1500).assign(time=TIMES[:-1])[::-1]
    table.to_csv("backwards.csv", index=False)
    assert command("sync", "backwards.csv", "first.csv", "-o", "merged.csv").exit_code == 0
    merged = pd.read_csv("merged.csv")
    assert merged.time_est.to_numpy() == pytest.approx(table.time.to_numpy(), abs=1e-9)
    assert merged["first.a"][1100:2300].to_numpy() == pytest.approx(table.a.to_numpy()[1100:2300], abs=0.2)


def test_a_wrong_time_unit_is_refused_where_no_input_needs_one():
    result = command("sync", "first.csv", "first.csv", "--time-unit", "eons")
    assert result.exit_code == 1 and "--time-unit must be one of" in result.stderr
