"""What a trial of two arms reports beside the complier effect."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ivbits.complier.anderson_rubin import Bias, Score, invert
from ivbits.complier.estimator import Design, Moment, NoVariation, score_of
from ivbits.complier.least_squares import LinearModel
from ivbits.core.arrays import Floats, columns_of
from ivbits.core.sizes import FEWEST_SHOWN
from ivbits.results.complier import Adherence, Coefficient, Difference, hull

_OUTCOME = np.array([1.0, 0.0])


def arm_of(table: Any, design: Design) -> Floats | None:
    """Return whether each row is in the second of two arms. As amounts, they may have another order."""
    if design.arm is None or len(table.instrument) != 2:
        return None
    numbers = table.instrument.numbers
    falls = not design.instruments.factors and numbers and numbers[0] > numbers[1]
    return 1 - design.arm if falls else design.arm


def intention_to_treat(moment: Moment, arm: Floats, critical: float) -> Difference:
    """Return the arm's effect on the outcome. It is the complier effect with the arm in place of the treatment."""
    controls, own = moment.design.stage.controls, moment.score
    net = controls.residuals(arm[moment.rows, None])
    responses = columns_of([moment.design.residuals[:, 0], net])
    noise = columns_of([moment.noise[:, 0], controls.restored(net)])
    score = score_of(moment.sample, moment.index, responses, noise, moment.design.unseen)
    biases = (Bias(one.value * _OUTCOME, one.square * np.diag(_OUTCOME), one.most) for one in own.biases)
    score = replace(score, totals=np.array([own.totals[0], score.totals[1]]), biases=tuple(biases))
    return difference(score, critical)


def difference(score: Score, critical: float) -> Difference:
    return Difference(score.estimate, hull(invert(score, critical)) if critical else (score.estimate,) * 2)


def adherence(table: Any, design: Design, arm: Floats, critical: float) -> Adherence | None:
    """Count a sample by arm and by a treatment that is 0 or 1, and compare people by what they took."""
    sample, (outcome, treatment) = design.sample, design.responses.T
    rises = sample.mass * (arm - sample.mean(arm)) @ design.residuals[:, 1] >= 0

    def compared(part: Design) -> Coefficient | None:
        taken = part.responses[:, 1]
        if min(part.sample.people @ taken, part.sample.people @ (1 - taken)) >= FEWEST_SHOWN:
            with suppress(NoVariation):
                return LinearModel(part).slope(part.residuals[:, 1])
        return None

    outcomes = [float(np.average(outcome, weights=sample.mass * (arm == at))) for at in (0, 1)]
    parts = (
        lambda: compared(design.part(np.flatnonzero((arm == treatment) == rises))),
        lambda: compared(design),
    )
    return adherence_of(table, outcomes, parts, critical)


def adherence_of(
    table: Any, outcomes: Sequence[float], parts: Sequence[Callable[[], Coefficient | None]], critical: float
) -> Adherence | None:
    """`parts` fit the outcome's slope on the treatment per protocol, and then as treated."""
    people = table.follow_up.people if table.follow_up else table.cells.sum(axis=(0, 3))
    # A stratum keeps the follow-up of its whole table, whose counts are not its own.
    whole = not table.follow_up or table.n + table.follow_up.censored == people.sum()
    if not whole or people.sum(axis=1).min() < FEWEST_SHOWN:
        return None
    differences = (_wald(one, critical) if one else None for one in (part() for part in parts))
    return Adherence(tuple(tuple(map(round, row)) for row in people), tuple(outcomes), *differences)


def _wald(slope: Coefficient, critical: float) -> Difference:
    margin = math.inf if math.isnan(slope.error) else critical * slope.error
    return Difference(slope.value, (slope.value - margin, slope.value + margin))
