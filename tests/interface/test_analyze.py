import json
import math
import pickle
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from manual import run_command

import ivbits
from ivbits.report.text.numbers import span


@pytest.fixture(scope="module")
def lipid():
    return ivbits.analyze(ivbits.example("lipid"))


def test_no_limit_gives_the_published_balke_pearl_bounds(lipid):
    found = json.loads(json.dumps(lipid.to_dict(), allow_nan=False))
    assert (found["schema_version"], found["n"]) == (1, 337)
    assert (found["bounds"]["lower"], found["bounds"]["upper"]) == pytest.approx((0.3913, 0.7792), abs=1e-3)
    assert found["bounds"]["interval"][0] < 0.39 and found["bounds"]["empty"] is False
    assert found["falsification"]["falsified"] is False and found["falsification"]["p_value"] == 1
    assert 0 < found["common_entropy"]["lower"] <= found["common_entropy"]["upper"] < 1
    assert found["sensitivity"]["breakdown"] == "inf"


def words(result):
    return " ".join(str(result).split())


def findings(analysis):
    """Return the first line of each row of the table of findings, split into its cells."""
    header, *lines = re.search(r"^Estimand.*?(?=\n\(a\))", str(analysis), re.M | re.S)[0].splitlines()
    assert re.split(" {2,}", header) == ["Estimand", "Estimate", "95% interval", "Assumes", "Overturned by"]
    return [re.split(" {2,}", line.strip()) for line in lines if line[:3].strip()]


def fits_one_screen(analysis):
    lines = str(analysis).splitlines()
    return len(lines) <= 24 and max(map(len, lines)) <= 80


def test_the_answer_opens_with_a_row_for_each_estimand():
    found = ivbits.analyze(ivbits.example("lipid"), 0.5, budget=0.2)
    assigned, compliers, everyone, limited = findings(found)
    assert assigned[:2] == ["Intention to treat", f"{90 / 165 - 14 / 172:.3f}"]
    assert compliers[:2] == ["Compliers (LATE)", f"{(90 / 165 - 14 / 172) / (101 / 165):.3f}"]
    assert everyone[:2] == ["Everyone (ATE)", "[0.391, 0.780]"]
    assert limited[2] == span(found.bounds.interval) != everyone[2]
    assert [row[3] for row in findings(found)] == ["a", "a b c", "a b", "a b d"]
    for part in (
        "(b) exclusion restriction",
        "(c) monotonicity",
        "(d) a confounder with an entropy of at most 0.5",
    ):
        assert part in words(found).split("Verdict: not falsified")[0]
    assert fits_one_screen(found) and "valid" not in found.summary(details=True)


def test_a_study_fits_the_same_screen():
    rng = np.random.default_rng(0)
    age, luck, taste, noise = rng.normal(size=(4, 1500))
    z = age + 2 * luck > 0
    x = z & (taste > -0.5)
    rows = pd.DataFrame({"age": age, "z": z, "x": x, "y": x + age / 2 + noise > 0.5}).astype(float)
    rows.loc[:9, "x"] = None
    study = ivbits.adjust(rows, instrument="z", treatment="x", outcome="y", covariates="age", repeats=1)
    found = ivbits.analyze(study, like="age", budget=0.2)
    _, compliers, confounded, everyone, limited, extrapolated = findings(found)
    # A twin may move the instrument, so the bounds do not take that to be as good as random.
    assert extrapolated[0] == "Extrapolated ATE" and "a b f" in extrapolated
    assert "a" in compliers[3] and "b c d" in confounded and everyone[3] == "b" and limited[3] == "b e"
    assert fits_one_screen(found) and "Rows left out: 10 missing x." in str(found)


def test_warnings_crowd_out_blank_lines_and_asides_but_are_never_dropped(lipid):
    def with_notes(count):
        table = replace(lipid.table, notes=tuple(f"Note {at}." for at in range(count)))
        return replace(lipid, bounds=replace(lipid.bounds, table=table))

    assert fits_one_screen(with_notes(13)) and "CACE" in str(lipid) and "CACE" not in str(with_notes(13))
    assert all(f"Note {at}." in str(with_notes(30)) for at in range(30))


