import itertools
from functools import partial

import numpy as np
import pytest
from scipy.stats import chisquare, entropy

from ivbits import InputError, simulate

FAMILIES = {
    "valid": simulate.valid,
    "confounded": simulate.confounded,
    "invalid": simulate.invalid,
    "weak": simulate.weakly_invalid,
    "both": partial(simulate.weakly_invalid, exchangeable=False, mediator_depends_on_confounder=True),
    "candidates": partial(simulate.candidates, count=2),
}


def everything(model):
    """P(v, u, z, m, x', Y_x = y) for each x, one cell at a time. Axes (v, u, z, m, x', x, y)."""
    shape = (*model.mediator.shape, model.treatment.shape[-1], *model.outcome.shape[-2:])
    full = np.zeros(shape)
    for v, u, z, m, t, x, y in itertools.product(*map(range, shape)):
        cause = model.strata[v] * model.confounder[v, u] * model.instrument[v, u, z]
        effect = model.mediator[v, u, z, m] * model.treatment[v, u, z, t] * model.outcome[v, u, m, x, y]
        full[v, u, z, m, t, x, y] = cause * effect
    return full


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    "options", [{}, {"strata": 2, "near_deterministic": True, "empty_cells": True, "no_defiers": True}]
)
def test_true_values_match_an_enumeration(family, options):
    model = FAMILIES[family](levels=(3, 2, 4), rng=1, **options)
    full = everything(model)
    observed = np.einsum("vuzmxxy->vuzmxy", full)
    assert observed.sum() == pytest.approx(1, abs=1e-13)
    np.testing.assert_allclose(model.table.cells, observed.sum(axis=(1, 3)), atol=1e-14)
    np.testing.assert_allclose(model.counterfactual, np.einsum("vuzmtxy->xty", full), atol=1e-14)
    assert model.confounding == pytest.approx(entropy(np.einsum("vuzmxy->u", observed), base=2), abs=1e-12)
    assert model.leakage == pytest.approx(entropy(np.einsum("vuzmxy->m", observed), base=2), abs=1e-12)
    change = full[..., 1, 1] - full[..., 0, 1]
    assert model.effect == pytest.approx(change.sum(), abs=1e-13)
    assert model.effect_on_treated == pytest.approx(change[..., 1].sum() / observed[..., 1, :].sum())


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_has_its_faults_and_no_others(family):
    model = FAMILIES[family](levels=3, rng=2)
    assert (np.ptp(model.instrument, axis=1).max() > 0) == (family in ("confounded", "both"))
    assert (np.ptp(model.mediator, axis=1).max() > 0) == (family == "both")
    assert (model.leakage == 0) == (family in ("valid", "confounded"))


def test_draws_have_the_moments_of_their_dirichlets():
    rng = np.random.default_rng(0)
    models = [simulate.valid(levels=3, rng=rng) for _ in range(1500)]

    def second_moment(concentration):
        total = concentration.sum()
        return concentration * (concentration + 1) / (total * (total + 1))

    for factor, row, concentration in [
        ("confounder", (0,), np.full(3, 0.1)),
        ("instrument", (0, 0), np.ones(3)),
        ("treatment", (0, 1, 2), np.ones(3)),
        ("outcome", (0, 0, 0, 0), np.array([6, 3, 2]) / 11),
        ("outcome", (0, 0, 0, 1), np.array([2, 6, 3]) / 11),
    ]:
        squares = np.array([getattr(model, factor)[row] for model in models]) ** 2
        error = squares.std(axis=0) / np.sqrt(len(models))
        assert np.all(np.abs(squares.mean(axis=0) - second_moment(concentration)) < 4 * error)


def test_options_do_what_they_say():
    for seed in range(20):
        model = simulate.weakly_invalid(
            levels=4, confounding=(1, 2), leakage=(0.05, 0.1), no_defiers=True, empty_cells=True, rng=seed
        )
        assert 1 <= model.confounding <= 2
        assert 0.05 <= model.leakage <= 0.1
        assert model.treatment.min() >= 0
        assert np.diff(model.treatment.cumsum(axis=3), axis=2).max() < 1e-14
        assert not model.table.joint[0, -1].any()
    assert np.median(simulate.valid(levels=4, near_deterministic=True, rng=0).outcome.max(axis=-1)) > 0.95


def test_only_invalid_candidates_move_the_outcome_directly():
    seen = set()
    for seed in range(12):
        model = simulate.candidates(count=3, valid=2, states=1, rng=seed)
        frame = model.distribution()
        assert list(frame) == ["z1", "z2", "z3", "x", "y", "probability"]
        joint = frame["probability"].to_numpy().reshape((2,) * 5)
        risk = joint[..., 1] / joint.sum(axis=4)
        inert = tuple(name for axis, name in enumerate(model.candidates) if np.ptp(risk, axis).max() < 1e-12)
        assert inert == model.valid
        seen.add(inert)
    assert len(seen) == 3
    assert simulate.candidates(count=2, valid=2, rng=0).leakage == 0


def test_samples_follow_the_table_and_repeat_with_their_seed():
    model = simulate.valid(strata=2, empty_cells=True, rng=3)
    sample, expected = model.sample(50_000, rng=4), model.table.cells * 50_000
    assert not sample.cells[expected == 0].any()
    assert chisquare(sample.cells[expected > 0], expected[expected > 0]).pvalue > 0.001
    rows = simulate.valid(strata=2, empty_cells=True, rng=3).rows(50_000, rng=4)
    counted = np.zeros_like(expected)
    np.add.at(counted, tuple(rows[["stratum", "z", "x", "y"]].to_numpy().T), 1)
    np.testing.assert_array_equal(counted, sample.cells)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (partial(simulate.valid, levels=1), "treatment's levels must be a whole number of at least 2"),
        (partial(simulate.valid, levels=(2, 2)), "one number or three"),
        (partial(simulate.valid, levels=60), "216,000 cells"),
        (partial(simulate.valid, states=10**9), "fewer levels, states or strata"),
        (partial(simulate.valid, confounding=0.3), "range of bits"),
        (partial(simulate.valid, confounding=(1.5, 2)), "2 hold at most 1 bits"),
        (partial(simulate.candidates, count=2, valid=3), "only 2 candidates"),
        (partial(simulate.candidates, count=200), "more than 1000 levels"),
        (lambda rng: simulate.valid(rng="seed"), "rng must be"),
        (lambda rng: simulate.valid(rng=rng).sample(0, rng=rng), "n must be"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call(rng=0)
