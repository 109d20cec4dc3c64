"""The one way in which rows are counted, in every engine. Only the counts come back."""

from collections import defaultdict
from collections.abc import Sequence

import narwhals as nw
import numpy as np

from ivbits.core.arrays import Floats
from ivbits.data.labels.codes import INNER_CODES
from ivbits.data.labels.column import Column, Raw, with_keys
from ivbits.data.readers.source import Fetched, Frame, Source

MOST_GROUPS = 1_000_000
_PARTS = 3


class Groups:
    """The combinations of keys that occur.

    Attributes:
        fetched: Each group's value of each key, and its figures. For a measured column, those are the `least_` and
            the `most_` value, and the rows with inner `codes_`, each followed by its key.
        whole: False if there were too many groups, and these are only some.
        rows: The number of rows in each, a row with a count standing for that many.
        powers: The sums of the weights to the powers 0, 1 and 2, each in parts. Axes (power, part, group).
        people: The rows, or their weights if there are any.
    """

    def __init__(self, fetched: Fetched, *, whole: bool = True) -> None:
        self.fetched, self.whole = fetched, whole and len(fetched["rows"]) <= MOST_GROUPS
        self.rows = self.figure("rows")
        self.powers = [
            [self.figure(name) for name in fetched if name.startswith(f"power{power}")] or [self.rows]
            for power in range(3)
        ]
        self.people: Floats = np.sum(self.powers[1], axis=0)

    def figure(self, name: str) -> Floats:
        return np.array(self.fetched[name], float)


def count(source: Source, frame: Frame, columns: Sequence[Column]) -> Groups:
    """Count the rows by all the columns together."""
    first, *others = [one for one in columns if not one.keyless] or columns
    if frame.implementation.is_pyarrow() and not (others or first.measured):
        # A query takes longer to plan than this to run, which matters with hundreds of variants.
        values, rows = frame.to_native()[first.key].value_counts()[: MOST_GROUPS + 1].flatten()
        groups = Groups({first.key: values.to_pylist(), "rows": rows.to_pylist()})
    else:
        keyed, figures = _with_figures(with_keys(frame, columns), columns)
        groups = _aggregate(
            source, keyed, _keys(columns), figures, any(one.role == "time" for one in columns)
        )
    groups.fetched |= {column.key: [0] * len(groups.rows) for column in columns if column.keyless}
    return groups


def _keys(columns: Sequence[Column]) -> list[str]:
    """Each time to an event makes a group of its own."""
    keys = [one.key for one in columns if not one.keyless] + [
        one.number_name for one in columns if one.role == "time"
    ]
    return list(dict.fromkeys(keys))


def count_each(
    source: Source, frame: Frame, shared: Sequence[Column], each: Sequence[Column]
) -> dict[Column, Groups]:
    """Count by the shared columns and one of `each` at a time, in one pass."""
    keyed, figures = _with_figures(with_keys(frame, [*shared, *each]), shared)
    keys, timed = _keys(shared), any(one.role == "time" for one in shared)
    if isinstance(keyed, nw.DataFrame):
        # The columns are in memory, where stacking them would only make a large copy.
        return {one: _aggregate(source, keyed, _keys([*shared, one]), figures, timed) for one in each}
    texts = {column.alias: _as_text(nw.col(column.key)) for column in each}
    stacked = keyed.select(*keys, *figures, **texts).unpivot(list(texts), index=keys + figures)
    every = _aggregate(source, stacked, ["variable", "value", *keys], figures, timed)
    members = defaultdict(list)
    for position, key in enumerate(every.fetched["variable"]):
        members[key].append(position)
    counted = {}
    for column in each:
        own = {name: [values[at] for at in members[column.alias]] for name, values in every.fetched.items()}
        own[column.key] = [_from_text(text, column) for text in own["value"]]
        counted[column] = Groups(own, whole=every.whole)
    return counted


def _as_text(key: nw.Expr) -> nw.Expr:
    return nw.when(key.is_null()).then(nw.lit("")).otherwise(key.cast(nw.String))


def _from_text(text: str, column: Column) -> Raw:
    if column.field.kind == "text" and not column.measured:
        return text
    return int(text) if text.lstrip("-").isdigit() else float(text) if text else None


def _with_figures(keyed: Frame, columns: Sequence[Column]) -> tuple[Frame, list[str]]:
    """Add what is to be summed, or to be searched for its extremes, and return its names."""
    rows, rest = nw.col("rows"), nw.col("rest")
    figures = {}
    for column in filter(lambda one: not one.span, columns):
        if column.measured:
            figures[f"least_{column.key}"] = figures[f"most_{column.key}"] = column.number
        if column.cuts:
            coded = column.number.is_in(sorted(map(float, INNER_CODES)))
            figures[f"codes_{column.key}"] = nw.when(coded).then(rows).otherwise(0.0)
        if column.role in ("weight", "probability"):
            weight = nw.when(nw.col(column.key) == 0).then(column.number).otherwise(0.0)
            # Floats add up differently in each order. Parts of 18 bits (Veltkamp's split) leave 35 bits
            # to add in without rounding, so every engine and every run gets the same sums.
            spread = rest * (2.0**35 + 1)
            for power, value in enumerate((weight, weight * weight), 1):
                for name in (f"power{power}_{part}" for part in range(_PARTS)):
                    keyed = keyed.with_columns(rest=value).with_columns(
                        (spread - (spread - rest)).alias(name)
                    )
                    figures[name], value = nw.col(name) * rows, rest - nw.col(name)
    return keyed.with_columns(**figures) if figures else keyed, ["rows", *figures]


def _aggregate(source: Source, keyed: Frame, keys: list[str], figures: list[str], ordered: bool) -> Groups:
    totals = [{"least": nw.min, "most": nw.max}.get(name.split("_")[0], nw.sum)(name) for name in figures]
    groups = keyed.group_by(keys).agg(totals).head(MOST_GROUPS + 1) if keys else keyed.select(totals)
    # Weights for censoring add up alike only in one order.
    return Groups(source.fetch(groups.sort(keys) if ordered else groups))
