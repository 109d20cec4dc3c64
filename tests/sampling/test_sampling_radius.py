"""The regions against published values, exact sums, and the invariances of weights and clusters."""

import itertools
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import kl_div

import ivbits
from ivbits import Table
from ivbits.tables.model.assumptions import ModelClass
from ivbits.tables.regions.design_effect import effective_counts
from ivbits.tables.regions.independence import mean_excess, shuffled_deviance
from ivbits.tables.regions.region import Sampling

ROLES = {"instrument": "z", "treatment": "x", "outcome": "y"}
PURPOSES = ("test", "interval", "band")


def radius(table, purpose="interval", alpha=0.05, region="profile", **limits):
    return Sampling(table, ModelClass(**limits), alpha, region).evidence(purpose).radius


def reach(table, purpose="interval", **limits):
    """Return the radius for each effective row, which is what sets the margin."""
    evidence = Sampling(table, ModelClass(**limits)).evidence(purpose)
    return evidence.radius / evidence.counts.sum()


@pytest.fixture(scope="module")
def rows():
    random = np.random.default_rng(0)
    z, v = random.integers(2, size=(2, 2000))
    x = (random.random(2000) < 0.3 + 0.4 * z).astype(int)
    y = (random.random(2000) < 0.3 + 0.2 * x).astype(int)
    return pd.DataFrame(
        {"z": z, "x": x, "y": y, "v": v, "w": random.lognormal(0, 0.5, 2000), "id": range(2000)}
    )


def test_lipid_matches_the_published_finite_sample_interval():
    # As the R package multChernoff publishes it.
    lipid = ivbits.example("lipid")
    assert radius(lipid, region="finite") == pytest.approx(27.82, abs=0.01)
    assert ivbits.bounds(lipid, region="finite").interval == pytest.approx((0.151, 0.907), abs=5e-4)
    lower, upper = ivbits.bounds(lipid).interval
    assert 0.151 < lower < 0.3913 and 0.7792 < upper < 0.907


@pytest.mark.parametrize(
    ("region", "floor", "interval"), [("chi2", 0.563, (0.043, 0.590)), ("finite", 0.364, (-0.078, 0.637))]
)
def test_drug_matches_general_solvers(region, floor, interval):
    # The references keep one state explicit. Ours keep two, so they may be a little tighter.
    drug = ivbits.example("drug")
    # The floors are given to three places, and our region is drawn with tangents, just outside the true one.
    thousandths = round(1000 * ivbits.common_entropy(drug, region=region).confidence_limit)
    assert abs(thousandths - round(1000 * floor)) <= 1
    lower, upper = ivbits.bounds(drug, 0.9, region=region).interval
    assert interval[0] - 1e-3 <= lower <= interval[0] + 0.02
    assert interval[1] - 0.02 <= upper <= interval[1] + 1e-3


@pytest.mark.parametrize("name", ["lipid", "drug", "vitamin_a", "flu"])
def test_margin_is_a_fifth_narrower_than_the_whole_region(name):
    default, whole = (ivbits.bounds(ivbits.example(name), region=region) for region in ("profile", "chi2"))
    plain = default.upper - default.lower
    assert np.ptp(default.interval) - plain <= 0.8 * (np.ptp(whole.interval) - plain)


@pytest.mark.parametrize(
    ("shape", "freedoms"), [((2, 2, 2), (2, 3, 6)), ((3, 2, 4), (12, 13, 21)), ((5, 2, 2, 2), (10, 11, 34))]
)
@pytest.mark.parametrize("count", [10**6, 10**12])
def test_large_tables_get_the_chi_squared_quantiles(shape, freedoms, count):
    table = Table.from_counts(np.full(shape, count))
    expected = stats.chi2.isf(0.05, freedoms)
    assert [radius(table, purpose) for purpose in PURPOSES] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("region", ["profile", "chi2", "finite"])
@pytest.mark.parametrize("alpha", [0.3, 0.05, 1e-9])
def test_p_value_inverts_the_radius(region, alpha):
    sampling = Sampling(replace(ivbits.example("lipid"), cuts_tried=9), ModelClass(), alpha, region)
    assert sampling.p_value(sampling.evidence("test").radius) == pytest.approx(alpha, rel=1e-6)


def test_p_value_inverts_the_radius_with_clusters(rows):
    table = ivbits.tabulate(rows.assign(id=rows.id % 12), **ROLES, cluster="id")
    assert effective_counts(table)[1] < 12
    sampling = Sampling(table, ModelClass())
    assert sampling.p_value(sampling.evidence("test").radius) == pytest.approx(0.05, rel=1e-6)


def test_shuffled_deviance_is_the_mean_over_all_orders():
    z, y = np.array([0, 0, 0, 1, 1, 2]), [0, 0, 1, 1, 1, 1]
    tables = np.array(
        [np.bincount(3 * z + order, minlength=9).reshape(3, 3) for order in itertools.permutations(y)]
    )
    expected = np.outer(tables[0].sum(axis=1), tables[0].sum(axis=0)) / 6
    assert shuffled_deviance(tables[:1] * 1.0) == pytest.approx(
        2 * kl_div(tables, expected).sum() / len(tables)
    )


