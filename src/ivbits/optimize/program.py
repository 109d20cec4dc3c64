"""The one kind of program that the engine solves, and a builder for it."""

import math
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import ArrayLike

from ivbits.core.arrays import Floats, Indices
from ivbits.optimize.affine import ONE, Affine, stack
from ivbits.optimize.certificate import Constraints


class RowType(IntEnum):
    """What the solvers do with a linear row."""

    PLAIN = 0
    SHARED = 1  # It ties together parts that are otherwise separate, such as strata.
    IMPLIED = 2  # It follows from other rows, and serves only to tighten boxes.
    CUT = 3  # It follows from the products, and serves only to tighten their relaxation.
    CONE = (
        4  # Three such rows, less their lower limits, lie in the exponential cone. Only Clarabel reads them.
    )


@dataclass(frozen=True, eq=False)
class Program(Constraints):
    """The points x in a finite box that satisfy

        row_lower ≤ A x ≤ row_upper,
        x[product] = x[left] · x[right]          for each column of `products`,
        x[value] ≥ least_entropy(x[mass], x[cap])       for each column of `entropies`,

    where least_entropy(r, c) is the least Σ -p log2 p over weights of total r, none above c. Factors, masses and caps
    are not negative, and are not themselves products or entropies. Fixing the right factors, the masses and
    the caps leaves a linear program. A is stored as (row, column, value), sorted by row.
    """

    row_type: Indices
    products: Indices
    entropies: Indices

    @property
    def size(self) -> int:
        return len(self.lower)

    @property
    def box(self) -> Floats:
        """The whole box, as a batch of one vector (-lower, upper)."""
        return np.concatenate([-self.lower, self.upper])[None]

    @property
    def rounding(self) -> float:
        """The relative error, with the entries that relaxing the products adds."""
        return 1e-12 + 4e-16 * (len(self.value) + 4 * self.products.size)


class Builder:
    """Collects variables and constraints, as arrays of expressions, into a `Program`."""

    def __init__(self) -> None:
        self.size = 1
        self._boxes = [np.ones((2, 1))]
        self._rows: list[tuple[Affine, float, float, RowType]] = []
        self._products = [np.zeros((3, 0), np.intp)]
        self._entropies = [np.zeros((3, 0), np.intp)]
        self._derived = {ONE}
        self._definitions: list[tuple[Affine, tuple[Affine, ...]]] = []

    def variables(self, shape: tuple[int, ...], lower: ArrayLike = 0.0, upper: ArrayLike = 1.0) -> Affine:
        """Add an array of variables."""
        count = math.prod(shape)
        box = np.empty((2, *shape))
        box[0], box[1] = lower, upper
        self._boxes.append(box.reshape(2, count))
        index = np.arange(self.size, self.size + count).reshape(*shape, 1)
        self.size += count
        return Affine(index, np.ones(index.shape))

    def zero(self, expression: Affine, row_type: RowType = RowType.PLAIN) -> None:
        """Require every entry to be zero."""
        self._rows.append((expression, 0.0, 0.0, row_type))

    def nonnegative(self, expression: Affine, row_type: RowType = RowType.PLAIN) -> None:
        """Require every entry to be zero or more."""
        self._rows.append((expression, 0.0, math.inf, row_type))

    def relative_entropy(self, p: Affine, q: Affine, *, at_most: Affine) -> None:
        """Require p·log(p / q), in nats, to be at most a limit in every entry. The three have one shape."""
        self.nonnegative(stack([-at_most, p, q]), RowType.CONE)

    def name(self, expression: Affine) -> Affine:
        """Return plain variables equal to an expression whose entries lie in [0, 1]."""
        single = expression.index.shape[-1] == 1 and (expression.weight == 1).all()
        if single and self._derived.isdisjoint(expression.index.ravel().tolist()):
            return expression
        named = self.variables(expression.shape)
        self.zero(named - expression)
        self._definitions.append((named, (expression,)))
        return named

    def product(self, left: Affine, right: Affine) -> Affine:
        """Multiply entries that lie in [0, 1]. The search branches on the right factor."""
        if left.is_constant or right.is_constant:
            fixed, free = (left, right) if left.is_constant else (right, left)
            return free * np.asarray(fixed.weight.sum(axis=-1))
        factors = self.name(left), self.name(right)
        product = self._derive(self._products, *factors, 1.0)
        self._definitions.append((product, factors))
        return product

    def entropy(self, mass: Affine, cap: Affine | None = None, *, most: float) -> Affine:
        """Return variables, at most `most`, that are at least the entropy of `mass` in states up to `cap`."""
        cap = Affine(np.array([ONE]), np.ones(1)) if cap is None else self.name(cap)
        return self._derive(self._entropies, self.name(mass), cap, most)

    def _derive(self, family: list[Indices], first: Affine, second: Affine, most: float) -> Affine:
        derived = self.variables(np.broadcast_shapes(first.shape, second.shape), 0.0, most)
        triples = np.empty((3, *derived.index.shape), np.intp)
        triples[0], triples[1], triples[2] = derived.index, first.index, second.index
        family.append(triples.reshape(3, -1))
        self._derived.update(derived.index.ravel().tolist())
        return derived

    def complete(self, point: Floats) -> None:
        """Fill in the variables that name an expression or a product, given all the others."""
        for defined, factors in self._definitions:
            point[defined.index[..., 0]] = math.prod(factor.at(point) for factor in factors)

    def build(self) -> Program:
        """Return the program so far. More may be added afterwards, for another program."""
        expressions, lowers, uppers, row_types = zip(*self._rows, strict=True)
        counts = [math.prod(expression.shape) for expression in expressions]
        terms = np.repeat([expression.index.shape[-1] for expression in expressions], counts)
        row = np.repeat(np.arange(len(terms)), terms)
        column = np.concatenate([expression.index.ravel() for expression in expressions])
        value = np.concatenate([expression.weight.ravel() for expression in expressions])
        fixed = column == ONE
        offset = np.bincount(row[fixed], value[fixed], len(terms))
        keys, entry = np.unique(row[~fixed] * self.size + column[~fixed], return_inverse=True)
        value = np.bincount(entry, value[~fixed], len(keys)).astype(float)
        keys, value = keys[value != 0], value[value != 0]
        lower, upper = np.concatenate(self._boxes, axis=1)
        return Program(
            lower=lower,
            upper=upper,
            row=keys // self.size,
            column=keys % self.size,
            value=value,
            row_lower=np.repeat(lowers, counts) - offset,
            row_upper=np.repeat(uppers, counts) - offset,
            row_type=np.repeat(row_types, counts),
            products=np.concatenate(self._products, axis=1),
            entropies=np.concatenate(self._entropies, axis=1),
        )


def least_entropy(mass: Floats, cap: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the entropy of `mass` in states up to `cap`, the number of full states, and the mass left over."""
    cap = np.maximum(cap, 1e-300)
    mass = np.maximum(mass, 0.0)
    rest = np.fmod(mass, cap)
    value = -(mass - rest) * np.log2(cap) - rest * np.log2(np.maximum(rest, 1e-300))
    return value, np.round((mass - rest) / cap), rest
