"""A column in its role, and the key by which the engine groups its rows.

A column of levels is grouped by its raw values, which Python then interprets, once for each distinct
value. A measured column (a binned one, a count or a weight) has too many values for that, so the engine
reduces each to a bin's number or a `Flaw`.
"""

import math
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property, reduce
from operator import add
from typing import Literal

import narwhals as nw

from ivbits.core.arrays import Pair
from ivbits.core.variable import Level
from ivbits.data.labels.bins import Cuts, Rule
from ivbits.data.labels.codes import CODES, says_no_answer
from ivbits.data.labels.dates import with_days
from ivbits.data.labels.numbers import Notation
from ivbits.data.labels.spelling import MISSING_WORDS, SPACES, fold
from ivbits.data.readers.source import Field, Frame

Role = Literal[
    "instrument", "treatment", "outcome", "covariates", "cluster", "count", "weight", "probability", "time"
]
Raw = int | float | str | None

# The roles that say how much a row stands for, each with its limit: counts stay exact, and squares finite.
AMOUNTS: dict[Role, float] = {"count": 1e15, "weight": 1e100, "probability": 1e100}
LARGEST = sys.float_info.max / 4
VARIABLES = ("instrument", "treatment", "outcome", "covariates")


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
        alias: A name of its own. One field may serve two roles, as when judges are the clusters.
        declared: The levels that the user listed, in order.
        rule: How to bin it, if at all.
        event: The level that the user named as the outcome's event.
        cuts: The bins in force. There is one until quantiles are found, or if a study reads plain numbers.
        dates: The format of its dates, if it is read as dates. Its numbers are then days.
        uses: The keywords of `adjust` that name it, if it is an instrument or a covariate of a study, which may have
            more levels than a table could hold. Also "complete" if no row may lack it and, in a formula, "formula"
            for an instrument, "term" for a term's input, and "words" for a frame's text.
        numeric: Whether it is read as plain numbers, should it turn out to be continuous.
        horizon: Of a time to an event.
        span: Its least and greatest value, if every row is known to hold a plain number.
    """

    name: str
    role: Role
    alias: str
    field: Field
    notation: Notation
    missing_codes: Sequence[Level]
    declared: Sequence[Level]
    rule: Rule | None
    event: Level | None
    cuts: Cuts | None = None
    dates: str = ""
    notes: tuple[str, ...] = ()
    uses: frozenset[str] = frozenset()
    numeric: bool = False
    horizon: float = math.inf
    span: Pair | None = None

    @property
    def measured(self) -> bool:
        return self.cuts is not None or self.role in AMOUNTS

    @property
    def categorical(self) -> bool:
        """Whether its values only name something."""
        return self.role == "cluster" or bool(self.uses & {"categories", "fixed_effects", "subgroups"})

    @property
    def vouched(self) -> bool:
        """Whether the user says so, which keeps levels that look like quantities or like an identifier."""
        return self.categorical and "words" not in self.uses

    @cached_property
    def missing_words(self) -> frozenset[str]:
        named = {word.removesuffix(" 00:00:00") for word in _words(self.missing_codes)}
        return MISSING_WORDS - _words(self.declared) | named

    @cached_property
    def missing_values(self) -> set[Raw]:
        """The numbers that the user named as missing, and the codes of any value labels so named."""
        words = _words(self.missing_codes)
        labelled = {code for code, label in self.field.labels.items() if fold(label) in words}
        return {*map(Notation().read, words), *labelled} - {None}

    @cached_property
    def genuine(self) -> set[Level]:
        """The meanings of those declared levels that could be taken for missing codes."""
        words = _words(self.declared)
        return {*filter(says_no_answer, words), *CODES.intersection(map(Notation().read, words))}

    @property
    def lists_levels(self) -> bool:
        """Whether more is declared than real values that look like codes, so that the list holds every level."""
        return len(self.genuine) != len(self.declared)

    @property
    def has_levels(self) -> bool:
        """Whether the user or the file says what its levels are."""
        return self.lists_levels or bool(self.field.order)

    @property
    def number(self) -> nw.Expr:
        """A measured column's values, in a frame that went through `with_keys`."""
        return nw.col(self.number_name)

    @property
    def number_name(self) -> str:
        return self.field.key if self.field.kind in ("single", "double") else f"{self.alias}_number"

    @property
    def text(self) -> nw.Expr:
        """The cells of a column of text, with null for each that says missing."""
        cells = nw.col(self.field.key)
        word = cells.fill_null("").str.strip_chars(SPACES).str.to_lowercase()
        return nw.when(~word.is_in(sorted(self.missing_words))).then(cells)

    @property
    def keyless(self) -> bool:
        """Whether every row is known to be in its one bin."""
        return bool(self.span and self.cuts and not self.cuts.points)

    @property
    def key(self) -> str:
        """The name of its grouping key, in a frame that went through `with_keys`."""
        return self.alias if self.measured else self.field.key

    def grouping(self) -> nw.Expr:
        """Return a measured column's key. Of the tests that a number fails, the first counts."""
        if self.span and self.cuts:
            return reduce(add, (self._above(point).cast(nw.Int8) for point in self.cuts.points))
        number, absent = self.number, nw.lit(Flaw.MISSING.value)
        if self.field.kind == "text":
            absent = nw.when(self.text.is_null()).then(absent).otherwise(Flaw.UNREADABLE.value)
        codes = [code for code in self.missing_values if isinstance(code, int | float) and not self.dates]
        flaws = [(number == self.field.as_stored(float(code)), Flaw.MISSING) for code in codes]
        flaws.append((number.abs() > AMOUNTS.get(self.role, LARGEST), Flaw.TOO_LARGE))
        if self.role not in VARIABLES:
            flaws.append((number < 0, Flaw.NEGATIVE))
        if self.cuts is None:
            counts = self.role == "count"
            flaws.append((number != number.floor(), Flaw.FRACTIONAL) if counts else (number == 0, Flaw.ZERO))
            state = nw.lit(0)
        else:
            low, high = self.cuts.within
            if math.isfinite(low):
                flaws.append((~self._above(low), Flaw.OUTSIDE))
            if math.isfinite(high):
                flaws.append((self._above(high), Flaw.OUTSIDE))
            state = self._bin(self.cuts.points, 0)
        for flawed, flaw in reversed(flaws):
            state = nw.when(flawed).then(flaw.value).otherwise(state)
        return nw.when(number.is_null()).then(absent).otherwise(state).cast(nw.Int32)

    def _above(self, point: float) -> nw.Expr:
        stored = self.field.as_stored(point)
        return self.number >= stored if self.cuts and self.cuts.closed == "left" else self.number > stored

    def _bin(self, points: Sequence[float], first: int) -> nw.Expr:
        """Search by halves, which keeps the expression shallow however many cuts there are."""
        if not points:
            return nw.lit(first)
        half = len(points) // 2
        upper = self._bin(points[half + 1 :], first + half + 1)
        return nw.when(self._above(points[half])).then(upper).otherwise(self._bin(points[:half], first))


