"""Tables for ranking, on the same rows, and for screening, each on its own, with bad candidates set aside."""

import numpy as np
import pandas as pd
import pytest

from ivbits import InputError, tabulate
from ivbits.data.candidates import tabulate_candidates
from ivbits.data.readers.source import Source

ROLES = {"treatment": "x", "outcome": "y"}


@pytest.fixture
def rows():
    rng = np.random.default_rng(3)
    rows = pd.DataFrame(rng.integers(0, [3, 2, 2, 2], (1200, 4)), columns=list("abxy"))
    return rows.assign(
        c=rng.normal(size=1200), a=rows.a.mask(rows.index < 40), b=rows.b.mask(rows.index > 1149)
    )


@pytest.fixture(params=["frame", "file"])
def stored(request, tmp_path):
    def store(rows):
        rows.to_csv(tmp_path / "rows.csv", index=False)
        return rows if request.param == "frame" else tmp_path / "rows.csv"

    return store


@pytest.mark.parametrize("joint", [True, False])
def test_each_table_is_what_tabulate_gives_on_its_rows(rows, stored, joint):
    found = tabulate_candidates(stored(rows), candidates=["a", "b", "c"], joint=joint, **ROLES).usable
    assert {name: one.unusable_rows for name, one in found.items()} == {"a": 40, "b": 50, "c": 0}
    for name, candidate in found.items():
        treatment = ["x", *(other for other in "abc" if joint and other != name)]
        bins = {"c": "q4"} if joint or name == "c" else None
        expected = tabulate(
            rows.dropna() if joint else rows, instrument=name, treatment=treatment, outcome="y", bins=bins
        )
        assert np.array_equal(candidate.table.cells, expected.cells)
        assert (candidate.table.instrument, candidate.table.treatment) == (
            expected.instrument,
            expected.treatment,
        )
        assert sum(candidate.table.left_out.values()) == (90 if joint else candidate.unusable_rows)


def test_the_treatment_axis_can_be_unmerged(rows):
    rows = rows.dropna().query("not (x == 0 and b == 1)")
    candidate = tabulate_candidates(rows, candidates=["a", "b"], joint=True, **ROLES).usable["a"]
    expected = np.zeros((3, 2, 2, 2))
    np.add.at(expected, tuple(rows[list("axby")].astype(int).to_numpy().T), 1)
    assert np.array_equal(candidate.unmerge(candidate.table.counts), expected)
    assert candidate.treatment.levels == (0, 1)


@pytest.mark.parametrize("joint", [True, False])
def test_bad_candidates_are_set_aside_and_cost_no_rows(rows, stored, joint):
    rows = rows.assign(
        constant=pd.Series(1, rows.index[:100]),
        empty=np.nan,
        relabelled=(2 - rows.a).mask((rows.index % 5 == 0) & joint),
        taken=rows.x.map({0: "no", 1: "yes"}),
        event=1 - rows.y,
        person=[f"p{number}" for number in rows.index],
        dirty=["?", *rows.x[:-1]],
    )
    reasons = {
        "constant": "is constant",
        "empty": "no usable value",
        "relabelled": "repeats the candidate 'a'",
        "taken": "same as the treatment",
        "event": "same as the outcome",
        "x": "same as the treatment",
        "person": "identifier",
        "dirty": "code for a missing value",
    }
    found = tabulate_candidates(stored(rows), candidates=["a", "b", "a", *reasons], joint=joint, **ROLES)
    assert {name: one.table.n for name, one in found.usable.items()} == (
        {"a": 1110, "b": 1110} if joint else {"a": 1160, "b": 1150}
    )
    assert set(found.set_aside) == {"a (again)", *reasons}
    for name, reason in reasons.items():
        assert reason in found.set_aside[name]


def test_copies_of_a_binned_outcome_are_set_aside(rows):
    rows = rows.assign(y=rows.c, rounded=np.ceil(rows.c))
    found = tabulate_candidates(rows, candidates=["c", "rounded", "a"], joint=False, bins={"y": [1]}, **ROLES)
    assert list(found.usable) == ["a"]
    assert found.set_aside == {name: f"{name!r} is the same as the outcome 'y'." for name in ("c", "rounded")}


def test_equal_tables_do_not_make_candidates_copies():
    rows = pd.DataFrame(np.indices((2, 2, 2, 2)).reshape(4, -1).T, columns=list("abxy"))
    assert list(tabulate_candidates(rows, candidates=["a", "b"], joint=False, **ROLES).usable) == ["a", "b"]


def test_faults_that_are_no_candidates_own_are_raised(rows):
    with pytest.raises(InputError, match="treatment 'x' has only one level"):
        tabulate_candidates(rows.assign(x=1), candidates=["a", "b"], joint=False, **ROLES)
    with pytest.raises(InputError, match="no column 'd'"):
        tabulate_candidates(rows, candidates=["a", "d"], joint=False, **ROLES)


def test_many_candidates_take_one_pass(tmp_path, monkeypatch):
    names = [f"g{number}" for number in range(40)]
    rows = pd.DataFrame(np.random.default_rng(4).integers(0, 3, (500, 42)), columns=[*names, "x", "y"])
    rows.to_csv(path := tmp_path / "rows.csv", index=False)
    with pytest.raises(InputError, match="screen them"):
        tabulate_candidates(path, candidates=names, joint=True, **ROLES)
    queries, fetch = [], Source.fetch
    monkeypatch.setattr(Source, "fetch", lambda source, query: queries.append(query) or fetch(source, query))
    assert list(tabulate_candidates(path, candidates=names, joint=False, **ROLES).usable) == names
    assert len(queries) == 1
