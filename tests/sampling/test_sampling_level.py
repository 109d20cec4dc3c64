"""A seeded slice of benchmarks/calibration, and checks that its shortcuts agree with the public functions."""

from dataclasses import replace

import numpy as np
import pytest

import ivbits
from benchmarks.calibration.cases import BOUNDARIES, DESIGNS, LEVELS, MODELS, STRATA
from benchmarks.calibration.checks import links
from benchmarks.calibration.designs import independent
from benchmarks.calibration.rates import error, fitted_deviance, leaking, misses, outside, rates, sampling_of

CASES = {(case.name, case.n): case for case in (*LEVELS, *BOUNDARIES, *MODELS, *STRATA, *DESIGNS)}


def most(samples):
    return 0.05 + 3 * error(0.05, samples)


@pytest.mark.parametrize(
    ("name", "n", "samples"),
    [
        ("no confounding", 100, 400),
        ("no confounding, 4 levels", 1000, 200),
        ("rare outcome", 1000, 400),
        ("weak instrument", 300, 400),
        ("one-sided, declared", 100, 400),
        ("nearly one-sided", 500, 400),
        ("θ = CCE_IV, asia", 2000, 60),
        ("kink of a weak instrument", 1000, 200),
        ("deterministic states", 1000, 200),
        ("no instrument, rare outcome", 200, 400),
        ("no defiers, no limit", 1000, 200),
        ("not exchangeable", 1000, 60),
        ("risk ratio", 300, 60),
        ("two samples, Y = X", 200, 200),
        ("50 strata", 1000, 200),
        ("100 strata, X = Y = U", 500, 60),
        ("informative weights, 50 strata", 5000, 100),
        ("100 clusters of twins", 1000, 200),
        ("1 of 30 clusters in one arm", 1500, 60),
        ("150 clusters within 50 strata", 3000, 40),
    ],
)
def test_level_is_kept(name, n, samples):
    found = rates(CASES[name, n], samples, extras=False)
    assert max(found["test"], found["interval"], found["band"]) <= most(samples), found


def test_level_is_used_in_full_without_confounding():
    found = rates(CASES["no confounding", 100_000], 800, extras=False)
    for purpose in ("test", "interval", "band"):
        assert abs(found[purpose] - 0.05) <= most(800) - 0.05


@pytest.mark.parametrize(
    "case", [("no confounding", 1000), ("kink of a weak instrument", 1000), ("θ = CCE_IV, asia", 2000)]
)
def test_public_functions_miss_only_where_the_shortcut_does(case):
    # A level this low makes misses common enough to compare.
    truth, random, alpha, seen = CASES[case].truth(), np.random.default_rng(0), 0.8, []
    for _ in range(12):
        table = independent(truth.joint, case[1], random)
        sampling = sampling_of(truth, table, alpha)
        interval = ivbits.bounds(table, **truth.assumed, alpha=alpha, budget=0.1).interval
        floor = ivbits.common_entropy(table, alpha=alpha, budget=0.1).confidence_limit
        rejected = ivbits.falsify(table, **truth.assumed, alpha=alpha, budget=0.1).falsified
        missed = interval is None or not interval[0] <= truth.value <= interval[1]
        assert missed <= misses(truth, sampling, "interval")
        too_high = floor > truth.assumed.get("confounding", np.inf)
        assert (rejected or too_high) <= misses(truth, sampling, "test")
        seen.append(missed)
    assert any(seen) and not all(seen)


def test_engine_and_em_agree_without_confounding():
    truth, random = CASES["no confounding", 100].truth(), np.random.default_rng(1)
    for _ in range(10):
        sampling = sampling_of(truth, independent(truth.joint, 100, random))
        evidence = sampling.evidence("interval")
        deviance = fitted_deviance(evidence.counts, truth.model, truth.value)
        for factor, expected in ((0.9, True), (1.01, False)):
            region = replace(evidence, radius=factor * deviance, pooled=None)
            assert outside(replace(truth, model=None), sampling, region, "interval") == expected


def test_strength_keeps_its_level_in_tiny_strata_and_with_a_rare_treatment():
    assert all(row["test"] <= most(100) for row in links(quick=True))


def test_a_leak_is_found():
    truth, random = CASES["50 strata", 1000].truth(), np.random.default_rng(2)
    tables = [independent(leaking(truth.joint), 3000, random) for _ in range(20)]
    assert np.mean([misses(truth, sampling_of(truth, table), "test") for table in tables]) >= 0.8
