"""A study's rows at the horizon."""

from collections.abc import Collection, Iterable
from dataclasses import replace

import numpy as np

from ivbits.core.description import Description
from ivbits.core.follow_up import BY_CENSORING, CENSORED, UNSEEN, pseudo_name
from ivbits.core.variable import Variable
from ivbits.data.labels.column import Column
from ivbits.data.rows.store import Rows, joined
from ivbits.data.survival.covariates import Covariates
from ivbits.data.survival.horizon import Cohort, standing

# An instrument or a treatment with more levels is taken as a covariate.
_MOST_LEVELS = 4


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
    levels = rows.levels.keys() - {*settled, *amounts}
    numbers = rows.numbers.keys() - {*settled, *described.fixed_effects}
    weighted = cohort.weighted(axes, Covariates(rows, levels, numbers) if levels or numbers else None)
    follow_up, cells = cohort.summary(weighted, z, x, described.cells.shape[1:3]), 0 * described.cells
    rows = at_horizon(rows, status, clock)
    np.add.at(cells[0], (z, x, rows.y), rows.count * (1 - rows.axes.pop("lost")))
    described = replace(described, cells=cells, follow_up=follow_up, lost=described.lost + follow_up.censored)
    if follow_up.censored:
        left_out = {**described.left_out, CENSORED: follow_up.censored}
        described = replace(described, left_out=left_out, weight=described.weight or BY_CENSORING)
    added = {pseudo_name(at): one for at, one in enumerate(weighted.pseudo.T)} | {UNSEEN: weighted.unseen}
    seen = replace(rows, weight=rows.weight * weighted.weights).take(weighted.weights > 0)
    return described, seen, replace(rows, numbers=rows.numbers | added)
