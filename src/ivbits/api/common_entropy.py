"""How much entropy a hidden confounder needs to explain the data."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from ivbits.api.least_influence import least_influence
from ivbits.core.assumptions import Assumptions
from ivbits.core.cells import checked_array
from ivbits.core.table import Table
from ivbits.errors import InputError
from ivbits.results.least import CommonEntropy
from ivbits.studies.study import Study
from ivbits.tables.budget import Budget
from ivbits.tables.fit import least_result
from ivbits.tables.problem import Problem
from ivbits.tables.regions.region import Region


def common_entropy(
    table: Table | Study | ArrayLike,
    *,
    exchangeable: bool = True,
    leakage: float = 0.0,
    no_defiers: bool = False,
    alpha: float = 0.05,
    region: Region = "profile",
    budget: float = 1.0,
    progress: bool = False,
) -> CommonEntropy:
    """Bracket the least H(U) over all models P(x, y | z) = Σ_u P(u)·P(x | z, u)·P(y | x, u) of the table.

    This is CCE_IV of Jiang and Kocaoglu (2024).

    Args:
        table: The data. Given the joint distribution of just two variables, as a matrix, it finds their common
            entropy: the least H(U) that makes them independent. For a study, the floor is the least influence.
        exchangeable: If False, U may be related to the instrument, which gives the paper's plain CCE.
        leakage, no_defiers: As in `Assumptions`.
        alpha, region, budget, progress: As in `bounds`.

    Returns:
        A proven floor, a model that fits, and a lower confidence limit, all in bits.

    >>> import ivbits
    >>> round(ivbits.common_entropy(ivbits.example("asia")).upper, 3)
    0.164
    """
    if isinstance(table, Study):
        floor = least_influence(
            table,
            exchangeable=exchangeable,
            leakage=leakage,
            no_defiers=no_defiers,
            alpha=alpha,
            region=region,
            budget=budget,
        )
        return CommonEntropy(**vars(floor))
    if not isinstance(table, Table):
        table, exchangeable = _unconditional(table), False
    assumptions = Assumptions(leakage=leakage, exchangeable=exchangeable, no_defiers=no_defiers)
    with Problem(table, assumptions, alpha, region, Budget(budget, progress)) as problem:
        return least_result(problem, CommonEntropy)


def _unconditional(joint: ArrayLike) -> Table:
    """Return the table in which everyone has the same treatment, so that conditioning on it does nothing."""
    pair = checked_array(joint, "Probabilities")
    if pair.ndim != 2:
        raise InputError(
            f"Give a Table, or a matrix of two variables' probabilities, not shape {pair.shape}."
        )
    table = Table.from_probabilities(np.stack([pair, 0 * pair], axis=1))
    return replace(table, notes=("The rows of the matrix are z and its columns are y; x is constant.",))
