import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from recordings import lossy, signal_of
from threadpoolctl import threadpool_limits

from pretraining.network import Batch, Network
from strode.content.pretrained import reading
from strode.content.pretrained.context import Context
from strode.content.pretrained.features import features_of
from strode.content.pretrained.network import decode, encode
from strode.content.pretrained.source import Pretrained
from strode.data import Grid, Lattice
from strode.report.metrics import found
from strode.support.tensors import tensors_of

WEIGHTS = Pretrained.shipped().weights


@torch.no_grad()
@pytest.mark.parametrize("rows", [9, 200])
def test_numpy_and_torch_give_the_same_reading(rows):
    signals = [signal_of(lossy(rows)[0][:, :channels]) for channels in (1, 3)]
    windows = [features_of(signal, Context.of(signal), np.arange(rows)) for signal in signals]
    components, component_tests, shared, shared_tests = zip(*windows, strict=True)
    joined = np.concatenate(components), np.concatenate(component_tests), np.stack(shared), np.stack(shared_tests)
    network = Network()
    network.load_state_dict(tensors_of(WEIGHTS))
    outputs = network(Batch(*(torch.tensor(part).movedim(-1, 1) for part in joined), torch.tensor([1, 6])))
    for index, features in enumerate(windows):
        result = decode(WEIGHTS, *encode(WEIGHTS, features))
        for field, expected in zip(result, outputs[:-1], strict=True):
            np.testing.assert_allclose(field, expected[index], atol=1e-4)
        for grid in (Lattice.of(), Grid.up_to(6.0, cells=24)):
            assert result.evidence(grid).dtype == np.float32
            np.testing.assert_allclose(result.evidence(grid), outputs.evidence(grid)[index], atol=1e-3)


def test_reading_imports_no_torch_scipy_or_numba():
    script = """
import sys, numpy, safetensors.numpy
from strode.content.pretrained import reading
from strode.data import Signal
values = numpy.random.default_rng(0).standard_normal((100, 2))
reading.read(safetensors.numpy.load_file(reading.WEIGHTS), [Signal(values, numpy.isfinite(values), numpy.array([100]))])
print(*{"torch", "scipy", "numba"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == []


def test_short_sequences_are_read_in_the_context_of_other_rows():
    rows, ticks = lossy(2400, loss=0.02)
    places = 1 + np.flatnonzero(np.diff(ticks) > 1)
    picks = np.add.outer(places[(places > 1100) & (places < 2300)][:6], np.arange(-80, 80)).ravel()
    signal = replace(signal_of(rows[picks], [160] * 6), context=signal_of(rows[:1000]))
    together, alone = reading.read(WEIGHTS, [signal, signal.part(np.arange(160))])
    inner = signal.before > 0
    assert found(together.losses.max(1)[inner], np.diff(ticks[picks], prepend=0)[inner] > 1) == 1
    np.testing.assert_allclose(alone.losses[:80], together.losses[:80], atol=1e-3)


def test_threads_make_no_difference(monkeypatch):
    monkeypatch.setattr(reading, "BLOCK_ROWS", 200)
    results = []
    for threads in (1, 3):
        with threadpool_limits(threads):
            results.append(reading.read(WEIGHTS, [signal_of(lossy(600)[0])])[0].losses)
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize(
    "values",
    [np.zeros((200, 2)), np.arange(200.0)[:, None], 3.0 ** (np.arange(200) % 12)[:, None], np.eye(2), np.eye(40)],
    ids=["constant", "ramp", "explosive", "two rows", "as many channels as rows"],
)
def test_signals_that_no_filter_fits_give_finite_readings(values):
    assert all(np.isfinite(field).all() for field in reading.read(WEIGHTS, [signal_of(values)])[0])
