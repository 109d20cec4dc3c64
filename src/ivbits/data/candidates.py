"""One table for each of many candidate instruments."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar, Unpack

import numpy as np

from ivbits.core.arrays import Floats, Indices
from ivbits.core.table import Table
from ivbits.core.variable import Variable
from ivbits.data.counting import passes
from ivbits.data.counting.assembly import assemble, check_two_levels
from ivbits.data.counting.axes import Axes, Axis, axes_of, axis_of, combined, merged
from ivbits.data.counting.groups import count, count_each
from ivbits.data.counting.suspects import refuse_codes
from ivbits.data.counting.tally import Tally
from ivbits.data.counting.totals import refuse_totals
from ivbits.data.labels.bins import InformativeCuts, Quantiles
from ivbits.data.labels.column import Column, with_keys
from ivbits.data.readers.source import Frame, Source
from ivbits.data.request import Names, Reading, Request, check_distinct
from ivbits.errors import InputError

Result = TypeVar("Result")
Tallies = dict[Column, Tally]

_MOST_SHOWN = 20


@dataclass(frozen=True, eq=False)
class Candidate:
    """A candidate's table, whose treatment axis may hold other candidates V besides the treatment X.

    Attributes:
        treatment: The treatment by itself.
        levels: For each level of the table's treatment axis, the positions of its X and of its V.
        unusable_rows: The rows that have everything but a usable value of this candidate.
    """

    table: Table
    treatment: Variable
    levels: Indices
    unusable_rows: int

    def unmerge(self, cells: Floats) -> Floats:
        """Turn axes (…, z, x and v, y), as in the table's `cells`, `mass` or `joint`, to (…, z, x, v, y)."""
        apart = np.zeros((*cells.shape[:-2], *(self.levels.max(axis=0) + 1), cells.shape[-1]))
        apart[..., *self.levels.T, :] = cells
        return apart


@dataclass(frozen=True, eq=False)
class Candidates:
    """The usable candidates in the order given, and why each other one was set aside.

    Attributes:
        set_aside: The second mention of a name is under "name (again)".
        shared: The table with no instrument, on the rows that are complete apart from the candidates.
    """

    usable: dict[str, Candidate]
    set_aside: dict[str, str]
    shared: Table


def tabulate_candidates(
    data: object,
    *,
    candidates: Names,
    treatment: Names,
    outcome: Names,
    joint: bool,
    **reading: Unpack[Reading],
) -> Candidates:
    """Count a table for each candidate, in one pass unless there are quantile bins.

    If `joint`, each table has the other candidates merged into its treatment, and so only the rows that are
    complete for all. Otherwise each has its own complete rows. The other options are those of `tabulate`.
    """
    request = Request({"instrument": candidates, "treatment": treatment, "outcome": outcome}, **reading)
    if request.roles[0][0] != "instrument":
        raise InputError("Name at least one candidate.")
    with request.open(data) as source:
        return _Counter(source, request.columns(source), joint).run()


