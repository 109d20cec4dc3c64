"""From compliers to everyone. In every population here, the effect for everyone is 1."""

import json
import math
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import expit

import ivbits
from benchmarks.extrapolation import Gains, designed, in_population, study_of
from ivbits.complier.coding import Coding
from ivbits.studies.extrapolation import setting
from ivbits.studies.extrapolation.terms import Terms

WHOLE_LINE = (-math.inf, math.inf)


def drawn(rows=6000, seed=0, **population):
    return Gains(**population).sample(rows, np.random.default_rng(seed))


@pytest.mark.parametrize(
    "gains",
    [
        Gains("normal", compliers=0.05),
        Gains("binary", always=0.1),
        Gains("skewed", compliers=0.6, sign=-1),
        Gains("skewed", "continuous", always=0.1),
        Gains("normal", times=4.0),
        Gains("skewed", wrong="curved"),
    ],
    ids=str,
)
def test_a_twins_bias_is_removed_exactly(gains):
    found = in_population(gains)
    assert abs(found["bias"]) > 0.05
    assert found["removed"] == pytest.approx(1, abs=0.01)


def test_a_strong_binary_twin_that_hides_behind_a_weak_one_gives_no_answer():
    assert in_population(Gains("binary", slope=3.0, times=4.0))["failure"] == "no twin"


def test_the_estimate_is_two_stage_least_squares_with_products():
    rows = drawn(always=0.1)
    terms = np.c_[np.ones(len(rows)), rows[["v", "w"]] - rows[["v", "w"]].mean()]
    z, x, y = rows[["z", "x", "y"]].to_numpy().T
    z = z - terms @ np.linalg.lstsq(terms, z)[0]
    instruments, regressors = np.c_[z[:, None] * terms, terms], np.c_[x[:, None] * terms, terms]
    slopes = np.linalg.solve(instruments.T @ regressors, instruments.T @ y)
    found = ivbits.extrapolate(study_of(rows), like="v", times=0)
    assert found.estimate == pytest.approx(slopes[0])
    assert found.on_treated.estimate == pytest.approx(terms[x == 1].mean(axis=0) @ slopes[:3])
    assert found.interval == found.covariates_only


def test_the_interval_holds_the_subvector_set_and_little_more():
    rows = drawn(3000, compliers=0.25).assign(v=lambda rows: rows.v - rows.v.mean())
    lower, upper = ivbits.extrapolate(study_of(rows, covariates=["v"]), like="v", times=0).interval
    terms = np.c_[np.ones(len(rows)), rows.v]

    def net(values):
        return values - terms @ np.linalg.lstsq(terms, values)[0]

    instruments = net(net(rows.z.to_numpy())[:, None] * terms)

    def statistic(slope, effect):
        scores = instruments * net((rows.y - rows.x * (effect + slope * rows.v)).to_numpy())[:, None]
        return scores.sum(axis=0) @ np.linalg.solve(scores.T @ scores, scores.sum(axis=0))

    for end in (lower, upper):
        assert 3.84 < minimize_scalar(statistic, bounds=(-3, 3), args=(end,)).fun < 4.6


def test_the_benchmarks_error_is_that_of_repeated_samples():
    totals, errors = [], []
    for seed in range(60):
        study = study_of(drawn(1500, seed, law="skewed", always=0.1))
        fitted = setting.fit(study, Coding.of(study.description, None, None, None))
        terms = Terms(study, ("v",), setting.system_of(fitted, True, 1.96))
        twin, index = setting.twin_of(study, fitted.design, terms, True), terms.system.index
        selection, error = twin.selection(1.0, 3.84)
        scale = terms.system.terms.T @ twin.own[:, 0] @ (terms.system.terms.T @ terms.parts["v"][:, -1])
        totals.append(index @ selection[:, 0] * np.sign(scale))
        errors.append(np.linalg.norm(index * (selection[:, 0] - selection.mean()) + error(index)[:, 0]))
    assert np.mean(errors) == pytest.approx(np.std(totals), rel=0.25)


