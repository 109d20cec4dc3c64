"""One test however many the instruments: the jackknife score (Matsushita and Otsu, 2024).

With u_g^X and u_g^W a unit's moments, T = Σ_{g ≠ h} u_h^X·u_g^W has mean zero at the true τ, whatever the instruments'
strength. Its variance needs two arrays, each with the axes (a, b, c, d) over the responses:

    seen  = Σ_g (u_g^a·Σ_{h ≠ g} u_h^c)(u_g^b·Σ_{h ≠ g} u_h^d),
    pairs = Σ_{g ≠ h} (u_g^a·u_h^c)(u_g^b·u_h^d), which is the part of `seen` that noise alone would give.
"""

from dataclasses import replace

import numpy as np

from ivbits.complier.anderson_rubin import Score, single
from ivbits.complier.first_stage import FirstStage
from ivbits.complier.moments import Moments, covariance_of
from ivbits.core.arrays import Floats


def jackknifed(fixed: Score, stage: FirstStage, left_out: Floats, noise: Floats) -> Score:
    """Complete a score whose variance takes the first stage as fixed. `left_out` has both responses' first stages."""
    sample, probes = stage.sample, stage.basis.shape[1]

    def products(noise: Floats, first_stages: Floats) -> Floats:
        scores = (noise[:, :, None] * first_stages[:, None]).reshape(-1, 4)
        return sample.covariance(scores).reshape(2, 2, 2, 2).swapaxes(1, 2)

    paired = noise * np.sqrt(stage.raised(noise[:, 1:]))
    covariance = covariance_of(sample, stage.basis, paired)
    if stage.net is None:
        # Two different probes give a trace with no bias.
        covariance *= (1 - np.eye(probes)) * np.sqrt(probes / (probes - 1))
    own = np.sum([way.sign * stage.own(way, paired) for way in sample.ways], axis=0)
    pairs = np.tensordot(covariance, covariance, ((2, 3), (2, 3))) - products(paired, own)
    return _completed(fixed, products(noise, left_out), pairs, stage.rank)


def score_of_two_samples(moments: Moments) -> Score:
    """Return the score from moments alone, where each person is too small a part of them to matter."""
    totals, covariance = moments.totals, moments.covariance
    if moments.rank == 1:
        return single(totals[:, 0], covariance[..., 0, 0], covariance[..., 0, 0], 0.0, np.inf)
    seen = np.einsum("abkl,ck,dl->abcd", covariance, totals, totals, optimize=True)
    left_out = totals @ totals[1] - np.einsum("akk->a", covariance[1])
    fixed = single(left_out, seen[..., 1, 1], seen[..., 1, 1], 0.0, np.inf)
    return _completed(fixed, seen, np.tensordot(covariance, covariance, ((2, 3), (2, 3))), moments.rank)


def _completed(fixed: Score, seen: Floats, pairs: Floats, rank: int) -> Score:
    if not fixed.totals[1] > 0:
        return fixed
    # Each pair of units enters T twice, and the two terms covary: Σ_{g ≠ h} (u_g^W·u_h^X)(u_g^X·u_h^W).
    scaling = np.outer([fixed.scale, 1], [fixed.scale, 1])
    values, vectors = np.linalg.eigh(pairs[:, 1, 1] / scaling)
    added = (vectors * np.maximum(values, 0)) @ vectors.T * scaling
    # Where effects are unequal, noise in the first stage reweights them (Lee, 2018).
    misfit = np.array([1, -fixed.totals[0] / fixed.totals[1]])

    def reweighting(products: Floats) -> Floats:
        return np.array([misfit @ products[1, 1] @ misfit, 2 * misfit @ products[:, 1, 1] @ misfit])

    # The estimate uses up one instrument's noise. Sparing a second's, and any negative part, keeps the level
    # with two weak instruments whose effects are opposite.
    added[0, 0] += np.maximum(reweighting(seen) - reweighting(pairs) * (1 - np.array([2, 1]) / rank), 0).sum()
    return replace(fixed, variances=fixed.variances + added)
