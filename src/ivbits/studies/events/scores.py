"""Scores for the chance of an event: fit each row's table, certify groups of like rows, and score the rows held out."""

import math
from collections.abc import Callable
from dataclasses import astuple
from functools import cached_property, partial

import numpy as np

from ivbits.core.arrays import Floats, Indices
from ivbits.core.parallel import share_out
from ivbits.data.rows import Rows
from ivbits.inference.mean import Estimate
from ivbits.studies.events.certificates import Certificates, Objective, Scores
from ivbits.studies.events.groups import Chances, Groups
from ivbits.studies.events.multipliers import Ceilings, best_rates
from ivbits.studies.method import Goal, Limit, Rule
from ivbits.studies.nuisance.absence import absent_below
from ivbits.studies.nuisance.crossfit import CrossFit
from ivbits.studies.nuisance.fit import Target
from ivbits.studies.nuisance.shared_error import Allowances

_NATS = math.log(2)
# The parts that each limit adds up: the four that are given in bits, and then the three that `like` sets.
_PARTS, _LIKE = np.vstack([np.eye(3), np.ones(3), np.eye(3)]), slice(4, None)
# The work of one bound, in groups of a table with two arms: over all folds, in one fold, and to choose λ.
_GROUPS, _GROUPS_IN_A_FOLD, _GROUPS_FOR_MULTIPLIERS = 1500, 160, 60
_MOST_ROWS_GROUPED = 4000
# Certificates are tuned for a confidence limit at this level, whatever level is asked for.
_TUNING_ALPHA = 0.025
# Dual variables that follow the fits' noise add variance and no mean, so that noise counts as this much more margin.
_NOISE = 0.1
# With no limit, arms can tie. Dual variables that followed the noise between them would make the folds' errors alike.
_CAUTION_WITHOUT_LIMIT = 3.0
# A cell that shows no one may hold 3.7 people, at the level 0.025. That is 1.96 standard errors of this many.
_UNSEEN_PEOPLE = 2.0


