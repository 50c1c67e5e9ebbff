"""A check that needs no true times: hide rows that training never saw, and look for the places."""

from typing import NamedTuple

import numpy as np
import torch

from strode.estimator.model import Model, answer
from strode.metrics import found, step_sizes
from strode.recording import Floats
from strode.timeline.filler import suspected_filler
from strode.timing import Timing, basis_of
from strode.training.holdout import FEWEST_GAPS, LONGEST_STRETCH, held_out_rows, spread_sample
from strode.training.setting import seeded
from strode.training.thinning import QUESTIONS, Quiz, make_quiz, span_log_chance
from strode.vision.fields import frame_differences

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
    model, suspects = basis.model, suspected_filler(basis.recording)
    assert isinstance(model, Model)
    real = basis.recording.without(suspects)
    if real.gap_count < FEWEST_GAPS:
        return None
    signal, own_model = model.signal(real), real.fingerprint == model.fitted_on
    unseen = held_out_rows(signal) if own_model else spread_sample(len(signal), QUESTIONS // 2, LONGEST_STRETCH)
    with seeded(SEED):
        quiz = make_quiz(signal, unseen)
        answers = answer({name: model.sources[name] for name in model.blend.weights}, quiz, model.grid, model.masses)
        evidence = model.blend.apply(answers, model.grid, len(quiz.asked)).double()
        suspicion = -span_log_chance(evidence, torch.ones_like(quiz.spans), quiz.chances, model.masses).numpy()
        true_gaps = None if model.grid.lattice else _drawn_gaps(model, quiz)

    # A gap that really lost samples is rightly suspected, with or without a hidden row.
    spans, steps = quiz.spans.numpy(), np.diff(quiz.signal.values, axis=0)[quiz.asked - 1]
    if signal.footage:
        steps = frame_differences(quiz.signal)[quiz.asked, None]
    lossy = np.zeros(len(signal), bool) if timing.p_lost is None else timing.p_lost[real.input_rows] > 0.5
    breaks = np.cumsum(lossy | np.roll(suspects, 1)[~suspects])
    scored = np.flatnonzero(breaks[quiz.origins] == breaks[quiz.origins - spans])
    # In random order, so that ties favour nobody.
    scored = np.random.default_rng(SEED).permutation(scored)
    hidden = spans[scored] > 1
    if not hidden.any():
        return None
    return SelfCheck(
        places=int(hidden.sum()),
        gaps=len(scored),
        rounds=round(quiz.copies),
        own_model=own_model,
        strode=found(suspicion[scored], hidden),
        step_size=max(found(size[scored], hidden) for size in step_sizes(steps)),
        true_gaps=None if true_gaps is None else found(true_gaps[scored], hidden),
    )


def _drawn_gaps(model: Model, quiz: Quiz) -> Floats:
    """The quiz's gaps as they might really be, drawn from the fitted law."""
    gaps = model.grid.values[torch.multinomial(model.masses, int(quiz.spans.sum()), replacement=True)].numpy()
    return np.asarray(np.add.reduceat(gaps, (quiz.spans.cumsum(0) - quiz.spans).numpy()))
