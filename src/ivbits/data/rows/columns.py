"""What a study's columns hold: levels, numbers or both. Every check is the one that `tabulate` makes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ivbits.core.arrays import Floats, Indices, Mask
from ivbits.core.variable import Variable
from ivbits.data.counting.axes import Axis, axis_of
from ivbits.data.counting.passes import count_checked, date_forms, preview
from ivbits.data.counting.tally import Tally
from ivbits.data.labels.bins import Cuts
from ivbits.data.labels.column import Column, Flaw, Raw
from ivbits.data.labels.dates import DateForm
from ivbits.data.labels.levels import meanings
from ivbits.data.readers.source import Source
from ivbits.errors import InputError, Parameter

# Whole numbers may be codes, such as counties, unless more than this share of the first rows' values differ.
_MOST_DISTINCT_CODES = 0.5
_FEWEST_MEASUREMENTS = 50


@dataclass(frozen=True, eq=False)
class Decoder:
    """Turns a column of an Arrow batch into levels and numbers.

    Attributes:
        keys: The values of the column's grouping key that are in use.
        positions: The level of each.
        dated: Whether the levels are dates, whose codes are days.
        blanks: The values of the key that mean missing.
    """

    column: Column
    variable: Variable
    keys: list[Raw]
    positions: Indices
    notes: tuple[str, ...] = ()
    dated: bool = False
    blanks: tuple[Raw, ...] = ()

    @property
    def expressions(self) -> list[nw.Expr]:
        """What a batch must hold, from a frame that went through `with_keys`."""
        return [nw.col(self.column.key), *([self.column.number] if self.column.measured else [])]

    @cached_property
    def _keys(self) -> Any:
        return _unsigned_zero(pa.array(self.keys))

    def levels(self, batch: Any) -> Indices:
        """Return each row's level, or -1 if it has none."""
        keys = batch[self.column.key]
        if pa.types.is_null(keys.type):
            return np.full(len(batch), -1)
        found = pc.index_in(_unsigned_zero(keys.cast(self._keys.type)), value_set=self._keys).fill_null(-1)
        return np.asarray(np.append(self.positions, -1)[np.asarray(found)])

    def usable(self, batch: Any, or_missing: bool = False) -> Mask:
        """Return the rows that have a level, and with `or_missing` those that have no value too."""
        if not or_missing:
            return self.levels(batch) >= 0
        keys = np.asarray(batch[self.column.key])
        return np.asarray(keys != Flaw.OUTSIDE.value) if self.column.measured else np.ones(len(keys), bool)

    def numbers(self, batch: Any, levels: Indices) -> Floats | None:
        """Return each row's number, or None if the column holds words."""
        if self.column.measured:
            values = np.asarray(batch[f"{self.column.key}_number"].cast(pa.float64()), float)
            return np.where(levels < 0, np.nan, self._as_typed(values))
        numbers = self.variable.numbers
        return np.append(numbers, np.nan)[levels] if numbers else None

    def _as_typed(self, values: Floats) -> Floats:
        """Read a 32-bit 0.1 as 0.1, as a threshold would be typed. A covariate meets none."""
        single = self.column.field.kind == "single" and self.column.role != "covariates"
        return (
            np.asarray(pa.array(values.astype("f4")).cast(pa.string()).cast("f8"), float)
            if single
            else values
        )


def _unsigned_zero(keys: Any) -> Any:
    """The engines count -0.0 with 0.0, but Arrow looks them up apart."""
    return pc.add(keys, 0.0) if pa.types.is_floating(keys.type) else keys


def decoder(tally: Tally, column: Column, axis: Axis | None = None) -> Decoder:
    """Record the level that an axis gave to each value of a key. With no axis, each usable value has level 0."""
    coded = tally.groups.keys[column.key]
    used, first = np.unique(coded.index[tally.kept], return_index=True)
    keys = [coded.values[at] for at in used]
    if axis is None:
        return Decoder(column, Variable(column.name, ()), keys, np.zeros(len(keys), np.intp))
    variable = axis.variable
    if is_unbinned(column):
        return Decoder(column, Variable(column.name, (), extent=variable.extent), keys, axis.index[first])
    return Decoder(column, variable, keys, axis.index[first], axis.notes)


def cluster_decoder(tally: Tally, column: Column) -> Decoder:
    """Number the clusters in the order of their names, which are not kept."""
    used = tally.groups.keys[column.key].among(tally.kept)
    return replace(decoder(tally, column), positions=tally.cluster_numbers(column)[used])


def has_listed_levels(column: Column) -> bool:
    """Whether the user or the file says what a column's levels are."""
    return bool(column.field.order or (column.declared and not column.vouches_only))


def is_unbinned(column: Column) -> bool:
    """Whether a column is read as plain numbers, with no levels."""
    return column.cuts is not None and column.rule is None


def optional_decoder(source: Source, column: Column, counts: Sequence[Column], *, levels: bool) -> Decoder:
    """Check a column whose missing values cost no row. If `levels`, even many whole numbers are levels."""
    with source.only(one.field for one in (column, *counts)):
        return _optional_decoder(source, column, counts, levels)


def _optional_decoder(source: Source, column: Column, counts: Sequence[Column], levels: bool) -> Decoder:
    forms = [] if levels or column.measured or has_listed_levels(column) else date_forms(source, column)
    if not levels and _looks_measured(source, column, dated=bool(forms)):
        column.cuts = Cuts(())
    tally = count_checked(source, [column, *counts], [column])
    if column.measured and Flaw.OUTSIDE in tally.groups.keys[column.key].values:
        raise InputError(
            "Some rows lie outside the ",
            Parameter("bins"),
            f" of {column.name!r}, but no row is left out for such a column. Leave its outer bins open.",
        )
    found = replace(decoder(tally, column, axis_of(tally, column)), blanks=tuple(tally.unusable(column)))
    return _with_days(found, forms[0]) if len(forms) == 1 and not column.measured else found


def _with_days(found: Decoder, form: DateForm) -> Decoder:
    """Give levels that are all dates their numbers of days."""
    labels = nw.from_native(pa.table({"label": [str(level) for level in found.variable.levels]}))
    days = form.with_days(labels, nw.col("label"), "day").to_native()["day"].to_pylist()
    return (
        found
        if None in days
        else replace(found, variable=replace(found.variable, codes=tuple(days)), dated=True)
    )


def _looks_measured(source: Source, column: Column, *, dated: bool) -> bool:
    if column.measured or has_listed_levels(column) or column.stated == "categories":
        return False
    key = column.field.key
    first = Counter(source.fetch(preview(source).select(key))[key])
    rows = first.total() - first[None]
    if len(first) <= max(_MOST_DISTINCT_CODES * rows, _FEWEST_MEASUREMENTS):
        return False
    if dated or column.field.kind != "text":
        return True
    return sum(isinstance(one, int | float) for one in meanings(column, list(first))) > len(first) / 2
