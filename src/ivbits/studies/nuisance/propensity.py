"""The instrument's propensity score from the linear core, on all rows and with no folds.

Given how many of a level's rows are in each arm, a row's chance of an arm is its share, however small the level. A
chance that was learnt from the level's other rows would be mostly noise. A level with one arm identifies nothing.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ivbits.complier import late
from ivbits.complier.projection import Columns, Projection
from ivbits.core.arrays import Floats, Mask, normalised
from ivbits.data.rows import Rows
from ivbits.inference.variance import Sample, crossed
from ivbits.studies.nuisance.fit import LEAST_CHANCE, Fit, Target
from ivbits.studies.nuisance.learners.features import Features
from ivbits.studies.nuisance.learners.models import Default
from ivbits.studies.nuisance.learners.terms import ROUNDS, Terms
from ivbits.studies.nuisance.splits import Splits


class Propensity(Fit):
    """The arms' shares within the fixed effects, tilted by the other covariates and the terms that they call for.

    Args:
        lottery: The fixed effects within which the arms were drawn, if they were. Nothing else then counts.
    """

    def __init__(
        self,
        study: Splits,
        target: Target,
        without: tuple[str, ...],
        learner: Default,
        lottery: Sequence[str] | None,
    ) -> None:
        super().__init__(study, target, (), without, learner)
        self._without = partial(Propensity, study, target, learner=learner, lottery=lottery)
        self.known = lottery is not None or not study.can_miss_terms
        self.learner = "the arms' shares" if self.known else f"fixed effects and {learner.name}"
        batches = [*study.batches()]
        serial, arm, mass, count, clusters = (
            np.concatenate([getattr(rows, name) for rows in batches])
            for name in ("serial", "z", "weight", "count", "clusters")
        )
        sample, arms = Sample(mass / count, 1.0 * count, tuple(clusters.T)), np.eye(target.levels or 0)[arm]
        if lottery is None:
            features = Features.joined([self._features(rows) for rows in batches])
            controls = _controls(sample, features, arms, learner.grows)
        else:
            levels = (np.concatenate([rows.levels[name] + 1 for rows in batches]) for name in lottery)
            controls = Projection(sample, Columns((crossed(0 * arm, *levels),), arms[:, :0]))
        chances = np.column_stack([late.propensity(controls, one) for one in arms.T])
        # A row whose own arm is all but impossible is compared with no one.
        chances = np.where((chances * arms).any(axis=1, keepdims=True), chances, arms)
        order = np.argsort(serial)
        self._serial, self._chances = serial[order], normalised(chances[order] + LEAST_CHANCE, 1)
        self.relative_error = controls.basis.shape[1] / count.sum()
        self.allowance = self.relative_error * (arms.shape[1] - 1) / np.log(2)

    def blinded(self, covariate: str) -> Floats:
        return self._without((covariate,)).losses(self._study.sample, 0)

    def _held_out(self, rows: Rows, repeat: int, *, own: bool) -> Floats:
        return self._chances[np.searchsorted(self._serial, rows.serial), None]

    def _alone(self, rows: Rows, repeat: int) -> Mask:
        return np.zeros(len(rows), bool)


def _controls(sample: Sample, features: Features, arms: Floats, grows: bool) -> Projection:
    terms = Terms(features, sample.mass)
    tried = terms.candidates(features)
    for _ in range(ROUNDS):
        controls = Projection(sample, Columns(tuple(features.codes.T[terms.factors]), terms.design(features)))
        pulls = controls.residuals(arms[:, 1:]) * sample.mass[:, None]
        if not (grows and terms.grow_any(tried, pulls, sample.count)):
            break
    return controls
