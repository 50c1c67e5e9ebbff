"""Machine code for the loops over rows that arrays cannot express.

numba's cache sees only the file that a function is in, so keep its callees and constants there too.
numba is slow to import, so import that file only inside the functions that run it.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, but NaN and infinity keep their meaning.
OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}}


def compiled(function: Function) -> Function:
    """Compiled on first use. The code is kept on disk, unless there is nowhere to write."""
    try:
        return cast(Function, numba.njit(cache=True, **OPTIONS)(function))
    except RuntimeError:
        return cast(Function, numba.njit(**OPTIONS)(function))
