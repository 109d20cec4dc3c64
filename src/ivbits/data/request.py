"""Checking what the user asked for, and matching it to the columns of the data."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from itertools import product
from typing import Any, TypedDict, TypeVar

from ivbits.core.numbers import real_number
from ivbits.core.sizes import check_levels
from ivbits.core.variable import Level, listed
from ivbits.core.variable import as_list as as_list
from ivbits.data.labels.bins import Bins, Cuts, rule_of
from ivbits.data.labels.column import VARIABLES, Column, Role
from ivbits.data.labels.numbers import Notation
from ivbits.data.labels.spelling import Mark, expand, name_key, tidy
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
    cluster: Names | None
    covariates: Names
    bins: Mapping[str, Bins] | None
    missing: Missing
    levels: Mapping[str, Iterable[Level]] | None
    decimal: Mark | None
    sheet: str | None
    encoding: str | None
    event: Level | None
    time: str | None
    horizon: float | None


class Request:
    """The columns wanted in each role, and the options that apply to them. `inputs` are read, but have no role.

    Making one checks everything that can be checked without opening the data.
    """

    def __init__(
        self,
        named: Mapping[Role, Names | None],
        *,
        count: str | None = None,
        weight: str | None = None,
        probability: str | None = None,
        cluster: Names | None = None,
        covariates: Names = (),
        bins: Mapping[str, Bins] | None = None,
        missing: Missing = (),
        levels: Mapping[str, Iterable[Level]] | None = None,
        decimal: Mark | None = None,
        sheet: str | None = None,
        encoding: str | None = None,
        event: Level | None = None,
        time: str | None = None,
        horizon: float | None = None,
        most_clusters: int = 1,
        inputs: Iterable[str] = (),
    ) -> None:
        given: dict[Any, Names | None] = {**named, "covariates": covariates, "cluster": cluster}
        given |= {"count": count, "weight": weight, "probability": probability, "time": time}
        self.roles: list[tuple[Any, str]] = []
        for role, chosen in given.items():
            names = as_list(chosen)
            if role in ("treatment", "outcome") and not names:
                raise InputError(f"Name the column that holds the {role}.")
            if role not in VARIABLES and len(names) > (most_clusters if role == "cluster" else 1):
                raise InputError(Parameter(role), f" cannot name {len(names)} columns.")
            if role in ("cluster", "count", "weight", "time") and names and probability is not None:
                known = " describes a known distribution, which has no "
                raise InputError(Parameter("probability"), known, Parameter(role), ".")
            self.roles += [(role, str(name)) for name in names]
        self.horizon = math.inf if horizon is None else real_number("horizon", horizon)
        if (time is not None or horizon is not None) and (time is None or not 0 < self.horizon < math.inf):
            raise InputError(
                "A time to an event needs the column ",
                Parameter("time"),
                " and a positive ",
                Parameter("horizon"),
                " in its units. The outcome is then whether the event came by the horizon.",
            )
        if time is not None and len(as_list(named.get("outcome"))) != 1:
            raise InputError(
                "With ", Parameter("time"), ", one column is the outcome. Competing events are its levels."
            )
        if decimal not in (None, ".", ","):
            raise InputError(f"The decimal mark is '.' or ',', not {decimal!r}.")
        self.names = list(dict.fromkeys([*(name for _, name in self.roles), *inputs]))
        self.rules = {}
        for name, rule in by_column(
            bins, [name for role, name in self.roles if role in VARIABLES], "bins"
        ).items():
            try:
                self.rules[name] = rule_of(rule)
            except InputError as error:
                raise InputError(f"Bins for {name!r}: ", *error.args) from None
        codes = missing if isinstance(missing, Mapping) else dict.fromkeys(self.names, as_list(missing))
        self.missing, self.levels = (
            by_column(codes, self.names, "missing"),
            by_column(levels, self.names, "levels"),
        )
        self.decimal, self.sheet, self.encoding, self.event = decimal, sheet, encoding, event

    def open(self, data: object, names: Sequence[str] = ()) -> AbstractContextManager[Source]:
        """Open these columns of the data, or by default all that are wanted."""
        return open_source(data, names or self.names, sheet=self.sheet, encoding=self.encoding)

    def matches(self, source: Source) -> dict[str, list[str]]:
        """Return the columns that fit each pattern for instruments or covariates, and give them its options."""
        names = (name for role, name in self.roles if role in ("instrument", "covariates"))
        found = {name: expand(name, list(source.fields)) for name in names if name not in source.fields}
        settings: list[dict[str, Any]] = [self.missing, self.levels, self.rules]
        for name, setting in product(found, settings):
            setting |= dict.fromkeys(found[name], setting.get(name))
        return found

    def columns(self, source: Source, roles: Iterable[tuple[Role, str]] = ()) -> list[Column]:
        """Return the columns in the order of their roles, which by default are all those requested."""
        columns, notation = [], Notation(self.decimal or source.usual_mark, self.decimal is not None)
        for position, (role, name) in enumerate(roles or self.roles):
            if name not in source.fields:
                raise InputError(
                    f"A pattern such as {name!r} can name only a study's instruments or covariates."
                )
            codes, declared = (
                as_list(one.get(name)) * (role != "count") for one in (self.missing, self.levels)
            )
            rule = self.rules.get(name) if role in VARIABLES else None
            column = Column(
                tidy(name),
                role,
                f"k{position}",
                source.fields[name],
                notation,
                codes,
                declared,
                rule,
                self.event,
            )
            if rule:
                column.cuts = rule if isinstance(rule, Cuts) else Cuts(())
                check_levels(role, name, len(column.cuts.points) + 1)
            if role == "time":
                column.cuts, column.horizon = Cuts(()), self.horizon
            _refuse_guesses(column)
            columns.append(column)
        return columns


def _refuse_guesses(column: Column) -> None:
    """Refuse what the file leaves open, in the roles where it would matter."""
    if column.measured and column.lists_levels:
        raise InputError(
            f"{column.name!r} is binned or a weight, so ",
            Parameter("levels"),
            " may list only its real values that look like missing codes, such as 99.",
        )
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


def by_column(settings: Mapping[str, Setting] | None, names: list[str], option: str) -> dict[str, Setting]:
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
            raise InputError(
                Parameter(option),
                f" names {given!r}, which is not one of the columns in use: {listed(names, 20)}.",
            )
        matched |= dict.fromkeys(found, setting)
    return matched


def check_distinct(columns: Iterable[Column]) -> None:
    """Refuse a column with two roles. Clusters may be any column, as when they are judges, and a weight a covariate."""
    first: dict[str, Column] = {}
    for column in columns:
        other = column if column.role == "cluster" else first.setdefault(column.field.key, column)
        if other is not column and (other.role, column.role) != ("covariates", "weight"):
            uses = "twice in" if other.role == column.role else f"as the {other.role} and"
            raise InputError(
                f"The column {column.name!r} is named {uses} the {column.role}. Each column has one role."
            )
