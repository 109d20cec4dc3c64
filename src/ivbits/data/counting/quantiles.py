"""Exact quantiles from counts alone.

Engines' own quantiles are approximate, differ from one another and ignore a count column. Instead the
engine counts the rows in narrow buckets, and only the buckets that hold a quantile are split again.
"""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import narwhals as nw
import numpy as np

from ivbits.data.readers.source import Frame, Source

_BUCKETS = 4096
VALUE = nw.col("value")


class Bucket(NamedTuple):
    least: float
    greatest: float
    rows: int


def quantile_cuts(source: Source, frame: Frame, bins: int) -> list[float]:
    """Return the distinct cuts for the column "value", each of whose rows stands for "rows" rows.

    Cut k is the least value with at least k / bins of the rows at or below it. The greatest value would
    cut nothing off, so the next below it stands in.
    """
    if isinstance(frame, nw.DataFrame) and frame["rows"].max() == 1:  # In memory, sorting is quicker.
        values = np.sort(frame["value"].to_numpy())
        below = np.minimum(-(-len(values) * np.arange(1, bins) // bins), values.searchsorted(values[-1]))
        return sorted({*values[below[below > 0] - 1].tolist()})
    buckets = histogram(source, frame, nw.lit(0))
    ranks = [-(-buckets[0].rows * k // bins) for k in range(1, bins)]
    while True:
        ends = list(accumulate(bucket.rows for bucket in buckets))
        places = {bisect_left(ends, rank) for rank in ranks}
        wide = [buckets[at] for at in places if buckets[at].least < buckets[at].greatest]
        if not wide:
            return sorted({buckets[min(at, len(buckets) - 2)].greatest for at in places if buckets[1:]})
        buckets = split(source, frame, buckets, wide)


def split(source: Source, frame: Frame, buckets: Sequence[Bucket], wide: Sequence[Bucket]) -> list[Bucket]:
    """Return the buckets in order, with the `wide` ones cut into narrow ones of equal width."""
    parts = [
        nw.when(VALUE.is_between(least, greatest)).then(
            (((VALUE.clip(least, greatest) - least) / (greatest - least) + 2 * at) * _BUCKETS).floor()
        )
        for at, (least, greatest, _) in enumerate(wide)
    ]
    inside = frame.with_columns(part=first_known(parts)).drop_nulls("part")
    return sorted([*set(buckets).difference(wide), *histogram(source, inside, nw.col("part").cast(nw.Int64))])


def first_known(parts: Sequence[nw.Expr]) -> nw.Expr:
    """Return the first that is not null, by halves. A chain is too deep for DuckDB, and Dask's own way shuffles."""
    half = len(parts) // 2
    return first_known(parts[:half]).fill_null(first_known(parts[half:])) if half else parts[0]


def histogram(source: Source, frame: Frame, bucket: nw.Expr) -> list[Bucket]:
    """Group the rows by the expression, in the order of their values."""
    buckets = frame.with_columns(bucket=bucket).group_by("bucket")
    fetched = source.fetch(buckets.agg(nw.sum("rows"), low=VALUE.min(), high=VALUE.max()))
    return sorted(map(Bucket, fetched["low"], fetched["high"], map(round, fetched["rows"])))
