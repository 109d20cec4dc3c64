"""Bounds on the whole distribution of the outcome under each treatment."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Unpack

from ivbits.api.problem import Problem, pose
from ivbits.core.assumptions import Assumed
from ivbits.core.defaults import discrete_treatment
from ivbits.core.numbers import proportion
from ivbits.core.public import Region
from ivbits.core.ranges import quantile
from ivbits.core.table import Table
from ivbits.core.variable import Level
from ivbits.errors import InputError, Parameter
from ivbits.results.potential_outcomes import Entry, PotentialOutcomes

if TYPE_CHECKING:
    from ivbits.studies.study import Study

QUARTILES = (0.25, 0.5, 0.75)


def potential_outcomes(
    table: "Table | Study",
    confounding: float | None = None,
    *,
    treatments: Sequence[Level] | None = None,
    quantiles: Sequence[float] = QUARTILES,
    alpha: float = 0.05,
    region: Region = "profile",
    budget: float = 1.0,
    progress: bool | None = None,
    **assumed: Unpack[Assumed],
) -> PotentialOutcomes:
    """Bound the distribution of the outcome if everyone had one treatment.

    That is each P(y | do(x)) and, for a numeric or binned outcome, its distribution function and quantiles. A study's
    outcome needs no bins.

    Args:
        table: The data: a table from `tabulate`, `example` or a constructor of `Table`, or a study from `adjust`.
        confounding: The most entropy, in bits, of the hidden confounder. None sets no limit.
        treatments: The treatment levels to do this for. By default all.
        quantiles: The orders of the quantiles.
        alpha: The error rate of tests and confidence intervals.
        region: Their method, for a table: "profile", "chi2", or "finite", which holds at every sample size.
        budget: A multiple of the default work. More can narrow the answer; less is still sound.
        progress: Show a bar after two seconds. By default only in a terminal or a notebook.
        **assumed: Further assumptions, each described in `Assumptions`. Limits on the confounder: `influence`,
            `prevalence`, `marginal` and `states`, and for a study `like` and `times`. The instrument: `exchangeable`,
            `leakage` (against the exclusion restriction) and `no_defiers` (monotonicity). The outcome: `response` and
            `attrition`.

    Returns:
        Ranges that all hold together, without sampling error and with it.

    Raises:
        InputError: If an argument cannot be used.

    See Also:
        `bounds` for one effect, whose interval is narrower.

    Examples:
        >>> import ivbits
        >>> found = ivbits.potential_outcomes(ivbits.example("lipid"), treatments=[0])
        >>> [round(end, 3) for end in found.probabilities[1].bounds]
        [0.081, 0.081]
    """
    orders = [proportion("Each quantile", order) for order in quantiles]
    with pose(table, confounding, assumed, alpha, region, budget, progress) as problem:
        variable = discrete_treatment(problem.table)
        chosen = (
            variable.levels
            if treatments is None
            else [variable.levels[variable.position(one)] for one in treatments]
        )
        if not chosen:
            raise InputError(Parameter("treatments"), " must name at least one level.")
        return potential_outcomes_of(problem, list(dict.fromkeys(chosen)), orders)


def potential_outcomes_of(
    problem: Problem, treatments: Sequence[Level], orders: Sequence[float] = QUARTILES
) -> PotentialOutcomes:
    """Return the outcome's distribution under each of these treatments."""
    laws = {treatment: problem.distribution(treatment, treatments) for treatment in treatments}
    quantiles = []
    for treatment, law in laws.items():
        kinds = [[getattr(step, kind) for step in law.steps] for kind in ("bounds", "band", "information")]
        for order in orders if law.most else ():
            quantiles.append(
                Entry(treatment, order, *(quantile(one, order, law.least, law.most) for one in kinds))
            )
    test = problem.falsification()
    return PotentialOutcomes(
        test.table,
        test.assumptions,
        test.alpha,
        tuple(entry for law in laws.values() for entry in law.probabilities),
        tuple(entry for law in laws.values() for entry in law.steps),
        tuple(quantiles),
        test,
        any(law.stopped for law in laws.values()),
    )
