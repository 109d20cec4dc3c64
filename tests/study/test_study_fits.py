"""Folds, learners, benchmarks and overlap, against simulated truths."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, rel_entr
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import ivbits
from benchmarks.studies import Design
from ivbits.report.plots.canvas import picture

ROLES = {"instrument": "z", "treatment": "x", "outcome": "y", "repeats": 1}


def covariates(study, design):
    return np.column_stack([study.sample.numbers[name] for name in design.names])


@pytest.mark.parametrize("shape", ["curved", "interacting"])
def test_the_default_learns_nearly_all_that_the_covariates_tell(shape):
    design = Design(3, shape)
    study = design.study(5000, 0, repeats=1)
    truth = design.joint(covariates(study, design)).sum(axis=(1, 3, 4))
    missed = rel_entr(truth, study.fit_instrument().predict(study.sample, 0)).sum()
    assert missed < 0.12 * rel_entr(truth, truth.mean(axis=0)).sum()


def test_a_fit_is_made_once_and_follows_its_seed():
    studies = [
        ivbits.adjust(Design(2).draw(300, 0), **ROLES, covariates="v0", rng=seed) for seed in (1, 1, 2)
    ]
    assert studies[0].fit_treatment() is studies[0].fit(studies[0].x, [studies[0].z])
    first, again, other = (study.fit_instrument().loss for study in studies)
    assert first == again != other


def test_units_change_no_fit():
    frame = Design(2).draw(300, 0)
    rescaled = frame.assign(v0=frame.v0 * 1e200, v1=frame.v1 * 1e-200, amount=frame.amount + 1e13)
    studies = [
        ivbits.adjust(one, **ROLES | {"outcome": "amount"}, covariates=["v0", "v1"])
        for one in (frame, rescaled)
    ]
    plain, other = (study.fit(study.number("amount")).loss for study in studies)
    assert other == pytest.approx(plain, rel=0.01)
    scaled = ivbits.adjust(rescaled, **ROLES, covariates=["v0", "v1"], linear=True)
    plain = ivbits.adjust(frame, **ROLES, covariates=["v0", "v1"], linear=True)
    assert ivbits.complier_effect(scaled).interval == pytest.approx(ivbits.complier_effect(plain).interval)


def test_two_way_folds_share_neither_cluster_with_their_model():
    rng = np.random.default_rng(0)
    frame = Design(2).draw(600, 0).assign(a=rng.integers(12, size=600), b=rng.integers(9, size=600))
    study = ivbits.adjust(frame, **ROLES, covariates="v0", cluster=["a", "b"])
    clusters, folds = study.sample.clusters, study.fold_of(study.sample, 0)
    assert len(np.unique(folds)) == study.folds == 9
    for fold, way in np.ndindex(9, 2):
        assert not np.isin(clusters[folds == fold, way], clusters[study.training(0, fold), way]).any()


@pytest.mark.parametrize(
    ("levels", "options"),
    [
        (1500, {"fixed_effects": "g"}),
        (60, {"fixed_effects": "g", "cluster": "g"}),
        (60, {"covariates": "g", "cluster": "g"}),
        (60, {"covariates": "g"}),
    ],
)
def test_fixed_effects_leave_no_confounding(levels, options):
    rng = np.random.default_rng(0)
    level = rng.integers(levels, size=3000)
    effect = rng.normal(size=levels)[level]
    z = rng.random(3000) < expit(effect)
    frame = pd.DataFrame({"g": level + 1000, "z": z, "x": z, "y": effect + rng.normal(size=3000)})
    study = ivbits.adjust(frame, **ROLES, **options)
    arm, outcome = study.fit_instrument(), study.fit(study.number("y"))
    link = study.mean(lambda rows, k: arm.residuals(rows, k)[:, 1] * outcome.residuals(rows, k))
    assert np.cov(frame.z, frame.y)[0, 1] > 10 * link.error[0] and abs(link.value[0]) < 2.5 * link.error[0]


def test_arms_that_are_the_clusters_are_still_learnt():
    frame = Design(2).draw(600, 0).assign(z=np.arange(600) % 6)
    study = ivbits.adjust(frame, **ROLES, covariates="v0", cluster="z")
    assert study.fit_instrument().loss == pytest.approx(np.log2(6), abs=0.1)
    assert "the folds split those clusters" in study.description.notes[0]


def test_curves_do_not_run_away_in_the_tails():
    for rng in map(np.random.default_rng, range(4)):
        v = rng.normal(size=3000)
        z = rng.random(3000) < 0.25 + 0.5 * expit(2 * np.sin(2 * v))
        study = ivbits.adjust(pd.DataFrame({"v": v, "z": z, "x": z, "y": z}), **ROLES, covariates="v")
        assert study.fit_instrument().predict(study.sample, 0).min() > 0.05


@pytest.mark.parametrize("learner", [LogisticRegression(), DummyClassifier(), DecisionTreeClassifier()])
def test_a_learner_that_loses_on_one_part_is_used_for_none(learner):
    study = Design(2).study(1500, 0, learner=learner, repeats=1)
    assert {fit.learner for fit in (study.fit_treatment(), study.fit_instrument())} == {"splines"}
    assert f"{type(learner).__name__} was not used" in str(study)


def test_a_learner_that_holds_its_own_is_used():
    study = Design(2, "linear").study(1500, 0, learner=LogisticRegression(), repeats=1)
    assert study.fit_instrument().learner == "LogisticRegression" and not study.description.rejected


def test_an_unchecked_linear_learner_is_least_squares():
    design = Design(3)
    study = design.study(300, 0, outcome="amount", learner=LinearRegression(), check_learner=False, folds=1)
    matrix, amount = (
        np.column_stack([np.ones(300), covariates(study, design)]),
        study.sample.numbers["amount"],
    )
    expected = matrix @ np.linalg.lstsq(matrix, amount)[0]
    np.testing.assert_allclose(study.fit(study.number("amount")).predict(study.sample, 0), expected)
    assert "was not checked" in str(study)


def test_only_a_cell_declared_empty_has_no_chance():
    study = Design(2, one_sided=True).study(600, 0, outcome="amount", repeats=1)
    seen, declared = (
        one.fit_treatment().predict(one.sample, 0) for one in (study, study.declare_empty((0, 1)))
    )
    assert seen[:, 0, 1].min() > 0 and seen[:, 0, 1].max() < 0.005 and not declared[:, 0, 1].any()
    np.testing.assert_allclose(declared[:, 1], seen[:, 1])
    with pytest.raises(ivbits.InputError, match="have people in it"):
        study.declare_empty((1, 1))


def test_rare_levels_have_a_chance_in_every_fold():
    frame = Design(2).draw(300, 0)
    frame.loc[0, ["z", "x", "y"]] = [2, 2, 2]
    study = ivbits.adjust(frame, **ROLES, covariates="v0")
    for fit in (study.fit_instrument(), study.fit_treatment(), study.fit_outcome(study.y)):
        chances = fit.predict(study.sample, 0)
        assert chances.min() > 0 and np.allclose(chances.sum(axis=-1), 1)


def test_a_benchmark_is_the_information_that_the_covariate_has():
    design = Design(2, "linear")
    study = design.study(6000, 0, repeats=1)
    grid = np.random.default_rng(0).normal(size=(2, 300))
    joint = design.joint(np.stack(np.meshgrid(*(grid - grid.mean(1)[:, None])), -1).reshape(-1, 2)).sum(
        axis=1
    )
    joint = joint.reshape(300, 300, 2, 2, 2)
    told = [
        rel_entr(seen, seen.mean(axis=1, keepdims=True)).sum() / 300**2 / np.log(2)
        for seen in (joint.sum(axis=(3, 4)), joint.sum(axis=4), joint)
    ]
    found, yardstick = study.influence("v0"), study.benchmark("v0")
    parts = np.array([found.instrument, found.treatment, found.outcome])
    assert isinstance(found, ivbits.Influence) and not found.in_noise
    assert (np.abs(parts - np.diff([0, *told])) < 3 * np.array(found.errors)).all()
    np.testing.assert_allclose(study.mean(yardstick.terms).value, parts)


def test_transforms_are_left_out_with_their_covariate():
    frame = Design(2, "linear").draw(1000, 0)
    frame = frame.assign(
        square=frame.v0**2, band=np.where(frame.v0 > 0.5, "high", "low"), both=frame.v0 * frame.v1
    )
    frame = frame.assign(near=frame.v0 + frame.v1, rare=frame.index < 3)
    study = ivbits.adjust(frame, **ROLES, covariates=["v0", "v1", "square", "band", "both", "near", "rare"])
    assert study.covariate_group("V0") == ("v0", "square", "band", "both")
    assert study.covariate_group("rare") == ("rare",)
    with pytest.raises(ivbits.InputError, match="not one of the covariates"):
        study.influence("y")


def test_the_findings_name_the_transforms_in_a_benchmark():
    frame = Design(2, "linear").draw(3000, 0)
    study = ivbits.adjust(
        frame.assign(square=frame.v0**2), **ROLES, covariates=["v0", "v1", "square"], linear=True
    )
    assert "influence of a twin of v0 (with square)" in " ".join(
        str(ivbits.analyze(study, like="v0")).split()
    )


def test_noise_is_refused_as_a_benchmark_and_a_noisy_part_is_taken_high():
    frame = (
        Design(2, "linear", selection=0)
        .draw(1500, 0)
        .assign(noise=np.random.default_rng(9).normal(size=1500))
    )
    study = ivbits.adjust(frame, **ROLES, covariates=["v0", "v1", "noise"])
    found = study.influence(["v0", "v1"])
    assert found.in_noise == ("instrument",) and found.instrument > 1.6 * found.errors[0] > 0
    with pytest.raises(ivbits.InputError, match="cannot be told from zero"):
        study.influence("noise")


def test_poor_overlap_is_measured_said_and_drawn():
    design = Design(2, "linear", selection=4)
    study = design.study(3000, 0, repeats=1)
    truth = design.joint(covariates(study, design)).sum(axis=(1, 3, 4))
    assert study.overlap.lacking == pytest.approx((truth.min(axis=1) < 0.05).mean(), abs=0.05)
    assert "They stay in" in " ".join(str(study).split()) and study.description.n == 3000
    assert b"Everyone else" in picture(ivbits.plots.overlap, study.description, kind="svg")
