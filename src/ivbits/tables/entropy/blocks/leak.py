"""A leak from the instrument to the outcome that touches a limited share of the population.

Holding the leak's mediator at its commonest state gives a clean table, with the same confounder and the same
treatments. The observed table differs from it only in the outcomes of the people who are touched.
"""

from ivbits.optimize.affine import Affine
from ivbits.optimize.program import Builder, RowType
from ivbits.tables.entropy.blocks.observed import Observed


class Leak:
    """Splits the observed table into the untouched and the touched, whose clean outcomes are unknown.

    Attributes:
        clean: The clean table. Axes (v, z, x, y).
        as_seen: The touched people's part of the observed table.
        touched: The share of the population that is touched.
    """

    def __init__(self, builder: Builder, observed: Observed, most: float) -> None:
        self._builder, self._observed = builder, observed
        self.as_seen = as_seen = builder.variables(observed.cells.shape, 0.0, observed.box[1])
        as_clean = builder.variables(observed.cells.shape)
        builder.nonnegative(observed.cells - as_seen)
        builder.zero(as_seen.sum(3) - as_clean.sum(3))
        self.clean = observed.cells - as_seen + as_clean
        self._by_treatment = observed.pooled(as_seen.sum(3))
        self.touched = self._by_treatment.sum()
        builder.nonnegative(most - self.touched, RowType.SHARED)

    def counterfactual(self, clean: Affine, treatment: int, among: int | None) -> Affine:
        """Turn the clean P(v, Y_treatment = y), or P(v, Y_treatment = y, X = among), into the real one."""
        builder, pooled = self._builder, self._observed.pooled
        # Among those who took another treatment, any touched person's outcome may differ from the clean one.
        lost, gained = builder.variables(clean.shape), builder.variables(clean.shape)
        builder.zero(lost.sum(1) - gained.sum(1))
        if among is not None:
            builder.nonnegative(clean - lost)
            builder.nonnegative(self._by_treatment[:, among] - lost.sum(1))
            return clean - lost + gained
        seen_clean = pooled(self.clean[:, :, treatment])
        builder.nonnegative(clean - seen_clean - lost)
        builder.nonnegative(self._by_treatment.sum(1) - self._by_treatment[:, treatment] - lost.sum(1))
        return clean - seen_clean + pooled(self._observed.cells[:, :, treatment]) - lost + gained
