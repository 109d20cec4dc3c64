"""No defiers means that everyone is moved the same way, however the arms are spelled or numbered."""

import numpy as np
import pandas as pd
import pytest

import ivbits
from ivbits import Table
from ivbits.tables.model.assumptions import ModelClass, NoDefiers
from ivbits.tables.orders import possible_orders
from ivbits.tables.regions.region import Sampling

LIPID = ivbits.example("lipid").counts


def judges(leniency, rng):
    """Return P(z, x, y) when each judge jails everyone whose record is past a cut of their own."""
    record = (np.arange(200) + 0.5) / 200
    risk = rng.uniform(0.1, 0.5, 2)[:, None] + 0.4 * record
    jailed = record > np.asarray(leniency)[:, None]
    taken = np.stack([~jailed, jailed], axis=1)
    return np.stack([taken * (1 - risk), taken * risk], axis=2).mean(axis=3) / len(leniency)


def test_two_arms_in_either_order_give_one_answer():
    found = [
        ivbits.bounds(Table.from_counts(counts), 0.5, no_defiers=True) for counts in (LIPID, LIPID[::-1])
    ]
    assert not any(one.falsification.falsified for one in found)
    assert found[0].interval == pytest.approx(found[1].interval, abs=5e-3)
    assert found[0].outer == pytest.approx(found[1].outer, abs=3e-3)


def test_a_declared_order_is_tested():
    rows = pd.DataFrame(
        [(("standard", "invited")[z], x, y, LIPID[z, x, y]) for z, x, y in np.ndindex(2, 2, 2)],
        columns=[*"zxyn"],
    )

    def falsified(**declared):
        table = ivbits.tabulate(rows, instrument="z", treatment="x", outcome="y", count="n", **declared)
        return ivbits.falsify(table, no_defiers=True).falsified

    assert not falsified() and not falsified(levels={"z": ["standard", "invited"]})
    assert falsified(levels={"z": ["invited", "standard"]})


@pytest.mark.parametrize("seed", range(3))
def test_judges_may_be_numbered_in_any_way(seed):
    rng = np.random.default_rng(seed)
    joint = judges(rng.permutation([0.2, 0.3, 0.3, 0.45, 0.5, 0.7]), rng)
    test = ivbits.falsify(Table.from_probabilities(joint), no_defiers=True)
    assert test.witness is not None
    sample = rng.multinomial(6000, joint.ravel()).reshape(joint.shape)
    p_values = [
        ivbits.falsify(Table.from_counts(sample[order]), no_defiers=True).p_value
        for order in (np.arange(6), rng.permutation(6))
    ]
    assert min(p_values) > 0.05 and p_values[0] == pytest.approx(p_values[1], abs=0.03)


def test_defiers_are_found_in_every_order():
    # The arms treat equally many, but not the same people.
    counts = np.array([[[300, 200], [400, 100]], [[300, 200], [100, 400]]])
    assert not ivbits.falsify(Table.from_counts(counts)).falsified
    assert ivbits.falsify(Table.from_counts(counts), no_defiers=True).falsified
    # Each stratum has an order, but they have none in common.
    assert ivbits.falsify(Table.from_counts([LIPID, LIPID[::-1]]), no_defiers=True).falsified


def test_the_true_order_is_seldom_ruled_out():
    rng = np.random.default_rng(0)
    joint = judges(np.linspace(0.6, 0.45, 8), rng)
    allowed, wrong, ordered = ModelClass(no_defiers=NoDefiers(any_order=True)), 0, 0
    for _ in range(100):
        table = Table.from_counts(rng.multinomial(20_000, joint.ravel()).reshape(joint.shape))
        orders, _ = possible_orders(Sampling(table, allowed).evidence("test"))
        wrong += not any(all(low < high for low, high in order.pairs) for order in orders)
        ordered += all(order.pairs for order in orders)
    assert wrong <= 5 and ordered >= 95


def test_treatments_with_no_order_are_refused():
    labels = {"z": [0, 1], "x": ["surgery", "drug", "rest"], "y": [0, 1]}
    with pytest.raises(ivbits.InputError, match="in order") as refusal:
        ivbits.falsify(Table.from_counts(np.ones((2, 3, 2)), labels=labels), no_defiers=True)
    assert refusal.value.parameters == ("no_defiers", "levels")
