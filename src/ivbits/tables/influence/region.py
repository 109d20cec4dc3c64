"""The tables that the evidence allows, as a few knots for each cell, and what unknown arm shares can change."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ivbits.core.arrays import Floats, normalised
from ivbits.tables.influence.designs import risk_knots
from ivbits.tables.model.assumptions import Assignment, Exchangeable
from ivbits.tables.model.evidence import Drawn, Evidence

_DEEPEST = -14.0  # No tangent is taken below this log(expected / count).
_MOST_TANGENTS = 24  # On each side of the estimate.
_PRIOR = 0.25  # Rows added to each cell of the reference, which must be positive wherever the table can be.
_UNSEEN = 1e-6  # Stands in for a chance of zero under a logarithm.
_ARM_KNOTS = 40
# Where the deviance of a stratum's share is replaced by its tangent, as multiples of the estimate.
_GROWTHS = np.array([1.5, 2.0, 5.0, 20.0])


@dataclass(frozen=True, eq=False)
class Tables:
    """Each cell of a table that the evidence allows is a mixture of its knots, with no more deviance than it has.

    Under an exchangeable instrument, a table here is P(v)·arms·P(x, y | z, v).

    Attributes:
        reference: The table from which divergences are measured. Axes (v, z, x, y).
        arms: The P(z | v) that is held fixed, or None if the instrument is not exchangeable.
        knots: Axes (v, z, x, y, knot).
        deviances: At each knot, as a fraction of the radius.
        unit: How many cells move together: one, or both outcomes of each (v, z, x) where some are missing.
    """

    reference: Floats
    arms: Floats | None
    knots: Floats
    deviances: Floats
    unit: int = 1

    @classmethod
    def of(cls, evidence: Evidence, assignment: Assignment) -> Self:
        joint, counts = evidence.joint, evidence.counts
        exchangeable = isinstance(assignment, Exchangeable) or joint.shape[1] == 1
        arms = normalised((joint if counts is None else counts).sum(axis=(2, 3)), 1) if exchangeable else None
        tied = evidence.lost is not None and joint.shape[3] == 2
        if evidence.drawn is not None:
            return cls._from_cases_and_controls(evidence, evidence.drawn)
        if counts is None and tied:
            totals = joint.sum(axis=3)[..., None]
            knots, deviances = _tied(totals, 0 * totals, evidence)
            return cls(knots.mean(axis=4), arms, knots, deviances, unit=2)
        if counts is None:
            return cls(joint, arms, joint[..., None], np.zeros((*joint.shape, 1)))
        possible, exposure = evidence.fillable, _exposure(evidence)[:, None, None, None]
        reference = (counts + _PRIOR * possible) / exposure
        if arms is not None:
            possible = possible * (arms > 0)[..., None, None]
            shares = np.maximum(counts.sum(axis=(1, 2, 3), keepdims=True), _PRIOR) / exposure
            reference = normalised(reference, 2, 3) * arms[..., None, None] * shares
        if tied:
            most = (exposure * possible).max(axis=3)
            expected, deviances = _tied(*_knots(counts.sum(axis=3), most, evidence.radius), evidence)
        else:
            expected, deviances = _knots(counts, exposure * possible, evidence.radius)
        return cls(reference, arms, expected / exposure[..., None], deviances / evidence.radius, 1 + tied)

    @classmethod
    def _from_cases_and_controls(cls, evidence: Evidence, drawn: Drawn) -> Self:
        """Return the knots of P(v, z, x | y) times P(y), at both ends of its range."""
        centre = normalised(evidence.joint, 0, 1, 2)
        within, deviances = centre[..., None], np.zeros((*centre.shape, 1))
        if drawn.counts is not None:
            possible, rows = evidence.fillable, drawn.counts.sum(axis=(0, 1, 2))
            expected, deviances = _knots(drawn.counts, rows * possible, evidence.radius)
            within, deviances = expected / rows[:, None], deviances / evidence.radius
            centre = normalised(drawn.counts + _PRIOR * possible, 0, 1, 2)
        ends = np.unique(drawn.shares, axis=0)
        knots = np.concatenate([within * shares[:, None] for shares in ends], axis=4)
        return cls(centre * ends.mean(axis=0), None, knots, np.tile(deviances, len(ends)))

    def by_unit(self, cells: NDArray[Any]) -> NDArray[Any]:
        """Turn axes (v, z, x, y, …) into (v, unit, the unit's cell, …)."""
        return cells.reshape(len(cells), -1, self.unit, *cells.shape[4:])

    @cached_property
    def surprisals(self) -> Floats:
        """-log of R(z), R(x|z) and R(y|x,z), with axes (part, v, z, x, y). A fixed π has none."""
        uptake = self.reference.sum(axis=3, keepdims=True)
        arms = normalised(uptake.sum(axis=2, keepdims=True), 1) if self.arms is None else 1.0
        chances = np.stack(np.broadcast_arrays(arms, normalised(uptake, 2), normalised(self.reference, 3)))
        return np.asarray(-np.log(np.where(chances > 0, chances, _UNSEEN)))

    @cached_property
    def drifts(self) -> Floats:
        """Each knot's term in the divergence of the table from the reference, in nats."""
        reference = self.reference[..., None]
        ratio = np.divide(self.knots, reference, out=np.ones(self.knots.shape), where=self.knots > 0)
        return np.asarray(self.knots * (np.log(ratio) - 1) + reference)


def _tied(totals: Floats, deviances: Floats, evidence: Evidence) -> tuple[Floats, Floats]:
    """Pair each knot of a (v, z, x)'s total with each of its risk. Its two outcomes split the deviance."""
    risks, more = risk_knots(evidence)
    knots = totals[:, :, :, None, :, None] * np.stack([1 - risks, risks], axis=3)[..., None, :]
    halves = np.broadcast_to((deviances[:, :, :, None, :, None] + more) / 2, knots.shape)
    return knots.reshape(*knots.shape[:4], -1), halves.reshape(*knots.shape[:4], -1)


def _exposure(evidence: Evidence) -> Floats:
    """Return the rows that each stratum is expected to hold, per unit of its share."""
    assert evidence.counts is not None
    rows, shares = evidence.counts.sum(axis=(1, 2, 3)), evidence.stratum_shares
    return np.asarray(np.divide(rows, shares, out=np.full(len(rows), rows.sum()), where=rows > 0))


def _knots(counts: Floats, most: Floats, radius: float) -> tuple[Floats, Floats]:
    """Return the corners of a broken line under d(μ) = 2·(n·log(n/μ) - n + μ), between the region's edges."""
    spacing = 0.12 if counts.size <= 64 else 0.25 if counts.size <= 400 else 0.4
    furthest = math.asinh(math.sqrt(radius))
    # Tangents are spaced in the root of the deviance: evenly near zero, and in proportion further out.
    roots = np.sinh(np.linspace(0, furthest, min(int(furthest / spacing) + 2, _MOST_TANGENTS)))
    filled, most = counts[..., None] > 0, most[..., None]
    n = np.where(filled, counts[..., None], 1.0)
    scaled = roots / np.sqrt(n)
    below = np.maximum(-scaled - scaled**2 / 4, _DEEPEST)[..., :0:-1]
    edge = np.minimum((np.sqrt(counts[..., None]) + math.sqrt(radius / 2)) ** 2 * (1 + 1e-9), most)
    last = np.log(np.maximum(edge, 1e-300) / n)
    touch = np.minimum(np.concatenate([below, 2 * np.log1p(scaled / 2), last], axis=-1), last)

    step = np.diff(touch, axis=-1)
    crossing = np.divide(step, -np.expm1(-step), out=np.ones(step.shape), where=step > 0)
    # A knot at zero would cost little deviance and drift far, which would pass for influence.
    first = np.minimum(np.maximum(1 - np.sqrt(radius / (2 * n)) * (1 + 1e-9), 0) ** 2, np.exp(touch[..., :1]))
    ratios = np.concatenate([first, np.exp(touch[..., :-1]) * crossing, np.exp(last)], axis=-1)
    tangent = np.concatenate([touch[..., :1], touch], axis=-1)
    deviances = np.maximum(-2 * n * (ratios * np.expm1(-tangent) + tangent), 0)
    # An empty cell's deviance is a line already.
    empty = edge * np.linspace(0, 1, ratios.shape[-1]) ** 3
    return np.where(filled, n * ratios, empty), np.where(filled, deviances, 2 * empty)


class ArmShares:
    """What it can change that the population's P(z | v) is not the sample's.

    The deviance of the arms' shares is cut into steps. `deviances` holds where each begins, as a fraction of the
    radius, and each method returns a bound that holds until the step ends.
    """

    def __init__(self, evidence: Evidence) -> None:
        assert evidence.counts is not None
        radius, people = evidence.radius, float(_exposure(evidence).min())
        ends = radius * np.geomspace(min(1e-4, 1e-3 / radius), 1, _ARM_KNOTS)
        self.deviances = np.concatenate([[0.0], ends[:-1]]) / radius
        arms = evidence.counts.sum(axis=(2, 3))
        self._evidence, self._shrinkage = evidence, _shrinkage(arms, ends)

        # Each P(v) is split into a part that is at most `cap` times its estimate, and an excess.
        rows, caps = arms.sum(axis=1), _GROWTHS * np.log(_GROWTHS) / (_GROWTHS - 1)
        excess = _GROWTHS / (_GROWTHS - 1) * radius / (2 * people)
        if rows.all():
            largest = np.minimum((1 + np.sqrt(radius / (2 * rows))) ** 2, 1 / evidence.stratum_shares).max()
            caps, excess = np.append(caps, largest), np.append(excess, 0.0)
        self._divergence, self._excess = caps[:, None] * ends / (2 * people), excess[:, None]

    def inflated(self, limit: float, most: float) -> Floats:
        """Bound a mean under the sample's shares, if it is within `limit` under the true ones.

        The quantity lies between 0 and `most` in each arm.
        """
        nearby = (math.sqrt(limit) + np.sqrt(most * self._divergence / 2)) ** 2 + most * self._excess
        ratio = np.where(self._shrinkage > 0, limit / np.maximum(self._shrinkage, 1e-300), math.inf)
        return np.asarray(np.minimum(nearby.min(axis=0), ratio))

    def variation(self) -> Floats:
        """Bound the total variation between the two laws of (v, z)."""
        return np.asarray(np.minimum((np.sqrt(self._divergence / 2) + self._excess).min(axis=0), 1.0))

    def spread(self, scores: Floats, among: int) -> float:
        """Bound how far apart the arms can be in Σ scores·P(Y_x = y, X = among | z, v)."""
        evidence = self._evidence
        if evidence.counts is None or not evidence.whole:
            return math.inf
        rows, taken = evidence.counts.sum(axis=(2, 3))[..., None], evidence.counts[:, :, among]
        reach = np.sqrt(evidence.radius / np.maximum(2 * rows, 1e-300))

        def within(counts: Floats) -> Floats:
            """The root of a chance can be no further from its estimate's than the root of their divergence."""
            roots = np.sqrt(counts / np.maximum(rows, 1e-300)) + np.stack([-reach, reach])
            return np.asarray(np.clip(roots, 0, 1) ** 2)

        own, others = within(taken) * scores[among], np.delete(scores, among, axis=0)
        takers = within(taken.sum(axis=2, keepdims=True))[..., 0]
        low = own.min(axis=0).sum(axis=2) + (takers * others.min(axis=1).sum()).min(axis=0)
        high = own.max(axis=0).sum(axis=2) + (takers * others.max(axis=1).sum()).max(axis=0)
        return float((high.max(axis=1) - low.min(axis=1)).max())

    def moved(self, limit: float) -> Floats:
        """Bound Σ |true share - sample's share|·τ, where τ is a chance in each arm, with true mean within `limit`."""
        distance = np.sqrt((self._divergence + 2 * self._excess).min(axis=0))
        inflated = self.inflated(limit, 1.0)
        return np.asarray(np.minimum(distance * (math.sqrt(limit) + np.sqrt(inflated)), limit + inflated))


def _shrinkage(arms: Floats, deviances: Floats) -> Floats:
    """Return a lower bound on every P(z | v) over its estimate, at each deviance."""
    rows = arms.sum(axis=1, keepdims=True)
    if not rows.all():
        return np.zeros(len(deviances))
    inside, outside = (part[arms > 0][:, None] for part in (arms, rows - arms))
    logs = np.geomspace(1e-6, 20, 600)
    others = np.log1p(-np.expm1(-logs) * inside / np.maximum(outside, 1e-200))
    needed = 2 * (inside * logs - outside * others).min(axis=0)
    return np.asarray(np.append(np.exp(-logs), 0.0)[np.searchsorted(needed, deviances * (1 + 1e-6))])
