"""The inverse of a basis of [A I], as a product of elementary matrices.

Variable j < n is column j of A, and variable n + i is row i's slack. `head[i]` is the variable that is solved for in
row i. The factors are a sparse LU of the basis, and then one dense column for each exchange since.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ivbits.core.arrays import Floats, Mask
from ivbits.optimize.compiled import compiled

Places = NDArray[np.uint32]  # Unsigned, so that indexing needs no test for a negative index.

MOST_EXCHANGES = 40
_THRESHOLD = 0.05  # A pivot is at least this share of the largest on offer.
_SINGULAR, _NEGLIGIBLE = 1e-10, 1e-15


class Sparse(NamedTuple):
    """Vector k has the entries start[k] to start[k + 1], each `at` a place."""

    start: Places
    at: Places
    value: Floats


class Factors(NamedTuple):
    """Room for the factors. `used` has the number of columns in `lower`, `upper` and `exchanges`."""

    used: NDArray[np.int64]
    lower: Sparse
    lower_row: Places
    upper: Sparse
    upper_row: Places
    upper_scale: Floats
    exchanges: Floats
    exchange_row: Places


def room(rows: int, entries: int) -> Factors:
    """Allocate the factors for a matrix of this size."""
    most = 8 * entries + 2 * rows

    def places(count: int) -> Places:
        return np.zeros(count, np.uint32)

    lower, upper = (Sparse(places(rows + 1), np.empty(most, np.uint32), np.empty(most)) for _ in range(2))
    exchanges = np.empty((MOST_EXCHANGES, rows)), places(MOST_EXCHANGES)
    return Factors(
        np.zeros(3, np.int64), lower, places(rows), upper, places(rows), np.zeros(rows), *exchanges
    )


@compiled
def factorise(by_row: Sparse, by_column: Sparse, basic: Mask, head: Places, factors: Factors) -> None:
    """Factorise the basis, column by column, and fill `head`. Slacks replace any columns that are dependent."""
    rows, columns = len(head), len(by_column.start) - 1
    lower, upper = factors.lower, factors.upper
    # Entries left in each column and row of the part not yet eliminated, or -1 once it is out of that part.
    left = np.empty(columns + rows, np.int64)
    singles, waiting = np.empty(columns + rows, np.int64), np.empty(columns, np.int64)
    stacked = waits = lows = ups = 0
    for i in range(rows):
        head[i], left[columns + i] = columns + i, -1 if basic[columns + i] else 0
    for j in range(columns):
        left[j] = -1
        if basic[j]:
            left[j], waiting[waits] = 0, j
            waits += 1
            for entry in range(by_column.start[j], by_column.start[j + 1]):
                slack = columns + by_column.at[entry]
                left[j] += not basic[slack]
                left[slack] += not basic[slack]
    # Columns with a single entry come first, and then rows with one: neither causes any fill.
    lone_rows, lone = np.empty(rows, np.int64), 0
    for j in range(columns):
        singles[stacked] = j
        stacked += left[j] == 1
    for i in range(rows):
        if left[columns + i] == 1:
            lone_rows[lone] = i
            lone += 1

    dense, held = np.zeros(rows), np.empty(rows + len(by_row.value) + 1, np.uint32)
    for _ in range(waits):
        j = -1
        while j < 0 and stacked:
            stacked -= 1
            if left[singles[stacked]] >= 0:
                j = singles[stacked]
        while j < 0 and lone:
            lone -= 1
            if left[columns + lone_rows[lone]] == 1:
                for entry in range(by_row.start[lone_rows[lone]], by_row.start[lone_rows[lone] + 1]):
                    if left[by_row.at[entry]] >= 0:
                        j = by_row.at[entry]
        if j < 0:
            kept, fewest = 0, rows + 1
            for place in range(waits):
                other = waiting[place]
                waiting[kept] = other
                kept += left[other] >= 0
                if 0 <= left[other] < fewest:
                    j, fewest = other, left[other]
            waits = kept
        left[j], holds = -1, 0
        for entry in range(by_column.start[j], by_column.start[j + 1]):
            i = by_column.at[entry]
            dense[i], held[holds] = by_column.value[entry], i
            holds += 1
            if left[columns + i] > 0:
                left[columns + i] -= 1
                if left[columns + i] == 1:
                    lone_rows[lone] = i
                    lone += 1
        for k in range(lows):
            lead = dense[factors.lower_row[k]]
            if lead != 0:
                for entry in range(lower.start[k], lower.start[k + 1]):
                    i = lower.at[entry]
                    held[holds] = i
                    holds += dense[i] == 0
                    dense[i] = (dense[i] - lead * lower.value[entry]) or 1e-100

        largest, pivot, fewest = 0.0, -1, columns + 1
        for place in range(holds):
            largest = max(largest, abs(dense[held[place]]) * (left[columns + held[place]] >= 0))
        for place in range(holds):
            i = held[place]
            if 0 <= left[columns + i] < fewest and abs(dense[i]) >= max(_THRESHOLD * largest, _SINGULAR):
                pivot, fewest = i, left[columns + i]
        low, up = np.int64(lower.start[lows]), np.int64(upper.start[ups])
        if pivot < 0 or max(low, up) + holds > len(lower.value):
            basic[j] = False
            for place in range(holds):
                dense[held[place]] = 0.0
            continue
        scale = 1 / dense[pivot]
        dense[pivot], left[columns + pivot], head[pivot] = 0.0, -1, j
        for place in range(holds):
            i = held[place]
            value, dense[i] = dense[i], 0.0
            if abs(value) > _NEGLIGIBLE:
                if left[columns + i] >= 0:
                    lower.at[low], lower.value[low] = i, value * scale
                    low += 1
                else:
                    upper.at[up], upper.value[up] = i, value
                    up += 1
        factors.upper_row[ups], factors.upper_scale[ups], upper.start[ups + 1] = pivot, scale, up
        ups += 1
        if low > lower.start[lows]:
            factors.lower_row[lows], lower.start[lows + 1] = pivot, low
            lows += 1
        for entry in range(by_row.start[pivot], by_row.start[pivot + 1]):
            crossed = by_row.at[entry]
            if left[crossed] > 0:
                left[crossed] -= 1
                singles[stacked] = crossed
                stacked += left[crossed] == 1
    for i in range(rows):
        basic[columns + i] = head[i] == columns + i
    factors.used[0], factors.used[1], factors.used[2] = lows, ups, 0


@compiled
def forward(factors: Factors, vector: Floats) -> None:
    """Replace a vector by B⁻¹ times it."""
    lower, upper, exchanges = factors.lower, factors.upper, factors.exchanges
    for k in range(factors.used[0]):
        lead = vector[factors.lower_row[k]]
        if abs(lead) > _NEGLIGIBLE:
            for entry in range(lower.start[k], lower.start[k + 1]):
                vector[lower.at[entry]] -= lead * lower.value[entry]
    for k in range(factors.used[1] - 1, -1, -1):
        lead = vector[factors.upper_row[k]]
        if abs(lead) > _NEGLIGIBLE:
            lead *= factors.upper_scale[k]
            vector[factors.upper_row[k]] = lead
            for entry in range(upper.start[k], upper.start[k + 1]):
                vector[upper.at[entry]] -= lead * upper.value[entry]
    for k in range(factors.used[2]):
        lead = vector[factors.exchange_row[k]]
        if abs(lead) > _NEGLIGIBLE:
            for i in range(len(vector)):
                vector[i] += lead * exchanges[k, i]


@compiled
def backward(factors: Factors, vector: Floats) -> None:
    """Replace a vector by it times B⁻¹."""
    lower, upper, exchanges = factors.lower, factors.upper, factors.exchanges
    # An exchange changes one entry, so a sparse vector stays sparse through them all.
    held, holds = np.empty(len(vector) + 1, np.uint32), 0
    for i in range(len(vector)):
        if vector[i] != 0:
            held[holds] = i
            holds += 1
    for k in range(factors.used[2] - 1, -1, -1):
        total, pivot, new = 0.0, factors.exchange_row[k], True
        for place in range(holds):
            total += vector[held[place]] * exchanges[k, held[place]]
            new &= held[place] != pivot
        vector[pivot] += total
        held[holds] = pivot
        holds += new and total != 0
    for k in range(factors.used[1]):
        total = vector[factors.upper_row[k]]
        for entry in range(upper.start[k], upper.start[k + 1]):
            total -= vector[upper.at[entry]] * upper.value[entry]
        vector[factors.upper_row[k]] = total * factors.upper_scale[k]
    for k in range(factors.used[0] - 1, -1, -1):
        total = vector[factors.lower_row[k]]
        for entry in range(lower.start[k], lower.start[k + 1]):
            total -= vector[lower.at[entry]] * lower.value[entry]
        vector[factors.lower_row[k]] = total


@compiled
def exchange(factors: Factors, column: Floats, row: int) -> None:
    """Record that the variable whose `forward` is `column` now heads `row`."""
    k, scale = factors.used[2], 1 / column[row]
    for i in range(len(column)):
        factors.exchanges[k, i] = -scale * column[i]
    factors.exchanges[k, row], factors.exchange_row[k] = scale - 1, row
    factors.used[2] = k + 1
