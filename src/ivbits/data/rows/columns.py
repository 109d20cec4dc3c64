"""What a study's columns hold: levels, numbers or both. Every check is the one that `tabulate` makes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import narwhals as nw
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ivbits.core.arrays import Floats, Indices
from ivbits.data.counting.axes import Axis, axis_of
from ivbits.data.counting.passes import count_checked
from ivbits.data.counting.tally import Tally
from ivbits.data.counting.texts import settle
from ivbits.data.labels.bins import Cuts
from ivbits.data.labels.column import Column, Flaw
from ivbits.data.labels.dates import with_days
from ivbits.data.labels.levels import meanings
from ivbits.data.readers.source import PREVIEW_ROWS, Source
from ivbits.errors import InputError, Parameter

# Whole numbers may be codes, such as counties, unless more than this share of the first rows' values differ.
MOST_DISTINCT_CODES = 0.5
FEWEST_MEASUREMENTS = 50


class Decoder:
    """Turns a column of an Arrow batch into levels and numbers, as its axis placed the counted groups.

    Attributes:
        variable: Its levels, if it has any. The codes of dates are days.
        keys: The values of the column's grouping key.
        positions: The level of each, or -1.
        blanks: Those that mean missing.
    """

    def __init__(self, tally: Tally, column: Column, axis: Axis | None = None) -> None:
        axis = axis or axis_of(tally, column)
        self.column, self.variable, self.notes = column, axis.variable, axis.notes
        self.keys, self.positions = _unsigned_zero(pa.array(tally.values[column])), axis.positions
        self.blanks = tally.unusable(column)
        if column.dates and not column.measured:
            labels = nw.from_native(pa.table({"label": [*map(str, self.variable.levels)]}))
            days = with_days(labels, nw.col("label"), column.dates, "day").to_native()["day"]
            self.variable = replace(self.variable, codes=tuple(days.to_pylist()))

    def levels(self, batch: Any) -> Indices:
        """Return each row's level, or -1 if it has none."""
        keys = _unsigned_zero(batch[self.column.key].cast(self.keys.type))
        return np.asarray(np.append(self.positions, -1)[pc.index_in(keys, self.keys).fill_null(-1)])

    def numbers(self, batch: Any, levels: Indices) -> Floats | None:
        """Return each row's number, or None if the column holds words."""
        column, numbers = self.column, self.variable.numbers
        if not column.measured:
            return np.append(numbers, np.nan)[levels] if numbers else None
        values = batch[f"{column.key}_number"]
        # Read a 32-bit 0.1 as 0.1, as a threshold would be typed. A covariate meets none.
        if column.field.kind == "single" and column.role != "covariates":
            values = values.cast("f4").cast("string")
        return np.where(levels < 0, np.nan, values.cast("f8"))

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


def read_alone(source: Source, column: Column, counts: Sequence[Column] = ()) -> Decoder:
    """Check a column by itself, on the rows that have it."""
    column.numeric = True
    with source.only(one.field for one in (column, *counts)):
        if not (column.measured or column.has_levels or column.categorical):
            settle(source, column)
            if _looks_measured(source, column):
                column.cuts = Cuts(())
        tally = count_checked(source, [column, *counts])
    if column.measured and Flaw.OUTSIDE in tally.values[column]:
        raise InputError(
            "Some rows lie outside the ",
            Parameter("bins"),
            f" of {column.name!r}, but no row is left out for such a column. Leave its outer bins open.",
        )
    return Decoder(tally, column)


def _looks_measured(source: Source, column: Column) -> bool:
    cells = source.first(source.frame, nw.col(column.field.key), PREVIEW_ROWS)
    distinct = [*set(cells)]
    if len(distinct) <= max(MOST_DISTINCT_CODES * (len(cells) - cells.count(None)), FEWEST_MEASUREMENTS):
        return False
    texts = [one for one in distinct if isinstance(one, str)]
    return bool(column.dates) or 2 * sum(isinstance(one, str) for one in meanings(column, texts)) < len(
        distinct
    )
