"""Learners of what a linear model leaves. Each predicts all targets at once, since bias needs a shared shape."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from ivbits.complier.projection import Projection, orthonormal
from ivbits.core.arrays import Floats, columns_of, mixed
from ivbits.errors import InputError, Parameter
from ivbits.studies.nuisance.learners.estimator import Estimator, classifies
from ivbits.studies.nuisance.learners.features import Features
from ivbits.studies.nuisance.learners.leftovers import ROWS_FOR_A_PRODUCT
from ivbits.studies.nuisance.learners.terms import ROUNDS, Terms, Waves, in_nodes

# Returns axes (row, target).
Predict = Callable[[Features], Floats]

# Each penalty is the number of rows that a term needs to be half trusted. That of the rules is for each tree.
_RIDGE, _RULE_RIDGE = 4.0, 8.0
# Values are clipped, and directions with less spread are dropped, or a few rows would carry a product.
_MOST_DEVIATIONS, _LEAST_SPREAD = 3.0, 0.1
_LEAVES_IN_ALL, _LEAST_IN_A_LEAF, _MOST_ROWS_FOR_A_TREE, _COLUMNS_TRIED = 96, 10, 20_000, 0.8


@dataclass(frozen=True, eq=False)
class Lesson:
    """The rows that a learner may see. Even their linear model is their own, or it would tell of the held-out rows.

    Attributes:
        targets: With axes (row, target).
        left: What the controls leave of them.
        codes: Gains the positions of any whole-number covariates whose every value has an effect of its own.
    """

    features: Features
    controls: Projection
    targets: Floats
    left: Floats
    seed: int
    codes: list[int]

    @cached_property
    def weight(self) -> Floats:
        return np.asarray(self.controls.sample.mass / self.controls.sample.mass.mean())

    def slopes(self, basis: Floats, targets: Floats, penalty: float = _RIDGE, *, net: bool = False) -> Floats:
        """Return ridge slopes within the fixed effects or, if `net`, given all the controls."""
        controls, mass, even = self.controls, self.controls.sample.mass, self.controls.sample.even
        # Taking out cross-products is quicker than projecting the columns, and the penalty hides its rounding.
        taken = [controls.basis] * net
        if len(controls.effects.sizes) > 1:
            basis = controls.effects.residuals(basis)
        else:
            taken.append(np.full((len(mass), 1), mass.sum() ** -0.5))
        weighted = basis if even else basis * mass[:, None]
        shared = np.hstack([weighted.T[:, :0], *(weighted.T @ one for one in taken)])
        normal = weighted.T @ basis - shared @ shared.T + penalty * mass.mean() * np.eye(basis.shape[1])
        return np.asarray(np.linalg.solve(normal, weighted.T @ targets))

    def regress(self, basis: Predict, penalty: float = _RIDGE) -> tuple[Predict, Floats]:
        """Fit `left` on a basis that is net of the controls too. Return the fit, and its residuals."""
        slopes = self.slopes(seen := basis(self.features), self.left, penalty, net=True)
        return lambda some: mixed(basis(some), slopes), self.left - self.controls.residuals(
            mixed(seen, slopes)
        )


Learner = Callable[[Lesson], Predict | None]


def splines(lesson: Lesson) -> Predict | None:
    """Fit the curves, products and surfaces that any target's residuals call for."""
    features, left, predict = lesson.features, lesson.left, None
    terms = Terms(features, lesson.weight)
    tried = terms.candidates(features)
    for _ in range(ROUNDS):
        if not terms.grow_any(tried, left * lesson.weight[:, None]):
            break
        predict, left = lesson.regress(partial(_beyond_lines, terms))
    lesson.codes.extend(at for at in terms.factors if features.factors[at].optional)
    return predict


def _beyond_lines(terms: Terms, features: Features) -> Floats:
    return terms.design(features)[:, len(features.columns) :]


def index_curves(lesson: Lesson) -> Predict:
    """Fit a curve in each target's linear fit, as where a chance levels off."""
    values = lesson.features.values
    slopes = lesson.slopes(values, lesson.controls.effects.residuals(lesson.targets))
    curves = [(one, Waves.of(values @ one, round(len(values) ** 0.25))) for one in slopes.T]
    return lesson.regress(lambda some: columns_of([waves(some.values @ one) for one, waves in curves]))[0]


def all_products(lesson: Lesson) -> Predict | None:
    """Fit all squares and products at once, since many that are each too weak to be admitted can add up."""
    values, weight = lesson.features.values, lesson.weight
    if values.shape[1] * (values.shape[1] + 1) / 2 * ROWS_FOR_A_PRODUCT > len(values):
        return None
    whitening = np.linalg.pinv(orthonormal(values, weight / len(weight))[1], _LEAST_SPREAD)

    def axes(values: Floats) -> Floats:
        return np.asarray(mixed(values, whitening).clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS))

    seen = axes(values)
    forms = [(seen.T * pull) @ seen / (2 * len(weight)) for pull in weight * lesson.left.T]

    def predict(some: Features) -> Floats:
        own = axes(some.values)
        return columns_of(np.einsum("ik,ik->i", mixed(own, form), own) for form in forms)

    return predict


def rules(lesson: Lesson) -> Predict:
    """Fit the boxes that a few small trees cut, as in RuleFit (Friedman and Popescu, 2008), but with a ridge.

    The trees see the targets' linear part too, since that is what points to a box's edges.
    """
    from sklearn import config_context
    from sklearn.tree import DecisionTreeRegressor

    places, targets = lesson.features.places, lesson.controls.effects.residuals(lesson.targets)
    rows, rng = min(len(places), _MOST_ROWS_FOR_A_TREE), np.random.RandomState(lesson.seed)
    leaves = round(rows ** (1 / 3)) + 1
    options = {"max_leaf_nodes": leaves, "max_features": _COLUMNS_TRIED, "random_state": rng}
    options["min_weight_fraction_leaf"], trees = min(_LEAST_IN_A_LEAF / rows, 0.5), []
    # A forest's own checks take longer than trees this small.
    with config_context(skip_parameter_validation=True):
        for drawn in rng.randint(len(places), size=(_LEAVES_IN_ALL // leaves, rows)):
            some, times = np.unique(drawn, return_counts=True)
            trees.append(
                DecisionTreeRegressor(**options).fit(places[some], targets[some], times, check_input=False)
            )

    def boxes(some: Features) -> Floats:
        return columns_of(in_nodes(tree, some) for tree in trees)

    return lesson.regress(boxes, _RULE_RIDGE * len(trees))[0]


def users(estimator: Estimator, lesson: Lesson) -> Predict:
    """Fit a user's regressor to what is left of each target, or a classifier to each target that has two values."""
    binary = classifies(estimator.estimator)
    models = [
        estimator.fit(
            lesson.features, 1.0 * (one > one.min()) if binary else one, lesson.weight, binary=binary
        )
        if not binary or len(np.unique(one)) == 2
        else None
        for one in (lesson.targets if binary else lesson.left).T
    ]
    if estimator.alone and not any(models):
        raise InputError(
            "The ",
            Parameter("learner"),
            f" {estimator.name} is a classifier, but none of the instrument, the treatment and the outcome has two "
            "values. Give a regressor too.",
        )
    return lambda some: np.column_stack([model(some) if model else np.zeros(len(some)) for model in models])


DEFAULT: dict[str, Learner] = {
    "splines": splines,
    "index curves": index_curves,
    "all products": all_products,
    "tree rules": rules,
}
