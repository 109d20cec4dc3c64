"""From an open source to a study's rows."""

import math
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ivbits.core.arrays import Indices
from ivbits.core.description import Description
from ivbits.core.sizes import MAX_CELLS, MAX_LEVELS, check_levels
from ivbits.core.table import Table
from ivbits.core.variable import Variable
from ivbits.core.weights import BY_RATE, outcome_factors
from ivbits.data.counting.assembly import assemble, check_instrument, check_two_levels
from ivbits.data.counting.axes import Axis, axes_of, combined, merged
from ivbits.data.counting.lost import keeping_lost, widened
from ivbits.data.counting.passes import count_checked, require_same_rows
from ivbits.data.counting.tally import Tally
from ivbits.data.labels.column import Column, with_keys
from ivbits.data.readers.source import Source
from ivbits.data.rows.blanks import drop_blanks
from ivbits.data.rows.columns import (
    Decoder,
    cluster_decoder,
    decoder,
    has_listed_levels,
    is_unbinned,
    optional_decoder,
)
from ivbits.data.rows.covariates import refuse_copies, refuse_misread, refuse_wild
from ivbits.data.rows.people import AXES, People
from ivbits.data.rows.store import Rows, Store
from ivbits.data.rows.stream import arrow_batches
from ivbits.errors import InputError, Parameter

MOST_SAMPLE_ROWS = 200_000
MOST_PEOPLE = 1_000_000_000
FEWEST_PEOPLE = 20
MOST_MERGED_INSTRUMENTS = 4
_MOST_SAMPLE_VALUES = 10_000_000
_BATCH_ROWS = 100_000
_MOST_SUBGROUPS = 50
_ROWS_FOR_A_FIXED_DATE = 4
# Words that differ in more than this share of the rows are an identifier.
_MOST_DISTINCT_WORDS = 0.9


@dataclass(frozen=True)
class Uses:
    """The covariates that are something more, or something else. No row may lack a `complete` one."""

    fixed_effects: Collection[Column]
    subgroups: Collection[Column]
    placebos: Collection[Column]
    also_unbinned: Collection[Column]
    complete: Collection[Column]


@dataclass(frozen=True, eq=False)
class _Merge:
    """One of z, x and y: its columns, and the combinations of their levels that occur, in order."""

    axis: Axis
    parts: list[Decoder]
    occurring: Indices

    def levels(self, levels: dict[Decoder, Indices], rows: int) -> Indices:
        if len(self.parts) <= 1:
            return levels[self.parts[0]] if self.parts else np.zeros(rows, np.intp)
        sizes = [len(part.variable) for part in self.parts]
        own = np.ravel_multi_index([levels[part] for part in self.parts], sizes)
        return np.searchsorted(np.ravel_multi_index(tuple(self.occurring.T), sizes), own)


