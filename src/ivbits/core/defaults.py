"""The treated level, the control and the event. Each has a default only where no reader could disagree."""

from collections.abc import Sequence

from ivbits.core.arrays import Floats
from ivbits.core.description import Description
from ivbits.core.table import Table
from ivbits.core.variable import Level, Variable
from ivbits.errors import InputError, Parameter

Described = Table | Description

_MOST_LISTED = 12


def discrete_treatment(table: Described) -> Variable:
    """Return the treatment, which must have levels."""
    if not len(table.treatment):
        raise InputError(
            f"This compares levels of the treatment, but {table.treatment.name!r} is continuous. Cut it with ",
            Parameter("bins"),
            ", or ask for the complier effect.",
        )
    return table.treatment


def contrast(
    table: Described, treated: Level | None, control: Level | None, *, compares: bool = True
) -> tuple[int, int]:
    """Return the positions of the treated level and the control, which is arbitrary unless it `compares`."""
    treatment = discrete_treatment(table)
    treated_at, control_at = (None if one is None else treatment.position(one) for one in (treated, control))
    paired = len(treatment) == 2 or treatment.cuts is not None or treatment.posed
    known = treatment.baseline if control_at is None else control_at
    if treated_at is None and paired and known is not None:
        treated_at = 0 if known == 1 else 1
    first_is_control = paired or not compares or (treatment.ordered and treated_at != 0)
    if control_at is None and treated_at is not None and first_is_control:
        control_at = 1 if treated_at == 0 else 0
    if treated_at is None or control_at is None:
        wanted = "control" if treated_at is not None else "treated"
        both = treated_at is None and control_at is None and compares and not paired
        raise InputError(
            f"Which level is the {wanted}{' one' * (treated_at is None)}? The treatment ",
            f"{_counted(table, treatment, table.cells.sum(axis=(0, 1, 3)))}. Say so with ",
            Parameter(wanted),
            *(" and ", Parameter("control")) * both,
            *_bins(treatment),
            ".",
        )
    if compares and treated_at == control_at:
        same = f" are the same level, {treatment.phrase(treated_at)}."
        raise InputError(Parameter("treated"), " and ", Parameter("control"), same)
    return treated_at, control_at


def events(
    table: Described, event: Level | Sequence[Level] | None, mean: str = "mean_difference"
) -> tuple[int, ...]:
    """Return the positions of the outcome levels that count as the event. `mean` is the estimand to offer instead."""
    outcome = table.outcome
    if not len(outcome):
        raise InputError(
            f"The outcome {outcome.name!r} is continuous. Do you mean its mean, or the chance of an event? Ask for ",
            Parameter("estimand", mean),
            ", or make an event by cutting it in two with ",
            Parameter("bins"),
            ".",
        )
    if event is None and outcome.event is not None:
        return (outcome.event,)
    if event is None:
        if outcome.cuts is not None:
            return tuple(range(len(outcome) // 2, len(outcome)))
        if outcome.baseline is None:
            raise _which_event(table, mean)
        return (1 - outcome.baseline,)
    chosen = outcome.positions(event)
    if not 0 < len(chosen) < len(outcome):
        raise InputError(
            Parameter("event"),
            f" must name some of the levels of {outcome.name!r}, but not all: {outcome.listing()}.",
        )
    cases_stated = outcome.ordered or outcome.event is not None
    if table.outcome_rate and not cases_stated and chosen != (outcome.rated_level(),):
        raise InputError(
            Parameter("outcome_rate"),
            f" was taken as the share with {outcome.phrase(outcome.rated_level())}, which is not this event. "
            "Name the cases where the rate is given, as with ",
            Parameter("event", outcome.levels[chosen[0]]),
            ".",
        )
    return chosen


def _which_event(table: Described, mean: str) -> InputError:
    outcome, second = table.outcome, table.outcome_sample
    rows = table.cells.sum(axis=(0, 1, 2)) if second is None else second.sum(axis=0)
    other_ways = [] if outcome.by else _bins(outcome)
    if other_ways:
        other_ways += [", or ask for ", Parameter("estimand", mean)]
    return InputError(
        f"Which level is the event? The outcome {_counted(table, outcome, rows)}. Name one or more with ",
        Parameter("event"),
        *other_ways,
        ".",
    )


def _bins(variable: Variable) -> list[str | Parameter]:
    numeric = len(variable) > 2 and variable.numbers is not None
    return [", or cut the column in two with ", Parameter("bins")] if numeric else []


def _counted(table: Described, variable: Variable, rows: Floats) -> str:
    listed = [
        f"{level!r} ({one / rows.sum():.1%})"
        if table.exact
        else f"{level!r} ({one:,.0f} row{'s' * (round(one) != 1)})"
        for level, one in zip(variable.levels, rows, strict=True)
    ]
    more = f", and {len(listed) - _MOST_LISTED} more" * (len(listed) > _MOST_LISTED)
    return f"{variable.name!r} has {', '.join(listed[:_MOST_LISTED])}{more}"
