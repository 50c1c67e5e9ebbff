import numpy as np
import pandas as pd
import pytest
from recordings import at_random, tones, without

from strode.clock.hints.base import Hints
from strode.data import Stream, Table
from strode.io.columns import Columns

TICKS = without(700, range(300, 320))
SECONDS = TICKS / 50 + np.random.default_rng(0).exponential(0.002, len(TICKS))


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"Time": SECONDS, "SEQ": TICKS % 256, "index": range(len(TICKS))}, "'Time' as the stamps and 'SEQ' as the"),
        ({"when": pd.to_datetime(1.7e9 + SECONDS, unit="s").astype(str)}, "used 'when' as the stamps."),
        ({"t_nominal": np.arange(len(TICKS)) / 50, "t_host": SECONDS}, "used 't_host' as the stamps."),
        ({"packet": TICKS // 10}, "used 'packet' as the counter."),
    ],
)
def test_the_tables_own_clocks_are_found(drops_model, columns, words):
    timing = drops_model.infer(pd.DataFrame(tones(TICKS)).assign(**columns), hints="auto")
    assert words in timing.summary() and timing.lost_est.sum() == timing.lost_est[300] == 20


def test_a_named_column_wins_and_a_row_number_is_no_counter(drops_model):
    table = pd.DataFrame(tones(TICKS)).assign(time=SECONDS, other=SECONDS + 100, n=range(len(TICKS)))
    timing = drops_model.infer(table, hints="auto", stamps="other")
    assert timing.time_est[0] == pytest.approx(100, abs=0.01) and "found no further column" in timing.summary()


def test_other_rising_columns_are_no_clocks():
    rng = np.random.default_rng(0)
    rising = {"distance": rng.uniform(1, 3, len(TICKS)).cumsum(), "pulses": (rng.random(len(TICKS)) < 0.3).cumsum()}
    table = pd.DataFrame(tones(TICKS)).assign(**rising, trial=TICKS // 100, timestamp=np.floor(SECONDS))
    found = Hints.of({"hints": "auto"}).with_declared(Stream(Table.of(table)), Columns(table, None))
    assert (found["stamps"], found["counter"]) == ("timestamp", None)


def test_numbered_events_keep_their_stamps(poisson_model):
    rows, times = at_random(400)
    timing = poisson_model.infer(pd.DataFrame(rows).assign(time=times, id=np.arange(400) + 900), hints="auto")
    assert timing.sampling == "irregular" and timing.events.empty
    np.testing.assert_allclose(timing.time_est, times, rtol=0, atol=1e-9)
