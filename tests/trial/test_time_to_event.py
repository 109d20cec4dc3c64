import json
import pickle

import lifelines
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

import ivbits
from benchmarks.trials import ROLES, censored_trial, greenwood
from ivbits.data.survival.censoring import Censoring

FOLLOWED = ROLES | {"time": "t", "horizon": 5}
READERS = pytest.mark.parametrize("read", [ivbits.tabulate, ivbits.adjust])


def trial(n=1500, design="by arm", share=0.5, seed=0, **options):
    return pd.DataFrame(censored_trial(np.random.default_rng(seed), n, design, share, **options)[0])


def kaplan_meier(rows, at=5, **options):
    return 1 - lifelines.KaplanMeierFitter().fit(rows.t, rows.y, **options).predict(at)


def risks(table):
    return table.joint.sum(axis=1) / table.joint.sum(axis=(1, 2))[:, None]


@pytest.mark.parametrize("yearly", [False, True])
def test_each_arms_risk_is_kaplan_and_meiers(yearly):
    rows = trial(uptake=1, yearly=yearly)
    table = ivbits.tabulate(rows, **FOLLOWED)
    for z, arm in rows.groupby("z"):
        assert risks(table)[z, 1] == pytest.approx(kaplan_meier(arm))
        assert table.follow_up.risks[z, :, 1] == pytest.approx(
            kaplan_meier(arm, table.follow_up.times).values
        )
        assert table.joint[z].sum() == pytest.approx(len(arm) / len(rows))
    assert table.n + sum(table.left_out.values()) == len(rows)


def test_with_noncompliance_each_cell_has_its_own_curve_and_each_arm_the_plain_one_too():
    rows = trial(design="by arm and treatment")
    table = ivbits.tabulate(rows, **FOLLOWED)
    for (z, x), cell in rows.groupby(["z", "x"]):
        assert table.joint[z, x, 1] == pytest.approx(kaplan_meier(cell) * len(cell) / len(rows))
    assert table.follow_up.kaplan_meier[:, -1, 1] == pytest.approx(
        [kaplan_meier(arm) for _, arm in rows.groupby("z")]
    )


@READERS
def test_competing_events_have_aalen_and_johansens_risks(read):
    rows = trial(uptake=1)
    rows["y"] *= np.random.default_rng(1).integers(1, 3, len(rows))
    data = read(rows, **FOLLOWED)
    for event in (1, 2):
        fits = [
            lifelines.AalenJohansenFitter(calculate_variance=False).fit(arm.t, arm.y, event)
            for _, arm in rows.groupby("z")
        ]
        effect = ivbits.complier_effect(data, event=event)
        assert effect.adherence.outcomes == pytest.approx([fit.predict(5) for fit in fits])
        assert effect.estimate == pytest.approx(fits[1].predict(5) - fits[0].predict(5))
    with pytest.raises(ivbits.InputError, match="Which level is the event"):
        ivbits.complier_effect(data)


@READERS
@pytest.mark.parametrize(("share", "yearly"), [(0.3, False), (0.6, False), (0.5, True)])
def test_with_full_compliance_the_set_is_as_wide_as_greenwoods(read, share, yearly):
    rows = trial(design="at random", share=share, uptake=1, yearly=yearly)
    variance = sum(greenwood(arm.t.values, arm.y.values == 1) for _, arm in rows.groupby("z"))
    effect = ivbits.complier_effect(read(rows, **FOLLOWED))
    assert 1 <= np.ptp(effect.interval) / (2 * 1.96 * np.sqrt(variance)) < 1.02
    assert effect.intention_to_treat.interval == pytest.approx(effect.interval)


