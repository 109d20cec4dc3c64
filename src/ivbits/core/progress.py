"""A progress bar, for work that passes two seconds in a terminal or a notebook."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

_DELAY = 2.0


class _Bar(ExitStack):
    """It is made only when it is due, since making one outlasts a small analysis."""

    def __init__(self, label: str, shown: bool) -> None:
        super().__init__()
        self._label, self._shown, self._start = label, shown, time.monotonic()
        self._bar: Any = None

    def update(self, steps: float) -> None:
        if self._bar is None and self._shown and time.monotonic() - self._start > _DELAY:
            from tqdm.auto import tqdm

            form = "{desc}: {n:,.0f} steps, {elapsed}"
            self._bar = self.enter_context(tqdm(desc=self._label, leave=False, bar_format=form))
        if self._bar is not None:
            self._bar.update(steps)


_current: ContextVar[_Bar | None] = ContextVar("progress", default=None)


def is_watched() -> bool:
    """Whether standard error goes to a terminal or a notebook, and not to a pipe or a file."""
    return "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())


@contextmanager
def showing(label: str, wanted: bool | None = None) -> Iterator[None]:
    """Count the steps of some work, by default if it `is_watched`. Work within other work adds to that one's bar."""
    with _Bar(label, is_watched() if wanted is None else wanted) as bar:
        token = _current.set(_current.get() or bar)
        try:
            yield
        finally:
            _current.reset(token)


def advance(steps: float = 1) -> None:
    if bar := _current.get():
        bar.update(steps)
