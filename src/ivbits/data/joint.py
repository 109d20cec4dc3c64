"""The joint counts of any number of columns, from which a table of any three groups of them can be drawn."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Unpack

import numpy as np

from ivbits.core.arrays import Floats, Indices, Mask
from ivbits.core.sizes import MAX_LEVELS
from ivbits.core.table import Table
from ivbits.core.variable import Variable, numbered
from ivbits.core.weights import Clusters, Weights
from ivbits.data.counting.assembly import check_sums_to_one, notes_on, sums
from ivbits.data.counting.axes import axis_of, combined
from ivbits.data.margins import margin, refuse_options
from ivbits.data.request import Reading, Request

_MOST_CELLS = 4096


@dataclass(frozen=True, eq=False)
class Joint:
    """Groups of people who are alike in every column, and in their cluster.

    Attributes:
        levels: The position of each group's level, by column.
        people, mass, squares: Each group's size, and the sums of its weights and of their squares.
        clusters: Each group's cluster, if there are any.
    """

    variables: Mapping[str, Variable]
    levels: Mapping[str, Indices]
    people: Floats
    mass: Floats
    squares: Floats
    clusters: Indices | None
    exact: bool
    left_out: Mapping[str, int]
    notes: tuple[str, ...]

    def shape(self, names: Sequence[str]) -> tuple[int, ...]:
        return tuple(len(self.variables[name]) for name in names)

    def occurring(self, names: Sequence[str]) -> Indices:
        """Number the combinations of some columns that occur, and return each group's."""
        return combined([np.zeros(len(self.mass), np.intp), *map(self.levels.__getitem__, names)])[1]

    def chance(self, name: str, given: Sequence[str]) -> Floats:
        """Return each group's P(name | given)."""
        both, own = self.occurring([*given, name]), self.occurring(given)
        return np.asarray(np.bincount(both, self.mass)[both] / np.bincount(own, self.mass)[own])

    def table(self, roles: Sequence[Sequence[str]], among: Mask) -> Table | None:
        """Count some groups by the columns merged into z, x and y. None if z or y is constant, or it is too large."""
        places = [np.unique(self.occurring(names)[among], return_inverse=True)[1] for names in roles]
        z, x, y = (int(place.max()) + 1 for place in places)
        shape = 1, z, max(x, 2), y  # With nothing given, everyone has the first of two treatments.
        if not can_be_analysed(z, shape[2], y):
            return None
        cell = np.ravel_multi_index(places, shape[1:])
        people, mass, squares = (
            np.bincount(cell, one[among], prod(shape)).astype(float).reshape(shape)
            for one in (self.people, self.mass, self.squares)
        )
        axes = numbered("z", z), numbered("x", shape[2]), numbered("y", y)
        if self.exact:
            return Table(mass / mass.sum(), *axes, exact=True)
        table = Table(
            people, *axes, weights=None if (self.mass == self.people).all() else Weights("", mass, squares)
        )
        if self.clusters is None:
            return table
        pairs, pair = combined([np.unique(self.clusters[among], return_inverse=True)[1], cell])
        totals = np.bincount(pair, self.mass[among]).astype(float)
        return (
            replace(table, clusters=Clusters("", pairs[:, 0], pairs[:, 1], totals))
            if pairs[:, 0].any()
            else None
        )


def can_be_analysed(z: int, x: int, y: int) -> bool:
    """Say whether a table of this shape can show a dependence of z and y, and is within the limits of size."""
    within = z <= MAX_LEVELS["instrument"] and x <= MAX_LEVELS["treatment"] and y <= MAX_LEVELS["outcome"]
    return within and min(z, x, y) > 1 and z * x * y <= _MOST_CELLS


def count_jointly(data: object, names: Sequence[str], **reading: Unpack[Reading]) -> Joint:
    """Count the rows that have all these columns, with the checks and the options of `tabulate`."""
    refuse_options(reading, "A graph names all the columns, and takes", "covariates", "event", "time")
    request = Request({}, **reading | {"covariates": names})
    with request.open(data) as source:
        tally, axes = margin(source, request.columns(source))
        if known := reading.get("probability"):
            check_sums_to_one(tally, known)
        clusters = next((axis_of(tally, one).index for one in tally.columns if one.role == "cluster"), None)
        levels = {name: axis.index for name, axis in zip(names, axes.values(), strict=True)}
        people, mass, squares = (sums(tally, np.arange(tally.kept.sum()), power=power) for power in range(3))
        variables = {
            name: axis.variable
            if known
            else axis.variable.masked(np.bincount(axis.index, people, len(axis.variable)))
            for name, axis in zip(names, axes.values(), strict=True)
        }
        left_out = {why: rows for why, rows in tally.left_out.items() if why != f"zero {known}"}
        return Joint(
            variables, levels, people, mass, squares, clusters, bool(known), left_out, notes_on(tally, axes)
        )
