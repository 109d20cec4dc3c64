"""Putting counted groups into a Table."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ivbits.core.arrays import Floats, Indices
from ivbits.core.sizes import check_shape
from ivbits.core.table import Table
from ivbits.core.variable import Variable
from ivbits.core.weights import Clusters, Weights
from ivbits.data.counting.axes import Axis, combined, merged
from ivbits.data.counting.tally import Tally
from ivbits.data.labels.column import Column
from ivbits.errors import InputError, Parameter

_FEW_ROWS_PER_CELL = 20


def assemble(
    tally: Tally, axes: Mapping[Column, Axis], left_out: Mapping[str, int], beside: Sequence[Column] = ()
) -> Table:
    """Build the table. The columns `beside` are merged into the treatment, after it."""
    check_two_levels(axes, left_out)
    table, special = counted(tally, axes, beside), {column.role: column for column in tally.columns}
    notes = [*tally.source.notes, *(note for axis in axes.values() for note in axis.notes)]
    if not special.keys() & {"count", "probability"}:
        notes += _if_counts(table.cells, table.weights)
    table = replace(
        table,
        left_out=dict(left_out),
        cuts_tried=math.prod(axis.cuts_tried for axis in axes.values()),
        notes=tuple(notes),
        source=tally.source.name,
    )
    return _known(table, tally, special["probability"]) if "probability" in special else table


def counted(tally: Tally, axes: Mapping[Column, Axis], beside: Sequence[Column] = ()) -> Table:
    """Return the cells, the weights and the clusters of the kept groups."""
    by_role = {
        role: [axis for column, axis in axes.items() if column.role == role and column not in beside]
        for role in ("covariates", "instrument", "treatment", "outcome")
    }
    by_role["treatment"] += [axes[column] for column in beside]
    everyone = Axis(Variable("no instrument", ("all",)), np.zeros(tally.kept.sum(), np.intp))
    final = {role: merged(parts) if parts else everyone for role, parts in by_role.items()}
    shape = tuple(len(axis.variable) for axis in final.values())
    check_shape([axis.variable.name for axis in final.values()], shape)
    cell = np.asarray(np.ravel_multi_index([axis.index for axis in final.values()], shape))
    special = {column.role: column for column in tally.columns}
    weights = None
    if weighted := special.get("weight") or special.get("probability"):
        totals, squares = (_sums(tally, cell, math.prod(shape), power).reshape(shape) for power in (1, 2))
        weights = Weights(weighted.name, totals, squares)
    return Table(
        _sums(tally, cell, math.prod(shape), 0).reshape(shape),
        final["instrument"].variable,
        final["treatment"].variable,
        final["outcome"].variable,
        strata=final["covariates"].variable if by_role["covariates"] else None,
        weights=weights,
        clusters=_clusters(tally, special["cluster"], cell) if "cluster" in special else None,
    )


def _if_counts(cells: Floats, weights: Weights | None) -> list[str]:
    """Point to `count` if the rows look like the cells of a table. With whole weights, they surely are."""
    distinct = cells.max() == 1 and cells.sum() >= 4
    if weights is None:
        note = (
            "Each row was counted as one person, but no two are alike, as in a table of counts. "
            "If it is one, name its count column."
        )
        return [note] * bool(distinct and cells.sum() > max(cells.size / 2, 4))
    whole = bool((weights.totals % 1 == 0).all() and weights.totals.sum() > cells.sum())
    if distinct and (whole or math.isclose(weights.totals.sum(), 1, abs_tol=1e-6)):
        raise InputError(
            f"No two rows are alike, so {weights.name!r} looks like the {'counts' if whole else 'probabilities'} "
            "of a table. As ",
            Parameter("weight"),
            f" it would make a sample of {cells.sum():.0f} people. Give it as ",
            Parameter("count" if whole else "probability", weights.name),
            ".",
        )
    note = (
        f"Each of the {cells.sum():,.0f} rows was taken as one person with a survey weight. "
        f"If {weights.name} holds numbers of people, name it as the count column instead."
    )
    return [note] * bool(whole and cells.sum() <= _FEW_ROWS_PER_CELL * np.count_nonzero(cells))


def _known(table: Table, tally: Tally, column: Column) -> Table:
    left_out = {reason: rows for reason, rows in table.left_out.items() if reason != f"zero {column.name}"}
    assert tally.groups.weights is not None
    total, lost = table.mass.sum(), np.nansum([part[tally.lost] for part in tally.groups.weights[0]])
    # People with no outcome may be part of the distribution.
    check_sums_to_one(column.name, total + lost if abs(total + lost - 1) <= 1e-6 else total, left_out)
    cells = table.mass / table.mass.sum()
    return replace(table, cells=cells, exact=True, weights=None, left_out=left_out, cuts_tried=1)


def check_sums_to_one(name: str, total: float, left_out: Mapping[str, int]) -> None:
    """Refuse probabilities that are not one joint distribution."""
    if abs(total - 1) > 1e-6:
        raise InputError(
            f"The probabilities in {name!r} must sum to 1 over the rows used, but they sum to {total:.8g}."
            f"{in_words(left_out)} Multiply P(x, y | z) by P(z). For a sample, name the column in ",
            Parameter("count"),
            " or ",
            Parameter("weight"),
            ".",
        )


def check_instrument(variable: Variable, rows: Floats, left_out: Mapping[str, int]) -> None:
    """Refuse an instrument that never varies, given the rows with axes (stratum, z)."""
    if np.count_nonzero(rows, axis=1).max() < 2:
        how = f": it is {variable.listing()}" if len(variable) == 1 else " within each stratum"
        raise InputError(
            f"The instrument {variable.name!r} is constant in the rows used{how}. It needs at least two "
            f"levels.{in_words(left_out)}"
        )


def check_two_levels(axes: Mapping[Column, Axis], left_out: Mapping[str, int]) -> None:
    """Refuse a treatment or an outcome that does not vary."""
    for role in ("treatment", "outcome"):
        variable = merged([axis for column, axis in axes.items() if column.role == role]).variable
        if len(variable) < 2:
            raise InputError(
                f"The {role} {variable.name!r} has only one level, {variable.listing()}. "
                f"It needs at least two.{in_words(left_out)}"
            )


def in_words(left_out: Mapping[str, int]) -> str:
    """Return a sentence to append to a refusal, since rows left out are often its cause."""
    reasons = "; ".join(f"{rows:,} for {reason}" for reason, rows in left_out.items())
    return f" Rows left out: {reasons}." if left_out else ""


def _sums(tally: Tally, index: Indices, size: int, power: int) -> Floats:
    """Sum a power of the weights over the kept groups with each index. Power 0 counts rows."""
    groups = tally.groups
    parts = [groups.rows] if power == 0 or groups.weights is None else groups.weights[power - 1][::-1]
    return np.asarray(sum(np.bincount(index, part[tally.kept], size) for part in parts), dtype=float)


def _clusters(tally: Tally, column: Column, cell: Indices) -> Clusters:
    numbers = tally.cluster_numbers(column)
    pairs, index = combined([numbers[tally.groups.keys[column.key].index[tally.kept]], cell])
    return Clusters(column.name, pairs[:, 0].copy(), pairs[:, 1].copy(), _sums(tally, index, len(pairs), 1))
