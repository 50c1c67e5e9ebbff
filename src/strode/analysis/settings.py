"""The user's choices for an analysis."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from strode.priors.registry import checked_name
from strode.support.checks import check_positive
from strode.support.progress import Progress, silent
from strode.training.budget import Budget
from strode.training.setting import checked_device, checked_seed


@dataclass(frozen=True)
class Settings:
    gaps: str = "auto"
    budget: Budget = Budget()  # noqa: RUF009
    checkpoint: Path | None = None
    presumes_steady: bool = False
    """Where no clock says how the rows were sampled, they are taken to be steady, and the content is not asked."""

    @classmethod
    def of(cls, gaps: str, seed: int, device: Any, effort: float, progress: Progress | None) -> "Settings":
        if effort != 0:
            check_positive(effort, "--effort", "0 or ")
        budget = Budget(effort, checked_device(device), progress or silent, seed=checked_seed(seed))
        return cls(checked_name(gaps), budget)

    def telling(self, progress: Progress) -> "Settings":
        return replace(self, budget=replace(self.budget, progress=progress))
