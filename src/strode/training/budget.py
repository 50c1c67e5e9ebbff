"""What every part of one fit is told."""

from collections.abc import Callable
from dataclasses import dataclass

from strode.support.progress import Progress, silent
from strode.training.checkpoint import Checkpoint


@dataclass(frozen=True)
class Budget:
    """How hard to train, where, whom to tell, where to keep the state, and the seed of every draw."""

    effort: float = 1.0
    device: str = "cpu"
    progress: Progress = silent
    checkpoint: Checkpoint | None = None
    seed: int = 0

    def steps(self, usual: int) -> int:
        return max(1, round(usual * self.effort))

    def reporter(self, stage: str, part: int = 0, parts: int = 1) -> Callable[[float], None]:
        """Reports the share done of one of a stage's parts."""
        return lambda done: self.progress(stage, (part + done) / parts)
