"""Fitting the sources of evidence to a recording. No time or label enters here."""

from contextlib import nullcontext

from strode.content.calibration import Calibration
from strode.content.calibration_fitting import calibrate, hidden_row_test
from strode.content.registry import SOURCES, applies, imported
from strode.content.source import Training
from strode.data import Signal
from strode.priors.drops import Drops
from strode.priors.poisson import Poisson
from strode.training.budget import Budget
from strode.training.holdout import held_out_rows
from strode.training.setting import seeded


def fit_sources(signal: Signal, gaps: str, budget: Budget) -> tuple[Training, Calibration]:
    """Every source that applies, and their weights. `gaps` names the law, or is "auto"."""
    held = held_out_rows(signal)

    def fit_under(law: str) -> tuple[Training, Calibration]:
        training = Training.start(signal, held, budget, law)
        for source in SOURCES:
            if training.law == "auto" and applies(source, training):
                training = imported(source).choose_law(training)
        for source in SOURCES:
            if source.name not in training.sources and applies(source, training):
                training = imported(source).fit(training)
        budget.progress("Weighing the evidence", 0.0)
        test = hidden_row_test(training.sources, signal, held, training.grid, budget.seed, budget.effort)
        return training, calibrate(training.sources, test, training.grid, training.prior, len(signal))

    # At an effort of 0 nothing draws from torch, which is then not imported.
    with seeded(budget.seed) if budget.effort else nullcontext():
        training, calibration = fit_under(gaps)
        doubted = training.provisional and not calibration.weights
        if doubted and training.law != Drops.name:
            # Tiny gaps explain a still stretch well enough to be chosen, and then explain nothing else.
            training, calibration = fit_under(Drops.name)
    if doubted and not calibration.weights:
        # With nothing to go on, the honest law is the one that promises least.
        training = training.under(Poisson.name)
    return training, calibration
