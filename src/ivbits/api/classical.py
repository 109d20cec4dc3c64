"""What was known before any limit on confounding: the classical bounds and tests."""

from typing import TYPE_CHECKING, Unpack

from ivbits.api.problem import pose
from ivbits.core.estimand import Asked
from ivbits.core.table import Table
from ivbits.results.classical import Classical

if TYPE_CHECKING:
    from ivbits.studies.study import Study


def classical(
    table: "Table | Study", *, budget: float = 1.0, progress: bool | None = None, **asked: Unpack[Asked]
) -> Classical:
    """Compute the bounds that need no limit on confounding, and check the instrumental inequality.

    They are Manski's with no assumptions, the natural bounds, and Balke and Pearl's identified set. None allows for
    sampling error. For a study they are estimates, and the natural bounds are left out.

    Args:
        table: The data: a table from `tabulate`, `example` or a constructor of `Table`, or a study from `adjust`.
        budget: A multiple of the default work. More can narrow the answer; less is still sound.
        progress: Show a bar after two seconds. By default only in a terminal or a notebook.
        **asked: `estimand`, `treated`, `control`, `event` and `outcome_range`, which choose the quantity as in
            `bounds`.

    Returns:
        The three ranges, and the test of the instrument.

    Raises:
        InputError: If an argument cannot be used, or the levels to compare must be named.

    References:
        Manski (1990). Nonparametric bounds on treatment effects. American Economic Review 80.

        Balke and Pearl (1997). Bounds on treatment effects from studies with imperfect compliance. JASA 92.

    See Also:
        `bounds` adds sampling error, and limits on confounding.

    Examples:
        >>> import ivbits
        >>> [round(end, 3) for end in ivbits.classical(ivbits.example("lipid")).balke_pearl]
        [0.391, 0.779]
    """
    with pose(
        table, None, {}, budget=budget, progress=progress, outcome_range=asked.get("outcome_range")
    ) as problem:
        return problem.classical(problem.estimand(**asked))