def read_people(
    source: Source,
    columns: Sequence[Column],
    uses: Uses,
    rng: np.random.Generator,
    outcome_rate: float | None = None,
) -> People:
    """Check the columns, and read each person's row. Of many instruments, or of placebos, a blank costs no row."""
    instruments = [column for column in columns if column.role == "instrument"]
    separate = instruments if len(instruments) > MOST_MERGED_INSTRUMENTS else []
    optional = [*separate, *(column for column in columns if column.role == "covariates")]
    needed = [column for column in columns if column not in optional]
    binned = [column for column in instruments if column.rule is not None]
    numeric = [column for column in needed if column.role in ("treatment", "outcome")]
    counts = [column for column in needed if column.role == "count"]
    further = {
        column: optional_decoder(
            source, column, counts, levels=column in (*uses.fixed_effects, *uses.subgroups)
        )
        for column in optional
    }
    for column in (one for one in optional if one not in (*uses.fixed_effects, *uses.subgroups)):
        refuse_misread(source, further[column])
    blank = drop_blanks(source, [further[column] for column in optional if column in uses.complete], counts)
    tally = count_checked(source, needed, numeric)
    people = _people(tally)
    axes = axes_of(tally)
    decoders = {
        column: cluster_decoder(tally, column)
        if column.role == "cluster"
        else decoder(tally, column, axes.get(column))
        for column in needed
    } | further
    for column in dict.fromkeys([*instruments, *optional]):
        _check_use(decoders[column], uses, people)
    merges = _merges(tally, axes, decoders, separate)
    described = _describe(tally, decoders, merges, uses)
    described = replace(described, left_out={**blank, **described.left_out})
    continuous = tuple(column.name for column in instruments if column.measured and column not in binned)
    if instruments and len(described.instrument):
        check_instrument(described.instrument, described.cells.sum(axis=(2, 3)), described.left_out)
    share = min(MOST_SAMPLE_ROWS, _MOST_SAMPLE_VALUES / len(columns)) / people
    batches, lost = (
        _batches(source, decoders, needed, merges, people),
        round(tally.groups.rows[tally.lost].sum()),
    )
    if outcome_rate is not None:
        batches = _at_rate(batches, tally, merges["y"].axis, outcome_rate)
        described = replace(described, outcome_rate=(outcome_rate,) * 2, weight=described.weight or BY_RATE)
    store, with_lost, described = Store(batches, share, rng), None, replace(described, lost=lost)
    if lost and outcome_rate is None:
        with suppress(InputError):  # Only an analysis that needs them should refuse.
            # A fixed seed leaves `rng` as it would be with no one lost.
            with_lost = Store(
                _with_lost(tally, axes, decoders, merges),
                share * people / (people + lost),
                np.random.default_rng(0),
            )
    described = replace(
        described, continuous=continuous, cuts_tried=math.prod(axis.cuts_tried for axis in axes.values())
    )
    named = [one for column, one in decoders.items() if column.role in (*AXES.values(), "covariates")]
    covariates = [one for one in named if one.column.name in described.covariates]
    numbers = tuple(one.column.name for one in covariates if _is_numeric(one, uses))
    refuse_wild(store, numbers)
    responses = {role: getattr(described, role).name for role in ("treatment", "outcome")}
    refuse_copies(store.sample, described.covariates, responses)
    return People(
        store,
        described,
        {one.column.name: one.variable for one in named},
        numbers,
        {
            one.column.name: len(one.variable)
            for one in covariates
            if len(one.variable) and (one.column.stated != "amounts" or one.column in uses.subgroups)
        },
        with_lost,
        None if described.covariates or separate else _table(tally, axes, described, outcome_rate),
    )


def _table(
    tally: Tally, axes: dict[Column, Axis], described: Description, rate: float | None
) -> Table | None:
    if len(described.clusters) < 2 and not any(column.measured for column in axes):
        with suppress(InputError):
            table = keeping_lost(assemble(tally, axes, tally.left_out()), tally, axes)
            return table if rate is None else table.drawn_on_outcome(rate)
    return None


def _at_rate(batches: Iterator[Rows], tally: Tally, outcome: Axis, rate: float) -> Iterator[Rows]:
    """Weight a sample that was drawn on the outcome back to its population."""
    event, groups = outcome.variable.rated_level(), tally.groups
    masses = groups.rows if groups.weights is None else np.sum(groups.weights[0], axis=0)
    factors = outcome_factors(
        np.bincount(outcome.index, masses[tally.kept], 2).astype(float), outcome.variable, event, rate
    )
    return (replace(rows, weight=rows.weight * factors[rows.y]) for rows in batches)


def _with_lost(
    tally: Tally, axes: dict[Column, Axis], decoders: dict[Column, Decoder], merges: dict[str, _Merge]
) -> Iterator[Rows]:
    """Read the rows again, with the lost. Their axis "lost" is 1, and their outcome is only a placeholder."""
    everyone, wider = widened(tally, axes)
    decoders = decoders | {
        column: cluster_decoder(everyone, column)
        if column.role == "cluster"
        else decoder(everyone, column, wider.get(column))
        for column in tally.columns
        if column.role != "outcome"
    }
    merges = {
        name: replace(one, parts=[decoders[part.column] for part in one.parts])
        for name, one in merges.items()
    }
    people = round(tally.groups.rows[everyone.kept].sum())
    return _batches(tally.source, decoders, tally.columns, merges, people, keep_lost=True)


def _people(tally: Tally) -> int:
    people = round(float(tally.groups.rows[tally.kept].sum()))
    if not FEWEST_PEOPLE <= people <= MOST_PEOPLE:
        raise InputError(
            f"Adjusting takes from {FEWEST_PEOPLE} to {MOST_PEOPLE:,} people, but the data have {people:,}. "
            "Count them in a table instead, with strata for any covariates."
        )
    return people


