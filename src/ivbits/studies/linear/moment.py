"""A study as a linear model: the core's moment with what the learners add, or a refusal that names the cause."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import NoReturn
from weakref import WeakKeyDictionary

import numpy as np

from ivbits.complier.coding import Coding
from ivbits.complier.estimator import Design, NoVariation, moment_of
from ivbits.complier.first_stage import FEW_LEVELS
from ivbits.complier.model import MOST_LEVELS_SHOWN, Column, Fitted, Model, is_shared, level_columns
from ivbits.complier.projection import Columns
from ivbits.core.arrays import Floats, Indices, Pair, columns_of
from ivbits.core.follow_up import UNSEEN, pseudo_name
from ivbits.core.parallel import one_thread
from ivbits.core.sizes import FEWEST_SHOWN
from ivbits.data.counting.tally import MOST_FRACTIONAL_LEVELS
from ivbits.data.rows.store import Held, Rows, joined
from ivbits.errors import InputError, Parameter
from ivbits.results.complier import ComplierEffect, Units
from ivbits.studies.linear import instruments, learners
from ivbits.studies.linear.controls import Schooling, dealt, kept_whole, learn
from ivbits.studies.linear.design import (
    holds_amounts,
    instruments_of,
    responses_of,
    study_design,
    treatment_of,
)
from ivbits.studies.linear.summed import summed_effect
from ivbits.studies.nuisance.crossfit import CrossFit
from ivbits.studies.nuisance.learners.features import Features

# Of more instruments than this, as of variants, none is taken to be a rule.
_MOST_RULES, _MOST_ROWS_FOR_A_RULE = 8, 5000
_MOST_NAMED, _MOST_SITES, _MOST_KEPT = 12, 100, 1_000_000
_KEPT: WeakKeyDictionary[CrossFit, tuple[dict[Units, Design], dict[Design, Fitted]]] = WeakKeyDictionary()


class StudyModel(Model):
    """A study's `Model`. With censoring, its rows are those of the study of `pseudo`-observations.

    Args:
        in_order: Put the sample first, as the learners need it, even if there are none.
    """

    def __init__(self, study: CrossFit, pseudo: CrossFit | None = None, *, in_order: bool = False) -> None:
        self._study, self._pseudo, stated = pseudo or study, pseudo is not None, study.people.description
        self._store = self._study.people.store
        # The many levels of an instrument are probed at random, which must not depend on the order of a file.
        self._as_given = not in_order and all(len(one) <= FEW_LEVELS for one in stated.instruments)
        self.described = study.unfitted if stated.linear else study.description
        # Learners are dear, so a study keeps what they found, unless that would hold the rows of a large one.
        kept = not stated.linear and self._store.people <= _MOST_KEPT
        self._designs, self._fits = _KEPT.setdefault(study, ({}, {})) if kept else ({}, {})

    @cached_property
    def _rows(self) -> Rows:
        if (given := self._store.given) is None or not self._as_given:
            return self._study.all_rows()
        return given.whole if isinstance(given, Held) else joined(given)

    @cached_property
    def _people(self) -> Floats:
        return self._rows.count.astype(float)

    def linear(self, responses: Floats | None = None, without: Collection[str] = ()) -> Design:
        return study_design(self._study.people, self._rows, responses, without)

    def instruments(self) -> tuple[str, ...]:
        return instruments_of(self.described, self._rows)[2]

    def summed(self, coding: Coding, share: Pair | None, alpha: float) -> ComplierEffect | None:
        return summed_effect(self._study.people, self.described, coding, share, alpha)

    def design(self, coding: Coding | None = None) -> Design:
        """With a coding, the instrument must vary, and be what it is taken for."""
        if coding is None:
            return self.linear()
        if coding.units not in self._designs:
            self._designs[coding.units] = self._checked(coding)
        return self._designs[coding.units]

    def _checked(self, coding: Coding) -> Design:
        described, rows = self.described, self._rows
        responses = responses_of(coding, rows)
        if self._pseudo:
            responses[0] = np.sum([rows.numbers[pseudo_name(at)] for at in coding.units.events], axis=0)
        design, first = self.linear(columns_of(responses)), described.instruments[0]
        if self._pseudo:
            design = replace(design, unseen=np.outer(rows.numbers[UNSEEN], [1, 0]))
        if not _varies(design):
            raise _collinear(self)
        stated = first.ordered or first.codes is not None or first.name in described.categories
        if len(described.instruments) > 1 or stated or not (first.numbers and design.instruments.factors):
            return design
        follows = len(first) > MOST_FRACTIONAL_LEVELS and instruments.is_amount(design, first.numbers)
        if follows or instruments.is_set_by_cluster(design):
            sign = f"{described.treatment.name!r} follows them" if follows else "each cluster has one of them"
            raise InputError(
                f"The {len(first):,} whole numbers in {first.name!r} may be an amount, such as a distance, since "
                f"{sign}. If they measure something, add ",
                Parameter("amounts", [first.name]),
                ". If they are only names, as those of judges are, add ",
                Parameter("categories", [first.name]),
                ".",
            )
        return design

    def fit(self, design: Design, rows: Indices | None = None) -> Fitted:
        """Put the judges in place of a leniency that was computed from them, and let the learners add controls.

        Taking the controls out of a leave-out mean puts the row's own treatment back in. If the judges are not among
        the clusters, that can only be allowed for.
        """
        if rows is None and design in self._designs.values():
            if design not in self._fits:
                self._fits[design] = self._fit(design, None)
            return self._fits[design]
        return self._fit(design, rows)

    def _fit(self, design: Design, rows: Indices | None) -> Fitted:
        treatment, judges = treatment_of(self.described, self._rows), None
        if (found := instruments.judges_of(design, treatment)) is not None:
            design = replace(design, instruments=Columns.of(treatment, found[1]))
            judges = list(self.described.clusters)[found[0]]
        elif (leak := instruments.leak(design, treatment)) is not None:
            design = replace(design, leak=leak)
        if not _varies(design := design.part(rows)):
            raise NoVariation
        return replace(_fitted(self._study, design, rows), judges=judges)

    def without(self, design: Design, like: tuple[str, ...]) -> tuple[tuple[str, ...], Design]:
        group = self._study.covariate_group(like)
        fewer = replace(self.linear(design.responses, group), instruments=design.instruments)
        return group, _fitted(self._study, fewer, without=group).design

    def covariates(self, names: Collection[str] = (), most: int = MOST_LEVELS_SHOWN) -> Iterator[Column]:
        for name in names or self.described.covariates:
            amount = name in self._study.numeric and name not in self.described.fixed_effects
            if amount or 1 < len(self._study.variables[name]) <= most:
                yield from self._columns(name, amount)

    def placebos(self) -> Iterator[Column]:
        """One in which too few people differ is taken as missing, so that it is named but not tested."""
        for name in self.described.placebos:
            variable = self._study.variables[name]
            if not (amount := holds_amounts(self._rows, variable)) and len(variable) > MOST_LEVELS_SHOWN:
                raise InputError(
                    "Each of the ",
                    Parameter("placebos"),
                    f" is a number or has a few levels, but {name!r} has {len(variable):,}.",
                )
            yield from [*self._columns(name, amount)] or [(name, np.nan * self._people)]

    def _columns(self, name: str, amount: bool) -> Iterator[Column]:
        if not amount:
            yield from level_columns(self._study.variables[name], self._rows.levels[name], self._people)
        elif is_shared(values := self._rows.numbers[name], self._people):
            yield name, values

    def subgroups(self) -> Iterator[tuple[str, Indices]]:
        for variable in self.described.subgroups:
            level = self._rows.levels[variable.name]
            for at in np.flatnonzero(np.bincount(level + 1, self._people)[1:] >= FEWEST_SHOWN).tolist():
                yield variable.phrase(at), np.flatnonzero(level == at)

    def strength(self, alpha: float) -> NoReturn:
        raise InputError(
            "For a study, complier_effect gives the first stage and its F, and balance the rest."
        )


def check_lottery(study: CrossFit) -> None:
    """Refuse a study that is said to be randomized, if its instrument clearly depends on a covariate."""
    described = (model := StudyModel(study)).described
    others = [name for name in described.covariates if name not in described.fixed_effects]
    if not (others and described.instruments and _varies(design := model.linear(None, others))):
        return
    if name := instruments.unbalanced(design, model.covariates(others, _MOST_SITES)):
        raise InputError(
            f"{described.instrument.name!r} clearly depends on {name}, so it is no lottery within the fixed "
            "effects alone. If it was drawn within that covariate's levels, name it in ",
            Parameter("fixed_effects"),
            ". If not, leave out ",
            Parameter("randomized"),
            ".",
        )


def _varies(design: Design) -> bool:
    try:
        return bool(design.stage.rank)
    except NoVariation:
        return False


def _fitted(
    study: CrossFit, design: Design, rows: Indices | None = None, without: Collection[str] = ()
) -> Fitted:
    """Fit a design that has all the study's rows, or these."""
    try:
        if (school := _schooling(study, without)) is None:
            return Fitted(design, moment_of(design))
        school = school if rows is None else school.part(rows)
        if school.allows:
            refuse_rules(study, design, school)
        with one_thread():
            learnt = learn(design, moment := moment_of(design), school)
        moment = learnt.allowing(moment if learnt.design is design else moment_of(learnt.design))
    except NoVariation:
        raise _needs_a_form(study.description.instrument.name, study.description.covariates) from None
    return Fitted(learnt.design, moment, learnt.names, allowing=learnt.allowing)


