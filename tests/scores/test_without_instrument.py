"""Beside a bound under a limit stands the one that the limit gives with no instrument."""

import numpy as np
import pandas as pd
import pytest

import ivbits

ROLES = {"treatment": "x", "outcome": "y", "covariates": ["v"]}
IDLE = "narrows the range by under a tenth"


def people(rows=4000):
    """Nine in ten do as z tells them. The coin moves no one."""
    rng = np.random.default_rng(0)
    v, z, coin = rng.integers(2, size=(3, rows))
    x = np.where(rng.random(rows) < 0.9, z, v)
    return pd.DataFrame(
        {"v": v, "z": z, "coin": coin, "x": x, "y": (rng.random(rows) < 0.2 + 0.3 * (x + v)) * 1}
    )


def said(result):
    return " ".join(str(result).split())


def adjusted(frame, instrument):
    return ivbits.adjust(frame, instrument=instrument, **ROLES, repeats=1, folds=3)


def tabulated(frame, instrument):
    return ivbits.tabulate(frame, instrument=instrument, **ROLES)


@pytest.mark.parametrize("read", [adjusted, tabulated])
def test_it_is_the_answer_for_data_with_no_instrument(read):
    strong, coin, none = (ivbits.bounds(read(people(), name), influence=0.2) for name in ("z", "coin", None))
    for found in (strong, coin):
        assert found.without_instrument == pytest.approx(none.interval, abs=0.005)
        assert found.to_dict()["without_instrument"] == list(found.without_instrument)
        assert "Without the instrument, the same limit gives [" in said(found)
    assert IDLE in said(coin) and IDLE not in said(strong)
    assert none.without_instrument is None is ivbits.bounds(read(people(), "z")).without_instrument


def test_a_benchmark_is_measured_again_on_every_row_and_the_lost_stay_in(monkeypatch):
    monkeypatch.setattr("ivbits.data.rows.reading.MOST_SAMPLE_ROWS", 3000)
    frame = people().assign(y=lambda frame: frame.y.mask(frame.index % 10 == 0))
    found, none = (ivbits.bounds(adjusted(frame, name), like="v", attrition=True) for name in ("z", None))
    assert found.without_instrument == pytest.approx(none.interval, abs=0.015)


def test_a_known_distribution_gives_the_instruments_part_to_the_treatment():
    joint = tabulated(people(), "z").joint
    table, alone = (ivbits.Table.from_probabilities(one) for one in (joint, joint.sum(axis=0, keepdims=True)))
    found = ivbits.analyze(table, influence=ivbits.Influence(0.1, 0.05, 0.2), budget=0.1)
    wanted = ivbits.bounds(alone, influence=ivbits.Influence(treatment=0.15, outcome=0.2)).outer
    assert found.bounds.without_instrument == pytest.approx(wanted, abs=0.005)
    assert found.unlimited.without_instrument is None and "Without the instrument" in said(found)
