"""From what a user assumes to the class of models that the solvers take."""

import math
from dataclasses import replace
from itertools import pairwise

from ivbits.core.assumptions import Assumptions, Influence
from ivbits.core.description import Description
from ivbits.core.estimand import Estimand
from ivbits.core.table import Table
from ivbits.core.variable import Variable
from ivbits.errors import InputError, Parameter
from ivbits.tables.model.assumptions import (
    Confounded,
    EntropyLimit,
    Exchangeable,
    InfluenceLimit,
    Leak,
    ModelClass,
    MonotoneResponse,
    NoDefiers,
)


def model_class(assumptions: Assumptions, table: Table) -> ModelClass:
    """Return the models that the assumptions allow, refusing assumptions that make no sense for this table."""
    alone, two_samples = len(table.instrument) == 1, table.outcome_sample is not None
    if assumptions.like:
        raise InputError(
            Parameter("like"),
            " needs a study that is adjusted for that covariate. Make one with ",
            Parameter("adjust"),
            ".",
        )
    for name in ("leakage", "no_defiers"):
        if alone and getattr(assumptions, name):
            raise InputError(
                Parameter(name), f" is about an instrument, but {table.instrument.name!r} has one level."
            )
    if two_samples and (assumptions.leakage or assumptions.influence or not assumptions.exchangeable):
        named = next(
            (Parameter(name) for name in ("leakage", "influence") if getattr(assumptions, name)),
            Parameter("exchangeable", False),
        )
        raise InputError(named, " cannot be combined with two samples, which need not share their P(z).")
    bits = math.inf if assumptions.confounding is None else assumptions.confounding
    return ModelClass(
        # With one arm the two are the same, and the confounded one is the smaller program.
        Exchangeable() if assumptions.exchangeable and (not alone or two_samples) else Confounded(),
        _no_defiers(table) if assumptions.no_defiers else NoDefiers(),
        Leak(assumptions.leakage),
        EntropyLimit(bits, assumptions.states, assumptions.weights),
        influence_limit(assumptions.parts),
        monotone_response(assumptions, table),
    )


def under_attrition(table: Table, attrition: float | None) -> Table:
    """Return the table with its lost people kept in, or left out if `attrition` is None."""
    if attrition is not None:
        check_lost(table, placed=table.with_lost is not None)
    attrition = attrition if table.lost else None
    return table if attrition == table.attrition else replace(table, attrition=attrition)


def check_lost(table: Table | Description, *, placed: bool) -> None:
    """Refuse attrition where the design or the rows leave no way to keep missing outcomes in."""
    if table.outcome_sample is not None or (table.outcome_rate and table.lost):
        design = "two samples" if table.outcome_rate is None else "a sample that was drawn on the outcome"
        raise InputError(Parameter("attrition"), f" cannot be used with {design}.")
    if table.lost and not placed:
        raise InputError(
            Parameter("attrition"),
            f" cannot place all {table.lost:,} people whose {table.outcome.name} is "
            "missing. Each needs a usable weight, and "
            "an arm, a treatment and a stratum that someone with an outcome has too, outside any cell that is "
            "empty by design. Use fewer strata, or merge rare levels.",
        )


def influence_limit(influence: Influence) -> InfluenceLimit:
    """Return the limit, with inf for each part that was left out."""
    return InfluenceLimit(**{part: bits for part, bits in influence.to_dict().items() if bits is not None})


def _no_defiers(table: Table) -> NoDefiers:
    treatment = table.treatment
    if len(treatment) > 2 and not treatment.rises:
        raise InputError(
            Parameter("no_defiers"),
            f" needs the treatments in order, and those of {treatment.name!r} have none: {treatment.listing()}. "
            "List them from least to most with ",
            Parameter("levels"),
            ".",
        )
    if table.has_declared_direction:
        return NoDefiers(tuple(pairwise(range(len(table.instrument)))))
    return NoDefiers(any_order=True)


def monotone_response(assumptions: Assumptions, table: Table | Description) -> MonotoneResponse:
    """Return the treatments in the order along which the outcome never falls."""
    if assumptions.response is None:
        return MonotoneResponse()
    treatments, outcomes = _rising(table.treatment), _rising(table.outcome)
    return MonotoneResponse(treatments if assumptions.response == "helps" else treatments[::-1], outcomes)


def _rising(variable: Variable) -> tuple[int, ...]:
    if not len(variable):  # Of a continuous outcome, only two values are ever compared.
        return 0, 1
    if (order := variable.order) is None:
        raise InputError(
            Parameter("response"),
            f" needs the levels of {variable.name!r} in order, and they have none: {variable.listing()}. "
            "List them from least to most with ",
            Parameter("levels"),
            ".",
        )
    return order


def check_direction(assumptions: Assumptions, estimand: Estimand) -> None:
    """Ask which way is meant, if the question runs against the order that `response` follows."""
    if assumptions.response is None:
        return
    treatment, outcome = estimand.treatment, estimand.outcome
    treatments, outcomes = _rising(treatment), _rising(outcome)
    if estimand.compares and treatments.index(estimand.treated) < treatments.index(estimand.control):
        variable, order, named = treatment, treatments, "the treated level comes before the control"
    elif estimand.events and outcomes[0] in estimand.events and outcomes[-1] not in estimand.events:
        variable, order, named = outcome, outcomes, "the event is at the low end"
    else:
        return
    raise InputError(
        "Which way is meant? ",
        Parameter("response", assumptions.response),
        f" takes {variable.name!r} to rise from {variable.levels[order[0]]!r} to {variable.levels[order[-1]]!r}, "
        f"but {named}. Turn the question round, or list the levels in the other order with ",
        Parameter("levels"),
        ".",
    )
