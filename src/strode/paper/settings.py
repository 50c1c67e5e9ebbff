"""The published models' names and settings."""

from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

from strode.errors import StrodeError
from strode.support.checks import check_count, check_positive


class Variant(NamedTuple):
    title: str
    infers_times: bool
    recurrent: bool


VARIANTS = {
    "node": Variant("NODE", infers_times=False, recurrent=False),
    "ode-rnn": Variant("ODE-RNN", infers_times=False, recurrent=True),
    "strode": Variant("STRODE", infers_times=True, recurrent=False),
    "strode-rnn": Variant("STRODE-RNN", infers_times=True, recurrent=True),
}
LARGEST = {"width": 1024, "time_width": 1024, "batch": 100_000, "epochs": 100_000}


@dataclass(frozen=True)
class Settings:
    width: int
    """Of the state for vectors. For images, of the first convolution, and the state is four times that."""
    time_width: int
    learning_rate: float
    epochs: int
    kl_weight: float
    kl_floor: float
    """Added to each derivative before its logarithm."""
    batch: int = 50
    kl: str = "coded"
    standardise: bool = True

    def __post_init__(self) -> None:
        for name, most in LARGEST.items():
            check_count(getattr(self, name), name, 1, most)
            object.__setattr__(self, name, int(getattr(self, name)))
        for name in ("learning_rate", "kl_floor", "kl_weight"):
            if not (name == "kl_weight" and self.kl_weight == 0):
                check_positive(getattr(self, name) or 0, name)
            object.__setattr__(self, name, float(getattr(self, name)))
        if self.standardise not in (True, False):
            raise StrodeError(f"standardise must be True or False; got {self.standardise!r}")
        object.__setattr__(self, "standardise", bool(self.standardise))
        if self.kl not in ("coded", "stated"):
            raise StrodeError(f"kl must be 'coded' or 'stated'; got {self.kl!r}")

    def changed(self, changes: dict[str, Any]) -> "Settings":
        names = [field.name for field in fields(self)]
        if unknown := sorted(set(changes) - set(names)):
            raise StrodeError(f"there is no setting {unknown[0]!r}; the settings are {', '.join(names)}")
        return replace(self, **changes)


FOR_VECTORS = Settings(width=8, time_width=16, learning_rate=3e-4, epochs=20, kl_weight=1e-7, kl_floor=1e-6)
FOR_IMAGES = Settings(width=128, time_width=64, learning_rate=5e-4, epochs=50, kl_weight=5e-5, kl_floor=0.01)
