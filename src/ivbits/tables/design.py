"""A table's cells, as the rows of a linear model."""

import numpy as np

from ivbits.complier.coding import Trait, level_trait
from ivbits.complier.estimator import Design
from ivbits.complier.projection import Columns
from ivbits.core.arrays import Floats, Indices
from ivbits.core.table import Table
from ivbits.inference.design_effect import ratio
from ivbits.inference.variance import Sample

# A known distribution is taken as a sample so large that its error is far below anything printed.
POPULATION = 1e20


def rows_of(table: Table) -> tuple[Sample, tuple[Indices, ...]]:
    """Return a table's cells as rows, with each row's (stratum, z, x, y)."""
    ways: tuple[Indices, ...] = ()
    if (clusters := table.clusters) is not None:
        kept = clusters.totals > 0
        cell, mass, ways = clusters.cell[kept], clusters.totals[kept], (clusters.cluster[kept],)
    else:
        cell = np.flatnonzero(table.mass)
        mass = table.mass.ravel()[cell]
    # This weight gives each cell its own sum of weights and of squared weights.
    squares = (
        table.cells / (POPULATION if table.exact else 1) if table.weights is None else table.weights.squares
    )
    weight = ratio(squares, table.mass).ravel()[cell]
    heads = None if table.weights is None else ratio(table.cells, table.mass).ravel()[cell] * mass
    return Sample(weight, mass / weight, ways, heads=heads), np.unravel_index(cell, table.cells.shape)


def table_design(table: Table, outcomes: Floats, treatments: Floats) -> Design:
    """Return the model of the arms within strata, given the number that each level stands for."""
    sample, (stratum, arm, treatment, outcome) = rows_of(table)
    responses = np.column_stack([outcomes[outcome], treatments[treatment]])
    return Design(
        sample, Columns((stratum,), responses[:, :0]), Columns((arm,), responses[:, :0]), responses, late=True
    )


def table_traits(table: Table) -> list[Trait]:
    return (
        []
        if table.strata is None or len(table.strata) < 2
        else [level_trait(table.strata, rows_of(table)[1][0])]
    )
