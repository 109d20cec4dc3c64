"""Whether the instrument goes with the covariates, and with outcomes that it cannot affect."""

from typing import TYPE_CHECKING

from ivbits.api.problem import model_of
from ivbits.complier.balance import balance_of
from ivbits.core.numbers import proportion
from ivbits.core.progress import showing
from ivbits.core.table import Table
from ivbits.results.checks import Balance

if TYPE_CHECKING:
    from ivbits.studies.study import Study


@showing("Fitting")
def balance(table: "Table | Study", *, alpha: float = 0.05) -> Balance:
    """Test covariate balance across the instrument, and its link to each placebo outcome given the covariates.

    A placebo outcome, or negative control, is one that the treatment cannot affect, such as earnings in the year
    before. Name them in `adjust(..., placebos=)`. An instrument that is as good as random given the covariates, and
    that meets the exclusion restriction, has no link to one.

    Args:
        table: A study from `adjust`, or a table, whose covariates are its strata.
        alpha: The chance of naming any covariate wrongly, and that of naming any placebo wrongly.

    Returns:
        Each of the `covariates` and `placebos`, with its difference between the arms, its correlation with the
        instrument and its p-value. `imbalanced` and `failed_placebos` name those with a link.

    Raises:
        InputError: If there is no instrument, or a placebo is neither a number nor of a few levels.

    Notes:
        A covariate's link is measured with nothing adjusted. It shows how far from random the instrument is, and
        falsifies nothing, since the analyses adjust for it. Each list is judged as a whole, by Bonferroni's rule.
        The tests are robust to unequal variances, weights and clusters.

        Covariates with more than 12 levels are left out. So is a level that fewer than 5 people share, and a
        number in which fewer than 5 differ from the rest.

    References:
        Lipsitch, Tchetgen Tchetgen and Cohen (2010), "Negative controls: a tool for detecting confounding and bias
        in observational studies", Epidemiology 21.

    See Also:
        `falsify`, which tests the instrument on the outcome itself. `complier_effect`, whose `like` allows for a
        hidden confounder as strong as a covariate.

    Examples:
        >>> import ivbits
        >>> young, old = [[[40, 10], [5, 5]], [[5, 5], [5, 5]]], [[[5, 5], [5, 5]], [[5, 5], [10, 40]]]
        >>> ivbits.balance(ivbits.Table.from_counts([young, old])).imbalanced
        ('stratum = 1',)
    """
    return balance_of(model_of(table), proportion("alpha", alpha))
