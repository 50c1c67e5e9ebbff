"""Machine code for the loops over rows that arrays cannot express."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, but NaN and infinity keep their meaning.
OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}}
NO_WRAPPERS: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def compiled(function: Function) -> Function:
    """Compiled on first use. The code is kept on disk, unless there is nowhere to write."""
    try:
        return cast(Function, numba.njit(cache=True, **OPTIONS)(function))
    except RuntimeError:
        return cast(Function, numba.njit(**OPTIONS)(function))


def compiled_part(function: Function) -> Function:
    """For a function that only compiled ones call, which then compiles sooner."""
    return cast(Function, numba.njit(**OPTIONS, **NO_WRAPPERS)(function))
