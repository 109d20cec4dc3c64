"""The search for witnesses: guesses from a point of the outer program, local search, and the check."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice

import numpy as np

from ivbits.core.arrays import Floats, normalised
from ivbits.optimize.successive_lp import SuccessiveLP
from ivbits.optimize.work import Work
from ivbits.tables.entropy.annealing import Annealing
from ivbits.tables.entropy.programs import Inner, Outer, pose
from ivbits.tables.model.assumptions import ModelClass
from ivbits.tables.model.evidence import Evidence
from ivbits.tables.model.goal import Goal, Incumbent
from ivbits.tables.model.mixture import Mixture

_MOST_UNANNEALED, _MOST_SMALL = 20, 27  # Cells in a stratum.
_MOST_CELLS_FOR_PROGRAMS = 130  # Past this, linear programs suit only small strata.
_AMPLE = 3000  # With less work, annealing stops at the first round that gains nothing.
_STEPS, _PRECISION, _FIRST_MOVE = 40, 1e-10, 0.15
_LIGHTEST_STATE = 3e-3  # Pricing an empty state as this heavy lets it grow.


class Witnesses(Incumbent):
    """The best witness so far, and proposals for better ones."""

    def __init__(
        self, goal: Goal, evidence: Evidence, allowed: ModelClass, seeds: list[Mixture], gap: float
    ) -> None:
        super().__init__(goal, evidence, allowed)
        self._seeds, self._gap = seeds, gap

    @cached_property
    def annealing(self) -> Annealing:
        return Annealing(*self.question)

    def proposals(self, outer: Outer, point: Floats | None, patience: int, work: Work) -> Iterator[Mixture]:
        """Yield models from near a point and near the seeds, while the work lasts. Each should be offered in turn.

        Annealing stops after `patience` rounds without a gain.
        """
        goal, evidence, allowed = self.question
        cells, by_programs = evidence.joint[0].size, _suits_programs(evidence)
        nearby, lead = [], self.model or next(iter(self._seeds), None)
        if point is not None:
            explicit = outer.explicit_states(point)
            nearby = _guesses(outer, point, explicit)
            if outer.explicit > (lead is not None):
                lead = explicit
            # The explicit states, or with none of them the remainder's response functions, may be a witness already.
            if (whole := explicit if outer.explicit else nearby[0]).weights.sum() > 0.5:
                yield whole.tidied(allowed.assignment)
        if cells > _MOST_UNANNEALED and not self.annealing.steps(work):
            return  # Linear programs would cost more still.
        anneals_first = cells > _MOST_UNANNEALED and not (allowed.leak and by_programs)
        if anneals_first:
            yield from self._annealed(lead, patience if work.left > _AMPLE else 1, work)
            if not by_programs or (self.model and evidence.whole):
                return
        if cells > _MOST_SMALL and outer.explicit < 2:
            guesses = self._seeds + nearby
        else:
            guesses = nearby + [seed.joined(covering(evidence.joint.shape)) for seed in self._seeds]
        for guess in guesses:
            yield from refine(guess, goal, evidence, allowed, self._gap / 20, work)
            if work.spent or (self.model and outer.explicit == 1):
                return
        if not (anneals_first or self.model):
            yield from self._annealed(lead, 1, work)

    def _annealed(self, lead: Mixture | None, patience: int, work: Work) -> Iterator[Mixture]:
        """Anneal until so many rounds in turn gain nothing. Then, with no witness, mend the last failure."""
        last, idle, model = self.value, 0, None
        for model in self.annealing.rounds(work, lead):
            yield model
            last, idle = self.value, 0 if self.value < last - self._gap / 4 else idle + 1
            if idle == patience or work.spent:
                break
        if model and not self.model and _suits_programs(self.question[1]) and not work.spent:
            yield from refine(model, *self.question, self._gap / 20, work)


def refine(
    guess: Mixture, goal: Goal, evidence: Evidence, allowed: ModelClass, gap: float, work: Work
) -> list[Mixture]:
    """Improve a guess by local search. Return the checked witness that this gives, if any."""
    if work.most <= 0:
        return []
    if not _suits_programs(evidence):
        models = list(islice(Annealing(goal, evidence, allowed).rounds(work, guess), 1))
    else:
        if (most := allowed.entropy.most_states) < math.inf:
            wanted = int(most if allowed.entropy.weights else min(most, len(guess.weights)))
            guess = guess.select(np.resize(np.argsort(-guess.weights, kind="stable"), wanted))
        inner = Inner(evidence, allowed, len(guess.weights))
        search = SuccessiveLP(*pose(goal, inner))
        found = search.run(inner.point(guess), work, _STEPS, gap, _PRECISION, _FIRST_MOVE, _LIGHTEST_STATE)
        model = inner.model(found.point)
        models = [model.tidied(allowed.assignment)] if model.weights.max() > 1e-9 else []
    return [model for model in models if model.meets(evidence, allowed)]


def covering(shape: tuple[int, ...]) -> Mixture:
    """Return weightless deterministic states that between them reach every cell in two ways."""
    strata, arms, treatments, outcomes = shape
    way, first = np.divmod(np.arange(2 * outcomes)[:, None], outcomes)
    response = np.eye(outcomes)[[(first + way * np.arange(treatments)) % outcomes] * strata, :]
    uptake = np.zeros((strata, 2 * outcomes, arms, treatments))
    return Mixture.without_leak(uptake[..., 0, 0], uptake, response)


def _suits_programs(evidence: Evidence) -> bool:
    joint = evidence.joint
    small = min(joint.shape[3] ** joint.shape[2], joint[0].size) <= _MOST_SMALL
    return small or joint.size <= _MOST_CELLS_FOR_PROGRAMS


def _guesses(outer: Outer, point: Floats, explicit: Mixture) -> list[Mixture]:
    """Return ways to add the remainder at a point to its explicit states, likeliest first."""
    rest = np.maximum(outer.rest.at(point), 0.0)[:, None]
    uptake = rest.sum(axis=4)
    weight = outer.observed.assignment.merge_arms(uptake.sum(axis=3), 2).mean(axis=2)
    pooled = Mixture.without_leak(weight, uptake, normalised(rest.sum(axis=2), 3))
    remainders = [pooled.joined(covering(outer.rest.shape))]
    if outer.remainder and outer.remainder.exact:
        types = outer.remainder.states(point)
        remainders = [pooled.joined(types.scaled(0.0)), types][:: 1 if outer.explicit else -1]
    guesses = [explicit.joined(remainder) for remainder in remainders]
    if outer.leak is None:
        return guesses
    # The people whom the leak touches are spread evenly over the states.
    as_seen = np.maximum(outer.leak.as_seen.at(point), 0.0)
    chance = np.minimum(as_seen.sum(axis=(2, 3)) / (guesses[0].uptake.sum(axis=(1, 3)) + 1e-300), 1.0)
    leaked = normalised(as_seen.sum(axis=1), 2)[:, None]
    return [
        replace(one, touched=one.touched + chance[:, None], leaked=leaked + 0 * one.response)
        for one in guesses
    ]
