"""The blocks of constraints from which the programs are composed: explicit states, the remainder and a leak.

Axes are named v (stratum), u (state of the confounder), z (instrument), x (treatment), y (outcome) and
ρ (response function). Every mass is a share of the whole population: within a stratum, the tables of an
exchangeable instrument sum to P(v) in each arm, and those of a confounded one sum to P(v) over all arms.
"""

import math
from collections.abc import Sequence
from itertools import combinations_with_replacement, product

import numpy as np
from numpy.typing import ArrayLike

from ivbits.core.arrays import Floats, Indices, Mask
from ivbits.optimize.affine import Affine, stack
from ivbits.optimize.program import Builder, RowType
from ivbits.tables.entropy.observed import Observed
from ivbits.tables.model.assumptions import Exchangeable, ModelClass, MonotoneResponse
from ivbits.tables.model.mixture import Mixture


class States:
    """States whose tables are products: t(v,u,z,x,y) = uptake(v,u,z,x) · response(v,u,x,y).

    Attributes:
        weight: P(v, u).
        uptake: The mass of each state that takes each treatment in each arm.
        response: P(y | x, u, v).
        tables: Each state's table.
        cells: Their sum, with axes (v, z, x, y).
    """

    def __init__(
        self,
        builder: Builder,
        observed: Observed,
        weight: Affine,
        uptake: Affine,
        box: tuple[ArrayLike, ArrayLike] = (0.0, 1.0),
    ) -> None:
        self._builder, self._observed, self.weight, self.uptake = builder, observed, weight, uptake
        outcomes = observed.cells.shape[3]
        shape = (*weight.shape, uptake.shape[3], outcomes)
        low, high = np.broadcast_to(box[0], shape), np.broadcast_to(box[1], shape)
        # With two outcomes the second probability determines the first, and its planes say the same.
        self._binary = outcomes == 2
        if self._binary:
            self.free = builder.variables(shape[:-1], low[..., 1], high[..., 1])
            self.response = stack([1 - self.free, self.free])
        else:
            self.free = self.response = builder.variables(shape, low, high)
            builder.zero(self.response.sum(3) - 1)
        self.tables = self._spread(uptake, self.free[:, :, None])
        self.cells = self.tables.sum(1)

    def counterfactual(self, treatment: int, among: int | None) -> Affine:
        """Return the states' P(v, Y_treatment = y), or their P(v, Y_treatment = y, X = among)."""
        mass = self.weight
        if among is not None:
            mass = self._observed.pooled(by_arm_first(self.uptake[..., among]))
        return self._spread(mass, self.free[:, :, treatment]).sum(1)

    def tie_to_tables(self, treatment: int) -> Affine:
        """Return P(v, Y_treatment = y) as `counterfactual` does, in a form that relaxes more tightly.

        Each state's share is also the sum of those who took the treatment and those who did not.
        """
        free = self.free[:, :, treatment]
        whole = self._spread(self.weight, free)
        if not self.weight.is_constant:
            taken, tables = self.uptake[..., treatment], self.tables[:, :, :, treatment]
            taken, tables = (self._observed.assignment.merge_arms(part, 2) for part in (taken, tables))
            others = self._spread(self.weight[..., None] - taken, free[:, :, None])
            self._builder.zero((tables + others - whole[:, :, None])[..., 1:], RowType.CUT)
        return whole.sum(1)

    def place(self, point: Floats, response: Floats) -> None:
        """Write the states' responses into a point."""
        point[self.free.index[..., 0]] = response[..., 1] if self._binary else response

    def _spread(self, mass: Affine, free: Affine) -> Affine:
        """Share each mass among the outcomes, along a new last axis."""
        mass = mass if mass.is_constant else self._builder.name(mass)
        if self._binary:
            events = self._builder.product(mass, free)
            return stack([mass - events, events])
        shared = self._builder.product(mass[..., None], free)
        if not mass.is_constant:
            self._builder.zero(shared.sum(-1) - mass, RowType.CUT)
        return shared


def by_arm_first(masses: Affine) -> Affine:
    """Turn axes (v, u, z) into (v, z, u)."""
    return Affine(masses.index.swapaxes(1, 2), masses.weight.swapaxes(1, 2))


def _tracked_levels(
    shape: tuple[int, ...], wanted: Sequence[int], most_flows: int, allowed: ModelClass
) -> list[int]:
    """Choose the treatment levels whose joint response is followed: all, else those wanted, else fewer."""
    _, arms, treatments, outcomes = shape
    # With no order to hold, following one level says no more than its marginal condition does.
    for some in (range(treatments), wanted, wanted[: bool(allowed.response or allowed.no_defiers)]):
        functions = (
            math.comb(outcomes + len(some) - 1, len(some)) if allowed.response else outcomes ** len(some)
        )
        if arms * treatments * functions <= most_flows:
            return list(some)
    return []


def _response_functions(outcomes: int, levels: Sequence[int], response: MonotoneResponse) -> Indices:
    """List the maps from these treatments to the outcomes, or only those that rise. Axes (ρ, x)."""
    if not response:
        return np.array(list(product(range(outcomes), repeat=len(levels))))
    rank = np.argsort(np.argsort([response.treatments.index(level) for level in levels]))
    return np.array(list(combinations_with_replacement(response.outcomes, len(levels))))[:, rank]


