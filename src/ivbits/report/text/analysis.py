"""The results of `analyze` as one story, in the order in which a referee asks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ivbits.core.description import Description
from ivbits.core.public import words
from ivbits.core.table import Table
from ivbits.report.text import complier
from ivbits.report.text.adjusted import UNBOUNDED, as_variance, multiples, served_as_influence
from ivbits.report.text.design import about_design, by_attrition
from ivbits.report.text.effect import distribution_lines, ranges, stratum_lines, without_instrument
from ivbits.report.text.layout import indented, paragraphs
from ivbits.report.text.numbers import level, p_text, span
from ivbits.report.text.question import about_confounder, about_instrument, caveats, empty_cells
from ivbits.report.text.sensitivity import by_entropy, by_influence, by_leakage, yardsticks
from ivbits.report.text.study import about_fitting, about_overlap, about_sampling, adjusted_for
from ivbits.report.text.verdict import STOPPED, link, meaning, need
from ivbits.results.analysis import Findings
from ivbits.results.bounds import Bounds

_UNRELIABLE = "Do not rely on this: it rests on the assumptions that were falsified."
_MORE = "For more, add --details, or print summary(details=True)."


@dataclass
class Section:
    """A heading, the answer that goes on its line, the sentences under it, and those kept for the long form."""

    title: str
    answer: str = ""
    lines: Sequence[str] = ()
    details: Sequence[str] = ()

    def sentences(self, details: bool = True) -> list[str]:
        return [
            *filter(None, self.lines),
            *(line for line in self.details if details and line and line not in self.lines),
        ]

    def text(self, details: bool) -> str:
        heading = f"{self.title}: {self.answer}" if self.answer else self.title
        return paragraphs(heading, *indented(*self.sentences(details)), hanging="  ")


def sections(analysis: Findings, *, tables: bool = True) -> dict[str, Section]:
    """Return the answer in words, by topic. Without `tables`, the lists of strata and of quantiles are left out."""
    found = {
        "design": _design(analysis),
        "strength": _strength(analysis),
        "verdict": _verdict(analysis),
        "complier": _complier(analysis),
        "effect": _effect(analysis, tables),
        "distribution": _distribution(analysis, tables),
        "overturn": _overturn(analysis),
    }
    return {name: section for name, section in found.items() if section.answer or section.sentences()}


def people(table: Table | Description) -> str:
    """Say how many people there are, and how they were sampled."""
    parts = ["a known distribution" if table.exact else f"{table.n:,} people"]
    if isinstance(table, Table):
        parts[0] += f" with an outcome and {table.lost:,} without" * (
            table.attrition is not None and not table.exact
        )
        parts[0] += " in two samples" * (table.outcome_sample is not None)
        parts += [
            f"{how} by {one.name}"
            for how, one in (("weighted", table.weights), ("clustered", table.clusters))
            if one
        ]
    return ", ".join(parts)


def _design(analysis: Findings) -> Section:
    table, assumptions = analysis.table, analysis.assumptions
    said = about_instrument(assumptions, table) + about_design(assumptions, table)
    if analysis.bounds is not None:
        said = [*about_confounder(assumptions), as_variance(assumptions, table), *said]
    details = [yardsticks(analysis.sensitivity) if analysis.sensitivity else ""]
    if isinstance(table, Description):
        said += [served_as_influence(assumptions), adjusted_for(table), about_sampling(table)]
        details += [about_fitting(table), about_overlap(table)]
    said = [" ".join(filter(None, ["Assumed:", *said, *empty_cells(table)])), details.pop(0), *caveats(table)]
    details += [
        "No rows were left out." * (not table.exact and not any(table.left_out.values())),
        f"Source: {table.source}." * bool(table.source),
    ]
    return Section(
        "Design",
        f"the effect of {table.treatment.name} on {table.outcome.name}, in {people(table)}",
        said,
        details,
    )


def _strength(analysis: Findings) -> Section:
    effect, balance = analysis.complier, analysis.balance
    if len(analysis.table.instrument) == 1:
        return Section("")
    answer = (
        link(analysis.strength)
        if analysis.strength
        else complier.first_stage(effect).removeprefix("First stage: ")
        if effect
        else ""
    )
    return Section("Strength", answer, [complier.imbalance(balance)] if balance else [])


def _verdict(analysis: Findings) -> Section:
    test, effect, balance = analysis.falsification, analysis.complier, analysis.balance
    checks = [complier.placebos(balance) if balance else "", complier.disagreement(effect) if effect else ""]
    details = [complier.agreement(effect) if effect else ""]
    failed = len(balance.failed_placebos) if balance else 0
    doubt = (", but a placebo fails" if failed == 1 else f", but {failed} placebos fail") * (failed > 0)
    if test is None:
        return Section(
            "Verdict",
            f"not tested{doubt}",
            [
                "With a continuous variable, only no_defiers gives a test here."
                * bool(len(analysis.table.instrument)),
                *checks,
            ],
            details,
        )
    p_value = "" if test.table.exact else f" ({p_text(test.p_value)})"
    details = [
        *(need(least) for least in (analysis.least_influence, analysis.common_entropy) if least),
        *details,
    ]
    return Section(
        "Verdict",
        f"falsified{p_value}" if test.falsified else f"not falsified{p_value}{doubt}",
        [meaning(test), *checks],
        details,
    )


def _instrument_fails(analysis: Findings) -> bool:
    """Whether the data reject the instrument, and not only the limit on confounding."""
    own = analysis.falsification
    unlimited = own if analysis.unlimited is None else analysis.unlimited.falsification
    by_order = (
        own is not None
        and own.falsified
        and own.monotonicity is not None
        and own.monotonicity.p_value <= own.alpha
    )
    return by_order or (unlimited is not None and unlimited.falsified)


def _complier(analysis: Findings) -> Section:
    effect, assumptions = analysis.complier, analysis.assumptions
    if effect is None:
        return Section("Complier effect", "none" * bool(analysis.no_complier), [analysis.no_complier or ""])
    more = ["that everyone is moved the same way"] * (not assumptions.no_defiers) + ["no leak"] * bool(
        assumptions.leakage
    )
    more += ["that the instrument is as good as random"] * (not assumptions.exchangeable)
    more += ["that outcomes are missing at random"] * (assumptions.attrition is not None)
    definition = " ".join(
        filter(
            None,
            [
                complier.definition(effect),
                complier.average(effect),
                f"It assumes {', and '.join(more)}." * bool(more),
            ],
        )
    )
    # A table of two arms has nothing that two-stage least squares would add.
    customary, alone = (
        complier.customary(effect),
        isinstance(effect.table, Table) and effect.rank == 1 and effect.table.strata is None,
    )
    return Section(
        "Complier effect",
        complier.headline(effect).removeprefix("Complier effect: "),
        [
            _UNRELIABLE * _instrument_fails(analysis),
            definition,
            complier.under_limit(effect),
            customary * (not alone),
            complier.method(effect) * (effect.nested or effect.leniency),
        ],
        [complier.first_stage(effect), customary, complier.method(effect), complier.who(effect)],
    )


def lead(found: Bounds) -> str:
    """Print the range to report: the confidence interval, or for a known distribution the bounds."""
    pair = found.outer if found.table.exact else found.interval
    return "no model fits" if pair is None else span(pair)


def _effect(analysis: Findings, tables: bool) -> Section:
    found, table = analysis.bounds, analysis.table
    if found is None:
        return Section("Effect for everyone", "not bounded", [_why_unbounded(table)])
    doubted = not found.assumptions.exchangeable and len(table.instrument) > 1
    unlimited = ""
    if analysis.unlimited is not None:
        unlimited = (
            f"With no limit on confounding{', even of the instrument' * doubted}: {lead(analysis.unlimited)}."
        )
    worst = analysis.worst_case
    lost = (
        ""
        if worst is None
        else f"If those whose {table.outcome.name} is missing could have had any: {lead(worst)}."
    )
    title, definition = found.estimand.name.capitalize(), f"This is {words(found.estimand)}."
    if (found.outer if table.exact else found.interval) is None:
        return Section(
            title,
            "no bounds, since no model that meets the assumptions fits the data",
            [definition, lost, unlimited],
        )
    parts = stratum_lines(found) * tables
    if found.unbounded:
        return Section(title, lead(found), [definition, UNBOUNDED[found.unbounded], *parts])
    kind = "proven bounds" if table.exact else f"{level(found.alpha)} confidence interval"
    falsified = analysis.falsification is not None and analysis.falsification.falsified
    asked, others = (parts, []) if isinstance(table, Description) else ([], parts)
    return Section(
        title,
        f"{lead(found)} ({kind})",
        [
            _UNRELIABLE * falsified,
            definition,
            without_instrument(found),
            lost,
            unlimited,
            STOPPED * found.stopped_early,
            *asked,
        ],
        [*ranges(found)[1 - table.exact :], *others],
    )


def _why_unbounded(table: Table | Description) -> str:
    x, y = table.treatment, table.outcome
    if not len(table.instrument):
        return f"Bounds need the instrument's arms, and {table.instrument.name} makes too many."
    if not len(x):
        return (
            f"Bounds compare two levels of the treatment, and {x.name} is continuous. "
            "Cutting it with bins adds an assumption."
        )
    if len(x) > 2:
        return (
            f"Bounds compare two levels of the treatment, and {x.name} has "
            f"{len(x)}. Name them as treated and control."
        )
    return (
        f"Say what to measure of {y.name}: its mean, with the estimand mean_difference, "
        "or a chance, with bins or an event."
    )


def _distribution(analysis: Findings, tables: bool) -> Section:
    found = analysis.potential_outcomes
    lines = [] if found is None else distribution_lines(found)
    return Section(f"Distribution of {analysis.table.outcome.name}", "", lines if tables else lines[-2:])


def _overturn(analysis: Findings) -> Section:
    effect, found = analysis.complier, analysis.sensitivity
    lines: list[str] = []
    details: list[str] = []
    if effect is not None and not _instrument_fails(analysis) and (tipping := complier.overturning(effect)):
        first, *details = (f"The complier effect: {said[0].lower()}{said[1:]}" for said in tipping)
        lines = [first]
    if (
        found is not None
        and found.threshold is not None
        and not (_instrument_fails(analysis) and found.breakdown is None)
    ):
        stated = found.assumptions.most_entropy < math.inf or found.least_influence is None
        lines += [
            *by_influence(found, as_given=False),
            multiples(found, 3),
            by_entropy(found, as_given=False) * stated,
        ]
        lines.append(by_attrition(found))
        leaks = by_leakage(found)
        lines += leaks * bool(found.assumptions.leakage)
        details += [by_entropy(found, as_given=False) * (not stated), *leaks]
    return Section("What would overturn it", "", lines, details)


@words.register
def _analysis(analysis: Findings, details: bool = False) -> str:
    texts = [section.text(details) for section in sections(analysis).values()]
    return "\n\n".join(texts + [_MORE] * (not details))
