"""From an open source to a study's rows."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import narwhals as nw
import numpy as np

from ivbits.core.description import Description
from ivbits.core.sizes import MAX_CELLS, MAX_LEVELS, check_levels
from ivbits.core.table import Table
from ivbits.core.variable import Variable
from ivbits.core.weights import BY_RATE, outcome_factors
from ivbits.data.counting.assembly import check_instrument, check_two_levels, place_lost, sums, with_lost
from ivbits.data.counting.axes import Axes, Axis, axes_of, merged
from ivbits.data.counting.passes import count_checked
from ivbits.data.counting.tally import Tally
from ivbits.data.labels.column import VARIABLES, Column
from ivbits.data.readers.source import Source
from ivbits.data.rows.blanks import drop_blanks
from ivbits.data.rows.columns import Decoder, read_alone, survey
from ivbits.data.rows.covariates import check_use, refuse_copies, refuse_wild
from ivbits.data.rows.decoding import Batches, Decoders
from ivbits.data.rows.people import People
from ivbits.data.rows.store import AXES, Given, Held, Rows, Store
from ivbits.data.rows.stream import is_remote
from ivbits.data.survival.rows import at_horizon, followed
from ivbits.errors import InputError, Parameter

MOST_SAMPLE_ROWS = 200_000
MOST_PEOPLE = 1_000_000_000
FEWEST_PEOPLE = 20
MOST_MERGED_INSTRUMENTS = 4
_MOST_SAMPLE_VALUES = 10_000_000
_MOST_HELD_VALUES = 10_000_000
_BATCH_ROWS, _HEAD_ROWS = 100_000, 500
_ROWS_FOR_A_FIXED_DATE = 4


def read_people(
    source: Source,
    columns: Sequence[Column],
    rng: np.random.Generator,
    outcome_rate: float | None,
    linear: bool,
) -> People:
    """Check the columns, and read each person's row. A blank costs a row only in a column that must be "complete"."""
    instruments = [column for column in columns if column.role == "instrument"]
    separate = instruments if len(instruments) > MOST_MERGED_INSTRUMENTS else []
    counts = [column for column in columns if column.role == "count"]
    binned = [column for column in instruments if column.rule]
    for column in columns:
        column.numeric = column in separate or column.role in ("covariates", "treatment", "outcome")
    survey(source, columns)
    alone = {
        one: read_alone(source, one, counts) for one in columns if one in separate or one.role == "covariates"
    }
    blank = drop_blanks(source, [alone[column] for column in alone if "complete" in column.uses], counts)
    tally = count_checked(source, [column for column in columns if column not in alone])
    if not FEWEST_PEOPLE <= tally.size <= MOST_PEOPLE:
        raise InputError(
            f"Adjusting takes from {FEWEST_PEOPLE} to {MOST_PEOPLE:,} people, but the data have {tally.size:,}. "
            "Count them in a table instead, with strata for any covariates."
        )
    axes = axes_of(tally)
    decoders = {column: Decoder(column, tally, axes.get(column)) for column in tally.columns} | alone
    for column in filter(lambda one: one.uses, columns):
        check_use(source, decoders[column], tally.size)
    roles = _roles(tally, axes, separate)
    described = replace(
        _describe(tally, decoders, roles),
        left_out=blank | tally.left_out,
        continuous=tuple(column.name for column in instruments if column.measured and column not in binned),
        cuts_tried=math.prod(axis.cuts_tried for axis in axes.values()),
    )
    if instruments and described.instrument:
        check_instrument(described)

    covariates = {column.name: one for column, one in alone.items() if column.name in described.covariates}
    numeric = tuple(name for name, one in covariates.items() if one.is_numeric)
    most = _MOST_SAMPLE_VALUES / len(columns)
    drawn, size = min(MOST_SAMPLE_ROWS, most), min(_BATCH_ROWS, int(most))
    local = tally.size * len(columns) <= _MOST_HELD_VALUES and not is_remote(source.frame)
    held = local or tally.size <= drawn or isinstance(source.frame, nw.DataFrame)

    def kept(batches: Batches) -> Iterator[Rows] | Given:
        """A linear model needs no sample, so its rows are kept as they are, or left where they lie."""
        return iter(batches) if not linear else Held(batches, size) if held else batches.guarded()

    rows: Iterator[Rows] | Given = Batches(tally, decoders, roles, size)
    everyone, pseudo = None, None
    if clock := tally.clock:
        amounts = {*numeric} - {*described.fixed_effects}
        described, seen, whole = followed(iter(rows), described, clock, amounts)
        rows = iter([seen])
        pseudo = Store(iter([whole]), tally.size, drawn, rng) if len(seen) < len(whole) else None
    if outcome_rate:
        rows = _at_rate(rows, tally, roles["y"], outcome_rate)
        described = replace(described, outcome_rate=(outcome_rate,) * 2, weight=described.weight or BY_RATE)
    store = Store(kept(rows) if isinstance(rows, Batches) else rows, described.n, drawn, rng)
    if described.lost and not outcome_rate:
        with suppress(InputError):  # Only an analysis that needs them should refuse.
            place_lost(tally, axes)
            wider = tally.with_lost
            clusters = {column: Decoder(column, wider) for column in columns if column.role == "cluster"}
            found = Batches(wider, decoders | clusters, roles, size, marks_lost=True)
            rows = (at_horizon(one, described.outcome, clock) for one in found) if clock else kept(found)
            # A fixed seed leaves `rng` as it would be with no one lost.
            everyone = Store(rows, wider.size, drawn, np.random.default_rng(0))

    given = store.given
    head = (
        given.head(_HEAD_ROWS)
        if isinstance(given, Batches)
        else next(iter(given or store)).take(slice(_HEAD_ROWS))
    )
    refuse_wild(store, head, {name: covariates[name] for name in numeric})
    refuse_copies(store, head, described, covariates)
    return People(
        store,
        head,
        replace(described, subgroups=tuple(_masked(store, one) for one in described.subgroups)),
        {column.name: one.variable for column, one in decoders.items() if column.role in VARIABLES},
        numeric,
        {
            name: len(one.variable)
            for name, one in covariates.items()
            if one.variable and one.column.uses & {"amounts", "subgroups"} != {"amounts"}
        },
        everyone,
        None if covariates or separate or len(described.clusters) > 1 else _table(tally, axes, outcome_rate),
        pseudo,
    )