def test_the_sign_holds_up_to_the_breakdown_and_no_further():
    study = study_of(drawn())
    found = ivbits.extrapolate(study, like="v")
    assert found.interval[0] < found.covariates_only[0] < 1 < found.interval[1]
    before, after = (ivbits.extrapolate(study, like="v", times=found.breakdown * k) for k in (1, 1.04))
    assert after.interval[0] < 0 < before.interval[0]
    _, lower, upper = np.transpose(found.curve)
    assert (lower[1:] <= lower[:-1]).all() and (upper[1:] >= upper[:-1]).all()
    assert found.multiples["w"] < found.multiples["v"] == 1


def test_a_weak_product_proves_nothing_though_the_instrument_is_strong():
    rows = drawn(compliers=0.6)
    rows["x"] *= rows.w
    study = study_of(rows)
    found = ivbits.extrapolate(study, like="v")
    assert math.isfinite(ivbits.complier_effect(study).interval[1])
    assert (found.interval, found.breakdown, found.failure) == (WHOLE_LINE, 0, "weak")
    assert "proves nothing" in str(found)


def test_an_analysis_of_an_irrelevant_instrument_prints():
    rows = drawn(1000)
    rows["z"] = np.random.default_rng(2).permutation(rows.z)
    found = ivbits.analyze(study_of(rows), like="v")
    assert math.isnan(found.extrapolation.estimate)
    assert "proves nothing" in str(found)


@pytest.mark.parametrize("reverse", [False, True])
def test_under_one_sided_noncompliance_the_treated_are_the_compliers(reverse):
    rows = drawn()
    study = study_of(rows.assign(z=abs(reverse - rows.z)), linear=False, randomized=True)
    found, local = ivbits.extrapolate(study, like="v", times=2), ivbits.complier_effect(study)
    assert found.one_sided
    assert found.on_treated.interval == pytest.approx(local.interval)


def test_the_treated_are_the_compliers_who_were_offered_it():
    rng = np.random.default_rng(0)
    w, v = rng.integers(2, size=40_000), rng.normal(size=40_000)
    z = rng.random(len(w)) < 0.2 + 0.6 * w
    x = z & (rng.random(len(w)) < 0.5)
    study = study_of(pd.DataFrame({"z": z, "x": x, "y": x * 2 * w + rng.normal(size=len(w)), "v": v, "w": w}))
    assert ivbits.extrapolate(study, like="v").on_treated.estimate == pytest.approx(1.6, abs=0.08)


def test_with_full_compliance_no_hidden_factor_matters():
    rows = drawn().assign(x=lambda rows: rows.z, y=lambda rows: rows.y + rows.z)
    found = ivbits.extrapolate(study_of(rows), like="v", times=9)
    assert found.interval == pytest.approx(found.covariates_only)
    assert found.breakdown == math.inf


def test_a_chance_stays_within_the_bounds_with_no_limit():
    rows = drawn(1500, law="binary", compliers=0.15).assign(y=lambda rows: rows.y > 1)
    study = study_of(rows, linear=False)
    found, (lower, upper) = ivbits.extrapolate(study, like="v", times=4), ivbits.bounds(study).interval
    assert found.no_limit == (lower, upper)
    assert lower <= found.interval[0] <= found.estimate <= found.interval[1] <= upper


def test_counts_and_units_change_nothing():
    rows = drawn(law="binary", take_up="continuous").round({"x": 0, "y": 0}).assign(x=lambda rows: rows.x + 5)
    counted = rows.value_counts().reset_index(name="n")
    found = ivbits.extrapolate(study_of(rows), like="v").interval
    assert ivbits.extrapolate(study_of(counted, count="n"), like="v").interval == pytest.approx(
        found, rel=1e-4
    )
    other = rows.assign(x=1000 * rows.x + 1e4, y=rows.y / 10, v=1e6 * rows.v + 5e6)
    assert np.multiply(ivbits.extrapolate(study_of(other), like="v").interval, 1e4) == pytest.approx(
        found, rel=1e-4
    )


@pytest.mark.parametrize(
    "design", ["weights", "clusters", "pairs", "5 sites", "judges", "continuous instrument"]
)
def test_designs_cover_the_truth(design):
    found = ivbits.extrapolate(designed(design, 20_000, np.random.default_rng(0)), like="v")
    assert 0.2 < found.interval[0] < 1 < found.interval[1] < 2
    assert found.pooled == ("group",) * (design == "pairs")


