"""The assumptions, one object each. Their methods serve arrays and a program's expressions alike.

So a single definition gives the outer program its rows, the search for witnesses its rows, and the check of a
witness its test.
"""

import math
from dataclasses import astuple, dataclass, field, replace
from typing import Any, Self, TypeVar

import numpy as np

from ivbits.core.arrays import Floats, Mask, normalised
from ivbits.core.information import dominant_share, entropy
from ivbits.optimize.affine import Affine

Masses = TypeVar("Masses", Floats, Affine)


@dataclass(frozen=True)
class Exchangeable:
    """Z is independent of U in each stratum. So every arm shows the whole population, and its masses sum to P(v)."""

    def merge_arms(self, masses: Masses, axis: int) -> Masses:
        """Add up the arms that together show the population once, keeping their axis."""
        return masses

    def table(self, joint: Floats) -> Floats:
        """Turn P(v, z, x, y) into the table that a model must reproduce."""
        return np.asarray(normalised(joint, 2, 3) * joint.sum(axis=(1, 2, 3), keepdims=True))

    def known_arms(self, joint: Floats) -> Mask:
        """Return the (v, z) in which that table is known."""
        return np.asarray(joint.sum(axis=(2, 3)) > 0)

    def arm_weights(self, joint: Floats) -> Floats:
        """Return the factors, with axes (v, z), that turn masses into shares of the population."""
        return normalised(joint.sum(axis=(2, 3)), 1)


@dataclass(frozen=True)
class Confounded:
    """Z may depend on U. So the arms hold different people, and their masses sum to P(v) together."""

    def merge_arms(self, masses: Masses, axis: int) -> Masses:
        kept: Any = (*[slice(None)] * (axis % len(masses.shape)), None)
        return masses.sum(axis)[kept]  # type: ignore[no-any-return]

    def table(self, joint: Floats) -> Floats:
        return joint

    def known_arms(self, joint: Floats) -> Mask:
        return np.ones(joint.shape[:2], bool)

    def arm_weights(self, joint: Floats) -> Floats:
        return np.ones(joint.shape[:2])


Assignment = Exchangeable | Confounded


@dataclass(frozen=True)
class NoDefiers:
    """For each pair of arms (low, high), no one takes an earlier treatment in high than in low.

    The pairs form a chain where the order of the arms is known, and a partial order where it is not. With no
    pairs, nothing is assumed, unless `any_order` asks for the union over all orders, which `tables.solve` takes.
    """

    pairs: tuple[tuple[int, int], ...] = ()
    any_order: bool = False

    def __bool__(self) -> bool:
        return bool(self.pairs) or self.any_order

    def rises(self, uptake: Masses) -> Masses:
        """Return how P(X ≥ j) rises along each pair, which must not be negative. Axes (…, z, x) to (…, pair, j)."""
        low, high = np.array(self.pairs, np.intp).reshape(-1, 2).T
        at_least = np.triu(np.ones((uptake.shape[-1],) * 2))[1:]
        return ((uptake[..., high, None, :] - uptake[..., low, None, :]) * at_least).sum(-1)  # type: ignore[no-any-return]


@dataclass(frozen=True)
class MonotoneResponse:
    """No one has an earlier outcome under a later treatment. With no levels listed, nothing is assumed.

    Attributes:
        treatments, outcomes: The positions of the levels, earliest first.
    """

    treatments: tuple[int, ...] = ()
    outcomes: tuple[int, ...] = ()

    def __bool__(self) -> bool:
        return len(self.treatments) > 1

    def tails(self, chances: Masses) -> Masses:
        """Return P(Y ≥ j) for each outcome j after the first, along the last axis."""
        at_least = np.argsort(self.outcomes) >= np.arange(1, len(self.outcomes))[:, None]
        return (chances[..., None, :] * at_least).sum(-1)  # type: ignore[no-any-return]

    def rises(self, response: Masses) -> Masses:
        """Return how P(Y ≥ j) rises along the treatments: never by less than 0. Axes (…, x, y) to (…, step, j)."""
        if not self:
            return response[..., :0, :]
        tails = self.tails(response[..., list(self.treatments), :])
        return tails[..., 1:, :] - tails[..., :-1, :]

    def mended(self, response: Floats) -> Floats:
        """Return a nearby P(y | x) that rises, with axes (…, x, y). One that rises already is kept."""
        if not self:
            return response
        tails = self.tails(response[..., self.treatments, :])
        least = np.minimum.accumulate(tails[..., ::-1, :], axis=-2)[..., ::-1, :]
        tails = (np.maximum.accumulate(tails, axis=-2) + least) / 2
        mended = response.copy()
        mended[..., np.array(self.treatments)[:, None], np.array(self.outcomes)] = -np.diff(
            tails, prepend=1.0, append=0.0
        )
        return np.maximum(mended, 0.0)

    def direction(self, control: int, treated: int, scores: Floats) -> int:
        """Return 1 if no one's score is lower under `treated` than under `control`, -1 if no one's is higher, or 0."""
        if control == treated or not {control, treated} <= set(self.treatments):
            return 0
        steps = np.diff(np.asarray(scores, float)[list(self.outcomes)])
        later = 1 if self.treatments.index(treated) > self.treatments.index(control) else -1
        return later * (int((steps >= 0).all()) - int((steps <= 0).all()))

    @classmethod
    def of_two(cls, direction: int) -> Self:
        """Return the assumption about two treatments and two outcomes that has this `direction`."""
        return cls((0, 1)[::direction], (0, 1)) if direction else cls()


