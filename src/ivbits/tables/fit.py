"""Whether a table fits a class of models, how much confounding it needs, and the test with sampling error."""

import math
from dataclasses import dataclass
from functools import partial

from ivbits.core.arrays import Floats, normalised
from ivbits.core.assumptions import Influence
from ivbits.core.information import conditional_information
from ivbits.errors import InputError
from ivbits.results.falsification import Falsification, Violation
from ivbits.results.least import CommonEntropy, Need
from ivbits.results.witness import Witness
from ivbits.tables import budget as plans
from ivbits.tables.classical import fewest_states, instrumental_inequality, two_states
from ivbits.tables.model.assumptions import Confounded, Exchangeable, ModelClass
from ivbits.tables.model.goal import Bracket, Goal, Least
from ivbits.tables.model.mixture import TOLERANCE, Mixture
from ivbits.tables.monotonicity import joined, monotonicity
from ivbits.tables.proofs import Proofs, Scope, once
from ivbits.tables.regions.region import SMALLEST_P
from ivbits.tables.solve import fits

_FEW_STRATA = 3  # With more, no lower bound on entropy is sought unless the question needs one.
_ANY_ENTROPY = 1e6
_ROUNDING = 1e-10  # Bits.


@dataclass(frozen=True)
class Fit:
    """A lower bound on the entropy that the table as given needs, with any witness, or proof that there is none."""

    least_entropy: float
    model: Mixture | None = None
    violation: Violation | None = None


@once
def fit(problem: Proofs, allowed: ModelClass) -> Fit:
    """Prove that the table as given fits no model of the class, or find one that it fits."""
    given, limit, classical = problem.given, allowed.entropy, allowed.any_confounder()
    if violation := broken_inequality(problem, allowed):
        return Fit(math.inf, None, violation)
    least = Bracket(_information_bound(problem, allowed))
    if limit or len(given.joint) <= _FEW_STRATA:
        enough = -math.inf if limit.most_states < math.inf else min(limit.bits, _ANY_ENTROPY)
        least = least_entropy(problem, classical, enough)
    if violation := _too_little(problem, allowed, least.lower):
        return Fit(least.lower, None, violation)
    seeds = [least.model, least_influence(problem, classical).model if allowed.influence else None]
    models = [model for model in seeds if model is not None]
    if witness := next((model for model in models if fits(model, given, allowed)), None):
        return Fit(least.lower, witness)
    found = problem.search(Goal(Least.DEVIANCE), given, allowed, plans.FEASIBILITY, models)
    if found.lower < math.inf:
        return Fit(least.lower, found.model)
    return (
        Fit(math.inf, None, Violation("instrument"))
        if allowed == classical
        else Fit(least.lower, None, Violation("limit"))
    )


def _too_little(problem: Proofs, allowed: ModelClass, bits: float) -> Violation | None:
    """Compare the limits with what the table needs, given a lower bound of so many `bits` on its entropy."""
    limit, given = allowed.entropy, problem.given
    if bits == math.inf:
        return Violation("instrument")
    if bits > limit.most_bits + 1e-12:
        return Violation("entropy", bits)
    if limit.most_states < math.inf and given.whole and not allowed.leak:
        states = max(map(fewest_states, given.joint))
        if states > limit.most_states:
            return Violation("states", states)
    if allowed.influence:
        needed = least_influence(problem, allowed.any_confounder()).lower
        if needed > allowed.most_influence.total + 1e-12:
            return Violation("influence", needed)
    return None


def broken_inequality(problem: Proofs, allowed: ModelClass) -> Violation | None:
    """Return the first place where the table breaks Pearl's instrumental inequality, if the class must obey it."""
    if allowed.assignment != Exchangeable() or allowed.leak or not problem.given.whole:
        return None
    for stratum, joint in enumerate(problem.given.joint):
        if joint.any() and (worst := instrumental_inequality(joint)).total > 1 + TOLERANCE:
            return Violation("inequality", worst.total, stratum, worst.treatment, worst.arms)
    return None


def least_entropy(problem: Proofs, allowed: ModelClass, enough: float = -math.inf) -> Bracket:
    """Bracket the least H(U) for the table as given, stopping early at a witness with `enough` bits or fewer."""
    searches: dict[float, Bracket] = problem.answers.setdefault((least_entropy, allowed), {})
    for earlier, found in searches.items():
        # It is the same search if neither would have stopped early, or both at the same witness.
        if found.upper > max(earlier, enough) or found.upper <= enough <= earlier:
            return found
    searches[enough] = _least_entropy(problem, allowed, enough)
    return searches[enough]


def _least_entropy(problem: Proofs, allowed: ModelClass, enough: float) -> Bracket:
    table, given = problem.table, problem.given
    if broken_inequality(problem, allowed):
        return Bracket(math.inf)
    if (
        allowed == ModelClass(Confounded())
        and given.whole
        and given.joint.shape[:2] == (1, 2)
        and table.shape[2] == 2
    ):
        model = two_states(given.joint[0])
        if fits(model, given, allowed):
            return Bracket(max(model.entropy - _ROUNDING, 0.0), model.entropy, model)
    wider = [least_entropy(problem, one, enough).lower for one in allowed.with_fewer_orders()]
    known = max([_information_bound(problem, allowed), *wider])
    if known == math.inf:
        return Bracket(known)
    return problem.search(
        Goal(Least.ENTROPY), given, allowed, plans.LEAST_ENTROPY, enough=enough, known=known
    )


