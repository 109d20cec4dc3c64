"""The entropy of a hidden variable on an edge of a causal graph."""

from collections.abc import Mapping
from dataclasses import dataclass

from ivbits.core.arrays import Floats
from ivbits.core.public import public
from ivbits.core.record import Record, picked
from ivbits.core.variable import Variable
from ivbits.results.result import Result, Rows

_ROUNDING = 1e-9


@public
@dataclass(frozen=True)
class Separation(Record):
    """The `first` variables are independent of the `second`, given the hidden variable W and those in `given`.

    Attributes:
        held: The values of further variables, at which W has the same law as over everyone.
        exchangeable: W is independent of the `first` too.
        intervened: They are held by intervention, whose law the graph identifies, and not by selecting people.
    """

    first: tuple[str, ...]
    second: str
    given: tuple[str, ...]
    held: tuple[str, ...] = ()
    exchangeable: bool = False
    intervened: bool = False


@public
@dataclass(frozen=True, eq=False)
class EdgeWitness(Record):
    """A hidden variable W on the edge. Every other variable keeps its law given its parents.

    Attributes:
        weights: P(w), heaviest first.
        first: P(v | parents, w) for the edge's earlier end, with axes (w, each of `first_parents`, v). On an
            arrow it is P(v | w), from which Bayes's rule gives P(w | v).
        second: The same for the later end, with `second_parents`.
        misfit: The total variation between the model's law and the data's. A sample breaks the graph's independences.
    """

    entropy: float
    weights: Floats
    first: Floats
    second: Floats
    first_parents: tuple[str, ...]
    second_parents: tuple[str, ...]
    misfit: float


@public
@dataclass(frozen=True, eq=False)
class EdgeBound(Record):
    """What a hidden variable on one edge needs, in bits.

    Attributes:
        lower: Proven for the data as given, and inf if no hidden variable there is enough. Noise inflates it.
        separation: What proves it. None if the graph gives no separation to test.
        confidence_limit: A lower limit that allows for sampling error. None for a known distribution.
    """

    edge: str
    ends: tuple[str, str]
    lower: float
    separation: Separation | None
    confidence_limit: float | None

    _shown = ("needed",)

    @property
    def least(self) -> float:
        """The figure to report: the confidence limit, or `lower` for a known distribution."""
        return self.lower if self.confidence_limit is None else self.confidence_limit

    @property
    def needed(self) -> bool:
        """Whether the data show that the graph cannot do without the edge, or without something like it."""
        return self.least > _ROUNDING


@dataclass(frozen=True, eq=False, repr=False)
class OnGraph(Result):
    """What the results about a graph share.

    Attributes:
        names, variables: The graph's variables in causal order, and their columns.
        edges: The graph, as (first, second, whether bidirected).
        n: The number of rows counted, or None for a known distribution.
    """

    names: tuple[str, ...]
    variables: tuple[Variable, ...]
    edges: tuple[tuple[str, str, bool], ...]
    n: int | None
    alpha: float
    left_out: Mapping[str, int]
    notes: tuple[str, ...]


@public
@dataclass(frozen=True, eq=False, repr=False)
class EdgeEntropy(OnGraph, EdgeBound):
    """The least entropy of a hidden variable on one edge. It has the fields of an `EdgeBound` too.

    Attributes:
        upper: The entropy of `witness`, or inf if there is none.
        local: Whether the graph has no other hidden variable, without which no witness is sought.
        unexplained: The unjoined pairs whose dependence the graph does not explain, even with this edge.
        confounding, falsified, p_value: A limit on the entropy, and its test. None if no limit was given.
    """

    upper: float
    witness: EdgeWitness | None
    local: bool
    unexplained: tuple[str, ...]
    confounding: float | None
    falsified: bool | None
    p_value: float | None

    _columns = "edge lower upper confidence_limit falsified p_value"


@public
@dataclass(frozen=True, eq=False, repr=False)
class EdgeRanking(OnGraph):
    """The pairs that a graph leaves unjoined, by the entropy that a hidden common cause of each would need.

    Attributes:
        pairs: The most needed first. Their confidence limits all hold together.
    """

    pairs: tuple[EdgeBound, ...]

    _shown = ("flagged",)

    @property
    def flagged(self) -> tuple[str, ...]:
        """The pairs whose dependence the graph does not explain."""
        return tuple(pair.edge for pair in self.pairs if pair.needed)

    def _rows(self) -> Rows:
        return [picked(pair, "edge lower confidence_limit needed") for pair in self.pairs]
