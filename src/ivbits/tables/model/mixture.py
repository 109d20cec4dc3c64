"""A fully specified model, and the check that makes it a witness.

The check uses nothing from the search that proposed the model.
"""

from dataclasses import astuple, dataclass, replace
from typing import Self

import numpy as np

from ivbits.core.arrays import Floats, Indices, Mask, normalised
from ivbits.core.contrast import Contrast
from ivbits.core.information import entropy, influence_parts
from ivbits.tables.model.assumptions import Assignment, ModelClass
from ivbits.tables.model.evidence import Evidence

TOLERANCE = 1e-9
_ENTROPY_ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class Mixture:
    """States of the confounder, each with its own treatments and outcomes.

    Attributes:
        weight: P(v, u).
        uptake: P(v, u)·P(x | z, u, v) if the instrument is exchangeable, else P(v, u, z, x). Axes (v, u, z, x).
        response: P(y | x, u, v) for those whom no leak touches. Axes (v, u, x, y).
        touched: The chance that the leak touches someone. Axes (v, u, z).
        leaked: P(y | x, u, v) for those it touches.
    """

    weight: Floats
    uptake: Floats
    response: Floats
    touched: Floats
    leaked: Floats

    @classmethod
    def without_leak(cls, weight: Floats, uptake: Floats, response: Floats) -> Self:
        return cls(weight, uptake, response, np.zeros(uptake.shape[:3]), response)

    @property
    def weights(self) -> Floats:
        """P(u)."""
        return np.asarray(self.weight.sum(axis=0))

    @property
    def entropy(self) -> float:
        return entropy(self.weights / self.weights.sum())

    def arrays(self) -> tuple[Floats, ...]:
        return self.weight, self.uptake, self.response, self.touched, self.leaked

    def select(self, states: Indices | Mask) -> Self:
        return type(self)(*(array[:, states] for array in self.arrays()))

    def scaled(self, factor: float) -> Self:
        return replace(self, weight=factor * self.weight, uptake=factor * self.uptake)

    def joined(self, other: Self) -> Self:
        return type(self)(
            *(np.concatenate(pair, axis=1) for pair in zip(self.arrays(), other.arrays(), strict=True))
        )

    def tidied(self, assignment: Assignment) -> Self:
        """Drop weightless states, put the heaviest first, and make every distribution sum to one."""
        order = np.argsort(-self.weights, kind="stable")
        kept = self.select(order[self.weights[order] > 1e-13])
        weight = kept.weight / kept.weight.sum()
        uptake = np.where(assignment.merge_arms(kept.uptake.sum(3), 2)[..., None] > 0, kept.uptake, 1.0)
        shares = uptake / assignment.merge_arms(uptake.sum(3), 2)[..., None]
        response, leaked = (normalised(np.maximum(array, 0), 3) for array in (kept.response, kept.leaked))
        return replace(
            kept, weight=weight, uptake=shares * weight[..., None, None], response=response, leaked=leaked
        )

    def cells(self) -> Floats:
        """Return the table that the model produces. Axes (v, z, x, y)."""
        return np.asarray(np.einsum("vuzx,vuzxy->vzxy", self.uptake, self._responses()))

    def value(self, contrast: Contrast, evidence: Evidence, assignment: Assignment) -> float:
        """Return the contrast's value in this model."""
        people = self._people(evidence, assignment)
        group = people.sum(axis=3) if contrast.among is None else people[..., contrast.among]
        return float(np.einsum("vuz,vuzxy,xy->", group, self._responses(), contrast.scores))

    def touched_share(self, evidence: Evidence, assignment: Assignment) -> float:
        return float((self._people(evidence, assignment).sum(axis=3) * self.touched).sum())

    def influence(self, evidence: Evidence, assignment: Assignment) -> tuple[float, float, float]:
        """Return I(U; Z | V), I(U; X | Z, V) and I(U; Y | X, Z, V), in bits."""
        return influence_parts(self._people(evidence, assignment)[..., None] * self._responses())

    def misfit(self, evidence: Evidence, allowed: ModelClass) -> float:
        """Return the most by which the model misses a cell, a monotone order, or a given marginal."""
        assignment, marginal = allowed.assignment, allowed.entropy.weights
        cells, table = self.cells(), assignment.table(evidence.joint)
        if evidence.lost is not None:
            misses = [evidence.lost.misses(cells, table)]
        else:
            error = cells - table
            misses = [error] if evidence.linked else [error.sum(axis=2), error.sum(axis=3)]
        errors = [miss[assignment.known_arms(evidence.joint)] for miss in misses]
        errors.append(cells * (1 - evidence.fillable))
        for response in (self.response, self.leaked):
            rises = allowed.rises(self.uptake, response * self.weight[..., None, None])
            errors += [np.minimum(rise, 0) for rise in rises]
        if marginal:
            errors.append(np.pad(self.weights, (0, len(marginal) - len(self.weights))) - marginal)
        return float(np.max([np.abs(error).max(initial=0.0) for error in errors]))

    def meets(self, evidence: Evidence, allowed: ModelClass) -> bool:
        """Say whether a tidied model reproduces the table and keeps within the limits."""
        if allowed.influence:
            parts = self.influence(evidence, allowed.assignment)
            if np.any(np.subtract((*parts, sum(parts)), astuple(allowed.influence)) > _ENTROPY_ROUNDING):
                return False
        return (
            len(self.weights) <= allowed.entropy.most_states
            and self.misfit(evidence, allowed) <= TOLERANCE
            and self.entropy <= allowed.entropy.bits + _ENTROPY_ROUNDING
            and self.weights[0] >= allowed.entropy.share
            and self.touched_share(evidence, allowed.assignment) <= allowed.leak.touched
        )

    def _people(self, evidence: Evidence, assignment: Assignment) -> Floats:
        """Return P(v, u, z, x)."""
        return self.uptake * assignment.arm_weights(evidence.joint)[:, None, :, None]

    def _responses(self) -> Floats:
        """Return P(y | x, z, u, v), with axes (v, u, z, x, y)."""
        shift = (self.leaked - self.response)[:, :, None]
        return self.response[:, :, None] + self.touched[..., None, None] * shift
