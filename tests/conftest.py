import gc
from pathlib import Path

import pandas as pd
import pytest
import torch
from hypothesis import settings
from recordings import at_random, lossy

import strode

# The suite runs on two workers.
torch.set_num_threads(1)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


def pytest_collection_finish():
    """The libraries hold millions of objects, which every full collection would walk again."""
    gc.freeze()


@pytest.fixture(scope="session")
def data_folder():
    return Path(__file__).parent / "data"


@pytest.fixture(scope="session")
def drops_model():
    return strode.Retimer("drops", effort=0.2).fit(lossy(1500)[0])


@pytest.fixture(scope="session")
def poisson_model():
    return strode.Retimer("poisson", effort=0.2).fit(at_random(1200)[0])


@pytest.fixture
def folder(tmp_path, monkeypatch, data_folder):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model").write_bytes((data_folder / "format1-drops.safetensors").read_bytes())
    pd.DataFrame(lossy(200)[0]).to_csv("log.csv", index=False)
    return tmp_path
