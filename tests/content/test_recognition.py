import numpy as np
from recordings import lossy, signal_of

from strode import Retimer
from strode.content import recognition
from strode.content.pretrained.differences import gap_features
from strode.data import Lattice


def test_recognition_has_no_seams_and_keeps_sequences_apart(monkeypatch, data_folder):
    source = Retimer.load(data_folder / "format1-drops.safetensors")._model.sources["recognition"]
    values = lossy(600)[0]
    together = source.evidence(signal_of(values, [400, 200]), Lattice.of(), None)
    monkeypatch.setattr(recognition, "WINDOW_GAPS", 70)
    for rows in (slice(400), slice(400, 600)):
        alone = source.evidence(signal_of(values[rows]), Lattice.of(), None)
        np.testing.assert_allclose(alone[1:], together[rows][1:], rtol=1.3e-6, atol=1e-5)


def test_mirrored_features_are_those_of_the_mirrored_rows():
    values = np.random.default_rng(0).standard_normal((2, 3, 40)).cumsum(-1)
    sequence, scale = np.arange(78).reshape(2, 39) // 25, np.ones((3, 1), np.float32)
    plain = gap_features(values, sequence, scale, scale)
    np.testing.assert_allclose(recognition.inverted(plain), gap_features(-values, sequence, scale, scale), atol=1e-5)
    backwards = gap_features(values[..., ::-1], sequence[:, ::-1], scale, scale)
    np.testing.assert_allclose(recognition.reversed_in_time(plain), backwards, atol=1e-5)
