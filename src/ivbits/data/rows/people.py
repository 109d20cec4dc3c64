"""A study's rows once they are read."""

from dataclasses import dataclass

from ivbits.core.description import Description
from ivbits.core.table import Table
from ivbits.core.variable import Variable
from ivbits.data.rows.store import Rows, Store


@dataclass(frozen=True, eq=False)
class People:
    """A study's rows, and what is known of its columns.

    Attributes:
        head: A few of the rows, which show what each column holds.
        numeric: The covariates that a learner gets as numbers.
        sizes: The number of levels of each covariate that has them.
        with_lost: The rows together with those that lack only an outcome, if there are any and all have a place.
        table: The same people as `tabulate` counts them, if a table can hold all that the study knows.
        pseudo: If some are censored, all the rows, with pseudo-observations and no weights for censoring.
    """

    store: Store
    head: Rows
    description: Description
    variables: dict[str, Variable]
    numeric: tuple[str, ...]
    sizes: dict[str, int]
    with_lost: Store | None = None
    table: Table | None = None
    pseudo: Store | None = None

    @property
    def always_levels(self) -> list[str]:
        """The covariates whose every level has an effect of its own."""
        return [
            name for name in self.sizes if name not in self.numeric or name in self.description.fixed_effects
        ]
