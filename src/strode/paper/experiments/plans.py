"""What each experiment trains, and at what size."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from strode.errors import StrodeError
from strode.paper.settings import LARGEST, VARIANTS
from strode.simulate import digits, sine
from strode.simulate.splits import Splits
from strode.support.checks import check_count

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
    settings: dict[str, Any] = field(default_factory=dict)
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
        wanted = [name.strip().lower() for name in names]
        if unknown := [name for name in wanted if name not in (*allowed, "controls")]:
            raise StrodeError(f"--model must be one of {', '.join(allowed)}, controls; got {unknown[0]!r}")
        return [*CONTROLS, *(name for name in allowed if name in (wanted or USUAL))]


def make_plan(experiment: str, size: str, epochs: int | None = None, mnist: Path | None = None) -> Plan:
    experiment, size = experiment.strip().lower(), size.strip().lower()
    if size not in ("small", "paper"):
        raise StrodeError(f"--size must be small or paper; got {size!r}")
    if experiment == "sine":
        if mnist is not None:
            raise StrodeError("--mnist applies to the digits experiment alone")
        plan = Plan(experiment, sine.LAWS, (5000, 100, 100), {"standardise": False})
    elif experiment == "digits":
        settings = SMALL_DIGITS if size == "small" else {}
        plan = Plan(experiment, digits.LAWS, (5000, 1000, 1000), settings, mnist)
    else:
        raise StrodeError(f"the experiment must be sine or digits; got {experiment!r}")
    if epochs is None:
        return plan
    check_count(epochs, "--epochs", 1, LARGEST["epochs"])
    return replace(plan, settings={**plan.settings, "epochs": epochs})
