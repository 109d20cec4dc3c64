"""How strongly a table's instrument is linked to its treatment."""

import math

import numpy as np

from ivbits.complier.estimator import Design, NoVariation
from ivbits.complier.least_squares import LinearModel
from ivbits.core.arrays import Indices, normalised
from ivbits.core.information import conditional_information
from ivbits.core.table import Table
from ivbits.results.strength import Strength
from ivbits.tables.regions.region import link_p_value

_NEGLIGIBLE = 1e-12


def strength_of(table: Table, design: Design, level: Indices, alpha: float) -> Strength:
    """Measure and test the link, given the table's design and the treatment's level in each of its rows."""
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
            statistic = max(_first_stage_f(table, design.of(np.c_[one, one][level])) for one in scales)
        except NoVariation:
            statistic = 0.0
    return Strength(table, information, shift, statistic, p_value, p_value <= alpha, alpha)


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
