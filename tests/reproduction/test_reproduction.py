import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest


def reproduce(*arguments):
    command = [sys.executable, "-m", "reproduction", *map(str, arguments)]
    return subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, encoding="utf-8")


@pytest.fixture(scope="module")
def quick(tmp_path_factory):
    out = tmp_path_factory.mktemp("quick")
    run = reproduce("--out", out)
    assert run.returncode == 0, run.stderr
    return out, run.stdout


def test_every_figure_is_drawn_and_the_real_studies_are_skipped_by_name(quick):
    out, printed = quick
    assert {path.stem for path in out.glob("*.png")} == {f"figure{n}" for n in (3, 5, 6, 7, 8, 9, 10, 11)}
    for file in ("pima.csv", "ajrcomment.dta", "ak91.csv.gz"):
        assert f"Skipped: this study needs {file}" in printed


def test_the_tables_agree_with_the_paper_and_with_the_truth(quick):
    out, _ = quick
    table1 = pd.read_csv(out / "table1.csv", index_col="bounds")
    assert list(table1.loc["No assumptions"]) == pytest.approx([-0.364, 0.636])
    assert pd.read_csv(out / "valid_falsified.csv").query("rows == 0").proven.eq(0).all()
    assert pd.read_csv(out / "figure10.csv").proven_misses.eq(0).all()


def test_a_second_run_computes_only_what_is_missing(quick):
    out, _ = quick
    before = (out / "figure5.csv").read_text()
    next((out / "runs").glob("*drug*")).unlink()
    assert "Computed 1 runs and reused 12" in reproduce("--out", out, "--only", "drug").stdout
    assert (out / "figure5.csv").read_text() == before


def test_a_folder_of_another_setting_is_refused(quick):
    run = reproduce("--out", quick[0], "--full")
    assert run.returncode == 2
    assert "Choose another --out" in run.stderr


def test_a_real_study_reads_its_file(tmp_path):
    insulin, bmi, *noise = np.random.default_rng(0).random((4, 400))
    columns = {
        "Insulin": 1 + 170 * insulin,
        "BMI": 20 + 20 * bmi,
        "Glucose": 70 + 60 * insulin + 50 * noise[0],
        "BloodPressure": 60 + 40 * noise[1],
    }
    pd.DataFrame(columns).to_csv(tmp_path / "pima.csv", index=False)
    run = reproduce("--data", tmp_path, "--out", tmp_path / "out", "--only", "pima", "--only", "colonial")
    assert "Best candidate: Insulin" in run.stdout
    assert "Skipped: this study needs ajrcomment.dta" in run.stdout
    assert list(pd.read_csv(tmp_path / "out" / "pima.csv").printed) == [0.66, 0.91]
