"""What a kind of outcome must supply, so that a study's problem can answer every question about it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol, Self

import numpy as np

from ivbits.core.arrays import Floats, Mask
from ivbits.data.rows import Rows
from ivbits.studies.benchmark import Measured, Twin
from ivbits.studies.nuisance.crossfit import CrossFit
from ivbits.tables.model.assumptions import InfluenceLimit


@dataclass(frozen=True)
class Goal:
    """The mean over everyone of treated·Y_treated + control·Y_control, counting only those in `among`.

    With both factors zero, a positive lower bound on the goal falsifies the limit.

    Attributes:
        counterfactual: In place of those, a factor on Y_control for the treated alone. It is asked for only where
            there is a third treatment.
        among: A covariate's name and the position of one of its levels.
    """

    treated: float = 0.0
    control: float = 0.0
    among: tuple[str, int] | None = None
    counterfactual: float = 0.0

    def members(self, rows: Rows) -> Mask:
        """Return the rows that count."""
        if self.among is None:
            return np.ones(len(rows), bool)
        return np.asarray(rows.levels[self.among[0]] == self.among[1])


@dataclass(frozen=True)
class Limit:
    """What is assumed of the hidden confounder. All of it holds at once, on average over everyone.

    Attributes:
        bits: Limits that are given as numbers.
        like: Covariates. Each part of the influence is at most that of `times` twins of theirs.
        exchangeable: The instrument's part is zero.
    """

    bits: InfluenceLimit = field(default_factory=InfluenceLimit)
    like: tuple[str, ...] = ()
    times: float = 1.0
    exchangeable: bool = True

    def __bool__(self) -> bool:
        return bool(self.bits or self.like)

    def twin(self, study: CrossFit, *variances: Measured) -> Twin:
        """Return the limits that `like` sets."""
        return Twin(study.benchmark(self.like), self.times, self.exchangeable, *variances)

    def lifted(self) -> Self:
        """Return the assumptions with no limit on influence."""
        return type(self)(exchangeable=self.exchangeable)


@dataclass(frozen=True, eq=False)
class Rule:
    """Scores whose mean over all rows is at most a goal.

    Attributes:
        scores: Gives them for any rows and one of the study's splits. They include the cost of the limits, and
            any allowance for the fits' error.
            None if the goal has no lower bound, for the `reason` given.
        unseen: What to add to the standard error, in squares, for kinds of row that are too rare to have been seen.
        saving: What the scores' mean would gain, at the same dual variables, under another limit with the same parts.
        allowance: For the bias that the fits share; see `shared_error`.
    """

    scores: Callable[[Rows, int], Floats] | None
    unseen: float = 0.0
    reason: str | None = None
    saving: Callable[[Limit], float] | None = None
    allowance: float = 0.0


class Method(Protocol):
    """An outcome under two treatments."""

    def values(self, rows: Rows) -> Floats:
        """Return each row's outcome, as a number."""

    def lower_bound(self, goal: Goal, limit: Limit) -> Rule:
        """Choose scores for a goal."""
