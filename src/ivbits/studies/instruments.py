"""What a study's data show of its instrument: an amount, a leniency, or a function of the covariates."""

from collections.abc import Sequence

import numpy as np

from ivbits.complier.estimator import Design
from ivbits.complier.projection import Columns, Projection
from ivbits.core.arrays import Floats, Indices
from ivbits.inference.design_effect import ratio
from ivbits.inference.learners.features import Features
from ivbits.inference.variance import renumbered, summed

# A trend over the levels' numbers is clear at this t, and marks an amount if it is this share of their true variance.
_CLEAR_TREND, _MOST_OF_IT = 4.0, 0.5
# A leniency has these correlations with the leave-out mean: within judges, and net of the controls.
_WITHIN_JUDGES, _OVERALL = 0.5, 0.7
# A tree determines an instrument if it leaves this share of what the controls do, but for a few rows at a jump.
_LEFT_BY_A_RULE, _AT_A_JUMP = 0.02, 0.01
_MOST_ROWS_FOR_A_RULE, _MOST_LEAVES = 5000, 512


def is_amount(design: Design, numbers: Sequence[float]) -> bool:
    """Whether the treatment follows the numbers of the instrument's levels, as it would not if they were names."""
    (level,), sample, treatment = design.instruments.factors, design.sample, design.residuals[:, 1]
    sizes = summed(level, sample.mass)
    means, values = ratio(summed(level, sample.mass * treatment), sizes), np.array(numbers[: len(sizes)])
    values -= sizes @ values / sizes.sum()
    between, trend = sizes @ means**2, (sizes * values @ means) ** 2 / (sizes @ values**2)
    by_chance = ratio(summed(level, (sample.mass * (treatment - means[level])) ** 2), sizes).sum()
    clear = trend * (np.count_nonzero(sizes) - 2) > _CLEAR_TREND**2 * (between - trend)
    return bool(clear and trend > _MOST_OF_IT * (between - by_chance))


def leniency_way(design: Design) -> int | None:
    """Return the way of clustering, if any, whose mean treatment without the row's own is the one instrument.

    Within a judge, such a mean falls with the row's own treatment, and between judges it rises with theirs.
    """
    given, sample, treatment = design.instruments, design.sample, design.responses[:, 1]
    for way, judge in enumerate(
        map(renumbered, sample.clusters) if given.values.shape[1] == 1 > given.levels else ()
    ):
        others = ratio(summed(judge, treatment)[judge] - treatment, summed(judge, sample.count)[judge] - 1)
        both = np.column_stack([given.values, others])
        within, overall = (
            _correlation(fit.residuals(both))
            for fit in (Projection(sample, Columns((judge,), both[:, :0])), design.stage.controls)
        )
        if within * np.sign(overall) > _WITHIN_JUDGES and abs(overall) > _OVERALL:
            return way
    return None


def determining(features: Features, instrument: Floats, left: Floats, fold: Indices) -> list[str]:
    """Return the covariates from which a tree tells held-out rows' instrument, far better than the controls do."""
    from sklearn.tree import DecisionTreeRegressor

    rows = np.random.default_rng(0).permutation(len(fold))[:_MOST_ROWS_FOR_A_RULE]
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


def _correlation(columns: Floats) -> float:
    gram = columns.T @ columns
    return float(ratio(gram[0, 1], np.sqrt(gram[0, 0] * gram[1, 1])))
