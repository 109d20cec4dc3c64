"""What ivbits raises on purpose. A solver that fails widens the answer, and raises nothing."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Parameter:
    """A keyword that a message names, with any value that it suggests. The command line spells it as an option."""

    name: str
    value: object = None

    def __str__(self) -> str:
        return self.name if self.value is None else f"{self.name}={self.value!r}"


class InputError(ValueError):
    """The data or an argument cannot be used. The message names the cause.

    Examples:
        >>> error = InputError("Name the code in ", Parameter("missing"), ".")
        >>> str(error), error.parameters
        ('Name the code in missing.', ('missing',))
    """

    def __init__(self, *parts: str | Parameter) -> None:
        super().__init__(*parts)

    @property
    def parameters(self) -> tuple[str, ...]:
        """The keywords that the message names."""
        return tuple(dict.fromkeys(part.name for part in self.args if isinstance(part, Parameter)))

    def spelled(self, spell: Callable[[Parameter], str]) -> str:
        """Return the message, with each keyword written by `spell`."""
        return "".join(spell(part) if isinstance(part, Parameter) else part for part in self.args)

    def __str__(self) -> str:
        return self.spelled(str)


class ProofError(RuntimeError):
    """A checked model contradicts a proven bound by more than rounding. This is a bug in ivbits: please report it."""
