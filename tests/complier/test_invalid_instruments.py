import json
import math
import pickle
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2

import ivbits
from benchmarks.variants import EFFECT, Genetics, ours
from ivbits import InputError, complier_effect
from ivbits.cli import main
from ivbits.complier.trimmed import TrimmedTest, critical_values

ROLES = {"instrument": "rs*", "treatment": "x", "outcome": "y"}


def frame(case, seed=0):
    genotypes, x, y = case.draw(np.random.default_rng(seed))
    return pd.DataFrame(genotypes.astype(int)).add_prefix("rs").assign(x=x, y=y)


def holds(pieces, effects):
    return np.any(
        [effects != effects, *((low <= effects) & (effects <= high) for low, high in pieces)], axis=0
    )


@pytest.fixture(scope="module")
def rows():
    return frame(Genetics(11, 2, size=12, strength=80, people=2000))


@pytest.fixture(scope="module")
def study(rows):
    return ivbits.adjust(rows, **ROLES)


def test_independent_instruments_have_the_chi_squared_critical_values():
    assert critical_values(np.eye(5), 0.05, 1e8) == pytest.approx(chi2.isf(0.05, [5, 4, 3, 2, 1]))


@pytest.mark.parametrize("alpha", [0.05, 0.005])
def test_the_critical_value_serves_every_subset(alpha):
    correlations = np.eye(6)
    correlations[:3, :3] += 0.9 * (1 - np.eye(3))
    correlations[3, 4] = correlations[4, 3] = -0.5
    squares = np.random.default_rng(0).multivariate_normal(np.zeros(6), correlations, 100_000) ** 2
    for invalid, critical in enumerate(critical_values(correlations, alpha, 1e8)):
        worst = max(
            np.mean(squares[:, kept].sum(axis=1) > critical) for kept in combinations(range(6), 6 - invalid)
        )
        assert 0.5 * alpha < worst < 1.15 * alpha


@pytest.mark.parametrize("seed", range(12))
def test_the_sets_hold_each_effect_that_some_subset_allows(seed):
    rng = np.random.default_rng(seed)
    coefficients, roots = rng.normal(size=(5, 2)) * rng.choice([1, 3, 10]), rng.normal(size=(2, 5, 2, 2))
    variances, critical = roots @ roots.swapaxes(2, 3), chi2.isf(0.05, [5, 4, 3, 2, 1])
    effects = np.tan(np.linspace(-1.57, 1.57, 20_001))
    mixes = np.c_[np.ones_like(effects), -effects]
    squares = (mixes @ coefficients.T) ** 2 / np.einsum("ta,fjab,tb->ftj", mixes, variances, mixes).max(
        axis=0
    )
    for invalid, pieces in enumerate(TrimmedTest([], np.ones(2), coefficients, variances, critical).sets()):
        sums = [squares[:, kept].sum(axis=1) for kept in combinations(range(5), 5 - invalid)]
        allowed = effects[np.min(sums, axis=0) <= critical[invalid]]
        assert holds(pieces, allowed).all()
        for end in filter(math.isfinite, np.ravel(pieces)):
            assert np.abs(np.arctan(allowed) - math.atan(end)).min() < 1e-3


def test_a_piece_far_narrower_than_any_grid_is_kept():
    coefficients = np.array([[0.3, 1], [0.3, 1], [7.1234567, 1], [7.1234567, 1]]) * 1e9
    test = TrimmedTest(
        [], np.ones(2), coefficients, np.tile(np.eye(2), (1, 4, 1, 1)), chi2.isf(0.05, [4, 3, 2, 1])
    )
    none, one, ((lower, upper),), _ = test.sets()
    assert none == one == ()
    assert 0.3 - 1e-8 < lower < 0.3 and 7.1234567 < upper < 7.1234567 + 1e-7


