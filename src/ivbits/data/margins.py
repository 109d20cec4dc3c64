"""Counts of fewer columns than a table has: one measured column, or one of two samples."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from math import prod
from typing import Unpack

from ivbits.core.arrays import normalised
from ivbits.core.information import entropy
from ivbits.core.public import public
from ivbits.core.table import Table
from ivbits.core.variable import as_list
from ivbits.data.counting.assembly import check_instrument, check_sums_to_one, notes_on, sums
from ivbits.data.counting.axes import Axes, axes_of, merged
from ivbits.data.counting.passes import count_checked
from ivbits.data.counting.tally import Tally
from ivbits.data.labels.bins import InformativeCuts
from ivbits.data.labels.column import Column
from ivbits.data.readers.source import Source
from ivbits.data.request import Names, Reading, Request, check_distinct
from ivbits.errors import InputError, Parameter


@public
class Yardsticks(dict[str, float]):
    """The entropy in bits of each measured column. `notes` gives any cuts found and rows left out."""

    notes: tuple[str, ...] = ()


def yardsticks(data: object, columns: str | Iterable[Names], **reading: Unpack[Reading]) -> Yardsticks:
    """Measure the entropy of observed columns, to show how much a limit in bits allows.

    Args:
        data: A file or a data frame, as for `tabulate`.
        columns: The columns. A list among them stands for its columns taken together. Each is counted on the
            rows that have it.
        **reading: The options of `tabulate`, but for `cluster` and `covariates`.

    Returns:
        The entropy in bits under each column's name.

    Raises:
        InputError: As `tabulate` does.

    Examples:
        >>> import pandas as pd
        >>> people = pd.DataFrame({"female": [0, 1, 0, 1], "smokes": [0, 0, 1, 1]})
        >>> yardsticks(people, ["female", ["female", "smokes"]])
        {'female': 1.0, 'female, smokes': 2.0}
    """
    groups = [[*map(str, as_list(group))] for group in as_list(columns)]
    if not groups or not all(groups):
        raise InputError("Name at least one column for each yardstick.")
    refuse_options(reading, "A yardstick takes", "cluster", "covariates", "time")
    request = Request({}, **reading | {"covariates": dict.fromkeys(chain(*groups))})
    found = Yardsticks()
    with request.open(data) as source:
        for group in groups:
            roles = [(role, name) for role, name in request.roles if role != "covariates" or name in group]
            try:
                tally, axes = margin(source, request.columns(source, roles))
            except InputError as error:
                raise InputError(f"For the yardstick {', '.join(group)!r}: ", *error.args) from None
            together = merged(axes, "covariates")
            name, mass = together.variable.name, sums(tally, together.index)
            found[name] = entropy(mass / mass.sum())
            found.notes += notes_on(tally, axes)
            if rows := sum(tally.left_out.values()):
                found.notes += (f"The yardstick {name} leaves out {rows:,} rows that lack a usable value.",)
    return found


def tabulate_two_samples(
    treatment_data: object,
    outcome_data: object,
    *,
    instrument: str,
    treatment: str,
    outcome: str,
    **reading: Unpack[Reading],
) -> Table:
    """Count the instrument and the treatment in one study, and the instrument and the outcome in another.

    Args:
        treatment_data, outcome_data: Files or data frames, as for `tabulate`.
        instrument, treatment, outcome: One column each.
        **reading: The options of `tabulate`, for both studies, but for `weight`, `cluster` and `covariates`.
            A `probability` is P(z, x) in the first and P(z, y) in the second.

    Returns:
        A table that holds only those two margins.

    Raises:
        InputError: As `tabulate` does, or if the instrument's levels differ between the studies.
    """
    refuse_options(reading, "Two samples take", "weight", "cluster", "covariates", "time")
    request = Request({"instrument": instrument, "treatment": treatment, "outcome": outcome}, **reading)
    if any(len(as_list(names)) != 1 for names in (instrument, treatment, outcome)):
        raise InputError(
            "Two samples take one column each for the instrument, the treatment and the outcome."
        )
    variables, masses, names = [], [], []
    left_out: dict[str, int] = {}
    notes: list[str] = []
    probability = reading.get("probability")
    for which, data, absent in (("first", treatment_data, "outcome"), ("second", outcome_data, "treatment")):
        roles = [(role, name) for role, name in request.roles if role != absent]
        with request.open(data, [name for _, name in roles]) as source:
            tally, axes = margin(source, request.columns(source, roles))
            left_out |= {f"{why} in the {which} sample": rows for why, rows in tally.left_out.items()}
            if probability:
                check_sums_to_one(tally, probability)
        arms, response = axes.values()
        variables += [arms.variable, response.variable]
        shape = len(arms.variable), len(response.variable)
        mass = sums(tally, arms.index * shape[1] + response.index, prod(shape)).reshape(shape)
        masses.append(normalised(mass, 1) if probability else mass)
        notes += notes_on(tally, axes)
        names.append(source.name)
    z, x, other, y = variables
    if set(z.levels) != set(other.levels):
        raise InputError(
            f"The two samples need the same levels of {z.name!r}, but the first has {z.listing()} and "
            f"the second {other.listing()}. If it is binned, give cut points."
        )
    table = replace(
        Table.from_two_samples(
            masses[0], masses[1][[*map(other.levels.index, z.levels)]], exact=bool(probability)
        ),
        instrument=z,
        treatment=x,
        outcome=y,
        left_out=left_out,
        notes=tuple(dict.fromkeys(notes)),
        source=" and ".join(filter(None, names)) or None,
    )
    check_instrument(table)
    return table


def refuse_options(reading: Reading, subject: str, *options: str) -> None:
    if given := [option for option in options if reading.get(option)]:
        raise InputError(f"{subject} no ", Parameter(given[0]), ".")


def margin(source: Source, columns: list[Column]) -> tuple[Tally, Axes]:
    check_distinct(columns)
    for column in columns:
        if isinstance(column.rule, InformativeCuts):
            raise InputError(
                f"Informative cuts need the whole table. Give cut points or quantiles for {column.name!r}."
            )
    tally = count_checked(source, columns)
    return tally, axes_of(tally)
