"""The object that `adjust` returns."""

from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np

from ivbits.core.description import Benchmark, Overlap
from ivbits.core.table import Table
from ivbits.core.variable import Level, numbered
from ivbits.errors import InputError
from ivbits.studies.nuisance.crossfit import CrossFit
from ivbits.tables.budget import MAX_STRATUM_CELLS


class Study(CrossFit):
    """People's rows, with models of them given the covariates. Make one with `ivbits.adjust`.

    The analyses take a study where they take a table. Each model is fitted when it is first needed, and kept.
    Printing a study describes it, and `description` has the same facts as data.
    """

    pseudo: CrossFit | None = None  # If some are censored: everyone, with pseudo-observations.

    def influence(self, covariates: str | Iterable[str]) -> Benchmark:
        """Measure what a covariate, or a list of them, tells about the data beyond the other covariates.

        Transforms of it, such as its square, are left out with it. A part that is lost in noise is taken at its
        upper confidence limit. A continuous treatment or outcome counts by its quintiles.

        Returns:
            An `Influence` in bits, which also has the `covariates` left out, the parts' standard `errors`, and the
            parts that are `in_noise`.

        Raises:
            InputError: If a name is not a covariate, or no part can be told from zero.
        """
        return self.benchmark(covariates).influence

    @property
    def overlap(self) -> Overlap:
        """How far people with like covariates are found in every arm of the instrument."""
        self.fit_instrument()
        if (found := self.description.overlap) is None:
            raise InputError("Overlap is between the arms of an instrument, but the study has no instrument.")
        return found

    def declare_empty(self, *cells: Sequence[Level]) -> Self:
        """Return the study with cells that the design makes impossible. See `Table.declare_empty`."""
        described, counts = self.description, self.description.cells
        outcome, empty = described.outcome, self.empty_by_design
        for cell in cells:
            _ = self.z, self.x, self.y if isinstance(cell, tuple | list) and len(cell) == 3 else None
        if not len(outcome):
            outcome, counts, empty = (
                numbered(outcome.name, 2),
                np.repeat(counts, 2, 3),
                np.repeat(empty, 2, 2),
            )
        table = Table(counts, described.instrument, described.treatment, outcome, empty_by_design=empty)
        declared = table.declare_empty(*cells).empty_by_design
        assert declared is not None
        study = type(self)(
            self.people, partial(copy, self._folds), self.learners, declared[..., : described.cells.shape[3]]
        )
        everyone, study.pseudo = self.with_lost, self.pseudo
        if everyone is not None and all(study.possible[rows.z, rows.x].all() for rows in everyone.batches()):
            study.keep_lost(
                type(self)(
                    everyone.people, partial(copy, everyone._folds), self.learners, study.empty_by_design
                )
            )
        return study

    def as_table(self) -> Table | None:
        """Return the study's table if that says all that its rows do: it is discrete, with no covariates."""
        table = self.people.table
        if table is None or table.cells.size > MAX_STRATUM_CELLS:
            return None
        return (
            replace(table, empty_by_design=self.empty_by_design).declare_empty()
            if self.empty_by_design.any()
            else table
        )

    def __str__(self) -> str:
        if len(self.description.instrument) > 1:
            self.fit_instrument()
        return str(self.description)

    def __repr__(self) -> str:
        return repr(self.people.description)
