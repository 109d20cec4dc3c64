"""From a file or a data frame to a Table."""

from collections.abc import Iterable, Mapping, Sequence

from ivbits.core.progress import showing
from ivbits.core.table import Table
from ivbits.core.variable import Level
from ivbits.data.counting.assembly import check_instrument, with_lost
from ivbits.data.counting.axes import axes_of
from ivbits.data.counting.passes import count_checked
from ivbits.data.labels.bins import Bins
from ivbits.data.labels.spelling import Mark
from ivbits.data.request import Missing, Names, Request, check_distinct


@showing("Reading")
def tabulate(
    data: object,
    *,
    instrument: Names | None = None,
    treatment: Names,
    outcome: Names,
    count: str | None = None,
    weight: str | None = None,
    probability: str | None = None,
    cluster: str | None = None,
    covariates: Names = (),
    bins: Mapping[str, Bins] | None = None,
    missing: Missing = (),
    levels: Mapping[str, Iterable[Level]] | None = None,
    decimal: Mark | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    outcome_rate: float | Sequence[float] | None = None,
    event: Level | None = None,
    time: str | None = None,
    horizon: float | None = None,
) -> Table:
    """Count the people with each instrument, treatment and outcome.

    Args:
        data: The path of a text, Parquet, Excel, Stata, SPSS, SAS or R file; "-" for standard input; or
            a pandas, Polars, PyArrow, DuckDB, Dask or PySpark frame.
        instrument: A column, or a list of columns to merge. None gives an instrument with one level.
        treatment: A column, or a list of columns to merge.
        outcome: A column, or a list of columns to merge.
        count: A column that says how many people each row stands for.
        weight: A column of survey weights, each person's own if there is also a count.
        probability: A column of P(z, x, y), which makes the table a known distribution with no sampling error.
        cluster: A column that names groups whose members were not sampled independently.
        covariates: Columns whose combinations become the strata.
        bins: For each column to bin: its cut points, `Cuts`, `Quantiles`, `InformativeCuts`, or a text
            such as "400,700", "q4" or "mi3".
        missing: Codes that mean missing besides NA, "." and an empty cell, for all columns or by column.
        levels: For any column, all its levels in order, the control or the non-event first. Or only those
            numbers in it, such as 99, that look like missing codes but are real.
        decimal: The decimal mark, needed only where a number such as 1,234 is ambiguous.
        sheet: A workbook's sheet, or a data set in an .xpt or .rda file. By default, found by its columns.
        encoding: A file's encoding, if it is not UTF-8, UTF-16 or Windows-1252.
        outcome_rate: For a sample drawn on the outcome, as in a case-control study: the share of the population
            that has the event, or the least and the greatest that it may be.
        event: Which of the outcome's two levels is the event: the cases, whose share `outcome_rate` gives.
        time: A column of times from the start, when the treatment is fixed, to an event or to censoring. The outcome
            then says which event came, if any. Its levels beyond the first event are competing events.
        horizon: With `time`, the outcome becomes whether the event came by then. Those who are seen that long, or to
            their event, are weighted for the censored with the same instrument, treatment and covariates.

    Returns:
        The table. Each row is either in it or in its `left_out`.

    Raises:
        InputError: If the data or an option cannot be used, or a value looks like a missing code or a
            total. The message names the cause.

    Examples:
        >>> import pandas as pd
        >>> rows = pd.DataFrame({"arm": ["drug", "placebo", "drug", None], "weeks": [3, 9, 12, 5]})
        >>> table = tabulate(rows, treatment="arm", outcome="weeks", bins={"weeks": [6]})
        >>> table.treatment.levels, table.outcome.levels, table.left_out
        (('placebo', 'drug'), ('(-inf, 6]', '(6, inf)'), {'missing arm': 1})
    """
    request = Request(
        {"instrument": instrument, "treatment": treatment, "outcome": outcome},
        count=count,
        weight=weight,
        probability=probability,
        cluster=cluster,
        covariates=covariates,
        bins=bins,
        missing=missing,
        levels=levels,
        decimal=decimal,
        sheet=sheet,
        encoding=encoding,
        event=event,
        time=time,
        horizon=horizon,
    )
    with request.open(data) as source:
        columns = request.columns(source)
        check_distinct(columns)
        tally = count_checked(source, columns)
        table = with_lost(tally, axes_of(tally))
    if columns[0].role == "instrument":
        check_instrument(table)
    return table if outcome_rate is None else table.drawn_on_outcome(outcome_rate)
