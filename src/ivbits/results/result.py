"""What every result can do: print itself, and turn into plain data or a tidy frame."""

from html import escape
from typing import TYPE_CHECKING, Any, ClassVar

from ivbits.core.arrays import Pair
from ivbits.core.public import words
from ivbits.core.record import Fields, Record, picked, plain
from ivbits.version import __version__

if TYPE_CHECKING:
    import pandas as pd

# Raised when a key is removed or changes its meaning. Adding a key does not raise it.
SCHEMA_VERSION = 1


Rows = list[Fields]


class Result(Record):
    """Base of what the analyses return. Subclasses are dataclasses with `repr=False`."""

    _columns: ClassVar[str]

    def _rows(self) -> Rows:
        """Return the rows of `to_frame`: by default one, of the attributes named in `_columns`."""
        return [picked(self, self._columns)]

    def to_frame(self) -> "pd.DataFrame":
        """Return a tidy pandas frame, one row for each figure."""
        import pandas as pd

        return pd.DataFrame(self._rows())

    def summary(self) -> str:
        """Return the answer in words, as `print` shows it."""
        return words(self)

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return f'<pre style="white-space: pre-wrap">{escape(self.summary())}</pre>'


def columns(pair: Pair | None, prefix: str = "") -> Fields:
    """Return a range as two columns of a frame."""
    return dict(zip((f"{prefix}lower", f"{prefix}upper"), pair or (None, None), strict=True))


def document(table: Any, **results: Result | None) -> Fields:
    """Return results under their names, with the data's description and the versions that a saved answer needs."""
    about = {} if table is None else {"n": table.n, "table": table}
    return dict(plain({"schema_version": SCHEMA_VERSION, "ivbits_version": __version__, **about, **results}))
