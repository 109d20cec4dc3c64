"""The scores' exact means under known models, with no sampling."""

import numpy as np
import pyarrow as pa
import pytest
from scipy.special import ndtr, rel_entr

import ivbits
from ivbits.studies.events.certificates import Objective
from ivbits.studies.events.groups import Chances, Groups
from ivbits.studies.events.multipliers import Ceilings, best_rates


def chances(joint):
    return Chances(
        joint.sum(axis=(2, 3)),
        joint.sum(axis=3) / joint.sum(axis=(2, 3))[..., None],
        joint / joint.sum(axis=3, keepdims=True),
    )


def divergences(joint, fitted):
    """The three parts of KL(joint ‖ fitted) for each table."""
    whole = [
        rel_entr(joint.sum(axis=out), fitted.sum(axis=out)).reshape(len(joint), -1).sum(1)
        for out in ((2, 3), 3, ())
    ]
    return np.diff([np.zeros(len(joint)), *whole], axis=0).T


def mean_scores(certificates, tables, truth):
    cells = truth.reshape(len(truth), -1).T
    return sum(
        mass * certificates.scores(tables, np.full(len(truth), cell)).values
        for cell, mass in enumerate(cells)
    )


@pytest.mark.parametrize("exchangeable", [True, False])
@pytest.mark.parametrize(("arms", "treatments"), [(1, 2), (2, 2), (3, 3)])
@pytest.mark.parametrize("cost", [(-1, 1, 0), (0.3, -0.7, 0), (0, 0, 1), (0, 0, -1), (0, 0, 0)])
def test_no_model_falls_below_its_mean_score_whatever_was_fitted(exchangeable, arms, treatments, cost):
    rng, rows, cost = np.random.default_rng([arms, exchangeable]), 300, np.array(cost, float)
    # Each row is one state, so no slack is lost in a mixture. Half of them are in no group.
    pi, a = rng.dirichlet([6] * arms, rows), rng.dirichlet([0.5] * treatments, (rows, arms)).clip(1e-9)
    b = rng.beta(0.3, 0.3, (rows, treatments)).clip(1e-9, 1 - 1e-9) * (np.arange(treatments) < 2)
    truth = pi[..., None, None] * a[..., None] * np.stack([1 - b, b], -1)[:, None]
    fitted = (truth + 0.5 * rng.random(truth.shape) / truth[0].size) * (truth > 0)
    fitted /= fitted.sum(axis=(1, 2, 3), keepdims=True)
    if exchangeable:
        fitted *= (pi / fitted.sum(axis=(2, 3)))[..., None, None]
    goal = b[:, :2] @ cost[:2] + (pi * a[:, :, 1]).sum(axis=1) * (cost[2] * b[:, 0] - min(cost[2], 0))
    tables = chances(fitted)
    groups = Groups.of(tables.take(slice(rows // 2)), np.ones(rows // 2), 25)
    for rates in ([0.0, 0.0, 0.0], [0.2, 0.05, 0.3], [0.0, 0.1, 0.0]):
        multipliers = np.array([np.inf if exchangeable else rates[0], *rates[1:]])
        (certificates,) = Objective(cost, 0.01, 0.02, 1e4).certify([groups], multipliers)
        slack = goal - mean_scores(certificates, tables, truth) + divergences(truth, fitted) @ rates
        assert -1e-9 <= slack.min() < 0.05


@pytest.mark.parametrize(
    ("name", "bits", "exchangeable", "sharp"),
    [
        ("lipid", 0.4, True, (0.4161, 0.7792)),
        ("flu", 0.2, True, (-0.1275, 0.3233)),
        ("homocysteine", 0.15, False, (-0.1597, 0.3547)),
    ],
)
def test_bold_certificates_reach_the_sharp_bounds(name, bits, exchangeable, sharp):
    """The sharp ends are from column generation on a grid, by a general solver."""
    cells = ivbits.example(name).cells + 1e-12
    joint = cells / cells.sum()
    groups = Groups.of(chances(joint), np.ones(1), 1)
    ceilings = Ceilings(np.ones((1, 3)), np.log(2) * np.array([bits]), np.zeros((1, 1)), exchangeable)
    for sign, end in zip((1, -1), sharp, strict=True):
        objective = Objective(sign * np.array([-1.0, 1.0, 0.0]), 1e-5, 1e-3, 1e4)
        rates = best_rates(objective, groups, ceilings)
        (certificates,) = objective.certify([groups], ceilings.multipliers(rates))
        found = mean_scores(certificates, chances(joint), joint)[0] - rates @ ceilings.nats
        assert sign * end - 1e-3 < found < sign * end + 1e-4


def test_a_large_sample_of_four_arms_and_three_doses_gets_its_bounds():
    """Many states are then linearly dependent, and the search must see that none of them gains."""
    rng, people = np.random.default_rng(0), 25_000
    z, (v, u, take_up, noise) = rng.integers(4, size=people), rng.normal(size=(4, people))
    x = np.digitize(1.3 * z + 0.5 * (v + u) + 0.7 * take_up - 1.4, [0, 1])
    rows = {"z": z, "x": x, "y": 1 * (0.5 * (x + v + u) + noise > 2.6), "v": v}
    study = ivbits.adjust(
        pa.table(rows), instrument="z", treatment="x", outcome="y", covariates="v", linear=True
    )
    lower, upper = ivbits.bounds(study, treated=2, control=0).interval
    assert -0.1 < lower < np.diff(ndtr((np.array([0, 1]) - 2.6) / 1.5**0.5))[0] < upper < 0.35
