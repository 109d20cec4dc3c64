"""One test however many the instruments: the jackknife score (Matsushita and Otsu, 2024).

With u_g^X and u_g^W a unit's moments, T = Σ_{g ≠ h} u_h^X·u_g^W has mean zero at the true τ, whatever the instruments'
strength. Its variance needs two arrays, each with the axes (a, b, c, d) over the responses:

    seen  = Σ_g (u_g^a·Σ_{h ≠ g} u_h^c)(u_g^b·Σ_{h ≠ g} u_h^d),
    pairs = Σ_{g ≠ h} (u_g^a·u_h^c)(u_g^b·u_h^d), which is the part of `seen` that noise alone would give.
"""

from dataclasses import replace

import numpy as np

from ivbits.complier.anderson_rubin import Score
from ivbits.complier.first_stage import FirstStage
from ivbits.complier.moments import covariance_of
from ivbits.core.arrays import Floats
from ivbits.inference.variance import positive_part


def jackknifed(fixed: Score, stage: FirstStage, left_out: Floats, noise: Floats) -> Score:
    """Complete a score whose variance takes the first stage as fixed. `left_out` has both responses' first stages."""
    sample, probes = stage.sample, stage.basis.shape[1]

    def products(noise: Floats, first_stages: Floats) -> Floats:
        scores = (noise.T[:, None] * first_stages.T).reshape(4, -1).T
        return sample.covariance(scores).reshape(2, 2, 2, 2).swapaxes(1, 2)

    paired = noise * np.sqrt(stage.raised(noise[:, 1:]))
    covariance = covariance_of(sample, stage.basis, paired)
    if stage.net is None:
        # Two different probes give a trace with no bias.
        covariance *= (1 - np.eye(probes)) * np.sqrt(probes / (probes - 1))
    seen = products(noise, left_out)
    pairs = np.tensordot(covariance, covariance, ((2, 3), (2, 3))) - products(
        paired, sample.across(stage.own, paired)
    )
    # Each pair of units enters T twice, and the two terms covary: Σ_{g ≠ h} (u_g^W·u_h^X)(u_g^X·u_h^W).
    added = positive_part(pairs[:, 1, 1], np.array([fixed.scale, 1]))
    # Where effects are unequal, noise in the first stage reweights them (Lee, 2018).
    misfit = np.array([1, -fixed.totals[0] / fixed.totals[1]])

    def reweighting(products: Floats) -> Floats:
        return np.array([misfit @ products[1, 1] @ misfit, 2 * misfit @ products[:, 1, 1] @ misfit])

    # The estimate uses up one instrument's noise. Sparing a second's, and any negative part, keeps the level
    # with two weak instruments whose effects are opposite.
    added[0, 0] += np.maximum(
        reweighting(seen) - reweighting(pairs) * (1 - np.array([2, 1]) / stage.rank), 0
    ).sum()
    return replace(fixed, variances=fixed.variances + added)
