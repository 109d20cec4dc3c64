"""The bounds on an effect, and on the outcome's distribution."""

import math

from ivbits.core.arrays import Pair
from ivbits.core.public import words
from ivbits.core.variable import Level
from ivbits.report.text.assumptions import fine_print
from ivbits.report.text.data import caveats
from ivbits.report.text.estimand import heading
from ivbits.report.text.layout import MOST_LISTED, Blocks, Grid, indented, joined, paragraphs, printable
from ivbits.report.text.numbers import confidence_set, figure, level, percent, span
from ivbits.report.text.verdict import STOPPED, noise, warning
from ivbits.results.bounds import Bounds, Comparison
from ivbits.results.classical import Classical
from ivbits.results.potential_outcomes import PotentialOutcomes
from ivbits.results.sensitivity import Sensitivity

_HARDLY_NARROWER = 0.9
_UNBOUNDED = {
    "no_limit": "With no limit on hidden confounding, people could have had any outcome under a treatment that they "
    "did not take. Set a limit, in bits or like a covariate, or give the outcome's range.",
    "open_limit": "The limit leaves the influence on the treatment or the instrument open, and with it the variance of "
    "the outcome. Limit those too, or give the outcome's range.",
    "absent_treatment": "For people with some covariates, next to no one took a treatment that it needs, or a "
    "fixed effect holds too few people to learn it. So the data "
    "say nothing of their outcomes under it. Give the outcome's range, or ask about a subgroup or the treated.",
}


def reported(found: Bounds) -> Pair | None:
    """Return the range to report: the confidence interval, or for a known distribution the bounds."""
    return found.outer if found.table.exact else found.interval


def why_unbounded(found: Bounds) -> str:
    """Say why there are no bounds, if there are none."""
    return f"The {found.estimand.name} is unbounded. {_UNBOUNDED[found.unbounded]}" if found.unbounded else ""


def _ranges(found: Bounds) -> list[str]:
    """Give the ranges, the one to report first."""
    if found.unbounded:
        return [why_unbounded(found)]
    exact, name = found.table.exact, f"{level(found.alpha)} confidence interval"
    said = [] if exact else [f"{name}: {span(found.interval)}"]
    if found.outer is None:
        if found.interval and not warning(found.falsification):
            return [*said, f"Estimated bounds: none. {noise(found)}"]
        return [*said, f"The identified set is empty: {found.reason or 'no model meets the assumptions'}."]
    bounds, paper = span(found.outer), span(found.information or found.outer)
    reached = f"; models that fit reach {span(found.attained, outward=False)}" if found.attained else ""
    return [
        *said,
        f"{'Proven' if exact else 'Estimated'} bounds on the identified set: {bounds}{reached}",
        f"Theorem 4.2 of Jiang and Kocaoglu gives {paper} for the table as given: wider, since it uses only part of "
        "what is assumed."
        if paper != bounds and found.assumptions.most_entropy < math.inf
        else "",
    ]


def without_instrument(found: Bounds) -> str:
    """Give the range that the limit gives alone, and say if the instrument adds little to it."""
    alone, own = found.without_instrument, reported(found)
    if alone is None or own is None or found.unbounded:
        return ""

    def width(pair: Pair) -> float:
        if found.estimand.is_ratio:
            return math.log(pair[1] / pair[0]) if pair[0] > 0 else math.inf
        return pair[1] - pair[0]

    idle = span(own) == span(alone) or _HARDLY_NARROWER * width(alone) < width(own)
    return joined(
        f"Without the instrument, the same limit gives {span(alone)}.",
        f"So {found.table.instrument.name} narrows the range by under a tenth, if at all, and the answer rests on "
        "the limit."
        if idle
        else "",
    )


def grid_of_ranges(
    found: Bounds | PotentialOutcomes | Sensitivity,
    caption: str,
    header: list[str],
    rows: list[tuple[list[str], Pair | None, Pair | None]],
    most: int | None = None,
) -> Grid:
    """Lay out rows of labels, bounds and the range with sampling error, which a known distribution lacks."""
    exact = found.table.exact
    return Grid(
        caption,
        [
            *header,
            *(["Proven bounds"] if exact else [f"{level(found.alpha)} confidence", "Estimated bounds"]),
        ],
        [
            [*labels, span(bounds)] if exact else [*labels, span(sampled), span(bounds) if bounds else "none"]
            for labels, bounds, sampled in rows
        ],
        most,
    )


