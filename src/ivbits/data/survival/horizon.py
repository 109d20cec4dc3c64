"""Who had which event by the horizon, who was censored, and whether enough were followed that long."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ivbits.core.arrays import Floats, Indices, Mask
from ivbits.core.follow_up import FollowUp
from ivbits.core.sizes import FEWEST_SHOWN
from ivbits.core.variable import Variable
from ivbits.data.labels.column import Column
from ivbits.data.survival.censoring import Censoring
from ivbits.errors import InputError, Parameter

if TYPE_CHECKING:
    from ivbits.data.survival.covariates import Covariates

_FALSE = {"0", "false", "no"}
_NO_EVENT = {*_FALSE, "none", "censored", "alive"}
# Under such a name, 1 may mark the censored, as in CDISC's CNSR.
_REVERSED = re.compile("cens|cnsr|alive|surviv|free", re.IGNORECASE)
# Greenwood's variance needs so many of a cell to stay uncensored, but as a share of it, within these limits.
_FEWEST_FOLLOWED, _LEAST_IN_A_CELL = 5, (0.02, 0.2)
# Given covariates, only a few may have less chance than this.
_LEAST_FOR_A_PERSON, _FEW = 0.001, 0.1
_MOST_CURVES, _STEPS = 6, 50


def no_event(status: Variable) -> int:
    """Return the position of the level that says that follow-up ended with no event."""
    if status.merged or not len(status):
        raise InputError(
            "With ",
            Parameter("time"),
            f", the outcome says which event ended it, so {status.name!r} needs its own levels.",
        )
    if status.event is not None:
        return 1 - status.event
    turned = _REVERSED.search(status.name)
    words = _NO_EVENT - _FALSE if turned else _NO_EVENT
    named = [at for at, level in enumerate(status.levels) if str(level).casefold() in words]
    if status.ordered and any(named):
        raise InputError(
            f"The first level of {status.name!r} is taken as no event, but {status.levels[named[-1]]!r} reads as that "
            f"too: the order is {status.listing()}. Give the censored one level, and list it first in ",
            Parameter("levels"),
            ". If there are two levels, you can instead name the ",
            Parameter("event"),
            " as the data are read.",
        )
    if status.ordered:
        return 0
    if len(named) != 1 or turned:
        raise InputError(
            f"Which level of {status.name!r} means no event, as for the censored? It has {status.listing()}. List its ",
            Parameter("levels"),
            ", with that one first.",
        )
    return named[0]


def outcome_of(status: Variable, clock: Column) -> Variable:
    """Return the outcome. Its numbers only name events."""
    none = no_event(status)
    event = 1 - none if len(status) == 2 else None
    return replace(status, codes=status.numbers, event=event, by=f"{clock.name} = {clock.horizon:g}")


def standing(status: Variable, level: Indices, time: Floats, horizon: float) -> tuple[Indices, Mask]:
    """Return each row's level at the horizon, and whether that is unknown. An event at the horizon counts."""
    none = no_event(status)
    return np.where(time > horizon, none, level), ~(time >= horizon) & (level == none) | np.isnan(time)


class Weighted(NamedTuple):
    """Each row's weight, its pseudo-observation of each level, and whether Cox's model was fitted in any cell.

    `unseen` is the weight beyond 1 that an event at the horizon would have in the row's cell.
    """

    weights: Floats
    pseudo: Floats
    unseen: Floats
    cox: bool


