"""How far a hidden twin U goes with the treatment X: C = E[X·U | Z, V].

U has the law of a covariate's own part u, and is independent of Z and V. With s² the multiple, take-up is

    E[X | Z, V, U] = link(a(Z)·(u + s·U) + b(Z)·others),

where the link is logistic for a binary treatment, and else the identity. U is summed out over a grid, and (a, b) are
chosen to match the treatment's observed moment with each regressor.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

from ivbits.complier.projection import orthonormal
from ivbits.core.arrays import Floats, Indices, ratio
from ivbits.inference.variance import Sample, indicators, renumbered, summed

# A covariate or a twin with this standard deviation in the log-odds all but decides the treatment.
_DECISIVE = 10.0
# It keeps the slopes finite in an arm where few are treated, and counts for about one person.
_RIDGE = 0.1
# The grid is the means of cells that are each split in two this often, or once more for several parts.
_SPLITS = 4
_MOST_STEPS, _LONGEST_STEP, _TOLERANCE = 40, 4.0, 1e-3


class NoTwin(Exception):
    """No twin of that multiple fits the take-up, or the data allow one that decides it."""


def grid(own: Floats, mass: Floats) -> tuple[Floats, Floats]:
    """Return a few points, with axes (node, part), and their chances. They have the mean and covariance of `own`."""
    cell, chance = np.zeros(len(own), np.intp), mass / mass.sum()
    left = own = own - chance @ own
    for splits in range(1, _MOST_STEPS):
        cell = renumbered(2 * cell + (left @ np.linalg.eigh((left.T * chance) @ left)[1][:, -1] > 1e-9))
        chances = summed(cell, chance)
        nodes = ratio(indicators(cell, chance).T @ own, chances[:, None])
        left = own - nodes[cell]
        if splits >= _SPLITS + (own.shape[1] > 1) and np.linalg.matrix_rank(nodes, 1e-6) == own.shape[1]:
            break
    values, vectors = np.linalg.eigh((own.T * chance) @ own)
    white = nodes @ vectors / np.sqrt(values)
    basis, loadings = orthonormal(white, chances)
    first, _, second = np.linalg.svd(loadings, full_matrices=False)
    return basis @ first @ second * np.sqrt(values) @ vectors.T, chances


@dataclass(frozen=True, eq=False)
class TakeUp:
    """The model of one arm's rows, or of all the rows of a graded instrument.

    Attributes:
        sample: Of those `rows`, with the weights of the fit.
        by: The functions of the instrument in which a and b are linear. Axes (row, function).
        design: Their products with u, and then with the other regressors. Axes (row, slope).
        nodes, chances: The law of U.
    """

    rows: Indices
    sample: Sample
    treatment: Floats
    by: Floats
    design: Floats
    nodes: Floats
    chances: Floats
    binary: bool

    @property
    def tied(self) -> int:
        """The number of slopes that the twin shares."""
        return len(self.by.T) * len(self.nodes.T)

    def shifts(self, slopes: Floats) -> Floats:
        """Return a(Z)·U. Axes (row, node)."""
        return self.by @ (slopes[: self.tied].reshape(self.by.shape[1], -1) @ self.nodes.T)

    def means(self, slopes: Floats, root: float) -> tuple[Floats, Floats]:
        """Return E[X | Z, V, U], and the link's derivative there. Axes (row, node)."""
        index = (self.design @ slopes)[:, None] + self.shifts(root * slopes)
        if not self.binary:
            return index, np.ones_like(index)
        mean = expit(index)
        return mean, mean * (1 - mean)

    def derivative(self, weights: Floats, steepness: Floats, at_nodes: Floats, root: float) -> Floats:
        """Differentiate the total of weights·mean·at_nodes over rows and nodes. Axes (weight, slope)."""
        found = (weights.T * (steepness @ at_nodes)) @ self.design
        found[:, : self.tied] += root * weights.T @ products(self.by, steepness @ (self.nodes.T * at_nodes).T)
        return found

    def solve(self, slopes: Floats, root: float, first: int = 0) -> tuple[Floats, Floats, Floats]:
        """Move the slopes from the `first` on until the moments match. Return their `means`, and the Jacobian."""
        weighted, longest, last = self.design * self.sample.mass[:, None], _LONGEST_STEP, 0 * slopes[first:]
        for done in range(_MOST_STEPS):
            mean, steepness = self.means(slopes, root)
            jacobian = self.derivative(weighted, steepness, self.chances, root) + _RIDGE * np.eye(len(slopes))
            gap = (self.treatment - mean @ self.chances) @ weighted - _RIDGE * slopes
            step = np.linalg.solve(jacobian[first:, first:], gap[first:])
            length = np.linalg.norm(step) / abs(self.treatment).max()
            if done and length < _TOLERANCE:
                return mean, steepness, jacobian
            # Newton's steps can swing across the root for ever, so each swing shortens them.
            longest /= 2 if gap[first:] @ last < 0 else 1
            last = step / max(1, length / longest)
            slopes[first:] += last
        raise NoTwin

    def fit(self, root: float, critical: float) -> tuple[Floats, Floats, Floats]:
        """Return the `means` with a twin, and each row's influence on the slopes, with axes (row, slope).

        Raises:
            NoTwin: Unless take-up is clearly less steep in u than a decisive twin would leave it, and the twin that
                fits is not one. Else none fits, or two may: a strong binary twin flattens what is seen of u.
        """
        slopes, rest = self.starts.copy()
        mean, steepness, jacobian = self.solve(slopes, root)
        scores = self.design * (self.treatment - mean @ self.chances)[:, None]
        spread = max(root, 1) * np.sqrt(self.sample.mean(self.shifts(slopes) ** 2 @ self.chances))
        if self.binary and spread > 0:
            tied = slopes * (np.arange(len(slopes)) < self.tied)
            rest[: self.tied] = slopes[: self.tied] * _DECISIVE / spread
            decisive = self.solve(rest, root, self.tied)[0]
            gap = self.sample.mass * (self.design @ tied) @ ((decisive - mean) @ self.chances)
            if spread > _DECISIVE or gap < np.sqrt(critical * abs(self.sample.variances(scores @ tied))):
                raise NoTwin
        self.starts[:] = slopes, rest
        return mean, steepness, scores @ np.linalg.inv(jacobian).T.astype(float)

    @cached_property
    def starts(self) -> Floats:
        """The slopes of the last twin that fitted, and of the last decisive one."""
        return np.zeros((2, self.design.shape[1]))


