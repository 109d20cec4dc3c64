"""Ways to draw a sample from a population: independent rows, two samples, weights and clusters."""

from dataclasses import replace

import numpy as np

from ivbits import Table
from ivbits.core.arrays import normalised
from ivbits.core.weights import Clusters, Weights


def independent(joint, n, random):
    return Table.from_counts(random.multinomial(n, joint.ravel()).reshape(joint.shape))


def declared(joint, n, random):
    return independent(joint, n, random).declare_empty((0, 1))


def two_samples(joint, n, random):
    arms = np.round(n * joint[0].sum(axis=(1, 2))).astype(int)
    return Table.from_two_samples(*(random.multinomial(arms, normalised(joint[0].sum(a), 1)) for a in (2, 1)))


def survey(
    joint, n, random, *, weight=1.0, spread=None, clusters=0, shared=(0, 0, 0, 0), uneven=0, first_arm=0
):
    """Draw rows with weights, clusters or both.

    Cells are sampled in inverse proportion to `weight`, and `spread(random, n)` multiplies the weights. For each
    of (v, z, x, y), `shared` is the chance that someone uses their cluster's random number and not their own.
    `uneven` is the log-normal spread of the clusters' sizes, and `first_arm` puts just so many in arm 0.
    """
    chances = joint / weight / (joint / weight).sum()
    sizes = np.exp(uneven * random.normal(size=clusters or 1))
    cluster = np.unique(random.choice(len(sizes), n, p=sizes / sizes.sum()), return_inverse=True)[1]
    place = ()
    for axis, share in enumerate(shared):
        draw = np.where(random.random(n) < share, random.random(len(sizes))[cluster], random.random(n))
        steps = normalised(chances.sum(axis=tuple(range(axis + 1, 4))), axis).cumsum(axis)[place]
        level = (draw[:, None] > steps[..., :-1]).sum(axis=1)
        place += (np.where(cluster < first_arm, 0, 1) if first_arm and axis == 1 else level,)
    cell = np.ravel_multi_index(place, joint.shape)
    weights = np.broadcast_to(weight, joint.shape)[place] * (1.0 if spread is None else spread(random, n))
    rows, *sums = (np.bincount(cell, weights**power, joint.size).reshape(joint.shape) for power in range(3))
    pairs, pair = np.unique(cluster * joint.size + cell, return_inverse=True)
    grouped = Clusters("cluster", *np.divmod(pairs, joint.size), np.bincount(pair, weights))
    table = Table.from_counts(rows)
    return replace(table, weights=Weights("weight", *sums), clusters=grouped if clusters else None)


def lognormal(random, n):
    return random.lognormal(0, 1, n)


def pareto(random, n):
    """Weights with infinite variance."""
    return 1 + random.pareto(1.5, n)
