"""How strongly the instrument is linked to the treatment."""

from dataclasses import dataclass

from ivbits.core.public import public
from ivbits.core.table import Table
from ivbits.results.result import Result


@public
@dataclass(frozen=True, eq=False, repr=False)
class Strength(Result):
    """The link between instrument and treatment, within the strata of any covariates.

    Attributes:
        information: I(Z; X | strata) in bits.
        shift: The largest difference between two arms in the share that takes one treatment level.
        statistic: The first-stage F, given the strata. It is robust to any weights and clusters. None
            for a known distribution.
        p_value: Of the test that there is no link.
        linked: Whether the data show a link, at level `alpha`.
    """

    table: Table
    information: float
    shift: float
    statistic: float | None
    p_value: float
    linked: bool
    alpha: float

    _columns = "information shift statistic p_value linked alpha"
