"""Leaving out the rows that lack a covariate, as Stata and R do."""

from collections import Counter
from collections.abc import Sequence

import narwhals as nw

from ivbits.data.counting.quantiles import VALUE, histogram
from ivbits.data.counting.tally import first_unusable
from ivbits.data.labels.column import Column, with_keys
from ivbits.data.readers.source import Source
from ivbits.data.rows.columns import Decoder
from ivbits.errors import InputError, Parameter


def drop_blanks(source: Source, decoders: Sequence[Decoder], counts: Sequence[Column]) -> dict[str, int]:
    """Take the rows with a blank out of the source, and count each under the first column that it lacks."""
    blanks = {one.column: one.blanks for one in decoders if one.blanks}
    if not blanks:
        return {}
    keyed = with_keys(source.frame, [*blanks, *counts]).with_columns(value=first_unusable(blanks))
    rows = Counter({place: size for place, _, size in histogram(source, keyed, VALUE)})
    if not rows[len(blanks)]:
        names = ", ".join(column.name for column in blanks)
        raise InputError(
            f"Every row lacks one of {names}. Leave some out, or add ", Parameter("blanks", "keep"), "."
        )
    rows[0] -= source.blank_rows()
    source.frame = keyed.filter(nw.col("value") == len(blanks)).select(source.frame.columns)
    source.whole = False
    return {f"missing {column.name}": rows[place] for place, column in enumerate(blanks) if rows[place] > 0}
