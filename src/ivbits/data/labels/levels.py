"""From a column's distinct raw values to its labelled, ordered levels."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ivbits.core.sizes import FEWEST_SHOWN
from ivbits.core.variable import Level, Variable, listed
from ivbits.core.words import TRUTH, is_control, plain_control
from ivbits.data.labels.column import Column, Raw
from ivbits.data.labels.numbers import QUANTITY, is_ambiguous
from ivbits.data.labels.spelling import fold, plain_number, tidy
from ivbits.data.readers.source import Source
from ivbits.errors import InputError, Parameter

Spellings = Mapping[Level, Counter[Raw]]
"""The number of rows with each spelling of each meaning."""

# Up to so many values such as 5% or 10 mg are labels, and each has an effect of its own.
FEW_LEVELS = 12

_RANGE = re.compile(r"[<>≤≥]=? ?[0-9.]+|[0-9.]+ ?(\+|or more|[-–] ?[0-9.]+)")
_GRADES = {"yes": 1, "true": 1, "low": 1, "medium": 2, "moderate": 2, "high": 3}
_IN_FULL: dict[Level, Level] = {"n": "no", "y": "yes"}


def meanings(column: Column, raws: Sequence[Raw]) -> list[Level | None]:
    """Return a number or a folded text for each raw value, or None if it is missing."""
    if column.field.kind == "integer" and not column.missing_values and str not in map(type, raws):
        return [*raws]
    words = {raw: fold(raw) for raw in raws if isinstance(raw, str)}
    notation = column.notation.shown_by(
        words.values(), math.inf if column.categorical or column.lists_levels else FEW_LEVELS
    )
    # Case is all that tells the genotypes AA, Aa and aa apart.
    cased = {word for raw, word in words.items() if re.fullmatch(r"([a-z])\1", word) and tidy(raw).istitle()}
    declared = Counter(fold(level) for level in column.declared if isinstance(level, str))
    cased |= {word for word, spellings in declared.items() if spellings > 1}

    def meaning(raw: Raw) -> Level | None:
        if raw is None or raw != raw:
            return None
        if not isinstance(raw, str):
            stored = plain_number(column.field.as_typed(raw))
            return None if stored in column.missing_values else stored
        word = words[raw]
        number = notation.read(word)
        if word in column.missing_words or column.missing_values & {raw, number}:
            return None
        # An identifier is text: 01 is not 1, and 1.10 is not 1.1.
        if number is None or (column.role == "cluster" and word != str(number)):
            return tidy(raw) if word in cased else word
        return number

    return [meaning(raw) for raw in raws]


def value_labels(column: Column) -> dict[Level, str]:
    """Return the file's label for each meaning that has one."""
    given = zip(meanings(column, list(column.field.labels)), column.field.labels.values(), strict=True)
    return {code: tidy(label) for code, label in given if code is not None and tidy(label)}


def label_levels(
    source: Source, column: Column, spellings: Spellings
) -> tuple[Variable, dict[Raw, int], tuple[str, ...]]:
    """Return the ordered and named levels, the position of each meaning, and what a reader should be told."""
    same = _same_truth(list(spellings))
    present = list(dict.fromkeys(same.values()))
    labels = _labels(column, present, spellings)
    control = plain_control([labels[meaning] for meaning in present]) if len(present) == 2 else None
    plain = None if control is None else present[control]
    # A list of codes alone says that they are real, and nothing about the other values.
    if column.lists_levels or column.genuine >= set(present):
        rank = _declared_ranks(source, column, labels, spellings)
        ordered = True
    else:
        if not column.field.labels and not column.field.order:
            _refuse_strays(source, column, present, spellings)
        order = meanings(column, column.field.order)
        rank = {meaning: order.index(meaning) for meaning in present if meaning in order}
        # pandas orders a Stata file's categories by their codes, which may put the control last.
        ordered = bool(rank) and column.field.ordered and plain in (None, min(rank, key=rank.__getitem__))
    first = None if column.field.labels else plain
    present.sort(key=lambda meaning: (rank.get(meaning, math.inf), meaning != first, _natural(meaning)))
    levels = tuple(labels[meaning] for meaning in present)
    codes = tuple(float(code) for code in map(_truth, present) if not isinstance(code, str))
    coded = len(set(codes)) == len(levels) and any(isinstance(level, str) for level in levels)
    position = {meaning: at for at, meaning in enumerate(present)}
    fewest = FEWEST_SHOWN if column.role == "covariates" else 0
    varied = [
        labels[meaning]
        for meaning in present
        if isinstance(meaning, str)
        and spellings[meaning].total() >= fewest
        and len({tidy(str(raw)) for raw in spellings[meaning]}) > 1
    ]
    note = f"In {column.name}, spellings of {listed(varied, 5)} that differ only in case or form were merged."
    return (
        Variable(column.name, levels, codes if coded else None, ordered=ordered),
        {meaning: position[merged] for meaning, merged in same.items()},
        (note,) * bool(varied),
    )


def _truth(meaning: Any) -> Any:
    """Return 1 for yes or true, 0 for no or false, and any other meaning as it is."""
    return TRUTH.get(meaning, meaning)


