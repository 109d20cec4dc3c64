"""Putting counted groups into a Table."""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ivbits.core.arrays import Floats, Indices, normalised
from ivbits.core.cells import require_two_levels, rows_left_out
from ivbits.core.description import Description
from ivbits.core.follow_up import BY_CENSORING, CENSORED
from ivbits.core.sizes import MAX_LEVELS, check_shape
from ivbits.core.table import Table
from ivbits.core.weights import Clusters, Weights
from ivbits.data.counting.axes import Axes, Axis, axis_of, combined, merged
from ivbits.data.counting.tally import Tally
from ivbits.data.labels.column import AMOUNTS, Column
from ivbits.data.survival.horizon import Cohort
from ivbits.errors import InputError, Parameter

_FEW_ROWS_PER_CELL = 20


def assemble(tally: Tally, axes: Axes) -> Table:
    """Build the table."""
    check_two_levels(tally, axes)
    table, special = _counted(tally, axes), {column.role: column for column in tally.columns}
    notes = notes_on(tally, axes)
    if not special.keys() & {"count", "probability", "time"}:
        notes += _if_counts(table.cells, table.weights)
    table = replace(table, left_out=tally.left_out, notes=notes, source=tally.source.name)
    if tally.clock:
        table = _followed(table, tally, axes)
    if known := special.get("probability"):
        check_sums_to_one(tally, known.name)
        left_out = {why: rows for why, rows in tally.left_out.items() if why != f"zero {known.name}"}
        return replace(
            table, cells=table.mass / table.mass.sum(), exact=True, weights=None, left_out=left_out
        )
    return replace(table, cuts_tried=math.prod(axis.cuts_tried for axis in axes.values()))


def with_lost(tally: Tally, axes: Axes) -> Table:
    """Build the table with its `lost`, who lack only an outcome, and with `with_lost` if each has a place in it."""
    everyone = tally.with_lost
    table = assemble(tally, axes)
    table = replace(table, lost=everyone.size - round(table.cells.sum()))
    if table.lost:
        with suppress(InputError):  # Only an analysis that needs them should refuse.
            index = np.full(len(tally.kept), len(table.outcome))
            index[tally.kept] = merged(axes, "outcome").index
            if tally.clock:
                level, censored = _cohort(tally, axes).standing
                index[tally.kept] = np.where(censored, len(table.outcome), level)
            outcome = Axis(table.outcome.or_lost(), index[everyone.kept], index)
            column = next(column for column in axes if column.role == "outcome")
            return replace(table, with_lost=_counted(everyone, place_lost(tally, axes) | {column: outcome}))
    return table


def _cohort(tally: Tally, axes: Axes) -> Cohort:
    assert tally.clock
    status, groups = merged(axes, "outcome"), tally.groups
    figures = groups.figure(f"least_{tally.clock.key}"), groups.rows, groups.people
    return Cohort(tally.clock, status.variable, status.index, *(one[tally.kept] for one in figures))


def _followed(table: Table, tally: Tally, axes: Axes) -> Table:
    """Return the table of outcomes at the horizon, weighted for censoring within each stratum, arm and treatment."""
    cohort, (*cell, _) = _cohort(tally, axes), (merged(axes, role) for role in MAX_LEVELS)
    (v, z, x), y = (axis.index for axis in cell), cohort.standing[0]
    weighted = cohort.weighted({axis.variable: axis.index for axis in cell})
    follow_up = cohort.summary(weighted, z, x, table.shape[:2])
    recoded = {one: replace(axis, index=y) if one.role == "outcome" else axis for one, axis in axes.items()}
    seen = _counted(tally, recoded, weighted.weights if follow_up.censored else None)
    if seen.weights and not (table.weights or table.clusters):
        spread, centred = (
            np.zeros(seen.cells.shape + seen.shape[-1:]),
            weighted.pseudo - normalised(seen.mass, 3)[v, z, x],
        )
        np.add.at(spread, (v, z, x), np.einsum("g,ga,gb->gab", cohort.count, centred, centred))
        seen = replace(seen, weights=replace(seen.weights, spread=spread))
    left_out = dict(table.left_out) | ({CENSORED: follow_up.censored} if follow_up.censored else {})
    return replace(seen, left_out=left_out, notes=table.notes, source=table.source, follow_up=follow_up)


def place_lost(tally: Tally, axes: Axes) -> dict[Column, Axis]:
    """Return the axes, but for the outcome, of the tally `with_lost`. Refuse any of the lost who have no place."""
    everyone = tally.with_lost
    for column in tally.columns:
        if column.role in AMOUNTS:
            everyone.check(column)
    wider = {
        column: replace(axis, index=axis.positions[tally.index[column][everyone.kept]])
        for column, axis in axes.items()
        if column.role != "outcome"
    }
    for column, axis in wider.items():
        if axis.index.min() < 0 or merged(wider, column.role).variable != merged(axes, column.role).variable:
            raise InputError(f"Some level of the {column.role} has no one with an outcome.")
    return wider


