import numpy as np
import pytest
import safetensors.numpy
from recordings import lossy

import strode
from strode.io import model_file


@pytest.mark.parametrize("law", ["drops", "poisson"])
def test_format_1_models_still_give_their_predictions(law, data_folder):
    """These files stand for models that users have saved. Never regenerate them."""
    stored = np.load(data_folder / f"format1-{law}.npz")
    timing = strode.Retimer.load(data_folder / f"format1-{law}.safetensors").infer(stored["rows"])
    assert timing.law == law
    np.testing.assert_allclose(timing.gap_est, stored["gap_est"], atol=5e-3)
    assert np.corrcoef(timing.gap_est[1:], np.diff(stored["times"]))[0, 1] > 0.9


def test_a_model_of_commit_2063f2e_gives_its_results_on_a_new_recording(data_folder):
    """The sources are weighed again on the new rows, so the very same rows must be hidden."""
    stored = np.load(data_folder / "format1-pretrained.npz")
    timing = strode.Retimer.load(data_folder / "format1-pretrained.safetensors").infer(stored["rows"])
    assert timing.carried == pytest.approx(stored["carried"], abs=1e-4)
    np.testing.assert_allclose(timing.gap_est, stored["gap_est"], atol=1e-3)
    np.testing.assert_allclose(timing.time_high, stored["time_high"], atol=1e-3)


@pytest.mark.parametrize("name", ["drops", "poisson", "pretrained", "motion", "current"])
def test_a_released_model_is_saved_again_with_the_same_arrays(name, data_folder, tmp_path):
    path = data_folder / f"format1-{name}.safetensors"
    strode.Retimer.load(path).save(tmp_path / "again")
    (settings, arrays), (settings_again, arrays_again) = map(model_file.read_model, [path, tmp_path / "again"])
    assert settings_again["sources"] == settings["sources"] and arrays_again.keys() == arrays.keys()
    for key, array in arrays.items():
        np.testing.assert_array_equal(arrays_again[key], array, strict=True)


def test_a_saved_model_gives_the_same_result(drops_model, tmp_path):
    drops_model.save(tmp_path / "model")
    rows = lossy(300, seed=5)[0]
    assert strode.Retimer.load(tmp_path / "model").infer(rows).to_frame().equals(drops_model.infer(rows).to_frame())


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: content[:-9] + bytes([content[-9] ^ 1]) + content[-8:],
        lambda content: content.replace(b"drops", b"props"),
        lambda content: safetensors.numpy.save({"weight": np.ones(2)}),
        lambda content: model_file.encode_model({"law": "drops"}, {"weight": np.ones(2)}),
    ],
)
def test_damage_is_noticed(damage, data_folder, tmp_path):
    (tmp_path / "model").write_bytes(damage((data_folder / "format1-drops.safetensors").read_bytes()))
    with pytest.raises(strode.StrodeError, match="damaged"):
        strode.Retimer.load(tmp_path / "model")


def test_a_newer_format_asks_for_an_upgrade(drops_model, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(model_file, "FORMAT", model_file.FORMAT + 1)
        drops_model.save(tmp_path / "model")
    with pytest.raises(strode.StrodeError, match="upgrade"):
        strode.Retimer.load(tmp_path / "model")


@pytest.mark.parametrize("channels", [[0, 1], [0, 1, 2, 0]])
def test_other_columns_are_refused(drops_model, channels):
    with pytest.raises(strode.StrodeError, match="other columns"):
        drops_model.infer(lossy(100)[0][:, channels])
