"""Settling how a column of text writes its numbers or its dates: in one way, for all its rows."""

import narwhals as nw

from ivbits.data.labels.column import VARIABLES, Column
from ivbits.data.labels.dates import FORMATS, day_part, parsed
from ivbits.data.labels.levels import FEW_LEVELS, found
from ivbits.data.labels.spelling import fold
from ivbits.data.readers.source import PREVIEW_ROWS, Frame, Source
from ivbits.errors import InputError, Parameter

_TEXTS_TRIED = 50


def settle(source: Source, column: Column) -> None:
    """Find the column's notation or its format of dates, and refuse cut points of the other kind."""
    if column.field.kind == "text" and not column.dates:
        known = source.frame.select(cell=column.text).drop_nulls().head(PREVIEW_ROWS).unique()
        first = source.fetch(known.with_columns(day=day_part(nw.col("cell"))))
        fewest = 0 if column.measured else FEW_LEVELS
        column.notation = column.notation.shown_by([*map(fold, first["cell"])], fewest)
        tried = sorted(set(first["day"]))[:_TEXTS_TRIED] if column.role in VARIABLES else []
        if forms := [
            one for one in FORMATS if 2 * sum(bool(parsed(day, one)) for day in tried) >= len(tried) > 0
        ]:
            # Without times of day there are few values, and it is quicker to look at each once.
            cells = source.frame.select(column.field.key)
            timed = ":" in "".join(first["cell"])
            column.dates = _date_format(source, cells if timed else cells.unique(), column, forms)
    if cuts := column.cuts:
        if cuts.dates and not column.dates:
            raise InputError(
                f"The cut points are dates, but {column.name!r} holds no dates such as 2020-03-01 or 31/03/2020."
            )
        if column.dates and cuts.points and not cuts.dates:
            example = Parameter("bins", {column.name: "2020-03-01"})
            raise InputError(f"{column.name!r} holds dates, so cut it at dates, as in ", example, ".")
        column.cuts = cuts.at(cuts.points, dates=bool(column.dates))


def _date_format(source: Source, cells: Frame, column: Column, forms: list[str]) -> str:
    """Return the format that reads every date in the column. No other may read them all differently."""
    days = cells.select(column.field.key, day=day_part(column.text)).drop_nulls()
    texts = sorted(source.fetch(days.select("day").unique())["day"])
    readings = {form: [parsed(text, form) for text in texts] for form in forms}
    form = min(forms, key=lambda one: readings[one].count(None))
    rivals = [reading for reading in readings.values() if None not in reading]
    for at, day in enumerate(readings[form]):
        if day is None:
            cause = "but its values must be dates, all in one form. Correct it, or name it as missing"
        elif "%y" in form:
            cause = "a date with no century. Write the dates as 2021-03-04"
        elif any(reading[at] != day for reading in rivals):
            cause = "which may start with the day or the month. Write the dates as 2021-03-04"
        else:
            continue
        (cell,) = source.first(days.filter(nw.col("day") == texts[at]), nw.col(column.field.key))
        raise InputError(
            f"{found(source, column, cell)}, {cause}.",
            *(" If each value is a level, name the column in ", Parameter("categories"), ".")
            * bool(column.uses and "term" not in column.uses),
        )
    return form
