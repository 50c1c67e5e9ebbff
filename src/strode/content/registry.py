"""Every source of evidence, in the order in which they are fitted."""

from collections.abc import Mapping
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from strode.content.pretrained.source import Pretrained
from strode.content.source import EvidenceSource, Training
from strode.data import FRAMES, TABLE
from strode.io.model_file import Arrays


@dataclass(frozen=True)
class Deferred:
    """Stands for a source that needs torch or numba, which is imported only if it may apply or a model names it."""

    name: str
    place: str
    reads: str = TABLE
    needs_training: bool = True

    @property
    def source(self) -> type[EvidenceSource]:
        source: type[EvidenceSource] = resolve_name(f"strode.content.{self.place}")
        return source

    def applies(self, training: Training) -> bool:
        return training.allows(self.reads, self.needs_training) and self.source.applies(training)

    def choose_law(self, training: Training) -> Training:
        return self.source.choose_law(training)

    def fit(self, training: Training) -> Training:
        return self.source.fit(training)

    def restore(self, sizes: Mapping[str, Any], arrays: Arrays, device: str) -> EvidenceSource:
        return self.source.restore(sizes, arrays, device)


SOURCES: list[type[EvidenceSource] | Deferred] = [
    Deferred("flow", "flow.source:Flow"),
    Deferred("linear", "linear.source:Linear"),
    Pretrained,
    Deferred("recognition", "recognition.source:Recognition"),
    Deferred("motion", "motion.source:Motion", FRAMES),
    Deferred("regions", "motion.regions:Regions", FRAMES, needs_training=False),
    Deferred("current", "advection.source:Advection", FRAMES),
]
