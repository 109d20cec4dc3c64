"""Refusing a covariate that would adjust for the wrong thing, or for nothing, without a word."""

from collections.abc import Sequence

import numpy as np

from ivbits.core.description import Description
from ivbits.core.sizes import MAX_LEVELS
from ivbits.data.labels.levels import FEW_LEVELS, found
from ivbits.data.readers.source import Source
from ivbits.data.rows.columns import FEWEST_MEASUREMENTS, MOST_DISTINCT_CODES, Decoder
from ivbits.data.rows.store import Rows, Store
from ivbits.errors import InputError, Parameter

_MOST_SUBGROUPS = 50
_MOST_DISTINCT_ARMS = 0.9  # The share of the rows in which an instrument's levels may differ.
# A value is wild if it lies this many times further from the middle than nearly all the others.
_WILD, _NEARLY_ALL = 2e6, 0.96


def check_use(source: Source, one: Decoder, people: int) -> None:
    """Refuse a covariate or an instrument that cannot serve as it was named."""
    column, name, levels = one.column, one.column.name, len(one.variable)
    if "subgroups" in column.uses and not 0 < levels <= _MOST_SUBGROUPS:
        cut = Parameter("bins", {name: "q4"})
        raise InputError(f"{name!r} has too many values to name subgroups. Cut it, as in ", cut, ".")
    if "fixed_effects" in column.uses and not levels:
        raise InputError(
            f"{name!r} is continuous, so it has no fixed effects. Adjust for it as a covariate, or list its ",
            Parameter("levels"),
            ".",
        )
    if "amounts" in column.uses and not (column.measured or one.variable.numbers):
        raise InputError(
            Parameter("amounts"), f" names {name!r}, which holds {one.variable.listing(4)}, and not numbers."
        )
    if column.role == "instrument":
        most, kind = max(_MOST_DISTINCT_ARMS * people, MAX_LEVELS["instrument"]), "amounts"
    elif one.is_numeric or column.vouched:
        return
    else:
        most, kind = max(MOST_DISTINCT_CODES * people, FEWEST_MEASUREMENTS), "categories"
    if levels > most:
        raise InputError(
            f"{found(source, column, one.keys[int(one.positions.argmax())].as_py())}, and {levels:,} different "
            f"values in {people:,} rows. It looks like an identifier, or like numbers or dates that cannot be read. "
            "Leave it out, correct it, or name it in ",
            Parameter(kind),
            ".",
        )


def refuse_wild(store: Store, names: Sequence[str]) -> None:
    """Refuse a value, such as a raster's mark for no data, beside which all the others are the same."""
    limits = {}
    for name in names:
        values = store.sample.numbers[name]
        if len(usual := np.unique(values[~np.isnan(values)])) > 2:
            middle = usual[len(usual) // 2]
            spread = np.quantile(np.abs(usual - middle), _NEARLY_ALL, method="lower")
            # A few values may differ only by rounding, so their spread counts as at least 1.
            limits[name] = middle, _WILD * max(float(spread), len(usual) <= FEW_LEVELS)
    for rows in store:
        for name, (middle, limit) in limits.items():
            for wild in rows.numbers[name][np.abs(rows.numbers[name] - middle) > limit]:
                raise InputError(
                    f"{name!r} has the value {wild:g}, so far from the rest that it looks like a code for a "
                    "missing value. If so, add ",
                    Parameter("missing", {name: [float(wild)]}),
                    ". If it is real, take the column's logarithm.",
                )


def refuse_copies(sample: Rows, described: Description) -> None:
    """Refuse a covariate that is the treatment or the outcome, in other units or under other labels."""
    for role, variable in (("treatment", described.treatment), ("outcome", described.outcome)):
        for covariate in described.covariates:
            if _is_copy(sample, covariate, variable.name):
                raise InputError(
                    f"The covariate {covariate!r} is a copy of the {role}, {variable.name!r}. Adjusting for it would "
                    "remove the effect: leave it out."
                )


def _is_copy(sample: Rows, *names: str) -> bool:
    if sample.numbers.keys() >= {*names}:
        one, other = (sample.numbers[name] for name in names)
        known = ~np.isnan(one + other)
        if known.sum() <= FEW_LEVELS or not all(spans := [np.ptp(one[known]), np.ptp(other[known])]):
            return False
        return bool(abs(np.corrcoef(one[known] / spans[0], other[known] / spans[1])[0, 1]) > 1 - 1e-6)
    if not sample.levels.keys() >= {*names}:
        return False
    first, second = (sample.levels[name] + 1 for name in names)
    return len(np.unique(first << 32 | second)) == len(np.unique(first)) == len(np.unique(second)) > 1