def strata(found: Bounds) -> Grid:
    """Give the bounds in each stratum or subgroup."""
    return grid_of_ranges(
        found,
        f"The {found.estimand.name} in each stratum or subgroup"
        f"{', any of which may hold all of the hidden confounding' if found.assumptions.limited else ''}:",
        [found.table.strata.name if found.table.strata else "Subgroup", "Share"],
        [([str(part.stratum), percent(part.share)], part.bounds, part.interval) for part in found.strata],
        MOST_LISTED,
    )


@words.register
def _meaning(comparison: Comparison, arms: tuple[str, Level] | None) -> str:
    if arms is not None:
        return f"the effect of {arms[0]} against {arms[1]}, not of the treatment"
    if comparison.name == "naive difference":
        return "treated against control as observed, confounding and all"
    return "the effect on those whom the instrument moves, if no one defies it"


def _comparison(one: Comparison) -> str:
    value, pieces = figure(one.value), one.confidence_set
    if pieces:
        bounded = math.isfinite(pieces[0][0] + pieces[-1][1])
        value = f"{value if bounded else 'not determined'} (confidence set: {confidence_set(pieces)})"
    return f"  {one.name}{' of the LATE' * one.name.startswith('Wald')} {value}: {one.meaning}"


def about_bounds(found: Bounds) -> Blocks:
    """Give the bounds, and all that explains them."""
    complete = ", from those with an outcome" if found.assumptions.attrition is not None else ""
    return [
        warning(found.falsification),
        heading(found.estimand),
        *indented(*_ranges(found), without_instrument(found), STOPPED if found.stopped_early else ""),
        strata(found),
        f"For orientation{complete}:" if found.comparisons else "",
        *map(_comparison, found.comparisons),
    ]


@words.register
def _bounds(found: Bounds, part: str = "all") -> str:
    if part == "ranges":
        said = warning(found.falsification), *_ranges(found), without_instrument(found)
        return joined(*map(printable, said), by="\n")
    return paragraphs(*about_bounds(found), *fine_print(found.assumptions, found.table))


@words.register
def _classical(found: Classical) -> str:
    by_chance = found.falsification and not found.falsification.falsified and not found.table.exact
    verdict = {
        True: "An instrument can produce the table as given.",
        False: "The table departs from what an instrument can produce, but by no more than sampling error can explain."
        if by_chance
        else f"No instrument can produce the table as given: {found.reason}.",
        None: "The search did not settle whether an instrument can produce the table. A larger budget may.",
    }
    return paragraphs(
        warning(found.falsification),
        verdict[found.compatible] * (found.inequality is not None or found.compatible is not None),
        heading(found.estimand),
        "Bounds without sampling error:",
        *(f"  {name}: {span(pair)}" for name, pair in found.ladder().items() if pair),
        *caveats(found.table),
    )


def distribution(found: PotentialOutcomes) -> Blocks:
    """Give the entries worth showing, one treatment after another."""
    y = found.table.outcome
    named = [(f"P({y.phrase(y.position(one.at))})", one) for one in found.probabilities]
    if len(y) != 2 and found.distribution:
        below = "≤" if y.closed == "right" else "<"
        named = [(f"P({y.name} {below} {one.at:.6g})", one) for one in found.distribution]
        named += [(f"{one.at:g} quantile", one) for one in found.quantiles]
    rows = [
        ([str(treatment), name], one.bounds, one.band)
        for treatment in dict.fromkeys(one.treatment for _, one in named)
        for name, one in named
        if one.treatment == treatment
    ]
    caption = f"The distribution of {y.name} if everyone had one treatment. The ranges hold together."
    return [
        warning(found.falsification),
        grid_of_ranges(found, caption, [found.table.treatment.name, "Quantity"], rows),
        STOPPED if found.stopped_early else "",
    ]


@words.register
def _potential_outcomes(found: PotentialOutcomes) -> str:
    return paragraphs(*distribution(found), *fine_print(found.assumptions, found.table))
