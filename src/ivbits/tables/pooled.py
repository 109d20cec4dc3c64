"""The textbook interval, which pools the arms and assumes no confounding, and the bias that a limit allows it."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

import numpy as np

from ivbits.core.arrays import Floats, normalised
from ivbits.core.contrast import Contrast
from ivbits.core.information import entropy_bound
from ivbits.tables.model.assumptions import Exchangeable, ModelClass
from ivbits.tables.model.evidence import Pooled
from ivbits.tables.model.goal import Bracket, Goal, Least

_SHARE_PER_BIT = math.log(2) * (1 + math.sqrt(3)) / 2
_MOST_SHARE = 0.5  # Past this, the bias can be anything.
_CAUTION = 1.5  # A bound on the bias that could be attained would add its misses to those of the region.
_TRACE = 1e-9  # Rows in an empty cell, which can then fill as any other does.
_ROUNDING = 1e-13
_BISECTIONS, _NEWTON_STEPS = 22, 60


def beside_textbook(
    goal: Goal, pooled: Pooled, allowed: ModelClass, search: Callable[[], Bracket]
) -> Bracket:
    """Join the lower bound that `search` proves in a region to the textbook interval.

    That interval is let in, as far as the arms fit it. Then all is held to it, give or take the bias that the limits
    allow.
    """
    contrast = goal.contrast
    assert contrast is not None
    bias, share = _bias_per_share(pooled, contrast), bias_share(allowed)
    least = goal.least is Least.CONTRAST

    def lower_bound(radius: float, share: float = 0.0) -> Bracket:
        if radius <= 0:
            return Bracket(math.inf)
        risks = _least_risks(pooled, contrast.scores.tobytes(), contrast.among, radius) + share * bias
        lower, *watched = (float((part.scores * risks).sum()) for part in (contrast, *goal.watched))
        return Bracket(lower - _ROUNDING, watched=tuple(watched))

    fitting = lower_bound(pooled.fitting(share))
    if least and share == 0:
        return fitting
    if least:
        found = search()
        found = replace(fitting, stopped=found.stopped) if fitting.lower < found.lower else found
        cut = lower_bound(pooled.radius, share) if share < _MOST_SHARE else found
        return cut if cut.lower > found.lower else found
    if fitting.lower <= goal.ceiling:
        return Bracket(0.0)
    found, reach = search(), -float((contrast.scores * bias).sum())
    needed = min(max(lower_bound(pooled.radius).lower - goal.ceiling, 0.0) / max(reach, 1e-300), _MOST_SHARE)
    lower = {
        Least.ENTROPY: 0.0 if allowed.leak else entropy_bound(1 - needed),
        Least.INFLUENCE: 0.0 if allowed.leak else needed / _SHARE_PER_BIT,
        Least.TOUCHED: (needed - 1 + allowed.entropy.heaviest) / 2,
        Least.DEVIANCE: math.inf if needed > share else 0.0,
    }[goal.least]
    return replace(found, lower=max(found.lower, lower))


def bias_share(allowed: ModelClass) -> float:
    """Return s such that no risk under x is further than s / P(x | v) from the risk among those who took x."""
    apart = 1 - allowed.entropy.heaviest + 2 * allowed.leak.touched
    if allowed.leak:
        return apart
    limit = allowed.most_influence
    instrument = 0.0 if allowed.assignment == Exchangeable() else limit.instrument
    selection = math.log(2) * (instrument + limit.treatment)
    return min(apart, _SHARE_PER_BIT * limit.total, selection + 2 * math.sqrt(selection))


def _bias_per_share(pooled: Pooled, contrast: Contrast) -> Floats:
    """Return how the risks (x, y) move, for each unit of `bias_share`, to lower the contrast most."""
    takers, levels = pooled.counts.sum(axis=2), np.eye(pooled.counts.shape[2])
    # Where no one took a treatment, its risks are free already.
    excess = pooled.radius / np.where(takers > 0, takers, math.inf)
    least = np.where(takers > 0, normalised(takers, 1), 1.0) * np.exp(-np.sqrt(excess) - excess / 2)
    hidden = np.arange(takers.shape[1]) != contrast.among
    moves = levels[contrast.scores.argmin(axis=1)] - levels[contrast.scores.argmax(axis=1)]
    return np.asarray(moves * (_CAUTION * hidden / np.maximum(least.min(axis=0), 1e-100))[:, None])


@lru_cache(maxsize=16)
def _least_risks(pooled: Pooled, packed: bytes, among: int | None, radius: float) -> Floats:
    """Return P(Y_x = y), or P(Y_x = y, X = among), at the lower end of the profile-likelihood interval."""
    counts = pooled.counts + _TRACE
    scores, groups = np.frombuffer(packed).reshape(counts.shape[1:]), counts.sum(axis=2)
    counted = np.ones(len(scores)) if among is None else np.arange(len(scores)) == among
    low, high = 0.1, 1e6 * counts.sum()

    def tilted(pull: float) -> tuple[Floats, float]:
        shares = groups / groups.sum()
        for _ in range(2):
            response, deviance = _tilt(counts, pull * (shares @ counted)[:, None, None] * scores)
            effects = np.outer((response * scores).sum(axis=(1, 2)), counted)
            shares, more = _tilt(groups.ravel(), pull * effects.ravel())
            shares = shares.reshape(groups.shape)
            if len(counts) == 1 and among is None:
                break
        return np.tensordot(shares @ counted, response, 1), deviance + more

    for _ in range(_BISECTIONS):
        pull = math.sqrt(low * high)
        low, high = (pull, high) if tilted(pull)[1] < radius else (low, pull)
    return tilted(high)[0]


def _tilt(counts: Floats, costs: Floats) -> tuple[Floats, float]:
    """Maximise Σ counts·log p - costs·p over distributions along the last axis. Return them, and their deviance."""
    costs = costs - costs.min(axis=-1, keepdims=True)
    level = (counts - costs).max(axis=-1, keepdims=True)
    for _ in range(_NEWTON_STEPS):
        chances = counts / (level + costs)
        total = chances.sum(axis=-1, keepdims=True)
        if total.max() < 1 + 1e-12:
            break
        # Newton's method on 1/total, which is concave, so that it never overshoots.
        level = level + total * (total - 1) / (chances**2 / counts).sum(axis=-1, keepdims=True)
    expected = chances / total * counts.sum(axis=-1, keepdims=True)
    return chances / total, 2 * float((counts * np.log(counts / expected) + (expected - counts)).sum())
