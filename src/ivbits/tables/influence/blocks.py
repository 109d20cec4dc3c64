"""The three kinds of variable in the master program, each with its part of a Newton step.

Every variable is positive, and has a dual. A stratum's variables are in units of its own size. A block's `terms`
hold its coefficients in a stratum's cells, in the cost, and in the rows that the strata share.
"""

from typing import NamedTuple, Protocol

import numpy as np

from ivbits.core.arrays import Floats, Indices

_KEPT = 0.1  # No step leaves less of a variable than this share.
_FLAT = 1e-3  # Below this price, the entropies' curvature does not matter to a step.


class Totals(NamedTuple):
    """A vector over the cells, with axes (v, cell), and over the cost and the shared rows."""

    cells: Floats
    rows: Floats


class Curvature(NamedTuple):
    """A·K·Aᵀ, where K is the inverse of the Hessian. Axes (v, cell, cell), (v, cell, row) and (row, row)."""

    cells: Floats
    mixed: Floats
    rows: Floats


class Block(Protocol):
    primal: Floats
    dual: Floats

    def linearise(self, multipliers: Floats, curvature: Curvature) -> None:
        """Prepare a Newton step at the present point, and add this block's part to `curvature`."""

    def totals(self, amounts: Floats) -> Totals:
        """Return A·amounts."""

    def step(self, pull: Floats, prices: Totals) -> Floats:
        """Return K·(pull - Aᵀ·prices)."""

    def advance(self, primal: Floats, dual: Floats) -> None:
        self.primal, self.dual = self.primal + primal, self.dual + dual

    def shortfall(self, prices: Totals) -> float:
        """Return about how much this block could still gain at these prices."""


class Shared(Block):
    """Variables that belong to no stratum, with `terms` along axes (row, variable)."""

    def __init__(self, terms: Floats, primal: Floats) -> None:
        self.terms, self.primal, self.dual = terms, primal, 0 * primal

    def linearise(self, multipliers: Floats, curvature: Curvature) -> None:
        curvature.rows[:] += (self.terms * (self.primal / self.dual)) @ self.terms.T

    def totals(self, amounts: Floats) -> Totals:
        return Totals(np.zeros(1), self.terms @ amounts)

    def step(self, pull: Floats, prices: Totals) -> Floats:
        return self.primal / self.dual * (pull - prices.rows @ self.terms)

    def shortfall(self, prices: Totals) -> float:
        return -float((prices.rows @ self.terms).min(initial=0.0))


class Knots(Block):
    """The weights, with axes (v, unit, knot), that make each unit of the table a mixture of its knots.

    A unit is one cell, or a few that move together, and `places` has their positions. `terms` has axes
    (v, unit, the unit's cell or a row, knot).
    """

    def __init__(self, terms: Floats, primal: Floats, shares: Floats, places: Indices) -> None:
        self.terms, self.primal, self.dual, self._shares = terms, primal, 0 * primal, shares
        self.places, self._own = places, places.shape[1]

    def linearise(self, multipliers: Floats, curvature: Curvature) -> None:
        self._ease = self.primal / self.dual
        self._blend = self._ease / self._ease.sum(axis=2, keepdims=True)
        self._centred = self.terms - self.terms @ self._blend[..., None]
        gram = (self._centred * self._ease[:, :, None]) @ self._centred.swapaxes(2, 3)
        places, own = self.places, self._own
        curvature.cells[:, places[:, :, None], places[:, None]] += gram[:, :, :own, :own]
        curvature.mixed[:, places] += gram[:, :, :own, own:]
        curvature.rows[:] += np.einsum("v,vcgh->gh", self._shares, gram[:, :, own:, own:])

    def totals(self, amounts: Floats) -> Totals:
        sums = (self.terms @ amounts[..., None])[..., 0]
        cells = np.empty((len(sums), self.places.size))
        cells[:, self.places] = sums[:, :, : self._own]
        return Totals(cells, self._shares @ sums[:, :, self._own :].sum(axis=1))

    def _priced(self, terms: Floats, prices: Totals) -> Floats:
        cells = np.einsum("vco,vcok->vck", prices.cells[:, self.places], terms[:, :, : self._own])
        return np.asarray(cells + prices.rows @ terms[:, :, self._own :])

    def step(self, pull: Floats, prices: Totals) -> Floats:
        force = pull - self._priced(self._centred, prices)
        return np.asarray(self._ease * (force - (force * self._blend).sum(axis=2, keepdims=True)))

    def shortfall(self, prices: Totals) -> float:
        costs = self._priced(self.terms, prices)
        return float(self._shares @ ((costs * self.primal).sum(axis=2) - costs.min(axis=2)).sum(axis=1))

    def advance(self, primal: Floats, dual: Floats) -> None:
        """Take any step. The weights are cut short of zero, and a cell's duals may all be raised alike."""
        weights, duals = np.maximum(self.primal + primal, _KEPT * self.primal), self.dual + dual
        self.primal = weights / weights.sum(axis=2, keepdims=True)
        self.dual = duals + (_KEPT * self.dual - duals).max(axis=2, keepdims=True, initial=0.0)


