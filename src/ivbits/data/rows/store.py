"""Batches of rows, and where they are kept: a random sample in memory, and the rest on disk."""

import pickle
import weakref
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from tempfile import TemporaryFile
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ivbits.core.arrays import Floats, Indices, Mask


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
    ordered = rows.take(np.lexsort(columns))
    ordered.serial[:] = rows.serial
    return ordered


class Store:
    """All of a study's rows. About `share` of the people, drawn at random, are the `sample`.

    The rest keep their counts, and all but the first batch of them wait on disk.
    """

    def __init__(self, batches: Iterable[Rows], share: float, rng: np.random.Generator) -> None:
        self._offsets: list[int] = []
        self._lock = Lock()
        self._held: list[Rows] = []
        drawn = []
        for batch in batches:
            # If everyone is drawn, counts use `rng` just as their people would, and get the same folds.
            rows = batch.pieces(batch.count) if share >= 1 else batch
            chosen = rng.binomial(rows.count, min(share, 1))
            drawn.append(rows.some(0, chosen).pieces(chosen[chosen > 0]))
            if len(rest := rows.some(chosen, rows.count)):
                (self._spill if self._held else self._held.append)(rest)
        self.sample = _canonical(joined(drawn))

    def _spill(self, rows: Rows) -> None:
        if not self._offsets:
            # The file has no name, so no one else can open it, and it goes when the process does.
            self._file = TemporaryFile(prefix="ivbits-")  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        self._offsets.append(self._file.tell())
        pickle.dump(rows, self._file, pickle.HIGHEST_PROTOCOL)

    def __iter__(self) -> Iterator[Rows]:
        yield self.sample
        yield from self._held
        for offset in self._offsets:
            with self._lock:
                self._file.seek(offset)
                rows = pickle.load(self._file)
            yield rows

    def __getstate__(self) -> list[Rows]:
        if self._offsets:
            raise TypeError(
                "A study this large keeps its rows on disk, and cannot be pickled. Its results can."
            )
        return list(self)

    def __setstate__(self, batches: list[Rows]) -> None:
        (self.sample, *self._held), self._offsets = batches, []
