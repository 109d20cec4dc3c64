"""How much influence a hidden confounder needs to explain the data."""

from typing import TYPE_CHECKING

from ivbits.api.problem import pose
from ivbits.core.assumptions import Assumed
from ivbits.core.public import Region
from ivbits.core.table import Table
from ivbits.results.least import LeastInfluence

if TYPE_CHECKING:
    from ivbits.studies.study import Study


def least_influence(
    table: "Table | Study",
    *,
    exchangeable: bool = True,
    leakage: float = 0.0,
    no_defiers: bool = False,
    alpha: float = 0.05,
    region: Region = "profile",
    budget: float = 1.0,
    progress: bool | None = None,
) -> LeastInfluence:
    """Find the least influence that a hidden confounder U needs to explain the data.

    Influence is I(U; Z, X, Y | V): what U tells about the instrument, the treatment and the outcome, given the
    covariates. It is a lower bound on `common_entropy` too.

    Args:
        table: The data: a table from `tabulate`, `example` or a constructor of `Table`, or a study from `adjust`.
        exchangeable: Whether the instrument is independent of the hidden confounder, as it is when randomised.
        leakage: The most entropy, in bits, of a mediator by which the instrument breaks the exclusion restriction.
        no_defiers: Assume monotonicity: the instrument moves everyone the same way.
        alpha: The error rate of tests and confidence intervals.
        region: Their method, for a table: "profile", "chi2", or "finite", which holds at every sample size.
        budget: A multiple of the default work. More can narrow the answer; less is still sound.
        progress: Show a bar after two seconds. By default only in a terminal or a notebook.

    Returns:
        A proven lower bound, a model that fits, and a lower confidence limit, all in bits. A study gets only the
            last.

    Raises:
        InputError: If an argument cannot be used, or the data are two samples.

    See Also:
        `falsify` tests one limit, and `Study.influence` measures an observed covariate on the same scale.

    Examples:
        >>> import ivbits
        >>> round(ivbits.least_influence(ivbits.example("lipid")).lower, 2)
        0.24
    """
    assumed = Assumed(leakage=leakage, exchangeable=exchangeable, no_defiers=no_defiers)
    with pose(table, None, assumed, alpha, region, budget, progress) as problem:
        return problem.least(LeastInfluence)
