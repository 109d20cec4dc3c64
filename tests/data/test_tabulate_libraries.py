"""Parquet, Stata, SPSS, SAS and R files hold what their own programs show."""

from datetime import date
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest

from ivbits import InputError, tabulate

ROLES = {"treatment": "x", "outcome": "y"}
R = Path(__file__).with_name("r")


def counted(data, column, **options):
    """The rows at each level of a column, beside a treatment called `all`."""
    table = tabulate(data, treatment="all", outcome=column, **options)
    return list(zip(table.outcome.levels, table.counts.sum(axis=(0, 1)).tolist(), strict=True))


def test_parquet_names_that_differ_only_in_case(tmp_path):
    rows = pd.DataFrame(
        {"t": [1, 1, 2], "T": [3, 4, 4], "T_1": [5, 6, 6], "all": [0, 1, 1], "nested": [{"T": 1}] * 3}
    )
    rows[["nested", "t", "T", "T_1", "all"]].to_parquet(path := tmp_path / "study.parquet")
    for name in ("t", "T", "T_1"):
        assert counted(path, name) == sorted(rows[name].value_counts().items())


@pytest.mark.parametrize("order", [[3, 1, 2], ["c", "a", "b"], [2.5, 0.5, 1.125]])
def test_ordered_categories_of_any_type_in_any_frame(order):
    rows = pd.DataFrame({"x": [0, 1, 1, 1], "y": pd.Categorical([*sorted(order), None], order, ordered=True)})
    arrow = pa.Table.from_pandas(rows)
    for data in (
        rows,
        arrow,
        arrow.to_pandas(types_mapper=pd.ArrowDtype),
        pa.concat_tables([arrow[:1], arrow[1:]]),
    ):
        table = tabulate(data, **ROLES)
        assert (table.outcome.levels, table.left_out) == (tuple(order), {"missing y": 1})


@pytest.mark.parametrize("version", [5, 8])
def test_a_transport_file_with_several_data_sets(tmp_path, version):
    sets = {
        "VISITS": {"id": range(7)},
        "MAIN": {"x": [0, 1] * 20, "y": [0, 1, 1, 1] * 10},
        "PILOT": {"x": [0, 1], "y": [1, 0]},
    }
    path, parts = tmp_path / "study.xpt", []
    for title, columns in sets.items():
        pyreadstat.write_xport(pd.DataFrame(columns), path, table_name=title, file_format_version=version)
        parts.append(path.read_bytes()[240 * bool(parts) :])  # The library's header is three records.
    path.write_bytes(b"".join(parts[:2]))
    assert tabulate(path, **ROLES).counts.tolist() == [[[10, 10], [0, 20]]]
    path.write_bytes(b"".join(parts))
    assert [tabulate(path, **ROLES, sheet=title).n for title in ("main", "PILOT")] == [40, 2]
    with pytest.raises(InputError, match=r"data sets 'MAIN', 'PILOT'\. Name one in sheet"):
        tabulate(path, **ROLES)


DAY = (date(2020, 4, 1) - date(1960, 1, 1)).days
SECOND = (date(2020, 4, 1) - date(1582, 10, 14)).days * 86_400
WRITERS = {"dta": pyreadstat.write_dta, "sav": pyreadstat.write_sav, "xpt": pyreadstat.write_xport}


@pytest.mark.parametrize(
    ("suffix", "shown", "stored", "levels"),
    [
        ("dta", "%td", [-1, DAY + 0.75], ["1959-12-31", "2020-04-01"]),
        ("dta", "%-tdCCYY-NN-DD", [0, DAY], ["1960-01-01", "2020-04-01"]),
        ("dta", "%d", [0, DAY], ["1960-01-01", "2020-04-01"]),
        ("dta", "%tc", [0, DAY * 864e5 + 9e6], ["1960-01-01", "2020-04-01 02:30:00"]),
        ("dta", "%tm", [-1, 723], ["1959-12-01", "2020-04-01"]),
        ("dta", "%tq", [-1, 241], ["1959-10-01", "2020-04-01"]),
        ("dta", "%ty", [1999, 2020], [1999, 2020]),
        ("sav", "ADATE10", [SECOND - 1, SECOND], ["2020-03-31", "2020-04-01"]),
        ("sav", "DATETIME20", [SECOND - 1, SECOND], ["2020-03-31 23:59:59", "2020-04-01"]),
        ("sav", "TIME8", [3600, 90_000], [3600, 90_000]),
        ("sav", "DTIME11", [3600, 90_000], [3600, 90_000]),
        ("xpt", "YYMMDD10.", [-1, DAY], ["1959-12-31", "2020-04-01"]),
        ("xpt", "DATE9.", [-1, DAY], ["1959-12-31", "2020-04-01"]),
        ("xpt", "DATETIME20.", [-1, DAY * 86_400], ["1959-12-31 23:59:59", "2020-04-01"]),
        ("xpt", "TIME8.", [3600, 90_000], [3600, 90_000]),
    ],
)
def test_stored_dates_and_durations(tmp_path, suffix, shown, stored, levels):
    rows = pd.DataFrame({"y": [*stored, None], "all": [0, 1, 1]}, dtype=float)
    WRITERS[suffix](rows, path := tmp_path / f"study.{suffix}", variable_format={"y": shown})
    assert counted(path, "y") == [(level, 1) for level in levels]


