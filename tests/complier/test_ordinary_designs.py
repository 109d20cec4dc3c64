"""One test for each kind of design on which learning the linear part out of fold went wrong."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import ivbits
from benchmarks.complier import ordinary
from benchmarks.complier.peers import Linear
from benchmarks.ordinary_designs import ROLES, trial
from ivbits import InputError, complier_effect
from ivbits.cli import main


def drawn(design, seed=0, **changes):
    return design(np.random.default_rng(seed), **changes)


def effect(rows, options, **more):
    return complier_effect(ivbits.adjust(rows, **ROLES | options | more))


def words(found):
    return " ".join(str(found).split())


def by_strata(rows, stratum):
    """The difference in means, weighted by the sizes of the strata that have both arms."""
    means = rows.groupby([stratum, "z"])[["y", "x"]].mean().unstack().dropna()
    sizes = rows[stratum].value_counts()[means.index]
    return sizes @ (means.y[1] - means.y[0]) / (sizes @ (means.x[1] - means.x[0]))


@pytest.mark.parametrize(
    "design",
    ["Blocks, effects grow with size", "Four factors of 12 levels, 300 rows", "Panel, 100 units by 8 years"],
)
def test_the_set_is_the_usual_one(design):
    (width, theirs), (missed, their_misses) = np.transpose([trial(design, seed) for seed in range(12)])
    assert missed.sum() <= their_misses.sum() and 0.95 < np.median(width / theirs) < 1.05


def test_small_blocks_count_by_their_size():
    rows, options = drawn(ordinary.blocks, varying=True)
    rows.loc[rows.block < 3, "z"] = 1
    found, table = (
        effect(rows, options),
        complier_effect(ivbits.tabulate(rows.assign(y=rows.y.round()), **ROLES, covariates="block")),
    )
    assert (found.estimate, found.trimmed) == (pytest.approx(by_strata(rows, "block")), 6)
    assert table.estimate == pytest.approx(by_strata(rows.assign(y=rows.y.round()), "block"))
    assert "where the arms overlap" in words(found)


def test_unequal_chances_give_the_late_and_a_linear_study_says_that_it_is_weighted():
    rows, options = drawn(ordinary.sites, varying=True)
    found, linear = effect(rows, options), effect(rows, options, linear=True)
    assert found.estimate == pytest.approx(by_strata(rows, "site")) and not found.weighted
    assert linear.interval[1] < found.interval[0] < ordinary.EFFECT < found.interval[1]
    assert linear.weighted and linear.estimate == pytest.approx(found.two_stage.value)
    weighted, plain = (words(one).partition("Complier effect")[2][:300] for one in (linear, found))
    assert "weighted average" in weighted and "LATE" in plain and "weighted average" not in plain
    assert "No covariate clearly" in words(found) and "No covariate clearly" in words(linear)


def test_a_propensity_score_gives_the_late_with_the_textbooks_width():
    rows, options = drawn(ordinary.covariates, rows=20_000, count=2, selection=1.5, varying=True)
    found = effect(rows, options)
    assert found.interval[0] < ordinary.EFFECT < found.interval[1] < found.two_stage.value
    assert np.ptp(found.interval) == pytest.approx(Linear(rows, ROLES | options).aipw(0)[0], rel=0.15)


def test_a_leniency_gives_way_to_its_judges():
    leniency, judges = (effect(*drawn(ordinary.judges, leniency=one)) for one in (True, False))
    assert leniency.judges == "judge" and leniency.interval == pytest.approx(judges.interval)
    assert judges.nested and "share no confounder" in words(judges) and 3 < judges.first_stage_f < 5


def test_a_leniency_is_not_biased_by_its_courts():
    """The court's mean of a leave-out mean holds the row's own treatment."""
    rows, options = drawn(ordinary.judges, count=2000, cases=12, spread=0.12, leniency=True)
    found = effect(rows, options)
    assert found.two_stage.value + 3 * found.two_stage.error < ordinary.EFFECT
    assert found.interval[0] < ordinary.EFFECT < found.interval[1]


def test_an_instrument_that_lowers_the_treatment_is_no_leniency():
    rows, options = drawn(ordinary.villages, count=40)
    assert effect(rows.assign(x=rows.x - 6 * rows.z), options).judges is None


def test_thousands_of_judges_are_categories():
    rows, options = drawn(ordinary.judges, count=2000, cases=6, spread=0.25, clustered=False)
    found = ivbits.analyze(ivbits.adjust(rows, **ROLES | options)).complier
    assert (
        found.rank == 1500 and found.two_stage.value > found.interval[1] > ordinary.EFFECT > found.interval[0]
    )


def test_an_amount_in_whole_numbers_must_be_named():
    rng = np.random.default_rng(0)
    rows = ordinary.measured(rng, rng.integers(100, 300, size=1500), strength=-0.01)
    with pytest.raises(InputError, match=r"amounts=\['z'\].*categories=\['z'\]"):
        effect(rows, {})
    assert effect(rows, {"amounts": "z"}).interval == pytest.approx(
        effect(rows.assign(z=rows.z / 7), {}).interval
    )
    assert effect(rows, {"categories": "z"}).rank == rows.z.nunique() - 1
    for wrong in ({"amounts": "w"}, {"amounts": "z", "categories": "z"}):
        with pytest.raises(InputError, match="amounts"):
            effect(rows, wrong)


def class_size(rng):
    enrolled = rng.integers(10, 160, size=1500)
    rule = enrolled / ((enrolled - 1) // 40 + 1)
    return ordinary.measured(
        rng, rule, enrolled / 50, enrolled=enrolled, poor=rng.normal(size=1500)
    ), "enrolled"


def cut_off(rng):
    return ordinary.discontinuity(rng)[0].assign(poor=rng.normal(size=1000)), "score"


def group_by_period(rng):
    group, post = rng.integers(2, size=(2, 1000))
    rows = ordinary.offered(rng, group * post, group + post, group=group, post=post)
    return rows.assign(poor=rng.normal(size=1000)), "group, post"


@pytest.mark.parametrize("design", [class_size, cut_off, group_by_period])
def test_a_rule_needs_a_stated_form(design):
    rows, names = drawn(design)
    options = {"covariates": [*names.split(", "), "poor"]}
    with pytest.raises(InputError, match=f"determined by {names}, so.*linear=True"):
        effect(rows, options)
    found = effect(rows, options, linear=True)
    assert found.estimate == pytest.approx(
        found.two_stage.value
    ) and "only if the instrument's mean" in words(found)
    assert found.interval[0] < ordinary.EFFECT < found.interval[1]


def test_a_rare_arm_and_a_curved_instrument_are_no_rule():
    rng = np.random.default_rng(0)
    v = rng.normal(size=3000)
    for z in (1.0 * (rng.random(3000) < 0.005), 2 * v**2 + rng.normal(size=3000)):
        assert effect(ordinary.measured(rng, z, v, strength=3, v=v), {"covariates": "v"}).rank == 1


def test_the_fixed_effect_that_holds_the_instrument_is_named():
    rows, options = drawn(ordinary.panel)
    with pytest.raises(InputError, match=r"the same unit\. "):
        effect(rows.assign(z=np.sin(rows.unit)), options)


def test_a_weight_may_be_a_covariate():
    rows, options = drawn(ordinary.weighted)
    same, copied = (
        effect(rows.assign(copy=rows.w), options, covariates=name, linear=True) for name in ("w", "copy")
    )
    assert same.interval == pytest.approx(copied.interval)


def test_learners_that_find_nothing_leave_the_linear_answer():
    pairs = [
        [effect(*drawn(ordinary.covariates, seed, binary=False), linear=one) for one in (False, True)]
        for seed in range(8)
    ]
    unchanged = [(found.estimate, linear.estimate) for found, linear in pairs if not found.learners]
    assert len(unchanged) >= 4 and all(one == pytest.approx(other, rel=1e-12) for one, other in unchanged)


def test_learners_keep_small_groups_whole():
    rng, pair = np.random.default_rng(0), np.arange(3000) // 2
    v = rng.normal(size=1500)[pair] + rng.normal(size=3000)
    rows = ordinary.measured(rng, np.abs(v) + rng.normal(size=3000), 2 * np.abs(v), pair=pair, v=v)
    found = effect(rows, {"covariates": "v", "fixed_effects": "pair"}, repeats=1)
    assert found.interval[0] < ordinary.EFFECT < found.interval[1] < found.two_stage.value - 0.2
    assert np.ptp(found.interval) < 0.25


def test_a_classifier_is_used_for_what_has_two_values():
    rng = np.random.default_rng(0)
    v = rng.normal(size=2000)
    rows = ordinary.offered(rng, 4 * v + rng.logistic(size=2000) > 0, v=v)
    assert effect(rows, {"covariates": "v"}, learner=LogisticRegression(), check_learner=False).learners


def test_a_lottery_has_known_chances_and_no_allowance():
    rng = np.random.default_rng(0)
    (site, year), v = rng.integers(2, size=(2, 2000)), rng.normal(size=2000)
    rows = ordinary.offered(
        rng, rng.random(2000) < np.where(site == year, 0.2, 0.7), v**2, site=site, year=year, v=v
    )
    options = {"fixed_effects": ["site", "year"], "randomized": True}
    assert effect(rows, options).estimate == pytest.approx(
        by_strata(rows.assign(cell=2 * site + year), "cell")
    )
    study = ivbits.adjust(rows, **ROLES | options, covariates="v", bins={"y": [0]}, repeats=1)
    shares = (
        pd.Series(study.sample.z)
        .groupby([study.sample.levels["site"], study.sample.levels["year"]])
        .transform("mean")
    )
    assert study.fit_instrument().predict(study.sample, 0)[:, 1] == pytest.approx(shares.to_numpy())
    assert ivbits.bounds(study, like="v").assumptions.exchangeable


@pytest.mark.parametrize("command", ["analyze", "bounds", "falsify", "complier", "balance"])
def test_every_command_takes_a_formula(command, tmp_path, capsys):
    rows, _ = drawn(ordinary.covariates)
    rows.assign(y=rows.y > 0).to_csv(path := tmp_path / "rows.csv", index=False)
    with pytest.raises(SystemExit, match="0"):
        main([command, str(path), "--formula", "y ~ v0 + v1^2 | x ~ z", "--repeats", "1", "--json"])
    table = json.loads(capsys.readouterr().out)["table"]
    assert table["linear"] and table["covariates"] == ["v0", "I(v1 ** 2)"]


def holds(found):
    return any(lower <= ordinary.EFFECT <= upper for lower, upper in found.confidence_set)


def test_whole_numbers_that_are_set_by_cluster_must_be_named():
    rng, village = np.random.default_rng(0), np.arange(600) // 30
    rows = ordinary.measured(rng, rng.permutation(900)[village] + 100, strength=0.001, village=village)
    with pytest.raises(InputError, match="each cluster has one of them"):
        effect(rows, {"cluster": "village"})


def test_clustering_by_judge_too_still_leaves_out_the_defendant():
    people, options = drawn(ordinary.judges, count=200, cases=20)
    charges = people.assign(person=people.index).loc[people.index.repeat(3)]
    one, both, wrong = (
        effect(charges, options, cluster=names) for names in ("person", ["person", "judge"], "judge")
    )
    assert both.estimate == pytest.approx(one.estimate) and holds(both) and not holds(wrong)


def test_a_leniency_of_unknown_judges_is_allowed_for_and_spares_a_sound_placebo():
    rows, _ = drawn(ordinary.judges, count=2000, cases=12, spread=0.12, leniency=True)
    found = effect(rows, {"fixed_effects": "court", "cluster": "court"})
    assert (
        found.leniency
        and holds(found)
        and found.two_stage.value + 1.96 * found.two_stage.error < ordinary.EFFECT
    )
    rows["before"] = rows.y - ordinary.EFFECT * rows.x
    for cluster in ("judge", "court"):
        study = ivbits.adjust(rows, **ROLES, fixed_effects="court", cluster=cluster, placebos="before")
        assert not ivbits.balance(study).failed_placebos


def test_learners_find_nothing_in_a_cluster_trial():
    joined = []
    for rng in map(np.random.default_rng, range(6)):
        school = np.arange(800) // 20
        traits = {f"v{at}": one[school] for at, one in enumerate(rng.integers(100, 900, size=(4, 40)))}
        rows = ordinary.measured(
            rng, 3.0 * (school % 2), luck=rng.normal(size=40)[school], school=school, **traits
        )
        found = effect(rows, {"cluster": "school", "covariates": list(traits)}, repeats=1)
        joined.append(len(found.learners))
        assert np.ptp(found.interval) < 2 * 1.96 * found.two_stage.error * 2
    assert sum(joined) <= 4


def test_useless_fixed_effects_do_not_shrink_the_propensity_score():
    rng = np.random.default_rng(0)
    poor, state, year = rng.integers([[2], [50], [40]], size=(3, 2000))
    z, effects = rng.random(2000) < np.where(poor, 0.1, 0.5), ordinary.EFFECT + 3 * (0.5 - poor)
    rows = ordinary.offered(rng, z, effect=effects, poor=poor, state=state, year=year)
    alone, found = (
        effect(rows, {"covariates": "poor"}, fixed_effects=one) for one in ([], ["state", "year"])
    )
    assert abs(found.estimate - alone.estimate) < abs(found.two_stage.value - alone.estimate) / 5


def test_a_lottery_within_a_plain_covariate_is_refused():
    rows, _ = drawn(ordinary.sites)
    with pytest.raises(InputError, match=r"depends on site = .*fixed_effects"):
        ivbits.adjust(
            rows.assign(site="site " + rows.site.astype(str)), **ROLES, covariates="site", randomized=True
        )


def test_a_placebo_of_one_arm_is_not_tested():
    rows, _ = drawn(ordinary.sites)
    study = ivbits.adjust(rows.assign(before=rows.y.where(rows.z == 1)), **ROLES, placebos="before")
    assert "not tested" in words(ivbits.balance(study))


def test_learners_join_with_few_clusters():
    rng = np.random.default_rng(0)
    v = rng.normal(size=2000)
    rows = ordinary.measured(
        rng, np.abs(v) + rng.normal(size=2000), 3 * np.abs(v), v=v, site=np.arange(2000) % 10
    )
    found = effect(rows, {"covariates": "v", "cluster": "site"}, repeats=1)
    assert holds(found) and found.interval[1] < found.two_stage.value
