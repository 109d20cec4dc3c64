"""What is asked, in words."""

import math

from ivbits.core.estimand import Estimand
from ivbits.core.public import words
from ivbits.report.text.layout import joined
from ivbits.results.complier import Units

_TERMS = {"ATE": "the average treatment effect", "ATT": "the average treatment effect on the treated"}


def term(estimand: Estimand) -> str:
    """Return the field's short name for the estimand, if it has one."""
    return "ATT" if estimand.on_treated else ("ATE" if estimand.kind.endswith("difference") else "")


def short_name(estimand: Estimand) -> str:
    """Name the estimand, as on an axis."""
    return estimand.name.capitalize() + (f" ({term(estimand)})" if term(estimand) else "")


def measure(asked: Estimand | Units) -> str:
    """Say what is measured under each treatment, such as "the chance of died = 1"."""
    outcome, events = asked.outcome, asked.events
    if not events:
        return f"the mean of {outcome.name}"
    if outcome.cuts is not None and events == tuple(range(events[0], len(outcome))):
        cut = str(outcome.levels[events[0]])[1:].split(", ")[0]  # As its label has it, which may be a date.
        return f"the chance of {outcome.name} {'>' if outcome.closed == 'right' else '≥'} {cut}"
    others = "".join(f" or {outcome.levels[event]}" for event in events[1:])
    return f"the chance of {outcome.phrase(events[0])}{others}{outcome.by and f' by {outcome.by}'}"


def question(asked: Estimand | Units) -> str:
    """Say which levels are compared and in what, since a sign means nothing without that."""
    x, treated, control = asked.treatment, asked.treated, asked.control
    if isinstance(asked, Estimand) and not asked.compares:
        return f"{measure(asked)} if everyone had {x.phrase(asked.treated)}"
    if treated is not None and control is not None:
        change = f"{x.phrase(treated)} against {x.levels[control]}"
    elif isinstance(asked, Units) and asked.per == "step":
        change = f"a step of {x.name} along {x.listing(4)}"
    else:
        change = f"a unit of {x.name}"
    return f"the effect of {change} on {measure(asked)}"


def outcome_range(estimand: Estimand) -> str:
    """State the range of a mean's outcome. Nothing in the data limits it under a treatment that was not taken."""
    if estimand.events or estimand.scale == math.inf:
        return ""
    return f"{estimand.outcome.name} to lie between {estimand.low.min():.10g} and {estimand.high.max():.10g}"


@words.register
def _estimand(estimand: Estimand) -> str:
    treated, control = map(estimand.treatment.phrase, (estimand.treated, estimand.control))
    what = measure(estimand).replace("the chance", "the odds", estimand.kind == "odds_ratio")
    if estimand.on_treated:
        said = f"among those with {treated} (treated), {what}, minus what it would be had they had {control} (control)"
    else:
        link = "divided by" if estimand.is_ratio else "minus"
        said = f"{what} if everyone had {treated} (treated)"
        said += f", {link} that if everyone had {control} (control)" if estimand.compares else ""
    return joined(said, outcome_range(estimand), by=", taking ")


def heading(estimand: Estimand) -> str:
    """Name and define the estimand."""
    short = term(estimand)
    return (
        f"{estimand.name.capitalize()}: {words(estimand)}.{short and f' This is {_TERMS[short]} ({short}).'}"
    )
