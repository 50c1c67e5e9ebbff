"""Machine code for the loops over rows that arrays cannot express. numba is imported only when one of them runs."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])


class _Compiled:
    def __init__(self, function: Callable[..., Any], part: bool) -> None:
        self.py_func, self._part = function, part

    @cached_property
    def dispatcher(self) -> Any:
        from strode.support.code_cache import dispatcher_for

        return dispatcher_for(self.py_func, self._part)

    @property
    def _numba_type_(self) -> Any:
        """How numba sees this function when another calls it."""
        return self.dispatcher._numba_type_

    def __call__(self, *arguments: Any) -> Any:
        return self.py_func(*arguments) if self._part else self.dispatcher(*arguments)


def compiled(function: Function) -> Function:
    """Compiled on first use. The code is kept on disk, unless there is nowhere to write."""
    return cast(Function, _Compiled(function, part=False))


def compiled_part(function: Function) -> Function:
    """For a function that only compiled ones call, which then compiles sooner. From Python, it runs uncompiled."""
    return cast(Function, _Compiled(function, part=True))
