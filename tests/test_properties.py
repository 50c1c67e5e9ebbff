"""What must hold for any input."""

import re
import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from recordings import at_random

import strode
from strode.io.times import read_times
from strode.report.metrics import skill


def test_units_offsets_and_order_matter_no_more_than_the_seed():
    rows, times = at_random(500)
    rng = np.random.default_rng(0)
    changed = (rows * 10 ** rng.uniform(-6, 6, 3) * [1, -1, 1] + rng.normal(0, 1e3, 3))[:, [2, 0, 1]]
    plain, reseeded, other = (
        strode.retime(own, gaps="poisson", effort=0.12, seed=seed).gap_est[1:]
        for own, seed in ((rows, 0), (rows, 1), (changed, 0))
    )
    assert skill(other, np.diff(times)) > 0.9
    assert np.std(other - plain) < 1.5 * np.std(reseeded - plain)


@st.composite
def tables(draw):
    """Three columns of the awkward kinds, with sequences and a column of hints."""
    rng, rows = np.random.default_rng(draw(st.integers(0, 999))), draw(st.sampled_from([1, 2, 3, 9, 70, 130]))
    kinds = {
        "wave": lambda: np.sin(np.arange(rows) / 4 + rng.random()),
        "noise": lambda: rng.standard_cauchy(rows),
        "levels": lambda: rng.integers(2, size=rows).astype(float),
        "flat": lambda: np.zeros(rows),
        "spike": lambda: np.eye(rows)[rng.integers(rows)],
        "rising": lambda: rng.integers(3, size=rows).cumsum().astype(float),
    }

    def column():
        values = kinds[draw(st.sampled_from(sorted(kinds)))]() * draw(st.sampled_from([1, 1, 1, 1e-300, 1e30, 1e300]))
        return np.where(rng.random(rows) < draw(st.sampled_from([0, 0, 0.1, 0.9])), np.nan, values)

    table = pd.DataFrame({name: column() for name in ("0", "1", "2", "hint")})
    return table.assign(run=rng.integers(draw(st.sampled_from([1, 1, 3, 100])), size=rows))


def assert_times_rise(infer, table):
    with warnings.catch_warnings(action="ignore", category=strode.WeakTimingWarning):
        timed = infer().to_frame()
    assert len(timed) == len(table) and (timed.groupby(table.run).time_est.diff().dropna() > 0).all()


def due_refusal(table):
    """The only faults for which a saved model may turn a table away."""
    if table[["0", "1", "2"]].isna().all().any():
        return "is empty"
    return "no sequence has two" if table.run.is_unique else None


@pytest.mark.parametrize("law", ["drops", "poisson"])
@given(tables(), st.sampled_from([None, "stamps", "anchors", "counter"]))
def test_a_saved_model_gives_any_table_rising_times(law, data_folder, table, hint):
    """With a true hint, where sequences are long enough for one to mean something."""
    model, place = strode.Retimer.load(data_folder / f"format1-{law}.safetensors"), table.groupby("run").cumcount()
    usable = hint and place.max() > 8 and (hint != "counter" or law == "drops")
    infer = partial(model.infer, table.drop(columns="hint"), by="run", **({hint: place + place // 7} if usable else {}))
    if cause := due_refusal(table):
        with pytest.raises(strode.StrodeError, match=cause):
            infer()
    else:
        assert_times_rise(infer, table)


@given(tables().filter(lambda table: not due_refusal(table)), st.sampled_from(["stamps", "anchors", "counter"]))
def test_any_column_as_a_hint_gives_rising_times_or_is_refused_by_name(data_folder, table, hint):
    model = strode.Retimer.load(data_folder / "format1-drops.safetensors")
    try:
        assert_times_rise(partial(model.infer, table, by="run", **{hint: "hint"}), table)
    except strode.StrodeError as error:
        assert f"--{hint}" in str(error)


@settings(max_examples=10)
@given(tables().filter(lambda table: len(table) > 60), st.sampled_from(["auto", "drops", "hawkes"]), st.booleans())
def test_fitting_gives_any_table_with_a_signal_rising_times(table, gaps, trains):
    table = table.assign(wave=np.sin(np.arange(len(table)) / 3))
    retime = partial(strode.retime, table, by="run", gaps=gaps, effort=0.002 * trains)
    if len(table) - table.run.nunique() < 60:
        with pytest.raises(strode.StrodeError, match="too few rows"):
            retime()
    else:
        assert_times_rise(retime, table)


PIECES = [
    "2024",
    "03",
    "31",
    "1",
    "99",
    "00",
    "9" * 20,
    "-",
    "/",
    ":",
    ".",
    ",",
    " ",
    "T",
    "Z",
    "+01:00",
    "PM",
    "Mar",
    "e9",
    "٣",
]


@settings(max_examples=200)
@given(
    st.lists(st.lists(st.sampled_from(PIECES), max_size=12).map("".join), min_size=1, max_size=3),
    st.sampled_from(["", "2024-03-01 ", "1/2/24 ", "12:"]),
    st.sampled_from([None, None, "%d/%m/%Y", "%H:%M", "%", "%Y%Y", "%z"]),
)
def test_any_stamps_are_read_or_refused_by_name(cells, start, date_format):
    cells = [start + cell for cell in cells]
    try:
        readings, _ = read_times(pd.Series(cells, name="--stamps"), "--stamps", date_format)
    except strode.StrodeError as error:
        assert "--stamps" in str(error)
        assert date_format or not all(re.fullmatch("[0-9]{1,18}", cell) for cell in cells)
    else:
        assert len(readings.seconds) == len(cells) and np.isfinite(readings.origin + np.nanmax(readings.seconds))


@given(
    st.lists(st.integers(0, 10**8), min_size=1, max_size=4, unique=True).map(sorted),
    st.sampled_from(["%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%SZ", "%d.%m.%Y %H:%M:%S", "%d %b %Y %I:%M:%S %p"]),
)
def test_any_dates_in_a_plain_spelling_are_read_exactly(seconds, spelling):
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(seconds, "s")
    readings, _ = read_times(pd.Series(dates.strftime(spelling)), "--stamps", None)
    assert (readings.origin + readings.seconds - 1_577_836_800).tolist() == seconds
