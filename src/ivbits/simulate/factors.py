"""Random draws of each factor of a model."""

import math
from collections.abc import Callable, Sequence
from numbers import Real

import numpy as np

from ivbits.core.arrays import Floats, Pair
from ivbits.core.information import entropy
from ivbits.core.seeds import Seed, generator, whole_number
from ivbits.core.sizes import check_shape
from ivbits.errors import InputError
from ivbits.simulate.model import Model

_CONFOUNDER_CONCENTRATION = 0.1
_NEAR_DETERMINISTIC_CONCENTRATION = 0.1
_MOST_DRAWS = 20_000
_MOST_PARAMETERS = 20_000_000


class Factors:
    """The sizes and options that every family shares, and the generator that draws it. Axes are those of `Model`."""

    def __init__(
        self,
        rng: Seed,
        candidates: int = 1,
        /,
        *,
        levels: int | tuple[int, int, int] = 2,
        states: int | None = None,
        confounding: Pair = (0.0, math.inf),
        near_deterministic: bool = False,
        empty_cells: bool = False,
        no_defiers: bool = False,
        strata: int = 1,
    ) -> None:
        sizes = levels if isinstance(levels, tuple | list) else (levels,) * 3
        if len(sizes) != 3:
            raise InputError(f"levels must be one number or three, for (z, x, y), not {levels!r}.")
        self.instrument_levels = whole_number("The instrument's levels", sizes[0])
        self.treatments = whole_number("The treatment's levels", sizes[1], 2)
        self.outcomes = whole_number("The outcome's levels", sizes[2], 2)
        # Any higher power of two or more is over the limit too, and may be too large to compute.
        self.arms: int = self.instrument_levels ** min(candidates, 64)
        self.strata, self.random = whole_number("strata", strata), generator(rng)
        check_shape(("stratum", "z", "x", "y"), (strata, self.arms, self.treatments, self.outcomes))
        self.states = whole_number("states", max(sizes) if states is None else states)
        self.confounding, self.near_deterministic = confounding, near_deterministic
        self.empty_cells, self.no_defiers = empty_cells, no_defiers
        self.check_size(1)

    def population(self) -> tuple[Floats, Floats]:
        """Draw P(v) from Dir(1), and P(u|v) from Dir(0.1) until H(U) is in range."""
        shares = self.random.dirichlet(np.ones(self.strata))
        confounder = _until_entropy_in(
            self.confounding,
            "confounding",
            lambda: self.random.dirichlet([_CONFOUNDER_CONCENTRATION] * self.states, self.strata),
            shares.dot,
        )
        return shares / shares.sum(), confounder

    def causes(self, *, exchangeable: bool) -> tuple[Floats, Floats, Floats]:
        """Draw P(v), P(u|v) and P(z|v,u)."""
        return *self.population(), self.instrument(exchangeable=exchangeable)

    def instrument(self, *, exchangeable: bool) -> Floats:
        """Draw P(z|v,u) from Dir(1), the same for every u if exchangeable."""
        rows = (self.strata, 1 if exchangeable else self.states)
        drawn = self.random.dirichlet(np.ones(self.instrument_levels), rows)
        return np.broadcast_to(drawn, (self.strata, self.states, self.instrument_levels))

    def copying_mediator(self, levels: int) -> Floats:
        """Return P(m|v,u,z) for M = Z mod `levels`: no mediator for one level, and M = Z for all."""
        self.check_size(levels)
        copy = np.eye(levels)[np.arange(self.arms) % levels]
        return np.broadcast_to(copy, (self.strata, self.states, self.arms, levels))

    def weak_mediator(
        self, before: Sequence[Floats], levels: int, leakage: Pair, *, depends_on_u: bool
    ) -> Floats:
        """Draw P(m|v,u,z) from Dir(1, c, …, c) until H(M) is in range, given the three factors before it."""
        causes = np.einsum("v,vu,vuz->vuz", *before)
        self.check_size(levels)

        def draw() -> Floats:
            # A fresh, small c each time reaches high and low entropies alike.
            concentration = np.r_[1.0, np.full(levels - 1, 10 ** self.random.uniform(-3, 0))]
            rows = (self.strata, self.states if depends_on_u else 1, self.arms)
            return np.broadcast_to(self.random.dirichlet(concentration, rows), (*causes.shape, levels))

        return _until_entropy_in(
            leakage, "leakage", draw, lambda drawn: np.einsum("vuz,vuzm->m", causes, drawn)
        )

    def model(self, strata: Floats, confounder: Floats, instrument: Floats, mediator: Floats) -> Model:
        """Draw the treatment's and the outcome's mechanisms, given the four factors before them."""
        return Model(
            strata, confounder, instrument, mediator, self._treatment(), self._outcome(mediator.shape[-1])
        )

    def _treatment(self) -> Floats:
        """Draw P(x|v,u,z) from Dir(1)."""
        rows = self._mechanism(np.ones(self.treatments), (self.strata, self.states, self.arms))
        if self.no_defiers:
            at_most = np.sort(rows.cumsum(axis=3), axis=2)[:, :, ::-1]
            rows = np.diff(at_most, axis=3, prepend=0)
        if self.empty_cells:
            # One-sided non-compliance. Moving the first arm down a level makes no defiers.
            rows[:, :, 0, -2] += rows[:, :, 0, -1]
            rows[:, :, 0, -1] = 0
        return rows

    def _outcome(self, mediators: int) -> Floats:
        """Draw P(y|v,u,m,x) from Dir(s), s ∝ (1, 1/2, 1/3, …) rolled by one for each step of a parent."""
        harmonic = 1 / np.arange(1, self.outcomes + 1)
        parents = (self.strata, self.states, mediators, self.treatments)
        shift = np.indices(parents).sum(axis=0)[..., None]
        rows = self._mechanism(harmonic / harmonic.sum(), parents)
        rows = np.take_along_axis(rows, (np.arange(self.outcomes) - shift) % self.outcomes, axis=4)
        if self.empty_cells:
            for x in np.flatnonzero(self.random.random(self.treatments) < 0.5):
                barred, instead = self.random.choice(self.outcomes, 2, replace=False)
                rows[..., x, instead] += rows[..., x, barred]
                rows[..., x, barred] = 0
        return rows

    def _mechanism(self, concentration: Floats, parents: tuple[int, ...]) -> Floats:
        if self.near_deterministic:
            concentration = concentration * (_NEAR_DETERMINISTIC_CONCENTRATION / concentration.max())
        return self.random.dirichlet(concentration, parents)

    def check_size(self, mediators: int) -> None:
        """Refuse a model too large to hold, given the mediator's number of states."""
        pairs = self.treatments * self.outcomes
        size = self.strata * self.states * (self.arms * mediators + (self.arms + mediators) * pairs)
        if size > _MOST_PARAMETERS:
            raise InputError(
                f"The model would hold {size:,} numbers; the limit is {_MOST_PARAMETERS:,}. "
                "Use fewer levels, states or strata."
            )


def _until_entropy_in(
    bits: Pair, name: str, draw: Callable[[], Floats], marginal: Callable[[Floats], Floats]
) -> Floats:
    """Repeat `draw` until the entropy of its `marginal` lies in the range `bits`."""
    is_pair = isinstance(bits, tuple | list) and len(bits) == 2 and all(isinstance(b, Real) for b in bits)
    if not is_pair or not 0 <= bits[0] <= bits[1]:
        raise InputError(f"{name} must be a range of bits (low, high) with 0 ≤ low ≤ high, not {bits!r}.")
    for _ in range(_MOST_DRAWS):
        drawn = draw()
        mass = marginal(drawn)
        if bits[0] <= entropy(mass / mass.sum()) <= bits[1]:
            return drawn
    raise InputError(
        f"None of {_MOST_DRAWS:,} draws had {name} between {bits[0]:g} and {bits[1]:g} bits. Widen the "
        f"range, or change the number of states: {len(mass)} hold at most {math.log2(len(mass)):.3g} bits."
    )
