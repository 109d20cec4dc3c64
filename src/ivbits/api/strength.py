"""How strongly the instrument is linked to the treatment."""

from typing import TYPE_CHECKING

from ivbits.api.problem import model_of
from ivbits.core.numbers import proportion
from ivbits.core.table import Table
from ivbits.results.strength import Strength

if TYPE_CHECKING:
    from ivbits.studies.study import Study


def strength(table: "Table | Study", *, alpha: float = 0.05) -> Strength:
    """Measure and test the instrument's relevance: its link to the treatment, within the strata of any covariates.

    Args:
        table: A table, from `tabulate` or `Table.from_counts`.
        alpha: The level of the test that there is no link.

    Returns:
        The `shift`, which is the largest difference between two arms in the share that takes a treatment; the
        `information` I(Z; X | strata) in bits; the first-stage F as `statistic`; and the test's `p_value`, with
        its verdict `linked`.

    Raises:
        InputError: If given a study, whose first stage is part of `complier_effect`.

    Notes:
        F is of the treatment's value, or of its place in order. Where its levels have neither, it is the largest
        F of any one level. With weights or clusters it is Montiel Olea and Pflueger's effective F, which for two
        arms is the robust F. The p-value is that of the likelihood-ratio test of independence, and not that of F.

        A weak instrument makes bounds wide, and two-stage least squares unreliable. It does not spoil the level of
        `bounds` or of `complier_effect`.

    References:
        Staiger and Stock (1997), "Instrumental variables regression with weak instruments", Econometrica 65.

        Montiel Olea and Pflueger (2013), "A robust test for weak instruments", Journal of Business & Economic
        Statistics 31.

    See Also:
        `complier_effect`, for the first stage and its critical value. `rank`, to compare candidate instruments.

    Examples:
        >>> import ivbits
        >>> round(ivbits.strength(ivbits.example("lipid")).statistic)
        270
    """
    return model_of(table).strength(proportion("alpha", alpha))
