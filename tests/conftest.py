from pathlib import Path

import pytest
from hypothesis import settings
from recordings import lossy

import strode

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_folder():
    return Path(__file__).parent / "data"


@pytest.fixture(scope="session")
def drops_model():
    return strode.Retimer("drops", effort=0.15).fit(lossy(1500)[0])
