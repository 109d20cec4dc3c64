"""No figure describes a level that fewer than five people share."""

import numpy as np
import pandas as pd
import pytest

import ivbits
from benchmarks.complier import ordinary

ROLES = {"instrument": "z", "treatment": "x", "outcome": "y"}


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    rows = ordinary.offered(
        rng, rng.random(600) < 0.5, ill=rng.choice(["asthma", "flu"], 600), flag=0, sex="f"
    )
    rows.loc[:3, ["ill", "flag", "sex"]] = "kuru", 1, "m"
    return rows.assign(y=rows.y > -1)


def names(*lists):
    return [one.name for some in lists for one in some]


@pytest.mark.parametrize("read", [ivbits.tabulate, ivbits.adjust])
def test_a_rare_level_has_no_figure_and_none_by_subtraction(rows, read):
    data = read(rows, **ROLES, covariates="ill")
    means, links = ivbits.complier_effect(data).compliers, ivbits.balance(data).covariates
    assert names(means) == names(links) == ["ill = asthma", "ill = flu"]
    assert sum(one.compliers for one in means) == pytest.approx(1)
    assert sum(one.difference for one in links) == pytest.approx(0, abs=1e-12)


def test_a_flag_of_a_few_people_is_left_out_until_five_have_it(rows):
    for count, shown in ((1, []), (2, ["flag", "sex = m"])):
        study = ivbits.adjust(
            rows.assign(n=count), **ROLES, covariates=["flag", "sex"], count="n", linear=True
        )
        assert (
            names(ivbits.complier_effect(study).compliers) == names(ivbits.balance(study).covariates) == shown
        )


def test_subgroups_and_placebos_of_a_few_people_have_no_figure(rows):
    found = ivbits.complier_effect(ivbits.adjust(rows, **ROLES, subgroups="ill", placebos=["flag", "sex"]))
    assert names(found.subgroups) == ["ill = asthma", "ill = flu"]
    assert [(one.name, one.difference) for one in found.balance.placebos] == [("flag", None), ("sex", None)]


def test_a_judge_of_a_few_cases_has_no_effect_of_their_own():
    rng, judge = np.random.default_rng(0), np.repeat(range(6), [200] * 5 + [4])
    rows = pd.DataFrame({"z": judge, "x": judge + rng.normal(size=1004), "y": rng.normal(size=1004)})
    found = ivbits.complier_effect(ivbits.adjust(rows, **ROLES))
    assert found.rank == 5 and names(found.instruments) == [f"z = {at}" for at in range(5)]
