"""A table and a study of the same rows are one problem."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest

import ivbits

ROLES = {"instrument": "z", "treatment": "x", "outcome": "y"}


def trial(rows=600, seed=0):
    random = np.random.default_rng(seed)
    z, u = random.integers(2, size=(2, rows))
    x = (random.random(rows) < 0.1 + 0.6 * z + 0.2 * u) * 1
    y = (random.random(rows) < 0.2 + 0.3 * x + 0.2 * u) * 1.0
    return pd.DataFrame(
        {"z": z, "x": x, "y": y, "w": random.random(rows) + 0.5, "site": np.arange(rows) % 40}
    )


@pytest.mark.parametrize("design", [{}, {"weight": "w"}, {"cluster": "site"}])
def test_a_discrete_study_with_no_covariates_is_answered_as_its_table(design):
    rows = trial()
    rows.loc[:29, "y"] = np.nan
    table, study = ivbits.tabulate(rows, **ROLES, **design), ivbits.adjust(rows, **ROLES, **design)
    for assumed in ({}, {"influence": 0.05}, {"attrition": True}):
        one, other = (ivbits.bounds(data, **assumed) for data in (table, study))
        assert other.interval == pytest.approx(one.interval, abs=1e-6)
        assert other.outer == pytest.approx(one.outer, abs=1e-6)


def test_its_empty_cells_are_the_tables():
    rows = trial().query("x <= z")
    one, other = (make(rows, **ROLES).declare_empty((0, 1)) for make in (ivbits.tabulate, ivbits.adjust))
    assert ivbits.bounds(other).interval == ivbits.bounds(one).interval


def test_an_outcome_that_can_pass_the_levels_seen_widens_the_mean():
    study = ivbits.adjust(trial(), **ROLES)
    seen, possible = (
        ivbits.bounds(study, estimand="mean_difference", outcome_range=ends).interval
        for ends in (None, (0, 5))
    )
    assert possible[0] < seen[0] - 0.3 and possible[1] > seen[1] + 0.3


def test_a_pickled_analysis_of_such_a_study_holds_no_rows_and_still_has_curves():
    found = ivbits.analyze(ivbits.adjust(trial(), **ROLES), budget=0.05)
    stored = pickle.dumps(found)
    assert b"Rows" not in stored
    assert pickle.loads(stored).with_curves().sensitivity.influence_curve


def test_no_figure_is_given_for_a_handful_of_people():
    rows = trial().assign(
        group=lambda rows: np.where(rows.index < 4, "rare", np.where(rows.site < 20, "a", "b"))
    )
    for data in (
        ivbits.tabulate(rows, **ROLES, covariates="group"),
        ivbits.adjust(rows, **ROLES, subgroups="group"),
    ):
        strata = ivbits.bounds(data).to_dict()["strata"]
        assert len(strata) == 2 and "rare" not in json.dumps(strata)
