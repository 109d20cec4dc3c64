"""What every result can do: print itself, and turn into plain data or a tidy frame."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from html import escape
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from ivbits.core.arrays import Pair
from ivbits.core.public import words
from ivbits.version import __version__

if TYPE_CHECKING:
    import pandas as pd

# Raised when a key is removed or changes its meaning. Adding a key does not raise it.
SCHEMA_VERSION = 1


class Record:
    """Base of the frozen dataclasses. `to_dict` has their fields, with the properties `_shown` and not `_hidden`."""

    _shown: ClassVar[tuple[str, ...]] = ()
    _hidden: ClassVar[tuple[str, ...]] = ()

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Unpickle, filling in any field that is newer than the stored result."""
        assert is_dataclass(self)
        newer = {one.name: one.default_factory() for one in fields(self) if callable(one.default_factory)}
        vars(self).update(newer | state)

    def to_dict(self) -> dict[str, Any]:
        """Return the figures as data fit for strict JSON, with infinities as "inf" and "-inf"."""
        assert is_dataclass(self)
        names = [one.name for one in fields(self) if one.name != "table" and not one.name.startswith("_")]
        return {
            name: plain(getattr(self, name)) for name in (*self._shown, *names) if name not in self._hidden
        }


class Result(Record, ABC):
    """Base of what the analyses return. Subclasses are dataclasses with `repr=False`."""

    @abstractmethod
    def _rows(self) -> list[dict[str, Any]]:
        """Return the rows of `to_frame`."""

    def _pick(self, names: str) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names.split()}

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


def columns(pair: Pair | None, prefix: str = "") -> dict[str, float | None]:
    """Return a range as two columns of a frame."""
    return dict(zip((f"{prefix}lower", f"{prefix}upper"), pair or (None, None), strict=True))


def document(table: Any, **results: Result | None) -> dict[str, Any]:
    """Return results under their names, with the data's description and the versions that a saved answer needs."""
    about = {} if table is None else {"n": table.n, "table": table}
    return dict(plain({"schema_version": SCHEMA_VERSION, "ivbits_version": __version__, **about, **results}))


def plain(value: Any) -> Any:
    """Convert a value, and all that it holds, to what strict JSON can carry."""
    if hasattr(value, "to_dict"):
        value = value.to_dict()
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value
