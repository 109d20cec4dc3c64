"""What both learners miss may only widen an answer. The treatment has no effect in any of these studies."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LinearRegression

import ivbits
from ivbits.data.rows import reading

SHAPES = {
    "straight": lambda v: v.sum(axis=1) / 3,
    "levelling": lambda v: 1.5 * np.tanh(v.sum(axis=1)),
    "many products": lambda v: (v.sum(axis=1) ** 2 - (v**2).sum(axis=1)) / (2.5 * v.shape[1]),
    "corner": lambda v: 3.0 * (v[:, :3] > -0.5).all(axis=1) - 1,
}


def drawn(shape, rows, covariates, **options):
    """One function of the covariates moves the instrument and the outcomes, and nearly everyone complies."""
    rng = np.random.default_rng(1)
    v = rng.normal(size=(rows, covariates))
    index, names = SHAPES[shape](v), [f"v{at}" for at in range(covariates)]
    z = rng.random(rows) < expit(index)
    frame = pd.DataFrame(v, columns=names).assign(
        z=z,
        x=z ^ (rng.random(rows) < 0.002),
        y=index + rng.normal(size=rows),
        event=rng.random(rows) < expit(2 * index),
        before=index + rng.normal(size=rows),
    )
    roles = {"instrument": "z", "treatment": "x", "outcome": "y", "covariates": names, "repeats": 1}
    return ivbits.adjust(frame, **roles | options)


def in_errors(coefficient):
    return abs(coefficient.value) / coefficient.error


@pytest.mark.parametrize(("shape", "covariates"), [("levelling", 10), ("many products", 25), ("corner", 3)])
def test_the_set_holds_the_effect_where_the_linear_model_is_biased(shape, covariates):
    found = ivbits.complier_effect(drawn(shape, 3000, covariates))
    assert in_errors(found.two_stage) > 2.5
    assert found.interval[0] < 0 < found.interval[1]


def test_a_sound_placebo_passes():
    linear, learnt = (
        ivbits.balance(drawn("levelling", 3000, 10, placebos="before", linear=one)).placebos[0]
        for one in (True, False)
    )
    assert linear.p_value < 0.01 and learnt.p_value > 0.05


def test_bounds_that_meet_hold_the_effect():
    found = ivbits.bounds(drawn("many products", 3000, 40, outcome="event"))
    # The outcome's deviation is under 0.5, so with even arms the standard error would be about this.
    assert found.outer[0] > 1.96 * 2 * 0.5 / 3000**0.5
    assert found.interval[0] < 0


@pytest.mark.parametrize(("shape", "covariates", "most"), [("levelling", 10, 0.08), ("corner", 3, 0.1)])
def test_shapes_that_are_not_additive_are_learnt(shape, covariates, most):
    lower, upper = ivbits.bounds(drawn(shape, 3000, covariates, outcome="event")).interval
    assert lower < 0 < upper < lower + most


def test_rows_beyond_the_sample_do_not_turn_a_bias_into_an_effect(monkeypatch):
    monkeypatch.setattr(reading, "MOST_SAMPLE_ROWS", 1000)
    found = ivbits.complier_effect(drawn("corner", 50_000, 3))
    assert in_errors(found.two_stage) > 5
    assert found.interval[0] < 0 < found.interval[1]


@pytest.mark.parametrize(
    ("options", "most"), [({}, 1.06), ({"learner": LinearRegression(), "check_learner": False}, 1.002)]
)
def test_a_learner_that_is_right_pays_little(options, most):
    found = ivbits.complier_effect(drawn("straight", 3000, 4, **options))
    assert 0.99 < np.ptp(found.interval) / (2 * 1.96 * found.two_stage.error) < most


def test_siblings_who_predict_each_other_are_not_taken_for_a_bias():
    rng, family = np.random.default_rng(0), np.arange(1500) // 3
    (wealth, luck), (z, hidden) = rng.normal(size=(2, 500))[:, family], rng.normal(size=(2, 1500))
    frame = pd.DataFrame({"family": family, "wealth": wealth, "z": z, "x": z + hidden, "y": luck + hidden})
    roles = {"instrument": "z", "treatment": "x", "outcome": "y", "fixed_effects": "family", "repeats": 1}
    alone, both = (
        ivbits.complier_effect(ivbits.adjust(frame, **roles, covariates=one)) for one in ([], "wealth")
    )
    assert np.ptp(both.interval) < 1.2 * np.ptp(alone.interval)
