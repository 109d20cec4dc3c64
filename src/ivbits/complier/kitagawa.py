"""Kitagawa's (2015) test of an instrument with no defiers, on the whole distribution of the outcome.

If arm b moves no one's treatment below what arm a gives them, then at every value of the covariates, and for
every range B of outcomes, each of these shares is at least as large in b as in a:

    P(X is the highest, Y ∈ B),    −P(X is the lowest, Y ∈ B),    P(X ≥ j).

A pair of arms in no declared order is rejected only if both of its orders are, which needs no correction
(Berger, 1982). Pairs are joined by Bonferroni's rule, so the data may pick those that are worth testing.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.special import ndtr, owens_t

from ivbits.complier.projection import Columns, Projection
from ivbits.core.arrays import Floats, Indices
from ivbits.inference.design_effect import ratio
from ivbits.inference.variance import Sample, summed

MOST_STEPS = 20  # The outcome, and the treatment, are cut into at most this many groups of equal size.
_PAIRS_TESTED = 28

# For the rows of two arms: each row's group of like people, and its chance of the second arm, or 0 if a group's
# own share is that chance.
Matching = Callable[[Indices, int, int], tuple[Indices, Floats]]


@dataclass(frozen=True)
class Event:
    """A treatment and an outcome in these closed ranges of steps. No defiers moves its share by `sign`."""

    treatments: tuple[int, int]
    outcomes: tuple[int, int]
    sign: int


@dataclass(frozen=True)
class Violation:
    """The event that most contradicts the order (lower, higher) of two arms, and by how much its share does."""

    p_value: float
    lower: int
    higher: int
    event: Event
    gap: float


def steps(values: Floats, mass: Floats, *, ends_apart: bool = False) -> Indices:
    """Number the values in order, merging neighbours into groups of like size where there are too many.

    A treatment needs its `ends_apart`: within a merged end, the instrument could move the outcome.
    """
    _, level = np.unique(values, return_inverse=True)
    if level.max() < MOST_STEPS:
        return level
    sizes = np.bincount(level, mass)
    middles = (np.cumsum(sizes) - sizes / 2) / sizes.sum()
    group = (middles * MOST_STEPS).astype(np.intp)
    if ends_apart:
        group[[0, -1]] = -1, MOST_STEPS + 1
    return np.unique(group, return_inverse=True)[1][level]


def test(
    sample: Sample, axes: Sequence[Indices], matching: Matching, *, ordered: bool, allowance: float = 0.0
) -> Violation | None:
    """Return the worst violation, with a p-value for the whole search, or None if no arms can be compared.

    `axes` has each row's (stratum, z, x, y). The `allowance` for bias is a multiple of the pooled variance.
    """
    stratum, arm, treatment, outcome = axes
    events, indicators = _events(int(treatment.max()) + 1, int(outcome.max()) + 1)
    # No event asks about the outcome under a middle treatment.
    cell = treatment * (outcome.max() + 1) + outcome * np.isin(treatment, [0, treatment.max()])
    cells = csr_array((np.ones(len(cell)), (np.arange(len(cell)), cell)), (len(cell), len(indicators)))
    pairs = list(combinations(np.unique(arm).tolist(), 2))
    promising = pairs
    if len(pairs) > _PAIRS_TESTED:
        promising = _promising(sample, stratum, arm, cells, indicators, ordered)
    found = []
    for pair in promising:
        rows = np.flatnonzero(np.isin(arm, pair))
        group, chance = matching(rows, *pair)
        groups = Projection(sample.part(rows), Columns((group,), np.zeros((len(rows), 0))))
        second = arm[rows] == pair[1]
        plain, instrument = groups.residuals(np.column_stack([second, second - chance])).T
        # A group with only one of the arms holds no comparison, and nothing but the error of the fitted chance.
        instrument *= np.abs(plain) > 1e-9
        if np.abs(instrument).max() > 1e-9:
            found.append(_pair(groups, instrument, cells[rows], indicators, events, pair, ordered, allowance))
    if not found:
        return None
    worst = min(found, key=lambda violation: violation.p_value)
    return Violation(min(worst.p_value * len(pairs), 1.0), worst.lower, worst.higher, worst.event, worst.gap)


def _events(treatments: int, outcomes: int) -> tuple[list[Event], Floats]:
    """List the events, with their signed indicators. Axes (cell, event)."""
    ranges = [(low, high) for low in range(outcomes) for high in range(low, outcomes)]
    top = treatments - 1
    events = [Event((end, end), one, sign) for end, sign in ((top, 1), (0, -1)) for one in ranges]
    events += [Event((least, top), (0, outcomes - 1), 1) for least in range(2, top)]
    indicators = np.zeros((treatments, outcomes, len(events)))
    for at, event in enumerate(events):
        (first, last), (low, high) = event.treatments, event.outcomes
        indicators[first : last + 1, low : high + 1, at] = event.sign
    return events, indicators.reshape(-1, len(events))


def _pair(
    groups: Projection,
    instrument: Floats,
    cells: csr_array,
    indicators: Floats,
    events: list[Event],
    pair: tuple[int, int],
    ordered: bool,
    allowance: float,
) -> Violation:
    """Test two arms, given the second one's residual indicator."""
    totals, robust, pooled = (_on_events(one, indicators) for one in _cell_moments(groups, instrument, cells))
    # Each variance alone fails in one tail when an arm is small and an event is rare.
    errors = np.sqrt(np.maximum(np.diag(robust), np.diag(pooled)) + allowance * np.diag(pooled))
    live = errors > 1e-6 * errors.max()
    sizes = ratio(totals, errors * live)
    # The order that the data contradict less is the one that has to be rejected.
    sign = 1 if ordered or -sizes.min() <= sizes.max() else -1
    worst = int((sign * sizes).argmin())
    gap = -sign * totals[worst] / (groups.sample.mass @ instrument**2)
    p_value = _tail(-sign * sizes[worst], robust[np.ix_(live, live)])
    lower, higher = pair[::sign]
    return Violation(p_value, lower, higher, events[worst], float(gap))


