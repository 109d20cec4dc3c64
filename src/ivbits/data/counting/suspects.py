"""Refusing a likely missing code, in a column of levels or in one with too many values to fetch."""

from collections import Counter
from collections.abc import Mapping

import narwhals as nw

from ivbits.core.variable import Level
from ivbits.data.counting.quantiles import VALUE, histogram, split
from ivbits.data.counting.tally import Tally
from ivbits.data.labels.codes import CODES, LEAST_INNER_HEAP, likely_codes, says_no_answer
from ivbits.data.labels.column import Column
from ivbits.data.labels.levels import found, value_labels
from ivbits.data.labels.spelling import fold, plain_number, tidy
from ivbits.errors import InputError, Parameter


def refuse_codes(tally: Tally, column: Column) -> None:
    """Stop until each likely code in the kept rows is named as missing, or as a level."""
    if column.role == "count" or column.dates or column.field.derived:
        return
    labels = value_labels(column)
    rows = _measured_rows(tally, column, labels) if column.measured else tally.people(column)
    codes = [
        code for code in likely_codes(rows, labels) if not column.genuine & {code, fold(labels.get(code, ""))}
    ]
    if not codes:
        return
    spellings = tally.spellings(column)
    raws = [tidy(min(map(str, spellings[code]))) if isinstance(code, str) else code for code in codes]
    named = [raw if raw in CODES else labels.get(raw, raw) for raw in raws]
    label = f" (labelled {labels[codes[0]]!r})" if codes[0] in labels else ""
    others = "".join(f", and so does {one!r}" for one in named[1:])
    raise InputError(
        f"{found(tally.source, column, raws[0])}{label}, which looks like a code for a missing value{others} "
        f"(rows: {sum(rows[code] for code in codes):,}). If so, add ",
        Parameter("missing", {column.name: [*column.missing_codes, *named]}),
        ". If it is a real value, add ",
        Parameter("levels", {column.name: [*column.declared, *named]}),
        ".",
    )


def _measured_rows(tally: Tally, column: Column, labels: dict[Level, str]) -> Mapping[Level, float]:
    """Count the rows at each possible code exactly, and the other values in narrow buckets.

    That takes two more passes, so it is done only if a code is the least or the greatest value, or is common, or
    is labelled.
    """
    field, extent = column.field, tally.extent(column)
    labelled = [code for code, label in labels.items() if says_no_answer(fold(label))]
    rows: Counter[Level] = Counter()
    if extent and not labelled and CODES.isdisjoint(extent):
        counted = column.cuts and not column.span
        if not (counted and tally.groups.figure(f"codes_{column.key}") @ tally.kept >= LEAST_INNER_HEAP):
            return rows
    exact = VALUE.is_in([field.as_stored(float(code)) for code in {*CODES, *labelled, 0, 1, 2}])
    values = tally.kept_rows().select("rows", value=column.number)
    buckets = histogram(tally.source, values, nw.when(exact).then(VALUE).otherwise(0.5))
    if rest := [bucket for bucket in buckets if bucket.least < bucket.greatest]:
        buckets = split(tally.source, values.filter(~exact), buckets, rest)
    for least, greatest, size in buckets:
        rows[plain_number(field.as_typed(least))] += size - size // 2
        rows[plain_number(field.as_typed(greatest))] += size // 2
    return rows
