"""The result of a ranking."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations

from ivbits.core.arrays import Pair
from ivbits.core.public import public, words
from ivbits.core.record import Fields, Record, picked, plain
from ivbits.core.table import Table
from ivbits.core.variable import Variable
from ivbits.results.result import Result, Rows, columns


@public
@dataclass(frozen=True, eq=False)
class Ranked(Record):
    """One candidate. Scores are CCE_IV(Z; Y | X, V) in bits, and inf where no confounder explains the table.

    Attributes:
        estimate: What the order goes by: `lower`, or for a sample the same with the noise taken out.
        lower, upper: The proven bracket on the score of the table as given.
        interval: Confidence limits for the population's score, which hold for all the candidates together.
            None for a known distribution.
        relevance: I(Z; X | V) in bits, in the table as given.
        relevance_p_value: Of the test that it is zero, adjusted for the number of candidates.
        unusable_rows: The rows that every candidate lost because this one has no usable value in them.
        table: The table that was scored, with V merged into the treatment.
    """

    name: str
    estimate: float
    lower: float
    upper: float
    interval: Pair | None
    relevance: float
    relevance_p_value: float
    relevant: bool
    unusable_rows: int
    table: Table

    _shown = ("levels", "reason")

    @property
    def limits(self) -> Pair:
        """Where the population's score lies: `interval`, or the bracket for a known distribution."""
        return self.interval or (self.lower, self.upper)

    @property
    def levels(self) -> int:
        """The number of the candidate's levels."""
        return len(self.table.instrument)

    @property
    def eligible(self) -> bool:
        """Whether the candidate can be recommended."""
        return self.relevant and self.limits[0] < math.inf

    @property
    def reason(self) -> str | None:
        """Why it cannot, if it cannot."""
        return None if self.eligible else words(self)


@public
@dataclass(frozen=True, eq=False, repr=False)
class Ranking(Result):
    """Candidate instruments, compared on the same rows.

    Attributes:
        candidates: Each scored candidate by name: the eligible ones from the lowest estimate up, then the rest.
        set_aside: Why each other candidate was not scored.
    """

    candidates: Mapping[str, Ranked]
    set_aside: Mapping[str, str]
    treatment: Variable
    alpha: float
    relevance_alpha: float

    _shown = ("best", "order", "settled", "open", "n")
    _hidden = ("treatment",)

    @property
    def order(self) -> list[str]:
        """The names of the scored candidates, best first. Those that cannot be recommended come last."""
        return list(self.candidates)

    @property
    def best(self) -> str | None:
        """The relevant candidate with the lowest estimate. None if every relevant one is falsified, or none is."""
        return self._first.name if self._first.eligible else None

    @property
    def n(self) -> int | None:
        """The number of rows, or None for a known distribution."""
        return self._first.table.n

    @property
    def settled(self) -> list[tuple[str, str]]:
        """The pairs (a, b) of relevant candidates in which a's score is shown to be the lower."""
        both_ways = (pair for one in self._pairs for pair in (one, one[::-1]))
        return [(a.name, b.name) for a, b in both_ways if _below(a, b)]

    @property
    def open(self) -> list[tuple[str, str]]:
        """The other pairs of relevant candidates: either could have the lower score."""
        return [(a.name, b.name) for a, b in self._pairs if not _below(a, b) and not _below(b, a)]

    @property
    def _first(self) -> Ranked:
        return next(iter(self.candidates.values()))

    @property
    def _pairs(self) -> list[tuple[Ranked, Ranked]]:
        return list(combinations([entry for entry in self.candidates.values() if entry.relevant], 2))

    def to_dict(self) -> Fields:
        return super().to_dict() | listed_candidates(self.candidates, self._first.table)

    def _rows(self) -> Rows:
        return [
            *map(_row, self.candidates.values()),
            *({"name": name, "reason": reason} for name, reason in self.set_aside.items()),
        ]


def listed_candidates(candidates: Mapping[str, Record], table: Table) -> Fields:
    """Return candidates as a plain list, with what was noted in reading their table."""
    return dict(
        plain({"candidates": [*candidates.values()], "left_out": table.left_out, "notes": table.notes})
    )


def _row(entry: Ranked) -> Fields:
    names = "name levels estimate lower upper relevance relevance_p_value relevant reason unusable_rows"
    return picked(entry, names) | columns(entry.interval, "interval_")


def _below(first: Ranked, second: Ranked) -> bool:
    return first.limits[1] < second.limits[0] - 1e-9
