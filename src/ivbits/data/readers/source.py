"""What every reader is given, and what it hands over: the wanted columns, still inside their engine."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import narwhals as nw
import numpy as np

from ivbits.core.variable import listed
from ivbits.data.labels.spelling import Mark, expand, find_column, fold, name_key
from ivbits.errors import InputError, Parameter

Frame = nw.DataFrame[Any] | nw.LazyFrame[Any]
Fetched = dict[str, list[Any]]
Kind = Literal["text", "integer", "single", "double"]

PREVIEW_ROWS = 10_000


@dataclass(frozen=True)
class File:
    """A file, and what is wanted of it.

    Attributes:
        path: Where it can be read more than once, unpacked.
        given: The path that the user gave.
        columns: The user's names for the wanted columns.
        suffix: The ending that gives its type, in lower case.
        scratch: Makes an empty file for a temporary copy.
    """

    path: Path
    given: Path
    suffix: str
    columns: Sequence[str]
    sheet: str | None
    encoding: str | None
    scratch: Callable[[], Path]

    @property
    def name(self) -> str:
        return self.given.name

    def unreadable(self, what: str, cause: object) -> InputError:
        """Return the refusal of a file that its library cannot read as `what`."""
        return InputError(
            f"{self.name} cannot be read as {what}; it may be cut short or of another type ({cause})."
        )

    def named(self, titles: Sequence[str], what: str) -> str:
        """Find the sheet or the data set that the user named."""
        for key in (str, fold):
            for title in titles:
                if key(title) == key(str(self.sheet)):
                    return title
        raise InputError(
            f"{self.name} has no {what} named {self.sheet!r}. Its {what}s are {listed(titles, 99)}."
        )

    def data_set(self, headers: Mapping[str, Sequence[str]]) -> str:
        """Choose among the data sets in one file: the one named, or else the only one with the columns."""
        if self.sheet is not None:
            return self.named(list(headers), "data set")
        wanted = set(map(name_key, self.columns))
        fitting = [title for title, header in headers.items() if wanted <= set(map(name_key, header))]
        first, *others = fitting or headers
        if others:
            raise InputError(
                f"{self.name} holds the data sets {listed([first, *others], 99)}. Name one in ",
                Parameter("sheet"),
                ".",
            )
        return first


@dataclass(frozen=True)
class Field:
    """One column of the data.

    Attributes:
        key: Its name inside the engine, which is safe to put in any query.
        labels: The file's value labels, by code.
        order: The categories of an ordered categorical, or the levels of an R factor.
        ordered: False if that order only lists them, as a plain factor's does.
        order_lost: Whether the file says that its categories have an order, but does not store it.
        merged: Where a sheet first has a cell that spans rows, as " on line 7".
        words: Whether a frame holds it as text or categories, though they may look like numbers.
        derived: Whether a formula made it, from columns that were checked.
    """

    key: str
    kind: Kind = "text"
    labels: Mapping[float | str, str] = field(default_factory=dict)
    order: tuple[str, ...] = ()
    ordered: bool = True
    order_lost: bool = False
    merged: str = ""
    words: bool = False
    derived: bool = False

    def as_stored(self, number: float) -> float:
        """Round a number as this column would, so that its 0.1 equals a cut or a code of 0.1."""
        return float(np.float32(number)) if self.kind == "single" and abs(number) < 3e38 else number

    def as_typed(self, number: float) -> float:
        """Undo `as_stored`: 0.1 rather than 0.10000000149."""
        return float(str(np.float32(number))) if self.kind == "single" else number


@dataclass
class Source:
    """A frame whose columns are all text or numbers, with the fields under the user's names for them."""

    frame: Frame
    fields: dict[str, Field]
    name: str | None = None
    usual_mark: Mark | None = "."
    notes: tuple[str, ...] = ()
    small: bool = False
    """Whether the data are known to make too few groups to need a preview."""
    whole: bool = True
    """False once rows have been taken out of the frame."""
    check_unchanged: Callable[[], None] = lambda: None

    def describe(self, column: str, **facts: Any) -> None:
        """Add to a column's field what only its file knows."""
        self.fields[column] = replace(self.fields[column], **facts)

    @contextmanager
    def only(self, fields: Iterable[Field]) -> Iterator[None]:
        """Hide the other columns for a while. In memory, each step of a query costs as much as the frame is wide."""
        whole = self.frame
        self.frame = whole.select(list(dict.fromkeys(one.key for one in fields)))
        try:
            yield
        finally:
            self.frame = whole

    def fetch(self, result: Frame) -> Fetched:
        """Run a query on the frame, and return its columns."""
        if result.implementation.is_duckdb():
            return _fetch_duckdb(result.to_native())
        collected = result.collect() if isinstance(result, nw.LazyFrame) else result
        return dict(collected.to_arrow().to_pydict())

    def first(self, frame: Frame, cells: nw.Expr, rows: int = 1) -> list[Any]:
        """Return the values of an expression in a frame's first rows."""
        return self.fetch(frame.select(cell=cells).head(rows))["cell"]

    def place(self, column: Field, matches: Callable[[str], bool]) -> str:
        """Say where the first matching cell is, as " on line 7", if the data have lines."""
        return ""

    def blank_rows(self) -> int:
        """Count the rows that are spacing, not people."""
        return 0


def _fetch_duckdb(relation: Any) -> Fetched:
    """Fetch plain tuples, since importing Arrow takes longer than a small analysis."""
    try:
        rows = relation.fetchall()
    except RuntimeError as error:
        # DuckDB reports Ctrl-C as an ordinary error.
        if str(error) == "Query interrupted":
            raise KeyboardInterrupt from None
        raise
    return {name: [row[at] for row in rows] for at, name in enumerate(relation.columns)}


def key_of(position: int) -> str:
    """Return the engine's name for the column at a position."""
    return f"c{position}"


def find_columns(names: Sequence[str], header: Sequence[str]) -> dict[str, int]:
    """Return the position of each column that is named, or fits a pattern."""
    return {one: find_column(one, header) for name in names for one in expand(name, header)}
