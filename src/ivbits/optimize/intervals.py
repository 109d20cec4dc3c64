"""Interval arithmetic that shrinks boxes without losing a feasible point.

A box is stored as one vector (-lower, upper), so that every deduction is "this entry is at most that".
Boxes come in batches, with axes (box, entry).
"""

import numpy as np

from ivbits.core.arrays import Floats, Mask
from ivbits.optimize.program import Program, least_entropy

_PAD, _ROUNDS = 1e-13, 4


class Intervals:
    """Tightens boxes by a program's rows, products and entropies, and by a cutoff on the cost."""

    def __init__(self, program: Program, cost: Floats) -> None:
        size, rows = program.size, len(program.row_type)
        priced, slack = np.flatnonzero(cost), program.margins.rows
        # Each side of each row, and then the cost, as Σ value · x ≤ limit.
        limit = np.concatenate([program.row_upper + slack, slack - program.row_lower, [0]])
        row = np.concatenate([program.row, program.row + rows, np.full(len(priced) + 1, 2 * rows)])
        column = np.concatenate([program.column, program.column, priced, [0]])
        value = np.concatenate([program.value, -program.value, cost[priced], [1.0]])
        finite = np.isfinite(limit[row])
        row, column, value = row[finite], column[finite], value[finite]
        used, self._starts, self._row = np.unique(row, return_index=True, return_inverse=True)
        self._limit = limit[used]
        # The constant one was added to the cost's row, to keep that row from ever being empty.
        self._cost_slack = 1 + (program.rounding + np.abs(cost) @ program.margins.variables)
        self._size, self._weight = size, np.abs(value)
        self._source = column + size * (value < 0)
        self._products, self._entropies = program.products, program.entropies
        product, left, right = program.products
        bits, mass, cap = program.entropies
        self._factors = np.concatenate([product, left, right, product + size, left + size, right + size])
        self._arguments = np.concatenate([mass, mass + size, cap + size, cap + size])
        self._targets = np.concatenate([column + size * (value > 0), self._factors, bits])

    def tighten(self, boxes: Floats, cutoff: float) -> Mask:
        """Shrink the boxes in place. Return which may still hold a feasible point that costs at most `cutoff`."""
        size = self._size
        self._limit[-1] = min(cutoff, 1e30) + self._cost_slack
        alive = np.ones(len(boxes), bool)
        slots = (self._targets + 2 * size * np.arange(len(boxes))[:, None]).ravel()
        for _ in range(_ROUNDS):
            own = boxes.take(self._source, axis=1)
            slack = self._limit + np.add.reduceat(own * self._weight, self._starts, axis=1)
            found = [slack.take(self._row, axis=1) / self._weight - own]
            if len(self._factors):
                found += self._from_products(boxes)
            if len(self._arguments):
                found.append(self._from_entropies(boxes))
            shrunk = boxes.copy()
            np.minimum.at(shrunk.reshape(-1), slots, np.concatenate(found, axis=1).ravel() + _PAD)
            alive &= (shrunk[:, :size] + shrunk[:, size:]).min(axis=1) >= 0
            np.copyto(boxes, shrunk, where=alive[:, None])
        return alive

    def _from_products(self, boxes: Floats) -> list[Floats]:
        ends = np.abs(boxes.take(self._factors, axis=1)).reshape(len(boxes), 6, -1).transpose(1, 0, 2)
        product_low, left_low, right_low, product_high, left_high, right_high = ends
        lows = (_PAD - product_low) / (ends[:3:-1] + _PAD)
        highs = (product_high + _PAD) / (ends[2:0:-1] + 1e-200)
        return [-left_low * right_low, lows[0], lows[1], left_high * right_high, highs[0], highs[1]]

    def _from_entropies(self, boxes: Floats) -> Floats:
        ends = np.abs(boxes.take(self._arguments, axis=1)).reshape(len(boxes), 2, 2, -1)
        mass, cap = ends[:, 0], ends[:, 1]
        # The entropy is concave between multiples of the cap, and at those it is -mass · log2(cap).
        value, full, _ = least_entropy(mass, cap)
        line = -mass[:, 0] * np.log2(np.maximum(cap[:, 0], 1e-300))
        return _PAD - np.where(full[:, 0] == full[:, 1], value.min(axis=1), line)
