"""The paper's own estimate of the least confounding: Algorithm 1, swept over a grid of penalties."""

from ivbits.core.numbers import bits
from ivbits.core.progress import showing
from ivbits.core.seeds import Seed, generator, whole_number
from ivbits.core.table import Table
from ivbits.errors import InputError, Parameter
from ivbits.results.latent_search import LatentSearch
from ivbits.tables.paper.latent_search import LARGEST_RUN, Sweep, beta_grid

_LARGEST_GRID = 1000
_MOST_UPDATES = 10**12


@showing("Searching")
def latent_search(
    table: Table,
    *,
    states: int | None = None,
    grid: int = 100,
    iterations: int = 200,
    threshold: float = 1e-5,
    exchangeable: bool = True,
    threads: int | None = None,
    rng: Seed = 0,
) -> LatentSearch:
    """Estimate the least confounding from above, by Algorithm 1 of Jiang and Kocaoglu (2024).

    Each run lowers I(Z;Y|X,W) + β₀ H(W) + β₁ I(Z;W) over q(w|z,x,y) from a random start. The estimate is
    the least H(W) among the runs that bring both informations within the threshold. A search can miss the
    minimum, so this can never falsify an instrument; `common_entropy` gives a proven lower end.

    Args:
        table: A table without covariates, taken as exact.
        states: The number of states of W. By default the largest number of levels in the table.
        grid: There are grid × grid runs, over β₀ from 0 to 1 and β₁ from 0 to ½.
        iterations: The number of iterations in each run.
        threshold: The most information, in bits, that counts as none.
        exchangeable: If False, estimate plain CCE: β₁ is 0 in every run, and W may depend on Z.
        threads: The most threads to use. By default one for each core. The result does not depend on it.
        rng: A seed or a generator for the starts.

    Returns:
        The estimate, and the measures of every run.

    Examples:
        >>> import ivbits
        >>> search = ivbits.latent_search(ivbits.example("asia"), grid=10)
        >>> search.entropy.shape
        (100,)
    """
    if not isinstance(table, Table):
        raise InputError(f"table must be a Table, such as tabulate returns, not a {type(table).__name__}.")
    table.require_one_rate("The search")
    if table.strata is not None:
        raise InputError(
            f"latent_search cannot adjust for covariates ({table.strata.name}). Use common_entropy, "
            "or merge them into the treatment as the paper does."
        )
    states = max(table.shape) if states is None else whole_number("states", states)
    grid, iterations = whole_number("grid", grid), whole_number("iterations", iterations)
    threads = None if threads is None else whole_number("threads", threads)
    threshold = bits("threshold", threshold)
    _check_size(table.joint.size, states, grid, iterations)
    betas = beta_grid(grid, exchangeable=exchangeable)
    sweep = Sweep(table.joint, states, betas, iterations, seed=int(generator(rng).integers(2**63)))
    measures = sweep.measures(threads)
    betas.flags.writeable = measures.flags.writeable = False
    entropy, dependence, residual = measures
    return LatentSearch(table, bool(exchangeable), threshold, entropy, dependence, residual, sweep)


def _check_size(cells: int, states: int, grid: int, iterations: int) -> None:
    if grid > _LARGEST_GRID:
        raise InputError(
            Parameter("grid"), f" is {grid:,}, which makes {grid**2:,} runs; the limit is {_LARGEST_GRID:,}."
        )
    if cells * states > LARGEST_RUN:
        raise InputError(
            f"{cells:,} cells with {states:,} hidden states would take too much memory. Pass ",
            Parameter("states", LARGEST_RUN // cells),
            " or fewer, or group levels with ",
            Parameter("bins"),
            ".",
        )
    if cells * states * grid**2 * iterations > _MOST_UPDATES:
        raise InputError(
            f"{cells:,} cells × {states:,} states × {grid**2:,} runs × {iterations:,} iterations is more "
            f"than the limit of {_MOST_UPDATES:.0e} updates. Lower states, grid or iterations."
        )
