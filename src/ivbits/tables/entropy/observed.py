"""The observed table as a program sees it: fixed, partly unknown, or anywhere in a confidence region.

A cell with n rows and expectation μ adds d(μ) = 2·(n·log(n/μ) - n + μ) to the deviance. d is convex, so the
broken line made of its tangents lies under it, and the region that this line defines contains the true one.
"""

from functools import cached_property

import numpy as np

from ivbits.core.arrays import Floats, Mask, normalised
from ivbits.optimize.affine import Affine, constant, stack
from ivbits.optimize.program import Builder, RowType
from ivbits.tables.model.assumptions import Assignment, Confounded
from ivbits.tables.model.evidence import Drawn, Evidence, Lost

Boxed = tuple[Affine, Floats]  # Variables, and their least and greatest values along a first axis.
_MANY_CELLS = 1000
_DEEPEST = -14.0  # No tangent is taken below this log(μ/n), where the slopes would be of no numerical use.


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
        possible = evidence.fillable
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
            self.cells, self.box = _completions(builder, evidence.lost, estimate, known, possible)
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

    def _sampled(self, counts: Floats, exposure: Floats, possible: Floats) -> Boxed:
        if (lost := self._evidence.lost) is None:
            return self._uncertain(counts, exposure, possible)
        share = lost.share[..., None]
        shown = self._uncertain(
            np.concatenate([counts * (1 - share), counts.sum(axis=3, keepdims=True) * share], axis=3),
            exposure,
            np.concatenate([possible, possible.max(axis=3, keepdims=True)], axis=3),
        )
        return _allocated(self._builder, lost.limit, shown, possible)

    def _from_cases_and_controls(self, drawn: Drawn, possible: Floats) -> Boxed:
        builder, estimate = self._builder, normalised(self._evidence.joint, 0, 1, 2)
        within = constant(estimate), np.stack([estimate, estimate])
        if drawn.counts is not None:
            within = self._uncertain(drawn.counts, drawn.counts.sum(axis=(0, 1, 2)), possible)
        joint = _mixed(builder, drawn, within)
        if isinstance(self.assignment, Confounded):
            self._arm_shares = constant(np.ones(estimate.shape[:2]))
            return joint
        builder.zero(joint[0].sum(1, 2, 3) - self.mass)
        table, self._arm_shares = _by_arm(builder, joint, possible)
        return table

    def _margin(self, estimate: Floats, counts: Floats | None) -> Affine:
        if counts is None:
            return constant(estimate)
        return self._uncertain(counts, counts.sum(axis=2, keepdims=True))[0]

    def _uncertain(self, counts: Floats, exposure: Floats, upper: Floats | float = 1.0) -> Boxed:
        """Add probabilities c with μ = exposure · c, and note a lower bound on each one's deviance over the radius."""
        builder, radius = self._builder, self._evidence.radius
        exposure = np.broadcast_to(exposure, counts.shape)
        seen = counts > 0
        n = np.where(seen, counts, 1.0)[..., None, None]
        scale = np.divide(1.0, exposure, out=np.zeros(counts.shape), where=exposure > 0)
        # Tangents are spaced in the root of the deviance: evenly near zero, and in proportion further out.
        spacing = 0.13 if counts.size <= 32 else 0.25 if counts.size <= 200 else 0.4
        furthest = np.arcsinh(np.sqrt(radius))
        roots = np.sinh(np.linspace(0, furthest, int(furthest / spacing) + 2)[1:])
        if counts.size > _MANY_CELLS:
            # So many cells share the radius that hardly any goes far.
            roots = np.append(roots[:-1][roots[:-1] < 4 * max(np.sqrt(radius / counts.size), 1.0)], roots[-1])
        logs = _log_ratios(roots**2 / (2 * n))  # (..., side, tangent)

        touch = np.concatenate([np.zeros((*logs.shape[:-1], 1)), np.maximum(logs, _DEEPEST)], axis=-1)
        step = np.diff(touch, axis=-1)
        crossing = np.divide(step, -np.expm1(-step), out=np.ones(step.shape), where=step != 0)
        ratios = np.concatenate([np.exp(touch[..., :-1]) * crossing, np.exp(logs[..., -1:])], axis=-1)
        widths = n * np.diff(ratios, axis=-1, prepend=1.0)
        rises = np.maximum(-2 * np.expm1(-touch) * widths, 0.0) / radius

        low = np.where(seen, np.maximum(counts + widths[..., 0, :].sum(axis=-1), 0) * scale, 0.0)
        high = np.where(seen, counts + widths[..., 1, :].sum(axis=-1), radius / 2) * scale
        box = np.stack(
            [low * (1 - 1e-12), np.minimum(np.where(exposure > 0, high * (1 + 1e-12), 1.0), upper)]
        )
        cells = builder.variables(counts.shape, box[0], box[1])
        pieces = builder.variables(widths.shape, 0.0, seen[..., None, None])
        builder.zero(
            (cells - counts * scale - (pieces * (widths * scale[..., None, None])).sum(-2, -1))[seen]
        )
        self._deviances.append(
            (pieces * rises).sum(-2, -1) + cells * np.where(seen, 0.0, 2 * exposure / radius)
        )
        return cells, box


