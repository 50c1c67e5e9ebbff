import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch
from recordings import lossy
from scipy import stats
from scipy.linalg import solve_triangular

from strode import Retimer
from strode.dynamics import beam, kalman
from strode.dynamics.alignment import gap_likelihoods, log_likelihood
from strode.estimator import model
from strode.gaps.drops import Drops
from strode.gaps.grid import Grid
from strode.progress import silent
from strode.recognition import features, network
from strode.recording import Signal
from strode.timeline.blend import Blend
from strode.timeline.blend_fitting import fit_blend
from strode.training.holdout import held_out_rows
from strode.training.thinning import make_quiz

LATTICE = Grid.whole_steps()


def signal_of(values, lengths=None):
    return Signal(values, np.ones(values.shape, dtype=bool), np.array(lengths or [len(values)]))


def test_alignment_matches_a_sum_over_every_placement():
    rng, size = np.random.default_rng(0), 5
    scores, weights, masses = rng.standard_normal((2, 3, size)), np.array([0.3, 0.7]), rng.dirichlet(np.ones(size))
    marginals = np.zeros((3, size))
    for mode, gaps in itertools.product(range(2), itertools.product(range(size), repeat=3)):
        elapsed = np.cumsum(gaps).clip(max=size - 1)
        weight = weights[mode] * masses[list(gaps)].prod() * np.exp(scores[mode, range(3), elapsed].sum())
        marginals[range(3), gaps] += weight
    arguments = torch.tensor(scores[None]), torch.tensor(np.log(weights)[None]), torch.tensor(masses)
    assert log_likelihood(*arguments).item() == pytest.approx(np.log(marginals[0].sum()))
    np.testing.assert_allclose(gap_likelihoods(*arguments)[0] * arguments[2], marginals / marginals[0].sum())


def test_beam_search_matches_enumeration(monkeypatch):
    """With a steady volatility and nothing pruned, the filters and the lattice are exact."""
    monkeypatch.setattr(kalman, "VOLATILITY_RATE", 0.0)
    monkeypatch.setattr(beam, "WIDTH", 16)
    taps, prior, rows = [1.2, -0.5, 0.1], np.array([0.7, 0.3]), np.array([0.0, 1.0, 3.5, 2.0, -1.5])
    marginals = np.zeros((4, 2))
    for skipped in itertools.product(range(2), repeat=4):
        slots = np.cumsum(np.add(skipped, 1)) - 1
        whiten = np.eye(8) - sum(tap * np.eye(8, k=-1 - lag) for lag, tap in enumerate(taps))
        response = solve_triangular(whiten, np.eye(8), lower=True)[slots]
        root = np.linalg.cholesky(kalman.FIRST_VOLATILITY * response @ response.T)
        errors, student = solve_triangular(root, rows[1:], lower=True), stats.t(kalman.DEGREES_OF_FREEDOM)
        densities = sum(chance * student.pdf(errors / factor**0.5) / factor**0.5 for chance, factor in kalman.SHOCKS)
        marginals[range(4), skipped] += (densities / root.diagonal()).prod() * prior[list(skipped)].prod()

    bank = kalman.Bank.of(np.array([taps]), np.zeros((1, kalman.RANK, 3)), longest_gap=2)
    inputs, draws = (
        (rows[:, None].astype(np.float32), np.ones(5, bool), prior),
        np.random.default_rng(0).random((2000, 5)),
    )
    decoded = [beam.decode(bank, *inputs, own) for own in draws]
    np.testing.assert_allclose(decoded[0].posterior[1:], marginals / marginals[0].sum(), atol=1e-5)
    assert decoded[0].log_likelihood.sum() == pytest.approx(np.log(marginals[0].sum() / student.pdf(0) ** 4), abs=1e-4)
    np.testing.assert_allclose(np.mean([own.skipped for own in decoded], 0), decoded[0].posterior[:, 1], atol=0.04)


