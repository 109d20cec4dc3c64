"""The compiled steps of `Annealing`: Gauss-Newton on misfit/τ + cost, with the other function held under its limit.

Every mass moves in proportion to itself. A step's linear system then has one small dense block for each treatment, and
the blocks are joined only by the rows that give each state the same weight in neighbouring arms. Arrays have the
treatment first: the table is (v, x, z, y), the uptake (v, x, z, u), and the response (v, x, u, y).
"""

import math
from typing import NamedTuple

import numpy as np

from ivbits.core.arrays import Floats
from ivbits.optimize.compiled import compiled
from ivbits.optimize.elimination import eliminate, substitute

ENTROPY, CONTRAST = 0, 1
_FIRST_STRIDE, _LONGEST_STRIDE = 0.3, 2.0
_LIGHTEST = 0.03  # Times τ. A state this light costs little, and can still grow.
_DEAREST = 40.0  # The highest price on the limit.
_LENGTHS = (1.0, 0.5, 0.25, 0.1, 0.03)


class Target(NamedTuple):
    """Fit the `table`, minimise the function that is the `cost`, and keep the other under `limit`. Entropy is in nats.

    `arms` (v, z) turns masses into people, and the contrast has `scores` (x, y) among those in `group` (x).
    """

    table: Floats
    arms: Floats
    exchangeable: bool
    scores: Floats
    group: Floats
    cost: int
    limit: float


