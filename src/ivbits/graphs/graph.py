"""A causal graph, and the d-separations that a hidden variable W on one of its edges brings about."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple, Self

import networkx as nx

from ivbits.errors import InputError, Parameter
from ivbits.results.edges import Separation

_ARROW = re.compile(r"(<->|->|<-)")
_DAGITTY = re.compile(r'^\s*dag\s*\w*\s*\{|\}\s*$|\[[^]]*]|\bbb="[^"]*"')  # Its frame, and its attributes.
_W = object()


class Edge(NamedTuple):
    """An arrow from `first` to `second`, or a hidden common cause of both."""

    first: str
    second: str
    bidirected: bool = False

    def __str__(self) -> str:
        return f"{self.first} {'<->' if self.bidirected else '->'} {self.second}"


@dataclass(frozen=True)
class Graph:
    """An acyclic directed mixed graph. The `names` are in causal order, and so are the ends of each edge."""

    names: tuple[str, ...]
    edges: tuple[Edge, ...]

    @classmethod
    def of(cls, given: Any, *more: Edge) -> Self:
        """Read text such as "z -> x; x <-> y", or a directed graph of networkx whose edges may be `bidirected`."""
        if isinstance(given, nx.DiGraph):
            names = [*map(str, given)]
            edges = [Edge(str(a), str(b), bool(both)) for a, b, both in given.edges(data="bidirected")]
        else:
            names, edges = parsed(given, "graph")
        edges += more
        arrows: Any = nx.DiGraph()
        arrows.add_nodes_from([*names, *(name for edge in more for name in edge[:2])])
        arrows.add_edges_from(edge[:2] for edge in edges if not edge.bidirected or edge.first == edge.second)
        if cycle := next(nx.simple_cycles(arrows), None):
            raise InputError(Parameter("graph"), f" has a cycle: {' -> '.join([*cycle, cycle[0]])}.")
        if len(arrows) < 2:
            raise InputError(Parameter("graph"), " needs at least two variables.")
        order = tuple(nx.lexicographical_topological_sort(arrows))
        return cls(order, tuple(dict.fromkeys(_ordered(edge, order) for edge in edges)))

    def ordered(self, edge: Edge) -> Edge:
        """Return an edge as the graph holds it."""
        return _ordered(edge, self.names)

    def parents(self, name: str) -> tuple[str, ...]:
        return tuple(edge.first for edge in self.edges if edge.second == name and not edge.bidirected)

    def unjoined(self) -> list[Edge]:
        """Return a hidden common cause for each pair that has no edge."""
        joined = {edge[:2] for edge in self.edges}
        return [Edge(*pair, True) for pair in combinations(self.names, 2) if pair not in joined]

    def is_local(self, edge: Edge) -> bool:
        """Say whether W would be the only hidden variable, so that it changes only the factors of the edge's ends."""
        return not any(other.bidirected and other != edge for other in self.edges)

    def separations(self, edge: Edge) -> Iterator[tuple[Separation, tuple[str, ...]]]:
        """Yield independences that hold given W and not without it, each with those given that W is independent of.

        They are between the edge's ends if those can be separated, and otherwise between an end and variables near it.
        """
        dag, ends = self._with_hidden(edge), edge[:2]

        def free(names: Any) -> tuple[str, ...]:
            return tuple(
                name for name in self.names if name in names and nx.is_d_separator(dag, name, _W, set())
            )

        def separator(first: str, second: str, *included: str) -> tuple[str, ...] | None:
            found = nx.find_minimal_d_separator(
                dag, first, second, included={_W, *included}, restricted={_W, *self.names}
            )
            if found is None or nx.is_d_separator(dag, first, second, found - {_W}):
                return None
            return tuple(name for name in self.names if name in found)

        parents = {parent for end in ends for parent in self.parents(end)} - {*ends}
        between = [
            one for one in dict.fromkeys([separator(*ends), separator(*ends, *parents)]) if one is not None
        ]
        for given in between:
            yield Separation(ends[:1], edge.second, given), free(given)
        spouses = {
            name for other in self.edges if other.bidirected and {*other[:2]} & {*ends} for name in other[:2]
        }
        near = (parents | spouses | {parent for name in spouses for parent in self.parents(name)}) - {*ends}
        for end in () if between else ends:
            separated = {name: separator(name, end) for name in self.names if name in near}
            for given in dict.fromkeys(one for one in separated.values() if one is not None):
                others = tuple(name for name, one in separated.items() if one == given)
                yield (
                    Separation(free(others) or others, end, given, exchangeable=bool(free(others))),
                    free(given),
                )

    def _with_hidden(self, edge: Edge) -> Any:
        """Return the directed graph with W on the edge, and a node for each other hidden common cause."""
        dag: Any = nx.DiGraph()
        dag.add_nodes_from(self.names)
        for one in (*self.edges, edge):
            hidden = _W if one == edge else frozenset(one[:2])
            if one.bidirected:
                dag.add_edges_from((hidden, end) for end in one[:2])
            else:
                nx.add_path(dag, (one.first, _W, one.second) if one == edge else one[:2])
        return dag


def _ordered(edge: Edge, names: tuple[str, ...]) -> Edge:
    first, second = sorted(edge[:2], key=names.index)
    return Edge(first, second, edge.bidirected)


def parsed(text: object, keyword: str) -> tuple[list[str], list[Edge]]:
    """Return the names and the edges in text as dagitty writes it."""
    if not isinstance(text, str):
        raise InputError(
            Parameter(keyword), f" must be text such as 'z -> x; x <-> y', not a {type(text).__name__}."
        )
    names, edges = [], []
    for statement in filter(str.strip, re.split(r"[;\n]", _DAGITTY.sub("", text))):
        parts = [part.strip().strip('"') for part in _ARROW.split(statement)]
        if not all(parts):
            raise InputError(
                Parameter(keyword), f" has an arrow with a name missing, in {statement.strip()!r}."
            )
        names += parts[::2]
        for left, arrow, right in zip(parts[::2], parts[1::2], parts[2::2], strict=False):
            edges.append(Edge(right, left) if arrow == "<-" else Edge(left, right, arrow == "<->"))
    return names, edges
