"""What `adjust` reads: the same people as `tabulate`, however they were saved."""

import json
import pickle

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest

import ivbits
from benchmarks.studies import Design
from ivbits.cli import main
from ivbits.data.rows import reading

ROLES = {"instrument": "z", "treatment": "x", "outcome": "y"}


@pytest.fixture(scope="module")
def frame():
    rng, rows = np.random.default_rng(1), Design(2).draw(400, 0).round(4)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(20, size=400), "D")
    return rows.assign(town=rng.choice(["Ely", "Rye", "Wem"], 400), day=days, firm=rng.integers(40, size=400))


def chances(study):
    return study.fit_instrument().predict(study.sample, 0)


def test_every_form_and_order_of_the_data_gives_the_same_fit(frame, tmp_path):
    frame = frame.assign(v1=frame.v1.where(frame.index % 9 > 0))
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame.to_csv(tmp_path / "b.csv", index=False, sep=";", decimal=",", date_format="%d.%m.%Y")
    frame.to_parquet(tmp_path / "a.parquet")
    forms = [*sorted(tmp_path.iterdir()), frame.sample(frac=1, random_state=0), pl.from_pandas(frame).lazy()]
    options = {**ROLES, "covariates": ["v0", "v1", "town", "day"]}
    expected = chances(ivbits.adjust(frame, **options))
    for form in [*forms, duckdb.read_parquet(str(tmp_path / "a.parquet"))]:
        np.testing.assert_allclose(chances(ivbits.adjust(form, **options)), expected, atol=1e-6)


def test_rows_that_lack_a_covariate_are_left_out_and_counted(frame, tmp_path):
    holed = frame.assign(
        v0=frame.v0.where(frame.index % 2 == 0), town=frame.town.where(frame.index % 5 > 0), n=3
    )
    (path := tmp_path / "a.csv").write_text(holed.to_csv(index=False) + "," * (holed.shape[1] - 1) + "\n")
    complete = ivbits.adjust(holed.dropna(), **ROLES, covariates=["v0", "town"], count="n")
    for data in (holed, path, pl.from_pandas(holed).lazy()):
        study = ivbits.adjust(data, **ROLES, covariates=["v0", "town"], count="n")
        assert study.description.left_out == {"missing v0": 600, "missing town": 120}
        np.testing.assert_allclose(study.sample.numbers["v0"], complete.sample.numbers["v0"])


@pytest.mark.parametrize("kept", [{"blanks": "keep"}, {"randomized": True}])
def test_blanks_may_be_kept(frame, kept):
    holed = frame.assign(y=frame.y.where(frame.index >= 7), v0=frame.v0.where(frame.index % 2 == 0))
    holed = holed.assign(town=frame.town.where(frame.index % 3 == 0))
    study = ivbits.adjust(holed, **ROLES, covariates=["v0", "town"], placebos="v1", **kept)
    table = ivbits.tabulate(holed, **ROLES)
    assert (study.description.n, study.description.left_out) == (393, {"missing y": 7})
    np.testing.assert_array_equal(study.description.cells, table.cells)
    assert np.isnan(study.sample.numbers["v0"]).sum() == holed.v0[7:].isna().sum()
    assert study.description.covariates == ("v0", "town")
    assert set(table.to_dict()) <= set(study.description.to_dict())


def test_counts_are_the_people_that_they_stand_for(frame):
    counted = frame.groupby(["z", "x", "y", "town"]).size().reset_index(name="n")
    whole, short = (
        ivbits.adjust(data, **ROLES, covariates="town", count=count)
        for data, count in ((frame, None), (counted, "n"))
    )
    np.testing.assert_array_equal(chances(whole), chances(short))


@pytest.mark.parametrize("design", [{}, {"weight": "w", "cluster": "firm"}, {"outcome_rate": 0.1}])
def test_a_study_of_levels_alone_holds_its_table(frame, design):
    rows = frame.assign(y=frame.y.where(frame.index >= 7), w=np.exp(frame.v0))
    held, table = (
        ivbits.adjust(rows, **ROLES, **design, placebos="v1").people.table,
        ivbits.tabulate(rows, **ROLES, **design),
    )
    assert held.to_dict() == table.to_dict() and np.array_equal(held.mass, table.mass)
    for more in ({"covariates": "town"}, {"outcome": "amount"}, {"cluster": ["firm", "town"]}):
        assert ivbits.adjust(rows, **ROLES | more).people.table is None


def test_bins_keep_the_numbers_and_merged_columns_keep_their_parts(frame):
    study = ivbits.adjust(
        frame, instrument=["z", "town"], treatment="v0", outcome="amount", bins={"amount": [0]}
    )
    rows, described = study.sample, study.description
    np.testing.assert_array_equal(rows.y, rows.numbers["amount"] > 0)
    np.testing.assert_array_equal(np.sort(rows.numbers["v0"]), np.sort(frame.v0))
    np.testing.assert_array_equal(rows.z, 3 * rows.levels["z"] + rows.levels["town"])
    assert (len(described.instrument), len(described.treatment)) == (6, 0)
    with pytest.raises(ivbits.InputError, match="'v0' is continuous"):
        study.fit_treatment()


def test_zero_is_one_level_whatever_its_sign(frame):
    study = ivbits.adjust(
        frame.assign(y=frame.amount.round().clip(0, 2) * np.where(frame.amount < 0, -1, 1)), **ROLES
    )
    assert (study.sample.y == 0).sum() == (frame.amount <= 0.5).sum()


