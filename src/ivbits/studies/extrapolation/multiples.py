"""The effect for everyone as the hidden factor grows, and the multiple at which its sign is lost."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from scipy.special import ndtri

from ivbits.complier.coding import Coding
from ivbits.core.arrays import Floats, Pair
from ivbits.core.ranges import overlap, side_of
from ivbits.results.extrapolation import AverageEffect, Extrapolation
from ivbits.studies.extrapolation import setting
from ivbits.studies.extrapolation.subvector import EVERY_VALUE
from ivbits.studies.extrapolation.take_up import NoTwin
from ivbits.studies.extrapolation.terms import Terms
from ivbits.studies.study import Study

_LADDER = (0.0, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0)
_HALVINGS = 6


def extrapolation(
    study: Study,
    coding: Coding,
    like: tuple[str, ...],
    times: float,
    alpha: float,
    no_limit: Callable[[bool], Pair],
) -> Extrapolation:
    """Return all that `extrapolate` does. `no_limit` gives the range for everyone (False), or for the treated."""
    critical, binary = float(-ndtri(alpha / 2 / study.description.cuts_tried)), coding.units.per == "level"
    fitted, rows = setting.fit(study, coding), study.pseudo or study
    terms = Terms(rows, like, setting.system_of(fitted, binary, critical))
    twin = setting.twin_of(rows, fitted.design, terms, binary)
    direct = setting.one_sided(fitted, critical, 1 if coding.units.events else math.inf) if binary else None

    @cache
    def answers(multiple: float) -> Floats:
        """Axes (sign, group, figure), of which the figures are an estimate and the ends of an interval."""
        try:
            return terms.system.answers(twin, multiple**0.5, binary and not direct and multiple <= times)
        except NoTwin:
            return np.array([[[end, *EVERY_VALUE]] * 2 for end in EVERY_VALUE])

    def up_to(multiple: float, treated: bool = False) -> tuple[Pair, Pair]:
        """Return the estimates' hull and the intervals', over the weaker factors too."""
        steps = [*(one for one in _LADDER if one < multiple), multiple]
        points, lower, upper = np.vstack([answers(one)[:, int(treated)] for one in steps]).T.tolist()
        return (min(points), max(points)), (min(lower), max(upper))

    def interval(multiple: float, treated: bool = False) -> Pair:
        return overlap(up_to(multiple, treated)[1], no_limit(treated)) or no_limit(treated)

    def average(treated: bool) -> AverageEffect:
        points = up_to(0, treated)[0][0], *up_to(times, treated)[0]
        estimate, lower, upper = np.clip(points, *no_limit(treated)).tolist()
        return AverageEffect(estimate, interval(0, treated), (lower, upper), interval(times, treated))

    tried, found = sorted({*_LADDER, times}), up_to(times)[1]
    lost = next((one for one in tried if not side_of(interval(one), 0)), math.inf)
    held = max((one for one in tried if one < lost), default=0.0)
    shown = {one for one in tried if one <= max(lost, 2 * times, 1)}
    for _ in range(_HALVINGS * (0 < lost < math.inf)):
        middle = (held + lost) / 2
        held, lost = (middle, lost) if side_of(interval(middle), 0) else (held, middle)
    failure: Any = None if overlap(found, no_limit(False)) else "conflict"
    if found == EVERY_VALUE:
        failure = "no twin" if up_to(0)[1] != found == up_to(times)[0] else "weak"
    return Extrapolation(
        **vars(average(False)),
        table=study.description,
        units=coding.units,
        alpha=alpha,
        like=like,
        times=times,
        on_treated=direct or (average(True) if binary else None),
        one_sided=bool(direct),
        breakdown=math.inf if side_of(no_limit(False), 0) or (held and not twin.models) else held,
        curve=tuple((one, *interval(one)) for one in sorted({*shown, held})),
        multiples=terms.multiples(),
        curved=tuple(terms.curved),
        pooled=tuple(terms.pooled),
        no_limit=no_limit(False),
        failure=failure,
    )
