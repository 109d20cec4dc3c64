"""A primal-dual interior-point method for the master program, with Mehrotra's corrector.

The strata share only a few rows, so a step takes time in proportion to their number. It only proposes prices and
models: nothing that it returns is trusted.
"""

from typing import NamedTuple

import numpy as np

from ivbits.core.arrays import Floats
from ivbits.tables.influence.blocks import Curvature, Knots, Shared, States, Totals

_TO_BOUNDARY = 0.9
_CENTRE = 0.7  # The gap to settle at, as a share of the tolerance.
_RIDGE = 1e-13  # Keeps the system regular where rows repeat one another.


class Blocks(NamedTuple):
    states: States
    knots: Knots
    shared: Shared


class Step(NamedTuple):
    """The changes in the prices, and in each block's variables and their duals."""

    prices: Totals
    primal: list[Floats]
    dual: list[Floats]


class InteriorPoint:
    """Minimises the first shared row, with the cells totalling zero and the other shared rows `limits`.

    Attributes:
        prices: The first row's is always 1.
        steps: How many Newton steps the last solution took.
    """

    def __init__(self, blocks: Blocks, limits: Floats, shares: Floats, emphasis: Floats, gap: float) -> None:
        """`emphasis` weighs each stratum's barriers, and averages one over the `shares`."""
        self._limits, self._shares, self.steps = limits, shares, 0
        self._emphasis = [emphasis[:, None, None], emphasis[:, None, None], np.ones(1)]
        self.prices = Totals(np.zeros((len(shares), blocks.knots.places.size)), np.ones(len(limits) + 1))
        self.restart(blocks, gap)

    def restart(self, blocks: Blocks, gap: float) -> None:
        """Take new blocks, and raise their duals until the gap is at least this."""
        self.blocks = blocks
        for block, product in zip(blocks, self._products(gap), strict=True):
            block.dual = np.maximum(block.dual, product / block.primal)

    def solve(self, tolerance: float, misfit: float, most_steps: int) -> float:
        """Return a cost within `tolerance` of the least, at a point where no row is off by more than `misfit`."""
        self.steps, cost = 0, np.inf
        while self.steps < most_steps:
            self.steps += 1
            curvature = self._linearise()
            now = self._totals([block.primal for block in self.blocks])
            error, cost = Totals(now.cells, now.rows[1:] - self._limits), float(now.rows[0])
            gap = self._gap([block.primal * block.dual for block in self.blocks])
            unmet = self._shares @ np.abs(error.cells * self.prices.cells).sum(axis=1)
            unmet += np.abs(error.rows * self.prices.rows[1:]).sum()
            needed = tolerance * max(1.0, abs(cost))
            close = (
                gap + unmet <= needed and max(np.abs(error.cells).max(), error.rows.max(initial=0)) <= misfit
            )
            if close and sum(block.shortfall(self.prices) for block in self.blocks) <= 2 * needed:
                break
            try:
                if gap <= needed:
                    step = self._newton(curvature, error, self._products(_CENTRE * needed))
                else:
                    # The rows are curved, so the barrier must not vanish before they are met.
                    step = self._corrected(curvature, error, gap, max(min(unmet / 10, gap), _CENTRE * needed))
            except np.linalg.LinAlgError:
                break
            if not all(np.isfinite(part).all() for part in (*step.prices, *step.primal)):
                break
            self._take(step)
        return cost

    def _linearise(self) -> Curvature:
        (strata, cells), rows = self.prices.cells.shape, len(self.prices.rows)
        curvature = Curvature(*map(np.zeros, ((strata, cells, cells), (strata, cells, rows), (rows, rows))))
        for block in self.blocks:
            block.linearise(self.prices.rows, curvature)
        curvature.cells[:, np.arange(cells), np.arange(cells)] *= 1 + _RIDGE
        curvature.rows[np.diag_indices(rows)] *= 1 + _RIDGE
        return curvature

    def _corrected(self, curvature: Curvature, error: Totals, gap: float, least: float) -> Step:
        """Try for a gap of zero, and aim as low as that trial suggests."""
        trial = self._newton(curvature, error, self._products(0.0))
        moves = list(zip(self.blocks, trial.primal, trial.dual, strict=True))
        length = float(
            min(min(_reach(block.primal, one), _reach(block.dual, other)) for block, one, other in moves)
        )
        left = self._gap(
            [(block.primal + length * one) * (block.dual + length * other) for block, one, other in moves]
        )
        products = self._products(max(gap * (left / gap) ** 3, least))
        targets = [
            product - length * one * other for product, (_, one, other) in zip(products, moves, strict=True)
        ]
        return self._newton(curvature, error, targets)

    def _newton(self, curvature: Curvature, error: Totals, targets: list[Floats]) -> Step:
        """Aim each product of a variable and its dual at its target."""
        blocks, mixed = self.blocks, curvature.mixed[..., 1:]
        pulls = [target / block.primal for block, target in zip(blocks, targets, strict=True)]
        free = [block.step(pull, self.prices) for block, pull in zip(blocks, pulls, strict=True)]
        drift = self._totals(free)
        solved = np.linalg.solve(curvature.cells, np.dstack([mixed, error.cells + drift.cells]))
        folded = np.einsum("v,vgh->gh", self._shares, mixed.swapaxes(1, 2) @ solved)
        rows = np.linalg.solve(
            curvature.rows[1:, 1:] - folded[:, :-1], error.rows + drift.rows[1:] - folded[:, -1]
        )
        change = Totals(solved[..., -1] - solved[..., :-1] @ rows, np.concatenate([[0.0], rows]))
        primal = [move + block.step(0 * move, change) for block, move in zip(blocks, free, strict=True)]
        dual = [
            pull - block.dual * (1 + move / block.primal)
            for block, pull, move in zip(blocks, pulls, primal, strict=True)
        ]
        return Step(change, primal, dual)

    def _take(self, step: Step) -> None:
        """Go as far as each stratum can. One length for all would be set by the worst of thousands of variables."""
        states, knots, shared = self.blocks
        forward = _reach(shared.primal, step.primal[2], _TO_BOUNDARY)
        own = np.minimum(forward, _reach(states.primal, step.primal[0], _TO_BOUNDARY, (1, 2)))
        # Of the knots, only the last two hold a step back: they keep the prices within the cap.
        held = zip(
            (states.dual, knots.dual[..., -2:], shared.dual),
            (step.dual[0], step.dual[1][..., -2:], step.dual[2]),
            strict=True,
        )
        back = min(_reach(now, move, _TO_BOUNDARY).item() for now, move in held)
        for block, length, primal, dual in zip(
            self.blocks, (own, own, forward), step.primal, step.dual, strict=True
        ):
            block.advance(length * primal, back * dual)
        self.prices = Totals(
            *(now + back * change for now, change in zip(self.prices, step.prices, strict=True))
        )

    def _products(self, gap: float) -> list[Floats]:
        states, knots, shared = self.blocks
        count = states.primal[0].size + knots.primal[0].size + shared.primal.size
        return [gap / count * emphasis for emphasis in self._emphasis]

    def _gap(self, products: list[Floats]) -> float:
        return float(
            self._shares @ (products[0].sum(axis=(1, 2)) + products[1].sum(axis=(1, 2))) + products[2].sum()
        )

    def _totals(self, amounts: list[Floats]) -> Totals:
        states, knots, shared = (block.totals(part) for block, part in zip(self.blocks, amounts, strict=True))
        return Totals(states.cells + knots.cells, states.rows + knots.rows + shared.rows)


def _reach(now: Floats, move: Floats, share: float = 1.0, axes: tuple[int, ...] | None = None) -> Floats:
    """Return how much of a move can be made, if no variable may lose more than a `share` of itself."""
    return np.asarray(-share / (move / now).min(axis=axes, keepdims=axes is not None, initial=-share))
