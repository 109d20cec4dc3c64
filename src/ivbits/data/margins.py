"""Counts of fewer columns than a table has: one measured column, or one of two samples."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from math import prod
from typing import Unpack

import numpy as np

from ivbits.core.arrays import Floats
from ivbits.core.information import entropy
from ivbits.core.public import public
from ivbits.core.table import Table
from ivbits.core.variable import Variable
from ivbits.data.counting.assembly import check_instrument, check_sums_to_one
from ivbits.data.counting.axes import axes_of
from ivbits.data.counting.passes import count_checked
from ivbits.data.labels.bins import InformativeCuts
from ivbits.data.readers.source import Source
from ivbits.data.request import Names, Reading, Request, as_list, check_distinct, make_request
from ivbits.errors import InputError, Parameter


@public
class Yardsticks(dict[str, float]):
    """The entropy in bits of each measured column. `notes` gives any cuts found and rows left out."""

    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Margin:
    """The (weighted) number of people, with one axis for each variable."""

    variables: list[Variable]
    mass: Floats
    left_out: dict[str, int]
    notes: tuple[str, ...]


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

    >>> import pandas as pd
    >>> people = pd.DataFrame({"female": [0, 1, 0, 1], "smokes": [0, 0, 1, 1]})
    >>> yardsticks(people, ["female", ["female", "smokes"]])
    {'female': 1.0, 'female, smokes': 2.0}
    """
    groups = [[str(name) for name in as_list(group)] for group in as_list(columns)]
    if not groups or not all(groups):
        raise InputError("Name at least one column for each yardstick.")
    names = list(dict.fromkeys(name for group in groups for name in group))
    _refuse(reading, "A yardstick takes", "cluster", "covariates")
    request = make_request({"covariates": names}, **reading)
    found = Yardsticks()
    with request.open(data) as source:
        for group in groups:
            roles = [(role, name) for role, name in request.roles if role != "covariates" or name in group]
            try:
                margin = _margin(source, replace(request, roles=roles))
            except InputError as error:
                raise InputError(f"For the yardstick {', '.join(group)!r}: ", *error.args) from None
            name = ", ".join(variable.name for variable in margin.variables)
            found[name] = entropy(margin.mass / margin.mass.sum())
            found.notes += margin.notes
            if rows := sum(margin.left_out.values()):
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
    _refuse(reading, "Two samples take", "weight", "cluster", "covariates")
    request = make_request({"instrument": instrument, "treatment": treatment, "outcome": outcome}, **reading)
    if any(len(as_list(names)) != 1 for names in (instrument, treatment, outcome)):
        raise InputError(
            "Two samples take one column each for the instrument, the treatment and the outcome."
        )
    margins, names = [], []
    for data, absent in ((treatment_data, "outcome"), (outcome_data, "treatment")):
        part = replace(request, roles=[pair for pair in request.roles if pair[0] != absent])
        with part.open(data) as source:
            margins.append(_margin(source, part))
            names.append(source.name)
    first, second = margins
    (arms, treatments), (other_arms, outcomes) = first.variables, second.variables
    if set(arms.levels) != set(other_arms.levels):
        raise InputError(
            f"The two samples need the same levels of {arms.name!r}, but the first has {arms.listing()} and "
            f"the second {other_arms.listing()}. If it is binned, give cut points."
        )
    check_instrument(arms, first.mass.sum(axis=1)[None], first.left_out)
    masses = [first.mass, second.mass[[other_arms.levels.index(arm) for arm in arms.levels]]]
    if (probability := reading.get("probability")) is not None:
        for mass in masses:
            check_sums_to_one(probability, mass.sum(), {})
            mass /= mass.sum(axis=1, keepdims=True)
    return replace(
        Table.from_two_samples(*masses, exact=probability is not None),
        instrument=arms,
        treatment=treatments,
        outcome=outcomes,
        left_out={
            f"{reason} in the {which} sample": rows
            for which, margin in (("first", first), ("second", second))
            for reason, rows in margin.left_out.items()
        },
        notes=tuple(dict.fromkeys(first.notes + second.notes)),
        source=" and ".join(filter(None, names)) or None,
    )


def _refuse(reading: Reading, subject: str, *options: str) -> None:
    if given := [option for option in options if reading.get(option)]:
        raise InputError(f"{subject} no ", Parameter(given[0]), ".")


def _margin(source: Source, request: Request) -> _Margin:
    columns = request.columns(source)
    check_distinct(columns)
    for column in columns:
        if isinstance(column.rule, InformativeCuts):
            raise InputError(
                f"Informative cuts need the whole table. Give cut points or quantiles for {column.name!r}."
            )
    tally = count_checked(source, columns)
    axes = list(axes_of(tally).values())
    shape = [len(axis.variable) for axis in axes]
    cell = np.ravel_multi_index([axis.index for axis in axes], shape)
    return _Margin(
        [axis.variable for axis in axes],
        np.bincount(cell, tally.groups.people[tally.kept], prod(shape)).astype(float).reshape(shape),
        tally.left_out(),
        tuple(note for axis in axes for note in axis.notes) + source.notes,
    )
