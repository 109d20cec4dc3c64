"""Text for a terminal: messages in the options' own names, on a console of any encoding."""

import codecs
import io
import shlex
import sys
from collections.abc import Mapping

from ivbits.errors import Parameter

_OPTIONS = {"rng": "--seed", "treatments": "--under"}
_PLAIN = {
    "θ": "theta",
    "φ": "phi",
    "×": "x",
    "≤": "<=",
    "≥": ">=",
    "∞": "inf",
    "–": "-",
    "…": "...",
    "χ": "chi",
    "²": "2",
}


def as_option(parameter: Parameter) -> str:
    """Spell one of the library's keywords, and any value, as someone would type it."""
    name, value = parameter.name, parameter.value
    option = _OPTIONS.get(name, f"--{name.replace('_', '-')}")
    if isinstance(value, bool):
        return option if value else f"--not-{name}"
    if isinstance(value, Mapping):
        return " ".join(
            f"{option} {shlex.quote(f'{column}={_listed(one)}')}" for column, one in value.items()
        )
    return option if value is None else f"{option} {shlex.quote(_listed(value))}"


def _listed(value: object) -> str:
    if isinstance(value, list | tuple):
        return ",".join(str(one).replace(",", "\\,") for one in value)
    return str(value)


def prepare_streams() -> None:
    """Spell out what the console cannot encode, instead of failing after the work is done."""
    codecs.register_error("ivbits", _spell_out)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="ivbits")


def _spell_out(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    text = error.object[error.start : error.end]
    return "".join(_PLAIN.get(letter, ascii(letter)[1:-1]) for letter in text), error.end


def complain(message: str) -> None:
    """Print one line on standard error."""
    from ivbits.report.text.layout import printable

    print(f"Error: {printable(message)}", file=sys.stderr)
