"""The test of no defiers on the whole distribution of the outcome, for a table or a study."""

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ivbits.complier import kitagawa
from ivbits.core.arrays import Floats, Indices
from ivbits.core.assumptions import Assumptions
from ivbits.core.table import Table
from ivbits.core.variable import Level, Variable
from ivbits.inference.variance import Sample
from ivbits.results.checks import Monotonicity
from ivbits.tables.design import rows_of

if TYPE_CHECKING:
    from ivbits.studies.nuisance.crossfit import CrossFit

# A study's people are matched on each of three predictions, in up to this many bins, and in groups of about this size.
_MOST_BINS, _GROUP_SIZE = 5, 50


def joined(
    p_value: float, table: "Table | CrossFit", assumptions: Assumptions
) -> tuple[float, Monotonicity | None]:
    """Join this test, where the assumptions imply what it tests, to another of them. Each has half of the level."""
    implied = assumptions.no_defiers and not assumptions.leakage and assumptions.attrition is None
    found = monotonicity(table) if implied else None
    return (p_value, None) if found is None else (min(2 * p_value, 2 * found.p_value, 1.0), found)


def monotonicity(table: "Table | CrossFit") -> Monotonicity | None:
    """Test an exchangeable instrument with no leak and no defiers, whatever the confounding.

    None if there is no such test: for a known distribution, for two samples, or with no two arms to compare.
    """
    if not isinstance(table, Table):
        return _of_study(table) if len(table.description.instrument) > 1 else None
    if table.exact or table.outcome_sample is not None or table.rate_varies:
        return None
    sample, axes = rows_of(table)
    ranges = partial(_levels, table.treatment), partial(_levels, table.outcome)
    return _test(table, sample, axes, lambda rows, *_: (axes[0][rows], np.zeros(len(rows))), *ranges)


def _of_study(study: "CrossFit") -> Monotonicity | None:
    from ivbits.studies.linear.design import gathered, sample_of
    from ivbits.studies.nuisance.fit import Target
    from ivbits.studies.nuisance.shared_error import whole

    described, sample = study.description, sample_of(study)
    targets, ranges = [], []
    for variable, axis in ((described.treatment, "x"), (described.outcome, "y")):
        # Bins are part of what is assumed of a treatment, but they only hide an outcome.
        raw = not len(variable) or (axis == "y" and variable.cuts is not None)
        position = Target(f"the mean step of {variable.name}", partial(_position, axis))
        targets.append(study.number(variable.name) if raw else position)
        ranges.append(_numbers if raw else partial(_levels, variable))
    chances, *means = (
        gathered(study, partial(study.fit(target).observed, repeat=0)) for target in (study.z, *targets)
    )
    allowance = whole(study, study.fit_instrument(), [*map(study.fit, targets)])
    # A level's few rows predict each other, which ties their residuals together. Strata allow for that.
    fixed = [factor for factor in study.features(study.sample).factors if not factor.optional]
    name = max(fixed, key=lambda factor: factor.size).covariate if fixed else None
    stratum = gathered(study, lambda rows: 0 * rows.z if name is None else rows.levels[name] + 1)

    def matching(rows: Indices, first: int, second: int) -> tuple[Indices, Floats]:
        """Take out what the fitted chance leaves, as far as it goes with the treatment and the outcome."""
        group, chance = (
            stratum[rows],
            chances[rows, second] / chances[rows][:, [first, second]].sum(axis=1),
        )
        bins = int(min(np.cbrt(len(rows) / len(np.unique(group)) / _GROUP_SIZE), _MOST_BINS))
        for values in (chance, *(mean[rows] for mean in means)) if described.covariates and bins > 1 else ():
            group = group * bins + np.searchsorted(np.quantile(values, np.arange(1, bins) / bins), values)
        return group, chance if described.covariates else np.zeros(len(rows))

    axes = stratum, *(gathered(study, target.values) for target in (study.z, *targets))
    return _test(described, sample, axes, matching, ranges[0], ranges[1], allowance)


def _test(
    table: Any,
    sample: Sample,
    axes: tuple[Any, ...],
    matching: kitagawa.Matching,
    treatment_range: Callable[[Any], tuple[Level, Level]],
    outcome_range: Callable[[Any], tuple[Level, Level]],
    allowance: float = 0.0,
) -> Monotonicity | None:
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
        treatment_range(treatment[(least <= doses) & (doses <= most)]),
        None if chosen.all() else outcome_range(outcome[chosen]),
        found.event.sign > 0,
        found.gap,
    )


def _position(axis: str, rows: Any) -> Floats:
    return np.asarray(rows.axes[axis], float)


def _numbers(values: Floats) -> tuple[float, float]:
    return float(values.min()), float(values.max())


def _levels(variable: Variable, positions: Any) -> tuple[Level, Level]:
    """Return the first and the last of some levels, or the outer edges of some bins."""
    first, last = int(positions.min()), int(positions.max())
    if variable.cuts is None:
        return variable.levels[first], variable.levels[last]
    edges = (-math.inf, *variable.cuts, math.inf)
    return edges[first], edges[last + 1]
