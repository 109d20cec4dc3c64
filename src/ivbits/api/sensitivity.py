"""What it would take to overturn the conclusion."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Unpack

from ivbits.api.problem import Problem, pose
from ivbits.core.arrays import Pair
from ivbits.core.assumptions import Assumed
from ivbits.core.estimand import Estimand, EstimandName
from ivbits.core.numbers import real_number
from ivbits.core.public import Region
from ivbits.core.table import Table
from ivbits.core.variable import Level
from ivbits.results.sensitivity import Sensitivity
from ivbits.tables.curves import Curves

if TYPE_CHECKING:
    from ivbits.studies.study import Study


def sensitivity(
    table: "Table | Study",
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
    progress: bool | None = None,
    **assumed: Unpack[Assumed],
) -> Sensitivity:
    """Find how much hidden confounding, or leakage, it takes to overturn the effect's sign, and trace the bounds.

    These are breakdown values. While one limit on the confounder varies, the other is lifted and the leakage stays as
    assumed. While the leakage varies, the confounder stays as assumed. For a study only the influence varies: in
    bits, and in multiples of each covariate.

    Args:
        table: The data: a table from `tabulate`, `example` or a constructor of `Table`, or a study from `adjust`.
        confounding: The most entropy, in bits, of the hidden confounder. None sets no limit.
        threshold: The value that the effect must stay clear of. By default no effect.
        influence_values: The limits on influence, in bits, at which to compute bounds, or how many to choose.
        confounding_values: The same for entropy.
        leakage_values: The same for leakage.
        grid: Also compute the bounds at every pair of the limits on entropy and leakage.
        contour: Also compute them over the treatment's and the outcome's parts of the influence.
        yardsticks: Named entropies to show beside the limits, as `ivbits.yardsticks` returns them.
        estimand: "risk_difference" or "mean_difference" for the average treatment effect (ATE); "risk_ratio" or
            "odds_ratio"; "effect_on_treated" or "mean_effect_on_treated" (ATT); or "risk" or "mean" under the treated
            level.
        treated: The treatment level whose effect is wanted. Needed unless there are two, and one is plainly the
            control.
        control: The level that it is compared with. Needed likewise.
        event: An outcome level, or a list of them. Needed likewise; of bins, the default is the upper half.
        outcome_range: The least and the greatest possible outcome. A mean needs it in a table of bins, and in a study
            with no limit on influence.
        alpha: The error rate of tests and confidence intervals.
        region: Their method, for a table: "profile", "chi2", or "finite", which holds at every sample size.
        budget: A multiple of the default work. More can narrow the answer; less is still sound.
        progress: Show a bar after two seconds. By default only in a terminal or a notebook.
        **assumed: Further assumptions, each described in `Assumptions`. Limits on the confounder: `influence`,
            `prevalence`, `marginal` and `states`, and for a study `like` and `times`. The instrument: `exchangeable`,
            `leakage` (against the exclusion restriction) and `no_defiers` (monotonicity). The outcome: `response` and
            `attrition`.

    Returns:
        The breakdown values, the least limits that the data allow, and the curves.

    Raises:
        InputError: If an argument cannot be used, or the levels to compare must be named.

    Notes:
        A breakdown value is a lower bound: the sign holds at every smaller limit, and may hold somewhat past it.

    References:
        Cinelli and Hazlett (2020). Making sense of sensitivity. JRSS B 82. A covariate is a benchmark here as it is
        there.

    See Also:
        `bounds` for one limit, and `ivbits.plots` to draw the curves.

    Examples:
        >>> import ivbits
        >>> ivbits.sensitivity(ivbits.example("asia"), confounding_values=0, leakage_values=0).breakdown
        inf
    """
    curves = Curves(influence_values, confounding_values, leakage_values, grid, contour)
    with pose(table, confounding, assumed, alpha, region, budget, progress, outcome_range) as problem:
        asked = problem.estimand(
            estimand=estimand, treated=treated, control=control, event=event, outcome_range=outcome_range
        )
        return problem.with_curves(breakdowns_of(problem, asked, threshold, yardsticks), curves)


def breakdowns_of(
    problem: Problem, estimand: Estimand, threshold: float | None, yardsticks: Mapping[str, float] | None
) -> Sensitivity:
    """Return the breakdown values, with no curves."""
    sticks = {
        str(name): real_number(f"The yardstick {name!r}", bits) for name, bits in (yardsticks or {}).items()
    }
    return replace(problem.breakdowns(estimand, estimand.threshold(threshold)), yardsticks=sticks)
