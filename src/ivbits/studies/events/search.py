"""Propose prices for many small tables. Nothing here is trusted: any prices give a bound, once they are proven.

A table T has axes (z, x, y). Its outcome is an event, and a third treatment, if any, has all its mass at y = 0.
With q(s) = π·a·b the table of a state, k(s) its influence, and positive D, the prices w maximise

    min_s [ c(s) − w·q(s) + λ·k(s) ] + w·T − Σ D·w² / 2.

The last term stands for the margin of a confidence limit. The dual is a least-squares problem over mixtures μ,

    min ∫ (c + λ·k) dμ + Σ (∫ q dμ − T)² / 2D,    with w = (T − ∫ q dμ) / D,

which is solved by column generation. Local searches from several starts supply the states.
"""

import math

import numpy as np

from ivbits.core.arrays import Floats, Indices
from ivbits.optimize.compiled import compiled

_SWEEPS = 40
_ALTERNATIONS = 3
_RIDGE = 1e-10
_CORNERS = ((0.0, 0.0), (0.0, 1.0), (1.0, 0.0), (1.0, 1.0))
_SPREAD = (0.03, 0.3, 0.7, 0.97)
# The corners are tried in every sweep, and the rest only before giving up.
_STARTS = np.array([*_CORNERS, *((first, second) for first in _SPREAD for second in _SPREAD)])


@compiled
def _xlogx(p: float) -> float:
    return p * math.log(p) if p > 0 else 0.0


@compiled
def _among_treated(cost: Floats, b: Floats) -> float:
    return cost[2] * b[0] - min(cost[2], 0.0)  # type: ignore[no-any-return]


@compiled
def _soften(values: Floats, log_prior: Floats, temperature: float, best: Floats) -> float:
    """Return the least Σ p·values + temperature·KL(p ‖ prior), and write that p into `best`."""
    least, at, total = math.inf, 0, 0.0
    for i in range(len(values)):
        best[i] = values[i] - temperature * log_prior[i]
        if best[i] < least:
            least, at = best[i], i
    for i in range(len(values)):
        best[i] = 1.0 if i == at else math.exp((least - best[i]) / temperature) if temperature > 0 else 0.0
        total += best[i]
    for i in range(len(values)):
        best[i] /= total
    return least - temperature * math.log(total)


@compiled
def _best_chance(slope: float, stiffness: float) -> float:
    """Minimise slope·b − stiffness·H(b)."""
    return 1 / (1 + math.exp(slope / stiffness)) if abs(slope) < 40 * stiffness else 1.0 * (slope < 0)


@compiled
def _descend(
    b: Floats, a: Floats, pi: Floats, w: Floats, logs: tuple[Floats, Floats, Floats], cost: Floats, lam: Floats,
    g: Floats, h: Floats, direction: int,
) -> float:  # fmt: skip
    """Alternate between the best (π, a) for b and the best b for them, in place. Return the state's value."""
    log_z, log_x, log_y = logs
    arms, levels = a.shape
    value = 0.0
    for step in range(_ALTERNATIONS + 1):
        order = (_xlogx(b[0]) + _xlogx(1 - b[0]), _xlogx(b[1]) + _xlogx(1 - b[1]), 0.0)
        value = cost[0] * b[0] + cost[1] * b[1]
        for z in range(arms):
            for x in range(levels):
                g[x] = lam[2] * (order[x] - b[x] * log_y[z, x, 1] - (1 - b[x]) * log_y[z, x, 0])
                g[x] -= b[x] * w[z, x, 1] + (1 - b[x]) * w[z, x, 0]
            g[1] += _among_treated(cost, b)
            h[z] = _soften(g, log_x[z], lam[1], a[z])
        if lam[0] < math.inf:
            value += _soften(h, log_z, lam[0], pi)
        else:
            for z in range(arms):
                value += pi[z] * h[z]
        slopes = stiffnesses = 0.0
        for x in range(2 if step < _ALTERNATIONS else 0):
            slope, stiffness = cost[x], 0.0
            for z in range(arms):
                mass = pi[z] * a[z, x]
                slope -= mass * (w[z, x, 1] - w[z, x, 0] + lam[2] * (log_y[z, x, 1] - log_y[z, x, 0]))
                slope += pi[z] * a[z, 1] * cost[2] * (x == 0)
                stiffness += mass * lam[2]
            b[x], slopes, stiffnesses = (
                _best_chance(slope, stiffness),
                slopes + slope,
                stiffnesses + stiffness,
            )
        if direction * (b[1] - b[0]) < 0:
            b[0] = b[1] = _best_chance(slopes, stiffnesses)
    return value


