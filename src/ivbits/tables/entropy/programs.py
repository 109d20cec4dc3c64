"""The two programs. Every model within the limits is a point of the outer one, and each point of the inner is a model.

In the outer program the heaviest states of the confounder are explicit, and the rest are a remainder, so that

    clean table = Σ_u uptake_u · response_u + remainder.

With one explicit state, the limit on entropy only sets that state's weight. With more, the entropy of their
weights, plus the least that the remainder can have when none of its states outweighs them, is limited too.

In the inner program all the states are explicit, and a leak has a mediator with two states, touched and not.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ivbits.core.arrays import Floats
from ivbits.core.contrast import Contrast
from ivbits.optimize.affine import ONE, Affine, constant
from ivbits.optimize.program import Builder, Program, RowType
from ivbits.tables.entropy.blocks import Leak, Remainder, States, by_arm_first
from ivbits.tables.entropy.observed import Observed
from ivbits.tables.model.assumptions import EntropyLimit, ModelClass
from ivbits.tables.model.evidence import Evidence
from ivbits.tables.model.goal import Goal, Least
from ivbits.tables.model.mixture import Mixture

_MOST_BITS = 64.0
_FLOWS_PER_CELL = 9  # Enough for three levels of both treatment and outcome.
_FLOWS_WITHOUT_BRANCHING = 5000
# With one explicit state, and with more. Past these, the boxes that the flows cost would have proven more.
_FLOWS_WITH_BRANCHING = (400, 64)
_MARGIN = 3e-9  # Keeps a solver's tolerance from carrying a point past a limit.


class Outer:
    """Composes the blocks for one class of models.

    Args:
        explicit: The number of explicit states.
        focus: The treatment levels that the question is about, most important first.
        weigh: Whether the question is about the weights themselves, which must then be free to vary.
        heaviest: A proven upper bound on the weight of any state.
        outside: Proven lower bounds on the weight outside the heaviest state, the two heaviest, and so on.

    Attributes:
        weights: The explicit states' weights, heaviest first.
        entropy: A lower bound on H(U). With one explicit state it is minus that state's weight, which orders
            the points in the same way.
        rest: The remainder's table.
    """

    def __init__(
        self,
        evidence: Evidence,
        allowed: ModelClass,
        explicit: int,
        *,
        focus: Sequence[int] = (),
        weigh: bool = False,
        heaviest: float = 1.0,
        outside: Sequence[float] = (),
    ) -> None:
        self.builder = builder = Builder()
        self.explicit = explicit
        self.observed = observed = Observed(builder, evidence, allowed.assignment)
        self.leak = Leak(builder, observed, allowed.leak.touched) if allowed.leak else None
        self.touched = constant(0.0) if self.leak is None else self.leak.touched
        self._counterfactuals: dict[tuple[int, int | None], Affine] = {}
        self._parts: list[States | Remainder] = []
        self._clean = observed.cells if self.leak is None else self.leak.clean
        rest, rest_weight = self._clean, observed.mass
        self.states = self.remainder = None
        if explicit:
            self.weights = self._weights(allowed.entropy, explicit, weigh, heaviest)
            for count, share in enumerate(outside[1:explicit], 2):
                builder.nonnegative(1 - share - self.weights[:count].sum())
            self.states = states = self._states(allowed, rest)
            self._parts.append(states)
            rest, rest_weight = rest - states.cells, rest_weight - states.weight.sum(1)
        self.rest = rest
        if explicit >= allowed.entropy.most_states and not weigh:
            builder.zero(rest)
            return
        most_flows = _FLOWS_PER_CELL * math.prod(rest.shape[1:])
        if not explicit:
            most_flows = max(most_flows, _FLOWS_WITHOUT_BRANCHING // len(evidence.joint))
        elif not (allowed.response or allowed.no_defiers):
            most_flows = min(most_flows, _FLOWS_WITH_BRANCHING[explicit > 1])
        self.remainder = Remainder(builder, observed, rest, rest_weight, focus, most_flows, allowed)
        self._parts.append(self.remainder)
        builder.nonnegative(rest, RowType.IMPLIED)
        builder.nonnegative(rest_weight[:, None, None] - rest.sum(3), RowType.IMPLIED)

    def explicit_states(self, point: Floats) -> Mixture:
        """Return the explicit states at a point, which may be none."""
        if (states := self.states) is None:
            none = np.zeros(self.rest.shape)[:, None][:, :0]
            return Mixture.without_leak(none[..., 0, 0, 0], none[..., 0], none[:, :, 0])
        return Mixture.without_leak(
            states.weight.at(point), states.uptake.at(point), states.response.at(point)
        )

    def value(self, contrast: Contrast) -> Affine:
        """Return the contrast as an expression."""
        total = constant(0.0)
        for level in contrast.treatments:
            total = total + (self.counterfactual(level, contrast.among) * contrast.scores[level]).sum()
        return total

    def counterfactual(self, level: int, among: int | None) -> Affine:
        """Return P(v, Y_level = y) or P(v, Y_level = y, X = among), adding its variables on first use."""
        if (level, among) not in self._counterfactuals:
            if level == among:
                chances = self.observed.pooled(self.observed.cells[:, :, level])
            else:
                chances = self._clean_counterfactual(level, among)
                if self.leak is not None:
                    chances = self.leak.counterfactual(chances, level, among)
            self._counterfactuals[level, among] = chances
        return self._counterfactuals[level, among]

    def _clean_counterfactual(self, level: int, among: int | None) -> Affine:
        if among is not None and self._clean.shape[2] == 2:
            # Everyone else took `level`. So only the table, whose box is tight, multiplies P(z | v).
            return self._clean_counterfactual(level, None) - self.observed.pooled(self._clean[:, :, level])
        first, *others = (
            part.tie_to_tables(level)
            if among is None and isinstance(part, States)
            else part.counterfactual(level, among)
            for part in self._parts
        )
        return sum(others, first)

    def _weights(self, limit: EntropyLimit, explicit: int, weigh: bool, ceiling: float) -> Affine:
        builder, heaviest = self.builder, limit.heaviest
        if limit.weights:
            return constant(limit.weights[:explicit])
        if explicit == 1:
            # A heavier state can hand its excess to the remainder, so the weight can be fixed.
            weights = builder.variables((1,), heaviest, 1.0) if weigh else constant([heaviest])
            self.entropy = -weights.sum()
            return weights
        rank = np.arange(explicit)
        most = np.where(rank == 0, 1.0, np.minimum((1 - heaviest) / np.maximum(rank, 1), 1 / (rank + 1)))
        most = np.minimum(most + 1e-15, max(ceiling, heaviest))
        weights = builder.variables((explicit,), np.where(rank == 0, heaviest, 0.0), most)
        builder.nonnegative(weights[:-1] - weights[1:])
        rest = builder.name(1 - weights.sum())
        if limit.most_states < math.inf:
            builder.nonnegative(weights[-1] * (limit.most_states - explicit) - rest)
        if weigh or limit.bits < math.log2(limit.most_states):
            bits = min(limit.bits, _MOST_BITS)
            self.entropy = builder.entropy(weights, most=1.0).sum() + builder.entropy(
                rest, weights[-1], most=bits
            )
            builder.nonnegative(bits - self.entropy)
        return weights

    def _states(self, allowed: ModelClass, clean: Affine) -> States:
        builder, observed = self.builder, self.observed
        strata, arms, treatments, outcomes = clean.shape
        (explicit,) = self.weights.shape
        weight = self.weights[None]
        if strata > 1:
            weight = builder.variables((strata, explicit))
            builder.zero(weight.sum(0) - self.weights, RowType.SHARED)
        uptake = builder.variables((strata, explicit, arms, treatments))
        observed.weigh(uptake, weight)
        box = np.zeros((2, strata, explicit, treatments, outcomes))
        box[1] = 1.0
        if self.leak is None:
            box[:, :, 0] = _response_box(observed.box, 1 - allowed.entropy.heaviest)
        # Rounding may cross the ends of an empty box, and the search then finds it empty by other means.
        states = States(builder, observed, weight, uptake, (box.min(axis=0), box.max(axis=0)))
        for rise in allowed.rises(uptake, states.response):
            builder.nonnegative(rise)
        others = (observed.mass - weight[:, 0])[:, None, None, None]
        builder.nonnegative(states.tables[:, 0] - clean + others, RowType.IMPLIED)
        return states


def _response_box(table_box: Floats, others: float) -> tuple[Floats, Floats]:
    """Bound the response (v, x, y) of a state whose table is within `others` below each cell of the box."""
    low, high = np.maximum(table_box[0] - others - 1e-12, 0.0), table_box[1] + 1e-12
    least = low / (low + high.sum(axis=3, keepdims=True) - high)
    most = high / (high + np.maximum(low.sum(axis=3, keepdims=True) - low, 0.0))
    return least.max(axis=1) * (1 - 1e-9), np.minimum(most.min(axis=1) * (1 + 1e-9), 1.0)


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
            for rise in allowed.rises(uptake, part.response):
                builder.nonnegative(rise)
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


def pose(goal: Goal, blocks: Outer | Inner) -> tuple[Program, Floats]:
    """Finish the program, and return it with its cost."""
    value = None if goal.contrast is None else blocks.value(goal.contrast)
    for contrast in goal.watched if isinstance(blocks, Outer) else ():
        blocks.value(contrast)
    cost = blocks.observed.close()
    if value is not None and goal.least is Least.CONTRAST:
        cost = value
    elif value is not None:
        blocks.builder.nonnegative(goal.ceiling - value, RowType.SHARED)
    if goal.least is Least.ENTROPY:
        cost = blocks.entropy
    if goal.least is Least.TOUCHED:
        cost = blocks.touched
    program = blocks.builder.build()
    return program, cost.coefficients(program.size)
