"""A study's rows with the instrument left out, to see what a limit on confounding gives by itself."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from threading import Lock
from weakref import WeakKeyDictionary

from ivbits.core.variable import numbered
from ivbits.data.rows import Rows, Store
from ivbits.studies.nuisance.crossfit import CrossFit

_KEPT: WeakKeyDictionary[CrossFit, CrossFit] = WeakKeyDictionary()


def without_instrument(study: CrossFit) -> CrossFit:
    """Return the study with everyone in one arm. It has only the first split, which keeps a comparison cheap."""
    if study not in _KEPT:
        people, folds = study.people, copy(study._folds)
        folds.repeats, cells = 1, people.description.cells.sum(axis=1, keepdims=True)
        described = replace(
            people.description, instrument=numbered("no instrument", 1), instruments=(), cells=cells
        )
        alone = CrossFit(
            replace(people, store=_OneArm(people.store), description=described),
            partial(copy, folds),
            study.learners,
        )
        if study.with_lost is not None:
            alone.keep_lost(without_instrument(study.with_lost))
        _KEPT[study] = alone
    return _KEPT[study]


class _OneArm(Store):
    def __init__(self, store: Store) -> None:
        self._store, self._held, self._lock = store, [_in_one_arm(store.sample)], Lock()
        self.people, self.given = store.people, None

    def __iter__(self) -> Iterator[Rows]:
        return chain([self.sample], map(_in_one_arm, islice(self._store, 1, None)))


def _in_one_arm(rows: Rows) -> Rows:
    return replace(rows, axes=rows.axes | {"z": 0 * rows.z})
