"""The published models, as a user trains and keeps them."""

import numpy as np
import pytest
import torch

import strode
from strode.paper import Model, sine_waves
from strode.paper.sequences import Scaling
from strode.paper.settings import VARIANTS

TRAIN, VALIDATION, TEST = sine_waves(sizes=(200, 20, 20))
CLIPS = np.random.default_rng(0).integers(0, 256, (6, 3, 20, 18, 3), dtype=np.uint8)


def assert_same(one, other):
    for name, values in vars(one).items():
        np.testing.assert_array_equal(values, getattr(other, name))


@pytest.fixture(scope="module", params=VARIANTS)
def model(request):
    return Model(request.param, epochs=2).fit(TRAIN.sequences)


@pytest.mark.parametrize("name", VARIANTS)
def test_every_model_learns_a_steady_rotation_in_the_users_units(name):
    phases = np.random.default_rng(0).uniform(0, 7, (200, 1)) + 0.8 * np.arange(5)
    circles = 1e6 + np.stack([50 * np.sin(phases), np.cos(phases)], -1)
    result = (
        Model(name, epochs=15, learning_rate=0.01).fit(circles[:180], validation=circles[180:190]).infer(circles[190:])
    )
    error, if_repeated = (
        np.mean((guess[:, :3] - circles[190:, 1:4]) ** 2, (0, 1)) for guess in (result.predictions, circles[190:])
    )
    assert (error < if_repeated / 2).all() and (np.diff(result.times) > 0).all()


@pytest.mark.parametrize("kl", ["coded", "stated"])
def test_the_clocks_stay_monotone_under_violent_training(kl):
    model = Model(epochs=3, learning_rate=0.1, kl=kl, kl_weight=1.0).fit(TRAIN.sequences)
    network, times, states = model._fitted().network, torch.linspace(0, 5, 50), 3 * torch.randn(40, 8)
    assert (network.posterior.at(times, states).slope <= 0).all() and (network.prior.at(times, states).slope >= 0).all()
    weights = torch.cat([weight.flatten() for weight in network.posterior.parameters()])
    assert weights.max() == 0, "the constraint should have been needed"


def test_a_forecast_uses_nothing_from_the_future_but_strodes_prediction_does(model):
    changed = TEST.sequences.copy()
    changed[:, 5:] = -changed[:, 5:] + 1
    before, after = model.infer(TEST.sequences), model.infer(changed)
    np.testing.assert_array_equal(before.forecasts[:, :5], after.forecasts[:, :5])
    np.testing.assert_allclose(model.infer(changed[:, :5]).forecasts, before.forecasts[:, :5], atol=1e-5)
    np.testing.assert_allclose(model.infer(changed[:, :1]).forecasts, before.forecasts[:, :1], atol=1e-5)
    assert np.array_equal(before.predictions[:, 4], after.predictions[:, 4]) != model.name.startswith("strode")


def test_a_saved_model_gives_the_same_result(model, tmp_path):
    model.save(tmp_path / "model")
    assert_same(Model.load(tmp_path / "model").infer(TEST.sequences), model.infer(torch.from_numpy(TEST.sequences)))
    with pytest.raises(strode.StrodeError, match="paper's models, not a retiming model"):
        strode.Retimer.load(tmp_path / "model")


@pytest.mark.parametrize("clips", [CLIPS, CLIPS[..., 0], CLIPS[..., :1] / 255])
def test_images_of_any_size_come_back_in_their_own_shape(clips, tmp_path):
    Model("strode-rnn", width=2, epochs=1).fit(clips).save(tmp_path / "model")
    result = Model.load(tmp_path / "model").infer(clips)
    assert result.predictions.shape == result.forecasts.shape == clips.shape
    scaling = Scaling.of(clips, standardise=True)
    scaled = scaling.apply(clips, "cpu")
    np.testing.assert_allclose(scaled[:, :, 0], CLIPS[..., 0] / 255, atol=1e-6)
    np.testing.assert_allclose(scaling.undo(scaled), clips, atol=1e-4)


def test_a_supervised_baseline_follows_the_true_gaps():
    times = np.random.default_rng(0).exponential(size=(200, 4)).cumsum(1)
    ramps = np.random.default_rng(1).normal(size=(200, 1)) + times
    errors = []
    for given in (None, 1.7e9 + times):
        result = Model("node", epochs=20, learning_rate=0.01).fit(ramps, times=given).infer(ramps, times=given)
        errors.append(np.mean((result.predictions[:, :-1] - ramps[:, 1:]) ** 2))
    assert errors[1] < errors[0] / 5 and np.array_equal(result.times, 1.7e9 + times)


