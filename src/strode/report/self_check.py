"""A check that needs no true times: hide rows that training never saw, and look for the places."""

from typing import NamedTuple

import numpy as np

from strode.analysis.content import content_of
from strode.content.calibration_fitting import evidence_on
from strode.content.model import Model
from strode.data import Floats, Timing, basis_of
from strode.report.metrics import found, step_sizes
from strode.training.holdout import FEWEST_GAPS
from strode.training.thinning import HiddenRowTest, hide_rows, span_log_chance

SEED = 20_210_718
"""Any seed but the one with which the sources were weighed, so that other rows are hidden."""


class SelfCheck(NamedTuple):
    """With rows hidden at `places` of `gaps`, the share of as many top suspects that each method gets right."""

    places: int
    gaps: int
    rounds: int
    own_model: bool
    strode: float
    step_size: float
    true_gaps: float | None
    """What knowing each gap exactly would find. Unless the clock is steady, that is far from all."""


def self_check(timing: Timing) -> SelfCheck | None:
    """None if there are too few rows to hide any."""
    basis = basis_of(timing)
    model = content_of(timing).surveyed
    suspects = basis.recording.suspected_filler
    real = basis.recording.without(suspects)
    if real.gap_count < FEWEST_GAPS or not model.sources:
        return None
    signal = model.signal(real)
    rng = np.random.default_rng(SEED)
    test = hide_rows(signal, model.unseen_rows(real), SEED)
    answers = evidence_on(test, model.used, model.grid, model.prior)
    evidence = model.calibration.apply(answers, model.grid, len(test.asked)).astype(np.float64)
    suspicion = -span_log_chance(evidence, np.ones_like(test.spans), test.chances, model.prior)
    true_gaps = _drawn_gaps(model, test, rng) if timing.p_lost is None else None

    # A gap that really lost samples is rightly suspected, with or without a hidden row.
    steps = test.signal.steps()[test.asked]
    lossy = np.zeros(len(signal), bool) if timing.p_lost is None else timing.p_lost[real.input_rows] > 0.5
    breaks = np.cumsum(lossy | np.roll(suspects, 1)[~suspects])
    scored = np.flatnonzero(breaks[test.origins] == breaks[test.origins - test.spans])
    # In random order, so that ties favour nobody.
    scored = rng.permutation(scored)
    hidden = test.spans[scored] > 1
    if not hidden.any():
        return None
    return SelfCheck(
        places=int(hidden.sum()),
        gaps=len(scored),
        rounds=round(test.copies),
        own_model=real.fingerprint == model.fitted_on,
        strode=found(suspicion[scored], hidden),
        step_size=max(found(size[scored], hidden) for size in step_sizes(steps)),
        true_gaps=None if true_gaps is None else found(true_gaps[scored], hidden),
    )


def _drawn_gaps(model: Model, test: HiddenRowTest, rng: np.random.Generator) -> Floats:
    """The test's gaps as they might really be, drawn from the fitted law."""
    gaps = rng.choice(model.grid.values, test.spans.sum(), p=model.prior)
    return np.asarray(np.add.reduceat(gaps, test.spans.cumsum() - test.spans))
