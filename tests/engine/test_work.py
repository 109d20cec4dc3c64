"""Searches keep within their work, stay sound when it is cut short, and answer alike on any number of cores."""

from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np
import pytest

import ivbits
from ivbits import simulate
from ivbits.core import parallel
from ivbits.core.contrast import Contrast
from ivbits.optimize.work import Work
from ivbits.tables import budget
from ivbits.tables.entropy import vertices
from ivbits.tables.entropy.annealing import Annealing
from ivbits.tables.model.assumptions import (
    Confounded,
    EntropyLimit,
    Exchangeable,
    ModelClass,
    MonotoneResponse,
    NoDefiers,
)
from ivbits.tables.model.evidence import Evidence
from ivbits.tables.model.goal import Effort, Goal, Least
from ivbits.tables.model.mixture import Mixture
from ivbits.tables.solve import bracket


def effect(levels):
    scores = np.zeros((levels, levels))
    scores[:2, 1] = -1, 1
    return Goal(Least.CONTRAST, Contrast(scores))


def test_a_linear_program_that_is_cut_short_still_gives_a_bound():
    evidence, effort = Evidence(simulate.valid(levels=4, rng=0).table.mass), Effort(witnesses=False)
    whole = Work(1e5, 1e5)
    sharp, cost = bracket(effect(4), evidence, ModelClass(), whole, effort).lower, 1e5 - whole.most
    for share in (0.1, 0.5, 0.8):
        work = Work(1e5, share * cost)
        found = bracket(effect(4), evidence, ModelClass(), work, effort)
        assert found.stopped and found.lower <= sharp + 1e-9
        assert work.most > -0.3 * cost


def test_the_number_of_threads_does_not_change_an_answer(monkeypatch):
    model, floors, asked = simulate.valid(levels=3, confounding=(0.6, 0.9), rng=1), [], []
    allowed, effort = ModelClass(entropy=EntropyLimit(model.confounding)), Effort(stages=2)
    for helpers in (0, 3):
        with ThreadPoolExecutor(3) as pool:
            monkeypatch.setattr(parallel, "_threads", lambda _, team=(pool, helpers): asked.append(1) or team)
            work = Work(4000)
            found = bracket(effect(3), Evidence(model.table.mass), allowed, work, effort)
            floors.append((found.lower, found.upper, work.left))
    assert asked and floors[0] == floors[1]


@pytest.mark.parametrize(("levels", "seed"), [(8, 10_004), (10, 3), (12, 1)])
def test_many_levels_have_a_witness_as_simple_as_the_truth(levels, seed):
    model = simulate.valid(levels=levels, confounding=(0.05, 0.9), rng=seed)
    assert ivbits.falsify(model.table, model.confounding).witness.entropy <= model.confounding


@pytest.mark.parametrize(
    "assumed",
    [
        {},
        {"assignment": Confounded()},
        {"no_defiers": NoDefiers(((0, 1), (1, 2)))},
    ],
)
@pytest.mark.parametrize("strata", [1, 2])
def test_annealing_keeps_the_assumptions_and_lowers_the_effect(assumed, strata):
    model = simulate.valid(levels=3, strata=strata, no_defiers=True, confounding=(0.3, 0.6), rng=2)
    evidence = Evidence(model.table.mass)
    allowed = ModelClass(**assumed, entropy=EntropyLimit(model.confounding + 0.2))
    found = list(islice(Annealing(effect(3), evidence, allowed).rounds(Work(1e4), None), 2))
    assert found and all(one.meets(evidence, allowed) for one in found)
    assert min(effect(3).achieved(one, evidence, allowed.assignment) for one in found) < model.effect


def test_annealing_keeps_a_monotone_response():
    rng, rising = np.random.default_rng(0), MonotoneResponse((0, 1, 2, 3), (0, 1, 2, 3))
    weight = np.array([[0.8, 0.15, 0.05]])
    tails = np.sort(np.sort(rng.random((1, 3, 4, 3)), axis=3)[..., ::-1], axis=2)
    uptake = weight[..., None, None] * rng.dirichlet(np.ones(4), (1, 3, 4))
    truth = Mixture.without_leak(weight, uptake, -np.diff(tails, prepend=1.0, append=0.0))
    evidence, allowed = Evidence(truth.cells() / 4), ModelClass(response=rising)
    found = list(islice(Annealing(Goal(Least.ENTROPY), evidence, allowed).rounds(Work(1e5), None), 4))
    assert min(one.entropy for one in found if one.meets(evidence, allowed)) < truth.entropy


def test_merged_outcomes_still_cap_the_heaviest_state(monkeypatch):
    evidence = Evidence(simulate.valid(levels=5, strata=2, confounding=(0.5, 0.9), rng=0).table.mass)
    sharp = vertices.heaviest_state(evidence, Exchangeable(), Work(1e4))
    monkeypatch.setattr(vertices, "_MOST_ENTRIES", 1000)
    assert sharp < vertices.heaviest_state(evidence, Exchangeable(), Work(1e4)) < 1


def test_the_smallest_strata_go_without_when_the_work_runs_out(monkeypatch):
    table = simulate.valid(strata=6, rng=0).table
    fed = ivbits.bounds(table)
    monkeypatch.setattr(budget, "ALL_STRATA", budget.Plan(60, 0, budget.STRATUM.effort))
    starved = ivbits.bounds(table)
    by_size = np.argsort([part.share for part in fed.strata])
    assert starved.stopped_early and not fed.stopped_early
    assert starved.strata[by_size[-1]] == fed.strata[by_size[-1]]
    assert starved.strata[by_size[0]].bounds == (-1, 1)
