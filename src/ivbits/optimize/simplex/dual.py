"""The dual simplex method for min cost·x with A x + s = 0, where every x and s lies in a finite range.

With such ranges any basis is dual feasible, once each other variable is put at its cheap end. So there is no first
phase, a parent box's basis is always a start, and the objective is a floor that only rises. The row to leave is
chosen by steepest edge (Forrest and Goldfarb), and the column to enter by Harris's test with long steps.
"""

import numpy as np
from numpy.typing import NDArray

from ivbits.core.arrays import Floats
from ivbits.optimize.compiled import compiled
from ivbits.optimize.simplex.factors import (
    MOST_EXCHANGES,
    Factors,
    Places,
    Sparse,
    backward,
    exchange,
    factorise,
    forward,
)

Start = NDArray[np.float32]

STOPPED, SOLVED, EMPTY = 0, 1, 2
_PRIMAL, _DUAL, _LEAST_PIVOT = 5e-11, 1e-10, 1e-9  # Tolerances.
_PERTURBATION = 1e-8


@compiled
def _both_ways(pattern: Sparse, columns: int) -> tuple[Sparse, Sparse]:
    """Return the entries that are not zero, by row and by column."""
    rows, entries, values = len(pattern.start) - 1, len(pattern.value), pattern.value
    by_row = Sparse(np.zeros(rows + 1, np.uint32), np.empty(entries, np.uint32), np.empty(entries))
    by_column = Sparse(np.zeros(columns + 1, np.uint32), np.empty(entries, np.uint32), np.empty(entries))
    kept, ends = 0, np.zeros(columns, np.uint32)
    for i in range(rows):
        for entry in range(pattern.start[i], pattern.start[i + 1]):
            by_row.at[kept], by_row.value[kept] = pattern.at[entry], values[entry]
            real = abs(values[entry]) > 1e-12
            ends[pattern.at[entry]] += real
            kept += real
        by_row.start[i + 1] = kept
    for j in range(columns):
        by_column.start[j + 1] = by_column.start[j] + ends[j]
        ends[j] = by_column.start[j]
    for i in range(rows):
        for entry in range(by_row.start[i], by_row.start[i + 1]):
            j = by_row.at[entry]
            by_column.at[ends[j]], by_column.value[ends[j]] = i, by_row.value[entry]
            ends[j] += 1
    return by_row, by_column


@compiled
def _close_slacks(by_row: Sparse, ranges: Floats) -> None:
    """Give each open end of a slack's range a value that the box keeps it from reaching."""
    rows = len(by_row.start) - 1
    columns = ranges.shape[1] - rows
    for i in range(rows):
        least = most = 0.0
        for entry in range(by_row.start[i], by_row.start[i + 1]):
            low = by_row.value[entry] * ranges[0, by_row.at[entry]]
            high = by_row.value[entry] * ranges[1, by_row.at[entry]]
            least, most = least + min(low, high), most + max(low, high)
        if ranges[0, columns + i] == -np.inf:
            ranges[0, columns + i] = min(-most, ranges[1, columns + i]) - 1e-6
        if ranges[1, columns + i] == np.inf:
            ranges[1, columns + i] = max(-least, ranges[0, columns + i]) + 1e-6


@compiled
def _add_column(by_column: Sparse, variable: int, times: float, vector: Floats) -> None:
    columns = len(by_column.start) - 1
    if variable >= columns:
        vector[variable - columns] += times
    else:
        for entry in range(by_column.start[variable], by_column.start[variable + 1]):
            vector[by_column.at[entry]] += times * by_column.value[entry]


@compiled
def _times_matrix(by_row: Sparse, prices: Floats, product: Floats) -> None:
    """Fill `product` with prices · [A I]."""
    columns = len(product) - len(prices)
    for j in range(columns):
        product[j] = 0.0
    for i in range(len(prices)):
        product[columns + i] = price = prices[i]
        if abs(price) > 1e-14:
            for entry in range(by_row.start[i], by_row.start[i + 1]):
                product[by_row.at[entry]] += price * by_row.value[entry]


