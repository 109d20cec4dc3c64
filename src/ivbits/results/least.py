"""How much hidden confounding the data need."""

from dataclasses import dataclass
from typing import ClassVar, TypeVar

from ivbits.core.assumptions import Assumptions
from ivbits.core.description import Description
from ivbits.core.information import share_apart
from ivbits.core.public import public
from ivbits.core.record import picked
from ivbits.core.table import Table
from ivbits.results.falsification import Explained, Violation
from ivbits.results.result import Rows
from ivbits.results.witness import Witness


@dataclass(frozen=True, eq=False, repr=False)
class LeastLimit(Explained):
    """The least limit, in bits, under which some model explains the table.

    Attributes:
        lower: Proven: no confounder with less reproduces the table as given. inf if none does. For a study,
            it is the confidence limit.
        upper: The value of `witness`, or inf if there is none.
        witness: A model that reproduces the table to 1e-9.
        confidence_limit: A lower limit that allows for sampling error. None for a known distribution.
    """

    table: Table | Description
    assumptions: Assumptions
    lower: float
    upper: float
    witness: Witness | None
    confidence_limit: float | None
    alpha: float
    _violation: Violation | None = None

    _shown: ClassVar[tuple[str, ...]] = ("reason",)


@public
class CommonEntropy(LeastLimit):
    """The least entropy of a hidden confounder that explains the table.

    It has `lower` (proven), `upper` (of `witness`) and `confidence_limit`, all in bits.
    """

    _shown = ("lower_share", "reason")

    @property
    def lower_share(self) -> float:
        """The most people that `lower` bits can set apart."""
        return share_apart(self.lower)

    def _rows(self) -> Rows:
        figures = picked(self, "lower upper confidence_limit lower_share alpha")
        return [{"quantity": "least confounding (bits)", **figures}]


@public
class LeastInfluence(LeastLimit):
    """The least total influence of a hidden confounder that explains the table.

    It has `lower` (proven), `upper` (of `witness`) and `confidence_limit`, all in bits.
    """

    def _rows(self) -> Rows:
        return [{"quantity": "least influence (bits)", **picked(self, "lower upper confidence_limit alpha")}]


Need = TypeVar("Need", CommonEntropy, LeastInfluence)
