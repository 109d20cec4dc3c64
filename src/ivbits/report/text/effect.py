"""The ranges of an effect, and of the outcome's distribution."""

import math
from itertools import groupby

from ivbits.core.arrays import Pair
from ivbits.core.description import Description
from ivbits.core.public import words
from ivbits.core.variable import Level
from ivbits.report.text.adjusted import ranges_of_study, subgroup_lines
from ivbits.report.text.complier import pieces_text
from ivbits.report.text.layout import indented, paragraphs, printable
from ivbits.report.text.numbers import level, percent, places_for, span
from ivbits.report.text.question import assumed, caveats, heading
from ivbits.report.text.verdict import STOPPED, noise, warning
from ivbits.results.bounds import Bounds, Comparison
from ivbits.results.classical import Classical
from ivbits.results.potential_outcomes import Entry, PotentialOutcomes

_MOST_STRATA_SHOWN = 12
_HARDLY_NARROWER = 0.9


@words.register
def _meaning(comparison: Comparison, arms: tuple[str, Level] | None) -> str:
    if arms is not None:
        return f"the effect of {arms[0]} against {arms[1]}, not of the treatment"
    if comparison.name == "naive difference":
        return "treated against control as observed, confounding and all"
    return "the effect on those whom the instrument moves, if no one defies it"


def estimate(comparison: Comparison) -> str:
    """Print a familiar estimate."""
    value, pieces = f"{comparison.value:,.{places_for(comparison.value)}f}", comparison.confidence_set
    if pieces is None:
        return value
    bounded = math.isfinite(pieces[0][0] + pieces[-1][1])
    return f"{value if bounded else 'not determined'} (confidence set: {pieces_text(pieces)})"


def ranges(found: Bounds) -> list[str]:
    """Give the ranges, the one to report first."""
    if isinstance(found.table, Description):
        return ranges_of_study(found)
    said, exact = [], found.table.exact
    if found.interval is not None:
        said.append(f"{level(found.alpha)} confidence interval: {span(found.interval)}")
    elif not exact:
        said.append(
            f"No {level(found.alpha)} confidence interval exists: no table near the data meets the assumptions."
        )
    name = "Proven bounds" if exact else "Bounds without sampling error"
    if found.outer is None:
        if not exact and found.interval is not None and not warning(found.falsification):
            return [*said, f"{name}: none. {noise(found)}"]
        return [
            *said,
            f"{name}: none, because the table as given does not meet the assumptions: {found.reason}.",
        ]
    reached = (
        "" if found.attained is None else f"; models that fit reach {span(found.attained, outward=False)}"
    )
    said.append(f"{name}: {span(found.outer)}{reached}")
    return [*said, _theorem(found)]


def _theorem(found: Bounds) -> str:
    """Set the paper's bounds beside ours, where there is a limit on entropy and they differ."""
    pair = found.information
    if (
        pair is None
        or found.outer is None
        or span(pair) == span(found.outer)
        or found.assumptions.most_entropy == float("inf")
    ):
        return ""
    return (
        f"Theorem 4.2 of Jiang and Kocaoglu gives {span(pair)} for the table as given: "
        "wider, since it uses only part of what is assumed."
    )


def without_instrument(found: Bounds) -> str:
    """Give the range that the limit gives alone, and say if the instrument adds little to it."""
    alone, own = found.without_instrument, found.outer if found.table.exact else found.interval
    if alone is None or own is None or found.unbounded:
        return ""

    def width(pair: Pair) -> float:
        lower, upper = (
            (math.log(end) if end > 0 else -math.inf for end in pair) if found.estimand.is_ratio else pair
        )
        return upper - lower

    idle = span(own) == span(alone) or (
        _HARDLY_NARROWER * width(alone) < width(own) and width(alone) < math.inf
    )
    return (
        f"Without the instrument, the same limit gives {span(alone)}."
        + f" So {found.table.instrument.name} narrows the range by under a tenth, and the answer rests on the limit."
        * idle
    )


