"""A table's cells, as the rows of a linear model."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import NoReturn

import numpy as np

from ivbits.complier.coding import Coding, phrases
from ivbits.complier.estimator import Design, NoVariation, moment_of
from ivbits.complier.least_squares import LinearModel
from ivbits.complier.model import MOST_LEVELS_SHOWN, Column, Fitted, Model, level_columns
from ivbits.complier.projection import Columns
from ivbits.core.arrays import Floats, Indices, normalised, ratio
from ivbits.core.information import conditional_information
from ivbits.core.table import Table
from ivbits.errors import InputError, Parameter
from ivbits.inference.variance import Sample
from ivbits.results.strength import Strength
from ivbits.tables.regions.region import link_p_value

# A known distribution is taken as a sample so large that its error is far below anything printed.
POPULATION = 1e20
_NEGLIGIBLE = 1e-12


class TableModel(Model):
    """A table's `Model`, of the arms within strata. It needs no learner."""

    def __init__(self, table: Table) -> None:
        table.require_one_rate("The answer")
        self.described = table.masked()
        self._sample, (self._stratum, self._arm, self._treatment, self._outcome) = rows_of(table)
        self._spread = table.weights.spread if table.weights else None
        if self._spread is not None:  # The censored count too.
            self._sample = Sample(np.ones(len(self._arm)), self._sample.mass)

    def instruments(self) -> tuple[str, ...]:
        return phrases(self.described.instrument)

    def design(self, coding: Coding | None = None) -> Design:
        if coding is None:
            return self._design(np.zeros((len(self._arm), 2)))
        outcomes, treatments = coding.on_levels()
        if self.described.outcome_sample is not None:
            return _two_samples(self.described, outcomes, treatments)
        values, cell = outcomes[self._outcome], (self._stratum, self._arm, self._treatment)
        # Unless they are stretched, the rows have the weights for censoring already.
        unseen = np.ones(len(values))
        if self._spread is not None:
            # Stretched about each cell's risk, the outcomes have the variance of its pseudo-observations.
            mass = self.described.mass
            risk = normalised(mass, 3) @ outcomes
            stretch = ratio(self._spread @ outcomes @ outcomes, mass.sum(axis=3) * risk * (1 - risk))
            values = risk[cell] + np.sqrt(stretch.clip(0))[cell] * (values - risk[cell])
            unseen = ratio(mass, self.described.cells).max(axis=3)[cell] - 1
        design, follow_up = self._design(np.c_[values, treatments[self._treatment]]), self.described.follow_up
        return (
            replace(design, unseen=np.outer(unseen, [1, 0])) if follow_up and follow_up.censored else design
        )

    def _design(self, responses: Floats) -> Design:
        strata, arms = Columns.of(responses, self._stratum), Columns.of(responses, self._arm)
        return Design(self._sample, strata, arms, responses, late=True)

    def fit(self, design: Design, rows: Indices | None = None) -> Fitted:
        design = design.part(rows)
        return Fitted(design, moment_of(design))

    def without(self, design: Design, like: tuple[str, ...]) -> NoReturn:
        raise InputError(
            Parameter("like"),
            " needs a study, whose covariates were given to ",
            Parameter("adjust"),
            ". For a table, give a ",
            Parameter("share"),
            " of variance.",
        )

    def covariates(self) -> Iterable[Column]:
        strata = self.described.strata
        if strata is None or len(strata) > MOST_LEVELS_SHOWN:
            return ()
        return level_columns(strata, self._stratum, self._sample.people)

    def strength(self, alpha: float) -> Strength:
        """Measure and test the link between the instrument and the treatment."""
        table, design = self.described, self.design()
        treatment, uptake = table.treatment, table.mass.sum(axis=3)  # (v, z, x)
        information = conditional_information(uptake.swapaxes(0, 1) / uptake.sum())
        seen, chances = uptake.any(axis=2, keepdims=True), normalised(uptake, 2)
        spread = np.where(seen, chances, 0).max(axis=1) - np.where(seen, chances, 1).min(axis=1)
        shift = float((normalised(uptake.sum(axis=(1, 2)), 0) @ np.maximum(spread, 0)).max())
        statistic, p_value = None, float(information <= _NEGLIGIBLE) if table.exact else link_p_value(table)
        if not table.exact:
            scales = (
                [np.array(treatment.numbers or range(len(treatment)), float)]
                if treatment.rises
                else np.eye(len(treatment))
            )
            try:
                statistic = max(
                    _first_stage_f(table, design.of(np.c_[one, one][self._treatment])) for one in scales
                )
            except NoVariation:
                statistic = 0.0
        return Strength(table, information, shift, statistic, p_value, p_value <= alpha, alpha)


