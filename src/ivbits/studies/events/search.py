"""Propose dual variables for many small tables. Nothing here is trusted: any give a bound, once they are proven.

A table T has axes (z, x, y). Its outcome is an event, and a third treatment, if any, has all its mass at y = 0.
With q(s) = π·a·b the table of a state, c(s) its cost as in `pricing`, and positive D, the dual variables w maximise

    min_s [ c(s) − w·q(s) ] + w·T − Σ D·w² / 2.

The last term stands for the margin of a confidence limit. The primal is a least-squares problem over mixtures μ,

    min ∫ c dμ + Σ (∫ q dμ − T)² / 2D,    with w = (T − ∫ q dμ) / D,

which is solved by column generation. A bound needs thousands of these, so the loops are compiled.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from ivbits.core.arrays import Floats, Indices
from ivbits.optimize.compiled import compiled

_SWEEPS, _ALTERNATIONS = 40, 2
_COLDEST, _RIDGE = 1e-12, 1e-13
_LARGE = 30.0  # (K + c/K)² is K² + 2·c, but for a term that scales c by 1 + c/K².
# The four corners are tried in every sweep, and the rest only before giving up.
_STARTS = np.array([*np.ndindex(2, 2), *itertools.product((0.03, 0.3, 0.7, 0.97), repeat=2)])


class Setting(NamedTuple):
    """What all the tables share. `cost` and `direction` are as in `Objective`, and `gap` is the least gain sought."""

    cost: Floats
    direction: int
    multipliers: Floats
    gap: float


@compiled
def _choose(values: Floats, heat: float) -> float:
    """Return the least Σ p·values − heat·H(p), and write that p over the values."""
    least, total = math.inf, 0.0
    for i in range(len(values)):  # The array's own `min` is slower.
        least = min(least, values[i])
    for i in range(len(values)):
        values[i] = math.exp((least - values[i]) / heat) if least < values[i] else 1.0
        total += values[i]
    for i in range(len(values)):
        values[i] /= total
    return least - heat * math.log(total)


@compiled
def _descend(b: Floats, a: Floats, pi: Floats, cells: Floats, setting: Setting) -> float:
    """Alternate between the best π and a for the event's chances b, and the best b for them. Return the cost."""
    cost, direction, (for_arm, for_treatment, for_outcome), _ = setting
    for left in range(_ALTERNATIONS, -1, -1):
        value = cost[0] * b[0] + cost[1] * b[1]
        for x, p in enumerate(b):
            order = for_outcome * (p * math.log(p) + (1 - p) * math.log(1 - p)) if 0 < p < 1 else 0.0
            order += (cost[2] * b[0] - min(cost[2], 0.0)) * (x == 1)
            for z in range(len(a)):
                a[z, x] = order + p * cells[z, x, 1] + (1 - p) * cells[z, x, 0]
        for z in range(len(a)):
            if for_arm < math.inf:
                pi[z] = _choose(a[z], for_treatment)
            else:
                value += pi[z] * _choose(a[z], for_treatment)
        if for_arm < math.inf:
            value += _choose(pi, for_arm)
        slopes = heats = 0.0
        for x in range(2 if left else 0):
            slope, heat = cost[x], _COLDEST
            for z in range(len(a)):
                slope += pi[z] * (a[z, x] * (cells[z, x, 1] - cells[z, x, 0]) + a[z, 1] * cost[2] * (x == 0))
                heat += pi[z] * a[z, x] * for_outcome
            b[x], slopes, heats = 1 / (1 + math.exp(slope / heat)), slopes + slope, heats + heat
        if direction * (b[1] - b[0]) < 0:
            b[:2] = 1 / (1 + math.exp(slopes / heats))
    return value  # type: ignore[no-any-return]


