"""Every question about one table, answered together."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from inspect import signature
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from ivbits.api.balance import balance
from ivbits.api.bounds import bounds_of
from ivbits.api.classical import classical_of, classical_of_study
from ivbits.api.complier_effect import complier_effect
from ivbits.api.potential_outcomes import QUARTILES, potential_outcomes_of
from ivbits.api.strength import strength
from ivbits.core.arrays import Pair
from ivbits.core.assumptions import Assumed, Assumptions
from ivbits.core.estimand import Asked, Estimand, EstimandName
from ivbits.core.table import Table
from ivbits.core.variable import Level
from ivbits.errors import InputError
from ivbits.results.analysis import Analysis
from ivbits.results.result import plain
from ivbits.results.sensitivity import Sensitivity
from ivbits.studies.study import Study
from ivbits.tables.budget import Budget
from ivbits.tables.comparisons import contrast_of
from ivbits.tables.curves import Curves, with_curves
from ivbits.tables.problem import Problem
from ivbits.tables.regions.region import Region
from ivbits.tables.tipping import remember, tipping_points

if TYPE_CHECKING:
    from ivbits.studies.problem import StudyProblem

_FARTHEST_MARK = 16  # Bits. A larger limit is as good as none, and would flatten the plot.
_POINTS = 11
_OF_COMPLIERS = {"alpha", "like", "times", "treated", "control", "event"}


def analyze(
    table: Table | Study,
    confounding: float | None = None,
    *,
    estimand: EstimandName = "risk_difference",
    treated: Level | None = None,
    control: Level | None = None,
    event: Level | Sequence[Level] | None = None,
    outcome_range: Pair | None = None,
    threshold: float | None = None,
    yardsticks: Mapping[str, float] | None = None,
    distribution: bool = False,
    alpha: float = 0.05,
    region: Region = "profile",
    budget: float = 1.0,
    progress: bool = False,
    **assumed: Unpack[Assumed],
) -> Analysis:
    """Test the assumptions, estimate the complier effect, bound the effect for everyone, and say what overturns each.

    Args:
        table: The data: a table, or a study from `adjust`. A study whose treatment or outcome has no plain contrast,
            such as a continuous one, gets the parts that need none.
        threshold, yardsticks: As in `sensitivity`.
        distribution: Also bound the outcome's distribution function and quartiles under the treated and the
            control level.
        confounding, estimand, treated, control, event, outcome_range, alpha, region, budget, progress, **assumed: As
            in `bounds`.

    Returns:
        Every answer, from one set of proofs. Print it, or write a report with `to_html`.

    >>> import ivbits
    >>> analysis = ivbits.analyze(ivbits.example("lipid"))
    >>> analysis.falsification.falsified, analysis.bounds.interval[0] > 0
    (False, True)
    """
    asked = Asked(
        estimand=estimand, treated=treated, control=control, event=event, outcome_range=outcome_range
    )
    given = {"confounding": confounding, "alpha": alpha, "region": region, "budget": budget, **asked}
    given |= {"threshold": threshold, "yardsticks": yardsticks, "distribution": distribution}
    defaults = signature(analyze).parameters
    options = {
        name: value for name, value in given.items() if plain(value) != defaults[name].default
    } | assumed
    if isinstance(table, Study) and not len(table.description.instrument) and options.keys() <= _OF_COMPLIERS:
        found = Analysis(None, None, None, None, None, None, options)  # Too many arms for bounds.
    elif isinstance(table, Study):
        from ivbits.studies.problem import StudyProblem

        posed = StudyProblem(table, confounding, assumed, alpha, region, budget)
        found = _of_study(posed, table, asked, options)
    else:
        with Problem(
            table, Assumptions(confounding, **assumed), alpha, region, Budget(budget, progress)
        ) as problem:
            found = _of_table(problem, Estimand.of(table, **asked), options)
    return _with_compliers(found, table, options)


def _compared(estimand: Estimand) -> list[Level]:
    places = (estimand.control, estimand.treated) if estimand.compares else (estimand.treated,)
    return [estimand.treatment.levels[at] for at in places]


def _of_table(problem: Problem, estimand: Estimand, options: dict[str, Any]) -> Analysis:
    tipping = tipping_points(problem, estimand, options.get("threshold"), options.get("yardsticks"))
    found, assumptions = bounds_of(problem, estimand), problem.assumptions
    return Analysis(
        falsification=found.falsification,
        bounds=found,
        sensitivity=tipping,
        strength=None if problem.table.rate_varies else strength(problem.table, alpha=problem.alpha),
        classical=None,
        potential_outcomes=potential_outcomes_of(problem, _compared(estimand))
        if "distribution" in options
        else None,
        options=options,
        unlimited=bounds_of(problem.assuming(assumptions.without_limits()), estimand)
        if assumptions.limited
        else None,
        worst_case=bounds_of(problem.assuming(replace(assumptions, attrition=True)), estimand)
        if problem.table.with_lost is not None and assumptions.attrition != 1
        else None,
    )


def _of_study(problem: "StudyProblem", study: Study, asked: Asked, options: dict[str, Any]) -> Analysis:
    from ivbits.studies import answers, distribution, tipping

    described = study.description
    several = any(
        variable.cuts is None and len(variable) != 2 for variable in (described.treatment, described.outcome)
    )
    if (
        several
        and described.instruments
        and not options.keys() & {*asked, "threshold", "distribution", "confounding", "influence"}
    ):
        testable = len(described.treatment) > 0 and len(described.instrument) > 0
        tested = answers.falsification(problem, None, problem.limit.lifted()) if testable else None
        tested = answers.falsification(problem) if problem.assumptions.no_defiers else tested
        return Analysis(tested, None, None, None, None, None, options)
    estimand = Estimand.of(described, **asked)
    found = answers.bounds_of(problem, estimand)
    along = partial(
        tipping.sensitivity_of,
        problem,
        estimand,
        options.get("threshold"),
        yardsticks=options.get("yardsticks"),
    )
    return Analysis(
        falsification=found.falsification,
        bounds=found,
        sensitivity=along(),
        strength=None,
        classical=None,
        potential_outcomes=distribution.potential_outcomes_of(problem, _compared(estimand), QUARTILES)
        if "distribution" in options
        else None,
        options=options,
        unlimited=answers.bounds_of(problem, estimand, problem.limit.lifted()) if problem.limit else None,
        worst_case=answers.bounds_of(problem.but(attrition=True), estimand)
        if problem.allows_attrition(estimand) and problem.assumptions.attrition != 1
        else None,
        _resume=lambda analysis: replace(
            analysis,
            sensitivity=along(Curves(_POINTS, 0, 0, contour=True)),
            classical=classical_of_study(problem.but(response=None), estimand),
        ),
    )


def _with_compliers(found: Analysis, table: Table | Study, options: dict[str, Any]) -> Analysis:
    """Add the complier effect and the checks of balance, where there is an instrument."""
    described = table if isinstance(table, Table) else table.description
    if len(described.instrument) == 1:
        return found
    asked: dict[str, Any] = {
        "alpha": options.get("alpha", 0.05),
        **{
            name: options[name]
            for name in ("treated", "control", "event")
            if name in options and not found.bounds
        },
        **({} if found.bounds is None else contrast_of(found.bounds.estimand)),
    }
    if options.get("like") and not options.get("exchangeable", getattr(described, "randomized", False)):
        asked |= {name: options[name] for name in ("like", "times") if options.get(name) is not None}
    if isinstance(table, Study) or table.strata is not None:
        with suppress(
            InputError
        ):  # The covariates leave the instrument no variation, as the complier effect says.
            found = replace(found, balance=balance(table, alpha=asked["alpha"]))
    try:
        return replace(found, complier=complier_effect(table, **asked))
    except InputError as error:
        if found.bounds is None:
            raise
        return replace(found, no_complier=str(error))


def add_curves(analysis: Analysis, progress: bool) -> Analysis:
    """Return the analysis of a table with the curves and the classical bounds."""
    found, tipping, table = analysis.bounds, analysis.sensitivity, analysis.table
    if found is None or tipping is None or not isinstance(table, Table) or found.region == "scores":
        return analysis
    budget = Budget(analysis.options.get("budget", 1.0), progress)
    with Problem(table, found.assumptions, found.alpha, found.region, budget) as problem:
        remember(problem, found, tipping)
        curves = Curves(_POINTS, _where_to_look(tipping), _POINTS, contour=True)
        classical = classical_of(
            Problem(table, Assumptions(attrition=table.attrition), found.alpha, found.region, budget),
            found.estimand,
        )
        return replace(analysis, sensitivity=with_curves(problem, tipping, curves), classical=classical)


def _where_to_look(found: Sensitivity) -> list[float]:
    """Choose limits on confounding that span every mark, closest together where the bounds first open."""
    least = found.least_confounding
    assert least is not None
    start = least.upper if least.upper < least.lower + 0.05 else least.lower
    start = 0.0 if start == math.inf else start
    assumed = found.assumptions.most_entropy
    breakdowns = [part.bits for part in (found.by_confounding, found.by_confounding_as_given) if part]
    marks = [bits for bits in (start, assumed, *breakdowns) if bits < _FARTHEST_MARK]
    near = [bits for bits in found.yardsticks.values() if bits < 2 + start]
    end = max(
        1.0 if assumed >= _FARTHEST_MARK else 0.05, *(1.3 * bits for bits in marks), *(1.05 * b for b in near)
    )
    rising = start + (end - start) * np.linspace(0, 1, 15) ** 2
    return [*np.linspace(0, start, 6), *rising, *[assumed] * (assumed < _FARTHEST_MARK)]