@READERS
@pytest.mark.filterwarnings("ignore:It looks like your weights")
def test_counts_and_weights(read):
    rows = trial(uptake=1, yearly=True)[["z", "x", "y", "t"]]
    whole = ivbits.complier_effect(read(rows, **FOLLOWED))
    counted = ivbits.complier_effect(read(rows.value_counts().reset_index(), **FOLLOWED, count="count"))
    assert counted.interval == pytest.approx(whole.interval)
    rows = rows.assign(w=np.random.default_rng(0).uniform(1, 3, len(rows)) + rows.y, site=rows.index % 50)
    effect = ivbits.complier_effect(read(rows, **FOLLOWED, weight="w", cluster="site"))
    assert effect.adherence.outcomes == pytest.approx(
        [kaplan_meier(arm, weights=arm.w) for _, arm in rows.groupby("z")]
    )
    assert np.sum(effect.adherence.people) == len(rows)


@READERS
def test_with_no_one_censored_it_is_the_plain_outcome(read):
    rows = trial()
    rows = rows[(rows.y == 1) | (rows.t >= 5)]
    plain = read(rows.assign(y=rows.y * (rows.t <= 5)), **ROLES)
    assert ivbits.complier_effect(read(rows, **FOLLOWED)).interval == pytest.approx(
        ivbits.complier_effect(plain).interval
    )
    assert ivbits.bounds(read(rows, **FOLLOWED)).interval == pytest.approx(ivbits.bounds(plain).interval)


def test_the_model_of_censoring_is_coxs():
    rows = trial(700, "by all, linear")
    rows = rows.assign(left=(rows.y == 0) & (rows.t < 5), t=rows.t.clip(upper=5))[["t", "left", "v", "x"]]
    model = Censoring(rows.t.values, rows.left.values, np.ones(len(rows)))
    model.fit(csr_array(rows[["v", "x"]].values), np.full(2, 4.0))
    peer = lifelines.CoxPHFitter().fit(rows, "t", "left")
    assert model.staying() == pytest.approx(
        peer.predict_survival_function(rows, times=[5]).values[0], abs=0.01
    )


def test_censoring_by_a_covariate_needs_it_and_is_mended_by_it():
    rows, truth = censored_trial(np.random.default_rng(0), 30_000, "by all, crossed", 0.5)
    rows = pd.DataFrame(rows)
    assert ivbits.complier_effect(ivbits.tabulate(rows, **FOLLOWED)).interval[1] < truth
    study = ivbits.adjust(rows, **FOLLOWED, covariates="v", linear=True)
    assert ivbits.complier_effect(study).estimate == pytest.approx(truth, abs=0.025)


@READERS
def test_attrition_counts_the_censored_as_lost(read):
    rows = trial(share=0.2)
    rows.loc[:9, "t"], rows.loc[10:19, "y"] = np.nan, np.nan
    known = rows.y.notna() & ((rows.t >= 5) | ((rows.y == 1) & rows.t.notna()))
    plain = ivbits.tabulate(rows.assign(y=(rows.y * (rows.t <= 5)).where(known)), **ROLES)
    data = read(rows, **FOLLOWED)
    assert ivbits.bounds(data, attrition=True).interval == pytest.approx(
        ivbits.bounds(plain, attrition=True).interval, abs=1e-3
    )
    with pytest.raises(ivbits.InputError, match="takes no limit"):
        ivbits.bounds(data, attrition=0.1)


def test_a_study_with_covariates_gets_every_answer_and_keeps_no_time():
    rows, truth = censored_trial(np.random.default_rng(0), 2000, "by all, linear", 0.3)
    study = ivbits.adjust(pd.DataFrame(rows), **FOLLOWED, covariates="v", randomized=True, repeats=1)
    found = ivbits.analyze(pickle.loads(pickle.dumps(study)), 0.3)
    for lower, upper in found.complier.interval, found.unlimited.interval, found.worst_case.interval:
        assert lower < truth < upper
    assert not found.falsification.falsified
    assert len(str(found).splitlines()) <= 24
    assert "in 2,000 people" in " ".join(str(found).split())
    assert json.loads(json.dumps(found.to_dict()))["table"]["follow_up"]["censored"] == pytest.approx(
        600, abs=1
    )
    stored = pickle.dumps(found)
    assert not any(time.tobytes() in stored for time in rows["t"])


