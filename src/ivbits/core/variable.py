"""One axis of a table: a name and its labelled levels."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal

from ivbits.errors import InputError

Level = int | float | str


@dataclass(frozen=True)
class Variable:
    """A column, or several merged, with its levels in the order of the table's axis.

    Attributes:
        name: The column's name; merged columns are joined with ", ".
        levels: The labels. Numbers are kept as numbers.
        codes: The numbers behind text labels, where the file has value labels.
        cuts: For a binned column, the cut points between its levels, rising.
        extent: For a binned column, the least and the greatest value seen, if they are known.
        closed: The end of a bin that holds its cut point.
        merged: Whether distinct values share a level. True of any column with cuts, and of merged
            columns of which one was binned.
    """

    name: str
    levels: tuple[Level, ...]
    codes: tuple[float, ...] | None = None
    cuts: tuple[float, ...] | None = None
    closed: Literal["left", "right"] = "right"
    merged: bool = False
    extent: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        if len(set(self.levels)) != len(self.levels):
            raise InputError(f"The levels of {self.name!r} must differ, but they are {self.listing()}.")
        if self.cuts is not None:
            object.__setattr__(self, "merged", True)

    def __len__(self) -> int:
        return len(self.levels)

    @property
    def numbers(self) -> tuple[float, ...] | None:
        """The value of each level, or None if the levels are bins or plain text."""
        if all(isinstance(level, Real) for level in self.levels):
            return tuple(float(level) for level in self.levels)
        return self.codes

    def listing(self, most: int = 12) -> str:
        """List the levels for a message."""
        shown = ", ".join(repr(level) for level in self.levels[:most])
        return shown if len(self) <= most else f"{shown}, …"

    def position(self, level: object) -> int:
        """Find a level by its label, else by its code, else, if no level has a value, by its position."""
        text = str(int(level) if isinstance(level, bool) else level).strip().casefold()
        for labels in (
            [label == level for label in self.levels],
            [str(label).casefold() == text for label in self.levels],
        ):
            if any(labels):
                return labels.index(True)
        try:
            number = float(text)
        except ValueError:
            number = {"true": 1.0, "false": 0.0}.get(text, float("nan"))
        if self.numbers is not None:
            if number in self.numbers:
                return self.numbers.index(number)
        elif isinstance(level, Integral | str) and number in range(len(self)):
            return int(number)
        raise InputError(f"{self.name!r} has no level {level!r}. Its levels are {self.listing()}.")

    def phrase(self, position: int) -> str:
        """Name one level in words, such as "wage in (400, 700]" or "arm = drug"."""
        return f"{self.name} {'=' if self.cuts is None else 'in'} {self.levels[position]}"

    def to_dict(self) -> dict[str, Any]:
        """Return the name, the levels and any cuts."""
        cuts = {} if self.cuts is None else {"cuts": list(self.cuts), "closed": self.closed}
        return {"name": self.name, "levels": list(self.levels), **cuts}


def numbered(name: str, size: int) -> Variable:
    """Return a variable with levels 0, 1, …"""
    return Variable(name, tuple(range(size)))
