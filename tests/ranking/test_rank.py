import json
import math

import numpy as np
import pandas as pd
import pytest

import ivbits
from ivbits.tables.score import _DRAWS, _spread, denoised

ROLES = {"treatment": "x", "outcome": "y"}


def people(n, rng, *, direct=0.3, levels=2):
    """`good` and `bad` both move x, and only `bad` moves y. The confounder has 0.141 bits."""
    random = np.random.default_rng(rng)
    good, bad, u = random.integers(levels, size=n), random.integers(2, size=n), random.random(n) < 0.02
    x = random.random(n) < 0.15 + 0.3 * (good % 2) + 0.3 * bad + 0.2 * u
    y = random.random(n) < 0.2 + 0.2 * x + direct * bad + 0.25 * u
    return pd.DataFrame({"good": good, "bad": bad, "noise": random.integers(2, size=n), "x": x, "y": y})


@pytest.fixture(scope="module")
def clear():
    rows = people(30_000, 0).assign(flat=1, twin=lambda rows: 5 - rows.good, dose=lambda rows: rows.x)
    rows["noise"] = rows.noise.mask(rows.index < 100)
    names = ["noise", "bad", "good", "flat", "twin", "dose", "y", "bad"]
    return ivbits.rank(rows, candidates=names, **ROLES)


def test_a_clear_case_is_settled(clear):
    assert (clear.best, clear.order) == ("good", ["good", "bad", "noise"])
    assert (clear.settled, clear.open) == ([("good", "bad")], [])
    assert clear.candidates["good"].interval[0] <= 0.141 < clear.candidates["bad"].interval[0]
    assert "does not prove" in str(clear)


def test_noise_scores_low_and_is_not_recommended(clear):
    noise = clear.candidates["noise"]
    assert noise.upper < clear.candidates["bad"].lower
    assert not noise.relevant
    assert "no link" in noise.reason


def test_bad_candidates_are_named_and_the_rest_share_their_rows(clear):
    assert set(clear.set_aside) == {"flat", "twin", "dose", "y", "bad (again)"}
    assert {entry.table.n for entry in clear.candidates.values()} == {29_900}
    assert clear.candidates["noise"].unusable_rows == 100
    assert all(repr(name) in str(clear) for name in ("flat", "twin", "dose"))


def test_the_result_is_strict_json_and_a_frame(clear):
    assert json.loads(json.dumps(clear.to_dict(), allow_nan=False))["settled"] == [["good", "bad"]]
    assert len(clear.to_frame()) == 8


def test_the_bracket_and_the_relevance_are_those_of_the_merged_table():
    rows = people(2000, 1)
    entry = ivbits.rank(rows, candidates=["good", "bad"], **ROLES).candidates["bad"]
    direct = ivbits.common_entropy(
        ivbits.tabulate(rows, instrument="bad", treatment=["x", "good"], outcome="y")
    )
    assert (entry.lower, entry.upper) == pytest.approx((direct.lower, direct.upper))

    def bits(*columns):
        shares = rows.value_counts(list(columns), normalize=True)
        return -(shares * np.log2(shares)).sum()

    expected = bits("bad", "good") + bits("x", "good") - bits("bad", "x", "good") - bits("good")
    assert entry.relevance == pytest.approx(expected)


def test_best_is_none_without_a_relevant_candidate():
    rows = people(2000, 2).assign(other=np.random.default_rng(9).integers(3, size=2000))
    ranking = ivbits.rank(rows, candidates=["noise", "other"], budget=0.1, **ROLES)
    assert ranking.best is None
    assert "none shows a clear link" in str(ranking)


def test_a_candidate_that_no_confounder_can_save_is_not_recommended():
    cells = pd.DataFrame(np.indices((2, 2, 2)).reshape(3, -1).T, columns=["z", "x", "y"])
    rows = cells.assign(n=[900, 40, 30, 30, 40, 700, 130, 130])
    ranking = ivbits.rank(rows, candidates="z", count="n", **ROLES)
    assert ranking.candidates["z"].relevant
    assert ranking.candidates["z"].interval == (math.inf, math.inf)
    assert ranking.best is None


def test_more_levels_do_not_lose_the_ranking():
    rankings = [
        ivbits.rank(
            people(2000, seed, direct=0.1, levels=8), candidates=["bad", "good"], budget=0.03, **ROLES
        )
        for seed in range(8)
    ]
    as_given = sum(one.candidates["good"].lower < one.candidates["bad"].lower for one in rankings)
    assert as_given < 6 <= sum(ranking.best == "good" for ranking in rankings)


