"""A model that reproduces the table, in the form that users see."""

from dataclasses import dataclass

from ivbits.core.arrays import Floats
from ivbits.core.assumptions import Influence
from ivbits.core.public import public
from ivbits.core.record import Record


@public
@dataclass(frozen=True, eq=False)
class Witness(Record):
    """A hidden confounder U under which P(x, y | z) = Σ_u weights[u] · treatment[u, z, x] · outcome[u, x, y].

    With covariates, each array after `weights` has an axis for the stratum, after that of u.

    Attributes:
        weights: P(u), heaviest first.
        treatment: P(x | z, u).
        outcome: P(y | x, u).
        entropy: H(U) in bits.
        instrument: P(z | u), if the instrument is not exchangeable.
        strata: P(stratum | u), if there are covariates.
        touched: P(the leak touches someone | u, z), if there is a leak.
        touched_outcome: P(y | x, u) for those it touches.
        influence: U's influence, in its parts and in total.
    """

    weights: Floats
    treatment: Floats
    outcome: Floats
    entropy: float
    instrument: Floats | None = None
    strata: Floats | None = None
    touched: Floats | None = None
    touched_outcome: Floats | None = None
    influence: Influence | None = None
