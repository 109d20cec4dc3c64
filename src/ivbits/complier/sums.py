"""The linear model of one instrument, in two passes over batches of rows, of which only sums are kept.

The first pass gives the slopes of Z, Y and X on the controls. The second totals the products of their residuals, of
which every estimate and variance is a function. Axes: c counts columns, k the covariates' orthonormal directions B, and
r the residuals (z, y, x).

CR2 needs z·(I − P_gg)^(−1/2)·r in each unit g. For a block B·Bᵀ that is z·r + (Bᵀz)·f(BᵀB)·(Bᵀr), where
f(λ) = ((1 − λ)^(−1/2) − 1)/λ. Each fixed effect adds its own such term, as if it were balanced against the rest. Where
that could move a variance by a hundredth, there is no answer from sums.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ivbits.complier.fixed_effects import Elimination, pair_sums
from ivbits.complier.leverage import inverse_power
from ivbits.complier.projection import DEPENDENT
from ivbits.core.arrays import Floats, Indices, ratio
from ivbits.inference.variance import crosstab, is_small, summed

# The products: 1, the six of the residuals, z times each one's noise, and then z·x times each column that is shown.
ONE, ZZ, ZY, ZX, YY, YX, XX, NOISE, SHOWN = *range(7), slice(7, 10), slice(10, None)
_PAIRS = [(0, 0), (0, 1), (0, 2), (1, 1), (1, 2), (2, 2)]
# Cross-products cannot be trusted for a column of which the controls leave less than this share.
_LEAST_LEFT = 1e-8
_SLIGHT_LEVERAGE, _MOST_UNIT_SUMS = 1e-3, 2e7
_MOST_ERROR, _LARGEST = 0.01, 1e150


@dataclass(frozen=True, eq=False)
class Batch:
    """Some rows.

    Attributes:
        columns: Ones, the covariates, and then Z, Y and X. Axes (c, row).
        factors: Each fixed effect's levels, the largest first. With none, there is one of a single level.
        shown: The columns whose means among compliers are wanted. Axes (column, row).
    """

    weight: Floats
    count: Floats
    columns: Floats
    factors: list[Indices]
    cluster: Indices | None
    shown: Sequence[Floats]


# Applies a function to each batch, and adds up the lists of arrays that it returns.
Totalled = Callable[[Callable[[Batch], list[Any]]], list[Any]]


@dataclass(frozen=True, eq=False)
class Sums:
    """All that is kept of the rows.

    Attributes:
        gram, counted: The columns' weighted cross-products, and their totals over people.
        levels: The people in each level of each factor.
        totals: Of the products.
        plain, robust: Those totals' covariance as fixest takes it, and with small blocks as units.
        spread: The noise's cross-products. Axes (r, r).
        fourths: The residuals' totals of fourth powers.
        carried: The totals over people of (w·z)² and (w·z)⁴.
        everyone: Each shown column's total with z².
        terms: What `correction` takes of the controls.
    """

    gram: Floats
    counted: Floats
    levels: list[Floats]
    totals: Floats
    plain: Floats
    robust: Floats
    spread: Floats
    fourths: Floats
    carried: Floats
    everyone: Floats
    terms: tuple[int, float, float]


class _Fit(NamedTuple):
    """B, the residuals, and then any directions that seem collinear, are mixture·columns less each factor's effects."""

    mixture: Floats
    effects: dict[int, Floats]
    masses: list[Floats]
    rank: int
    looseness: float