@compiled
def _entering(
    along: Floats, reduced: Floats, side: Floats, width: Floats, excess: float, order: Places, flips: Places
) -> tuple[int, int]:
    """Return the variable to enter, or -1 if none can remove the `excess`, and how many `flips` come first."""
    sign, count = np.sign(excess), 0
    for j in range(len(along)):
        order[count] = j
        count += sign * along[j] * side[j] > _LEAST_PIVOT
    slope, flipped, chosen, before, steadiest = abs(excess), 0, -1, 0, 0.0
    while count:
        step = np.inf
        for place in range(count):
            j = order[place]
            step = min(step, (max(reduced[j] * side[j], 0.0) + _DUAL) / abs(along[j]))
        kept, passed, best, largest = 0, flipped, -1, 0.0
        for place in range(count):
            j = order[place]
            if reduced[j] * side[j] / abs(along[j]) > step:  # Never so for the one that set the step.
                order[kept] = j
                kept += 1
            else:
                flips[flipped] = j
                flipped += 1
                slope -= abs(along[j]) * width[j]
                if abs(along[j]) > largest:
                    best, largest = j, abs(along[j])
        # A long step is not worth a pivot far smaller than one that it passed.
        if largest >= 0.01 * steadiest:
            chosen, before, steadiest = best, passed, max(steadiest, min(largest, 1.0))
        if slope <= _PRIMAL:
            return chosen, before
        count = kept
    return -1, 0


