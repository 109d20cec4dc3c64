"""The population's table, where some outcomes are lost or the sample was drawn on the outcome."""

import numpy as np

from ivbits.core.arrays import Floats, Mask
from ivbits.optimize.affine import Affine, constant, stack
from ivbits.optimize.program import Builder, RowType
from ivbits.tables.model.evidence import Drawn, Lost

Boxed = tuple[Affine, Floats]  # Variables, and their least and greatest values along a first axis.


def completions(builder: Builder, lost: Lost, table: Floats, known: Mask, possible: Floats) -> Boxed:
    """Return the cells that complete an exact table. Those of an arm that is not `known` are free."""
    box = np.minimum(np.where(known, lost.box(table), np.stack([0 * table, possible])), possible)
    cells, arms = builder.variables(table.shape, box[0], box[1]), known[..., 0, 0]
    builder.zero((cells.sum(3) - table.sum(axis=3))[arms])
    if table.shape[3] > 2 and lost.limit < 1:
        _keep_near(
            builder, (cells - table)[arms], constant((table.sum(axis=3) * lost.share * lost.reach)[arms])
        )
    return cells, box


def allocated(builder: Builder, limit: float, shown: Boxed, possible: Floats) -> Boxed:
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


def mixed(builder: Builder, drawn: Drawn, given_outcome: Boxed) -> Boxed:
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


def by_arm(builder: Builder, joint: Boxed, possible: Floats) -> tuple[Boxed, Affine]:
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