def sums_of(totalled: Totalled, sizes: Sequence[int], clusters: int, named: Sequence[bool]) -> Sums | None:
    """Return None if only the rows themselves would give the answer.

    Args:
        sizes: The number of levels of each factor.
        clusters: Their number, or 0.
        named: Whether each factor is the clusters' own column.
    """
    gram, counted, *rest = totalled(partial(_cross_products, sizes))
    levels, totals = [one[:, 0] for one in rest[: len(sizes)]], [one[:, 1:] for one in rest[: len(sizes)]]
    if not np.isfinite(gram).all() or (fit := _fitted(gram, totals, rest[len(sizes) :])) is None:
        return None
    small = is_small(levels[0]) & (not clusters)
    units, blocks = clusters or int(small.sum()), np.where(small, small.cumsum() - 1, -1)
    if units * (fit.rank + 4) ** 2 > _MOST_UNIT_SUMS:
        return None
    apart = [at for at, size in enumerate(sizes) if size > 1 and not named[at] and (at or clusters)]
    products, spread, fourths, carried, everyone, lost, share, plain, alone, *by_unit = totalled(
        partial(_products, fit, units, blocks, apart)
    )
    if (lost > DEPENDENT).any() or not all(1 / _LARGEST < one < _LARGEST for one in (*fourths, *carried)):
        return None
    share, overlap = share / products[ZZ], 0.0
    robust, nested, people = plain, [*named], counted[0] - sum((one == 1).sum() for one in levels)
    if units:
        heads, own, crossed, *pieces = by_unit
        restored = own.copy()
        added, *largest = _added_by_covariates(crossed, fit.rank + 1)
        restored[:, NOISE] = own[:, ZZ:YY] + added
        for at, (mass, *parts) in zip(apart, zip(*[iter(pieces)] * 4, strict=True), strict=True):
            nested[at] = bool(clusters) and (mass != 0).sum() == np.count_nonzero(levels[at])
            if at in fit.effects and not nested[at]:
                largest.append(
                    sparse.csr_array(mass * ratio(np.ones(1), fit.masses[at])).max(axis=1).toarray().ravel()
                )
                # The constant is counted already, among the covariates.
                whole = [np.reshape(one.sum(axis=1), (-1, 1)) for one in (mass, *parts)]
                restored[:, NOISE] += _added_by_factor(fit.masses[at], mass, *parts)
                restored[:, NOISE] -= _added_by_factor(gram[0, :1], *whole)
        # The leading term of what blocks do together, and not apart, in units weighted by the instrument.
        weights, total, most = own[:, ZZ] / products[ZZ], np.sum(largest, axis=0), np.max(largest, axis=0)
        overlap = weights @ (most * (total - most) / (1 - total).clip(1e-3) ** 2.5)
        share += weights @ (total - largest[0])
        robust, plain = alone + restored.T @ restored, own.T @ own if clusters else plain
    if overlap + share * fit.looseness > _MOST_ERROR:
        return None
    terms = (
        1 + fit.rank + sum(int((one > 1).sum()) - 1 for one, no in zip(levels, nested, strict=True) if not no)
    )
    counts = terms, people, (heads > any(nested)).sum() if clusters else people
    return Sums(gram, counted, levels, products, plain, robust, spread, fourths, carried, everyone, counts)


def _cross_products(sizes: Sequence[int], batch: Batch) -> list[Any]:
    weighted = np.empty((1 + len(batch.columns), len(batch.count)))
    weighted[0], mass = batch.count, batch.weight * batch.count
    np.multiply(batch.columns, mass, out=weighted[1:])
    products = weighted @ batch.columns.T
    totals = (
        summed(level, weighted.T, size) if size > 1 else products[None, :, 0]
        for level, size in zip(batch.factors, sizes, strict=True)
    )
    return [products[1:], products[0], *totals, *pair_sums(batch.factors, sizes, mass)]


def _fitted(gram: Floats, totals: list[Floats], pairs: list[Any]) -> _Fit | None:
    masses, pair = (
        [one[:, 0] for one in totals],
        dict(zip(combinations(range(len(totals)), 2), pairs, strict=True)),
    )
    # A factor that is constant within the first one's levels adds nothing.
    others = [at for at in range(1, len(totals)) if (pair[0, at] != 0).sum() > np.count_nonzero(masses[0])]
    effects, lengths = {0: ratio(totals[0], masses[0][:, None])}, np.sqrt(np.diag(gram))
    looseness = 0.0
    if others:
        used = [0, *others]
        equations = Elimination([masses[at] for at in used], [*map(pair.get, combinations(used, 2))])
        left = np.vstack([totals[at] - pair[0, at].T @ effects[0] for at in others])
        first, *rest = equations.effects(left, lambda: lengths)
        effects, looseness = dict(zip(used, [effects[0] + first, *rest], strict=True)), equations.looseness
    scale = np.diag(ratio(np.ones(1), lengths))
    within = gram - sum(totals[at].T @ one for at, one in effects.items())
    values, vectors = np.linalg.eigh((scale @ within @ scale)[1:-3, 1:-3])
    clear, vectors = values > _LEAST_LEFT, (scale[:, 1:-3] @ vectors).T
    basis = vectors[clear] / np.sqrt(values[clear, None])
    residuals = np.eye(len(gram))[-3:] - within[-3:] @ basis.T @ basis
    if (np.diag(residuals @ within @ residuals.T) <= _LEAST_LEFT * np.diag(gram)[-3:]).any():
        return None
    mixture = np.vstack([basis, residuals, vectors[~clear]])
    return _Fit(mixture, {at: mixture @ one.T for at, one in effects.items()}, masses, len(basis), looseness)


