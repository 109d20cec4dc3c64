"""Leaving out the rows that lack a covariate, as Stata and R do."""

from collections.abc import Sequence

import narwhals as nw

from ivbits.data.counting.groups import rows_of
from ivbits.data.counting.tally import all_usable, usable
from ivbits.data.labels.column import Column, with_keys
from ivbits.data.readers.source import Source
from ivbits.data.rows.columns import Decoder
from ivbits.errors import InputError, Parameter


def drop_blanks(source: Source, decoders: Sequence[Decoder], counts: Sequence[Column]) -> dict[str, int]:
    """Take the rows with a blank out of the source, and count each under the first column that it lacks."""
    blanks = {one.column: one.blanks for one in decoders if one.blanks}
    if not blanks:
        return {}
    keyed = with_keys(source.frame, [*blanks, *counts])
    flags = {column.key: usable(column, values) for column, values in blanks.items()}
    patterns = source.fetch(
        keyed.with_columns(rows=rows_of(counts), **flags).group_by(*flags).agg(nw.col("rows").sum())
    )
    left_out, kept = dict.fromkeys(blanks, 0.0), 0.0
    for at, rows in enumerate(patterns["rows"]):
        if first := next((column for column in blanks if not patterns[column.key][at]), None):
            left_out[first] += float(rows)
        else:
            kept += float(rows)
    if not kept:
        names = ", ".join(column.name for column in blanks)
        raise InputError(
            f"Every row lacks one of {names}. Leave some out, or add ", Parameter("blanks", "keep"), "."
        )
    left_out[next(iter(blanks))] -= source.blank_rows()
    source.frame = keyed.filter(all_usable(blanks)).select(source.frame.columns)
    return {f"missing {column.name}": round(rows) for column, rows in left_out.items() if rows > 0}
