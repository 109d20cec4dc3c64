"""Rankings and screenings of candidate instruments."""

from dataclasses import replace

from ivbits.core.arrays import Pair
from ivbits.core.public import words
from ivbits.report.text.layout import aligned, paragraphs
from ivbits.report.text.numbers import down, level, p_text, up
from ivbits.report.text.question import about_confounder, caveats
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


def _recommendation(ranking: Ranking) -> list[str]:
    """Return the recommendation, and how far it can be trusted."""
    first = ranking.candidates[ranking.order[0]]
    if ranking.best is not None:
        said = [f"Best candidate: {ranking.best}."]
    elif first.relevant:
        said = ["No candidate is recommended: those with a link to the treatment are falsified."]
    else:
        said = [f"No candidate is recommended: none shows a clear link to {ranking.treatment.name}."]
    if ranking.settled:
        how = "by proof" if ranking.n is None else f"with {level(ranking.alpha)} confidence"
        pairs = "; ".join(f"{a} needs less confounding than {b}" for a, b in ranking.settled)
        said.append(f"Settled, {how}: {pairs}.")
    if ranking.open:
        pairs = "; ".join(f"{a} against {b}" for a, b in ranking.open)
        said.append(f"Open, since their limits overlap: {pairs}.")
    said.append(
        "A low score does not prove that a candidate is a sound instrument, and all of them may be unsound. "
        "Each is judged with the others held fixed, so adjust for them when you use it."
    )
    return said


@words.register
def _ranking(ranking: Ranking) -> str:
    sampled, first = ranking.n is not None, ranking.candidates[ranking.order[0]]
    header = ["candidate", "score (bits)", "relevance (bits)"]
    header[1:2] = (
        ["estimate (bits)", "as given", f"{level(ranking.alpha)} limits"] if sampled else header[1:2]
    )
    rows = [header]
    for entry in ranking.candidates.values():
        score, link = [_ends((entry.lower, entry.upper))], f"{entry.relevance:.4f}"
        if sampled:
            score = [down(entry.estimate), *score, _ends(entry.limits)]
            link += f", {p_text(entry.relevance_p_value)}"
        rows.append([entry.name, *score, link])
    verdict, *rest = _recommendation(ranking)
    notes = paragraphs(
        *rest,
        *(f"Not recommended: {e.name}, as {e.reason}." for e in ranking.candidates.values() if e.reason),
        *(f"Set aside: {reason}" for reason in ranking.set_aside.values()),
        f"All are compared on the same {ranking.n:,} rows." if sampled else "",
        *caveats(replace(first.table, treatment=replace(first.table.treatment, merged=False))),
        "The treatment or a candidate was binned. Binning alone can raise a sound candidate's score, since "
        "the others are then held fixed only roughly."
        * any(entry.table.treatment.merged for entry in ranking.candidates.values()),
    )
    return "\n".join([paragraphs(verdict), aligned(rows), notes])


def _ends(pair: Pair) -> str:
    return f"[{down(pair[0])}, {up(pair[1])}]"


def _rows_tested(screening: Screening) -> str:
    if screening.n is None:
        return ""
    tested = screening.candidates.values()
    fewest, name = min(((entry.n or screening.n, entry.name) for entry in tested), default=(screening.n, ""))
    if fewest == screening.n:
        return f", on the same {screening.n:,} rows"
    return f", on those of the {screening.n:,} rows that have it; {name} has the fewest, {fewest:,}"


def _verdicts(screening: Screening) -> list[str]:
    """Return the verdicts in words."""
    treatment = screening._table.treatment.name
    groups = {
        "Falsified": screening.falsified,
        f"Not falsified, and linked to {treatment}": screening.kept,
        f"Not falsified, but no link to {treatment} is shown": screening.unlinked,
    }
    error = {
        "family": "The chance of falsifying any sound candidate",
        "discovery": "The expected share of sound candidates among the falsified",
    }
    return [
        " ".join(
            [
                f"Each candidate was tested by itself{_rows_tested(screening)}.",
                *about_confounder(screening.assumptions),
            ]
        ),
        *(f"{title} ({len(names):,}){_listing(names)}." for title, names in groups.items()),
        *([] if screening.n is None else [f"{error[screening.control]} is at most {screening.alpha:g}."]),
        "Passing does not prove that a candidate is a sound instrument. The limit must cover any other "
        "candidate that moves both the treatment and the outcome.",
    ]


@words.register
def _screening(screening: Screening) -> str:
    others = [
        *(f"The test of {name} failed. {why}" for name, why in screening.failed.items()),
        *(f"Set aside: {why}" for why in screening.set_aside.values()),
    ]
    more, notes = len(others) - _MOST_SHOWN, screening._table.notes
    return paragraphs(
        *_verdicts(screening),
        *others[:_MOST_SHOWN],
        f"{more:,} more failed or were set aside; see to_frame() or the JSON." * (more > 0),
        *caveats(replace(screening._table, notes=notes[:_MOST_SHOWN])),
        f"The JSON has {len(notes) - _MOST_SHOWN:,} more notes." * (len(notes) > _MOST_SHOWN),
    )


def _listing(names: list[str]) -> str:
    more = f", and {len(names) - _MOST_SHOWN:,} more" * (len(names) > _MOST_SHOWN)
    return f": {', '.join(names[:_MOST_SHOWN])}{more}" if names else ""
