"""The result of screening many candidates."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from ivbits.core.assumptions import Assumptions
from ivbits.core.public import public
from ivbits.core.record import Fields, Record
from ivbits.core.table import Table
from ivbits.results.ranking import listed_candidates
from ivbits.results.result import Result, Rows

Control = Literal["family", "discovery"]


@public
@dataclass(frozen=True)
class Screened(Record):
    """One candidate, tested by itself.

    Attributes:
        falsified: Whether `adjusted_p_value` is at most the screening's `alpha`.
        least_confounding: A proven lower bound, in bits, for the table as given. Noise inflates it.
        relevance: I(Z; X) in bits, given any covariates.
        relevance_p_value: Of the test that it is zero, adjusted for the number of candidates.
        n: The rows that have this candidate, on which it was tested. None for a known distribution.
    """

    name: str
    falsified: bool
    p_value: float
    adjusted_p_value: float
    least_confounding: float
    relevance: float
    relevance_p_value: float
    relevant: bool
    n: int | None = None


@public
@dataclass(frozen=True, eq=False, repr=False)
class Screening(Result):
    """Candidate instruments, each tested on its own complete rows against the same limit.

    Attributes:
        candidates: Each tested candidate by name, in the order given.
        failed: The error met by each candidate whose test did not finish.
        set_aside: Why each other candidate was not tested.
    """

    candidates: Mapping[str, Screened]
    failed: Mapping[str, str]
    set_aside: Mapping[str, str]
    _table: Table  # The treatment and the outcome, before any row is lost to a candidate.
    assumptions: Assumptions
    alpha: float
    control: Control
    relevance_alpha: float

    _shown = ("falsified", "kept", "unlinked", "n")

    @property
    def n(self) -> int | None:
        """The rows that are complete apart from the candidates, or None for a known distribution."""
        return self._table.n

    @property
    def falsified(self) -> list[str]:
        """The candidates that the data rule out."""
        return [name for name, entry in self.candidates.items() if entry.falsified]

    @property
    def kept(self) -> list[str]:
        """The candidates that are linked to the treatment and not falsified."""
        return [name for name, entry in self.candidates.items() if entry.relevant and not entry.falsified]

    @property
    def unlinked(self) -> list[str]:
        """The candidates that are not falsified, but show no link to the treatment."""
        return [name for name, entry in self.candidates.items() if not (entry.relevant or entry.falsified)]

    def to_dict(self) -> Fields:
        return super().to_dict() | listed_candidates(self.candidates, self._table)

    def _rows(self) -> Rows:
        return [
            *({**vars(entry), "reason": None} for entry in self.candidates.values()),
            *({"name": name, "reason": why} for name, why in {**self.failed, **self.set_aside}.items()),
        ]
