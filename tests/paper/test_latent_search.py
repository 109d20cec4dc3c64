import json
import math
import os
import signal
import subprocess
import sys
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.special import rel_entr
from scipy.stats import entropy

import ivbits
from benchmarks.sweep import numpy_run
from ivbits import InputError, Table, latent_search, simulate
from ivbits.tables.paper import latent_search as solver

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def given(mass, *summed):
    """Sum a distribution over (z, x, y, w) along some axes, and condition w on the rest."""
    mass = mass.sum(axis=summed, keepdims=True)
    total = mass.sum(axis=3, keepdims=True)
    return mass / np.where(total > 0, total, 1)


def transcription(joint, q, beta0, beta1, iterations):
    """The update of the paper's Appendix F, term by term, with no floor."""
    for _ in range(iterations):
        full = joint[..., None] * q
        top = given(full, 2) * given(full, 0) * given(full, 0, 1, 2) ** (beta0 + beta1)
        bottom = given(full, 0, 2) * given(full, 1, 2) ** beta1
        q = given(top / np.where(bottom > 0, bottom, 1))
    return q


@pytest.mark.parametrize("levels", [2, (3, 2, 4), 5])
@pytest.mark.parametrize("awkward", [False, True])
def test_matches_a_transcription_from_the_same_start(levels, awkward):
    joint = simulate.valid(levels=levels, empty_cells=awkward, near_deterministic=awkward, rng=0).table.joint
    joint = np.insert(joint, 1, 0, axis=0) if awkward else joint
    rng = np.random.default_rng(1)
    betas = np.c_[solver.beta_grid(3), rng.random((2, 10)) * 0.05]
    start = rng.dirichlet(np.ones(3), (*joint.shape, betas.shape[1])).swapaxes(3, 4)
    found = solver.iterate(joint, start, betas, 200)
    np.testing.assert_allclose(found.sum(axis=3), 1, atol=1e-14)
    for run, pair in enumerate(betas.T):
        expected = transcription(joint, start[..., run], *pair, 200)[joint > 0]
        np.testing.assert_allclose(found[..., run][joint > 0], expected, atol=1e-10, rtol=0)
        if not awkward:
            baseline = numpy_run(joint, start[..., run], *pair)
            np.testing.assert_allclose(baseline[joint > 0], expected, atol=1e-10, rtol=0)


def test_pausing_for_interrupts_changes_nothing(monkeypatch):
    table = ivbits.example("lipid")
    whole = latent_search(table, grid=4).entropy
    monkeypatch.setattr(solver, "_UPDATES_BETWEEN_CHECKS", 7 * 16 * 16)
    np.testing.assert_array_equal(latent_search(table, grid=4).entropy, whole)


def test_the_best_runs_figures_follow_from_its_posterior():
    table = ivbits.example("homocysteine")
    search = latent_search(table, grid=30, threshold=3e-3)
    full = table.joint[..., None] * search.posterior
    zw, w = full.sum(axis=(1, 2)), full.sum(axis=(0, 1, 2))
    separated = full.sum(2, keepdims=True) * full.sum(0, keepdims=True) / full.sum((0, 2), keepdims=True)
    assert search.estimate == pytest.approx(entropy(w, base=2), abs=1e-12)
    dependence = rel_entr(zw, np.outer(zw.sum(axis=1), w)).sum() / math.log(2)
    assert search.dependence[search.best] == pytest.approx(dependence, abs=1e-12)
    residual = rel_entr(full, separated).sum() / math.log(2)
    assert search.residual[search.best] == pytest.approx(residual, abs=1e-12)
    assert max(dependence, residual) <= 3e-3


def test_estimates_of_known_tables():
    assert latent_search(simulate.valid(states=1, rng=0).table, grid=10).estimate < 1e-6
    # Y copies Z and X is mostly 0: W must be Z, which only plain CCE allows.
    copied = Table.from_probabilities(np.eye(2)[:, None] * [[0.45], [0.05]])
    assert latent_search(copied, grid=10, exchangeable=False).estimate == pytest.approx(1, abs=0.01)
    search = latent_search(copied, grid=10)
    assert (search.estimate, search.best, search.posterior) == (math.inf, None, None)
    assert "no estimate" in str(search)
    assert json.loads(json.dumps(search.to_dict(), allow_nan=False))["estimate"] == "inf"


def test_a_new_threshold_needs_no_new_runs():
    strict = latent_search(ivbits.example("asia"), grid=20)
    loose = strict.with_threshold(3e-3)
    assert loose.entropy is strict.entropy
    assert loose.estimate < strict.estimate
    assert loose.estimate == latent_search(ivbits.example("asia"), grid=20, threshold=3e-3).estimate
    assert "estimate from above" in str(loose)
    assert "never falsify" in str(loose)
    frame = loose.to_frame()
    assert (len(frame), frame["beta0"].max(), frame["beta1"].max()) == (400, 1, 0.5)
    assert frame[frame["passed"]]["entropy"].min() == loose.estimate


def test_the_output_depends_on_the_seed_and_not_on_threads():
    table = ivbits.example("flu")
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda n: latent_search(table, grid=40, threads=n).to_dict(), [1, 2, 5, None]))
    assert all(other == found[0] for other in found)
    assert latent_search(table, grid=40, rng=1).to_dict() != found[0]


def test_the_largest_run_stays_under_500_megabytes():
    table = Table.from_counts(np.ones((1, 2, 2)))
    latent_search(table, grid=1)
    tracemalloc.start()
    try:
        latent_search(table, states=solver.LARGEST_RUN // 4, grid=2, iterations=1, threads=16)
        assert tracemalloc.get_traced_memory()[1] < 300e6  # The interpreter and Numba hold the rest.
    finally:
        tracemalloc.stop()


@posix_only
def test_works_after_fork_and_stops_on_ctrl_c():
    script = """
import os, signal, ivbits
signal.signal(signal.SIGINT, signal.default_int_handler)
table = ivbits.example("asia")
before = ivbits.latent_search(table, grid=30).estimate
if os.fork() == 0:
    os._exit(int(ivbits.latent_search(table, grid=30).estimate != before))
print(os.wait()[1], flush=True)
try:
    ivbits.latent_search(table, grid=30, iterations=10**7)
except KeyboardInterrupt:
    print("interrupted")
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) as child:
        try:
            assert child.stdout.readline() == "0\n"
            time.sleep(0.3)
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=10)[0] == "interrupted\n"
        finally:
            child.kill()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"states": 0}, "states must be"),
        ({"grid": 2.5}, "grid must be"),
        ({"iterations": -1}, "iterations must be"),
        ({"threads": 0}, "threads must be"),
        ({"threshold": math.nan}, "threshold must be"),
        ({"rng": -1}, "rng must be"),
        ({"grid": 10**6}, "the limit is 1,000"),
        ({"states": 10**7}, "too much memory"),
        ({"iterations": 10**9}, "Lower states, grid or iterations"),
        ({"table": np.ones((2, 2, 2))}, "must be a Table"),
        ({"table": Table.from_counts(np.ones((2, 2, 2, 2)))}, r"covariates \(stratum\)"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        latent_search(**{"table": ivbits.example("asia"), **arguments})
