"""What a study's columns hold: levels, numbers or both. Every check is the one that `tabulate` makes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import narwhals as nw
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ivbits.core.arrays import Floats, Indices
from ivbits.core.variable import Variable
from ivbits.data.counting.axes import Axis, axis_of
from ivbits.data.counting.passes import count_checked, take_as_continuous
from ivbits.data.counting.tally import MOST_FRACTIONAL_LEVELS, Tally
from ivbits.data.counting.texts import settle
from ivbits.data.labels.bins import Quantiles
from ivbits.data.labels.codes import CODES, INNER_CODES, LEAST_INNER_HEAP
from ivbits.data.labels.column import LARGEST, VARIABLES, Column, Flaw, Raw, with_numbers
from ivbits.data.labels.dates import with_days
from ivbits.data.labels.levels import meanings
from ivbits.data.readers.source import PREVIEW_ROWS, Source
from ivbits.data.rows.stream import first_rows, mapped
from ivbits.errors import InputError, Parameter

# Whole numbers may be codes, such as counties, unless more than this share of the first rows' values differ.
MOST_DISTINCT_CODES = 0.5
FEWEST_MEASUREMENTS = 50
_TEXTS_TRIED, _MOST_IN_A_TABLE = 200, 1_000_000


class Decoder:
    """Turns a column of an Arrow batch into levels and numbers, as its axis placed the counted groups.

    Attributes:
        variable: Its levels, if it has any. The codes of dates are days.
        keys: The values of the column's grouping key.
        positions: The level of each, or -1.
        blanks: Those that mean missing.
        extent: Its least and greatest number.
    """

    def __init__(self, column: Column, tally: Tally | None = None, axis: Axis | None = None) -> None:
        self.column, self.variable, self.notes = column, Variable(column.name, ()), column.notes
        self.blanks, self.extent = list[Raw](), column.span
        if tally is None:
            return
        axis = axis or axis_of(tally, column)
        self.variable, self.notes, self.blanks = axis.variable, axis.notes, tally.unusable(column)
        values, self.positions = tally.values[column], axis.positions
        hashes = column.field.kind == "integer" and max(map(int, filter(None, values)), default=0) >= 2**63
        self.keys = _unsigned_zero(pa.array(values, pa.uint64() if hashes else None))
        if column.dates and not column.measured:
            labels = nw.from_native(pa.table({"label": [*map(str, self.variable.levels)]}))
            days = with_days(labels, nw.col("label"), column.dates, "day").to_native()["day"]
            self.variable = replace(self.variable, codes=tuple(days.to_pylist()))
        self._table = None
        if pa.types.is_signed_integer(self.keys.type) and not self.keys.null_count:
            # A table of all whole numbers in the range is several times quicker than a search. Beyond it are no levels.
            keys = self.keys.to_numpy()
            self._least = int(keys.min()) - 1
            if -(2**62) < self._least < int(keys.max()) < self._least + _MOST_IN_A_TABLE:
                self._table = np.full(keys.max() - self._least + 2, -1)
                self._table[keys - self._least] = self.positions
        self._numbers = (numbers := self.variable.numbers) and np.array([*numbers, np.nan])
        self.extent = (
            self.extent or tally.extent(column) or ((min(numbers), max(numbers)) if numbers else None)
        )

    def levels(self, batch: Any) -> Indices:
        """Return each row's level, or -1 if it has none."""
        if self.column.keyless:
            return np.broadcast_to(0, len(batch))
        keys = _unsigned_zero(batch[self.column.key].cast(self.keys.type))
        if self._table is not None and not keys.null_count:
            return np.asarray(self._table.take(np.asarray(keys) - self._least, mode="clip"))
        found = pc.index_in(keys, self.keys)
        return np.asarray(np.append(self.positions, -1).take(found.fill_null(-1)))

    def numbers(self, batch: Any, levels: Indices) -> Floats | None:
        """Return each row's number, or None if the column holds words."""
        column = self.column
        if not column.measured:
            return self._numbers.take(levels) if isinstance(self._numbers, np.ndarray) else None
        values = batch[column.number_name]
        # Read a 32-bit 0.1 as 0.1, as a threshold would be typed. A covariate meets none.
        if column.field.kind == "single" and column.role != "covariates":
            values = values.cast("f4").cast("string").cast("f8")
        return np.asarray(values) if column.span else np.where(levels < 0, np.nan, values)

    @property
    def is_numeric(self) -> bool:
        """Whether a covariate's values measure something, as codes behind labels and the bins asked for do not."""
        column, levels = self.column, self.variable.levels
        if column.measured:
            return not levels or column.uses >= {"covariates", "subgroups"}
        words = 0 if column.dates else sum(isinstance(level, str) for level in levels)
        as_levels = column.has_levels or "fixed_effects" in column.uses or 2 * words >= len(levels)
        return "amounts" in column.uses or (self.variable.numbers is not None and not as_levels)


