"""A large linear study is answered from sums over batches, and gets the answer that its rows would give."""

import os

import numpy as np
import pandas as pd
import polars as pl
import pyfixest
import pytest

import ivbits
from ivbits.data.rows import reading
from ivbits.studies.linear import moment, summed


def drawn(rows=6000):
    rng = np.random.default_rng(0)
    firm = rng.integers(150, size=rows)
    frame = pd.DataFrame(
        {
            "firm": firm,
            "state": firm // 3,
            "year": rng.integers(2000, 2012, rows),
            "family": (rng.random(rows) ** 3 * 900).astype(int),
            "v": rng.normal(size=rows) + np.sin(firm),
            "income": 1e9 + 1e4 * rng.lognormal(size=rows),
            "race": rng.choice(["a", "b", "c"], rows),
            "w": rng.lognormal(0, 0.5, rows),
            "n": rng.integers(1, 4, rows),
            "z": rng.integers(2, size=rows),
        }
    )
    hidden = rng.normal(size=rows) * (1 + frame.z) + np.cos(firm)
    frame = frame.assign(
        miles=frame.z + frame.v + rng.normal(size=rows), twice=2 * frame.v + 1, size=np.cos(firm)
    )
    frame = frame.assign(x=1 * (2 * frame.z + hidden > 1), dose=frame.miles + hidden, coded=7 - 2 * frame.z)
    return frame.assign(y=frame.x + frame.dose / 2 + frame.v + hidden + frame.year / 10)


ROWS = drawn().assign(judge=np.arange(6000) % 60)
MODELS = [
    ("y ~ 1 | x ~ z", {}),
    ("y ~ v + income + race | x ~ z", {"weight": "w"}),
    ("y ~ v | x ~ C(z)", {"count": "n"}),
    ("y ~ v | x ~ coded", {}),
    ("y ~ v + twice + size | firm + state | dose ~ miles", {}),
    ("y ~ v | firm + year | dose ~ miles", {"cluster": "firm"}),
    ("y ~ v | firm + year | x ~ z", {"cluster": "state", "weight": "w"}),
    ("y ~ v + size | year + race | x ~ z", {"cluster": "state"}),
    ("y ~ v + size | dose ~ miles", {"cluster": "year"}),
    ("y ~ v | family + year | x ~ z", {}),
]


@pytest.fixture
def from_sums(monkeypatch):
    """Answer in batches of 700 rows, and fail if the rows are used."""

    def answer(data, formula, share=None, **options):
        with monkeypatch.context() as patch:
            patch.setattr(summed, "FEWEST_ROWS", 0)
            patch.setattr(reading, "_BATCH_ROWS", 700)
            patch.setattr(moment.StudyModel, "design", None)
            return ivbits.complier_effect(ivbits.adjust(data, formula=formula, **options), share=share)

    return answer


def leaves(value, path=""):
    if isinstance(value, dict | list):
        for key, one in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(one, f"{path}/{key}")
    else:
        yield path, value


@pytest.mark.parametrize(("formula", "options"), MODELS)
def test_sums_give_every_figure_that_the_rows_do(from_sums, formula, options):
    expected = ivbits.complier_effect(ivbits.adjust(ROWS, formula=formula, **options), share=0.01)
    found = from_sums(ROWS, formula, 0.01, **options)
    # Only the leverages of a second fixed effect differ: they are taken as if it were balanced.
    assert dict(leaves(found.to_dict())) == {
        path: pytest.approx(one, rel=1e-3) if isinstance(one, float) else one
        for path, one in leaves(expected.to_dict())
    }
    assert np.ptp(found.interval) == pytest.approx(np.ptp(expected.interval), rel=1e-3)
    assert found.estimate == pytest.approx(expected.estimate, rel=1e-9)


@pytest.mark.parametrize("cluster", [None, "firm", "state", "judge"])
def test_the_standard_figures_are_pyfixests(from_sums, cluster):
    formula = "y ~ v + income | firm + year | dose ~ miles"
    found = from_sums(ROWS, formula, cluster=cluster).two_stage
    rows = ROWS.assign(income=ROWS.income / 1e4 - 1e5)
    peer = pyfixest.feols(formula, rows, vcov={"CRV1": cluster} if cluster else "hetero")
    assert (found.value, found.error) == pytest.approx((peer.coef()["dose"], peer.se()["dose"]), rel=1e-6)


@pytest.fixture
def stays_on_disk(monkeypatch, tmp_path):
    monkeypatch.setattr(reading, "MOST_SAMPLE_ROWS", 1000)
    monkeypatch.setattr(reading, "_MOST_HELD_VALUES", 0)
    ROWS.to_parquet(tmp_path / "rows.parquet")
    ROWS.to_csv(tmp_path / "rows.csv", index=False)
    return tmp_path


def test_files_and_lazy_frames_are_read_where_they_lie(from_sums, stays_on_disk):
    formula, options = MODELS[6]
    expected = from_sums(ROWS, formula, **options).interval
    path = stays_on_disk / "rows.parquet"
    for data in (path, path.with_suffix(".csv"), pl.scan_parquet(path)):
        assert not isinstance(ivbits.adjust(data, formula=formula).people.store.given, reading.Held)
        assert from_sums(data, formula, **options).interval == pytest.approx(expected, rel=1e-9)