def products(first: Floats, second: Floats) -> Floats:
    """Multiply each column of one by each of the other."""
    return (first[:, :, None] * second[:, None]).reshape(len(first), -1)


@dataclass(frozen=True, eq=False)
class Twin:
    """A benchmark's own part, with the models of take-up in which its twin acts.

    Attributes:
        own: The values whose law the twin has. Axes (row, part).
        loadings: The slopes in them of each term of the effect. Axes (part, term).
        mass: Of all the rows.
    """

    own: Floats
    loadings: Floats
    models: list[TakeUp]
    mass: Floats

    def selection(self, root: float, critical: float) -> tuple[Floats, Callable[[Floats], Floats]]:
        """Return C, and a function for each row's influence on C's total with an instrument. Axes (row, part)."""
        found, mass, own = np.zeros_like(self.own), self.mass, self.own
        fits = [(model, *model.fit(root, critical)) for model in self.models if root]
        for model, mean, *_ in fits:
            found[model.rows] = mean * model.chances @ model.nodes

        def error(instrument: Floats) -> Floats:
            # C is about proportional to the twin's variance, which is estimated.
            total = mass * instrument @ found
            errors: Floats = (
                own * (own @ np.linalg.solve((own.T * mass) @ own, total))[:, None] - total / mass.sum()
            )
            for model, _, steepness, influence in fits:
                weights = (mass * instrument)[None, model.rows].T
                slopes = np.vstack(
                    [model.derivative(weights, steepness, one, root) for one in model.nodes.T * model.chances]
                )
                errors[model.rows] += influence @ slopes.T * (model.sample.mass / mass[model.rows])[:, None]
            return errors

        return found, error
