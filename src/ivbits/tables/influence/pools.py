"""Pools of states, each of which has either its b or its a fixed. The master program chooses the rest.

With b fixed, it chooses masses on (z, x). With a fixed, it chooses them on (x, y). Either pair is called
(group, option) here, and the variable that is left over tells apart an option's own cells.
"""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import ClassVar, Self

import numpy as np

from ivbits.core.arrays import Floats, Indices, normalised
from ivbits.tables.influence.pricing import Costs, best_response, best_uptake, respond, unseen_swing
from ivbits.tables.influence.program import Entry, Program
from ivbits.tables.model.mixture import Mixture

_MOST_FIRST_STATES = 100
_TILT = 0.2  # How far the first states lean from the table towards each corner, in the roots of chances.


def pick(array: Floats, states: Indices) -> Floats:
    """Take each stratum's own states from an array with axes (v, …, state)."""
    return np.take_along_axis(array, states.reshape(len(states), *[1] * (array.ndim - 2), -1), axis=-1)


@dataclass(frozen=True, eq=False)
class Pool(ABC):
    """States in each stratum. Every field has axes (v, …, state).

    Attributes:
        guess: Where each state's masses should start. Axes (v, group, option, state).
    """

    guess: Floats

    axes: ClassVar[tuple[int, int, int, int]]  # Of a table, for the stratum, group, option and own cell.
    entropies: ClassVar[list[Entry]]  # The parts that hold the entropies of the group and of the option.

    @property
    def size(self) -> int:
        return int(self.guess.shape[-1])

    def take(self, states: Indices) -> Self:
        """Keep the given states of each stratum. Axes (v, state)."""
        return type(self)(*(pick(array, states) for array in self._arrays))

    def joined(self, other: Self) -> Self:
        return type(self)(
            *(np.concatenate(pair, -1) for pair in zip(self._arrays, other._arrays, strict=True))
        )

    def places(self) -> Floats:
        """Return coordinates in which twins are close. Axes (v, coordinate, state)."""
        return np.concatenate(
            [np.sqrt(part).reshape(len(part), -1, self.size) for part in self._arrays[1:]], 1
        )

    @property
    def _arrays(self) -> list[Floats]:
        return [getattr(self, field.name) for field in fields(self)]

    @classmethod
    @abstractmethod
    def first(cls, program: Program, seeds: Sequence[Mixture]) -> Self:
        """Return states spread from each stratum's table out to the corners, and those of the seeds."""

    @classmethod
    @abstractmethod
    def best(cls, costs: Costs, response: Floats) -> Self:
        """Return the best states at these costs that have the given b, with axes (x, y, 1, state, v)."""

    @abstractmethod
    def responses(self, costs: Costs) -> Floats:
        """Return each state's b, or its best b, with axes (x, y, 1, state, v)."""

    @abstractmethod
    def weights(self, program: Program) -> Floats | None:
        """Return each group's share of a state, with axes (v, group, 1, state), or None if the masses choose it."""

    @abstractmethod
    def cells(self, program: Program) -> Floats:
        """Return what a unit of mass adds to its own cells. Axes (v, group, option, own cell, state)."""

    @abstractmethod
    def scores(self, program: Program, scores: Floats, among: int | None) -> Floats:
        """Return what a unit of mass adds to a contrast. Axes (v, group, option, state)."""

    @abstractmethod
    def ledger(self, program: Program) -> list[Floats]:
        """Return likewise what it adds to each of the ledger's first five entries, but for `entropies`."""

    @abstractmethod
    def mixture(self, masses: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """Return a Mixture's uptake, response, touched and leaked, for a stratum of unit size, states last."""


@dataclass(frozen=True, eq=False)
class FixedOutcomes(Pool):
    """States with a fixed b.

    Attributes:
        response: b(y|x). Axes (v, x, y, state).
    """

    response: Floats

    axes = (0, 1, 2, 3)
    entropies: ClassVar = [Entry.INSTRUMENT, Entry.TREATMENT]

    @classmethod
    def first(cls, program: Program, seeds: Sequence[Mixture]) -> Self:
        reference = program.tables.reference
        shown = 2 if program.is_merged else reference.shape[2]
        response = np.concatenate(
            [_spread(reference.sum(axis=1), shown), *(np.moveaxis(seed.response, 1, -1) for seed in seeds)],
            -1,
        )
        response = np.moveaxis(program.order.mended(np.moveaxis(response, -1, 1)), 1, -1)
        return cls(np.full((*reference.shape[:3], response.shape[-1]), 1 / reference.shape[2]), response)

    @classmethod
    def best(cls, costs: Costs, response: Floats) -> Self:
        return cls(_by_stratum(best_uptake(costs, respond(costs, response))[1]), _by_stratum(response))

    def responses(self, costs: Costs) -> Floats:
        return np.moveaxis(self.response, 0, -1)[:, :, None]

    def weights(self, program: Program) -> Floats | None:
        return None if program.tables.arms is None else program.tables.arms[..., None, None]

    def cells(self, program: Program) -> Floats:
        return self._seen() * self._arms(program)[..., None]

    def scores(self, program: Program, scores: Floats, among: int | None) -> Floats:
        counted = np.ones(len(scores)) if among is None else np.arange(len(scores)) == among
        return self._mean_scores(scores) * counted[:, None] * self._arms(program)

    def ledger(self, program: Program) -> list[Floats]:
        arms, seen, surprisals = self._arms(program), self._seen(), program.surprisals[..., None]
        return [
            arms * surprisals[0, :, :, :, 0],
            arms * surprisals[1, :, :, :, 0],
            arms * (seen * (surprisals[2] + _log(seen))).sum(axis=3),
            self.scores(program, program.scores, program.among),
            arms * self._touched(),
        ]

    def mixture(self, masses: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        return masses, self.response, 0 * masses[:, :, 0], self.response

    def _arms(self, program: Program) -> Floats:
        weights = self.weights(program)
        return np.ones((*self.guess.shape[:2], 1, 1)) if weights is None else weights

    def _seen(self) -> Floats:
        """Return b(y|x,z), with axes (v, z, x, y, state)."""
        return self.response[:, None]

    def _touched(self) -> Floats:
        """Return the chance that a leak touches someone, with axes (v, z, x, state)."""
        return np.zeros(1)

    def _mean_scores(self, scores: Floats) -> Floats:
        """Return the mean score of those in each arm who take each treatment, with the same axes."""
        return np.asarray(np.einsum("xy,vzxyj->vzj", scores, self._seen())[:, :, None])


@dataclass(frozen=True, eq=False)
class LooselyLeaking(FixedOutcomes):
    """States as a proof allows them: the touched have their worst outcomes under the treatments they do not take."""

    seen: Floats
    touched: Floats

    @classmethod
    def first(cls, program: Program, seeds: Sequence[Mixture]) -> Self:
        """Each state comes untouched, and with the leak that would explain how the arms differ in the table."""
        plain, reference = FixedOutcomes.first(program, seeds), program.tables.reference
        clean = np.repeat(plain.response[:, None], reference.shape[1], axis=1)
        shift = normalised(reference, 3) - normalised(reference.sum(axis=1, keepdims=True), 3)
        seen = np.clip(clean + shift[..., None], 0, 1)
        leaking = cls(plain.guess, plain.response, seen, np.abs(seen - clean)[:, :, :, 0])
        return cls(plain.guess, plain.response, clean, 0 * plain.guess).joined(leaking)

    @classmethod
    def best(cls, costs: Costs, response: Floats) -> Self:
        reply = respond(costs, response)
        arrays = best_uptake(costs, reply)[1], response, np.stack(reply.seen, 1), np.stack(reply.touched, 1)
        return cls(*map(_by_stratum, arrays))

    def _seen(self) -> Floats:
        return self.seen

    def _touched(self) -> Floats:
        return self.touched

    def _mean_scores(self, scores: Floats) -> Floats:
        clean = np.einsum("xy,vxyj->vxj", scores, self.response)[:, None]
        own = np.einsum("xy,vzxyj->vzxj", scores, self.seen) - clean
        return np.asarray(
            clean.sum(2, keepdims=True) + own - unseen_swing(scores, None)[:, None] * self.touched
        )

    def with_one_mediator(self) -> "Leaking":
        """Return several states like each of these, in a witness's form. They have two treatments and outcomes."""
        shift = (self.seen - self.response[:, None])[:, :, :, 1]
        pool = Leaking(self.guess, self.response, 0 * self.touched[:, :, 0], self.response)
        plain = pool
        for ends in itertools.product(range(2), repeat=2):
            leaked = np.broadcast_to(np.eye(2)[list(ends), :, None], self.response.shape)
            room = (leaked - self.response)[:, None, :, 1]
            needed = np.divide(shift, room, out=np.zeros(shift.shape), where=np.abs(room) > 1e-9)
            needed = np.where(self.touched == 1, 1.0, np.clip(needed, 0, 1))
            for x in range(2):
                pool = pool.joined(replace(plain, touched=needed[:, :, x], leaked=leaked))
        return pool


@dataclass(frozen=True, eq=False)
class Leaking(FixedOutcomes):
    """States as a witness has them: `touched` has axes (v, z, state), and `leaked` those of `response`."""

    touched: Floats
    leaked: Floats

    def mixture(self, masses: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        return masses, self.response, self.touched, self.leaked

    def _seen(self) -> Floats:
        return (
            self.response[:, None] + self.touched[:, :, None, None] * (self.leaked - self.response)[:, None]
        )

    def _touched(self) -> Floats:
        return self.touched[:, :, None]


@dataclass(frozen=True, eq=False)
class FixedTreatments(Pool):
    """States with a fixed a, under an exchangeable instrument with no leak.

    Attributes:
        uptake: a(x|z). Axes (v, z, x, state).
    """

    uptake: Floats

    axes = (0, 2, 3, 1)
    entropies: ClassVar = [Entry.INSTRUMENT, Entry.OUTCOME]

    @classmethod
    def first(cls, program: Program, seeds: Sequence[Mixture]) -> Self:
        reference = program.tables.reference
        strata, arms, treatments, outcomes = reference.shape
        given = (np.moveaxis(normalised(seed.uptake, 3), 1, -1) for seed in seeds)
        uptake = np.concatenate([_spread(reference.sum(axis=3), arms), *given], -1)
        for chain in map(list, program.chains):
            uptake[:, chain] = np.take_along_axis(uptake[:, chain], uptake[:, chain, 1:].argsort(axis=1), 1)
        return cls(np.full((strata, treatments, outcomes, uptake.shape[-1]), 1 / outcomes), uptake)

    @classmethod
    def best(cls, costs: Costs, response: Floats) -> Self:
        return cls(_by_stratum(response), _by_stratum(best_uptake(costs, respond(costs, response))[1]))

    def responses(self, costs: Costs) -> Floats:
        assert costs.arms is not None
        return best_response(
            costs, np.moveaxis(self.uptake, 0, -1)[:, :, None] * costs.arms[:, None, None, None]
        )[1]

    def weights(self, program: Program) -> Floats:
        return np.asarray(self._people(program).sum(axis=1)[:, :, None])

    def cells(self, program: Program) -> Floats:
        return self._people(program).swapaxes(1, 2)[:, :, None]

    def scores(self, program: Program, scores: Floats, among: int | None) -> Floats:
        return scores[..., None] * (
            np.ones(self.guess.shape) if among is None else self.weights(program)[:, [among]]
        )

    def ledger(self, program: Program) -> list[Floats]:
        people, surprisals = self._people(program), program.surprisals[..., None]
        return [
            np.zeros(1),
            (people * (surprisals[1, :, :, :, 0] + _log(self.uptake))).sum(axis=1)[:, :, None],
            (people[:, :, :, None] * surprisals[2]).sum(axis=1),
            self.scores(program, program.scores, program.among),
            np.zeros(1),
        ]

    def mixture(self, masses: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        uptake, response = self.uptake * masses[:, :1].sum(axis=2, keepdims=True), normalised(masses, 2)
        return uptake, response, 0 * uptake[:, :, 0], response

    def _people(self, program: Program) -> Floats:
        assert program.tables.arms is not None
        return self.uptake * program.tables.arms[..., None, None]


def _spread(masses: Floats, varied: int) -> Floats:
    """Return laws around those in `masses` (v, given, level), with axes (v, given, level, state).

    Only the first so many vary. The rest put everyone at the first level.
    """
    _, count, levels = masses.shape
    centre, corners = normalised(masses, 2)[..., None], np.eye(levels)
    near = normalised(((1 - _TILT) * np.sqrt(centre) + _TILT * corners) ** 2, 2)
    options = np.concatenate([centre, near, np.broadcast_to(corners, near.shape)], axis=3)
    if options.shape[3] ** varied <= _MOST_FIRST_STATES:
        choices = np.array(list(itertools.product(range(options.shape[3]), repeat=varied))).T
    else:
        # A fixed seed: any spread will do.
        choices = np.random.default_rng(0).integers(options.shape[3], size=(varied, _MOST_FIRST_STATES))
        choices[:, 0] = 0
    choices = np.pad(choices, ((0, count - varied), (0, 0)), constant_values=1 + levels)
    return np.take_along_axis(options, choices[None, :, None], axis=3)


def _by_stratum(array: Floats) -> Floats:
    """Turn the pricing step's axes (…, 1, state, v) into (v, …, state)."""
    return np.moveaxis(array[..., 0, :, :], -1, 0)


def _log(chances: Floats) -> Floats:
    return np.asarray(np.log(np.maximum(chances, 1e-300)))