def _check_use(one: Decoder, uses: Uses, people: int) -> None:
    column, levels = one.column, len(one.variable)
    if column in uses.subgroups and not 0 < levels <= _MOST_SUBGROUPS:
        cut = Parameter("bins", {column.name: "q4"})
        raise InputError(f"{column.name!r} has too many values to name subgroups. Cut it, as in ", cut, ".")
    if column in uses.fixed_effects and not levels:
        raise InputError(
            f"{column.name!r} is continuous, so it has no fixed effects. Adjust for it as a covariate, or list its ",
            Parameter("levels"),
            ".",
        )
    if column.stated == "amounts" and not (column.measured or one.variable.numbers):
        raise InputError(
            Parameter("amounts"),
            f" names {column.name!r}, which holds {one.variable.listing(4)}, and not numbers.",
        )
    names = column.role == "instrument" and levels > MAX_LEVELS["instrument"]
    if (names or (column.role == "covariates" and not _is_numeric(one, uses))) and levels > max(
        _MOST_DISTINCT_WORDS * people, _MOST_SUBGROUPS
    ):
        raise InputError(
            f"{column.name!r} has {levels:,} different values in {people:,} rows, so it looks like an identifier. "
            "Nothing can be learnt from it: leave it out",
            *((", or name it in ", Parameter("amounts")) if names and one.variable.numbers else ()),
            ".",
        )


def _is_numeric(one: Decoder, uses: Uses) -> bool:
    """Whether a covariate's values measure something, as codes behind labels and the bins asked for do not."""
    column, levels = one.column, one.variable.levels
    if column.measured:
        return is_unbinned(column) or column in uses.also_unbinned
    if column.stated == "amounts":
        return True
    words = sum(isinstance(level, str) for level in levels)
    as_levels = has_listed_levels(column) or column in uses.fixed_effects
    return one.variable.numbers is not None and (one.dated or words < len(levels) / 2) and not as_levels


def _is_fixed(one: Decoder, uses: Uses, people: float) -> bool:
    """Dates are fixed effects, as well as a trend, where several rows share each."""
    shared = one.dated and people >= _ROWS_FOR_A_FIXED_DATE * len(one.variable)
    return one.column in uses.fixed_effects or (shared and one.column not in uses.placebos)


def _merges(
    tally: Tally, axes: dict[Column, Axis], decoders: dict[Column, Decoder], separate: Sequence[Column]
) -> dict[str, _Merge]:
    """Return z, x and y. One that is continuous, or has too many arms for a table, has no levels."""
    merges, everyone = {}, np.zeros(tally.kept.sum(), np.intp)
    for name, role in AXES.items():
        columns = [column for column in decoders if column.role == role]
        parts = [decoders[column] for column in columns]
        if continuous := [column for column in columns if is_unbinned(column) and column not in separate]:
            if len(columns) > 1:
                cut = Parameter("bins", {continuous[0].name: "q2"})
                raise InputError(f"The {role}'s columns need levels to be merged. Cut them, as in ", cut, ".")
            axis = Axis(parts[0].variable, everyone)
        elif role == "instrument" and (separate or not columns):
            names = f"{columns[0].name} and {len(columns) - 1} more" if columns else "no instrument"
            axis, parts = Axis(Variable(names, () if columns else ("all",)), everyone), []
        else:
            axis = merged([axes[column] for column in columns])
            if role != "instrument":
                check_levels(role, axis.variable.name, len(axis.variable))
        occurring = combined([axes[part.column].index for part in parts])[0] if parts else everyone
        merges[name] = _Merge(axis, parts, occurring)
    arms, *others = (len(one.axis.variable) or 1 for one in merges.values())
    if arms > MAX_LEVELS["instrument"] or arms * math.prod(others) > MAX_CELLS:
        merges["z"] = _Merge(Axis(Variable(merges["z"].axis.variable.name, ()), everyone), [], everyone)
    # A continuous column has many values, though its axis has one bin.
    varied = {column: replace(axis, variable=Variable("", (0, 1))) for column, axis in axes.items()}
    check_two_levels({one: varied[one] if is_unbinned(one) else axes[one] for one in axes}, tally.left_out())
    return merges


