"""Refusing rows that are not people: totals, sums and repeated headers."""

import re
from collections.abc import Iterator

import numpy as np

from ivbits.core.variable import Level
from ivbits.data.counting.axes import combined
from ivbits.data.counting.tally import Tally
from ivbits.data.labels.column import AMOUNTS, Column
from ivbits.data.labels.levels import found, meanings
from ivbits.data.labels.spelling import name_key
from ivbits.errors import InputError, Parameter

_TOTAL = re.compile(r"((grand|sub)[ -]?)?totals?:?|sum:?")
# These are levels too, as in none, some and all, so the arithmetic must agree.
_MAYBE_TOTAL = re.compile(r"\(?(all|any|both|combined|overall|pooled)\)?:?|.* (sub)?total|(all|total) .*")
_LEAST_SUM, _SUM_RATIO = 5, 3  # A column's sum is at least so large, and so many times its next value.


def refuse_totals(tally: Tally) -> None:
    """Refuse such a row by its line, even if an empty cell would leave it out."""
    columns = [column for column in tally.columns if not column.measured and column.role != "cluster"]
    amount = next((column for column in tally.columns if column.role in AMOUNTS), None)
    for column, value, what in _suspects(tally, columns, amount):
        if value not in meanings(column, list(map(str, column.declared))):
            raw = tally.values[column][tally.meanings[column].index(value)]
            raise InputError(
                f"{found(tally.source, column, raw)}, which looks like {what}. Remove the row or, if "
                "this is a level, list the column's ",
                Parameter("levels"),
                ".",
            )
    if amount and columns and (total := _unnamed_total(tally, columns, amount)) is not None:
        raise InputError(
            f"{found(tally.source, amount, float(f'{total:.12g}'))}, which is the sum of other rows, so this "
            "looks like a row of totals. Remove the row."
        )


def _suspects(
    tally: Tally, columns: list[Column], amount: Column | None
) -> Iterator[tuple[Column, Level, str]]:
    several = {column: len(set(tally.meanings[column]) - {None}) > 2 for column in columns}
    words = [
        (column, word)
        for column in columns
        for word in sorted({one for one in tally.meanings[column] if isinstance(one, str)})
    ]
    # A column "drug" may have a level "drug", but not in one row alone, or only beside another such.
    headings = {
        (column, word): np.flatnonzero(tally.having(column, word)).tolist()
        for column, word in words
        if several[column] and name_key(word) == name_key(column.name)
    }
    for heading, groups in headings.items():
        if len(groups) == 1 and ([*headings.values()].count(groups) > 1 or tally.groups.rows[groups[0]] == 1):
            yield *heading, "a repeated header"
    for column, word in words:
        if _is_total(tally, column, word, amount, several=several[column]):
            yield column, word, "a row of totals"
    for column in columns:
        # A number, in one row, may be the sum of all the others in its column.
        sizes = np.bincount(tally.index[column], tally.groups.rows).tolist()
        pairs = zip(tally.meanings[column], sizes, strict=True) if 1 in sizes else ()
        numbers = sorted((value, size) for value, size in pairs if size and isinstance(value, int | float))
        if len(numbers) > 2 and numbers[-1][1] == 1 and not column.field.labels:
            greatest, rest = numbers[-1][0], sum(value * size for value, size in numbers[:-1])
            if greatest >= max(_LEAST_SUM, _SUM_RATIO * numbers[-2][0]) and abs(greatest - rest) < 1e-6:
                yield column, greatest, "a row of sums"


def _is_total(tally: Tally, column: Column, word: str, amount: Column | None, *, several: bool) -> bool:
    if not _TOTAL.fullmatch(word) and not _MAYBE_TOTAL.fullmatch(word):
        return False
    people, having, counted = (
        tally.groups.people,
        tally.having(column, word),
        amount and amount.role == "count",
    )
    others = people @ ~having, people @ ~(having | tally.having(column, None))
    # Each margin of the table counts everyone once more.
    margins = [float(people @ having / size) for size in others if size]
    adds_up = any(times > 0.5 and abs(times - round(times)) < 1e-9 for times in margins)
    lone = not counted and tally.groups.rows @ having == 1
    never_complete = tally.size and people @ having and not tally.kept[having].any()
    return bool(
        (counted and _TOTAL.fullmatch(word)) or (several and ((amount and adds_up) or lone)) or never_complete
    )


def _unnamed_total(tally: Tally, columns: list[Column], amount: Column) -> float | None:
    """Return the count of a total whose labels are blank, in any language, or in a column that is not read."""
    people = tally.groups.people
    least, most = (tally.groups.figure(f"{end}_{amount.key}") for end in ("least", "most"))
    blank = np.array([tally.having(column, None) for column in columns])  # (column, group)
    indices = np.array([tally.index[column] for column in columns])
    if np.count_nonzero(people) > 3:
        if (2 * most == people).all() and (least < most).any():
            return float(most.max())
        alone = [np.bincount(index)[index] == 1 for index in indices]
        for grand in people[np.isclose(2 * people, people.sum(), rtol=1e-9) & (blank | alone).all(axis=0)]:
            return float(grand)
    complete = ~blank.any(axis=0)
    for pattern in np.unique(blank.T[~complete], axis=0):
        margin = np.equal(blank.T, pattern).all(axis=1)
        cell = combined(indices * ~pattern[:, None])[1]
        totals, parts = (np.bincount(cell, people * chosen) for chosen in (margin, complete))
        # One blank is ordinary missing data, unless several different counts add up.
        telling = pattern.sum() > 1 or len(set(totals) - {0}) > 2
        if telling and complete.sum() > 3 and np.allclose(totals, parts, rtol=1e-9, atol=0):
            return float(people[margin].max())
    return None
