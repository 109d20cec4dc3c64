"""Rows of text cells as people lay them out: titles, a header, blank rows and ragged ends."""

import csv
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import duckdb
import narwhals as nw

from ivbits.data.labels.spelling import SPACES, expand, name_key
from ivbits.data.readers.database import quoted, quoted_path
from ivbits.data.readers.source import Fetched, Field, File, Frame, Source, find_columns, key_of
from ivbits.errors import InputError

Row = tuple[int, list[str]]
"""The number of the line on which a row starts, and its cells."""

_ROWS_SEARCHED = 200


@dataclass(frozen=True)
class Header:
    """The row that holds most of the columns that the user named, and how many of them it holds."""

    line: int
    cells: list[str]
    found: int


def find_header(rows: Iterable[Row], names: Sequence[str]) -> Header:
    """Return the first row with all the names or, for the sake of the message, the likeliest header."""
    best, best_score = Header(0, [], 0), (0, 0)
    for line, cells in islice(rows, _ROWS_SEARCHED):
        present = {name_key(cell) for cell in cells}
        found = sum(name_key(expand(name, cells)[0]) in present for name in names)
        score = (found, sum(bool(cell.strip()) for cell in cells))
        if score > best_score:
            best, best_score = Header(line, cells, found), score
        if found == len(names):
            break
    return best


def _body(rows: Iterable[Row], header: Header, name: str) -> Iterator[Row]:
    """Yield the rows below the header that are not blank, each as wide as the header."""
    width = len(header.cells)
    named = max(position for position, cell in enumerate(header.cells) if cell.strip()) + 1
    for line, cells in rows:
        if line <= header.line or not "".join(cells).strip():
            continue
        if len(cells) != width:
            if len(cells) < named:
                cause = "The file may be cut short, or the line may be a note that is not data."
            elif "".join(cells[width:]).strip():
                cause = "A value that holds the separator, such as a decimal comma, needs quotes."
            else:
                cause, cells = "", (cells + [""] * width)[:width]
            if cause:
                raise InputError(
                    f"Line {line} of {name} has {len(cells)} field{'s' * (len(cells) > 1)}, but the header "
                    f"on line {header.line} has {named}. {cause}"
                )
        yield line, cells


class GridSource(Source):
    """The named columns of a text file or a sheet.

    Given its `separator`, DuckDB scans the file where it lies, strictly and with no guessing. Otherwise, or if
    that fails, it scans a copy of `rows()`, and the copying is where a broken line gets its message.
    """

    def __init__(
        self,
        file: File,
        connection: duckdb.DuckDBPyConnection,
        rows: Callable[[], Iterator[Row]],
        header: Header,
        separator: str | None = None,
    ) -> None:
        if not header.cells:
            raise InputError(f"{file.name} is empty.")
        positions = find_columns(file.columns, header.cells)
        self._file, self._connection, self._in_place = file, connection, separator is not None
        self._body: Callable[[], Iterator[Row]] = lambda: _body(rows(), header, file.name)
        self._positions = {key_of(position): position for position in sorted(positions.values())}
        if separator is None:
            self._scan_copy()
        else:
            self._scan(
                file.path,
                map(key_of, range(len(header.cells))),
                f"header = true, delim = {quoted(separator)}",
            )
        frame = nw.from_native(connection.sql(f"SELECT {', '.join(self._positions)} FROM cells"))
        super().__init__(frame, {column: Field(key_of(at)) for column, at in positions.items()})

    def _scan(self, path: Path, keys: Iterable[str], layout: str) -> None:
        columns = ", ".join(f"{key}: 'VARCHAR'" for key in keys)
        self._connection.execute(
            f"CREATE OR REPLACE VIEW cells AS FROM read_csv({quoted_path(path)}, columns = {{{columns}}}, "
            f"{layout}, quote = '\"', escape = '\"', auto_detect = false, strict_mode = true, "
            "compression = 'none', hive_partitioning = false)"
        )

    def _scan_copy(self) -> None:
        copy, positions = self._file.scratch(), self._positions.values()
        with copy.open("w", encoding="utf-8", newline="") as target:
            writer = csv.writer(target, quoting=csv.QUOTE_ALL, lineterminator="\n")
            writer.writerows([cells[position] for position in positions] for _, cells in self._body())
        self._scan(copy, self._positions, r"header = false, new_line = '\n'")
        self._in_place = False

    def fetch(self, result: Frame) -> Fetched:
        if self._in_place:
            with suppress(duckdb.InvalidInputException):
                return super().fetch(result)
            self._scan_copy()
        return super().fetch(result)

    def place(self, column: Field, matches: Callable[[str], bool]) -> str:
        position = self._positions[column.key]
        return next((f" on line {line}" for line, cells in self._body() if matches(cells[position])), "")

    def blank_rows(self) -> int:
        if not self._in_place:
            return 0
        blank = f"trim(concat(*COLUMNS(*)), {quoted(SPACES)}) = ''"
        # Through `fetch`, since unused columns are decoded here for the first time and may force a copy.
        query = nw.from_native(self._connection.sql(f"SELECT count(*) AS n FROM cells WHERE {blank}"))
        blanks: int = self.fetch(query)["n"][0]
        return blanks
