"""The level of tests and intervals under monotone response, attrition and sampling on the outcome.

Each truth lies on the edge of its bounds, where an interval misses most often.
"""

import math
import zlib
from dataclasses import replace
from functools import cache, partial

import numpy as np
from scipy.special import expit

import ivbits
from benchmarks.calibration.truths import binary
from benchmarks.designs import cases_and_controls
from benchmarks.studies import Design
from ivbits.optimize.work import Work
from ivbits.tables.model.assumptions import MonotoneResponse
from ivbits.tables.model.goal import Effort, Goal, Least
from ivbits.tables.proofs import Proofs
from ivbits.tables.solve import bracket

UPTAKE = [(0.3, 0.7)]


def _no_effect(strata, random):
    model = binary([[1]] * strata, [UPTAKE] * strata, [[(0.3, 0.3)]] * strata, strata=[1] * strata)
    return model.sample(500, rng=random), {"response": "helps", "confounding": 0}, 0.0


def _lost(limit, assumed, random):
    """A fifth of each cell is lost: the treated with `limit` more risk than the seen, and the controls with less."""
    seen = binary([1], UPTAKE, [(0.3, 0.5)]).table.joint
    cells = np.concatenate([0.8 * seen, 0.2 * seen.sum(axis=2, keepdims=True)], axis=2)
    counts = random.multinomial(1000, cells.ravel()).reshape(cells.shape)
    table = ivbits.Table.from_counts(counts[..., :2]).losing(counts[..., 2])
    return table, {"attrition": limit, **assumed}, 0.2 + 0.2 * (min(limit, 0.5) + min(limit, 0.3))


def _drawn(widths, assumed, random):
    joint = binary([1], UPTAKE, [(0.01, 0.03)]).table.joint
    table = cases_and_controls(joint, (300, 300), random).drawn_on_outcome(np.multiply(widths, 0.02))
    return table, assumed, (0.03 / 0.97) / (0.01 / 0.99) if "estimand" in assumed else 0.02


CASES = {
    "response, no effect": partial(_no_effect, 1),
    "response, no effect in three strata": partial(_no_effect, 3),
    "attrition=0": partial(_lost, 0, {"confounding": 0}),
    "attrition=0.2": partial(_lost, 0.2, {"confounding": 0}),
    "attrition=True": partial(_lost, 1, {"confounding": 0}),
    "attrition=0.2, influence": partial(_lost, 0.2, {"influence": 0}),
    "outcome rate": partial(_drawn, [1], {"confounding": 0}),
    "outcome rate, influence": partial(_drawn, [1], {"influence": 0}),
    "outcome rate, at the end of a range": partial(_drawn, [1, 2], {"confounding": 0}),
    "outcome rate, odds ratio": partial(_drawn, [1], {"confounding": 0, "estimand": "odds_ratio"}),
}


def _lost_from_study(random):
    """Those with the event are lost more often if treated, and those without it if not."""
    design = Design(covariates=2, confounding=0.0)
    rows = design.draw(2000, random)
    gone = (rows.x == rows.y) & (random.random(len(rows)) < 0.3 * expit(rows.v0))
    study = _adjusted(rows.assign(y=rows.y.mask(gone)))
    return study, {"attrition": True, "influence": 0}, _effect(design)


def _study_without_effect(random):
    return _adjusted(Design(covariates=2, effect=0.0).draw(2000, random)), {"response": "helps"}, 0.0


def _study_of_cases(random):
    design = Design(covariates=2, confounding=0.0)
    rows = design.draw(40_000, random)
    study = _adjusted(
        rows.groupby("y").head(1500).drop(rows.index[rows.y == 0][500:1500]), outcome_rate=rows.y.mean()
    )
    return study, {"influence": 0}, _effect(design)


@cache
def _effect(design):
    return design.truth.effect


def _adjusted(rows, **options):
    roles = {"instrument": "z", "treatment": "x", "outcome": "y", "covariates": ["v0", "v1"]}
    return ivbits.adjust(rows, **roles, folds=3, repeats=1, **options)


STUDIES = {
    "attrition=True": _lost_from_study,
    "response, no effect": _study_without_effect,
    "outcome rate": _study_of_cases,
}


def by_bounds(data, asked, truth):
    """Say whether the test rejects, and whether the interval misses the truth."""
    found = ivbits.bounds(data, budget=0.25, **asked)
    least, most = found.interval or (math.inf, math.inf)
    return found.falsification.falsified, not least - 1e-9 <= truth <= most + 1e-9


def by_regions(table, asked, truth):
    """Say the same sooner, by asking whether each region holds a model. A search that runs out counts as a miss."""
    problem, estimand = Proofs(table, ivbits.Assumptions(**asked)), ivbits.Estimand.of(table)
    own, effect = problem.allowed, estimand.fraction(0)[0]

    def outside(goal, scope, allowed):
        # With a gap this wide a search stops at its first point in the region, or at a proof that there is none.
        work, effort = Work(2000), Effort(gap=2, first_gap=2, stages=1)
        return bracket(goal, problem.evidence(scope, allowed), allowed, work, effort).lower > 1 or work.spent

    goals = Goal(Least.DEVIANCE, effect, truth + 1e-9), Goal(Least.DEVIANCE, -effect, 1e-9 - truth)
    # The interval is cut down to that without a monotone response.
    classes = dict.fromkeys([own, replace(own, response=MonotoneResponse())])
    return outside(Goal(Least.DEVIANCE), problem.scope("test"), own), any(
        outside(goal, problem.scope("interval", estimand), allowed) for allowed in classes for goal in goals
    )


def level(name, draw, samples):
    """Return how often the test rejects the true assumptions, and how often the interval misses the truth."""
    random, errors = np.random.default_rng(zlib.crc32(name.encode())), []
    for _ in range(samples):
        data, asked, truth = draw(random)
        plain = "confounding" in asked and "estimand" not in asked
        errors.append((by_regions if plain else by_bounds)(data, asked, truth))
    rejected, missed = np.mean(errors, axis=0).tolist()
    return {"case": name, "samples": samples, "test": rejected, "interval": missed}


def as_run(quick):
    return [level(name, draw, 5 if quick else 200) for name, draw in CASES.items()]


def studies_as_run(quick):
    return [level(name, draw, 2 if quick else 60) for name, draw in STUDIES.items()]