@compiled
def _reweigh(gram: Floats, mu: Floats, active: Indices, size: int, factor: Floats) -> int:
    """Minimise μ·gram·μ/2 − Σ μ over the first `size` active columns, by Lawson and Hanson's method.

    The last has just joined, with no weight. `factor` holds the Cholesky factor of the others. Columns that
    lose their weight move behind the rest, and the number left is returned.
    """
    target, factored = np.empty(size), size - 1
    while True:
        for i in range(size):
            for j in range(i + 1 if i >= factored else 0):
                whole = rest = gram[active[i], active[j]]
                for k in range(j):
                    rest -= factor[i, k] * factor[j, k]
                factor[i, j] = rest / factor[j, j] if j < i else math.sqrt(max(rest, _RIDGE * whole))
            rest = 1.0
            for k in range(i):
                rest -= factor[i, k] * target[k]
            target[i] = rest / factor[i, i]
        step, factored = 1.0, size
        for i in range(size - 1, -1, -1):
            for k in range(i + 1, size):
                target[i] -= factor[k, i] * target[k]
            target[i] /= factor[i, i]
            weight = mu[active[i]]
            if target[i] < 0 and weight < step * (weight - target[i]):
                step, factored = weight / (weight - target[i]), i
        for i in range(size):
            mu[active[i]] += step * (target[i] - mu[active[i]])
        if factored == size:
            return size
        mu[active[factored]], size = 0.0, size - 1
        for i in range(factored, size):
            active[i], active[i + 1] = active[i + 1], active[i]


@compiled
def mix(
    table: Floats,
    softness: Floats,
    cells: Floats,
    setting: Setting,
    people: Floats,
    chances: Floats,
    mu: Floats,
) -> float:
    """Solve one table, and return the value. Take w off `cells`, and write each state's π·a, b and weight.

    A cell whose `softness`, 1/D, is zero gets no dual variable. An exchangeable instrument has π = Σ T.
    """
    room, target, roots = len(mu), table.ravel(), np.sqrt(softness.ravel())
    # With these columns the primal is a norm on the simplex, so the weights' scale can be left free.
    columns, gram, factor = np.zeros((room, table.size + 1)), np.zeros((room, room)), np.zeros((room, room))
    costs, active, pi = np.zeros(room), np.arange(room), table.sum(axis=2).sum(axis=1)
    net, duals = cells.reshape(-1), np.zeros(table.size)
    size, level, value, thorough = 0, math.inf, 0.0, False
    for _ in range(_SWEEPS):
        added, fixed = False, len(_STARTS) if thorough else 4
        for start in range(fixed + min(size, len(_STARTS))):
            new = active[size]
            a, b = people[new], chances[new]
            origin = _STARTS[start] if start < fixed else chances[active[(start - fixed) % size]]
            b[0], b[1] = origin[0], origin[1]
            costs[new] = _descend(b, a, pi, cells, setting)
            if not costs[new] <= level - setting.gap or size == room - 1:
                continue
            for cell, (z, x, y) in enumerate(np.ndindex(table.shape)):
                a[z, x] *= 1.0 if y else pi[z]
                mass = a[z, x] * (b[x] if y else 1 - b[x])
                costs[new] += duals[cell] * mass
                columns[new, cell] = roots[cell] * (mass - target[cell])
            columns[new, -1] = _LARGE + costs[new] / _LARGE
            gram[new] = gram[:, new] = columns @ columns[new]
            size, added = _reweigh(gram, mu, active, size + 1, factor), True
            misfit, total = mu @ columns, mu.sum()
            if not 0 < total < math.inf:  # Rounding broke the solve, so the last dual variables stay.
                mu[:] = 0.0
                return value
            level = value = mu @ costs / total
            # Without that scale, states in use would seem to gain, and would join again without end.
            scale = 1 + level / _LARGE**2
            for cell in range(table.size):
                miss = misfit[cell] / total
                net[cell] += duals[cell] + roots[cell] * miss / scale
                duals[cell] = -roots[cell] * miss / scale
                level, value = level + miss**2 / scale - duals[cell] * target[cell], value + miss**2 / 2
        if thorough and not added:
            break
        thorough = not added
    return value
