"""Processor time under a limit on influence: against a gridded linear program, and as the strata grow."""

import time

import numpy as np

from benchmarks.influence_grid import gridded_minimum
from ivbits import example, simulate
from ivbits.core.contrast import Contrast
from ivbits.optimize.work import Work
from ivbits.tables.influence.bracket import bracket
from ivbits.tables.model.assumptions import InfluenceLimit, ModelClass
from ivbits.tables.model.evidence import Evidence
from ivbits.tables.model.goal import Effort, Goal, Least

DIFFERENCE = np.array([[0.0, -1.0], [0.0, 1.0]])
ACCURACY = 1e-3


def timed(function, *arguments, **named):
    start = time.process_time()
    return function(*arguments, **named), time.process_time() - start


def lower_end(table, bits, gap=2 * ACCURACY):
    """Prove the lower end and find its witness, with the gap that `bounds` asks for."""
    allowed, evidence = (
        ModelClass(influence=InfluenceLimit(total=bits)),
        Evidence(table.mass / table.mass.sum()),
    )
    return bracket(Goal(Least.CONTRAST, Contrast(DIFFERENCE)), evidence, allowed, Work(1e7), Effort(gap=gap))


def against_grid(name, bits, most_points):
    """Time the first grid that comes within the accuracy of the sharp end, or else the finest."""
    table = example(name)
    sharp = lower_end(table, bits, 1e-4).upper
    found, ours = timed(lower_end, table, bits)
    for points in range(9, most_points + 1, 4):
        value, theirs = timed(gridded_minimum, table.joint, DIFFERENCE, points, total=bits)
        if value - sharp <= ACCURACY:
            break
    return {
        "part": "against a grid",
        "table": name,
        "seconds": ours,
        "error": sharp - found.lower,
        "grid_points": points,
        "grid_seconds": theirs,
        "grid_error": value - sharp,
        "times_faster": theirs / ours,
    }


def by_strata(counts):
    first = None
    for strata in counts:
        model = simulate.continuous(strata=strata, rng=0)
        found, seconds = timed(lower_end, model.table, model.influence.total)
        first = first or seconds
        yield {
            "part": "strata",
            "strata": strata,
            "seconds": seconds,
            "over_first": seconds / first,
            "gap": found.upper - found.lower,
        }


def run(quick: bool) -> list[dict]:
    """Return both comparisons."""
    # In the lipid trial no control is treated, which takes a dimension from its grid.
    cases = ("flu", 0.2, 21), ("asia", 0.1, 21), ("lipid", 0.3, 61)
    grids = [against_grid(name, bits, 9 if quick else most) for name, bits, most in cases]
    return [*grids, *by_strata((3, 30) if quick else (100, 1000))]
