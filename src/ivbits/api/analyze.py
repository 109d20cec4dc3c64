"""Every question about one table, answered together."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from inspect import signature
from typing import TYPE_CHECKING, Any, Unpack

from ivbits.api.analysis import Analysis
from ivbits.api.balance import balance
from ivbits.api.bounds import bounds_of, contrast_of
from ivbits.api.complier_effect import complier_effect
from ivbits.api.potential_outcomes import potential_outcomes_of
from ivbits.api.problem import Problem, model_of, pose
from ivbits.api.sensitivity import breakdowns_of
from ivbits.api.strength import strength
from ivbits.complier.coding import Coding
from ivbits.complier.ratio import ratio_of
from ivbits.core.arrays import Pair
from ivbits.core.assumptions import Assumed
from ivbits.core.estimand import Asked, Estimand, EstimandName
from ivbits.core.public import Region
from ivbits.core.record import plain
from ivbits.core.table import Table
from ivbits.core.variable import Level
from ivbits.errors import InputError
from ivbits.results.ratio import RATIOS

if TYPE_CHECKING:
    from ivbits.studies.study import Study

_CONTRAST = ("treated", "control", "event")
_OF_COMPLIERS = {*_CONTRAST, "alpha", "budget", "like", "times", "invalid"}
_OF_BOUNDS = {*Asked.__annotations__, "threshold", "distribution", "confounding", "influence"}


def analyze(
    table: "Table | Study",
    confounding: float | None = None,
    *,
    estimand: EstimandName = "risk_difference",
    treated: Level | None = None,
    control: Level | None = None,
    event: Level | Sequence[Level] | None = None,
    outcome_range: Pair | None = None,
    invalid: int | None = None,
    threshold: float | None = None,
    yardsticks: Mapping[str, float] | None = None,
    distribution: bool = False,
    alpha: float = 0.05,
    region: Region = "profile",
    budget: float = 1.0,
    progress: bool | None = None,
    **assumed: Unpack[Assumed],
) -> Analysis:
    """Estimate the complier effect (LATE), bound the effect for everyone (ATE), and say what would overturn each.

    It also tests the assumptions and any placebos, and under `like` it extrapolates from the compliers. A study whose
    treatment or outcome has no plain contrast, such as a continuous one, gets the parts that need none.

    Args:
        table: The data: a table from `tabulate`, `example` or a constructor of `Table`, or a study from `adjust`.
        confounding: The most entropy, in bits, of the hidden confounder. None sets no limit.
        estimand: "risk_difference" or "mean_difference" for the average treatment effect (ATE); "risk_ratio" or
            "odds_ratio"; "effect_on_treated" or "mean_effect_on_treated" (ATT); or "risk" or "mean" under the treated
            level.
        treated: The treatment level whose effect is wanted. Needed unless there are two, and one is plainly the
            control.
        control: The level that it is compared with. Needed likewise.
        event: An outcome level, or a list of them. Needed likewise; of bins, the default is the upper half.
        outcome_range: The least and the greatest possible outcome. A mean needs it in a table of bins, and in a study
            with no limit on influence.
        invalid: For the complier effect, the most instruments, of several, that may have a direct effect.
        threshold: The value that the effect must stay clear of. By default no effect.
        yardsticks: Named entropies to show beside the limits, as `ivbits.yardsticks` returns them.
        distribution: Also bound the outcome's distribution function and quartiles, under the treated and the control
            level.
        alpha: The error rate of tests and confidence intervals.
        region: Their method, for a table: "profile", "chi2", or "finite", which holds at every sample size.
        budget: A multiple of the default work. More can narrow the answer; less is still sound.
        progress: Show a bar after two seconds. By default only in a terminal or a notebook.
        **assumed: Further assumptions, each described in `Assumptions`. Limits on the confounder: `influence`,
            `prevalence`, `marginal` and `states`, and for a study `like` and `times`. The instrument: `exchangeable`,
            `leakage` (against the exclusion restriction) and `no_defiers` (monotonicity). The outcome: `response` and
            `attrition`.

    Returns:
        Every answer, from one set of proofs. Print it, or write a report with `to_html`.

    Raises:
        InputError: If an argument cannot be used, or the levels to compare must be named.

    See Also:
        `complier_effect`, `bounds`, `falsify`, `sensitivity` and `balance`, which each give one part.

    Examples:
        >>> import ivbits
        >>> analysis = ivbits.analyze(ivbits.example("lipid"))
        >>> analysis.falsification.falsified, analysis.bounds.interval[0] > 0
        (False, True)
    """
    asked = Asked(
        estimand=estimand, treated=treated, control=control, event=event, outcome_range=outcome_range
    )
    given = {
        "confounding": confounding,
        "alpha": alpha,
        "region": region,
        "budget": budget,
        **asked,
        "invalid": invalid,
        "threshold": threshold,
        "yardsticks": yardsticks,
        "distribution": distribution,
    }
    defaults = signature(analyze).parameters
    options = {
        name: value for name, value in given.items() if plain(value) != defaults[name].default
    } | assumed
    with pose(table, confounding, assumed, alpha, region, budget, progress, outcome_range) as problem:
        found, arms = Analysis(options=options, _data=table), len(problem.table.instrument)
        if _has_bounds(problem, options):
            found = _with_bounds(found, problem, problem.estimand(**asked))
            with suppress(InputError):  # It is for a table with one rate.
                found = replace(found, strength=strength(table, alpha=alpha))
        elif arms and problem.assumptions.no_defiers:
            found = replace(found, falsification=problem.falsification())
        elif arms and len(problem.table.treatment):
            found = replace(found, falsification=problem.unlimited().falsification())
        return found if arms == 1 and invalid is None else _with_compliers(found, problem, table, alpha)


def _has_bounds(problem: Problem, options: Mapping[str, Any]) -> bool:
    """Say whether bounds apply, or were asked for, so that the reason why they do not must be given."""
    described, asked = problem.table, set(options)
    if options.get("estimand") in RATIOS:
        asked.remove("estimand")
    if not len(described.instrument):  # It has too many arms.
        return not asked <= _OF_COMPLIERS
    if not len(described.treatment):
        asked -= {"event"}
    plain = all(one.cuts is not None or len(one) == 2 for one in (described.treatment, described.outcome))
    return plain or problem.needs_contrast or len(described.instrument) == 1 or bool(asked & _OF_BOUNDS)


def _with_bounds(found: Analysis, problem: Problem, estimand: Estimand) -> Analysis:
    options, assumptions = found.options, problem.assumptions
    tipping = breakdowns_of(problem, estimand, options.get("threshold"), options.get("yardsticks"))
    bounds, worst = bounds_of(problem, estimand), assumptions.attrition != 1 and problem.worst_case(estimand)
    places = (estimand.control, estimand.treated) if estimand.compares else (estimand.treated,)
    compared = [estimand.treatment.levels[at] for at in places]
    return replace(
        found,
        falsification=bounds.falsification,
        bounds=bounds,
        sensitivity=tipping,
        potential_outcomes=potential_outcomes_of(problem, compared) if "distribution" in options else None,
        unlimited=bounds_of(problem.unlimited(), estimand) if assumptions.limited else None,
        worst_case=bounds_of(worst, estimand) if worst else None,
    )


def _with_compliers(found: Analysis, problem: Problem, data: "Table | Study", alpha: float) -> Analysis:
    """Add the complier effect, its extrapolation, and the checks of balance."""
    assumed, options, invalid = problem.assumptions, found.options, found.options.get("invalid")
    contrast = (
        contrast_of(found.bounds.estimand)
        if found.bounds
        else {name: options.get(name) for name in _CONTRAST}
    )
    if assumed.like and invalid:
        found = replace(
            found,
            no_extrapolation="The extrapolation trusts every instrument, so it allows none to be invalid.",
        )
    elif assumed.like:
        from ivbits.api.extrapolate import extrapolate

        try:
            carried = extrapolate(data, like=assumed.like, times=assumed.times, alpha=alpha, **contrast)  # type: ignore[arg-type]
            found = replace(found, extrapolation=carried)
        except InputError as error:
            found = replace(found, no_extrapolation=str(error))
    limit = (
        {"like": options["like"], "times": assumed.times} if assumed.like and not assumed.exchangeable else {}
    )
    # The covariates may leave the instrument no variation, as the complier effect then says.
    with suppress(InputError):
        checked = balance(data, alpha=alpha)
        found = replace(found, balance=checked if checked.covariates or checked.placebos else None)
    try:
        effect = complier_effect(data, alpha=alpha, invalid=invalid, **contrast, **limit)
    except InputError as error:
        if found.bounds is None or invalid is not None:
            raise
        return replace(found, no_complier=str(error))
    if (name := options.get("estimand")) in RATIOS and effect.table.outcome_sample is None:
        coding = Coding.of(effect.table, **contrast)
        found = replace(found, complier_ratio=ratio_of(model_of(data), coding, effect, name))
    return replace(found, complier=effect)
