"""The instruments' moments with some responses, and their covariance, with the instruments made orthonormal."""

from dataclasses import dataclass

import numpy as np

from ivbits.complier.first_stage import FirstStage
from ivbits.core.arrays import Floats
from ivbits.inference.variance import Sample


@dataclass(frozen=True, eq=False)
class Moments:
    """Axes: k counts the orthonormal instruments, and r the responses, outcome first.

    Attributes:
        totals: Axes (r, k).
        covariance: Not centred, so that it holds under the hypothesis tested. Axes (r, r, k, k).
        loadings: Each instrument as given, in terms of the orthonormal ones. Axes (k, instrument).
        spread, gram: With equal variances and no clusters the covariance would be spread[r, r]·gram[k, k].
        doubt: For each instrument as given; see `Sample.doubt`.
    """

    totals: Floats
    covariance: Floats
    loadings: Floats
    spread: Floats
    gram: Floats
    doubt: Floats

    @property
    def rank(self) -> int:
        return len(self.loadings)

    def between(self, first: Floats, second: Floats) -> Floats:
        """Return the covariance of the moments of two mixtures of the responses. Axes (k, k)."""
        return np.tensordot(np.outer(first, second), self.covariance)

    def guarded(self, direction: Floats) -> Floats:
        """Return the covariance for one mixture, raised toward any larger pooled one."""
        root = np.linalg.cholesky(self.gram)
        inverse = np.linalg.inv(root)
        values, vectors = np.linalg.eigh(inverse @ self.between(direction, direction) @ inverse.T)
        values += self.doubt.max() * np.maximum(direction @ self.spread @ direction - values, 0)
        axes = root @ vectors
        return np.asarray((axes * values) @ axes.T)


def covariance_of(sample: Sample, basis: Floats, noise: Floats) -> Floats:
    """Return the covariance of each direction's total with each response. Axes (r, r, k, k)."""
    responses, rank = noise.shape[1], basis.shape[1]
    covariance = sample.covariance((noise.T[:, None] * basis.T).reshape(-1, len(noise)).T)
    return covariance.reshape(responses, rank, responses, rank).swapaxes(1, 2)


def moments_of(stage: FirstStage, responses: Floats, noise: Floats) -> Moments:
    """Return the moments of instruments that each have a column. `noise` is the responses, restored."""
    assert stage.net is not None
    sample, basis = stage.sample, stage.basis
    weighted = (sample.weight != 1).any()
    gram = Sample(sample.weight, sample.count).covariance(basis) if weighted else np.eye(stage.rank)
    return Moments(
        (responses.T * sample.mass) @ basis,
        covariance_of(stage.units, basis, noise),
        stage.loadings,
        sample.spread(noise),
        gram,
        sample.doubt(stage.net, responses),
    )
