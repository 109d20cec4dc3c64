"""Likely missing codes: words such as "Refused", and numbers such as 99 that stand apart from the rest."""

import re
from collections.abc import Mapping
from itertools import pairwise

from ivbits.core.variable import Level
from ivbits.data.labels.spelling import MISSING_WORDS, fold

_NINES = [10**digits - 1 for digits in range(1, 11)]
_LARGE = {
    code for nines in _NINES[1:] for code in (nines - 2, nines - 1, nines, nines // 9 * 7, nines // 9 * 8)
}
_LARGE |= {96, 996, 99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99}
CODES = frozenset({7, 8, 9, *range(-9, 0), -55, -66, *_LARGE, *(-code for code in _LARGE)})
# These are sought among the other values too, as 9999 is among incomes.
INNER_CODES = frozenset({*_NINES[2:], *(-nines for nines in _NINES)})
LEAST_INNER_HEAP = 10

_NO_ANSWER = re.compile(
    r"\?+|[-*.]{2,}|[–—]|dk|nk|nr|unk|tbd|skipped|n[./][adkr]"
    r"|(missing|unknown)( data| values?)?|do(n['’]?t| not) know"
    r"|no (answer|data|response|information)|non ?response|prefer not to (say|answer)|inapplicable"
    r"|(refused|declined) to (answer|say)|lost to follow ?up|unanswered|unavailable|unrecorded|unspecified"
    r"|not (answered|applicable|ascertained|asked|assessed|available|collected|documented|given|in universe"
    r"|known|measured|provided|recorded|reported|specified|stated)"
)
# Beside one other level these are half of a pair, as in accepted and refused, or + and -.
_MAYBE_NO_ANSWER = ("refused", "refusal", "declined", "-")

_NEAREST = 5  # So many of the other values show how they are spaced, and how common each is.
_TAIL_ROWS, _TAIL_SHARE = 10, 0.05  # The tail is the lesser of these.
_FAR_TAILS, _FAR_RATIO = 3, 1.5  # A far code is so many tails away, and so many times the last value.
_HEAP_ROWS, _HEAP_RATIO = 5, 2  # A heap has so many rows, and so many times those of the nearest values.
_INNER_HEAP_SHARE, _INNER_HEAP_RATIO = 0.01, 10
_LONGEST_SCALE = 12
_ALIKE = 1.5


def likely_codes(rows: Mapping[Level, float], labels: Mapping[Level, str]) -> list[Level]:
    """Return the values that probably mean missing, given the rows with each value, and any value labels.

    >>> likely_codes({1: 200, 2: 150, 9: 4, "refused": 2}, {})
    ['refused', 9]
    >>> likely_codes(dict.fromkeys(range(1, 10), 50), {})
    []
    """
    if not labels and CODES.isdisjoint(rows) and str not in map(type, rows):
        return []
    words = {
        value: fold(labels.get(value, str(value)))
        for value in rows
        if isinstance(value, str) or value in labels
    }
    if len(rows) == 2 and any(f"not {word}" in words.values() for word in words.values()):
        return []  # As in given and not given.
    abbreviated = len(words) > 3 and all(len(word) == 2 for word in words.values())  # DK is Denmark.
    paired = len(rows) <= 2
    found = [value for value in words if not abbreviated and says_no_answer(words[value], paired=paired)]
    numbers = {value: rows[value] for value in rows if not isinstance(value, str) and value not in found}
    texts = [value for value in rows if isinstance(value, str) and value not in found]
    if sum(not re.search("[0-9]", text) for text in texts) >= 2 and numbers.keys() <= CODES:
        return [*found, *sorted(numbers)]
    while apart := _beyond(numbers, 1) or _beyond(numbers, -1) or _negative(numbers) or _heaps(numbers):
        # A label of any other meaning outranks a code that could be a point on a scale.
        found += [
            code
            for code in apart
            if code not in labels or not (-7 < code < 10 or words[code].startswith("other"))
        ]
        numbers = {value: size for value, size in numbers.items() if value not in apart}
    return found


def says_no_answer(word: str, *, paired: bool = False) -> bool:
    """Whether a folded text, or any of its parts as in "Don't know/refused", says that a value is lacking."""
    word = re.sub(r"^[(\[]?-?[0-9]+[.):\]]? |(?<=[a-z])[_-](?=[a-z])", " ", word).strip(" ()[]<>")
    parts = [word, *re.split(r" ?[/,;(] ?| or ", word)]
    return word in MISSING_WORDS - {""} or any(
        _NO_ANSWER.fullmatch(part) or (part in _MAYBE_NO_ANSWER and not paired)
        for part in (re.sub(r"(?<=[a-z])\.$", "", one) for one in parts)
    )


def _beyond(rows: Mapping[float, float], sign: int) -> list[float]:
    """Return the codes at the top (sign 1) or the bottom (-1) that a gap parts from the other values."""
    if not rows or (max if sign > 0 else min)(rows) not in CODES:
        return []
    values = sorted(rows, key=lambda value: -sign * value)
    run = next((at for at, value in enumerate(values[:-1]) if value not in CODES or sign * value < 7), -1)
    for size in range(run % max(len(values), 1), 0, -1):
        others = {sign * value: rows[value] for value in values[size:]}
        if _stands_apart(sign * values[size - 1], sum(rows[code] for code in values[:size]), others):
            return sorted(values[:size])
    return []


def _stands_apart(code: float, size: float, others: Mapping[float, float]) -> bool:
    """Judge a code with `size` rows, which lies above the other values. Those are in falling order."""
    nearest = list(others)[:_NEAREST]
    edge, gap = nearest[0], code - nearest[0]
    step = max((high - low for high, low in pairwise(nearest)), default=1)
    if code < 10 and (step > 1 or len(others) == 1):
        return False  # Doses of 1, 3 and 9, or judges 2, 5 and 9.
    # A scale ends abruptly, so its tail is one step long. A count thins out, and may well jump again.
    wanted, tail = min(_TAIL_ROWS, _TAIL_SHARE * sum(others.values())), step
    for value, more in others.items():
        tail, wanted = edge - value + step, wanted - more
        if wanted <= 0:
            break
    usual = sum(others[value] for value in nearest) / len(nearest)
    far = gap >= _FAR_TAILS * tail and code >= _FAR_RATIO * edge
    heaped = gap >= 2 * step and size >= max(_HEAP_ROWS, _HEAP_RATIO * usual)
    past_a_scale = code == 9 and tail == step and gap >= 2 and size < usual / _HEAP_RATIO
    return far or heaped or past_a_scale


def _heaps(rows: Mapping[float, float]) -> list[float]:
    """Return the codes of a measurement that are far more common than the values around them."""
    least = max(LEAST_INNER_HEAP, _INNER_HEAP_SHARE * sum(rows.values()))

    def around(code: float) -> float:
        nearest = sorted(rows, key=lambda value: abs(value - code))[1 : 2 * _NEAREST + 1]
        return max(rows[value] for value in nearest)

    codes = sorted(INNER_CODES & rows.keys()) if len(rows) > _LONGEST_SCALE else []
    return [code for code in codes if rows[code] >= least and rows[code] >= _INNER_HEAP_RATIO * around(code)]


def _negative(rows: Mapping[float, float]) -> list[float]:
    """Return the negative values if all of them are codes, and they do not continue the other values."""
    below = sorted(value for value in rows if value < 0)
    if not below or not CODES.issuperset(below):
        return []
    mirrored = {-value for value in rows} == rows.keys()
    if below != [-1]:
        run = below == list(range(-len(below), 0)) and (rows.keys() >= {0, 1, 2} or max(rows) <= 0)
        return [] if run or mirrored else below
    if len(rows) <= 2:
        return []
    if 0 not in rows or 1 not in rows:
        return below
    # Only its frequency tells the lowest point of a scale from a code.
    expected = rows[1] if mirrored else rows[0] * min(1, rows[0] / rows[1])
    if len(rows) > _LONGEST_SCALE:
        return [] if expected / _ALIKE - 3 <= rows[-1] <= expected * _ALIKE + 3 else below
    common = rows[-1] >= 0.6 * sum(rows.values()) / len(rows)
    return [] if common and expected / _ALIKE <= rows[-1] <= expected * _ALIKE else below
