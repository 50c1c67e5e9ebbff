"""numba's compiler, with a cache on disk that is never stale."""

import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import CodeType, ModuleType
from typing import Any

import numba
from numba.core.caching import FunctionCache

# Sums may be reordered, but NaN and infinity keep their meaning.
OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}}
_SETTINGS = json.dumps(OPTIONS, default=sorted)
NO_WRAPPERS: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}


class _Cache(FunctionCache):
    """numba's own cache watches one file, though it freezes in callees and constants, and fails if it is damaged."""

    def _index_key(self, *arguments: Any) -> Any:
        inputs = " ".join(_inputs(self._py_func.__code__, self._py_func.__globals__))
        return super()._index_key(*arguments), hashlib.sha256(inputs.encode()).hexdigest(), _SETTINGS

    def load_overload(self, *arguments: Any) -> Any:
        try:
            return super().load_overload(*arguments)
        except Exception:
            # Unpickling damaged bytes can raise anything.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, *arguments: Any) -> None:
        with suppress(OSError):
            super().save_overload(*arguments)


def _inputs(code: CodeType, names: dict[str, Any]) -> Iterator[str]:
    """All that a function's machine code depends on: its bytecode, and the globals that it names."""
    yield f"{code.co_code.hex()} {code.co_names}"
    for value in (*code.co_consts, *(names[name] for name in code.co_names if name in names)):
        if hasattr(value, "py_func"):
            yield from _inputs(value.py_func.__code__, value.py_func.__globals__)
        elif isinstance(value, CodeType):
            yield from _inputs(value, names)
        else:
            yield repr(getattr(value, "_fields", None) if isinstance(value, type | ModuleType) else value)


def dispatcher_for(function: Callable[..., Any], part: bool) -> Any:
    """A `part` is called only by other compiled functions, and is cached with them."""
    dispatcher = numba.njit(**OPTIONS, **(NO_WRAPPERS if part else {}))(function)
    if not part:
        with suppress(RuntimeError):
            dispatcher._cache = _Cache(function)
    return dispatcher