@compiled
def _influence(b: Floats, a: Floats, pi: Floats, logs: tuple[Floats, Floats, Floats], spent: Floats) -> None:
    """Write the state's influence into `spent`, with axes (part, z)."""
    log_z, log_x, log_y = logs
    order = (_xlogx(b[0]) + _xlogx(1 - b[0]), _xlogx(b[1]) + _xlogx(1 - b[1]), 0.0)
    for z in range(a.shape[0]):
        spent[0, z], spent[1, z], spent[2, z] = _xlogx(pi[z]) - pi[z] * log_z[z], 0.0, 0.0
        for x in range(a.shape[1]):
            spent[1, z] += pi[z] * (_xlogx(a[z, x]) - a[z, x] * log_x[z, x])
            spent[2, z] += pi[z] * a[z, x] * (order[x] - b[x] * log_y[z, x, 1] - (1 - b[x]) * log_y[z, x, 0])


@compiled
def _reweigh(
    gram: Floats, costs: Floats, mu: Floats, active: Indices, size: int, factor: Floats, work: Floats
) -> int:
    """Minimise costs·μ + μ·gram·μ/2 over mixtures of the first `size` active columns, by Wolfe's method.

    The last has just joined, with no weight. `factor` holds the Cholesky factor of the others. Columns that
    lose their weight move behind the rest, and the number left is returned.
    """
    ones, slopes, factored = work[0], work[1], size - 1
    while True:
        for i in range(factored, size):
            for j in range(i + 1):
                rest = gram[active[i], active[j]]
                for k in range(j):
                    rest -= factor[i, k] * factor[j, k]
                ridge = _RIDGE * gram[active[i], active[i]]
                factor[i, j] = rest / factor[j, j] if j < i else math.sqrt(max(rest, 0.0) + ridge)
        for i in range(size):
            ones[i], slopes[i] = 1.0, costs[active[i]]
            for k in range(i):
                ones[i] -= factor[i, k] * ones[k]
                slopes[i] -= factor[i, k] * slopes[k]
            ones[i] /= factor[i, i]
            slopes[i] /= factor[i, i]
        above, below = 1.0, 0.0
        for i in range(size):
            above += ones[i] * slopes[i]
            below += ones[i] * ones[i]
        target, step, leaving = ones, 1.0, -1
        for i in range(size - 1, -1, -1):
            target[i] = above / below * ones[i] - slopes[i]
            for k in range(i + 1, size):
                target[i] -= factor[k, i] * target[k]
            target[i] /= factor[i, i]
            weight = mu[active[i]]
            if target[i] < 0 and weight < step * (weight - target[i]):
                step, leaving = weight / (weight - target[i]), i
        for i in range(size):
            mu[active[i]] += step * (target[i] - mu[active[i]])
        if leaving < 0:
            return size
        gone, factored, size = active[leaving], leaving, size - 1
        for i in range(leaving, size):
            active[i] = active[i + 1]
        active[size], mu[gone] = gone, 0.0


