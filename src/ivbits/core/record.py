"""Turning what users keep into plain data."""

import math
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any, ClassVar

import numpy as np

Fields = dict[str, Any]


class Record:
    """Base of the frozen dataclasses. `to_dict` has their fields, with the properties `_shown` and not `_hidden`."""

    _shown: ClassVar[tuple[str, ...]] = ()
    _hidden: ClassVar[tuple[str, ...]] = ()

    def __setstate__(self, state: Fields) -> None:
        """Unpickle, filling in any field that is newer than the stored result."""
        assert is_dataclass(self)
        newer = {one.name: one.default_factory() for one in fields(self) if callable(one.default_factory)}
        vars(self).update(newer | state)

    def to_dict(self) -> Fields:
        """Return the figures as data fit for strict JSON, with infinities as "inf" and "-inf"."""
        assert is_dataclass(self)
        names = [one.name for one in fields(self) if one.name != "table" and not one.name.startswith("_")]
        return {
            name: plain(getattr(self, name)) for name in (*self._shown, *names) if name not in self._hidden
        }


def picked(source: object, names: str) -> Fields:
    """Return the attributes of these names, which have spaces between them."""
    return {name: getattr(source, name) for name in names.split()}


def data_fields(data: object, **cells: object) -> Fields:
    """Return what the JSON gives of a table and of a study alike, around what each says of its `cells`."""
    variables = picked(data, "n source instrument treatment outcome strata")
    return dict(plain(variables | cells | picked(data, "left_out lost outcome_rate follow_up notes")))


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
