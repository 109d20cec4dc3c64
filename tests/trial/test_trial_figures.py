import json
import pickle
from itertools import pairwise

import numpy as np
import pandas as pd
import pyfixest as pf
import pytest
from matplotlib.figure import Figure
from scipy.special import expit

import ivbits
from benchmarks.trials import ROLES, censored_trial, misses, people, ratios
from ivbits.cli import main

RATIOS = pytest.mark.parametrize("estimand", ["risk_ratio", "odds_ratio"])


def trial(n=4000, uptake=0.6):
    rng = np.random.default_rng(0)
    (z, x, kind), v = people(rng, n, uptake), rng.normal(size=n)
    return pd.DataFrame({"z": z, "x": x, "v": v, "y": (rng.random(n) < expit(v - x - kind)) * 1})


def genetic(n, strength=0.5):
    rng = np.random.default_rng(0)
    z, u, v = rng.normal(size=(3, n))
    x = strength * z + 0.6 * u + 0.3 * v
    return pd.DataFrame({"z": z, "x": x, "v": v, "y": (rng.random(n) < np.exp(-2.8 + 0.4 * x + 0.3 * u)) * 1})


@pytest.mark.parametrize("covariates", [[], ["v"]])
def test_the_comparisons_are_those_of_least_squares(covariates):
    rows = trial()
    found = ivbits.complier_effect(ivbits.adjust(rows, **ROLES, covariates=covariates, linear=True))
    for ours, term, some in (
        (found.intention_to_treat, "z", rows),
        (found.adherence.as_treated, "x", rows),
        (found.adherence.per_protocol, "x", rows[rows.z == rows.x]),
    ):
        peer = pf.feols(f"y ~ {' + '.join([term, *covariates])}", some, vcov="hetero")
        assert ours.value == pytest.approx(peer.coef()[term])
        assert ours.interval == pytest.approx(peer.confint().loc[term].values, abs=1e-4)
    assert np.array_equal(found.adherence.people, pd.crosstab(rows.z, rows.x))
    assert found.adherence.outcomes == pytest.approx(rows.groupby("z").y.mean().values)


@pytest.mark.parametrize("linear", [{}, {"amounts": "z"}])
def test_the_order_of_the_arms_sets_the_sign_but_not_the_protocol(linear):
    plain, turned = (
        ivbits.complier_effect(ivbits.adjust(trial(), **ROLES, **linear, levels={"z": order}))
        for order in ([0, 1], [1, 0])
    )
    assert turned.intention_to_treat.value == pytest.approx(-plain.intention_to_treat.value)
    assert turned.adherence.outcomes == pytest.approx(plain.adherence.outcomes[::-1])
    assert turned.adherence.per_protocol.value == pytest.approx(plain.adherence.per_protocol.value)


def test_the_intention_to_treat_weights_blocks_as_the_late_does():
    counts = np.array(
        [[[[80, 20], [0, 0]], [[90, 10], [200, 600]]], [[[300, 200], [0, 0]], [[60, 40], [300, 100]]]]
    )
    arms = counts.sum(axis=2)
    risks = arms[..., 1] / arms.sum(axis=2)
    found = ivbits.complier_effect(ivbits.Table.from_counts(counts))
    assert found.intention_to_treat.value == pytest.approx(np.diff(risks).mean())


def test_the_findings_open_with_the_intention_to_treat():
    found = ivbits.analyze(ivbits.example("lipid"), estimand="risk_ratio", threshold=1.5)
    lines = str(found).splitlines()
    assert len(lines) <= 24
    assert next(after for line, after in pairwise(lines) if line.startswith("Estimand")).startswith(
        "Intention"
    )
    assert "Confounded by who took it: per protocol" in found.summary(details=True)
    rows = ivbits.compare([found.complier, found.complier_ratio]).rows
    assert {"Intention to treat", "Compliers' risk ratio", "Per protocol (confounded)"} <= rows.keys()