def _same_truth(present: list[Level]) -> dict[Level, Level]:
    """Join Y to yes and N to no. Map a column that mixes those with 1 or TRUE to 0 and 1."""
    spelled_out = _IN_FULL if {"no", "yes"} & set(present) else {}
    same = {meaning: spelled_out.get(meaning, meaning) for meaning in present}
    one_style = any(set(same.values()) <= style for style in ({"no", "yes"}, {"n", "y"}, {"false", "true"}))
    truths = {meaning: _truth(meaning) for meaning in present}
    return truths if set(truths.values()) <= {0, 1} and not one_style else same


def _labels(column: Column, present: list[Level], spellings: Spellings) -> dict[Level, Level]:
    labels: dict[Level, Level] = {meaning: meaning for meaning in present}
    for meaning in present:
        if isinstance(meaning, str) and (meaning not in TRUTH or meaning in _IN_FULL):
            rows: Counter[str] = Counter()
            for raw, number in spellings[meaning].items():
                rows[tidy(str(raw))] += number
            labels[meaning] = max(sorted(rows), key=rows.__getitem__)
    labels |= {code: label for code, label in value_labels(column).items() if code in labels}
    # Two codes with one label stay two levels.
    uses = Counter(labels.values())
    return {code: label if uses[label] == 1 else f"{label} ({code})" for code, label in labels.items()}


def _natural(meaning: Level) -> tuple[object, ...]:
    """Sort for display: control words, then numbers, then text with the numbers in it by value."""
    if not isinstance(meaning, str):
        return (1, meaning, 0, ())
    if _RANGE.fullmatch(meaning) and (start := re.search(r"[0-9]+(\.[0-9]+)?", meaning)):
        return (1, float(start[0]), -1 if meaning[0] in "<≤" else 1, meaning)
    parts = [int(part) if at % 2 else part for at, part in enumerate(re.split(r"([0-9]{1,18})", meaning))]
    return (0 if is_control(meaning) else 2, _GRADES.get(meaning, 4), parts, meaning)


def _declared_ranks(
    source: Source, column: Column, labels: dict[Level, Level], spellings: Spellings
) -> dict[Level, int]:
    declared = meanings(column, list(map(str, column.declared)))
    truths = list(map(_truth, declared))
    rank = {}
    for meaning in sorted(labels, key=str):
        ways = (declared, meaning), (declared, fold(str(labels[meaning]))), (truths, _truth(meaning))
        places = [names.index(name) for names, name in ways if name in names]
        if not places:
            stray = _spelt(source, column, meaning, spellings)
            raise InputError(f"{stray}, which is not among the ", Parameter("levels"), " given for it.")
        rank[meaning] = places[0]
    return rank


def _refuse_strays(source: Source, column: Column, present: list[Level], spellings: Spellings) -> None:
    """Refuse what is more likely a slip, or a number that could not be read, than a level."""
    for infinite in {math.inf, -math.inf}.intersection(present):
        raise InputError(f"{found(source, column, infinite)}, but levels must be finite.")
    texts = {meaning for meaning in present if isinstance(meaning, str)}
    quantities = set(filter(QUANTITY.fullmatch, texts))
    unread = len(present) > FEW_LEVELS and 2 * len(quantities) > len(texts) and not column.vouched
    for text in sorted(texts):
        if is_ambiguous(text) and (text not in quantities or (unread and not column.categorical)):
            raise ambiguous_number(_spelt(source, column, text, spellings))
        if text != (bare := text.rstrip(".,;:!")) and bare in texts:
            cause = "which differs from another level only in punctuation"
        elif len(present) >= 2 * len(texts) and not (is_control(text) or _RANGE.fullmatch(text)):
            cause = "but its other values are numbers, all written in one way"
        elif unread and text in quantities:
            cause = "which looks like a number with a unit that cannot be read"
        else:
            continue
        raise InputError(
            f"{_spelt(source, column, text, spellings)}, {cause}. Correct it, name it in ",
            Parameter("missing"),
            " or, if it is a level, list the column's ",
            Parameter("levels"),
            *(" or name it in ", Parameter("categories"))
            * bool(column.uses and "term" not in column.uses and unread),
            ".",
        )


def _spelt(source: Source, column: Column, meaning: Level, spellings: Spellings) -> str:
    return found(source, column, min(spellings.get(meaning) or [meaning], key=str))


def found(source: Source, column: Column, value: Raw) -> str:
    """Say that a column has a value, and on which line if the data have lines."""
    text = "" if value is None else tidy(value) if isinstance(value, str) else str(plain_number(value))

    notation = replace(column.notation, certain=True)

    def matches(cell: str) -> bool:
        return tidy(cell) == text or (value is not None and notation.read(fold(cell)) == value)

    shown = repr(text[:60]) if text else "an empty cell"
    return f"{column.name!r} has {shown}{source.place(column.field, matches)}"


def ambiguous_number(where: str) -> InputError:
    """Return the refusal of a number such as 1,234, given the words that say where it was found."""
    return InputError(
        f"{where}, where a comma or a point may mark either thousands or decimals. Give the decimal mark, "
        "'.' or ',', in ",
        Parameter("decimal"),
        ".",
    )
