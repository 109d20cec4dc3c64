"""What a study's data show of its instrument: an amount, a leniency, no lottery, or a function of the covariates."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy.special import chdtrc

from ivbits.complier.estimator import Design
from ivbits.complier.model import Column
from ivbits.complier.projection import Columns, Projection
from ivbits.core.arrays import Floats, Indices, columns_of, ratio
from ivbits.inference.variance import Sample, crossed, renumbered, spread_over, summed
from ivbits.studies.nuisance.learners.features import Features

# A trend over the levels' numbers is clear at this t.
_CLEAR_TREND = 3.5
# A leniency has these correlations with the leave-out mean: within judges, and net of the controls. Its slope on that
# mean is up to this many times as steep within judges, and any steeper if it leaves out more than the row.
_WITHIN_JUDGES, _OVERALL, _STEEPER = 0.5, 0.7, 1.5
_BETWEEN_JUDGES = 0.02
# Rows that tie in a leave-out mean share their treatment: they leave less than this part of its variance.
_LEFT_BY_TIES = 0.5
# An arm depends on a covariate if chance would show as much this rarely.
_NOT_A_LOTTERY, _MOST_COLUMNS = 1e-4, 8
# A tree determines an instrument if it leaves this share of what the controls do, but for a few rows at a jump.
_LEFT_BY_A_RULE, _AT_A_JUMP = 0.02, 0.01
_MOST_LEAVES = 512
_ROWS_LOOKED_AT, _CLUSTERS_LOOKED_AT = 2000, 20


def is_amount(design: Design, numbers: Sequence[float]) -> bool:
    """Whether the treatment follows the numbers of the instrument's levels, as it would not if they were names."""
    (level,), sample, treatment = design.instruments.factors, design.sample, design.residuals[:, 1]
    sizes = summed(level, sample.mass)
    means, values = ratio(summed(level, sample.mass * treatment), sizes), np.array(numbers[: len(sizes)])
    values -= sizes @ values / sizes.sum()
    between, trend = sizes @ means**2, (sizes * values @ means) ** 2 / (sizes @ values**2)
    return bool(trend * (np.count_nonzero(sizes) - 2) > _CLEAR_TREND**2 * (between - trend))


def is_set_by_cluster(design: Design) -> bool:
    """Whether each cluster has one level, mostly its own, as it has a rainfall, and those are not its numbers."""
    level = renumbered(design.instruments.factors[0])
    clusters = [renumbered(way) for way in design.sample.clusters]
    named = any((way == level).all() for way in clusters)
    return design.stage.nested and not named and any(spread_over(way, level).max() == 1 for way in clusters)


