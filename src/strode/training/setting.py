"""Where torch runs, and from which seed."""

import numbers
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from strode.errors import StrodeError

if TYPE_CHECKING:
    import torch


_GENERATOR = threading.RLock()
"""torch has one generator for all threads, so they take turns."""


def checked_device(device: "str | torch.device") -> str:
    if str(device) == "cpu":
        return "cpu"
    import torch

    try:
        torch.zeros(1, dtype=torch.float64, device=str(device)).cpu()
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        raise StrodeError(f"--device {str(device)!r} cannot be used here; try cpu") from error
    return str(device)


def checked_seed(seed: int) -> int:
    if not isinstance(seed, numbers.Integral) or not 0 <= int(seed) < 2**63:
        raise StrodeError(f"--seed must be a whole number from 0 to 2**63 - 1; got {seed!r}")
    return int(seed)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Put torch in a known state, and give the caller's back after. The CPU generator makes every draw."""
    import torch

    callers_dtype = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        with _GENERATOR, torch.random.fork_rng(devices=[]), torch.inference_mode(False), torch.enable_grad():
            torch.default_generator.manual_seed(seed)
            yield
    finally:
        torch.set_default_dtype(callers_dtype)
