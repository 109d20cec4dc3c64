"""A user's scikit-learn estimator, used as scikit-learn means it or refused by name."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from ivbits.core.arrays import Floats
from ivbits.errors import InputError, Parameter
from ivbits.studies.nuisance.learners.features import Features

# An estimator that takes a sparse matrix gets one past this many columns. No dense one may have more entries.
_MOST_DENSE_COLUMNS, _MOST_DENSE_ENTRIES = 500, 250_000_000


@dataclass(frozen=True, eq=False)
class Estimator:
    """It gets the scaled covariates, and dummies for their levels and for the cells. One with no pair is `alone`."""

    estimator: Any
    seed: int
    alone: bool = False

    @property
    def name(self) -> str:
        steps = getattr(self.estimator, "steps", [("", self.estimator)])
        return " and ".join(type(step).__name__ for _, step in steps)

    def fit(
        self, features: Features, target: Floats, weight: Floats, *, binary: bool
    ) -> Callable[[Features], Floats]:
        from sklearn import config_context
        from sklearn.base import clone
        from sklearn.utils.validation import has_fit_parameter

        # The sample is sorted by its values, which would mislead a splitter that does not shuffle.
        order = np.random.default_rng(self.seed).permutation(len(target))
        features, target, weight = features.take(order), target[order], weight[order]
        with self._refusing("cannot be fitted"):
            model, weights = clone(self.estimator), {"sample_weight": weight} if np.ptp(weight) else {}
            for part in _parts(model):
                if getattr(part, "random_state", self.seed) is None:
                    part.random_state = self.seed
            routed = bool(weights) and not has_fit_parameter(model, "sample_weight")
            with config_context(enable_metadata_routing=routed):
                for part in _parts(model) if routed else ():
                    _request_weights(part)
                model.fit(_matrix(model, features), target, **weights)
        return partial(self._predict, model)

    def _predict(self, model: Any, features: Features) -> Floats:
        with self._refusing("cannot predict"):
            matrix = _matrix(model, features)
            found = model.predict_proba(matrix)[:, 1] if classifies(model) else model.predict(matrix)
            return np.asarray_chkfinite(found, float).reshape(len(features))

    @contextmanager
    def _refusing(self, failure: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise InputError("The ", Parameter("learner"), f" {self.name} {failure}: {error}") from error


def classifies(estimator: Any) -> bool:
    from sklearn.base import is_classifier

    tagged = hasattr(estimator, "__sklearn_tags__")
    return hasattr(estimator, "predict_proba") or (tagged and is_classifier(estimator))


def by_kind(learner: Any) -> dict[str, Any]:
    """Return the "classifier" and the "regressor" among what a user gave."""
    given = list(learner) if isinstance(learner, tuple | list) else [] if learner is None else [learner]
    for one in given:
        if isinstance(one, type) or not all(hasattr(type(one), name) for name in ("predict", "get_params")):
            raise InputError(
                Parameter("learner"),
                f" must be a scikit-learn estimator, such as RandomForestClassifier(), not {one!r}.",
            )
        # A stack shows its methods only once it is fitted.
        stacks = any(hasattr(part, "final_estimator") for part in _parts(one))
        if classifies(one) and not (stacks or hasattr(one, "predict_proba")):
            raise InputError(
                "A classifier for ", Parameter("learner"), f" needs predict_proba, which {one!r} lacks."
            )
    kinds = {"classifier" if classifies(one) else "regressor": one for one in given}
    if len(kinds) < len(given):
        raise InputError(
            "A pair for ", Parameter("learner"), " is a classifier with predict_proba and a regressor."
        )
    return kinds


def _parts(thing: Any) -> Iterator[Any]:
    """Yield an estimator and all that its parameters hold: steps, splitters, and the candidates in a grid."""
    yield thing
    if hasattr(type(thing), "get_params"):
        thing = thing.get_params(deep=False)
    if isinstance(thing, dict | list | tuple):
        for one in thing.values() if isinstance(thing, dict) else thing:
            yield from _parts(one)


def _request_weights(part: Any) -> None:
    """Have metadata routing give the weights to one part of an estimator, and to what scores it in a search."""
    from sklearn.metrics import get_scorer
    from sklearn.utils.validation import has_fit_parameter

    if not hasattr(type(part), "fit"):
        return
    if has_fit_parameter(part, "sample_weight"):
        part.set_fit_request(sample_weight=True)
    elif hasattr(part, "predict") and sum(hasattr(one, "fit") for one in _parts(part)) == 1:
        raise TypeError(f"the study has weights, but {type(part).__name__} takes no sample_weight.")
    if hasattr(part, "set_score_request"):
        part.set_score_request(sample_weight=True)
    if hasattr(scorer := get_scorer(getattr(part, "scoring", None)), "set_score_request"):
        part.scoring = scorer.set_score_request(sample_weight=True)


def _matrix(model: Any, features: Features) -> Any:
    from sklearn.utils import get_tags

    fixed = [at for at, factor in enumerate(features.factors) if not factor.optional]
    parts = [sparse.csr_array(features.values), features.dummies(fixed), features.cell_dummies()[:, 1:]]
    matrix = sparse.hstack(parts, "csr")
    tagged = hasattr(model, "__sklearn_tags__")
    if matrix.shape[1] > _MOST_DENSE_COLUMNS and tagged and get_tags(model).input_tags.sparse:
        # scikit-learn's trees and several of its solvers take only 32-bit indices.
        matrix.indices, matrix.indptr = matrix.indices.astype("i4"), matrix.indptr.astype("i4")
        return matrix
    if np.prod(matrix.shape) > _MOST_DENSE_ENTRIES:
        raise MemoryError(f"it takes no sparse matrix, and {matrix.shape[1]:,} dense columns are too many.")
    return matrix.toarray()
