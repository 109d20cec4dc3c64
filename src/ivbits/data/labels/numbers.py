"""Numbers that are held as text. A column has one notation, which Python and the engines read alike."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

import narwhals as nw

from ivbits.data.labels.spelling import SPACES, Mark, plain_number

# The patterns also run inside the engines, so they keep to the syntax that all of them share.
_NUMBER = r"^[+-]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[eE][+-]?[0-9]+)?$"
_GROUPED: dict[Mark, str] = {
    ".": r"^[+-]?[1-9][0-9]{0,2}(?:[, ][0-9]{3})+(?:\.[0-9]*)?$",
    ",": r"^[+-]?[1-9][0-9]{0,2}(?:[. ][0-9]{3})+(?:,[0-9]*)?$",
}
_THOUSANDS = {".": "[, ]", ",": "[. ]"}
EITHER_WAY = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
# What a person would take for a quantity: money, a number with a unit, Swiss thousands or a duration.
QUANTITY = re.compile(
    r"[-+(]?([a-z]{0,3}[$€£¥₹]|usd|eur|gbp) ?-?[\d.,' ]+[km]?\)?"
    r"|[-+(]?[\d.,' ]*\d( ?[%$€£¥₹°)].?| [a-zμ/]{1,6}[23.]?|[kcm]?[gm]|k|ml|lbs?|h|min|y|yrs?)"
    r"|-?\d+(['’]\d{3})+(\.\d+)?|(-?\d+ days?,? \+?)?\d+:\d\d:[\d.]+"
)


@dataclass(frozen=True)
class Notation:
    """How a column writes its numbers.

    Attributes:
        mark: The decimal mark, or the usual one of the file, if it has one.
        certain: Whether the mark is known, so that the other one in a number such as 1,234 parts thousands.
        unit: The currency or percent sign that every number has. 12.5% is read as 12.5.
    """

    mark: Mark | None = "."
    certain: bool = False
    unit: str = ""

    def shown_by(self, words: Collection[str], fewest: float) -> "Notation":
        """Return the notation of these folded texts. A unit needs most of them, and over the `fewest`."""
        signs = Counter(re.findall("[$€£¥₹%]", "".join(words)))
        unit = min((sign for sign in signs if signs[sign] > max(len(words) / 2, fewest)), default=self.unit)
        if self.certain:
            return Notation(self.mark, True, unit)
        shown: set[Mark] = set()
        # If no mark is usual or shown, take the one under which 1.234 is refused.
        cautious: Mark = "."
        for text in (word.replace(unit, "").strip() for word in words if "," in word or "." in word):
            if re.match(EITHER_WAY, text):
                cautious = "," if "." in text else cautious
            elif re.match(_NUMBER, text):
                shown.add("," if "," in text else ".")
            else:
                shown |= {mark for mark in _GROUPED if re.match(_GROUPED[mark], text)}
        # Money seldom has three decimals, so the file's usual mark does not settle 41,200 € or $41.200.
        usual = self.mark if unit in ("", "%") else None
        mark = shown.pop() if len(shown) == 1 else usual or cautious
        # Those who put $ or £ first use a decimal point, as in $41,200.
        return Notation(
            mark, mark == "." and unit in ("$", "£") and any(one[:1] == unit for one in words), unit
        )

    def read(self, word: str) -> int | float | None:
        """Read a folded text, or return None. Either decimal mark is accepted, unless it may part thousands."""
        text, mark = word.replace(self.unit, "").strip(), self.mark or "."
        if re.match(_GROUPED[mark], text) and (self.certain or not re.match(EITHER_WAY, text)):
            text = re.sub(_THOUSANDS[mark], "", text)
        if self.unit not in word or re.match(_GROUPED[mark], text) or not re.match(_NUMBER, text):
            return None
        # Long identifiers would lose digits as floats.
        if text.lstrip("+-").isdigit() and len(text) < 300:
            return int(text)
        return plain_number(float(text.replace(",", ".")))

    def parsed(self, cells: nw.Expr) -> nw.Expr:
        """The engine's `read`."""
        if self.unit:
            bare = cells.str.replace_all(self.unit, "", literal=True)
            cells = nw.when(bare != cells).then(bare)
        text = cells.str.replace_all(f"[{SPACES}]+", " ").str.strip_chars(" ").str.replace_all("−", "-")
        mark = self.mark or "."
        grouped = text.str.contains(_GROUPED[mark])
        plain = nw.when(grouped).then(text.str.replace_all(_THOUSANDS[mark], "")).otherwise(text)
        readable = grouped | text.str.contains(_NUMBER)
        if not self.certain:
            readable &= ~(grouped & text.str.contains(EITHER_WAY))
        return nw.when(readable).then(plain.str.replace_all(",", ".")).cast(nw.Float64)


def is_ambiguous(word: str) -> bool:
    """Whether a text that could not be read is a number under some decimal mark."""
    return any(re.match(pattern, word.strip("$€£¥₹% ")) for pattern in _GROUPED.values())
