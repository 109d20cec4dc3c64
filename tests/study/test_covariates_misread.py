import numpy as np
import pandas as pd
import pyreadstat
import pytest

import ivbits
from ivbits import InputError

ROLES = {"instrument": "z", "treatment": "x", "outcome": "y"}


@pytest.fixture(scope="module")
def rows():
    v, hidden, luck, noise = np.random.default_rng(0).normal(size=(4, 400))
    z = 1 * (v + luck > 0)
    x = 1 * (2 * z + hidden > 1)
    return pd.DataFrame(
        {"z": z, "x": x, "y": x + v + hidden + noise, "v": v, "whole": (50 + 10 * v).astype(int)}
    )


@pytest.mark.parametrize(
    "spelling, kind",
    [
        ("${:,}00", "unit"),
        ("{}.5%", "unit"),
        ("{} kg", "unit"),
        ("{},50 €", "unit"),
        ("3/4/{}", "no century"),
    ],
)
def test_numbers_and_dates_held_as_text_are_not_fixed_effects(rows, spelling, kind, tmp_path):
    rows.assign(v=rows.whole.map(spelling.format)).to_csv(path := tmp_path / "a.csv", index=False)
    with pytest.raises(InputError, match=rf"'v'.* on line \d+.*{kind}.*categories"):
        ivbits.adjust(path, **ROLES, covariates="v")
    assert ivbits.adjust(path, **ROLES, covariates="v", categories="v").description.fixed_effects == ("v",)


def test_names_with_digits_are_levels(rows):
    named = rows.assign(room=rows.whole.map("{}b".format), site=rows.whole.map("site {}".format))
    assert ivbits.adjust(named, **ROLES, covariates=["room", "site"]).always_levels == ["room", "site"]


@pytest.mark.parametrize("code", [-3.4028235e38, 1e20])
def test_a_wild_value_is_a_likely_missing_code(rows, code):
    marked = rows.assign(v=rows.v.where(rows.index != 7, code))
    with pytest.raises(InputError, match="code for a missing value"):
        ivbits.adjust(marked, **ROLES, covariates="v")
    assert ivbits.adjust(marked, **ROLES, covariates="v", missing=[code]).description.left_out == {
        "missing v": 1
    }
    assert ivbits.adjust(rows.assign(v=np.exp(3 * rows.v)), **ROLES, covariates="v").description.n == 400


def test_a_copy_of_the_outcome_or_the_treatment_is_refused(rows):
    copies = rows.assign(cents=(100 * rows.y).round(1), took=rows.x.map({0: "tea", 1: "coffee"}))
    for name, role in (("cents", "outcome"), ("took", "treatment")):
        with pytest.raises(InputError, match=f"'{name}' is a copy of the {role}"):
            ivbits.adjust(copies, **ROLES, covariates=["v", name])


def test_statas_labelled_missing_code_is_missing(rows, tmp_path):
    coded = rows.assign(v=rows.v.astype(object).where(rows.index > 2, "a"))
    labels, codes = {"v": {"a": "Refused"}}, {"v": ["a"]}
    pyreadstat.write_dta(
        coded, path := tmp_path / "a.dta", variable_value_labels=labels, missing_user_values=codes
    )
    assert ivbits.adjust(path, **ROLES, covariates="v").description.left_out == {"missing v": 3}


@pytest.mark.parametrize("read", [ivbits.adjust, ivbits.tabulate])
def test_a_rate_never_goes_to_the_controls(rows, read):
    cases = rows.assign(y=np.where(rows.y > 0.5, 1, 2))
    with pytest.raises(InputError, match="event=1"):
        ivbits.complier_effect(read(cases, **ROLES, outcome_rate=0.02), event=1)
    listed = ivbits.complier_effect(read(cases, **ROLES, outcome_rate=0.02, levels={"y": [2, 1]}), event=1)
    plain = ivbits.complier_effect(read(cases.assign(y=2 - cases.y), **ROLES, outcome_rate=0.02))
    assert listed.interval == pytest.approx(plain.interval)


def test_an_odds_ratio_of_a_continuous_treatment_is_refused(rows):
    with pytest.raises(InputError, match="'x' is continuous"):
        ivbits.analyze(ivbits.adjust(rows.assign(x=rows.v, y=rows.y > 0), **ROLES), estimand="odds_ratio")
