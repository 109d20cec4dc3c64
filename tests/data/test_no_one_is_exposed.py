"""No form of a result names a level that few people share, or holds a column's extremes."""

import json
import pickle
import pickletools
import re
import struct

import numpy as np
import pandas as pd
import pytest

import ivbits

RARE, CODE = "Xeroderma", 73519
EXTREMES = (-8765.4321, 9876.5432, 345.6789)  # The least and the greatest outcome, and the greatest age.
ROLES = {"instrument": "z", "treatment": "x", "outcome": "y"}


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    age, hidden, noise = rng.normal(size=(3, 300))
    z = rng.integers(2, size=300)
    x = 1 * (2 * z + hidden > 1)
    rows = pd.DataFrame({"z": z, "x": x, "y": 2000 * (x + hidden + noise).clip(-4, 4), "age": 50 + 9 * age})
    rows = rows.assign(diagnosis=rng.choice(["asthma", "gout"], 300), ward=rng.integers(1, 3, 300))
    # Four people, under two spellings, in both arms.
    rows.loc[:3, ["diagnosis", "ward", "z"]] = [
        (name, CODE, arm) for name in (RARE, RARE.upper()) for arm in (0, 1)
    ]
    rows.loc[[10, 11], "y"], rows.loc[12, "age"] = EXTREMES[:2], EXTREMES[2]
    rows.loc[20:29, "y"] = np.nan
    return rows


def assert_hidden(result, *pages):
    stored = pickle.dumps(result)
    pickled = " ".join(
        str(value) for _, value, _ in pickletools.genops(stored) if not isinstance(value, bytes)
    )
    forms = [str(result), json.dumps(result.to_dict()), result.to_frame().to_csv(), pickled, *pages]
    planted = re.compile(
        rf"{RARE}|(?<![\w.])(?:73,?519|8,?765|9,?87[67]|345\.[67])(?!\w\w\w\w\w)", re.IGNORECASE
    )
    assert [planted.findall(form) for form in forms] == [[]] * len(forms)
    assert not [value for value in (*EXTREMES, CODE) if struct.pack("d", value) in stored]


def report(result, folder):
    result.to_html(path := folder / "report.html")
    return re.sub(r"(?s)<svg.*?</svg>", lambda svg: re.sub("<[^>]*>", " ", svg[0]), path.read_text("utf-8"))


def test_a_table_with_strata(rows, tmp_path):
    table = ivbits.tabulate(rows, **ROLES, covariates="diagnosis", bins={"y": "q2"})
    assert RARE.upper() in table.strata.levels and table.outcome.extent == EXTREMES[:2]
    result = ivbits.analyze(table, confounding=0.2, budget=0.05)
    page = report(result, tmp_path)
    assert "asthma" in page
    assert_hidden(result, page)
    assert "(rare" not in page + str(result) + json.dumps(result.to_dict()["bounds"])


@pytest.mark.parametrize("bins", [None, {"y": "q2"}])
def test_a_study_with_subgroups(rows, bins, tmp_path):
    study = ivbits.adjust(
        rows, **ROLES, covariates=["age", "ward"], subgroups="diagnosis", bins=bins, repeats=1
    )
    result = ivbits.analyze(study, budget=0.05, **({} if bins else {"estimand": "mean_difference"}))
    page = report(result, tmp_path)
    assert "asthma" in page
    assert_hidden(result, page)
    assert "(rare" not in page + str(result)


def test_the_terms_of_a_formula(rows):
    study = ivbits.adjust(rows, formula="y ~ i(diagnosis, age) + C(ward):age | x ~ z")
    assert any("asthma" in name for name in study.description.covariates)
    assert_hidden(ivbits.complier_effect(study))


def test_candidates_within_strata(rows):
    roles = {
        "candidates": "z",
        "treatment": "x",
        "outcome": "y",
        "covariates": "diagnosis",
        "bins": {"y": "q2"},
    }
    assert_hidden(ivbits.rank(rows, **roles, budget=0.05))
    assert_hidden(ivbits.screen(rows, **roles, workers=1, budget=0.05))
