"""All the states that are not explicit, with no limit on their entropy.

For an exchangeable instrument their tables form a polytope: a mass π(ρ) on each response function ρ: X → Y
and, in each arm, flows that send that mass to the treatments. When there are too many response functions,
they are taken on some treatment levels only, and each other level keeps just its marginal condition,
P(Y_x = y) ≥ P(x, y | z). That can only enlarge the set.

Under monotone response only the functions that rise are kept, and they are followed for a confounded instrument too.
"""

import math
from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np

from ivbits.core.arrays import Indices, Mask
from ivbits.optimize.affine import Affine
from ivbits.optimize.program import Builder
from ivbits.tables.entropy.blocks.observed import Observed
from ivbits.tables.model.assumptions import Exchangeable, ModelClass, MonotoneResponse


def response_functions(outcomes: int, levels: int) -> Indices:
    """List every map from `levels` treatments to the outcomes. Axes (ρ, x)."""
    return np.indices((outcomes,) * levels).reshape(levels, outcomes**levels).T


def _rising_functions(response: MonotoneResponse, levels: Sequence[int]) -> Indices:
    """List the maps from these treatments to the outcomes that rise. Axes (ρ, x)."""
    rank = np.argsort(np.argsort([response.treatments.index(level) for level in levels]))
    return np.array(list(combinations_with_replacement(response.outcomes, len(levels))))[:, rank]


def tracked_levels(
    shape: tuple[int, ...], wanted: Sequence[int], most_flows: int, response: MonotoneResponse
) -> list[int]:
    """Choose the treatment levels whose joint response is followed: all, else those wanted, else fewer."""
    arms, treatments, outcomes = shape
    options = [list(range(treatments)), list(wanted), list(wanted[:1])]

    def functions(levels: int) -> int:
        return math.comb(outcomes + levels - 1, levels) if response else int(outcomes**levels)

    return next((some for some in options if arms * treatments * functions(len(some)) <= most_flows), [])


class Remainder:
    """Constrains `cells`, with axes (v, z, x, y), to be the table of some states of total weight P(v, rest)."""

    def __init__(
        self,
        builder: Builder,
        observed: Observed,
        cells: Affine,
        weight: Affine,
        tracked: Sequence[int],
        allowed: ModelClass,
    ) -> None:
        self._builder, self._observed, self._cells = builder, observed, cells
        self._tracked = (
            list(tracked) if isinstance(observed.assignment, Exchangeable) or allowed.response else []
        )
        strata, arms, treatments, outcomes = cells.shape
        self._others = others = [level for level in range(treatments) if level not in self._tracked]
        self.exact = not others
        if others:
            self._marginal = builder.variables((strata, len(others), outcomes))
            builder.zero(self._marginal.sum(2) - weight[:, None])
            builder.nonnegative(cells[:, :, others])
            seen = observed.assignment.merge_arms(cells[:, :, others], 1)
            builder.nonnegative(self._marginal[:, None] - seen)
        if self._tracked:
            self.functions = (
                _rising_functions(allowed.response, self._tracked)
                if allowed.response
                else response_functions(outcomes, len(self._tracked))
            )
            self.types = builder.variables((strata, len(self.functions)))
            self.flows = builder.variables((strata, len(self.functions), arms, treatments))
            observed.weigh(self.flows, self.types)
            for level in self._tracked:
                builder.zero(self._arriving(level, level) - cells[:, :, level])
            if others:
                builder.zero(self.flows[..., others].sum(1) - cells[:, :, others].sum(3))
        builder.nonnegative(allowed.no_defiers.rises(self.flows if self._tracked else cells.sum(3)))
        if others and allowed.response:
            self._hold_order(allowed.response)

    def _giving(self, treatment: int) -> tuple[Indices, Mask]:
        """Return for each outcome the functions that give it, padded to one length, and which are not padding."""
        gives = self.functions[:, self._tracked.index(treatment)] == np.arange(self._cells.shape[3])[:, None]
        giving = np.argsort(~gives, axis=1, kind="stable")[:, : gives.sum(axis=1).max()]
        return giving, np.take_along_axis(gives, giving, axis=1)

    def _arriving(self, treatment: int, taken: int) -> Affine:
        """Return the masses with Y_treatment = y and X = taken. Axes (v, z, y)."""
        giving, real = self._giving(treatment)
        arms = np.arange(self._cells.shape[1])
        return (self.flows[:, giving[None], arms[:, None, None], taken] * real).sum(3)

    def _hold_order(self, response: MonotoneResponse) -> None:
        """Add what monotone response says of the levels that are not followed (Manski, 1997)."""
        builder, order = self._builder, list(response.treatments)
        potential = [self.counterfactual(level, None) for level in order]
        seen = self._observed.assignment.merge_arms(self._cells, 1)
        falling = MonotoneResponse(outcomes=response.outcomes[::-1])
        for place, own in enumerate(potential):
            if place:
                builder.nonnegative(response.tails(own - potential[place - 1]))
            # Those who reach an outcome under an earlier treatment reach it under this one, and the reverse.
            builder.nonnegative(response.tails(own[:, None] - seen[:, :, order[: place + 1]].sum(2)))
            builder.nonnegative(falling.tails(own[:, None] - seen[:, :, order[place:]].sum(2)))

    def counterfactual(self, treatment: int, among: int | None) -> Affine:
        """Return the remainder's P(v, Y_treatment = y), or its P(v, Y_treatment = y, X = among)."""
        pooled = self._observed.pooled
        if treatment in self._tracked:
            if among is not None:
                return pooled(self._arriving(treatment, among))
            giving, real = self._giving(treatment)
            return (self.types[:, giving] * real).sum(2)
        potential = self._marginal[:, self._others.index(treatment)]
        if among is None:
            return potential
        part = self._builder.variables(potential.shape)
        self._builder.zero(part.sum(1) - pooled(self._cells[:, :, among].sum(2)))
        self._builder.nonnegative(potential - pooled(self._cells[:, :, treatment]) - part)
        return part
