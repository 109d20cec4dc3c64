import re
from functools import partial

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


def saved(rows, folder):
    rows.to_csv(path := folder / "a.csv", index=False)
    return path


@pytest.mark.parametrize("spelling", ["${:,}", "£{:,.2f}", "{}%", "{},00 €", "¥ {}"])
@pytest.mark.parametrize("role", ["covariates", "instrument", "treatment", "outcome", "weight"])
def test_money_and_percentages_are_their_numbers(rows, spelling, role, tmp_path):
    clean = rows.assign(v=(4000 + 1000 * rows.v).round(-1).astype(int))
    options = {**ROLES, role: "v", "amounts": ["v"] * (role == "instrument")}
    expected = ivbits.adjust(clean, **options)
    written = clean.assign(v=clean.v.map(spelling.format))
    for data in (written, saved(written, tmp_path)):
        found = ivbits.adjust(data, **options)
        np.testing.assert_equal(vars(found.sample), vars(expected.sample))
        assert found.always_levels == expected.always_levels


@pytest.mark.parametrize("separator", [",", ";"])
def test_money_never_takes_three_decimals_from_the_files_usual_mark(rows, separator, tmp_path):
    def read(spelling):
        rows.assign(v=rows.whole.map(spelling.format)).to_csv(path := tmp_path / "a.csv", sep=separator)
        return ivbits.adjust(path, **ROLES, covariates="v")

    assert read("${},200").sample.numbers["v"].max() == 1000 * rows.whole.max() + 200
    for spelling in ("${}.200", "{},200 €", "{}.200 €"):
        with pytest.raises(InputError, match=r"on line \d+.* decimal mark"):
            read(spelling)


def test_a_table_bins_money_and_keeps_a_few_percentages_as_labels(rows):
    written = rows.assign(y=rows.whole.map("${},500".format), x=rows.x.map({0: "5%", 1: "10%"}))
    table = ivbits.tabulate(written, **ROLES, bins={"y": [50_000]})
    assert table.treatment.levels == ("5%", "10%")
    assert table.counts[..., 1].sum() == (rows.whole >= 50).sum()


@pytest.mark.parametrize(
    "spelling", ["{} kg", "{}kg", "({})", "USD {}", "{}'000", "0 days 00:{}:00", "€{},200"]
)
@pytest.mark.parametrize("role", ["covariates", "instrument", "treatment", "outcome"])
@pytest.mark.parametrize("read", [ivbits.adjust, ivbits.tabulate])
def test_a_quantity_that_cannot_be_read_is_refused_by_its_cell(rows, spelling, role, read, tmp_path):
    path = saved(rows.assign(v=rows.whole.clip(30, 59).map(spelling.format)), tmp_path)
    with pytest.raises(InputError, match=r"'v' has .*30.* on line \d+"):
        read(
            path,
            **{
                **ROLES,
                "outcome": "whole",
                "bins": {"whole": [50]} if role != "outcome" else None,
                role: "v",
            },
        )


@pytest.mark.parametrize("odd", ["0.12", "$12"])
@pytest.mark.parametrize("column", ["whole", "v"])
def test_a_column_has_one_unit(rows, odd, column, tmp_path):
    mixed = rows.assign(v=rows[column].map("{}%".format).where(rows.index != 3, odd))
    with pytest.raises(InputError, match=rf"'v' has '{re.escape(odd)}' on line 5"):
        ivbits.adjust(saved(mixed, tmp_path), **ROLES, covariates="v")


