"""A study's moment: the linear core's, with what the learners add, or a refusal that names the cause."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from ivbits.complier.estimator import Design, Moment, NoVariation, moment_of
from ivbits.complier.projection import Columns
from ivbits.core.arrays import Floats, Indices
from ivbits.data.counting.tally import MOST_FRACTIONAL_LEVELS
from ivbits.errors import InputError, Parameter
from ivbits.studies.linear import instruments, learners
from ivbits.studies.linear.controls import Learnt, Schooling, dealt, kept_whole, learn
from ivbits.studies.linear.design import gathered, study_design, traits
from ivbits.studies.nuisance.crossfit import CrossFit
from ivbits.studies.nuisance.learners.features import Features
from ivbits.studies.nuisance.learners.models import Estimator

# Of more instruments than this, as of variants, none is taken to be a rule.
_MOST_RULES, _MOST_ROWS_FOR_A_RULE = 8, 5000
_MOST_NAMED, _MOST_SITES = 12, 100


def linear_design(study: CrossFit, responses: Floats) -> Design:
    """Return the study's linear model, once its instrument is known to vary, and to be what it is taken for."""
    described, design = study.description, study_design(study, responses)
    try:
        _ = design.stage
    except NoVariation:
        raise _collinear(study, responses) from None
    first = described.instruments[0]
    stated = first.ordered or first.codes is not None or first.name in described.categories
    if len(described.instruments) > 1 or stated or not (first.numbers and design.instruments.factors):
        return design
    follows = len(first) > MOST_FRACTIONAL_LEVELS and instruments.is_amount(design, first.numbers)
    if follows or instruments.is_set_by_cluster(design):
        sign = f"{described.treatment.name!r} follows them" if follows else "each cluster has one of them"
        raise InputError(
            f"The {len(first):,} whole numbers in {first.name!r} may be an amount, such as a distance, since {sign}. "
            "If they measure something, add ",
            Parameter("amounts", [first.name]),
            ". If they are only names, as those of judges are, add ",
            Parameter("categories", [first.name]),
            ".",
        )
    return design


def with_judges(study: CrossFit, design: Design) -> tuple[Design, str | None]:
    """Put the judges, and their column's name, in place of a leniency that was computed from them.

    Taking the controls out of a leave-out mean puts the row's own treatment back in. If the judges are not among the
    clusters, that can only be allowed for.
    """
    name = study.description.treatment.name
    treatment = gathered(study, lambda rows: rows.numbers[name] if name in rows.numbers else 1.0 * rows.x)
    if (found := instruments.judges_of(design, treatment)) is not None:
        judges = Columns((found[1],), design.responses[:, :0])
        return replace(design, instruments=judges), list(study.description.clusters)[found[0]]
    leak = instruments.leak(design, treatment)
    return design if leak is None else replace(design, leak=leak), None


def check_lottery(study: CrossFit) -> None:
    """Refuse a study that is said to be randomized, if its instrument clearly depends on a covariate."""
    described = study.description
    others = [name for name in described.covariates if name not in described.fixed_effects]
    if not (others and described.instruments):
        return
    with suppress(NoVariation):
        design = study_design(study, None, others)
        if name := instruments.unbalanced(design, list(traits(study, others, _MOST_SITES))):
            raise InputError(
                f"{described.instrument.name!r} clearly depends on {name}, so it is no lottery within the fixed "
                "effects alone. If it was drawn within that covariate's levels, name it in ",
                Parameter("fixed_effects"),
                ". If not, leave out ",
                Parameter("randomized"),
                ".",
            )


def fitted(
    study: CrossFit, design: Design, rows: Indices | None = None, without: Collection[str] = ()
) -> tuple[Learnt, Moment]:
    """Return what is learnt of a design, which has all the study's rows or these, and its moment."""
    school = _schooling(study, without)
    school = school if rows is None or school is None else school.part(rows)
    if school is not None and school.allows:
        _refuse_rules(study, design, school)
    try:
        moment = moment_of(design)
        learnt = Learnt(design) if school is None else learn(design, moment, school)
        return learnt, learnt.allowing(moment if learnt.design is design else moment_of(learnt.design))
    except NoVariation:
        raise _needs_a_form(study.description.instrument.name, study.description.covariates) from None


def _schooling(study: CrossFit, without: Collection[str]) -> Schooling | None:
    """Return None if there is nothing to learn, as from a lone covariate with levels."""
    described, given = study.description, study.learners
    features = study.features(study.sample).without(without)
    curved = any(column.curves for column in features.columns)
    if described.linear or not (curved or len({column.covariate for column in features.columns}) > 1):
        return None
    chosen = dict(learners.DEFAULT) if given.checked else {}
    for estimator in (
        Estimator(one, study.seed) for one in (given.regressor, given.classifier) if one is not None
    ):
        chosen[estimator.name] = partial(learners.users, estimator)
    if study.multiple > 1:
        parts = [study.features(rows).without(without) for rows in study.batches()]
        features = Features.joined(parts)
    allows = given.checked and not described.randomized
    return Schooling(features, chosen, len(study.sample), study.parts, study.repeats, study.seed, allows)


def _refuse_rules(study: CrossFit, design: Design, school: Schooling) -> None:
    given, controls = design.instruments, design.stage.controls
    columns = [*(one.astype(float) for one in given.factors), *given.values.T]
    names = [one.name for one in study.description.instruments]
    fold = dealt(kept_whole(controls), school.taught, school.folds, np.random.default_rng(0))
    rows = np.random.default_rng(0).permutation(len(fold))[:_MOST_ROWS_FOR_A_RULE]
    # A tree would remember rows that repeat, as those of a count do.
    repeated = np.column_stack([school.features.places[rows], design.responses[rows]])
    rows = rows[np.unique(repeated, axis=0, return_index=True)[1]]
    for column in columns if len(columns) <= _MOST_RULES else ():
        left = controls.residuals(column[:, None])[:, 0]
        if found := instruments.determining(school.features, column, left, fold, rows):
            raise _needs_a_form(names[0] if len(names) == 1 else "one of the instruments", found)


def _needs_a_form(instrument: str, covariates: Collection[str]) -> InputError:
    return InputError(
        f"The instrument ({instrument}) is determined by {_listed(covariates)}, so people with like covariates never "
        "differ in it. Only a stated form identifies the effect then, as in a regression discontinuity or a difference "
        "in differences. Enter the covariates as they are with ",
        Parameter("linear", True),
        ", or state the form with ",
        Parameter("formula"),
        ". If whole groups, such as counties, share the instrument, name them in ",
        Parameter("cluster"),
        ".",
    )


def _collinear(study: CrossFit, responses: Floats) -> InputError:
    """Name covariates that determine the instrument, none of which could be spared."""
    described, spared = study.description, list[str]()
    for name in described.covariates:
        try:
            _ = study_design(study, responses, [*spared, name]).stage
        except NoVariation:
            spared.append(name)
    needed = [name for name in described.covariates if name not in spared]
    return InputError(
        f"This needs an instrument, but {described.instrument.name!r} does not vary"
        + f" among people with the same {_listed(needed)}. Leave out what determines it" * bool(needed)
        + "."
    )


def _listed(names: Collection[str]) -> str:
    return ", ".join(list(names)[:_MOST_NAMED]) + f" and {len(names) - _MOST_NAMED} more" * (
        len(names) > _MOST_NAMED
    )
