"""A column in its role, and the key by which the engine groups its rows.

A column of levels is grouped by its raw values, which Python then interprets, once for each distinct
value. A measured column (a binned one, a count or a weight) has too many values for that, so the engine
reduces each to a bin's number or a `Flaw`.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Literal

import narwhals as nw

from ivbits.core.variable import Level
from ivbits.data.labels.bins import Cuts, Rule
from ivbits.data.labels.codes import CODES, says_no_answer
from ivbits.data.labels.dates import DateForm
from ivbits.data.labels.spelling import (
    EITHER_WAY,
    GROUPED,
    MISSING_WORDS,
    NUMBER,
    SPACES,
    THOUSANDS,
    Mark,
    fold,
    read_number,
)
from ivbits.data.readers.source import Field, Frame

Role = Literal[
    "instrument", "treatment", "outcome", "covariates", "cluster", "count", "weight", "probability"
]
Raw = int | float | str | None

# The roles that say how much a row stands for, each with its limit: counts stay exact, and squares finite.
AMOUNTS: dict[Role, float] = {"count": 1e15, "weight": 1e100, "probability": 1e100}


class Flaw(IntEnum):
    """Why a measured value is in no bin."""

    MISSING = -1
    OUTSIDE = -2
    ZERO = -3
    UNREADABLE = -4
    TOO_LARGE = -5
    NEGATIVE = -6
    FRACTIONAL = -7


@dataclass(eq=False)
class Column:
    """A column of the data, with what the user said and what has been settled about it.

    Attributes:
        key: The name of its grouping key. One field may serve two roles, as when judges are the clusters.
        declared: The levels that the user listed, in order.
        rule: How to bin it, if at all.
        cuts: The bins in force. Until quantiles are found, there is one bin.
        mark: The decimal mark, as the user gave it or the numbers show it, or else the source's usual one.
        mark_stated: Whether the user gave the decimal mark.
        dates: How a binned column writes its dates, if it holds dates. Its numbers are then days.
        stated: What the user says that it holds. A formula says "numbers": amounts, unless they are words.
        any_levels: Whether it may have more levels than a table could hold.
    """

    name: str
    role: Role
    key: str
    field: Field
    missing_codes: tuple[Level, ...] = ()
    declared: tuple[Level, ...] = ()
    rule: Rule | None = None
    cuts: Cuts | None = None
    mark: Mark | None = None
    mark_stated: bool = False
    dates: DateForm | None = None
    notes: tuple[str, ...] = ()
    stated: Literal["amounts", "categories", "numbers"] | None = None
    any_levels: bool = False
    event: Level | None = None

    @property
    def measured(self) -> bool:
        return self.cuts is not None or self.role in AMOUNTS

    @cached_property
    def missing_words(self) -> frozenset[str]:
        usual = MISSING_WORDS - {fold(str(level)) for level in self.declared}
        return usual | {fold(str(code)).removesuffix(" 00:00:00") for code in self.missing_codes}

    @cached_property
    def missing_labelled(self) -> frozenset[float | str]:
        """The codes of the value labels that the user named as missing."""
        words = {fold(str(code)) for code in self.missing_codes}
        return frozenset(code for code, label in self.field.labels.items() if fold(label) in words)

    @cached_property
    def missing_numbers(self) -> frozenset[float]:
        numbers = [read_number(fold(str(code)), ".", stated=False) for code in self.missing_codes]
        return frozenset(code for code in (*numbers, *self.missing_labelled) if isinstance(code, int | float))

    @cached_property
    def genuine(self) -> frozenset[Level]:
        """The meanings of those declared levels that could be taken for missing codes."""
        words = [fold(str(level)) for level in self.declared]
        numbers = [read_number(word, ".", stated=False) for word in words]
        return frozenset([*filter(says_no_answer, words), *CODES.intersection(numbers)])

    @property
    def vouches_only(self) -> bool:
        """Whether nothing else is declared, so that the list need not hold every level."""
        return len(self.genuine) == len(self.declared)

    @property
    def number(self) -> nw.Expr:
        """A measured column's values, in a frame that went through `with_keys`."""
        return nw.col(f"{self.key}_number")

    def _parsed(self) -> nw.Expr:
        """The engine's `read_number`."""
        assert self.mark is not None
        text = nw.col(self.field.key).str.replace_all(f"[{SPACES}]+", " ").str.strip_chars(" ")
        text = text.str.replace_all("−", "-", literal=True)
        grouped = text.str.contains(GROUPED[self.mark])
        plain = nw.when(grouped).then(text.str.replace_all(THOUSANDS[self.mark], "")).otherwise(text)
        readable = grouped | text.str.contains(NUMBER)
        if not self.mark_stated:
            readable &= ~(grouped & text.str.contains(EITHER_WAY))
        return nw.when(readable).then(plain.str.replace_all(",", ".", literal=True)).cast(nw.Float64)

    def _named_missing(self) -> nw.Expr:
        word = nw.col(self.field.key).fill_null("").str.strip_chars(SPACES).str.to_lowercase()
        return word.is_in(sorted(self.missing_words))

    def _grouping(self) -> nw.Expr:
        if not self.measured:
            return nw.col(self.field.key)
        number = self.number
        absent = nw.lit(Flaw.MISSING.value)
        if self.field.kind == "text":
            absent = nw.when(self._named_missing()).then(absent).otherwise(Flaw.UNREADABLE.value)
        state = nw.lit(0) if self.cuts is None else self._bin(0, len(self.cuts.points))
        for flawed, flaw in reversed(self._flaws()):
            state = nw.when(flawed).then(flaw.value).otherwise(state)
        return nw.when(number.is_null()).then(absent).otherwise(state).cast(nw.Int32)

    def _flaws(self) -> list[tuple[nw.Expr, Flaw]]:
        """The tests that a number must pass, in order."""
        number = self.number
        codes = sorted(self.field.as_stored(float(code)) for code in self.missing_numbers)
        flaws = [(number == code, Flaw.MISSING) for code in codes if not self.dates]
        flaws.append((number.abs() > AMOUNTS.get(self.role, sys.float_info.max / 4), Flaw.TOO_LARGE))
        if self.cuts is None:
            flaws.append((number < 0, Flaw.NEGATIVE))
            counts = self.role == "count"
            flaws.append((number != number.floor(), Flaw.FRACTIONAL) if counts else (number == 0, Flaw.ZERO))
            return flaws
        low, high = self.cuts.within
        if low > -sys.float_info.max:
            flaws.append((~self._above(low), Flaw.OUTSIDE))
        if high < sys.float_info.max:
            flaws.append((self._above(high), Flaw.OUTSIDE))
        return flaws

    def _above(self, point: float) -> nw.Expr:
        assert self.cuts is not None
        stored = self.field.as_stored(point)
        return self.number > stored if self.cuts.closed == "right" else self.number >= stored

    def _bin(self, first: int, last: int) -> nw.Expr:
        """Search by halves, which keeps the expression shallow however many cuts there are."""
        assert self.cuts is not None
        if first == last:
            return nw.lit(first)
        middle = (first + last) // 2
        above = self._above(self.cuts.points[middle])
        return nw.when(above).then(self._bin(middle + 1, last)).otherwise(self._bin(first, middle))


