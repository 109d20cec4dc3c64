"""People with no outcome."""

import json

import numpy as np
import pandas as pd
import pytest
from response_types import ResponseTypes
from scipy.optimize import minimize

import ivbits
from benchmarks.designs import helped, losing, tabulated
from ivbits import InputError, Table, simulate
from ivbits.cli import main
from ivbits.tables.proofs import Proofs

SEEN, LOST = np.array([[[158, 14], [0, 0]], [[52, 12], [23, 78]]]), np.array([[30, 0], [12, 20]])
TRIAL = Table.from_counts(SEEN).losing(LOST)


@pytest.mark.parametrize("levels", [(2, 2, 2), (3, 2, 3), (2, 3, 2)])
@pytest.mark.parametrize("limit", [True, 0.1])
def test_no_limit_matches_the_linear_program(levels, limit):
    seen, lost, _ = losing(helped(levels=levels, rng=3).table.joint, np.random.default_rng(0), 0.3)
    table, asked = tabulated(seen, lost), {"treated": 1, "control": 0, "event": 1, "budget": 0.1}
    for assumed, own in (({}, {}), ({"exchangeable": False},) * 2, ({"response": "helps"}, {"way": 1})):
        expected = ResponseTypes(seen, lost, limit=limit, **own).difference()
        assert ivbits.bounds(table, attrition=limit, **assumed, **asked).outer == pytest.approx(
            expected, abs=1e-6
        )


def test_full_compliance_gives_horowitz_and_manskis_formula():
    table = Table.from_counts([[[60, 20], [0, 0]], [[0, 0], [30, 60]]]).losing([[20, 0], [0, 10]])
    for limit in ({}, {"influence": 0.02}, {"confounding": 0.2}):
        found = ivbits.bounds(table, attrition=True, **limit)
        assert found.outer == pytest.approx((60 / 100 - 40 / 100, 70 / 100 - 20 / 100), abs=1e-6)


def test_a_limit_is_about_the_complete_table():
    model = simulate.valid(rng=0)
    seen, lost, apart = losing(model.table.joint, np.random.default_rng(0))
    for limit in ({"confounding": model.confounding}, {"influence": model.confounding}):
        found = ivbits.bounds(tabulated(seen, lost), attrition=apart, budget=0.1, **limit)
        complete = ivbits.bounds(model.table, budget=0.1, **limit)
        assert found.lower <= complete.attained[0] + 1e-7 and complete.attained[1] <= found.upper + 1e-7


@pytest.mark.parametrize("limit", [{"confounding": 0}, {"influence": 0}])
def test_the_interval_is_the_likelihood_regions(limit):
    """With no confounding and no instrument, a general optimiser finds the lower end over the same region."""
    table = Table.from_counts([[[300, 100], [150, 250]]]).losing([[80, 50]])
    problem = Proofs(table, ivbits.Assumptions(attrition=0.2, **limit))
    radius, counts = (
        problem.evidence(problem.scope("interval"), problem.allowed).radius,
        table.with_lost.cells[0, 0],
    )

    def spare(chances):
        risk, lost = chances.reshape(2, 2)
        cells = np.column_stack([(1 - lost) * (1 - risk), (1 - lost) * risk, lost])
        return radius - 2 * (counts * np.log(counts / counts.sum(axis=1, keepdims=True) / cells)).sum()

    sharp = minimize(
        lambda c: c[1] - c[0] - 0.2 * (c[2] + c[3]),
        [0.25, 0.62, 0.17, 0.11],
        bounds=[(0.01, 0.99)] * 4,
        constraints={"type": "ineq", "fun": spare},
    ).fun
    assert sharp - 0.012 < ivbits.bounds(table, attrition=0.2, **limit).interval[0] <= sharp


def test_the_conclusion_tips_where_the_bounds_say():
    found = ivbits.analyze(TRIAL, threshold=0.25)
    tips = found.sensitivity.attrition_breakdown
    before, after = (ivbits.bounds(TRIAL, attrition=limit).interval[0] for limit in (tips, tips + 0.02))
    assert 0 < tips < 1 and before > 0.25 > after
    assert found.worst_case.interval == ivbits.bounds(TRIAL, attrition=True).interval
    said = " ".join(str(found).split())
    assert (
        "missing completely at random" in said
        and "worst-case missing" in said
        and "differs by at most" in said
    )


def test_the_lost_keep_their_strata_weights_and_clusters():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.integers(2, size=(300, 4)), columns=[*"vzxy"]).assign(
        w=rng.uniform(1, 2, 300), site=rng.integers(40, size=300)
    )
    roles = {
        "instrument": "z",
        "treatment": "x",
        "outcome": "y",
        "covariates": "v",
        "weight": "w",
        "cluster": "site",
    }
    gone, rows["x"] = rng.random(300) < 0.2, rows.x.where(rows.index > 9)
    table = ivbits.tabulate(rows.assign(y=rows.y.mask(gone)), **roles)
    marked = ivbits.tabulate(rows.assign(y=rows.y.mask(gone, 2)), **roles)
    assert table.lost == gone[10:].sum() and np.allclose(table.with_lost.mass, marked.mass)
    assert np.allclose(table.with_lost.clusters.totals, marked.clusters.totals)
    said = " ".join(str(ivbits.bounds(table, attrition=True, budget=0.05)).split())
    assert "Rows left out: 10 missing x." in said and "Any other rows" in said


def test_what_cannot_be_placed_is_refused():
    rows = pd.DataFrame({"v": [*"aaaaab"], "x": [0, 1, 0, 1, 1, 1], "y": [0, 1, 1, 0, 1, None]})
    table = ivbits.tabulate(rows, treatment="x", outcome="y", covariates="v")
    with pytest.raises(InputError, match="cannot place all 1 people"):
        ivbits.bounds(table, attrition=True)
    with pytest.raises(InputError, match="from 0 to 1"):
        ivbits.bounds(TRIAL, attrition=5)
    with pytest.raises(InputError, match="empty by design"):
        ivbits.bounds(Table.from_counts(SEEN).losing(LOST + 1).declare_empty((0, 1)), attrition=True)


def test_the_command_line(tmp_path, capsys):
    cells = TRIAL.with_lost.cells[0]
    lines = [f"{z},{x},{'01 '[y]},{n:.0f}" for (z, x, y), n in np.ndenumerate(cells)]
    (tmp_path / "trial.csv").write_text("\n".join(["z,x,y,n", *lines]))
    for words, limit in (([], True), (["0.2"], 0.2)):
        with pytest.raises(SystemExit, match="0"):
            main(
                [
                    "bounds",
                    str(tmp_path / "trial.csv"),
                    "-zz",
                    "-xx",
                    "-yy",
                    "--count=n",
                    "--attrition",
                    *words,
                    "--json",
                ]
            )
        found = json.loads(capsys.readouterr().out)["bounds"]
        assert found["interval"] == pytest.approx(ivbits.bounds(TRIAL, attrition=limit).interval)