def _information_bound(problem: Proofs, allowed: ModelClass) -> float:
    """Return I(Z; Y | X, V), less rounding, where the paper's Lemma 3.2 makes it a lower bound on H(U)."""
    if allowed.leak or not problem.given.whole:
        return 0.0
    by_arm = problem.given.joint.swapaxes(0, 1)
    return max(conditional_information(by_arm.reshape(len(by_arm), -1, by_arm.shape[3])) - _ROUNDING, 0.0)


@once
def least_influence(problem: Proofs, allowed: ModelClass) -> Bracket:
    """Bracket the least total influence for the table as given."""
    if not problem.given.linked:
        raise InputError("Influence cannot be measured in two samples, which do not show P(x, y | z).")
    if broken_inequality(problem, allowed):
        return Bracket(math.inf)
    weaker = [least_influence(problem, wider).lower for wider in allowed.relaxations()]
    known = max([_information_bound(problem, allowed), *weaker])
    if known == math.inf:
        return Bracket(known)
    return problem.search(Goal(Least.INFLUENCE), problem.given, allowed, plans.LEAST_INFLUENCE, known=known)


def confidence_limit(problem: Proofs, least: Least, allowed: ModelClass, as_given: float) -> float | None:
    """Return a lower bound that holds for every table in the test's region, given that for the table itself."""
    if problem.table.exact or as_given <= 0:
        return None if problem.table.exact else 0.0
    plan, scope = (
        (plans.INFLUENCE_LIMIT, Scope("test", True))
        if least is Least.INFLUENCE
        else (plans.CONFIDENCE_LIMIT, problem.scope("test"))
    )
    found = problem.search(Goal(least), problem.evidence(scope, allowed), allowed, plan)
    return min(max(found.lower, 0.0), as_given)


def least_result(problem: Proofs, kind: type[Need]) -> Need:
    """Return the least entropy or the least influence, under the user's assumptions about the instrument."""
    allowed = problem.allowed.any_confounder()
    if kind is CommonEntropy:
        least, found = Least.ENTROPY, least_entropy(problem, allowed)
    else:
        least, found = Least.INFLUENCE, least_influence(problem, allowed)
    return kind(
        problem.table,
        problem.assumptions.without_limits(),
        found.lower,
        found.upper,
        None if found.model is None else witness_of(problem, found.model),
        confidence_limit(problem, least, allowed, found.lower),
        problem.alpha,
        None if found.lower < math.inf else broken_inequality(problem, allowed) or Violation("instrument"),
    )


def falsification(problem: Proofs, empty: bool = False) -> Falsification:
    """Test the user's assumptions. `empty` says that another search proved that the table as given breaks them."""
    table, allowed = problem.table, problem.allowed
    found = fit(problem, allowed)
    violation = found.violation or (Violation("limit") if empty else None)
    p_value, defiers = 1.0 if violation is None else 0.0, None
    if not table.exact and found.model is None:
        p_value = problem.sampling(problem.scope("test"), allowed).p_value(
            _least_deviance(problem, allowed, allowed)
        )
        # The finite region promises its level at any sample size, which a normal limit does not keep.
        if problem.region != "finite":
            p_value, defiers = joined(p_value, partial(monotonicity, table), problem.assumptions)
    witness = None if found.model is None else witness_of(problem, found.model)
    return Falsification(
        table,
        problem.assumptions,
        p_value <= problem.alpha,
        p_value,
        problem.alpha,
        witness,
        found.least_entropy,
        violation,
        defiers,
    )


@once
def _least_deviance(problem: Proofs, allowed: ModelClass, tested: ModelClass) -> float:
    """Return a lower bound on the least deviance of a class that holds the `tested` one, in that one's region."""
    lower_bounds = [
        _least_deviance(problem, wider, tested)
        for wider in allowed.relaxations()
        if wider.no_defiers == allowed.no_defiers
    ]
    # A small region fixes more of the arms' order, though it cannot show a very small p-value.
    many_orders = allowed.no_defiers.any_order and len(problem.table.instrument) > 3
    for level in [min(problem.alpha, SMALLEST_P), *[problem.alpha / 2] * many_orders]:
        region = problem.sampling(problem.scope("test"), tested).evidence("test", level)
        assert region is not None
        gap = problem.budget.effort(plans.TEST).gap / region.radius
        found = problem.search(Goal(Least.DEVIANCE), region, allowed, plans.TEST, gap=gap, first_gap=gap / 4)
        lower_bounds.append(min(found.lower, 1 + 1e-6) * region.radius)
    return max(lower_bounds)


def witness_of(problem: Proofs, model: Mixture) -> Witness:
    """Return a model in the form that users see."""
    allowed, stratified = problem.allowed, len(model.weight) > 1

    def shown(array: Floats) -> Floats:
        return array.swapaxes(0, 1) if stratified else array[0]

    parts = model.influence(problem.given, allowed.assignment)
    return Witness(
        weights=model.weights,
        treatment=shown(normalised(model.uptake, 3)),
        outcome=shown(model.response),
        entropy=model.entropy,
        instrument=shown(normalised(model.uptake.sum(axis=3), 2))
        if allowed.assignment == Confounded()
        else None,
        strata=normalised(model.weight.T, 1) if stratified else None,
        touched=shown(model.touched) if allowed.leak else None,
        touched_outcome=shown(model.leaked) if allowed.leak else None,
        influence=Influence(*parts, sum(parts)),
    )