@compiled
def _mix(
    table: Floats, softness: Floats, logs: tuple[Floats, Floats, Floats], cost: Floats, lam: Floats, gap: float,
    w: Floats, spent: Floats, direction: int,
) -> float:  # fmt: skip
    """Solve one table. Write its prices and its mixture's influence, and return the value."""
    arms, levels, _ = table.shape
    room = table.size + 3
    misfits, gram, factor = np.zeros((room, table.size)), np.zeros((room, room)), np.zeros((room, room))
    costs, mu, active, work = np.zeros(room), np.zeros(room), np.arange(room), np.zeros((2, room))
    outcomes, influences = np.zeros((room, 3)), np.zeros((room, 4, arms))
    a, pi, g, h = np.zeros((arms, levels)), np.zeros(arms), np.zeros(levels), np.zeros(arms)
    prices, target, slack = w.reshape(-1), table.reshape(-1), softness.reshape(-1)
    for cell in range(table.size):
        pi[cell // (2 * levels)] += target[cell]
    size, level, value, thorough = 0, math.inf, 0.0, False
    for _ in range(_SWEEPS):
        added, fixed = False, len(_STARTS) if thorough else len(_CORNERS)
        for start in range(fixed + min(size, len(_STARTS))):
            new, b = active[size], outcomes[active[size]]
            origin = _STARTS[start] if start < fixed else outcomes[active[(start - fixed) % size]]
            b[0], b[1] = origin[0], origin[1]
            if direction * (b[1] - b[0]) < 0:
                continue
            found = _descend(b, a, pi, w, logs, cost, lam, g, h, direction)
            if found > level - gap or size == room - 1:
                continue
            _influence(b, a, pi, logs, influences[new])
            for z in range(arms):
                influences[new, 3, z] = pi[z] * a[z, 1] * _among_treated(cost, b)
            costs[new] = found
            for cell in range(table.size):
                z, x = cell // (2 * levels), cell // 2 % levels
                mass = pi[z] * a[z, x] * (b[x] if cell % 2 else 1 - b[x])
                costs[new] += prices[cell] * mass
                misfits[new, cell] = mass - target[cell]
            for i in range(size + 1):
                # The constant keeps the matrix definite, and changes nothing for a mixture.
                product = 1.0
                for cell in range(table.size):
                    product += misfits[new, cell] * misfits[active[i], cell] * slack[cell]
                gram[new, active[i]] = gram[active[i], new] = product
            mu[new] = 0.0 if size else 1.0
            size, added = _reweigh(gram, costs, mu, active, size + 1, factor, work), True
            level = value = 0.0
            for i in range(size):
                level += mu[active[i]] * costs[active[i]]
            value = level
            for cell in range(table.size):
                misfit = 0.0
                for i in range(size):
                    misfit += mu[active[i]] * misfits[active[i], cell]
                prices[cell] = -misfit * slack[cell]
                level -= prices[cell] * (target[cell] + misfit)
                value -= prices[cell] * misfit / 2
        if thorough and not added:
            break
        thorough = not added
    for i in range(size):
        for part in range(4):
            for z in range(arms):
                spent[part, z] += mu[active[i]] * influences[active[i], part, z]
    return value


def propose(
    tables: Floats,
    softness: Floats,
    logs: tuple[Floats, Floats, Floats],
    cost: Floats,
    multipliers: Floats,
    gap: float,
    direction: int = 0,
) -> tuple[Floats, Floats, Floats]:
    """Return each table's prices, its best mixture's influence with axes (table, part, z), and its value.

    After the three parts of the influence comes a fourth: the part of c that falls on the treated.

    Args:
        tables: T, with axes (table, z, x, y). An exchangeable instrument has π = Σ T, whatever that sums to.
        softness: 1/D, with the same axes. A cell where it is zero gets no price.
        logs: The logarithms of the P(z), P(x|z) and P(y|z,x) from which influence is measured.
        cost: See `Pricing`.
        multipliers: λ for the three parts. The first is infinite for an exchangeable instrument.
        gap: A state joins the mixture if it would gain this much.
        direction: See `Pricing`.
    """
    prices, spent = np.zeros(tables.shape), np.zeros((len(tables), 4, tables.shape[1]))
    values = [
        _mix(
            tables[i],
            softness[i],
            (logs[0][i], logs[1][i], logs[2][i]),
            cost,
            multipliers,
            gap,
            prices[i],
            spent[i],
            direction,
        )
        for i in range(len(tables))
    ]
    return prices, spent, np.array(values)
