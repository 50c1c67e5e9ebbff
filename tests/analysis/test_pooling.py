import numpy as np
import pandas as pd
from footage import as_video, lossy_ticks, panning
from recordings import lossy

from strode import pipeline
from strode.analysis.dataset import Dataset
from strode.analysis.pooling import Share, pooled
from strode.analysis.settings import Settings
from strode.data import Recording
from strode.inputs import opened


def shares(*inputs):
    datasets = (Dataset(session.only(), hints) for session, hints in (opened(data, None, {}) for data in inputs))
    return [Share.of(pipeline.clocked(dataset, Settings()), len(inputs)) for dataset in datasets]


def test_the_pool_is_bounded_lines_columns_up_and_leaves_out_a_wild_input(monkeypatch):
    monkeypatch.setattr(Recording, "most_pooled", 600)
    table = pd.DataFrame(lossy(1000)[0], columns=["x", "y", "z"])
    pool = pooled(shares(table, table[["z", "x", "y"]].rename(columns=str.upper), table * 1e6)).recording
    assert len(pool.values) == pool.lengths.sum() == 400
    np.testing.assert_array_equal(pool.values[:200], pool.values[200:])


def test_pooled_videos_keep_their_frames():
    clips = [panning(lossy_ticks(count, seed=count)) for count in (7, 5)]
    frames = pooled(shares(*map(as_video, clips))).recording.frames
    np.testing.assert_array_equal(list(frames.grey(np.array([1, 6, 7, 11]))), np.concatenate(clips)[[1, 6, 7, 11]])


def test_the_pool_has_the_law_that_its_inputs_clocks_show():
    rows, ticks = lossy(100)
    plain = pd.DataFrame(rows)
    assert pooled(shares(plain, plain)).law == "auto"
    assert pooled(shares(plain, plain.assign(time=50 + ticks))).law == "drops"