def _describe(
    tally: Tally, decoders: dict[Column, Decoder], merges: dict[str, _Merge], uses: Uses
) -> Description:
    z, x, y = (merge.axis for merge in merges.values())
    cells = np.zeros((1, *(len(axis.variable) or 1 for axis in (z, x, y))))
    np.add.at(cells[0], (z.index, x.index, y.index), tally.groups.rows[tally.kept])

    def having(role: str) -> list[Decoder]:
        return [one for column, one in decoders.items() if column.role == role]

    return Description(
        z.variable,
        x.variable,
        y.variable,
        cells,
        instruments=tuple(one.variable for one in having("instrument")),
        covariates=tuple(one.column.name for one in having("covariates") if one.column not in uses.placebos),
        fixed_effects=tuple(
            one.column.name for one in having("covariates") if _is_fixed(one, uses, cells.sum())
        ),
        subgroups=tuple(decoders[column].variable for column in uses.subgroups),
        placebos=tuple(column.name for column in uses.placebos),
        amounts=tuple(
            one.column.name
            for one in having("instrument")
            if one.column.stated in ("amounts", "numbers") and (one.column.measured or one.variable.numbers)
        ),
        categories=tuple(
            one.column.name for one in having("instrument") if one.column.stated == "categories"
        ),
        weight=next((one.column.name for one in having("weight")), None),
        clusters={one.column.name: int(one.positions.max()) + 1 for one in having("cluster")},
        left_out=tally.left_out(),
        notes=(*tally.source.notes, *(note for one in decoders.values() for note in one.notes)),
        source=tally.source.name,
    )


def _batches(
    source: Source,
    decoders: dict[Column, Decoder],
    needed: Sequence[Column],
    merges: dict[str, _Merge],
    people: int,
    keep_lost: bool = False,
) -> Iterator[Rows]:
    wanted = [expression for one in decoders.values() for expression in one.expressions]
    size, read = min(_BATCH_ROWS, _MOST_SAMPLE_VALUES // len(decoders)), 0
    for batch in arrow_batches(with_keys(source.frame, list(decoders)).select(wanted), size):
        kept = np.all(
            [decoders[column].usable(batch, keep_lost and column.role == "outcome") for column in needed],
            axis=0,
        )
        rows = _decode(
            batch if kept.all() else batch.filter(kept), list(decoders.values()), merges, keep_lost
        )
        if rows.count.any():
            yield replace(rows, serial=read + rows.serial).take(rows.count > 0)
        read += rows.count.sum()
    require_same_rows(read == people)


def _decode(batch: Any, decoders: Sequence[Decoder], merges: dict[str, _Merge], keep_lost: bool) -> Rows:
    size = len(batch)
    levels = {one: one.levels(batch) for one in decoders}
    numbers = {one: values for one in decoders if (values := one.numbers(batch, levels[one])) is not None}
    marks = {}
    if keep_lost:
        lost = np.any([levels[one] < 0 for one in merges["y"].parts], axis=0)
        marks["lost"] = lost.astype(np.intp)
        for one, first in zip(merges["y"].parts, merges["y"].occurring[0], strict=True):
            levels[one] = np.where(lost, first, levels[one])
            if one in numbers:
                numbers[one] = np.where(
                    lost, (one.variable.extent or one.variable.numbers or (0.0,))[0], numbers[one]
                )
    sums = {one.column.role: values for one, values in numbers.items()}
    named = [one for one in decoders if one.column.role not in ("cluster", "count", "weight")]
    clusters = [levels[one] for one in decoders if one.column.role == "cluster"]
    count = np.rint(sums.get("count", np.ones(size))).astype(np.intp)
    return Rows(
        axes={name: merge.levels(levels, size) for name, merge in merges.items() if len(merge.axis.variable)}
        | marks,
        levels={one.column.name: levels[one] for one in named if len(one.variable)},
        numbers={one.column.name: numbers[one] for one in named if one in numbers},
        weight=sums.get("weight", np.ones(size)) * count,
        clusters=np.array(clusters, np.intp).reshape(len(clusters), size).T,
        serial=np.cumsum(count) - count,
        count=count,
    )