class _Counter:
    """Judges each candidate on its own rows first, so that one that is set aside costs the others none."""

    def __init__(self, source: Source, columns: Sequence[Column], joint: bool) -> None:
        self.source, self.joint = source, joint
        self.shared = [column for column in columns if column.role != "instrument"]
        self.responses = [column for column in columns if column.role in ("treatment", "outcome")]
        self.live = [column for column in columns if column.role == "instrument"]
        self.set_aside: dict[str, InputError] = {}
        check_distinct(self.shared)
        first = {column.field.key: column for column in self.shared if column.role != "cluster"}
        for column in [*self.live]:
            other = first.setdefault(column.field.key, column)
            if other.role != "instrument":
                self._drop(column, _same_as(column, other))
            elif other is not column:
                self._drop(column, InputError(f"{column.name!r} is named more than once."), " (again)")

    def run(self) -> Candidates:
        for frame in passes.frames_to_count(self.source, self.shared + self.live):
            tallies = self._count(frame)
        # Totals, and what is wrong with a shared column, would spoil every table, so they are raised.
        for tally in tallies.values():
            refuse_totals(tally)
        base = self._recounted(tallies)
        passes.refuse_non_data(base)
        own = self._each(lambda column: self._check_alone(tallies[column], column))
        # The shared columns are cut once, so that all tests ask the same.
        cutting = [(base, self.shared), *((tallies[column], [column]) for column in self.live)]
        if not self.joint and sum(passes.settle_quantiles(*one) for one in cutting):
            tallies = self._count(self.source.frame)
            passes.require_same_rows(self._recounted(tallies).size, base.size)
        usable: dict[Column, Candidate] = {}
        while not usable:
            if self.joint:
                tallies = dict.fromkeys(self.live, passes.finish(self._recounted(tallies, *self.live)))
            rest = self._recounted(tallies)
            shared = assemble(rest, axes_of(rest))
            usable = self._tables(tallies, {column: base.size - size for column, size in own.items()})
        notes = dict.fromkeys(note for one in usable.values() for note in one.table.notes)
        return Candidates(
            {column.name: candidate for column, candidate in usable.items()},
            {name: str(error) for name, error in self.set_aside.items()},
            replace(shared.masked(), notes=tuple(notes)),
        )

    def _recounted(self, tallies: Tallies, *candidates: Column) -> Tally:
        """See the same groups through the shared columns, and these candidates."""
        return Tally(self.source, tallies[self.live[0]].groups, [*candidates, *self.shared])

    def _drop(self, column: Column, reason: InputError, remark: str = "") -> None:
        self.live.remove(column)
        self.set_aside[column.name + remark] = reason
        if not self.live:
            reasons = [*self.set_aside.values()][:_MOST_SHOWN]
            raise InputError(
                "No candidate can be used.", *(part for one in reasons for part in (" ", *one.args))
            )

    def _each(self, step: Callable[[Column], Result]) -> dict[Column, Result]:
        """Take a step for every candidate, and set aside those that it refuses."""
        results = {}
        for column in [*self.live]:
            try:
                results[column] = step(column)
            except InputError as error:
                self._drop(column, error)
        return results

    def _count(self, frame: Frame) -> Tallies:
        """Count each candidate on its own rows, again if one of them gets bins or made too many groups."""
        if self.joint:
            groups = dict.fromkeys(self.live, count(self.source, frame, self.shared + self.live))
        else:
            groups = count_each(self.source, frame, self.shared, self.live)
        tallies = {column: Tally(self.source, groups[column], [column, *self.shared]) for column in groups}
        base = self._recounted(tallies)
        for column in self.shared:
            base.check(column)
        binned = [column for column in groups if passes.bin_if_continuous(tallies[column], column)]
        self._each(lambda column: None if column in binned else tallies[column].check(column))
        if binned or (len(self.live) < len(groups) and not all(one.whole for one in groups.values())):
            return self._count(frame)
        for tally in tallies.values():
            passes.require_whole(tally)
        return tallies

    def _check_alone(self, tally: Tally, column: Column) -> int:
        """Return the number of rows that the candidate has."""
        if not tally.size:
            raise InputError(f"{column.name!r} has no usable value in any complete row.")
        refuse_codes(tally, column)
        if not isinstance(column.rule, Quantiles | InformativeCuts):
            _check_varies(axis_of(tally, column))
        for other in self.responses:
            # Under different cuts, two copies of one measurement would not look alike in the table.
            if column.measured and other.measured:
                differing = with_keys(self.source.frame, [column, other]).filter(
                    column.number != other.number
                )
                if not self.source.first(differing, column.number):
                    raise _same_as(column, other)
        return tally.size

    def _tables(self, tallies: Tallies, unusable: dict[Column, int]) -> dict[Column, Candidate]:
        """Return the tables, or none if a candidate is set aside and that gives rows back to the others."""
        axes = self._each(lambda column: self._checked_axes(tallies[column], column))
        self._drop_copies(tallies, axes)

        def build(column: Column) -> Candidate:
            own = axes[column]
            others = [one for one in own if one.role == "instrument" and one is not column]
            apart = {one: axis for one, axis in own.items() if one not in others}
            table = assemble(
                tallies[column], apart | {replace(one, role="treatment"): own[one] for one in others}
            )
            treatment = merged(own, "treatment")
            beside = combined([treatment.index * 0, *(own[one].index for one in others)])[1]
            return Candidate(
                table.masked(), treatment.variable, combined([treatment.index, beside])[0], unusable[column]
            )

        if not self.joint:
            return self._each(build)
        try:
            return {column: build(column) for column in self.live if len(self.live) == len(tallies)}
        except InputError as error:
            raise InputError(
                *error.args,
                " Here the other candidates are merged into the treatment: name fewer, or screen them one at a time.",
            ) from None

    def _checked_axes(self, tally: Tally, column: Column) -> Axes:
        axes = axes_of(tally)
        check_two_levels(tally, axes)
        _check_varies(own := axes[column])
        for other in self.responses:
            pairs = len(combined([own.index, axes[other].index])[0])
            # A finer copy of a binned column fixes its bin without matching it level for level.
            if pairs == len(own.variable) and (other.measured or pairs == len(axes[other].variable)):
                raise _same_as(column, other)
        return axes

    def _drop_copies(self, tallies: Tallies, axes: dict[Column, Axes]) -> None:
        """Set aside a candidate that is an earlier one under other labels. Only those with like counts can be."""
        alike = defaultdict(list)
        for column, own in axes.items():
            tally, cells = tallies[column], combined(axis.index for axis in own.values())[1]
            alike[np.sort(np.bincount(cells, tally.groups.rows[tally.kept])).tobytes()].append(column)
        for suspects in (columns for columns in alike.values() if columns[1:]):
            tally, columns = tallies[suspects[0]], suspects + self.shared
            if not self.joint:
                tally = Tally(self.source, count(self.source, self.source.frame, columns), columns)
            originals: dict[bytes, Column] = {}
            for column in suspects if tally.groups.whole and tally.size else ():
                _, first, index = np.unique(
                    axis_of(tally, column).index, return_index=True, return_inverse=True
                )
                original = originals.setdefault(first[index].tobytes(), column)
                if original is not column:
                    self._drop(
                        column, InputError(f"{column.name!r} repeats the candidate {original.name!r}.")
                    )


def _check_varies(axis: Axis) -> None:
    if len(axis.variable) < 2:
        raise InputError(
            f"{axis.variable.name!r} is constant in the rows used: it is {axis.variable.listing()}."
        )


def _same_as(column: Column, other: Column) -> InputError:
    return InputError(f"{column.name!r} is the same as the {other.role.removesuffix('s')} {other.name!r}.")
