"""Counting the samples in which a test rejects the truth or an interval misses it.

An interval holds the truth if some model with the true effect has a deviance within the radius. So each sample
needs at most one search and not a whole `bounds`. A search that runs out of work counts as a miss.
"""

import math
import zlib
from dataclasses import replace
from functools import cache, partial

import numpy as np
from scipy.optimize import brentq
from scipy.special import kl_div

import ivbits
from ivbits.core.arrays import normalised
from ivbits.core.estimand import Estimand
from ivbits.optimize.work import Work
from ivbits.tables.extremes import extremes
from ivbits.tables.model.assumptions import EntropyLimit, Exchangeable, NoDefiers
from ivbits.tables.model.goal import Bracket, Effort, Goal, Least
from ivbits.tables.model_class import model_class
from ivbits.tables.pooled import beside_textbook
from ivbits.tables.regions.region import Sampling
from ivbits.tables.solve import bracket

ALPHA = 0.05
CONTRAST = {"treated": 1, "control": 0, "event": 1}  # That of every truth, however many levels it has.


def true_deviance(truth, sampling, evidence):
    """Return the deviance of the population's own table."""
    counts, joint, limits = evidence.counts, truth.joint, sampling.allowed
    if not evidence.linked:
        pairs = ((counts.sum(axis=3), joint.sum(axis=3)), (evidence.outcome_counts, joint.sum(axis=2)))
    elif limits.assignment == Exchangeable() and not limits.leak.bits and not sampling.uses_arm_shares:
        return deviance_of(counts, joint)
    else:
        pairs = ((counts.ravel(), joint.ravel()),)
    return 2 * sum(kl_div(n, n.sum(-1, keepdims=True) * normalised(p, p.ndim - 1)).sum() for n, p in pairs)


def deviance_of(counts, joint):
    """Return the deviance of P(v) and P(x, y | v, z), which is the part that an exchangeable model must fit."""
    rows = counts.sum(axis=(2, 3), keepdims=True)
    strata = kl_div(rows.sum(axis=1).ravel(), rows.sum() * normalised(joint.sum(axis=(1, 2, 3)), 0))
    return 2 * (kl_div(counts, rows * normalised(joint, 2, 3)).sum() + strata.sum())


def fitted_deviance(counts, model, effect=None, enough=0.0):
    """Fit a model with the true marginal of U, and with the risk difference `effect` if one is given, by EM.

    This uses no part of the engine, and no engine can prove a larger deviance. With one state it is the least
    deviance, or with an effect and strata a little more.
    """
    weight = model.strata[:, None] * model.confounder
    marginal, uptake, response = weight.sum(axis=0), model.treatment + 0.01, model.outcome[:, :, 0] + 0.01
    for _ in range(1 if len(marginal) == 1 else 60):
        rows = counts[:, None] * normalised(
            np.einsum("vu,vuzx,vuxy->vuzxy", weight + 1e-9, uptake, response), 1
        )
        uptake, pooled = normalised(rows.sum(axis=4), 3), rows.sum(axis=2)
        tilt = partial(tilted, pooled, marginal)
        weight, response = tilt(0.0)
        if effect is not None:
            weight, response = tilt(brentq(shortfall, -35, 35, (tilt, effect), xtol=1e-6))
        deviance = deviance_of(counts, np.einsum("vu,vuzx,vuxy->vzxy", weight, uptake, response))
        if deviance <= enough:
            break
    return deviance


