"""The fits that a mean needs, and the people for whom they rest on no one."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ivbits.core.arrays import Floats, Indices, Mask
from ivbits.data.rows import Rows
from ivbits.studies.nuisance.crossfit import CrossFit

# A treatment is absent where its chance is under 1 in this many times √n, so that weights would outgrow the sample.
_ABSENT = 2.0


class Fitted(NamedTuple):
    """Some rows, and what was predicted for them.

    Attributes:
        arms, chances, means: P(z), P(x_j | z) and E[Y | z, x_j].
        cells: P(z, x_j) for the weights to invert, which need not be the product of the first two.
        arm, took, outcome: The row's own Z, whether X = x_j, and Y. Only `took` has an axis of terms.
    """

    arms: Floats
    chances: Floats
    means: Floats
    cells: Floats
    arm: Indices
    took: Mask
    outcome: Floats

    def take(self, rows: Mask | Indices) -> "Fitted":
        return Fitted._make(np.ascontiguousarray(part[..., rows]) for part in self)

    def own(self, values: Floats) -> Floats:
        """Return each row's value in its own arm."""
        return np.asarray(values[..., self.arm, np.arange(len(self.arm))])


class MeanFits:
    """Held-out predictions of the instrument, the treatment and the outcome's mean, for some treatments.

    Attributes:
        unit: σ, the deviation of the outcome that the fits leave. Outcomes here are in this unit.
        seen: The cells that someone is in. Axes (treatment, z, 1).
        sure: Of those, the arms in which the design allows no other treatment.
    """

    def __init__(self, study: CrossFit, levels: Indices) -> None:
        self.study, self.levels = study, levels
        described = study.description
        self.outcome = study.number(described.outcome.name)
        self.unit = math.sqrt(study.fit_outcome(self.outcome).loss) or 1.0
        self.seen: Mask = described.cells.sum(axis=(0, 3)).T[self.levels, :, None] > 0
        self.sure: Mask = self.seen & (study.possible.sum(axis=1) == 1)[:, None]
        self._least = [self._least_cells(repeat) for repeat in range(study.repeats)]

    def of(self, rows: Rows, repeat: int) -> Fitted:
        arms, chances, took = self._design(rows, repeat)
        # No one can be compared with a row whose fixed effect was never learnt.
        usable = self.seen & ~self.study.unlearnt(rows, repeat)
        cells = np.maximum(arms * chances, self._least[repeat]) * usable
        outcome = self.outcome.values(rows) / self.unit
        return Fitted(arms, chances, self.means(rows, repeat), cells, rows.z, took, outcome)

    def _design(self, rows: Rows, repeat: int) -> tuple[Floats, Floats, Mask]:
        arms = self.study.fit_instrument().predict(rows, repeat).T[None]
        chances = self.study.fit_treatment().predict(rows, repeat).T[self.levels]
        return arms, chances, rows.x == self.levels[:, None]

    def _least_cells(self, repeat: int) -> Floats:
        sample = self.study.sample
        arms, chances, took = self._design(sample, repeat)
        least = np.zeros(self.seen.shape)
        for term, z in np.argwhere(self.seen[..., 0]):
            least[term, z] = _least_chance(
                arms[0, z] * chances[term, z], took[term] & (sample.z == z), sample.weight
            )
        return least

    def means(self, rows: Rows, repeat: int, without: Sequence[str] = ()) -> Floats:
        """Return E[Y | z, x, v]. Axes (treatment, z, row)."""
        return self.study.fit_outcome(self.outcome, without).predict(rows, repeat).T[self.levels] / self.unit

    def propensity(self, fitted: Fitted) -> Floats:
        """Return P(x | v), from the cells that can be used. Axes (treatment, row)."""
        return np.asarray((fitted.arms * fitted.chances * (fitted.cells > 0)).sum(axis=1))

    def added_variance(self, group: Sequence[str], rows: Rows, repeat: int) -> Floats:
        """Score the mean square of what covariates add to E[Y | x, v], by row and treatment: (4) in the proofs."""
        fitted = self.of(rows, repeat)
        added = fitted.means - self.means(rows, repeat, group)
        propensity = fitted.cells.sum(axis=1).clip(1e-12)
        added = (fitted.cells * added).sum(axis=1) / propensity
        residual = fitted.took * (fitted.outcome - fitted.own(fitted.means))
        return np.asarray(added * (added + 2 * residual / propensity)).T

    def rare_treatments(self, repeat: int, among: Mask) -> Floats:
        """Return each treatment's propensity at or below which it is absent, among some rows of the sample."""
        fitted = self.of(self.study.sample, repeat).take(among)
        return np.array([*map(_absent_below, self.propensity(fitted), fitted.took)])

    def identified(self) -> bool:
        """Whether each treatment has a sure arm that is nowhere absent, and so shows its mean for everyone."""
        present = np.all([self.rare_arms(repeat) < 0 for repeat in range(self.study.repeats)], axis=0)
        if any(self.study.unlearnt(self.study.sample, repeat).any() for repeat in range(self.study.repeats)):
            return False
        return bool((self.sure[..., 0] & present).any(axis=1).all())

    def rare_arms(self, repeat: int) -> Floats:
        """Return each arm's chance at or below which it is absent. An arm that is small everywhere is not."""
        arms, own = self.study.fit_instrument().predict(self.study.sample, repeat).T, self.study.sample.z
        return np.array([min(_absent_below(one, own == z), one.mean() / 2) for z, one in enumerate(arms)])


def _least_chance(chances: Floats, happened: Mask, weight: Floats) -> float:
    """Return the highest chance such that, of the rows whose fitted chances it lifts, at least that share are cases.

    A learner's lowest chances are often too low, and a score can grow as the square of their inverse.
    """
    steps, step = np.unique(chances, return_inverse=True)
    rates = np.bincount(step, weight * happened).cumsum() / np.bincount(step, weight).cumsum()
    return float(np.minimum(rates, np.append(steps[1:], 1.0))[rates >= steps].max(initial=0.0))


def _absent_below(chances: Floats, happened: Mask) -> float:
    """Return the fitted chance up to which next to nothing happened, or −1 if there is none.

    A fit could only extrapolate there. A chance of exactly zero marks a row with no overlap, however few such rows are.
    """
    steps, step = np.unique(chances, return_inverse=True)
    people, cases = np.bincount(step).cumsum(), np.bincount(step, happened).cumsum()
    absent = ((cases + 1) * _ABSENT * math.sqrt(len(chances)) <= people) | (cases[-1] == 0) | (steps == 0)
    return float(steps[absent].max(initial=-1.0))
