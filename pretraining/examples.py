"""Simulated recordings as the network reads them. They are kept on disk, since making one costs more than using it."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from pretraining.network import COMPONENT_FEATURES, INVERTED, SHARED_FEATURES, Batch
from pretraining.recordings.recording import simulate
from strode.content.pretrained.context import Context
from strode.content.pretrained.features import FILTERS, SHARED_TESTS, features_of
from strode.content.pretrained.network import COUNTS, REACH
from strode.data import Grid, Lattice
from strode.io.atomic import make_folder, whole_file
from strode.priors.jitter import Jitter
from strode.training import distributed

EXAMPLE_ROWS = 1024
WINDOW_ROWS = 160
EXAMPLES_PER_FILE = 200
UNSEEN_SHARE = 0.25
"""So many examples are read with a context from other rows, as in the hidden-row test."""
LATTICE = Lattice.of()
CELLS = Grid.up_to(6.0, cells=96)
RESOLUTION = 1 / 16
"""Features are kept as single bytes."""
FEW_COMPONENTS = 6
WHOLE_SHARE = 0.25
"""So many windows keep all their components, though they have more than a few."""
COMPONENT_CELLS = COMPONENT_FEATURES + FILTERS * COUNTS
SHARED_CELLS = SHARED_FEATURES + SHARED_TESTS * COUNTS + 2
SIGNS = torch.tensor([[1] * COMPONENT_FEATURES, INVERTED], dtype=torch.bfloat16)[:, None] * RESOLUTION


class Window(NamedTuple):
    """`bins` and `artefacts` are for each row, and `bins` is -1 where there is no gap."""

    features: Batch
    bins: Tensor
    artefacts: Tensor
    log_prior: Tensor

    @property
    def steady(self) -> bool:
        return len(self.log_prior) == LATTICE.size


class Example(NamedTuple):
    """A stretch of one recording. A row of `cells` holds each component's features, the shared ones, and the truth."""

    cells: Tensor
    log_prior: Tensor

    @property
    def components(self) -> int:
        return self.cells.shape[1] // COMPONENT_CELLS

    def window(self, start: int, kept: Tensor | slice = slice(None), inverted: Tensor | int = 0) -> Window:
        components, shared = self.cells[start : start + WINDOW_ROWS].tensor_split([-SHARED_CELLS], 1)
        components = components.unflatten(1, (-1, COMPONENT_CELLS)).transpose(0, 1)[kept].contiguous().bfloat16()
        rest = shared[None, :, :-2].bfloat16() * RESOLUTION
        features = Batch(
            components[..., :COMPONENT_FEATURES] * SIGNS[inverted],
            components[..., COMPONENT_FEATURES:].unflatten(2, (-1, COUNTS)) * RESOLUTION,
            rest[..., :SHARED_FEATURES],
            rest[..., SHARED_FEATURES:].unflatten(2, (-1, COUNTS)),
            torch.tensor([len(components)]),
        )
        return Window(features, shared[:, -2].long(), shared[:, -1].float(), self.log_prior)

    def varied_window(self) -> Window:
        """Leaving out some of many components, and negating others, slows memorising."""
        count = self.components
        kept = torch.randperm(count)
        if count > FEW_COMPONENTS and torch.rand(()) >= WHOLE_SHARE:
            kept = kept[: 2 + count * 5 // 9]
        start = int(torch.randint(len(self.cells) - WINDOW_ROWS + 1, ()))
        return self.window(start, kept, torch.randint(2, (len(kept),)))


def example(seed: int) -> Example:
    recording, gaps, chances, spread, artefacts = simulate(rng := np.random.default_rng(seed))
    filled = np.where(np.isfinite(recording.values).any(0), recording.values, 0.0)
    signal = recording.signal(np.nanmean(filled, 0), np.nanstd(filled, 0) + 1e-9)
    rows = np.arange(len(filled))
    first = int(rng.integers(max(1, len(rows) - EXAMPLE_ROWS)))
    wanted = (rows >= first) & (rows < first + EXAMPLE_ROWS)
    shown = (rows >= first - REACH) & (rows < first + EXAMPLE_ROWS + REACH)
    if rng.random() < UNSEEN_SHARE and len(rows) > 1.5 * EXAMPLE_ROWS:
        features = features_of(signal.stretches(shown), Context.of(signal.stretches(~wanted)), None)
    else:
        features = features_of(signal.stretches(shown), Context.of(signal), rows[shown])
    if chances is None:
        grid, prior = CELLS, Jitter(spread=min(spread, 0.999)).pmf(CELLS)
    else:
        grid, prior = LATTICE, np.append(0, chances)
    bins = np.where(signal.before > 0, np.round(gaps / grid.step).clip(max=grid.size - 1), -1)
    tests = features.component_tests.reshape(len(features.components), FILTERS * COUNTS, -1)
    parts = [*np.hstack([features.components, tests]), features.shared, *features.shared_tests]
    cells = np.vstack([np.round(np.vstack(parts) / RESOLUTION), bins[shown], artefacts[shown]]).astype(np.int8)
    # A recording that is shorter than a window is repeated.
    picks = np.resize(np.flatnonzero(wanted[shown]), max(wanted.sum(), WINDOW_ROWS))
    return Example(torch.from_numpy(cells.T[picks].copy()), torch.from_numpy(np.log(prior + 1e-12)).float())


def stored_examples(folder: Path, count: int) -> list[Example]:
    """Those of the first `count` seeds. The processes share the files that are still missing, and all then map them."""
    make_folder(folder)
    parts = [range(first, min(count, first + EXAMPLES_PER_FILE)) for first in range(0, count, EXAMPLES_PER_FILE)]
    files = [(seeds, folder / f"{seeds.start}-{seeds.stop}.safetensors") for seeds in parts]
    for seeds, path in distributed.own_share(files):
        if not path.exists():
            tensors = {f"{seed}/{name}": part for seed in seeds for name, part in example(seed)._asdict().items()}
            with whole_file(path) as draft:
                safetensors.torch.save_file(tensors, draft)
    distributed.all_gather(None)
    stored = {name: tensor for _, path in files for name, tensor in safetensors.torch.load_file(path).items()}
    return [Example(*(stored[f"{seed}/{name}"] for name in Example._fields)) for seed in range(count)]
