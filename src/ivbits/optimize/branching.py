"""Where to split a box. The choice affects only how fast a bound rises."""

from typing import NamedTuple

import numpy as np

from ivbits.core.arrays import Floats, Indices
from ivbits.optimize.program import Program, least_entropy
from ivbits.optimize.relaxation import Relaxation, Relaxed

_NARROWEST = 1e-9
_TOWARD_MIDDLE, _LEAST_SIDE = (
    0.3,
    0.22,
)  # Where a range is split: from the relaxed point, and from either end.
_ENTROPY_WEIGHT, _LEAST_WEIGHT = 7, 0.05  # On a term's error, beside its duals.
_BETTER_HALF = 0.1  # Its part in what a split gained. The worse half is what holds the bound down.
_PRIOR, _HOPE = 3.0, 2.0  # A variable starts as if tried so often, at so many times the usual gain.


class Choice(NamedTuple):
    """For each box, the variable to split (-1 for none), the blame that it bore, and the relaxed point's error."""

    variable: Indices
    blame: Floats
    error: Floats


class Branching:
    """Blames each term's error on a variable, and learns from past splits what each variable's blame is worth."""

    def __init__(self, program: Program, relaxation: Relaxation) -> None:
        self._program, self._relaxation = program, relaxation
        self._first_width = np.maximum(program.upper - program.lower, _NARROWEST)
        self._gained, self._blamed = np.zeros((2, program.size))

    def learn(self, variables: Indices, blame: Floats, rises: Floats) -> None:
        """Note how far some splits raised the bound. `rises` has axes (split, half)."""
        rises = np.where(np.isfinite(rises), np.maximum(rises, 0.0), np.nan)
        gains = (1 - _BETTER_HALF) * rises.min(axis=1) + _BETTER_HALF * rises.max(axis=1)
        known = ~np.isnan(gains)
        np.add.at(self._gained, variables[known], gains[known])
        np.add.at(self._blamed, variables[known], blame[known])

    def choose(self, boxes: Floats, relaxed: Relaxed) -> Choice:
        program, point = self._program, relaxed.point
        count, size = point.shape
        product, left, right = program.products
        on_products, on_entropies = self._relaxation.term_duals(relaxed.duals)
        errors = np.abs(point[:, product] - point[:, left] * point[:, right])
        blamed, weights = right, on_products
        if program.entropies.size:
            bits, mass, cap = program.entropies
            under_cap = least_entropy(point[:, mass], boxes[:, cap + size])[0]
            by_cap = least_entropy(point[:, mass], point[:, cap])[0] - under_cap
            by_mass = np.maximum(under_cap - point[:, bits], 0)
            errors = np.concatenate([errors, by_mass, np.minimum(by_cap, 1)], axis=1)
            blamed = np.concatenate([right, mass, cap])
            weights = np.concatenate([on_products, *[_ENTROPY_WEIGHT * on_entropies] * 2], axis=1)
        width = boxes[:, :size] + boxes[:, size:]
        # Where the solver gave no point, the widest variable is split.
        terms = np.where(relaxed.solved[:, None], errors * (weights + _LEAST_WEIGHT), width[:, blamed])
        slots = (blamed + size * np.arange(count)[:, None]).ravel()
        blame = np.bincount(slots, np.maximum(terms, 0.0).ravel(), count * size).reshape(count, size)
        # Splitting a variable that is already narrow removes little of the error that it is blamed for.
        blame = blame * np.sqrt(np.where(width > _NARROWEST, width, 0.0) / self._first_width)
        prior = _PRIOR * blame.max(axis=1, keepdims=True) + 1e-30
        hoped = _HOPE * (self._gained.sum() + 1e-30) / (self._blamed.sum() + 1e-30)
        variable = (blame * np.sqrt((self._gained + hoped * prior) / (self._blamed + prior))).argmax(axis=1)
        borne = blame[np.arange(count), variable]
        return Choice(np.where(borne > 0, variable, -1), borne, errors.max(axis=1, initial=0.0))


def split_points(boxes: Floats, relaxed: Relaxed, variable: Indices) -> Floats:
    """Return where to split each box's variable."""
    places = np.arange(len(boxes))
    low, high = -boxes[places, variable], boxes[places, variable + boxes.shape[1] // 2]
    toward = np.where(relaxed.solved, _TOWARD_MIDDLE, 1.0)
    split = (1 - toward) * relaxed.point[places, variable] + toward * (low + high) / 2
    return np.asarray(np.clip(split, low + _LEAST_SIDE * (high - low), high - _LEAST_SIDE * (high - low)))
