"""Models whose confounder is continuous, as ability or frailty is."""

import numpy as np

from ivbits.core.arrays import Floats, Pair, normalised
from ivbits.core.numbers import real_number
from ivbits.core.seeds import Seed
from ivbits.errors import InputError, Parameter
from ivbits.simulate.factors import Factors
from ivbits.simulate.model import Model

# The trapezoid rule converges geometrically on logistic curves under a normal law. Up to this slope, these nodes
# give every integral to 1e-9.
_NODES = np.linspace(-7, 7, 113)
_STEEPEST = 5.0


def continuous(
    *,
    strength: float = 1.5,
    exchangeable: bool = True,
    leakage: Pair | None = None,
    levels: int | tuple[int, int, int] = 2,
    no_defiers: bool = False,
    strata: int = 1,
    rng: Seed,
) -> Model:
    """Draw a model in which U is standard normal, and X and Y follow ordered logistic regressions on it.

    Args:
        strength: Each log odds ratio for one standard deviation of U is uniform within ± this, which is at most 5.
        exchangeable: If False, Z depends on U in the same way.
        leakage: A range (low, high) of bits, for a binary mediator through which Z reaches Y. By default there is none.
        levels: The number of levels of every variable, or of (z, x, y).
        no_defiers: Make the treatment rise with z at every U.
        strata: The number of strata of a covariate. Every coefficient is drawn anew in each.
        rng: A seed or a generator.

    Returns:
        A model whose `confounding` is infinite, and whose `influence` and `effect` are known.

    Raises:
        InputError: An option is out of range.

    Examples:
        >>> model = continuous(rng=0)
        >>> model.confounding, model.influence.total < 1
        (inf, True)
    """
    if not 0 <= real_number("strength", strength) <= _STEEPEST:
        raise InputError(Parameter("strength"), f" must be between 0 and {_STEEPEST:g}, not {strength!r}.")
    factors = Factors(rng, levels=levels, states=len(_NODES), strata=strata)
    random, shares = factors.random, factors.random.dirichlet(np.ones(strata))

    def regression(levels: int, parents: tuple[int, ...], slopes: Floats, rising: bool = False) -> Floats:
        """Return P(level | v, u, parents), given slopes that broadcast to (v, parents)."""
        shifts = random.normal(size=(strata, *parents))
        index = (np.sort(shifts) if rising else shifts)[:, None] + np.moveaxis(
            slopes[..., None] * _NODES, -1, 1
        )
        shares_below = (1 + np.arange(levels - 1)) / levels
        below = (1 + np.tanh((np.log(shares_below / (1 - shares_below)) - index[..., None]) / 2)) / 2
        return np.asarray(np.diff(below, prepend=0.0, append=1.0))

    def slopes(*shape: int) -> Floats:
        return random.uniform(-strength, strength, (strata, *shape))

    confounder = np.tile(normalised(np.exp(-(_NODES**2) / 2), 0), (strata, 1))
    instrument = regression(factors.arms, (), slopes() * (not exchangeable))
    mediator = factors.copying_mediator(1)
    if leakage is not None:
        mediator = factors.weak_mediator((shares, confounder, instrument), 2, leakage, depends_on_u=False)
    treatment = regression(
        factors.treatments, (factors.arms,), slopes(1 if no_defiers else factors.arms), no_defiers
    )
    outcome = regression(
        factors.outcomes, (mediator.shape[3], factors.treatments), slopes(1, factors.treatments)
    )
    valid = ("z",) if exchangeable and leakage is None else ()
    return Model(shares, confounder, instrument, mediator, treatment, outcome, valid=valid, continuous=True)
