"""The effect within each stratum, when all the strata share one limit on confounding.

A stratum with a share P of the people may hold all of the confounding that the others do not need. So its
limits are wider than the population's: H(U | v) ≤ θ/P, its influence is at most γ/P, and its share outside the
heaviest state is at most what the others leave of 1 - λ(θ), divided by P.
"""

import math
from dataclasses import astuple, replace

import numpy as np

from ivbits.core.arrays import Floats, Pair
from ivbits.core.estimand import Estimand
from ivbits.core.information import dominant_share, entropy_bound
from ivbits.core.ranges import hull, shared
from ivbits.optimize.work import Work
from ivbits.results.bounds import StratumBounds
from ivbits.tables import budget as plans
from ivbits.tables.extremes import extremes
from ivbits.tables.model.assumptions import EntropyLimit, InfluenceLimit, Leak, ModelClass
from ivbits.tables.model.evidence import Evidence
from ivbits.tables.model.goal import Goal, Least
from ivbits.tables.proofs import AS_GIVEN, Proofs, Scope, once
from ivbits.tables.regions.region import Sampling, as_given
from ivbits.tables.solve import bracket

_ALPHA_FOR_SHARE = 0.1  # The part of alpha that is spent on the stratum's own size.


def by_stratum(problem: Proofs, estimand: Estimand, *, empty: bool) -> tuple[StratumBounds, ...]:
    """Bound the estimand in each stratum. `empty` says that the whole table as given breaks the limits."""
    if problem.table.strata is None or problem.table.rate_varies:
        return ()
    allowed, scope, labels = problem.allowed, problem.scope("interval", estimand), problem.table.strata.levels
    nothing: list[Pair | None] = [None] * len(labels)
    pairs = nothing if empty else _in_strata(problem, estimand, allowed, AS_GIVEN)
    intervals = nothing if scope == AS_GIVEN else _in_strata(problem, estimand, allowed, scope)
    return tuple(
        StratumBounds(
            label,
            float(share),
            pair,
            hull(interval, pair) if interval else None if scope == AS_GIVEN else pair,
        )
        for label, share, pair, interval, shown in zip(
            labels, problem.given.stratum_shares, pairs, intervals, problem.table.shown_strata, strict=True
        )
        if shown
    )


def averaged(problem: Proofs, estimand: Estimand, allowed: ModelClass) -> Pair | None:
    """Return what the strata's own bounds say of the whole, for the table as given."""
    joint = problem.given.joint
    shares = (
        (joint[:, :, estimand.treated] if estimand.on_treated else joint).reshape(len(joint), -1).sum(axis=1)
    )
    places = np.flatnonzero(shares).tolist()
    pairs = [_in_strata(problem, estimand, allowed, AS_GIVEN)[place] for place in places]
    if None in pairs:
        return None
    if estimand.kind == "odds_ratio":  # It is no average of the strata's own.
        return estimand.extremes
    ends = np.array(pairs)
    if (
        estimand.kind == "risk_ratio"
    ):  # Its weights are unknown, and a stratum with no risk under control is in none.
        return float(ends[:, 0].min()), float(ends[:, 1].max())
    lower, upper = shares[places] @ ends / shares.sum()
    return float(lower), float(upper)


@once
def _in_strata(problem: Proofs, estimand: Estimand, allowed: ModelClass, scope: Scope) -> list[Pair | None]:
    """Bound the estimand in each stratum, largest first. Those that the work does not reach keep weaker bounds."""
    weaker = [_in_strata(problem, estimand, wider, scope) for wider in allowed.relaxations()]
    work, mass = problem.work(plans.ALL_STRATA, allowed), problem.table.mass
    found = [shared(estimand.extremes, [one[place] for one in weaker]) for place in range(len(mass))]
    for place in _largest_first(problem):
        known = found[place]
        if known and (mass[place, :, estimand.treated] if estimand.on_treated else mass[place]).any():
            if work.spent:
                problem.strata_stopped.add(estimand)
                break
            found[place] = _in_stratum(problem, estimand, allowed, scope, place, known, work)
    return found


def _largest_first(problem: Proofs) -> list[int]:
    shares = problem.given.stratum_shares
    return [int(place) for place in np.argsort(-shares, kind="stable") if shares[place]]


def _in_stratum(
    problem: Proofs,
    estimand: Estimand,
    allowed: ModelClass,
    scope: Scope,
    place: int,
    known: Pair,
    work: Work,
) -> Pair | None:
    part, apart = problem.table.stratum(place), 1 - allowed.entropy.heaviest
    evidence: Evidence | None = as_given(part)
    if scope == AS_GIVEN:
        needs = _set_apart(problem, allowed)
        within = _within(allowed, problem.given.stratum_shares[place], apart - needs.sum() + needs[place])
    else:
        counts = problem.evidence(scope, allowed).counts
        assert counts is not None
        within = _within(
            allowed, _lower_limit(counts[place].sum(), counts.sum(), _ALPHA_FOR_SHARE * problem.alpha), apart
        )
        alpha = (1 - _ALPHA_FOR_SHARE) * problem.sampling(scope, allowed).interval_alpha
        evidence = Sampling(part, within, alpha, problem.region, scope.arm_shares, estimand).evidence(
            "interval"
        )
    assert evidence is not None
    units = problem.budget.factor * plans.STRATUM.units
    found = extremes(
        estimand, evidence, within, lambda: work.apart(units), plans.STRATUM.effort, known=known
    ).outer
    # A ratio has no value in a stratum where neither treatment gives the event.
    return known if found is None and estimand.is_ratio else found


@once
def _set_apart(problem: Proofs, allowed: ModelClass) -> Floats:
    """Return what each stratum needs of the population's share outside the heaviest state."""
    shares = problem.given.stratum_shares
    apart, work = np.zeros(len(shares)), problem.work(plans.ALL_STRATA, allowed).part(0.5)
    for place in _largest_first(problem) if allowed.entropy else ():
        if work.spent:
            break
        within, part = (
            _within(allowed, shares[place], 1.0).any_confounder(),
            as_given(problem.table.stratum(place)),
        )
        units = problem.budget.factor * plans.STRATUM.units
        # Only the first stage's lower bound is one on the share too. A lower bound from influence or from rank is not.
        effort = replace(plans.STRATUM.effort, stages=1, relaxed=False, by_rank=False)
        needs = bracket(Goal(Least.ENTROPY), part, within, work.apart(units), effort)
        apart[place] = shares[place] * (1 - dominant_share(max(needs.lower, 0.0)) - 1e-7)
    return apart


def _within(allowed: ModelClass, share: float, apart: float) -> ModelClass:
    """Return the class in a stratum of this share, if `apart` of the population may be set apart in it."""
    share, limit = max(float(share), 1e-300), allowed.entropy
    return replace(
        allowed,
        entropy=EntropyLimit(
            bits=limit.most_bits / share,
            states=None if limit.most_states == math.inf else int(limit.most_states),
            share=min(max(1 - (apart + 1e-12) / share, 0.0), 1.0) if limit else 0.0,
        ),
        influence=InfluenceLimit(*(bits / share for bits in astuple(allowed.influence))),
        leak=Leak(entropy_bound(max(1 - allowed.leak.touched / share, 0.0)) * (1 + 1e-9)),
    )


def _lower_limit(part: float, whole: float, alpha: float) -> float:
    """Return Clopper and Pearson's lower limit for a proportion."""
    from scipy.special import betaincinv

    return float(betaincinv(part, max(whole - part, 0.0) + 1, alpha))
