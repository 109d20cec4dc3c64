"""The tables whose conditional common entropy is a lower bound on H(W).

If A ⊥ B given C and W, then W is one of the variables over which CCE(A; B | C) is the least entropy, and with W ⊥ A
one of those for CCE_IV. If W is independent of some of C, it has the same law at each of their values, so the bound
holds at each of them too.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ivbits.core.arrays import Mask
from ivbits.core.sizes import FEWEST_SHOWN
from ivbits.core.table import Table
from ivbits.data.joint import Joint
from ivbits.graphs.graph import Edge, Graph
from ivbits.results.edges import Separation

_MOST_CONTEXTS = 32
_FEWEST_TESTED = 30  # A test on fewer people would take its part of alpha, and show nothing.

Proof = tuple[Separation, Table]


def observed(joint: Joint, graph: Graph, edge: Edge) -> Iterator[Proof]:
    """Yield each separation's table over everyone, and then at each value of what W is independent of."""
    for found, free in graph.separations(edge):
        for held in dict.fromkeys([(), free]):
            for values, among in contexts(joint, held, _FEWEST_TESTED):
                given = tuple(name for name in found.given if name not in held)
                if table := joint.table((found.first, given, [found.second]), among):
                    yield replace(found, given=given, held=values), table


def contexts(
    joint: Joint, names: Sequence[str], fewest: int = FEWEST_SHOWN
) -> Iterator[tuple[tuple[str, ...], Mask]]:
    """Yield the commonest values of some columns, in words, each with the groups that have them."""
    context = joint.occurring(names)
    for at in np.argsort(-np.bincount(context, joint.mass), kind="stable")[:_MOST_CONTEXTS]:
        among = context == at
        if joint.exact or not names or joint.people[among].sum() >= fewest:
            yield tuple(joint.variables[name].phrase(joint.levels[name][among][0]) for name in names), among
