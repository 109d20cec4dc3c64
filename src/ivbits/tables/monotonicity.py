"""Kitagawa's test of monotonicity (no defiers), on the whole distribution of the outcome."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ivbits.complier import kitagawa
from ivbits.core.arrays import Mask
from ivbits.core.assumptions import Assumptions
from ivbits.core.table import Table
from ivbits.core.variable import Level, Variable
from ivbits.inference.variance import Sample
from ivbits.results.checks import Monotonicity
from ivbits.tables.design import rows_of

Ends = Callable[[Any, Mask], tuple[Level, Level]]  # Of the chosen among a column's values.


def joined(
    p_value: float, test: Callable[[], Monotonicity | None], assumptions: Assumptions
) -> tuple[float, Monotonicity | None]:
    """Join this test, where the assumptions imply what it tests, to another of them. Each has half of the level."""
    implied = assumptions.no_defiers and not assumptions.leakage and assumptions.attrition is None
    found = test() if implied else None
    return (p_value, None) if found is None else (min(2 * p_value, 2 * found.p_value, 1.0), found)


def monotonicity(table: Table) -> Monotonicity | None:
    """Test an exchangeable instrument with no leak and no defiers, whatever the confounding.

    None if there is no such test: for a known distribution, for two samples, or with no two arms to compare.
    """
    if table.exact or table.outcome_sample is not None or table.rate_varies:
        return None
    sample, axes = rows_of(table)
    ranges = partial(level_range, table.treatment), partial(level_range, table.outcome)
    return located(table, sample, axes, lambda rows, *_: (axes[0][rows], np.zeros(len(rows))), *ranges)


def located(
    table: Any,
    sample: Sample,
    axes: tuple[Any, ...],
    matching: kitagawa.Matching,
    treatment_range: Ends,
    outcome_range: Ends,
    allowance: float = 0.0,
) -> Monotonicity | None:
    """Run the test on each row's (stratum, z, x, y), and name the place where it comes nearest to failing."""
    stratum, arm, treatment, outcome = axes
    doses = kitagawa.steps(treatment, sample.mass, ends_apart=True)
    results = kitagawa.steps(outcome, sample.mass)
    ordered = table.instrument.ordered and table.treatment.rises
    found = kitagawa.test(
        sample, (stratum, arm, doses, results), matching, ordered=ordered, allowance=allowance
    )
    if found is None:
        return None
    (least, most), (low, high) = found.event.treatments, found.event.outcomes
    chosen = (low <= results) & (results <= high)
    return Monotonicity(
        min(found.p_value * table.cuts_tried, 1.0),
        (table.instrument.levels[found.lower], table.instrument.levels[found.higher]),
        treatment_range(treatment, (least <= doses) & (doses <= most)),
        None if chosen.all() else outcome_range(outcome, chosen),
        found.event.sign > 0,
        found.gap,
    )


def level_range(variable: Variable, positions: Any, chosen: Mask) -> tuple[Level, Level]:
    """Return the first and the last of some levels, or the outer edges of some bins."""
    first, last = int(positions[chosen].min()), int(positions[chosen].max())
    if variable.cuts is None:
        return variable.levels[first], variable.levels[last]
    edges = (-math.inf, *variable.cuts, math.inf)
    return edges[first], edges[last + 1]
