"""Refusing a likely missing code, in a column of levels or in one with too many values to fetch."""

from collections import Counter

import narwhals as nw

from ivbits.core.variable import Level
from ivbits.data.counting.quantiles import even_buckets, histogram, values_of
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
    spellings = {} if column.measured else tally.spellings(column)
    rows: dict[Level, float] = {meaning: counts.total() for meaning, counts in spellings.items()}
    if column.measured:
        rows = _measured_rows(tally, column, labels)
    codes = [
        code
        for code in likely_codes(rows, labels)
        if column.genuine.isdisjoint({code, fold(labels.get(code, ""))})
    ]
    if not codes:
        return
    raws = [min(map(str, spellings[code])) if isinstance(code, str) else code for code in codes]
    named = [tidy(raw) if isinstance(raw, str) else raw if raw in CODES else labels[raw] for raw in raws]
    label = f" (labelled {labels[codes[0]]!r})" if codes[0] in labels else ""
    others = f", and so does {' and '.join(map(repr, named[1:]))}" * (len(named) > 1)
    size = round(sum(rows[code] for code in codes))
    raise InputError(
        f"{found(tally.source, column, raws[0])}{label}, which looks like a code for a missing value{others} "
        f"({size:,} row{'s' * (size > 1)}). If so, add ",
        Parameter("missing", {column.name: [*column.missing_codes, *named]}),
        ". If it is a real value, add ",
        Parameter("levels", {column.name: [*column.declared, *named]}),
        ".",
    )


def _measured_rows(tally: Tally, column: Column, labels: dict[Level, str]) -> dict[Level, float]:
    """Count the rows at each possible code exactly, and the other values in narrow buckets.

    That takes two more passes, so it is done only if a code is the least or the greatest value, or is common, or
    is labelled.
    """
    field = column.field
    labelled = {float(code) for code, label in labels.items() if says_no_answer(fold(label))}
    exact = sorted({field.as_stored(float(code)) for code in (*CODES, *labelled, 0, 1, 2)})
    extent = tally.extent(column)
    inner = tally.groups.inner_codes.get(column.key)
    heaped = inner is not None and inner[tally.kept].sum() >= LEAST_INNER_HEAP
    if extent is not None and not labelled and not heaped and not CODES.intersection(extent):
        return {}
    source, value = tally.source, nw.col("value")
    values = values_of(source, column, {one: tally.unusable(one) for one in tally.columns})
    buckets = histogram(source, values, nw.when(value.is_in(exact)).then(value).otherwise(0.5))
    for rest in [bucket for bucket in buckets if bucket[0] < bucket[1]]:
        buckets.remove(rest)
        buckets += histogram(source, values.filter(~value.is_in(exact)), even_buckets(*rest[:2]))
    rows: Counter[Level] = Counter()
    for least, greatest, size in buckets:
        rows[plain_number(field.as_typed(least))] += size - size // 2
        rows[plain_number(field.as_typed(greatest))] += size // 2
    return dict(rows)