def _completions(builder: Builder, lost: Lost, table: Floats, known: Mask, possible: Floats) -> Boxed:
    """Return the cells that complete an exact table. Those of an arm that is not `known` are free."""
    box = np.minimum(np.where(known, lost.box(table), np.stack([0 * table, possible])), possible)
    cells, arms = builder.variables(table.shape, box[0], box[1]), known[..., 0, 0]
    builder.zero((cells.sum(3) - table.sum(axis=3))[arms])
    if table.shape[3] > 2 and lost.limit < 1:
        _keep_near(
            builder, (cells - table)[arms], constant((table.sum(axis=3) * lost.share * lost.reach)[arms])
        )
    return cells, box


def _allocated(builder: Builder, limit: float, shown: Boxed, possible: Floats) -> Boxed:
    """Return the seen cells plus any allocation of the lost, who are the last outcome of those `shown`."""
    seen, lost = shown[0][..., :-1], shown[0][..., -1]
    seen_box, most_lost = shown[1][..., :-1], shown[1][1][..., -1:]
    box = np.minimum(np.stack([seen_box[0], seen_box[1] + most_lost]), possible)
    cells = builder.variables(seen.shape, box[0], box[1])
    given = builder.variables(seen.shape, 0.0, most_lost * possible)
    builder.zero(cells - seen - given)
    builder.zero(given.sum(3) - lost)
    if limit < 1:
        risks = builder.variables(seen.shape, *_shares(seen_box, axis=3))
        builder.zero(risks.sum(3) - 1)
        everyone_seen = builder.variables(lost.shape, *np.minimum(seen_box.sum(axis=4), 1.0))
        builder.zero(everyone_seen - seen.sum(3))
        builder.zero(builder.product(everyone_seen[..., None], risks) - seen)
        usual = builder.product(lost[..., None], risks)
        builder.zero(usual.sum(3) - lost, RowType.CUT)
        _keep_near(builder, given - usual, lost * limit)
    return cells, box


def _keep_near(builder: Builder, change: Affine, most: Affine) -> None:
    """Limit the total of the rises along the last axis."""
    rises = builder.variables(change.shape)
    builder.nonnegative(rises - change)
    builder.nonnegative(most - rises.sum(-1))


def _mixed(builder: Builder, drawn: Drawn, given_outcome: Boxed) -> Boxed:
    """Return P(v, z, x, y) = P(y)·P(v, z, x | y)."""
    within, box = given_outcome
    shares, ends = constant(drawn.shares[0]), np.sort(drawn.shares, axis=0)
    if drawn.rates[0] < drawn.rates[1]:
        # Each stratum has its own copy of the rate, so that only shared rows tie the strata together.
        rate = builder.variables((within.shape[0], 1, 1), *drawn.rates)
        builder.zero(rate[1:] - rate[:-1], RowType.SHARED)
        cases = builder.product(within, rate[..., None])
        joint = stack([within[..., 0] - cases[..., 0], cases[..., 1]])
    else:
        joint = builder.product(within, shares)
    if not within.is_constant:
        builder.zero(within.sum(0, 1, 2) - 1, RowType.SHARED)
    box = box * ends[:, None, None, None]
    named = builder.variables(joint.shape, box[0] * (1 - 1e-12), np.minimum(box[1] * (1 + 1e-12), 1.0))
    builder.zero(named - joint)
    return named, box


def _by_arm(builder: Builder, joint: Boxed, possible: Floats) -> tuple[Boxed, Affine]:
    """Split P(v, z, x, y) into P(v)·P(x, y | z, v) and P(z | v)."""
    cells, box = joint
    arm_box = _shares(box.sum(axis=(3, 4)), axis=1)
    within = _shares(box.reshape(*box.shape[:3], -1), axis=2).reshape(box.shape)
    strata = _shares(box.sum(axis=(2, 3, 4)), axis=0)
    table_box = np.minimum(within * strata[..., None, None, None], possible)
    arms, table = builder.variables(arm_box.shape[1:], *arm_box), builder.variables(cells.shape, *table_box)
    builder.zero(arms.sum(1) - 1)
    builder.zero(builder.product(table, arms[..., None, None]) - cells)
    return (table, table_box), arms


def _shares(box: Floats, axis: int) -> Floats:
    """Return the box of masses divided by their total along an axis, given their own."""
    others = np.maximum(box.sum(axis=axis + 1, keepdims=True) - box, 0.0)[::-1]
    unknown = np.stack([np.zeros(box.shape[1:]), np.ones(box.shape[1:])])
    shares = np.divide(box, box + others, out=unknown, where=box + others > 0)
    return np.stack([shares[0] * (1 - 1e-9), np.minimum(shares[1] * (1 + 1e-9), 1.0)])


def _log_ratios(excess: Floats) -> Floats:
    """Solve e^s - 1 - s = excess for its negative and its positive root, along axis -2.

    Newton's method on a convex function stays on the side it starts from, here the outside.
    """
    root = np.sqrt(2 * excess)
    logs = np.concatenate([-excess - root, np.log1p(2 * excess + root)], axis=-2)
    for _ in range(6):
        slope = np.expm1(logs)
        logs = logs - (slope - logs - excess) / slope
    return np.asarray(logs * (1 + 1e-7))