def test_a_falsified_limit_marks_only_its_own_row():
    found = ivbits.analyze(ivbits.example("drug"), 0.3, budget=0.1)
    assert [row[-1] == "FALSIFIED" for row in findings(found)] == [False, False, False, True]
    assert fits_one_screen(found) and "Verdict: falsified (p < 0.001). Do not rely" in str(found)


def test_the_details_are_an_option_away():
    found = ivbits.analyze(ivbits.example("lipid"), 0.5, budget=0.2)
    short, long = (" ".join(text.split()) for text in (str(found), found.summary(details=True)))
    for detail in (
        "Theorem 4.2",
        "two-stage least squares",
        "identified set",
        "First stage",
        "leakage",
    ):
        assert detail in long and detail not in short
    assert found.unlimited.interval == ivbits.bounds(ivbits.example("lipid")).interval


def test_a_coin_flip_that_does_as_well_is_pointed_out():
    plain_link = [[[4000, 1000], [2000, 3000]], [[3900, 1000], [2050, 3050]]]
    trial = [[[4000, 1000], [0, 0]], [[1700, 800], [1000, 1500]]]
    weak, strong = (
        ivbits.analyze(ivbits.Table.from_counts(one), threshold=0.3, budget=0.2)
        for one in (plain_link, trial)
    )
    assert "coin flip" in " ".join(str(weak).split()) and "coin flip" not in " ".join(str(strong).split())
    assert "only to a rare or discrete factor" in " ".join(weak.summary(details=True).split())


