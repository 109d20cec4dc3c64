"""What the objects that users keep have in common: a public name, and a description in words."""

from functools import singledispatch
from typing import Any, Literal, TypeVar

Class = TypeVar("Class", bound=type)
Region = Literal["profile", "chi2", "finite"]


def public(cls: Class) -> Class:
    """Make a class pickle as `ivbits.Name`, so that moving its file strands nothing that users stored."""
    cls.__module__ = "ivbits"
    return cls


@singledispatch
def words(subject: object, *context: Any) -> str:
    """Describe a result, or a part of one, in English. `report.text` registers a writer for each."""
    raise TypeError(f"There are no words for a {type(subject).__name__}.")