def notes_on(tally: Tally, axes: Axes) -> tuple[str, ...]:
    """Return what a reader should be told about the file and the columns."""
    return sum((axis.notes for axis in axes.values()), tally.source.notes)


def _counted(tally: Tally, axes: Axes, factor: Floats | None = None) -> Table:
    """Return the cells, the weights and the clusters of the kept groups. A `factor` for censoring weights each."""
    final = [merged(axes, role) for role in MAX_LEVELS]
    strata, z, x, y = variables = [axis.variable for axis in final]
    shape = tuple(map(len, variables))
    check_shape([variable.name for variable in variables], shape)
    cell = np.asarray(np.ravel_multi_index([axis.index for axis in final], shape))
    cells, totals, squares = (
        sums(tally, cell, math.prod(shape), power, factor).reshape(shape) for power in range(3)
    )
    special = {column.role: column for column in tally.columns}
    weighted, clusters = special.get("weight") or special.get("probability"), None
    name = weighted.name if weighted else None if factor is None else BY_CENSORING
    if column := special.get("cluster"):
        pairs, index = combined([axis_of(tally, column).index, cell])
        clusters = Clusters(
            column.name, pairs[:, 0].copy(), pairs[:, 1].copy(), sums(tally, index, factor=factor)
        )
    return Table(
        cells,
        z,
        x,
        y,
        strata if "covariates" in special else None,
        weights=Weights(name, totals, squares) if name else None,
        clusters=clusters,
    )


def sums(tally: Tally, index: Indices, size: int = 0, power: int = 1, factor: Floats | None = None) -> Floats:
    """Sum a power of the weights over the kept groups with each index. Power 0 counts rows."""
    parts, times = reversed(tally.groups.powers[power]), 1 if factor is None else factor**power * (factor > 0)
    return np.asarray(sum(np.bincount(index, part[tally.kept] * times, size) for part in parts), float)


def _if_counts(cells: Floats, weights: Weights | None) -> tuple[str, ...]:
    """Point to `count` if the rows look like the cells of a table. With whole weights, they surely are."""
    rows = cells.sum()
    distinct = cells.max() == 1 and rows >= 4
    if weights is None:
        note = (
            "Each row was counted as one person, but no two are alike, as in a table of counts. "
            "If it is one, name its count column."
        )
        return (note,) * bool(distinct and rows > max(cells.size / 2, 4))
    whole = (weights.totals % 1 == 0).all() and weights.totals.sum() > rows
    if distinct and (whole or abs(weights.totals.sum() - 1) <= 1e-6):
        raise InputError(
            f"No two rows are alike, so {weights.name!r} looks like the cells of a table. As ",
            Parameter("weight"),
            f" it would make a sample of {rows:.0f} people. Give it as ",
            Parameter("count" if whole else "probability", weights.name),
            ".",
        )
    note = (
        f"Each of the {rows:,.0f} rows was taken as one person with a survey weight. "
        f"If {weights.name} holds numbers of people, name it as the count column instead."
    )
    return (note,) * bool(whole and rows <= _FEW_ROWS_PER_CELL * np.count_nonzero(cells))


def check_sums_to_one(tally: Tally, name: str) -> None:
    """Refuse probabilities that are not one joint distribution. People with no outcome may be part of it."""
    totals = [tally.groups.people[one.kept].sum() for one in (tally, tally.with_lost)]
    if not np.isclose(totals, 1, 0, 1e-6).any():
        raise InputError(
            f"The probabilities in {name!r} must sum to 1 over the rows used, but they sum to {totals[0]:.8g}."
            f"{rows_left_out(tally.left_out)} Multiply P(x, y | z) by P(z). For a sample, name the column in ",
            Parameter("count"),
            " or ",
            Parameter("weight"),
            ".",
        )


def check_instrument(table: Table | Description) -> None:
    """Refuse an instrument that never varies within a stratum."""
    variable = table.instrument
    if table.cells.any(axis=(2, 3)).sum(axis=1).max() < 2:
        how = f": it is {variable.listing()}" if len(variable) == 1 else " within each stratum"
        raise InputError(
            f"The instrument {variable.name!r} is constant in the rows used{how}. It needs at least two "
            f"levels.{rows_left_out(table.left_out)}"
        )


def check_two_levels(tally: Tally, axes: Axes) -> None:
    """Refuse a treatment or an outcome that does not vary."""
    for role in ("treatment", "outcome"):
        require_two_levels(role, merged(axes, role).variable, tally.left_out)