@RATIOS
def test_a_known_distribution_gives_the_compliers_ratio(estimand):
    joint = np.zeros((2, 2, 2))
    for share, takes, risks in (0.3, (0, 0), (0.7, 0)), (0.5, (0, 1), (0.4, 0.1)), (0.2, (1, 1), (0, 0.9)):
        for z, x in enumerate(takes):
            joint[z, x] += share / 2 * np.array([1 - risks[x], risks[x]])
    found = ivbits.complier_effect(ivbits.Table.from_probabilities(joint), estimand=estimand)
    assert [one.estimate for one in found.risks] == pytest.approx([0.4, 0.1])
    assert (found.estimate, *found.interval) == pytest.approx(
        [1 / 4 if estimand == "risk_ratio" else 1 / 6] * 3
    )


@RATIOS
def test_with_full_compliance_the_ratio_is_the_usual_one(estimand):
    (a, b), (c, d) = (1200, 800), (1500, 500)
    found = ivbits.complier_effect(
        ivbits.Table.from_counts([[[a, b], [0, 0]], [[0, 0], [c, d]]]), estimand=estimand
    )
    usual, variance = d / b, 1 / b + 1 / d - 2 / 2000
    if estimand == "odds_ratio":
        usual, variance = a * d / (b * c), 1 / a + 1 / b + 1 / c + 1 / d
    assert found.estimate == pytest.approx(usual)
    assert found.interval == pytest.approx(usual * np.exp(np.array([-1.96, 1.96]) * variance**0.5), rel=0.04)
    assert json.dumps(pickle.loads(pickle.dumps(found)).to_dict()) == json.dumps(found.to_dict())


@RATIOS
@pytest.mark.parametrize("covariates", [[], ["v"]])
def test_no_events_among_the_treated_do_not_prove_a_ratio_of_zero(estimand, covariates):
    rows = trial(600, uptake=1)
    rows["y"] *= 1 - rows.x
    found = ivbits.complier_effect(
        ivbits.adjust(rows, **ROLES, covariates=covariates, repeats=1), estimand=estimand
    )
    assert found.estimate == 0
    assert found.risks[1].confidence_set[0][1] > 3 / rows.x.sum()
    assert found.interval[1] > 3 / rows.y.sum() * (1 if estimand == "risk_ratio" else 0.5)


def test_ratios_hold_with_a_weak_instrument():
    found = ratios(1000, 0.05, 0.4, 0.2, 40)
    assert max(found["risk_ratio"], found["odds_ratio"]) <= 0.1
    useless = ivbits.complier_effect(
        ivbits.Table.from_counts([[[30, 20], [40, 10]]] * 2), estimand="odds_ratio"
    )
    assert useless.confidence_set == ((0, np.inf),)


@RATIOS
def test_the_ratio_for_each_unit_is_walds(estimand):
    rows = genetic(20_000)
    found = ivbits.complier_effect(
        ivbits.adjust(rows, **ROLES, covariates="v", linear=True), estimand=estimand
    )
    fit = (
        pf.fepois("y ~ z + v", rows, vcov="hetero")
        if estimand == "risk_ratio"
        else pf.feglm("y ~ z + v", rows, family="logit", vcov="hetero")
    )
    slope, error = np.array([fit.coef()["z"], fit.se()["z"]]) / pf.feols("x ~ z + v", rows).coef()["z"]
    assert np.log([found.estimate, *found.interval]) == pytest.approx(
        slope + 1.96 * error * np.array([0, -1, 1]), abs=0.006
    )
    if estimand == "risk_ratio":  # The data are log-linear.
        assert not misses(found.confidence_set, np.exp(0.4))
    assert found.model in str(found)


def test_the_ratio_for_each_unit_is_unbounded_with_no_first_stage():
    assert ivbits.complier_effect(
        ivbits.adjust(genetic(2000, 0), **ROLES), estimand="odds_ratio"
    ).interval == (0, np.inf)


