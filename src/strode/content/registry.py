"""Every source of evidence, in the order in which they are fitted."""

from pkgutil import resolve_name
from typing import NamedTuple

from strode.content.source import EvidenceSource, Training
from strode.data import FRAMES, TABLE


class Deferred(NamedTuple):
    """Stands for a source that is slow to load, and is imported only if it may apply or a model names it."""

    name: str
    place: str
    reads: str = TABLE
    needs_training: bool = True


SOURCES: list[type[EvidenceSource] | Deferred] = [
    Deferred("flow", "flow.source:Flow"),
    Deferred("linear", "linear.source:Linear"),
    Deferred("pretrained", "pretrained.source:Pretrained", needs_training=False),
    Deferred("recognition", "recognition:Recognition"),
    Deferred("motion", "motion.source:Motion", FRAMES),
    Deferred("regions", "motion.regions:Regions", FRAMES, needs_training=False),
    Deferred("current", "advection.source:Advection", FRAMES),
]


def imported(entry: type[EvidenceSource] | Deferred) -> type[EvidenceSource]:
    return resolve_name(f"strode.content.{entry.place}") if isinstance(entry, Deferred) else entry


def applies(entry: type[EvidenceSource] | Deferred, training: Training) -> bool:
    can_take_part = training.signal.kind == entry.reads and (training.budget.effort > 0 or not entry.needs_training)
    return can_take_part and imported(entry).applies(training)
