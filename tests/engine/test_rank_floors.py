"""What a table's rank proves of the confounder, against models whose states are known."""

import numpy as np
import pytest

import ivbits
from ivbits import simulate
from ivbits.core.information import entropy, entropy_bound
from ivbits.tables.entropy.rank import entropy_with, heaviest_within, shares_outside
from ivbits.tables.model.assumptions import Confounded, Exchangeable
from ivbits.tables.model.evidence import Evidence


@pytest.mark.parametrize("assignment", [Exchangeable(), Confounded()])
def test_no_floor_passes_the_true_share(assignment):
    rng, ratios = np.random.default_rng(0), []
    for _ in range(300):
        strata, treatments, (arms, outcomes, states) = *rng.integers(1, 4, 2), rng.integers(3, 8, 3)
        weights = rng.dirichlet(np.ones(strata * states)).reshape(strata, states) * rng.random() ** np.arange(
            states
        )
        weights /= weights.sum()
        # Light states that each sit in few cells are the cheapest way to raise a rank.
        evenness = np.where(np.arange(states) < rng.integers(3), 3.0, rng.choice([0.02, 1.0]))[:, None, None]
        uptake = rng.gamma(evenness, size=(strata, states, arms, treatments)) + 1e-200
        response = rng.gamma(evenness, size=(strata, states, treatments, outcomes)) + 1e-200
        uptake /= uptake.sum(axis=3 if assignment == Exchangeable() else (2, 3), keepdims=True)
        joint = np.einsum(
            "vu,vuzx,vuxy->vzxy", weights, uptake, response / response.sum(axis=3, keepdims=True)
        )
        if assignment == Exchangeable():
            shares = rng.dirichlet(np.ones(arms), strata) * (np.arange(arms) != rng.integers(2 * arms))
            joint *= (shares / shares.sum(axis=1, keepdims=True))[..., None, None]
        floors, heaviest_first = (
            shares_outside(Evidence(joint), assignment),
            np.sort(weights.sum(axis=0))[::-1],
        )
        outside = np.append(1 - heaviest_first.cumsum(), np.zeros(5))[: len(floors)].clip(0)
        assert (floors <= outside).all()
        assert entropy_with(heaviest_first[0], floors) <= entropy(heaviest_first)
        assert heaviest_within(entropy(heaviest_first), floors, 0.0) <= heaviest_first[0]
        ratios.append(floors[1] / max(outside[1], 1e-12))
    assert max(ratios) > 0.4


def test_floors_on_the_shares_raise_the_least_entropy_to_their_own():
    assert entropy_with(0.9, np.array([0.1, 0.02])) == pytest.approx(entropy([0.9, 0.08, 0.02]))
    assert entropy_with(0.4, np.zeros(2)) == pytest.approx(entropy_bound(0.4))
    assert heaviest_within(entropy([0.9, 0.08, 0.02]), np.array([0.0, 0.02]), 0.5) == pytest.approx(0.9)


def test_rank_falsifies_a_limit_that_the_heaviest_state_allows():
    model = simulate.valid(levels=6, states=6, confounding=(0.7, 0.9), rng=3)
    found = ivbits.common_entropy(model.table, budget=0.1)
    assert entropy_bound(found.witness.weights[0]) < found.lower <= model.confounding
