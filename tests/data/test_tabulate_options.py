"""Levels, missing values, counts, weights, clusters and covariates."""

import numpy as np
import pandas as pd
import pytest

from ivbits import InputError, tabulate
from ivbits.data.counting import groups as counting
from ivbits.data.counting import passes
from ivbits.data.readers import frames


def treatment_of(values, **options):
    rows = pd.DataFrame({"x": values, "y": np.arange(len(values)) % 2})
    return tabulate(rows, treatment="x", outcome="y", **options)


@pytest.mark.parametrize(
    ("values", "levels", "codes"),
    [
        (["10", "9", "9.0", "-1,5"], (-1.5, 9, 10), None),
        ([2.0, 1.0], (1, 2), None),
        (["Yes", " NO"], ("no", "yes"), (0, 1)),
        ([True, False], ("false", "true"), (0, 1)),
        ([1, "no", "TRUE", 0.0], (0, 1), None),
        (["drug", "placebo"], ("placebo", "drug"), None),
        (["aspirin", "None"], ("None", "aspirin"), None),
        (["employed", "not employed"], ("not employed", "employed"), None),
        (["survived", "died"], ("died", "survived"), None),
        (["unsure", "yes", "no"], ("no", "yes", "unsure"), None),
        (["high", "low", "medium"], ("low", "medium", "high"), None),
        (["judge 10", "judge 2"], ("judge 2", "judge 10"), None),
        (["3+", "0", "1", "2"], (0, 1, 2, "3+"), None),
        (["10", "none", "5"], ("none", 5, 10), None),
        (["aa", "AA", "Aa"], ("AA", "Aa", "aa"), None),
        (pd.Categorical(["a", "b"], ["c", "b", "a"], ordered=True), ("b", "a"), None),
        (pd.Categorical([1, 2], [2, 1], ordered=True), (2, 1), None),
    ],
)
def test_order_of_levels_whatever_the_order_of_rows(values, levels, codes):
    for rows in (values, values[::-1]):
        treatment = treatment_of(rows).treatment
        assert (treatment.levels, treatment.codes) == (levels, codes)
        assert list(map(type, treatment.levels)) == list(map(type, levels))


def test_listed_levels_set_the_order_and_keep_what_would_be_missing_merged_or_refused():
    listed = ["NA", "b", "B", 1, 2, 3, 4]
    assert treatment_of([4, 3, 2, 1, "B", "b", "NA"], levels={"x": listed}).treatment.levels == tuple(listed)
    with pytest.raises(InputError, match="'c', which is not among the levels"):
        treatment_of(["a", "b", "c"], levels={"x": ["a", "b"]})


def test_merged_spellings_are_noted():
    assert "'drug' that differ only in case" in treatment_of(["drug", "drug", "Drug", "none"]).notes[0]


def test_missing_codes_for_all_columns_or_by_column():
    rows = pd.DataFrame({"x": [0, 1, -99, 1, 0], "y": ["5", "7", "7", "-99.0", "0"]})
    roles = {"treatment": "x", "outcome": "y"}
    for bins in (None, {"y": [6]}):
        assert tabulate(rows, **roles, bins=bins, missing=-99).left_out == {"missing x": 1, "missing y": 1}
        by_column = {"missing": {"Y": ["-99", 0]}, "levels": {"x": [-99]}}
        assert tabulate(rows, **roles, bins=bins, **by_column).left_out == {"missing y": 2}


def test_merged_columns_and_strata_hold_the_combinations_that_occur():
    rows = pd.DataFrame(
        {"x": [1, 0, 1], "v": ["b", "b", "a"], "y": [0, 1, 1], "s": [2, 1, 1], "t": [7, 8, 8]}
    )
    table = tabulate(rows, treatment=["x", "v"], outcome="y", covariates=["s", "t"])
    assert (table.treatment.name, table.treatment.levels) == ("x, v", ("0, b", "1, a", "1, b"))
    assert table.strata.levels == ("1, 8", "2, 7")
    assert table.cells.tolist() == [[[[0, 1], [0, 1], [0, 0]]], [[[0, 0], [0, 0], [1, 0]]]]


@pytest.fixture
def survey():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {name: rng.integers(0, size, 300) for name, size in zip("zxsgn", (3, 2, 2, 25, 5), strict=True)}
    )
    return rows.assign(y=rng.normal(size=300), w=rng.lognormal(size=300)).mask(
        rng.random((300, 7)) < [0.05, 0, 0, 0, 0, 0.05, 0]
    )


ROLES = {
    "instrument": "z",
    "treatment": "x",
    "outcome": "y",
    "covariates": "s",
    "weight": "w",
    "cluster": "g",
}


@pytest.mark.parametrize("bins", ["q5", "mi3", [0]])
def test_counts_give_exactly_what_their_rows_would(survey, bins):
    survey.loc[survey.n == 0, "z"] = 99
    counted = tabulate(survey, **ROLES, count="n", bins={"y": bins})
    rows = tabulate(survey.loc[survey.index.repeat(survey.n)], **ROLES, bins={"y": bins})
    assert counted.to_dict() == rows.to_dict()
    assert np.array_equal(counted.weights.squares, rows.weights.squares)
    assert np.array_equal(counted.clusters.totals, rows.clusters.totals)


