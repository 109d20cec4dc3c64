"""Refusing a covariate that would adjust for the wrong thing, or for nothing, without a word."""

import math
from collections.abc import Mapping
from itertools import chain

import numpy as np

from ivbits.core.arrays import Floats, Pair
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


def refuse_wild(store: Store, head: Rows, extents: Mapping[str, Pair | None]) -> None:
    """Refuse a value, such as a raster's mark for no data, beside which all the others are the same."""
    limits = {}
    for name, extent in extents.items():
        middle, limit = _usual(head.numbers[name])
        if extent and max(extent[1] - middle, middle - extent[0]) > limit:  # Only then is the sample needed.
            limits[name] = _usual(store.sample.numbers[name], math.inf)
    for rows in store if limits else ():
        for name, (middle, limit) in limits.items():
            for wild in rows.numbers[name][np.abs(rows.numbers[name] - middle) > limit]:
                raise InputError(
                    f"{name!r} has the value {wild:g}, so far from the rest that it looks like a code for a "
                    "missing value. If so, add ",
                    Parameter("missing", {name: [float(wild)]}),
                    ". If it is real, take the column's logarithm.",
                )


def _usual(values: Floats, unknown: float = _WILD) -> Pair:
    """Return the middle of the distinct values, and how far from it one is wild, or `unknown` if they are too few."""
    if len(usual := np.unique(values[~np.isnan(values)])) <= 2:
        return 0.0, unknown
    middle = usual[len(usual) // 2]
    spread = np.sort(np.abs(usual - middle))[int(_NEARLY_ALL * (len(usual) - 1))]
    # A few values may differ only by rounding, so their spread counts as at least 1.
    return middle, _WILD * max(float(spread), len(usual) <= FEW_LEVELS)


def refuse_copies(store: Store, head: Rows, described: Description) -> None:
    """Refuse a covariate that is the treatment or the outcome, in other units or under other labels."""
    for role, variable in (("treatment", described.treatment), ("outcome", described.outcome)):
        for covariate in described.covariates:
            batches = chain([head], store.given or store)
            verdicts = (_is_copy(rows, covariate, variable.name) for rows in batches)
            alike = (verdict for verdict in verdicts if verdict is not None)
            if next(alike, False) and all(alike):
                raise InputError(
                    f"The covariate {covariate!r} is a copy of the {role}, {variable.name!r}. Adjusting for it would "
                    "remove the effect: leave it out."
                )


def _is_copy(rows: Rows, *names: str) -> bool | None:
    """Return None if these rows cannot tell, since neither column varies in them."""
    if rows.numbers.keys() >= {*names}:
        pair = np.array([rows.numbers[name] for name in names])
        pair = pair.compress(~np.isnan(pair).any(axis=0), axis=1)
        if pair.shape[1] <= FEW_LEVELS or not (spans := np.ptp(pair, axis=1)).any():
            return None
        pair = (pair - pair.mean(axis=1)[:, None]) / (spans.max() if not spans.all() else spans[:, None])
        gram = pair @ pair.T
        return bool(spans.all() and gram[0, 1] ** 2 > (1 - 2e-6) * gram[0, 0] * gram[1, 1])
    if not rows.levels.keys() >= {*names}:
        return False
    first, second = (rows.levels[name] + 1 for name in names)
    pairs = len(np.unique(first << 32 | second))
    return pairs == len(np.unique(first)) == len(np.unique(second)) if pairs > 1 else None
