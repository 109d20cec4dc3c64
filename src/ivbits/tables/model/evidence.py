"""What was seen, as arrays."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ivbits.core.arrays import Floats, Indices, Mask, Pair, normalised
from ivbits.core.contrast import Contrast


@dataclass(frozen=True, eq=False)
class Lost:
    """People with no outcome.

    Attributes:
        share: Their share of each (v, z, x).
        limit: The most by which their chance of any event differs from that of the rest there. 1 is no limit.
    """

    share: Floats
    limit: float

    @property
    def reach(self) -> Floats:
        """The limit in each (v, z, x), which is none where no one has an outcome."""
        return np.where(self.share < 1, self.limit, 1.0)

    def box(self, table: Floats) -> Floats:
        """Return the least and the greatest value of each cell, given the table in which they are like the rest."""
        seen, lost = table * (1 - self.share[..., None]), (table.sum(axis=3) * self.share)[..., None]
        moved = lost * self.reach[..., None]
        return np.stack([np.maximum(seen, table - moved), np.minimum(seen + lost, table + moved)])

    def misses(self, cells: Floats, table: Floats) -> Floats:
        """Return by how much some cells fail to complete such a table, in each (v, z, x)."""
        total = table.sum(axis=3)
        beyond = np.abs(cells - table).sum(axis=3) / 2 - total * self.share * self.reach
        short = (self.box(table)[0] - cells).max(axis=3)
        return np.asarray(np.max([beyond, short, np.abs(cells.sum(axis=3) - total)], axis=0))


@dataclass(frozen=True, eq=False)
class Drawn:
    """A sample that was drawn on an outcome with two levels, and so shows P(v, z, x | y).

    Attributes:
        rates: The least and the greatest share of the population that has the second level.
        counts: Effective numbers of rows, with axes (v, z, x, y). None for a known distribution.
    """

    rates: Pair
    counts: Floats | None = None

    @property
    def shares(self) -> Floats:
        """P(y) at each end of the range. Axes (end, y)."""
        return np.array([[1 - rate, rate] for rate in self.rates])


@dataclass(frozen=True, eq=False)
class Pooled:
    """A sample with its arms pooled, which is all that the textbook interval needs.

    Attributes:
        counts: Effective numbers of rows, with axes (v, x, y).
        radius: That interval's deviance.
        shares, rooms: If so many people are confounded, what is left for that interval once the arms are fitted.
    """

    counts: Floats
    radius: float
    shares: Floats
    rooms: Floats

    def fitting(self, share: float) -> float:
        """Return the part of `radius` that the arms leave, which is not positive if they leave none."""
        return min(self.radius, float(np.interp(share, self.shares, self.rooms)))


@dataclass(frozen=True, eq=False)
class Evidence:
    """A table, and the confidence region around it if it is a sample.

    Attributes:
        joint: The estimate of P(v, z, x, y).
        counts: Effective numbers of rows, with the same axes. None takes `joint` as exact.
        radius: The largest deviance, 2·Σ n·log(estimate / truth), in the region.
        possible: The (z, x, y) cells that the design allows. None allows all.
        outcome_counts: For two samples, the rows behind P(y | v, z); `counts` then stand behind P(x | v, z).
        linked: False for two samples, where only the margins of x and of y in each arm are known.
        merged: A second region, around a smaller table. A model must lie in both.
        lost: Any people with no outcome. `joint` and `counts` hold them, with the outcomes of the rest.
        drawn: For a sample drawn on the outcome, its own region. `joint` has the middle rate. At that rate, the
            region of `counts` holds this one.
        pooled: For one effect's interval, the textbook's, which takes over as the limits go to zero.
    """

    joint: Floats
    counts: Floats | None = None
    radius: float = 0.0
    possible: Mask | None = None
    outcome_counts: Floats | None = None
    linked: bool = True
    merged: "Merged | None" = None
    lost: Lost | None = None
    drawn: Drawn | None = None
    pooled: Pooled | None = None

    @property
    def stratum_shares(self) -> Floats:
        """P(v)."""
        return np.asarray(self.joint.sum(axis=(1, 2, 3)))

    @property
    def seen(self) -> Mask:
        """Which arms (v, z) have anyone in them."""
        return np.asarray(self.joint.sum(axis=(2, 3)) > 0)

    @property
    def fillable(self) -> Floats:
        """Which (v, z, x, y) the design allows, as ones and zeros."""
        return np.ones(self.joint.shape) * (1 if self.possible is None else self.possible)

    @property
    def rate_varies(self) -> bool:
        """Whether the outcome's rate is a range, so that even P(v, z, x) is not fixed."""
        return self.drawn is not None and self.drawn.rates[0] < self.drawn.rates[1]

    @property
    def whole(self) -> bool:
        """Whether `joint` is the only table that the data show, sampling error aside."""
        return self.linked and self.lost is None and not self.rate_varies

    def completed(self, scores: Floats | None = None, part: float = 1.0) -> Self:
        """Return one of the tables that the data show. The lost go `part` of the way to the lowest `scores` (x, y)."""
        joint = self.joint
        if self.lost is not None and scores is not None:
            ranked = np.where(self.fillable, scores, np.inf)
            lowest = ranked == ranked.min(axis=3, keepdims=True)
            lost = joint * self.lost.share[..., None]
            others = (lost * ~lowest).sum(axis=3, keepdims=True)
            moved = np.minimum(others, (lost.sum(axis=3) * self.lost.reach)[..., None])
            joint = joint + part * moved * (normalised(lowest * 1.0, 3) - normalised(lost * ~lowest, 3))
            joint = np.maximum(joint, 0.0)
        counts = None if self.counts is None else joint * self.counts.sum()
        return replace(self, joint=joint, counts=counts, lost=None, drawn=None)


@dataclass(frozen=True, eq=False)
class Merged:
    """The evidence on a table with merged levels, for the contrasts that the merging does not change.

    Attributes:
        treatments: The levels that were kept, in order. Any others are one more level.
        outcomes: For each merged outcome, one of the levels in it.
    """

    evidence: Evidence
    treatments: Indices
    outcomes: Indices

    def contrast(self, whole: Contrast) -> Contrast:
        """Return the same quantity in the merged table's levels."""
        scores = np.zeros(self.evidence.joint.shape[2:])
        scores[: len(self.treatments)] = whole.scores[np.ix_(self.treatments, self.outcomes)]
        return Contrast(scores, None if whole.among is None else self.treatments.tolist().index(whole.among))