@compiled
def _functions(target: Target, uptake: Floats, response: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """Return the two functions, the entropy's slopes (u), and each state's size and value in the contrast (v, u)."""
    strata, treatments, arms, states = uptake.shape
    totals, slopes, people = np.zeros(2), np.zeros(states), 0.0
    sizes, values = np.zeros((strata, states)), np.zeros((strata, states))
    for v in range(strata):
        for x in range(treatments):
            for u in range(states):
                mass = 0.0
                for z in range(arms):
                    mass += uptake[v, x, z, u] * target.arms[v, z]
                slopes[u], sizes[v, u], people = (
                    slopes[u] + mass,
                    sizes[v, u] + mass * target.group[x],
                    people + mass,
                )
                for y in range(response.shape[3]):
                    values[v, u] += response[v, x, u, y] * target.scores[x, y]
    for u in range(states):
        weight = slopes[u] / people
        slopes[u] = -math.log(weight)
        totals[ENTROPY] += weight * slopes[u]
        for v in range(strata):
            totals[CONTRAST] += sizes[v, u] * values[v, u]
    return totals, slopes, sizes, values


@compiled
def standing(target: Target, uptake: Floats, response: Floats) -> tuple[float, float, float, float]:
    """Return the cost, the excess over the limit, the relative squared misfit, and the worst cell's error."""
    table, squares, mass, worst = target.table, 0.0, 0.0, 0.0
    strata, treatments, arms, outcomes = table.shape
    for v in range(strata):
        for x in range(treatments):
            for z in range(arms):
                for y in range(outcomes):
                    cell, fitted = table[v, x, z, y], 0.0
                    for u in range(uptake.shape[3]):
                        fitted += uptake[v, x, z, u] * response[v, x, u, y]
                    squares, mass = squares + (fitted - cell) * (fitted - cell) / (cell + 1e-9), mass + cell
                    worst = max(worst, abs(fitted - cell))
    totals = _functions(target, uptake, response)[0]
    return totals[target.cost], max(totals[1 - target.cost] - target.limit, -1e3), squares / mass, worst


@compiled
def _fill_block(
    table: Floats, uptake: Floats, response: Floats, damping: float, pairs: int, block: Floats
) -> None:
    """Write in the upper triangle how prices on one treatment's cells, and on the pairs of arms, move those cells."""
    (arms, outcomes), states = table.shape, len(response)
    cells = arms * outcomes
    tables, taken = np.empty((states, cells)), np.zeros(states)
    for u in range(states):
        for z in range(arms):
            taken[u] += uptake[z, u]
            for y in range(outcomes):
                tables[u, z * outcomes + y] = uptake[z, u] * response[u, y]
    for z in range(arms):
        for y in range(outcomes):
            cell = z * outcomes + y
            for u in range(states):
                mass = tables[u, cell]
                share = mass / taken[u]
                for other in range(cells):
                    block[cell, other] -= share * tables[u, other]
                for other in range(z, arms):
                    block[cell, other * outcomes + y] += share * uptake[other, u]
                for other in range(y, outcomes):
                    block[cell, z * outcomes + other] += mass * response[u, other]
                if z < pairs:
                    block[cell, cells + z * states + u] = mass
                if 0 < z <= pairs:
                    block[cell, cells + (z - 1) * states + u] = -mass
            block[cell, cell] += damping * (table[z, y] + 1e-9) + 1e-15 * block[cell, cell] + 1e-20


@compiled
def _project(
    target: Target, v: int, uptake: Floats, response: Floats, damping: float, up: Floats, on: Floats
) -> None:
    """Correct two relative moves of a stratum's uptake (`up`) and response (`on`), each with a last axis of two.

    Both then keep the arms balanced. The first also goes onto the table, and the second keeps the fit as it is.
    """
    treatments, arms, states = uptake.shape
    outcomes, pairs = response.shape[2], (arms - 1) * target.exchangeable
    cells, links = arms * outcomes, pairs * states
    size = cells + links
    blocks, joint = np.zeros((treatments, size, size + 2)), np.zeros((links, links + 2))
    for x in range(treatments):
        _fill_block(target.table[v, x], uptake[x], response[x], damping, pairs, blocks[x])
        for z in range(arms):
            for y in range(outcomes):
                first, second = target.table[v, x, z, y], 0.0
                for u in range(states):
                    mass = uptake[x, z, u] * response[x, u, y]
                    first -= mass * (1 + up[x, z, u, 0] + on[x, u, y, 0])
                    second -= mass * (up[x, z, u, 1] + on[x, u, y, 1])
                blocks[x, z * outcomes + y, size], blocks[x, z * outcomes + y, size + 1] = first, second
        eliminate(blocks[x], cells)
        for link in range(links):
            z, u = link // states, link % states
            for other in range(link, links + 2):
                joint[link, other] += blocks[x, cells + link, cells + other]
            joint[link, link] += (uptake[x, z, u] + uptake[x, z + 1, u]) * (1 + 1e-13)
            if z + 1 < pairs:
                joint[link, link + states] -= uptake[x, z + 1, u]
            for k in range(2):
                joint[link, links + k] += (
                    uptake[x, z + 1, u] * up[x, z + 1, u, k] - uptake[x, z, u] * up[x, z, u, k]
                )
    eliminate(joint, links)
    prices, pulls = np.zeros(size), np.empty(outcomes)
    for k in range(2):
        substitute(joint, links, k, prices[cells:])
        for x in range(treatments):
            substitute(blocks[x], cells, k, prices)
            for u in range(states):
                taken = mean = 0.0
                for y in range(outcomes):
                    pulls[y] = 0.0
                for z in range(arms):
                    move = prices[cells + z * states + u] if z < pairs else 0.0
                    move -= prices[cells + (z - 1) * states + u] if 0 < z <= pairs else 0.0
                    for y in range(outcomes):
                        move += prices[z * outcomes + y] * response[x, u, y]
                        pulls[y] += prices[z * outcomes + y] * uptake[x, z, u]
                    up[x, z, u, k] += move
                    taken += uptake[x, z, u]
                for y in range(outcomes):
                    mean += pulls[y] * response[x, u, y]
                for y in range(outcomes):
                    on[x, u, y, k] += (pulls[y] - mean) / taken


@compiled
def _step(
    target: Target, uptake: Floats, response: Floats, damping: float, stride: float
) -> tuple[Floats, Floats, float]:
    """Return the relative moves down the cost and down the excess, along a last axis, and the price on the limit."""
    strata, treatments, arms, states = uptake.shape
    outcomes, mass = response.shape[3], float(arms if target.exchangeable else 1)
    totals, slopes, sizes, values = _functions(target, uptake, response)
    up, on = (
        np.zeros((strata, treatments, arms, states, 2)),
        np.zeros((strata, treatments, states, outcomes, 2)),
    )
    # Where each function's move is along the last axis, and its length.
    of_entropy, of_contrast, lengths = target.cost, 1 - target.cost, (-mass * stride, -mass)
    rise = fall = 0.0
    for v in range(strata):
        for x in range(treatments):
            for u in range(states):
                taken = mean = 0.0
                for z in range(arms):
                    people, taken = target.arms[v, z], taken + uptake[v, x, z, u]
                    up[v, x, z, u, of_entropy] = lengths[of_entropy] * people * (slopes[u] - totals[ENTROPY])
                    up[v, x, z, u, of_contrast] = (
                        lengths[of_contrast] * people * target.group[x] * values[v, u]
                    )
                for y in range(outcomes):
                    mean += target.scores[x, y] * response[v, x, u, y]
                for y in range(outcomes):
                    on[v, x, u, y, of_contrast] = (
                        lengths[of_contrast] * sizes[v, u] * (target.scores[x, y] - mean) / taken
                    )
        _project(target, v, uptake[v], response[v], damping, up[v], on[v])
        for x in range(treatments):
            for u in range(states):
                slope = target.group[x] * values[v, u] if of_contrast else slopes[u] - totals[ENTROPY]
                for z in range(arms):
                    change = slope * target.arms[v, z] * uptake[v, x, z, u]
                    rise, fall = rise + change * up[v, x, z, u, 0], fall - change * up[v, x, z, u, 1]
                for y in range(outcomes * of_contrast):
                    change = sizes[v, u] * target.scores[x, y] * response[v, x, u, y]
                    rise, fall = rise + change * on[v, x, u, y, 0], fall - change * on[v, x, u, y, 1]
    price = (max(totals[1 - target.cost] - target.limit, -1e3) + rise) / max(fall, 1e-13)
    return up, on, min(max(price, 0.0), _DEAREST * stride if stride else 1.0)


@compiled
def _moved(
    target: Target,
    uptake: Floats,
    response: Floats,
    up: Floats,
    on: Floats,
    price: float,
    length: float,
    lightest: float,
) -> tuple[Floats, Floats]:
    """Make part of a step. Each state keeps one weight in all arms, and at least a share `lightest` of its stratum."""
    strata, treatments, arms, states = uptake.shape
    outcomes, floor = response.shape[3], min(lightest, 1e-9)
    taking, responding = np.empty_like(uptake), np.empty_like(response)
    for v in range(strata):
        totals, weights, whole = np.zeros((arms, states)), np.zeros(states), 0.0
        for x in range(treatments):
            for u in range(states):
                for z in range(arms):
                    factor = min(max(1 + length * (up[v, x, z, u, 0] + price * up[v, x, z, u, 1]), 0.2), 4.0)
                    taking[v, x, z, u] = mass = uptake[v, x, z, u] * factor
                    totals[z, u], weights[u], whole = totals[z, u] + mass, weights[u] + mass, whole + mass
                total = 0.0
                for y in range(outcomes):
                    factor = min(max(1 + length * (on[v, x, u, y, 0] + price * on[v, x, u, y, 1]), 0.2), 4.0)
                    responding[v, x, u, y] = response[v, x, u, y] * factor + floor
                    total += responding[v, x, u, y]
                for y in range(outcomes):
                    responding[v, x, u, y] /= total
        for z in range(arms):
            for u in range(states):
                shown = totals[z, u] * arms if target.exchangeable else weights[u]
                scale = max(weights[u], lightest * whole) / shown / (1 + treatments * floor)
                for x in range(treatments):
                    taking[v, x, z, u] = (taking[v, x, z, u] + floor * totals[z, u]) * scale
    return taking, responding


@compiled
def cool(target: Target, uptake: Floats, response: Floats, temperatures: Floats) -> tuple[Floats, Floats]:
    """Take one step at each temperature."""
    stride = _FIRST_STRIDE
    cost, excess, misfit, _ = standing(target, uptake, response)
    for temperature in temperatures:
        up, on, price = _step(target, uptake, response, temperature / stride, stride)
        before = misfit / (2 * temperature) + cost + price / stride * excess
        for length in _LENGTHS:
            taking, responding = _moved(
                target, uptake, response, up, on, price, length, _LIGHTEST * temperature
            )
            cost, excess, misfit, _ = standing(target, taking, responding)
            if misfit / (2 * temperature) + cost + price / stride * excess < before + 1e-3:
                break
        uptake, response = taking, responding
        stride = min(1.5 * stride, _LONGEST_STRIDE) if length == 1 else stride * max(length, 0.4)
    return uptake, response


@compiled
def repair(
    target: Target, uptake: Floats, response: Floats, steps: int, tolerance: float, slack: float
) -> tuple[Floats, Floats, int]:
    """Take Newton steps until each cell is within `tolerance` and the excess under `slack`. Say how many."""
    for step in range(steps):
        _, excess, _, worst = standing(target, uptake, response)
        if worst < tolerance and excess < slack:
            return uptake, response, step
        up, on, price = _step(target, uptake, response, 1e-4 * worst, 0.0)
        uptake, response = _moved(target, uptake, response, up, on, price, 1.0, 0.0)
    return uptake, response, steps