@pytest.mark.parametrize(
    "case",
    [
        Genetics(10, 3, size=20, people=600),
        Genetics(10, 3, size=40, linkage=0.8, people=600),
        Genetics(20, 0, cases=0.01, people=1000),
        Genetics(10, 2, size=40, cases=0.03, controls=0.05, people=5000),
    ],
)
def test_the_level_holds_at_the_true_number(case):
    rng, truth = np.random.default_rng(0), 0 if case.cases else EFFECT
    lower, upper = np.array([ours(*case.draw(rng), case.invalid) for _ in range(100)]).T
    assert np.mean((lower <= truth) & (truth <= upper)) >= 0.925


def test_invalid_instruments_mislead_the_default_and_not_their_own_set(study):
    default, allowing = complier_effect(study), complier_effect(study, invalid=2)
    assert default.interval[0] > EFFECT
    assert 0 < allowing.interval[0] < EFFECT < allowing.interval[1] < 0.6
    assert allowing.estimate == pytest.approx(EFFECT, abs=0.08)
    assert allowing.confidence_set == default.pleiotropy.sets[2]
    assert allowing.breakdown is None and "overturn" not in str(allowing)
    assert "Exclusion restriction" not in str(allowing)


def test_the_least_number_and_the_sign_agree_with_the_sets(study):
    found = complier_effect(study).pleiotropy
    most = found.most_invalid_with_sign
    assert found.least_invalid == 2
    assert complier_effect(study, invalid=most).interval[0] > 0
    assert complier_effect(study, invalid=most + 1).interval[0] <= 0


def test_too_few_give_an_empty_set_in_every_form(study):
    found = pickle.loads(pickle.dumps(complier_effect(study, invalid=1)))
    assert found.confidence_set == () and np.isnan([found.estimate, *found.interval]).all()
    assert "confidence set: empty" in " ".join(str(found).split())
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False))["interval"] == [None, None]
    assert "empty" in ivbits.compare([found]).to_latex()


def test_each_variants_effects_are_those_of_least_squares(rows, study):
    slopes = np.linalg.lstsq(rows.filter(like="rs").assign(one=1), rows[["y", "x"]])[0][:-1]
    variants = complier_effect(study).pleiotropy.variants
    assert [one.name for one in variants] == list(rows)[:-2]
    assert np.allclose([(one.outcome.value, one.treatment.value) for one in variants], slopes)


def test_weighting_a_case_control_sample_back_does_not_cost_its_power():
    rows = frame(Genetics(10, 2, size=60, strength=400, cases=0.02, controls=0.03, people=30_000))
    rate = rows.y.sum() / 30_000
    plain, weighted = (
        complier_effect(ivbits.adjust(rows, **ROLES, outcome_rate=one), invalid=2).interval
        for one in (None, rate)
    )
    assert weighted[0] < 0 < weighted[1]
    # Near no effect, a slope in the risk is that in the log odds times the outcome's variance.
    assert np.ptp(weighted) / (rate * (1 - rate)) < 1.5 * np.ptp(plain) / rows.y.var()


def test_units_counts_and_repeated_variants_change_nothing(rows, study):
    def interval(rows, **options):
        return np.array(complier_effect(ivbits.adjust(rows, **ROLES, **options), invalid=3).interval)

    scaled = rows.assign(y=rows.y * 1e6, rs0=rows.rs0 * 0.013)
    assert interval(scaled) / 1e6 == pytest.approx(interval(rows), abs=1e-4)
    assert interval(rows.assign(n=2), count="n") == pytest.approx(interval(pd.concat([rows, rows])), abs=1e-4)
    twins = complier_effect(ivbits.adjust(rows.assign(rs_copy=rows.rs0), **ROLES)).pleiotropy
    assert [one.name for one in twins.variants] == list(rows)[1:-2]


def test_a_variant_of_a_few_people_is_not_shown(rows):
    found = complier_effect(ivbits.adjust(rows.assign(rs_rare=1 * (rows.index < 3)), **ROLES))
    assert len(found.pleiotropy.sets) == 12 and "rs_rare" not in json.dumps(found.to_dict())


