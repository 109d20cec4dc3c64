"""The inner program: each of its feasible points is a model within the limits.

All the states are explicit. A leak has a mediator with two states, touched and not.
"""

import math
from dataclasses import replace

import numpy as np

from ivbits.core.arrays import Floats
from ivbits.core.contrast import Contrast
from ivbits.optimize.affine import ONE, Affine, constant
from ivbits.optimize.program import Builder
from ivbits.tables.entropy.blocks.observed import Observed
from ivbits.tables.entropy.blocks.states import States, by_arm_first
from ivbits.tables.model.assumptions import ModelClass
from ivbits.tables.model.evidence import Evidence
from ivbits.tables.model.mixture import Mixture

_MARGIN = 3e-9  # Keeps a solver's tolerance from carrying a point past a limit.


class Inner:
    """Composes the blocks for models with a given number of states."""

    def __init__(self, evidence: Evidence, allowed: ModelClass, states: int) -> None:
        self.builder = builder = Builder()
        # A witness has the middle one of a range of rates.
        self.observed = observed = Observed(builder, replace(evidence, drawn=None), allowed.assignment)
        strata, arms, treatments, _ = observed.cells.shape
        self._weight = builder.variables((strata, states))
        weights = builder.name(self._weight.sum(0))
        self._uptake = uptake = builder.variables((strata, states, arms, treatments))
        observed.weigh(uptake, self._weight)
        builder.nonnegative(allowed.no_defiers.rises(uptake))
        if allowed.entropy.weights:
            builder.zero(weights - allowed.entropy.weights)
        self.entropy = builder.entropy(weights, most=1.0).sum()
        if allowed.entropy.bits < math.inf:
            builder.nonnegative(max(allowed.entropy.bits - _MARGIN, 0.0) - self.entropy)

        self._chance: Affine | None = None
        self.touched = constant(0.0)
        if allowed.leak:
            self._chance = builder.variables((strata, states, arms))
            touched = builder.name(builder.product(uptake, self._chance[..., None]))
            self._parts = [
                States(builder, observed, observed.pooled(by_arm_first(part.sum(3))), part)
                for part in (builder.name(uptake - touched), touched)
            ]
            self.touched = self._parts[1].weight.sum()
            builder.nonnegative(max(allowed.leak.touched - _MARGIN, 0.0) - self.touched)
        else:
            self._parts = [States(builder, observed, self._weight, uptake)]
        for part in self._parts:
            builder.nonnegative(allowed.response.rises(part.response))
        builder.zero(sum((part.cells for part in self._parts), -observed.cells))

    def value(self, contrast: Contrast) -> Affine:
        """Return the contrast as an expression."""
        terms = [
            (part.counterfactual(level, contrast.among) * contrast.scores[level]).sum()
            for level in contrast.treatments
            for part in self._parts
        ]
        return sum(terms, constant(0.0))

    def point(self, model: Mixture) -> Floats:
        """Return the point that stands for a model."""
        point = np.zeros(self.builder.size)
        point[self._weight.index[..., 0]], point[self._uptake.index[..., 0]] = model.weight, model.uptake
        for part, response in zip(self._parts, (model.response, model.leaked), strict=False):
            part.place(point, response)
        if self._chance is not None:
            point[self._chance.index[..., 0]] = model.touched
        if not self.observed.cells.is_constant:
            point[self.observed.cells.index[..., 0]] = model.cells()
        point[ONE] = 1.0
        self.builder.complete(point)
        return point

    def model(self, point: Floats) -> Mixture:
        """Return the model that a point stands for."""
        weight, uptake = self._weight.at(point), self._uptake.at(point)
        touched = np.zeros(uptake.shape[:3]) if self._chance is None else self._chance.at(point)
        return Mixture(
            weight, uptake, self._parts[0].response.at(point), touched, self._parts[-1].response.at(point)
        )