def _words(levels: Iterable[Level]) -> set[str]:
    return {fold(str(level)) for level in levels}


def with_keys(frame: Frame, columns: Sequence[Column]) -> Frame:
    """Add each measured column's numbers and grouping key, and the "rows" that each row stands for."""
    frame, rows = with_numbers(frame, columns), nw.lit(1.0)
    for column in columns:
        if column.role == "count":  # A row whose count is flawed stands for itself.
            rows = nw.when(nw.col(column.key) == 0).then(column.number).otherwise(1.0)
    keys = {column.key: column.grouping() for column in columns if column.measured and not column.keyless}
    return (frame.with_columns(**keys) if keys else frame).with_columns(rows=rows)


def with_numbers(frame: Frame, columns: Sequence[Column]) -> Frame:
    """Add each measured column's numbers, with null for a cell that holds none."""
    numbers, casts = {}, ["*"]
    for column in columns:
        cells, name = nw.col(column.field.key), column.number_name
        if column.measured and column.dates:
            frame = with_days(frame, column.text, column.dates, name)
        elif column.measured and column.field.kind == "text":
            numbers[name] = column.notation.parsed(cells)
            if frame.implementation.is_duckdb() and not column.notation.unit:
                # Nearly every cell is a plain number, and a cast reads it many times faster than a pattern.
                casts.append(f"{_quick_cast(column)} AS {name}")
                # Not a coalesce, out of which DuckDB would hoist the patterns and run them on every row.
                quick = column.number
                numbers[name] = nw.when(quick.is_null() | quick.is_nan()).then(numbers[name]).otherwise(quick)
        elif column.measured and name != column.field.key and frame.implementation.is_pyarrow():
            # Arrow would refuse to round a whole number above 2⁵³.
            table = frame.to_native()
            frame = nw.from_native(table.append_column(name, table[column.field.key].cast("f8", safe=False)))
        elif column.measured and name != column.field.key:
            numbers[name] = cells.cast(nw.Float64)
    if casts[1:]:
        frame = nw.from_native(frame.to_native().project(", ".join(casts)))
    return frame.with_columns(**numbers) if numbers else frame


def _quick_cast(column: Column) -> str:
    text = column.field.key
    if column.notation.mark == ",":
        text = f"CASE WHEN NOT contains({text}, '.') THEN replace({text}, ',', '.') END"
    return f"TRY_CAST({text} AS DOUBLE)"
