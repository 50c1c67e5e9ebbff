import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch
from recordings import at_random

import strode
from strode.content.calibration import Calibration
from strode.content.flow import source
from strode.content.flow.alignment import gap_likelihoods, log_likelihood


def test_alignment_matches_a_sum_over_every_placement():
    rng, size = np.random.default_rng(0), 5
    scores, weights, prior = rng.standard_normal((2, 3, size)), np.array([0.3, 0.7]), rng.dirichlet(np.ones(size))
    marginals = np.zeros((3, size))
    for mode, gaps in itertools.product(range(2), itertools.product(range(size), repeat=3)):
        elapsed = np.cumsum(gaps).clip(max=size - 1)
        weight = weights[mode] * prior[list(gaps)].prod() * np.exp(scores[mode, range(3), elapsed].sum())
        marginals[range(3), gaps] += weight
    arguments = torch.tensor(scores[None]), torch.tensor(np.log(weights)[None]), torch.tensor(prior)
    assert log_likelihood(*arguments).item() == pytest.approx(np.log(marginals[0].sum()))
    np.testing.assert_allclose(gap_likelihoods(*arguments)[0] * arguments[2], marginals / marginals[0].sum())


def test_a_flow_that_was_fitted_to_few_gaps_gives_wider_intervals_also_once_saved(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "TRIAL_STEPS", 2)
    monkeypatch.setattr(source, "FULL_STEPS", 2)
    rows = at_random(source.FREE_PARAMETERS + 1)[0]
    strode.Retimer("jitter", effort=0.05).fit(rows).save(tmp_path / "model")
    retimer = strode.Retimer.load(tmp_path / "model")
    retimer._model = replace(retimer._model, calibration=Calibration({"flow": 0.1}, information=0.5))
    wide = retimer.infer(rows)
    flow = retimer._model.sources["flow"]
    assert flow.widening == 2
    flow.widening = 1.0
    plain = retimer.infer(rows)
    assert ((wide.gap_high - wide.gap_low)[1:] > (plain.gap_high - plain.gap_low)[1:]).all()
