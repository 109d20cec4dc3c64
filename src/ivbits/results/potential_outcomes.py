"""Bounds on the whole distribution of the outcome under each treatment."""

from dataclasses import dataclass
from typing import NamedTuple

from ivbits.core.arrays import Pair
from ivbits.core.assumptions import Assumptions
from ivbits.core.description import Description
from ivbits.core.public import public
from ivbits.core.record import Record
from ivbits.core.table import Table
from ivbits.core.variable import Level
from ivbits.results.falsification import Falsification
from ivbits.results.result import Result, Rows, columns


@public
@dataclass(frozen=True)
class Entry(Record):
    """Bounds on one feature of the outcome if everyone had one treatment. None where no model fits.

    Attributes:
        at: The level for a probability, the value for the distribution function, or the order of a quantile.
        bounds: For the table as given.
        band: With sampling error. All the bands of a result hold together.
        information: By Theorem 4.2.
    """

    treatment: Level
    at: Level
    bounds: Pair | None
    band: Pair | None
    information: Pair | None = None


class Distribution(NamedTuple):
    """Bounds under one treatment, on each level's chance and on each step of the distribution function.

    `least` and `most` are the ends of the values between one step and the next.
    """

    probabilities: list[Entry]
    steps: list[Entry]
    least: list[float]
    most: list[float]
    stopped: bool = False


@public
@dataclass(frozen=True, eq=False, repr=False)
class PotentialOutcomes(Result):
    """Bounds on the distribution of the outcome under each treatment.

    Attributes:
        probabilities: Each P(y | do(x)).
        distribution: P(Y ≤ value | do(x)) at each cut or numeric level; P(Y < value) for left-closed bins.
        quantiles: Their ends are cut points or levels, and infinite where they fall in an open-ended bin.
        falsification: The test of the assumptions. If they are falsified, no range here can be relied on.
        stopped_early: Whether a search ran out of work, so that a larger `budget` may narrow the answer.
    """

    table: Table | Description
    assumptions: Assumptions
    alpha: float
    probabilities: tuple[Entry, ...]
    distribution: tuple[Entry, ...]
    quantiles: tuple[Entry, ...]
    falsification: Falsification | None = None
    stopped_early: bool = False

    def _rows(self) -> Rows:
        groups = {
            "probability": self.probabilities,
            "distribution": self.distribution,
            "quantile": self.quantiles,
        }
        return [
            {"quantity": name, "treatment": entry.treatment, "at": entry.at}
            | columns(entry.bounds)
            | columns(entry.band, "band_")
            for name, entries in groups.items()
            for entry in entries
        ]