def judges_of(design: Design, treatment: Floats) -> tuple[int, Indices] | None:
    """Return the judges whose mean treatment, without the row's own, is the instrument, and their way of clustering.

    Within a judge, such a mean falls with the row's own treatment, and between judges it rises with theirs. A judge is
    a cluster, or a cluster within a fixed effect.
    """
    given, sample, count = design.instruments, design.sample, design.sample.count
    for way, cluster in enumerate(sample.clusters if given.values.shape[1] == 1 > given.levels else ()):
        # A look at a few whole clusters spares nearly every study the rest.
        step = min(len(count) // _ROWS_LOOKED_AT, (cluster.max() + 1) // _CLUSTERS_LOOKED_AT) + 1
        few = np.flatnonzero((np.arange(cluster.max() + 1) % step == 0).take(cluster))
        for factors in ((), *zip(design.controls.factors)):
            some = crossed(cluster[few], *(one[few] for one in factors))
            if (
                len(few)
                and abs(_within(given.values[few], treatment[few], count[few], some)[1])
                < 0.8 * _WITHIN_JUDGES
            ):
                continue
            judge = renumbered(crossed(cluster, *factors))
            pair, within, steep = _within(given.values, treatment, count, judge)
            overall, slope = _fit(design.stage.controls.residuals(pair), count)
            # A strong instrument within absorbed groups passes those two tests, but its sign is the same between them.
            means = (summed(judge, count * treatment) / summed(judge, count))[judge]
            raw = columns_of([given.values, means])
            if _fit(raw - count @ raw / count.sum(), count)[0] * np.sign(overall) < _BETWEEN_JUDGES:
                continue
            by_row = abs(steep) < _STEEPER * abs(slope) or len(sample.clusters) > 1
            if abs(overall) > _OVERALL and within * np.sign(overall) > _WITHIN_JUDGES and by_row:
                return way, judge
    return None


def _within(
    instrument: Floats, treatment: Floats, count: Floats, judge: Indices
) -> tuple[Floats, float, float]:
    """Return the instrument beside the leave-out mean, and their correlation and slope within judges."""
    others = ratio(summed(judge, count * treatment)[judge] - treatment, summed(judge, count)[judge] - 1)
    pair, sample = columns_of([instrument, others]), Sample(np.ones(len(count)), count)
    return pair, *_fit(Projection(sample, Columns.of(count, judge)).residuals(pair), count)


def leak(design: Design, treatment: Floats) -> Floats | None:
    """Return `Design.leak` if the one instrument is a leave-out mean of a discrete treatment, by judges unknown.

    Rows that tie in it are one judge's. A fixed effect's mean of it holds their own treatment, as far as they make up
    its level.
    """
    given, controls, count = design.instruments, design.stage.controls, design.sample.count
    if given.factors or given.values.shape[1] > 1 or not design.controls.factors:
        return None
    gap = np.average(given.values[:, 0] - treatment, weights=count)
    if not gap**2 < np.cov(treatment, aweights=count, bias=True) / 100:
        return None
    tie = np.unique(given.values[:, 0], return_inverse=True)[1]
    cell, left = crossed(tie, controls.effects.first), controls.residuals(treatment[:, None])[:, 0]

    def total(group: Indices, values: Floats = count) -> Floats:
        return summed(group, values)[group]

    def unexplained(group: Indices) -> float:
        rest = treatment - total(group, count * treatment) / total(group)
        return float(count @ rest**2 / (count @ left**2) / (1 - group.max() / count.sum()))

    if not (cell.max() < count.sum() / 2 and left.any() and unexplained(cell) < _LEFT_BY_TIES):
        return None
    # Judges of few cases tie with each other, and are then taken to lie within the fixed effect, which is the worst.
    judge = tie if unexplained(tie) < _LEFT_BY_TIES / 5 else cell
    shared = (
        total(crossed(judge, one)) / total(one) for one in (controls.effects.first, *controls.effects.others)
    )
    return np.asarray(-sum(shared) / total(judge) * left)


def unbalanced(design: Design, covariates: Iterable[Column]) -> str | None:
    """Name a covariate on which an instrument clearly depends, within the design's fixed effects."""
    if design.stage.net is None:
        return None
    sample, columns, p_values = design.stage.sample, design.stage.net[:, :_MOST_COLUMNS], {}
    for name, values in covariates:
        left = design.stage.controls.residuals(np.nan_to_num(values)[:, None])
        # The pooled variance guards against a rare level.
        pooled = sample.mean(columns**2) * (sample.mass * sample.weight @ left**2)
        variances = np.maximum(sample.variances(columns * left), pooled)
        p_values[name] = chdtrc(1, ratio((sample.mass @ (columns * left)) ** 2, variances).max())
    level = _NOT_A_LOTTERY / columns.shape[1]
    return next((name for name, p_value in p_values.items() if p_value * len(p_values) < level), None)


def determining(
    features: Features, instrument: Floats, left: Floats, fold: Indices, rows: Indices
) -> list[str]:
    """Return the covariates from which a tree tells held-out rows' instrument, far better than the controls do."""
    from sklearn.tree import DecisionTreeRegressor

    seen, held = rows[fold[rows] > 0], rows[fold[rows] == 0]
    if not (len(seen) and len(held)):
        return []
    tree = DecisionTreeRegressor(max_leaf_nodes=_MOST_LEAVES, random_state=0).fit(
        features.places[seen], instrument[seen]
    )
    errors, linear = (
        np.sort((instrument[held] - tree.predict(features.places[held])) ** 2),
        np.sort(left[held] ** 2),
    )
    most = len(held) - round(_AT_A_JUMP * len(held))
    # The few rows of a rare arm are no jump: they are all that the instrument has.
    typical = linear[:most].sum() > linear.sum() / 2 and linear.mean() > np.mean(left**2) / 2
    if not (typical and errors[:most].sum() < _LEFT_BY_A_RULE * linear[:most].sum()):
        return []
    used = tree.feature_importances_ > _LEFT_BY_A_RULE
    return list(
        dict.fromkeys(column.covariate for column, one in zip(features.columns, used, strict=True) if one)
    )


def _fit(columns: Floats, count: Floats) -> tuple[float, float]:
    """Return the correlation of two centred columns, and the slope of the first on the second."""
    gram = (columns.T * count) @ columns
    return float(ratio(gram[0, 1], np.sqrt(gram[0, 0] * gram[1, 1]))), float(ratio(gram[0, 1], gram[1, 1]))