def test_censoring_is_allowed_for():
    rng, rows = np.random.default_rng(1), drawn(8000, law="binary", compliers=0.6)
    # The chance of the event by time 1 is 0.3, or 0.5 if treated.
    event, censored = rng.random(len(rows)) / (0.3 + 0.2 * rows.x), 2 * rng.random(len(rows))
    rows = rows.assign(y=event < censored, t=np.minimum(event, censored))
    study = study_of(rows, time="t", horizon=1)
    found = ivbits.extrapolate(study, like="v")
    assert found.interval[0] < 0.2 < found.interval[1]
    assert found.covariates_only == pytest.approx(ivbits.complier_effect(study).interval, abs=0.01)


def test_a_benchmark_may_be_a_factor_or_a_list():
    rng = np.random.default_rng(0)
    (v, u), (z, w) = rng.integers(3, size=(2, 60_000)), rng.integers(2, size=(2, 60_000))
    pull, gain = np.array([0, 1.5, -1]), np.array([-1, 1, 0])
    x = z * (rng.random(len(z)) < expit(pull[v] + pull[u] - 1))
    rows = pd.DataFrame({"z": z, "x": x, "v": np.array([*"abc"])[v], "w": w})
    study = study_of(rows.assign(y=x * (1 + gain[v] + gain[u]) + rng.normal(size=len(z)) / 4))
    for like in ("v", ["v", "w"]):
        found = ivbits.extrapolate(study, like=like)
        assert found.estimate > 1.2
        assert found.bounds[0] == pytest.approx(1, abs=0.04)


@pytest.mark.parametrize(
    ("change", "options", "asked", "message"),
    [
        ({}, {}, {"like": None}, "benchmark"),
        ({}, {}, {"like": "y"}, "covariate"),
        ({}, {}, {"times": -1}, "positive"),
        ({"z": lambda rows: rows.v > 0}, {}, {}, "determine the instrument"),
        ({"z": lambda rows: rows.v**2}, {}, {}, "determine the instrument"),
        ({"v": lambda rows: rows.w + rows.c}, {"covariates": ["v", "w", "c"]}, {}, "no part of its own"),
    ],
)
def test_refusals(change, options, asked, message):
    rows = drawn(2000).assign(c=np.random.default_rng(1).normal(size=2000)).assign(**change)
    with pytest.raises(ivbits.InputError, match=message):
        ivbits.extrapolate(study_of(rows, **options), **{"like": "v"} | asked)


def test_analyze_reports_it(tmp_path):
    study = study_of(drawn(take_up="continuous"))
    analysis, found = ivbits.analyze(study, like="v"), ivbits.extrapolate(study, like="v")
    assert analysis.extrapolation.to_dict() == pickle.loads(pickle.dumps(found)).to_dict()
    assert json.dumps(analysis.to_dict(), allow_nan=False)
    assert "Extrapolated ATE" in str(analysis)
    analysis.to_html(tmp_path / "report.html")
    assert (
        "<img"
        in (tmp_path / "report.html").read_text("utf-8").split('id="extrapolation"')[1].split("</section")[0]
    )
    cells = ivbits.compare([analysis, found]).rows["Extrapolated ATE, 95% interval"]
    assert cells[0] == cells[1] != ""


def test_analyze_goes_on_if_it_is_refused():
    rows = drawn(take_up="continuous").assign(z=lambda rows: rows.v > 0)
    analysis = ivbits.analyze(study_of(rows), like="w")
    assert analysis.complier and not analysis.extrapolation
    assert "No extrapolation. The covariates determine" in analysis.summary(details=True)


def test_instruments_that_disagree_lead_the_answer():
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.binomial(2, 0.3, (4000, 6)), columns=[f"rs{at}" for at in range(6)])
    rows["x"] = rows.sum(axis=1) + random.normal(size=4000)
    rows["v"], noise = random.normal(size=(2, 4000))
    for direct in (0, 1):
        given = rows.assign(y=rows.x + direct * rows.rs0 + noise)
        study = ivbits.adjust(
            given, instrument="rs*", treatment="x", outcome="y", covariates="v", linear=True
        )
        found = ivbits.extrapolate(study, like="v")
        assert found.disagree == ("they disagree" in " ".join(str(found).split())) == direct
