"""The pretrained network as a source. A model keeps its own copy of the weights, so new ones never change it."""

from dataclasses import replace
from typing import Self

from torch import Tensor

from strode.content.calibration_fitting import LONG_ROWS
from strode.content.pretrained.adaptation import adapt
from strode.content.pretrained.network import Network
from strode.content.pretrained.reading import WEIGHTS, read
from strode.content.source import EvidenceSource, Training
from strode.data import Grid, Signal
from strode.io.model_file import read_model
from strode.priors.drops import Drops
from strode.training.distributed import broadcast
from strode.training.holdout import spread_sample
from strode.training.thinning import SHORTEST_SEQUENCE

SAMPLE_ROWS = 2_000
BOTH_WAYS_EFFORT = 0.5
PLAINLY_STEADY = -2.0
"""The mean log odds of an uneven clock."""


class Pretrained(EvidenceSource):
    name, leads, needs_training, continuous_share = "pretrained", True, False, 0.35

    def __init__(self, both_ways: bool) -> None:
        """`both_ways` takes the mean of a forward and a backward reading."""
        super().__init__()
        self.network, self.sizes = Network(), {"both_ways": both_ways}

    @classmethod
    def shipped(cls, device: str, both_ways: bool = False) -> Self:
        source = cls(both_ways)
        source.network.load_state_dict(read_model(WEIGHTS, "pretrained")[1])
        return source.to(device).eval()

    @classmethod
    def applies(cls, training: Training) -> bool:
        """On short sequences at uneven times, it could only dilute the flow."""
        short = training.signal.usual_length < SHORTEST_SEQUENCE and not training.grid.lattice
        return super().applies(training) and not training.from_scratch and not (short and "flow" in training.sources)

    @classmethod
    def choose_law(cls, training: Training) -> Training:
        """Where training is allowed, a clock that is not plainly steady is left for the flow to judge."""
        source, signal = cls.shipped(training.budget.device), training.signal
        sample = signal.stretches(spread_sample(len(signal), SAMPLE_ROWS, SAMPLE_ROWS // 4))
        uneven = broadcast(read(source.network, [sample])[0].uneven.mean().item())
        if uneven < (PLAINLY_STEADY if training.budget.effort else 0):
            return replace(training.under(Drops.name), provisional=True)
        return training if training.budget.effort else replace(training.with_continuous_law(source), provisional=True)

    @classmethod
    def fit(cls, training: Training) -> Training:
        signal, budget = training.signal, training.budget
        source = cls.shipped(budget.device, both_ways=budget.effort >= BOTH_WAYS_EFFORT and len(signal) <= LONG_ROWS)
        if budget.effort and signal.usual_length >= SHORTEST_SEQUENCE:
            adapt(source.network, training, source.sizes["both_ways"])
        return training.adding(source)

    def evidence(self, signal: Signal, grid: Grid, prior: Tensor) -> Tensor:
        if not self.sizes["both_ways"]:
            return self.quick_evidence(signal, grid, prior)
        forwards, backwards = (own.evidence(grid)[0] for own in read(self.network, [signal, signal.reversed()]))
        return (forwards + backwards.flip(0).roll(1, 0)) / 2

    def quick_evidence(self, signal: Signal, grid: Grid, prior: Tensor) -> Tensor:
        return read(self.network, [signal])[0].evidence(grid)[0]
