"""The moments Σ Z̃·Ỹ and Σ Z̃·X̃, and their covariance, with the instruments made orthonormal."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from ivbits.core.arrays import Floats, Indices
from ivbits.core.table import Table
from ivbits.inference.complier.residuals import POPULATION, Residuals
from ivbits.inference.design_effect import ratio

_COLLINEAR = 1e-9
_BATCH_ENTRIES = 2_000_000


@dataclass(frozen=True, eq=False)
class Moments:
    """Axes: k counts the orthonormal instruments, and r the responses, outcome first.

    Attributes:
        totals: Axes (r, k).
        covariance: Not centred, so that it holds under the hypothesis tested. Axes (r, r, k, k).
        loadings: Each instrument as given, in terms of the orthonormal ones. Axes (k, instrument).
        spread, gram: With equal variances and no clusters the covariance would be spread[r, r]·gram[k, k].
        doubt: For each instrument as given; see `Sample.doubt`.
        scatter: For each response, the trace of the usual robust covariance of its coefficients, which is centred.
        allowance: See `Sample`.
    """

    totals: Floats
    covariance: Floats
    loadings: Floats
    spread: Floats
    gram: Floats
    doubt: Floats
    scatter: Floats
    allowance: float = 0.0

    @property
    def rank(self) -> int:
        return len(self.loadings)

    def between(self, first: Floats, second: Floats) -> Floats:
        """Return the covariance of the moments of two mixtures of the responses. Axes (k, k)."""
        return np.tensordot(np.outer(first, second), self.covariance)

    def guarded(self, direction: Floats) -> Floats:
        """Return the covariance for one mixture, raised toward any larger pooled one, and by the allowance."""
        root = np.linalg.cholesky(self.gram)
        relative = np.linalg.solve(root, np.linalg.solve(root, self.between(direction, direction)).T)
        values, vectors = np.linalg.eigh(relative)
        pooled = direction @ self.spread @ direction
        values += self.doubt.max() * np.maximum(pooled - values, 0) + self.allowance * pooled
        return np.asarray((root @ vectors * values) @ (root @ vectors).T)


@dataclass(frozen=True, eq=False)
class Projection:
    """The first stage of some residuals.

    Attributes:
        coefficients: Of the instruments as given.
        fitted: The first stage's value in each row.
        own: The part of `fitted` that comes from the row's own unit.
        noise: The responses with `Sample.restored` applied.
    """

    moments: Moments
    coefficients: Floats
    fitted: Floats
    own: Floats
    noise: Floats


def project(residuals: Residuals) -> Projection:
    """Project the responses on the instruments, in one pass over the units."""
    sample, pattern = residuals.sample, residuals.pattern
    whitening, loadings = _orthonormal(residuals.instruments, residuals.by_pattern(sample.mass))
    basis, rank = residuals.instruments @ whitening, len(loadings)
    totals = np.stack([residuals.by_pattern(sample.mass * one) @ basis for one in residuals.responses.T])
    fitted = (basis @ totals.T)[pattern]
    noise = sample.restored(np.hstack([residuals.responses, residuals.responses - fitted]))
    covariance, own, scatter = np.zeros((2 * rank, 2 * rank)), np.zeros(len(pattern)), np.zeros(2)
    for sign, grouping in sample.groupings:
        for rows, block in _batches(grouping, rank):
            instruments = basis[pattern[rows]]
            outcome, treatment, *errors = (block @ (instruments * one[:, None]) for one in noise[rows].T)
            both = np.hstack([outcome, treatment])
            covariance += sign * (both.T @ both)
            scatter += [sign * np.vdot(error, error) for error in errors]
            own[rows] += sign * np.einsum("ik,ik->i", instruments, block.T @ treatment) / sample.mass[rows]
    people = sample.count.sum()
    squares, fourths = (residuals.by_pattern(sample.count * sample.weight**power) for power in (2, 4))
    squared = residuals.instruments**2
    moments = Moments(
        totals,
        covariance.reshape(2, rank, 2, rank).swapaxes(1, 2),
        loadings,
        (noise[:, :2].T * sample.mass) @ noise[:, :2] / sample.mass.sum(),
        (basis.T * squares) @ basis,
        sample.doubt(ratio((squares @ squared) ** 2, fourths @ squared**2), residuals.responses),
        np.abs(scatter) * people / (people - rank) if people > rank + 1 else np.full(2, np.inf),
        sample.allowance,
    )
    return Projection(moments, whitening @ totals[1], fitted[:, 1], own, noise[:, :2])


def of_two_samples(table: Table, treatments: Floats, outcomes: Floats) -> tuple[Moments, float]:
    """Return the moments of two samples, with the P(z) of the one that shows the treatment, and that one's size."""
    assert table.outcome_sample is not None
    uptake, results = (
        one * (POPULATION if table.exact else 1) for one in (table.cells[0].sum(axis=2), table.outcome_sample)
    )
    sizes = uptake.sum(axis=1)
    instruments = np.eye(len(sizes)) - sizes / sizes.sum()
    whitening, loadings = _orthonormal(instruments, sizes)
    basis = instruments @ whitening * sizes[:, None]
    totals, covariance = np.zeros((2, len(loadings))), np.zeros((2, 2, len(loadings), len(loadings)))
    for response, (counts, values) in enumerate([(results, outcomes), (uptake, treatments)]):
        people = counts.sum(axis=1)
        totals[response] = (counts @ (values - values[0]) / people) @ basis
        # One more person at each extreme gives a small or uniform arm a variance (Agresti and Caffo, 2000).
        padded = counts + np.isin(np.arange(len(values)), [values.argmin(), values.argmax()])
        deviations = values - (padded @ values / (people + 2))[:, None]
        variances = (padded * deviations**2).sum(axis=1) / (people + 1) / people
        covariance[response, response] = (basis.T * variances) @ basis
    traces, rank = np.einsum("abkk->ab", covariance), len(loadings)
    pooled = traces / max(rank, 1), np.eye(rank)
    return Moments(totals, covariance, loadings, *pooled, np.zeros(len(sizes)), np.diag(traces)), sizes.sum()


def _orthonormal(instruments: Floats, mass: Floats) -> tuple[Floats, Floats]:
    """Return the matrix that makes the instruments orthonormal, and the one that leads back."""
    gram = (instruments.T * mass) @ instruments
    lengths = np.sqrt(np.diag(gram))
    values, vectors = np.linalg.eigh(ratio(gram, np.outer(lengths, lengths)))
    kept = values > _COLLINEAR
    roots, vectors = np.sqrt(values[kept]), vectors[:, kept]
    return ratio(vectors / roots, lengths[:, None]), (vectors * roots).T * lengths


def _batches(grouping: csr_array, rank: int) -> Iterator[tuple[Indices, csr_array]]:
    """Yield the rows of some whole units, and the matrix that totals them."""
    starts = np.searchsorted(grouping.indptr, np.arange(0, grouping.nnz, _BATCH_ENTRIES // max(rank, 1)))
    for start, stop in pairwise(np.unique([*starts, grouping.shape[0]])):
        block = grouping[start:stop]
        yield (
            block.indices.astype(np.intp),
            csr_array((block.data, np.arange(block.nnz), block.indptr), (stop - start, block.nnz)),
        )
