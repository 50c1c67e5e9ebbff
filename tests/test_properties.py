"""What must hold for any input."""

import warnings
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from recordings import at_random

import strode
from strode.io.times import read_times
from strode.metrics import skill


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


def check_or_refuse(infer, table):
    with suppress(strode.StrodeError), warnings.catch_warnings():
        warnings.simplefilter("ignore", strode.WeakTimingWarning)
        timed = infer().to_frame()
        assert (timed.groupby(table.run).time_est.diff().dropna() > 0).all()
        assert ((timed.time_low <= timed.time_est) & (timed.time_est <= timed.time_high)).all()


@pytest.mark.parametrize("law", ["drops", "poisson"])
@given(tables(), st.sampled_from([None, "stamps", "anchors", "counter"]))
def test_a_saved_model_gives_any_table_rising_times_or_a_clear_error(law, data_folder, as_weighed, table, hint):
    model = strode.Retimer.load(data_folder / f"format1-{law}.safetensors")
    data, hints = (table, {hint: "hint"}) if hint else (table.drop(columns="hint"), {})
    check_or_refuse(lambda: model.infer(data, by="run", **hints), table)


@settings(max_examples=15)
@given(tables().filter(lambda table: len(table) > 60), st.sampled_from(["auto", "drops", "hawkes"]))
def test_fitting_gives_any_table_rising_times_or_a_clear_error(table, gaps):
    check_or_refuse(lambda: strode.retime(table, by="run", gaps=gaps, effort=0.002), table)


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
def test_any_stamps_are_read_or_refused(cells, start, date_format):
    with suppress(strode.StrodeError):
        readings, _ = read_times(pd.Series([start + cell for cell in cells]), "--stamps", date_format)
        assert len(readings.seconds) == len(cells) and np.isfinite(readings.origin + np.nanmax(readings.seconds))
