"""Checking what the user asked for, and matching it to the columns of the data."""

from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TypedDict, TypeVar

from ivbits.core.sizes import check_levels
from ivbits.core.variable import Level
from ivbits.core.variable import as_list as as_list
from ivbits.data.labels.bins import Bins, Cuts, Rule, rule_of
from ivbits.data.labels.column import AMOUNTS, Column, Role
from ivbits.data.labels.spelling import Mark, name_key, tidy
from ivbits.data.readers.reading import open_source
from ivbits.data.readers.source import Source
from ivbits.errors import InputError, Parameter

Names = str | Iterable[str]
Codes = Level | Iterable[Level]
Missing = Codes | Mapping[str, Codes]
Setting = TypeVar("Setting")


class Reading(TypedDict, total=False):
    """The keywords of `tabulate` that say how to read and count the data."""

    count: str | None
    weight: str | None
    probability: str | None
    cluster: str | None
    covariates: Names
    bins: Mapping[str, Bins] | None
    missing: Missing
    levels: Mapping[str, Iterable[Level]] | None
    decimal: Mark | None
    sheet: str | None
    encoding: str | None
    event: Level | None


@dataclass
class Request:
    """The columns wanted in each role, and the options that apply to them."""

    roles: list[tuple[Role, str]]
    rules: dict[str, Rule]
    missing: dict[str, tuple[Level, ...]]
    levels: dict[str, tuple[Level, ...]]
    decimal: Mark | None
    sheet: str | None
    encoding: str | None
    event: Level | None

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for _, name in self.roles))

    def open(self, data: object) -> AbstractContextManager[Source]:
        """Open the wanted columns of the data."""
        return open_source(data, self.names, sheet=self.sheet, encoding=self.encoding)

    def columns(self, source: Source) -> list[Column]:
        """Return the columns in the order of the roles."""
        columns = []
        for position, (role, name) in enumerate(self.roles):
            column = Column(tidy(name), role, f"k{position}", source.fields[name], event=self.event)
            column.mark, column.mark_stated = self.decimal or source.usual_mark, self.decimal is not None
            if role != "count":
                column.missing_codes, column.declared = self.missing.get(name, ()), self.levels.get(name, ())
            if role not in ("cluster", *AMOUNTS) and (rule := self.rules.get(name)) is not None:
                column.rule, column.cuts = rule, rule if isinstance(rule, Cuts) else Cuts(())
                check_levels(role, name, len(column.cuts.points) + 1)
            if column.measured and column.declared and not column.vouches_only:
                raise InputError(
                    f"{name!r} is binned or a weight, so ",
                    Parameter("levels"),
                    " may list only its real values that look like missing codes, such as 99.",
                )
            _refuse_guesses(column)
            columns.append(column)
        return columns


def _refuse_guesses(column: Column) -> None:
    """Refuse what the file leaves open, in the roles where it would matter."""
    if column.field.merged and column.role in ("count", "probability"):
        raise InputError(
            f"{column.name!r} has a cell{column.field.merged} that is merged over several rows, so its "
            f"{column.role} may be for each or for all. Unmerge it."
        )
    if (
        column.field.order_lost
        and column.role in ("treatment", "outcome")
        and not (column.declared or column.rule)
    ):
        raise InputError(
            f"{column.name!r} was an ordered categorical, but Parquet stores the order only of text. "
            "List its levels, from the lowest, in ",
            Parameter("levels"),
            ".",
        )


def make_request(
    named: Mapping[Role, Names | None],
    *,
    count: str | None = None,
    weight: str | None = None,
    probability: str | None = None,
    cluster: str | None = None,
    covariates: Names = (),
    bins: Mapping[str, Bins] | None = None,
    missing: Missing = (),
    levels: Mapping[str, Iterable[Level]] | None = None,
    decimal: Mark | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    event: Level | None = None,
    most_clusters: int = 1,
    inputs: Iterable[str] = (),
) -> Request:
    """Check everything that can be checked without opening the data. `inputs` are read, but have no role."""
    single: dict[Role, str | None] = {"cluster": cluster, "count": count, "weight": weight}
    if probability is not None and (clashes := [role for role, name in single.items() if name is not None]):
        known = " describes a known distribution, which has no "
        raise InputError(Parameter("probability"), known, Parameter(clashes[0]), ".")
    further: dict[Role, Names | None] = {"covariates": covariates, **single, "probability": probability}
    roles = [
        (role, str(name)) for role, names in (*named.items(), *further.items()) for name in as_list(names)
    ]
    for role in (*named, *further):
        given = sum(used == role for used, _ in roles)
        if role in ("treatment", "outcome") and not given:
            raise InputError(f"Name the column that holds the {role}.")
        if role in ("cluster", *AMOUNTS) and given > (most_clusters if role == "cluster" else 1):
            raise InputError(Parameter(role), f" cannot name {given} columns.")
    if decimal not in (None, ".", ","):
        raise InputError(f"The decimal mark is '.' or ',', not {decimal!r}.")
    names = [*(name for _, name in roles), *inputs]
    variables = [name for role, name in roles if role not in ("cluster", *AMOUNTS)]
    rules = {}
    for name, given_bins in _by_column(bins, variables, "bins").items():
        try:
            rules[name] = rule_of(given_bins)
        except InputError as error:
            raise InputError(f"Bins for {name!r}: ", *error.args) from None
    by_column = missing if isinstance(missing, Mapping) else dict.fromkeys(names, as_list(missing))
    codes, declared = (
        {name: tuple(as_list(one)) for name, one in _by_column(settings, names, option).items()}
        for option, settings in (("missing", by_column), ("levels", levels))
    )
    return Request(roles, rules, codes, declared, decimal, sheet, encoding, event)


def _by_column(settings: Mapping[str, Setting] | None, names: list[str], option: str) -> dict[str, Setting]:
    """Key an option by the columns' names as they were given for their roles."""
    if not isinstance(settings, Mapping | None):
        rule = f" must map the names of columns to their {option}, but it is {settings!r}."
        raise InputError(Parameter(option), rule)
    matched: dict[str, Setting] = {}
    for given, setting in (settings or {}).items():
        found = (
            [given] if given in names else [name for name in names if name_key(name) == name_key(str(given))]
        )
        if not found:
            used = ", ".join(map(repr, names[:20])) + ", …" * (len(names) > 20)
            raise InputError(
                Parameter(option), f" names {given!r}, which is not one of the columns in use: {used}."
            )
        matched |= dict.fromkeys(found, setting)
    return matched


def check_distinct(columns: Iterable[Column]) -> None:
    """Refuse a column with two roles. Clusters may be any column, as when they are judges, and a weight a covariate."""
    first: dict[str, Column] = {}
    for column in columns:
        if column.role != "cluster" and first.setdefault(column.field.key, column) is not column:
            roles = (first[column.field.key].role, column.role)
            if roles == ("covariates", "weight"):
                continue
            uses = f"twice in the {roles[0]}" if roles[0] == roles[1] else f"as the {' and the '.join(roles)}"
            raise InputError(f"The column {column.name!r} is named {uses}. Each column has one role.")
