"""The passes over the data: a preview, the count, and what data-driven bins need in between."""

from collections.abc import Collection, Sequence

import narwhals as nw

from ivbits.data.counting.assembly import in_words
from ivbits.data.counting.groups import MOST_GROUPS, count
from ivbits.data.counting.quantiles import quantile_cuts, values_of
from ivbits.data.counting.suspects import refuse_codes
from ivbits.data.counting.tally import Tally
from ivbits.data.counting.totals import refuse_totals
from ivbits.data.labels.bins import INFORMATIVE_GRID, Cuts, InformativeCuts, Quantiles
from ivbits.data.labels.column import Column
from ivbits.data.labels.dates import ANY_DATE, DateForm, day_part, forms_of
from ivbits.data.labels.spelling import decimal_mark, fold
from ivbits.data.readers.source import Frame, Source
from ivbits.errors import InputError, Parameter

PREVIEW_ROWS = 10_000
_AUTOMATIC_BINS = 4


def count_checked(source: Source, columns: Sequence[Column], numeric: Collection[Column] = ()) -> Tally:
    """Count all rows by the columns' final bins, and refuse whatever is not data.

    A column in `numeric` that turns out continuous is not refused: it gets one bin, so that the engine reads it
    as `column.number`. A covariate among them may have any number of levels.
    """
    settle_marks(source, columns)
    if not (source.small or (isinstance(source.frame, nw.DataFrame) and len(source.frame) <= PREVIEW_ROWS)):
        _count_usable(source, preview(source), columns, numeric)
    tally = _count_usable(source, source.frame, columns, numeric)
    refuse_non_data(tally)
    return finish(tally)


def refuse_non_data(tally: Tally) -> None:
    """Given a count of all rows, refuse totals, headers and likely missing codes."""
    refuse_totals(tally)
    require_rows(tally)
    for column in tally.columns:
        refuse_codes(tally, column)


def preview(source: Source) -> Frame:
    """Return the first rows, in which an identifier shows before counting it could exhaust memory."""
    return source.frame.head(PREVIEW_ROWS)


def settle_marks(source: Source, columns: Sequence[Column]) -> None:
    """Find the decimal mark of each column of text that the engine must read as numbers, or the form of its dates."""
    for column in columns:
        if column.cuts is not None and column.dates is None:
            _settle_dates(source, column, column.cuts)
        if column.measured and column.field.kind == "text" and not (column.mark_stated or column.dates):
            key = column.field.key
            marked = preview(source).select(key).filter(nw.col(key).str.contains("[.,]").fill_null(False))
            column.mark = decimal_mark(map(fold, source.fetch(marked.unique())[key]), source.usual_mark)


def date_forms(source: Source, column: Column) -> list[DateForm]:
    """Tell dates from other values by the first rows, and the day from the month by all of them if need be."""
    if column.field.kind != "text":
        return []
    days = day_part(nw.col(column.field.key)).alias("day")
    first = set(source.fetch(preview(source).select(days).unique())["day"]) - {None, *column.missing_words}
    if first and len(forms := forms_of(first)) < 2:
        return forms
    dated = source.frame.select(days).filter(nw.col("day").str.contains(ANY_DATE).fill_null(False))
    return forms_of(source.fetch(dated.unique())["day"])


def _settle_dates(source: Source, column: Column, cuts: Cuts) -> None:
    forms, name = date_forms(source, column), column.name
    if cuts.dates and not forms:
        raise InputError(
            f"The cut points are dates, but {name!r} holds no dates such as 2020-03-01 or 31/03/2020."
        )
    if forms and cuts.points and not cuts.dates:
        raise InputError(
            f"{name!r} holds dates, so cut it at dates, as in ", Parameter("bins", {name: "2020-03-01"}), "."
        )
    if len(forms) > 1:
        raise InputError(
            f"The dates in {name!r} may start with the day or the month. Write them as 2020-03-01."
        )
    if forms:
        column.dates, column.cuts = forms[0], cuts.of_dates()


def bin_if_continuous(tally: Tally, column: Column, *, numeric: bool = False) -> bool:
    """Give a continuous instrument quantile bins, or a `numeric` column one bin, and say whether it did."""
    if not (numeric or column.role == "instrument") or not tally.is_continuous(column):
        return False
    column.cuts = Cuts(())
    if not numeric:
        column.rule = Quantiles(_AUTOMATIC_BINS)
        column.notes += (f"The instrument {column.name} is continuous, so it is binned.",)
    settle_marks(tally.source, [column])
    return True


def _count_usable(
    source: Source, frame: Frame, columns: Sequence[Column], numeric: Collection[Column] = ()
) -> Tally:
    """Count the rows of the frame, and refuse any column that they show to be unusable."""
    tally = Tally(source, count(source, frame, columns), columns)
    if sum(bin_if_continuous(tally, column, numeric=column in numeric) for column in columns):
        return _count_usable(source, frame, columns, numeric)
    for column in columns:
        if column.measured or column not in numeric or column.role != "covariates":
            tally.check(column)
    require_whole(tally)
    return tally


def require_whole(tally: Tally) -> None:
    """Refuse a count that was stopped for having too many groups."""
    if not tally.groups.whole:
        names = ", ".join(repr(column.name) for column in tally.columns)
        raise InputError(
            f"The columns {names} have more than {MOST_GROUPS:,} combinations of values. Use fewer columns "
            "or give ",
            Parameter("bins"),
            " for them. Clusters of one row each need no cluster column.",
        )


def require_rows(tally: Tally) -> None:
    """Refuse data in which no row counts."""
    if not tally.kept.any():
        name, first = tally.source.name or "the data", tally.columns[0]
        if first.role == "covariates" and set(tally.left_out()) == {f"missing {first.name}"}:
            raise InputError(f"The column {first.name!r} of {name} has no values. Leave it out.")
        raise InputError(f"There are no rows to count in {name}.{in_words(tally.left_out())}")


def settle_quantiles(tally: Tally, columns: Sequence[Column]) -> bool:
    """Cut those columns that ask for it at quantiles of the kept rows, and say whether any did."""
    unusable = {column: tally.unusable(column) for column in tally.columns}
    asking = [column for column in columns if isinstance(column.rule, Quantiles | InformativeCuts)]
    for column in asking:
        bins = column.rule.bins if isinstance(column.rule, Quantiles) else INFORMATIVE_GRID
        points = quantile_cuts(tally.source, values_of(tally.source, column, unusable), bins)
        column.cuts = Cuts(map(column.field.as_typed, points)).of_dates(column.dates is not None)
    return bool(asking)


def finish(tally: Tally) -> Tally:
    """Given a count of all rows, cut at any quantiles and count again."""
    require_rows(tally)
    if not settle_quantiles(tally, tally.columns):
        return tally
    final = _count_usable(tally.source, tally.source.frame, tally.columns)
    require_same_rows(final.groups.rows.sum() == tally.groups.rows.sum())
    return final


def require_same_rows(same: bool) -> None:
    """Refuse data that changed between passes, as a random sample does."""
    if not same:
        raise InputError(
            "The data changed between two readings. If they are a random sample, store it first."
        )
