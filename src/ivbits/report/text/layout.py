"""Laying text out for a terminal."""

import re
import textwrap
from collections.abc import Sequence

_BRACKETED = re.compile(r"(\[[^]]{1,40}])")
# Control characters, line separators, direction overrides, and what no encoding can hold.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: object) -> str:
    """Spell out the characters with which a label could move the cursor or forge a line."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def indented(*lines: str) -> list[str]:
    """Indent the lines that are not empty."""
    return [f"  {line}" for line in lines if line]


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """Lay out text in indented columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def paragraphs(*lines: str, hanging: str = "") -> str:
    """Wrap each line for a terminal, keeping its indent or else `hanging`. An empty string is left out."""
    wrapped = []
    for line in map(printable, filter(None, lines)):
        indent = " " * (len(line) - len(line.lstrip(" ")))
        # An interval is never split across lines.
        glued = "".join(
            part if index % 2 == 0 else part.replace(" ", "\0")
            for index, part in enumerate(_BRACKETED.split(line))
        )
        text = textwrap.fill(
            glued, 100, subsequent_indent=indent or hanging, break_on_hyphens=False, break_long_words=False
        )
        wrapped.append(text.replace("\0", " "))
    return "\n".join(wrapped)
