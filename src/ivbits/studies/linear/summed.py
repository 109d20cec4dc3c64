"""A large linear study's complier effect, from sums over its batches, so that its rows need not be held."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import chain
from operator import add
from typing import Any

import numpy as np

from ivbits.complier.coding import Coding, phrases
from ivbits.complier.estimator import NoVariation
from ivbits.complier.from_sums import Meaning, effect_of_sums
from ivbits.complier.model import MOST_LEVELS_SHOWN, is_shared
from ivbits.complier.sums import Batch, Sums, sums_of
from ivbits.core.arrays import Floats, Pair
from ivbits.core.description import Description
from ivbits.core.sizes import FEWEST_SHOWN
from ivbits.data.rows.people import People
from ivbits.data.rows.store import Given, Held, Rows, joined
from ivbits.results.complier import ComplierEffect
from ivbits.studies.linear.design import instruments_of, responses_of, study_design, treatment_of
from ivbits.studies.linear.instruments import judges_of

FEWEST_ROWS = 20_000
# Sums by cluster grow as the square of the covariates, so beyond this many, rows that are in memory are quicker.
_MOST_COVARIATES = 15
_ROWS_LOOKED_AT, _MOST_LOOKED_AT = 5000, 1_000_000


@dataclass(frozen=True, eq=False)
class _Layout:
    """How rows become a `Batch`. It is sent to an engine's workers, so it holds no rows.

    Attributes:
        origin, scale: Of each column but the first.
        shown: The place of each covariate that is shown, or a factor's name and one of its levels.
    """

    described: Description
    coding: Coding
    numeric: list[str]
    factors: list[str]
    origin: Floats
    scale: Floats
    shown: list[int | tuple[str, int]]

    def columns(self, rows: Rows) -> list[Any]:
        factors, values, _ = instruments_of(self.described, rows)
        return [*map(rows.numbers.get, self.numeric), *factors, *values, *responses_of(self.coding, rows)]

    def batch(self, rows: Rows) -> Batch:
        columns, count = np.ones((1 + len(self.origin), len(rows))), rows.count.astype(float)
        for row, values, origin in zip(columns[1:], self.columns(rows), self.origin, strict=True):
            np.subtract(values, origin, out=row)
        columns[1:-3] *= 1 / self.scale[:-3, None]
        return Batch(
            rows.weight / count,
            count,
            columns,
            [rows.levels[name] + 1 for name in self.factors] or [0 * rows.count],
            rows.clusters[:, 0] if self.described.clusters else None,
            [
                columns[1 + one] if isinstance(one, int) else rows.levels[one[0]] == one[1]
                for one in self.shown
            ],
        )


def summed_effect(
    people: People, described: Description, coding: Coding, share: Pair | None, alpha: float
) -> ComplierEffect | None:
    """Return None unless the study is large, and sums give all that its rows would."""
    given, head, numeric = people.store.given, people.head, sorted(people.numeric)
    if given is None or given.rows < FEWEST_ROWS or described.subgroups or described.placebos:
        return None
    if len(described.instruments) != 1 or len(described.clusters) > 1:
        return None
    (instrument,), (arms, amounts, names) = described.instruments, instruments_of(described, head)
    if (arms and len(instrument) != 2) or (isinstance(given, Held) and len(numeric) > _MOST_COVARIATES):
        return None
    two = (0.0, 1.0) if arms else instrument.numbers if len(instrument) == 2 else None
    factors = sorted(people.always_levels, key=lambda name: (-people.sizes[name], name))
    values = np.array([*map(head.numbers.get, numeric), *arms, *amounts, *responses_of(coding, head)], float)
    origin, scale = values.mean(axis=1), np.where(values.any(axis=1), abs(values).max(axis=1), 1.0)
    shown: dict[Any, tuple[str, float, float]] = {}
    for name in described.covariates:
        if name in numeric and name not in described.fixed_effects:
            if not any(
                is_shared(rows.numbers[name], rows.count.astype(float)) for rows in chain([head], given)
            ):
                continue
            at = numeric.index(name)
            shown[at] = name, origin[at], scale[at]
        elif 1 < len(variable := people.variables[name]) <= MOST_LEVELS_SHOWN:
            for at in range(len(variable) == 2, len(variable)):
                shown[name, at] = variable.phrase(at), 0.0, 1.0
    layout = _Layout(described, coding, numeric, factors, origin, scale, [*shown])
    sizes, clusters = [people.sizes[name] + 1 for name in factors] or [1], sum(described.clusters.values())
    named = [name in described.clusters for name in factors] or [False]

    def summed(batch: Callable[[Rows], Batch]) -> Sums | None:
        def totalled(work: Callable[[Batch], list[Any]]) -> list[Any]:
            return reduce(
                lambda one, other: [*map(add, one, other)], given.map(lambda rows: work(batch(rows)))
            )

        return sums_of(totalled, sizes, clusters, named)

    if (sums := summed(layout.batch)) is None or (not two and _may_be_leniency(people, given, sums, origin)):
        return None
    for name, levels in zip(factors, sums.levels, strict=False):
        # A blank, or a level of a few people, changes which means may be shown.
        if (name, 1) in shown and (levels[0] or (levels[1:] < FEWEST_SHOWN).any()):
            return None
    meaning = Meaning(
        phrases(instrument)[1] if arms else names[0],
        (two[0], two[1]) if two else None,
        origin[-3:],
        [*shown.values()],
        lambda alike: summed(partial(_keeping, layout, alike)),
    )
    return effect_of_sums(sums, meaning, described, coding, share, alpha)


def _keeping(layout: _Layout, alike: bool, rows: Rows) -> Batch:
    kept = (rows.z == responses_of(layout.coding, rows)[1]) == alike
    batch = replace(layout, shown=[]).batch(rows)
    return replace(batch, count=batch.count * kept)


def _may_be_leniency(people: People, given: Given, sums: Sums, origin: Floats) -> bool:
    """Whether the instrument has a discrete treatment's mean, or is a leave-out mean in some whole clusters."""
    described, means = people.description, sums.gram[0] / sums.gram[0, 0]
    gap, variance = (means[-3] + origin[-3]) - (means[-1] + origin[-1]), sums.gram[-1, -1] / sums.gram[0, 0]
    if people.always_levels and len(described.treatment) and gap**2 < (variance - means[-1] ** 2) / 50:
        return True
    step = min(given.rows // _ROWS_LOOKED_AT, sum(described.clusters.values()) // 2) + 1
    # What one case adds to its judge's mean is negligible in clusters that are too large to look at.
    if not described.clusters or given.rows / step > _MOST_LOOKED_AT:
        return False
    some = joined(given.map(lambda rows: rows.take(np.flatnonzero(rows.clusters[:, 0] % step == 0))))
    try:
        return judges_of(study_design(people, some), treatment_of(described, some)) is not None
    except NoVariation:
        return True
