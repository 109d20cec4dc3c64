"""The axes of a table: where each kept group of rows lies on each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from ivbits.core.arrays import Floats, Indices
from ivbits.core.information import entropy
from ivbits.core.variable import Variable
from ivbits.data.counting.tally import MOST_FRACTIONAL_LEVELS, Tally
from ivbits.data.labels.bins import Cuts, InformativeCuts, Quantiles
from ivbits.data.labels.column import AMOUNTS, Column
from ivbits.data.labels.levels import label_levels


@dataclass(frozen=True)
class Axis:
    """A variable, and the level of each kept group."""

    variable: Variable
    index: Indices
    notes: tuple[str, ...] = ()
    cuts_tried: int = 1


def axes_of(tally: Tally, among: Sequence[Column] = ()) -> dict[Column, Axis]:
    """Return an axis for each instrument, treatment, outcome and covariate, with its final bins."""
    columns = [column for column in among or tally.columns if column.role not in ("cluster", *AMOUNTS)]
    axes = {column: axis_of(tally, column) for column in columns}
    for column in columns:
        if isinstance(column.rule, InformativeCuts):
            others = [
                axes[other].index for other in columns if other is not column and other.role != "covariates"
            ]
            rest = combined(others)[1]
            axes[column] = _most_informative(column, axes[column], rest, tally.groups.rows[tally.kept])
        if column.role == "outcome":
            variable = replace(axes[column].variable.with_event(column.event), extent=tally.extent(column))
            axes[column] = replace(axes[column], variable=variable)
    return axes


def axis_of(tally: Tally, column: Column) -> Axis:
    """Return a column's axis, before any search for informative cuts."""
    coded = tally.groups.keys[column.key]
    if column.cuts is not None:
        return _binned(column, column.cuts, np.array(coded.values, dtype=np.intp)[coded.index[tally.kept]])
    levels = label_levels(tally.source, column, tally.spellings(column))
    positions = [-1 if one is None else levels.position.get(one, -1) for one in tally.meanings[column]]
    notes, variable = levels.notes, levels.variable
    many_numbers = len(variable) > MOST_FRACTIONAL_LEVELS and variable.numbers and not variable.codes
    if many_numbers and column.role == "instrument" and not (variable.ordered or column.any_levels):
        notes += (
            f"Each of the {len(variable)} whole numbers in {column.name} is a level. "
            "If it is a measurement, give bins for it.",
        )
    return Axis(variable, np.array(positions, dtype=np.intp)[coded.index[tally.kept]], notes)


def _binned(column: Column, cuts: Cuts, index: Indices) -> Axis:
    occupied = np.unique(index)
    empty = ", ".join(label for at, label in enumerate(cuts.labels()) if at not in occupied)
    notes = column.notes
    labelled = [code for code in column.field.labels if code not in column.missing_numbers]
    if labelled:
        shown = ", ".join(repr(column.field.labels[code]) for code in labelled[:5]) + ", …" * (
            len(labelled) > 5
        )
        notes += (f"The labelled values of {column.name} ({shown}) are binned by their codes.",)
    if isinstance(column.rule, Quantiles) and cuts.points:
        bins = len(cuts.points) + 1
        tied = f" Tied values leave {bins} bins, not {column.rule.bins}." * (bins < column.rule.bins)
        notes += (f"{column.name} is cut at its quantiles: {cuts.listing(cuts.points)}.{tied}",)
    if empty and column.role == "outcome":
        notes += (f"No row has {column.name} in {empty}.",)
    elif empty:
        # An arm or a stratum with no one in it has no distribution.
        notes += (f"No row has {column.name} in {empty}, so each such bin is joined to its neighbour.",)
        cuts, index = cuts.at(cuts.points[at] for at in occupied[:-1]), np.searchsorted(occupied, index)
    return Axis(_variable(column, cuts), index, notes)


def _variable(column: Column, cuts: Cuts) -> Variable:
    return Variable(column.name, cuts.labels(), cuts=cuts.points, closed=cuts.closed)


def _most_informative(column: Column, grid: Axis, rest: Indices, rows: Floats) -> Axis:
    assert isinstance(column.rule, InformativeCuts) and grid.variable.cuts is not None
    joint = np.zeros((len(grid.variable), rest.max() + 1))
    np.add.at(joint, (grid.index, rest), rows)
    joint /= joint.sum()

    def information(chosen: tuple[int, ...]) -> float:
        """I(bins; rest) less H(rest), rounded so that the first of equally good cuts wins."""
        table = np.add.reduceat(joint, [0, *(at + 1 for at in chosen)])
        return round(entropy(table.sum(axis=1)) - entropy(table), 12)

    points = grid.variable.cuts
    choices = list(combinations(range(len(points)), min(column.rule.bins - 1, len(points))))
    best = max(choices, key=information)
    cuts = Cuts(points[at] for at in best).of_dates(column.dates is not None)
    note = (
        f"{column.name} is cut at {cuts.listing(cuts.points)}, which keeps the most mutual information among "
        f"{len(choices)} sets of cuts at its deciles."
    )
    return Axis(_variable(column, cuts), np.searchsorted(best, grid.index), (note,), len(choices))


def combined(indices: Sequence[Indices]) -> tuple[Indices, Indices]:
    """Return the combinations that occur, the first index varying slowest, and each group's combination."""
    index = np.zeros_like(indices[0])
    for part in indices:
        _, first, index = np.unique(index * (part.max() + 1) + part, return_index=True, return_inverse=True)
    return np.column_stack([part[first] for part in indices]), index


def merged(axes: Sequence[Axis]) -> Axis:
    """Merge axes into one, whose levels are the combinations that occur."""
    if len(axes) == 1:
        return axes[0]
    variables = [axis.variable for axis in axes]
    occurring, index = combined([axis.index for axis in axes])
    labels = tuple(
        ", ".join(str(variable.levels[at]) for variable, at in zip(variables, combination, strict=True))
        for combination in occurring
    )
    name = ", ".join(variable.name for variable in variables)
    return Axis(Variable(name, labels, merged=any(variable.merged for variable in variables)), index)
