"""One axis of a table: a name and its labelled levels."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, Literal

from ivbits.core.public import public
from ivbits.core.sizes import FEWEST_SHOWN
from ivbits.core.words import TRUTH, plain_control, seems_reversed
from ivbits.errors import InputError, Parameter

Level = int | float | str


@public
@dataclass(frozen=True)
class Variable:
    """A column, or several merged, with its levels in the order of the table's axis.

    Attributes:
        name: The column's name; merged columns are joined with ", ".
        levels: The labels. Numbers are kept as numbers.
        codes: The numbers behind text labels, where the file has value labels.
        cuts: For a binned column, the cut points between its levels, rising.
        extent: For a measured outcome, the least and the greatest value seen, if they are known. Each is one
            person's, so they are neither shown nor pickled.
        closed: The end of a bin that holds its cut point.
        merged: Whether distinct values share a level. True of any column with cuts, and of merged
            columns of which one was binned.
        ordered: Whether the user declared the order, with `levels` or an ordered categorical. An order that
            only follows numbers, bins, the alphabet or an array's axis is not declared.
        posed: Whether the table comes with its question, level 1 against level 0, as a simulated model's does.
        event: Of an outcome's two levels, the position of the one that the user named as the event.
        by: For a time to an event, the horizon, as in "years = 5".
    """

    name: str
    levels: tuple[Level, ...]
    codes: tuple[float, ...] | None = None
    cuts: tuple[float, ...] | None = None
    closed: Literal["left", "right"] = "right"
    merged: bool = False
    extent: tuple[float, float] | None = field(default=None, repr=False, compare=False)
    ordered: bool = False
    posed: bool = False
    event: int | None = None
    by: str = ""

    def __post_init__(self) -> None:
        if len(set(self.levels)) != len(self.levels):
            raise InputError(f"The levels of {self.name!r} must differ, but they are {self.listing()}.")
        if self.cuts is not None:
            object.__setattr__(self, "merged", True)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"extent": None}

    def __len__(self) -> int:
        return len(self.levels)

    @property
    def numbers(self) -> tuple[float, ...] | None:
        """The value of each level, or None if the levels are bins or plain text."""
        if all(issubclass(kind, Real) for kind in set(map(type, self.levels))):
            return tuple(map(float, self.levels))
        return self.codes

    @property
    def baseline(self) -> int | None:
        """The position of the level that is plainly the control or the non-event, if there is one."""
        if self.cuts is not None or self.posed or (len(self) == 2 and self.ordered):
            return 0
        if len(self) != 2:
            return None
        if (named := plain_control(self.levels)) is not None or self.numbers is None:
            return named
        lower = self.numbers.index(min(self.numbers))
        if self.codes is None:
            return lower
        # Behind labels, only 0 and 1 say which is which: surveys code 1 and 2 either way round.
        doubt = set(self.codes) != {0, 1} or seems_reversed(self.levels[lower], self.levels[1 - lower])
        return None if doubt else lower

    @property
    def rises(self) -> bool:
        """Whether the levels run from least to most: by declaration, by bins, or by their numbers."""
        if self.ordered or self.cuts is not None or len(self) == 2:
            return self.ordered or self.baseline == 0
        return self.numbers is not None and not self.merged and list(self.numbers) == sorted(self.numbers)

    @property
    def order(self) -> tuple[int, ...] | None:
        """The positions of the levels from least to most, or None if they have no plain order."""
        if self.rises:
            return tuple(range(len(self)))
        if len(self) == 2:
            return None if self.baseline is None else (1, 0)
        numbers = None if self.merged or self.codes else self.numbers
        return None if numbers is None else tuple(sorted(range(len(self)), key=numbers.__getitem__))

    def with_event(self, event: object) -> "Variable":
        """Return the outcome with this level, if any is named, as its event."""
        if event is None:
            return self
        if len(self) != 2 or len(named := self.positions(event)) != 1:
            raise InputError(
                "To read the data with an ",
                Parameter("event"),
                f", name one of two levels, but {self.name!r} has {self.listing()}. If need be, cut it in two with ",
                Parameter("bins"),
                ".",
            )
        return replace(self, event=named[0])

    def rated_level(self) -> int:
        """Return the position of the level whose share `outcome_rate` gives."""
        if self.event is not None:
            return self.event
        if len(self) != 2 or self.baseline is None:
            raise InputError(
                Parameter("outcome_rate"),
                f" is the share of cases, so {self.name!r} needs two levels, of which one is plainly the event. ",
                "Name the cases with " if len(self) == 2 else "Cut it in two with ",
                Parameter("event" if len(self) == 2 else "bins"),
                ".",
            )
        return 1 - self.baseline

    def masked(self, people: Iterable[float]) -> "Variable":
        """Return a covariate with no label or code for a level that too few share, given the people in each."""
        levels = tuple(
            level if size >= FEWEST_SHOWN else f"(rare {at})"
            for at, (level, size) in enumerate(zip(self.levels, people, strict=True), 1)
        )
        return self if levels == self.levels else replace(self, levels=levels, codes=None)

    def or_lost(self) -> "Variable":
        """Return the outcome with a last level for those who have none."""
        label = "lost"
        while label in self.levels:
            label = f"({label})"
        return Variable(self.name, (*self.levels, label))

    def listing(self, most: int = 12) -> str:
        """List the levels for a message."""
        return listed(self.levels, most)

    def position(self, level: object) -> int:
        """Find a level by its label, else by its code, else by its place in an order that is no guess."""
        text = str(int(level) if isinstance(level, bool) else level).strip().casefold()
        for labels in (
            [label == level for label in self.levels],
            [str(label).casefold() == text for label in self.levels],
            [text in TRUTH and TRUTH.get(str(label).casefold()) == TRUTH[text] for label in self.levels],
        ):
            if any(labels):
                return labels.index(True)
        try:
            number = float(text)
        except ValueError:
            number = TRUTH.get(text, float("nan"))
        if self.numbers is not None:
            if number in self.numbers and (text not in TRUTH or set(self.numbers) <= {0, 1}):
                return self.numbers.index(number)
        elif number in range(len(self)) and (self.ordered or self.baseline is not None):
            return 1 - int(number) if self.baseline else int(number)
        raise InputError(f"{self.name!r} has no level {level!r}. Its levels are {self.listing()}.")

    def positions(self, named: object) -> tuple[int, ...]:
        """Find one level or several, as `position` does."""
        return tuple(sorted({self.position(level) for level in as_list(named)}))

    def phrase(self, position: int) -> str:
        """Name one level in words, such as "wage in (400, 700]" or "arm = drug"."""
        return f"{self.name} {'=' if self.cuts is None else 'in'} {self.levels[position]}"

    def to_dict(self) -> dict[str, Any]:
        """Return the name, the levels and any cuts."""
        cuts = {} if self.cuts is None else {"cuts": list(self.cuts), "closed": self.closed}
        return {"name": self.name, "levels": list(self.levels), **cuts}


def listed(items: Sequence[object], most: int) -> str:
    """List the first few items for a message."""
    return ", ".join(map(repr, items[:most])) + ", …" * (len(items) > most)


def as_list(given: Any) -> list[Any]:
    """Take None for no items and a lone name or number for one."""
    if given is None:
        return []
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def numbered(name: str, size: int) -> Variable:
    """Return a variable with levels 0, 1, …"""
    return Variable(name, tuple(range(size)))