def _on_events(moments: Floats, indicators: Floats) -> Floats:
    return moments @ indicators if moments.ndim == 1 else indicators.T @ moments @ indicators


def _cell_moments(groups: Projection, instrument: Floats, cells: csr_array) -> tuple[Floats, Floats, Floats]:
    """Return each cell's covariance with the instrument, and their robust and pooled covariances."""
    sample, group = groups.sample, groups.effects.first
    seen = np.flatnonzero(cells.sum(axis=0))
    residuals = groups.residuals(cells[:, seen].toarray())
    noise = groups.restored(residuals)
    squares = summed(group, sample.mass * sample.weight * instrument**2)
    typical = ratio(squares, summed(group, sample.mass))[group]
    back = np.eye(cells.shape[1])[seen]
    return (
        sample.mass * instrument @ residuals @ back,
        back.T @ sample.covariance(instrument[:, None] * noise) @ back,
        back.T @ ((noise.T * (sample.mass * typical)) @ noise) @ back,
    )


def _tail(size: float, covariance: Floats) -> float:
    """Bound the chance that the largest of some standardised normal variables reaches `size` (Hunter, 1976).

    It is at most that of one, and for each edge of any spanning tree that of crossing `size` along the edge.
    """
    if size <= 0:
        return 1.0
    errors = np.sqrt(np.maximum(np.diag(covariance), 0))
    correlation = np.clip(ratio(covariance, np.outer(errors, errors)), -1 + 1e-12, 1)
    # One is added because a distance of zero would mean no edge.
    distances = minimum_spanning_tree(1 + np.sqrt((1 - correlation) / (1 + correlation))).data - 1
    return float(min(ndtr(-size) + 2 * owens_t(size, distances).sum(), 1.0))


def _promising(
    sample: Sample, stratum: Indices, arm: Indices, cells: csr_array, indicators: Floats, ordered: bool
) -> list[tuple[int, int]]:
    """Rank the pairs of arms by a rough version of the test, and return the first few."""
    arms, arm = np.unique(arm, return_inverse=True)
    rows = np.arange(len(arm))
    by_arm, by_stratum = (csr_array((sample.mass, (group, rows))) for group in (arm, stratum))
    sizes = summed(arm, sample.mass)
    usual = ratio((by_stratum @ cells).toarray(), by_stratum.sum(axis=1)[:, None])
    expected = csr_array((sample.mass, (arm, stratum))) @ usual
    shares = np.abs(sample.mass @ cells @ indicators) / sizes.sum()
    lifts = ratio(
        ((by_arm @ cells).toarray() - expected) @ indicators, np.sqrt(np.maximum(shares * (1 - shares), 0))
    )
    lifts, noise = lifts / sizes[:, None], summed(arm, sample.mass * sample.weight) / sizes**2
    scores = np.full((len(arms), len(arms)), -np.inf)
    for first in range(len(arms) - 1):
        gaps = lifts[first] - lifts[first + 1 :]
        against = gaps.max(axis=1) if ordered else np.minimum(gaps.max(axis=1), -gaps.min(axis=1))
        scores[first, first + 1 :] = against / np.sqrt(noise[first] + noise[first + 1 :])
    best = np.argsort(-scores, axis=None, kind="stable")[:_PAIRS_TESTED]
    return [(int(arms[at // len(arms)]), int(arms[at % len(arms)])) for at in best]
