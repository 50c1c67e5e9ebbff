"""What each experiment trains, and at what size."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from strode.errors import StrodeError
from strode.paper.settings import LARGEST, VARIANTS
from strode.simulate import digits, sine
from strode.simulate.splits import Splits
from strode.support.checks import check_count, checked_choice

SUPERVISED = ("node-supervised", "ode-rnn-supervised")
DEFAULT = "default"
CONTROLS = ("control-count-from-0", "control-count-from-1", "control-constant")
MODELS = (*VARIANTS, *SUPERVISED, DEFAULT, *CONTROLS)
USUAL = (*VARIANTS, DEFAULT)
SMALL_DIGITS = {"width": 16, "epochs": 12}


@dataclass(frozen=True)
class Plan:
    experiment: str
    datasets: tuple[str, ...]
    sizes: tuple[int, int, int]
    settings: dict[str, Any]
    """Those that differ from the published ones."""
    mnist: Path | None = None
    effort: float = 1.0
    """For the default model."""

    def data(self, dataset: str, seed: int) -> Splits:
        if self.experiment == "sine":
            return sine.sine_waves(dataset, sizes=self.sizes, seed=seed)
        return digits.rotating_digits(dataset, sizes=self.sizes, seed=seed, mnist=self.mnist)

    def models(self, names: list[str]) -> list[str]:
        """The controls always run, and first, since they take no time."""
        allowed = (*USUAL, *SUPERVISED)
        wanted = [checked_choice(name, "--model", (*allowed, "controls")) for name in names]
        return [*CONTROLS, *(name for name in allowed if name in (wanted or USUAL))]


def make_plan(experiment: str, size: str, epochs: int | None = None, mnist: Path | None = None) -> Plan:
    size = checked_choice(size, "--size", ("small", "paper"))
    changes = {}
    if epochs is not None:
        check_count(epochs, "--epochs", 1, LARGEST["epochs"])
        changes["epochs"] = epochs
    if checked_choice(experiment, "the experiment", ("sine", "digits")) == "digits":
        smaller = SMALL_DIGITS if size == "small" else {}
        return Plan("digits", digits.LAWS, (5000, 1000, 1000), smaller | changes, mnist)
    if mnist is not None:
        raise StrodeError("--mnist applies to the digits experiment alone")
    return Plan("sine", sine.LAWS, (5000, 100, 100), {"standardise": False} | changes)
