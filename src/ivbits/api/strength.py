"""How strongly the instrument is linked to the treatment."""

import numpy as np

from ivbits.core.arrays import normalised
from ivbits.core.information import conditional_information
from ivbits.core.numbers import proportion
from ivbits.core.table import Table
from ivbits.errors import InputError
from ivbits.results.strength import Strength
from ivbits.studies.study import Study
from ivbits.tables.first_stage import first_stage_f
from ivbits.tables.regions.region import link_p_value


def strength(table: Table | Study, *, alpha: float = 0.05) -> Strength:
    """Measure and test the instrument's link to the treatment, within the strata of any covariates.

    Args:
        table: The data.
        alpha: The level of the test.

    Returns:
        The shift in uptake, the information, the first-stage F and the test's p-value. F is of the treatment's
        value, or of its place in order. Where its levels have neither, it is the largest F of any one level.

    >>> import ivbits
    >>> round(ivbits.strength(ivbits.example("lipid")).statistic)
    270
    """
    if isinstance(table, Study):
        raise InputError(
            "For a study, complier_effect gives the first stage and its F, and balance the rest."
        )
    alpha, treatment = proportion("alpha", alpha), table.treatment
    table.require_one_rate("The instrument's strength")
    uptake = table.mass.sum(axis=3)  # (v, z, x)
    information = conditional_information(uptake.swapaxes(0, 1) / uptake.sum())
    seen, chances = uptake.any(axis=2, keepdims=True), normalised(uptake, 2)
    spread = np.where(seen, chances, 0).max(axis=1) - np.where(seen, chances, 1).min(axis=1)
    shift = float((normalised(uptake.sum(axis=(1, 2)), 0) @ np.maximum(spread, 0)).max())
    if table.exact:
        return Strength(
            table, information, shift, None, float(information <= 1e-12), information > 1e-12, alpha
        )
    scales = (
        [np.array(treatment.numbers or range(len(treatment)), float)]
        if treatment.rises
        else np.eye(len(treatment))
    )
    statistic, p_value = max(first_stage_f(table, values) for values in scales), link_p_value(table)
    return Strength(table, information, shift, statistic, p_value, p_value <= alpha, alpha)