def tilted(pooled, marginal, pull):
    """Maximise the likelihood of rows (v, u, x, y) plus a multiple of the effect; in P(v | u), to first order."""
    pooled, price = pooled + 1e-7, 1e-7 * np.sinh(pull)
    response, sizes = normalised(pooled, 3), pooled.sum(axis=(2, 3))
    for x, slope in enumerate((-price * sizes, price * sizes)):
        rows, events = pooled[:, :, x].sum(axis=2), pooled[:, :, x, 1]
        away, both = np.where(slope > 0, rows - events, events), rows + abs(slope)
        near = 2 * away / (both + np.sqrt(np.maximum(both**2 - 4 * abs(slope) * away, 0)))
        risk = np.clip(np.where(slope > 0, 1 - near, near), 0, 1)
        response[:, :, x] = normalised(np.delete(pooled[:, :, x], 1, axis=2), 2).take(
            np.maximum(np.arange(pooled.shape[3]) - 1, 0), axis=2
        ) * (1 - risk[..., None])
        response[:, :, x, 1] = risk
    effects = response[:, :, 1, 1] - response[:, :, 0, 1]
    return marginal * normalised(sizes * np.exp(np.clip(price, -30, 30) * effects), 0), response


def shortfall(pull, tilt, effect):
    weight, response = tilt(pull)
    return (weight * (response[:, :, 1, 1] - response[:, :, 0, 1])).sum() - effect * (1 - 1e-6)


def asked_of(truth):
    """Return the keywords that name a truth's estimand."""
    return {**CONTRAST, "estimand": truth.estimand} | ({"event": None} if "mean" in truth.estimand else {})


def sampling_of(truth, table, alpha=ALPHA, region="profile"):
    limits = model_class(ivbits.Assumptions(**truth.assumed), table)
    asked = Estimand.of(table, **asked_of(truth))
    return Sampling(table, limits, alpha, region, asked.on_treated, asked)


def misses(truth, sampling, purpose):
    """Say whether the test rejects, the interval misses the true value, or the band misses the true table."""
    if purpose != "interval":
        return outside(truth, sampling, sampling.evidence(purpose), purpose)
    # An interval is cut down to the one that allows defiers and knows only the marginal's entropy.
    allowed = sampling.allowed
    entropy = EntropyLimit(allowed.entropy.most_bits) if allowed.entropy.weights else allowed.entropy
    first = replace(sampling, allowed=replace(allowed, no_defiers=NoDefiers(), entropy=entropy))
    return any(
        outside(truth, one, one.evidence(purpose, one.interval_alpha), purpose)
        for one in (first, sampling)[: 1 + (first.allowed != allowed)]
    )


def effect_goals(truth):
    """Return the goals whose models have an effect of at most the true one, and of at least it."""
    asked = Estimand.of(ivbits.Table.from_probabilities(truth.joint), **asked_of(truth))
    top, bottom = asked.fraction(0)
    contrast, value = (
        (top, truth.value / asked.scale) if bottom is None else (top.minus(truth.value, bottom), 0.0)
    )
    return [Goal(Least.DEVIANCE, contrast, value + 1e-9), Goal(Least.DEVIANCE, -contrast, 1e-9 - value)]


def outside(truth, sampling, evidence, purpose):
    if evidence.pooled is not None:
        region = replace(evidence, pooled=None)
        search = cache(lambda: Bracket(math.inf if outside(truth, sampling, region, purpose) else 0.0))
        goals = effect_goals(truth)
        return any(beside_textbook(one, evidence.pooled, sampling.allowed, search).lower > 1 for one in goals)
    deviance = true_deviance(truth, sampling, evidence)
    if (deviance <= evidence.radius and evidence.merged is None) or purpose == "band":
        return deviance > evidence.radius
    if truth.model is not None and evidence.linked:
        effect, regions = truth.value if purpose == "interval" else None, [(evidence, truth.model)]
        if evidence.merged is not None:
            # These truths have one state, so the fit needs only a start of the right shape.
            model, (treatments, outcomes) = truth.model, evidence.merged.evidence.joint.shape[2:]
            start = model.treatment[..., :treatments], model.outcome[..., :treatments, :outcomes]
            regions += [(evidence.merged.evidence, replace(model, treatment=start[0], outcome=start[1]))]
        return any(fitted_deviance(r.counts, model, effect, r.radius) > r.radius for r, model in regions)
    goals = effect_goals(truth) if purpose == "interval" else [Goal(Least.DEVIANCE)]
    # With a gap this wide a search stops at its first point in the region, or at a proof that there is none.
    effort = Effort(gap=2, first_gap=2, stages=len(sampling.allowed.entropy.weights or "uu"))
    if sampling.allowed.influence:  # That search would stop short of its proof.
        effort = Effort(gap=1e-3)
    for goal in goals:
        work = Work(4000)
        if bracket(goal, evidence, sampling.allowed, work, effort).lower > 1 or work.spent:
            return True
    return False