def test_a_file_that_is_left_where_it_lies_serves_every_analysis_until_it_changes(stays_on_disk):
    path = stays_on_disk / "rows.parquet"
    study, held = (ivbits.adjust(data, formula="y ~ v | x ~ z") for data in (path, ROWS))
    assert ivbits.complier_effect(study, like="v").interval == pytest.approx(
        ivbits.complier_effect(held, like="v").interval
    )
    assert study.overlap.shares == pytest.approx((0.5, 0.5), abs=0.05)
    os.utime(path, ns=(0, 0))
    with pytest.raises(ivbits.InputError, match="has changed"):
        ivbits.complier_effect(study)


def test_a_frame_may_change_once_it_is_read():
    frame = ROWS.copy()
    study = ivbits.adjust(frame, formula="y ~ v | x ~ z")
    before = ivbits.complier_effect(study).estimate
    frame.loc[:2000, "y"] = 0.0
    assert ivbits.complier_effect(study).estimate == before


@pytest.mark.parametrize("cluster", [None, "firm"])
def test_a_leniency_is_still_recognised(monkeypatch, cluster):
    monkeypatch.setattr(summed, "FEWEST_ROWS", 0)
    own = ROWS.groupby("firm").x
    rows = ROWS.assign(leniency=(own.transform("sum") - ROWS.x) / (own.transform("size") - 1))
    found = ivbits.complier_effect(
        ivbits.adjust(rows, formula="y ~ v | state | x ~ leniency", cluster=cluster)
    )
    assert (found.judges, found.leniency) == (cluster, cluster is None)


def test_nearly_collinear_covariates_are_not_dropped(monkeypatch):
    rows = ROWS.assign(near=ROWS.v + 1e-6 * ROWS.miles)
    expected = ivbits.complier_effect(ivbits.adjust(rows, formula="y ~ v + miles | x ~ z")).estimate
    monkeypatch.setattr(summed, "FEWEST_ROWS", 0)
    found = ivbits.complier_effect(ivbits.adjust(rows, formula="y ~ v + near | x ~ z"))
    assert found.estimate == pytest.approx(expected, rel=1e-6)


def matched_pairs(rng):
    village = np.arange(4800) % 24
    traits = pd.DataFrame(rng.normal(size=(24, 4))[village], columns=["a", "b", "c", "shock"])
    return traits.assign(g=village, pair=village // 2, z=village % 2), "a + b + c | pair", "g"


def few_movers(rng):
    worker, firm = np.arange(4800) // 4, rng.integers(60, size=1200).repeat(4)
    firm = np.where((worker % 25 == 0) & (np.arange(4800) % 2 == 0), rng.integers(60, size=4800), firm)
    rows = pd.DataFrame({"worker": worker, "firm": firm, "shock": 0.0, "z": rng.normal(size=4800)})
    return rows, "1 | worker + firm", None


@pytest.mark.parametrize("design", [matched_pairs, few_movers])
def test_leverages_that_are_far_from_balanced_are_left_to_the_rows(monkeypatch, design):
    rows, controls, cluster = design(rng := np.random.default_rng(0))
    rows = rows.assign(x=2 * rows.z + rng.normal(size=4800), y=rows.shock + rng.normal(size=4800))
    study = ivbits.adjust(rows, formula=f"y ~ {controls} | x ~ z", cluster=cluster)
    exact = ivbits.complier_effect(study).interval
    monkeypatch.setattr(summed, "FEWEST_ROWS", 0)
    assert ivbits.complier_effect(study).interval == exact


def test_a_batch_may_have_no_one_who_kept_to_their_arm(from_sums):
    rows = ROWS.iloc[np.argsort(ROWS.z == ROWS.x, kind="stable")]
    expected = ivbits.complier_effect(ivbits.adjust(rows, formula="y ~ v | x ~ z")).adherence.per_protocol
    assert from_sums(rows, "y ~ v | x ~ z").adherence.per_protocol.interval == pytest.approx(
        expected.interval
    )


def test_a_lazy_frame_that_changes_is_refused(stays_on_disk):
    path = stays_on_disk / "rows.parquet"
    study = ivbits.adjust(pl.scan_parquet(path), formula="y ~ v | x ~ z")
    assert np.isfinite(ivbits.complier_effect(study).interval).all()
    ROWS.assign(y=-ROWS.y).to_parquet(path)
    with pytest.raises(ivbits.InputError, match="Read it again"):
        ivbits.complier_effect(study)


def test_sorted_rows_hide_neither_a_copy_nor_a_wild_value():
    rows = drawn(30_000).sort_values("y", ignore_index=True)
    with pytest.raises(ivbits.InputError, match="copy of the outcome"):
        ivbits.adjust(rows.assign(pounds=(2.2046 * rows.y).round(2)), formula="y ~ pounds | x ~ z")
    rows["small"] = np.r_[np.zeros(600), 1e-4 * rows.v[600:-1], 12345]
    with pytest.raises(ivbits.InputError, match="12345"):
        ivbits.adjust(rows, formula="y ~ small | x ~ z")


def test_whole_numbers_too_long_for_a_float_are_rounded():
    rows = ROWS.assign(moment=(1.7e18 + 1e15 * ROWS.v).astype(int) + 1)
    found, expected = (ivbits.adjust(rows, formula=f"y ~ {one} | x ~ z") for one in ("moment", "v"))
    assert ivbits.complier_effect(found).estimate == pytest.approx(ivbits.complier_effect(expected).estimate)
