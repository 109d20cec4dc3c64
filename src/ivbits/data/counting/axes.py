"""The axes of a table: where each kept group of rows lies on each."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import combinations, count

import numpy as np

from ivbits.core.arrays import Floats, Indices
from ivbits.core.information import entropy
from ivbits.core.variable import Variable, listed
from ivbits.data.counting.tally import MOST_FRACTIONAL_LEVELS, Tally
from ivbits.data.labels.bins import Cuts, InformativeCuts, Quantiles
from ivbits.data.labels.column import VARIABLES, Column, Raw
from ivbits.data.labels.levels import FEW_LEVELS, label_levels
from ivbits.data.survival.horizon import outcome_of
from ivbits.errors import InputError


@dataclass(frozen=True)
class Axis:
    """A variable. Clusters, weights and a study's plain numbers have no levels.

    Attributes:
        index: The level of each kept group.
        positions: For one column, the level of each value of its key, or -1. For several, the combinations of
            their levels that occur, with axes (level, column).
    """

    variable: Variable
    index: Indices
    positions: Indices
    notes: tuple[str, ...] = ()
    cuts_tried: int = 1


Axes = Mapping[Column, Axis]


def axes_of(tally: Tally) -> dict[Column, Axis]:
    """Return an axis for each instrument, treatment, outcome and covariate, with its final bins."""
    axes = {column: axis_of(tally, column) for column in tally.columns if column.role in VARIABLES}
    for column, axis in axes.items():
        if isinstance(column.rule, InformativeCuts):
            rest = combined(axes[one].index for one in axes if one is not column and one.role != "covariates")
            axis = _most_informative(column, axis, rest[1], tally.groups.rows[tally.kept], column.rule.bins)
        if column.role == "outcome":
            variable = replace(axis.variable.with_event(column.event), extent=tally.extent(column))
            axis = replace(axis, variable=outcome_of(variable, tally.clock) if tally.clock else variable)
        axes[column] = axis
    return axes


def axis_of(tally: Tally, column: Column) -> Axis:
    """Return a column's axis, before any search for informative cuts."""
    variable, notes = Variable(column.name, ()), column.notes
    position: Mapping[Raw, int] = {0: 0}
    if column.role == "cluster":
        names = sorted(tally.distinct(column), key=lambda name: (isinstance(name, str), name))
        if len(names) < 2:
            raise InputError(f"{column.name!r} has only one cluster. Sampling error needs at least two.")
        position = {name: at for at, name in enumerate(names)}
    elif column.cuts and column.rule:
        variable, position, notes = _binned(column, column.cuts, sorted(tally.distinct(column)))
    elif not column.measured:
        present, plain = (
            tally.distinct(column),
            not (column.declared or column.field.labels or column.field.order),
        )
        if plain and len(present) > FEW_LEVELS and {*map(type, present)} == {int}:  # Codes have no spelling.
            position, notes = dict(zip(sorted(present), count())), ()
            variable = Variable(column.name, tuple(sorted(present)))
        else:
            variable, position, notes = label_levels(tally.source, column, tally.spellings(column))
        many_numbers = len(variable) > MOST_FRACTIONAL_LEVELS and variable.numbers and not variable.codes
        if many_numbers and column.role == "instrument" and not (variable.ordered or column.uses):
            notes += (
                f"Each of the {len(variable)} whole numbers in {column.name} is a level. "
                "If it is a measurement, give bins for it.",
            )
    positions = np.array([position.get(meaning, -1) for meaning in tally.meanings[column]], np.intp)
    return Axis(variable, positions[tally.index[column][tally.kept]], positions, notes)


def _binned(
    column: Column, cuts: Cuts, occupied: list[int]
) -> tuple[Variable, dict[Raw, int], tuple[str, ...]]:
    name, notes, labels = column.name, column.notes, cuts.labels()
    if labelled := [one for code, one in column.field.labels.items() if code not in column.missing_values]:
        # Few people may share a covariate's label.
        shown = f" ({listed(labelled, 5)})" * (column.role != "covariates")
        notes += (f"The labelled values of {name}{shown} are binned by their codes.",)
    if isinstance(column.rule, Quantiles) and cuts.points:
        tied = f" Tied values leave {len(labels)} bins, not {column.rule.bins}." * (
            len(labels) < column.rule.bins
        )
        notes += (f"{name} is cut at its quantiles: {cuts.listing(cuts.points)}.{tied}",)
    if empty := ", ".join(label for at, label in enumerate(labels) if at not in occupied):
        # An arm or a stratum with no one in it has no distribution.
        joined = ", so each such bin is joined to its neighbour" * (column.role != "outcome")
        notes += (f"No row has {name} in {empty}{joined}.",)
    bins = range(len(labels)) if column.role == "outcome" else occupied
    return _at(column, cuts, bins[:-1]), {one: at for at, one in enumerate(bins)}, notes


def _at(column: Column, cuts: Cuts, chosen: Iterable[int]) -> Variable:
    cuts = cuts.at((cuts.points[at] for at in chosen), dates=cuts.dates)
    return Variable(column.name, cuts.labels(), cuts=cuts.points, closed=cuts.closed)


def _most_informative(column: Column, grid: Axis, rest: Indices, rows: Floats, bins: int) -> Axis:
    assert column.cuts
    joint = np.zeros((len(grid.variable), rest.max() + 1))
    np.add.at(joint, (grid.index, rest), rows / rows.sum())

    def information(chosen: tuple[int, ...]) -> float:
        """I(bins; rest) less H(rest), rounded so that the first of equally good cuts wins."""
        table = np.add.reduceat(joint, [0, *(at + 1 for at in chosen)])
        return round(entropy(table.sum(axis=1)) - entropy(table), 12)

    deciles = column.cuts.at(grid.variable.cuts or (), dates=column.cuts.dates)
    choices = list(combinations(range(len(deciles.points)), min(bins, len(joint)) - 1))
    best = max(choices, key=information)
    variable = _at(column, deciles, best)
    note = (
        f"{column.name} is cut at {deciles.listing(variable.cuts or ())}, which keeps the most mutual information "
        f"among {len(choices)} sets of cuts at its deciles."
    )
    into = np.append(np.searchsorted(best, range(len(joint))), -1)
    return Axis(variable, into[grid.index], into[grid.positions], (note,), len(choices))


def combined(indices: Iterable[Indices]) -> tuple[Indices, Indices]:
    """Return the combinations that occur, the first index varying slowest, and each group's combination."""
    parts = np.array([*indices])
    index = np.zeros_like(parts[0])
    for part in parts:
        _, first, index = np.unique(index * (part.max() + 1) + part, return_index=True, return_inverse=True)
    return parts.T[first], index


def merged(axes: Axes, role: str) -> Axis:
    """Merge the axes in a role into one, whose levels are the combinations that occur. None make one level."""
    parts = [axis for column, axis in axes.items() if column.role == role]
    if not parts:
        everyone = next(iter(axes.values())).index * 0
        return Axis(Variable("no instrument", ("all",)), everyone, everyone)
    if len(parts) == 1:
        return parts[0]
    variables = [axis.variable for axis in parts]
    occurring, index = combined(axis.index for axis in parts)
    labels = tuple(
        ", ".join(str(variable.levels[at]) for variable, at in zip(variables, combination, strict=True))
        for combination in occurring
    )
    name = ", ".join(variable.name for variable in variables)
    return Axis(
        Variable(name, labels, merged=any(variable.merged for variable in variables)), index, occurring
    )
