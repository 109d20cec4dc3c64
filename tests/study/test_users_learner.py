"""A user's learner is used as scikit-learn means it, or refused by name."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.ensemble import (
    AdaBoostRegressor,
    HistGradientBoostingRegressor,
    StackingClassifier,
    StackingRegressor,
)
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeCV
from sklearn.model_selection import GridSearchCV, KFold, RandomizedSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import ExtraTreeRegressor

import ivbits

ROWS = 1200
ROLES = {"instrument": "z", "treatment": "x", "outcome": "y", "covariates": ["v", "w"], "repeats": 1}


@pytest.fixture(scope="module")
def frame():
    """The outcome's slope in v has one sign among the rows of high weight, and the other among the rest."""
    rng = np.random.default_rng(0)
    (v, w, luck), heavy = rng.normal(size=(3, ROWS)), rng.random(ROWS) < 0.3
    z = rng.random(ROWS) < expit(v + v * w)
    x = rng.random(ROWS) < expit(3 * z - 1.5 + w)
    y = x + np.where(heavy, 2, -1) * v + v * w + luck
    return pd.DataFrame({"v": v, "w": w, "z": z, "x": x, "y": y, "weight": 1 + 9 * heavy, "event": y > 0})


def predicted(frame, learner, **options):
    study = ivbits.adjust(frame, **ROLES | options, learner=learner, check_learner=False, folds=1)
    return study.fit(study.number("y")).predict(study.sample, 0), study.sample


@pytest.mark.parametrize(
    "learner",
    [
        LinearRegression(),
        RidgeCV(alphas=[1e-6]),
        make_pipeline(StandardScaler(), LinearRegression()),
        make_pipeline(StandardScaler(), RidgeCV(alphas=[1e-6])),
        GridSearchCV(Ridge(), {"alpha": [1e-6, 1e6]}),
        GridSearchCV(
            make_pipeline(StandardScaler(), Ridge()),
            {"ridge": [LinearRegression(), Ridge(1e6)]},
            scoring="neg_mean_squared_error",
        ),
        StackingRegressor([("line", make_pipeline(StandardScaler(), LinearRegression()))]),
        StackingRegressor([("line", LinearRegression())], LinearRegression()),
    ],
    ids=repr,
)
def test_weights_reach_every_part(frame, learner):
    found, rows = predicted(frame, learner, weight="weight")
    matrix, root = np.column_stack([np.ones(ROWS), rows.numbers["v"], rows.numbers["w"]]), rows.weight**0.5
    expected = matrix @ np.linalg.lstsq(matrix * root[:, None], rows.numbers["y"] * root)[0]
    # A stack's last step learns from held-out predictions, so it shrinks them a little.
    np.testing.assert_allclose(found, expected, atol=0.15 if isinstance(learner, StackingRegressor) else 1e-5)


def test_an_estimator_that_routes_nothing_still_gets_its_weights(frame):
    found, rows = predicted(frame, AdaBoostRegressor(LinearRegression(), n_estimators=1), weight="weight")
    assert np.polyfit(rows.numbers["v"], found, 1)[0] > 1


@pytest.mark.parametrize(
    "learner", [KNeighborsRegressor(), make_pipeline(StandardScaler(), KNeighborsRegressor())]
)
def test_a_learner_that_cannot_take_weights_is_refused(frame, learner):
    predicted(frame, learner)
    with pytest.raises(ivbits.InputError, match="KNeighborsRegressor takes no sample_weight"):
        predicted(frame, learner, weight="weight")


def test_the_seed_reaches_a_searchs_splitter_and_grid(frame):
    grid = {"ridge": [ExtraTreeRegressor(max_depth=depth) for depth in range(2, 9)]}
    search = RandomizedSearchCV(make_pipeline(Ridge()), grid, n_iter=3, cv=KFold(2, shuffle=True))
    first, again, other = (predicted(frame, search, rng=seed)[0] for seed in (1, 1, 2))
    assert (first == again).all() and (first != other).any()
    assert search.random_state is search.cv.random_state is grid["ridge"][0].random_state is None


class Blank(LinearRegression):
    def predict(self, matrix):
        return np.where(matrix[:, 0] > 1, np.nan, super().predict(matrix))


class Broken(LinearRegression):
    def predict(self, matrix):
        raise RuntimeError("out of order")


@pytest.mark.parametrize("analysis", [ivbits.bounds, ivbits.complier_effect])
@pytest.mark.parametrize(("learner", "cause"), [(Blank(), "NaN"), (Broken(), "out of order")])
def test_a_failed_prediction_is_an_input_error(frame, analysis, learner, cause):
    study = ivbits.adjust(frame, **ROLES | {"outcome": "event"}, learner=learner)
    with pytest.raises(ivbits.InputError, match=f"{type(learner).__name__} cannot predict: .*{cause}"):
        analysis(study)


def test_stacks_serve_the_bounds_and_the_complier_effect(frame):
    trees = HistGradientBoostingRegressor(max_iter=5, learning_rate=0.5)
    pair = StackingClassifier([("a", LogisticRegression())], cv=2), StackingRegressor([("a", trees)], cv=2)
    study = ivbits.adjust(frame, **ROLES, learner=pair, check_learner=False, folds=2)
    assert "StackingRegressor" in ivbits.complier_effect(study).learners
    chances = study.fit_instrument().predict(study.sample, 0)[:, 1]
    assert study.fit_instrument().learner == "StackingClassifier"
    assert np.corrcoef(chances, study.sample.numbers["v"])[0, 1] > 0.9


def test_a_classifier_needs_chances(frame):
    with pytest.raises(ivbits.InputError, match="needs predict_proba"):
        ivbits.adjust(frame, **ROLES, learner=SVC())


class Recording(Ridge):
    def fit(self, matrix, target, sample_weight=None):
        assert not isinstance(matrix, np.ndarray)
        return super().fit(matrix, target, sample_weight)


@pytest.mark.parametrize(
    "learner", [make_pipeline(StandardScaler(), Ridge(1e-6)), Recording(1e-6, tol=1e-10)]
)
def test_many_columns_are_sparse_only_for_those_that_take_it(frame, learner):
    found, rows = predicted(frame.assign(pair=np.arange(ROWS) // 2), learner, fixed_effects="pair")
    np.testing.assert_allclose(np.bincount(rows.levels["pair"], rows.numbers["y"] - found), 0, atol=1e-3)


def test_a_lone_classifier_with_nothing_to_classify_is_refused(frame):
    rows = frame.assign(z=frame.z + frame.y.rank() % 7 / 9, x=frame.x + frame.v.rank() % 5 / 9 + frame.w**2)
    rows["z"] += np.linspace(0, 1, ROWS)
    with pytest.raises(ivbits.InputError, match="LogisticRegression is a classifier"):
        ivbits.complier_effect(ivbits.adjust(rows, **ROLES, learner=LogisticRegression()))