def leaking(joint):
    """Return the table after the instrument has set the outcome in a fifth of the people."""
    forced = np.eye(joint.shape[3])[np.arange(joint.shape[1]) % joint.shape[3]]
    return 0.8 * joint + 0.2 * joint.sum(axis=3, keepdims=True) * forced[:, None]


def width(truth, sampling, evidence):
    asked = Estimand.of(sampling.table, estimand=truth.estimand, **CONTRAST)
    effort = Effort(gap=3e-3, first_gap=1e-4, stages=2, witnesses=False)
    pair = extremes(asked, evidence, sampling.allowed, partial(Work, 1200), effort).outer
    return 0.0 if pair is None else pair[1] - pair[0]


def public_rates(case, samples):
    """Return the rates of false rejection and of non-coverage from `ivbits.bounds` itself, with no shortcut.

    `unforeseen` counts the errors that the shortcut would have passed, and must be 0.
    """
    truth, random = case.truth(), np.random.default_rng(zlib.crc32(f"public {case.name} {case.n}".encode()))
    errors, foreseen = [], []
    for _ in range(samples):
        table = case.draw(truth.joint, case.n, random)
        found = ivbits.bounds(table, estimand=truth.estimand, **truth.assumed, **CONTRAST)
        low, high = found.interval or (math.inf, -math.inf)
        errors.append([found.falsification.falsified, not low - 1e-9 <= truth.value <= high + 1e-9])
        sampling = sampling_of(truth, table)
        # Kitagawa's test has no shortcut.
        foreseen.append(
            [
                errors[-1][0] and (bool(sampling.allowed.no_defiers) or misses(truth, sampling, "test")),
                errors[-1][1] and misses(truth, sampling, "interval"),
            ]
        )
    test, interval = np.mean(errors, axis=0).tolist()
    row = {"case": case.name, "n": case.n, "samples": samples, "test": test, "interval": interval}
    return row | {"unforeseen": int(np.sum(errors) - np.sum(foreseen))}


def rates(case, samples, *, extras=True):
    """Return the rates of false rejection, of non-coverage and of a band's failure; then the power and the width."""
    truth, random = case.truth(), np.random.default_rng(zlib.crc32(f"{case.name} {case.n}".encode()))
    drawn = [sampling_of(truth, case.draw(truth.joint, case.n, random)) for _ in range(samples)]
    row = {"case": case.name, "n": case.n, "samples": samples, "error": error(ALPHA, samples)}
    for purpose in ("test", "interval", "band"):
        row[purpose] = float(np.mean([misses(truth, sampling, purpose) for sampling in drawn]))
    # With strata and a confounder, a fit by EM can stop short, which would overstate the power.
    if extras and truth.joint.shape[1] > 1 and (len(truth.joint) == 1 or "marginal" not in truth.assumed):
        faulty = (case.draw(leaking(truth.joint), case.n, random) for _ in range(max(samples // 10, 4)))
        row["power"] = float(np.mean([misses(truth, sampling_of(truth, table), "test") for table in faulty]))
    if extras and case.widths:
        row["width"] = float(
            np.median(
                [width(truth, s, s.evidence("interval", s.interval_alpha)) for s in drawn[: case.widths]]
            )
        )
    return row


def error(rate, samples):
    return math.sqrt(rate * (1 - rate) / samples)