def with_keys(frame: Frame, columns: Sequence[Column]) -> Frame:
    """Add each column's grouping key, and each measured column's numbers."""
    for column in columns:
        if column.dates:
            cells = nw.when(~column._named_missing()).then(nw.col(column.field.key))
            frame = column.dates.with_days(frame, cells, f"{column.key}_number")
    measured = [column for column in columns if column.measured and not column.dates]
    texts = [column for column in measured if column.field.kind == "text"]
    numbers = {column: nw.col(column.field.key).cast(nw.Float64) for column in measured}
    numbers |= {column: column._parsed() for column in texts}
    if texts and frame.implementation.is_duckdb():
        # Nearly every cell of a file is a plain number, and a cast reads it many times faster than a pattern.
        frame = nw.from_native(frame.to_native().project(", ".join(["*", *map(_quick_cast, texts)])))
        for column in texts:
            # Not a coalesce, out of which DuckDB would hoist the patterns and run them on every row.
            quick = nw.col(f"{column.key}_quick")
            numbers[column] = nw.when(quick.is_null() | quick.is_nan()).then(numbers[column]).otherwise(quick)
    if measured:
        frame = frame.with_columns(number.alias(f"{column.key}_number") for column, number in numbers.items())
    return frame.with_columns(column._grouping().alias(column.key) for column in columns)


def _quick_cast(column: Column) -> str:
    text = column.field.key
    if column.mark == ",":
        text = f"CASE WHEN NOT contains({text}, '.') THEN replace({text}, ',', '.') END"
    return f"TRY_CAST({text} AS DOUBLE) AS {column.key}_quick"
