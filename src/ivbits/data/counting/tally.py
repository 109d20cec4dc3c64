"""Reading the engine's groups: which rows count, why the others do not, and what must be refused."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property

import narwhals as nw
import numpy as np

from ivbits.core.arrays import Indices, Mask, Pair
from ivbits.core.sizes import check_levels
from ivbits.core.variable import Level
from ivbits.data.counting.groups import Groups
from ivbits.data.labels.column import AMOUNTS, Column, Flaw, Raw, with_keys
from ivbits.data.labels.levels import ambiguous_number, found, meanings
from ivbits.data.labels.spelling import fold, is_ambiguous, name_key
from ivbits.data.readers.source import Source
from ivbits.errors import InputError, Parameter

# Beyond so many distinct numbers a column is a measurement. Whole numbers are more often codes, so they
# get more room, and as an instrument or a covariate (judges, states) they are always levels.
MOST_FRACTIONAL_LEVELS = 20
MOST_WHOLE_LEVELS = 50


class Tally:
    """Groups of rows, seen through some of their keys."""

    def __init__(self, source: Source, groups: Groups, columns: Sequence[Column]) -> None:
        self.source, self.groups, self.columns = source, groups, list(columns)
        self.meanings = {
            column: meanings(column, groups.keys[column.key].values)
            for column in columns
            if not column.measured
        }

    def _reasons(self, column: Column) -> list[str | None]:
        """Say for each of a key's values why its rows are left out, if they are."""
        missing = f"missing {column.name}"
        if not column.measured:
            return [missing if meaning is None else None for meaning in self.meanings[column]]
        if column.cuts is None:
            reasons: dict[Raw, str] = {Flaw.ZERO: f"zero {column.name}"}
        else:
            outside = f"{column.name} outside {column.cuts.interval(column.cuts.within)}"
            reasons = {Flaw.MISSING: missing, Flaw.OUTSIDE: outside}
        return [reasons.get(state) for state in self.groups.keys[column.key].values]

    @cached_property
    def _dropped(self) -> dict[str, Mask]:
        """The groups that each reason applies to."""
        dropped: dict[str, Mask] = {}
        for column in self.columns:
            reasons = self._reasons(column)
            for reason in sorted({reason for reason in reasons if reason}):
                applies = np.array([one == reason for one in reasons])[self.groups.keys[column.key].index]
                dropped[reason] = dropped.get(reason, False) | applies
        return dropped

    @cached_property
    def kept(self) -> Mask:
        """The groups that go into the table."""
        return np.asarray(
            np.logical_and.reduce([self.groups.rows > 0, *(~m for m in self._dropped.values())])
        )

    @cached_property
    def lost(self) -> Mask:
        """The groups that would be kept but for a missing outcome."""
        own = {f"missing {column.name}" for column in self.columns if column.role == "outcome"}
        others = [~applies for reason, applies in self._dropped.items() if reason not in own]
        return np.asarray(np.logical_and.reduce([self.groups.rows > 0, ~self.kept, *others]))

    def left_out(self) -> dict[str, int]:
        """Count each row that is not kept under the first reason that applies to it."""
        left_out: dict[str, int] = {}
        remaining = np.ones(len(self.kept), bool)
        for reason, applies in self._dropped.items():
            left_out[reason] = round(self.groups.rows[remaining & applies].sum())
            remaining &= ~applies
        missing = [f"missing {column.name}" for column in self.columns if column.role not in AMOUNTS]
        blank = np.logical_and.reduce([self._dropped.get(one, np.zeros_like(remaining)) for one in missing])
        if blank.any():
            first = next(reason for reason, applies in self._dropped.items() if applies[blank].any())
            left_out[first] -= self.source.blank_rows()
        return {reason: rows for reason, rows in left_out.items() if rows}

    def unusable(self, column: Column) -> list[Raw]:
        """Return the key's values whose rows are left out."""
        values = self.groups.keys[column.key].values
        return [value for value, reason in zip(values, self._reasons(column), strict=True) if reason]

    def spellings(self, column: Column) -> dict[Level, Counter[Raw]]:
        """Count the kept rows with each spelling of each meaning."""
        coded = self.groups.keys[column.key]
        rows = np.bincount(coded.index[self.kept], self.groups.rows[self.kept])
        spellings: dict[Level, Counter[Raw]] = {}
        for at in coded.among(self.kept):
            meaning = self.meanings[column][at]
            assert meaning is not None
            spellings.setdefault(meaning, Counter())[coded.values[at]] = round(rows[at])
        return spellings

    def distinct(self, column: Column) -> set[Level | None]:
        """Return the meanings, or the bins, that the kept rows have."""
        coded = self.groups.keys[column.key]
        values = coded.values if column.measured else self.meanings[column]
        return {values[at] for at in coded.among(self.kept)}

    def cluster_numbers(self, column: Column) -> Indices:
        """Return the cluster of each of the key's values, numbered by name, or -1 if no kept row is in it."""
        names = sorted(self.distinct(column), key=lambda name: (isinstance(name, str), name))
        if len(names) < 2:
            raise InputError(f"{column.name!r} has only one cluster. Sampling error needs at least two.")
        number = {name: at for at, name in enumerate(names)}
        return np.array([number.get(meaning, -1) for meaning in self.meanings[column]], dtype=np.intp)

    def extent(self, column: Column) -> Pair | None:
        """Return a measured column's least and greatest kept values, if they were fetched."""
        if column.key not in self.groups.extents or not self.kept.any():
            return None
        least, most = self.groups.extents[column.key][:, self.kept]
        return column.field.as_typed(float(least.min())), column.field.as_typed(float(most.max()))

    def is_continuous(self, column: Column) -> bool:
        """Whether a column without bins is a measurement. More rows never turn a yes into a no."""
        if column.measured or not column.vouches_only or column.field.order or column.role == "cluster":
            return False
        numbers = [one for one in self.distinct(column) if isinstance(one, int | float)]
        numbers = [number for number in numbers if number not in column.field.labels]
        if column.stated or any(isinstance(number, float) for number in numbers):
            return len(numbers) > MOST_FRACTIONAL_LEVELS and column.stated != "categories"
        return column.role in ("treatment", "outcome") and len(numbers) > MOST_WHOLE_LEVELS

    def check(self, column: Column) -> None:
        """Refuse a column that no further rows could make usable."""
        if column.measured:
            # A row that is left out anyway may lack its weight, but counts are reported for it too.
            if column.role == "count":
                flaws = {*self.groups.keys[column.key].values} - {Flaw.MISSING} | self.distinct(column)
            else:
                flaws = self.distinct(column)
            for flaw in Flaw:
                if flaw in flaws:
                    raise self._refusal(column, flaw)
        elif self.is_continuous(column):
            caution = " Binning a treatment can by itself falsify an instrument." * (
                column.role == "treatment"
            )
            raise InputError(
                f"The {column.role.removesuffix('s')} {column.name!r} has so many different numbers that it "
                "looks continuous, or like an identifier. Give bins for it: cut points, or quantiles such as ",
                Parameter("bins", {column.name: "q4"}),
                ". If each number is a level, list its ",
                Parameter("levels"),
                f".{caution}",
            )
        elif column.role != "cluster" and not column.any_levels:
            check_levels(column.role, column.name, len(self.distinct(column)))

    def _refusal(self, column: Column, flaw: Flaw) -> InputError:
        others = [other for other in self.columns if other is not column]
        flawed = with_keys(self.source.frame, self.columns).filter(
            nw.col(column.key) == flaw.value,
            *(usable(other, self.unusable(other)) for other in others if flaw == Flaw.MISSING),
        )
        (raw,) = self.source.fetch(flawed.select(column.field.key).head(1))[column.field.key]
        where, word = found(self.source, column, raw), fold(str(raw))
        if flaw == Flaw.UNREADABLE and is_ambiguous(word):
            return ambiguous_number(where)
        if flaw == Flaw.UNREADABLE and name_key(word) == name_key(column.name):
            return InputError(f"{where}, which looks like a repeated header. Remove the row.")
        binned = column.role not in AMOUNTS
        plurals = {"count": "counts", "weight": "weights", "probability": "probabilities"}
        what = plurals.get(column.role, "binned values" if column.rule else "its values")
        or_missing: list[str | Parameter] = [", or name it in ", Parameter("missing")]
        rules: dict[Flaw, list[str | Parameter]] = {
            Flaw.MISSING: ["must not be missing. Fill it in, or remove the row"],
            Flaw.UNREADABLE: [
                f"must be {'dates, all in one form' if column.dates else 'numbers'}. Correct it",
                *or_missing * binned,
            ],
            Flaw.TOO_LARGE: ["must be finite" + ("" if binned else f" and at most {AMOUNTS[column.role]:g}")],
            Flaw.NEGATIVE: ["must not be negative"],
            Flaw.FRACTIONAL: [
                "must be whole numbers. Survey weights go in ",
                Parameter("weight"),
                ", and a known distribution in ",
                Parameter("probability"),
            ],
        }
        return InputError(f"{where}, but {what} ", *rules[flaw], ".")


def usable(column: Column, unusable: Sequence[Raw]) -> nw.Expr:
    """Return the engine's test for the rows that a column keeps, given the values that it does not."""
    key = nw.col(column.key)
    values = [value for value in unusable if value is not None]
    return ~key.is_null() & ~key.is_in(values).fill_null(False) if values else ~key.is_null()


def all_usable(unusable: Mapping[Column, Sequence[Raw]]) -> nw.Expr:
    """Return the test for rows that every column keeps, as a shallow tree that any engine can take."""
    tests = [usable(column, values) for column, values in unusable.items()]
    while len(tests) > 1:
        tests = [nw.all_horizontal(tests[at : at + 8], ignore_nulls=False) for at in range(0, len(tests), 8)]
    return tests[0]
