"""The counts of a table, for the report."""

from collections.abc import Sequence
from functools import singledispatch
from itertools import compress, product

from ivbits.core.arrays import Floats
from ivbits.core.table import Table
from ivbits.core.variable import Level, Variable
from ivbits.report.text.layout import Grid


@singledispatch
def counts(data: object) -> list[Grid]:
    """Return the cells that a report may show. Only a table has any."""
    return []


@counts.register
def _of_table(table: Table) -> list[Grid]:
    z, x, y, shown = table.instrument, table.treatment, table.outcome, table.shown_strata
    what = "Probabilities" if table.exact else "Numbers of people" + (", unweighted" if table.weights else "")

    def grid(
        caption: str, cells: Floats, rows: Sequence[tuple[str, Sequence[Level]]], columns: Variable
    ) -> Grid:
        names, levels = zip(*rows, strict=True)
        return Grid(
            f"{what}{caption}.",
            [*names, *map(columns.phrase, range(len(columns)))],
            [
                [*map(str, labels), *(format(cell, ".6f" if table.exact else ",.0f") for cell in row)]
                for labels, row in zip(product(*levels), cells.reshape(-1, len(columns)), strict=True)
            ],
        )

    rows = [(z.name, z.levels), (x.name, x.levels)]
    if table.outcome_sample is not None:
        first = table.cells[0].sum(axis=2)
        return [
            grid(
                " in the first sample",
                first / first.sum(axis=1, keepdims=True) if table.exact else first,
                rows[:1],
                x,
            ),
            grid(" in the second sample", table.outcome_sample, rows[:1], y),
        ]
    if table.strata is None:
        return [grid("", table.cells, rows, y)]
    rows.insert(0, (table.strata.name, tuple(compress(table.strata.levels, shown))))
    small = f", but for {sum(~shown):,} strata with too few people to show" * (not shown.all())
    return [grid(small, table.cells[shown], rows, y)]
