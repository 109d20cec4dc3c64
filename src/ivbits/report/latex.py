"""A grid as LaTeX that needs no package, whatever its text."""

import re
import unicodedata
from collections.abc import Iterable

from ivbits.report.text.layout import Grid, printable

_GREEK = "ΓΔΘΛΞΠΣΦΨΩαβγδεζηθικλμνξπρστυφχψω"
_COMMANDS = {
    **{letter: f"\\{letter}" for letter in "#$%&_{}"},
    # In the default fonts these would print as other signs, or join their neighbours.
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\`{}",
    "-": "{-}",
    "∞": r"$\infty$",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
}
# A minus sign, or else any character that is not known to print as itself.
_SPECIAL = re.compile(
    r"(?<![\w-])(-)(?=[\d∞])|-(?=-)|[^-\w !'()*+,./:;=?@\[\]°±²³×–—’]|[^ -~²³µÀ-ÏÑ-Ýß-ïñ-ýÿ°±–—’]|_"
)


def escaped(text: str) -> str:
    """Return LaTeX that prints the text."""
    return _SPECIAL.sub(lambda found: "$-$" if found[1] else _command(found[0]), printable(text))


def _command(letter: str) -> str:
    if letter in _GREEK:
        name = unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")
        return f"$\\{name.title() if letter.isupper() else name.lower()}$"
    # pdfTeX stops at a character that it has no font for, so only a Unicode engine is given it.
    plain = unicodedata.normalize("NFD", letter)[0]
    stand_in = plain if plain.isascii() and plain.isalpha() else f"[U+{ord(letter):04X}]"
    return _COMMANDS.get(letter, rf"\ifdefined\Umathchar{{}}{letter}\else{{}}{stand_in}\fi{{}}")


def latex(grid: Grid, notes: Iterable[str] = ()) -> str:
    """Return a tabular, and the notes under it."""
    # The braces keep a row's first [ or * from being read as an option of the line break before it.
    header, *rows = (
        " & ".join([r"\quad" * name.startswith(" ") + f"{{{escaped(name.strip())}}}", *map(escaped, cells)])
        + r" \\"
        for name, *cells in (grid.header, *grid.rows)
    )
    return "\n".join(
        [
            rf"\begin{{tabular}}{{l{'c' * (len(grid.header) - 1)}}}",
            r"\hline",
            header,
            r"\hline",
            *rows,
            r"\hline",
            "\\end{tabular}\n",
            *(rf"{{\footnotesize\noindent {escaped(note)}\par}}" for note in notes),
        ]
    )
