"""What it would take to overturn the conclusion."""

from collections.abc import Mapping, Sequence
from typing import Unpack

from ivbits.core.arrays import Pair
from ivbits.core.assumptions import Assumed, Assumptions
from ivbits.core.estimand import Estimand, EstimandName
from ivbits.core.table import Table
from ivbits.core.variable import Level
from ivbits.results.sensitivity import Sensitivity
from ivbits.studies.study import Study
from ivbits.tables.budget import Budget
from ivbits.tables.curves import Curves, with_curves
from ivbits.tables.problem import Problem
from ivbits.tables.regions.region import Region
from ivbits.tables.tipping import tipping_points


def sensitivity(
    table: Table | Study,
    confounding: float | None = None,
    *,
    threshold: float | None = None,
    influence_values: int | Sequence[float] = 11,
    confounding_values: int | Sequence[float] = 21,
    leakage_values: int | Sequence[float] = 11,
    grid: bool = False,
    contour: bool = False,
    yardsticks: Mapping[str, float] | None = None,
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
) -> Sensitivity:
    """Find the largest influence, entropy and leakage at which the effect's sign is proven, and trace the bounds.

    While a limit on the confounder varies, the other is lifted and the leakage stays as assumed. While the leakage
    varies, the confounder stays as assumed.

    Args:
        table: A table, or a study, for which only the influence varies: in bits, and in multiples of each covariate.
        threshold: The value to stay clear of. By default no effect.
        influence_values, confounding_values, leakage_values: The limits in bits at which to compute bounds, or how
            many to choose.
        grid: Also compute the bounds at every pair of the limits on entropy and leakage.
        contour: Also compute them over the treatment's and the outcome's parts of the influence.
        yardsticks: Named entropies to show beside the limits, as `ivbits.yardsticks` returns them.
        confounding, estimand, treated, control, event, outcome_range, alpha, region, budget, progress, **assumed: As
            in `bounds`.

    Returns:
        The breakdown values, what the data need, and the curves.

    >>> import ivbits
    >>> ivbits.sensitivity(ivbits.example("asia"), confounding_values=0, leakage_values=0).breakdown
    inf
    """
    curves = Curves(influence_values, confounding_values, leakage_values, grid, contour)
    asked = Estimand.of(
        table.description if isinstance(table, Study) else table,
        estimand=estimand,
        treated=treated,
        control=control,
        event=event,
        outcome_range=outcome_range,
    )
    if isinstance(table, Study):
        from ivbits.studies import tipping
        from ivbits.studies.problem import StudyProblem

        posed = StudyProblem(table, confounding, assumed, alpha, region, budget)
        return tipping.sensitivity_of(posed, asked, threshold, curves, yardsticks)
    with Problem(
        table, Assumptions(confounding, **assumed), alpha, region, Budget(budget, progress)
    ) as problem:
        return with_curves(problem, tipping_points(problem, asked, threshold, yardsticks), curves)
