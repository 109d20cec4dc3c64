"""Refusing a covariate that would adjust for the wrong thing, or for nothing, without a word."""

import math
from collections.abc import Iterable, Mapping, Sequence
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
# A copy has this R². Its residuals are under this share of its whole range, even in a few sorted rows.
_COPY, _FAR_FROM_A_LINE = 1 - 2e-6, 0.003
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


def refuse_wild(store: Store, head: Rows, covariates: Mapping[str, Decoder]) -> None:
    """Refuse a value, such as a raster's mark for no data, beside which all the others are the same."""
    limits = {}
    for name, one in covariates.items():
        batches = (rows.numbers[name] for rows in chain([head], store.given or store))
        some = batches if one.column.measured else [np.array(one.variable.numbers)]
        middle, limit = next(filter(None, map(_usual, some)), (0.0, math.inf))
        if one.extent and max(one.extent[1] - middle, middle - one.extent[0]) > limit:
            limits[name] = _usual(store.sample.numbers[name]) or (
                0.0,
                math.inf,
            )  # The first rows may be sorted.
    for rows in store if limits else ():
        for name, (middle, limit) in limits.items():
            for wild in rows.numbers[name][np.abs(rows.numbers[name] - middle) > limit]:
                raise InputError(
                    f"{name!r} has the value {wild:g}, so far from the rest that it looks like a code for a "
                    "missing value. If so, add ",
                    Parameter("missing", {name: [float(wild)]}),
                    ". If it is real, take the column's logarithm.",
                )


def _usual(values: Floats) -> Pair | None:
    """Return the middle of the distinct values, and how far from it one is wild, or None if they are too few."""
    if len(usual := np.unique(values[~np.isnan(values)])) <= 2:
        return None
    middle = usual[len(usual) // 2]
    spread = np.sort(np.abs(usual - middle))[int(_NEARLY_ALL * (len(usual) - 1))]
    # A few values may differ only by rounding, so their spread counts as at least 1.
    return middle, _WILD * max(float(spread), len(usual) <= FEW_LEVELS)


def refuse_copies(
    store: Store, head: Rows, described: Description, covariates: Mapping[str, Decoder]
) -> None:
    """Refuse a covariate that is the treatment or the outcome, in other units or under other labels."""
    for role, variable in (("treatment", described.treatment), ("outcome", described.outcome)):
        for covariate, one in covariates.items():
            names, rows = (covariate, variable.name), store.given or store
            if head.numbers.keys() >= {*names}:
                span = one.extent[1] - one.extent[0] if one.extent else 0
                copies = (
                    span and _fit([head], names, span) is not None and (_fit(rows, names, span) or 0) > _COPY
                )
            else:
                copies = head.levels.keys() >= {*names} and _are_relabelled(chain([head], rows), names)
            if copies:
                raise InputError(
                    f"The covariate {covariate!r} is a copy of the {role}, {variable.name!r}. Adjusting for it would "
                    "remove the effect: leave it out."
                )


def _fit(batches: Iterable[Rows], names: Sequence[str], span: float) -> float | None:
    """Return the R² of two columns, or None as soon as the first, which has this span, is far from any line."""
    sums, first, found = np.zeros((3, 3)), None, 0.0
    for rows in batches:
        pair = np.array([np.ones(len(rows)), rows.numbers[names[0]] / span, rows.numbers[names[1]]])
        if (pair := pair.compress(~np.isnan(pair).any(axis=0), axis=1)).size:
            first = pair[1:, :1].copy() if first is None else first
            pair[1:] -= first
            sums += pair @ pair.T
            (own, shared), (_, other) = (sums - np.outer(sums[0], sums[0]) / sums[0, 0])[1:, 1:]
            found = shared / own * shared / other if own > 0 < other else 0.0
            if own * (1 - found) > sums[0, 0] * _FAR_FROM_A_LINE**2:
                return None
    return float(found * (sums[0, 0] > FEW_LEVELS))


def _are_relabelled(batches: Iterable[Rows], names: Sequence[str]) -> bool:
    pairs = np.zeros(0, np.intp)
    for rows in batches:
        pairs = np.union1d(pairs, (rows.levels[names[0]] + 1) << 32 | (rows.levels[names[1]] + 1))
        if not len(pairs) == len(np.unique(pairs >> 32)) == len(np.unique(pairs % 2**32)):
            return False
    return len(pairs) > 1
