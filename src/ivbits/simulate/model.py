"""A fully specified causal model, and the tables, rows and true values that follow from it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ivbits.core.arrays import Floats, Indices, normalised
from ivbits.core.assumptions import Influence
from ivbits.core.information import entropy, influence_parts
from ivbits.core.seeds import Seed, generator, whole_number
from ivbits.core.table import Table

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """P(v, u, z, m, x, y) = P(v) P(u|v) P(z|v,u) P(m|v,u,z) P(x|v,u,z) P(y|v,u,m,x).

    V is the stratum of the covariates, U the hidden confounder, and M the hidden mediator through which Z
    reaches Y. V and M have one level in a model that lacks them. Each array is one factor, with its axes in
    the order of the formula and the variable it describes last.

    Attributes:
        strata: P(v). Axis (v).
        confounder: P(u|v). Axes (v, u).
        instrument: P(z|v,u). Axes (v, u, z). With several candidates, z runs over their combinations.
        mediator: P(m|v,u,z). Axes (v, u, z, m).
        treatment: P(x|v,u,z). Axes (v, u, z, x).
        outcome: P(y|v,u,m,x). Axes (v, u, m, x, y).
        candidates: The names of the columns that make up Z.
        valid: Those of them that are valid instruments.
        continuous: Whether U's states are the nodes of a quadrature, which stand for a continuous U.
    """

    strata: Floats
    confounder: Floats
    instrument: Floats
    mediator: Floats
    treatment: Floats
    outcome: Floats
    candidates: tuple[str, ...] = ("z",)
    valid: tuple[str, ...] = ()
    continuous: bool = False

    def __post_init__(self) -> None:
        for factor in vars(self).values():
            if isinstance(factor, np.ndarray):
                factor.flags.writeable = False

    @cached_property
    def table(self) -> Table:
        """The exact distribution of (z, x, y), by stratum if there are several."""
        return _posed(Table.from_probabilities(self._observed))

    @property
    def confounding(self) -> float:
        """H(U) in bits, over all strata. It is infinite for a continuous U."""
        return math.inf if self.continuous else entropy(normalised(self.strata @ self.confounder, 0))

    @property
    def influence(self) -> Influence:
        """U's influence in bits. The instrument's part is left out where Z is exchangeable, as in a limit."""
        joint = np.einsum("vuz,vuzx,vuzxy->vuzxy", self._causes, self.treatment, self._response)
        instrument, treatment, outcome = influence_parts(joint)
        if (self.instrument == self.instrument[:, :1]).all():
            return Influence(None, treatment, outcome, treatment + outcome)
        return Influence(instrument, treatment, outcome, instrument + treatment + outcome)

    @property
    def leakage(self) -> float:
        """H(M) in bits, over all strata."""
        return entropy(normalised(np.einsum("vuz,vuzm->m", self._causes, self.mediator), 0))

    @property
    def counterfactual(self) -> Floats:
        """P(Y_x = y, X = x'), with Z and M left at their natural values. Axes (x, x', y)."""
        treated = self._causes[..., None] * self.treatment
        return np.asarray(np.einsum("vuzt,vuzxy->xty", treated, self._response))

    @property
    def potential(self) -> Floats:
        """P(Y_x = y). Axes (x, y)."""
        return np.asarray(self.counterfactual.sum(axis=1))

    @property
    def effect(self) -> float:
        """P(Y_1 = 1) - P(Y_0 = 1)."""
        return float(self.potential[1, 1] - self.potential[0, 1])

    @property
    def effect_on_treated(self) -> float:
        """P(Y_1 = 1 | X = 1) - P(Y_0 = 1 | X = 1), or NaN if no one is treated."""
        treated = self.counterfactual[:, 1]
        share = treated[1].sum()
        return float((treated[1, 1] - treated[0, 1]) / share) if share > 0 else float("nan")

    def sample(self, n: int, *, rng: Seed) -> Table:
        """Draw `n` independent people and count them."""
        return _posed(Table.from_counts(self._counts(n, generator(rng)).reshape(self._observed.shape)))

    def rows(self, n: int, *, rng: Seed) -> "pd.DataFrame":
        """Draw the same people as `sample`, one to a row: stratum (if any), the candidates, x and y."""
        random = generator(rng)
        cells = np.repeat(np.arange(self._observed.size), self._counts(n, random))
        return self._frame(random.permutation(cells))

    def distribution(self) -> "pd.DataFrame":
        """Return every combination of the columns of `rows`, with a column for its probability."""
        return self._frame(np.arange(self._observed.size)).assign(probability=self._observed.ravel())

    def __repr__(self) -> str:
        sizes = " × ".join(f"{name} ({size})" for name, size in self._columns.items())
        return (
            f"<Model of {sizes}: confounding {self.confounding:.3f} bits, "
            f"influence {self.influence.total:.3f} bits, leakage {self.leakage:.3f} bits, effect {self.effect:.3f}>"
        )

    @property
    def _causes(self) -> Floats:
        """P(v, u, z)."""
        return (self.strata[:, None] * self.confounder)[..., None] * self.instrument

    @cached_property
    def _response(self) -> Floats:
        """P(Y_x = y | v, u, z). Axes (v, u, z, x, y)."""
        return np.asarray(np.einsum("vuzm,vumxy->vuzxy", self.mediator, self.outcome))

    @cached_property
    def _observed(self) -> Floats:
        """P(v, z, x, y), without the first axis if there is one stratum."""
        joint = normalised(
            np.einsum("vuz,vuzx,vuzxy->vzxy", self._causes, self.treatment, self._response), 0, 1, 2, 3
        )
        return joint if len(joint) > 1 else joint[0]

    @property
    def _columns(self) -> Mapping[str, int]:
        """The number of levels of each observed column."""
        *strata, arms, treatments, outcomes = self._observed.shape
        levels = round(arms ** (1 / len(self.candidates)))
        covariate = {"stratum": strata[0]} if strata else {}
        return {**covariate, **dict.fromkeys(self.candidates, levels), "x": treatments, "y": outcomes}

    def _counts(self, n: int, random: np.random.Generator) -> Indices:
        # NumPy gives the last cell whatever rounding leaves over, so offer it only the possible cells.
        probabilities = self._observed.ravel()
        possible = probabilities > 0
        counts = np.zeros(probabilities.size, np.intp)
        counts[possible] = random.multinomial(whole_number("n", n), probabilities[possible])
        return counts

    def _frame(self, cells: Indices) -> "pd.DataFrame":
        import pandas as pd

        levels = np.unravel_index(cells, tuple(self._columns.values()))
        return pd.DataFrame(dict(zip(self._columns, levels, strict=True)))


def _posed(table: Table) -> Table:
    """Make `Model.effect` the default question, however many levels there are."""
    return replace(
        table, treatment=replace(table.treatment, posed=True), outcome=replace(table.outcome, posed=True)
    )
