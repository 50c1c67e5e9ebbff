import numpy as np
import pytest
from recordings import signal_of
from scipy.optimize import approx_fprime

from strode.content import calibration_fitting
from strode.content.calibration import KEY_FRAME_SHARE, Calibration
from strode.content.calibration_fitting import LONG_ROWS, calibrate
from strode.content.linear.source import Linear
from strode.content.recognition import Recognition
from strode.content.source import EvidenceSource
from strode.data import Grid, Lattice
from strode.priors.drops import Drops
from strode.priors.poisson import Poisson
from strode.training.thinning import hide_rows

LATTICE = Lattice.of()


def source_like(kind, read):
    """With a real source's priors, and evidence read off the first channel."""
    traits = {name: getattr(kind, name) for name in ("name", "lattice_weight", "slow")}
    methods = {
        "fit": None,
        "arrays": None,
        "evidence": lambda self, signal, grid, prior: read(signal.steps()[:, :1], grid),
    }
    return type("Known", (EvidenceSource,), traits | methods)()


def calibrated(ticks, prior, rows=1000, seed=0, grid=LATTICE, **reads):
    signal = signal_of(ticks[:, None].astype(float))
    sources = {
        name: source_like({"linear": Linear, "recognition": Recognition}[name], read) for name, read in reads.items()
    }
    return calibrate(sources, hide_rows(signal, ticks >= 0, seed), grid, prior, rows)


def exact(gaps, grid):
    return -60 * np.abs(grid.points - gaps.clip(max=grid.size - 1))


def noisy(gaps, grid):
    measured = gaps + 0.4 * np.random.default_rng(0).standard_normal(gaps.shape)
    return -(((grid.points - measured) / 0.4) ** 2) / 2


def random(gaps, grid):
    return np.random.default_rng(1).standard_normal((len(gaps), grid.size))


@pytest.mark.parametrize("loss", [0.01, 0.2, 0.4])
@pytest.mark.parametrize("seed", range(3))
def test_perfect_evidence_is_trusted_at_any_loss_rate(loss, seed):
    prior = Drops(loss).pmf(Lattice.of())
    ticks = np.random.default_rng(seed).choice(len(prior), 1000, p=prior).cumsum()
    calibration = calibrated(ticks, prior, seed=seed, linear=exact, recognition=lambda *gaps: exact(*gaps) / 6)
    assert calibration.information > 0.8 and abs(calibration.bias) < 1


def test_a_true_source_is_trusted_and_a_random_one_is_not():
    ticks, prior = np.arange(2000), Drops().pmf(Lattice.of())
    weights = calibrated(ticks, prior, LONG_ROWS + 1, linear=noisy, recognition=random).weights
    assert weights["linear"] > 0.8 and weights.get("recognition", 0) < 0.1
    assert calibrated(ticks, prior, recognition=random).weights == {}


def test_a_slow_source_that_adds_nothing_is_left_out_of_a_long_recording():
    ticks, prior = np.arange(2000), Drops().pmf(Lattice.of())
    assert "linear" in calibrated(ticks, prior, linear=noisy, recognition=noisy).weights
    assert "linear" not in calibrated(ticks, prior, LONG_ROWS + 1, linear=noisy, recognition=noisy).weights


@pytest.mark.parametrize(("law", "grid"), [(Drops(), LATTICE), (Poisson(), Grid.up_to(8, 32))])
def test_the_fit_has_the_gradient_of_its_objective(law, grid, monkeypatch):
    gradients = []

    def note(objective, start, bounds):
        point = start - np.linspace(0.05, 0.2, len(start))
        gradients.append((objective(point)[1], approx_fprime(point, lambda moved: objective(moved)[0], 1e-7)))
        return start, 0.0

    monkeypatch.setattr(calibration_fitting, "maximise", note)
    calibrated(np.arange(200), law.pmf(grid), grid=grid, linear=noisy, recognition=random)
    np.testing.assert_allclose(*gradients[0], rtol=1e-4, atol=1e-3)


def test_lookalikes_bound_the_odds_of_a_loss_and_more_so_amid_faint_motion():
    grid = Lattice.of()
    certain = -1e6 * np.tile(grid.points <= 1, (2, 1))
    evidence = Calibration({"motion": 1.0}, lookalikes=0.01).apply(
        {"motion": certain}, grid, 2, np.array([False, True])
    )
    np.testing.assert_allclose(np.exp(evidence[:, 1] - evidence[:, 2]), [0.01, 0.01 + KEY_FRAME_SHARE], rtol=1e-3)
