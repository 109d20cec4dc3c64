"""A file of counts is answered as its people are, and beyond the sample its rows stay rows."""

import pickle

import numpy as np
import pandas as pd
import pytest

import ivbits
from benchmarks.complier import ordinary
from ivbits import complier_effect

ROLES = {"instrument": "z", "treatment": "x", "outcome": "y"}


@pytest.fixture
def small_sample(monkeypatch):
    monkeypatch.setattr("ivbits.data.rows.reading.MOST_SAMPLE_ROWS", 1500)


@pytest.fixture(scope="module")
def counted():
    rng, size = np.random.default_rng(0), 400
    z, judge, a, b, g, h = rng.integers([[2], [6], [40], [5], [30], [12]], size=(6, size))
    v, other, hidden = rng.normal(size=(3, size))
    x = 2 * z + judge / 2 + other + v + hidden
    return pd.DataFrame(
        {
            "z": z,
            "judge": judge,
            "a": a,
            "b": b,
            "g": g,
            "h": h,
            "v": v,
            "other": other,
            "x": x,
            "y": x / 2 + hidden,
        }
    ).assign(
        w=rng.lognormal(size=size),
        holed=np.where(rng.random(size) < 0.1, np.nan, other),
        before=rng.normal(size=size),
        n=np.where(a < 8, 1, rng.geometric(0.05, size)),
    )


def both(counted, **options):
    expanded = counted.loc[counted.index.repeat(counted.n)]
    return ivbits.adjust(counted, **ROLES | options, count="n"), ivbits.adjust(expanded, **ROLES | options)


def figures(found):
    """Every number of a result, by its path."""
    if not isinstance(found, dict | list):
        return {(): found} if isinstance(found, int | float) else {}
    parts = found.items() if isinstance(found, dict) else enumerate(found)
    return {(key, *path): one for key, part in parts if key != "table" for path, one in figures(part).items()}


@pytest.mark.parametrize(
    "options",
    [
        {"linear": False, "covariates": [], "fixed_effects": "a"},
        {"weight": "w", "fixed_effects": ["a", "b"], "placebos": "before"},
        {"cluster": "g", "subgroups": "b"},
        {"cluster": ["g", "h"], "weight": "w"},
        {"instrument": "judge", "fixed_effects": "a", "weight": "w"},
        {"instrument": "judge", "categories": "judge", "cluster": "judge"},
        {"instrument": ["z", "judge", "holed", "b", "h"], "cluster": "g"},
    ],
)
def test_linear_answers_are_exactly_the_expanded_files(counted, options, small_sample):
    studies = both(counted, **{"covariates": "v", "linear": True} | options)
    assert max(rows.count.max() for rows in studies[0].batches()) > 1
    for analysis in (ivbits.balance, lambda study: complier_effect(study, share=0.01)):
        short, whole = (figures(analysis(study).to_dict()) for study in studies)
        assert short == pytest.approx(whole, rel=1e-5, abs=1e-9)


@pytest.mark.parametrize("cluster", ["judge", "court"])
def test_a_leniency_is_recognised_in_counts(cluster, small_sample):
    rows, _ = ordinary.judges(np.random.default_rng(0), count=200, cases=60, leniency=True)
    counts = rows.assign(y=rows.y > -1).value_counts().reset_index(name="n")
    short, whole = map(complier_effect, both(counts, fixed_effects="court", cluster=cluster))
    assert (short.judges or short.leniency) and short.interval == pytest.approx(whole.interval)


def test_cross_fitted_answers_are_the_expanded_files_but_for_the_seed(small_sample):
    rng = np.random.default_rng(0)
    u, v, hidden = rng.integers([[2], [3], [2]], size=(3, 60_000))
    z = rng.random(60_000) < 0.25 + 0.25 * u * v
    x = rng.random(60_000) < 0.1 + 0.5 * z + 0.3 * hidden
    y = rng.random(60_000) < 0.1 + 0.2 * x + 0.2 * hidden + 0.2 * u * v
    counts = pd.DataFrame({"z": z, "x": x, "y": y, "u": u, "v": v}).value_counts().reset_index(name="n")
    studies = both(counts, covariates=["u", "v"], repeats=1)
    for analysis in (complier_effect, ivbits.bounds):
        short, whole = (analysis(study).interval for study in studies)
        assert short[0] < 0.2 < short[1] and short == pytest.approx(whole, abs=0.015)


def test_huge_counts_stay_a_few_rows_and_each_fold_gets_its_share():
    cells = np.array(
        [[[[40, 40], [10, 15]], [[10, 10], [40, 45]]], [[[60, 20], [10, 10]], [[5, 5], [10, 30]]]]
    )
    counts = pd.DataFrame(np.argwhere(cells), columns=["sex", *"zxy"]).assign(n=cells.ravel() * 10**6)
    study = pickle.loads(pickle.dumps(ivbits.adjust(counts, **ROLES, covariates="sex", count="n")))
    sample, rest = study.batches()
    assert len(rest) == 16 * 5 and len(sample) + rest.count.sum() == counts.n.sum()
    cell = np.ravel_multi_index((rest.levels["sex"], rest.z, rest.x, rest.y), cells.shape)
    assert (
        np.ptp(np.bincount(5 * cell + study.fold_of(rest, 0), rest.count).reshape(16, 5), axis=1).max() <= 1
    )
    table = complier_effect(ivbits.Table.from_counts(cells * 10**6))
    assert complier_effect(study).interval == pytest.approx(table.interval, abs=1e-6)
