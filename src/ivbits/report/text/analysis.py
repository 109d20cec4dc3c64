"""The results of `analyze`: the findings and the verdicts on one screen, and then the details."""

from typing import cast

from ivbits.core.public import words
from ivbits.report.text import checks, complier, effect, extrapolation, pleiotropy, ratio, sensitivity, trial
from ivbits.report.text.assumptions import fine_print, statement
from ivbits.report.text.data import Data, account, caveats, instrument_name, p_note, people, rows_left_out
from ivbits.report.text.estimand import question
from ivbits.report.text.findings import FALSIFIED, instrument_fails, rows, table_of_findings
from ivbits.report.text.layout import Block, Blocks, joined, paragraphs
from ivbits.report.text.verdict import STOPPED, meaning, need
from ivbits.results.analysis import Findings
from ivbits.results.complier import ComplierEffect

_SCREEN = 24  # Lines.
_MORE = "For more, add --details, or print summary(details=True)."

TITLES = {
    "findings": "Findings",
    "verdict": "Verdicts",
    "asked": "Subgroups and distribution",
    "complier": "The complier average causal effect (LATE, CACE)",
    "effect": "The bounds",
    "extrapolation": "From compliers to everyone",
    "overturn": "What would overturn it",
    "design": "Design and assumptions",
}


def subject(found: Findings) -> str:
    """Say what is estimated, and from what."""
    data = found.table
    asked = found.bounds.estimand if found.bounds else cast(ComplierEffect, found.complier).units
    instrument = instrument_name(data)
    if found.complier and found.complier.intention_to_treat:
        instrument += " ({1} against {0})".format(*data.instrument.levels)
    return joined(
        f"T{question(asked)[1:]}, in {people(data)}. Instrument: {instrument}.", account(data).design
    )


def verdict(found: Findings) -> str:
    """Give the verdict in a few words, which hide no failed placebo."""
    test, failed = found.falsification, len(found.balance.failed_placebos) if found.balance else 0
    doubt = (", but a placebo fails" if failed == 1 else f", but {failed} placebos fail") * bool(failed)
    if found.complier and found.complier.disagree:
        doubt += f"{' and' if doubt else ', but'} the instruments disagree"
    if test is None:
        return f"Verdict: not tested{doubt}."
    p_value = p_note(test.table, test.p_value)
    return f"Verdict: falsified{p_value}." if test.falsified else f"Verdict: not falsified{p_value}{doubt}."


def _why_no_bounds(data: Data) -> str:
    z, x, y = data.instrument, data.treatment, data.outcome
    if not len(z):
        return f"Bounds need the instrument's arms, and {z.name} makes too many."
    if not len(x):
        return f"Bounds compare two treatments, and {x.name} is continuous. Cutting it with bins adds an assumption."
    if len(x) > 2:
        return f"Name two of the {len(x)} levels of {x.name} as treated and control."
    return f"Say what to measure of {y.name}: its mean, with the estimand mean_difference, or a chance, with bins."


def _verdicts(found: Findings) -> Blocks:
    """Return what no reader may miss. It is printed even if it overruns the screen."""
    test, local, bounds, tipping = found.falsification, found.complier, found.bounds, found.sensitivity
    untested = (
        "With a continuous variable, only no_defiers gives a test." if len(found.table.instrument) else ""
    )
    marked = any(row.overturned == FALSIFIED for row in rows(found))
    said = [
        joined(
            verdict(found),
            f"Do not rely on a row marked {FALSIFIED}." if marked else "",
            meaning(test) if test else untested,
        ),
        checks.placebos(found.balance),
    ]
    if local:
        said += (
            pleiotropy.sign(local) * pleiotropy.leads(local),
            complier.doubts(local),
            trial.kaplan_meier(local),
        )
        if bounds and (asked := question(local.units)) != question(bounds.estimand):
            said.append(f"The LATE is {asked}.")
        elif found.complier_ratio or (bounds and bounds.estimand.is_ratio):
            said.append("The LATE is a difference, and not a ratio.")
    if found.no_complier:
        said.append(f"No complier effect. {found.no_complier}")
    if bounds:
        said += (
            effect.why_unbounded(bounds),
            effect.without_instrument(bounds),
            STOPPED if bounds.stopped_early else "",
        )
    else:
        said.append(f"The effect on everyone (ATE) is not bounded. {_why_no_bounds(found.table)}")
    if tipping and not instrument_fails(found):
        said.append(sensitivity.coin_flip(tipping))
    if found.strength:
        said.append(f"Strength: {checks.link(found.strength)}")
    elif local:
        said.append(complier.first_stage(local))
    return [*said, *caveats(found.table, arms=bool(bounds))]


