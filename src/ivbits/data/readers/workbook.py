"""Reading Excel and OpenDocument workbooks."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from xml.etree.ElementTree import iterparse
from zipfile import ZipFile

import duckdb
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from ivbits.data.readers.frames import as_text
from ivbits.data.readers.grid import GridSource, Row, find_header
from ivbits.data.readers.source import File, Source, find_columns
from ivbits.errors import InputError, Parameter

Merge = tuple[range, range]
"""The lines of a merged cell, from 1, and its positions in them."""

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


def read(file: File, connection: duckdb.DuckDBPyConnection) -> Source:
    """Read the named sheet, or else the first visible one that holds the named columns."""
    opendocument = file.suffix == ".ods"
    try:
        with file.path.open("rb") as handle, CalamineWorkbook.from_filelike(handle) as book:
            listed = [one for one in book.sheets_metadata if one.typ == SheetTypeEnum.WorkSheet]
            titles = [one.name for one in listed]
            hidden = [one.name for one in listed if one.visible != SheetVisibleEnum.Visible]
            if file.sheet is not None:
                titles, hidden = [file.named(titles, "sheet")], []
            sheets = {one: book.get_sheet_by_name(one, load_merged_cells=not opendocument) for one in titles}
    except (CalamineError, OSError) as error:
        raise file.unreadable("a workbook", error) from None
    merges = _opendocument_merges(file) if opendocument else {one: _merges(sheets[one]) for one in titles}
    headers = {one: find_header(_rows(sheets[one], merges[one]), file.columns) for one in titles}
    fitting = [one for one in titles if headers[one].found == len(file.columns)]
    if not titles:
        raise InputError(f"{file.name} has no sheet of cells.")
    chosen = max(titles, key=lambda one: (one not in hidden, headers[one].found, bool(headers[one].cells)))
    if fitting and (chosen in hidden or chosen not in fitting):
        raise InputError(
            f"Only a hidden sheet of {file.name} has the columns. To read it, give ",
            Parameter("sheet", fitting[0]),
            ".",
        )
    source = _source(file, connection, sheets[chosen], merges[chosen])
    if others := [repr(one) + " (hidden)" * (one in hidden) for one in fitting if one != chosen]:
        source.notes = (f"Only the sheet {chosen!r} was read. The same columns are in {', '.join(others)}.",)
    return source


def _source(
    file: File, connection: duckdb.DuckDBPyConnection, sheet: CalamineSheet, merges: list[Merge]
) -> Source:
    header = find_header(_rows(sheet, merges), file.columns)
    positions = find_columns(file.columns, header.cells) if header.cells else {}
    # A heading may be merged with the cells below it, beside the subheadings of other columns.
    ends = [
        lines[-1] for lines, spanned in merges if header.line in lines and spanned[0] in positions.values()
    ]
    header = replace(header, line=max(ends, default=header.line))
    merges = [merge for merge in merges if merge[0][0] > header.line]
    source = GridSource(file, connection, lambda: _rows(sheet, merges, body_of=file), header)
    source.usual_mark = None  # Numbers typed as text follow a locale that the sheet does not record.
    for name, at in positions.items():
        if tall := [lines[0] for lines, spanned in merges if len(lines) > 1 and at in spanned]:
            source.describe(name, merged=f" on line {min(tall)}")
    return source


def _rows(sheet: CalamineSheet, merges: list[Merge], body_of: File | None = None) -> Iterator[Row]:
    """Yield the rows, with a merged cell's value in each row that it spans and, in the body, each column."""
    starting = defaultdict(list)
    for lines, spanned in merges:
        starting[lines[0]].append((lines, spanned))
    margin = [""] * (sheet.start[1] if sheet.start else 0)
    spanning: list[tuple[range, range, str]] = []
    rows: Iterable[Iterable[object]] = sheet.iter_rows(preserve_errors=True) if sheet.height else ()
    for line, stored in enumerate(rows, 1):
        cells = margin + ["#N/A" if isinstance(cell, CellError) else as_text(cell) for cell in stored]
        spanning = [(lines, spanned, value) for lines, spanned, value in spanning if line in lines]
        if body_of and len(spanning) > 1 and not any(cells):
            raise InputError(
                f"Line {line} of {body_of.name} holds only cells merged with the line above, so it may or may not "
                "be another person. Unmerge the cells, and fill in or remove the line."
            )
        for lines, spanned in starting[line]:
            spanning[:0] = [(lines, spanned, value) for value in cells[spanned[0] :][:1] if value]
        # A cell's own value stands, and then the latest merge's, since pandas writes .ods spans too long.
        for _, spanned, value in spanning:
            cells[spanned[0]] = cells[spanned[0]] or value
        if body_of and sum(map(bool, cells)) > 1:  # Alone in its row, a merged cell is a note.
            for _, spanned, value in spanning:
                cells[spanned[0] : spanned.stop] = [
                    cell or value for cell in cells[spanned[0] : spanned.stop]
                ]
        yield line, cells


def _merges(sheet: CalamineSheet) -> list[Merge]:
    return [
        (range(top + 1, bottom + 2), range(left, right + 1))
        for (top, left), (bottom, right) in sheet.merged_cell_ranges
    ]


def _opendocument_merges(file: File) -> dict[str, list[Merge]]:
    """Calamine does not report these."""
    merges: dict[str, list[Merge]] = defaultdict(list)
    with ZipFile(file.path) as archive, archive.open("content.xml") as content:
        for event, element in iterparse(content, ("start", "end")):
            if (event, element.tag) == ("start", f"{_TABLE}table"):
                found, line = merges[element.get(f"{_TABLE}name")], 1
            elif (event, element.tag) == ("end", f"{_TABLE}table-row"):
                at, repeats = 0, int(element.get(f"{_TABLE}number-rows-repeated", 1))
                for cell in element:
                    height, width, copies = (
                        int(cell.get(f"{_TABLE}number-{what}", 1)) or 1
                        for what in ("rows-spanned", "columns-spanned", "columns-repeated")
                    )
                    if height * width > 1:
                        tops = range(line, line + repeats)
                        found += [(range(top, top + height), range(at, at + width)) for top in tops]
                    at += copies
                line += repeats
                element.clear()
    return merges
