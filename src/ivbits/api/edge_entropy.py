"""How much entropy a hidden variable needs, on one edge of any causal graph or between each unjoined pair."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, Unpack

from ivbits.api.common_entropy import common_entropy
from ivbits.api.falsify import falsify
from ivbits.core.numbers import bits, proportion
from ivbits.core.progress import showing
from ivbits.data.joint import Joint, count_jointly
from ivbits.data.request import Reading
from ivbits.errors import InputError, Parameter
from ivbits.graphs.graph import Edge, Graph, parsed
from ivbits.graphs.kernel import Kernel
from ivbits.graphs.separated import Proof, observed
from ivbits.results.edges import EdgeBound, EdgeEntropy, EdgeRanking

MOST_VARIABLES = 30
_WHOLE_SEARCHES = 8  # An edge with more tables shares the work of this many among them.
_ROUNDING = 1e-6  # Bits.


@showing("Searching")
def edge_entropy(
    data: object,
    *,
    graph: Any,
    edge: str | None = None,
    confounding: float | None = None,
    alpha: float = 0.05,
    budget: float = 1.0,
    **reading: Unpack[Reading],
) -> EdgeEntropy | EdgeRanking:
    """Measure an edge of a causal graph by the least entropy of a hidden variable W on it.

    For "a -> b", W is a mediator that carries all of that effect. For "a <-> b" it is the common cause. With no edge
    named, rank the pairs that the graph leaves unjoined, by the bits that a common cause of each would need.

    Args:
        data: A file or a data frame, as for `tabulate`.
        graph: Text as in dagitty, such as "z -> x; x -> y; x <-> y", whose names are columns. Or a directed graph
            of networkx, in which an edge with `bidirected=True` is a hidden common cause.
        edge: One edge, in the same text. It is added if the graph lacks it.
        confounding: The most entropy that W may have, in bits, to be tested.
        alpha: The chance that any confidence limit is wrong, and the level of the test.
        budget: A multiple of the default work for each edge. Less is still sound.
        **reading: `count`, `weight`, `probability`, `cluster`, `bins`, `missing` and the other options of `tabulate`.

    Returns:
        For an edge, an `EdgeEntropy`: a proven lower bound, the separation that proves it, a confidence limit, and
            a checked witness if W is the only hidden variable. With none, an `EdgeRanking`.

    Raises:
        InputError: If the graph has a cycle, or a name that is not a column, or the data cannot be used.

    Notes:
        Each d-separation given W makes a conditional common entropy a lower bound. The confidence limit is the best
        of theirs, with `alpha` shared among them. A lower bound can be loose, and is zero where nothing separates.
        Bins coarsen what is conditioned on, so dependence within a bin counts as W's.

    References:
        Jiang and Kocaoglu (2024). Conditional common entropy for instrumental variable testing and partial
        identification. ICML. Definition 3.5.

    See Also:
        `common_entropy`, which is this for the confounder of an instrument's treatment and outcome.

    Examples:
        >>> import pandas as pd
        >>> law = pd.DataFrame({"a": [0, 0, 1, 1], "c": [0, 1, 0, 1], "b": [0, 0, 0, 1], "p": 0.25})
        >>> found = edge_entropy(law, graph="a -> b <- c", edge="a -> b", probability="p")
        >>> round(found.lower, 3), round(found.upper, 3)
        (1.0, 1.0)
    """
    alpha, named = proportion("alpha", alpha), [] if edge is None else parsed(edge, "edge")[1]
    if edge is not None and len(named) != 1:
        raise InputError(Parameter("edge"), f" must be one edge, such as 'x <-> y', not {edge!r}.")
    if confounding is not None and not named:
        raise InputError(
            Parameter("confounding"), " limits one hidden variable. Say where, with ", Parameter("edge"), "."
        )
    limit, drawn = None if confounding is None else bits("confounding", confounding), Graph.of(graph, *named)
    if len(drawn.names) > MOST_VARIABLES:
        raise InputError(
            Parameter("graph"), f" has {len(drawn.names):,} variables; the limit is {MOST_VARIABLES}."
        )
    joint = count_jointly(data, drawn.names, **reading)
    about: dict[str, Any] = {
        "names": drawn.names,
        "variables": tuple(joint.variables.values()),
        "edges": tuple(map(tuple, drawn.edges)),
        "n": None if joint.exact else round(joint.people.sum()),
        "alpha": alpha,
        "left_out": joint.left_out,
        "notes": joint.notes + _on_bins(joint),
    }
    if not named:
        return EdgeRanking(**about, pairs=_ranked(joint, drawn, alpha, budget))

    own = drawn.ordered(named[0])
    proofs = [*observed(joint, drawn, own)]
    kernel = Kernel(joint, drawn, own) if drawn.is_local(own) else None
    found = _bound(
        joint, own, [*proofs, *(kernel.proofs() if kernel else ())], alpha / max(len(proofs), 1), budget
    )
    witness = kernel.witness() if kernel else None
    if (
        witness and witness.entropy < found.least - _ROUNDING
    ):  # The sample is too far from any model of the graph.
        witness = None
    upper = witness.entropy if witness else math.inf
    p_value = None if limit is None else _p_value(joint, found, proofs, limit, alpha, budget)
    return EdgeEntropy(
        # A sample's witness fits the graph's factors, which can need less than the sample does.
        **vars(replace(found, lower=min(found.lower, upper))),
        **about,
        upper=upper,
        witness=witness,
        local=kernel is not None,
        unexplained=tuple(
            pair.edge for pair in _ranked(joint, drawn, alpha, budget, quickly=True) if pair.needed
        ),
        confounding=limit,
        falsified=None if p_value is None else p_value <= alpha,
        p_value=p_value,
    )


def _on_bins(joint: Joint) -> tuple[str, ...]:
    binned = ", ".join(name for name, variable in joint.variables.items() if variable.cuts is not None)
    note = f"The graph is taken to hold for the bins of {binned}. What varies within a bin counts as hidden."
    return (note,) * bool(binned)


def _ranked(
    joint: Joint, graph: Graph, alpha: float, budget: float, quickly: bool = False
) -> tuple[EdgeBound, ...]:
    """Bound a hidden common cause of each unjoined pair. `quickly` looks only for a dependence, in one table each."""
    proofs = {
        pair: [*islice(observed(joint, graph, pair), 1 if quickly else None)] for pair in graph.unjoined()
    }
    tested = sum(map(bool, proofs.values()))
    found = [
        _bound(joint, pair, some, alpha / max(tested * len(some), 1), budget) for pair, some in proofs.items()
    ]
    return tuple(sorted(found, key=lambda one: (-one.least, -one.lower)))


def _bound(joint: Joint, edge: Edge, proofs: Sequence[Proof], alpha: float, budget: float) -> EdgeBound:
    """Return the best of the lower bounds, and of the confidence limits, each of which fails with chance `alpha`."""
    budget *= _WHOLE_SEARCHES / max(len(proofs), _WHOLE_SEARCHES)
    found = {
        separation: common_entropy(table, exchangeable=separation.exchangeable, alpha=alpha, budget=budget)
        for separation, table in proofs
    }
    best = max(found, key=lambda separation: round(found[separation].lower, 9), default=None)
    limit = None if joint.exact else max((one.confidence_limit or 0.0 for one in found.values()), default=0.0)
    return EdgeBound(str(edge), edge[:2], found[best].lower if best else 0.0, best, limit)


def _p_value(
    joint: Joint, found: EdgeBound, proofs: Sequence[Proof], limit: float, alpha: float, budget: float
) -> float:
    if joint.exact:
        return float(found.lower <= limit + _ROUNDING)
    tests = [
        falsify(table, limit, exchangeable=one.exchangeable, alpha=alpha / len(proofs), budget=budget)
        for one, table in proofs
    ]
    return min([1.0, *(len(tests) * test.p_value for test in tests)])
