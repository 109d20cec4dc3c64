"""Each row's fitted table, and groups of rows whose tables are alike, which can share a dual certificate."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ivbits.core.arrays import Floats, Indices, Mask, normalised

# Stands in for a chance of zero under a logarithm.
_UNSEEN = 1e-12
# How much each part counts in the distance between tables. Unlike chances of the arms cost most: see `Groups.least`.
_EMPHASIS = (2.5, 1.5, 1.0)


@dataclass(frozen=True, eq=False)
class Chances:
    """Tables with an event for their outcome. A third treatment, if any, has all its mass at y = 0.

    Attributes:
        z: P(z), with axes (table, z). It is zero for an arm that is absent, so it may sum to less than one.
        x: P(x | z), with axes (table, z, x).
        y: P(y | z, x), with axes (table, z, x, y).
    """

    z: Floats
    x: Floats
    y: Floats

    def __len__(self) -> int:
        return len(self.z)

    def take(self, chosen: Mask | Indices | slice) -> Self:
        return type(self)(self.z[chosen], self.x[chosen], self.y[chosen])

    @property
    def within(self) -> Floats:
        """P(x, y | z)."""
        return self.x[..., None] * self.y

    @property
    def joint(self) -> Floats:
        return self.z[..., None, None] * self.within

    @property
    def logs(self) -> tuple[Floats, Floats, Floats]:
        z, x, y = (np.log(np.maximum(part, _UNSEEN)) for part in (self.z, self.x, self.y))
        return z, x, y

    def surprisal(self, multipliers: Floats) -> Floats:
        """Return Σ λ·(−log of each part's chance), with axes (table, z, x, y). An infinite λ counts as zero."""
        (for_z, for_x, for_y), (z, x, y) = np.nan_to_num(multipliers, posinf=0), self.logs
        return np.asarray(-for_z * z[..., None, None] - for_x * x[..., None] - for_y * y)


class Groups(NamedTuple):
    """Groups of rows.

    Attributes:
        z, x, y: Each group's mean table, as in `Chances`.
        least: The least P(z) in each group, with axes (group, z).
        mass: Each group's weight.
    """

    z: Floats
    x: Floats
    y: Floats
    least: Floats
    mass: Floats

    @property
    def centres(self) -> Chances:
        return Chances(self.z, self.x, self.y)

    @classmethod
    def of(cls, tables: Chances, weight: Floats, most: int) -> Self:
        """Gather rows into at most `most` groups."""
        label = _clusters(tables, most)
        mass = np.bincount(label, weight).astype(float)
        joint, least = np.zeros((len(mass), *tables.y.shape[1:])), np.ones((len(mass), tables.z.shape[1]))
        # The small terms give an arm that is absent from a group a table all the same.
        np.add.at(joint, label, (weight / mass[label] * (tables.joint + _UNSEEN * tables.within).T).T)
        joint += _UNSEEN**2
        joint[:, :, 2:, 1] = 0.0
        np.minimum.at(least, label, tables.z)
        return cls(
            joint.sum(axis=(2, 3)), normalised(joint.sum(axis=3), 2), normalised(joint, 3), least, mass
        )

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def sample(self, most: int) -> Self:
        """Return at most `most` groups that stand for all, with weights that sum to one."""
        drawn = np.searchsorted(self.mass.cumsum() / self.mass.sum(), (np.arange(most) + 0.5) / most)
        chosen, counts = np.unique(drawn, return_counts=True)
        return type(self)(*(part[chosen] for part in self))._replace(mass=counts / most)


def _clusters(tables: Chances, most: int) -> Indices:
    """Label the rows by the nearest of some far-apart ones, in Hellinger's distance, which serves the rare ones too."""
    typical = tables.joint.mean(axis=0)
    shares = (np.ones(1), typical.sum(axis=(1, 2))[:, None], typical.sum(axis=2)[..., None])
    parts = zip(_EMPHASIS, shares, (tables.z, tables.x, tables.y), strict=True)
    points = np.hstack(
        [scale * np.sqrt(share * part).reshape(len(tables), -1) for scale, share, part in parts]
    )
    sizes = (points**2).sum(axis=1)
    label, nearest = np.zeros(len(points), np.intp), np.full(len(points), np.inf)
    for group in range(most):
        if nearest[far := nearest.argmax()] < _UNSEEN:
            break
        distance = sizes - 2 * points @ points[far] + sizes[far]
        label[distance < nearest], nearest = group, np.minimum(nearest, distance)
    return label
