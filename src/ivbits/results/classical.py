"""The bounds and tests that need no limit on confounding."""

from dataclasses import dataclass

from ivbits.core.arrays import Pair
from ivbits.core.description import Description
from ivbits.core.estimand import Estimand
from ivbits.core.public import public
from ivbits.core.table import Table
from ivbits.results.falsification import Explained, Falsification, Violation
from ivbits.results.result import Rows, columns


@public
@dataclass(frozen=True, eq=False, repr=False)
class Classical(Explained):
    """The classical results for the table as given, with no allowance for sampling error.

    Attributes:
        no_assumption: The bounds of Manski, and of Tian and Pearl, which ignore the instrument.
        natural: The bounds of Robins and of Manski. None if no model fits.
        balke_pearl: The identified set for an instrument. None if no model fits.
        inequality: The largest Σ_y max_z P(x, y | z). Pearl's instrumental inequality says that it is at most 1.
        compatible: Whether an instrument can produce the table. None if the table is too large to settle it.
        falsification: The test of the instrument, with sampling error.
    """

    table: Table | Description
    estimand: Estimand
    no_assumption: Pair | None
    natural: Pair | None
    balke_pearl: Pair | None
    inequality: float | None
    compatible: bool | None
    falsification: Falsification | None = None
    _violation: Violation | None = None

    _shown = ("reason",)

    def ladder(self) -> dict[str, Pair | None]:
        """Return the three bounds by name, widest first."""
        return {
            "No assumptions": self.no_assumption,
            "Natural": self.natural,
            "Balke–Pearl": self.balke_pearl,
        }

    def _rows(self) -> Rows:
        return [{"bounds": name, **columns(pair)} for name, pair in self.ladder().items()]
