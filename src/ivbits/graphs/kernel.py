"""The factors that W changes, where it is the only hidden variable.

For v ↔ y, with parents p of v and q of y, the model says that the kernel Q = P(v | p)·P(y | v, p, q) is

    Q[p, v, q, y] = Σ_w P(w)·P(v | p, w)·P(y | q, w)

wherever (p, v, q) occurs (Tian and Pearl, 2002). For v → W → y the same holds with no p, and with q the other parents
of y. W has one law whatever p and q are set to, so each setting gives a lower bound, and a solution is a witness.
"""

from collections.abc import Iterator
from math import prod

import numpy as np

from ivbits.core.arrays import Floats, Indices, normalised
from ivbits.core.information import entropy
from ivbits.core.table import Table
from ivbits.data.joint import Joint, can_be_analysed
from ivbits.graphs.graph import Edge, Graph
from ivbits.graphs.mixture import least_mixture
from ivbits.graphs.separated import Proof, contexts
from ivbits.results.edges import EdgeWitness, Separation

_MOST_ENTRIES = 2**16
_TOLERANCE = 1e-8


class Kernel:
    """One edge's kernel, with axes (p, v, q, y). It is None if it is too large."""

    def __init__(self, joint: Joint, graph: Graph, edge: Edge) -> None:
        self._joint, self._graph, self._edge = joint, graph, edge
        self._p = graph.parents(edge.first) if edge.bidirected else ()
        self._q = tuple(name for name in graph.parents(edge.second) if edge.bidirected or name != edge.first)
        roles = self._p, edge[:1], self._q, edge[1:2]
        shape = [prod(joint.shape(names)) for names in roles]
        self.values: Floats | None = None
        if prod(shape) <= _MOST_ENTRIES:
            self._places, self._mass = tuple(map(self._place, roles)), np.zeros(shape)
            np.add.at(self._mass, self._places, joint.mass / joint.mass.sum())
            self._first = normalised(self._mass.sum(axis=(2, 3)), 1)  # P(v | p)
            self.values = (
                self._first[..., None, None] * normalised(self._mass, 3) * self._mass.any(3, keepdims=True)
            )

    def _place(self, names: tuple[str, ...]) -> Indices:
        levels = [np.zeros(len(self._joint.mass), np.intp), *map(self._joint.levels.__getitem__, names)]
        return np.asarray(np.ravel_multi_index(levels, (1, *self._joint.shape(names))))

    def proofs(self) -> Iterator[Proof]:
        """Yield the kernel's table at each setting: an instrument's if v is a parent of y, and else that of v and y."""
        if self.values is None:
            return
        v, y, _ = self._edge
        direct = v in self._q
        held = [name for name in dict.fromkeys(self._q if direct else self._p + self._q) if name != v]
        free = tuple(name for name in self._p if name not in held)
        for values, among in contexts(self._joint, held):
            p, at, q, _ = (place[among] for place in self._places)
            cells = np.zeros(self.values.shape[:2] + self.values.shape[3:])
            cells[p, at] = self.values[p, at, q]
            # An arm is of use only if this setting occurs with each of its values of v.
            whole = np.isclose(cells.sum(axis=(1, 2)), 1, rtol=0, atol=1e-12)
            cells = (cells * self._mass.sum(axis=(1, 2, 3))[:, None, None])[whole]
            if not direct:
                cells = np.stack([cells.sum(axis=0), 0 * cells.sum(axis=0)], axis=1)
            if cells.any() and can_be_analysed(*cells.shape):
                found = (
                    Separation(free, y, (v,), values, True, True)
                    if direct
                    else Separation((v,), y, (), values, False, True)
                )
                yield found, Table.from_probabilities(cells / cells.sum())

    def witness(self) -> EdgeWitness | None:
        """Find a model, and check it: against a known distribution, or against the factors fitted to a sample."""
        if self.values is None or (found := least_mixture(self.values, self._mass.sum(axis=3))) is None:
            return None
        weights, first, second, fitted = found
        kernel = np.einsum("w,wpv,wqy->pvqy", weights, first, second)
        joint, (v, y, bidirected) = self._joint, self._edge
        law = kernel[self._places] / (1 if bidirected else joint.chance(v, ()))
        for name in self._graph.names:
            if name != y and not (name == v and bidirected):
                law *= joint.chance(name, self._graph.parents(name))
        cell = joint.occurring(self._graph.names)
        misfit = 1 - np.minimum(np.bincount(cell, joint.mass)[cell] / joint.mass.sum(), law) @ (
            1 / np.bincount(cell)[cell]
        )
        if np.abs(kernel - fitted)[self._mass.any(axis=3)].max() > _TOLERANCE or (
            joint.exact and misfit > _TOLERANCE
        ):
            return None
        states = len(weights)
        return EdgeWitness(
            entropy(weights),
            weights,
            first.reshape(states, *joint.shape([*self._p, v])),
            second.reshape(states, *joint.shape([*self._q, y])),
            self._p,
            self._q,
            max(float(misfit), 0.0),
        )
