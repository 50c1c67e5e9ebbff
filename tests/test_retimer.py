import numpy as np
import pandas as pd
import pytest
import torch
from recordings import at_random, lossy, tones

import strode
from strode.report.metrics import coverage, found, skill


def assert_well_formed(timing, sequence=None):
    frame = timing.to_frame()
    for _, rows in frame.groupby(np.zeros(len(frame)) if sequence is None else np.asarray(sequence)):
        assert rows.time_est.iloc[0] == 0 and np.isnan(rows.gap_est.iloc[0])
        np.testing.assert_allclose(np.diff(rows.time_est), rows.gap_est.iloc[1:], rtol=1e-6)
        assert (np.diff(rows.time_est) > 0).all()


def assert_intervals_hold(timing, times, widest):
    """The true times, in intervals that are on average under `widest` of the whole duration."""
    assert np.mean((timing.time_low - 1e-9 <= times) & (times <= timing.time_high + 1e-9)) > 0.8
    assert np.mean(timing.time_high - timing.time_low) < widest * np.max(times)


def test_losses_in_a_new_recording_are_found_and_counted(drops_model):
    rows, ticks = lossy(1000, loss=0.1, seed=1)
    timing = drops_model.infer(rows, rate=50)
    assert_well_formed(timing)
    assert_intervals_hold(timing, ticks / 50, widest=0.005)
    assert found(timing.p_lost[1:], np.diff(ticks) > 1) > 0.97
    assert np.mean(timing.lost_est[1:] == np.diff(ticks) - 1) > 0.99
    assert timing.time_est[-1] == pytest.approx(ticks[-1] / 50, rel=0.01)
    assert timing.law_parameters["loss"] == pytest.approx(np.mean(np.diff(ticks) > 1), abs=0.01)
    assert timing.unit == "seconds" and timing.carried > 0.75


def test_a_clean_recording_raises_no_alarm(drops_model):
    assert drops_model.infer(tones(np.arange(1000.0), seed=2)).p_lost.max() < 0.5


def test_a_burst_is_counted(drops_model):
    ticks = np.delete(np.arange(600.0), range(300, 306))
    lost = drops_model.infer(tones(ticks)).lost_est
    assert lost[300] == lost.sum() == 6


def test_auto_finds_random_times_and_recovers_them():
    # With less noise, gaps are known to within one cell of the grid, and intervals then hold nearly all.
    times = at_random(1500)[1]
    rows = tones(times, noise=0.02)
    timing = strode.retime(rows, effort=0.3)
    assert_well_formed(timing)
    assert_intervals_hold(timing, times / np.diff(times).mean(), widest=0.1)
    assert timing.law == "poisson" and "chose poisson" in timing.summary()
    assert timing.p_lost is None and np.nanmean(timing.gap_est) == pytest.approx(1)
    assert skill(timing.gap_est[1:], np.diff(times)) > 0.9
    assert 0.8 < coverage(timing.gap_est[1:], timing.gap_low[1:], timing.gap_high[1:], np.diff(times)) < 0.99


def test_auto_finds_a_steady_clock():
    assert strode.Retimer(effort=0.3).fit(lossy(800)[0]).law == "drops"


@pytest.mark.parametrize("gaps", ["auto", "drops", "jitter"])
def test_noise_gives_even_times_wide_intervals_and_a_warning(gaps):
    with pytest.warns(strode.WeakTimingWarning):
        timing = strode.retime(np.random.default_rng(0).standard_normal((800, 2)), gaps=gaps, effort=0.1)
    assert np.nanstd(timing.gap_est) < 0.05
    assert np.nanmin(timing.gap_high - timing.gap_low) > 0.9


@pytest.mark.parametrize("shape", [(100, 2), (61, 2), (200, 2, 2), (150, 3, 2)])
def test_short_noise_is_not_taken_for_losses(shape):
    with pytest.warns(strode.WeakTimingWarning):
        timing = strode.retime(np.random.default_rng(17).standard_normal(shape), gaps="drops", effort=0.05)
    assert timing.p_lost.max() < 0.5


def test_a_model_does_not_trust_itself_on_other_data(drops_model):
    with pytest.warns(strode.WeakTimingWarning):
        timing = drops_model.infer(np.random.default_rng(0).standard_normal((600, 3)))
    assert timing.p_lost.max() < 0.5
    assert timing.time_high[-1] - timing.time_low[-1] > 100


def test_a_still_stretch_is_not_a_lossy_one():
    rows, ticks = lossy(900)
    rows[300:600] = tones(np.full(300, ticks[300]))
    timing = strode.retime(rows, effort=0.1)
    assert timing.law == "drops"
    assert timing.p_lost[320:580].mean() < 0.15


def test_the_callers_torch_settings_do_not_matter(poisson_model):
    rows = at_random(100)[0]
    expected = poisson_model.infer(rows).gap_est
    torch.set_default_dtype(torch.float64)
    try:
        with torch.inference_mode():
            np.testing.assert_array_equal(poisson_model.infer(rows).gap_est, expected)
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


