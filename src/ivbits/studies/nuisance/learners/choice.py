"""The learners of a study, and whether a user's holds its own against the default on held-out rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ivbits.data.rows import Rows
from ivbits.inference.mean import Mean
from ivbits.studies.nuisance.fit import Fit, Target
from ivbits.studies.nuisance.learners.estimator import Estimator

# In standard errors. A user's estimator is not used if it loses by the first, or if it loses at all and the default
# sees what it misses by the second.
_CLEARLY_LOSES, _CLEARLY_MISSES = 1.645, 2.5


@dataclass(frozen=True)
class Learners:
    """Any estimators that the user prefers to the default. If `checked`, they must hold their own."""

    seed: int
    classifier: Any = None
    regressor: Any = None
    checked: bool = True

    @property
    def estimators(self) -> list[Estimator]:
        """The user's regressor and classifier, as far as they were given."""
        given = [one for one in (self.regressor, self.classifier) if one is not None]
        return [Estimator(one, self.seed, alone=len(given) == 1) for one in given]

    def own(self, target: Target) -> Estimator | None:
        """Return the user's estimator for a target."""
        chosen = self.regressor if target.levels is None or self.classifier is None else self.classifier
        return None if chosen is None else Estimator(chosen, self.seed)


def loses(own: Fit, default: Fit, sample: Rows) -> bool:
    """A small loss can hide a large bias, when the default's noise is nearly as large, so test for that too."""
    apart = default.observed(sample, 0) - own.observed(sample, 0)
    agreement = (np.nan_to_num(own.residuals(sample, 0)) * apart).reshape(len(sample), -1).sum(axis=1)
    mean = Mean()
    mean.add(sample, np.column_stack([own.losses(sample, 0) - default.losses(sample, 0), agreement]))
    estimate = mean.estimate()
    behind, missed = estimate.value / estimate.error.clip(1e-300)
    return bool(behind > _CLEARLY_LOSES or (behind > 0 and missed > _CLEARLY_MISSES))
