"""A primal-dual interior-point method for the master program. Nothing that it returns is trusted.

A *vector* has axes (v, entry): each stratum's own cells, and then the cost and the few rows that the strata share.
The program is to minimise the cost, with every other entry totalling zero. A step eliminates each state and then each
stratum's cells, so its time grows in proportion to their numbers, which that of a general solver's does not.
"""

import contextlib

import numpy as np

from ivbits.core.arrays import Floats, Mask, Pair

_TO_BOUNDARY = 0.9
_LEAST_SHARE = 0.15  # Of the gap that a step aims to leave.
_CENTRE = 0.5  # The gap to settle at, as a share of the tolerance.
_RIDGE = 1e-13  # Keeps the system regular where rows repeat one another.


class Block:
    """Positive masses f, with axes (v, group, option, state), that sum to one over each group's options.

    Attributes:
        terms: What a unit of each mass adds to its group's own cells, and to the shared entries. Axes
            (v, group, entry, option, state).
        reduced: The reduced cost of each of the `positives`.
    """

    reduced: Floats

    def __init__(self, terms: Floats, masses: Floats, cells: int, shared: int) -> None:
        self.terms, self.masses = np.ascontiguousarray(terms), masses
        strata, groups, entries = terms.shape[:3]
        self._own, self._cells, self._size = entries - shared, cells, cells + shared
        self._flat = self.terms.reshape(strata, groups, entries, -1)
        own = np.arange(groups * self._own).reshape(groups, -1)
        self._places = np.hstack([own, np.tile(cells + np.arange(shared), (groups, 1))])[:, None]
        rows = np.add.outer(self._size * np.arange(strata), self._places.mT)
        self._pairs = (self._size * rows + self._places).ravel()

    def positives(self, masses: Floats) -> Floats:
        """Return all that must stay positive. Axes (v, any, state)."""
        return masses.reshape(len(masses), -1, masses.shape[3])

    def start_at(self, masses: Floats) -> None:
        """Take these masses, for each state in which they are strictly feasible."""
        least = self.positives(masses).min(axis=1)
        self.masses = np.where(least[:, None, None] > 0, masses, self.masses)

    def totals(self, masses: Floats) -> Floats:
        """Return the vector A·f."""
        return self._pooled(self._flat @ masses.reshape(*masses.shape[:2], -1, 1))[..., 0]

    def force(self, target: float, duals: Floats) -> Floats:
        """Return the pull of a barrier of this height, less the costs at these duals."""
        return target / self.masses - (duals[:, self._places] @ self._flat).reshape(self.masses.shape)

    def move(self, force: Floats) -> Floats:
        """Return K·force."""
        mean = (force * self._blend).sum(axis=-2, keepdims=True)
        move = self._ease * (force - mean)
        # The move's own sum is zero but for rounding, which would build up.
        return np.asarray(move + self._blend * (self._growth(mean) - move.sum(axis=-2, keepdims=True)))

    def linearise(self, multipliers: Floats) -> Floats:
        """Prepare K, the inverse of the Hessian along the moves that keep the sums, and return A·K·Aᵀ."""
        return self._scattered(self._within_groups(self.reduced.reshape(self.masses.shape)))

    def _within_groups(self, stiffness: Floats) -> Floats:
        self._ease = self.masses / stiffness
        self._blend = self._ease / self._ease.sum(axis=2, keepdims=True)
        self._mean = self._averaged(self._blend)
        centred = (self.terms - self._mean[:, :, :, None]) * np.sqrt(self._ease)[:, :, None]
        centred = centred.reshape(self._flat.shape)
        return np.asarray(centred @ centred.mT)

    def _averaged(self, weights: Floats) -> Floats:
        return np.asarray(np.einsum("vgeoj,vgoj->vgej", self.terms, weights))

    def _growth(self, mean: Floats) -> Floats | float:
        return 0.0

    def _scattered(self, grams: Floats) -> Floats:
        return np.asarray(np.bincount(self._pairs, grams.ravel()), float).reshape(-1, self._size, self._size)

    def _pooled(self, by_group: Floats) -> Floats:
        """Turn axes (v, group, entry, column) into a vector for each column."""
        strata, groups, _, columns = by_group.shape
        pooled = np.zeros((strata, self._size, columns))
        pooled[:, : groups * self._own] = by_group[:, :, : self._own].reshape(strata, -1, columns)
        pooled[:, self._cells :] = by_group[:, :, self._own :].sum(axis=1)
        return pooled


