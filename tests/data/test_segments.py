import pickle
import tracemalloc
from itertools import combinations

import numpy as np
import pytest

from strode.data import segments
from strode.data.segments import Segments, SegmentStore, least_lift

TICKS = np.array([0, 1, 2, 5, 6, 8, 9, 10, 11, 15, 16, 17])
LOST = np.diff(TICKS, prepend=-1) - 1
PERIOD = 0.5


def part(rows, stop):
    """Segments that begin at those rows of `TICKS`."""
    rows = np.array(rows)
    return Segments(
        row=rows,
        stop=stop,
        time=PERIOD * TICKS[rows],
        period=PERIOD,
        gap=PERIOD * (LOST[rows] + 1),
        lost=LOST[rows],
        p_lost=1.0 * (LOST[rows] > 0),
        tick=TICKS[rows],
    )


def assert_true_rows(found, start, stop):
    assert found.row.tolist() == [*range(start, stop)] and found.stop == stop
    assert found.tick.tolist() == TICKS[start:stop].tolist()
    assert found.lost.tolist() == LOST[start:stop].tolist()
    assert found.time.tolist() == (PERIOD * TICKS[start:stop]).tolist()
    assert found.gap.tolist() == (PERIOD * (LOST[start:stop] + 1)).tolist()


@pytest.mark.parametrize("held_bytes", [segments.MOST_HELD_BYTES, 100, 0])
def test_every_span_of_rows_is_right_in_memory_on_disk_and_in_a_copy(monkeypatch, held_bytes):
    monkeypatch.setattr(segments, "MOST_HELD_BYTES", held_bytes)
    store = SegmentStore()
    store.append(part([0, 3], 4))
    store.append(part([4, 5], 9))
    assert_true_rows(store.rows(0, 5), 0, 5)
    store.append(part([9], 12))
    for each in (store, pickle.loads(pickle.dumps(store))):
        assert each.expected_losses == 3
        for start, stop in combinations(range(13), 2):
            assert_true_rows(each.rows(start, stop), start, stop)


@pytest.mark.parametrize("rows", [[0, 3, 5, 9], [3, 5, 9], [4, 5, 9]])
def test_dropping_the_first_row_leaves_the_others(rows):
    assert_true_rows(part(rows, 12).after_first_row().rows(rows[0] + 1, 12), rows[0] + 1, 12)


def test_segments_beyond_the_limit_take_no_memory(monkeypatch):
    monkeypatch.setattr(segments, "MOST_HELD_BYTES", 500_000)
    store = SegmentStore()
    tracemalloc.start()
    for start in range(0, 500_000, 10_000):
        rows = np.arange(start, start + 10_000)
        store.append(Segments(row=rows, stop=start + 10_000, time=2.0 * rows, gap=np.full(10_000, 2.0)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2_000_000
    assert store.rows(489_999, 490_001).time.tolist() == [979_998, 980_000]


def test_times_are_lifted_only_until_they_rise_within_each_sequence():
    times, first = np.array([0, 2, 1, 3, 0, 0.0]), np.array([1, 0, 0, 0, 1, 0], bool)
    lift = least_lift(times, first, step=1.0, origin=1e12)
    np.testing.assert_allclose(lift, [0, 0, 1, 0, 0, 0], atol=0.01)
    assert (np.diff(1e12 + (times + lift))[~first[1:]] > 0).all()