@pytest.mark.parametrize("choose", [ivbits.rank, ivbits.screen])
def test_candidates_are_weighted_within_their_own_arms(choose):
    rows = trial().assign(other=lambda rows: rows.site % 2)
    found = choose(
        rows, candidates=["z", "other"], treatment="x", outcome="y", time="t", horizon=5, budget=0.1
    )
    table = found.candidates["z"].table if choose is ivbits.rank else None
    assert found.candidates["z"].relevant
    if table:
        assert table.joint.sum(axis=(1, 2)) == pytest.approx(
            rows.z.value_counts(normalize=True).sort_index().values
        )
    assert "censored" in str(found)


@READERS
@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"t": lambda rows: rows.t.where(rows.index != 7, -0.5)}, {}, "'t'.*-0.5.*must not be negative"),
        ({"t": "2020-01-01"}, {}, "'t'.*must be numbers"),
        ({}, {"horizon": 40}, "Almost no one is followed to t = 40"),
        ({}, {"horizon": 1e-9}, "No one has an event"),
        ({}, {"horizon": -1}, "positive"),
        ({}, {"horizon": None}, "horizon"),
        ({}, {"time": None}, "time"),
        ({}, {"outcome_rate": 0.1}, "cannot be used with"),
        ({}, {"outcome": "v"}, "'v'"),
        ({}, {"outcome": "t"}, "one role"),
        ({"y": lambda rows: rows.y + 1}, {}, "means no event"),
        ({"cnsr": lambda rows: 1 - rows.y}, {"outcome": "cnsr"}, "means no event"),
        ({"t": lambda rows: rows.t.where(rows.x <= rows.z, rows.t.clip(upper=2))}, {}, "with z = 0, x = 1"),
    ],
)
def test_refusals(read, change, options, message):
    with pytest.raises(ivbits.InputError, match=message):
        read(trial().assign(**change), **FOLLOWED | options)


def test_a_covariate_that_fixes_the_follow_up_is_refused():
    rows = trial(share=0.1)
    rows["entry"] = np.random.default_rng(0).uniform(2, 8, len(rows))
    rows = rows.assign(y=rows.y * (rows.t <= rows.entry), t=np.minimum(rows.t, rows.entry))
    with pytest.raises(ivbits.InputError, match="all but sure to be censored"):
        ivbits.adjust(rows, **FOLLOWED, covariates="entry")


@READERS
def test_declared_levels_say_which_is_censored(read):
    rows = trial()
    flipped = read(rows.assign(cnsr=1 - rows.y), **FOLLOWED | {"outcome": "cnsr"}, levels={"cnsr": [1, 0]})
    assert ivbits.complier_effect(flipped).interval == pytest.approx(
        ivbits.complier_effect(read(rows, **FOLLOWED)).interval
    )


def test_a_part_of_a_table_does_not_show_the_follow_up_of_the_whole():
    table = ivbits.tabulate(
        trial(share=0.3).assign(old=lambda rows: rows.v > 0), **FOLLOWED, covariates="old"
    )
    assert ivbits.complier_effect(table.stratum(0)).adherence is None
    with pytest.raises(ivbits.InputError, match="taken out"):
        ivbits.plots.risk_curves(table.without_instrument())


def no_effect(v, leaves, rng):
    """The risk depends on v alone, and only the treated are censored."""
    z, event = rng.integers(2, size=len(v)), rng.exponential(1 / np.where(v > 0.5, 0.3, 0.02))
    leaves = np.where(z, leaves, 9)
    return pd.DataFrame({"z": z, "x": z, "v": v, "t": np.minimum(event, leaves), "y": (event <= leaves) * 1})


@pytest.mark.parametrize("blur", [0, 0.02])
def test_censoring_whose_hazards_cross(blur):
    rng, v = np.random.default_rng(0), np.arange(20_000) % 2
    leaves = np.where(rng.random(len(v)) < 0.6, rng.uniform(0, 0.5, len(v)) + 4.5 * (1 - v), 9)
    rows = no_effect(v + rng.normal(0, blur, len(v)), leaves, rng)
    found = ivbits.complier_effect(ivbits.adjust(rows, **FOLLOWED, covariates="v", linear=True, repeats=1))
    assert found.interval[0] < 0 < found.interval[1]
    assert ("Cox's" in str(found)) == bool(blur)
    if not blur:
        treated = rows[rows.z == 1].groupby("v")
        assert found.adherence.outcomes[1] == pytest.approx(
            np.average([kaplan_meier(cell) for _, cell in treated], weights=treated.size())
        )