def test_a_seed_fixes_the_result_and_leaves_the_callers_generator_alone():
    rows, state = at_random(600)[0], torch.get_rng_state()
    first, again, other = (strode.retime(rows, gaps="hawkes", seed=seed, effort=0.05).gap_est for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first[1:], other[1:])
    assert torch.equal(state, torch.get_rng_state())


def test_arrays_tensors_and_frames_agree(drops_model):
    rows = lossy(200)[0]
    expected = drops_model.infer(rows).p_lost
    for data in (torch.tensor(rows, requires_grad=True), pd.DataFrame(rows)[[2, 0, 1]], rows.tolist(), rows[None]):
        np.testing.assert_array_equal(drops_model.infer(data).p_lost, expected)


def test_interleaved_sequences_of_any_length_come_back_in_input_order(drops_model):
    parts = [lossy(length, seed=length) for length in (300, 1, 120, 2)]
    table = pd.concat([pd.DataFrame(rows).assign(run=f"r{len(rows)}", tick=ticks) for rows, ticks in parts])
    table = table.sort_index(kind="stable")
    timing = drops_model.infer(table.drop(columns="tick"), by="run")
    assert_well_formed(timing, table.run)
    np.testing.assert_allclose(timing.time_est, table.tick, atol=0.5)


def test_many_short_sequences_can_be_fitted():
    rng = np.random.default_rng(0)
    times = rng.exponential(size=(300, 6)).cumsum(1) + 200 * rng.random((300, 1))
    timing = strode.retime(tones(times.ravel()).reshape(300, 6, 3), gaps="poisson", effort=0.15)
    assert skill(timing.gap_est.reshape(300, 6)[:, 1:].ravel(), np.diff(times).ravel()) > 0.8


def test_empty_cells_keep_their_rows_and_pass_for_no_loss(drops_model):
    rows, ticks = lossy(800, seed=3)
    rows[np.random.default_rng(0).random(rows.shape) < 0.03] = np.nan
    rows[400:404] = np.nan
    timing = drops_model.infer(rows)
    assert_well_formed(timing)
    lost = np.diff(ticks) > 1
    assert found(timing.p_lost[1:], lost) > 0.85
    assert timing.p_lost[1:][~lost].max() < 0.5


def test_units_do_not_matter():
    rows = lossy(400)[0]
    plain, scaled = (
        strode.retime(data, gaps="drops", effort=0.05) for data in (rows, rows * [1e200, 1e-9, 3] + [0, 0, 7])
    )
    np.testing.assert_array_equal(plain.lost_est, scaled.lost_est)
    assert plain.lost_est.sum() > 10


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"gaps": "even"}, "--gaps must be one of"),
        ({"rate": 0}, "--rate"),
        ({"rate": float("nan")}, "--rate"),
        ({"seed": -1}, "--seed"),
        ({"device": "abacus"}, "--device"),
        ({"by": "run"}, "no column 'run'"),
        ({"data": np.zeros((0, 2))}, "empty"),
        ({"data": np.zeros((2, 2, 2, 2))}, "shape"),
        ({"data": [[1.0, 2.0], [1.0]]}, "differ in length"),
        ({"data": np.ones(100) * 1j}, "complex"),
        ({"data": np.zeros(100, dtype=[("acc", "f4", (3,))])}, "structured"),
        ({"data": lossy(30)[0]}, "too few rows"),
        ({"data": np.broadcast_to(0.0, (10_000_001, 1)), "missing": 1}, "--missing needs the whole stream.*limit"),
    ],
)
def test_bad_arguments_are_named(arguments, cause):
    with pytest.raises(strode.StrodeError, match=cause):
        strode.retime(**{"data": lossy(100)[0], **arguments})


def test_infer_needs_a_model():
    with pytest.raises(strode.StrodeError, match="fit or load"):
        strode.Retimer().infer(lossy(100)[0])


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("gaps", ["drops", "poisson"])
def test_a_model_fitted_on_a_gpu_opens_on_a_cpu(gaps, tmp_path):
    rows = lossy(600)[0]
    retimer = strode.Retimer(gaps, device="cuda", effort=0.1).fit(rows)
    retimer.save(tmp_path / "model")
    reopened = strode.Retimer.load(tmp_path / "model").infer(rows)
    np.testing.assert_allclose(reopened.gap_est, retimer.infer(rows).gap_est, atol=0.05)


def test_the_neural_law_learns_gaps_of_two_lengths():
    rng = np.random.default_rng(0)
    times = np.cumsum(rng.gamma(60, np.where(rng.random(1500) < 0.6, 0.5, 1.75) / 60))
    timing = strode.retime(tones(times), gaps="neural", effort=0.2)
    assert_well_formed(timing)
    assert timing.law == "neural" and skill(timing.gap_est[1:], np.diff(times)) > 0.9
    deciles = [timing.law_parameters[name] for name in ("short", "median", "long")]
    assert deciles == pytest.approx(np.quantile(np.diff(times), [0.1, 0.5, 0.9]), abs=0.15)
    waits = strode.forecast(timing, 1).iloc[0] - timing.time_est[-1]
    assert waits.time_est == pytest.approx(1, abs=0.1) and "a tenth are under" in timing.summary()