@dataclass(frozen=True, eq=False)
class Cohort:
    """Rows of `count` people, with their total weight `mass`, their `time` and their `level` of the `status`."""

    clock: Column
    status: Variable
    level: Indices
    time: Floats
    count: Floats
    mass: Floats

    def __post_init__(self) -> None:
        if (self.standing[0] == no_event(self.status)).all():
            raise InputError(
                "No one has an event by the ",
                Parameter("horizon", self.clock.horizon),
                ". Is it in the units of the time?",
            )

    @property
    def standing(self) -> tuple[Indices, Mask]:
        return standing(self.status, self.level, self.time, self.clock.horizon)

    def weighted(self, axes: Mapping[Variable, Indices], covariates: "Covariates | None" = None) -> Weighted:
        """Allow for censoring within the cells of some axes, which a study's covariates may split further."""
        level, censored = self.standing
        weights, pseudo, unseen = np.ones(len(level)), np.eye(len(self.status))[level], np.zeros(len(level))
        cell, cox = np.ravel_multi_index([level * 0, *axes.values()], [1, *map(len, axes)]), False
        time, mass = self.time.clip(max=self.clock.horizon), self.mass * self.count.sum() / self.mass.sum()
        wholes = (np.flatnonzero(cell == at) for at in np.unique(cell[censored]))
        parts = [
            (rows, whole) for whole in wholes for rows in (covariates.cells(whole) if covariates else [whole])
        ]
        if covariates:
            covariates.check_levels([rows for rows, _ in parts], time, censored)
        for rows, whole in parts:
            model = Censoring(time[rows], censored[rows], mass[rows])
            staying = model.staying()[0]
            if staying < np.clip(_FEWEST_FOLLOWED / self.count[rows].sum(), *_LEAST_IN_A_CELL):
                raise self._unreached(self._who(axes, whole), some=len(rows) < len(whole))
            if covariates and staying < 1 and len((varying := covariates.varying(rows, whole))[1]):
                model.fit(*varying)
                cox = True
                if np.average(model.staying() < _LEAST_FOR_A_PERSON, weights=mass[rows]) > _FEW:
                    raise self._unreached(self._who(axes, whole), some=True)
            weights[rows], pseudo[rows] = model.weights(), model.pseudo(pseudo[rows])
            unseen[rows] = 1 / staying - 1
        return Weighted(weights, pseudo, unseen, cox)

    def _who(self, axes: Mapping[Variable, Indices], rows: Indices) -> str:
        """Describe a cell, with no level or number that too few people share."""
        levels = ", ".join(
            axis.masked(np.bincount(index, self.count, len(axis))).phrase(index[rows[0]])
            for axis, index in axes.items()
            if len(axis) > 1
        )
        size = self.count[rows].sum()
        people = f"{size:,.0f}" if size >= FEWEST_SHOWN else f"fewer than {FEWEST_SHOWN}"
        return f"the {people} people{levels and f' with {levels}'}"

    def _unreached(self, who: str, *, some: bool) -> InputError:
        cause = f"Of {who}, too few would stay uncensored"
        if some:
            cause = f"Given the covariates, some of {who} are all but sure to be censored"
        return InputError(
            f"Almost no one is followed to {self.status.by}. {cause}, so their risk is unknown. Give an earlier ",
            Parameter("horizon"),
            ", or leave out a covariate that sets them apart.",
        )

    def summary(self, weighted: Weighted, z: Indices, x: Indices, shape: tuple[int, ...]) -> FollowUp:
        """Describe the follow-up, given each row's weight, arm and treatment."""
        (level, censored), horizon, people = self.standing, self.clock.horizon, np.zeros(shape)
        np.add.at(people, (z, x), self.count)
        arm = z * (len(people) <= _MOST_CURVES and people.sum(axis=1).min() >= FEWEST_SHOWN)
        times, time, plain = np.linspace(0, horizon, _STEPS + 1), self.time.clip(max=horizon), self.mass * 0.0
        for rows in (arm == at for at in range(arm.max() + 1)):
            plain[rows] = Censoring(time[rows], censored[rows], self.mass[rows]).weights()

        def curves(weights: Floats) -> Floats:
            found = np.zeros((arm.max() + 1, len(times), len(self.status)))
            np.add.at(found, (arm, np.searchsorted(times, time), level), self.mass * weights)
            found = found.cumsum(axis=1) / found.sum(axis=(1, 2), keepdims=True)
            found[..., no_event(self.status)] += 1 - found.sum(axis=2)
            return np.asarray(found)

        lost = round(self.count[censored].sum())
        return FollowUp(
            self.clock.name,
            horizon,
            lost,
            people,
            times,
            curves(weighted.weights),
            curves(plain),
            weighted.cox,
        )
