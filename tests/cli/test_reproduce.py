"""The experiments, from the command, on a few sequences."""

import json
from dataclasses import replace

import numpy as np
import pytest
from command import strode
from recordings import tones

from strode import Retimer
from strode.paper import Model
from strode.paper.experiments import plans, results
from strode.paper.experiments.answers import default_answer
from strode.paper.experiments.outcomes import Answer, Outcome
from strode.simulate.splits import Split


@pytest.fixture(autouse=True)
def tiny(monkeypatch, tmp_path):
    def make_plan(*arguments, make=plans.make_plan):
        plan = make(*arguments)
        sizes, datasets = (
            ((100, 10, 10), plan.datasets[:1]) if plan.experiment == "sine" else ((8, 4, 4), plan.datasets[1:])
        )
        return replace(plan, sizes=sizes, datasets=datasets, settings={**plan.settings, "width": 2}, effort=0.02)

    monkeypatch.setattr(plans, "make_plan", make_plan)
    # The default model infers once for each point.
    monkeypatch.setattr("strode.simulate.sine.POINTS", 4)
    monkeypatch.chdir(tmp_path)


def reproduce(*arguments):
    result = strode("reproduce", *arguments, "--epochs", 2)
    assert result.exit_code == 0, result.output
    return result


def test_sine_gives_every_row_and_adds_to_them_later(tmp_path, monkeypatch):
    reproduce("sine", "--out", "out")
    rows = json.loads((tmp_path / "out/results.json").read_text())
    assert [row["model"] for row in rows] == ["node", "ode-rnn", "strode", "strode-rnn", "default", *plans.CONTROLS]
    assert all(list(row) == ["model", "dataset", "seed", "cs", "skill", "mse", "forecast_mse"] for row in rows)
    assert rows[0]["cs"] == rows[-3]["cs"] < rows[-2]["cs"] and rows[0]["skill"] == rows[-1]["skill"] == 0
    assert {path.name for path in tmp_path.glob("out/*.png")} == {"times-poisson.png", "predictions-poisson.png"}

    monkeypatch.setattr(results, "save_picture", lambda *_: None)
    result = reproduce(
        "sine", "--out", "out", "--model", "node", "--model", "node-supervised", "--seed", 0, "--seed", 1
    )
    later = json.loads((tmp_path / "out/results.json").read_text())
    assert all(row in later for row in rows) and len(later) == len(rows) + 6
    assert "Finished node on poisson, seed 0" not in result.stdout and "±" in result.stdout
    assert [row["skill"] for row in later if row["model"] == "node-supervised"] == [1, 1]
    assert "another experiment" in strode("reproduce", "sine", "--out", "out", "--epochs", 3).stderr


def test_digits_resume_within_a_model_to_the_same_result(tmp_path, monkeypatch):
    def stop(_, done):
        if done == 0.5:
            raise KeyboardInterrupt

    options = ("digits", "--model", "strode-rnn", "--out")
    with monkeypatch.context() as patch:
        patch.setattr("strode.paper.experiments.running.Model", lambda *a, **k: Model(*a, **{**k, "progress": stop}))
        assert strode("reproduce", *options, "cut", "--epochs", 2).exit_code != 0
    assert len(list(tmp_path.glob("cut/runs/*.checkpoint"))) == 1
    for folder in ("cut", "whole"):
        reproduce(*options, folder)
    assert (tmp_path / "cut/results.json").read_text() == (tmp_path / "whole/results.json").read_text()
    assert (tmp_path / "cut/predictions-exponential.png").exists() and not list(tmp_path.glob("cut/runs/*.checkpoint"))


def test_scores_on_a_case_worked_by_hand():
    test = Split(np.array([[0, 51, 153]], np.uint8), np.array([[1.0, 2.0, 5.0]]))
    repeated = Outcome.of(Answer(np.array([[2.0, 4.0, 10.0]]), test.sequences, test.sequences), test)
    assert repeated.scores == pytest.approx([1, 1, (0.2**2 + 0.4**2 + 0) / 3, (0.2**2 + 0.4**2) / 2])


def test_the_default_models_forecast_never_sees_the_row_that_it_predicts(data_folder):
    sequences = tones(np.random.default_rng(0).exponential(size=240).cumsum()).reshape(60, 4, 3)
    changed = np.concatenate([sequences[:10, :2], sequences[10:20, 2:]], 1)
    retimer = Retimer.load(data_folder / "format1-poisson.safetensors")
    before, after = (default_answer(retimer, sequences[20:], test) for test in (sequences[:10], changed))
    np.testing.assert_array_equal(before.forecasts[:, :2], after.forecasts[:, :2])
    told, blind = (np.mean((part[:, :-1] - sequences[:10, 1:]) ** 2) for part in before[1:])
    assert told < blind


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("cosine --out out", "sine or digits"),
        ("sine --out out --size huge", "small or paper"),
        ("digits --out out --model lstm", "--model must be"),
        ("sine --out out --seed -1", "--seed"),
        ("sine --out out --mnist here", "digits experiment"),
        ("digits --out out --mnist nowhere", "no train-images"),
        ("sine --out file", "as a folder"),
    ],
)
def test_a_bad_request_is_named_and_leaves_nothing(arguments, cause, tmp_path):
    (tmp_path / "file").write_text("mine")
    result = strode("reproduce", *arguments.split())
    assert result.exit_code == 1 and cause in result.stderr and [path.name for path in tmp_path.iterdir()] == ["file"]
