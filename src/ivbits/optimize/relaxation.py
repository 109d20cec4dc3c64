"""The linear relaxation of a program on a box, and the bound that its duals prove."""

from functools import partial
from typing import NamedTuple

import numpy as np

from ivbits.core.arrays import Floats, Mask
from ivbits.core.parallel import share_out
from ivbits.optimize import highs
from ivbits.optimize.certificate import Constraints, Margins, certify
from ivbits.optimize.highs import Basis
from ivbits.optimize.program import Program, RowType, least_entropy
from ivbits.optimize.work import Work

_STEEPEST = 1100.0  # No entropy's slope reaches this in floating point.
_ROWS_FOR_THREADS = 300  # HiGHS releases the interpreter's lock, but a smaller solve is mostly Python.


class Relaxed(NamedTuple):
    """The relaxations of a batch of boxes. The first axis is the box."""

    bound: Floats  # Proven; inf for an empty box.
    solved: Mask
    point: Floats
    reduced: Floats  # cost - Aᵀy
    duals: Floats  # Of the linear rows, then the products' planes, then the entropies' lines.
    bases: list[Basis]


class Relaxation:
    """A program's rows, with four McCormick planes for each product and two lines under each entropy."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self.linear = kept = program.row_type != RowType.IMPLIED
        entries = kept[program.row]
        self._rows = rows = int(kept.sum())
        planes, lines = 4 * program.products.shape[1], 2 * program.entropies.shape[1]
        self._values = program.value[entries]
        self._row = np.concatenate(
            [
                (np.cumsum(kept) - 1)[program.row[entries]],
                rows + np.arange(planes).repeat(3),
                rows + planes + np.arange(lines).repeat(2),
            ]
        )
        self._column = np.concatenate(
            [
                program.column[entries],
                program.products.T.repeat(4, axis=0).ravel(),
                program.entropies[:2].T.repeat(2, axis=0).ravel(),
            ]
        )
        self._row_lower = program.row_lower[kept]
        self._row_upper = np.concatenate([program.row_upper[kept], np.full(planes + lines, np.inf)])
        slack = program.rounding * np.repeat([4, _STEEPEST], [planes, lines])
        self._margins = Margins(np.r_[program.margins.rows[kept], slack], program.margins.variables)
        # The corners of the box at which the four planes touch, as positions in (-lower, upper).
        self._left = program.products[1, :, None] + program.size * np.array([0, 1, 0, 1])
        self._right = program.products[2, :, None] + program.size * np.array([0, 1, 1, 0])
        self._side = np.array([1.0, 1.0, -1.0, -1.0])

    def solve(self, cost: Floats, boxes: Floats, bases: list[Basis], work: Work, **options: float) -> Relaxed:
        """Minimise the cost on each box, given as (-lower, upper), from the bases, with HiGHS's `options`."""
        count, size = len(boxes), self._program.size
        lower, upper = -boxes[:, :size], boxes[:, size:]
        values, row_lower = self._matrices(boxes)
        point, duals = np.zeros((count, size)), np.zeros(row_lower.shape)
        solved, ray = np.zeros((2, count), bool)

        def within(box: int | slice) -> Constraints:
            return Constraints(
                lower[box], upper[box], self._row, self._column, values[box], row_lower[box], self._row_upper
            )

        def solve_box(box: int) -> float:
            share = Work(0.0, work.most / count)
            found = highs.solve(cost, within(box), share, bases[box], **options)
            bases[box], ray[box] = found.basis, found.ray
            if found.point is not None:
                point[box], solved[box] = found.point, True
            if found.duals is not None:
                duals[box] = found.duals
            return -share.left

        tasks = [partial(solve_box, box) for box in range(count)]
        for used in (
            share_out(tasks) if len(self._row_upper) >= _ROWS_FOR_THREADS else [task() for task in tasks]
        ):
            # Where the work does not cover a solve, the search can go no further.
            work.spend(used or max(work.left, 0.0))
        # A ray proves, with a zero cost, that the box is empty.
        bound, reduced = certify(cost * ~ray[:, None], within(slice(None)), duals, self._margins)
        bound = np.where(ray, np.where(bound > 0, np.inf, -np.inf), bound)
        return Relaxed(bound, solved, np.minimum(np.maximum(point, lower), upper), reduced, duals, bases)

    def term_duals(self, duals: Floats) -> tuple[Floats, Floats]:
        """Return how much the bound leans on each product and on each entropy. Axes (box, term)."""
        split, duals = self._rows + self._left.size, np.fmax(duals, 0.0)
        planes = duals[:, self._rows : split].reshape(len(duals), -1, 4)
        return planes.sum(axis=2), duals[:, split::2] + duals[:, split + 1 :: 2]

    def _matrices(self, boxes: Floats) -> tuple[Floats, Floats]:
        count, fixed, split = len(boxes), len(self._values), self._rows + self._left.size
        values = np.empty((count, len(self._row)))
        limits = np.empty((count, len(self._row_upper)))
        values[:, :fixed], limits[:, : self._rows] = self._values, self._row_lower

        left, right = np.abs(boxes.take(self._left, axis=1)), np.abs(boxes.take(self._right, axis=1))
        planes = np.empty((*left.shape, 3))
        planes[..., 0], planes[..., 1], planes[..., 2] = self._side, -self._side * right, -self._side * left
        end = fixed + 3 * self._left.size
        values[:, fixed:end] = planes.reshape(count, -1)
        limits[:, self._rows : split] = (planes[..., 1] * left).reshape(count, -1)

        if end < len(self._row):
            slope, intercept, steepness = self._lines(boxes)
            values[:, end::2], values[:, end + 1 :: 4], values[:, end + 3 :: 4] = 1.0, -slope, -steepness
            limits[:, split::2], limits[:, split + 1 :: 2] = intercept, 0.0
        return values, limits

    def _lines(self, boxes: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the slope and intercept of a chord under each entropy, and the slope of a line through zero."""
        size = self._program.size
        _, mass, cap = self._program.entropies
        ends = np.stack([-boxes[:, mass], boxes[:, mass + size]])
        heaviest = np.maximum(boxes[:, cap + size], 1e-300)
        value, full, _ = least_entropy(ends, heaviest)
        # Across a multiple of the cap the entropy is not concave, so take the chord of a single state.
        value = np.where(full[0] == full[1], value, least_entropy(ends, np.ones(1))[0])
        slope = np.clip((value[1] - value[0]) / np.maximum(ends[1] - ends[0], 1e-12), -_STEEPEST, _STEEPEST)
        return slope, (value - slope * ends).min(axis=0), -np.log2(heaviest)
