"""The five models, and their sizes."""

from dataclasses import dataclass

from strode.errors import StrodeError
from strode.speech.features import HOP
from strode.support.checks import check_count, checked_choice

MODELS = ("strode", "ode-rnn", "rtn", "rnn", "dnn")
BASES = ("rnn", "rtn")
FRAMES_PER_STEP = 4
STEP = FRAMES_PER_STEP * HOP
"""Seconds between the network's outputs."""
STEP_MS = round(1000 * STEP)
MOST_LOOKAHEAD_MS = 2_000
TEACHER_STEPS = 4
"""How much further ahead a teacher hears than its student."""


@dataclass(frozen=True)
class Size:
    layers: int
    channels: int
    learning_rate: float
    widths: dict[str, int]
    """A model that is not here gets the width at which it has as many parameters as the first that is."""
    rotated: bool = True
    """SOAP in place of AdamW. Its cost grows with the cube of the width."""


SIZES = {
    "small": Size(2, 24, 3e-3, {"strode": 128}),
    # The paper's depth is not known. Eight layers bring its widths near its parameter counts.
    "paper": Size(8, 64, 5e-4, {"rtn": 1024, "ode-rnn": 1100, "strode": 900}, rotated=False),
}


@dataclass(frozen=True)
class Design:
    """Which parts a network has."""

    model: str = "strode"
    base: str = "rnn"
    lookahead_ms: int = 0

    @classmethod
    def checked(cls, model: str, base: str, lookahead_ms: int) -> "Design":
        check_count(lookahead_ms, "--lookahead-ms", 0, MOST_LOOKAHEAD_MS)
        if lookahead_ms % STEP_MS:
            raise StrodeError(f"--lookahead-ms must be a multiple of {STEP_MS}, one step; got {lookahead_ms}")
        design = cls(checked_choice(model, "--model", MODELS), checked_choice(base, "--base", BASES), int(lookahead_ms))
        if design.base == "rtn" and not design.generates:
            raise StrodeError(f"--base is for strode and ode-rnn; got --model {design.model}")
        return design

    @property
    def generates(self) -> bool:
        return self.model in ("strode", "ode-rnn")

    @property
    def relates(self) -> bool:
        return "rtn" in (self.model, self.base)

    @property
    def steps_ahead(self) -> int:
        return self.lookahead_ms // STEP_MS

    @property
    def teacher(self) -> "Design":
        return Design("rnn", lookahead_ms=self.lookahead_ms + TEACHER_STEPS * STEP_MS)


@dataclass(frozen=True)
class Shape:
    width: int
    layers: int
    channels: int
    units: int
