"""The entropy on an edge of a graph, and the ranking of unjoined pairs."""

from ivbits.core.public import words
from ivbits.report.text.layout import MOST_LISTED, Grid, joined, listed, paragraphs
from ivbits.report.text.numbers import down, level, p_text, percent, up
from ivbits.results.edges import EdgeEntropy, EdgeRanking, OnGraph, Separation

_AT_RANDOM = (
    "They are taken as missing completely at random. If they are not, leaving them out can make a dependence."
)


@words.register
def _separation(found: Separation) -> str:
    held = f"{'with' if found.intervened else 'where'} {listed(found.held)}{' by intervention' * found.intervened}"
    return joined(
        f"{listed(found.first)} ⊥ {found.second} given {listed(['W', *found.given])}",
        f"W ⊥ {listed(found.first)}" * found.exchangeable,
        held * bool(found.held),
        by=", ",
    )


def _data(found: OnGraph) -> list[str]:
    left_out = "; ".join(f"{rows:,} with {why}" for why, rows in found.left_out.items())
    return [left_out and f"Rows left out: {left_out}. {_AT_RANDOM}", *found.notes]


def _source(found: OnGraph) -> str:
    return "a known distribution" if found.n is None else f"{found.n:,} people"


def _witness(found: EdgeEntropy) -> str:
    if not found.local:
        return (
            "No witness is sought, since the graph has other hidden variables. The lower bound may be loose."
        )
    if found.witness is None:
        return (
            "No witness was found: the graph may not fit the data, or the edge's ends have too many parents."
        )
    fit = (
        f"fits the graph's factors, which differ from the sample in {percent(found.witness.misfit)} of people"
    )
    return (
        f"A checked model with {len(found.witness.weights)} states and {up(found.upper)} bits "
        f"{'reproduces the data' if found.n is None else fit}."
    )


@words.register
def _edge(found: EdgeEntropy) -> str:
    sure = "" if found.n is None else f", with {level(found.alpha)} confidence"
    given = "That is" if found.n is None else f"Without sampling error it needs {down(found.lower)} bits,"
    verdict = "FALSIFIED" if found.falsified else "not falsified"
    return paragraphs(
        f"A hidden variable W on {found.edge} needs at least {down(found.least)} bits{sure}, in {_source(found)}.",
        "The graph gives no separation that bounds it."
        if found.separation is None
        else f"{given} since {words(found.separation)}.",
        _witness(found),
        ""
        if found.p_value is None
        else f"A limit of {found.confounding:g} bits is {verdict}{f' ({p_text(found.p_value)})' * bool(found.n)}.",
        (
            found.unexplained
            and f"Even with this edge the graph is falsified. It does not explain {listed(found.unexplained)}."
        )
        or "",
        *_data(found),
    )


@words.register
def _pairs(found: EdgeRanking) -> str:
    untested = listed(pair.edge for pair in found.pairs if not pair.separation)
    sampled, pairs = found.n is not None, f"its {len(found.pairs)} unjoined pairs, in {_source(found)}"
    shown = [pair for pair in found.pairs if pair.needed]
    return paragraphs(
        f"The graph is falsified by {len(found.flagged)} of {pairs}."
        if found.flagged
        else f"The graph is not falsified by any of {pairs}. That does not prove it.",
        Grid(
            "The least bits that a hidden common cause W needs, if it is all that the graph lacks:",
            ["pair", *[f"{level(found.alpha)} limit"] * sampled, "as given", "since"],
            [
                [pair.edge, *[down(pair.least, 3)] * sampled, down(pair.lower, 3), words(pair.separation)]
                for pair in shown
            ],
            MOST_LISTED,
        ),
        "One missing edge can show in several pairs." * (len(found.flagged) > 1),
        "The frame and the JSON rank every pair.",
        untested and f"No separation tests {untested}.",
        *_data(found),
    )
