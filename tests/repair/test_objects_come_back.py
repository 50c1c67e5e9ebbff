"""In Python, `resample` gives the kind of object that it was given."""

import mne
import numpy as np
import pandas as pd
import polars
import pytest
import torch
from recordings import tones, without

import strode

TICKS = without(300, 100, 200, 201).astype(int)
VALUES = tones(TICKS)


def test_a_raw_keeps_its_info_and_its_annotations_follow_their_samples():
    raw = mne.io.RawArray(1e-6 * VALUES.T, mne.create_info(["Fz", "Cz", "Pz"], 50, "eeg"), 500, verbose="error")
    montage = mne.channels.make_dig_montage(dict(zip(raw.ch_names, np.eye(3) / 10, strict=True)), coord_frame="head")
    raw.set_montage(montage).set_annotations(mne.Annotations([3.0], [0.5], ["blink"]))
    whole = strode.resample(raw, counter=TICKS, effort=0)
    np.testing.assert_array_equal(whole.get_data()[:, TICKS], raw.get_data())
    assert whole.first_samp == 500 and whole.info["dig"] == raw.info["dig"] and raw.n_times == 297
    assert [*whole.annotations.description] == ["BAD_loss", "blink", "BAD_loss"]
    np.testing.assert_allclose(whole.annotations.onset - whole.first_time, [2, 3.02, 4])
    assert strode.resample(raw, 25, counter=TICKS, effort=0).n_times == 150


@pytest.mark.parametrize("lazy", [False, True])
def test_polars_keeps_its_types(lazy):
    frame = polars.DataFrame({"counter": TICKS, "x": VALUES[:, 0], "id": 2**62 + 1, "who": "a"})
    frame = frame.cast({"x": polars.Float32, "who": polars.Enum(["a", "b"])})
    whole = strode.resample(frame.lazy() if lazy else frame, effort=0)
    whole = whole.collect() if lazy else whole
    assert whole.filter(~polars.col("invented")).select(frame.columns).equals(frame)
    assert [*whole["counter"]] == [*range(300)] and {*whole["id"]} == {2**62 + 1}


def test_pandas_keeps_its_index_of_times_and_its_categories():
    hours = pd.date_range("2024-01-01", periods=300, freq="h", tz="UTC", name="when")
    frame = pd.DataFrame({"x": VALUES[:, 0], "state": pd.Categorical(["rest"] * 297), "on": True}, hours[TICKS])
    whole = strode.resample(frame, effort=0)
    pd.testing.assert_frame_equal(whole.iloc[TICKS, :3], frame, check_freq=False)
    assert whole.index.equals(hours) and [*whole.datetime_est] == [*hours]
    assert strode.resample(frame.x, effort=0).index.equals(hours)
    halves = strode.resample(frame, 1 / 1800, effort=0)
    assert halves.state.eq("rest").all() and len(halves) == 599


@pytest.mark.parametrize("kind", [np.asarray, torch.from_numpy])
def test_an_array_keeps_its_shape_and_type(kind):
    given = kind(VALUES[:, 0].astype(np.float32))
    whole = strode.resample(given, counter=TICKS, effort=0)
    assert (type(whole), whole.dtype, whole.shape) == (type(given), given.dtype, (300,))
    np.testing.assert_allclose(whole, tones(np.arange(300))[:, 0], atol=0.04)


@pytest.mark.parametrize("to_rate", [None, 20, 130])
def test_quaternions_and_headings_are_interpolated_as_such(to_rate):
    def pose(seconds):
        half = np.outer(seconds, [0.9, 0.5])
        (c, d), (s, t) = np.cos(half).T, np.sin(half).T
        return np.c_[c * d, s * d, c * t, s * t]

    frame = pd.DataFrame(pose(TICKS / 50) * np.where(TICKS // 100 % 2, -1, 1)[:, None], columns=[*"wxyz"])
    frame = frame.assign(heading=(TICKS * 3.6 + 1) % 360, counter=TICKS)
    whole = strode.resample(frame, to_rate, rate=50, effort=0)
    np.testing.assert_allclose(np.abs((whole[[*"wxyz"]] * pose(whole.time_est)).sum(axis=1)), 1, atol=1e-5)
    np.testing.assert_allclose((whole.heading - 180 * whole.time_est + 179) % 360, 180, atol=0.1)
