"""Two processes under torchrun, against one."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from recordings import write_logs
from voices import append, kaldi_folder

SCRIPT = Path(__file__).with_name("torchrun_commands.py")
LOGS = ["a.csv", "b.csv", "c.csv"]


@pytest.fixture(scope="module")
def runs(tmp_path_factory, data_folder):
    """The folder, with the results of one process in `one` and of two in `two`, and what the two printed."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("torchrun"))
        write_logs(*LOGS)
        append(kaldi_folder(Path("voices"), 7) / "wav.scp", "lost nowhere.wav")
        runpy.run_path(SCRIPT)["run_all"]("one", data_folder)
        launch = ["-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", "2"]
        done = subprocess.run(
            [sys.executable, *launch, SCRIPT, "two", data_folder], capture_output=True, text=True, timeout=200
        )
    assert done.returncode == 0, done.stderr
    return folder, done


def weights(folder, name):
    return [safetensors.numpy.load_file(folder / run / name) for run in ("one", "two")]


def test_retiming_splits_the_files_and_finds_the_same_losses(runs):
    folder, done = runs
    assert [done.stdout.count(f"{name}: Faulty") for name in LOGS] == [1, 1, 1]
    for name in LOGS:
        one, two = (pd.read_csv(folder / run / name) for run in ("one", "two"))
        assert one.lost_est.sum() > 5 and (one.lost_est != two.lost_est).sum() <= 2


def test_the_papers_model_takes_the_same_steps(runs):
    one, two = weights(runs[0], "sine/runs/poisson-strode-0.safetensors")
    assert all(np.allclose(one[name], two[name], atol=2e-5) for name in one)
    scores = [json.loads((runs[0] / run / "sine/results.json").read_text())[0]["mse"] for run in ("one", "two")]
    assert scores[0] == pytest.approx(scores[1], rel=1e-3)


def test_speech_trains_together_and_is_transcribed_alike(runs):
    folder, done = runs
    one, two = weights(folder, "speech")
    assert np.mean(np.concatenate([np.isclose(one[name], two[name], atol=1e-4).ravel() for name in one])) > 0.99
    assert len((heard := (folder / "two/heard").read_text()).splitlines()) == 7
    assert heard == (folder / "one/heard").read_text()
    assert done.stderr.count("lost (nowhere.wav") == 1
