"""Refusing a covariate that would adjust for the wrong thing, or for nothing, without a word."""

import re
from collections.abc import Sequence

import numpy as np

from ivbits.core.arrays import Floats
from ivbits.data.labels.levels import found
from ivbits.data.readers.source import Source
from ivbits.data.rows.columns import Decoder, has_listed_levels
from ivbits.data.rows.store import Rows, Store
from ivbits.errors import InputError, Parameter

_WITH_A_UNIT = r"[-+(]?[$€£¥₹] ?-?[\d.,' ]+\)?|[-+]?[\d.,' ]*\d( ?[%$€£¥₹]| [a-z]{1,5}\.?)"
_SHORT_DATE = r"\d\d?[-/. ](\d\d?|[a-z]{3,9})[-/. ]\d\d( .*)?"
_MISREAD = {
    "a number with a unit. Write plain numbers": _WITH_A_UNIT,
    "a date with no century. Write it as 2021-03-04": _SHORT_DATE,
}
_FEW_LEVELS = 12
# A value is wild if it lies this many times the range of nearly all the others from them.
_WILD, _NEARLY_ALL = 1e6, (0.02, 0.98)


def refuse_misread(source: Source, one: Decoder) -> None:
    """Refuse many levels of text that stand for numbers or dates. Each would be a fixed effect."""
    column, texts = one.column, [key for key in one.keys if isinstance(key, str)]
    if len(one.variable) <= _FEW_LEVELS or one.variable.numbers or has_listed_levels(column) or column.stated:
        return
    for what, pattern in _MISREAD.items():
        matching = sorted(text for text in texts if re.fullmatch(pattern, text.strip().lower()))
        if len(matching) > len(texts) / 2:
            raise InputError(
                f"{found(source, column, matching[0])}, which looks like {what} or, if each value is a level, name the "
                "column in ",
                Parameter("categories"),
                ".",
            )


def refuse_wild(store: Store, names: Sequence[str]) -> None:
    """Refuse a value, such as a raster's mark for no data, beside which all the others are the same."""
    for rows in store:
        for name in names:
            if len(usual := np.unique(_known(store.sample.numbers[name]))) > _FEW_LEVELS:
                values, (low, high) = (
                    _known(rows.numbers[name]),
                    np.quantile(usual, _NEARLY_ALL, method="nearest"),
                )
                low, high = max(low, usual[1]), min(high, usual[-2])
                if len(wild := values[np.abs(values - low) > _WILD * (high - low)]):
                    raise InputError(
                        f"{name!r} has the value {wild[0]:g}, so far from the rest that it looks like a code for a "
                        "missing value. If so, add ",
                        Parameter("missing", {name: [float(wild[0])]}),
                        ". If it is real, take the column's logarithm.",
                    )


def refuse_copies(sample: Rows, covariates: Sequence[str], roles: dict[str, str]) -> None:
    """Refuse a covariate that is the treatment or the outcome, in other units or under other labels."""
    for role, name in roles.items():
        for covariate in covariates:
            if _is_copy(sample, covariate, name):
                raise InputError(
                    f"The covariate {covariate!r} is a copy of the {role}, {name!r}. Adjusting for it would remove the "
                    "effect: leave it out."
                )


def _is_copy(sample: Rows, one: str, other: str) -> bool:
    if one in sample.numbers and other in sample.numbers:
        pair = np.stack([sample.numbers[one], sample.numbers[other]])
        pair = pair[:, ~np.isnan(pair).any(axis=0)]
        varies = pair.shape[1] > _FEW_LEVELS and np.ptp(pair, axis=1).all()
        return bool(varies and abs(np.corrcoef(pair / np.ptp(pair, axis=1)[:, None])[0, 1]) > 1 - 1e-6)
    if one not in sample.levels or other not in sample.levels:
        return False
    first, second = sample.levels[one] + 1, sample.levels[other]
    return len(np.unique(first << 32 | second)) == len(np.unique(first)) == len(np.unique(second)) > 1


def _known(values: Floats) -> Floats:
    return values[~np.isnan(values)]
