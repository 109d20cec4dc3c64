"""The families of random models: one for each way an instrument can be valid or fail."""

from dataclasses import replace
from itertools import compress
from typing import TypedDict, Unpack

import numpy as np

from ivbits.core.arrays import Pair
from ivbits.core.seeds import Seed, whole_number
from ivbits.errors import InputError
from ivbits.simulate.factors import Factors
from ivbits.simulate.model import Model


class Options(TypedDict, total=False):
    """The options that every family takes. `valid` describes them."""

    levels: int | tuple[int, int, int]
    states: int | None
    confounding: Pair
    near_deterministic: bool
    empty_cells: bool
    no_defiers: bool
    strata: int


def valid(*, rng: Seed, **options: Unpack[Options]) -> Model:
    """Draw a model in which Z is a valid instrument.

    P(z) and each P(x|u,z) are Dir(1), P(u) is Dir(0.1), and each P(y|u,x) is Dirichlet with parameters
    proportional to (1, 1/2, 1/3, …), summing to one and rolled from row to row.

    Args:
        rng: A seed or a generator.
        levels: The number of levels of every variable, or of (z, x, y). Default 2.
        states: The number of states of U. By default the largest number of levels.
        confounding: A range (low, high) of bits. P(u) is drawn again until H(U) lies in it.
        near_deterministic: Make X and Y nearly functions of their parents, so that many cells are tiny.
        empty_cells: Bar the last treatment in the first arm, and one outcome under about half the treatments.
        no_defiers: Make the treatment rise stochastically with z in every state of U.
        strata: The number of strata of a covariate. Every factor, P(u) included, is drawn anew in each.
    """
    factors = Factors(rng, **options)
    return replace(
        factors.model(*factors.causes(exchangeable=True), factors.copying_mediator(1)), valid=("z",)
    )


def confounded(*, rng: Seed, **options: Unpack[Options]) -> Model:
    """Draw a model in which Z depends on U but has no direct effect on Y. Takes the options of `valid`."""
    factors = Factors(rng, **options)
    return factors.model(*factors.causes(exchangeable=False), factors.copying_mediator(1))


def invalid(*, exchangeable: bool = True, rng: Seed, **options: Unpack[Options]) -> Model:
    """Draw a model in which Z acts on Y directly, so that its leakage is H(Z).

    With `exchangeable=False`, Z depends on U as well. Takes the options of `valid`.
    """
    factors = Factors(rng, **options)
    return factors.model(*factors.causes(exchangeable=exchangeable), factors.copying_mediator(factors.arms))


def weakly_invalid(
    *,
    leakage: Pair = (0.01, 0.5),
    mediator_states: int = 2,
    mediator_depends_on_confounder: bool = False,
    exchangeable: bool = True,
    rng: Seed,
    **options: Unpack[Options],
) -> Model:
    """Draw a model in which Z reaches Y through a mediator M of low entropy. Takes the options of `valid`.

    Args:
        leakage: A range (low, high) of bits. The mediator is drawn again until H(M) lies in it.
        mediator_states: The number of states of M.
        mediator_depends_on_confounder: Let U cause M too, so that the leak does not touch a random few.
        exchangeable: If False, Z also depends on U: both faults at once.
    """
    factors = Factors(rng, **options)
    causes, states = (
        factors.causes(exchangeable=exchangeable),
        whole_number("mediator_states", mediator_states, 2),
    )
    mediator = factors.weak_mediator(causes, states, leakage, depends_on_u=mediator_depends_on_confounder)
    return factors.model(*causes, mediator)


def candidates(*, count: int = 2, valid: int = 1, rng: Seed, **options: Unpack[Options]) -> Model:
    """Draw `count` independent candidates z1, z2, …, of which `valid` have no direct effect on Y.

    All of them move X. Which are valid is drawn too, so that order gives nothing away, and `Model.valid`
    names them. `Model.rows` and `Model.distribution` have a column for each, while `Model.table` merges them
    into one instrument. Takes the options of `valid`, with the levels of z counting for each candidate.
    """
    count, valid = whole_number("count", count), whole_number("valid", valid, 0)
    if valid > count:
        raise InputError(f"valid is {valid}, but there are only {count} candidates.")
    factors = Factors(rng, count, **options)
    levels, population = factors.instrument_levels, factors.population()
    if levels < 2:
        raise InputError("Each candidate needs at least two levels.")
    values = np.indices((levels,) * count).reshape(count, -1)  # (candidate, combination)
    instrument = np.prod([factors.instrument(exchangeable=True)[..., value] for value in values], axis=0)
    is_valid = factors.random.permutation(count) < valid
    # The mediator is the combination of the invalid candidates.
    leaked = levels ** np.arange(count - valid) @ values[~is_valid]
    mediator = factors.copying_mediator(levels ** (count - valid))[:, :, leaked]
    names = tuple(f"z{number + 1}" for number in range(count))
    return replace(
        factors.model(*population, instrument, mediator),
        candidates=names,
        valid=tuple(compress(names, is_valid)),
    )