@pytest.mark.parametrize(
    ("roles", "options", "message"),
    [
        ({"outcome": "v"}, {}, "A ratio needs"),
        ({}, {"share": 0.1}, "for the difference"),
        ({"instrument": ["z", "v"]}, {"invalid": 0}, "for the difference"),
        ({}, {"estimand": "hazard_ratio"}, "not 'hazard_ratio'"),
    ],
)
def test_refusals(roles, options, message):
    with pytest.raises(ivbits.InputError, match=message):
        ivbits.complier_effect(
            ivbits.adjust(genetic(500), **ROLES | roles), **{"estimand": "odds_ratio"} | options
        )


def test_plots_show_the_risks_and_each_horizons_answer():
    rows = pd.DataFrame(censored_trial(np.random.default_rng(0), 2000, "by arm", 0.3)[0])
    found = [
        ivbits.analyze(ivbits.tabulate(rows, **ROLES, time="t", horizon=at), budget=0.1) for at in (5, 2)
    ]
    lines = ivbits.plots.risk_curves(found[0].table, ax=Figure().subplots()).lines
    assert [lines[at].get_ydata()[-1] for at in (0, 2)] == pytest.approx(found[0].complier.adherence.outcomes)
    ax = ivbits.plots.horizons(found, ax=Figure().subplots())
    assert ax.lines[0].get_xydata().tolist() == [
        [2, found[1].complier.estimate],
        [5, found[0].complier.estimate],
    ]
    assert ax.collections[0].get_segments()[1][:, 1] == pytest.approx(found[0].bounds.interval)
    with pytest.raises(ivbits.InputError, match="time"):
        ivbits.plots.risk_curves(ivbits.example("lipid"))


def test_the_commands(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(censored_trial(np.random.default_rng(0), 1000, "by arm", 0.3)[0]).to_csv("trial.csv")
    genetic(2000).to_csv("genes.csv")

    def run(command, file="trial.csv --time t --horizon 5"):
        with pytest.raises(SystemExit, match="0"):
            main(f"{command} {file} -z z -x x -y y".split())
        return " ".join(capsys.readouterr().out.split())

    assert "y = 1 by t = 5, in 1,000 people" in run(
        "analyze --budget 0.1 --risk-plot a.svg --horizon-plot b.svg --yardsticks site"
    )
    assert {"a.svg", "b.svg"} <= {file.name for file in tmp_path.iterdir()}
    for command in (
        "bounds",
        "falsify",
        "entropy",
        "influence",
        "distribution",
        "complier",
        "balance --adjust v",
    ):
        assert json.loads(run(f"{command} --json"))["table"]["follow_up"]["horizon"] == 5
    assert len(json.loads(run("complier --estimand risk-ratio --json"))["complier_effect"]["risks"]) == 2
    assert "Odds ratio for each unit" in run("analyze --estimand odds_ratio", "genes.csv")


def test_with_a_weak_first_stage_the_odds_ratio_spans_the_sets_of_both_risks():
    table = ivbits.Table.from_counts([[[30, 240], [215, 15]], [[11, 195], [262, 32]]])
    found = ivbits.complier_effect(table, estimand="odds_ratio")
    (l0, u0), (l1, u1) = (np.array(one.confidence_set[0]) for one in found.risks)
    assert 0 < l1 < u1 < 1
    assert found.interval[0] <= l1 / (1 - l1) * (1 - u0) / u0
    assert found.interval[1] >= u1 / (1 - u1) * (1 - l0) / l0


def test_a_ratio_opens_with_the_instruments_disagreement():
    rng = np.random.default_rng(0)
    a, b, noise = rng.normal(size=(3, 2000))
    rows = pd.DataFrame({"a": a, "b": b, "x": a + b + noise, "y": (rng.random(2000) < expit(a - 1)) * 1})
    study = ivbits.adjust(rows, **ROLES | {"instrument": ["a", "b"]}, repeats=1)
    assert str(ivbits.complier_effect(study, estimand="odds_ratio")).startswith("The instruments disagree")
