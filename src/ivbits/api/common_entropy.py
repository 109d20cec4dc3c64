"""How much entropy a hidden confounder needs to explain the data."""

from collections.abc import Sized
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import ArrayLike

from ivbits.api.problem import pose
from ivbits.core.assumptions import Assumed
from ivbits.core.cells import checked_array
from ivbits.core.public import Region
from ivbits.core.table import Table
from ivbits.errors import InputError
from ivbits.results.least import CommonEntropy

if TYPE_CHECKING:
    from ivbits.studies.study import Study


def common_entropy(
    table: "Table | Study | ArrayLike",
    *,
    exchangeable: bool = True,
    leakage: float = 0.0,
    no_defiers: bool = False,
    alpha: float = 0.05,
    region: Region = "profile",
    budget: float = 1.0,
    progress: bool | None = None,
) -> CommonEntropy:
    """Find the least entropy that a hidden confounder U needs to explain the data.

    This is the conditional common entropy CCE_IV: the least H(U) over all models P(x, y | z) = Σ_u P(u)·P(x | z,
    u)·P(y | x, u). An instrument is ruled out if it is more than H(U) can be.

    Args:
        table: The data: a table from `tabulate`, `example` or a constructor of `Table`, or a study from `adjust`.
            Given the joint distribution of just two variables, as a matrix, it finds their common entropy: the least
            H(U) that makes them independent.
        exchangeable: If False, U may be related to the instrument, which gives the plain CCE.
        leakage: The most entropy, in bits, of a mediator by which the instrument breaks the exclusion restriction.
        no_defiers: Assume monotonicity: the instrument moves everyone the same way.
        alpha: The error rate of tests and confidence intervals.
        region: Their method, for a table: "profile", "chi2", or "finite", which holds at every sample size.
        budget: A multiple of the default work. More can narrow the answer; less is still sound.
        progress: Show a bar after two seconds. By default only in a terminal or a notebook.

    Returns:
        A proven lower bound, a model that fits, and a lower confidence limit, all in bits. For a study the lower
            bound is that of `least_influence`.

    Raises:
        InputError: If an argument cannot be used.

    References:
        Jiang and Kocaoglu (2024). Conditional common entropy for instrumental variable testing and partial
        identification. ICML.

    See Also:
        `latent_search` for the paper's own estimate, and `rank` to compare candidate instruments by this measure.

    Examples:
        >>> import ivbits
        >>> round(ivbits.common_entropy(ivbits.example("asia")).upper, 3)
        0.164
    """
    if isinstance(table, Sized):
        table, exchangeable = _unconditional(table), False
    assumed = Assumed(leakage=leakage, exchangeable=exchangeable, no_defiers=no_defiers)
    with pose(cast("Table | Study", table), None, assumed, alpha, region, budget, progress) as problem:
        return problem.least(CommonEntropy)


def _unconditional(joint: Any) -> Table:
    """Return the table in which everyone has the same treatment, so that conditioning on it does nothing."""
    pair = checked_array(joint, "Probabilities")
    if pair.ndim != 2:
        raise InputError(
            f"Give a Table, or a matrix of two variables' probabilities, not shape {pair.shape}."
        )
    table = Table.from_probabilities(np.stack([pair, 0 * pair], axis=1))
    return replace(table, notes=("The rows of the matrix are z and its columns are y; x is constant.",))
