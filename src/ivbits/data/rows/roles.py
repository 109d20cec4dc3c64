"""The columns that a study names, by keyword or in a formula, and how they are matched to the data."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from numpy.random import Generator

from ivbits.data.formula import parse
from ivbits.data.labels.column import Column
from ivbits.data.labels.spelling import name_key
from ivbits.data.readers.reading import open_source
from ivbits.data.readers.source import Source
from ivbits.data.request import Names, Reading, Request, as_list, check_distinct, make_request
from ivbits.data.rows.people import People
from ivbits.data.rows.reading import Uses, read_people
from ivbits.errors import InputError, Parameter


@dataclass(frozen=True)
class Roles:
    """The `names` under each keyword of `adjust`. In a formula, some are of `terms` that are made from columns."""

    names: dict[str, list[str]]
    terms: dict[str, tuple[Any, list[str]]] = field(default_factory=dict)
    stated: bool = False

    @classmethod
    def of(cls, formula: str | None, **given: Names | None) -> Self:
        names = {role: list(map(str, as_list(one))) for role, one in given.items()}
        if formula is None:
            return cls(names)
        parsed = parse(formula)
        for role in parsed.roles:
            if names[role]:
                raise InputError(
                    Parameter("formula"),
                    f" names the {role.replace('_', ' ')} itself. Give one or the other.",
                )
        names["categories"] += parsed.categories
        return cls(names | parsed.roles, parsed.terms, True)

    def read(
        self, data: object, reading: Reading, rng: Generator, *, drops: bool, outcome_rate: float | None
    ) -> People:
        """Read the people. If it `drops`, a row that lacks a covariate is left out."""
        names, inputs = (
            self.names,
            list(dict.fromkeys(name for _, used in self.terms.values() for name in used)),
        )
        adjusted = names["covariates"] + [
            name
            for name in dict.fromkeys(names["fixed_effects"] + names["subgroups"])
            if name not in names["covariates"]
        ]
        request = make_request(
            {role: names[role] for role in ("instrument", "treatment", "outcome", "cluster")},
            **reading | {"covariates": adjusted + names["placebos"]},
            most_clusters=2,
            inputs=inputs,
        )
        wanted = [name for name in dict.fromkeys(request.names + inputs) if name not in self.terms]
        with open_source(data, wanted, sheet=request.sheet, encoding=request.encoding) as source:
            made = self._made(source, request, inputs)
            roles = [(role, name, one) for role, name in request.roles for one in made.get(name, [name])]
            columns = replace(request, roles=[(role, one) for role, _, one in roles]).columns(source)
            check_distinct(columns)

            def named(use: str, *among: str) -> list[Column]:
                wanted = {_as_named(name, request.names) for name in names[use]}
                return [
                    one
                    for (role, name, _), one in zip(roles, columns, strict=True)
                    if role in among and name in wanted
                ]

            self._state_kinds(
                columns, {kind: named(kind, "instrument", "covariates") for kind in ("amounts", "categories")}
            )
            plain, fixed, groups, placebos = (
                named(use, "covariates") for use in ("covariates", "fixed_effects", "subgroups", "placebos")
            )
            # As in fixest, a frame's text and categories are levels, whatever they look like.
            for one in columns if self.stated and source.name is None else ():
                if one.field.words and one.stated != "amounts" and (one in plain or one.role == "instrument"):
                    one.stated = "categories"
            fixed += [one for one in plain if one.stated == "categories"]
            lacking = ["covariates"] * drops + ["instrument"] * self.stated
            complete = [one for one in columns if one.role in lacking and one not in placebos]
            uses = Uses(fixed, groups, placebos, [one for one in groups if one in plain], complete)
            return read_people(source, columns, uses, rng, outcome_rate)

    def _made(self, source: Source, request: Request, inputs: list[str]) -> dict[str, list[str]]:
        if not self.terms:
            return {}
        from ivbits.data.rows.terms import add_terms

        columns = replace(request, roles=[("covariates", name) for name in inputs]).columns(source)
        made = add_terms(source, dict(zip(inputs, columns, strict=True)), self.terms)
        for role in ("treatment", "outcome"):
            if len(found := made.get(self.names[role][0], [role])) != 1:
                raise InputError(
                    Parameter("formula"), f" must have one {role}, but it has {len(found)} columns for it."
                )
        return made

    def _state_kinds(self, columns: list[Column], kinds: dict[Any, list[Column]]) -> None:
        """Mark what the user says of whole numbers. In a formula, as in fixest, an instrument's are amounts."""
        for column in (one for one in columns if one.role == "instrument"):
            column.any_levels = True
            column.stated = "numbers" if self.stated and not column.field.labels else None
        for kind, chosen in kinds.items():
            for name in self.names[kind]:
                if name_key(name) not in {name_key(one.name) for one in chosen}:
                    raise InputError(
                        Parameter(kind), f" names {name!r}, which is neither an instrument nor a covariate."
                    )
            for column in chosen:
                if column.stated in kinds:
                    raise InputError(
                        f"{column.name!r} cannot be in both ",
                        Parameter("amounts"),
                        " and ",
                        Parameter("categories"),
                        ".",
                    )
                column.stated = kind


def _as_named(name: str, names: list[str]) -> str:
    """Return the name as it was spelt for its role."""
    return name if name in names else next((one for one in names if name_key(one) == name_key(name)), name)
