"""A model in fixest's syntax: `outcome ~ covariates | fixed effects | treatment ~ instruments`.

A formula is the user's own code, which formulaic evaluates. What the data hold is only ever a value in it.
"""

import ast
import re
from dataclasses import dataclass, field
from typing import Any

from ivbits.errors import InputError, Parameter

_FORM = "outcome ~ covariates | fixed effects | treatment ~ instruments"
_UNSUPPORTED = {
    r"c?sw0?\(|c\(": "several models at once",
    r"(l|f|d|lag)\(": "lags and leads",
    r"offset\(": "offsets",
    r"sunab\(": "sunab()",
    r"[\w.]+\[": "varying slopes (write i(group, x) among the covariates)",
}
_QUOTED = r"`[^`]*`|'[^']*'|\"[^\"]*\""
_AS_LEVELS = re.compile(r"(?:C|i|factor)\((?:`([^`]*)`|(\w+))\)")


@dataclass
class Formula:
    """The columns, or the terms that are made from columns, in each role.

    Attributes:
        categories: The columns that are used as levels.
        terms: By its name, each term that is no plain column, with the columns that it is made from.
    """

    roles: dict[str, list[str]] = field(default_factory=dict)
    categories: list[str] = field(default_factory=list)
    terms: dict[str, tuple[Any, list[str]]] = field(default_factory=dict)


def parse(text: object) -> Formula:
    """Split a formula into its roles, and refuse by name what ivbits does not estimate."""
    from formulaic.errors import FormulaicError

    if not isinstance(text, str):
        raise _refusal(f"must be text such as 'y ~ v | x ~ z', not {text!r}")
    try:
        parts, formula = _parts(text), Formula()
        for role, source in parts.items():
            if re.fullmatch(r"\s*`[^`]*`(\s*\+\s*`[^`]*`)*\s*", source):  # Most parts only list columns.
                formula.roles[role] = list(dict.fromkeys(re.findall("`([^`]*)`", source)))
                continue
            formula.roles[role] = [
                _name(formula, term, role) for term in _terms(source, role, parts["fixed_effects"] != "1")
            ]
    except (FormulaicError, SyntaxError) as error:
        raise _refusal(f"cannot be read: {str(error).splitlines()[0].rstrip('.')}") from None
    for role in ("outcome", "treatment"):
        if len(names := formula.roles[role]) != 1:
            raise _refusal(f"must have one {role}, but it has {' and '.join(names) or 'none'}")
    if not formula.roles["instrument"]:
        raise _refusal("names no instrument")
    return formula


def _parts(text: str) -> dict[str, str]:
    from formulaic.parser.algos import tokenize

    shape, parts = "", [""]
    for token in tokenize(text):
        kind, word = token.kind.name, token.token
        if word.strip("~|+-") == ".":
            raise _refusal("does not support '.', for all other columns. Name them")
        if kind == "OPERATOR" and word[0] in "~|":
            shape, parts = shape + word[0], [*parts, word[1:]]
        else:
            parts[-1] += " " + (
                f"`{word}`" if kind == "NAME" else _python(word) if kind == "PYTHON" else word
            )
    if shape not in ("~|~", "~||~"):
        raise _refusal(f"must have the form {_FORM!r}, where the fixed effects may be left out")
    roles = "outcome", "covariates", *["fixed_effects"] * (len(parts) == 5), "treatment", "instrument"
    return {"fixed_effects": "1"} | dict(zip(roles, parts, strict=True))


def _python(code: str) -> str:
    """Spell a call as Python does. In R, ^ is a power, and `i.g` in `i()` says that g has levels."""
    for pattern, what in _UNSUPPORTED.items():
        if re.match(pattern, code):
            raise _refusal(f"does not support {what}, as in {code!r}")
    code = re.sub(rf"{_QUOTED}|\^", lambda found: "**" if found[0] == "^" else found[0], code)
    code = code.replace("as.factor(", "factor(")
    return "{" + (re.sub(r",\s*i\.(\w+)", r", factor(\1)", code) if code.startswith("i(") else code) + "}"


def _terms(source: str, role: str, absorbed: bool) -> list[Any]:
    import formulaic

    if source.strip() == "1":
        return []
    # As in fixest, v^2 is a square, and a^b has a level for each pair of values.
    source = re.sub(
        r"(`[^`]*`|\{[^{}]*\}) (?:\^|\*\*) ([\d.]+)", lambda one: f"I({one[1].strip('{}')}**{one[2]})", source
    )
    source = re.sub(
        r"`[^`]*`(?: \^ `[^`]*`)+",
        lambda one: ":".join(f"C({name})" for name in re.findall("`[^`]*`", one[0])),
        source,
    )
    bare = re.sub(r"`[^`]*`|\{[^{}]*\}|I\(.*?\*\*[\d.]+\)", "_", source)
    if re.search(r"_ (\^|\*\*)", bare) or (role in ("outcome", "treatment") and re.search("[-*/:]", bare)):
        raise _refusal(
            f"does not support the operator in {re.sub('[`{}]', '', source).strip()!r}. Put arithmetic in I()"
        )
    terms = list(formulaic.Formula(source))
    if "1" not in map(str, terms) and role == "covariates" and not absorbed:
        raise _refusal("always has an intercept, so it does not support 0 or -1")
    return [term for term in terms if str(term) != "1"]


def _name(formula: Formula, term: Any, role: str) -> str:
    factors, name = term.factors, re.sub(r"`([^\W\d]\w*)`", r"\1", str(term))
    plain = [one.expr for one in factors if one.eval_method.name == "LOOKUP"]
    if len(factors) == 1 and plain:
        return str(plain[0])
    if (whole := _AS_LEVELS.fullmatch(name)) and role not in ("outcome", "treatment"):
        formula.categories.append(whole[1] or whole[2])
        return formula.categories[-1]
    if len(factors) > 1 and any(one.expr.startswith("i(") for one in factors):
        raise _refusal(f"does not support a product with i(), as in {name!r}. Write i(group, x)")
    if role == "fixed_effects" and len(factors) > 1 and plain:
        raise _refusal(f"joins fixed effects with ^, and not as in {name!r}")
    inputs = plain + [
        name for one in factors if one.eval_method.name == "PYTHON" for name in _inputs(one.expr)
    ]
    if not inputs:
        raise _refusal(f"has the term {name!r}, which uses no column")
    crossing = [_AS_LEVELS.fullmatch(one.expr) for one in factors]
    name = (
        "^".join(one[1] or one[2] for one in crossing if one) if len(factors) > 1 and all(crossing) else name
    )
    formula.terms[name] = term, list(dict.fromkeys(inputs))
    return name


def _inputs(code: str) -> list[str]:
    """Return the names in some code that are neither called, nor a module's."""
    nodes = list(ast.walk(ast.parse(re.sub(r"`[^`]*`", "0", code), mode="eval")))
    others = [one.func for one in nodes if isinstance(one, ast.Call)]
    names = [
        one.id
        for one in nodes
        if isinstance(one, ast.Name) and one not in others and one.id not in ("np", "TRUE", "FALSE")
    ]
    return [*re.findall(r"`([^`]*)`", code), *names]


def _refusal(why: str) -> InputError:
    return InputError(Parameter("formula"), f" {why}.")