class Remainder:
    """Constrains `cells`, with axes (v, z, x, y), to be the table of some states of total weight P(v, rest).

    Their entropy has no limit. For an exchangeable instrument their tables then form a polytope: a mass π(ρ) on each
    response function ρ: X → Y and, in each arm, flows that send that mass to the treatments. Where that takes over
    `most_flows`, the functions are taken on the levels `wanted` or on fewer, and each other level keeps just its
    marginal condition, P(Y_x = y) ≥ P(x, y | z). That can only enlarge the set.

    Under monotone response only the functions that rise are kept, and are followed for a confounded instrument too.
    """

    def __init__(
        self,
        builder: Builder,
        observed: Observed,
        cells: Affine,
        weight: Affine,
        wanted: Sequence[int],
        most_flows: int,
        allowed: ModelClass,
    ) -> None:
        self._builder, self._observed, self._cells = builder, observed, cells
        followed = isinstance(observed.assignment, Exchangeable) or allowed.response
        self._tracked = _tracked_levels(cells.shape, wanted, most_flows, allowed) if followed else []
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
            self._functions = _response_functions(outcomes, self._tracked, allowed.response)
            self._types = builder.variables((strata, len(self._functions)))
            self._flows = builder.variables((strata, len(self._functions), arms, treatments))
            observed.weigh(self._flows, self._types)
            for level in self._tracked:
                builder.zero(self._arriving(level, level) - cells[:, :, level])
            if others:
                builder.zero(self._flows[..., others].sum(1) - cells[:, :, others].sum(3))
        builder.nonnegative(allowed.no_defiers.rises(self._flows if self._tracked else cells.sum(3)))
        if others and allowed.response:
            self._hold_order(allowed.response)

    def states(self, point: Floats) -> Mixture:
        """Return the response functions in use at a point as states, heaviest first, if the remainder is `exact`."""
        weight, flows = (np.maximum(part.at(point), 0.0) for part in (self._types, self._flows))
        order = np.argsort(-weight, axis=1, kind="stable")[:, : max((weight > 1e-12).sum(axis=1).max(), 4)]
        used, response = (
            (np.arange(len(weight))[:, None], order),
            np.eye(self._cells.shape[3])[self._functions[order]],
        )
        return Mixture.without_leak(weight[used], flows[used], response)

    def _giving(self, treatment: int) -> tuple[Indices, Mask]:
        """Return for each outcome the functions that give it, padded to one length, and which are not padding."""
        gives = self._functions[:, self._tracked.index(treatment)] == np.arange(self._cells.shape[3])[:, None]
        giving = np.argsort(~gives, axis=1, kind="stable")[:, : gives.sum(axis=1).max()]
        return giving, np.take_along_axis(gives, giving, axis=1)

    def _arriving(self, treatment: int, taken: int) -> Affine:
        """Return the masses with Y_treatment = y and X = taken. Axes (v, z, y)."""
        giving, real = self._giving(treatment)
        arms = np.arange(self._cells.shape[1])
        return (self._flows[:, giving[None], arms[:, None, None], taken] * real).sum(3)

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
            return (self._types[:, giving] * real).sum(2)
        potential = self._marginal[:, self._others.index(treatment)]
        if among is None:
            return potential
        part = self._builder.variables(potential.shape)
        self._builder.zero(part.sum(1) - pooled(self._cells[:, :, among].sum(2)))
        self._builder.nonnegative(potential - pooled(self._cells[:, :, treatment]) - part)
        return part


class Leak:
    """Splits the observed table into the untouched and the touched, whose clean outcomes are unknown.

    Holding the leak's mediator at its commonest state gives a clean table, with the same confounder and the same
    treatments. The observed table differs from it only in the outcomes of the people who are touched.

    Attributes:
        clean: The clean table. Axes (v, z, x, y).
        as_seen: The touched people's part of the observed table.
        touched: The share of the population that is touched.
    """

    def __init__(self, builder: Builder, observed: Observed, most: float) -> None:
        self._builder, self._observed = builder, observed
        self.as_seen = as_seen = builder.variables(observed.cells.shape, 0.0, observed.box[1])
        as_clean = builder.variables(observed.cells.shape)
        builder.nonnegative(observed.cells - as_seen)
        builder.zero(as_seen.sum(3) - as_clean.sum(3))
        self.clean = observed.cells - as_seen + as_clean
        self._by_treatment = observed.pooled(as_seen.sum(3))
        self.touched = self._by_treatment.sum()
        builder.nonnegative(most - self.touched, RowType.SHARED)

    def counterfactual(self, clean: Affine, treatment: int, among: int | None) -> Affine:
        """Turn the clean P(v, Y_treatment = y), or P(v, Y_treatment = y, X = among), into the real one."""
        builder, pooled = self._builder, self._observed.pooled
        # Among those who took another treatment, any touched person's outcome may differ from the clean one.
        lost, gained = builder.variables(clean.shape), builder.variables(clean.shape)
        builder.zero(lost.sum(1) - gained.sum(1))
        if among is not None:
            builder.nonnegative(clean - lost)
            builder.nonnegative(self._by_treatment[:, among] - lost.sum(1))
            return clean - lost + gained
        seen_clean = pooled(self.clean[:, :, treatment])
        builder.nonnegative(clean - seen_clean - lost)
        builder.nonnegative(self._by_treatment.sum(1) - self._by_treatment[:, treatment] - lost.sum(1))
        return clean - seen_clean + pooled(self._observed.cells[:, :, treatment]) - lost + gained