def _unsigned_zero(keys: Any) -> Any:
    """The engines count -0.0 with 0.0, but Arrow looks them up apart."""
    return pc.add(keys, 0.0) if pa.types.is_floating(keys.type) else keys


def survey(source: Source, columns: Sequence[Column]) -> None:
    """Tell from the first rows which columns are continuous, and from one pass which hold only plain numbers."""
    head, numbers = first_rows(source.frame, PREVIEW_ROWS), []
    for column in columns if len(head) else ():
        alone = column.numeric and column.role not in ("treatment", "outcome")
        if column.role in VARIABLES and not (column.measured or column.has_levels or column.categorical):
            if alone:
                settle(source, column)
            if (alone or column.field.kind != "text") and _looks_measured(head[column.field.key], column):
                take_as_continuous(column)
        if column.role in VARIABLES and column.cuts and not (column.dates or column.field.labels):
            numbers += [column] * (not column.rule or isinstance(column.rule, Quantiles))
    if numbers and not any(column.role == "count" for column in columns):
        _find_spans(source, numbers)
    # In memory, a preview is worth its time only if it may show an identifier.
    source.small |= isinstance(source.frame, nw.DataFrame) and not any(
        pc.count_distinct(head[one.field.key]).as_py() > MOST_DISTINCT_CODES * len(head)
        for one in columns
        if not (source.small or one.measured or one.categorical)
    )


def _looks_measured(cells: Any, column: Column) -> bool:
    cells, codes = cells.drop_null(), len(column.field.labels) + len(column.missing_codes)
    distinct = np.asarray(cells.unique()) if column.field.kind == "text" else np.unique(cells)
    if column.field.kind != "text":
        fractions = np.count_nonzero(np.isfinite(distinct) & (distinct != distinct.round()))
        if fractions > MOST_FRACTIONAL_LEVELS + codes:
            return True
    if not column.numeric or len(distinct) <= max(MOST_DISTINCT_CODES * len(cells), FEWEST_MEASUREMENTS):
        return False
    texts = [one for one in distinct[:: 1 + len(distinct) // _TEXTS_TRIED] if isinstance(one, str)]
    return bool(column.dates) or 2 * sum(isinstance(one, str) for one in meanings(column, texts)) < (
        len(texts) or 1
    )


def _find_spans(source: Source, columns: Sequence[Column]) -> None:
    """Give a span to each column with no blank, nothing unreadable, and no sign of a missing code."""
    frame, names = with_numbers(source.frame, columns), [column.number_name for column in columns]
    found = np.array([*mapped(frame.select(list(dict.fromkeys(names))), partial(_summaries, names))])
    least, most, coded = found[:, 0].min(axis=0), found[:, 1].max(axis=0), found[:, 2].sum(axis=0)
    for column, *span, heap in zip(columns, least.tolist(), most.tolist(), coded, strict=True):
        named = [
            column.field.as_stored(one) for one in column.missing_values if not isinstance(one, str | None)
        ]
        finite = all(abs(end) < LARGEST for end in span)
        if finite and heap < LEAST_INNER_HEAP and CODES.isdisjoint(map(column.field.as_typed, span)):
            column.span = None if any(span[0] <= code <= span[1] for code in named) else (span[0], span[1])


def _summaries(names: Sequence[str], batch: Any) -> Floats:
    """Return the least value, the greatest, and the number of inner codes. A blank makes the first two NaN."""
    found = []
    for values in (np.asarray(batch[name]) for name in names):
        least, most = values.min(), values.max()
        codes = (np.count_nonzero(values == code) for code in INNER_CODES if least <= code <= most)
        found.append([least, most, sum(codes)])
    return np.array(found, float).T


def read_alone(source: Source, column: Column, counts: Sequence[Column] = ()) -> Decoder:
    """Check a `numeric` column by itself, on the rows that have it."""
    if column.span and not column.rule:
        return Decoder(column)
    with source.only(one.field for one in (column, *counts)):
        tally = count_checked(source, [column, *counts])
    if column.measured and Flaw.OUTSIDE in tally.values[column]:
        raise InputError(
            "Some rows lie outside the ",
            Parameter("bins"),
            f" of {column.name!r}, but no row is left out for such a column. Leave its outer bins open.",
        )
    return Decoder(column, tally)