class StateBlock(Block):
    """Masses whose sums are free, and which add to the shared entries through their entropies too.

    Args:
        entropies: What the negative entropy of the group, and of the option given it, add. Axes (shared entry, 2).
        weights: Each group's share of its state, if that is fixed. Then f has one sum in all of a state's groups.
        rises: Sums of a state's f that must stay positive. Axes (rise, group·option).
    """

    def __init__(
        self,
        terms: Floats,
        masses: Floats,
        cells: int,
        entropies: Floats,
        weights: Floats | None,
        rises: Floats,
    ) -> None:
        super().__init__(terms, masses, cells, len(entropies))
        self._linear, self._entropies, self._rises = terms[:, :, self._own :].copy(), entropies, rises
        self._free, self._weights = weights is None, 1.0 if weights is None else weights

    def positives(self, masses: Floats) -> Floats:
        flat = super().positives(masses)
        return np.hstack([flat, self._rises @ flat]) if len(self._rises) else flat

    def force(self, target: float, duals: Floats) -> Floats:
        force = super().force(target, duals)
        if len(self._rises):
            pull = target / (self._rises @ super().positives(self.masses))
            force += (self._rises.T @ pull).reshape(force.shape)
        return force

    def move(self, force: Floats) -> Floats:
        move = super().move(force)
        if len(self._rises):
            push = np.einsum("vjnr,vnj->vjr", self._held, super().positives(force))
            move -= np.einsum("vjnr,vjr->vnj", self._held, push).reshape(move.shape)
        return move

    def by_state(self) -> Floats:
        """Return `totals` for each state apart, along a last axis."""
        return self._pooled(self._averaged(self.masses))

    def linearise(self, multipliers: Floats) -> Floats:
        """K is block diagonal over the groups, plus a matrix of rank one for each state, less one for each rise."""
        f, (rises, count) = self.masses, self._rises.shape
        in_group = f.sum(axis=2, keepdims=True)
        logs = self._entropies[:, 1, None, None] * (self._weights * np.log(f / in_group))[:, :, None]
        if self._free:
            shares = in_group / in_group.sum(axis=1, keepdims=True)
            logs += self._entropies[:, 0, None, None] * np.log(shares)[:, :, None]
        np.add(self._linear, logs, out=self.terms[:, :, self._own :])

        for_group, for_option = np.maximum(multipliers @ self._entropies, 1e-9)
        reduced = self.reduced[:, :count].reshape(f.shape)
        grams = self._within_groups(reduced + for_option * self._weights)
        # Groups with fixed shares are the limit in which their entropy is infinitely dear.
        stiffness, give = (reduced * self._blend).sum(axis=2, keepdims=True), self._free / for_group
        along = in_group / (1 + give * stiffness)
        self._alone = give * along
        self._together = along / np.sqrt((stiffness * along).sum(axis=1, keepdims=True))
        if self._free:
            grams += (self._mean * self._alone) @ self._mean.mT
        pooled = self._pooled(self._mean * self._together)
        normal = self._scattered(grams) + pooled @ pooled.mT
        if rises:
            # Their barriers join the Hessian by Woodbury's identity. Axes (v, state, …, rise).
            moves = super().move(self._rises.reshape(rises, 1, *f.shape[1:3], 1)).transpose(1, 4, 2, 3, 0)
            flat = moves.reshape(len(f), -1, count, rises)
            softness = (self.positives(f) / self.reduced)[:, count:].mT[..., None] * np.eye(rises)
            self._held = flat @ np.linalg.inv(np.linalg.cholesky(self._rises @ flat + softness)).mT
            held = np.moveaxis(self.terms, 4, 1) @ self._held.reshape(moves.shape)
            pooled = self._pooled(np.moveaxis(held, 1, 3).reshape(*self._flat.shape[:3], -1))
            normal -= pooled @ pooled.mT
        return np.asarray(normal)

    def _growth(self, mean: Floats) -> Floats:
        shared = (self._together * mean).sum(axis=-3, keepdims=True)
        return np.asarray(self._alone * mean + self._together * shared)


