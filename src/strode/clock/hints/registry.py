"""Every hint, declared once. The command line and the Python keywords are both made from this list.

`strode --help` reads it, so it names each hint's class and imports none.
"""

from enum import Flag, auto
from typing import NamedTuple


class Trait(Flag):
    NONE = 0
    POSITIONS = auto()
    """It says where in time some rows are."""
    SECONDS = auto()
    """It gives the times a unit."""
    COUNTS = auto()
    """It counts samples, which has meaning only on a steady clock."""
    COLUMN = auto()
    """Its value is a column's name or, in Python, one value for each row."""
    TOTAL = auto()
    """It describes one whole sequence."""
    CLOCK = POSITIONS | SECONDS
    TIMES = CLOCK | COLUMN
    SAMPLES = POSITIONS | COUNTS


class Option(NamedTuple):
    name: str
    hint: str | type
    """The `Hint`, or where it is in this package."""
    traits: Trait
    type: type
    metavar: str
    help: str


# Hints are weighed in this order, and each measures its rate against the positions that those before it gave.
# fmt: off
HINTS = [
    Option("rate", "rate:Rate", Trait.SECONDS, float, "HZ",
           "Gives seconds: the nominal rate under drops, else the mean."),
    Option("packet", "stamps_and_counter:Packet", Trait.SAMPLES, int, "N",
           "Rows come in packets of N. By default the stamps or counter show it."),
    Option("counter", "stamps_and_counter:Counter", Trait.SAMPLES | Trait.COLUMN, str, "COLUMN",
           "A count of samples or packets, which may wrap or restart."),
    Option("stamps", "stamps_and_counter:Stamps", Trait.TIMES, str, "COLUMN",
           "Unreliable times: coarse, late, shared, wrapping or jumping."),
    Option("missing", "total:Total", Trait.SAMPLES | Trait.TOTAL, int, "N",
           "Samples lost between the first row and the last."),
    Option("anchors", "anchors:Anchors", Trait.TIMES, str, "COLUMN",
           "Trusted times on a few rows, empty elsewhere."),
    Option("duration", "anchors:Duration", Trait.CLOCK | Trait.TOTAL, float, "SECONDS",
           "The time from the first row to the last."),
    Option("hints", "auto:Auto", Trait.NONE, str, "auto|none",
           "auto, the default, uses the file's own stamps and counter. none reads the signal alone."),
    Option("reorder", "stamps_and_counter:Reorder", Trait.NONE, bool, "",
           "Put swapped rows back in order, by the counter or stamps."),
    Option("time_unit", "times:TimeUnit", Trait.NONE, str, "UNIT",
           "Of stamps and anchors: s, ms, us, ns or days."),
    Option("date_format", "base:Hint", Trait.NONE, str, "FORMAT",
           "Of stamps and anchors, such as '%d/%m/%Y %H:%M'."),
]
# fmt: on
