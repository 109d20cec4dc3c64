"""Running independent tasks on several cores. The results come in order, whatever the number of workers."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from functools import cache, partial
from itertools import chain, islice
from typing import Any, TypeVar, cast

from ivbits.core.progress import advance

Item = TypeVar("Item")
Value = TypeVar("Value")

# Once glibc has freed a block this large, it reuses smaller ones. Else a fifth of the time goes to page faults.
bytes(31 * 2**20)


@cache
def cores() -> int:
    """Return the number of cores that this process may use."""
    from joblib import cpu_count

    return int(cpu_count())


def in_parallel(
    tasks: Sequence[Callable[[], Value]], workers: int | None = None, *, threads: bool = False
) -> Iterator[Value]:
    """Yield each task's result, from one worker for each core by default. One worker is this thread.

    Processes neither fork nor import the caller's script, and take about a second to start. Threads help only
    with work that releases the interpreter's lock.
    """
    return _run(tasks, max(min(workers or cores(), len(tasks)), 1), "threading" if threads else "loky")


def share_out(tasks: Sequence[Callable[[], Value]]) -> list[Value]:
    """Return the results of tasks that mostly release the interpreter's lock. Idle threads help this one with them."""
    found: dict[int, Value] = {}
    places = iter(range(len(tasks)))

    def take() -> None:
        for place in places:
            found[place] = tasks[place]()
            advance()

    pool, helpers = _threads(os.getpid())
    helping = [pool.submit(take) for _ in range(min(helpers, len(tasks) - 1))]
    try:
        take()
    finally:
        deque(places, 0)  # After a failure, no more are begun.
        # A helper that has not begun may be waiting for the thread that runs this.
        begun = [helper for helper in helping if not helper.cancel()]
    for helper in begun:
        helper.result()
    return [found[place] for place in range(len(tasks))]


def on_every_core(work: Callable[[Item], Value], items: Iterator[Item]) -> Iterator[Value]:
    """Yield the result for each item, in order, from threads. Only a few items are held at a time."""
    if len(first := [*islice(items, 2)]) < 2:
        yield from map(work, first)
        return
    with ThreadPoolExecutor(workers := cores()) as pool, one_thread():
        running: deque[Future[Value]] = deque()
        for item in chain(first, items):
            running.append(pool.submit(work, item))
            if len(running) > workers:
                yield running.popleft().result()
        yield from (one.result() for one in running)


def one_thread() -> AbstractContextManager[object]:
    """Keep linear algebra to the thread that calls it. More would round differently, and fight with ours."""
    return cast(AbstractContextManager[object], _libraries().limit(limits=1, user_api="blas"))


@cache
def _libraries() -> Any:
    import scipy.linalg  # noqa: F401 (It has a library of its own, which must be found.)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@cache
def _threads(_process: int) -> tuple[Executor, int]:
    """Return the pool of this process, and how many of its threads one caller may use. A fork needs its own."""
    return ThreadPoolExecutor(cores()), cores() - 1


def attempts(
    tasks: Sequence[Callable[[], Value]], workers: int | None = None, executor: Executor | None = None
) -> Generator[Value | str, None, None]:
    """Yield each task's result or what went wrong, from local processes or else from `executor`."""
    guarded, done = [partial(_attempt, task) for task in tasks], 0
    with suppress(BrokenExecutor):
        for result in in_parallel(guarded, workers) if executor is None else _submitted(tasks, executor):
            done += 1
            yield result
    # One dead process fails all that its pool still held. Run one at a time, they can fail only themselves.
    for task in tasks[done:]:
        yield _attempt(partial(_alone, task))


def _run(tasks: Sequence[Callable[[], Value]], workers: int, backend: str) -> Iterator[Value]:
    from joblib import Parallel, delayed

    parallel = Parallel(workers, backend, return_as="generator", max_nbytes=None)
    yield from parallel(delayed(task)() for task in tasks)


def _alone(task: Callable[[], Value]) -> Value:
    (result,) = _run([task], 2, "loky")  # A single worker would be this process.
    return result


def _submitted(tasks: Sequence[Callable[[], Value]], executor: Executor) -> Iterator[Value | str]:
    futures = [executor.submit(task) for task in tasks]
    try:
        for future in futures:
            broken = not future.cancelled() and isinstance(future.exception(), BrokenExecutor)
            yield future.result() if broken else _attempt(future.result)
    except BaseException:
        for future in futures:
            future.cancel()
        raise


def _attempt(task: Callable[[], Value]) -> Value | str:
    try:
        return task()
    except Exception as error:
        return f"{type(error).__name__}: {error}"