@pytest.mark.parametrize("margins", [(40, 9, 200), (900, 700, 2000), (3, 5000, 10_000)])
def test_shuffled_deviance_of_wide_tables(margins):
    row, column, total = margins
    k = np.arange(min(row, column) + 1.0)
    tables = np.array([[k, row - k], [column - k, total - row - column + k]]).transpose(2, 0, 1)
    deviances = 2 * kl_div(tables, np.outer([row, total - row], [column, total - column]) / total).sum(
        axis=(1, 2)
    )
    exact = stats.hypergeom.pmf(k, total, row, column) @ deviances
    assert shuffled_deviance(tables[:1]) == pytest.approx(exact, rel=1e-5)


def test_small_cell_allowance_covers_the_mean_deviance():
    means, counts = np.geomspace(0.01, 200, 80)[:, None], np.arange(600.0)
    chances = stats.poisson.pmf(counts, means)
    assert (chances @ (1 + mean_excess(counts)) >= (chances * 2 * kl_div(counts, means)).sum(axis=1)).all()


def test_a_count_of_zero_is_covered_as_by_an_exact_interval():
    table = Table.from_counts([[[50, 50], [100, 0]]])
    assert ivbits.bounds(table, 0, estimand="risk").interval[1] >= 1 - 0.05 ** (1 / 100)


def test_declaring_cells_empty_narrows_the_whole_region():
    lipid = ivbits.example("lipid")
    assert radius(lipid.declare_empty((0, 1)), region="chi2") == pytest.approx(stats.chi2.isf(0.05, 4))
    assert radius(lipid.declare_empty((0, 1)), "band") < radius(lipid, "band")


def test_strata_with_one_arm_cost_the_test_nothing():
    counts = np.zeros((30, 2, 2, 2))
    counts[0], counts[1:, 0] = 10**6, 5
    assert radius(Table.from_counts(counts), "test") == pytest.approx(stats.chi2.isf(0.05, 2), rel=1e-4)


@pytest.mark.parametrize("purpose", PURPOSES)
@pytest.mark.parametrize("covariates", [(), "v"])
def test_plain_designs_give_the_unweighted_answer(rows, purpose, covariates):
    def of(data, **design):
        return reach(ivbits.tabulate(data, **ROLES, covariates=covariates, **design), purpose)

    assert of(rows.assign(w=7.5), weight="w") == pytest.approx(of(rows), rel=1e-9)
    assert of(rows, cluster="id") == pytest.approx(of(rows), rel=1e-9)
    assert of(rows, weight="w", cluster="id") == pytest.approx(of(rows, weight="w"), rel=0.02)
    assert of(rows, weight="w") > 1.15 * of(rows)


@pytest.mark.parametrize("purpose", PURPOSES)
@pytest.mark.parametrize("factor", [1e-60, 3.0, 1e60])
@pytest.mark.parametrize("cluster", [None, "id"])
def test_rescaling_weights_changes_nothing(rows, purpose, factor, cluster):
    first, second = (
        ivbits.tabulate(rows.assign(w=rows.w * scale, id=rows.id % 80), **ROLES, weight="w", cluster=cluster)
        for scale in (1, factor)
    )
    assert reach(second, purpose) == pytest.approx(reach(first, purpose), rel=1e-7)


def test_copies_within_a_cluster_add_nothing(rows):
    copied = ivbits.tabulate(pd.concat([rows] * 5), **ROLES, cluster="id")
    assert reach(copied) == pytest.approx(reach(ivbits.tabulate(rows, **ROLES)), rel=1e-9)


def test_an_arm_by_cluster_costs_little_unless_its_share_is_used(rows):
    table = ivbits.tabulate(rows.assign(id=rows.id % 100 * 2 + rows.z), **ROLES, cluster="id")
    assert effective_counts(table)[0].sum() > 1200
    assert effective_counts(table, arm_shares=True)[0].sum() < 220


def test_an_arm_in_one_cluster_is_worth_one_row(rows):
    table = ivbits.tabulate(rows.assign(id=rows.z * (1 + rows.id % 100)), **ROLES, cluster="id")
    assert effective_counts(table)[0][0, 0].sum() <= 1 + 1e-9


def test_a_stratum_in_one_cluster_gets_a_wide_interval(rows):
    table = ivbits.tabulate(
        rows.assign(id=rows.v * (1 + rows.id % 100)), **ROLES, cluster="id", covariates="v"
    )
    lower, upper = ivbits.bounds(table, budget=0.1).strata[0].interval
    assert lower < -0.9 and upper > 0.9


def test_one_cluster_and_finite_designs_are_refused(rows):
    with pytest.raises(ivbits.InputError, match="only one cluster"):
        ivbits.tabulate(rows.assign(id=1), **ROLES, cluster="id")
    with pytest.raises(ivbits.InputError, match="independent rows"):
        ivbits.falsify(ivbits.tabulate(rows, **ROLES, weight="w"), region="finite")


@pytest.mark.parametrize("alpha", [0, 1, -0.1, float("nan")])
def test_alpha_outside_the_unit_interval_is_refused(alpha):
    with pytest.raises(ivbits.InputError, match="alpha"):
        ivbits.falsify(ivbits.example("lipid"), alpha=alpha)


def test_unweighted_radius_loads_only_special_functions():
    script = (
        "import sys, scipy.special; own = set(sys.modules)\n"
        "import ivbits; from ivbits.tables.regions.region import Sampling, ModelClass\n"
        "Sampling(ivbits.example('lipid'), ModelClass()).evidence('interval')\n"
        "assert not {'scipy.stats', 'scipy.sparse', 'scipy.optimize'} & set(sys.modules) - own"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
