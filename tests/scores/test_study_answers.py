"""The public functions on studies whose truth is known."""

import json
import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.special import expit, ndtr, ndtri
from sklearn.dummy import DummyClassifier

import ivbits
from ivbits.cli.commands import program

ROLES = {"instrument": "z", "treatment": "x", "outcome": "y", "repeats": 1, "folds": 3}


def people(rows=6000, seed=0, hidden=0.0, effect=1.5):
    """A site moves everything. The treatment adds `effect` to a normal amount, and y is whether that is positive."""
    rng = np.random.default_rng(seed)
    site, u = rng.integers(2, size=rows), hidden * rng.normal(size=rows)
    z = rng.random(rows) < 0.35 + 0.3 * site
    x = rng.random(rows) < expit(3 * z + site + u - 2)
    amount = effect * x + 0.6 * site + u + rng.normal(size=rows) - 1
    return pd.DataFrame({"site": site, "z": z * 1, "x": x * 1, "y": (amount > 0) * 1, "amount": amount})


RISKS = ndtr(1.5 * np.arange(2)[:, None] + 0.6 * np.arange(2) - 1)  # Axes (x, site).
EFFECT = (RISKS[1] - RISKS[0]).mean()


@pytest.fixture(scope="module")
def study():
    return ivbits.adjust(people(), covariates=["site"], **ROLES)


def holds(result, value, width):
    lower, upper = result.interval
    return lower <= value <= upper and upper - lower < width


def test_with_no_influence_each_estimand_is_pinned_down(study):
    treated = np.array([0.65 * expit(-2) + 0.35 * expit(1), 0.35 * expit(-1) + 0.65 * expit(2)])
    for estimand, truth, width in [
        ("risk_difference", EFFECT, 0.08),
        ("risk", RISKS[1].mean(), 0.06),
        ("risk_ratio", RISKS[1].mean() / RISKS[0].mean(), 0.7),
        ("effect_on_treated", np.average(RISKS[1] - RISKS[0], weights=treated), 0.08),
    ]:
        assert holds(ivbits.bounds(study, influence=0, estimand=estimand), truth, width), estimand


def test_limits_nest_and_estimates_match_the_solver_for_tables(study):
    table = ivbits.tabulate(people(), instrument="z", treatment="x", outcome="y", covariates="site")
    intervals = []
    for limit in (0.05, 0.2, 5, None):
        found = ivbits.bounds(study, influence=limit)
        if limit in (0.2, None):
            assert found.outer == pytest.approx(ivbits.bounds(table, influence=limit).outer, abs=0.02)
        intervals.append(found.interval)
    lowers, uppers = np.array(intervals).T
    assert (lowers >= lowers[-1]).all() and (uppers <= uppers[-1]).all()
    assert lowers[0] > lowers[1] and uppers[0] < uppers[1]


def test_a_limit_never_widens_a_clustered_interval():
    clustered = ivbits.adjust(
        people(400).assign(town=np.arange(400) % 7), covariates=[], cluster="town", **ROLES
    )
    loose, free = (ivbits.bounds(clustered, influence=limit).interval for limit in (5, None))
    assert free[0] <= loose[0] < loose[1] <= free[1]


def test_a_benchmark_moves_the_instrument_unless_told_not_to(study):
    loose, tight = (ivbits.bounds(study, like="site", exchangeable=given) for given in (None, True))
    assert not loose.assumptions.exchangeable and loose.assumptions.benchmark.instrument > 0.05
    assert loose.interval[0] < tight.interval[0] - 0.02 < EFFECT < tight.interval[1] < loose.interval[1]
    assert json.loads(json.dumps(loose.to_dict(), allow_nan=False))["assumptions"]["like"] == ["site"]
    assert pickle.loads(pickle.dumps(loose)).summary() == loose.summary()


def test_entropy_is_served_as_influence(study):
    found = ivbits.bounds(study, 0.1)
    assert found.interval == ivbits.bounds(study, influence=0.1).interval
    assert "an influence of at most 0.1 bits" in " ".join(found.summary().split())


