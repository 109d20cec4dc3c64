"""What every public function asks of its data, and the one place that tells a table from a study."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Protocol, Self, Unpack

from ivbits.complier.model import Model
from ivbits.core.arrays import Pair
from ivbits.core.assumptions import Assumed, Assumptions
from ivbits.core.description import Description
from ivbits.core.estimand import Asked, Estimand
from ivbits.core.parallel import one_thread
from ivbits.core.progress import showing
from ivbits.core.public import Region
from ivbits.core.table import Table
from ivbits.core.variable import Level
from ivbits.errors import InputError, Parameter
from ivbits.results.bounds import Bounds
from ivbits.results.classical import Classical
from ivbits.results.falsification import Falsification
from ivbits.results.least import Need
from ivbits.results.potential_outcomes import Distribution
from ivbits.results.sensitivity import Sensitivity
from ivbits.tables.budget import Budget
from ivbits.tables.design import TableModel

if TYPE_CHECKING:
    from ivbits.studies.study import Study
    from ivbits.tables.curves import Curves


class Problem(Protocol):
    """Data, what is assumed of them, and all that has been found so far. One problem's answers agree.

    Attributes:
        needs_contrast: False if a treatment or an outcome with several values can be taken as an amount.
    """

    assumptions: Assumptions
    needs_contrast: bool

    @property
    def table(self) -> Table | Description:
        """The data, as a result describes them."""

    def estimand(self, **asked: Unpack[Asked]) -> Estimand:
        """Resolve a question that is put by label."""

    def unlimited(self) -> Self:
        """Return the problem with no limit on the confounder."""

    def worst_case(self, estimand: Estimand) -> "Problem | None":
        """Return the problem in which missing outcomes could be any, if there are some to keep in."""

    def falsification(self) -> Falsification:
        """Test the assumptions."""

    def least(self, kind: type[Need]) -> Need:
        """Find the least entropy, or the least influence, that the data need."""

    def bounds(self, estimand: Estimand) -> Bounds:
        """Bound an estimand."""

    def classical(self, estimand: Estimand) -> Classical:
        """Bound it without the instrument and with it, in a problem that has no limit."""

    def distribution(self, treatment: Level, among: Sequence[Level]) -> Distribution:
        """Bound the outcome's law under a treatment. The bands hold together for all of those it is `among`."""

    def breakdowns(self, estimand: Estimand, threshold: float | None) -> Sensitivity:
        """Find the limits at which the estimand is no longer clear of a threshold."""

    def with_curves(self, found: Sensitivity, curves: "Curves") -> Sensitivity:
        """Add the bounds at many limits."""

    def for_plots(self, found: Sensitivity, bounds: Bounds) -> Sensitivity:
        """Add the curves that show earlier results of the same data and assumptions."""


def _assumptions(table: Table | Description, confounding: float | None, assumed: Assumed) -> Assumptions:
    found = Assumptions(confounding, **assumed)
    if table.follow_up and found.attrition not in (None, 1):
        raise InputError(
            "With a time to an event, ",
            Parameter("attrition"),
            " takes no limit: early events are seen more often, so the uncensored are no guide to the rest.",
        )
    return found


@contextmanager
def pose(
    data: "Table | Study",
    confounding: float | None,
    assumed: Assumed,
    alpha: float = 0.05,
    region: Region = "profile",
    budget: float = 1.0,
    progress: bool | None = None,
    outcome_range: Pair | None = None,
) -> Iterator[Problem]:
    """Make the problem. A study may be answered as its table, unless its outcome can lie outside the levels seen."""
    from ivbits.tables.problem import TableProblem  # The complier effect needs none of its solvers.

    work = Budget(budget)
    with showing("Searching", progress):
        if isinstance(data, Table):
            yield TableProblem(data.masked(), _assumptions(data, confounding, assumed), alpha, region, work)
            return
        from ivbits.studies.problem import StudyProblem

        _require_study(data)
        if data.description.randomized and assumed.get("exchangeable") is None:
            assumed = assumed | {"exchangeable": True}
        assumptions = _assumptions(data.description, confounding, assumed)
        if outcome_range is not None or (table := data.as_table()) is None:
            with one_thread():
                yield StudyProblem(
                    data, assumptions, bool(assumed.get("exchangeable")), alpha, region, work.factor
                )
        else:
            problem = TableProblem(table, assumptions, alpha, region, work)
            problem.needs_contrast = False
            yield problem


def model_of(data: "Table | Study") -> Model:
    """Return the data as a linear model, which needs no assumptions about the confounder."""
    if isinstance(data, Table):
        return TableModel(data)
    from ivbits.studies.linear.moment import StudyModel

    _require_study(data)
    return StudyModel(data, data.pseudo)


def _require_study(data: object) -> None:
    """Refuse what is no table, unless it is a study."""
    from ivbits.studies.study import Study

    if not isinstance(data, Study):
        raise InputError(
            f"table must be a Table or a Study, as tabulate and adjust return, not a {type(data).__name__}."
        )