class States(Block):
    """The masses f, with axes (v, group, option, state), of a pool's states.

    With `weights`, which are the groups' shares, f has the same sum in each group: the state's weight. Without, it
    is a joint mass. The rows are convex in f, through the entropies of the group and of the option, whose
    coefficients are `entropies`, with axes (row, 2). `rises`, with axes (rise, group, option), are further sums of f
    that must stay positive. They follow f in `primal`, which has axes (v, group·option + rise, state).
    """

    def __init__(
        self,
        cells: Floats,
        linear: Floats,
        entropies: Floats,
        weights: Floats | None,
        rises: Floats,
        shares: Floats,
        masses: Floats,
    ) -> None:
        strata, groups, options, states = self._shape = masses.shape
        self._free, self._rises, self._shares = weights is None, rises, shares
        self._weights = np.ones((1, 1, 1, 1)) if weights is None else weights
        own = cells.shape[3]
        self._linear, self._entropies, self._cells = linear, entropies, options * own
        # Axes (v, group, the group's cell or a row, option, state).
        self.terms = np.zeros((strata, groups, self._cells + len(entropies), options, states))
        cells = np.broadcast_to(cells, (strata, groups, options, own, states))
        for option in range(options):
            self.terms[:, :, option * own : (option + 1) * own, option] = cells[:, :, option]
        self.primal = self._with_rises(masses)
        self.dual = np.zeros(self.primal.shape)

    def masses(self, amounts: Floats) -> Floats:
        """Return the part of `primal`, or of an array like it, that stands for f."""
        return amounts[:, : self._shape[1] * self._shape[2]].reshape(self._shape)

    def linearise(self, multipliers: Floats, curvature: Curvature) -> None:
        """K is block diagonal over the groups, plus a matrix of rank one for each state."""
        f, gaps = self.masses(self.primal), self.masses(self.primal * self.dual)
        in_group = f.sum(axis=2, keepdims=True)
        logs = self._entropies[:, 1, None, None] * (self._weights * np.log(f / in_group))[:, :, None]
        if self._free:
            whole = in_group.sum(axis=1, keepdims=True)
            logs += self._entropies[:, 0, None, None] * np.log(in_group / whole)[:, :, None]
        np.add(self._linear, logs, out=self.terms[:, :, self._cells :])

        for_group, for_option = np.maximum(multipliers @ self._entropies, 0)
        self._curved = for_group + for_option > _FLAT
        softness = f / (for_option * self._weights * f + gaps)
        self._ease = f * softness
        total = self._ease.sum(axis=2, keepdims=True)
        self._blend = self._ease / total
        stiffness = (gaps * softness).sum(axis=2, keepdims=True) / (in_group * total)
        mean = np.einsum("vzrxj,vzxj->vzrj", self.terms, self._blend)
        centred = (self.terms - mean[:, :, :, None]).reshape(*mean.shape[:3], -1)
        gram = (centred * self._ease.reshape(*mean.shape[:2], 1, -1)) @ centred.swapaxes(2, 3)
        if self._free:
            self._along = 1 / (stiffness + for_group / in_group)
            self._whole = for_group / (in_group * stiffness * self._along).sum(axis=1)
            gram += (mean * self._along) @ mean.swapaxes(2, 3)
            mean = mean * self._along
        else:
            self._whole = 1 / stiffness.sum(axis=1)
        self._add_groups(gram, curvature)
        pooled = self._pool(mean)
        self._add((pooled * self._whole) @ pooled.swapaxes(1, 2), curvature)
        if len(self._rises):
            self._hold_rises(curvature)

    def totals(self, amounts: Floats) -> Totals:
        strata, count, rows = self.terms.shape[:3]
        flat = self.masses(amounts).reshape(strata, count, -1, 1)
        sums = self._pool(self.terms.reshape(strata, count, rows, -1) @ flat)[..., 0]
        return Totals(sums[:, : count * self._cells], self._shares @ sums[:, count * self._cells :])

    def by_state(self) -> Floats:
        """Return `totals` for each state apart, with axes (v, cell or row, state)."""
        return self._pool(np.einsum("vzrxj,vzxj->vzrj", self.terms, self.masses(self.primal)))

    def advance(self, primal: Floats, dual: Floats) -> None:
        super().advance(self._bent(primal) - self.primal if self._curved else primal, dual)
        if not self._free:
            # Rounding would slowly give a state a different weight in each group.
            f = self.masses(self.primal)
            weights = f.sum(axis=2, keepdims=True)
            f *= weights.mean(axis=1, keepdims=True) / weights

    def _bent(self, move: Floats) -> Floats:
        """Return where a move ends if, as a state's weight falls, its shares change by the first order and no more.

        A straight move would magnify that change, and land where the entropies are far from their tangents.
        """
        f, change = self.masses(self.primal), self.masses(move)
        axes = (1, 2) if self._free else 2
        growth = change.sum(axis=axes, keepdims=True) / f.sum(axis=axes, keepdims=True)
        bent = f * np.maximum(1 + (change / f - growth) / np.maximum(1 + growth, 1), _KEPT)
        bent *= (f + change).sum(axis=axes, keepdims=True) / bent.sum(axis=axes, keepdims=True)
        bent, straight = self._with_rises(bent), self.primal + move
        rising = (bent > straight / 2)[:, f[0, :, :, 0].size :].all(axis=1, keepdims=True)
        return np.where(rising, bent, straight)

    def shortfall(self, prices: Totals) -> float:
        held = self.dual[:, self._shape[1] * self._shape[2] :]
        costs = self._priced(prices) - np.einsum("pzx,vpj->vzxj", self._rises, held)
        f = self.masses(self.primal)
        for_group, for_option = np.maximum(prices.rows @ self._entropies, 1e-12)
        by_group = _soft_least(costs, f, for_option * np.maximum(self._weights, 1e-12), axis=2)
        by_state = (
            _soft_least(by_group, f.sum(axis=2, keepdims=True), for_group, axis=1)
            if self._free
            else by_group.sum(axis=1)
        )
        by_state = by_state.reshape(len(f), -1)
        return -float(self._shares @ by_state.min(axis=1, initial=0.0))

    def _priced(self, prices: Totals) -> Floats:
        """Return Aᵀ·prices."""
        strata, count, rows = self.terms.shape[:3]
        local = np.empty((strata, count, 1, rows))
        local[..., : self._cells] = prices.cells.reshape(strata, count, 1, -1)
        local[..., self._cells :] = prices.rows
        return (local @ self.terms.reshape(strata, count, rows, -1)).reshape(self._shape)

    def step(self, pull: Floats, prices: Totals) -> Floats:
        move = self._solve(self.masses(pull) - self._priced(prices))
        if not len(self._rises):
            return move.reshape(pull.shape)
        tail = slice(-len(self._rises), None)
        short = (self.primal / self.dual * pull - self._with_rises(move))[:, tail]
        push = (self._rise_inverse @ short.swapaxes(1, 2)[..., None])[..., 0]
        return self._with_rises(move + np.einsum("pvzxj,vjp->vzxj", self._rise_moves, push))

    def _solve(self, force: Floats) -> Floats:
        """Apply K, leaving the rises aside. Axes (…, v, group, option, state)."""
        mean = (force * self._blend).sum(axis=-2, keepdims=True)
        if self._free:
            group = self._along * (
                mean + self._whole[:, None] * (self._along * mean).sum(axis=-3, keepdims=True)
            )
        else:
            group = self._whole[:, None] * mean.sum(axis=-3, keepdims=True)
        return np.asarray(self._ease * (force - mean) + self._blend * group)

    def _hold_rises(self, curvature: Curvature) -> None:
        """Add the rises' barriers to the Hessian, by Woodbury's identity."""
        count = len(self._rises)
        self._rise_moves = moves = self._solve(self._rises[:, None, :, :, None])
        flat = moves.transpose(1, 4, 2, 3, 0)  # (v, state, group, option, rise)
        inner = self._rises.reshape(count, -1) @ flat.reshape(*flat.shape[:2], -1, count)
        inner[..., np.arange(count), np.arange(count)] += (self.primal / self.dual)[:, -count:].swapaxes(1, 2)
        self._rise_inverse = np.linalg.inv(inner)
        rows = self._pool((self.terms.transpose(0, 4, 1, 2, 3) @ flat).transpose(0, 2, 3, 1, 4))
        solved = (rows.swapaxes(1, 2) @ self._rise_inverse).swapaxes(1, 2)
        shape = (*rows.shape[:2], -1)
        self._add(-solved.reshape(shape) @ rows.reshape(shape).swapaxes(1, 2), curvature)

    def _with_rises(self, masses: Floats) -> Floats:
        flat = masses.reshape(len(masses), -1, masses.shape[-1])
        return np.concatenate([flat, self._rises.reshape(-1, flat.shape[1]) @ flat], axis=1)

    def _pool(self, by_group: Floats) -> Floats:
        """Turn axes (v, group, the group's cell or a row, …) into (v, cell or row, …)."""
        cells = by_group[:, :, : self._cells].reshape(len(by_group), -1, *by_group.shape[3:])
        return np.concatenate([cells, by_group[:, :, self._cells :].sum(axis=1)], axis=1)

    def _add(self, gram: Floats, curvature: Curvature) -> None:
        cells = curvature.cells.shape[1]
        curvature.cells[:] += gram[:, :cells, :cells]
        curvature.mixed[:] += gram[:, :cells, cells:]
        curvature.rows[:] += np.einsum("v,vgh->gh", self._shares, gram[:, cells:, cells:])

    def _add_groups(self, gram: Floats, curvature: Curvature) -> None:
        strata, count, cells = *gram.shape[:2], self._cells
        group = np.arange(count)
        blocks = curvature.cells.reshape(strata, count, cells, count, cells)
        blocks[:, group, :, group] += gram[:, :, :cells, :cells].swapaxes(0, 1)
        curvature.mixed[:] += gram[:, :, :cells, cells:].reshape(curvature.mixed.shape)
        curvature.rows[:] += np.einsum("v,vzgh->gh", self._shares, gram[:, :, cells:, cells:])


def _soft_least(costs: Floats, masses: Floats, heat: Floats, axis: int) -> Floats:
    """Return the least of Σ p·costs + heat·KL(p ‖ masses, scaled to sum to one), keeping the axis."""
    least = costs.min(axis=axis, keepdims=True)
    odds = masses * np.exp(np.maximum((least - costs) / heat, -100.0))
    return np.asarray(
        least - heat * np.log(odds.sum(axis=axis, keepdims=True) / masses.sum(axis=axis, keepdims=True))
    )
