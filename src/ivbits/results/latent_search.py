"""The runs of the paper's Algorithm 1."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from ivbits.core.arrays import Floats, Mask
from ivbits.core.numbers import bits
from ivbits.core.public import public
from ivbits.core.record import Fields, picked
from ivbits.core.table import Table
from ivbits.results.result import Result, Rows


class Runs(Protocol):
    """The settings of a sweep, from which any run can be replayed."""

    @property
    def states(self) -> int: ...
    @property
    def iterations(self) -> int: ...
    @property
    def betas(self) -> Floats: ...
    def posterior(self, run: int) -> Floats: ...


@public
@dataclass(frozen=True, eq=False, repr=False)
class LatentSearch(Result):
    """Every run of a sweep, and the estimate that they give at one threshold. Arrays have one entry a run.

    Attributes:
        entropy: H(W), in bits.
        dependence: I(Z;W), which a valid instrument makes zero.
        residual: I(Z;Y|X,W), the association that W leaves unexplained.
        threshold: A run passes if its residual, and its dependence if `exchangeable`, are at most this.
    """

    table: Table
    exchangeable: bool
    threshold: float
    entropy: Floats
    dependence: Floats
    residual: Floats
    _sweep: Runs

    _shown = ("estimate", "states", "iterations", "best", "posterior", "runs")
    _hidden = ("entropy", "dependence", "residual")

    @property
    def states(self) -> int:
        """The number of states of W."""
        return self._sweep.states

    @property
    def iterations(self) -> int:
        """The number of iterations in each run."""
        return self._sweep.iterations

    @property
    def beta0(self) -> Floats:
        """Each run's penalty on H(W)."""
        return np.asarray(self._sweep.betas[0])

    @property
    def beta1(self) -> Floats:
        """Each run's penalty on I(Z;W)."""
        return np.asarray(self._sweep.betas[1])

    @property
    def passed(self) -> Mask:
        """Whether each run meets the threshold."""
        violation = np.maximum(self.residual, self.dependence) if self.exchangeable else self.residual
        return violation <= self.threshold

    @property
    def best(self) -> int | None:
        """The position of the passing run with the least entropy, or None if no run passes."""
        passing = np.flatnonzero(self.passed)
        return int(passing[self.entropy[passing].argmin()]) if passing.size else None

    @property
    def estimate(self) -> float:
        """The least H(W) among the passing runs, or inf if there are none."""
        return math.inf if self.best is None else float(self.entropy[self.best])

    @cached_property
    def posterior(self) -> Floats | None:
        """The best run's q(w|z,x,y), with axes (z, x, y, w), or None if no run passes.

        It meets the independence constraints only to the threshold, so it is not a witness.
        """
        return None if self.best is None else self._sweep.posterior(self.best)

    @property
    def runs(self) -> Fields:
        """Each measure, as a list with one entry a run."""
        return {
            name: values.tolist()
            for name, values in picked(self, "beta0 beta1 entropy dependence residual passed").items()
        }

    def with_threshold(self, threshold: float) -> Self:
        """Judge the same runs at another threshold."""
        return replace(self, threshold=bits("threshold", threshold))

    def _rows(self) -> Rows:
        runs = self.runs
        return [dict(zip(runs, run, strict=True)) for run in zip(*runs.values(), strict=True)]