@dataclass(frozen=True)
class Leak:
    """Z also reaches Y, through a mediator of at most `bits`."""

    bits: float = 0.0

    def __bool__(self) -> bool:
        return bool(self.bits > 0)

    @property
    def touched(self) -> float:
        """The largest share of the population that the leak can touch."""
        return 1 - dominant_share(self.bits)


@dataclass(frozen=True)
class EntropyLimit:
    """What is assumed of the distribution of U.

    Attributes:
        bits: H(U) is at most this.
        states: U has at most this many states.
        weights: The marginal distribution of U, heaviest first, with no zeros.
        share: Some state of U weighs at least this.
    """

    bits: float = math.inf
    states: int | None = None
    weights: tuple[float, ...] | None = None
    share: float = 0.0

    def __bool__(self) -> bool:
        return bool(self.heaviest > 0)

    @property
    def most_states(self) -> float:
        return len(self.weights) if self.weights else self.states or math.inf

    @property
    def most_bits(self) -> float:
        """The largest H(U) that the parts together allow."""
        return min(self.bits, entropy(self.weights) if self.weights else math.log2(self.most_states))

    @property
    def heaviest(self) -> float:
        """The weight that U's heaviest state must reach."""
        if self.weights:
            return self.weights[0]
        return max(dominant_share(self.bits), 1 / self.most_states, self.share)

    def within(self, other: Self) -> bool:
        """Say whether this limit implies the other."""
        counted = self.most_states <= other.most_states and other.weights in (None, self.weights)
        return counted and self.most_bits <= other.bits and self.heaviest >= other.share


@dataclass(frozen=True)
class InfluenceLimit:
    """The most bits in I(U; Z | V), I(U; X | Z, V), I(U; Y | X, Z, V), and their sum."""

    instrument: float = math.inf
    treatment: float = math.inf
    outcome: float = math.inf
    total: float = math.inf

    def __bool__(self) -> bool:
        return min(self.instrument, self.treatment, self.outcome, self.total) < math.inf


@dataclass(frozen=True)
class ModelClass:
    """The models that the assumptions allow. By default, the classical instrument."""

    assignment: Assignment = field(default_factory=Exchangeable)
    no_defiers: NoDefiers = field(default_factory=NoDefiers)
    leak: Leak = field(default_factory=Leak)
    entropy: EntropyLimit = field(default_factory=EntropyLimit)
    influence: InfluenceLimit = field(default_factory=InfluenceLimit)
    response: MonotoneResponse = field(default_factory=MonotoneResponse)

    def rises(self, uptake: Masses, response: Masses) -> tuple[Masses, ...]:
        """Return what must not be negative in any state. Axes (…, z, x) and (…, x, y)."""
        return self.no_defiers.rises(uptake), self.response.rises(response)

    def any_confounder(self) -> Self:
        """Return the class with every limit on U lifted."""
        return replace(self, entropy=EntropyLimit(), influence=InfluenceLimit())

    @property
    def most_influence(self) -> InfluenceLimit:
        """The limit on influence, with the least total that the assumptions imply."""
        limit = self.influence
        instrument = 0.0 if self.assignment == Exchangeable() else limit.instrument
        return replace(
            limit,
            total=min(limit.total, instrument + limit.treatment + limit.outcome, self.entropy.most_bits),
        )

    def with_fewer_orders(self) -> list[Self]:
        """Return the classes that drop one assumption of monotonicity: of the treatment, or of the response."""
        lifted: dict[str, Any] = {"no_defiers": NoDefiers(), "response": MonotoneResponse()}
        return [replace(self, **{name: none}) for name, none in lifted.items() if getattr(self, name)]

    def relaxations(self) -> list[Self]:
        """Return the classes that drop one of: either limit on U, no defiers, and monotone response.

        A known marginal gives way to its entropy.
        """
        lifted: dict[str, Any] = {
            "entropy": EntropyLimit(self.entropy.most_bits) if self.entropy.weights else EntropyLimit(),
            "influence": InfluenceLimit(),
        }
        limits = [replace(self, **{name: none}) for name, none in lifted.items() if getattr(self, name)]
        return limits + self.with_fewer_orders()

    def within(self, other: Self) -> bool:
        """Say whether the assumptions show that every model of this class is in the other."""
        own = self.most_influence
        return (
            self.assignment == other.assignment
            and other.no_defiers in (NoDefiers(), self.no_defiers)
            and other.response in (MonotoneResponse(), self.response)
            and self.leak.bits <= other.leak.bits
            and self.entropy.within(other.entropy)
            and all(
                min(part, own.total) <= most
                for part, most in zip(astuple(own), astuple(other.influence), strict=True)
            )
        )
