"""Whether a candidate moves the treatment, given the other candidates: I(Z; X | V) and its test."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ivbits.core.arrays import Floats
from ivbits.core.information import conditional_information
from ivbits.data.candidates import Candidate
from ivbits.tables.regions.design_effect import effective_counts, independent
from ivbits.tables.regions.independence import deviance_from_independence, pearson
from ivbits.tables.regions.law import chi2_tail

# Noise needs no confounding, so it wins whenever it passes this test. The level is strict for that reason.
RELEVANCE_ALPHA = 0.001
_DENSE = 25  # With expected counts below this, χ² is not trusted so far into its tail.
_ENOUGH_AS_LARGE = 10
_MOST_SHUFFLES = 2_000_000
_BATCH_CELLS = 1_000_000


@dataclass(frozen=True)
class Relevance:
    """I(Z; X | V) in bits, and the p-value of the hypothesis that it is zero."""

    information: float
    p_value: float


def relevance(candidate: Candidate, level: float, random: np.random.Generator) -> Relevance:
    """Measure and test the link, with enough precision to tell whether the p-value is below `level`."""
    table = candidate.table
    counts, clusters = effective_counts(table)
    uptake = np.moveaxis(candidate.unmerge(counts).sum(axis=4), 3, 1)  # (stratum, v, z, x)
    uptake = uptake.reshape(-1, *uptake.shape[2:])
    information = conditional_information(uptake.swapaxes(0, 1) / uptake.sum())
    if table.exact:
        return Relevance(information, float(information <= 1e-12))
    layers = [layer[layer.any(axis=1)][:, layer.any(axis=0)] for layer in uptake]
    layers = [layer for layer in layers if min(layer.shape) > 1]
    if not layers:
        return Relevance(information, 1.0)
    statistic, freedom = pearson(uptake)
    p_value = chi2_tail(statistic, freedom, clusters)
    if min(independent(layer).min() for layer in layers) < _DENSE:
        shuffled = _shuffle_test(layers, level / table.cuts_tried, random)
        # Effective counts are not rows that could be shuffled, so both approximations must agree.
        p_value = max(p_value, shuffled) if table.weights or table.clusters else shuffled
    return Relevance(information, min(p_value * table.cuts_tried, 1.0))


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjust p-values so that the chance of any false rejection is controlled, however they are dependent."""
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return [min(float(value), 1.0) for value in adjusted]


def _shuffle_test(layers: list[Floats], level: float, random: np.random.Generator) -> float:
    """Compare the deviance with that of random tables with the same margins.

    It stops once a few are as large, and the p-value is that of Besag and Clifford's sequential test.
    """
    from scipy.special import kl_div
    from scipy.stats import random_table

    observed = sum(map(deviance_from_independence, layers))
    # A Chernoff bound on the deviance, good at every sample size, spares a strong link the shuffling.
    freedom = sum(layer.size - 1 for layer in layers)
    if observed > 2 * freedom:
        bound = math.exp(freedom - observed / 2 + freedom * math.log(observed / (2 * freedom)))
        if bound < level / 1000:
            return bound
    whole = [np.ceil(layer - 1e-9).astype(int) for layer in layers]
    tables = [random_table(layer.sum(axis=1), layer.sum(axis=0)) for layer in whole]
    most, done, as_large = min(math.ceil(_ENOUGH_AS_LARGE / level), _MOST_SHUFFLES), 0, 0
    while done < most:
        size = min(max(3 * done, 200), most - done, _BATCH_CELLS // max(layer.size for layer in layers))
        deviances = np.zeros(size)
        for table, layer in zip(tables, whole, strict=True):
            deviances += 2 * kl_div(table.rvs(size=size, random_state=random), independent(1.0 * layer)).sum(
                axis=(1, 2)
            )
        running = as_large + np.cumsum(deviances >= observed * (1 - 1e-9) - 1e-9)
        if running[-1] >= _ENOUGH_AS_LARGE:
            return _ENOUGH_AS_LARGE / (done + int(np.argmax(running >= _ENOUGH_AS_LARGE)) + 1)
        done, as_large = done + size, int(running[-1])
    return (as_large + 1) / (done + 1)
