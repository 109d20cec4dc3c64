"""Splitting rows into folds, so that no model has seen a row that depends on one that it scores."""

import numpy as np

from ivbits.core.arrays import Indices, Mask
from ivbits.data.rows import Rows
from ivbits.data.rows.people import People
from ivbits.inference.variance import spread_over

# With two ways, each is cut into this many parts. A fold is a pair of parts, and its model sees neither
# (Chiang, Kato, Ma and Sasaki, 2022).
_MOST_PARTS_OF_TWO_WAYS = 3
# The share of rows whose level of a covariate may be in no other cluster, while clusters are kept whole.
_MOST_UNLEARNT = 0.05


class Folds:
    """Repeated random splits. A row outside the sample gets a fold too: its cluster's, if it has one.

    Attributes:
        notes: On any way of clustering that the folds cannot keep whole.
    """

    def __init__(self, people: People, folds: int, repeats: int, rng: np.random.Generator) -> None:
        sample, (ways, self.notes) = people.store.sample, _kept_whole(people)
        self._ways, self.asked, self.repeats = ways, folds, repeats
        # The rows of a level of the largest fixed effect must be in different folds to predict each other.
        largest = max(people.always_levels, key=people.sizes.__getitem__, default=None)
        strata = sample.serial * 0 if largest is None else sample.levels[largest] + 1
        seen = [np.unique(units) for units in self._units(sample)]
        most = folds if len(seen) == 1 else min(folds, _MOST_PARTS_OF_TWO_WAYS)
        self._parts = [min(most, len(units)) for units in seen]
        self.count = int(np.prod(self._parts))
        self._seen = seen
        groups = [np.zeros_like(units) for units in seen] if ways else [strata[np.argsort(sample.serial)]]
        self._dealt = [
            [_deal(one, parts, rng) for one, parts in zip(groups, self._parts, strict=True)]
            for _ in range(repeats)
        ]
        self._sample, self._of_sample = sample, [self._parts_of(sample, repeat) for repeat in range(repeats)]

    def _units(self, rows: Rows) -> list[Indices]:
        return [rows.clusters[:, way] for way in self._ways] or [rows.serial]

    def _parts_of(self, rows: Rows, repeat: int) -> list[Indices]:
        """Units that the sample lacks go round the parts in turn, from the next unit that it has."""
        ways = zip(self._units(rows), self._seen, self._dealt[repeat], self._parts, strict=True)
        return [
            (dealt[at := np.searchsorted(seen, units) % len(seen)] + seen[at] - units) % parts
            for units, seen, dealt, parts in ways
        ]

    def pieces(self, rows: Rows) -> Rows:
        """Split each row of several people evenly over the folds, or a model's noise would go with their outcome."""
        return rows if self._ways else rows.pieces(self.count)

    def of(self, rows: Rows, repeat: int) -> Indices:
        """Return each row's fold."""
        parts = self._of_sample[repeat] if rows is self._sample else self._parts_of(rows, repeat)
        return np.asarray(np.ravel_multi_index(parts, self._parts))

    def training(self, repeat: int, fold: int) -> Mask:
        """Return the rows of the sample that a fold's model may see. A lone fold sees them all."""
        ways = zip(self._of_sample[repeat], np.unravel_index(fold, self._parts), strict=True)
        return np.asarray(np.all([parts != held for parts, held in ways], axis=0) | (self.count == 1))


def _deal(strata: Indices, parts: int, rng: np.random.Generator) -> Indices:
    """Deal units to the parts in turn, stratum by stratum, in a random order."""
    dealt = np.empty_like(strata)
    shuffled = rng.permutation(strata.max() + 1)[strata]
    dealt[np.lexsort([rng.permutation(len(strata)), shuffled])] = np.arange(len(strata)) % parts
    return dealt


def _kept_whole(people: People) -> tuple[list[int], list[str]]:
    """Return the ways of clustering that the folds can keep whole, and a note on each other.

    They cannot if a variable's levels often lie within one cluster, so that no other can teach their effects.
    """
    described, sample, ways, notes = people.description, people.store.sample, [], []
    arms = {described.instrument.name: sample.z} if "z" in sample.axes else {}
    for way, name in enumerate(described.clusters):
        # Whole numbers that name the clusters are codes.
        levels = {one: sample.levels[one] for one in people.sizes if one in (*people.always_levels, name)}
        for nested, level in (levels | arms).items():
            if (spread_over(level + 1, sample.clusters[:, way])[level + 1] == 1).mean() > _MOST_UNLEARNT:
                notes.append(
                    f"The effects of {nested} can be learnt only within clusters of {name}, so the folds split "
                    "those clusters. The sampling error still allows for them."
                )
                break
        else:
            ways.append(way)
    return ways, notes
