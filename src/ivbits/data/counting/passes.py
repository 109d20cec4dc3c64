"""The passes over the data: a preview, the count, and what data-driven bins need in between."""

from collections.abc import Sequence

from ivbits.core.cells import rows_left_out
from ivbits.data.counting.groups import MOST_GROUPS, count
from ivbits.data.counting.quantiles import quantile_cuts
from ivbits.data.counting.suspects import refuse_codes
from ivbits.data.counting.tally import Tally
from ivbits.data.counting.texts import settle
from ivbits.data.counting.totals import refuse_totals
from ivbits.data.labels.bins import INFORMATIVE_GRID, Cuts, InformativeCuts, Quantiles
from ivbits.data.labels.column import Column
from ivbits.data.readers.source import PREVIEW_ROWS, Frame, Source
from ivbits.errors import InputError, Parameter

_AUTOMATIC_BINS = 4


def count_checked(source: Source, columns: Sequence[Column]) -> Tally:
    """Count all rows by the columns' final bins, and refuse whatever is not data."""
    for frame in frames_to_count(source, columns):
        tally = _count_usable(source, frame, columns)
    refuse_non_data(tally)
    return finish(tally)


def frames_to_count(source: Source, columns: Sequence[Column]) -> list[Frame]:
    """Prepare to count. An identifier shows in the first rows, before counting all of it could exhaust memory."""
    for column in columns:
        if column.measured and not column.span:
            settle(source, column)
    return [source.frame] if source.small else [source.frame.head(PREVIEW_ROWS), source.frame]


def refuse_non_data(tally: Tally) -> None:
    """Given a count of all rows, refuse totals, headers and likely missing codes."""
    refuse_totals(tally)
    _require_rows(tally)
    for column in tally.columns:
        refuse_codes(tally, column)


def bin_if_continuous(tally: Tally, column: Column) -> bool:
    """Give a continuous instrument quantile bins, or a `numeric` column one bin, and say whether it did."""
    if not (column.numeric or column.role == "instrument") or not tally.is_continuous(column):
        return False
    take_as_continuous(column)
    settle(tally.source, column)
    return True


def take_as_continuous(column: Column) -> None:
    column.cuts = Cuts(())
    if not column.numeric:
        column.rule = Quantiles(_AUTOMATIC_BINS)
        column.notes += (f"The instrument {column.name} is continuous, so it is binned.",)


def _count_usable(source: Source, frame: Frame, columns: Sequence[Column]) -> Tally:
    """Count the rows of the frame, and refuse any column that they show to be unusable."""
    tally = Tally(source, count(source, frame, columns), columns)
    if sum(bin_if_continuous(tally, column) for column in columns):
        return _count_usable(source, frame, columns)
    for column in columns:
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


def _require_rows(tally: Tally) -> None:
    if not tally.size:
        name, first = tally.source.name or "the data", tally.columns[0]
        if first.role == "covariates" and set(tally.left_out) == {f"missing {first.name}"}:
            raise InputError(f"The column {first.name!r} of {name} has no values. Leave it out.")
        raise InputError(f"There are no rows to count in {name}.{rows_left_out(tally.left_out)}")


def settle_quantiles(tally: Tally, columns: Sequence[Column]) -> bool:
    """Cut those columns that ask for it at quantiles of the kept rows, and say whether any did."""
    settled = False
    for column in columns:
        if column.cuts and isinstance(column.rule, Quantiles | InformativeCuts):
            bins = column.rule.bins if isinstance(column.rule, Quantiles) else INFORMATIVE_GRID
            points = quantile_cuts(tally.source, tally.kept_rows().select("rows", value=column.number), bins)
            column.cuts = column.cuts.at(map(column.field.as_typed, points), dates=column.cuts.dates)
            settled = True
    return settled


def finish(tally: Tally) -> Tally:
    """Given a count of all rows, cut at any quantiles and count again."""
    _require_rows(tally)
    if not settle_quantiles(tally, tally.columns):
        return tally
    final = _count_usable(tally.source, tally.source.frame, tally.columns)
    require_same_rows(final.groups.rows.sum(), tally.groups.rows.sum())
    return final


def require_same_rows(rows: float, before: float) -> None:
    """Refuse data that changed between passes, as a random sample does."""
    if rows != before:
        raise InputError(
            "The data changed between two readings. If they are a random sample, store it first."
        )