def test_disagreement_and_the_sets_come_before_the_estimate(study):
    alone, whole = str(complier_effect(study)), str(ivbits.analyze(study))
    assert alone.startswith("The instruments disagree")
    assert alone.index("\n5   ") < alone.index("Complier effect, if every instrument is valid")
    assert whole.index("The instruments disagree") < whole.index("DISAGREEMENT") < whole.index("≤ 5 invalid")
    assert "DISAGREEMENT" in ivbits.compare([complier_effect(study)]).to_html()


@pytest.mark.parametrize(
    "options",
    [{"invalid": -1}, {"invalid": 1.5}, {"invalid": True}, {"invalid": 11}, {"invalid": 1, "share": 0.1}],
)
def test_a_number_that_cannot_be_used_is_refused(study, options):
    with pytest.raises(InputError, match="invalid"):
        complier_effect(study, **options)


def test_arms_are_not_instruments_to_count(rows):
    for data in ivbits.example("lipid"), ivbits.adjust(rows, **ROLES | {"instrument": "rs0"}):
        for analysis in complier_effect, ivbits.analyze:
            with pytest.raises(InputError, match="several instruments"):
                analysis(data, invalid=1)


@pytest.mark.parametrize("kind", ["csv", "parquet", "dta"])
def test_a_pattern_names_columns_and_carries_their_options(rows, kind, tmp_path):
    coded = rows.assign(
        rs3=rows.rs3.where(rows.index > 50, -9), pc1=np.sin(rows.index), pc2=np.cos(rows.index)
    )
    getattr(coded, f"to_{kind.replace('dta', 'stata')}")(path := tmp_path / f"a.{kind}")
    named = {"instrument": list(rows)[:-2], "covariates": ["pc1", "pc2"], "missing": {"rs3": -9}}
    one = ivbits.adjust(path, **ROLES, covariates="PC*", missing={"rs*": -9}, linear=True)
    other = ivbits.adjust(path, **ROLES | named, linear=True)
    assert complier_effect(one).interval == pytest.approx(complier_effect(other).interval)


def test_a_pattern_is_refused_where_it_is_unclear(rows):
    for roles, message in [
        ({"instrument": "snp*"}, "no column 'snp\\*'"),
        ({"instrument": "*"}, "one role"),
        ({"outcome": "y*"}, "pattern"),
    ]:
        with pytest.raises(InputError, match=message):
            ivbits.adjust(rows, **ROLES | roles)
    with pytest.raises(InputError, match="pattern"):
        ivbits.tabulate(rows, **ROLES)
    starred = ivbits.adjust(rows.rename(columns={"rs0": "rs*"}), **ROLES)
    assert len(starred.description.instruments) == 1


def test_the_command_goes_from_a_file_to_a_report_with_the_scatter(rows, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rows.to_csv("a.csv")
    command = "analyze a.csv -z rs* -x x -y y --invalid 3 --report a.html --scatter a.svg"
    with pytest.raises(SystemExit, match="0"):
        main(command.split())
    assert "≤ 3 invalid" in capsys.readouterr().out
    assert "Stands apart" in (tmp_path / "a.svg").read_text("utf-8")
    assert "Each instrument&#39;s effects" in (tmp_path / "a.html").read_text("utf-8")


def test_a_pattern_of_variants_goes_with_other_keywords():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.binomial(2, 0.3, (500, 6))).add_prefix("rs")
    rows = rows.assign(x=rows.sum(axis=1) + rng.normal(size=500), y=rng.normal(size=500))
    study = ivbits.adjust(rows, instrument="rs*", treatment="x", outcome="y", amounts="rs0", categories="rs1")
    assert (study.description.amounts, study.description.categories) == (("rs0",), ("rs1",))
    assert ivbits.analyze(study, budget=0.5).complier.rank == 7
