"""The columns that a study names, by keyword or in a formula, and how they are matched to the data."""

import weakref
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, Self

from numpy.random import Generator

from ivbits.core.variable import as_list
from ivbits.data.formula import parse
from ivbits.data.labels.column import Column
from ivbits.data.labels.spelling import expand
from ivbits.data.readers.source import Source
from ivbits.data.request import Names, Reading, Request, by_column, check_distinct
from ivbits.data.rows.decoding import Batches
from ivbits.data.rows.people import People
from ivbits.data.rows.reading import read_people
from ivbits.errors import InputError, Parameter

_USES = ("instrument", "covariates", "fixed_effects", "subgroups", "placebos", "amounts", "categories")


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
        self,
        data: object,
        reading: Reading,
        rng: Generator,
        *,
        drops: bool,
        linear: bool,
        outcome_rate: float | None,
    ) -> People:
        """Read the people. If it `drops`, a row that lacks a covariate is left out."""
        names = self.names
        inputs = list(dict.fromkeys(name for _, used in self.terms.values() for name in used))
        further = dict.fromkeys(names["fixed_effects"] + names["subgroups"])
        adjusted = names["covariates"] + [name for name in further if name not in names["covariates"]]
        request = Request(
            {role: names[role] for role in ("instrument", "treatment", "outcome")},
            **reading | {"covariates": adjusted + names["placebos"], "cluster": names["cluster"]},
            most_clusters=2,
            inputs=inputs,
        )
        eligible = names["instrument"] + adjusted + names["placebos"]
        # A column that a pattern stands for may be named by itself.
        eligible += [
            one
            for one in names["amounts"] + names["categories"]
            if any(one in expand(name, [one]) for name in eligible)
        ]
        named = {use: by_column(dict.fromkeys(names[use]), eligible, use) for use in _USES}
        with ExitStack() as stack:
            source = stack.enter_context(
                request.open(data, [one for one in request.names if one not in self.terms])
            )
            made = self._made(source, request, inputs) if self.stated else request.matches(source)
            roles = [(role, name, one) for role, name in request.roles for one in made.get(name, [name])]
            columns = request.columns(source, [(role, one) for role, _, one in roles])
            check_distinct(columns)
            for column, (role, name, own) in zip(columns, roles, strict=True):
                if role in ("instrument", "covariates"):
                    uses = {use for use in _USES if name in named[use] or own in named[use]}
                    column.uses = self._completed(uses, column, drops=drops, typed=source.name is None)
            people = read_people(source, columns, rng, outcome_rate, linear)
            if isinstance(people.store.given, Batches):  # They will be read again.
                weakref.finalize(people.store, stack.pop_all().close)
            return people

    def _made(self, source: Source, request: Request, inputs: list[str]) -> dict[str, list[str]]:
        if not self.terms:
            return {}
        from ivbits.data.rows.terms import add_terms

        columns = request.columns(source, [("covariates", name) for name in inputs])
        made = add_terms(source, dict(zip(inputs, columns, strict=True)), self.terms)
        for role in ("treatment", "outcome"):
            if len(found := made.get(self.names[role][0], [role])) != 1:
                raise InputError(
                    Parameter("formula"), f" must have one {role}, but it has {len(found)} columns for it."
                )
        return made

    def _completed(self, uses: set[str], column: Column, *, drops: bool, typed: bool) -> frozenset[str]:
        """Add to a column's uses those that follow from them.

        In a formula, as in fixest, a frame's text and categories are levels whatever they look like, and an
        instrument's whole numbers are amounts.
        """
        if uses >= {"amounts", "categories"}:
            raise InputError(
                f"{column.name!r} cannot be in both ",
                Parameter("amounts"),
                " and ",
                Parameter("categories"),
                ".",
            )
        if self.stated and uses & {"instrument", "covariates"} and not uses & {"amounts", "categories"}:
            if typed and column.field.words:
                uses |= {"categories", "words"}
            elif "instrument" in uses and not column.field.labels:
                uses.add("formula")
        if uses >= {"covariates", "categories"}:
            uses.add("fixed_effects")
        if (self.stated if "instrument" in uses else drops) and "placebos" not in uses:
            uses.add("complete")
        return frozenset(uses)
