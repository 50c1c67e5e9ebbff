import numpy as np
import pytest
from recordings import at_random, lossy, signal_of, tones
from scipy.signal import lfilter

import strode
from pretraining.recordings import artefacts
from strode.content.pretrained import adaptation, reading, source
from strode.data import Lattice
from strode.inference.law_fitting import fit_law
from strode.priors.drops import DropsInSpells
from strode.priors.registry import candidates
from strode.report.metrics import found, skill


def test_an_effort_of_0_trains_nothing_and_finds_the_law_and_the_losses(monkeypatch):
    monkeypatch.setattr(adaptation, "train", None)
    rows, ticks = lossy(120, loss=0.08)
    retimer = strode.Retimer(effort=0).fit(rows)
    assert retimer.law == "drops" and list(retimer._model.sources) == ["pretrained"]
    assert found(retimer.infer(rows).p_lost[1:], np.diff(ticks) > 1) == 1


def test_it_reads_uneven_gaps_too():
    rows, times = at_random(600)
    timing = strode.retime(rows, effort=0)
    assert timing.law != "drops" and skill(timing.gap_est[1:], np.diff(times)) > 0.8


def test_it_cannot_tell_on_noise():
    with pytest.warns(strode.WeakTimingWarning):
        timing = strode.retime(np.random.default_rng(0).standard_normal((700, 4)), gaps="drops", effort=0)
    assert timing.p_lost.max() < 0.5 and timing.carried == 0


def test_units_signs_and_the_order_of_channels_make_no_difference():
    rows = lossy(300)[0]
    changed = (rows * [-3, 0.01, 50] + 7)[:, [2, 0, 1]]
    plain, other = reading.read(source.Pretrained.shipped().weights, [signal_of(rows), signal_of(changed)])
    np.testing.assert_allclose(other.losses, plain.losses, atol=0.05, rtol=0)


def test_blocks_keep_every_row_in_its_place(monkeypatch):
    rows, ticks = lossy(1000)
    monkeypatch.setattr(reading, "BLOCK_ROWS", 400)
    evidence = source.Pretrained.shipped(both_ways=True).evidence(signal_of(rows), Lattice.of(), None)
    assert found(evidence[1:, 2:].max(1), np.diff(ticks) > 1) == 1


@pytest.mark.parametrize("effort", [0, 0.1])
def test_artefacts_are_not_losses(effort):
    rng, rows = np.random.default_rng(0), tones(np.arange(1200.0), noise=0.02)
    rows[rng.integers(1200, size=10), rng.integers(3, size=10)] += rng.choice([-3, 3], 10)
    for row in rng.integers(1200, size=5):
        rows[row:, rng.integers(3)] += 2
    angle, slow = np.arange(1200) / 20 % 6.28 + 0.01 * rng.standard_normal(1200), rng.random(48).repeat(25)
    table = np.c_[rows, angle, slow, tones(np.arange(1200.0), 1, 0.02)[:, 0].clip(max=0.7)]
    timing = strode.retime(table, gaps="drops", columns=range(6), effort=effort)
    assert timing.p_lost.max() < 0.5 and timing.carried > 0.8


@pytest.mark.parametrize("artefact", [*artefacts.SUDDEN, *artefacts.LASTING])
def test_every_simulated_artefact_changes_the_values(artefact):
    clean = lfilter([1], [1, -0.9], np.random.default_rng(0).standard_normal((500, 4)), axis=0)
    artefact(spoiled := clean.copy(), np.random.default_rng(1))
    assert not np.array_equal(spoiled, clean) and not np.isinf(spoiled).any()


def test_a_saved_model_keeps_its_own_weights(drops_model, tmp_path, monkeypatch):
    drops_model.save(tmp_path / "model")
    newer = {name: 0 * array for name, array in source.Pretrained.shipped().weights.items()}
    monkeypatch.setattr(source, "_shipped_weights", lambda: newer)
    rows = lossy(200, seed=5)[0]
    assert strode.Retimer.load(tmp_path / "model").infer(rows).to_frame().equals(drops_model.infer(rows).to_frame())


def test_the_shipped_weights_are_small():
    assert reading.WEIGHTS.stat().st_size < 5e6


def test_a_loss_whose_place_is_vague_is_no_lossy_spell():
    def law(suspects, nats):
        evidence = np.full((3000, 17), -9.0, np.float32)
        evidence[:, 1] = 0
        evidence[:, 2] = np.where(suspects, nats, -5.0)
        return fit_law(candidates("drops"), evidence, rows == 0, Lattice.of())

    rows = np.arange(3000)
    assert not isinstance(law(rows % 100 > 88, 2.5), DropsInSpells)
    assert isinstance(law((rows % 1000 > 700) & (rows % 5 == 0), 9.0), DropsInSpells)
