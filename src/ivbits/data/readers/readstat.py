"""Reading Stata, SPSS and SAS files, with their value labels, through pyreadstat."""

import re
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pyreadstat

from ivbits.data.readers.frames import as_text, read_frame
from ivbits.data.readers.source import File, Source, find_columns

# For each display format of dates: the epoch, a NumPy unit, and how much of what is stored makes one unit.
# Weeks, years and durations stay numbers.
_STATA = {
    "%-?t[cC]": ("1960-01", "ms", 1),
    "%-?t?d": ("1960-01", "D", 1),
    "%-?tm": ("1960-01", "M", 1),
    "%-?tq": ("1960-01", "3M", 1),
    "%-?th": ("1960-01", "6M", 1),
}
_SPSS = {
    "DATETIME|YMDHMS": ("1582-10-14", "ms", 0.001),
    "[AEJS]?DATE|(Q|MO|WK)YR": ("1582-10-14", "D", 86_400),
}
_SAS = {
    r"(?i)(DATETIME|(DATE|MDY)AMPM|NLDATM|(B|E|IS)8601D[TNXZ]|DT(DATE|MONYY|WKDATX|YEAR|YYQC))[\d.]*$": (
        "1960-01",
        "ms",
        0.001,
    ),
    r"(?i)((NL|WEEK|WORD)?DATE|(WEEK|WORD)DATX|(B|E|IS)8601DA|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?"
    r"|MONYY|YYMON|JULIAN)[\d.]*$": ("1960-01", "D", 1),
}
_TYPES: dict[str, Any] = {
    ".dta": ("a Stata file", pyreadstat.read_dta, _STATA),
    ".sav": ("an SPSS file", pyreadstat.read_sav, _SPSS),
    ".zsav": ("an SPSS file", pyreadstat.read_sav, _SPSS),
    ".sas7bdat": ("a SAS file", pyreadstat.read_sas7bdat, _SAS),
    ".sas7bcat": ("a SAS catalog", pyreadstat.read_sas7bcat, _SAS),
    ".xpt": ("a SAS transport file", pyreadstat.read_xport, _SAS),
}
_RECORD_BYTES = 80
_MEMBER = rb"HEADER RECORD\*{7}MEMB(?:ER|V8)  HEADER RECORD!{7}"


def read(file: File, connection: object) -> Source:
    """Read the named columns only. The format's own missing codes arrive as missing, and durations as numbers."""
    what, _, dates = _TYPES[file.suffix]
    file = _member(file, what) if file.suffix == ".xpt" else file
    _, layout = _call(file, metadataonly=True)
    stored = {
        name: layout.column_names[at] for name, at in find_columns(file.columns, layout.column_names).items()
    }
    # pyreadstat's own conversion fails on fractional days, and wraps durations at 24 hours.
    data, _ = _call(file, usecols=[*{*stored.values()}], disable_datetime_conversion=True)
    if layout.number_rows not in (None, len(data)):
        raise file.unreadable(what, f"it has {len(data):,} of its {layout.number_rows:,} rows")
    labels = _catalog_labels(file, layout) if file.suffix == ".sas7bdat" else layout.variable_value_labels
    for heading in data.columns:
        kind, shown = layout.readstat_variable_types[heading], layout.original_variable_types[heading] or ""
        if kind == "string":
            continue
        # A label on a missing code, such as Stata's .a, labels no value.
        labels[heading] = {
            code: label for code, label in labels.get(heading, {}).items() if not isinstance(code, str)
        }
        if form := next((one for one in dates if re.match(one, shown)), None):
            (epoch, unit, step), numbers = dates[form], data[heading].dropna().unique().astype(float)
            steps = np.round(numbers / step) if unit == "ms" else numbers // step
            moments = np.datetime64(epoch) + steps.astype(f"timedelta64[{unit}]")
            # A labelled code, such as -9 for "unknown", is no date.
            texts = dict(zip(numbers, map(as_text, moments.tolist()), strict=True)) | labels.pop(heading)
            data[heading] = data[heading].map(texts).astype("string")
        elif kind == "float":
            data[heading] = data[heading].astype("float32")
    source = read_frame(data, file.columns)
    for name, heading in stored.items():
        source.describe(name, labels=labels.get(heading, {}))
    return source


def _call(file: File, **options: Any) -> Any:
    what, reader, _ = _TYPES[file.suffix]
    try:
        return reader(file.path, encoding=file.encoding, **options)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise file.unreadable(what, error) from None


def _member(file: File, what: str) -> File:
    """Give each data set of a transport file its own, and choose one. pyreadstat would read all as the first."""
    whole = file.path.read_bytes()
    starts = [found.start() for found in re.finditer(_MEMBER, whole) if found.start() % _RECORD_BYTES == 0]
    # The file does not state its number of rows, so only its length can show that it is cut short.
    if len(whole) % _RECORD_BYTES or not starts:
        raise file.unreadable(what, "it is not made of whole records")
    members: dict[str, File] = {}
    headers = {}
    for start, end in pairwise([*starts, None]):
        member = replace(file, path=file.scratch())
        member.path.write_bytes(whole[: starts[0]] + whole[start:end])
        _, layout = _call(member, metadataonly=True)
        title = f"{layout.table_name}" + f" ({len(members) + 1})" * (layout.table_name in members)
        members[title], headers[title] = member, layout.column_names
    return members[file.data_set(headers)]


def _catalog_labels(file: File, layout: Any) -> Any:
    """SAS keeps value labels in a catalog beside the data."""
    for stem in (file.name[: file.name.lower().rindex(".sas7bdat")], "formats"):
        catalog = file.given.with_name(f"{stem}.sas7bcat")
        if catalog.is_file():
            _, stored = _call(replace(file, path=catalog, given=catalog, suffix=catalog.suffix))
            formats = {_format_name(name): labels for name, labels in stored.value_labels.items()}
            return {
                column: formats.get(_format_name(name), {})
                for column, name in layout.variable_to_label.items()
            }
    return {}


def _format_name(written: str) -> str:
    """A column's format carries a width and a point, as in SEX8., which its name lacks."""
    return written.upper().rstrip(".0123456789")
