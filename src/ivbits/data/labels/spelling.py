"""How people write names, missing values and whole numbers."""

import re
import unicodedata
from collections.abc import Sequence
from difflib import get_close_matches
from typing import Literal

from ivbits.core.variable import listed
from ivbits.errors import InputError

Mark = Literal[".", ","]

SPACES = " \t\r\n\u00a0\u202f\u3000"
MISSING_WORDS = frozenset(
    {"", ".", "na", "n/a", "nan", "null", "<na>"}
    | {"#n/a", "#null!", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#spill!", "#calc!", "#field!"}
    | {"#blocked!", "#busy!", "#connect!", "#external!", "#python!", "#unknown!", "#getting_data", "#error!"}
    | {f"err:{number}" for number in range(501, 541)}  # LibreOffice's errors
    | {f".{letter}" for letter in "abcdefghijklmnopqrstuvwxyz"}  # Stata's and SAS's special missing values
)


def tidy(text: str) -> str:
    """Drop stray spaces, and give each character one form."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def fold(text: str) -> str:
    """Return what two spellings of the same word have in common."""
    return unicodedata.normalize("NFKC", tidy(text)).casefold().replace("−", "-")


def plain_number(number: float) -> int | float:
    """Write 1.0 as 1, so that a level does not depend on how its column was stored."""
    return int(number) if isinstance(number, float) and number.is_integer() and abs(number) < 1e18 else number


def name_key(name: str) -> str:
    """Return what "Years of school" and "years_of_school" have in common."""
    return fold(name).replace("_", " ")


def expand(name: str, header: Sequence[str]) -> list[str]:
    """Return the headings that fit a pattern, in which * stands for any text. A heading itself is no pattern."""
    if "*" not in name or name_key(name) in map(name_key, header):
        return [name]
    pattern = re.compile(".*".join(map(re.escape, name_key(name).split("*"))))
    return [heading for heading in header if tidy(heading) and pattern.fullmatch(name_key(heading))] or [name]


def find_column(name: str, header: Sequence[str]) -> int:
    """Return the position of a column, preferring the spelling nearest to `name`."""
    for key in (str, tidy, fold, name_key):
        wanted = key(name)
        found = [position for position, heading in enumerate(header) if key(heading) == wanted]
        if len(found) > 1:
            raise InputError(
                f"Columns {found[0] + 1} and {found[1] + 1} are both named {name!r}. Rename one of them."
            )
        if found:
            return found[0]
    headings = {fold(heading): tidy(heading) for heading in header if tidy(heading)}
    advice = "".join(
        f" Did you mean {headings[one]!r}?" for one in get_close_matches(fold(name), headings, 1)
    )
    raise InputError(
        f"There is no column {name!r}.{advice} The columns are {listed([one[:40] for one in headings.values()], 20)}."
    )
