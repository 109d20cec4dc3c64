"""From a file or a data frame to a Study."""

from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from ivbits.core.numbers import rate_range
from ivbits.core.progress import showing
from ivbits.core.seeds import Seed, generator, whole_number
from ivbits.core.variable import Level
from ivbits.data.labels.bins import Bins
from ivbits.data.labels.spelling import Mark
from ivbits.data.request import Missing, Names, Reading
from ivbits.data.rows.people import People
from ivbits.data.rows.roles import Roles
from ivbits.errors import InputError, Parameter
from ivbits.studies.linear.moment import check_lottery
from ivbits.studies.nuisance.folds import Folds
from ivbits.studies.nuisance.learners.choice import Learners
from ivbits.studies.nuisance.learners.estimator import by_kind
from ivbits.studies.study import Study

# The split is repeated while the repeats hold at most this many rows. The more rows, the less one split matters.
_ROWS_IN_ALL_REPEATS = 48_000
_MOST_REPEATS = 15


@showing("Reading")
def adjust(
    data: object,
    *,
    instrument: Names | None = None,
    treatment: Names | None = None,
    outcome: Names | None = None,
    covariates: Names = (),
    fixed_effects: Names = (),
    formula: str | None = None,
    linear: bool = False,
    randomized: bool = False,
    amounts: Names = (),
    categories: Names = (),
    blanks: Literal["drop", "keep"] | None = None,
    subgroups: Names = (),
    placebos: Names = (),
    count: str | None = None,
    weight: str | None = None,
    cluster: Names | None = None,
    bins: Mapping[str, Bins] | None = None,
    missing: Missing = (),
    levels: Mapping[str, Iterable[Level]] | None = None,
    decimal: Mark | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    outcome_rate: float | None = None,
    event: Level | None = None,
    time: str | None = None,
    horizon: float | None = None,
    learner: Any = None,
    check_learner: bool = True,
    folds: int = 5,
    repeats: int | None = None,
    rng: Seed = 0,
) -> Study:
    """Read people's rows, to analyse them given covariates of any kind.

    Use it in place of a table's strata when covariates are continuous or many, or when the instrument, the treatment
    or the outcome is continuous. The analyses take the study where they take a table.

    Args:
        data: The path of a text, Parquet, Excel, Stata, SPSS, SAS or R file; "-" for standard input; or a pandas,
            Polars, PyArrow, DuckDB, Dask or PySpark frame. Each row is a person, unless `count` is given.
        instrument: A column or a list of them. Up to four are also merged into arms, which the bounds need. More,
            such as genetic variants, serve the complier effect alone.
        treatment: A column, or a list whose levels are merged.
        outcome: A column, or a list whose levels are merged. One that is binned keeps its numbers, for its mean.
        covariates: Columns of numbers, words or dates. There may be none.
        fixed_effects: Further covariates, whose every value is a level of its own, such as a county's code.
        formula: In place of those five, a linear model in fixest's syntax, such as
            "y ~ v + I(v**2) | state + year | x ~ z". It is evaluated as code, so take none from a stranger.
        linear: Enter the covariates as they are, with no learner. Use it where they determine the instrument, as in
            a regression discontinuity or a difference in differences.
        randomized: The instrument was drawn by lottery, within any fixed effects. Its propensity score is then the
            arms' shares, it is exchangeable unless you say otherwise, and a poor learner costs only width.
        amounts: Instruments or covariates whose whole numbers measure something, as miles do.
        categories: Those whose numbers only name something, as judges' numbers do.
        blanks: "drop" leaves out and counts the rows that lack a covariate. "keep" makes a blank a level of its own,
            which leaves those rows unadjusted. The default is "drop", and "keep" if `randomized` with no formula.
        subgroups: Columns with up to 50 levels or bins, within which effects are given too. They are adjusted for.
        placebos: Outcomes that the treatment cannot have changed, for `balance`.
        count: A column with the number of people that each row stands for.
        weight: A column of survey weights. It may be a covariate too.
        cluster: A column that names groups whose members were not sampled independently, or a list of two.
        bins: For each column to bin: its cut points, `Cuts`, `Quantiles`, or a text such as "400,700" or "q4".
        missing: Codes that mean missing besides NA, "." and an empty cell, for all columns or by column.
        levels: For any column, all its levels in order, the control or the non-event first. Or only those
            numbers in it, such as 99, that look like missing codes but are real.
        decimal: The decimal mark, needed only where a number such as 1,234 is ambiguous.
        sheet: A workbook's sheet, or a data set in an .xpt or .rda file. By default, found by its columns.
        encoding: A file's encoding, if it is not UTF-8, UTF-16 or Windows-1252.
        outcome_rate: For a case-control sample, the share of cases in the population. The rows are weighted to it.
        event: The outcome's level that marks the cases, where `outcome_rate` is given.
        time: A column of times from the start, when the treatment is fixed, to an event or to censoring. The outcome
            then says which event came, if any. Its levels beyond the first event are competing events.
        horizon: With `time`, the outcome becomes whether the event came by then. Those who are seen that long, or to
            their event, are weighted for the censored with the same instrument, treatment and covariates.
        learner: A scikit-learn classifier or regressor, or a pair with one of each, for the nuisance models. It gets
            the scaled covariates and dummies. For the complier effect it joins the default learners, and a
            classifier predicts only what has two values. Bounds use the default wherever it clearly loses on
            held-out rows, and say so.
        check_learner: False uses `learner` however badly it fits, to reproduce another tool. A poor one then gives
            narrow, wrong answers, so the bounds refuse it.
        folds: Each row is predicted by a model that learnt from the other folds. An unchecked learner may have 1.
        repeats: How often to split the rows anew. More make the answer depend less on `rng`. By default 15 for a
            small study, down to 1 above 24,000 rows. The complier effect uses at most 4.
        rng: A seed or a generator, for the splits and the learners. It fills each `random_state` that is None in
            `learner`, in its splitter and in its grid.

    Returns:
        A `Study`. Nothing is fitted until an analysis needs it, and each model is then kept.

    Raises:
        InputError: If the data or an option cannot be used. The message names the cause. An analysis raises it too
            if `learner` fails, predicts what is not finite, or takes no `sample_weight` in a study with weights.

    See Also:
        tabulate: Counts a few discrete columns into a table, which needs no model.
        complier_effect: The effect on compliers (LATE, CACE) in a study.
        bounds: The identified set of the average treatment effect (ATE) in a study.

    Notes:
        The nuisance models are cross-fitted, in folds that keep clusters whole and do not depend on the order of the
        rows. Each answer is the mean of a score over rows that its models never saw, averaged over the splits, so
        its interval rests on a large sample.

        The default learner needs no tuning. It is a penalised linear or logistic model that gains splines and
        interactions where its residuals call for them. What two models both miss is bias, and an allowance for it
        widens the interval. That allowance is calibrated and not proven.

        Where the levels of a fixed effect average under 100 people, the propensity score is fitted within them, on
        all rows. A level with only one arm of the instrument then identifies nothing.

        The models learn from a random sample of about 200,000 rows. Any others wait in a temporary file and are only
        scored, so a larger study cannot be pickled. Its results can. A linear study leaves a large file, or a
        lazy frame, where it lies, and reads it again when an analysis needs it.

    Examples:
        >>> import numpy as np, pandas as pd
        >>> age, luck = np.random.default_rng(0).normal(size=(2, 500))
        >>> rows = pd.DataFrame({"age": age, "offer": age > luck, "took": age > luck + 1, "wage": age + luck})
        >>> adjust(rows, instrument="offer", treatment="took", outcome="wage", covariates="age")
        <Study of 500 rows: offer, took, wage, given age>
    """
    random, rates = generator(rng), None if outcome_rate is None else rate_range("outcome_rate", outcome_rate)
    if rates and rates[0] < rates[1]:
        raise InputError(
            "A study takes one ",
            Parameter("outcome_rate"),
            ". For a range, use a table, with strata for any covariates.",
        )
    if rates and time is not None:
        raise InputError(Parameter("outcome_rate"), " cannot be used with ", Parameter("time"), ".")
    for name, flag in (("linear", linear), ("randomized", randomized)):
        if flag not in (True, False):
            raise InputError(Parameter(name), f" is True or False, not {flag!r}.")
    if blanks not in (None, "drop", "keep"):
        raise InputError(Parameter("blanks"), f" is 'drop' or 'keep', not {blanks!r}.")
    linear = bool(linear) or formula is not None
    learners = _learners(learner, check_learner, linear, int(random.integers(2**31)))
    folds = whole_number("folds", folds, 2 if learners.checked else 1)
    repeats = None if repeats is None else whole_number("repeats", repeats)
    given = {"instrument": instrument, "treatment": treatment, "outcome": outcome, "covariates": covariates}
    given |= {"fixed_effects": fixed_effects, "amounts": amounts, "categories": categories}
    roles = Roles.of(formula, **given, subgroups=subgroups, placebos=placebos, cluster=cluster)
    reading = Reading(
        count=count,
        weight=weight,
        bins=bins,
        missing=missing,
        levels=levels,
        decimal=decimal,
        sheet=sheet,
        encoding=encoding,
        event=event,
        time=time,
        horizon=horizon,
    )
    drops = blanks == "drop" or (blanks is None and (not randomized or formula is not None))
    # The sample and the folds may be drawn much later, whatever the user's generator has done by then.
    random = deepcopy(random) if random is rng else random
    people = roles.read(data, reading, random, drops=drops, linear=linear, outcome_rate=rates and rates[0])
    people = replace(
        people,
        description=replace(
            people.description,
            linear=linear,
            formula=formula,
            randomized=bool(randomized),
            checked=learners.checked,
        ),
    )
    if repeats is None:
        needed = max(_ROWS_IN_ALL_REPEATS // people.description.n, 1)
        repeats = min(needed, _MOST_REPEATS) if folds > 1 else 1

    def split(people: People, rng: Seed) -> Study:
        return Study(people, partial(Folds, people, folds, repeats, generator(rng)), learners)

    study = split(people, random)
    if people.pseudo and (follow_up := people.description.follow_up):
        described = replace(people.description, cells=follow_up.people[None, ..., None])
        study.pseudo = split(replace(people, store=people.pseudo, description=described), learners.seed)
    if randomized:
        check_lottery(study.pseudo or study)
    if people.with_lost is not None:
        study.keep_lost(split(replace(people, store=people.with_lost), learners.seed))
    return study


def _learners(learner: Any, checked: bool, linear: bool, seed: int) -> Learners:
    given = by_kind(learner)
    if checked not in (True, False) or not (checked or given):
        raise InputError(
            Parameter("check_learner"),
            " is True, or False with a ",
            Parameter("learner"),
            " to leave unchecked.",
        )
    if linear and given:
        raise InputError("A linear study, as that of a formula is, takes no ", Parameter("learner"), ".")
    return Learners(seed, checked=checked, **given)
