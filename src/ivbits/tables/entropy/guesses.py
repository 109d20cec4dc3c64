"""Starting points for the search for witnesses, drawn from a point of the outer program."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ivbits.core.arrays import Floats, Indices, normalised
from ivbits.optimize.work import Work
from ivbits.tables.entropy.blocks.outer import Outer
from ivbits.tables.model.assumptions import Assignment
from ivbits.tables.model.mixture import Mixture

_ROUNDS_PER_STATE = 40
_ANNEALING_PRICES = np.geomspace(0.03, 3e-4, 1500)  # On entropy, one for each round.
_MOST_SMALL = 27  # Response functions, or cells in a stratum.
_MOST_ARMS_BY_OUTCOMES = 400  # Past this, the linear systems of affine scaling are too dense.


def is_large(shape: tuple[int, ...]) -> bool:
    """Say whether tables with axes (v, z, x, y) of this shape are searched from the inside, by `affine_scaling`."""
    _, arms, treatments, outcomes = shape
    smaller = min(outcomes**treatments, arms * treatments * outcomes)
    return bool(smaller > _MOST_SMALL and arms * outcomes <= _MOST_ARMS_BY_OUTCOMES)


def explicit_states(outer: Outer, point: Floats) -> Mixture:
    """Return the explicit states at a point, which may be none."""
    if (states := outer.states) is None:
        return covering(outer.rest.shape).select(np.zeros(0, np.intp))
    return Mixture.without_leak(states.weight.at(point), states.uptake.at(point), states.response.at(point))


def guesses(outer: Outer, point: Floats, work: Work, *, lightest: bool) -> Iterator[Mixture]:
    """Yield ways to turn the remainder at a point into explicit states, likeliest first.

    `lightest` says that entropy is all that matters, so that the explicit states may move too.
    """
    assignment, states = outer.observed.assignment, outer.states
    rest = np.maximum(outer.rest.at(point), 0.0)
    rank = min(rest.shape[1], rest.shape[3])
    # Seeded here, since the guesses are part of the method and must never vary.
    rng = np.random.default_rng(0)
    lead = explicit_states(outer, point)

    def finished(model: Mixture) -> Mixture:
        return model if outer.leak is None else _with_leak(model, outer.leak.as_seen.at(point))

    def fitted(table: Floats, count: int) -> Mixture:
        rounds = 1 if count == 1 else _ROUNDS_PER_STATE * count
        return _fit(table, _scattered(table.shape, count, rng), assignment, np.zeros(rounds), work)

    types = _response_types(outer, point)
    if states is None and types is not None:
        yield finished(types)
    if is_large(rest.shape):
        for count in (max(rank - 1, 1), rank + 1, rank + 3):
            # The heaviest state that fits leaves zeros behind, which no other state could explain simply.
            eased = lead.scaled(0.9)
            model = eased.joined(fitted(rest + 0.1 * lead.cells(), count))
            if lightest or count > rank:
                yield finished(_fit(rest + lead.cells(), model, assignment, _ANNEALING_PRICES, work))
            else:
                yield finished(lead.joined(fitted(rest, count)))
        return

    spares = covering(rest.shape) if types is None else types.scaled(0.0)
    yield finished(lead.joined(fitted(rest, 1)).joined(spares))
    if states is not None and types is not None:
        yield finished(lead.joined(types))
    for count in (rank, rank + 2):
        yield finished(lead.joined(fitted(rest, count)).joined(spares))


def covering(shape: tuple[int, ...], ways: int = 2) -> Mixture:
    """Return weightless deterministic states that between them reach every cell in `ways` ways."""
    strata, arms, treatments, outcomes = shape
    functions = [
        (first + way * np.arange(treatments)) % outcomes for way in range(ways) for first in range(outcomes)
    ]
    uptake = np.zeros((strata, len(functions), arms, treatments))
    return _deterministic(np.zeros(uptake.shape[:2]), uptake, np.array([functions] * strata), outcomes)


def softened(model: Mixture, shape: tuple[int, ...], spare: float) -> Mixture:
    """Move a model off the boundary, and give a share `spare` to states that can correct any one cell."""
    spares = covering(shape, ways=1)
    count = len(spares.weights)
    weight, uptake = (array.sum(axis=1, keepdims=True) / count for array in (model.weight, model.uptake))
    spares = replace(spares, weight=spares.weight + weight, uptake=spares.uptake + uptake)
    model = model.select(model.weights > 1e-7)
    blur = np.repeat([spare / 4 + 1e-4, 1e-4], [len(model.weights), count])[:, None, None]
    model = model.scaled(1 - spare).joined(spares.scaled(spare))
    return Mixture(
        model.weight + 1e-9,
        (1 - blur) * model.uptake + blur * model.uptake.mean(axis=3, keepdims=True) + 1e-10,
        (1 - blur) * model.response + blur / shape[3],
        np.clip(model.touched, 1e-4, 0.99),
        (1 - blur) * model.leaked + blur / shape[3],
    )


def _deterministic(weight: Floats, uptake: Floats, functions: Indices, outcomes: int) -> Mixture:
    return Mixture.without_leak(weight, uptake, np.eye(outcomes)[functions])


def _response_types(outer: Outer, point: Floats) -> Mixture | None:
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


def _scattered(shape: tuple[int, ...], count: int, rng: np.random.Generator) -> Mixture:
    """Return states with random outcomes, each half as heavy as the last."""
    strata, arms, treatments, outcomes = shape
    weight = np.ones((strata, 1)) * 0.5 ** np.arange(count)
    uptake = np.ones((arms, treatments)) * weight[..., None, None]
    return Mixture.without_leak(weight, uptake, rng.dirichlet(np.ones(outcomes), (strata, count, treatments)))


def _fit(table: Floats, start: Mixture, assignment: Assignment, prices: Floats, work: Work) -> Mixture:
    """Fit states to a table by expectation-maximisation, with one round for each price on their entropy."""
    work.spend(len(prices) * (0.25 + table.size * len(start.weights) / 50_000))
    # The treatment comes first here, so that each level's table is one matrix product.
    table = table.transpose(0, 2, 1, 3)  # (v, x, z, y)
    uptake = start.uptake.transpose(0, 3, 2, 1) + 1e-5  # (v, x, z, u)
    response = start.response.transpose(0, 2, 1, 3) + 1e-3  # (v, x, u, y)
    weight = start.weight
    for price in prices:
        ratio = table / (uptake @ response + 1e-300)
        by_response, by_uptake = ratio @ response.swapaxes(2, 3), uptake.swapaxes(2, 3) @ ratio
        uptake, response = uptake * by_response + 1e-30, response * by_uptake + 1e-30
        response /= response.sum(axis=3, keepdims=True)
        totals = assignment.merge_arms(uptake.sum(axis=1, keepdims=True), 2)
        weight = totals.mean(axis=(1, 2))
        if price:
            tilted = weight * weight.sum(axis=0) ** price + 1e-4 * price
            weight = tilted * (weight.sum(axis=1) / tilted.sum(axis=1))[:, None]
        uptake *= weight[:, None, None] / totals
    return Mixture.without_leak(weight, uptake.transpose(0, 3, 2, 1), response.transpose(0, 2, 1, 3))


def _with_leak(model: Mixture, as_seen: Floats) -> Mixture:
    """Spread the touched people, with axes (v, z, x, y), evenly over the states."""
    as_seen = np.maximum(as_seen, 0.0)
    chance = np.minimum(as_seen.sum(axis=(2, 3)) / (model.uptake.sum(axis=(1, 3)) + 1e-300), 1.0)
    leaked = normalised(as_seen.sum(axis=1), 2)[:, None]
    return replace(model, touched=model.touched + chance[:, None], leaked=leaked + 0 * model.response)
