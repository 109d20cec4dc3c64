"""Rules for grouping the values of a column into bins."""

import math
import re
from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass
from datetime import date
from itertools import pairwise
from numbers import Integral
from typing import Any, Literal

from ivbits.core.public import public
from ivbits.data.labels.dates import day_number, written
from ivbits.data.labels.spelling import plain_number
from ivbits.errors import InputError

INFORMATIVE_GRID = 10
_MOST_QUANTILES = 100
_DATE = re.compile("[0-9]{4}-[0-9]{2}-")

_OPEN = (-math.inf, math.inf)
_SHOWN_DIGITS, _TYPED_DIGITS = 4, 7

Point = float | date | str


@public
@dataclass(frozen=True, init=False)
class Cuts:
    """Bins between given cut points. The outer bins are open-ended unless `within` is given.

    Args:
        points: The cut points between the bins, rising: numbers, or dates such as "2020-03-01".
        closed: The end of a bin that holds its cut point.
        within: The outer ends of the outer bins, closed like the others. Rows beyond them are left
            out, and counted in `Table.left_out`.

    Examples:
        >>> Cuts([85], within=(0, 400)).labels()
        ('(0, 85]', '(85, 400]')
    """

    points: tuple[float, ...]
    closed: Literal["left", "right"]
    within: tuple[float, float]
    dates: bool = False
    """Whether the points are days since 1970."""

    def __init__(
        self,
        points: Iterable[Point],
        *,
        closed: Literal["left", "right"] = "right",
        within: tuple[Point, Point] = _OPEN,
    ) -> None:
        try:
            given = [points] if isinstance(points, str) else [*points]
            dates = any(day_number(point) is not None for point in given)
            numbers = tuple(_point(point, dates) for point in given)
            low, high = (_point(end, dates) for end in within)
        except (TypeError, ValueError):
            raise InputError(
                "Cuts takes a list of numbers or of dates, with no time of day, and a pair `within`, "
                f"not {points!r} and {within!r}."
            ) from None
        vars(self).update(points=numbers, closed=closed, within=(low, high), dates=dates)
        if closed not in ("left", "right"):
            raise InputError(f"closed must be 'left' or 'right', not {closed!r}.")
        if not all(map(math.isfinite, numbers)):
            raise InputError(
                f"Cut points must be finite, but they are {self.listing(numbers)}. "
                "Give only those between the bins; the outer bins are open-ended."
            )
        for earlier, later in pairwise(numbers):
            if earlier >= later:
                raise InputError(
                    f"Cut points must rise, but {self.listing([later])} follows {self.listing([earlier])}."
                )
        if not low < min(numbers, default=high) or not max(numbers, default=low) < high:
            raise InputError(
                f"The cut points {self.listing(numbers)} must lie strictly within ({self.listing([low, high])})."
            )

    def at(self, points: Iterable[float], *, dates: bool) -> "Cuts":
        """Return the same kind of bins at other rising points, which may be days."""
        cuts = copy(self)
        vars(cuts).update(points=tuple(points), dates=dates)
        return cuts

    def listing(self, points: Iterable[float]) -> str:
        """List points for people. Those with a long tail of digits are rounded, but stay distinct."""
        every = {*self.points, *self.within}
        digits = next(
            n for n in range(_SHOWN_DIGITS, 18) if len({_rounded(one, n) for one in every}) == len(every)
        )
        return ", ".join(
            written(point)
            if self.dates and math.isfinite(point)
            else str(plain_number(_rounded(point, digits)))
            for point in points
        )

    def labels(self) -> tuple[str, ...]:
        """Name each bin as an interval."""
        return tuple(map(self.interval, pairwise((self.within[0], *self.points, self.within[1]))))

    def interval(self, ends: tuple[float, float]) -> str:
        """Write an interval, closed as the bins are."""
        opening = "[" if self.closed == "left" and math.isfinite(ends[0]) else "("
        closing = "]" if self.closed == "right" and math.isfinite(ends[1]) else ")"
        return f"{opening}{self.listing(ends)}{closing}"


@public
@dataclass(frozen=True)
class Quantiles:
    """Right-closed bins with about equal numbers of rows. Tied values may leave fewer than `bins`."""

    bins: int

    def __post_init__(self) -> None:
        _check_bins(self, _MOST_QUANTILES)


@public
@dataclass(frozen=True)
class InformativeCuts:
    """The bins, cut at deciles, that keep the most mutual information with the other variables.

    The search looks at the data, so tests and intervals divide `alpha` by the number of sets of cuts
    that it compared: at most 9 for two bins, 36 for three and 84 for four.
    """

    bins: int

    def __post_init__(self) -> None:
        _check_bins(self, INFORMATIVE_GRID)


Rule = Cuts | Quantiles | InformativeCuts
Bins = Rule | str | Iterable[Point]


def _check_bins(rule: Quantiles | InformativeCuts, most: int) -> None:
    if not isinstance(rule.bins, Integral) or not 2 <= rule.bins <= most:
        raise InputError(f"{type(rule).__name__} takes from 2 to {most} bins, not {rule.bins!r}.")


def _point(given: Any, dates: bool) -> float:
    """Read a cut point or an outer end, or raise ValueError if it is of the other kind."""
    day = day_number(given)
    if day is not None and dates:
        return float(day)
    # A moment that NumPy holds would pass for a number of nanoseconds.
    if _DATE.search(str(given)) or (dates and not math.isinf(float(given))):
        raise ValueError
    return float(given)


def rule_of(bins: Bins) -> Rule:
    """Read any of the ways to ask for bins."""
    if isinstance(bins, str):
        return _rule_from_text(bins)
    rule = Cuts(bins) if isinstance(bins, Iterable) else bins
    if not isinstance(rule, Rule):
        raise InputError(f"{bins!r} is ambiguous. Use [{bins!r}] for a cut point, or Quantiles({bins!r}).")
    if isinstance(rule, Cuts) and not rule.points:
        raise InputError("At least one cut point is needed.")
    return rule


def _rule_from_text(given: str) -> Rule:
    text = given.strip().lower()
    if chosen := re.fullmatch(r"(q|mi)([0-9]{1,9})", text):
        return (Quantiles if chosen[1] == "q" else InformativeCuts)(int(chosen[2]))
    bounded = re.fullmatch(r"\(.*,.*,.*\]|\[.*,.*,.*\)", text)
    inner = text[1:-1] if bounded else text.removeprefix("left:")
    try:
        points = [point if _DATE.search(point) else float(point) for point in inner.split(",")]
    except ValueError:
        raise InputError(
            f"{given!r} does not describe bins. Write cut points (400,700 or left:400,700), cut points "
            "between limits ((0,85,400] or [0,85,400)), dates (2020-03-01), quantiles (q4) or informative cuts (mi3)."
        ) from None
    within = (points.pop(0), points.pop()) if bounded else _OPEN
    return Cuts(points, closed="left" if text.startswith(("[", "left:")) else "right", within=within)


def _rounded(point: float, digits: int) -> float:
    if float(f"{point:.{_TYPED_DIGITS}g}") == point:
        return point
    return float(round(point)) if abs(point) >= 10**digits else float(f"{point:.{digits}g}")
