"""The one training loop."""

import copy
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor, nn

from strode.errors import StrodeError
from strode.progress import Progress, silent

Network = TypeVar("Network", bound=nn.Module)

WARM_UP_STEPS = 30
CHECK_EVERY = 50
PATIENCE = 5
WEIGHT_DECAY = 0.05


@dataclass(frozen=True)
class Budget:
    """How hard to train, where, and whom to tell."""

    effort: float = 1.0
    device: str = "cpu"
    progress: Progress = silent

    def steps(self, usual: int) -> int:
        return max(1, round(usual * self.effort))


def train(
    network: Network,
    batch_loss: Callable[[Network], Tensor],
    held_out_loss: Callable[[Network], Tensor],
    *,
    steps: int,
    learning_rate: float,
    report: Callable[[float], None],
) -> float:
    """Leave `network` at the running average of its weights that did best on held-out rows.

    Returns that held-out loss. Stops early after `PATIENCE` checks with no gain.
    """
    groups = [
        {"params": [p for p in network.parameters() if p.ndim > 1], "weight_decay": WEIGHT_DECAY},
        {"params": [p for p in network.parameters() if p.ndim <= 1], "weight_decay": 0.0},
    ]
    optimiser = torch.optim.AdamW(groups, learning_rate, betas=(0.9, 0.98), foreach=True)
    average = copy.deepcopy(network).eval()
    best_loss, best_state, stale = math.inf, None, 0
    network.train()
    for step in range(1, steps + 1):
        for group in optimiser.param_groups:
            group["lr"] = learning_rate * min(1.0, step / WARM_UP_STEPS, 2 * (1 - step / steps) + 0.02)
        optimiser.zero_grad()
        batch_loss(network).backward()
        if nn.utils.clip_grad_norm_(network.parameters(), 1.0).isfinite():
            optimiser.step()
        with torch.no_grad():
            for averaged, current in zip(average.parameters(), network.parameters(), strict=True):
                averaged.lerp_(current, max(0.02, 5 / (step + 4)))
            if step % CHECK_EVERY == 0 or step == steps:
                loss, stale = held_out_loss(average).item(), stale + 1
                if loss < best_loss:
                    best_loss, best_state, stale = loss, copy.deepcopy(average.state_dict()), 0
        report(step / steps)
        if stale >= PATIENCE:
            break
    if best_state is None:
        raise StrodeError("training gave no finite loss; look for extreme values in the signal columns")
    network.load_state_dict(best_state)
    network.eval()
    return best_loss


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Put torch in a known state, and give the caller's back after. The CPU generator makes every draw."""
    callers_dtype = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        with torch.random.fork_rng(devices=[]), torch.inference_mode(False), torch.enable_grad():
            torch.default_generator.manual_seed(seed)
            yield
    finally:
        torch.set_default_dtype(callers_dtype)
