"""Dates as numbers, so that they can be binned: whole days since 1970, whatever the time of day."""

import re
from datetime import date, datetime, timedelta

import narwhals as nw

from ivbits.data.labels.spelling import SPACES
from ivbits.data.readers.source import Frame

_EPOCH = date(1970, 1, 1)
_DAYS_TO_EPOCH = 719_469  # From the last day of February in the year 0.
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_TIME = "[ t:,]+[0-9]{1,2}:[0-9]{2}.*$"
# As `strptime` spells them, with a hyphen for each separator but a point. No one puts the month first between points.
_WITH_CENTURY = ("%Y-%m-%d", "%Y.%m.%d", "%d-%m-%Y", "%d.%m.%Y", "%m-%d-%Y", "%d%b%Y", "%d-%b-%Y", "%b-%d-%Y")
FORMATS = sorted(
    {form.replace("b", month).replace("Y", year) for form in _WITH_CENTURY for month in "bB" for year in "Yy"}
)


def day_part(cells: nw.Expr) -> nw.Expr:
    """Drop any time of day."""
    return cells.str.strip_chars(SPACES).str.to_lowercase().str.replace_all(_TIME, "")


def parsed(text: str, form: str) -> datetime | None:
    """Read a `day_part`, or return None. A year such as 9999 is a missing code, and no date."""
    try:
        moment = datetime.strptime(re.sub("[-/, ]+", "-", text), form)
    except ValueError:
        return None
    return moment if 1000 <= moment.year < 3000 else None


def with_days(frame: Frame, cells: nw.Expr, form: str, name: str) -> Frame:
    """Add the column `name`, from cells that are null or are `parsed` in this format.

    The engines' own parsers differ in their formats and in their range of years, so this only adds up the parts.
    """
    value, text, form = nw.col(name), day_part(cells), form.lower()
    for number, month in enumerate(_MONTHS * ("b" in form), 1):
        text = text.str.replace_all(month, f"-{number}-")
    text = text.str.replace_all("[^0-9]+", "-").str.strip_chars("-")
    rests = zip(re.findall("[ymd]", form.replace("b", "m")), ("-.*", "^[0-9]+-|-[0-9]+$", ".*-"), strict=True)
    part = {unit: value.str.replace_all(rest, "").cast(nw.Float64) for unit, rest in rests}
    # Years start in March, so that a leap day ends its year.
    months = nw.col("months")
    year = (months / 12).floor()
    leap_days = (year / 4).floor() - (year / 100).floor() + (year / 400).floor()
    days = year * 365 + leap_days + (((months - year * 12) * 153 + 2) / 5).floor() + part["d"]
    # In steps, since some engines would compute an expression again for each use of it.
    frame = frame.with_columns(text.alias(name)).with_columns(months=part["y"] * 12 + part["m"] - 3)
    return frame.with_columns((days - _DAYS_TO_EPOCH).alias(name))


def day_number(given: object) -> int | None:
    """Read a date, a timestamp at midnight or a text such as 2020-03-01. Return None for anything else."""
    found = re.fullmatch(
        r"([0-9]{4}-[0-9]{2}-[0-9]{2})(?:[ T]00:00[0:.]*(?:[+-][0-9:]+)?)?", str(given).strip()
    )
    return found and (date.fromisoformat(found[1]) - _EPOCH).days


def written(day: float) -> str:
    """Undo `day_number`."""
    return str(_EPOCH + timedelta(day))
