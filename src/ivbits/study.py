"""Every question about one table, answered together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from inspect import signature
from typing import Any, Unpack

from ivbits.analyses.bounds import bounds
from ivbits.analyses.budget import Spending
from ivbits.analyses.classical import classical
from ivbits.analyses.falsify import falsify
from ivbits.analyses.potential_outcomes import potential_outcomes
from ivbits.analyses.result import plain
from ivbits.analyses.sampling import Region
from ivbits.analyses.sensitivity import sensitivity
from ivbits.analyses.strength import strength
from ivbits.core.assumptions import Assumed
from ivbits.core.estimand import Asked, Kind
from ivbits.core.table import Table
from ivbits.core.variable import Level
from ivbits.errors import InputError
from ivbits.report.files import PAGE_ENDINGS, Place, checked_target, write
from ivbits.report.findings import Findings
from ivbits.solvers.arrays import Pair


@dataclass(frozen=True, eq=False, repr=False)
class Analysis(Findings):
    """What `analyze` returns. Print it for the short answer.

    Attributes:
        falsification, bounds, common_entropy, sensitivity, strength: The results of the functions of those names.
        classical: The classical bounds. None unless the analysis is detailed.
        potential_outcomes: The outcome's distribution under each treatment. None unless it was asked for.
        options: The arguments that differ from their defaults.
    """

    options: Mapping[str, Any]

    def with_detail(self) -> "Analysis":
        """Return the analysis with the curves and the classical bounds, running it again if it lacks them."""
        return self if self.classical is not None else analyze(self.table, detailed=True, **self.options)

    def to_html(self, path: Place, *, overwrite: bool = False, command: str | None = None) -> None:
        """Write the report: one page that needs no other file and no network.

        Args:
            path: A name that ends in .html.
            overwrite: Replace a file that is already there. A failed write leaves it whole.
            command: What the page gives as the way to reproduce it. By default the call to `analyze`.
        """
        from ivbits.report.page import page

        target = checked_target(path, PAGE_ENDINGS, overwrite=overwrite)
        if target.exists() and target.name == self.table.source:
            raise InputError(f"{str(target)!r} has the name of the data file. Choose another name.")
        arguments = "".join(f", {name}={plain(value)!r}" for name, value in self.options.items())
        call = f"ivbits.analyze(table{arguments}).to_html({target.name!r})"
        write(target, page(self.with_detail(), command or call).encode())


def analyze(
    table: Table,
    confounding: float | None = None,
    *,
    estimand: Kind = "risk_difference",
    treated: Level | None = None,
    control: Level | None = None,
    event: Level | Sequence[Level] | None = None,
    outcome_range: Pair | None = None,
    threshold: float | None = None,
    yardsticks: Mapping[str, float] | None = None,
    distribution: bool = False,
    detailed: bool = False,
    alpha: float = 0.05,
    region: Region = "profile",
    budget: float = 1.0,
    progress: bool = False,
    **assumed: Unpack[Assumed],
) -> Analysis:
    """Test the assumptions, bound the effect, and find what would overturn it.

    Args:
        confounding: The most entropy, in bits, of the hidden confounder. None sets no limit.
        distribution: Also bound the outcome's distribution function and quartiles under the treated and the
            control level.
        detailed: Also compute the curves and the classical bounds, which plots and reports need.

    `threshold` and `yardsticks` are as in `sensitivity`, and the other arguments as in `bounds`.

    >>> import ivbits
    >>> analysis = ivbits.analyze(ivbits.example("lipid"))
    >>> analysis.falsification.falsified, analysis.bounds.interval[0] > 0
    (False, True)
    """
    if not isinstance(table, Table):
        raise InputError(f"table must be a Table, such as tabulate returns, not a {type(table).__name__}.")
    asked = Asked(
        estimand=estimand, treated=treated, control=control, event=event, outcome_range=outcome_range
    )
    spending = Spending(budget=budget, progress=progress)
    shared: dict[str, Any] = {"confounding": confounding, **assumed, "alpha": alpha, "region": region}
    shared |= spending
    no_curves: dict[str, Any] = {} if detailed else {"confounding_values": 0, "leakage_values": 0}
    # First, because it checks every argument before any search starts.
    tipping = sensitivity(table, threshold=threshold, yardsticks=yardsticks, **no_curves, **asked, **shared)
    quantity = tipping.estimand
    compared = [table.treatment.levels[at] for at in (quantity.control, quantity.treated)]
    given = shared | asked | {"threshold": threshold, "yardsticks": yardsticks, "distribution": distribution}
    defaults = {name: parameter.default for name, parameter in signature(analyze).parameters.items()}
    return Analysis(
        falsification=falsify(table, **shared),
        bounds=bounds(table, **asked, **shared),
        sensitivity=tipping,
        strength=strength(table, alpha=alpha),
        classical=classical(table, **asked, **spending) if detailed else None,
        potential_outcomes=potential_outcomes(table, treatments=compared[not quantity.compares :], **shared)
        if distribution
        else None,
        options={name: value for name, value in given.items() if plain(value) != defaults.get(name)},
    )
