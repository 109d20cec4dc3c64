"""What Stata, SPSS and SAS files share: pyreadstat reads them, with their value labels."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pyreadstat

from ivbits.data.readers.frames import as_text, read_frame
from ivbits.data.readers.source import File, Source, find_columns

Moments = Callable[[pd.Series, str], Any]
"""Turns a column's numbers, given its display format, into NumPy dates, or gives None if they are not dates."""


def call(file: File, what: str, reader: Callable[..., Any], **options: Any) -> Any:
    """Run one of pyreadstat's readers."""
    try:
        return reader(file.path, encoding=file.encoding, **options)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise file.unreadable(what, error) from None


def read_columns(
    file: File,
    what: str,
    reader: Callable[..., Any],
    moments: Moments,
    labels_of: Callable[[Any], Any] = lambda layout: layout.variable_value_labels,
) -> Source:
    """Read the named columns only. The format's own missing codes arrive as missing, and durations as numbers."""
    _, layout = call(file, what, reader, metadataonly=True)
    stored = {
        name: layout.column_names[at] for name, at in find_columns(file.columns, layout.column_names).items()
    }
    # pyreadstat's own conversion fails on fractional days, and wraps durations at 24 hours.
    data, _ = call(file, what, reader, usecols=list(set(stored.values())), disable_datetime_conversion=True)
    if layout.number_rows not in (None, len(data)):
        raise file.unreadable(what, f"it has {len(data):,} of its {layout.number_rows:,} rows")
    labels = dict(labels_of(layout))
    for heading in data.columns:
        kind, shown = layout.readstat_variable_types[heading], layout.original_variable_types[heading] or ""
        if kind == "string":
            continue
        # A label on a missing code, such as Stata's .a, labels no value.
        labels[heading] = {
            code: label for code, label in labels.get(heading, {}).items() if not isinstance(code, str)
        }
        numbers = data[heading].dropna().drop_duplicates().astype(float)
        dates = moments(numbers, shown)
        if dates is not None:
            # A labelled code, such as -9 for "unknown", is no date.
            texts = dict(zip(numbers, map(as_text, dates.tolist()), strict=True)) | labels.pop(heading, {})
            data[heading] = data[heading].map(texts).astype("string")
        elif kind == "float":
            data[heading] = data[heading].astype("float32")
    source = read_frame(data, file.columns)
    for name, heading in stored.items():
        source.describe(name, labels=labels.get(heading, {}))
    return source


def since(epoch: str, steps: pd.Series, unit: str) -> Any:
    """Return the moments that lie so many whole steps, of a NumPy unit, after the epoch."""
    return np.datetime64(epoch) + np.floor(steps.to_numpy()).astype(f"timedelta64[{unit}]")
