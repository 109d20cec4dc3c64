"""Batches of rows, and where they are kept: a random sample in memory, and the rest on disk."""

import pickle
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from tempfile import TemporaryFile
from threading import Lock
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from ivbits.core.arrays import Floats, Indices, Mask
from ivbits.core.parallel import on_every_core

Result = TypeVar("Result")
AXES = {"z": "instrument", "x": "treatment", "y": "outcome"}


@dataclass(frozen=True, eq=False, repr=False)
class Rows:
    """Some people. A study's `sample` has one to a row, and beyond it a row may be several who are alike.

    Attributes:
        axes: The position of each row's level of "z", "x" and "y", for those that have levels.
        levels: The same for each column that has levels, by its name. A missing value is -1.
        numbers: The values of each column of numbers, before any binning. A missing value is NaN.
        weight: The total survey weight of each row's people, or else their number.
        clusters: Each row's cluster, numbered from 0. Axes (row, way), with 0, 1 or 2 ways.
        serial: Numbers the study's people. A row has that of its first.
        count: How many people each row is.
    """

    axes: dict[str, Indices]
    levels: dict[str, Indices]
    numbers: dict[str, Floats]
    weight: Floats
    clusters: Indices
    serial: Indices
    count: Indices

    def __len__(self) -> int:
        return len(self.weight)

    @property
    def z(self) -> Indices:
        return self.axes["z"]

    @property
    def x(self) -> Indices:
        return self.axes["x"]

    @property
    def y(self) -> Indices:
        return self.axes["y"]

    def take(self, chosen: Mask | Indices | slice) -> "Rows":
        """Return some of the rows."""
        return _mapped([self], lambda parts: parts[0][chosen])

    def some(self, start: Indices | int, stop: Indices) -> "Rows":
        """Return a range of each row's people, and leave out the rows in which it is empty."""
        weight = self.weight / self.count * (stop - start)
        return replace(self, weight=weight, serial=self.serial + start, count=stop - start).take(stop > start)

    def pieces(self, most: int | Indices) -> "Rows":
        """Split each row evenly into at most this many, whose serials follow each other."""
        if (self.count == 1).all():
            return self
        pieces = np.minimum(self.count, most)
        row = np.repeat(np.arange(len(self)), pieces)
        place, whole = np.arange(len(row)) - (np.cumsum(pieces) - pieces)[row], self.take(row)
        return whole.some(place, place + (whole.count + place) // pieces[row])


def _mapped(batches: Sequence[Rows], combine: Any) -> Rows:
    """Make each array from the list of the batches' arrays in its place."""
    made: dict[str, Any] = {}
    for name, first in vars(batches[0]).items():
        parts = [vars(batch)[name] for batch in batches]
        if isinstance(first, dict):
            made[name] = {key: combine([part[key] for part in parts]) for key in first}
        else:
            made[name] = combine(parts)
    return Rows(**made)


def joined(batches: Iterable[Rows]) -> Rows:
    """Return the batches as one."""
    return _mapped([*batches], np.concatenate)


def _canonical(rows: Rows) -> Rows:
    """Sort the rows by their values, so that the folds do not depend on the order of a file."""
    columns: list[NDArray[Any]] = [rows.weight, *rows.clusters.T, *rows.axes.values()]
    for name in sorted({*rows.numbers, *rows.levels}):
        columns.append(rows.numbers[name] if name in rows.numbers else rows.levels[name])
    order = np.argsort(columns[-1], kind="stable")
    # Sorting by all the columns takes many times as long, and matters only where the last has ties.
    apart = np.r_[True, np.diff(columns[-1][order]) > 0, True]
    tied = ~(apart[1:] & apart[:-1])
    order[tied] = (some := order[tied])[np.lexsort([one[some] for one in columns])]
    ordered = rows.take(order)
    ordered.serial[:] = rows.serial
    return ordered


class Given(Protocol):
    """So many `rows`, in their own order, which can be read again and again."""

    rows: int

    def __iter__(self) -> Iterator[Rows]: ...

    def map(self, work: Callable[[Rows], Result]) -> Iterator[Result]:
        """Yield the result of some work on each batch, which is done where the rows lie."""


class Held:
    """Batches that are copied into memory, as one `whole`."""

    def __init__(self, batches: Iterable[Rows], size: int) -> None:
        self.whole, self._size = joined(batches), size
        self.rows = len(self.whole)

    def __iter__(self) -> Iterator[Rows]:
        return (self.whole.take(slice(at, at + self._size)) for at in range(0, len(self.whole), self._size))

    def map(self, work: Callable[[Rows], Result]) -> Iterator[Result]:
        return on_every_core(work, iter(self))


class Store:
    """All of a study's `people`. About `most` of them, drawn at random when first needed, are the `sample`.

    The rest keep their counts, and all but the first batch of them wait on disk.

    Attributes:
        given: The rows in their own order, if they can be read again. Only a linear study keeps them.
    """

    def __init__(
        self, batches: Iterator[Rows] | Given, people: int, most: float, rng: np.random.Generator
    ) -> None:
        self.people, self._share, self._rng = people, most / people, rng
        self._offsets: list[int] = []
        self._lock = Lock()
        self._held: list[Rows] = []
        self.given = None if isinstance(batches, Iterator) else batches
        if isinstance(batches, Iterator):
            self._draw(batches)

    @property
    def sample(self) -> Rows:
        with self._lock:
            if not self._held:
                self._draw(self.given or ())
        return self._held[0]

    @property
    def is_large(self) -> bool:
        return self._share < 1

    def _draw(self, batches: Iterable[Rows]) -> None:
        drawn, held, self._offsets = [], list[Rows](), []
        for batch in batches:
            # If everyone is drawn, counts use `rng` just as their people would, and get the same folds.
            rows = batch if self.is_large else batch.pieces(batch.count)
            chosen = self._rng.binomial(rows.count, min(self._share, 1))
            drawn.append(rows.some(0, chosen).pieces(chosen[chosen > 0]) if self.is_large else rows)
            if self.is_large and len(rest := rows.some(chosen, rows.count)):
                (self._spill if held else held.append)(rest)
        self._held = [_canonical(joined(drawn)), *held]

    def _spill(self, rows: Rows) -> None:
        if not self._offsets:
            # The file has no name, so no one else can open it, and it goes when the process does.
            self._file = TemporaryFile(prefix="ivbits-")  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        self._offsets.append(self._file.tell())
        pickle.dump(rows, self._file, pickle.HIGHEST_PROTOCOL)

    def __iter__(self) -> Iterator[Rows]:
        yield self.sample
        yield from self._held[1:]
        for offset in self._offsets:
            with self._lock:
                self._file.seek(offset)
                rows = pickle.load(self._file)
            yield rows

    def __getstate__(self) -> dict[str, Any]:
        if self._offsets or not isinstance(self.given, Held | None):
            raise TypeError(
                "A study this large keeps its rows on disk, and cannot be pickled. Its results can."
            )
        return vars(self) | {"_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=Lock())
