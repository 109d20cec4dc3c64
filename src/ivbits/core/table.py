"""The table of instrument, treatment and outcome that every analysis starts from."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ivbits.core.arrays import Floats, Indices, Mask, Pair
from ivbits.core.cells import (
    Labels,
    checked_counts,
    checked_joint,
    labelled_axes,
    require_two_levels,
    two_sample_cells,
)
from ivbits.core.follow_up import FollowUp
from ivbits.core.numbers import rate_range
from ivbits.core.public import public
from ivbits.core.record import Fields, data_fields
from ivbits.core.sizes import FEWEST_SHOWN, check_shape
from ivbits.core.variable import Level, Variable, numbered
from ivbits.core.weights import BY_RATE, Clusters, Weights, outcome_factors
from ivbits.errors import InputError, Parameter


@public
@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """How many people have each instrument, treatment and outcome, in each stratum of the covariates.

    Make one with `ivbits.tabulate`, `Table.from_counts` or `Table.from_probabilities`.

    Attributes:
        cells: Numbers of rows, or probabilities if `exact`. Axes (stratum, z, x, y).
        strata: The covariates' combinations, or None, in which case there is one stratum.
        exact: Whether the table is a known distribution, with no sampling error.
        left_out: The number of rows that were not counted, by reason.
        cuts_tried: How many sets of cut points were compared on these rows. Tests and intervals divide
            their `alpha` by it.
        empty_by_design: The (z, x, y) cells that no one can fall in. See `declare_empty`.
        notes: Anything else about the reading of the data that a result should repeat.
        source: Where the data come from: a file's name, or a published table's credit.
        outcome_sample: For two samples, the second one, with axes (z, y). See `from_two_samples`.
        lost: How many of the rows left out lack only their outcome.
        with_lost: The table with those as a last level of the outcome. None if some have no place in it.
        attrition: In a result, the `attrition` under which they were kept in.
        outcome_rate: For a sample drawn on the outcome, the least and the greatest share of the population that
            has the event. The `weights` then give the middle one. See `drawn_on_outcome`.
        as_drawn: Such a sample, before it was weighted.
        follow_up: For a time to an event. The censored are among the `lost`, and the rest are weighted for them.
    """

    cells: Floats
    instrument: Variable
    treatment: Variable
    outcome: Variable
    strata: Variable | None = None
    exact: bool = False
    weights: Weights | None = None
    clusters: Clusters | None = None
    left_out: Mapping[str, int] = field(default_factory=dict)
    cuts_tried: int = 1
    empty_by_design: Mask | None = None
    notes: tuple[str, ...] = ()
    source: str | None = None
    outcome_sample: Floats | None = None
    lost: int = 0
    with_lost: "Table | None" = None
    attrition: float | None = None
    outcome_rate: Pair | None = None
    as_drawn: "Table | None" = None
    follow_up: FollowUp | None = None

    def __post_init__(self) -> None:
        axes = self.strata or numbered("stratum", 1), self.instrument, self.treatment, self.outcome
        shape = tuple(map(len, axes))
        check_shape([axis.name for axis in axes], shape)
        if self.cells.shape != shape:
            raise InputError(
                f"The labels describe a table of shape {shape}, but it has shape {self.cells.shape}."
            )
        require_two_levels("treatment", self.treatment, self.left_out)
        require_two_levels("outcome", self.outcome, self.left_out)
        if not self.mass.sum() > 0:
            raise InputError("The table is empty: its counts or weights are all zero.")
        self.cells.flags.writeable = False

    @classmethod
    def from_counts(cls, counts: ArrayLike, *, labels: Labels | None = None) -> Self:
        """Make a sample from whole numbers with axes (z, x, y), or (stratum, z, x, y).

        `labels` maps each axis's name to its levels, in the order of the axes. Without it the axes are
        z, x and y, with levels 0, 1, …

        >>> Table.from_counts([[[158, 14], [0, 0]], [[52, 12], [23, 78]]]).n
        337
        """
        return cls._from_array(checked_counts(counts), labels, exact=False)

    @classmethod
    def from_probabilities(cls, joint: ArrayLike, *, labels: Labels | None = None) -> Self:
        """Make a table with no sampling error from the joint distribution P(z, x, y)."""
        return cls._from_array(checked_joint(joint), labels, exact=True)

    @classmethod
    def from_two_samples(
        cls, treatment: ArrayLike, outcome: ArrayLike, *, exact: bool = False, labels: Labels | None = None
    ) -> Self:
        """Join counts with axes (z, x) from one study to counts with axes (z, y) from another.

        With `exact=True` the arrays are instead the known P(x | z) and P(y | z).
        """
        cells, second = two_sample_cells(treatment, outcome, exact=exact)
        return replace(cls._from_array(cells, labels, exact=exact), outcome_sample=second)

    @classmethod
    def _from_array(cls, cells: Floats, labels: Labels | None, *, exact: bool) -> Self:
        *strata, z, x, y = labelled_axes(cells, labels)
        return cls(cells.reshape(-1, *cells.shape[-3:]), z, x, y, strata[0] if strata else None, exact)

    @property
    def shape(self) -> tuple[int, ...]:
        """The numbers of levels of (z, x, y)."""
        return self.cells.shape[1:]

    @property
    def n(self) -> int | None:
        """The number of rows counted, or None for a known distribution."""
        second = 0 if self.outcome_sample is None else self.outcome_sample.sum()
        return None if self.exact else round(self.cells.sum() + second)

    @property
    def counts(self) -> Floats:
        """The unweighted numbers of rows, summed over strata. Axes (z, x, y)."""
        if self.exact:
            raise InputError("A table made from probabilities has no counts.")
        return self._pooled(self.cells)

    @property
    def mass(self) -> Floats:
        """The cells, or their survey weights if there are any. Axes (stratum, z, x, y)."""
        return self.cells if self.weights is None else self.weights.totals

    @property
    def joint(self) -> Floats:
        """P(z, x, y), weighted and summed over strata."""
        return self._pooled(self.mass / self.mass.sum())

    def _pooled(self, cells: Floats) -> Floats:
        if self.outcome_sample is not None:
            raise InputError(
                "Two samples do not show the treatment and the outcome together, which this needs."
            )
        return np.asarray(cells.sum(axis=0))

    @property
    def has_declared_direction(self) -> bool:
        """Whether the user has said which way the instrument moves people: later arms, toward later treatments."""
        return self.instrument.ordered and self.treatment.rises

    @property
    def shown_strata(self) -> Mask:
        """The strata that enough people share for a result to give their own figures."""
        return np.asarray(self.exact | (self.cells.sum(axis=(1, 2, 3)) >= FEWEST_SHOWN))

    def masked(self) -> Self:
        """Return the table as a result may hold it: the same, but only the `shown_strata` keep their labels."""
        if self.strata is None or self.shown_strata.all():
            return self
        strata = self.strata.masked(self.cells.sum(axis=(1, 2, 3)))
        return replace(
            self,
            strata=strata,
            with_lost=self.with_lost and replace(self.with_lost, strata=strata),
            as_drawn=self.as_drawn and self.as_drawn.masked(),
        )

    def stratum(self, place: int) -> Self:
        """Return the table of one stratum."""
        one = slice(place, place + 1)
        # A stratum has no fixed number of cases, so only the weights remain of a sample drawn on the outcome.
        return replace(
            self,
            cells=self.cells[one],
            strata=None,
            weights=self.weights and self.weights.mapped(lambda sums: sums[one]),
            clusters=self.clusters and self.clusters.within(place, self.cells[0].size),
            with_lost=self.with_lost and self.with_lost.stratum(place),
            outcome_rate=None,
            as_drawn=None,
        )

    def without_instrument(self) -> Self:
        """Return the table of treatment and outcome alone, to see what the limit on confounding gives by itself."""
        self._pooled(self.cells)
        z, x, y = np.indices(self.shape)
        return replace(
            self.regrouped((0 * z, x, y), numbered("no instrument", 1), self.treatment, self.outcome),
            with_lost=self.with_lost and self.with_lost.without_instrument(),
            as_drawn=self.as_drawn and self.as_drawn.without_instrument(),
        )

    def regrouped(
        self, into: tuple[Indices, ...], instrument: Variable, treatment: Variable, outcome: Variable
    ) -> Self:
        """Return the table of coarser variables. `into` holds the new z, x and y of each (z, x, y) cell."""
        shape = (len(self.cells), len(instrument), len(treatment), len(outcome))
        size, strata = math.prod(shape), np.arange(len(self.cells))[:, None, None, None]
        place = np.ravel_multi_index((strata, *into), shape).ravel()

        def added(cells: Floats) -> Floats:
            return np.bincount(place, cells.ravel(), size).astype(float).reshape(shape)

        empty = self.empty_by_design
        unreached = added(np.ones(self.cells.shape) * (1 if empty is None else ~empty))[0] == 0
        return replace(
            self,
            cells=added(self.cells),
            instrument=instrument,
            treatment=treatment,
            outcome=outcome,
            weights=self.weights and self.weights.mapped(added),
            clusters=self.clusters and self.clusters.regrouped(place, size),
            empty_by_design=unreached if unreached.any() else None,
        )

    def declare_empty(self, *cells: Sequence[Level]) -> Self:
        """Return the table with cells that the design makes impossible, which narrows its intervals.

        Each cell is (instrument, treatment) or (instrument, treatment, outcome), by label. In a trial whose
        control arm cannot get the drug, use `table.declare_empty((0, 1))`.
        """
        empty = np.zeros(self.shape, bool) if self.empty_by_design is None else self.empty_by_design.copy()
        for cell in cells:
            if not isinstance(cell, tuple | list) or len(cell) not in (2, 3):
                raise InputError(
                    f"An empty cell is (instrument, treatment) or (instrument, treatment, outcome), not {cell!r}."
                )
            axes = (self.instrument, self.treatment, self.outcome)
            where = tuple(map(Variable.position, axes, cell))
            if self.cells.sum(axis=0)[where].any():
                named = ", ".join(map(Variable.phrase, axes, where))
                raise InputError(
                    f"The cell {named} is declared empty by design, but the data have people in it."
                )
            empty[where] = True
        if empty.all(axis=(1, 2)).any():
            raise InputError(
                f"A whole level of {self.instrument.name!r} cannot be empty by design. Leave it out."
            )
        whole, drawn = self.with_lost, self.as_drawn
        if whole is not None:
            barred = np.concatenate([empty, empty.all(axis=2, keepdims=True)], axis=2)
            whole = None if whole.cells[:, barred].any() else replace(whole, empty_by_design=barred)
        return replace(
            self,
            empty_by_design=empty,
            with_lost=whole,
            as_drawn=drawn and replace(drawn, empty_by_design=empty),
        )

    def drawn_on_outcome(self, rate: float | Sequence[float], event: Level | None = None) -> Self:
        """Return the table as a sample whose numbers with and without the event were set by design.

        `rate` is the share of the population that has the event, or the least and the greatest that it may be.
        `event` is the level of the cases. By default it is the one that is plainly the event.

        >>> cases_and_controls = Table.from_counts([[[60, 20], [40, 80]]]).drawn_on_outcome(0.02)
        >>> cases_and_controls.joint.round(3).tolist()
        [[[0.588, 0.004], [0.392, 0.016]]]
        """
        rates, drawn = rate_range("outcome_rate", rate), replace(self, outcome=self.outcome.with_event(event))
        if self.follow_up:
            raise InputError(Parameter("outcome_rate"), " cannot be used with ", Parameter("time"), ".")
        if self.outcome_sample is not None or self.outcome_rate is not None:
            other = "two samples" if self.outcome_rate is None else "a table that has one already"
            raise InputError(Parameter("outcome_rate"), f" cannot be used with {other}.")
        factors = outcome_factors(self.mass.sum(axis=(0, 1, 2)), drawn.outcome, sum(rates) / 2)
        table = replace(drawn, outcome_rate=rates, with_lost=None)
        if self.exact:
            return replace(table, cells=self.cells * factors)
        name, squares = (self.weights.name, self.weights.squares) if self.weights else (BY_RATE, self.cells)
        clusters = self.clusters and replace(
            self.clusters, totals=self.clusters.totals * factors[self.clusters.cell % 2]
        )
        return replace(
            table,
            weights=Weights(name, self.mass * factors, squares * factors**2),
            clusters=clusters,
            as_drawn=drawn,
        )

    def losing(self, lost: ArrayLike) -> Self:
        """Return a table of counts with the numbers who have no outcome. Their axes are (z, x) or (stratum, z, x).

        >>> Table.from_counts([[[60, 20], [40, 80]]]).losing([[9, 4]]).left_out
        {'missing y': 13}
        """
        counts, shape = checked_counts(lost), self.cells.shape[self.strata is None : 3]
        if counts.shape != shape:
            raise InputError(
                f"The counts of missing outcomes need the shape {shape}, but have {counts.shape}."
            )
        if self.exact or self.weights or self.clusters or self.lost or self.outcome_sample is not None:
            raise InputError(
                "Only a plain table of counts can be given missing outcomes. Use tabulate on the rows."
            )
        cells = np.concatenate([self.cells, np.array(counts[..., None], ndmin=4)], axis=3)
        people, reason = round(counts.sum()), f"missing {self.outcome.name}"
        whole = Table(cells, self.instrument, self.treatment, self.outcome.or_lost(), self.strata)
        left_out = {**self.left_out, reason: self.left_out.get(reason, 0) + people}
        table = replace(self, lost=people, with_lost=whole, left_out=left_out)
        return table.declare_empty() if self.empty_by_design is not None else table

    @property
    def rate_varies(self) -> bool:
        """Whether `outcome_rate` is a range."""
        return self.outcome_rate is not None and self.outcome_rate[0] < self.outcome_rate[1]

    def require_one_rate(self, subject: str) -> None:
        """Refuse a range of rates, for something that needs the population's one table."""
        if self.rate_varies:
            raise InputError(
                f"{subject} depends on the outcome's rate, so ",
                Parameter("outcome_rate"),
                " must be one number.",
            )

    def to_dict(self) -> Fields:
        """Return the variables, the cells and the rows left out, as plain data."""
        linked = self.outcome_sample is None
        return data_fields(
            self,
            weight=self.weights and self.weights.name,
            cluster=self.clusters and self.clusters.name,
            counts=self.counts.astype(int) if linked and not self.exact else None,
            joint=self.joint if linked else None,
        )

    def __repr__(self) -> str:
        axes = filter(None, (self.strata, self.instrument, self.treatment, self.outcome))
        size = "probabilities" if self.exact else f"{self.n:,} rows"
        return f"<Table of {size}: {' × '.join(f'{axis.name} ({axis.listing(4)})' for axis in axes)}>"
