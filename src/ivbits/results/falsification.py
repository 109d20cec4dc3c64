"""Whether the data rule the assumptions out."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from ivbits.core.assumptions import Assumptions
from ivbits.core.description import Description
from ivbits.core.public import public, words
from ivbits.core.record import Record
from ivbits.core.table import Table
from ivbits.results.checks import Monotonicity
from ivbits.results.result import Result
from ivbits.results.witness import Witness


@public
@dataclass(frozen=True)
class Violation(Record):
    """Why no model within the limits reproduces the table as given.

    Attributes:
        kind: The table breaks the instrumental "inequality"; no "instrument" of the kind assumed can produce it; it
            needs more "entropy", "influence" or "states" than allowed; or the "limit" fails in some other way.
        value: The inequality's sum, or a lower bound on what the table needs.
        stratum, treatment, arms: Where the inequality breaks. `arms` has one arm for each outcome.
    """

    kind: Literal["inequality", "instrument", "entropy", "influence", "states", "limit"]
    value: float = math.inf
    stratum: int = 0
    treatment: int = 0
    arms: tuple[int, ...] = ()


class Explained(Result):
    """A result that can say why no model fits."""

    _violation: Violation | None

    @cached_property
    def reason(self) -> str | None:
        """Why no model fits the table as given, if that is proven. Sampling noise alone can cause it."""
        return None if self._violation is None else words(self._violation, self)


@public
@dataclass(frozen=True, eq=False, repr=False)
class Falsification(Explained):
    """A test of the assumptions, taken together.

    Attributes:
        falsified: For a sample, whether `p_value` is at most `alpha`. For a known distribution, whether it is
            proven that no model within the limits fits.
        p_value: Never smaller than the test's true p-value. For a known distribution it is 0 or 1.
        witness: A model within the limits that reproduces the table as given, if one was found.
        least_confounding: A proven lower bound, in bits, for the table as given.
        least_times: If a study falsifies `like`, the least `times` that it does not, which may be inf.
        monotonicity: With `no_defiers`, the test on the outcome's whole distribution, which has half of `alpha`.
    """

    table: Table | Description
    assumptions: Assumptions
    falsified: bool
    p_value: float
    alpha: float
    witness: Witness | None
    least_confounding: float
    _violation: Violation | None = None
    monotonicity: Monotonicity | None = None
    least_times: float | None = None

    _shown = ("limit_can_be_met", "reason")

    @property
    def limit_can_be_met(self) -> bool | None:
        """Whether a model within the limits reproduces the table as given. None if that is undecided."""
        return True if self.witness else False if self.reason else None

    _columns = "falsified p_value alpha limit_can_be_met least_confounding reason"
