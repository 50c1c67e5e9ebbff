"""Retiming checkpoints of commit 003dd48. A real one takes megabytes, so these are put together in its layout."""

import json
from functools import partial

import numpy as np
import pytest
from recordings import at_random, lossy

from strode import Retimer, StrodeError
from strode.io.model_file import read_model, write_model
from strode.training.checkpoint import Checkpoint
from strode.training.migrations import retiming_checkpoint, retiming_job

ROWS = lossy(150)[0]
EFFORT = 0.02
NEVER_SAVED = {"Reading the clock", "Fitting the linear model", "Weighing the evidence"}


def released_checkpoint(path, law, donor):
    """Today's stages for the flow, and after them the recognition network of the `donor` model, partly trained."""
    Retimer("poisson", effort=EFFORT).fit(ROWS, checkpoint=path)
    settings, arrays = read_model(path, "checkpoint")
    settings["job"] = json.dumps([json.loads(settings["job"])[0], law, 0, EFFORT])
    arrays = {key: array for key, array in arrays.items() if not key.startswith("2:")}
    best = {key.partition(".")[2]: array for key, array in read_model(donor)[1].items() if "recognition." in key}
    for name, array in best.items():
        arrays |= {f"2:best/{name}": array, f"2:now/0.{name}": array + 1, f"2:now/1.{name}": array + 2}
    write_model(path, settings, arrays)
    return arrays, best


@pytest.mark.parametrize("law", ["poisson", "drops"])
def test_a_released_checkpoint_keeps_every_weight_and_trains_only_what_is_new(law, data_folder, tmp_path):
    def fit():
        stages = set()
        retimer = Retimer(law, effort=EFFORT, progress=lambda stage, _: stages.add(stage))
        sources = retimer.fit(ROWS, checkpoint=path)._model.sources
        np.testing.assert_equal(sources["recognition"].weights, best)
        return [*sources], stages - NEVER_SAVED

    path = tmp_path / "state"
    before, best = released_checkpoint(path, law, data_folder / f"format1-{law}.safetensors")
    sources = ["flow" if law == "poisson" else "linear", "pretrained", "recognition"]
    assert fit() == (sources, {"Adapting to this recording"})
    after = read_model(path, "checkpoint")[1]
    for key, array in before.items():
        np.testing.assert_array_equal(after[key], array)
    assert fit() == (sources, set())


def test_a_released_checkpoint_of_another_job_is_refused_and_left_as_it_is(tmp_path):
    write_model(tmp_path / "state", {"kind": "checkpoint", "job": json.dumps(["other rows", "drops", 0, EFFORT])}, {})
    content = (tmp_path / "state").read_bytes()
    with pytest.raises(StrodeError, match="other data or settings"):
        Retimer("drops", effort=EFFORT).fit(ROWS, checkpoint=tmp_path / "state")
    assert (tmp_path / "state").read_bytes() == content


@pytest.mark.parametrize(
    ("law", "rows", "trained_again"),
    [
        ("drops", ROWS, set()),
        ("jitter", at_random(150)[0], set()),
        ("poisson", at_random(150)[0], {"Trying uneven gaps", "Learning the dynamics"}),
    ],
)
def test_a_checkpoint_saved_under_auto_goes_on_under_the_law_that_is_settled_now(law, rows, trained_again, tmp_path):
    path, stages = tmp_path / "state", set()
    first = Retimer("auto", effort=EFFORT).fit(rows, checkpoint=path)._model
    again = Retimer(law, effort=EFFORT, progress=lambda stage, _: stages.add(stage)).fit(rows, checkpoint=path)._model
    assert stages - NEVER_SAVED == trained_again
    if law == "jitter":
        np.testing.assert_equal(again.sources["flow"].arrays(), first.sources["flow"].arrays())


def test_a_checkpoint_saved_under_another_named_law_is_refused(tmp_path):
    job = retiming_job("rows", "poisson", 0, 1)
    write_model(tmp_path / "state", {"kind": "checkpoint", "job": job}, {})
    with pytest.raises(StrodeError, match="other data or settings"):
        Checkpoint(tmp_path / "state", retiming_job("rows", "drops", 0, 1), partial(retiming_checkpoint, law="drops"))
