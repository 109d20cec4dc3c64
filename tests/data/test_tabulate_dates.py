"""Dates are levels, clusters and binned columns, alike in every format and frame."""

from datetime import date

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest

from ivbits import Cuts, InputError, tabulate

DAYS = pd.to_datetime(
    ["1959-12-31", "1970-04-10", "2020-02-29", "2020-03-01", "2020-03-01", "2100-03-01", None]
)
ROWS = pd.DataFrame({"day": DAYS, "x": [0, 1, 0, 1, 0, 1, 0], "y": [0, 1, 1, 0, 0, 1, 1]})
DATES = ROWS.assign(day=[None if pd.isna(one) else one.date() for one in DAYS])
LATE = ROWS.assign(day=DAYS + pd.Timedelta("23:30:00.25"))
ROLES = {"treatment": "x", "outcome": "y"}


def saved(write, suffix):
    def make(folder):
        write(path := folder / f"study{suffix}")
        return path

    return make


def zoned(zone):
    return LATE.assign(day=LATE.day.dt.tz_localize(zone))


WHOLE_DAYS = {
    "pandas": lambda _: ROWS,
    "objects": lambda _: DATES,
    "categories": lambda _: ROWS.astype({"day": "category"}),
    "arrow-backed": lambda _: pa.Table.from_pandas(DATES).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda _: pl.from_pandas(ROWS).lazy(),
    "pyarrow": lambda _: pa.Table.from_pandas(ROWS),
    "duckdb": lambda _: duckdb.connect().from_df(ROWS),
    "csv": saved(ROWS.to_csv, ".csv"),
    "parquet": saved(DATES.to_parquet, ".parquet"),
    "xlsx": saved(ROWS.to_excel, ".xlsx"),
    "dta": saved(lambda path: ROWS.to_stata(path, convert_dates={"day": "td"}), ".dta"),
    "sav": saved(lambda path: pyreadstat.write_sav(DATES, path), ".sav"),
    "xpt": saved(lambda path: pyreadstat.write_xport(DATES, path), ".xpt"),
}
OTHERS = {
    "times": lambda _: LATE,
    "zoned pandas": lambda _: zoned("America/Lima"),
    "zoned polars": lambda _: pl.from_pandas(zoned("America/Lima")),
    "zoned pyarrow": lambda _: pa.Table.from_pandas(zoned("America/Lima")),
    "zoned parquet": saved(lambda path: zoned("America/Lima").to_parquet(path), ".parquet"),
    "offset parquet": saved(lambda path: zoned("-03:30").to_parquet(path), ".parquet"),
} | {
    form: saved(lambda path, form=form: LATE.to_csv(path, date_format=form), ".csv")
    for form in (
        "%Y-%m-%dT%H:%M:%SZ",
        "%m/%d/%Y %I:%M %p",
        "%d/%m/%Y",
        "%d.%m.%Y",
        "%d%b%Y:%H:%M",
        "%B %d, %Y",
    )
}


def arms(table):
    return dict(zip(table.instrument.levels, table.counts.sum(axis=(1, 2)).tolist(), strict=True))


@pytest.mark.parametrize("kind", WHOLE_DAYS)
def test_dates_are_strata_and_clusters(tmp_path, kind):
    table = tabulate(WHOLE_DAYS[kind](tmp_path), **ROLES, covariates="day", cluster="day")
    assert table.strata.levels == ("1959-12-31", "1970-04-10", "2020-02-29", "2020-03-01", "2100-03-01")
    assert (table.cells.sum(axis=(1, 2, 3)).tolist(), table.left_out) == ([1, 1, 1, 2, 1], {"missing day": 1})


@pytest.mark.parametrize("kind", WHOLE_DAYS | OTHERS)
def test_dates_are_binned_by_their_day(tmp_path, kind):
    table = tabulate((WHOLE_DAYS | OTHERS)[kind](tmp_path), instrument="day", **ROLES, bins={"day": "q2"})
    assert arms(table) == {"(-inf, 2020-02-29]": 3, "(2020-02-29, inf)": 3}
    assert (table.notes[0], table.left_out) == (
        "day is cut at its quantiles: 2020-02-29.",
        {"missing day": 1},
    )


@pytest.mark.parametrize(
    ("bins", "expected"),
    [
        *[
            (cut, {"(-inf, 2020-03-01]": 5, "(2020-03-01, inf)": 1})
            for cut in ("2020-03-01", ["2020-03-01"], [date(2020, 3, 1)], DAYS[3:4], DAYS[3:4].to_numpy())
        ],
        (Cuts([date(2020, 3, 1)], closed="left"), {"(-inf, 2020-03-01)": 3, "[2020-03-01, inf)": 3}),
        (
            "[1970-01-01,2020-03-01,2100-03-01)",
            {"[1970-01-01, 2020-03-01)": 2, "[2020-03-01, 2100-03-01)": 2},
        ),
    ],
)
def test_cut_points_are_dates(bins, expected):
    # 10 April 1970 is day 99, which a missing code of 99 must not touch.
    assert arms(tabulate(LATE, instrument="day", **ROLES, bins={"day": bins}, missing=99)) == expected


def test_the_calendar_agrees_with_numpys():
    days = np.datetime64("1600-01-01") + np.random.default_rng(0).choice(250_000, 40, replace=False)
    rows = pd.DataFrame({"y": np.r_[days, days + 1].astype(str), "x": [0] * 40 + [1] * 40})
    counts = tabulate(rows, **ROLES, bins={"y": np.sort(days)}).counts[0]
    assert counts.tolist() == [[1] * 40 + [0], [0] + [1] * 40]


def test_a_date_can_be_a_missing_code():
    table = tabulate(ROWS, instrument="day", **ROLES, bins={"day": "2000-01-01"}, missing="2100-03-01")
    assert table.left_out == {"missing day": 2}


@pytest.mark.parametrize(
    ("days", "bins", "message"),
    [
        (["01/02/2020", "03/04/2020"], "q2", "day or the month"),
        (["2020-01-02", "2020-03-04"], [2020], "holds dates"),
        ([18_000, 19_000], "2020-01-01", "holds no dates"),
        (["1/2/20", "3/14/20"], "2020-01-01", "no century"),
        (["2020-01-02", "2020-02-30"], "q2", "'2020-02-30'.* must be dates"),
        (["2020-01-02", "9999-12-31"], "q2", "'9999-12-31'.* missing"),
        (["2020-01-02", "2020-13-04"], "2020-02-01", "'2020-13-04'.* must be dates"),
        (["2020-01-02", "2020-03-04"], "2020-02-30", "2020-02-30"),
        (["2020-01-02", "2020-03-04"], ["2020-02-01", 19_000], "numbers or of dates"),
        (["2020-01-02", "2020-03-04"], [pd.Timestamp("2020-02-01 12:00")], "numbers or of dates"),
    ],
)
def test_what_is_not_plainly_a_date_is_refused(days, bins, message):
    with pytest.raises(InputError, match=message):
        tabulate(pd.DataFrame({"x": [0, 1], "y": days}), **ROLES, bins={"y": bins})