def test_recognition_has_no_seams_and_keeps_sequences_apart(monkeypatch):
    torch.manual_seed(0)
    reader, values = network.Recognition(3, 3, lattice=True).eval(), lossy(600)[0]
    reader.projection.copy_(torch.eye(3))
    together = reader.evidence(signal_of(values, [400, 200]), LATTICE, None)
    monkeypatch.setattr(network, "WINDOW_GAPS", 70)
    torch.testing.assert_close(reader.evidence(signal_of(values[:400]), LATTICE, None)[1:], together[1:400])
    torch.testing.assert_close(reader.evidence(signal_of(values[400:]), LATTICE, None)[1:], together[401:])


def test_mirrored_features_are_those_of_the_mirrored_rows():
    torch.manual_seed(0)
    values, sequence, scale = torch.randn(2, 3, 40).cumsum(-1), torch.arange(78).view(2, 39) // 25, torch.ones(3, 1)
    plain = features.gap_features(values, sequence, scale, scale)
    torch.testing.assert_close(features.inverted(plain), features.gap_features(-values, sequence, scale, scale))
    backwards = features.gap_features(values.flip(-1), sequence.flip(-1), scale, scale)
    torch.testing.assert_close(features.reversed_in_time(plain), backwards)


def test_the_taps_have_the_gradient_of_their_output():
    torch.manual_seed(0)
    block, sequence = network._Block(3, dilation=2).double(), torch.tensor([[0, 0, 0, 0, -1, 1, 1, 1], [1] * 8])

    def output(hidden, weight, bias):
        return torch.func.functional_call(block, {"taps.weight": weight, "taps.bias": bias}, (hidden, sequence))

    assert torch.autograd.gradcheck(output, (torch.randn(2, 8, 3).double().requires_grad_(), *block.taps.parameters()))


@pytest.mark.parametrize("law", ["drops", "poisson"])
def test_the_seams_between_chunks_change_nothing(law, data_folder, monkeypatch):
    fitted = Retimer.load(data_folder / f"format1-{law}.safetensors")._model
    fitted = replace(fitted, blend=Blend(dict.fromkeys(fitted.sources, 0.5)))
    signal = signal_of(lossy(1900)[0], [50, 1700, 150])
    whole = fitted.evidence(signal, silent)
    monkeypatch.setattr(model, "CHUNK_ROWS", 777)
    torch.testing.assert_close(
        fitted.evidence(signal, silent)[signal.before > 0], whole[signal.before > 0], atol=2e-3, rtol=0
    )


def test_quiz_asks_only_about_held_out_rows_and_knows_its_answers():
    torch.manual_seed(0)
    signal = signal_of(np.arange(3000.0)[:, None], [1000, 1999, 1])
    held = held_out_rows(signal)
    quiz = make_quiz(signal, held, questions=4000)
    rows = quiz.signal.values[:, 0].astype(int)
    assert held[rows[quiz.asked]].all()
    np.testing.assert_array_equal(rows[quiz.asked] - rows[quiz.asked - 1], quiz.spans)
    np.testing.assert_array_equal(signal.sequence[rows[quiz.asked]], signal.sequence[rows[quiz.asked - 1]])
    assert (quiz.spans > 1).float().mean().item() == pytest.approx(0.1, abs=0.02)


def test_blend_trusts_a_true_source_and_not_a_random_one():
    torch.manual_seed(0)
    signal = signal_of(np.zeros((12_000, 1)))
    quiz, masses = make_quiz(signal, held_out_rows(signal), 4000), Drops().masses(LATTICE).detach()
    measured = quiz.spans[:, None] + 0.4 * torch.randn(len(quiz.spans), 1)
    true, random = -((LATTICE.points - measured) / 0.4).square().float() / 2, torch.randn(len(measured), LATTICE.size)
    blend = fit_blend({"linear": true, "recognition": random}, quiz, LATTICE, masses)
    assert blend.weights["linear"] > 0.8
    assert blend.weights.get("recognition", 0) < 0.1
    assert "linear" in fit_blend({"linear": true, "recognition": random}, quiz, LATTICE, masses, "linear").weights
    assert "linear" not in fit_blend({"linear": true, "recognition": true}, quiz, LATTICE, masses, "linear").weights
    assert fit_blend({"recognition": random}, quiz, LATTICE, masses).weights == {}
