"""Rough predictions of a fit's residuals, which show what it has missed.

Each is a local average or a projection, with nothing selected and nothing shrunk. That makes it far too noisy to
serve as a learner, but its noise is unrelated to any other fit's residuals, and averages out against them.
"""

from collections.abc import Callable, Iterator

import numpy as np

from ivbits.core.arrays import Floats
from ivbits.studies.nuisance.learners.features import Features

# Given the rows' weights and their residuals times those, predicts every row's residual. Axes (row, target).
Smoother = Callable[[Floats, Floats], Floats]

_LEAST_IN_A_BOX, _MOST_COLUMNS_TRIED = 3, 8
# A large sample gets fewer trees, to save time.
_FEWEST_TREES, _MOST_TREES, _ROWS_IN_ALL_TREES = 6, 16, 400_000
_WAVES = 6
_ROWS_FOR_A_PRODUCT = 4
# Directions with less variance are dropped, and values are clipped, or a few rows would carry a product.
_LEAST_VARIANCE, _MOST_DEVIATIONS = 0.05, 3.0


def smoothers(features: Features, fitted: Floats, seed: int) -> Iterator[Smoother]:
    """Yield a smoother for each kind of shape that the default learner is slow to find."""
    yield _of_fitted(fitted)
    if columns := len(features.columns):
        yield _of_neighbours(features, fitted, seed)
        if columns * (columns + 1) / 2 * _ROWS_FOR_A_PRODUCT <= len(features):
            yield _of_products(features.values)


def _of_fitted(fitted: Floats) -> Smoother:
    """A curve in the fitted value, as where a chance levels off. Its straight part would show only the fit's noise."""
    bases = []
    for one in fitted.T:
        rank = np.searchsorted(np.sort(one), one) / len(one)
        straight = _whitened(one[:, None])
        waves = np.cos(np.pi * np.outer(rank, np.arange(1, _WAVES + 1)))
        bases.append(_whitened(waves - straight @ (straight.T @ waves) / len(one)))

    def smooth(weight: Floats, pulls: Floats) -> Floats:
        curves = [basis @ (pull @ basis) for basis, pull in zip(bases, pulls.T, strict=True)]
        return np.asarray(np.column_stack(curves) / weight.sum())

    return smooth


def _of_neighbours(features: Features, fitted: Floats, seed: int) -> Smoother:
    """Means in small boxes. Trees on the fitted values cut them along the covariates that matter."""
    from sklearn.ensemble import ExtraTreesRegressor

    tried = min(len(features.columns), _MOST_COLUMNS_TRIED)
    trees = int(np.clip(_ROWS_IN_ALL_TREES / len(features), _FEWEST_TREES, _MOST_TREES))
    forest = ExtraTreesRegressor(
        trees, min_samples_leaf=_LEAST_IN_A_BOX, max_features=tried, random_state=seed
    )
    boxes = forest.fit(features.places, _standard(fitted).mean(axis=1)).apply(features.places).T

    def smooth(weight: Floats, pulls: Floats) -> Floats:
        total = np.zeros(pulls.shape)
        for box in boxes:
            sums = np.column_stack([np.bincount(box, pull) for pull in pulls.T])
            total += (sums / np.bincount(box, weight).clip(1e-300)[:, None])[box]
        return total / len(boxes)

    return smooth


def _of_products(values: Floats) -> Smoother:
    """All squares and products at once, since many that are each too weak to be admitted can add up."""
    axes = _whitened(values).clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)

    def smooth(weight: Floats, pulls: Floats) -> Floats:
        forms = [((axes @ ((axes.T * pull) @ axes)) * axes).sum(axis=1) for pull in pulls.T]
        return np.asarray((np.column_stack(forms) - np.mean(forms, axis=1)) / (2 * weight.sum()))

    return smooth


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
