"""States of the confounder that a program keeps explicit."""

import numpy as np
from numpy.typing import ArrayLike

from ivbits.core.arrays import Floats
from ivbits.optimize.affine import Affine, stack
from ivbits.optimize.program import Builder, RowType
from ivbits.tables.entropy.blocks.observed import Observed


class States:
    """States whose tables are products: t(v,u,z,x,y) = uptake(v,u,z,x) · response(v,u,x,y).

    Attributes:
        weight: P(v, u).
        uptake: The mass of each state that takes each treatment in each arm.
        response: P(y | x, u, v).
        tables: Each state's table.
        cells: Their sum, with axes (v, z, x, y).
    """

    def __init__(
        self,
        builder: Builder,
        observed: Observed,
        weight: Affine,
        uptake: Affine,
        box: tuple[ArrayLike, ArrayLike] = (0.0, 1.0),
    ) -> None:
        self._builder, self._observed, self.weight, self.uptake = builder, observed, weight, uptake
        outcomes = observed.cells.shape[3]
        shape = (*weight.shape, uptake.shape[3], outcomes)
        low, high = np.broadcast_to(box[0], shape), np.broadcast_to(box[1], shape)
        # With two outcomes the second probability determines the first, and its planes say the same.
        self._binary = outcomes == 2
        if self._binary:
            self.free = builder.variables(shape[:-1], low[..., 1], high[..., 1])
            self.response = stack([1 - self.free, self.free])
        else:
            self.free = self.response = builder.variables(shape, low, high)
            builder.zero(self.response.sum(3) - 1)
        self.tables = self._spread(uptake, self.free[:, :, None])
        self.cells = self.tables.sum(1)

    def counterfactual(self, treatment: int, among: int | None) -> Affine:
        """Return the states' P(v, Y_treatment = y), or their P(v, Y_treatment = y, X = among)."""
        mass = self.weight
        if among is not None:
            mass = self._observed.pooled(by_arm_first(self.uptake[..., among]))
        return self._spread(mass, self.free[:, :, treatment]).sum(1)

    def tie_to_tables(self, treatment: int) -> Affine:
        """Return P(v, Y_treatment = y) as `counterfactual` does, in a form that relaxes more tightly.

        Each state's share is also the sum of those who took the treatment and those who did not.
        """
        free = self.free[:, :, treatment]
        whole = self._spread(self.weight, free)
        if not self.weight.is_constant:
            taken, tables = self.uptake[..., treatment], self.tables[:, :, :, treatment]
            taken, tables = (self._observed.assignment.merge_arms(part, 2) for part in (taken, tables))
            others = self._spread(self.weight[..., None] - taken, free[:, :, None])
            self._builder.zero((tables + others - whole[:, :, None])[..., 1:], RowType.CUT)
        return whole.sum(1)

    def place(self, point: Floats, response: Floats) -> None:
        """Write the states' responses into a point."""
        point[self.free.index[..., 0]] = response[..., 1] if self._binary else response

    def _spread(self, mass: Affine, free: Affine) -> Affine:
        """Share each mass among the outcomes, along a new last axis."""
        mass = mass if mass.is_constant else self._builder.name(mass)
        if self._binary:
            events = self._builder.product(mass, free)
            return stack([mass - events, events])
        shared = self._builder.product(mass[..., None], free)
        if not mass.is_constant:
            self._builder.zero(shared.sum(-1) - mass, RowType.CUT)
        return shared


def by_arm_first(masses: Affine) -> Affine:
    """Turn axes (v, u, z) into (v, z, u)."""
    return Affine(masses.index.swapaxes(1, 2), masses.weight.swapaxes(1, 2))


def response_box(table_box: Floats, others: float) -> tuple[Floats, Floats]:
    """Bound the response (v, x, y) of a state whose table is within `others` below each cell of the box."""
    low, high = np.maximum(table_box[0] - others - 1e-12, 0.0), table_box[1] + 1e-12
    least = low / (low + high.sum(axis=3, keepdims=True) - high)
    most = high / (high + np.maximum(low.sum(axis=3, keepdims=True) - low, 0.0))
    return least.max(axis=1) * (1 - 1e-9), np.minimum(most.min(axis=1) * (1 + 1e-9), 1.0)