@pytest.mark.parametrize(
    ("unit", "seconds"), [("h", (3600, 90_000)), ("us", (1e-6, 25e-6)), ("ns", (1e-9, 25e-9))]
)
def test_durations_are_seconds_to_their_last_digit(tmp_path, unit, seconds):
    rows = pd.DataFrame({"y": pd.to_timedelta([1, 25, None], unit), "all": [0, 1, 1]})
    rows.to_parquet(path := tmp_path / "study.parquet")
    for data in (
        path,
        rows,
        rows.astype(object),
        pa.Table.from_pandas(rows).to_pandas(types_mapper=pd.ArrowDtype),
        pl.from_pandas(rows),
        pa.Table.from_pandas(rows),
        *[duckdb.from_df(rows)] * (unit != "ns"),  # Its intervals are microseconds.
    ):
        assert counted(data, "y") == [(one, 1) for one in seconds]


@pytest.mark.parametrize(
    ("column", "levels"),
    [
        ("arm", [("surgery", 2), ("rest", 2)]),
        ("grade", [("severe", 1), ("mild", 2), ("absent", 1)]),
        ("dose", [(20, 1), (10, 2), (5, 2)]),
        ("ok", [("false", 1), ("true", 3)]),
        ("visits", [(1, 2), (2, 2)]),
        ("score", [(0.5, 2), (1.5, 1)]),
        ("town", [("Bern", 3), ("Zürich", 1)]),
        ("day", [("1959-12-31", 1), ("2020-03-01", 2), ("2021-01-01", 1)]),
        ("seen", [("2020-02-29 23:30:00", 1), ("2020-03-01", 1)]),
        ("stay", [(3600, 2), (90_000, 2)]),
        ("row", [(row, 1) for row in range(1, 6)]),
        ("code", [(7, 3), (8, 1)]),
        ("sex", [("F", 1), ("M", 3)]),
        ("id", [(1, 2), (2, 1)]),
        ("answer", [("Yes", 2), ("No", 1)]),
        ("scaled", [(-1, 2), (0, 1), (1, 2)]),
    ],
)
def test_columns_as_r_wrote_them(column, levels):
    assert counted(R / "trial.rds", column) == levels


def test_an_r_workspace_and_what_cannot_be_read(tmp_path):
    assert counted(R / "workspace.RData", "cost") == [(3, 1), (4, 1)]
    assert counted(R / "workspace.RData", "arm", sheet="pilot") == [("a", 1), ("b", 1)]
    with pytest.raises(InputError, match="data sets 'trial', 'pilot'"):
        counted(R / "workspace.RData", "arm")
    for column in ("both", "nested"):
        with pytest.raises(InputError, match="a list or a matrix"):
            counted(R / "trial.rds", column)
    for broken in ((R / "workspace.RData").read_bytes()[:700], b"all,arm\n1,1\n"):
        (path := tmp_path / "study.rda").write_bytes(broken)
        with pytest.raises(InputError, match="an R file; it may be cut short"):
            counted(path, "arm")


def test_an_order_that_parquet_does_not_store_is_asked_for(tmp_path):
    rows = pd.DataFrame(
        {"x": pd.Categorical([0, 1, 1], [1, 0], ordered=True), "y": [0, 1, 0], "w": [0, 0, 1]}
    )
    rows.to_parquet(path := tmp_path / "study.parquet")
    with pytest.raises(InputError, match=r"'x' was an ordered categorical.* levels"):
        tabulate(path, **ROLES)
    assert tabulate(path, **ROLES, levels={"x": [1, 0]}).treatment == tabulate(rows, **ROLES).treatment
    assert tabulate(path, treatment="w", outcome="y", covariates="x").n == 3


def test_only_an_ordered_factor_declares_its_order():
    table = tabulate(R / "trial.rds", treatment="arm", outcome="grade")
    assert (table.treatment.ordered, table.outcome.ordered) == (False, True)
