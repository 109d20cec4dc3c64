"""Kitagawa's test of monotonicity on a study, whose people are matched on their nuisance models' predictions."""

import math
from functools import partial

import numpy as np

from ivbits.core.arrays import Floats, Indices, Mask, Pair
from ivbits.core.sizes import FEWEST_SHOWN
from ivbits.data.rows import Rows
from ivbits.results.checks import Monotonicity
from ivbits.studies.linear.design import sample_of
from ivbits.studies.nuisance.crossfit import CrossFit
from ivbits.studies.nuisance.fit import Target
from ivbits.studies.nuisance.shared_error import whole
from ivbits.tables.monotonicity import level_range, located

# People are matched on each of three predictions, in up to this many bins, and in groups of about this size.
_MOST_BINS, _GROUP_SIZE = 5, 50


def monotonicity(study: CrossFit) -> Monotonicity | None:
    """Test an exchangeable instrument with no defiers, whatever the confounding. None if it has no arms."""
    if len(study.description.instrument) <= 1:
        return None
    described, sample = study.description, sample_of(everyone := study.all_rows())
    targets, ranges = [], []
    for variable, axis in ((described.treatment, "x"), (described.outcome, "y")):
        # Bins are part of what is assumed of a treatment, but they only hide an outcome.
        raw = not len(variable) or (axis == "y" and variable.cuts is not None)
        position = Target(f"the mean step of {variable.name}", partial(_position, axis))
        targets.append(study.number(variable.name) if raw else position)
        ranges.append(_value_range if raw else partial(level_range, variable))
    chances, *means = (
        np.concatenate([study.fit(target).observed(rows, 0) for rows in study.batches()])
        for target in (study.z, *targets)
    )
    allowance = whole(study, study.fit_instrument(), [*map(study.fit, targets)])
    # A level's few rows predict each other, which ties their residuals together. Strata allow for that.
    fixed = [factor for factor in study.features(study.sample).factors if not factor.optional]
    name = max(fixed, key=lambda factor: factor.size).covariate if fixed else None
    stratum = 0 * everyone.z if name is None else everyone.levels[name] + 1

    def matching(rows: Indices, first: int, second: int) -> tuple[Indices, Floats]:
        """Take out what the propensity score leaves, as far as it goes with the treatment and the outcome."""
        group, chance = (
            stratum[rows],
            chances[rows, second] / chances[rows][:, [first, second]].sum(axis=1),
        )
        bins = int(min(np.cbrt(sample.count[rows].sum() / len(np.unique(group)) / _GROUP_SIZE), _MOST_BINS))
        for values in (chance, *(mean[rows] for mean in means)) if described.covariates and bins > 1 else ():
            group = group * bins + np.searchsorted(np.quantile(values, np.arange(1, bins) / bins), values)
        return group, chance if described.covariates else np.zeros(len(rows))

    axes = stratum, *(target.values(everyone) for target in (study.z, *targets))
    return located(described, sample, axes, matching, ranges[0], ranges[1], allowance)


def _position(axis: str, rows: Rows) -> Floats:
    return np.asarray(rows.axes[axis], float)


def _value_range(values: Floats, chosen: Mask) -> Pair:
    """Return the quantile cuts around some values. A range that reaches an extreme is left open, and hides it."""
    least, most = float(values[chosen].min()), float(values[chosen].max())
    if least == most and chosen.sum() >= FEWEST_SHOWN:
        return least, most
    return least if least > values.min() else -math.inf, most if most < values.max() else math.inf
