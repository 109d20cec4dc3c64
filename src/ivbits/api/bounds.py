"""How large the causal effect can be."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack

from ivbits.core.arrays import Pair
from ivbits.core.assumptions import Assumed, Assumptions
from ivbits.core.estimand import Estimand, EstimandName
from ivbits.core.ranges import hull
from ivbits.core.table import Table
from ivbits.core.variable import Level
from ivbits.results.bounds import Bounds
from ivbits.results.falsification import Violation
from ivbits.studies.study import Study
from ivbits.tables.budget import INTERVAL, Budget
from ivbits.tables.comparisons import comparisons
from ivbits.tables.effects import solved
from ivbits.tables.fit import falsification, fit, witness_of
from ivbits.tables.model_class import check_direction
from ivbits.tables.problem import AS_GIVEN, Problem, theorem
from ivbits.tables.regions.region import Region
from ivbits.tables.strata import by_stratum


def bounds(
    table: Table | Study,
    confounding: float | None = None,
    *,
    estimand: EstimandName = "risk_difference",
    treated: Level | None = None,
    control: Level | None = None,
    event: Level | Sequence[Level] | None = None,
    outcome_range: Pair | None = None,
    alpha: float = 0.05,
    region: Region = "profile",
    budget: float = 1.0,
    progress: bool = False,
    **assumed: Unpack[Assumed],
) -> Bounds:
    """Bound a causal quantity over all models within the limits that reproduce the table.

    Args:
        table: The data, from `tabulate`, `example` or a constructor of `Table`; or a study from `adjust`.
        confounding: The most entropy, in bits, of the hidden confounder. With no limit on it or on `influence`,
            the bounds are Balke and Pearl's.
        estimand: "risk_difference", "risk_ratio", "odds_ratio", "effect_on_treated", "mean_difference" or
            "mean_effect_on_treated"; or "risk" or "mean" under the treated level.
        treated, control: Treatment levels, by label. Needed unless there are two, and one is plainly the control.
        event: An outcome level, or a list of them. Needed likewise; of bins, the default is the upper half.
        outcome_range: The least and the greatest possible outcome. A mean needs it in a table of bins, and in a
            study with no limit on influence.
        alpha: The error rate of the test and the confidence interval.
        region: Their method: "profile", "chi2", or "finite", which holds at every sample size.
        budget: A multiple of the default work. More can narrow the answer; less is still sound.
        progress: Show the progress on standard error.
        **assumed: `influence`, `prevalence`, `marginal`, `states`, `leakage`, `exchangeable`, `no_defiers`,
            `response` and `attrition`, and for a study `like` and `times`, as `Assumptions` describes them.

    Returns:
        The confidence interval, the proven bounds for the table as given, and the test of the assumptions.

    Raises:
        InputError: If an argument cannot be used, or the levels to compare must be named.

    >>> import ivbits
    >>> found = ivbits.bounds(ivbits.example("asia"), confounding=0.31, exchangeable=False)
    >>> 0.62 < found.lower < 0.668 < found.upper < 0.74
    True
    """
    asked = Estimand.of(
        table.description if isinstance(table, Study) else table,
        estimand=estimand,
        treated=treated,
        control=control,
        event=event,
        outcome_range=outcome_range,
    )
    if isinstance(table, Study):
        from ivbits.studies import answers
        from ivbits.studies.problem import StudyProblem

        return answers.bounds_of(StudyProblem(table, confounding, assumed, alpha, region, budget), asked)
    assumptions = Assumptions(confounding, **assumed)
    with Problem(table, assumptions, alpha, region, Budget(budget, progress)) as problem:
        return bounds_of(problem, asked)


def bounds_of(problem: Problem, estimand: Estimand) -> Bounds:
    """Return the bounds under the user's assumptions, narrowed by anything else that the problem has proven."""
    check_direction(problem.assumptions, estimand)
    allowed, scope = problem.allowed, problem.scope("interval", estimand)
    given, sampled = (solved(problem, estimand, allowed, one) for one in (AS_GIVEN, scope))
    given = given.within(problem.proven(estimand, allowed, AS_GIVEN), estimand)
    interval = None
    if scope != AS_GIVEN:
        interval = problem.proven(estimand, allowed, scope)
        given = given.within(interval, estimand)
    fitted = fit(problem, allowed)
    lower, upper = given.outer or (None, None)
    return Bounds(
        table=problem.table,
        assumptions=problem.assumptions,
        estimand=estimand,
        lower=lower,
        upper=upper,
        interval=interval and hull(interval, given.outer),
        attained=given.attained,
        witnesses=given.models
        and (witness_of(problem, given.models[0]), witness_of(problem, given.models[1])),
        information=theorem(problem, estimand, allowed),
        least_confounding=fitted.least_entropy,
        comparisons=comparisons(problem.table, estimand, problem.alpha),
        strata=by_stratum(problem, estimand, empty=given.outer is None),
        alpha=problem.alpha,
        region=problem.region,
        falsification=falsification(problem, given.outer is None),
        stopped_early=given.stopped or sampled.stopped or estimand in problem.strata_stopped,
        _violation=None if given.outer else fitted.violation or Violation("limit"),
        without_instrument=(interval or given.outer) and _without_instrument(problem, estimand),
    )


def _without_instrument(problem: Problem, estimand: Estimand) -> Pair | None:
    table, assumptions = problem.table, problem.assumptions
    if not assumptions.limited or len(table.instrument) == 1 or table.outcome_sample is not None:
        return None
    assumptions = replace(assumptions, **assumptions.without_instrument())
    alone = Problem(table.without_instrument(), assumptions, problem.alpha, problem.region, problem.budget)
    return solved(alone, estimand, alone.allowed, alone.scope("interval", estimand), INTERVAL).outer
