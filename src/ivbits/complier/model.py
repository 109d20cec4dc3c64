"""What the complier effect and the checks on an instrument ask of a table or a study."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from ivbits.complier.coding import Coding
from ivbits.complier.estimator import Design, Moment
from ivbits.core.arrays import Floats, Indices, Pair
from ivbits.core.sizes import FEWEST_SHOWN
from ivbits.core.variable import Variable
from ivbits.errors import InputError, Parameter
from ivbits.results.complier import ComplierEffect
from ivbits.results.strength import Strength

MOST_LEVELS_SHOWN = 12
_FIRST_ROWS = 200
# A name, and a value for each row of the design, or NaN.
Column = tuple[str, Floats]


@dataclass(frozen=True, eq=False)
class Fitted:
    """A design with any controls that learners add, and its moment.

    Attributes:
        judges: The clusters that took the place of a leniency.
        allowing: Allows for the learners' bias in the moment of some of the rows.
    """

    design: Design
    moment: Moment
    learners: tuple[str, ...] = ()
    judges: str | None = None
    allowing: Callable[[Moment, Indices], Moment] = lambda moment, _: moment


class Model(Protocol):
    """Data as the rows of a linear model. No column or subgroup describes fewer than `FEWEST_SHOWN` people.

    Attributes:
        described: The table, or the study's description, as a result holds it.
    """

    described: Any

    def instruments(self) -> tuple[str, ...]:
        """Name the columns of the design's instruments."""

    def design(self, coding: Coding | None = None) -> Design:
        """Return the linear model. With no coding, its responses are zero."""

    def fit(self, design: Design, rows: Indices | None = None) -> Fitted:
        """Fit that design, or some of its rows."""

    def without(self, design: Design, like: tuple[str, ...]) -> tuple[tuple[str, ...], Design]:
        """Return some covariates together with their transforms, and the design fitted without them."""

    def covariates(self) -> Iterable[Column]:
        """Yield each covariate that is a number, and the levels of each that has few."""

    def strength(self, alpha: float) -> Strength:
        """Measure and test the instrument's link to the treatment."""

    def summed(self, coding: Coding, share: Pair | None, alpha: float) -> ComplierEffect | None:
        """Return the complier effect from sums over batches of rows, if they are many and the model allows it."""
        return None

    def placebos(self) -> Iterable[Column]:
        """Yield the outcomes that the treatment cannot have changed."""
        return ()

    def subgroups(self) -> Iterable[tuple[str, Indices]]:
        """Yield each subgroup's name and its rows."""
        return ()


def is_shared(values: Floats, people: Floats) -> bool:
    """Whether enough people differ from the commonest value that a figure for the column is not about a few."""
    if len(values) > _FIRST_ROWS and is_shared(values[:_FIRST_ROWS], people[:_FIRST_ROWS] // 1):
        return True
    known = ~np.isnan(values)
    # If too few differ, one of the first rows has that value.
    differing = (known & (values != values[known][:FEWEST_SHOWN, None])) @ people
    return bool(len(differing)) and round(differing.min()) >= FEWEST_SHOWN


def level_columns(variable: Variable, level: Indices, people: Floats) -> Iterator[Column]:
    """Yield the indicator of each level that enough people share, or of the second of two. A missing level is -1."""
    sizes = np.bincount(level + 1, people, len(variable) + 1)[1:].round()
    rare = sizes < FEWEST_SHOWN
    # The other levels' figures would give away those of the few who remain, so these count as missing.
    unknown = (level < 0) | (rare[level] & (sizes @ rare < FEWEST_SHOWN))
    for at in np.flatnonzero(~rare)[int(len(variable) == 2) :].tolist():
        if is_shared(values := np.where(unknown, np.nan, level == at), people):
            yield variable.phrase(at), values


def check_instrument(model: Model) -> None:
    if len(model.described.instrument) == 1:
        raise InputError("This needs an ", Parameter("instrument"), " with at least two values.")


def no_variation(described: Any) -> InputError:
    within = "" if described.strata is None else f" within any stratum of {described.strata.name}"
    return InputError(f"This needs an instrument, but {described.instrument.name!r} does not vary{within}.")