def _products(fit: _Fit, units: int, blocks: Indices, apart: Sequence[int], batch: Batch) -> list[Any]:
    weight, mass, net = batch.weight, batch.weight * batch.count, fit.mixture @ batch.columns
    for at, table in fit.effects.items():
        net -= table.take(batch.factors[at], axis=1) if table.shape[1] > 1 else table
    basis, residuals, lost = np.split(net, [fit.rank, fit.rank + 3])
    shares = (ratio(np.ones(1), fit.masses[at]).take(batch.factors[at]) for at in fit.effects)
    noise = residuals * inverse_power(weight * (next(shares) + np.einsum("ki,ki->i", basis, basis)), 0.5)
    for share in (others := [weight * one for one in shares]):
        noise *= inverse_power(share, 0.5)
    products = np.empty((SHOWN.start + len(batch.shown), len(mass)))
    products[ONE], products[NOISE] = 1, residuals[0] * noise
    for row, (one, other) in zip(products[ZZ:], _PAIRS, strict=False):
        np.multiply(residuals[one], residuals[other], out=row)
    for row, values in zip(products[SHOWN], batch.shown, strict=True):
        np.multiply(products[ZX], values, out=row)
    carried, counted = weight**2 * products[ZZ], mass * products[ZZ]
    found = [
        products @ mass,
        (noise * mass) @ noise.T,
        products[[ZZ, YY, XX]] ** 2 @ mass,
        np.array([batch.count @ carried, batch.count @ carried**2]),
        np.array([counted @ values for values in batch.shown]),
        lost**2 @ mass,
        sum(counted @ share for share in others),
    ]
    unit, rows = batch.cluster, slice(None)
    plain = alone = np.zeros((len(products),) * 2)
    if unit is None:
        scaled = products * np.sqrt(mass * weight)
        plain = scaled @ scaled.T
        if not units:
            return [*found, plain, plain]
        rows = np.flatnonzero((unit := blocks.take(batch.factors[0])) >= 0)  # type: ignore[assignment]
        unit, scaled = unit[rows], scaled[:, rows]
        alone = plain - scaled @ scaled.T
    mass, columns = mass[rows], [np.full(len(unit), fit.masses[0].sum() ** -0.5), *net[: fit.rank + 3, rows]]
    weighted = [one * mass for one in columns]
    crossed = [
        summed(unit, weighted[at] * other, units) for at in range(fit.rank + 1) for other in columns[at:]
    ]
    found += [
        plain,
        alone,
        summed(unit, batch.count[rows], units),
        summed(unit, (products[:, rows] * mass).T, units),
    ]
    return [
        *found,
        np.array(crossed),
        *(
            crosstab(unit, batch.factors[at][rows], values, (units, len(fit.masses[at])))
            for at in apart
            for values in (mass, *weighted[-3:])
        ),
    ]


def _added_by_covariates(crossed: Floats, rank: int) -> tuple[Floats, Floats]:
    """Return (Bᵀz)·f(BᵀB)·(Bᵀr) with axes (unit, r), from the upper triangle of each unit's Bᵀ·(B, r).

    B starts with the constant. The second array has each unit's largest leverage on the rest.
    """
    whole = np.zeros((crossed.shape[1], rank, rank + 3))
    whole[:, *np.triu_indices(rank, m=rank + 3)] = crossed.T
    gram, totals = whole[..., :rank], whole[..., rank:]
    moved, large = totals / 2, np.einsum("gkk->g", gram) > _SLIGHT_LEVERAGE
    values, vectors = np.linalg.eigh(gram[large], "U")
    values = values.clip(_SLIGHT_LEVERAGE**2)
    moved[large] = vectors @ (
        ((inverse_power(values, 0.5) - 1) / values)[..., None] * (vectors.mT @ totals[large])
    )
    largest = np.einsum("gkk->g", gram[:, 1:, 1:])
    largest[large] = np.linalg.eigvalsh(gram[large, 1:, 1:], "U").max(axis=1, initial=0)
    return np.einsum("gk,gkr->gr", totals[..., 0], moved), largest


def _added_by_factor(sizes: Floats, mass: Any, z: Any, y: Any, x: Any) -> Floats:
    """Return the same for a fixed effect, from totals with axes (unit, level)."""
    added = sparse.csr_array(mass)
    added.data = ratio(inverse_power(added.data / sizes[added.indices], 0.5) - 1, added.data)
    added = (added if sparse.issparse(z) else added.toarray()) * z
    return np.column_stack([(added * one).sum(axis=1) for one in (z, y, x)])