def test_a_spent_budget_settles_nothing():
    ranking = ivbits.rank(people(30_000, 0), candidates=["good", "bad"], budget=1e-4, **ROLES)
    assert ranking.candidates["good"].interval[1] == math.inf
    assert ranking.settled == []


def test_equal_candidates_are_left_open():
    for seed in range(3):
        ranking = ivbits.rank(people(3000, seed, direct=0), candidates=["good", "bad"], **ROLES)
        assert (ranking.settled, len(ranking.open)) == ([], 1)


@pytest.mark.parametrize("seed", range(3))
def test_limits_cover_the_exact_score(seed):
    model = ivbits.simulate.candidates(confounding=(0.1, 0.5), rng=seed)
    exact = ivbits.rank(model.distribution(), probability="probability", candidates=model.candidates, **ROLES)
    sampled = ivbits.rank(model.rows(5000, rng=seed), candidates=model.candidates, **ROLES)
    assert exact.n is None
    assert exact.candidates[model.valid[0]].lower <= model.confounding
    for name, truth in exact.candidates.items():
        low, high = sampled.candidates[name].interval
        assert truth.interval is None
        assert low <= truth.upper
        assert truth.lower <= high


def test_correlated_candidates_keep_the_bound():
    """The other candidate depends on both the sound one and the confounder, and acts on the outcome."""
    random = np.random.default_rng(0)
    v, x, y = (random.dirichlet([1, 1], (2,) * parents) for parents in (2, 3, 3))
    joint = np.einsum("u,z,uzv,uzvx,uvxy->zvxy", [0.98, 0.02], [0.5, 0.5], v, x, y)
    cells = pd.DataFrame(np.indices(joint.shape).reshape(4, -1).T, columns=list("zvxy")).assign(
        p=joint.ravel()
    )
    assert (
        0 < ivbits.rank(cells, candidates=["z", "v"], probability="p", **ROLES).candidates["z"].lower < 0.1415
    )


def test_design_options_widen_the_limits_and_reruns_agree():
    rows = people(3000, 3).assign(w=lambda rows: 1 + 4 * (rows.index % 2), site=lambda rows: rows.index // 50)
    plain, again, designed = (
        ivbits.rank(rows, candidates=["good", "bad"], **ROLES, **options)
        for options in ({}, {}, {"weight": "w", "cluster": "site", "covariates": "noise", "budget": 0.1})
    )
    assert plain.to_dict() == again.to_dict()
    assert designed.best == "good"
    assert np.diff(designed.candidates["bad"].interval) > np.diff(plain.candidates["bad"].interval)


def test_denoising_keeps_the_margins_and_scales_the_departure():
    from scipy.stats import chi2_contingency

    counts = np.array([[[90, 10], [30, 20]], [[60, 40], [50, 50]], [[20, 20], [10, 70]]])
    shrunk = denoised(ivbits.Table.from_counts(counts))[0].joint * counts.sum()
    before, after = (sum(chi2_contingency(t[:, x]).statistic for x in range(2)) for t in (counts, shrunk))
    assert after == pytest.approx(before * (1 - 4 / before) ** 2)
    for axis in (0, 2):
        assert shrunk.sum(axis) == pytest.approx(counts.sum(axis))


@pytest.mark.parametrize("clusters", [math.inf, 8])
def test_the_draws_are_spread_to_the_stated_level(clusters):
    random = np.random.default_rng(0)
    truth = random.standard_t(min(clusters, 1e9), 200_000)
    largest = _spread(0.01, clusters) * random.normal(size=(200_000, _DRAWS)).max(axis=1)
    assert (truth > largest).mean() == pytest.approx(0.01, abs=0.001)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"candidates": []}, "at least one candidate"),
        ({"candidates": ["x", "y"]}, "No candidate can be used.*'x'.*'y'"),
        ({"alpha": 2}, "alpha"),
        ({"relevance_alpha": 0}, "relevance_alpha"),
        ({"budget": 0}, "budget"),
        ({"probability": "noise"}, "must sum to 1"),
        ({"probability": "noise", "count": "bad"}, "has no count"),
        ({"candidates": ["a", "b"]}, "screen them"),
    ],
)
def test_bad_input_is_refused(options, message):
    rows = people(4000, 0).assign(a=lambda rows: rows.index % 37, b=lambda rows: rows.index % 41)
    with pytest.raises(ivbits.InputError, match=message):
        ivbits.rank(rows, **{"candidates": ["good"], **ROLES, **options})
