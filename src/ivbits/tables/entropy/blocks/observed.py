"""The observed table as a program sees it: fixed, partly unknown, or anywhere in a confidence region."""

from functools import cached_property

import numpy as np

from ivbits.core.arrays import Floats, normalised
from ivbits.optimize.affine import Affine, constant
from ivbits.optimize.program import Builder, RowType
from ivbits.tables.entropy.blocks import designs
from ivbits.tables.entropy.blocks.region import uncertain
from ivbits.tables.model.assumptions import Assignment, Confounded
from ivbits.tables.model.evidence import Drawn, Evidence


class Observed:
    """The table that the model must reproduce.

    Attributes:
        cells: Axes (v, z, x, y).
        box: The least and the greatest value of each cell, along a first axis.
        mass: P(v).
    """

    def __init__(self, builder: Builder, evidence: Evidence, assignment: Assignment) -> None:
        self._builder, self._evidence, self.assignment = builder, evidence, assignment
        self._deviances: list[Affine] = []
        estimate, shares = assignment.table(evidence.joint), evidence.stratum_shares
        known = assignment.known_arms(evidence.joint)[..., None, None]
        possible = np.ones(estimate.shape) if evidence.possible is None else evidence.possible + 0 * estimate
        if (evidence.counts is None and evidence.drawn is None) or len(shares) == 1:
            self.mass = constant(shares)
        else:
            self.mass = builder.variables(shares.shape)
            builder.zero(self.mass.sum() - 1, RowType.SHARED)

        if not evidence.linked:
            self.cells = builder.variables(estimate.shape, 0.0, possible)
            self.box = np.stack([0 * possible, possible])
            rows = None if evidence.counts is None else evidence.counts.sum(axis=3)
            for axis, counts in ((3, rows), (2, evidence.outcome_counts)):
                builder.zero(self.cells.sum(axis) - self._margin(estimate.sum(axis=axis), counts))
        elif evidence.drawn is not None:
            self.cells, self.box = self._from_cases_and_controls(evidence.drawn, possible)
        elif evidence.counts is not None:
            rows = assignment.merge_arms(evidence.counts.sum(axis=(2, 3), keepdims=True), 1)
            # The terms in P(v) of the strata's and the arms' likelihoods cancel, which leaves a convex region.
            exposure = rows / np.maximum(shares, 1e-300)[:, None, None, None]
            if len(shares) > 1:
                # A stratum with no rows pays for its share as an empty cell does, evenly over the arms.
                unseen = evidence.counts.sum() / rows.shape[1]
                exposure = np.where(shares[:, None, None, None] > 0, exposure, unseen)
            self.cells, self.box = self._sampled(evidence.counts, exposure, possible)
        elif evidence.lost is not None:
            self.cells, self.box = designs.completions(builder, evidence.lost, estimate, known, possible)
        elif not known.all():
            self.box = np.stack([estimate * known, np.where(known, estimate, possible)])
            self.cells = builder.variables(estimate.shape, self.box[0], self.box[1])
        else:
            self.cells, self.box = constant(estimate), np.stack([estimate, estimate])
        if not self.cells.is_constant:
            self.weigh(self.cells.sum(3), self.mass)

    def weigh(self, uptake: Affine, weight: Affine) -> None:
        """Require masses with axes (..., z, x) to add up to `weight`: in each arm, or over all of them."""
        self._builder.zero(self.assignment.merge_arms(uptake.sum(-1), -1) - weight[..., None])

    def pooled(self, by_arm: Affine) -> Affine:
        """Turn masses with axes (v, z, ...) into shares of the population, with axes (v, ...)."""
        shares = self._arm_shares[(..., *[None] * (len(by_arm.shape) - 2))]
        return self._builder.product(by_arm, shares).sum(1)

    def close(self) -> Affine:
        """Keep the table within the region, once every block is in. Return its deviance over the radius."""
        deviance = sum((part.sum() for part in self._deviances), constant(0.0))
        if self._deviances:
            self._builder.nonnegative(1 + 1e-6 - deviance, RowType.SHARED)
        return deviance

    @cached_property
    def _arm_shares(self) -> Affine:
        """P(z | v), which is as uncertain as the rest, but joins the region only if a block uses it."""
        rows = self._evidence.counts
        counts = None if rows is None else self.assignment.merge_arms(rows.sum(axis=(2, 3)), 1)
        if counts is None or counts.shape[1] == 1:
            return constant(self.assignment.arm_weights(self._evidence.joint))
        shares, _ = self._uncertain(counts, counts.sum(axis=1, keepdims=True))
        self._builder.zero(shares.sum(1) - 1)
        return shares

    def _sampled(self, counts: Floats, exposure: Floats, possible: Floats) -> designs.Boxed:
        if (lost := self._evidence.lost) is None:
            return self._uncertain(counts, exposure, possible)
        share = lost.share[..., None]
        shown = self._uncertain(
            np.concatenate([counts * (1 - share), counts.sum(axis=3, keepdims=True) * share], axis=3),
            exposure,
            np.concatenate([possible, possible.max(axis=3, keepdims=True)], axis=3),
        )
        return designs.allocated(self._builder, lost.limit, shown, possible)

    def _from_cases_and_controls(self, drawn: Drawn, possible: Floats) -> designs.Boxed:
        builder, estimate = self._builder, normalised(self._evidence.joint, 0, 1, 2)
        within = constant(estimate), np.stack([estimate, estimate])
        if drawn.counts is not None:
            within = self._uncertain(drawn.counts, drawn.counts.sum(axis=(0, 1, 2)), possible)
        joint = designs.mixed(builder, drawn, within)
        if isinstance(self.assignment, Confounded):
            self._arm_shares = constant(np.ones(estimate.shape[:2]))
            return joint
        builder.zero(joint[0].sum(1, 2, 3) - self.mass)
        table, self._arm_shares = designs.by_arm(builder, joint, possible)
        return table

    def _margin(self, estimate: Floats, counts: Floats | None) -> Affine:
        if counts is None:
            return constant(estimate)
        return self._uncertain(counts, counts.sum(axis=2, keepdims=True))[0]

    def _uncertain(
        self, counts: Floats, exposure: Floats, upper: Floats | float = 1.0
    ) -> tuple[Affine, Floats]:
        cells, deviance, box = uncertain(self._builder, counts, exposure, self._evidence.radius, upper)
        self._deviances.append(deviance)
        return cells, box
