import numpy as np
import pytest
import torch

from pretraining import examples, training
from pretraining.network import Network
from pretraining.recordings.recording import simulate
from strode.content.pretrained.source import Pretrained
from strode.support.tensors import tensors_of
from strode.training.checkpoint import Checkpoint


def test_simulations_are_seeded_and_their_gaps_follow_their_law():
    runs = [simulate(np.random.default_rng(seed)) for seed in range(25)]
    np.testing.assert_array_equal(simulate(np.random.default_rng(3)).recording.values, runs[3].recording.values)
    assert all(len(run.gaps) == len(run.recording.values) == len(run.artefacts) for run in runs)
    steady = [run for run in runs if run.loss_chances is not None]
    expected = sum(len(run.gaps) * (1 - run.loss_chances[0]) for run in steady)
    assert sum((run.gaps > 1).sum() for run in steady) == pytest.approx(expected, rel=0.1)


@torch.no_grad()
def test_the_shipped_weights_fit_the_features_as_they_are_today():
    """These seeds were held out. No evidence scores 0."""
    windows = [examples.example(seed).window(0) for seed in range(16)]
    network = Network()
    network.load_state_dict(tensors_of(Pretrained.shipped().weights))
    assert training.loss_on(network, windows) < -0.05


def test_pretraining_resumes_to_the_same_weights(tmp_path, monkeypatch):
    def run(name, folder):
        training.main([str(tmp_path / name), str(tmp_path / folder), "--recordings", "2", "--steps", "4"])

    def stop(self, *state, save=Checkpoint.save):
        save(self, *state)
        raise KeyboardInterrupt

    monkeypatch.setattr(training, "CHECK_EVERY", 2)
    monkeypatch.setattr(training, "WINDOWS", 2)
    run("whole", "one")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpoint, "save", stop)
        run("resumed", "other")
    run("resumed", "other")
    assert (tmp_path / "resumed").read_bytes() == (tmp_path / "whole").read_bytes()
