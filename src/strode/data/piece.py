"""The result for one stretch of rows. A `Timing` is made by joining these."""

from typing import NamedTuple

from strode.data.events import Event
from strode.data.segments import Segments


class Piece(NamedTuple):
    """Its rows count from its own first, which is the last of the piece before it."""

    segments: Segments
    events: list[Event]
    step: float
    """The length of a tick under drops, and otherwise the mean gap."""
    steps: float
    """How many of those it spans."""
    witnesses: tuple[str, ...] = ()
    """The hints that would have shown a single lost sample."""
    noticed: float | None = None
    """The share of places at which the content would have, if it was asked."""
    information: float | None = None
    law_parameters: dict[str, float] | None = None
    """Where the content was read on every row, and a law was fitted to it."""
    notes: tuple[str, ...] = ()
