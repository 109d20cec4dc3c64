"""Rankings and screenings of candidate instruments."""

from collections.abc import Sequence
from dataclasses import replace

from ivbits.core.arrays import Pair
from ivbits.core.public import words
from ivbits.report.text.assumptions import limits
from ivbits.report.text.data import caveats
from ivbits.report.text.layout import Grid, joined, listed, paragraphs
from ivbits.report.text.numbers import down, level, p_text, up
from ivbits.results.ranking import Ranked, Ranking
from ivbits.results.screening import Screening

_MOST_SHOWN = 20


@words.register
def _why_not(entry: Ranked) -> str:
    return (
        "it is falsified whatever the confounding"
        if entry.relevant
        else "no link to the treatment is established"
    )


def _recommendation(ranking: Ranking, first: Ranked) -> str:
    if ranking.best is not None:
        return f"Best candidate: {ranking.best}."
    if first.relevant:
        return "No candidate is recommended: those with a link to the treatment are falsified."
    return f"No candidate is recommended: none shows a clear link to {ranking.treatment.name}."


def _ends(pair: Pair) -> str:
    return f"[{down(pair[0], 3)}, {up(pair[1], 3)}]"


def _scores(ranking: Ranking) -> Grid:
    header, rows = ["score"], []
    for entry in ranking.candidates.values():
        score, link = [_ends((entry.lower, entry.upper))], f"{entry.relevance:.4f}"
        if ranking.n is not None:
            header = ["estimate", "as given", f"{level(ranking.alpha)} limits"]
            score = [down(entry.estimate, 3), *score, _ends(entry.limits)]
            link += f", {p_text(entry.relevance_p_value)}"
        rows.append([entry.name, *score, link])
    return Grid(
        "The confounding that each needs, and its relevance, in bits:",
        ["candidate", *header, "relevance"],
        rows,
    )


@words.register
def _ranking(ranking: Ranking) -> str:
    first, *_ = entries = ranking.candidates.values()
    how = "by proof" if ranking.n is None else f"with {level(ranking.alpha)} confidence"
    settled = "; ".join(map(" needs less confounding than ".join, ranking.settled))
    unsettled = "; ".join(map(" against ".join, ranking.open))
    return paragraphs(
        _recommendation(ranking, first),
        _scores(ranking),
        settled and f"Settled, {how}: {settled}.",
        unsettled and f"Open, since their limits overlap: {unsettled}.",
        "A low score does not prove that a candidate is a sound instrument, and all of them may be unsound. "
        "Each is judged with the others held fixed, so adjust for them when you use it.",
        *(f"Not recommended: {entry.name}, as {entry.reason}." for entry in entries if entry.reason),
        *(f"Set aside: {reason}" for reason in ranking.set_aside.values()),
        f"All are compared on the same {ranking.n:,} rows." if ranking.n else "",
        *caveats(replace(first.table, treatment=replace(first.table.treatment, merged=False))),
        "The treatment or a candidate was binned. Binning alone can raise a sound candidate's score, since "
        "the others are then held fixed only roughly."
        if any(entry.table.treatment.merged for entry in entries)
        else "",
    )


def _rows_tested(screening: Screening) -> str:
    if (n := screening.n) is None:
        return ""
    fewest, name = min(
        ((entry.n or n, entry.name) for entry in screening.candidates.values()), default=(n, "")
    )
    if fewest == n:
        return f", on the same {n:,} rows"
    return f", on those of the {n:,} rows that have it; {name} has the fewest, {fewest:,}"


def _first(lines: Sequence[str]) -> list[str]:
    more = len(lines) - _MOST_SHOWN
    return [*lines[:_MOST_SHOWN], f"The JSON has {more:,} more like the last." if more > 0 else ""]


@words.register
def _screening(screening: Screening) -> str:
    table = screening._table
    groups = {
        "Falsified": screening.falsified,
        f"Not falsified, and linked to {table.treatment.name}": screening.kept,
        f"Not falsified, but no link to {table.treatment.name} is shown": screening.unlinked,
    }
    error = {
        "family": "The chance of falsifying any sound candidate",
        "discovery": "The expected share of sound candidates among the falsified",
    }
    return paragraphs(
        f"Each candidate was tested by itself{_rows_tested(screening)}. {limits(screening.assumptions, table)}",
        *(
            joined(f"{title} ({len(names):,})", listed(names, _MOST_SHOWN), by=": ") + "."
            for title, names in groups.items()
        ),
        f"{error[screening.control]} is at most {screening.alpha:g}." * (not table.exact),
        "Passing does not prove that a candidate is a sound instrument. The limit must cover any other "
        "candidate that moves both the treatment and the outcome.",
        *_first([f"The test of {name} failed. {why}" for name, why in screening.failed.items()]),
        *_first([f"Set aside: {why}" for why in screening.set_aside.values()]),
        *caveats(replace(table, notes=tuple(_first(table.notes)))),
    )
