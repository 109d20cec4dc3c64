"""Compiling inner loops with Numba, and saying so."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from ivbits.core.progress import is_watched

Function = TypeVar("Function", bound=Callable[..., Any])


class _Announcer(event.Listener):
    """Says once that one of our functions is being compiled. Loading one from the cache raises no event."""

    _said = False

    def on_start(self, started: Any) -> None:
        ours = started.data["dispatcher"].py_func.__module__.startswith("ivbits.")
        if ours and not self._said and is_watched():
            self._said = True
            print(
                "ivbits is compiling its search. This takes some seconds, once.", file=sys.stderr, flush=True
            )

    def on_end(self, ended: Any) -> None:
        """Say nothing more."""


event.register("numba:compile", _Announcer())  # type: ignore[no-untyped-call]


def compiled(function: Function) -> Function:
    """Compile a function when it is first called, and keep the result on disk if possible."""
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # There is nowhere to write a cache.
        return cast(Function, numba.njit(**options)(function))