@compiled
def minimise(
    matrix: Sparse,
    objective: Floats,
    ranges: Floats,
    basis: Start,
    cutoff: float,
    most_pivots: int,
    factors: Factors,
    point: Floats,
    duals: Floats,
) -> tuple[int, int]:
    """Fill in the point and the duals, or a ray, and return the outcome and the pivots. Stop above `cutoff`.

    `ranges` has axes (end, variable), and a slack's may be infinite. `basis` is read and rewritten: it has a basic
    variable's squared edge, 0 for one at its lower end, and -1 for one at its upper.
    """
    columns, rows = len(point), len(duals)
    size = columns + rows
    by_row, by_column = _both_ways(matrix, columns)
    _close_slacks(by_row, ranges)

    # `side` is the way in which a variable can move: 0 if it is basic or fixed.
    cost, reduced, along = np.zeros(size), np.empty(size), np.empty(size)
    side, width, basic = np.empty(size), np.empty(size), np.empty(size, np.bool_)
    order, flips, head = np.empty(size + 1, np.uint32), np.empty(size, np.uint32), np.empty(rows, np.uint32)
    value, low_end, high_end, edge = np.empty(rows), np.empty(rows), np.empty(rows), np.empty(rows)
    prices, column, score = np.empty(rows), np.empty(rows), np.empty(rows)
    for j in range(size):
        width[j], basic[j] = ranges[1, j] - ranges[0, j], basis[j] > 0
    for j in range(columns):
        # Ties among the reduced costs would let the method stall.
        tilt = _PERTURBATION * (1 + (j * 2654435761 % 1024) / 1024)
        cost[j] = objective[j] + (-tilt if basis[j] < 0 else tilt if basis[j] == 0 else 0.0)

    outcome, pivots, stale, floor = STOPPED, 0, True, 0.0
    while True:
        if stale:  # Factorise, and work out the prices and the point afresh.
            factorise(by_row, by_column, basic, head, factors)
            for i in range(rows):
                prices[i], value[i] = cost[head[i]], 0.0
                low_end[i], high_end[i] = ranges[0, head[i]], ranges[1, head[i]]
                edge[i] = basis[head[i]] if basis[head[i]] > 0 else 1.0
            backward(factors, prices)
            _times_matrix(by_row, prices, along)
            floor = 0.0
            for j in range(size):
                reduced[j] = side[j] = 0.0
                if not basic[j]:
                    reduced[j] = cost[j] - along[j]
                    high = reduced[j] < (_DUAL if basis[j] < 0 else -_DUAL)
                    basis[j], end = (-1.0, ranges[1, j]) if high else (0.0, ranges[0, j])
                    side[j] = (-1.0 if high else 1.0) * (width[j] > 0)
                    floor += reduced[j] * end
                    if end != 0:
                        _add_column(by_column, j, -end, value)
            forward(factors, value)
            stale = False

        # The row to leave, its prices `along` each variable, and the variable to enter.
        row, steepest = -1, 0.0
        for i in range(rows):
            excess = max(low_end[i] - value[i], value[i] - high_end[i])
            score[i] = excess * excess / edge[i] if excess > _PRIMAL else 0.0
        for i in range(rows):
            if score[i] > steepest:
                row, steepest = i, score[i]
        if row < 0:
            outcome = SOLVED
        if row < 0 or floor > cutoff or pivots >= most_pivots:
            break
        pivots += 1
        high = value[row] > high_end[row]
        end = high_end[row] if high else low_end[row]
        for i in range(rows):
            prices[i] = column[i] = 0.0
        prices[row] = 1.0
        backward(factors, prices)
        _times_matrix(by_row, prices, along)
        entering, flipped = _entering(along, reduced, side, width, value[row] - end, order, flips)
        if entering < 0:
            for i in range(rows):
                duals[i] = prices[i] if high else -prices[i]
            return EMPTY, pivots

        _add_column(by_column, entering, 1.0, column)
        forward(factors, column)
        pivot = column[row]
        if not abs(pivot - along[entering]) <= 1e-5 * abs(pivot):
            # Rounding has parted two values of one number. Fresh factors may mend that.
            if not factors.used[2]:
                break
            stale = True
        else:
            if flipped:
                for i in range(rows):
                    score[i] = 0.0
                for place in range(flipped):
                    j = flips[place]
                    _add_column(by_column, j, side[j] * width[j], score)
                    floor += reduced[j] * side[j] * width[j]
                    side[j], basis[j] = -side[j], -1 - basis[j]
                forward(factors, score)
                for i in range(rows):
                    value[i] -= score[i]
            if reduced[entering] * side[entering] < 0:  # Within Harris's tolerance, so shift its cost.
                cost[entering] -= reduced[entering]
                reduced[entering] = 0.0
            move, step, leaving = (value[row] - end) / pivot, reduced[entering] / along[entering], head[row]
            floor += reduced[entering] * move
            if step != 0:
                for j in range(size):
                    reduced[j] -= step * along[j]
            squared = 0.0
            for i in range(rows):
                squared += prices[i] * prices[i]
            forward(factors, prices)
            for i in range(rows):
                value[i] -= move * column[i]
                ratio = column[i] * (1 / pivot)
                edge[i] = max(edge[i] + ratio * (ratio * squared - 2 * prices[i]), 1e-4)
            value[row] = ranges[1 if side[entering] < 0 else 0, entering] + move
            edge[row], head[row] = max(squared / pivot**2, 1e-4), entering
            low_end[row], high_end[row] = ranges[0, entering], ranges[1, entering]
            reduced[entering], side[entering], basic[entering] = 0.0, 0.0, True
            reduced[leaving], basic[leaving], basis[leaving] = -step, False, -1.0 if high else 0.0
            side[leaving] = (-1.0 if high else 1.0) * (width[leaving] > 0)
            exchange(factors, column, row)
            stale = factors.used[2] == MOST_EXCHANGES
        if stale:
            for i in range(rows):
                basis[head[i]] = edge[i]

    # The duals are those of the true objective, which the certificate is about.
    for j in range(columns):
        point[j] = ranges[1 if basis[j] < 0 else 0, j]
    for i in range(rows):
        duals[i], basis[head[i]] = 0.0, min(edge[i], 1e12)
        if head[i] < columns:
            point[head[i]], duals[i] = value[i], objective[head[i]]
    backward(factors, duals)
    return outcome, pivots
