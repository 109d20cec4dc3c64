"""Choosing a learner for each target, by its loss on held-out rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ivbits.core.arrays import Floats
from ivbits.data.rows import Rows
from ivbits.inference.mean import Mean
from ivbits.studies.nuisance.fit import Fit, Target
from ivbits.studies.nuisance.learners.models import Default, Estimator, Learner

# Each is a number of standard errors. The trees must win by the first. A user's estimator is not used if it loses by
# the second, or if it loses at all and the default sees what it misses by the third.
_TREES_WIN = 2.0
_CLEARLY_LOSES = 1.645
_CLEARLY_MISSES = 2.5


@dataclass(frozen=True)
class Contest:
    """A fit that is safe to use, and the user's if it held its own, or else the name of the estimator that lost."""

    safe: Fit
    own: Fit | None = None
    loser: str | None = None


@dataclass(frozen=True)
class Learners:
    """The default learner, and any estimators that the user prefers. If `checked`, those must hold their own."""

    seed: int
    classifier: Any = None
    regressor: Any = None
    checked: bool = True
    linear: bool = False

    def contest(self, make: Callable[[Learner], Fit], sample: Rows, target: Target) -> Contest:
        """Fit a target with the default and with the user's estimator. The first split decides between them."""
        chances = target.levels is not None and self.classifier is not None
        preferred = self.classifier if chances else self.regressor
        own = None if preferred is None else make(Estimator(preferred, self.seed))
        if own is not None and not self.checked:
            return Contest(own)
        if self.linear:
            return Contest(make(Default(False, self.seed, grows=False)))
        learner = Default(True, self.seed)
        default = make(learner)
        boosted = default.losses(sample, 0)
        default.forget_predictions()
        learner.trees = False
        learner.trees = _in_errors(sample, default.losses(sample, 0) - boosted) > _TREES_WIN
        if learner.trees:
            default.forget_predictions()
        if own is not None and _loses(own, default, sample):
            return Contest(default, loser=own.learner)
        return Contest(default, own)


def _loses(own: Fit, default: Fit, sample: Rows) -> bool:
    """A small loss can hide a large bias, when the default's noise is nearly as large, so test for that too."""
    if not np.isfinite(own.observed(sample, 0)).all():
        return True
    behind = _in_errors(sample, own.losses(sample, 0) - default.losses(sample, 0))
    agreement = np.nan_to_num(own.residuals(sample, 0)) * (
        default.observed(sample, 0) - own.observed(sample, 0)
    )
    missed = _in_errors(sample, agreement.reshape(len(sample), -1).sum(axis=1))
    return behind > _CLEARLY_LOSES or (behind > 0 and missed > _CLEARLY_MISSES)


def _in_errors(sample: Rows, scores: Floats) -> float:
    """Return the mean of some scores over its standard error."""
    mean = Mean()
    mean.add(sample, scores)
    estimate = mean.estimate()
    return float(estimate.value[0] / max(estimate.error[0], 1e-300))
