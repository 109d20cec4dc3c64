"""How much work each kind of search may do."""

import math
from dataclasses import dataclass, replace

from ivbits.core.numbers import real_number
from ivbits.core.table import Table
from ivbits.errors import InputError, Parameter
from ivbits.optimize.work import Work
from ivbits.tables.model.goal import Effort

MAX_STRATUM_CELLS = 4096
MAX_PROGRAM_CELLS = 10_000
_MOST_SMALL = 12  # Cells.
_RARE = 0.05  # Of people outside the commonest outcome.
_FINEST_GAP = 2e-5


@dataclass(frozen=True)
class Plan:
    """A search's work at the default budget, what each further stratum adds, and how hard it tries.

    No table makes it take more than `most`, which keeps a whole analysis short.
    """

    units: float
    per_stratum: float
    effort: Effort
    most: float = 10_000

    def part(self, share: float) -> "Plan":
        """Return the plan with a share of the work."""
        return replace(self, units=share * self.units, per_stratum=share * self.per_stratum)


LEAST_ENTROPY = Plan(20_000, 1500, Effort(gap=8e-4), 30_000)
LEAST_INFLUENCE = Plan(20_000, 1500, Effort(gap=5e-5), 20_000)
LEAST_LEAK = Plan(2000, 1500, Effort(gap=2e-3, stages=2))
CONFIDENCE_LIMIT = Plan(600, 1500, Effort(gap=2e-3, stages=2))
INFLUENCE_LIMIT = Plan(3000, 1500, Effort(gap=1e-4), 20_000)
FEASIBILITY = Plan(8000, 200, Effort(enough=0.0), 20_000)
TEST = Plan(1500, 1500, Effort(gap=0.02, stages=2), 20_000)  # Its gap is a deviance.
BOUNDS = Plan(20_000, 1500, Effort(gap=2e-3), 60_000)
INTERVAL = Plan(1200, 1500, Effort(gap=3e-3, first_gap=1e-4, stages=2), 60_000)
CLASSICAL = Plan(40_000, 0, Effort(gap=1e-6, first_gap=1e-6), 40_000)
STRATUM = Plan(300, 0, Effort(first_gap=2e-4, stages=1, witnesses=False))
ALL_STRATA = Plan(math.inf, 0, STRATUM.effort, 40_000)
CURVE = Plan(200, 600, Effort(gap=0.01, first_gap=2e-4, stages=2), 6000)
MAP = Plan(200, 600, Effort(gap=0.01, first_gap=2e-4, stages=1, witnesses=False), 6000)
INFLUENCE_CURVE = Plan(2000, 600, Effort(gap=2e-3, witnesses=False), 6000)
CONTOUR = Plan(2000, 600, Effort(gap=4e-3, witnesses=False), 3000)
INFLUENCE_BREAKDOWN = Plan(10_000, 2500, Effort(gap=5e-5), 30_000)
BREAKDOWN = Plan(4000, 2500, Effort(gap=2e-3, first_gap=1e-4, stages=3))
SAMPLED_BREAKDOWN = Plan(1200, 2500, Effort(gap=2e-3, first_gap=1e-4, stages=2))


def check_size(table: Table) -> None:
    """Refuse a table that is too large to analyse."""
    cells = table.cells
    if cells[0].size > MAX_STRATUM_CELLS or cells.size > MAX_PROGRAM_CELLS:
        raise InputError(
            f"A table of {' × '.join(map(str, cells.shape[len(cells) == 1 :]))} = {cells.size:,} cells is too "
            f"large to analyse: the limits are {MAX_STRATUM_CELLS:,} cells in a stratum and {MAX_PROGRAM_CELLS:,} "
            "in all. Group the levels of the outcome or the instrument with ",
            Parameter("bins"),
            ", or use fewer covariates.",
        )


def is_large(table: Table) -> bool:
    """Say whether a table repays threads. A small one is done before they would be ready."""
    return table.cells.size > _MOST_SMALL


class Budget:
    """Hands out the work for each search, as a multiple of its plan."""

    def __init__(self, factor: float = 1.0) -> None:
        self.factor = real_number("budget", factor)
        if not 0 < self.factor < math.inf:
            raise InputError(
                Parameter("budget"),
                f" is a multiple of the default work and must be above 0, not {factor!r}.",
            )

    def work(self, plan: Plan, table: Table, share: float = 1.0) -> Work:
        """Return the allowance for one search, which may take a `share` of the plan's most."""
        allowance = self.factor * (plan.units + plan.per_stratum * (len(table.cells) - 1))
        most = share * plan.most * max(self.factor, 1.0)
        return Work(allowance, most)

    def effort(self, plan: Plan, scale: float = 1.0) -> Effort:
        """Return how hard to try, with the plan's gap times `scale`. A larger budget aims closer."""
        gap = plan.effort.gap
        return replace(plan.effort, gap=max(gap * scale / max(self.factor, 1.0), min(gap, _FINEST_GAP)))


def effect_scale(table: Table) -> float:
    """Return the factor that makes a gap finer for a rare outcome, whose effects are small."""
    rarity = 1 - float(table.mass.sum(axis=(0, 1, 2)).max() / table.mass.sum())
    return min(max(rarity / _RARE, 0.05), 1.0)
