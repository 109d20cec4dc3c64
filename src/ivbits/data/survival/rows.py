"""A study's rows at the horizon."""

from collections.abc import Collection, Iterable
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array, hstack

from ivbits.core.description import Description
from ivbits.core.follow_up import BY_CENSORING, CENSORED, pseudo_name
from ivbits.core.variable import Variable
from ivbits.data.labels.column import Column
from ivbits.data.rows.store import Rows, joined
from ivbits.data.survival.horizon import Cohort, standing

# An instrument or a treatment with more levels enters Cox's model, in place of having a model for each.
_MOST_LEVELS = 4
_MOST_DEVIATIONS = 4.0


def at_horizon(rows: Rows, status: Variable, clock: Column) -> Rows:
    """Return the rows with their outcome at the horizon. Those who have none are marked as lost."""
    y, censored = standing(status, rows.y, rows.numbers[clock.name], clock.horizon)
    numbers = {status.name: np.array(status.numbers)[y]} if status.numbers else {}
    axes = rows.axes | {"y": y, "lost": rows.axes.get("lost", 0 * y) | censored}
    return replace(rows, axes=axes, levels=rows.levels | {status.name: y}, numbers=rows.numbers | numbers)


def followed(
    batches: Iterable[Rows], described: Description, clock: Column, amounts: Collection[str]
) -> tuple[Description, Rows, Rows]:
    """Return the description, the weighted rows whose outcome is seen, and all the rows with pseudo-observations."""
    rows, status = joined(batches), described.outcome
    cohort = Cohort(clock, status, rows.y, rows.numbers[clock.name], rows.count.astype(float), rows.weight)
    z, x = (rows.axes.get(axis, 0 * rows.y) for axis in "zx")
    axes = {
        one: at
        for one, at in ((described.instrument, z), (described.treatment, x))
        if 0 < len(one) <= _MOST_LEVELS
    }
    settled = {status.name, clock.name, *described.placebos, *(one.name for one in axes if not one.merged)}
    features = [_dummies(rows, name) for name in sorted(rows.levels.keys() - {*settled, *amounts})]
    features += [
        _curve(rows, name) for name in sorted(rows.numbers.keys() - {*settled, *described.fixed_effects})
    ]
    weights, pseudo = cohort.weighted(axes, hstack(features, "csr") if features else None)
    follow_up, cells = cohort.summary(weights, z, x, described.cells.shape[1:3]), 0 * described.cells
    rows = at_horizon(rows, status, clock)
    np.add.at(cells[0], (z, x, rows.y), rows.count * (1 - rows.axes.pop("lost")))
    described = replace(described, cells=cells, follow_up=follow_up, lost=described.lost + follow_up.censored)
    if follow_up.censored:
        left_out = {**described.left_out, CENSORED: follow_up.censored}
        described = replace(described, left_out=left_out, weight=described.weight or BY_CENSORING)
    everyone = replace(rows, numbers=rows.numbers | {pseudo_name(at): one for at, one in enumerate(pseudo.T)})
    return described, replace(rows, weight=rows.weight * weights).take(weights > 0), everyone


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
