"""The mean of a score, against textbook formulas and its own sampling distribution."""

import numpy as np
import pytest
from scipy import stats

from ivbits.data.rows import Rows
from ivbits.inference.mean import Mean, pooled


def estimate(scores, *clusters, weight=None, batches=1):
    size, mean = len(scores), Mean()
    ways = np.array(clusters, np.intp).reshape(len(clusters), size).T
    rows = Rows(
        {}, {}, {}, np.ones(size) if weight is None else weight, ways, np.arange(size), np.ones(size, int)
    )
    for part in np.array_split(np.arange(size), batches):
        mean.add(rows.take(part), scores[part])
    return mean.estimate()


def test_equal_clusters_give_the_t_interval_of_their_means():
    scores = 1e8 + np.random.default_rng(0).normal(size=(8, 5)) + np.arange(8)[:, None]
    expected = stats.ttest_1samp(scores.mean(axis=1), 0).confidence_interval()
    for found in (estimate(scores.mean(axis=1)), estimate(scores.ravel(), np.repeat(range(8), 5))):
        assert (found.lower(0.025)[0], found.upper(0.025)[0]) == pytest.approx(expected, abs=1e-6)


def test_unequal_clusters_give_the_jackknife():
    rng = np.random.default_rng(0)
    scores, weight, cluster = (
        rng.normal(size=200),
        rng.lognormal(size=200),
        rng.geometric(0.4, 200).clip(1, 6),
    )
    scores += cluster
    left_out = [np.average(scores[cluster != one], weights=weight[cluster != one]) for one in range(1, 7)]
    found = estimate(scores, cluster, weight=weight)
    assert found.covariance[0, 0] == pytest.approx(5 / 6 * ((left_out - found.value) ** 2).sum())
    assert found.df < 4


@pytest.mark.parametrize("ways", [0, 1, 2])
def test_batches_change_nothing(ways):
    rng = np.random.default_rng(0)
    scores, weight, clusters = (
        rng.normal(size=(300, 3)),
        rng.lognormal(size=300),
        rng.integers(9, size=(ways, 300)),
    )
    whole, parts = (estimate(scores, *clusters, weight=weight, batches=batches) for batches in (1, 7))
    np.testing.assert_allclose(parts.value, np.average(scores, axis=0, weights=weight))
    np.testing.assert_allclose(parts.covariance, whole.covariance)
    assert parts.df == pytest.approx(whole.df)


@pytest.mark.parametrize("sizes", [(6,), (25,), (8, 12)])
def test_few_unequal_clusters_keep_the_level(sizes):
    rng, missed = np.random.default_rng(0), 0
    for _ in range(600):
        clusters = [(size * rng.random(300) ** 2).astype(int) for size in sizes]
        shocks = sum(rng.normal(size=size)[cluster] for size, cluster in zip(sizes, clusters, strict=True))
        found = estimate(shocks + rng.normal(size=300), *clusters, weight=rng.lognormal(0, 0.7, 300))
        missed += not found.lower(0.025) <= 0 <= found.upper(0.025)
    assert 0 < missed <= stats.binom.ppf(0.95, 600, 0.05)


@pytest.mark.parametrize("ways", [0, 1, 2])
def test_a_count_is_that_many_rows(ways):
    rng = np.random.default_rng(0)
    scores, weight, count = rng.normal(size=(60, 2)), rng.lognormal(size=60), rng.integers(1, 30, size=60)
    clusters, mean = rng.integers(6, size=(ways, 60)), Mean()
    mean.add(Rows({}, {}, {}, weight * count, clusters.T, np.cumsum(count) - count, count), scores)
    whole = estimate(scores.repeat(count, 0), *clusters.repeat(count, 1), weight=weight.repeat(count))
    for name, value in vars(mean.estimate()).items():
        np.testing.assert_allclose(value, getattr(whole, name))


def test_clusters_never_shrink_the_error():
    scores = np.tile([1.0, -1.0], 50)
    assert estimate(scores, np.arange(100) // 10).error == pytest.approx(estimate(scores).error)


def test_repeats_never_shrink_the_error():
    scores = np.random.default_rng(0).normal(size=(3, 100))
    repeats = [estimate(one) for one in scores]
    assert pooled(repeats).value[0] == pytest.approx(scores.mean())
    assert pooled(repeats).error[0] >= np.mean([one.error[0] for one in repeats])
