"""Populations whose effect and confounding are known."""

from dataclasses import dataclass

import numpy as np

import ivbits
from ivbits import Table, simulate


@dataclass(frozen=True)
class Truth:
    """P(v, z, x, y), the value of the estimand, and assumptions that hold."""

    joint: np.ndarray
    value: float
    assumed: dict
    estimand: str = "risk_difference"
    model: simulate.Model | None = None  # Given where `fitted_deviance` is to stand in for the engine.


def known(model, estimand="risk_difference", **assumed):
    """Return a model's truth. By default its confounder's marginal is known, which is the tightest true limit."""
    risks = model.potential[:, 1]
    value = {"risk": risks[1], "risk_ratio": risks[1] / max(risks[0], 1e-300)}.get(estimand, model.effect)
    value = model.effect_on_treated if estimand == "effect_on_treated" else value
    marginal = model.strata @ model.confounder
    limit = {"confounding": 0} if len(marginal) == 1 else {"marginal": marginal}
    by_em = not assumed and estimand == "risk_difference" and (len(marginal) == 1 or len(model.strata) > 1)
    assumed = assumed if "confounding" in assumed else limit | assumed
    return Truth(model.table.mass, float(value), assumed, estimand, model if by_em else None)


def binary(weights, uptake, risks, arms=None, strata=None):
    """Build a model from P(u | v), P(X = 1 | v, u, z) and P(Y = 1 | v, u, x). Without `strata` there is no v."""
    arrays = [
        np.array(a, float)[None] if strata is None else np.array(a, float) for a in (weights, uptake, risks)
    ]
    (weights, uptake, risks), shape = arrays, arrays[1].shape
    instrument = np.broadcast_to(1 / shape[2] if arms is None else arms, shape)
    treatment, outcome = np.stack([1 - uptake, uptake], -1), np.stack([1 - risks, risks], -1)[:, :, None]
    shares = np.ones(1) if strata is None else np.array(strata) / np.sum(strata)
    return simulate.Model(shares, weights, instrument, np.ones((*shape, 1)), treatment, outcome)


def plain(uptake=(0.3, 0.7), risks=(0.3, 0.5), arms=None, estimand="risk_difference", **assumed):
    return lambda: known(binary([1], [uptake], [risks], arms), estimand, **assumed)


def mixed(weights, uptake, risks, arms=None, estimand="risk_difference", **assumed):
    return lambda: known(binary(weights, uptake, risks, arms), estimand, **assumed)


def unconfounded(levels):
    random = np.random.default_rng(levels)
    treatment, outcome = random.dirichlet(np.full(levels, 4), (2, 1, 1, levels))
    one, arms = np.ones((1, 1, levels, 1)), np.full((1, 1, levels), 1 / levels)
    return known(simulate.Model(np.ones(1), np.ones((1, 1)), arms, one, treatment, outcome[:, :, None]))


def stratified(count, *, rare=1.0, arms=None, skew=0.0):
    random = np.random.default_rng(count)
    uptake, risks = random.uniform(0.1, 0.9, (2, count, 1, 2))
    shares = np.exp(skew * random.normal(size=count))
    return lambda: known(binary(np.ones((count, 1)), uptake, rare * risks, arms, shares))


def copied(count, weights, uptake, risks):
    """The same confounded model in every stratum."""
    return lambda: known(binary(*([a] * count for a in (weights, uptake, risks)), strata=[1] * count))


def least(population):
    """The limit is the least confounding itself, and the truth is its witness."""
    table = population()
    witness = ivbits.common_entropy(table).witness
    effect = witness.weights @ (witness.outcome[:, 1, 1] - witness.outcome[:, 0, 1])
    return Truth(table.mass, float(effect), {"confounding": witness.entropy})


def at_end(population, side, estimand="risk_difference", **assumed):
    """The truth is the witness at one end of the bounds."""

    def truth():
        table = population()
        found = ivbits.bounds(table, estimand=estimand, **assumed)
        return Truth(table.mass, found.attained[side], assumed, estimand)

    return truth


def published(name, alone=False):
    table = ivbits.example(name)
    joint = table.joint.sum(axis=0, keepdims=True) if alone else table.joint
    return lambda: Table.from_probabilities(joint)
