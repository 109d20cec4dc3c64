"""Reading the rows that a tally kept, batch by batch, as levels and numbers."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, Self

import numpy as np
from pyarrow.types import is_floating, is_integer

from ivbits.core.arrays import Floats
from ivbits.data.counting.axes import Axis
from ivbits.data.counting.passes import require_same_rows
from ivbits.data.counting.tally import Tally
from ivbits.data.labels.column import VARIABLES, Column
from ivbits.data.rows.columns import Decoder
from ivbits.data.rows.store import AXES, Rows
from ivbits.data.rows.stream import Result, arrow_batches, first_rows, mapped
from ivbits.errors import InputError

Decoders = Mapping[Column, Decoder]


class Batches:
    """The rows, read anew on each pass. The `roles` are z, x and y. The axis "lost" marks a placeholder outcome."""

    def __init__(
        self,
        tally: Tally,
        decoders: Decoders,
        roles: Mapping[str, Axis],
        size: int,
        *,
        marks_lost: bool = False,
    ) -> None:
        names = [column.key for column in decoders if not column.keyless]
        names += [column.number_name for column in decoders if column.measured]
        names += ["rows"] * any(column.role == "count" for column in decoders)
        frame = tally.kept_rows(*(column for column in decoders if column not in tally.columns))
        self.frame, self._size, self.rows = frame.select(list(dict.fromkeys(names))), size, tally.size
        self._decode = partial(_decode, decoders=decoders, roles=roles, marks_lost=marks_lost)
        self._source, self._totals = tally.source, list[Floats]()

    def guarded(self) -> Self:
        """Note the columns' totals, by which to see later that a frame has changed. A file has its time for that."""
        if self._source.name is None:
            self._totals = [np.sum([*mapped(self.frame, _totals)], axis=0)]
        return self

    def __iter__(self) -> Iterator[Rows]:
        read = 0
        for rows in self._checked(
            lambda task: map(task, arrow_batches(self.frame, self._size)), lambda rows: rows
        ):
            rows.serial[:] += read
            read += rows.count.sum()
            yield rows

    def head(self, rows: int) -> Rows:
        """Return the first rows, and fetch no others."""
        return self._decode(first_rows(self.frame, rows))

    def map(self, work: Callable[[Rows], Result]) -> Iterator[Result]:
        return self._checked(partial(mapped, self.frame), work)

    def _checked(
        self, run: Callable[[Any], Iterator[Any]], work: Callable[[Rows], Result]
    ) -> Iterator[Result]:
        self._source.check_unchanged()
        read, totals, decode, guarded = 0, [], self._decode, bool(self._totals)
        try:
            for people, own, result in run(
                lambda batch: ((rows := decode(batch)).count.sum(), guarded and _totals(batch), work(rows))
            ):
                read += people
                totals.append(own)
                yield result
        except Exception as error:  # Each engine has errors of its own.
            if guarded:
                raise InputError(f"The frame can no longer be read ({error}). Read it again.") from error
            raise
        require_same_rows(read, self.rows)
        if guarded and not np.allclose(np.sum(totals, axis=0), self._totals[0], 1e-9, 0, equal_nan=True):
            raise InputError("The frame has changed since it was read. Read it again.")


def _totals(batch: Any) -> Floats:
    """Return the totals of each numeric column's positive values, and of its negative ones."""
    numeric = (one for one in batch.columns if is_floating(one.type) or is_integer(one.type))
    return np.array(
        [
            [np.fmax(one, 0).sum(), np.fmin(one, 0).sum()]
            for one in (np.asarray(one, float) for one in numeric)
        ]
    )


def _decode(batch: Any, decoders: Decoders, roles: Mapping[str, Axis], marks_lost: bool) -> Rows:
    levels = {column: one.levels(batch) for column, one in decoders.items()}
    numbers = {
        column: None if column.role in ("cluster", "count") else one.numbers(batch, levels[column])
        for column, one in decoders.items()
    }
    parts = {name: [column for column in decoders if column.role == role] for name, role in AXES.items()}
    axes = {}
    if marks_lost:
        lost = np.any([levels[column] < 0 for column in parts["y"]], axis=0)
        axes["lost"] = lost.astype(np.intp)
        for column, first in zip(parts["y"], roles["y"].positions[0] if parts["y"][1:] else [0], strict=True):
            levels[column], variable = np.where(lost, first, levels[column]), decoders[column].variable
            if (values := numbers[column]) is not None:
                numbers[column] = np.where(lost, (variable.extent or variable.numbers or [0])[0], values)
    for name, axis in roles.items():
        own = [levels[column] for column in parts[name]]
        if own[1:] and axis.variable:
            shape = axis.positions.max(axis=0) + 1
            occurring = np.ravel_multi_index(axis.positions.T, shape)
            axes[name] = np.searchsorted(occurring, np.ravel_multi_index(own, shape))
        elif axis.variable:
            axes[name] = own[0] if own else np.zeros(len(batch), np.intp)
    named = [column for column in decoders if column.role in (*VARIABLES, "time")]
    counted = "rows" in batch.column_names
    count = np.rint(batch["rows"]).astype(np.intp) if counted else np.ones(len(batch), np.intp)
    weight: Any = next((numbers[column] for column in decoders if column.role == "weight"), 1.0)
    clusters = [levels[column] for column in decoders if column.role == "cluster"]
    return Rows(
        axes,
        {column.name: levels[column] for column in named if decoders[column].variable},
        {column.name: values for column in named if (values := numbers[column]) is not None},
        weight * count,
        np.array(clusters, np.intp).reshape(len(clusters), len(batch)).T,
        np.cumsum(count) - count if counted else np.arange(len(batch)),
        count,
    )