def _table(tally: Tally, axes: Axes, rate: float | None) -> Table | None:
    if not any(column.measured for column in axes):
        with suppress(InputError):
            table = with_lost(tally, axes)
            return table.drawn_on_outcome(rate) if rate else table
    return None


def _masked(store: Store, subgroups: Variable) -> Variable:
    people = sum(
        np.bincount(rows.levels[subgroups.name] + 1, rows.count, len(subgroups) + 1)
        for rows in store.given or store
    )
    return subgroups.masked(np.asarray(people)[1:])


def _at_rate(people: Iterable[Rows], tally: Tally, outcome: Axis, rate: float) -> Iterator[Rows]:
    """Weight a sample that was drawn on the outcome back to its population."""
    factors = outcome_factors(sums(tally, outcome.index, 2), outcome.variable, rate)
    return (replace(rows, weight=rows.weight * factors[rows.y]) for rows in people)


def _roles(tally: Tally, axes: Axes, separate: Sequence[Column]) -> dict[str, Axis]:
    """Return z, x and y. One that is continuous, or has too many arms for a table, has no levels."""
    for column, axis in axes.items():
        if not axis.variable and sum(one.role == column.role for one in axes) > 1:
            cut = Parameter("bins", {column.name: "q2"})
            raise InputError(
                f"The {column.role}'s columns need levels to be merged. Cut them, as in ", cut, "."
            )
    check_two_levels(tally, axes)
    z, x, y = (merged(axes, role) for role in AXES.values())
    for role, axis in (("treatment", x), ("outcome", y)):
        check_levels(role, axis.variable.name, len(axis.variable))
    cells = math.prod(len(axis.variable) or 1 for axis in (z, x, y))
    if separate or len(z.variable) > MAX_LEVELS["instrument"] or cells > MAX_CELLS:
        name = f"{separate[0].name} and {len(separate) - 1} more" if separate else z.variable.name
        z = replace(z, variable=Variable(name, ()), index=z.index * 0)
    return {"z": z, "x": x, "y": y}


def _describe(tally: Tally, decoders: Decoders, roles: dict[str, Axis]) -> Description:
    z, x, y = roles.values()
    cells = np.zeros([len(axis.variable) or 1 for axis in (z, x, y)])
    np.add.at(cells, (z.index, x.index, y.index), tally.groups.rows[tally.kept])

    def having(*uses: str) -> dict[str, Variable]:
        return {one.name: decoders[one].variable for one in decoders if {one.role, *one.uses} >= {*uses}}

    adjusted = [
        column for column in decoders if column.role == "covariates" and "placebos" not in column.uses
    ]
    return Description(
        z.variable,
        x.variable,
        y.variable,
        cells[None],
        instruments=tuple(having("instrument").values()),
        covariates=tuple(column.name for column in adjusted),
        # Dates are fixed effects, as well as a trend, where several rows share each.
        fixed_effects=tuple(
            column.name
            for column in adjusted
            if "fixed_effects" in column.uses
            or (
                column.dates
                and not column.measured
                and tally.size >= _ROWS_FOR_A_FIXED_DATE * len(decoders[column].variable)
            )
        ),
        subgroups=tuple(having("subgroups").values()),
        placebos=tuple(having("placebos")),
        amounts=tuple(
            column.name
            for column, one in decoders.items()
            if column.role == "instrument"
            and column.uses & {"amounts", "formula"}
            and (column.measured or one.variable.numbers)
        ),
        categories=tuple(having("instrument", "categories")),
        weight=next(iter(having("weight")), None),
        clusters={one.name: len(tally.distinct(one)) for one in decoders if one.role == "cluster"},
        notes=sum((one.notes for one in decoders.values()), tally.source.notes),
        source=tally.source.name,
        lost=tally.with_lost.size - tally.size,
    )
