import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2_contingency, fisher_exact

from ivbits.data.candidates import tabulate_candidates
from ivbits.tables.relevance import holm, relevance


def p_value(rows, candidates=("z",), level=0.001, **options):
    counted = tabulate_candidates(
        rows, candidates=candidates, treatment="x", outcome="y", joint=True, **options
    )
    return relevance(counted.usable["z"], level, np.random.default_rng(0)).p_value


def from_counts(counts):
    z, x = np.indices(np.shape(counts)).reshape(2, -1).repeat(np.ravel(counts), axis=1)
    return pd.DataFrame({"z": z, "x": x, "y": np.arange(len(z)) % 2})


def test_full_cells_get_pearsons_test():
    counts = [[120, 80], [100, 100], [70, 130]]
    assert p_value(from_counts(counts)) == pytest.approx(chi2_contingency(counts).pvalue)


def test_one_coincidence_of_rare_values_is_no_link():
    counts = [[295, 2], [2, 1]]
    assert chi2_contingency(counts, correction=False).pvalue < 1e-7
    assert 0.5 < p_value(from_counts(counts)) / fisher_exact(counts).pvalue < 2


@pytest.mark.parametrize("counts", [[[11, 1], [1, 11]], [[400, 2], [3, 40]]])
def test_a_strong_link_is_found_in_sparse_cells(counts):
    assert fisher_exact(counts).pvalue / 2 < p_value(from_counts(counts)) < 0.001


def test_a_proxy_of_another_candidate_has_no_link_of_its_own():
    random = np.random.default_rng(0)
    v = random.random(3000) < 0.5
    z, x, y = v ^ (random.random((3, 3000)) < 0.2)
    rows = pd.DataFrame({"v": v, "z": z, "x": x, "y": y})
    assert p_value(rows) < 1e-9
    assert p_value(rows, ("z", "v")) > 0.01


def test_clustered_noise_is_no_link():
    z, x = np.random.default_rng(0).integers(2, size=(2, 30)).repeat(200, axis=1)
    rows = pd.DataFrame({"z": z, "x": x, "y": np.arange(6000) % 2, "site": np.arange(6000) // 200})
    assert p_value(rows) < 0.001
    assert p_value(rows, cluster="site") > 0.05


def test_a_few_heavy_weights_make_no_link():
    rows = from_counts([[250, 250], [250, 250]])
    rows["w"] = np.where(rows.index.isin([0, 1, 998, 999]), 200.0, 1.0)
    assert p_value(rows, count="w") < 0.001
    assert p_value(rows, weight="w") > 0.05


def test_holm_matches_a_worked_example():
    assert holm([0.01, 0.04, 0.03, 0.005, 0.9]) == pytest.approx([0.04, 0.09, 0.09, 0.025, 0.9])