def test_censoring_by_many_sites_is_allowed_for_unless_they_are_tiny():
    rng, person = np.random.default_rng(0), np.arange(30_000)
    v = person // 40 % 2
    rows = no_effect(v, rng.exponential(1 / (0.04 + 0.24 * v)), rng).assign(
        site=person // 40, tiny=person // 5
    )
    study = ivbits.adjust(rows, **FOLLOWED, fixed_effects="site", randomized=True, repeats=1)
    assert abs(ivbits.complier_effect(study).estimate) < 0.02
    with pytest.raises(ivbits.InputError, match="'tiny' are too small"):
        ivbits.adjust(rows, **FOLLOWED, fixed_effects="tiny")


@READERS
def test_late_events_may_all_go_unseen(read):
    # Each arm has a risk of 4%. Of the 50 who stay in the second, none has the event, which has a chance of 13%.
    rows = pd.DataFrame(
        [(0, 1, 4, 20), (0, 0, 6, 480), (1, 0, 1, 450), (1, 0, 6, 50)], columns=["z", "y", "t", "n"]
    ).assign(x=lambda rows: rows.z)
    found = ivbits.complier_effect(read(rows, **FOLLOWED, count="n"), estimand="risk_ratio")
    assert min(found.interval[1] - 1, found.difference.interval[1], found.intention_to_treat.interval[1]) > 0


@READERS
def test_the_censored_are_not_taken_for_an_event(read):
    rows = trial()
    status = pd.Categorical(np.where(rows.y, "dead", "censored"), ["dead", "censored"], ordered=True)
    with pytest.raises(ivbits.InputError, match="'censored' reads as that"):
        read(rows.assign(y=status), **FOLLOWED)
    assert ivbits.complier_effect(
        read(rows.assign(y=status), **FOLLOWED, event="dead")
    ).estimate == pytest.approx(ivbits.complier_effect(read(rows, **FOLLOWED)).estimate)


@READERS
def test_competing_events_have_no_mean(read):
    data = read(trial().assign(y=lambda rows: rows.y * (1 + rows.site % 2)), **FOLLOWED)
    with pytest.raises(ivbits.InputError, match="have no mean"):
        ivbits.bounds(data, estimand="mean_difference")
    with pytest.raises(ivbits.InputError, match=r"Name one or more with \S+$"):
        ivbits.bounds(data)


def test_a_refusal_names_no_rare_level():
    rows = trial().assign(site="big")
    rows.loc[rows.query("y == 0 and t < 5").index[0], "site"] = "Dr Rare"
    with pytest.raises(ivbits.InputError, match=r"fewer than 5 people with site = \(rare"):
        ivbits.tabulate(rows, **FOLLOWED, covariates="site")


def test_an_unfinished_model_of_censoring_gives_no_answer(monkeypatch):
    import scipy.optimize

    random = np.random.default_rng(0)
    v, z = random.normal(size=2000), random.integers(2, size=2000)
    dies, leaves = random.exponential(5, 2000), random.exponential(8 * np.exp(-v / 2))
    rows = pd.DataFrame({"z": z, "x": z, "v": v, "t": np.minimum(dies, leaves), "y": (dies <= leaves) * 1})
    asked = {
        "instrument": "z",
        "treatment": "x",
        "outcome": "y",
        "covariates": "v",
        "time": "t",
        "horizon": 3,
    }
    assert ivbits.adjust(rows, **asked).description.follow_up.cox
    # It claims success, but has not moved.
    stuck = lambda _, start, **options: scipy.optimize.OptimizeResult(x=start, status=0)  # noqa: E731
    monkeypatch.setattr(scipy.optimize, "minimize", stuck)
    with pytest.raises(ivbits.InputError, match="did not converge"):
        ivbits.adjust(rows, **asked)
