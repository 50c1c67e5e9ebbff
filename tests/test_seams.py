"""A new format, source or hint is one class and one line in a registry. The manual's examples are those classes."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command import strode as command
from recordings import tones, with_a_rest, without

import strode
from strode.clock.hints.registry import HINTS
from strode.content.registry import SOURCES
from strode.io.registry import READERS

PAGE = Path(__file__).parent.parent / "docs/development.md"


@pytest.fixture(autouse=True)
def with_the_examples():
    registries = [(registry, registry.copy()) for registry in (READERS, SOURCES, HINTS)]
    for block in re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL):
        exec(block, {})
    assert all(len(registry) == len(before) + 1 for registry, before in registries)
    yield
    for registry, before in registries:
        registry[:] = before


def test_a_new_reader_brings_its_rows_and_what_it_declares(folder):
    ticks = without(300, 100, 200)
    rows = with_a_rest(ticks, 150, 250)
    columns = {**{str(place): [*column] for place, column in enumerate(rows.T)}, "n": [*ticks]}
    Path("in.toy").write_text(json.dumps({"hertz": 20, "columns": columns}))
    assert "declares a rate of 20 Hz" in command("retime", "in.toy", "-o", "out.csv", "--model", "model").stdout
    np.testing.assert_allclose(pd.read_csv("out.csv").time_est, ticks / 20)
    command("resample", "in.toy", "-o", "even.csv", "--model", "model", "--rate", 10, "--to-rate", 10)
    assert list(np.flatnonzero(pd.read_csv("even.csv").invented)) == [100, 200]


def test_a_new_source_is_fitted_weighed_saved_and_read(tmp_path):
    SOURCES[:] = SOURCES[-1:]
    ticks = without(900, 100, 450, 451)
    rows = np.c_[np.sin(ticks / 9), np.cos(ticks / 9)]
    strode.Retimer("drops").fit(rows).save(tmp_path / "model")
    timing = strode.Retimer.load(tmp_path / "model").infer(rows)
    np.testing.assert_array_equal(timing.lost_est[1:], np.diff(ticks) - 1)


def test_a_new_source_joins_the_others():
    assert "step" in strode.Retimer("drops", effort=0.02).fit(tones(np.arange(200.0)))._model.sources


def test_a_new_hint_is_a_flag_and_a_keyword(folder):
    rows = with_a_rest(without(400, 200), 150, 250)
    pd.DataFrame(rows).to_csv("in.csv", index=False)
    assert "--lost-before ROW" in command("retime", "--help").stdout
    result = command("retime", "in.csv", "-o", "out.csv", "--model", "model", "--lost-before", 200)
    timing = strode.Retimer.load("model").infer(rows, lost_before=200)
    assert "Note: row 200 was said to follow a loss." in result.stdout and "row 200 was said" in timing.summary()
    assert list(np.flatnonzero(pd.read_csv("out.csv").lost_est)) == list(np.flatnonzero(timing.lost_est)) == [200]


def test_an_unregistered_hint_is_no_keyword(drops_model):
    with pytest.raises(TypeError, match="stamp"):
        drops_model.infer(tones(np.arange(9.0)), stamp="t")
