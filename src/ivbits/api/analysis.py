"""What `analyze` returns: its findings, which can go on to curves and a report."""

import os
from dataclasses import dataclass, replace
from typing import Any

from ivbits.api.problem import pose
from ivbits.core.assumptions import Assumed
from ivbits.core.description import Description
from ivbits.core.public import public
from ivbits.results.analysis import Findings


@public
@dataclass(frozen=True, eq=False, repr=False)
class Analysis(Findings):
    """What `analyze` returns. Print it for the table of findings.

    A part that does not apply to the data is None, and the printed answer says why.

    Attributes:
        falsification, bounds, sensitivity, strength, balance: The results of the functions of those names.
        classical: The classical bounds. None until `with_curves`.
        potential_outcomes: The outcome's distribution under each treatment. None unless it was asked for.
        options: The arguments that differ from their defaults.
        unlimited: The bounds with no limit on the confounder, if the user gave one.
        worst_case: The bounds with `attrition=True`, if there are people with no outcome and that was not asked for.
        complier: The result of `complier_effect`.
        complier_ratio: The same as a ratio, if the `estimand` is one.
        no_complier: Why there is none, if there is an instrument.
        extrapolation: The result of `extrapolate`, under `like`.
        no_extrapolation: Why there is none, if it was refused.
    """

    _data: Any = None  # It may hold a study's rows, so it is never pickled.

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_data": None}

    def with_curves(self, *, progress: bool | None = None) -> "Analysis":
        """Return the analysis with the curves and the classical bounds that plots need. They take longer.

        A study's curves need its rows, which are never pickled. So ask for them before you pickle it.
        """
        found, tipping = self.bounds, self.sensitivity
        data, given = self._data or self.table, self.options
        if self.classical or found is None or tipping is None or isinstance(data, Description):
            return self
        how = (
            found.alpha,
            given.get("region", "profile"),
            given.get("budget", 1.0),
            progress,
            given.get("outcome_range"),
        )
        assumed = found.assumptions
        with pose(data, assumed.confounding, assumed.keywords(), *how) as problem:
            tipping = problem.for_plots(tipping, found)
        with pose(data, None, Assumed(attrition=assumed.attrition), *how) as problem:
            return replace(self, sensitivity=tipping, classical=problem.classical(found.estimand))

    def to_html(
        self, path: str | os.PathLike[str], *, overwrite: bool = False, command: str | None = None
    ) -> None:
        """Write the report: one page that needs no other file and no network.

        Args:
            path: A name that ends in .html.
            overwrite: Replace a file that is already there. A failed write leaves it whole.
            command: What the page gives as the way to reproduce it. By default the call to `analyze`.
        """
        from ivbits.report.page import write_page

        write_page(self, path, overwrite=overwrite, command=command, with_curves=self.with_curves)
