"""How much influence a hidden confounder needs to explain the data."""

from ivbits.core.assumptions import Assumed, Assumptions
from ivbits.core.table import Table
from ivbits.results.least import LeastInfluence
from ivbits.studies.study import Study
from ivbits.tables.budget import Budget
from ivbits.tables.fit import least_result
from ivbits.tables.problem import Problem
from ivbits.tables.regions.region import Region


def least_influence(
    table: Table | Study,
    *,
    exchangeable: bool = True,
    leakage: float = 0.0,
    no_defiers: bool = False,
    alpha: float = 0.05,
    region: Region = "profile",
    budget: float = 1.0,
    progress: bool = False,
) -> LeastInfluence:
    """Bracket the least I(U; Z, X, Y | V) over all models of the table. It is a floor under `common_entropy` too.

    Args:
        table: A table, or a study, which gets only the confidence limit.
        exchangeable, leakage, no_defiers: As in `Assumptions`.
        alpha, region, budget, progress: As in `bounds`.

    Returns:
        A proven floor, a model that fits, and a lower confidence limit, all in bits.

    >>> import ivbits
    >>> round(ivbits.least_influence(ivbits.example("lipid")).lower, 2)
    0.24
    """
    assumed = Assumed(leakage=leakage, exchangeable=exchangeable, no_defiers=no_defiers)
    if isinstance(table, Study):
        from ivbits.studies import answers
        from ivbits.studies.problem import StudyProblem

        return answers.least_influence_of(StudyProblem(table, None, assumed, alpha, region, budget))
    with Problem(table, Assumptions(**assumed), alpha, region, Budget(budget, progress)) as problem:
        return least_result(problem, LeastInfluence)