def test_breakdowns_agree_with_the_bounds_beside_them(study):
    found = ivbits.sensitivity(study, threshold=0.35, influence_values=5, contour=True)
    bits, multiple = found.influence_breakdown, found.multiples["site"]
    assert (found.by_influence.side, multiple.side) == ("above", "above")
    for scale, clear in ((1.0, True), (1.1, False)):
        assert (ivbits.bounds(study, influence=scale * bits).interval[0] > 0.35) == clear
        assert (ivbits.bounds(study, like="site", times=scale * multiple.times).interval[0] > 0.35) == clear
    for point in found.influence_curve:
        assert (point.interval[0] > 0.35) == (point.influence.total < bits)
    between = found.influence_grid[4 * 13 + 8]
    assert between.interval == pytest.approx(
        ivbits.bounds(study, influence=between.influence).interval, abs=0.01
    )


def test_a_falsified_benchmark_gives_the_least_multiple_that_fits():
    confounded = ivbits.adjust(people(20_000, hidden=2.5), covariates=["site"], **ROLES)
    test = ivbits.falsify(confounded, like="site", exchangeable=True)
    assert test.falsified and "least multiple" in test.summary()
    for scale, falsified in ((1.0, False), (0.9, True)):
        found = ivbits.bounds(confounded, like="site", times=scale * test.least_times, exchangeable=True)
        assert found.falsification.falsified == found.empty == falsified
    assert not ivbits.falsify(confounded).falsified
    least = ivbits.least_influence(confounded).confidence_limit
    table = ivbits.tabulate(
        people(20_000, hidden=2.5), instrument="z", treatment="x", outcome="y", covariates="site"
    )
    assert 0.4 < least / ivbits.least_influence(table).lower < 1