def rows_of(table: Table) -> tuple[Sample, tuple[Indices, ...]]:
    """Return a table's cells as rows, with each row's (stratum, z, x, y)."""
    ways: tuple[Indices, ...] = ()
    if (clusters := table.clusters) is not None:
        kept = clusters.totals > 0
        cell, mass, ways = clusters.cell[kept], clusters.totals[kept], (clusters.cluster[kept],)
    else:
        cell = np.flatnonzero(table.mass)
        mass = table.mass.ravel()[cell]
    # This weight gives each cell its own sum of weights and of squared weights.
    squares = (
        table.cells / (POPULATION if table.exact else 1) if table.weights is None else table.weights.squares
    )
    weight = ratio(squares, table.mass).ravel()[cell]
    heads = None if table.weights is None else ratio(table.cells, table.mass).ravel()[cell] * mass
    return Sample(weight, mass / weight, ways, heads=heads), np.unravel_index(cell, table.cells.shape)


def _two_samples(table: Table, outcomes: Floats, treatments: Floats) -> Design:
    """Return rows whose arms have the two samples' means, with those means' variances, and the P(z) of the first.

    Each sample has two rows in an arm. They lie on either side of the mean of the response that it shows, by its
    standard deviation over its share of the arm's people, and at the mean of the other response.
    """
    samples = [(table.outcome_sample, outcomes), (table.cells[0].sum(axis=2), treatments)]
    people, means, deviations = np.zeros((3, 2, len(table.instrument)))  # (sample, z)
    for at, (given, values) in enumerate(samples):
        counts = np.asarray(given) * (POPULATION if table.exact else 1)
        people[at] = counts.sum(axis=1)
        means[at] = counts @ values / people[at]
        # One more person at each extreme gives a small or uniform arm a variance (Agresti and Caffo, 2000).
        padded = counts + np.isin(np.arange(len(values)), [values.argmin(), values.argmax()])
        squares = padded * (values - (padded @ values / (people[at] + 2))[:, None]) ** 2
        deviations[at] = np.sqrt(squares.sum(axis=1) / (people[at] + 1))
    sample, side, arm = np.indices((2, *people.shape)).reshape(3, -1)
    shares = normalised(people, 0)
    responses = (
        means.T[arm] + np.eye(2)[sample] * ((2 * side - 1) * (deviations / shares)[sample, arm])[:, None]
    )
    rows = Sample(shares[1, arm], people[sample, arm] / 2)
    return Design(rows, Columns.of(responses), Columns.of(responses, arm), responses)


def _first_stage_f(table: Table, design: Design) -> float:
    """Return the classical F, or with weights or clusters the effective F."""
    stage, left, sample = design.stage, design.residuals[:, :1], design.sample
    explained, unexplained = sample.mass @ np.c_[stage.fitted(left), stage.full.residuals(left)] ** 2
    spare = round(sample.people.sum()) - stage.full.rank
    if spare <= 0 or explained <= _NEGLIGIBLE * unexplained:
        return 0.0
    if table.weights or table.clusters:
        return float(LinearModel(design).figures()["first_stage_f"])
    return float(explained / stage.rank / unexplained * spare) if unexplained else math.inf
