"""Scores for the chance of an event, where some people have no outcome. docs/proofs/designs.md has the proof.

Certificates are found for one completion of each row's fitted table: that which is worst for the goal. Those with no
outcome then get the lowest mean score that the limit allows, less what their completion could hide of the influence.
"""

from dataclasses import astuple, replace
from functools import cached_property, partial

import numpy as np
from scipy.special import logit, rel_entr

from ivbits.core.arrays import Floats, Indices
from ivbits.data.rows import Rows
from ivbits.studies.events.certificates import Certificates, Scores
from ivbits.studies.events.groups import Chances
from ivbits.studies.events.scores import Events
from ivbits.studies.method import Goal, Limit, Rule
from ivbits.studies.nuisance.absence import absent_below
from ivbits.studies.nuisance.crossfit import CrossFit
from ivbits.studies.nuisance.fit import Target
from ivbits.tables.model.assumptions import InfluenceLimit

_SLACK = 0.25  # Of the way from the mean slope to the steepest. It leaves the fits' error of second order.


class Lost:
    """The chance of an event over everyone, if that of the missing outcomes is within `reach` of the observed."""

    def __init__(
        self,
        study: CrossFit,
        event: Target,
        treated: int,
        control: int,
        effort: float,
        direction: int,
        reach: float,
    ) -> None:
        self._study = study
        self._make = partial(_Leaning, study, event, treated, control, effort, direction, reach)
        self._leanings: dict[tuple[int, ...], _Leaning] = {}

    def values(self, rows: Rows) -> Floats:
        raise NotImplementedError("Missing outcomes have no values.")

    def lower_bound(self, goal: Goal, limit: Limit) -> Rule:
        lean = tuple(-int(np.sign(factor)) for factor in (goal.control, goal.treated))
        if lean not in self._leanings:
            self._leanings[lean] = self._make(lean)
        rule = self._leanings[lean].lower_bound(goal, self._in_bits(limit))
        saving = rule.saving
        return replace(rule, saving=saving and (lambda other: saving(self._in_bits(other))))

    def _in_bits(self, limit: Limit) -> Limit:
        """Take a benchmark, which missing outcomes cannot help to measure, at its upper confidence limit."""
        if not limit.like:
            return limit
        least = np.minimum(astuple(limit.bits), [*limit.twin(self._study).upper, np.inf]).tolist()
        return Limit(InfluenceLimit(*least), exchangeable=limit.exchangeable)


class _Leaning(Events):
    """For tables whose missing outcomes, under the control and the treatment, hold fewest (−1) or most (1) events."""

    def __init__(
        self,
        study: CrossFit,
        event: Target,
        treated: int,
        control: int,
        effort: float,
        direction: int,
        reach: float,
        lean: tuple[int, ...],
    ) -> None:
        either = Target(f"{event.name}, or none recorded", partial(_or_lost, event), 3)
        super().__init__(study, event, treated, control, effort, direction, fitted=either)
        self._reach, self._lean = reach, np.zeros(len(self._merged))
        self._lean[self._pair] = lean

    def _outcomes(self, fitted: Floats) -> Floats:
        risk = _completed(fitted, self._lean * self._reach_at(fitted))
        return np.stack([1 - risk, risk], axis=-1)

    def _reach_at(self, fitted: Floats) -> Floats:
        """Return the limit, which is none where no one has an outcome, since the fit could only extrapolate."""
        return np.where(1 - fitted[..., 2] > self._unseen, self._reach, 1.0)

    @cached_property
    def _unseen(self) -> float:
        """The fitted chance of having an outcome up to which next to no one has one."""
        sample, found = self._study.sample, 0.0
        # Having an outcome takes the place of being in the first arm.
        rows = replace(sample, axes={"z": sample.axes["lost"]})
        for repeat in range(self._study.repeats):
            lost = self._predictions(sample, repeat)[2][np.arange(len(sample)), sample.z, sample.x, 2:]
            found = max(found, absent_below(rows, 1 - lost).item())
        return found

    def _scores(
        self, certificates: Certificates, tables: Chances, rows: Rows, repeat: int, held: Indices
    ) -> Scores:
        x, event, gone = rows.x[held], self.values(rows)[held], rows.axes["lost"][held] > 0
        fitted = self._predictions(rows, repeat)[2][held, rows.z[held], x]
        first, shown = self._cells(rows)[held] // 2 * 2, self._merged[x] < 2
        (without, drops), (having, _) = (certificates.scores(tables, first + y * shown) for y in range(2))

        reach = self._reach_at(fitted)
        risk, share, lean = _risk(fitted), fitted[:, 2], self._lean[x] * reach
        certified, reference = np.clip(risk + lean, 0, 1), _completed(fitted, lean)
        ends = []
        for shift in (-reach, reach):
            chance = np.clip(risk + shift, 0, 1)
            hidden = certificates.multipliers[2] * _drift(_completed(fitted, shift), reference) * shown
            mean = without + chance * (having - without) - hidden * (chance - certified)
            # Where the limit binds, the missing outcomes' risk follows that of the observed, and so does its error.
            ends.append([mean, (having - without - hidden) * (chance == risk + shift)])
        lowest, slope = np.where(ends[0][0] <= ends[1][0], *ends)
        seen = without + event * (having - without) + share / (1 - share) * slope * (event - risk)
        return Scores(np.where(gone, lowest, seen), drops)


def _drift(risk: Floats, reference: Floats) -> Floats:
    """Return more than the divergence that each unit of risk adds, on the way from the reference to `risk`."""
    divergence, moved = rel_entr(risk, reference) + rel_entr(1 - risk, 1 - reference), risk - reference
    last = logit(risk) - logit(reference)
    mean = np.divide(divergence, moved, out=last / 2, where=np.abs(moved) > 1e-6)
    return np.asarray(mean + _SLACK * (last - mean))


def _or_lost(event: Target, rows: Rows) -> Indices:
    return np.where(rows.axes["lost"], 2, event.values(rows))


def _risk(fitted: Floats) -> Floats:
    """Return the risk of the observed, from the chances of no event, the event, and no outcome."""
    return np.asarray(fitted[..., 1] / (fitted[..., 0] + fitted[..., 1]))


def _completed(fitted: Floats, shift: Floats | float) -> Floats:
    """Return everyone's risk, if that of the missing outcomes is so much above that of the observed."""
    return np.asarray(fitted[..., 1] + fitted[..., 2] * np.clip(_risk(fitted) + shift, 0, 1))