def _asides(found: Findings) -> list[str]:
    """Return what is worth any room that the screen has left, the most useful first."""
    local, tipping = found.complier, found.sensitivity
    said = [ratio.basis(found.complier_ratio)] if found.complier_ratio else []
    said += [sensitivity.by_attrition(tipping), sensitivity.yardsticks(tipping)] if tipping else []
    if local:
        # With two arms and nothing to adjust for, two-stage least squares is the estimate itself.
        differs = account(found.table).covariates or local.rank > 1
        said += (
            complier.linear_model(local) * bool(differs),
            trial.arms(local),
            trial.confounded(local),
            complier.average(local),
        )
    return [
        *said,
        "Overturned by: the confounding or leak that could cost the interval its sign.",
        checks.imbalance(found.balance),
    ]


def sections(found: Findings) -> dict[str, Blocks]:
    """Return the whole answer, under the keys of `TITLES`. The terminal and the report both follow it."""
    data, local, bounds, tipping = found.table, found.complier, found.bounds, found.sensitivity
    fails = instrument_fails(found)
    overturn = complier.overturning(local) if local and not fails else []
    asked: list[Block] = [*complier.in_subgroups(local)] if local else []
    if bounds:
        asked.append(effect.strata(bounds))
    if found.potential_outcomes:
        asked += effect.distribution(found.potential_outcomes)
    if tipping and (tipping.breakdown is not None or not fails):
        overturn += *sensitivity.breakdowns(tipping), sensitivity.yardsticks(tipping)
    warned = "Do not rely on this: it rests on assumptions that were falsified." * fails
    ratios = ratio.about(found.complier_ratio) if found.complier_ratio else []
    every: dict[str, Blocks] = {
        "findings": table_of_findings(found),
        "verdict": _verdicts(found),
        "asked": asked,
        "complier": [warned, *complier.about_compliers(local), *ratios] if local else [],
        "effect": effect.about_bounds(bounds) if bounds else [],
        "extrapolation": [warned, *extrapolation.about(found.extrapolation)]
        if found.extrapolation
        else [f"No extrapolation. {found.no_extrapolation}" * bool(found.no_extrapolation)],
        "overturn": [*overturn, need(found.least_influence), need(found.common_entropy)],
        "design": [
            fine_print(found.assumptions, data)[0]
            if bounds
            else (local and pleiotropy.statement(local))
            or statement(found.assumptions.without_limits(), data),
            checks.imbalance(found.balance),
            *account(data).fitting,
            "No rows were left out." if not data.exact and (not rows_left_out(data)) else "",
            f"Source: {data.source}." if data.source else "",
        ],
    }
    return {name: blocks for name, blocks in every.items() if any(blocks)}


@words.register
def _analysis(found: Findings, details: bool = False) -> str:
    texts = {name: paragraphs(*blocks) for name, blocks in sections(found).items()}
    screen = "\n\n".join([paragraphs(subject(found)), texts.pop("findings"), texts.pop("verdict")])
    if details:
        return "\n\n".join(
            [screen, *(f"{TITLES[name]}\n{'-' * len(TITLES[name])}\n{texts[name]}" for name in texts)]
        )
    if not _fits(screen, _MORE):
        screen = screen.replace("\n\n", "\n")
    for aside in map(paragraphs, _asides(found)):
        if _fits(screen, aside, _MORE):
            screen = joined(screen, aside, by="\n")
    return joined(f"{screen}\n{_MORE}", texts.get("asked", ""), by="\n\n")


def _fits(*texts: str) -> bool:
    return joined(*texts, by="\n").count("\n") < _SCREEN