def _schooling(study: CrossFit, without: Collection[str]) -> Schooling | None:
    """Return None if there is nothing to learn, as from a lone covariate with levels."""
    if (described := study.people.description).linear:
        return None
    given = study.learners
    features = study.features(study.sample).without(without)
    curved = any(column.curves for column in features.columns)
    if not (curved or len({column.covariate for column in features.columns}) > 1):
        return None
    chosen = dict(learners.DEFAULT) if given.checked else {}
    for estimator in given.estimators:
        chosen[estimator.name] = partial(learners.users, estimator)
    if study.multiple > 1:
        parts = [study.features(rows).without(without) for rows in study.batches()]
        features = Features.joined(parts)
    allows = given.checked and not described.randomized
    return Schooling(features, chosen, len(study.sample), study.parts, study.repeats, study.seed, allows)


def refuse_rules(study: CrossFit, design: Design, school: Schooling) -> None:
    given, controls = design.instruments, design.stage.controls
    columns = [*(one.astype(float) for one in given.factors), *given.values.T]
    names = [one.name for one in study.description.instruments]
    fold = dealt(kept_whole(controls), school.taught, school.folds, np.random.default_rng(0))
    rows = np.random.default_rng(0).permutation(school.taught)[:_MOST_ROWS_FOR_A_RULE]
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


def _collinear(model: StudyModel) -> InputError:
    """Name covariates that determine the instrument, none of which could be spared."""
    described, spared = model.described, list[str]()
    for name in described.covariates:
        if not _varies(model.linear(None, [*spared, name])):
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