def minimise(
    blocks: list[Block], duals: Floats, shares: Floats, pinned: Mask, gap: float, aims: Pair, most_steps: int
) -> tuple[float, int]:
    """Move the blocks' masses and the vector of `duals` towards the optimum. Return the cost and the steps taken.

    Args:
        shares: The strata's sizes. A stratum's masses are in units of its own.
        pinned: The cells, with axes (v, cell), that need not total zero, and whose dual variables stay as they are.
        gap: The duality gap to start from.
        aims: How far the cost may be from the least, and how far any other entry from zero.
    """
    cells, (tolerance, misfit) = pinned.shape[1], aims
    count = sum(block.positives(block.masses)[0].size for block in blocks)
    for block in blocks:
        block.reduced = gap / count / block.positives(block.masses)
    multipliers, length, cost, steps = duals[0, cells:].copy(), 0.0, np.inf, 0
    with contextlib.suppress(np.linalg.LinAlgError):
        while steps < most_steps:
            steps += 1
            normal = np.sum([block.linearise(multipliers) for block in blocks], axis=0)
            error = np.sum([block.totals(block.masses) for block in blocks], axis=0)
            error[:, :cells] *= ~pinned
            error[:, cells:] = shares @ error[:, cells:]
            cost, error[:, cells] = error[0, cells], 0.0
            unmet, needed = shares @ np.abs(error * duals).sum(axis=1), tolerance * max(1.0, abs(cost))
            # Until a whole step can be taken, the duals are far from feasible.
            if length > 0.98 and gap + unmet <= needed and np.abs(error).max() <= misfit:
                break
            # The rows are curved, so the barrier must not vanish before they are met.
            target = (
                max(gap * max(_LEAST_SHARE, (1 - length) ** 2), min(unmet / 10, gap), _CENTRE * needed)
                / count
            )
            moves = [block.move(block.force(target, duals)) for block in blocks]
            normal[:, :, cells] = error + sum(map(Block.totals, blocks, moves))
            change = _solved(normal, shares, pinned)
            if not np.isfinite(change).all():
                break
            duals += change
            multipliers = np.maximum(duals[0, cells:], multipliers / 2)
            for block, move in zip(blocks, moves, strict=True):
                move += block.move(block.force(0.0, change))
            length, gap = _advance(blocks, moves, target) @ shares
    return cost, steps


def _solved(normal: Floats, shares: Floats, pinned: Mask) -> Floats:
    """Solve the Newton system, whose right side stands in the cost's column, by eliminating each stratum's cells."""
    cells, diagonal = pinned.shape[1], np.einsum("vee->ve", normal)
    diagonal *= 1 + _RIDGE
    diagonal[:, :cells] += 1e100 * pinned
    own, rows = np.linalg.solve(normal[:, :cells, :cells], normal[:, :cells, cells:]), normal[:, cells + 1 :]
    schur = np.einsum("v,vef->ef", shares, rows[:, :, cells:] - rows[:, :, :cells] @ own)
    change = np.zeros(diagonal.shape)
    change[:, cells + 1 :] = shared = np.linalg.solve(schur[:, 1:], schur[:, 0])
    change[:, :cells] = own[..., 0] - own[..., 1:] @ shared
    return change


def _advance(blocks: list[Block], moves: list[Floats], target: float) -> Floats:
    """Go as far as each stratum can, and return its step length and its gap.

    One length for all would be set by the worst of thousands of variables. The reduced costs only scale the next
    step, so each goes as far as it can by itself.
    """
    worst, gap = np.full(len(moves[0]), -_TO_BOUNDARY), 0.0
    for block, move in zip(blocks, moves, strict=True):
        now = block.positives(block.masses)
        growth = block.positives(move) / now
        block.reduced = np.maximum(target / now - block.reduced * growth, (1 - _TO_BOUNDARY) * block.reduced)
        worst = np.minimum(worst, growth.min(axis=(1, 2)))
    length = -_TO_BOUNDARY / worst
    for block, move in zip(blocks, moves, strict=True):
        block.masses = block.masses + length[:, None, None, None] * move
        gap += (block.reduced * block.positives(block.masses)).sum(axis=(1, 2))
    return np.array([length, gap])
