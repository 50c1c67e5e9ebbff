import numpy as np
import pandas as pd
from footage import as_video, lossy_ticks, panning
from recordings import lossy
from strode.cli.pooling import pooled, share_of

from strode import pipeline
from strode.clock.hints.base import Hints
from strode.data import Recording, Stream, Table
from strode.io.formats.video import video_stream
from strode.support.progress import silent


def prepared(stream, **hints):
    return pipeline.prepare(stream, Hints.of(hints), None)


def test_the_pool_is_bounded_lines_columns_up_and_leaves_out_a_wild_input(monkeypatch):
    monkeypatch.setattr(Recording, "most_pooled", 600)
    table = pd.DataFrame(lossy(1000)[0], columns=["x", "y", "z"])
    tables = table, table[["z", "x", "y"]].rename(columns=str.upper), table * 1e6
    pool = pooled([share_of(prepared(Stream(Table.of(own))), 3) for own in tables]).recording
    assert len(pool.values) == pool.lengths.sum() == 400
    np.testing.assert_array_equal(pool.values[:200], pool.values[200:])


def test_pooled_videos_keep_their_frames():
    clips = [panning(lossy_ticks(count, seed=count)) for count in (7, 5)]
    frames = pooled([prepared(video_stream(as_video(clip), None)) for clip in clips]).recording.frames
    np.testing.assert_array_equal(list(frames.grey(np.array([1, 6, 7, 11]))), np.concatenate(clips)[[1, 6, 7, 11]])


def test_the_pool_keeps_every_inputs_hints_beside_its_own_rows():
    rows, ticks = lossy(100)
    table = pd.DataFrame(rows).assign(t=50 + ticks, n=ticks)
    streams = (
        Stream(Table.of(table)),
        Stream(Table.of(table * [1e6, 1e6, 1e6, 1, 1])),
        Stream(Table.of(table + np.eye(5)[3] * 900), hints={"counter": "n"}),
    )
    pool = pooled([prepared(stream, stamps="t", time_unit="s") for stream in streams])
    assert len(pool.recording.values) == 200 and pool.hints["time_unit"] == "s"
    np.testing.assert_array_equal(
        pool.hints["stamps"].origin + pool.hints["stamps"].seconds, np.r_[50 + ticks, 950 + ticks]
    )
    np.testing.assert_array_equal(pool.hints["counter"], np.r_[np.full(100, np.nan), ticks])
    model = pipeline.fit(pool, pipeline.Settings("auto", 0, "cpu", 0.002, silent))
    assert "the only law under which samples can be counted" in model.notes[0]
