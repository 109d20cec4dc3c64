"""Sentences and grids, and how a terminal shows them."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest

WIDTH = 80
MOST_LISTED = 12

_LEEWAY = 8
_KEPT_WHOLE = re.compile(r"\[[^]]{1,40}]|\b[pF] [<=] |\([a-z]\) | × ")
# Control characters, line separators, direction overrides, and what no encoding can hold.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Grid:
    """A table of text. It is left out if it has no rows, and a terminal shows at `most` so many."""

    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    most: int | None = None

    def __bool__(self) -> bool:
        return bool(self.rows)


Block = str | Grid
Blocks = Sequence[Block]


def printable(text: object) -> str:
    """Spell out the characters with which a label could move the cursor or forge a line."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def joined(*parts: str, by: str = " ") -> str:
    """Join the parts that are not empty."""
    return by.join(filter(None, parts))


def listed(names: Iterable[str], most: int = MOST_LISTED) -> str:
    """List the first names, and count the rest."""
    shown = list(names)
    if len(shown) > most:
        shown[most:] = [f"{len(shown) - most:,} more"]
    return joined(", ".join(shown[:-1]), *shown[-1:], by=" and ")


def indented(*lines: str) -> list[str]:
    """Indent the lines that are not empty."""
    return [f"  {line}" for line in lines if line]


def once(blocks: Blocks) -> list[Block]:
    """Leave out the blocks that are empty or repeated."""
    return [block for at, block in enumerate(blocks) if block and block not in blocks[:at]]


def paragraphs(*blocks: Block) -> str:
    """Lay blocks out for a terminal."""
    return "\n".join(
        _aligned(block) if isinstance(block, Grid) else _wrapped(block) for block in once(blocks)
    )


def _wrapped(text: str, width: int = WIDTH, hanging: str = "  ") -> str:
    glued = _KEPT_WHOLE.sub(lambda found: found[0].replace(" ", "\0"), printable(text))
    hanging += "  " if text.startswith(" ") else ""
    return textwrap.fill(
        glued, width, subsequent_indent=hanging, break_on_hyphens=False, break_long_words=False
    ).replace("\0", " ")


def _aligned(grid: Grid) -> str:
    """Wrap the last column, and then the widest of the others, until they fit."""
    shown = grid.rows[: grid.most]
    for widest in range(WIDTH // 2, 7, -1):
        most = [widest + _LEEWAY] * (len(grid.header) - 1) + [max(widest, len(grid.header[-1]))]
        lines = [
            line
            for row in (grid.header, *shown)
            for line in zip_longest(
                *(_wrapped(*cell, "").split("\n") for cell in zip(row, most, strict=True)), fillvalue=""
            )
        ]
        widths = [max(map(len, column)) + 2 for column in zip(*lines, strict=True)]
        if sum(widths) - 2 <= WIDTH:
            break
    more = len(grid.rows) - len(shown)
    return joined(
        _wrapped(grid.caption),
        *("".join(map(str.ljust, line, widths)).rstrip() for line in lines),
        f"and {more:,} more, in the frame and in the JSON" if more else "",
        by="\n",
    )
