"""A progress bar, for work that passes two seconds in a terminal or a notebook."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Event, Thread

DELAY, _PAUSE = 2.0, 0.25
_steps: ContextVar[list[float] | None] = ContextVar("steps", default=None)


def is_watched() -> bool:
    """Whether standard error goes to a terminal or a notebook, and not to a pipe or a file."""
    return "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())


def is_shown(wanted: bool | None) -> bool:
    """Whether new work gets a bar. Work within other work only adds to that one's steps."""
    return _steps.get() is None and (is_watched() if wanted is None else wanted)


@contextmanager
def showing(label: str, wanted: bool | None = None) -> Iterator[None]:
    """Count the steps of some work. A thread draws them, since one step may be a long query."""
    steps, done = _steps.get() or [0.0], Event()
    drawing = Thread(target=_draw, args=(label, steps, done), daemon=True) if is_shown(wanted) else None
    token = _steps.set(steps)
    try:
        if drawing:
            drawing.start()
        yield
    finally:
        _steps.reset(token)
        done.set()
        if drawing and drawing.is_alive():
            drawing.join()


def advance(steps: float = 1) -> None:
    if counted := _steps.get():
        counted[0] += steps


def _draw(label: str, steps: list[float], done: Event) -> None:
    if not done.wait(DELAY):
        from tqdm import tqdm

        with tqdm(
            desc=label, initial=steps[0], leave=False, bar_format="{desc}: {n:,.0f} steps, {elapsed}"
        ) as bar:
            bar.start_t -= DELAY
            while not done.wait(_PAUSE):
                bar.n = steps[0]
                bar.refresh()
