"""Bounds on the whole distribution of the outcome under each treatment."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack

from ivbits.core.assumptions import Assumed, Assumptions
from ivbits.core.estimand import Estimand
from ivbits.core.numbers import proportion
from ivbits.core.quantiles import in_order, quantile
from ivbits.core.table import Table
from ivbits.core.variable import Level
from ivbits.errors import InputError, Parameter
from ivbits.results.potential_outcomes import Entry, PotentialOutcomes
from ivbits.studies.study import Study
from ivbits.tables import budget as plans
from ivbits.tables.budget import Budget
from ivbits.tables.effects import solved
from ivbits.tables.fit import falsification
from ivbits.tables.problem import AS_GIVEN, Problem, theorem
from ivbits.tables.regions.region import Region

QUARTILES = (0.25, 0.5, 0.75)


def potential_outcomes(
    table: Table | Study,
    confounding: float | None = None,
    *,
    treatments: Sequence[Level] | None = None,
    quantiles: Sequence[float] = QUARTILES,
    alpha: float = 0.05,
    region: Region = "profile",
    budget: float = 1.0,
    progress: bool = False,
    **assumed: Unpack[Assumed],
) -> PotentialOutcomes:
    """Bound each P(y | do(x)) and, for a numeric or binned outcome, its distribution function and quantiles.

    Args:
        table: A table, or a study, whose outcome needs no bins.
        confounding, alpha, region, budget, progress, **assumed: As in `bounds`.
        treatments: The treatment levels to do this for. By default all.
        quantiles: The orders of the quantiles.

    Returns:
        Ranges that all hold together, as given and with sampling error.

    >>> import ivbits
    >>> found = ivbits.potential_outcomes(ivbits.example("lipid"), treatments=[0])
    >>> [round(end, 3) for end in found.probabilities[1].bounds]
    [0.081, 0.081]
    """
    orders = [proportion("Each quantile", order) for order in quantiles]
    variable = table.description.treatment if isinstance(table, Study) else table.treatment
    levels = variable.levels
    chosen = levels if treatments is None else [levels[variable.position(one)] for one in treatments]
    if isinstance(table, Study):
        from ivbits.studies import distribution
        from ivbits.studies.problem import StudyProblem

        posed = StudyProblem(table, confounding, assumed, alpha, region, budget)
        return distribution.potential_outcomes_of(posed, _some(chosen), orders)
    with Problem(
        table, Assumptions(confounding, **assumed), alpha, region, Budget(budget, progress)
    ) as problem:
        return potential_outcomes_of(problem, _some(chosen), orders)


def _some(treatments: Sequence[Level]) -> list[Level]:
    if not treatments:
        raise InputError(Parameter("treatments"), " must name at least one level.")
    return list(dict.fromkeys(treatments))


def potential_outcomes_of(
    problem: Problem, treatments: Sequence[Level], orders: Sequence[float] = QUARTILES
) -> PotentialOutcomes:
    """Return the outcome's distribution under each of these treatments."""
    outcome, stopped = problem.table.outcome, False
    rising, least, most = in_order(outcome)

    def entry(treatment: Level, at: Level, places: list[int]) -> Entry:
        nonlocal stopped
        risk = Estimand.of(
            problem.table, estimand="risk", treated=treatment, event=[outcome.levels[p] for p in places]
        )
        scope = problem.scope("band")
        given, band = (solved(problem, risk, problem.allowed, one, plans.CURVE) for one in (AS_GIVEN, scope))
        stopped |= given.stopped or band.stopped
        pair = given.within(band.outer, risk).outer
        return Entry(
            treatment,
            at,
            pair,
            None if scope == AS_GIVEN else band.outer,
            theorem(problem, risk, problem.allowed),
        )

    probabilities, distribution, quantiles = [], [], []
    for treatment in treatments:
        own = [entry(treatment, label, [place]) for place, label in enumerate(outcome.levels)]
        steps = [
            replace(own[rising[0]], at=value) if count == 1 else entry(treatment, value, rising[:count])
            for count, value in enumerate(most[:-1], 1)
        ]
        probabilities += own
        distribution += steps
        for order in orders if most else ():
            pairs = (
                quantile([getattr(step, kind) for step in steps], order, least, most)
                for kind in ("bounds", "band", "information")
            )
            quantiles.append(Entry(treatment, order, *pairs))
    return PotentialOutcomes(
        problem.table,
        problem.assumptions,
        problem.alpha,
        tuple(probabilities),
        tuple(distribution),
        tuple(quantiles),
        falsification(problem),
        stopped,
    )
