"""From a guess to a checked witness."""

import math

import numpy as np

from ivbits.solvers.blocks.inner import Inner
from ivbits.solvers.engine.descent import Descent
from ivbits.solvers.engine.glide import glide
from ivbits.solvers.engine.tangent import Tangent
from ivbits.solvers.engine.work import Work
from ivbits.solvers.goal import Goal
from ivbits.solvers.guesses import is_large, softened
from ivbits.solvers.model import Model
from ivbits.solvers.problem import Evidence, Limits

_PRECISION = 1e-10
_MOST_CELLS_TO_POLISH = 130


def refine(
    guess: Model, goal: Goal, evidence: Evidence, limits: Limits, gap: float, work: Work
) -> list[Model]:
    """Improve a guess by local search. Return the checked witnesses met on the way, which may be none."""
    shape = evidence.joint.shape
    models = [guess]
    if is_large(shape):
        inner, tangent, start = _pose(softened(guess, shape, 0.02), goal, evidence, limits)
        models.append(inner.model(glide(tangent, start, work, steps=40, tolerance=_PRECISION).point))
    if not is_large(shape) or (evidence.joint.size <= _MOST_CELLS_TO_POLISH and not work.spent):
        inner, tangent, start = _pose(models[-1], goal, evidence, limits)
        found = Descent(tangent).run(
            start, work, steps=40, gap=gap, tolerance=_PRECISION, reach=0.15, lightest=3e-3
        )
        models.append(inner.model(found.point))
    tidy = [model.tidied(limits.exchangeable) for model in models[1:] if model.weights.max() > 1e-9]
    return [model for model in tidy if model.meets(evidence, limits)]


def _pose(guess: Model, goal: Goal, evidence: Evidence, limits: Limits) -> tuple[Inner, Tangent, np.ndarray]:
    if limits.most_states < math.inf:
        wanted = int(limits.most_states if limits.weights else min(limits.most_states, len(guess.weights)))
        guess = guess.select(np.resize(np.argsort(-guess.weights, kind="stable"), wanted))
    inner = Inner(evidence, limits, len(guess.weights))
    tangent = Tangent(*goal.pose(inner))
    return inner, tangent, inner.point(guess)