def days(rows, span):
    return pd.Timestamp("2021-03-01") + pd.to_timedelta(rows.v.rank() * span // 401, "D")


@pytest.mark.parametrize(
    "form", ["%m/%d/%Y", "%d/%m/%Y", "%d.%m.%Y", "%d%b%Y", "%B %d, %Y", "%Y/%m/%d 00:00"]
)
@pytest.mark.parametrize("span", [40, 4000])
def test_dates_in_any_one_format_are_their_days(rows, form, span, tmp_path):
    path = saved(rows.assign(v=days(rows, span).dt.strftime(form)), tmp_path)
    found = ivbits.adjust(path, **ROLES, covariates="v").sample.numbers["v"]
    assert sorted(found) == sorted((days(rows, span) - pd.Timestamp(0)).dt.days)


@pytest.mark.parametrize(
    "form, span, odd, cause",
    [
        ("%m/%d/%y", 300, None, "no century"),
        ("%d-%b-%y", 300, None, "no century"),
        ("%d/%m/%Y", 11, None, "day or the month"),
        ("%d/%m/%Y", 60, "03/25/2021", "all in one form"),
        ("%d/%m/%Y", 60, "31/04/2021", "must be dates"),
    ],
)
def test_a_date_that_could_be_misread_is_refused(rows, form, span, odd, cause, tmp_path):
    dates = days(rows, span).dt.strftime(form)
    path = saved(rows.assign(v=dates.where(rows.index != 3, odd or dates)), tmp_path)
    with pytest.raises(InputError, match=rf"'v' has '{odd or '.*'}' on line \d+.*{cause}.*categories"):
        ivbits.adjust(path, **ROLES, covariates="v")
    assert ivbits.adjust(path, **ROLES, covariates="v", categories="v").description.fixed_effects == ("v",)


def test_text_with_nearly_a_level_to_each_row_must_be_named_as_levels(rows, tmp_path):
    path = saved(rows.assign(v=[f"about {row % 300}" for row in rows.index]), tmp_path)
    with pytest.raises(
        InputError, match=r"'v' has 'about 299' on line 301.* 300 different values in 400 rows"
    ):
        ivbits.adjust(path, **ROLES, covariates="v")
    assert ivbits.adjust(path, **ROLES, fixed_effects="v").always_levels == ["v"]


def test_blanks_give_the_answer_of_the_complete_rows(rows, tmp_path):
    holed = rows.assign(v=rows.v.where(rows.index % 3 > 0))
    found, complete = (
        ivbits.complier_effect(ivbits.adjust(data, **ROLES, covariates="v", linear=True))
        for data in (saved(holed, tmp_path), holed.dropna())
    )
    assert found.interval == pytest.approx(complete.interval)
    assert found.table.left_out == {"missing v": 134} and "134" in str(found)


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


def test_a_wild_value_beside_a_dummy_is_refused(rows):
    marked = rows.assign(v=(1.0 * (rows.v > 0)).where(rows.index != 7, -3.4e38))
    with pytest.raises(InputError, match="code for a missing value"):
        ivbits.adjust(marked, **ROLES, covariates="v")


def test_rounding_in_a_few_values_makes_none_of_them_wild(rows):
    shares = rows.assign(v=np.array([0.3, 0.1 + 0.2, 1])[rows.whole % 3])
    assert ivbits.adjust(shares, **ROLES, covariates="v").description.n == 400


def test_dates_that_are_only_crossed_need_no_reading(rows, tmp_path):
    path = saved(rows.assign(day=days(rows, 4).dt.strftime("%d/%m/%y"), half=rows.index % 2), tmp_path)
    assert ivbits.adjust(path, formula="y ~ 1 | day^half | x ~ z").description.fixed_effects == ("day^half",)


@pytest.mark.parametrize("spelling, cause", [("{:.0f}%", "number with a unit"), ("p{}", "identifier")])
def test_a_formula_does_not_vouch_for_a_frames_text(rows, spelling, cause):
    written = rows.assign(v=(50 + 10 * rows.v).map(spelling.format))
    with pytest.raises(InputError, match=cause):
        ivbits.adjust(written, formula="y ~ v | x ~ z")
    assert ivbits.adjust(written, formula="y ~ C(v) | x ~ z").description.fixed_effects == ("v",)


def test_a_weight_is_never_a_date(rows):
    with pytest.raises(InputError, match="weights must be numbers"):
        ivbits.adjust(rows.assign(w=days(rows, 40)), **ROLES, weight="w")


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


@pytest.mark.parametrize("read", [partial(ivbits.adjust, covariates="v", linear=True), ivbits.tabulate])
@pytest.mark.parametrize("case, control", [(1, 2), (0, 1), ("no", "yes")])
def test_the_rate_follows_the_event(rows, read, case, control):
    coded = rows.assign(y=np.where(rows.y > 0.5, case, control))
    with pytest.raises(InputError, match=f"event={case!r}"):
        ivbits.complier_effect(read(coded, **ROLES, outcome_rate=0.02), event=case)
    plain = ivbits.complier_effect(read(rows.assign(y=rows.y > 0.5), **ROLES, outcome_rate=0.02))
    for stated in ({"event": case}, {"levels": {"y": [control, case]}}):
        data = read(coded, **ROLES, outcome_rate=0.02, **stated)
        for event in (case, None):
            assert ivbits.complier_effect(data, event=event).interval == pytest.approx(plain.interval)


def test_the_cases_may_be_the_lower_bin_and_must_be_one_level_of_two(rows):
    table = ivbits.tabulate(rows, **ROLES, bins={"y": [0]}, outcome_rate=0.1, event="(-inf, 0]")
    assert table.joint[..., 0].sum() == pytest.approx(0.1)
    with pytest.raises(InputError, match="one of two levels"):
        ivbits.tabulate(rows, **ROLES, bins={"y": [0, 1]}, outcome_rate=0.1, event="(-inf, 0]")


def test_an_odds_ratio_of_a_continuous_treatment_is_for_each_unit(rows):
    study = ivbits.adjust(rows.assign(x=rows.v + rows.z, y=rows.y > 0), **ROLES)
    found = ivbits.analyze(study, estimand="odds_ratio")
    assert found.bounds is None and found.complier_ratio.model == "logistic"
    with pytest.raises(InputError, match="'x' is continuous"):
        ivbits.bounds(study, estimand="odds_ratio")
