"""Every engine gives exactly the table that pandas gives."""

import os
import pickle
import sys
from importlib import import_module

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from benchmarks.study_speed import frame_and_formula
from ivbits import adjust, complier_effect, tabulate
from ivbits.data.candidates import tabulate_candidates
from ivbits.data.counting import groups
from ivbits.data.rows import stream


def make_rows(size=2000):
    rng = np.random.default_rng(2)
    rows = pd.DataFrame(
        {
            "z.`1`": rng.normal(size=size).astype("float32"),
            "^x.*$": rng.choice(["drug", " Drug", "placebo", "NA"], size, p=[0.4, 0.1, 0.45, 0.05]),
            'y "net"': rng.lognormal(size=size),
            "age": [f"{age:.1f}".replace(".", ",") for age in rng.uniform(20, 60, size)],
            "urban": rng.random(size) < 0.5,
            "site": rng.integers(0, 30, size),
            "dose": rng.choice([0.5, 1, 2], size),
            "n": rng.integers(0, 4, size),
            "w": rng.lognormal(size=size),
            "day": pd.to_datetime(rng.integers(0, 9000, size), unit="D").strftime("%d/%m/%Y"),
        }
    )
    for name in ("z.`1`", "^x.*$", 'y "net"', "age", "dose"):
        rows[name] = rows[name].mask(rng.random(size) < 0.03)
    return rows


ROWS = make_rows()
SHARED = {"treatment": "^x.*$", "outcome": 'y "net"', "count": "n", "weight": "w"}


@pytest.fixture(scope="module")
def dask_frame():
    import dask.dataframe as dd
    from distributed import Client, LocalCluster

    local = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster, Client(cluster):
        yield dd.from_pandas(ROWS, npartitions=3)


@pytest.fixture(scope="module")
def spark_frame(tmp_path_factory):
    from pyspark.sql import SparkSession

    folder = tmp_path_factory.mktemp("spark")
    ROWS.to_parquet(folder / "rows.parquet")
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        with SparkSession.builder.master("local[2]").config(map=settings).getOrCreate() as session:
            yield session.read.parquet(os.fspath(folder / "rows.parquet")).repartition(3).cache()


LOCAL = {
    "shuffled": lambda: ROWS.sample(frac=1, random_state=0),
    "nullable": lambda: ROWS.convert_dtypes(),
    "categorical": lambda: ROWS.astype({"^x.*$": "category", "dose": "category"}),
    "polars": lambda: pl.from_pandas(ROWS.astype({"^x.*$": "string", "age": "string"}), nan_to_null=False),
    "lazy polars": lambda: pl.from_pandas(ROWS).lazy(),
    "pyarrow": lambda: pa.Table.from_pandas(ROWS),
    "duckdb": lambda: duckdb.connect().from_df(ROWS),
}
CLUSTERS = [pytest.param(name, marks=pytest.mark.engines) for name in ("dask_frame", "spark_frame")]


@pytest.fixture(params=[*LOCAL, *CLUSTERS])
def data(request):
    return LOCAL[request.param]() if request.param in LOCAL else request.getfixturevalue(request.param)


def test_the_same_table_to_the_last_bit(data):
    options = {
        "instrument": "z.`1`",
        "covariates": ["urban", "age"],
        "cluster": "site",
        "bins": {'y "net"': "(0.1,1,2,9]", "age": [40.5], "z.`1`": "q2"},
    }
    found, expected = (tabulate(rows, **SHARED, **options) for rows in (data, ROWS))
    assert found.to_dict() == expected.to_dict()
    assert np.array_equal(found.cells, expected.cells)
    for part in ("weights", "clusters"):
        np.testing.assert_equal(vars(getattr(found, part)), vars(getattr(expected, part)))


def test_the_same_dates(data):
    options = {"instrument": "day", "bins": {'y "net"': [1], "day": "1980-02-29"}}
    found, expected = (tabulate(rows, **SHARED, **options) for rows in (data, ROWS))
    assert found.to_dict() == expected.to_dict()


def test_the_same_study(data):
    options = {"instrument": "urban", "covariates": ["age", "dose", "day"], "linear": True, "repeats": 1}
    found, expected = (adjust(rows, **SHARED, **options) for rows in (data, ROWS))
    assert found.description.to_dict() == expected.description.to_dict()
    np.testing.assert_equal(found.sample.numbers, expected.sample.numbers)


@pytest.mark.engines
@pytest.mark.parametrize("engine", ["dask_frame", "spark_frame"])
def test_a_large_linear_study_is_summed_by_the_workers(engine, request, tmp_path, monkeypatch):
    frame, formula = frame_and_formula(300_000, (200, 10), 1)
    for at in range(6):
        frame[at::6].to_parquet(tmp_path / f"{at}.parquet", index=False)
    like = request.getfixturevalue(engine)
    read = (
        like.sparkSession.read.parquet
        if engine == "spark_frame"
        else import_module("dask.dataframe").read_parquet
    )
    expected = complier_effect(adjust(frame, formula=formula, cluster="f0"))
    # All that reaches this process is a fetched count, a slice of rows, or a worker's sums.
    seen, sliced = [], stream._on_workers

    def watched(*arguments):
        for result in sliced(*arguments):
            seen.append(len(pickle.dumps(result)))
            yield result

    monkeypatch.setattr(stream, "_on_workers", watched)
    monkeypatch.setattr(groups, "MOST_GROUPS", 20_000)
    found = complier_effect(adjust(read(os.fspath(tmp_path)), formula=formula, cluster="f0"))
    assert (found.estimate, *found.interval) == pytest.approx(
        (expected.estimate, *expected.interval), rel=1e-9
    )
    assert found.two_stage.error == pytest.approx(expected.two_stage.error, rel=1e-9)
    assert 0 < sum(seen) < frame.memory_usage().sum() / 5


def test_the_same_candidates(data):
    options = {"candidates": ["dose", "urban", "site"], "joint": False, "bins": {'y "net"': [1]}}
    found, expected = (tabulate_candidates(rows, **SHARED, **options).usable for rows in (data, ROWS))
    assert list(found) == options["candidates"]
    assert [one.table.to_dict() for one in found.values()] == [
        one.table.to_dict() for one in expected.values()
    ]


def test_ordered_categories_in_arrow_and_polars():
    rows = pd.DataFrame({"x": [0, 1], "y": pd.Categorical(["a", "b"], ["b", "a"], ordered=True)})
    enum = pl.DataFrame({"x": [0, 1], "y": pl.Series(["a", "b"], dtype=pl.Enum(["b", "a"]))})
    for data in (pa.Table.from_pandas(rows), enum, enum.lazy(), duckdb.from_df(rows)):
        assert tabulate(data, treatment="x", outcome="y").outcome.levels == ("b", "a")
