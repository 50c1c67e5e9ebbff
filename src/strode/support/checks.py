"""Checks on the numbers and names that users pass."""

import math
import numbers
from collections.abc import Collection

from strode.errors import StrodeError


def check_positive(value: float | None, option: str, other: str = "") -> None:
    if value is not None and not (isinstance(value, numbers.Real) and abs(math.log10(max(value, 1e-300))) < 100):
        raise StrodeError(f"{option} must be {other}a positive, finite number; got {value!r}")


def check_count(value: int, option: str, least: int, most: int) -> None:
    if not (isinstance(value, numbers.Real) and least <= float(value) <= most and value == int(value)):
        raise StrodeError(f"{option} must be a whole number from {least} to {most:,}; got {value!r}")


def checked_choice(value: str, option: str, choices: Collection[str]) -> str:
    if (choice := str(value).strip().lower()) not in choices:
        allowed = " or ".join(choices) if len(choices) == 2 else f"one of {', '.join(choices)}"
        raise StrodeError(f"{option} must be {allowed}; got {value!r}")
    return choice