def test_a_continuous_treatment_gets_the_parts_that_apply(tmp_path, capsys):
    rng = np.random.default_rng(0)
    z, hidden = rng.integers(2, size=800), rng.normal(size=800)
    dose = z + hidden + rng.normal(size=800)
    pd.DataFrame({"z": z, "dose": dose, "y": 2 * dose + 3 * hidden}).to_csv(
        tmp_path / "doses.csv", index=False
    )
    assert run_command(["analyze", tmp_path / "doses.csv", "-z", "z", "-x", "dose", "-y", "y", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    lower, upper = found["complier_effect"]["interval"]
    assert found["bounds"] is None and 1 < lower < 2 < upper < 3
    study = ivbits.adjust(tmp_path / "doses.csv", instrument="z", treatment="dose", outcome="y")
    assert "dose is continuous" in words(ivbits.analyze(study))


def test_a_studys_analysis_pickles_without_its_rows():
    rows = ivbits.simulate.valid(rng=0).rows(30_000, rng=0)
    found = ivbits.analyze(
        ivbits.adjust(rows, instrument="z", treatment="x", outcome="y", repeats=1), budget=0.2
    )
    stored = pickle.dumps(found)
    assert len(stored) < len(rows) and str(pickle.loads(stored)) == str(found)


def test_cuts_from_the_data_are_rounded_for_people():
    rows = pd.DataFrame({"x": [0, 1] * 50, "y": np.random.default_rng(0).random(100)})
    table = ivbits.tabulate(rows, treatment="x", outcome="y", bins={"y": "q2"})
    assert table.outcome.levels[1] == f"({table.outcome.cuts[0]:.4g}, inf)" and table.outcome.cuts[0] in set(
        rows.y
    )


def test_curves_are_left_for_plots(lipid, awkward):
    assert lipid.sensitivity.confounding_curve == () and lipid.classical is None
    assert 0.5 in [point.confounding for point in awkward.sensitivity.confounding_curve]
    assert awkward.sensitivity.threshold == 0.45 and awkward.with_curves() is awkward


def test_it_pickles_and_has_a_frame(lipid):
    assert pickle.loads(pickle.dumps(lipid)).to_dict() == lipid.to_dict()
    frame = lipid.to_frame().set_index("quantity")
    assert (
        tuple(frame.loc["risk difference, confidence interval", ["lower", "upper"]]) == lipid.bounds.interval
    )
    assert frame.loc["Wald estimate", "value"] == pytest.approx((90 / 165 - 14 / 172) / (101 / 165))


def test_a_broken_inequality_gives_a_verdict_and_no_range():
    found = ivbits.analyze(ivbits.Table.from_counts([[[80, 5], [10, 5]], [[5, 80], [10, 5]]]))
    assert [row[-1] for row in findings(found)[1:]] == ["FALSIFIED"] * 2 and "no model fits" in findings(
        found
    )[2]
    assert "Verdict: falsified" in str(found)
    assert found.to_dict()["common_entropy"]["lower"] == "inf"


def test_a_range_under_falsified_assumptions_carries_a_warning(lipid):
    assert "Do not rely" not in str(lipid)
    assert "Do not rely" in str(replace(lipid, falsification=replace(lipid.falsification, falsified=True)))


def test_labels_stay_text_in_a_terminal_and_a_notebook(awkward):
    assert "\x1b" not in str(awkward) and r"b\x1b[2J" in str(awkward)
    assert "<script>" not in awkward._repr_html_()
    assert "Rows left out: 7 missing <b>arm</b>." in words(awkward)


def test_a_perfect_trial_identifies_the_distribution_and_the_mean():
    counts = [[[0.3, 0.15, 0.05], [0, 0, 0]], [[0, 0, 0], [0.05, 0.1, 0.35]]]
    table = ivbits.Table.from_probabilities(counts, labels={"z": [0, 1], "x": [0, 1], "score": [0, 5, 10]})
    found = ivbits.analyze(table, estimand="mean_difference", distribution=True)
    assert found.bounds.outer == pytest.approx((8 - 2.5, 8 - 2.5), abs=1e-3)
    medians = {one.treatment: one.bounds for one in found.potential_outcomes.quantiles if one.at == 0.5}
    assert medians == {0: (0, 0), 1: (10, 10)}
    assert "P(score ≤ 5)" in str(found)


def test_cells_declared_empty_are_among_the_assumptions():
    found = ivbits.analyze(ivbits.example("lipid").declare_empty((0, 1)))
    assert "By design, no one can have assigned = 0 and took_cholestyramine = 1." in words(
        found.summary(details=True)
    )


def test_a_frame_is_refused_with_advice():
    with pytest.raises(ivbits.InputError, match="tabulate"):
        ivbits.analyze(pd.DataFrame({"z": [0]}))


def test_yardsticks_count_weigh_bin_and_report_missing_rows():
    people = pd.DataFrame(
        {"a": [0, 1, 1, None], "age": [20.5, 30.5, 60.5, 70.5], "n": [2, 1, 1, 4], "w": [1, 3, 3, 1]}
    )
    quarter = 2 - 0.75 * math.log2(3)
    counted = ivbits.yardsticks(people, ["a", "age", ["a", "age"]], count="n", bins={"age": [25]})
    assert counted == pytest.approx({"a": 1, "age": quarter, "a, age": 1})
    assert "The yardstick a leaves out 4 rows" in counted.notes[0]
    assert ivbits.yardsticks(people, "a", count="n", weight="w") == pytest.approx({"a": quarter})
    assert pickle.loads(pickle.dumps(counted)).notes == counted.notes


@pytest.mark.parametrize(
    ("columns", "bins", "cause"),
    [
        ([], None, "at least one"),
        (["age"], None, "yardstick 'age'.*continuous"),
        (["age"], {"age": "mi2"}, "whole"),
    ],
)
def test_yardsticks_refuse_what_has_no_entropy(columns, bins, cause):
    with pytest.raises(ivbits.InputError, match=cause):
        ivbits.yardsticks(pd.DataFrame({"age": [n / 7 for n in range(50)]}), columns, bins=bins)


def test_two_samples_are_joined_by_label_and_not_by_position():
    def study(order, column, values):
        return pd.DataFrame(
            {"z": pd.Categorical(["a", "a", "b", "b", "b"], order, ordered=True), column: values}
        )

    first, second = study(["a", "b"], "x", [0, 0, 0, 1, 1]), study(["b", "a"], "y", [0, 0, 1, 1, None])
    table = ivbits.tabulate_two_samples(first, second, instrument="z", treatment="x", outcome="y")
    assert table.cells[0].sum(axis=2).tolist() == [[2, 0], [1, 2]]
    assert table.outcome_sample.tolist() == [[2, 0], [0, 2]]
    assert table.left_out == {"missing y in the second sample": 1}
    with pytest.raises(ivbits.InputError, match="same levels"):
        ivbits.tabulate_two_samples(
            first, second.assign(z=list("aaccc")), instrument="z", treatment="x", outcome="y"
        )
