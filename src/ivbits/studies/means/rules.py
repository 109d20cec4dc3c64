"""Rules that score rows, each chosen on the folds that it does not score."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ivbits.core.arrays import Floats, Indices, Mask, normalised
from ivbits.data.rows import Rows
from ivbits.inference.mean import Estimate, Mean
from ivbits.studies.means.charges import ARM, Coin, Design
from ivbits.studies.means.fits import Fitted, MeanFits
from ivbits.studies.means.tuning import Choice, Chooser, Problem, Weighting
from ivbits.studies.nuisance.absence import absent_below

# Rules are tuned for a confidence limit at this level, whatever level is asked for.
_TUNING_ALPHA = 0.025
_SHARPNESS = (0.0, 1.0, 2.0, 4.0, 8.0, 16.0, 64.0)
# Counted in rows times arms.
_SEARCH_SIZE = 400
_CHUNK_SIZE = 2**14
_FEWEST_ROWS = 24
# A row that lacks an arm can be biased where others cannot, so the search is this much likelier to see it.
_ARM_LACKING = 20.0
_STEP = 1e-6


@dataclass(frozen=True)
class Combination:
    """E[1(among)·Σ_j coefficient_j·Y_j], over the treatments of the fits. Zeros make a test of the limits.

    Attributes:
        counterfactual: Whether it is instead the first term alone, and only for those who took the second treatment.
        ends: The least and the greatest possible outcome, which may be infinite.
    """

    fits: MeanFits
    coefficients: Floats
    among: Callable[[Rows], Mask]
    counterfactual: bool
    exchangeable: bool
    ends: Floats

    def worst(self, fitted: Fitted, sharpness: float | Floats = 0.0) -> Floats:
        """Return scores that rest on the ends alone. Axes (term, row)."""
        if not self.counterfactual:
            return within_range(fitted, self.coefficients, self.ends, sharpness)
        return np.outer([(self.coefficients[0] * self.ends).min(), 0.0], fitted.took[1])

    def from_sure_arms(self, rows: Rows, repeat: int) -> Floats:
        """Return scores from the arms where everyone has the treatment, whose mean is the goal itself."""
        fitted, sure = self.fits.of(rows, repeat), self.fits.sure
        chance = (fitted.cells * sure).sum(axis=1, keepdims=True)
        weights = sure / np.where(chance > 0, chance, np.nan)
        return np.asarray(self.among(rows) * (self.coefficients @ unconfounded(fitted, weights)))


@dataclass(frozen=True)
class Limits:
    """Limits on I_z, on I_x, and on each E d_j² + exchange·(I_z + I_x). The first two count only if exchange is 0.

    Attributes:
        terms: Gives, for rows and a split, scores whose means are the limits. Axes (row, limit).
    """

    terms: Callable[[Rows, int], Floats]
    exchange: float = 0.0


class Ranged:
    """The rule for an outcome that lies between two ends, with no limit on confounding."""

    def __init__(self, goal: Combination) -> None:
        self._goal, study = goal, goal.fits.study
        tried = _SHARPNESS if goal.exchangeable else _SHARPNESS[:1]
        self._sharpness = np.zeros((study.repeats, study.folds))
        self._absent = [
            absent_below(study.sample, study.fit_instrument().predict(study.sample, repeat))[:, None]
            for repeat in range(study.repeats)
        ]
        for repeat in range(study.repeats):
            fitted, among = self._fitted(study.sample, repeat), goal.among(study.sample)
            scores = np.array([among * goal.worst(fitted, one).sum(axis=0) for one in tried]).T
            for fold in range(study.folds):
                reached = _estimate(study.sample, scores, study.training(repeat, fold)).lower(_TUNING_ALPHA)
                self._sharpness[repeat, fold] = tried[reached.argmax()]

    def scores(self, rows: Rows, repeat: int) -> Floats:
        """Return scores whose mean is at most the goal."""
        goal = self._goal
        sharpness = self._sharpness[repeat, goal.fits.study.fold_of(rows, repeat)]
        return np.asarray(goal.among(rows) * goal.worst(self._fitted(rows, repeat), sharpness).sum(axis=0))

    def _fitted(self, rows: Rows, repeat: int) -> Fitted:
        """Give no chance to an absent arm, where no residual would correct what the fits say."""
        fitted = self._goal.fits.of(rows, repeat)
        return fitted._replace(arms=np.where(fitted.arms > self._absent[repeat], fitted.arms, 0.0))


class Limited:
    """The rule under limits on influence and variance.

    Args:
        absent: For each split and treatment, the propensity at or below which rows are bounded by the ends alone.
            If those are infinite, such a row has no score, unless this is a test of the limits.
    """

    def __init__(self, goal: Combination, limits: Limits, absent: Floats) -> None:
        self._goal, self._limits, self._absent = goal, limits, absent
        repeats = range(goal.fits.study.repeats)
        self._rare_arms = [goal.fits.rare_arms(repeat)[:, None].clip(0) for repeat in repeats]
        chooser = Chooser(goal.exchangeable)
        self._choices = [self._choose(chooser, repeat) for repeat in repeats]

    def scores(self, rows: Rows, repeat: int) -> Floats:
        """Return scores whose mean is at most the goal."""
        goal, fitted = self._goal, self._goal.fits.of(rows, repeat)
        inside, folds = self._inside(rows, fitted, repeat), goal.fits.study.fold_of(rows, repeat)
        scores, limits = np.zeros(len(rows)), self._limits.terms(rows, repeat)
        for fold, choice in enumerate(self._choices[repeat]):
            held = np.flatnonzero(folds == fold)
            for part in np.array_split(held, 1 + len(held) * fitted.arms.shape[1] // _CHUNK_SIZE):
                scores[part] = self._score(fitted.take(part), inside[:, part], repeat, choice)
            scores[held] -= limits[held] @ choice.multipliers
        outside = goal.among(rows) & ~inside & (goal.coefficients != 0)[:, None]
        if np.isfinite(goal.ends).all():
            return np.asarray(scores + (goal.worst(fitted) * outside).sum(axis=0))
        return np.where(outside.any(axis=0), np.nan, scores)

    def _score(self, fitted: Fitted, inside: Mask, repeat: int, choice: Choice) -> Floats:
        design, weighting = self._weigh(fitted, inside, repeat)
        weights = weighting.at(choice.tilt)
        centre, charge = charged(fitted, design, weights, choice)
        counted = self._goal.coefficients[:, None] * inside * centre
        residual = fitted.own(weights) * fitted.took * (fitted.outcome - centre)
        if self._goal.counterfactual:
            return np.asarray(counted[0] * fitted.took[1] + residual[0] - charge)
        return np.asarray((counted + residual).sum(axis=0) - charge)

    def _inside(self, rows: Rows, fitted: Fitted, repeat: int) -> Mask:
        """Return the rows in which each term is bounded by the limits. Axes (term, row)."""
        present = self._goal.fits.propensity(fitted) > self._absent[repeat, :, None].clip(0)
        return np.asarray(
            (present[[0, 0]] if self._goal.counterfactual else present) & self._goal.among(rows)
        )

    def _weigh(self, fitted: Fitted, inside: Mask, repeat: int) -> tuple[Design, Weighting]:
        design, goal = Design(fitted.arms, Coin(fitted.chances)), self._goal
        cells, present = fitted.cells * inside[:, None], fitted.arms > self._rare_arms[repeat]
        weighting = Weighting.of(cells, fitted.chances, goal.coefficients[:, None, None], present)
        if goal.counterfactual:
            # The controls stand in for the treated, whose own shift in Y_control is a second term, with no outcome.
            for part in weighting:
                part[0] *= fitted.cells[1].sum(axis=0)
            weighting.pooled[1], weighting.lean[1] = -goal.coefficients[0] * inside[0], 0.0
        return design, weighting

    def _choose(self, chooser: Chooser, repeat: int) -> list[Choice]:
        goal, study = self._goal, self._goal.fits.study
        rows, choices = study.sample, []
        fitted = goal.fits.of(rows, repeat)
        inside = self._inside(rows, fitted, repeat)
        pooled, lean = (unconfounded(fitted, part) for part in self._weigh(fitted, inside, repeat)[1])
        columns = np.column_stack([pooled.sum(axis=0), *lean, self._limits.terms(rows, repeat)])
        hardness = (inside / fitted.cells.sum(axis=1).clip(1e-12) ** 2).sum(axis=0) + 1e-6
        hardness *= np.where((fitted.arms[0] > self._rare_arms[repeat]).all(axis=0), 1.0, _ARM_LACKING)
        count = max(_SEARCH_SIZE // fitted.arms.shape[1], _FEWEST_ROWS)
        for fold in range(study.folds):
            training = study.training(repeat, fold)
            estimate = _estimate(rows, columns, training)
            few, mass = _representatives(hardness, rows.weight * training, count)
            problem = Problem(
                *self._weigh(fitted.take(few), inside[:, few], repeat),
                mass,
                estimate.value,
                # The held-out scores are averaged over all rows, and not over these alone.
                np.nan_to_num(estimate.covariance, posinf=0.0) * training.sum() / study.description.n,
                self._limits.exchange,
                estimate.critical(_TUNING_ALPHA),
            )
            choices.append(chooser.choose(problem))
        return choices


def _estimate(rows: Rows, scores: Floats, among: Mask) -> Estimate:
    mean = Mean()
    mean.add(rows.take(among), scores[among])
    return mean.estimate()


def _representatives(hardness: Floats, weight: Floats, count: int) -> tuple[Indices, Floats]:
    """Return rows and their shares that stand for all. Rows with poor overlap set the duals, so favour them."""
    order = np.argsort(hardness, kind="stable")
    reach = np.cumsum((weight * hardness)[order])
    steps = (np.arange(count) + 0.5) / count * reach[-1]
    few, times = np.unique(order[np.searchsorted(reach, steps)], return_counts=True)
    return few, times * reach[-1] / (count * hardness[few] * weight.sum())


def unconfounded(fitted: Fitted, weights: Floats) -> Floats:
    """Return the doubly robust scores of the weighted means. Axes (term, row)."""
    expected = (fitted.cells * weights * fitted.means).sum(axis=ARM)
    return np.asarray(
        expected + fitted.own(weights) * fitted.took * (fitted.outcome - fitted.own(fitted.means))
    )


def charged(fitted: Fitted, design: Design, weights: Floats, choice: Choice) -> tuple[Floats, Floats]:
    """Return each term's centre ĉ and each row's charge C, for equation (3) of docs/proofs/means.md."""
    terms, size = len(weights), np.abs(weights)
    # The centre is what the bound gains as the weights grow, which makes the score insensitive to their sum.
    grown = weights + _STEP * size * np.eye(1 + terms, terms, -1)[..., None, None]
    charge, mass = choice.route(grown, design, choice.duals), fitted.cells * size
    expected, total = charge.expected(design), mass.sum(axis=ARM)
    gain = (mass * fitted.means).sum(axis=ARM) - (expected[1:] - expected[0]) / _STEP
    moved = fitted.own(charge.slope[0]) * (fitted.took - fitted.own(fitted.chances))
    return gain / np.where(total > 0, total, 1.0), fitted.own(charge.level[0, 0]) + moved.sum(axis=0)


def within_range(fitted: Fitted, coefficients: Floats, ends: Floats, sharpness: float | Floats) -> Floats:
    """Return scores that give each unseen outcome its worst value, in the arms where that costs least.

    A `sharpness` of 0 uses no fit, and needs no exchangeable instrument. An arm with no chance is never used.
    Axes (term, row).
    """
    low, high = ends
    worst = np.where(coefficients > 0, low, high)[:, None]
    scale = np.sign(coefficients)[:, None] / (high - low)
    seen = fitted.took * (fitted.outcome - worst) * scale
    expected = fitted.chances * (fitted.means.clip(low, high) - worst[..., None]) * scale[..., None]
    expected = expected * (fitted.arms > 0)
    # Arms are compared by ratio, since a generous range makes every gain a small fraction of it.
    best = expected.max(axis=ARM, keepdims=True)
    shares = normalised(fitted.arms * (expected / np.where(best > 0, best, 1.0)) ** sharpness, ARM)
    weights = fitted.own(shares / np.where(fitted.arms > 0, fitted.arms, np.inf))
    leaning = (shares * expected).sum(axis=ARM) + weights * (seen - fitted.own(expected))
    gain = np.where((best[:, 0] > 0) & (sharpness > 0), leaning, seen)
    return np.asarray(coefficients[:, None] * worst + (np.abs(coefficients) * (high - low))[:, None] * gain)
