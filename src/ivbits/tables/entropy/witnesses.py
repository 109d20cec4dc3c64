"""From a guess to a checked witness."""

import math

import numpy as np

from ivbits.optimize.affine_scaling import affine_scaling
from ivbits.optimize.smooth import SmoothProgram
from ivbits.optimize.successive_lp import SuccessiveLP
from ivbits.optimize.work import Work
from ivbits.tables.entropy.blocks.inner import Inner
from ivbits.tables.entropy.blocks.objective import pose
from ivbits.tables.entropy.guesses import is_large, softened
from ivbits.tables.model.assumptions import ModelClass
from ivbits.tables.model.evidence import Evidence
from ivbits.tables.model.goal import Goal
from ivbits.tables.model.mixture import Mixture

_PRECISION = 1e-10
_MOST_CELLS_TO_POLISH = 130
_STEPS = 40
_SPARE_SHARE = 0.02  # Given to states that can correct any one cell.
_FIRST_MOVE = 0.15
_LIGHTEST_STATE = 3e-3  # Pricing an empty state as this heavy lets it grow.


def refine(
    guess: Mixture,
    goal: Goal,
    evidence: Evidence,
    allowed: ModelClass,
    gap: float,
    work: Work,
    guess_fits: bool = False,
) -> list[Mixture]:
    """Improve a guess by local search. Return the checked witnesses met on the way, which may be none.

    If `guess_fits` the table already, it is only polished.
    """
    shape = evidence.joint.shape
    models = [guess]
    if work.most <= 0:
        return []
    large = is_large(shape)
    if large and not guess_fits:
        inner, smooth, start = _pose(softened(guess, shape, _SPARE_SHARE), goal, evidence, allowed)
        models.append(
            inner.model(affine_scaling(smooth, start, work, steps=_STEPS, tolerance=_PRECISION).point)
        )
    if not large or (evidence.joint.size <= _MOST_CELLS_TO_POLISH and not work.spent):
        inner, smooth, start = _pose(models[-1], goal, evidence, allowed)
        found = SuccessiveLP(smooth).run(
            start,
            work,
            steps=_STEPS,
            gap=gap,
            tolerance=_PRECISION,
            reach=_FIRST_MOVE,
            lightest=_LIGHTEST_STATE,
        )
        models.append(inner.model(found.point))
    tidy = [model.tidied(allowed.assignment) for model in models[1:] if model.weights.max() > 1e-9]
    return [model for model in tidy if model.meets(evidence, allowed)]


def _pose(
    guess: Mixture, goal: Goal, evidence: Evidence, allowed: ModelClass
) -> tuple[Inner, SmoothProgram, np.ndarray]:
    if (most := allowed.entropy.most_states) < math.inf:
        wanted = int(most if allowed.entropy.weights else min(most, len(guess.weights)))
        guess = guess.select(np.resize(np.argsort(-guess.weights, kind="stable"), wanted))
    inner = Inner(evidence, allowed, len(guess.weights))
    smooth = SmoothProgram(*pose(goal, inner))
    return inner, smooth, inner.point(guess)
