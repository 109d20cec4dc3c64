"""Reading the engine's groups: which rows count, why the others do not, and what must be refused."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from copy import copy
from functools import cached_property
from itertools import compress, count
from typing import Any

import narwhals as nw
import numpy as np

from ivbits.core.arrays import Indices, Mask, Pair
from ivbits.core.sizes import check_levels
from ivbits.data.counting.groups import Groups
from ivbits.data.counting.quantiles import first_known
from ivbits.data.labels.column import Column, Flaw, Raw, with_keys
from ivbits.data.labels.levels import Spellings, ambiguous_number, found, meanings
from ivbits.data.labels.numbers import is_ambiguous
from ivbits.data.labels.spelling import name_key
from ivbits.data.readers.source import Frame, Source
from ivbits.errors import InputError, Parameter

# Beyond so many distinct numbers a column is a measurement. Whole numbers are more often codes, so they
# get more room, and as an instrument or a covariate (judges, states) they are always levels.
MOST_FRACTIONAL_LEVELS = 20
MOST_WHOLE_LEVELS = 50

_RULES: dict[Flaw, tuple[str | Parameter, ...]] = {
    Flaw.MISSING: ("must not be missing. Fill it in, or remove the row.",),
    Flaw.UNREADABLE: (
        "must be numbers, all written in one way. Correct it or, if it stands for no value, name it in ",
        Parameter("missing"),
        ".",
    ),
    Flaw.TOO_LARGE: ("must be finite, and small enough to add up.",),
    Flaw.NEGATIVE: ("must not be negative.",),
    Flaw.FRACTIONAL: (
        "must be whole numbers. Survey weights go in ",
        Parameter("weight"),
        ", and a known distribution in ",
        Parameter("probability"),
        ".",
    ),
}
_PLURALS = {"count": "counts", "weight": "weights", "probability": "probabilities", "time": "times"}


class Tally:
    """Groups of rows, seen through some of their keys.

    Attributes:
        values: The distinct values of each column's key.
        index: Which of those each group has.
        meanings: What each of those means: a level or None or, in a measured column, a bin or a `Flaw`.
        kept: The groups that go into the table.
        clock: The column of times to an event, if there is one.
    """

    def __init__(self, source: Source, groups: Groups, columns: Sequence[Column]) -> None:
        self.source, self.groups, self.columns = source, groups, columns
        self.clock = next((column for column in columns if column.role == "time"), None)
        self.values: dict[Column, list[Raw]] = {}
        self.index: dict[Column, Indices] = {}
        self.meanings: dict[Column, list[Any]] = {}
        for column in columns:
            fetched = groups.fetched[column.key]
            places = dict(zip(dict.fromkeys(fetched), count()))
            self.index[column], self.values[column] = (
                np.fromiter(map(places.get, fetched), np.intp),
                [*places],
            )
            self.meanings[column] = [*places] if column.measured else meanings(column, [*places])
        self._drop(
            {(column, meaning): why for column in columns for meaning, why in _reasons(column).items()}
        )

    def _drop(self, reasons: dict[tuple[Column, Raw], str]) -> None:
        self._reasons = reasons
        self.kept: Mask = np.all([self.groups.rows > 0, *(~self.having(*one) for one in reasons)], axis=0)
        self.size: int = round(self.groups.rows[self.kept].sum())

    def having(self, column: Column, meaning: Raw) -> Mask:
        """Return the groups in which a column has this meaning."""
        if meaning not in self.meanings[column]:
            return np.zeros(len(self.index[column]), bool)
        return np.array([one == meaning for one in self.meanings[column]], bool)[self.index[column]]

    @cached_property
    def with_lost(self) -> "Tally":
        """The same groups, but that a missing outcome leaves none out."""
        everyone = copy(self)
        everyone._drop(
            {
                (column, meaning): why
                for (column, meaning), why in self._reasons.items()
                if column.role not in ("outcome", "time") or meaning == Flaw.OUTSIDE
            }
        )
        return everyone

    @cached_property
    def left_out(self) -> dict[str, int]:
        """Each row that is not kept, under the first reason that applies to it."""
        left_out: Counter[str] = Counter()
        remaining = self.groups.rows.copy()
        for reason, why in self._reasons.items():
            applies = self.having(*reason)
            left_out[why] += round(remaining[applies].sum())
            remaining[applies] = 0
        blank = [self.having(column, one) for column, one in self._reasons if one in (None, Flaw.MISSING)]
        if np.all(blank, axis=0).any():
            left_out[f"missing {self.columns[0].name}"] -= self.source.blank_rows()
        return dict(+left_out)

    def unusable(self, column: Column) -> list[Raw]:
        """Return the key's values whose rows are left out."""
        pairs = zip(self.values[column], self.meanings[column], strict=True)
        reasons = {meaning for other, meaning in self._reasons if other is column}
        return [value for value, meaning in pairs if meaning in reasons]

    def kept_rows(self, *further: Column) -> Frame:
        """Return the engine's rows that are kept, with the keys of these columns and any `further` ones."""
        keyed = with_keys(self.source.frame, [*self.columns, *further])
        if any(column.role == "count" for column in self.columns):
            keyed = keyed.filter(nw.col("rows") > 0)
        unusable = {column: values for column in self.columns if (values := self.unusable(column))}
        return keyed.filter(first_unusable(unusable) == len(unusable)) if unusable else keyed

    def spellings(self, column: Column) -> Spellings:
        """Count the kept rows with each spelling of each meaning."""
        rows = np.bincount(self.index[column], self.groups.rows * self.kept)
        spellings: Spellings = defaultdict(Counter)
        for at in np.flatnonzero(rows):
            spellings[self.meanings[column][at]][self.values[column][at]] = round(rows[at])
        return spellings

    def people(self, column: Column) -> dict[Any, int]:
        """Count the kept rows with each meaning."""
        rows = np.bincount(self.index[column], self.groups.rows * self.kept).round().astype(int).tolist()
        found: dict[Any, int] = {}
        for meaning, size in zip(self.meanings[column], rows, strict=True):
            if size:
                found[meaning] = found.get(meaning, 0) + size
        return found

    def distinct(self, column: Column) -> set[Any]:
        """Return the meanings that the kept rows have."""
        return {*compress(self.meanings[column], np.bincount(self.index[column], self.kept).tolist())}

    def extent(self, column: Column) -> Pair | None:
        """Return a measured column's least and greatest kept values, if they were fetched."""
        ends: Any = column.span
        if not (column.measured and self.size):
            return None
        if ends and not (self.kept.all() and self.source.whole):
            extremes = self.kept_rows().select(least=column.number.min(), most=column.number.max())
            ends = [*self.source.fetch(extremes).values()]
        elif not ends:
            if f"least_{column.key}" not in self.groups.fetched:
                return None
            ends = [self.groups.figure(f"{end}_{column.key}")[self.kept] for end in ("least", "most")]
        return column.field.as_typed(float(np.min(ends))), column.field.as_typed(float(np.max(ends)))

    def is_continuous(self, column: Column) -> bool:
        """Whether a column without bins is a measurement. More rows never turn a yes into a no."""
        if column.measured or column.has_levels or column.role == "cluster" or "categories" in column.uses:
            return False
        numbers = [
            one for one in self.distinct(column) - column.field.labels.keys() if not isinstance(one, str)
        ]
        if column.uses & {"amounts", "formula"} or float in map(type, numbers):
            return len(numbers) > MOST_FRACTIONAL_LEVELS
        return column.role in ("treatment", "outcome") and len(numbers) > MOST_WHOLE_LEVELS

    def check(self, column: Column) -> None:
        """Refuse a column that no further rows could make usable."""
        if column.measured:
            flaws = self.distinct(column)
            # A row that is left out anyway may lack its weight, but counts are reported for it too.
            if column.role == "count":
                flaws |= {*self.values[column]} - {Flaw.MISSING}
            for flaw in filter(flaws.__contains__, _RULES):
                raise self._refusal(column, flaw)
        elif self.is_continuous(column):
            raise InputError(
                f"The {column.role.removesuffix('s')} {column.name!r} has so many different numbers that it "
                "looks continuous, or like an identifier. Give bins for it: cut points, or quantiles such as ",
                Parameter("bins", {column.name: "q4"}),
                ". If each number is a level, list its ",
                Parameter("levels"),
                "."
                + " Binning a treatment can by itself falsify an instrument." * (column.role == "treatment"),
            )
        elif column.role != "cluster" and not column.uses:
            check_levels(column.role, column.name, len(self.distinct(column)))

    def _refusal(self, column: Column, flaw: Flaw) -> InputError:
        flawed = with_keys(self.source.frame, [column]).filter(nw.col(column.key) == flaw.value)
        (raw,) = self.source.first(flawed, nw.col(column.field.key))
        where, word = found(self.source, column, raw), name_key(str(raw))
        if flaw == Flaw.UNREADABLE and is_ambiguous(word) and not column.notation.certain:
            return ambiguous_number(where)
        if word == name_key(column.name):
            return InputError(f"{where}, which looks like a repeated header. Remove the row.")
        what = _PLURALS.get(column.role, "binned values" if column.rule else "its values")
        return InputError(f"{where}, but {what} ", *_RULES[flaw])


def _reasons(column: Column) -> dict[Any, str]:
    """Return the meanings that leave a row out, each with the reason."""
    missing = f"missing {column.name}"
    if column.cuts:
        outside = f"{column.name} outside {column.cuts.interval(column.cuts.within)}"
        return {Flaw.MISSING: missing, Flaw.OUTSIDE: outside}
    return {Flaw.ZERO: f"zero {column.name}"} if column.measured else {None: missing}


def first_unusable(unusable: Mapping[Column, Sequence[Raw]]) -> nw.Expr:
    """Number the first column whose key is null or has one of these values, or else the place after the last."""
    places = []
    for place, (column, values) in enumerate(unusable.items()):
        lacking = nw.col(column.key).is_null()
        if listed := [value for value in values if value is not None]:
            lacking |= nw.col(column.key).is_in(listed).fill_null(False)
        places.append(nw.when(lacking).then(place))
    return first_known(places).fill_null(len(unusable))
