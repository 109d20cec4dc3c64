"""The answers to one problem agree with each other, and with those under fewer assumptions."""

import math

import numpy as np
import pytest

import ivbits
from ivbits import Table, simulate
from ivbits.tables import extremes
from ivbits.tables.model.goal import Bracket

ESTIMANDS = ["risk_difference", "risk_ratio", "risk", "effect_on_treated", "mean_difference", "mean"]
NO_CURVES = {"influence_values": 0, "confounding_values": 0, "leakage_values": 0}


def inside(narrow, wide):
    if narrow is None or wide is None:
        return narrow is None
    return wide[0] - 1e-7 <= narrow[0] and narrow[1] <= wide[1] + 1e-7 * max(1, wide[1])


@pytest.mark.parametrize("strata", [1, 2])
@pytest.mark.parametrize("estimand", ESTIMANDS)
def test_adding_an_assumption_never_widens_an_answer(estimand, strata):
    seed = 10 * strata + ESTIMANDS.index(estimand)
    model = simulate.valid(strata=strata, confounding=(0.2, 0.9), rng=seed)
    table = model.sample((200, 3000)[seed % 2], rng=seed)
    assumed = {
        "none": {},
        "entropy": {"confounding": model.confounding + 0.3},
        "influence": {"influence": model.confounding},
        "monotone": {"no_defiers": True},
    }
    assumed["both"] = assumed["entropy"] | assumed["monotone"]
    found = {
        name: ivbits.bounds(table, estimand=estimand, budget=0.03, **one) for name, one in assumed.items()
    }
    assert found["entropy"].interval is not None
    pairs = [(name, "none") for name in assumed] + [("both", "entropy"), ("both", "monotone")]
    for more, fewer in ((found[first], found[second]) for first, second in pairs):
        assert inside(more.interval, fewer.interval) and inside(more.outer, fewer.outer)
        assert inside(more.outer, more.interval)
        for narrow, wide in zip(more.strata, fewer.strata, strict=True):
            assert inside(narrow.interval, wide.interval) and inside(narrow.bounds, wide.bounds)


def test_a_limit_never_widens_a_potential_outcome():
    table = simulate.valid(levels=(2, 2, 3), confounding=(0.3, 0.8), rng=3).sample(500, rng=0)
    limited, free = (
        ivbits.potential_outcomes(table, bits, treatments=[1], budget=0.05) for bits in (1.2, None)
    )
    for narrow, wide in zip(limited.distribution, free.distribution, strict=True):
        assert (
            narrow.band is not None and inside(narrow.band, wide.band) and inside(narrow.bounds, wide.bounds)
        )


def test_a_sign_that_needs_no_limit_never_breaks_down():
    found = ivbits.analyze(ivbits.example("vitamin_a"), estimand="effect_on_treated", budget=0.1)
    assert found.bounds.interval[0] > 0
    assert found.sensitivity.breakdown == found.sensitivity.influence_breakdown == math.inf


@pytest.mark.parametrize("limit", ["confounding", "influence"])
def test_a_breakdown_parts_the_limits_that_keep_the_sign_from_those_that_lose_it(limit):
    table = Table.from_counts([[[420, 130], [90, 160]], [[330, 100], [130, 240]]])
    found = ivbits.sensitivity(table, **NO_CURVES)
    bits = found.breakdown if limit == "confounding" else found.influence_breakdown
    assert 0 < found.influence_breakdown < found.breakdown < math.inf
    for factor in (0.9, 1.1):
        analysis = ivbits.analyze(table, **{limit: factor * bits})
        assert (analysis.bounds.interval[0] > 0) == (factor < 1)


def test_a_curve_agrees_with_the_breakdown_beside_it():
    table = Table.from_probabilities(np.array([[[420, 130], [90, 160]], [[330, 100], [130, 240]]]) / 1600)
    found = ivbits.sensitivity(table, influence_values=6, confounding_values=9, leakage_values=0, budget=0.05)
    for bits, curve in (
        (found.breakdown, [(point.confounding, point.bounds) for point in found.confounding_curve]),
        (
            found.influence_breakdown,
            [(point.influence.total, point.bounds) for point in found.influence_curve],
        ),
    ):
        fitting = [(limit, pair[0]) for limit, pair in curve if pair]
        assert min(fitting)[0] < bits < max(fitting)[0]
        assert all(lower >= 0 if limit <= bits else lower <= 0 for limit, lower in fitting)


def test_the_effect_on_the_treated_is_as_tight_as_its_strata():
    rng = np.random.default_rng(0)
    chances = np.array([[[0.3, 0.2], [0, 0]], [[0.11, 0.04], [0.08, 0.27]]])
    counts = rng.multinomial(2000, chances.ravel(), 8).reshape(8, 2, 2, 2)
    found = ivbits.bounds(Table.from_counts(counts).declare_empty((0, 1)), estimand="effect_on_treated")
    intervals, bounds = (
        np.array([getattr(part, name) for part in found.strata]) for name in ("interval", "bounds")
    )
    assert inside(found.interval, (intervals.min(), intervals.max()))
    assert inside(found.outer, (bounds.min(), bounds.max()))