def test_a_direct_effect_falsifies_the_instrument():
    frame = people(2000).assign(x=lambda frame: frame.index % 10 // 9, y=lambda frame: frame.z)
    broken = ivbits.adjust(frame, covariates=[], **ROLES)
    assert ivbits.bounds(broken).interval is None
    assert ivbits.least_influence(broken).lower == np.inf


def test_where_an_arm_is_absent_the_answer_widens():
    """No one at site 1 is offered or takes the treatment, so nothing shows its effect there."""
    frame = people()
    frame = frame[(frame.site == 0) | ((frame.z == 0) & (frame.x == 0))].assign(x=lambda frame: frame.z)
    found = ivbits.bounds(ivbits.adjust(frame, covariates=["site"], **ROLES))
    assert found.table.n == len(frame)
    assert found.upper - found.lower == pytest.approx(frame.site.mean(), abs=0.01)


def test_rows_beyond_the_sample_are_scored_too(study, monkeypatch):
    monkeypatch.setattr("ivbits.data.rows.reading.MOST_SAMPLE_ROWS", 2000)
    batched = ivbits.adjust(people(), covariates=["site"], **ROLES)
    assert len(batched.sample) < 2500
    found, whole = (ivbits.bounds(one) for one in (batched, study))
    assert found.interval == pytest.approx(whole.interval, abs=0.01)
    assert holds(ivbits.bounds(batched, like="site", exchangeable=True), EFFECT, 0.25)


def test_subgroups_have_their_own_effects():
    frame = people()
    frame["y"] = np.where(frame.site, frame.y, people(effect=0.0).y)
    found = ivbits.bounds(ivbits.adjust(frame, subgroups=["site"], **ROLES), influence=0)
    assert [part.stratum for part in found.strata] == ["site = 0", "site = 1"]
    assert holds(found.strata[0], 0.0, 0.12) and holds(found.strata[1], RISKS[1, 1] - RISKS[0, 1], 0.12)


def test_a_subgroup_in_one_cluster_has_no_interval_to_speak_of():
    frame = people(1000).assign(town=np.arange(1000) % 8, site=lambda frame: (frame.town == 0) * 1)
    found = ivbits.bounds(ivbits.adjust(frame, subgroups=["site"], cluster="town", **ROLES))
    assert np.ptp(found.strata[0].interval) < 1 and found.strata[1].interval == (-1, 1)


@pytest.mark.parametrize("arms", [1, 6])
def test_any_arms_and_a_third_treatment(arms):
    rng = np.random.default_rng(arms)
    z = rng.integers(arms, size=9000)
    x = (z // 2 + rng.choice(3, 9000, p=[0.5, 0.3, 0.2])) % 3
    frame = pd.DataFrame({"z": z, "x": x, "y": (rng.random(9000) < np.array([0.2, 0.9, 0.5])[x]) * 1})
    study = ivbits.adjust(frame, covariates=[], **ROLES | {"instrument": "z" if arms > 1 else None})
    for estimand in ("risk_difference", "effect_on_treated"):
        ask = partial(ivbits.bounds, study, treated=2, control=0, estimand=estimand)
        assert holds(ask(influence=0), 0.3, np.ptp(ask().interval) / 3)


def test_an_event_that_was_never_seen_under_treatment_may_still_happen():
    frame = people(1000).assign(x=lambda frame: frame.z, y=lambda frame: frame.y * (1 - frame.z))
    upper = ivbits.bounds(ivbits.adjust(frame, covariates=[], **ROLES), estimand="risk").interval[1]
    assert 3 / frame.z.sum() < upper < 0.03


def test_quantiles_of_an_unbinned_outcome():
    frame = people(8000).query("site == 0")
    study = ivbits.adjust(frame, covariates=[], **ROLES | {"outcome": "amount"})
    found = ivbits.potential_outcomes(study, influence=0, treatments=[1])
    assert len(found.distribution) == 19
    assert all(step.band[0] <= ndtr(step.at - 0.5) <= step.band[1] for step in found.distribution)
    assert all(entry.band[0] <= 0.5 + ndtri(entry.at) <= entry.band[1] for entry in found.quantiles)
    assert np.ptp(found.quantiles[1].band) < 0.6


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"leakage": 0.1}, "leakage is not available"),
        ({"region": "finite"}, "region is for a table"),
        ({"times": 2}, "Name one with like"),
        ({"like": "site", "times": -1}, "at least 0"),
        ({"like": "age"}, "not one of the covariates"),
    ],
)
def test_refusals(study, keywords, message):
    with pytest.raises(ivbits.InputError, match=message):
        ivbits.bounds(study, **keywords)


def test_an_unchecked_learner_gives_no_bounds_and_a_table_has_no_benchmark():
    with pytest.raises(ivbits.InputError, match="narrow and wrong"):
        ivbits.bounds(
            ivbits.adjust(
                people(300), covariates=["site"], learner=DummyClassifier(), check_learner=False, **ROLES
            )
        )
    with pytest.raises(ivbits.InputError, match="like needs a study"):
        ivbits.bounds(ivbits.example("lipid"), like="site")


def test_the_command_line_takes_a_benchmark(tmp_path):
    people().to_csv(tmp_path / "people.csv", index=False)
    words = [
        "bounds",
        str(tmp_path / "people.csv"),
        *["-z", "z", "-x", "x", "-y", "y", "--adjust", "site", "--json"],
    ]
    words += ["--repeats", "1", "--like", "site", "--times", "2", "--exchangeable"]
    assumed = json.loads(CliRunner().invoke(program, words, obj=words).stdout)["bounds"]["assumptions"]
    assert (assumed["like"], assumed["times"], assumed["exchangeable"]) == (["site"], 2, True)
    assert CliRunner().invoke(program, [*words, "--not-exchangeable"], obj=words).exit_code == 2


@pytest.mark.parametrize(
    "name", ["falsify", "least_influence", "common_entropy", "potential_outcomes", "bounds"]
)
def test_what_needs_levels_says_that_the_treatment_is_continuous(name):
    study = ivbits.adjust(people(400), covariates=["site"], **ROLES | {"treatment": "amount"})
    with pytest.raises(ivbits.InputError, match="'amount' is continuous"):
        getattr(ivbits, name)(study)
