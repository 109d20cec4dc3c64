"""The treated level, the control and the event. Each has a default only where no reader could disagree."""

from collections.abc import Iterable, Sequence

from ivbits.core.arrays import Floats
from ivbits.core.description import Description
from ivbits.core.table import Table
from ivbits.core.variable import Level, Variable
from ivbits.errors import InputError, Parameter

_MOST_LISTED = 12


def contrast(
    table: Table | Description, treated: Level | None, control: Level | None, *, compares: bool = True
) -> tuple[int, int]:
    """Return the positions of the treated level and the control, which is arbitrary unless it `compares`."""
    treatment = table.treatment
    if not len(treatment):
        raise InputError(
            f"This compares two levels of the treatment, but {treatment.name!r} is continuous. Cut it with ",
            Parameter("bins"),
            ", or ask for the complier effect.",
        )
    treated_at, control_at = (None if one is None else treatment.position(one) for one in (treated, control))
    paired = len(treatment) == 2 or treatment.cuts is not None or treatment.posed
    known = treatment.baseline if control_at is None else control_at
    if treated_at is None and paired and known is not None:
        treated_at = 0 if known == 1 else 1
    first_is_control = paired or not compares or (treatment.ordered and treated_at != 0)
    if control_at is None and treated_at is not None and first_is_control:
        control_at = 1 if treated_at == 0 else 0
    if treated_at is None or control_at is None:
        raise _which_levels(table, treated_at, control_at, both=compares and not paired)
    if compares and treated_at == control_at:
        same = f" are the same level, {treatment.phrase(treated_at)}."
        raise InputError(Parameter("treated"), " and ", Parameter("control"), same)
    return treated_at, control_at


def events(
    table: Table | Description, event: Level | Sequence[Level] | None, mean: str = "mean_difference"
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
    if event is None:
        if outcome.cuts is not None:
            return tuple(range(len(outcome) // 2, len(outcome)))
        if outcome.baseline is None:
            raise _which_event(table, mean)
        return (1 - outcome.baseline,)
    named = event if isinstance(event, Iterable) and not isinstance(event, str) else [event]
    chosen = tuple(sorted({outcome.position(level) for level in named}))
    if not 0 < len(chosen) < len(outcome):
        raise InputError(
            Parameter("event"),
            f" must name some of the levels of {outcome.name!r}, but not all: {outcome.listing()}.",
        )
    unclear = outcome.numbers not in (None, (0, 1)) and outcome.codes is None and not outcome.ordered
    if table.outcome_rate is not None and unclear and chosen != (outcome.rated_level(),):
        raise InputError(
            Parameter("outcome_rate"),
            f" was taken as the share with {outcome.phrase(outcome.rated_level())}, which is not the ",
            Parameter("event"),
            ". Say which are the cases by listing them last, as in ",
            Parameter("levels", {outcome.name: [outcome.levels[1 - chosen[0]], outcome.levels[chosen[0]]]}),
            ".",
        )
    return chosen


def _which_levels(
    table: Table | Description, treated: int | None, control: int | None, *, both: bool
) -> InputError:
    treatment = table.treatment
    wanted: list[str | Parameter] = [] if treated is not None else [Parameter("treated")]
    if both and control is None:
        wanted += [*[" and "] * len(wanted), Parameter("control")]
    question = "Which level is the control?" if treated is not None else "Which level is the treated one?"
    listed = _counted(table, treatment, table.cells.sum(axis=(0, 1, 3)))
    return InputError(f"{question} The treatment {listed}. Say so with ", *wanted, *_bins(treatment), ".")


def _which_event(table: Table | Description, mean: str) -> InputError:
    outcome, second = table.outcome, table.outcome_sample
    rows = table.cells.sum(axis=(0, 1, 2)) if second is None else second.sum(axis=0)
    other_ways = _bins(outcome)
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


def _counted(table: Table | Description, variable: Variable, rows: Floats) -> str:
    sizes = [
        f"{one / rows.sum():.1%}" if table.exact else f"{one:,.0f} row{'s' * (round(one) != 1)}"
        for one in rows
    ]
    listed = [f"{level!r} ({size})" for level, size in zip(variable.levels, sizes, strict=True)]
    more = f", and {len(listed) - _MOST_LISTED} more" * (len(listed) > _MOST_LISTED)
    return f"{variable.name!r} has {', '.join(listed[:_MOST_LISTED])}{more}"
