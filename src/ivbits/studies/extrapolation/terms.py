"""The functions of the covariates with which the effect may vary."""

from collections.abc import Callable, Collection

import numpy as np
from scipy.special import chdtrc

from ivbits.core.arrays import Floats, Indices, ratio
from ivbits.data.rows import Rows
from ivbits.errors import InputError
from ivbits.inference.variance import indicators, summed
from ivbits.studies.extrapolation.system import System
from ivbits.studies.linear.design import sample_of
from ivbits.studies.nuisance.crossfit import CrossFit

# A rarer level has so weak a first stage of its own that it would cost most studies their answer.
_COMMON = 0.05
# Fixed effects have many levels, so only larger ones are terms without a test, which can miss a real difference.
_LARGE = 0.1
# The level of the tests that add terms.
_SHOWN = 0.01
_MOST_TERMS, _MOST_IN_A_BENCHMARK = 64, 12


class Terms:
    """The amounts, their common levels, and all of the benchmark. Then any curves and other levels that the data show.

    An amount's levels are whether it is blank.

    Attributes:
        parts: Each covariate's terms, with axes (row, term).
        common: A constant, and a dummy for each common level outside the benchmark, even of a fixed effect.
        curved: The covariates whose squares are terms.
        pooled: Those with levels that have no term.
        system: The moments of all the terms.
    """

    def __init__(self, study: CrossFit, like: tuple[str, ...], moments: Callable[[Floats], System]) -> None:
        self.like, self._mass = like, sample_of(rows := study.all_rows()).mass
        amounts, levels = _read(study, rows)
        dummies = {name: self._dummies(level, _COMMON) for name, level in levels.items()}
        self.common = np.column_stack(
            [np.ones(len(self._mass)), *(dummies[one] for one in dummies if one not in like)]
        )
        dummies |= {name: self._dummies(levels[name], _LARGE) for name in study.description.fixed_effects}
        self.curved: list[str] = []
        freed = list(like)
        for last in (False, True):
            dummies |= {name: self._dummies(levels[name], 0, name) for name in freed}
            self.parts = dict(dummies)
            for name, values in amounts.items():
                self.parts[name] = np.c_[dummies[name], values ** ([1, 2] if name in self.curved else 1)]
            self.pooled = [name for name, level in levels.items() if dummies[name].shape[1] < level.max()]
            columns = self.columns(self.parts)
            _check(columns.shape[1], _MOST_TERMS, "the covariates")
            _check(self.columns(like).shape[1] - 1, _MOST_IN_A_BENCHMARK, "the benchmark")
            self.system = moments(columns)
            if not last:
                self.curved = [name for name, values in amounts.items() if _curves(self.system, values)]
                freed = [name for name in self.pooled if _differs(self.system, levels[name])]

    def columns(self, names: Collection[str]) -> Floats:
        """Return a constant, and some covariates' terms."""
        return np.column_stack(
            [np.ones(len(self._mass)), *(self.parts[one] for one in self.parts if one in names)]
        )

    def _dummies(self, level: Indices, least: float, name: str = "") -> Floats:
        """Return a column for each level with that share of people, but the commonest, which takes in the rest."""
        shares = summed(level, self._mass) / self._mass.sum()
        shares[shares.argmax()] = -1
        kept = np.flatnonzero(shares >= least)
        _check(len(kept), _MOST_TERMS, f"the levels of {name!r}")
        return np.asarray(level[:, None] == kept, float)

    def multiples(self) -> dict[str, float]:
        """Return how far each covariate's own part sets the compliers' effect apart, relative to the benchmark's."""
        system, slopes, shifts = self.system, self.system.direction[1:], {}
        weighted = system.terms.T * self._mass
        moved = weighted @ (system.index * system.controls.residuals(system.responses)[:, 1])
        for group in [
            self.like,
            *((one,) for one in self.parts if one not in self.like and self.parts[one].size),
        ]:
            others = weighted @ self.columns(self.parts.keys() - group)
            shifts[", ".join(group)] = abs(moved @ (slopes - others @ np.linalg.lstsq(others, slopes)[0]))
        unit = shifts[", ".join(self.like)]
        return {name: float(shift / unit) for name, shift in shifts.items() if unit}


def _check(count: int, most: int, subject: str) -> None:
    if count > most:
        raise InputError(
            f"The effect varies, or may, with {subject}, which would take {count:,} terms. "
            f"It cannot be extrapolated over more than {most}."
        )


def _read(study: CrossFit, rows: Rows) -> tuple[dict[str, Floats], dict[str, Indices]]:
    """Return the covariates that are amounts, centred and with 0 where blank, and each covariate's levels."""
    amounts, levels = {}, {}
    for name in study.description.covariates:
        values = rows.levels[name] if name in study.always_levels else rows.numbers[name]
        distinct, level = np.unique(values, return_inverse=True)
        if name not in study.always_levels and np.isfinite(distinct).sum() > 2:
            values = values / np.nanmax(np.abs(values))
            amounts[name], level = np.nan_to_num(values - np.nanmean(values))[:, None], 1 * np.isnan(values)
        levels[name] = level
    return amounts, levels


def _curves(system: System, values: Floats) -> bool:
    """Whether the moment of an amount's square is clearly not zero, allowing for the slopes that were fitted."""
    sample, direction = system.controls.sample, system.direction
    instrument = system.controls.residuals(system.index[:, None] * values**2)[:, 0]
    totals = sample.mass * instrument @ system.columns
    instrument -= system.instruments @ (totals[1:] @ system.inverse)
    variance = sample.variances(instrument * (system.noise @ direction))
    return bool(chdtrc(1, ratio((totals @ direction) ** 2, variance)) < _SHOWN)


def _differs(system: System, level: Indices) -> bool:
    """Whether the levels' own moments are clearly not all zero. A level within one cluster cannot show that."""
    way = system.controls.sample.ways[0]
    scores = indicators(level, system.index * (system.noise @ system.direction))
    units = indicators(
        np.arange(len(level)) if way.unit is None else way.unit, np.sqrt(way.mass * way.inside)
    )
    squares = ratio((way.mass @ scores) ** 2, ((units.T @ scores) ** 2).sum(axis=0))
    return bool(chdtrc(max(np.count_nonzero(squares) - 1, 1), squares.sum()) < _SHOWN)
