"""What learners add to the linear core: their held-out predictions, as further controls, and an allowance for bias."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ivbits.complier.anderson_rubin import Bias
from ivbits.complier.estimator import Design, Moment
from ivbits.complier.projection import Columns, Projection
from ivbits.core.arrays import Floats, Indices, ratio
from ivbits.core.parallel import share_out
from ivbits.inference.variance import SMALL_BLOCK, is_function, renumbered, spread_over
from ivbits.studies.linear.learners import DEFAULT, Learner, Lesson, Predict
from ivbits.studies.nuisance.learners import leftovers
from ivbits.studies.nuisance.learners.features import Features
from ivbits.studies.nuisance.shared_error import beyond_noise

# A learner joins if its held-out predictions go with any target by this many standard errors.
_JOINS = 2.0
# The learners have fitted what the smoothers see most easily, so a smoother's finding must be clearer than for bounds.
_STRICTER = 3.0
# The splits' predictions are averaged before they are used, so fewer are needed than for bounds.
_MOST_REPEATS = 4
# The bias that is left is taken to be this many times the one that was found, up to one standard error. Or, if that is
# more, this many times the covariance of the models' noise, which is the only part of their error that the folds show.
_TIMES_FOUND, _TIMES_NOISE = 2.0, 4.0
# The levels of a fixed effect that span this few clusters are kept whole, unless that makes one part this large.
_FEW_CLUSTERS, _LARGEST_PART = 3, 0.25
_BATCH_ROWS, _TARGETS = 10_000, 3


@dataclass(frozen=True, eq=False)
class Schooling:
    """How learners are taught.

    Attributes:
        features: Of every row.
        taught: How many of the first rows they may learn from.
        allows: Whether their bias is allowed for. Where the instrument's chances are known, there is none.
    """

    features: Features
    learners: Mapping[str, Learner]
    taught: int
    folds: int
    repeats: int
    seed: int
    allows: bool

    def part(self, rows: Indices) -> "Schooling":
        return replace(self, features=self.features.take(rows), taught=int((rows < self.taught).sum()))


@dataclass(frozen=True, eq=False)
class Learnt:
    """A design with the learners' controls, and what measures their bias. Axes r count the two responses.

    Attributes:
        names: The learners that joined.
        shared: The covariances of the instrument, in its deviations, with the responses: in what the learners found,
            and in their noise. Axes (part, r).
        missed: What each of some rough smoothers still predicts of the responses, in the first rows.
    """

    design: Design
    names: tuple[str, ...] = ()
    shared: Floats | None = None
    missed: tuple[Floats, ...] = ()

    def allowing(self, moment: Moment, among: Indices | None = None) -> Moment:
        """Allow for bias in a moment of the design, or of some of its rows."""
        sample, index, biases = moment.sample, moment.index, [*moment.score.biases]
        rows = moment.rows if among is None else among[moment.rows]
        for missed in self.missed:
            if (known := rows < len(missed)).any():
                first, scores = sample.part(known), index[known, None] * missed[rows[known]]
                scores *= sample.mass.sum() / first.mass.sum()
                totals, variance = first.mass @ scores, first.covariance(scores - first.mean(scores))
                biases.append(Bias(totals, beyond_noise(np.outer(totals, totals), _STRICTER * variance)))
        if self.shared is not None:
            found, noise = np.sqrt((sample.mass @ index**2) * sample.mass.sum()) * self.shared
            biases.append(Bias(found, _TIMES_FOUND**2 * np.outer(found, found), 1.0))
            biases.append(Bias(noise, _TIMES_NOISE**2 * np.outer(noise, noise)))
        return replace(moment, score=replace(moment.score, biases=tuple(biases)))


def learn(design: Design, moment: Moment, school: Schooling) -> Learnt:
    """Let each learner predict what the controls leave of the instrument and the responses, and keep those that do."""
    first, rng = np.arange(school.taught), np.random.default_rng(school.seed)
    features, whole = school.features.take(first), school.taught == len(design.responses)
    controls = design.stage.controls if whole else design.part(first).stage.controls
    targets, left = (one[first] for one in _targets(design, moment))
    left = controls.residuals(left)
    scale = np.sqrt(controls.sample.mean(left**2))
    targets, left, parts = ratio(targets, scale), ratio(left, scale), kept_whole(design.stage.controls)
    codes: list[int] = []

    def fit(names: Collection[str], repeat: int) -> list[list[Predict | None]]:
        """Return a model for each fold and learner."""
        fold, seed = splits[repeat], school.seed + repeat

        def of_fold(held: int) -> list[Predict | None]:
            seen = np.flatnonzero((fold[first] != held) | (not fold.any()))
            own = Projection(controls.sample.part(seen), controls.columns.part(seen))
            lesson = Lesson(
                features.take(seen),
                own,
                np.asfortranarray(targets[seen]),
                own.residuals(np.asfortranarray(left[seen])),
                seed,
                codes,
            )
            return [school.learners[name](lesson) for name in names]

        tasks = [partial(of_fold, held) for held in range(fold.max() + 1)]
        # A user's estimator has its own ways to use the cores.
        return share_out(tasks) if {*names} <= DEFAULT.keys() else [task() for task in tasks]

    splits = [
        dealt(parts, school.taught, school.folds, rng) for _ in range(min(school.repeats, _MOST_REPEATS))
    ]
    tried = fit(school.learners, 0)
    helps = [_helps(controls, one, left) for one in _held_out(tried, features, splits[0][first])]
    names, columns, shared = [*compress(school.learners, helps)], [], []
    for repeat, fold in enumerate(splits if names else ()):
        models = fit(names, repeat) if repeat else [[*compress(some, helps)] for some in tried]
        each = _held_out(models, school.features, fold)
        weights = _stacked(controls, each[:, first], left)
        columns.append((weights * each).sum(axis=0))
        if school.allows:
            each_fold = np.array(share_out([partial(_mixed, weights, some, features) for some in models]))
            shared.append(_shared(controls, columns[-1][first], each_fold, left) * scale[1:])
    common = [at for at in sorted(set(codes)) if codes.count(at) > school.folds * max(len(columns), 1) / 2]
    # The levels of what clusters or blocks share would be those groups' own, and could absorb the instrument.
    levels = [school.features.codes[:, at] for at in common if school.allows]
    factors = tuple(one for one in levels if parts.max() + 1 == len(parts) or not is_function(one, parts))
    if names or factors:
        added = Columns(factors, np.mean(columns, axis=0) if names else design.responses[:, :0])
        design = replace(design, controls=design.controls + added)
    missed = _missed(design, features, splits[0][first]) if school.allows else ()
    return Learnt(design, tuple(names), np.mean(shared, axis=0) if shared else None, missed)


def kept_whole(controls: Projection) -> Indices:
    """Number the parts that no fold may split: clusters, and groups so small that their residuals mirror each other."""
    sample, parts = controls.sample, np.arange(len(controls.sample.mass))
    clusters = [way.unit for way in sample.ways[: len(sample.clusters)] if way.unit is not None]
    for level in (*clusters, controls.effects.first, *controls.effects.others):
        few = _FEW_CLUSTERS if clusters else SMALL_BLOCK
        tied = (spread_over(level, parts)[level] <= few) | any(level is one for one in clusters)
        offset = parts.max() + 1
        links = coo_array(
            (np.ones(tied.sum()), (parts[tied], offset + level[tied])), (offset + level.max() + 1,) * 2
        )
        joined = renumbered(connected_components(links, directed=False)[1].astype(np.intp)[parts])
        if np.bincount(joined).max() <= _LARGEST_PART * len(parts) or (clusters and level is clusters[0]):
            parts = joined
    return parts


def dealt(parts: Indices, taught: int, folds: int, rng: np.random.Generator) -> Indices:
    """Deal the parts that the first rows are in to the folds at random.

    The rest go round in their own order, so that the pieces of a counted row fall in different folds.
    """
    seen = np.unique(parts[:taught])
    count = min(folds, len(seen))
    fold = np.arange(parts.max() + 1) % count
    fold[rng.permutation(seen)] = np.arange(len(seen)) % count
    return fold[parts]


def _targets(design: Design, moment: Moment) -> tuple[Floats, Floats]:
    """Return the instrument and the responses, and what the linear model leaves of them. Axes (row, target)."""
    given = left = moment.index
    if design.arm is not None and design.chance is not None:
        given, left = design.arm, design.arm - design.chance
    elif design.stage.rank == 1 and design.stage.net is not None:
        given = design.instruments.dense()[:, design.stage.lone]
    return np.column_stack([given, design.responses]), np.column_stack([left, design.residuals])


def _predicted(models: list[Predict | None], features: Features) -> Floats:
    """Axes (learner, row, target)."""
    predicted = np.zeros((len(models), len(features), _TARGETS))
    for rows in np.array_split(np.arange(len(features)), 1 + len(features) // _BATCH_ROWS):
        some = features.take(rows)
        for own, model in zip(predicted, models, strict=True):
            own[rows] = model(some) if model else 0.0
    return predicted


def _mixed(weights: Floats, models: list[Predict | None], features: Features) -> Floats:
    return np.asarray((weights * _predicted(models, features)).sum(axis=0))


def _held_out(models: list[list[Predict | None]], features: Features, fold: Indices) -> Floats:
    """Predict each row by the models that never saw it. A model's own level is noise, so each fold is centred."""
    predicted = np.zeros((len(models[0]), len(fold), _TARGETS))
    each = share_out(
        [partial(_predicted, some, features.take(fold == held)) for held, some in enumerate(models)]
    )
    for held, own in enumerate(each):
        predicted[:, fold == held] = own - own.mean(axis=1, keepdims=True)
    return predicted


