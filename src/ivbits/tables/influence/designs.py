"""The knots of the population's table, where some outcomes are missing or the sample was drawn on the outcome."""

import math
from itertools import pairwise

import numpy as np

from ivbits.core.arrays import Floats, Mask, Pair
from ivbits.optimize.bisection import bisected
from ivbits.tables.model.evidence import Evidence

_STEPS = 48  # Into which the deviance of one chance is cut.
_CORNERS = 8  # Of the broken line on each side.
_HALVINGS = 45
_PIECE, _MOST_PIECES = 1.15, 8  # The ratio of odds that one piece of a range of rates should span.


def risk_knots(evidence: Evidence) -> tuple[Floats, Floats]:
    """Return knots of P(Y = 1 | v, z, x) over the missing and the observed outcomes, and the deviance of each knot."""
    lost, masses = evidence.lost, evidence.joint if evidence.counts is None else evidence.counts
    assert lost is not None
    total, share = masses.sum(axis=3, keepdims=True), lost.share[..., None]
    seen = masses * (1 - share)
    if evidence.counts is None:
        risks = np.divide(masses, total, out=np.ones(masses.shape), where=(total > 0) & (share < 1))
        highest, deviances = (risks + share * np.minimum(lost.limit, 1 - risks))[..., None], np.zeros(1)
    else:
        roots = np.sinh(np.linspace(0, math.asinh(math.sqrt(evidence.radius * (1 + 1e-6))), _STEPS + 1))
        shares = _upper_limits(total * share, total, roots[1:] ** 2)[..., None]
        risks = _upper_limits(seen, total * (1 - share), roots[1:] ** 2)[..., None, :]
        # Each pair of steps is charged the deviance at which they begin, and gets the risk at which they end.
        reached = (risks + shares * np.minimum(lost.limit, 1 - risks)).reshape(*masses.shape, -1)
        deviances = roots[:: _STEPS // _CORNERS] ** 2
        highest = _line_above(np.add.outer(roots[:-1] ** 2, roots[:-1] ** 2).ravel(), reached, deviances)
    knots = np.concatenate([1 - highest[..., 0, :], highest[..., 1, :]], axis=-1)
    if evidence.possible is not None:
        knots = np.clip(
            knots, ~evidence.possible[..., :1] & evidence.possible[..., 1:], evidence.possible[..., 1:]
        )
    return knots, np.tile(deviances, 2)


def _upper_limits(part: Floats, whole: Floats, deviances: Floats) -> Floats:
    """Return the greatest chance that gives `part` of `whole` rows each deviance, along a new last axis."""
    from scipy.special import rel_entr

    part, whole = part[..., None], whole[..., None]
    rest = np.maximum(whole - part, 0)

    def too_far(chance: Floats) -> Mask:
        return np.asarray(
            2 * (rel_entr(part, whole * chance) + rel_entr(rest, whole * (1 - chance))) > deviances
        )

    estimate = np.divide(part, whole, out=np.ones(rest.shape), where=whole > 0)
    return bisected(too_far, np.minimum(estimate, 1.0), np.ones(1), _HALVINGS)[1]


def _line_above(places: Floats, values: Floats, corners: Floats) -> Floats:
    """Return the heights at the `corners` of a broken line that no value, at its place up to the last, is above."""
    heights = np.stack([values[..., places <= corner].max(axis=-1) for corner in corners], axis=-1)
    raised = heights.copy()
    for at in range(len(corners) - 1):
        inside, ends = (corners[at] <= places) & (places <= corners[at + 1]), heights[..., at : at + 2]
        along = (places[inside] - corners[at]) / (corners[at + 1] - corners[at])
        short = (values[..., inside] - ends @ np.stack([1 - along, along])).max(axis=-1, keepdims=True)
        raised[..., at : at + 2] = np.maximum(raised[..., at : at + 2], ends + short)
    # A line that is held to 1 no longer passes above the values, so the line stays at 1 from the corner before.
    over = np.concatenate([raised[..., 1:], raised[..., -1:]], axis=-1) > 1
    return np.where(over | (raised > 1), 1.0, raised)


def pieces(rates: Pair) -> list[Pair]:
    """Cover a range of rates with shorter ones, within each of which every cell may have a rate of its own."""
    if rates[0] == rates[1]:
        return [rates]
    low, high = (rate / (1 - rate) for rate in rates)
    odds = np.geomspace(low, high, min(math.ceil(math.log(high / low, _PIECE)), _MOST_PIECES) + 1)[1:-1]
    return list(pairwise([rates[0], *(odds / (1 + odds)).tolist(), rates[1]]))