def test_weights_and_clusters_match_sums_by_hand(survey):
    table = tabulate(survey, **ROLES, bins={"y": [0]})
    rows = survey.dropna()
    where = (rows.s, rows.z.astype(int), rows.x, (rows.y > 0).astype(int))
    for found, each in ((table.cells, 1), (table.weights.totals, rows.w), (table.weights.squares, rows.w**2)):
        expected = np.zeros(table.cells.shape)
        np.add.at(expected, where, each)
        np.testing.assert_allclose(found, expected, rtol=1e-14)
    pairs = rows.w.groupby([rows.g, np.ravel_multi_index(where, table.cells.shape)]).sum()
    assert list(zip(table.clusters.cluster, table.clusters.cell, strict=True)) == list(pairs.index)
    np.testing.assert_allclose(table.clusters.totals, pairs, rtol=1e-14)
    assert table.n + sum(table.left_out.values()) == len(survey)


def test_rescaling_weights_changes_nothing(survey):
    tables = [
        tabulate(survey.assign(w=survey.w * scale), **ROLES, bins={"y": "q4"}) for scale in (1, 1e-9 / 3)
    ]
    assert tables[0].outcome == tables[1].outcome
    np.testing.assert_allclose(tables[0].joint, tables[1].joint, rtol=1e-14)


def test_zero_weights_are_reported_and_a_row_left_out_needs_no_weight():
    rows = pd.DataFrame({"x": [0, 1, 2, None], "y": [0, 1, 1, 1], "w": [1, 2, 0, None]})
    table = tabulate(rows, treatment="x", outcome="y", weight="w")
    assert (table.treatment.levels, table.left_out) == ((0, 1), {"missing x": 1, "zero w": 1})


def test_the_instrument_may_also_be_the_cluster(survey):
    table = tabulate(survey, instrument="g", treatment="x", outcome="s", cluster="g")
    assert np.array_equal(table.clusters.cluster, np.unravel_index(table.clusters.cell, table.cells.shape)[1])


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        ([1, 2, -1], {"count": "v"}, "'-1', but counts must not be negative"),
        ([1, 2, 0.5], {"count": "v"}, "'0.5', but counts must be whole.* weight"),
        ([1, 2, np.inf], {"count": "v"}, "counts must be finite"),
        ([1, 2, None], {"count": "v"}, "counts must not be missing"),
        ([0, 0, 0], {"count": "v"}, "no rows to count"),
        ([1, 2, -1], {"weight": "v"}, "weights must not be negative"),
        ([1, 2, None], {"weight": "v"}, "weights must not be missing"),
        ([1, 2, "heavy"], {"weight": "v"}, "'heavy', but weights must be numbers"),
        (["a", "b", "Total"], {"instrument": "v", "count": "n"}, "row of totals"),
        (["a", "b", "b."], {"instrument": "v"}, "only in punctuation"),
        (["a", "b", "v"], {"instrument": "v"}, "repeated header"),
        ([1, 2, np.inf], {"instrument": "v"}, "levels must be finite"),
        ([1, 1, 1], {"cluster": "v"}, "only one cluster"),
        ([1, 1, None], {"treatment": "v"}, "treatment 'v' has only one level.* 1 for missing v"),
        ([1, 1, 1], {"outcome": "v"}, "outcome 'v' has only one level"),
        ([1, 2, 3], {"instrument": "X"}, "as the instrument and the treatment"),
        ([1, 2, 3], {"treatment": []}, "Name the column"),
        ([1, 2, 3], {"bins": {"v": [1]}}, "bins names 'v', which is not one of the columns in use"),
        ([1, 2, 3], {"sheet": "a"}, "apply only to a file"),
        ([1, 2, 3], {"decimal": ";"}, "decimal mark"),
    ],
)
def test_bad_input_is_named(values, options, message):
    rows = pd.DataFrame({"x": [0, 1, 1], "y": [0, 1, 0], "n": 1, "v": values})
    with pytest.raises(InputError, match=message):
        tabulate(rows, **{"treatment": "x", "outcome": "y"} | options)


def test_an_array_is_not_a_frame():
    with pytest.raises(InputError, match="from_counts"):
        tabulate(np.ones((2, 2, 2)), treatment="x", outcome="y")


def test_an_enormous_table_is_refused():
    ids = np.arange(5000)
    rows = pd.DataFrame({"z": ids % 997, "x": ids % 2, "y": ids % 47, "s": ids % 991})
    with pytest.raises(InputError, match="92,874,538 cells"):
        tabulate(rows, instrument="z", treatment="x", outcome="y", covariates="s")


def test_a_count_that_is_cut_off_never_becomes_a_table(survey, monkeypatch):
    monkeypatch.setattr(counting, "MOST_GROUPS", 20)
    with pytest.raises(InputError, match="combinations of values"):
        tabulate(survey, treatment="x", outcome="s", cluster="g")


def test_the_preview_decides_nothing_that_the_rest_would_not(survey, monkeypatch):
    roles = {"instrument": "w", "treatment": "x", "outcome": "s"}
    expected = tabulate(survey, **roles).to_dict()
    for module in (passes, frames):
        monkeypatch.setattr(module, "PREVIEW_ROWS", 3)
    assert tabulate(survey, **roles).to_dict() == expected


def test_a_table_of_counts_read_as_rows_is_pointed_out():
    cells = pd.DataFrame(np.ndindex(2, 2, 2), columns=list("zxy")).assign(n=range(10, 18))
    roles = {"instrument": "z", "treatment": "x", "outcome": "y"}
    assert "name its count column" in " ".join(tabulate(cells, **roles).notes)
    assert not tabulate(cells, **roles, count="n").notes
    assert not tabulate(pd.concat([cells, cells]), **roles).notes