class Events:
    """The chance of an event under two treatments. Any other treatments are merged, and their outcomes dropped.

    Args:
        event: A target with two levels.
        treated, control: Positions of the treatment's levels.
        effort: A multiple of the usual number of groups.
        direction: 1 if the treated level takes the event from no one, -1 if it gives it to no one, or else 0.
        fitted: What to fit in place of the event.
    """

    def __init__(
        self,
        study: CrossFit,
        event: Target,
        treated: int,
        control: int,
        effort: float = 1.0,
        direction: int = 0,
        *,
        fitted: Target | None = None,
    ) -> None:
        self._study, self._event, self._effort, self._direction = study, event, effort, direction
        self._fits = study.fit_instrument(), study.fit_treatment(), study.fit_outcome(fitted or event)
        self._bias = Allowances(study, *self._fits)
        self._pair = [control, treated]
        self._merged = np.full(study.x.levels or 0, 2)
        self._merged[self._pair] = 0, 1
        self._groups: dict[tuple[object, ...], dict[tuple[int, int], Groups]] = {}
        self._batch, self._predicted = (study.sample, 0), dict[object, list[Floats]]()

    def values(self, rows: Rows) -> Floats:
        return np.asarray(self._event.values(rows), float)

    def lower_bound(self, goal: Goal, limit: Limit) -> Rule:
        study, groups = self._study, self._groups_for(goal, limit.exchangeable)
        share = float(np.average(goal.members(study.sample), weights=study.sample.weight))
        objective, (nats, covariance) = self._objective(goal, limit, share), _limits(study, limit)
        used = nats < math.inf
        parts, nats, spread = _PARTS[used], nats[used], self._people * covariance[used][:, used]
        allowances = parts @ (self._allowances * [not limit.exchangeable, 1, 1])
        # All of the influence may lie within a subgroup.
        ceilings = Ceilings(parts, (nats + allowances) / share, spread / share, limit.exchangeable)
        sample = Groups.joined([*groups.values()]).sample(self._most(_GROUPS_FOR_MULTIPLIERS))
        rates = best_rates(objective, sample, ceilings)
        certified = objective.certify([*groups.values()], ceilings.multipliers(rates))
        certificates = dict(zip(groups, certified, strict=True))
        kept = [
            self._score(study.sample, repeat, goal, limit, certificates) for repeat in range(study.repeats)
        ]

        def scores(rows: Rows, repeat: int) -> Floats:
            found = (
                kept[repeat] if rows is study.sample else self._score(rows, repeat, goal, limit, certificates)
            )
            return np.asarray(found.values - (self._terms(limit, rows, repeat)[:, used] + allowances) @ rates)

        drop = float(np.mean([found.drops.mean() for found in kept])) / share

        def saving(other: Limit) -> float:
            return float((nats - _limits(study, other)[0][used]) @ rates)

        allowance = self._bias.of(limited=bool(limit), exchangeable=limit.exchangeable)
        return Rule(scores, _UNSEEN_PEOPLE * drop / self._people, saving=saving, allowance=allowance)

    def _score(
        self,
        rows: Rows,
        repeat: int,
        goal: Goal,
        limit: Limit,
        certificates: dict[tuple[int, int], Certificates],
    ) -> Scores:
        tables, folds = self._chances(rows, repeat, limit.exchangeable), self._study.fold_of(rows, repeat)
        found, members = Scores(*np.zeros((2, len(rows)))), goal.members(rows)
        # A fold with none of a subgroup in the sample has no certificates, so it takes the worst score.
        found.values[members] = min(goal.treated, 0) + min(goal.control, 0)

        def score(fold: int) -> None:
            if (repeat, fold) in certificates and len(held := np.flatnonzero(members & (folds == fold))):
                found.values[held], found.drops[held] = self._scores(
                    certificates[repeat, fold], tables.take(held), rows, repeat, held
                )

        share_out([partial(score, fold) for fold in range(self._study.folds)])
        found.values[members & (rows.x == self._pair[1])] += min(goal.counterfactual, 0)
        return found

    def _scores(
        self, certificates: Certificates, tables: Chances, rows: Rows, repeat: int, held: Indices
    ) -> Scores:
        """Score the rows that one fold holds out."""
        return certificates.scores(tables, self._cells(rows)[held])

    def _outcomes(self, fitted: Floats) -> Floats:
        """Return the chances of no event and of the event, from those that were fitted."""
        return fitted

    def _predictions(self, rows: Rows, repeat: int) -> list[Floats]:
        return self._latest("fits", rows, repeat, lambda: [fit.predict(rows, repeat) for fit in self._fits])

    def _cells(self, rows: Rows) -> Indices:
        """Return each row's place in the flattened (z, x, y)."""
        x = self._merged[rows.x]
        return np.asarray(2 * (rows.z * min(len(self._merged), 3) + x) + self._event.values(rows) * (x < 2))

    def _chances(self, rows: Rows, repeat: int, exchangeable: bool) -> Chances:
        z, x, y = self._predictions(rows, repeat)
        if exchangeable:
            z = np.where(z > self._absent[repeat], z, 0.0)
        y = self._outcomes(y)[:, :, self._pair]
        if len(self._merged) > 2:
            y = np.concatenate([y, np.broadcast_to([1.0, 0.0], y[:, :, :1].shape)], axis=2)
        return Chances(z, x @ np.eye(y.shape[2])[self._merged], y)

    def _terms(self, limit: Limit, rows: Rows, repeat: int) -> Floats:
        """Return terms whose means are the `_limits`, with axes (row, limit)."""
        bits = np.tile([*astuple(limit.bits), 0.0, 0.0, 0.0], (len(rows), 1))
        if limit.like:
            terms = partial(limit.twin(self._study).terms, rows, repeat)
            # The fits keep the sample's predictions, and a search tries too many limits to keep each one's terms.
            kept = rows is self._study.sample
            bits[:, _LIKE] = terms() if kept else self._latest(limit, rows, repeat, lambda: [terms()])[0]
        return np.asarray(_NATS * bits)

    def _latest(
        self, name: object, rows: Rows, repeat: int, predict: Callable[[], list[Floats]]
    ) -> list[Floats]:
        """Keep the latest batch's predictions, which all the rules in one pass over the rows share."""
        if self._batch[0] is not rows or self._batch[1] != repeat:
            self._batch, self._predicted = (rows, repeat), {}
        if name not in self._predicted:
            self._predicted[name] = predict()
        return self._predicted[name]

    def _groups_for(self, goal: Goal, exchangeable: bool) -> dict[tuple[int, int], Groups]:
        """Group each fold's rows by the tables that the other folds give them, without looking at their own cells."""
        study, sample = self._study, self._study.sample
        if (key := (goal.among, exchangeable)) not in self._groups:
            most = min(_GROUPS / (study.repeats * study.folds), _GROUPS_IN_A_FOLD)
            most = self._most(most * math.sqrt(goal.members(sample).mean()))
            groups = {}
            for repeat in range(study.repeats):
                tables, folds = self._chances(sample, repeat, exchangeable), study.fold_of(sample, repeat)
                for fold in np.unique(folds[goal.members(sample)]).tolist():
                    held: Indices = np.flatnonzero(goal.members(sample) & (folds == fold))
                    held = held[:: math.ceil(len(held) / _MOST_ROWS_GROUPED)]
                    groups[repeat, fold] = Groups.of(tables.take(held), sample.weight[held], most)
            self._groups[key] = groups
        return self._groups[key]

    def _most(self, groups: float) -> int:
        arms = self._study.z.levels or 1
        return math.ceil(self._effort * groups / math.pow(max(arms / 4, 1), 1.5))

    def _objective(self, goal: Goal, limit: Limit, share: float) -> Objective:
        people, chance = self._people * share, self._rate.value[0]
        cost = np.array([goal.control, goal.treated, goal.counterfactual], float)
        size = np.abs(cost).max() or 1.0
        spread = 2 * size * math.sqrt(chance * (1 - chance) + 1 / people)
        errors = math.sqrt(
            self._rate.critical(_TUNING_ALPHA) ** 2 / people + _NOISE * self._allowances[1:].sum()
        )
        caution = errors / (2 * spread) * (1.0 if limit else _CAUTION_WITHOUT_LIMIT)
        return Objective(cost, caution, errors * spread, people, self._direction)

    @cached_property
    def _rate(self) -> Estimate:
        return self._study.mean(lambda rows, _: self.values(rows))

    @cached_property
    def _people(self) -> float:
        """How many independent rows would be as informative about the event."""
        chance, variance, rows = self._rate.value[0], self._rate.covariance[0, 0], self._study.description.n
        return float(np.clip(chance * (1 - chance) / variance, 1, rows)) if variance > 0 else rows

    @cached_property
    def _allowances(self) -> Floats:
        return np.array([_NATS * fit.allowance for fit in self._fits])

    @cached_property
    def _absent(self) -> list[Floats]:
        sample = self._study.sample
        return [
            absent_below(sample, self._fits[0].predict(sample, repeat))
            for repeat in range(self._study.repeats)
        ]


def _limits(study: CrossFit, limit: Limit) -> tuple[Floats, Floats]:
    """Return the limit on each row of `_PARTS`, in nats or inf, and their covariance."""
    bits, covariance = np.append(astuple(limit.bits), [math.inf] * 3), np.zeros((len(_PARTS),) * 2)
    if limit.like:
        twin = limit.twin(study)
        bits[_LIKE], covariance[_LIKE, _LIKE] = twin.limits, twin.covariance
    if limit.exchangeable:
        bits[[0, _LIKE.start]] = math.inf
    return _NATS * bits, _NATS**2 * covariance
