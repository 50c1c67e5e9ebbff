from dataclasses import replace

import numpy as np
import pytest
import torch
from recordings import lossy

from strode import Retimer
from strode.content.pretrained import adaptation
from strode.errors import StrodeError
from strode.training.loop import QUICK_RECIPE, plain_adam, train


@pytest.mark.parametrize("stop_in", ["Trying uneven gaps", "Adapting to this recording"])
def test_a_fit_resumes_to_the_same_model(stop_in, tmp_path, monkeypatch):
    def stop(stage, done):
        if stage == stop_in and done > 0.7:
            raise KeyboardInterrupt

    def fit(progress=None, **options):
        return Retimer("jitter", effort=0.06, progress=progress).fit(lossy(150)[0], **options)

    for recipe in (QUICK_RECIPE, adaptation.RECIPE):
        monkeypatch.setitem(recipe.__dict__, "check_every", 2)
        monkeypatch.setitem(recipe.__dict__, "patience", 99)
    fit().save(tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        fit(stop, checkpoint=tmp_path / "state")
    reports = []
    fit(lambda *report: reports.append(report), checkpoint=tmp_path / "state").save(tmp_path / "resumed")
    stage, done = next(report for report in reports if report[0] != "Reading the clock")
    assert stage == stop_in and done > 0.6
    assert (tmp_path / "resumed").read_bytes() == (tmp_path / "whole").read_bytes()
    with pytest.raises(StrodeError, match="other data or settings"):
        Retimer("jitter", effort=0.06).fit(lossy(151)[0], checkpoint=tmp_path / "state")


def fit_line(spoil_batch, spoil_check):
    torch.manual_seed(0)
    line, points = torch.nn.Linear(2, 2), torch.randn(32, 2)

    def error(line):
        return (line(points) - 2 * points).square().mean()

    losses = (lambda line: error(line) * spoil_batch(), lambda line: error(line) * spoil_check)
    train(line, *losses, steps=200, learning_rate=0.1, report=lambda _: None, recipe=QUICK_RECIPE)
    return error(line).item()


def test_training_passes_over_batches_that_are_not_finite():
    assert fit_line(lambda: [1.0, 1.0, np.nan, np.inf][torch.randint(4, ())], 1.0) < 1e-3


@pytest.mark.parametrize("spoil", [np.nan, np.inf, -np.inf])
def test_training_that_never_has_a_finite_loss_says_so(spoil):
    with pytest.raises(StrodeError, match="no finite loss"):
        fit_line(lambda: spoil, spoil)


@pytest.mark.parametrize(("keeps_last", "kept"), [(False, 0.1), (True, 0.4)])
def test_the_best_check_is_kept_unless_the_recipe_keeps_the_last(keeps_last, kept):
    # Under a constant gradient, Adam moves by its learning rate at each step.
    network = torch.nn.ParameterList([torch.zeros(())])
    recipe = replace(plain_adam(check_every=1), keeps_last=keeps_last)
    train(network, lambda net: -net[0], lambda net: net[0], steps=4, learning_rate=0.1, report=id, recipe=recipe)
    assert network[0].item() == pytest.approx(kept)
