"""Whether the data rule the instrument out."""

from typing import Unpack

from ivbits.core.assumptions import Assumed, Assumptions
from ivbits.core.table import Table
from ivbits.results.falsification import Falsification
from ivbits.studies.study import Study
from ivbits.tables.budget import Budget
from ivbits.tables.fit import falsification
from ivbits.tables.problem import Problem
from ivbits.tables.regions.region import Region


def falsify(
    table: Table | Study,
    confounding: float | None = None,
    *,
    alpha: float = 0.05,
    region: Region = "profile",
    budget: float = 1.0,
    progress: bool = False,
    **assumed: Unpack[Assumed],
) -> Falsification:
    """Test whether some model within the limits can have produced the table.

    Only a proof rejects: a search that fails, or a budget that runs out, gives "not falsified". For a sample
    the statistic is a proven floor under the deviance between the data and the nearest such model.

    Args:
        table: A table, or a study.
        confounding: The most entropy, in bits, of the hidden confounder. None sets no limit.
        alpha, region, budget, progress, **assumed: As in `bounds`.

    Returns:
        The verdict and its p-value, with a model that fits or the reason why none does.

    >>> import ivbits
    >>> ivbits.falsify(ivbits.example("drug"), confounding=0.3).falsified
    True
    """
    if isinstance(table, Study):
        from ivbits.studies import answers
        from ivbits.studies.problem import StudyProblem

        return answers.falsification(StudyProblem(table, confounding, assumed, alpha, region, budget))
    with Problem(
        table, Assumptions(confounding, **assumed), alpha, region, Budget(budget, progress)
    ) as problem:
        return falsification(problem)
