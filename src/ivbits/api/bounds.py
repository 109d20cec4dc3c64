"""How large the causal effect can be."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack

from ivbits.api.problem import Problem, model_of, pose
from ivbits.complier.coding import Coding
from ivbits.complier.effect import wald
from ivbits.complier.estimator import NoVariation
from ivbits.core.arrays import Pair
from ivbits.core.assumptions import Assumed
from ivbits.core.estimand import Estimand, EstimandName
from ivbits.core.public import Region
from ivbits.core.table import Table
from ivbits.core.variable import Level
from ivbits.errors import InputError
from ivbits.results.bounds import Bounds, Comparison

if TYPE_CHECKING:
    from ivbits.studies.study import Study


def bounds(
    table: "Table | Study",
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
    progress: bool | None = None,
    **assumed: Unpack[Assumed],
) -> Bounds:
    """Bound the average treatment effect (ATE), or another causal quantity, under a limit on hidden confounding.

    The bounds hold the identified set: every value that the quantity takes in some model which is within the limits
    and reproduces the data. With no limit, they are Balke and Pearl's.

    Args:
        table: The data: a table from `tabulate`, `example` or a constructor of `Table`, or a study from `adjust`.
        confounding: The most entropy, in bits, of the hidden confounder. None sets no limit.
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
        The confidence interval, the bounds without sampling error, and the test of the assumptions.

    Raises:
        InputError: If an argument cannot be used, or the levels to compare must be named.

    Notes:
        A table's bounds are proven by a dual certificate, and a checked model shows how near they are to the
        identified set. A study's come from the mean of a cross-fitted score, and hold in large samples. A search that
        runs out of work, or a poor nuisance model, only widens them. A study with discrete columns and no covariates
        is answered as its table.

    References:
        Balke and Pearl (1997). Bounds on treatment effects from studies with imperfect compliance. JASA 92.

        Jiang and Kocaoglu (2024). Conditional common entropy for instrumental variable testing and partial
        identification. ICML.

    See Also:
        `sensitivity` for the limit that overturns the sign, and `complier_effect` for the effect on compliers.

    Examples:
        >>> import ivbits
        >>> found = ivbits.bounds(ivbits.example("asia"), confounding=0.31, exchangeable=False)
        >>> 0.62 < found.lower < 0.668 < found.upper < 0.74
        True
    """
    with pose(table, confounding, assumed, alpha, region, budget, progress, outcome_range) as problem:
        return bounds_of(
            problem,
            problem.estimand(
                estimand=estimand, treated=treated, control=control, event=event, outcome_range=outcome_range
            ),
        )


def bounds_of(problem: Problem, estimand: Estimand) -> Bounds:
    """Return the bounds, with the Wald estimate beside any effect of intention to treat."""
    found = problem.bounds(estimand)
    if len(estimand.treatment) == 2 and any(one.name == "intention to treat" for one in found.comparisons):
        with suppress(InputError, NoVariation):  # The strata leave the arms nothing to move.
            coding = Coding.of(found.table, **contrast_of(estimand))
            if not math.isnan((effect := wald(model_of(found.table), coding, found.alpha)).estimate):  # type: ignore[arg-type]
                sure = None if found.table.exact else effect.confidence_set
                return replace(
                    found,
                    comparisons=(*found.comparisons, Comparison("Wald estimate", effect.estimate, sure)),
                )
    return found


def contrast_of(estimand: Estimand) -> dict[str, Any]:
    """Return the arguments with which `complier_effect` measures what an estimand does."""
    levels, events = estimand.treatment.levels, [estimand.outcome.levels[at] for at in estimand.events]
    treated, control = (
        levels[at] if len(levels) == 2 else None for at in (estimand.treated, estimand.control)
    )
    return {"treated": treated, "control": control, "event": events or None}
