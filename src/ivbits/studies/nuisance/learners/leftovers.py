"""Rough predictions of a model's residuals, which show what it has missed.

Each is a local average or a projection, with nothing selected and nothing shrunk. That makes it far too noisy to
serve as a learner, but its noise is unrelated to any other model's residuals, and averages out against them. A test
of what they find is near a threshold in many studies, so they take nothing from the study's seed.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ivbits.core.arrays import Floats, Indices
from ivbits.core.parallel import cores
from ivbits.inference.variance import crossed
from ivbits.studies.nuisance.learners.features import Features
from ivbits.studies.nuisance.learners.terms import Waves

# Given the rows' weights and their residuals times those, predicts every row's residual. Axes (row, target).
Smoother = Callable[[Floats, Floats], Floats]

_PARTS = 5
_LEAST_IN_A_BOX, _MOST_COLUMNS_TRIED = 3, 8
# A large sample gets fewer trees, to save time.
_FEWEST_TREES, _MOST_TREES, _ROWS_IN_ALL_TREES = 6, 16, 400_000
ROWS_FOR_A_PRODUCT = 2
# Directions with less variance are dropped, and values are clipped, or a few rows would carry a product.
_LEAST_VARIANCE, _MOST_DEVIATIONS = 0.05, 3.0


def missed(
    features: Features, fitted: Floats, residuals: Floats, weight: Floats, groups: list[Indices]
) -> list[Floats]:
    """Predict each row's residuals, by each smoother, from rows that share none of its groups. Axes (row, target)."""
    rng, found = np.random.default_rng(0), []
    parts = np.array([rng.permutation(group.max() + 1)[group] % _PARTS for group in groups]).T
    _, firsts, kind = np.unique(crossed(*parts.T), return_index=True, return_inverse=True)
    # Rounded, or the last digits would break the ties of a discrete covariate.
    for smooth in _smoothers(features, fitted.astype("f4").astype(float)):
        found.append(np.zeros(residuals.shape))
        for at, first in enumerate(firsts):
            if (others := weight * (parts != parts[first]).all(axis=1)).any():
                found[-1][kind == at] = smooth(others, others[:, None] * residuals)[kind == at]
    return found


def _smoothers(features: Features, fitted: Floats) -> Iterator[Smoother]:
    """Yield a smoother for each kind of shape that the default learner is slow to find."""
    yield _of_fitted(fitted)
    if columns := len(features.columns):
        yield _of_neighbours(features, fitted)
        if columns * (columns + 1) / 2 * ROWS_FOR_A_PRODUCT <= len(features):
            yield partial(_of_products, _whitened(features.values).clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS))


def _of_fitted(fitted: Floats) -> Smoother:
    """A curve in the fitted value. Its straight part would show only the model's noise."""
    bases = []
    for one in fitted.T:
        straight, waves = _whitened(one[:, None]), Waves.of(one)(one)
        bases.append(_whitened(waves - straight @ (straight.T @ waves) / len(one)))

    def smooth(weight: Floats, pulls: Floats) -> Floats:
        curves = [basis @ (pull @ basis) for basis, pull in zip(bases, pulls.T, strict=True)]
        return np.asarray(np.column_stack(curves) / weight.sum())

    return smooth


def _of_neighbours(features: Features, fitted: Floats) -> Smoother:
    """Means in small boxes. Trees on the fitted values cut them along the covariates that matter."""
    from sklearn.ensemble import ExtraTreesRegressor

    tried = min(len(features.columns), _MOST_COLUMNS_TRIED)
    trees = int(np.clip(_ROWS_IN_ALL_TREES / len(features), _FEWEST_TREES, _MOST_TREES))
    forest = ExtraTreesRegressor(
        trees, min_samples_leaf=_LEAST_IN_A_BOX, max_features=tried, random_state=0, n_jobs=cores()
    )
    boxes = forest.fit(features.places, _standard(fitted).mean(axis=1)).apply(features.places).T

    def smooth(weight: Floats, pulls: Floats) -> Floats:
        total = np.zeros(pulls.shape)
        for box in boxes:
            sums = np.column_stack([np.bincount(box, pull) for pull in pulls.T])
            total += (sums / np.bincount(box, weight).clip(1e-300)[:, None])[box]
        return total / len(boxes)

    return smooth


def _of_products(axes: Floats, weight: Floats, pulls: Floats) -> Floats:
    """All squares and products at once, since many that are each too weak to be admitted can add up."""
    forms = [((axes @ ((axes.T * pull) @ axes)) * axes).sum(axis=1) for pull in pulls.T]
    return np.asarray((np.column_stack(forms) - np.mean(forms, axis=1)) / (2 * weight.sum()))


def _standard(values: Floats) -> Floats:
    """Centre and scale the columns. One that is constant but for rounding becomes zero."""
    spread = values.std(axis=0)
    varies = spread > 1e-9 * np.abs(values).max(axis=0)
    return np.asarray((values - values.mean(axis=0)) / np.where(varies, spread, np.inf))


def _whitened(values: Floats) -> Floats:
    """Return uncorrelated mixtures of the columns, with mean 0 and variance 1."""
    values = _standard(values)
    variances, axes = np.linalg.eigh(values.T @ values / len(values))
    kept = variances > _LEAST_VARIANCE
    return np.asarray(values @ (axes[:, kept] / np.sqrt(variances[kept])))