def interrupted(path, share, **settings):
    def stop(_, done):
        if done >= share:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Model(progress=stop, **settings).fit(TRAIN.sequences, checkpoint=path)


def test_an_interrupted_fit_resumes_to_the_same_result(tmp_path):
    interrupted(tmp_path / "state", 0.6, epochs=4)
    shares = []
    resumed = Model(epochs=4, progress=lambda _, done: shares.append(done))
    resumed.fit(TRAIN.sequences, checkpoint=tmp_path / "state")
    assert shares[0] > 0.5
    assert_same(resumed.infer(TEST.sequences), Model(epochs=4).fit(TRAIN.sequences).infer(TEST.sequences))
    with pytest.raises(strode.StrodeError, match="other data or settings"):
        Model(epochs=4).fit(TRAIN.sequences[1:], checkpoint=tmp_path / "state")


@pytest.mark.parametrize("kind", ["vectors", "images"])
def test_format_1_models_still_give_their_predictions(kind, data_folder):
    """These files stand for models that users have saved. Never regenerate them."""
    stored = np.load(data_folder / f"format1-paper-{kind}.npz")
    result = Model.load(data_folder / f"format1-paper-{kind}.safetensors").infer(stored["sequences"])
    for name, values in vars(result).items():
        np.testing.assert_allclose(values, stored[name], rtol=1e-3, atol=1e-3)


def test_a_format_1_checkpoint_still_resumes(data_folder, tmp_path):
    """It was written by a fit of the stored model, half way through."""
    stored, shares = np.load(data_folder / "format1-paper-vectors.npz"), []
    (tmp_path / "state").write_bytes((data_folder / "format1-paper-vectors.checkpoint").read_bytes())
    model = Model("strode-rnn", epochs=4, progress=lambda _, done: shares.append(done))
    result = model.fit(stored["sequences"], checkpoint=tmp_path / "state").infer(stored["sequences"])
    assert shares == [0.75, 1.0]
    np.testing.assert_allclose(result.predictions, stored["predictions"], atol=1e-4)


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: Model("lstm"), "must be one of"),
        (lambda: Model(epoch=3), "no setting 'epoch'"),
        (lambda: Model(epochs=0), "epochs must be"),
        (lambda: Model(kl="exact"), "coded"),
        (lambda: Model().infer(TEST.sequences), "not trained"),
        (lambda: Model().fit(TEST.sequences, times=TEST.times), "never reads true"),
        (lambda: Model("node").fit(TEST.sequences, times=TEST.times[:, 1:]), "one for each observation"),
        (lambda: Model("node").fit(TEST.sequences, times=TEST.times, validation=TEST.sequences), "validation_times"),
        (lambda: Model().fit(TEST.sequences, validation=np.zeros((3, 4, 2))), r"shape \(sequence, time, 1\)"),
        (lambda: Model().fit(np.zeros(50)), "are not"),
        (lambda: Model().fit(np.zeros((1, 50))), "one sequence"),
        (lambda: Model().fit(np.zeros((50, 1))), "at least 2"),
        (lambda: Model().fit(np.zeros((2, 2, 3, 32, 32))), "come last"),
        (lambda: Model().fit([[1, 2, 3], [1, 2]]), "differ in length"),
        (lambda: Model().fit([[1, np.nan], [1, 2]]), "missing"),
        (lambda: Model().fit([["a", "b"], ["c", "d"]]), "real numbers"),
    ],
)
def test_bad_input_is_named(attempt, cause):
    with pytest.raises(strode.StrodeError, match=cause):
        attempt()


def test_true_times_may_fall_for_a_step_but_not_run_backwards():
    sequences, times = np.random.default_rng(0).random((20, 4)), np.tile([1.0, 0.9, 2.0, 3.0], (20, 1))
    model = Model("node", epochs=1).fit(sequences, times=times)
    np.testing.assert_allclose(model.infer(sequences, times=times).times, times, rtol=1e-6)
    with pytest.raises(strode.StrodeError, match="run backwards"):
        model.infer(sequences, times=-times)
