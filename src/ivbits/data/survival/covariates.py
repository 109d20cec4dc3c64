"""A study's covariates in the model of censoring. Common values get cells of their own, and the rest is Cox's."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
from scipy.sparse import csr_array, hstack

from ivbits.core.arrays import Floats, Indices, Mask
from ivbits.data.rows.store import Rows
from ivbits.errors import InputError, Parameter

# The precisions of normal priors on the log hazard ratios. Levels can be as many as the data allow, so the bias of
# shrinking them does not fade by itself. Theirs is slight, but in an arm and treatment of few times √n people.
_RIDGE, _LEAST_RIDGE, _SMALL_CELL = 4.0, 0.05, 2.5
_MOST_DEVIATIONS = 4.0
# A cell needs so many people for each covariate. It must also grow as √n, so that its bias stays below the error.
_FOR_A_COVARIATE, _FOR_A_ROOT = 50, 3
# So many times √n whole follow-ups may be left with no one of their level to stand for them.
# At twice this, the worst designs missed 12% to 15% of the time.
_MOST_STRANDED = 0.5


class Covariates:
    """The columns of some rows that are taken as `levels`, and as `numbers`."""

    def __init__(self, rows: Rows, levels: Collection[str], numbers: Collection[str]) -> None:
        blocks = [(_dummies(rows, name), True) for name in sorted(levels)]
        blocks += [(_curve(rows, name), False) for name in sorted(numbers)]
        self._features = hstack([block for block, _ in blocks], "csr")
        self._is_level = np.concatenate([np.full(block.shape[1], level) for block, level in blocks])
        names, self._count = sorted({*levels, *numbers}), rows.count
        self._root = np.sqrt(rows.count.sum())
        self._least = max(_FOR_A_COVARIATE * len(names), _FOR_A_ROOT * self._root)
        self._levels = {name: rows.levels[name] + 1 for name in sorted(levels)}
        columns = (rows.levels[name] if name in levels else rows.numbers[name] for name in names)
        codes = (np.unique(column, return_inverse=True)[1] for column in columns)
        common = (code for code in codes if np.bincount(code, rows.count).max() >= self._least)
        self._codes = sorted(common, key=lambda code: int(code.max()))

    def cells(self, rows: Indices) -> list[Indices]:
        """Split some rows by each covariate in turn, from that with the fewest values, while the parts stay large."""
        parts = [rows]
        for code in self._codes:
            parts = [one for part in parts for one in self._split(part, code[part])]
        return parts

    def _split(self, rows: Indices, code: Indices) -> Iterator[Indices]:
        sizes = np.bincount(code, self._count[rows])
        alone = sizes >= self._least
        if 0 < sizes @ ~alone < self._least:  # The rare values join the smallest common one.
            alone[np.where(alone, sizes, np.inf).argmin()] = False
        part = np.where(alone[code], code, -1)
        return (rows[part == at] for at in np.unique(part))

    def check_levels(self, cells: list[Indices], time: Floats, censored: Mask) -> None:
        """Refuse levels so small that many of the censored leave no one like them to carry their weight."""
        for name, level in self._levels.items():
            stranded, remaining = 0.0, self._count * censored * (1 - time / time.max())
            for rows in cells:
                last = np.full(level[rows].max() + 1, -np.inf)
                np.maximum.at(last, level[rows], np.where(censored[rows], -np.inf, time[rows]))
                stranded += float(remaining[rows] @ (time[rows] >= last[level[rows]]))
            if stranded > _MOST_STRANDED * self._root:
                raise InputError(
                    f"The levels of {name!r} are too small, or too briefly followed, to allow for censoring: many "
                    "are censored with no one of their level, arm and treatment followed further. Group its levels, "
                    "leave it out, or give an earlier ",
                    Parameter("horizon"),
                    ".",
                )

    def varying(self, rows: Indices, whole: Indices) -> tuple[Any, Floats]:
        """Return the features that vary among some rows of a `whole` arm and treatment, and the ridge of each."""
        features = self._features[rows]
        varies = np.flatnonzero((features.max(axis=0) - features.min(axis=0)).toarray())
        ridge = np.clip((_SMALL_CELL * self._root / self._count[whole].sum()) ** 2, _LEAST_RIDGE, _RIDGE)
        return features[:, varies], np.where(self._is_level[varies], ridge, _RIDGE)


def _dummies(rows: Rows, name: str) -> csr_array:
    return csr_array((np.ones(len(rows)), (np.arange(len(rows)), rows.levels[name] + 1)))


def _curve(rows: Rows, name: str) -> csr_array:
    """Return a number in standard units, its square, and whether it is missing."""
    missing = np.isnan(values := rows.numbers[name])
    values, count = np.nan_to_num(values) / (np.nanmax(np.abs(values)) or 1.0), rows.count * ~missing
    values = (values - np.average(values, weights=count)) * ~missing
    values /= np.sqrt(np.average(values**2, weights=count)) or 1.0
    values = values.clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)
    return csr_array(np.c_[values, values**2 / 2, missing])
