"""Kitagawa's (2015) test of an instrument with no defiers, on the whole distribution of the outcome.

If arm b moves no one's treatment below what arm a gives them, then at every value of the covariates, and for
every range B of outcomes, each of these shares is at least as large in b as in a:

    P(X is the highest, Y ∈ B),    −P(X is the lowest, Y ∈ B),    P(X ≥ j).

A pair of arms in no declared order is rejected only if both of its orders are, which needs no correction
(Berger, 1982). Pairs are joined by Bonferroni's rule, so the data may pick those that are worth testing.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations, combinations_with_replacement
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.special import ndtr, owens_t

from ivbits.complier.projection import Columns, Projection
from ivbits.core.arrays import Floats, Indices, ratio
from ivbits.inference.variance import Sample, crossed, indicators, renumbered, summed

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

    def signs(self, treatment: Indices, outcome: Indices) -> Floats:
        """Return the sign where these steps are in the event, and 0 elsewhere."""
        inside = (treatment.clip(*self.treatments) == treatment) & (outcome.clip(*self.outcomes) == outcome)
        return np.asarray(self.sign * inside, float)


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
    """Return the worst violation, with a bound on the whole search's p-value, or None if no arms can be compared.

    `axes` has each row's (stratum, z, x, y). The `allowance` for bias is a multiple of the pooled variance.
    """
    stratum, arm, treatment, outcome = axes
    top = int(treatment.max())
    events = _events(top, int(outcome.max()))
    # No event asks about the outcome under a middle treatment.
    cell = crossed(treatment, outcome * np.isin(treatment, [0, top]))
    examples = np.unique(cell, return_index=True)[1]
    signs = np.column_stack(
        [event.signs(treatment[examples], outcome[examples]) for event in events]
    )  # (cell, event)
    pairs, found = list(combinations(np.unique(arm).tolist(), 2)), []
    promising = range(len(pairs))
    if len(pairs) > _PAIRS_TESTED:
        promising = _promising(sample, stratum, renumbered(arm), indicators(cell), signs, ordered)
    for pair in (pairs[at] for at in promising):
        rows = np.flatnonzero(np.isin(arm, pair))
        group, chance = matching(rows, *pair)
        groups, second = Projection(sample.part(rows), Columns.of(chance, group)), arm[rows] == pair[1]
        plain, instrument = groups.residuals(np.c_[second, second - chance]).T
        # A group with only one of the arms holds no comparison, and nothing but the error of the propensity score.
        instrument *= np.abs(plain) > 1e-9
        if np.abs(instrument).max() > 1e-9:
            p_value, sign, worst, gap = _pair(groups, instrument, cell[rows], signs, ordered, allowance)
            lower, higher = pair[::sign]
            found.append(Violation(p_value * len(pairs), lower, higher, events[worst], gap))
    return min(found, key=lambda violation: violation.p_value, default=None)


def _events(top: int, last: int) -> list[Event]:
    """List the events, given the highest step of the treatment and that of the outcome."""
    ranges = list(combinations_with_replacement(range(last + 1), 2))
    events = [Event((end, end), one, sign) for end, sign in ((top, 1), (0, -1)) for one in ranges]
    return events + [Event((least, top), (0, last), 1) for least in range(2, top)]


def _pair(
    groups: Projection, instrument: Floats, cell: Indices, signs: Floats, ordered: bool, allowance: float
) -> tuple[float, int, int, float]:
    """Test two arms, given the second one's residual indicator. Return a p-value, their order, an event and its gap."""
    sample, group, signs = groups.sample, groups.effects.first, signs[np.unique(cell)]
    residuals = groups.residuals(indicators(renumbered(cell)).toarray())
    noise, totals = groups.restored(residuals), sample.mass * instrument @ residuals @ signs
    typical = (summed(group, sample.mass * sample.weight * instrument**2) / groups.effects.sizes)[group]
    robust = signs.T @ sample.covariance(instrument[:, None] * noise) @ signs
    pooled = np.diag(signs.T @ ((noise.T * (sample.mass * typical)) @ noise) @ signs).clip(0)
    # Each variance alone fails in one tail when an arm is small and an event is rare.
    errors = np.sqrt(np.maximum(np.diag(robust), pooled) + allowance * pooled)
    live = errors > 1e-6 * errors.max()
    sizes = ratio(totals, errors * live)
    # The order that the data contradict less is the one that has to be rejected.
    sign = 1 if ordered or -sizes.min() <= sizes.max() else -1
    worst = int((sign * sizes).argmin())
    gap = -sign * totals[worst] / (sample.mass @ instrument**2)
    return _tail(-sign * sizes[worst], robust[np.ix_(live, live)]), sign, worst, float(gap)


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
    sample: Sample, stratum: Indices, arm: Indices, cells: csr_array, signs: Floats, ordered: bool
) -> Any:
    """Rank the pairs of arms by a rough version of the test, and return the positions of the first few."""
    by_arm, by_stratum = indicators(arm, sample.mass).T, indicators(stratum, sample.mass).T
    usual = ratio((by_stratum @ cells).toarray(), by_stratum.sum(axis=1)[:, None])
    sizes, shares = by_arm.sum(axis=1), np.abs(sample.mass @ cells @ signs) / sample.mass.sum()
    lifts = (by_arm @ cells - by_arm @ indicators(stratum) @ usual) @ signs
    lifts = ratio(lifts, np.outer(sizes, np.sqrt(np.maximum(shares * (1 - shares), 0))))
    noise, against = by_arm @ sample.weight / sizes**2, np.array([(one - lifts).max(axis=1) for one in lifts])
    scores = (against if ordered else np.minimum(against, against.T)) / np.sqrt(noise[:, None] + noise)
    return np.argsort(-scores[np.triu_indices(len(sizes), 1)], kind="stable")[:_PAIRS_TESTED]