def stratum_lines(found: Bounds) -> list[str]:
    """Return the first strata's results under a heading, or nothing if there are no covariates."""
    table = found.table
    if isinstance(table, Description):
        return subgroup_lines(found)
    if table.strata is None:
        return []
    strata = [
        f"{part.stratum} ({percent(part.share)}): "
        + ("none" if (pair := part.bounds if table.exact else part.interval) is None else span(pair))
        for part in found.strata[:_MOST_STRATA_SHOWN]
    ]
    more = len(found.strata) - len(strata)
    kind = "Bounds" if table.exact else f"{level(found.alpha)} confidence intervals"
    return [
        f"{kind} in each stratum of {table.strata.name} (with its share of people):",
        *indented(*strata, f"and {more} more, in the frame of the bounds and in the JSON" * (more > 0)),
    ]


@words.register
def _bounds(found: Bounds, part: str = "all") -> str:
    said = *ranges(found), without_instrument(found)
    if part == "ranges":
        return "\n".join(printable(line) for line in (warning(found.falsification), *said) if line)
    others = [f"{one.name} {estimate(one)}: {one.meaning}" for one in found.comparisons]
    return paragraphs(
        warning(found.falsification),
        heading(found.estimand),
        *indented(*said, STOPPED * found.stopped_early),
        *stratum_lines(found),
        assumed(found.assumptions, found.table),
        f"For orientation{', from those with an outcome' * (found.assumptions.attrition is not None)}:"
        * bool(others),
        *indented(*others),
        *caveats(found.table),
    )


@words.register
def _classical(found: Classical) -> str:
    noise = found.falsification is not None and not found.falsification.falsified and not found.table.exact
    verdict = {
        True: "An instrument can produce the table as given.",
        False: "The table departs from what an instrument can produce, but by no more than sampling error can explain."
        if noise
        else f"No instrument can produce the table as given: {found.reason}.",
        None: "The search did not settle whether an instrument can produce the table. A larger budget may.",
    }
    return paragraphs(
        warning(found.falsification),
        verdict[found.compatible] * (not isinstance(found.table, Description)),
        f"{found.estimand.name.capitalize()}, without sampling error: {words(found.estimand)}.",
        *indented(*(f"{name}: {span(pair)}" for name, pair in found.ladder().items() if pair is not None)),
        *caveats(found.table),
    )


def named_entries(found: PotentialOutcomes) -> list[tuple[str, Entry]]:
    """Return the entries worth showing, each with its name, one treatment after another."""
    outcome = found.table.outcome
    below = "≤" if outcome.closed == "right" else "<"
    named = [(f"P({outcome.phrase(outcome.position(e.at))})", e) for e in found.probabilities]
    if len(outcome) != 2 and found.distribution:
        named = [(f"P({outcome.name} {below} {e.at:.6g})", e) for e in found.distribution]
        named += [(f"{e.at:g} quantile", e) for e in found.quantiles]
    treatments = dict.fromkeys(entry.treatment for _, entry in named)
    return [pair for treatment in treatments for pair in named if pair[1].treatment == treatment]


def distribution_lines(found: PotentialOutcomes) -> list[str]:
    """Return the figures under a heading for each treatment."""
    lines, treatment, exact = [], found.table.treatment, found.table.exact
    for label, pairs in groupby(named_entries(found), lambda pair: pair[1].treatment):
        lines.append(f"If everyone had {treatment.phrase(treatment.position(label))}:")
        for name, entry in pairs:
            lead = entry.bounds if exact else entry.band
            given = "" if exact or entry.bounds is None else f" (as given, {span(entry.bounds)})"
            lines.append(f"  {name}: {'no model fits' if lead is None else span(lead)}{given}")
    together = (
        f"The ranges hold together with {level(found.alpha)} confidence; any as given ignore sampling error."
    )
    return [*lines, together * (not exact), STOPPED * found.stopped_early]


@words.register
def _potential_outcomes(found: PotentialOutcomes) -> str:
    return paragraphs(
        warning(found.falsification),
        *distribution_lines(found),
        assumed(found.assumptions, found.table),
        *caveats(found.table),
    )