def _stacked(controls: Projection, predicted: Floats, left: Floats) -> Floats:
    """Return the learners' weights for each target, which are never negative. Axes (learner, 1, target).

    Free slopes would magnify the differences between like predictions, which are noise from the split.
    """
    from scipy.optimize import nnls

    root = np.sqrt(controls.sample.mass)[:, None]
    targets = zip(predicted.T, (root * left).T, strict=True)
    return np.array([nnls(root * controls.residuals(some), one)[0] for some, one in targets]).T[:, None]


def _helps(controls: Projection, predicted: Floats, left: Floats) -> bool:
    scores, sample = controls.residuals(predicted) * left, controls.sample
    return bool((sample.mass @ scores > _JOINS * np.sqrt(np.abs(np.diag(sample.covariance(scores))))).any())


def _shared(controls: Projection, columns: Floats, each_fold: Floats, left: Floats) -> Floats:
    """Return `Learnt.shared`. The noise is the jackknife's over the folds' models. Axes (fold, row, column)."""
    mass, net = controls.sample.mass / controls.sample.mass.sum(), controls.residuals(columns)
    fitting = np.linalg.pinv((net.T * mass) @ net, 1e-10, hermitian=True) @ (net.T * mass)
    slopes, covariance = fitting @ left, np.zeros(_TARGETS - 1)
    for one in each_fold - each_fold.mean(axis=0):
        apart = controls.residuals(one @ slopes)
        apart -= net @ (fitting @ apart)
        covariance += mass * apart[:, 0] @ apart[:, 1:] * (1 - 1 / len(each_fold))
    found = net @ slopes
    return np.array([mass * found[:, 0] @ found[:, 1:], covariance])


def _missed(design: Design, features: Features, parts: Indices) -> tuple[Floats, ...]:
    first, basis, mass = slice(len(parts)), design.stage.controls.basis, design.sample.mass
    fitted = basis[first] @ ((basis.T * mass) @ design.responses)
    return tuple(leftovers.missed(features, fitted, design.residuals[first], mass[first], [parts]))