def test_many_instruments_stay_apart_and_cost_no_row(frame):
    alleles = pd.DataFrame(np.random.default_rng(0).binomial(2, 0.3, (400, 6))).add_prefix("g")
    alleles = alleles.mask(np.eye(400, 6, dtype=bool))
    study = ivbits.adjust(frame.join(alleles), instrument=list(alleles), treatment="x", outcome="y")
    assert (study.description.n, len(study.description.instruments)) == (400, 6)
    assert np.nansum(study.sample.numbers["g5"]) == alleles.g5.sum()


def test_dates_are_a_trend_and_fixed_effects_if_rows_share_them(frame):
    shared = ivbits.adjust(frame, **ROLES, covariates="day")
    apart = ivbits.adjust(
        frame.assign(day=pd.date_range("2020-01-01", periods=400)), **ROLES, covariates="day"
    )
    assert (shared.description.fixed_effects, apart.description.fixed_effects) == (("day",), ())
    assert (np.ptp(shared.sample.numbers["day"]), np.ptp(apart.sample.numbers["day"])) == (19, 399)


def test_rows_beyond_the_sample_are_scored_by_models_that_never_saw_their_cluster(frame, monkeypatch):
    monkeypatch.setattr(reading, "MOST_SAMPLE_ROWS", 150)
    monkeypatch.setattr(reading, "_BATCH_ROWS", 90)
    study = ivbits.adjust(frame, **ROLES, covariates="v0", cluster="firm", repeats=1)
    batches = list(study.batches())
    assert len(study.sample) < 200 and len(batches) > 3 and sum(map(len, batches)) == 400
    assert study.mean(lambda rows, _: rows.numbers["v0"]).value[0] == pytest.approx(frame.v0.mean())
    for rows in batches:
        folds, fit = study.fold_of(rows, 0), study.fit_instrument()
        for fold in np.unique(folds):
            assert not np.isin(
                rows.clusters[folds == fold], study.sample.clusters[study.training(0, fold)]
            ).any()
            held = study.features(rows).take(folds == fold)
            np.testing.assert_allclose(fit.predict(rows, 0)[folds == fold], fit._models_of(0)[fold](held))


def test_a_description_is_small_and_a_study_can_be_stored():
    study = Design(2).study(3000, 0, repeats=1)
    assert "Adjusted for v0 and v1" in str(study) and "Overlap" in str(study)
    stored = pickle.dumps(study.description)
    assert len(stored) < 4000 and str(pickle.loads(stored)) == str(study)
    np.testing.assert_array_equal(chances(pickle.loads(pickle.dumps(study))), chances(study))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"covariates": "coded"}, "code for a missing value"),
        ({"covariates": "name"}, "looks like an identifier"),
        ({"covariates": "stray"}, "'stray' has 'tall'"),
        ({"covariates": "nothing"}, "'nothing' of the data has no values"),
        ({"covariates": ["v0", "x"]}, "Each column has one role"),
        ({"covariates": "v0", "bins": {"v0": "(-1,0,1]"}}, "lie outside the bins"),
        ({"subgroups": "v0"}, "too many values to name subgroups"),
        ({"fixed_effects": "v0"}, "no fixed effects"),
        ({"cluster": ["firm", "town", "day"]}, "cannot name 3 columns"),
        ({"instrument": "one"}, "constant"),
        ({"outcome": ["y", "amount"]}, "need levels to be merged"),
        ({"count": "huge"}, "Adjusting takes from"),
        ({"learner": "forest"}, "must be a scikit-learn estimator"),
        ({"check_learner": False}, "False with a learner"),
        ({"folds": 1}, "at least 2"),
    ],
)
def test_refusals_name_their_cause(frame, options, message):
    first = frame.index < 5
    data = frame.assign(coded=frame.v0.abs().mask(first, -999), name="p" + frame.index.astype(str), one=1)
    data = data.assign(stray=frame.v0.astype(str).mask(first, "tall"), nothing=np.nan, huge=10**9)
    with pytest.raises(ivbits.InputError, match=message):
        ivbits.adjust(data, **ROLES | options)


def test_the_command_line_adjusts(frame, tmp_path, capsys):
    frame.to_csv(tmp_path / "a.csv", index=False)
    given = "-z z -x x -y amount --adjust v0,town --fixed-effects day --cluster firm --repeats 1 --json"
    with pytest.raises(SystemExit, match="0"):
        main(["complier", str(tmp_path / "a.csv"), *given.split()])
    described = json.loads(capsys.readouterr().out)["table"]
    assert (described["covariates"], described["clusters"]) == (["v0", "town", "day"], {"firm": 40})


def test_hashed_ids_and_another_byte_order_give_the_same_answer():
    random = np.random.default_rng(0)
    z, site = random.integers(2, size=400), random.integers(20, size=400)
    x = z + site / 5 + random.normal(size=400)
    plain = pd.DataFrame({"z": z, "site": site, "x": x, "y": x + site + random.normal(size=400)})
    odd = plain.assign(site=site.astype("u8") + np.uint64(2**63), z=z.astype(">i4"), x=x.astype(">f8"))
    one, other = (
        ivbits.complier_effect(ivbits.adjust(rows, formula="y ~ 1 | site | x ~ z")) for rows in (plain, odd)
    )
    assert other.interval == pytest.approx(one.interval)


def test_text_that_was_decoded_wrongly_is_refused():
    rows = pd.DataFrame({"z": [0, 1], "x": [0, 1], "y": pd.Series(["a\udc80", "b"], dtype=object)})
    with pytest.raises(ivbits.InputError, match="'y' holds broken text"):
        ivbits.tabulate(rows, instrument="z", treatment="x", outcome="y")
