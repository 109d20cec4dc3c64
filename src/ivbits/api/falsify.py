"""Whether the data rule the instrument out."""

from typing import TYPE_CHECKING, Unpack

from ivbits.api.problem import pose
from ivbits.core.assumptions import Assumed
from ivbits.core.public import Region
from ivbits.core.table import Table
from ivbits.results.falsification import Falsification

if TYPE_CHECKING:
    from ivbits.studies.study import Study


def falsify(
    table: "Table | Study",
    confounding: float | None = None,
    *,
    alpha: float = 0.05,
    region: Region = "profile",
    budget: float = 1.0,
    progress: bool | None = None,
    **assumed: Unpack[Assumed],
) -> Falsification:
    """Test whether an instrument, with a limit on hidden confounding, can have produced the data.

    The exclusion restriction, exchangeability, the limit and any other assumptions are tested together. "Not
    falsified" does not show that they hold.

    Args:
        table: The data: a table from `tabulate`, `example` or a constructor of `Table`, or a study from `adjust`.
        confounding: The most entropy, in bits, of the hidden confounder. None sets no limit.
        alpha: The error rate of tests and confidence intervals.
        region: Their method, for a table: "profile", "chi2", or "finite", which holds at every sample size.
        budget: A multiple of the default work. More can narrow the answer; less is still sound.
        progress: Show a bar after two seconds. By default only in a terminal or a notebook.
        **assumed: Further assumptions, each described in `Assumptions`. Limits on the confounder: `influence`,
            `prevalence`, `marginal` and `states`, and for a study `like` and `times`. The instrument: `exchangeable`,
            `leakage` (against the exclusion restriction) and `no_defiers` (monotonicity). The outcome: `response` and
            `attrition`.

    Returns:
        The verdict and its p-value, with a model that fits or the reason why none does.

    Raises:
        InputError: If an argument cannot be used.

    Notes:
        Only a proof rejects: a search that fails, or a budget that runs out, gives "not falsified". For a table the
        statistic is a proven lower bound on the deviance between the sample and the nearest such model. With
        `no_defiers`, Kitagawa's test gets half of `alpha`.

    References:
        Jiang and Kocaoglu (2024). Conditional common entropy for instrumental variable testing and partial
        identification. ICML.

        Kitagawa (2015). A test for instrument validity. Econometrica 83.

    See Also:
        `least_influence` and `common_entropy` for the least limit that is not falsified, and `balance` for placebos.

    Examples:
        >>> import ivbits
        >>> ivbits.falsify(ivbits.example("drug"), confounding=0.3).falsified
        True
    """
    with pose(table, confounding, assumed, alpha, region, budget, progress) as problem:
        return problem.falsification()
