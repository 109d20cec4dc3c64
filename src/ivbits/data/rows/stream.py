"""A query's rows as Arrow batches, from any engine, and work on them where they lie. Neither holds them all."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from importlib import import_module
from itertools import chain, islice
from typing import Any, TypeVar

import narwhals as nw
import pyarrow as pa

from ivbits.core.parallel import on_every_core
from ivbits.core.progress import advance
from ivbits.data.readers.source import Frame

Result = TypeVar("Result")
_BATCH_VALUES, _BATCHES_AT_ONCE, _PARTITIONS_AT_ONCE = 2**20, 16, 256


def is_remote(frame: Frame) -> bool:
    return frame.implementation.is_dask() or frame.implementation.is_spark_like()


def arrow_batches(frame: Frame, size: int) -> Iterator[Any]:
    """Yield the frame's rows in order, at most `size` at a time."""
    native, engine = frame.to_native(), frame.implementation
    if isinstance(frame, nw.DataFrame):
        return _slices([frame.to_arrow()], size)
    if engine.is_duckdb():
        return _slices(native.to_arrow_reader(size), size)
    if engine.is_polars():
        return _slices((piece.to_arrow() for piece in native.collect_batches(chunk_size=size)), size)
    return _on_workers(frame, size, lambda batch: batch, 1)


def first_rows(frame: Frame, rows: int) -> Any:
    head = frame.head(rows)
    if head.implementation.is_duckdb():
        return head.to_native().to_arrow_table()
    return (head.collect() if isinstance(head, nw.LazyFrame) else head).to_arrow()


def mapped(frame: Frame, work: Callable[[Any], Result]) -> Iterator[Result]:
    """Yield the result for each batch, in order, from the engine's workers or else from every core."""
    size = max(_BATCH_VALUES // len(frame.columns), 2**14)
    if is_remote(frame):
        return _on_workers(frame, size, work, _PARTITIONS_AT_ONCE)
    return on_every_core(work, arrow_batches(frame, size))


def _slices(pieces: Iterable[Any], size: int) -> Iterator[Any]:
    for piece in pieces:
        for start in range(0, len(piece), size):
            advance()
            yield piece.slice(start, size)


def _on_workers(frame: Frame, size: int, work: Callable[[Any], Result], at_once: int) -> Iterator[Result]:
    if frame.implementation.is_dask():
        dask: Any = import_module("dask")

        def of_partition(rows: Any) -> list[Result]:
            return [*map(work, _slices([pa.Table.from_pandas(rows, preserve_index=False)], size))]

        tasks = map(dask.delayed(of_partition), frame.to_native().to_delayed())
        while some := [*islice(tasks, at_once)]:
            yield from chain(*dask.compute(*some))
            advance()
        return

    def of_batches(batches: Iterator[Any]) -> Iterator[Any]:
        # Spark's own batches are small, and each result may be as large as there are groups.
        while some := [*islice(batches, _BATCHES_AT_ONCE)]:
            for batch in _slices([pa.Table.from_batches(some)], size):
                yield pa.record_batch({"result": [pickle.dumps(work(batch))]})

    results = frame.to_native().mapInArrow(of_batches, "result binary")
    for row in results.toLocalIterator() if at_once == 1 else results.collect():
        advance()
        yield pickle.loads(row.result)
