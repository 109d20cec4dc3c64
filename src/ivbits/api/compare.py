"""Results side by side, as the table for a paper."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING

from ivbits.core.public import public
from ivbits.errors import InputError
from ivbits.report.latex import latex
from ivbits.report.text.columns import Label, column, grid, side_by_side
from ivbits.report.text.layout import Grid, joined, paragraphs, printable
from ivbits.results.result import Result, Rows

if TYPE_CHECKING:
    import pandas as pd


@public
@dataclass(frozen=True, eq=False, repr=False)
class Compared(Result):
    """What `compare` returns: a table of text, whose intervals are rounded outward.

    Attributes:
        names: The columns' headings.
        notes: The key to the assumptions, what was asked, and each result's warnings.
    """

    names: tuple[str, ...]
    notes: tuple[str, ...]
    _cells: Mapping[Label, tuple[str, ...]]

    _shown = ("rows",)

    @property
    def rows(self) -> dict[str, tuple[str, ...]]:
        """Each row's cells, under its name."""
        return {joined(*label, by=", "): cells for label, cells in self._cells.items()}

    def _rows(self) -> Rows:
        return [dict(zip(self.names, cells, strict=True)) for cells in self._cells.values()]

    def _grid(self) -> Grid:
        return grid("", self.names, self._cells)

    def summary(self) -> str:
        """Return the table and its notes, as `print` shows them."""
        return paragraphs(self._grid(), *self.notes)

    def to_frame(self) -> "pd.DataFrame":
        """Return a pandas frame of text, with a column for each result. It lacks the `notes`."""
        return super().to_frame().set_axis(list(self.rows))

    def to_latex(self) -> str:
        """Return a tabular and its notes, which need no LaTeX package. Names and labels are escaped."""
        return latex(self._grid(), self.notes)

    def to_html(self) -> str:
        """Return a table and its notes, to put in a page. Names and labels are escaped."""
        frame = self.to_frame().map(printable).rename(index=printable, columns=printable)
        notes = (f"<p>{escape(printable(note))}</p>" for note in self.notes)
        return "\n".join([frame.to_html(border=0, justify="center"), *notes])

    _repr_html_ = to_html


def compare(results: Mapping[str, Result] | Sequence[Result]) -> Compared:
    """Set results side by side, a column for each, as the table for a paper.

    Each estimate has its interval and its assumptions under it, and one whose assumptions were falsified is marked.
    The results may be of different data.

    Args:
        results: Those of `complier_effect`, `bounds`, `extrapolate` or `analyze`, each under its column's heading.
            Those in a list are numbered.

    Returns:
        The table. Print it, or call `to_frame`, `to_latex` or `to_html`.

    Raises:
        InputError: If there are no results, or one is of a kind that has no column.

    Examples:
        >>> import ivbits
        >>> lipid = ivbits.example("lipid")
        >>> table = ivbits.compare({"LATE": ivbits.complier_effect(lipid), "ATE": ivbits.bounds(lipid)})
        >>> table.rows["People"]
        ('337', '337')
    """
    if isinstance(results, Sequence):
        results = {f"({at})": one for at, one in enumerate(results, 1)}
    if not (isinstance(results, Mapping) and len(set(map(str, results))) == len(results) > 0):
        raise InputError("Give a list of results, or a mapping from distinct headings to results.")
    cells, notes = side_by_side({str(name): column(one) for name, one in results.items()})
    return Compared(tuple(map(str, results)), notes, cells)