@pytest.mark.parametrize("analysis", [ivbits.bounds, ivbits.potential_outcomes, ivbits.sensitivity])
def test_a_range_is_printed_after_the_verdict_that_undoes_it(analysis):
    options = NO_CURVES if analysis is ivbits.sensitivity else {}
    rejected, kept = (analysis(ivbits.example("lipid"), bits, budget=0.3, **options) for bits in (0.03, 0.5))
    assert rejected.falsification.falsified and str(rejected).startswith("Falsified (p = ")
    assert "Falsified" not in str(kept)


def test_a_search_that_stops_early_says_so():
    table = simulate.valid(confounding=(0.5, 0.8), rng=1).table
    starved, fed = (ivbits.bounds(table, 0.85, budget=budget) for budget in (1e-3, 1))
    assert starved.stopped_early and "larger budget" in str(starved)
    assert not fed.stopped_early and "larger budget" not in str(fed)
    assert fed.upper - fed.lower < starved.upper - starved.lower


def test_noise_in_a_tiny_stratum_is_not_a_finding():
    table = Table.from_counts([ivbits.example("drug").counts, [[[1, 0], [0, 0]], [[0, 1], [0, 0]]]])
    found = ivbits.analyze(table, budget=0.1)
    assert found.bounds.empty and not found.falsification.falsified
    for result in (found, found.bounds, found.falsification, found.common_entropy, ivbits.classical(table)):
        text = " ".join(str(result).split())
        assert "sampling error can explain" in text.lower()
        assert not any(alarm in text for alarm in ("No amount", "breaks", "No instrument can"))


def test_a_proof_that_a_witness_contradicts_is_an_error(monkeypatch):
    table = ivbits.example("asia")
    floors = iter([ivbits.bounds(table).upper - 0.001, -1.0])
    monkeypatch.setattr(extremes, "bracket", lambda *_: Bracket(next(floors)))
    with pytest.raises(ivbits.ProofError):
        ivbits.bounds(table)


def regression_f(rows, weights, clusters=None):
    """The Wald statistic of the arms in a weighted regression on dummies, with its usual or robust variance."""
    design = np.column_stack([np.eye(3)[rows.z][:, 1:], np.eye(rows.v.max() + 1)[rows.v]])
    bread = np.linalg.inv(design.T @ (design * weights[:, None]))
    slopes = bread @ design.T @ (weights * rows.x)
    residuals, (n, k) = rows.x.to_numpy() - design @ slopes, design.shape
    variance = bread * (residuals @ residuals) / (n - k)
    if clusters is not None:
        groups = clusters.max() + 1
        scores = np.eye(groups)[clusters].T @ (design * (weights * residuals)[:, None])
        variance = bread @ scores.T @ scores @ bread * groups / (groups - 1) * (n - 1) / (n - k)
    # Montiel Olea and Pflueger's effective F, which with equal variances is the classical one.
    gram = np.linalg.inv(bread[:2, :2])
    return slopes[:2] @ gram @ slopes[:2] / np.trace(variance[:2, :2] @ gram)


@pytest.mark.parametrize("design", [{}, {"weight": "w"}, {"cluster": "g"}, {"weight": "w", "cluster": "g"}])
def test_f_is_that_of_the_regression_on_arms_and_strata(design):
    import pandas as pd

    rng, n = np.random.default_rng(0), 1500
    rows = pd.DataFrame(
        {"v": rng.integers(30, size=n), "g": rng.integers(40, size=n), "w": rng.uniform(0.5, 3, n)}
    )
    rows["z"] = rng.binomial(2, 0.3 + rows.v / 80)
    rows["x"] = rng.binomial(2, 0.1 + 0.15 * rows.z + rows.v / 100 + rows.g / 200)
    rows["y"] = rng.integers(2, size=n)
    table = ivbits.tabulate(rows, instrument="z", treatment="x", outcome="y", covariates="v", **design)
    weights = rows.w.to_numpy() if "weight" in design else np.ones(n)
    clusters = rows.g.to_numpy() if "cluster" in design else np.arange(n) if design else None
    assert ivbits.strength(table).statistic == pytest.approx(regression_f(rows, weights, clusters), rel=1e-8)


def test_a_prevalence_never_widens_the_interval_of_its_entropy():
    table = ivbits.example("lipid")
    known, limited = ivbits.bounds(table, prevalence=0.25), ivbits.bounds(table, 0.8113)
    assert limited.interval[0] - 1e-3 <= known.interval[0] < known.interval[1] <= limited.interval[1] + 1e-3
