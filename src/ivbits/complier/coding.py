"""The numbers that stand for the levels of an outcome, a treatment or a covariate."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ivbits.core import defaults
from ivbits.core.arrays import Floats
from ivbits.core.variable import Level, Variable
from ivbits.errors import InputError, Parameter
from ivbits.results.complier import Units


@dataclass(frozen=True, eq=False)
class Coding:
    """The number that each level of the outcome and the treatment stands for. None for a column's own values."""

    units: Units
    outcomes: Floats | None
    treatments: Floats | None

    @classmethod
    def of(
        cls, table: Any, treated: Level | None, control: Level | None, event: Level | Sequence[Level] | None
    ) -> "Coding":
        """Take numbers as they are, and otherwise follow the rules on contrasts."""
        treatment, outcome = table.treatment, table.outcome
        events: tuple[int, ...] = ()
        outcomes = None
        if event is not None or not _is_measured(outcome):
            if not len(outcome):
                raise InputError(
                    Parameter("event"),
                    f" needs levels, but {outcome.name!r} is continuous. Cut it with ",
                    Parameter("bins"),
                    ", or ask for its mean by naming no event.",
                )
            events = defaults.events(table, event)
            outcomes = np.isin(np.arange(len(outcome)), events).astype(float)
        named = treated is not None or control is not None
        if len(treatment) == 2 and (named or not _is_measured(treatment)):
            treated_at, control_at = defaults.contrast(table, treated, control)
            units = Units(treatment, outcome, events, "level", treated_at, control_at)
            return cls(units, outcomes, np.eye(2)[treated_at])
        if named:
            raise InputError(
                f"{treatment.name!r} has more than two values, so the complier effect is for each unit of it, "
                "and takes no ",
                Parameter("treated"),
                " or ",
                Parameter("control"),
                ". Comparing two of them alone would select people by their treatment.",
            )
        if _is_measured(treatment):
            return cls(Units(treatment, outcome, events, "unit"), outcomes, None)
        if not treatment.ordered and treatment.cuts is None:
            raise InputError(
                f"The complier effect needs a treatment with two levels, numbers or an order, but {treatment.name!r} "
                f"has {treatment.listing()}. If they have an order, declare it with ",
                Parameter("levels"),
                ".",
            )
        return cls(Units(treatment, outcome, events, "step"), outcomes, np.arange(float(len(treatment))))

    def on_levels(self) -> tuple[Floats, Floats]:
        """Return the numbers for the levels of a table's outcome and treatment."""
        outcomes, treatments = (
            np.array(variable.numbers) if values is None else values
            for variable, values in (
                (self.units.outcome, self.outcomes),
                (self.units.treatment, self.treatments),
            )
        )
        return outcomes, treatments


def _is_measured(variable: Variable) -> bool:
    """Whether its values are amounts. Codes behind labels are not, and two values a unit apart are a contrast."""
    if not len(variable):
        return True
    if variable.codes is not None or variable.merged or variable.numbers is None:
        return False
    return len(variable) > 2 or not (variable.ordered or np.ptp(variable.numbers) == 1)


def phrases(variable: Variable) -> tuple[str, ...]:
    return tuple(map(variable.phrase, range(len(variable))))
