"""Each row's fitted table, and groups of rows whose tables are alike, which can share prices."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from scipy import sparse

from ivbits.core.arrays import Floats, Indices, Mask, normalised

# Stands in for a chance of zero under a logarithm.
_UNSEEN = 1e-12
_LLOYD_STEPS = 6
# How much each part counts in the distance between tables. Unlike chances of the arms cost most: see `Groups.floors`.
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


@dataclass(frozen=True, eq=False)
class Groups:
    """Groups of rows.

    Attributes:
        z, x, y: Each group's mean table, as in `Chances`.
        floors: The least P(z) in each group, with axes (group, z).
        mass: Each group's weight.
        loss: The mean divergence of its rows' tables from its own, in nats. Axes (group, part).
    """

    z: Floats
    x: Floats
    y: Floats
    floors: Floats
    mass: Floats
    loss: Floats

    @property
    def centres(self) -> Chances:
        return Chances(self.z, self.x, self.y)

    @classmethod
    def of(cls, tables: Chances, weight: Floats, most: int) -> Self:
        """Gather rows into at most `most` groups."""
        label = _clusters(tables, most)
        members = sparse.csr_array((weight, (label, np.arange(len(label)))))
        mass: Floats = np.asarray(members.sum(axis=1))

        def mean(values: Floats) -> Floats:
            sums = np.asarray(members @ values.reshape(len(label), -1))
            return np.asarray(sums / mass[:, None]).reshape(-1, *values.shape[1:])

        # The small term gives an arm that is absent from a group a table all the same.
        joint = mean(tables.joint + _UNSEEN * tables.within) + _UNSEEN**2
        joint[:, :, 2:, 1] = 0.0
        centres = Chances(mean(tables.z), normalised(joint.sum(axis=3), 2), normalised(joint, 3))
        floors = np.ones_like(centres.z)
        np.minimum.at(floors, label, tables.z)
        excess = [centres.surprisal(part)[label] - tables.surprisal(part) for part in np.eye(3)]
        loss = mean(np.einsum("nzxy,pnzxy->np", tables.joint, excess))
        return cls(centres.z, centres.x, centres.y, floors, mass, loss)

    @classmethod
    def sample(cls, parts: list[Self], most: int) -> Self:
        """Return at most `most` groups that stand for all those in `parts`, with weights that sum to one."""
        whole = {one.name: np.concatenate([getattr(part, one.name) for part in parts]) for one in fields(cls)}
        mass = whole.pop("mass") / sum(part.mass.sum() for part in parts)
        chosen = np.arange(len(mass))
        if len(mass) > most:
            # Evenly spaced along the tables' main direction, so that the extremes have their share.
            flat = np.sqrt(Chances(whole["z"], whole["x"], whole["y"]).joint).reshape(len(mass), -1)
            flat -= flat.mean(axis=0)
            order = np.argsort(flat @ np.linalg.eigh(flat.T @ flat)[1][:, -1])
            drawn = order[np.searchsorted(mass[order].cumsum(), (np.arange(most) + 0.5) / most)]
            chosen, counts = np.unique(drawn, return_counts=True)
            mass = counts / most
        return cls(**{name: values[chosen] for name, values in whole.items()}, mass=mass)


def _clusters(tables: Chances, most: int) -> Indices:
    """Label the rows by k-means in Hellinger's distance, which is near the divergence that a group costs."""
    typical = tables.joint.mean(axis=0)
    shares = (np.ones(1), typical.sum(axis=(1, 2))[:, None], typical.sum(axis=2)[..., None])
    parts = zip(_EMPHASIS, shares, (tables.z, tables.x, tables.y), strict=True)
    points = np.hstack(
        [scale * np.sqrt(share * part).reshape(len(tables), -1) for scale, share, part in parts]
    )
    # Starting from far-apart rows serves the rare ones too, and ends early if few rows differ.
    label, nearest, sizes = (
        np.zeros(len(points), np.intp),
        np.full(len(points), np.inf),
        (points**2).sum(axis=1),
    )
    for group in range(most):
        if nearest[far := nearest.argmax()] < _UNSEEN:
            break
        distance = sizes - 2 * points @ points[far] + sizes[far]
        label[distance < nearest], nearest = group, np.minimum(nearest, distance)
    for _ in range(_LLOYD_STEPS):
        members = sparse.csr_array((np.ones(len(label)), (label, np.arange(len(label)))))
        centres = members @ points / members.sum(axis=1).clip(1)[:, None]
        label = np.unique(
            ((centres**2).sum(axis=1) - points @ (2 * centres.T)).argmin(axis=1), return_inverse=True
        )[1]
    return label
