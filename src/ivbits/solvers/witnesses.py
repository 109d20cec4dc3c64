"""The search for witnesses: guesses drawn from a point of the outer program, then refined and checked."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ivbits.solvers.arrays import Floats, Indices
from ivbits.solvers.blocks.inner import Inner
from ivbits.solvers.blocks.outer import Outer
from ivbits.solvers.engine.descent import Descent
from ivbits.solvers.engine.work import Work
from ivbits.solvers.goal import Goal
from ivbits.solvers.model import Model
from ivbits.solvers.problem import Evidence, Limits, normalised

_MOST_SPARES = 24
_PRECISION = 1e-10


def refine(
    guess: Model, goal: Goal, evidence: Evidence, limits: Limits, gap: float, work: Work
) -> Model | None:
    """Descend from a guess. Return a checked witness, or None."""
    if limits.most_states < math.inf:
        wanted = (
            int(limits.most_states) if limits.weights else min(int(limits.most_states), len(guess.weights))
        )
        guess = guess.select(np.resize(np.argsort(-guess.weights, kind="stable"), wanted))
    inner = Inner(evidence, limits, len(guess.weights))
    program, cost = goal.pose(inner)
    found = Descent(program, cost).run(
        inner.point(guess), work, steps=40, gap=gap, tolerance=_PRECISION, reach=0.15, lightest=3e-3
    )
    model = inner.model(found.point)
    if not model.weights.sum() > 0:
        return None
    model = model.tidied(limits.exchangeable)
    return model if model.meets(evidence, limits) else None


def guesses(outer: Outer, point: Floats, work: Work) -> Iterator[Model]:
    """Yield ways to turn the remainder at a point into explicit states, likeliest first."""
    exchangeable = outer.observed.exchangeable
    rest = np.maximum(outer.rest.at(point), 0.0)
    _, arms, treatments, outcomes = rest.shape
    types = _response_types(outer, point)
    spares = covering(rest.shape) if types is None else emptied(types)
    rank = min(arms, outcomes)
    # Seeded here, since the guesses are part of the method and must never vary.
    rng = np.random.default_rng(0)

    def whole(remainder: Model) -> Model:
        states = outer.states
        if states is not None:
            arrays = (part.at(point) for part in (states.weight, states.uptake, states.response))
            remainder = Model.without_leak(*arrays).joined(remainder)
        return remainder if outer.leak is None else _with_leak(remainder, outer.leak.as_seen.at(point))

    def fitted(count: int) -> Model:
        return whole(_fit(rest, count, exchangeable, rng, work).joined(spares))

    if outer.states is None and types is not None:
        yield whole(types)
    yield fitted(1 if rank <= 3 else rank - 1)
    if outer.states is not None and types is not None:
        yield whole(types)
    yield fitted(rank)
    yield fitted(rank + 2 + treatments // 4)


def emptied(states: Model) -> Model:
    """Return the states with no weight: columns that a descent may bring into use."""
    return replace(states, weight=0 * states.weight, uptake=0 * states.uptake)


def covering(shape: tuple[int, ...]) -> Model:
    """Return weightless deterministic states that between them reach every cell in more than one way."""
    strata, arms, treatments, outcomes = shape
    strides = range(2 if 2 * outcomes <= _MOST_SPARES else 1)
    functions = [
        (first + stride * np.arange(treatments)) % outcomes for stride in strides for first in range(outcomes)
    ]
    uptake = np.zeros((strata, len(functions), arms, treatments))
    return _deterministic(np.zeros(uptake.shape[:2]), uptake, np.array([functions] * strata), outcomes)


def _deterministic(weight: Floats, uptake: Floats, functions: Indices, outcomes: int) -> Model:
    return Model.without_leak(weight, uptake, np.eye(outcomes)[functions])


def _response_types(outer: Outer, point: Floats) -> Model | None:
    """Return the remainder's own response functions as states, if it follows them in full."""
    remainder = outer.remainder
    if remainder is None or not remainder.exact:
        return None
    weight = np.maximum(remainder.types.at(point), 0.0)
    used = max(int((weight > 1e-12).sum(axis=1).max()), 4)
    order = np.argsort(-weight, axis=1, kind="stable")[:, :used]
    strata = np.arange(len(weight))[:, None]
    flows = np.maximum(remainder.flows.at(point), 0.0)
    return _deterministic(
        weight[strata, order], flows[strata, order], remainder.functions[order], outer.rest.shape[3]
    )


def _fit(table: Floats, count: int, exchangeable: bool, rng: np.random.Generator, work: Work) -> Model:
    """Fit `count` states to a table by expectation-maximisation. Axes as in `Model`."""
    strata, arms, treatments, outcomes = table.shape
    response = rng.dirichlet(np.ones(outcomes), (strata, count, treatments))
    uptake = np.ones((strata, count, arms, treatments)) * 0.5 ** np.arange(count)[:, None, None]
    weight = np.zeros((strata, count))
    rounds = 1 if count == 1 else 40 * count
    work.spend(rounds * (0.3 + table.size * count / 10_000))
    for _ in range(rounds):
        tables = uptake[..., None] * response[:, :, None]
        tables *= (table / (tables.sum(axis=1) + 1e-300))[:, None]
        uptake, response = tables.sum(axis=4), normalised(tables.sum(axis=2), 3)
        weight = uptake.sum(axis=(2, 3)) / (arms if exchangeable else 1)
        if exchangeable:
            uptake = normalised(uptake, 3) * weight[..., None, None]
    return Model.without_leak(weight, uptake, response)


def _with_leak(model: Model, as_seen: Floats) -> Model:
    """Spread the touched people, with axes (v, z, x, y), evenly over the states."""
    as_seen = np.maximum(as_seen, 0.0)
    chance = np.minimum(as_seen.sum(axis=(2, 3)) / (model.uptake.sum(axis=(1, 3)) + 1e-300), 1.0)
    leaked = normalised(as_seen.sum(axis=1), 2)[:, None]
    return replace(model, touched=model.touched + chance[:, None], leaked=leaked + 0 * model.response)
