"""Algorithm 1 of Jiang and Kocaoglu (2024), IV LatentSearch, for many pairs (β₀, β₁) at once.

Each run seeks a stationary point of I(Z;Y|X,W) + β₀ H(W) + β₁ I(Z;W) over q(w|z,x,y), by repeating

    q(w|z,x,y) ∝ q(w|z,x) q(w|x,y) q(w)^(β₀+β₁) / (q(w|x) q(w|z)^β₁),

the update of the paper's Appendix F. Nothing here is proven: a run's H(W) is an estimate from above.
"""

from concurrent.futures import CancelledError
from dataclasses import dataclass
from functools import partial
from threading import Event

import numpy as np

from ivbits.core.arrays import Floats, normalised
from ivbits.core.parallel import cores, in_parallel
from ivbits.core.public import public

# Sizes count the entries of q(w|z,x,y), over all the runs held at once.
LARGEST_RUN = 2**21
_RUNS_PER_BLOCK = 144  # Each block has its own seed.
_BATCH = 2**17  # Enough to spread NumPy's overhead, and few enough to stay in the cache.
_HELD_BY_ALL_THREADS = 2**23
# Dying states shrink without end. Factors below this become zero, so that they do not linger as slow denormal
# numbers. It cannot be much larger: β₁ takes roots, which revives states from 1e-100 in a few iterations.
_TINY = 1e-300


def beta_grid(grid: int, *, exchangeable: bool = True) -> Floats:
    """Return the paper's grid of β₀ in [0, 1] by β₁ in [0, ½]. Axes (2, run).

    Plain CCE has β₁ = 0, so it spreads as many runs over β₀ alone.
    """
    if not exchangeable:
        return np.stack([np.linspace(0, 1, grid**2), np.zeros(grid**2)])
    axes = np.linspace(0, 1, grid), np.linspace(0, 0.5, grid)
    return np.reshape(np.meshgrid(*axes, indexing="ij"), (2, -1))


def iterate(
    joint: Floats, start: Floats, betas: Floats, iterations: int, stop: Event | None = None
) -> Floats:
    """Return q(w|z,x,y) after one or more iterations from `start`, both with axes (z, x, y, w, run).

    Raises CancelledError soon after `stop` is set.
    """
    given_zx, given_xy = normalised(joint, 2) * (joint > 0), normalised(joint, 0) * (joint > 0)
    arms, uptake, response = (
        joint.sum(axis=(1, 2)),
        normalised(joint.sum(axis=2), 1),
        normalised(joint.sum(axis=0), 1),
    )
    by_zx, by_xy = (
        np.einsum("zxy,zxywr->zxwr", given_zx, start),
        np.einsum("zxy,zxywr->xywr", given_xy, start),
    )
    for _ in range(iterations):
        if stop is not None and stop.is_set():
            raise CancelledError
        # q(w|z,x,y) ∝ left[z, x, w]·right[x, y, w], and is never stored.
        by_z = np.einsum("zx,zxwr->zwr", uptake, by_zx) + _TINY
        tilt = betas.sum(axis=0) * np.log2(np.einsum("z,zwr->wr", arms, by_z)) - betas[1] * np.log2(by_z)
        left = by_zx * np.exp2(np.maximum(tilt, -1000.0))[:, None]
        right = by_xy * (1 / (np.einsum("xy,xywr->xwr", response, by_xy) + _TINY))[:, None]
        left *= left > _TINY
        right *= right > _TINY
        scale = 1 / (np.einsum("zxwr,xywr->zxyr", left, right) + _TINY)
        by_zx = left * np.einsum("zxyr,xywr->zxwr", given_zx[..., None] * scale, right)
        by_xy = right * np.einsum("zxyr,zxwr->xywr", given_xy[..., None] * scale, left)
    posterior = left[:, :, None] * right + _TINY
    posterior /= posterior.sum(axis=3, keepdims=True)
    return np.asarray(posterior)


def measure(joint: Floats, posterior: Floats) -> Floats:
    """Return H(W), I(Z;W) and I(Z;Y|X,W) in bits, with axes (3, run), from q with axes (z, x, y, w, run)."""

    def entropies(mass: Floats) -> Floats:
        flat = mass.reshape(-1, mass.shape[-1])
        return -np.asarray(np.einsum("cr,cr->r", flat, np.log2(np.maximum(flat, 1e-300))))

    zxyw = joint[..., None, None] * posterior
    zxw, xyw = zxyw.sum(axis=2), zxyw.sum(axis=0)
    zw = zxw.sum(axis=1)
    hidden = entropies(zw.sum(axis=0))
    dependence = hidden + entropies(zw.sum(axis=1)) - entropies(zw)
    residual = entropies(zxw) + entropies(xyw) - entropies(zxyw) - entropies(xyw.sum(axis=1))
    return np.maximum([hidden, dependence, residual], 0)


@public
@dataclass(frozen=True, eq=False)
class Sweep:
    """One run for each column of `betas`, each from its own random start.

    Runs are grouped in blocks whose size and seeds depend on the problem alone. So the output does not depend
    on the number of threads, and any run can be replayed without keeping every run's q.
    """

    joint: Floats
    states: int
    betas: Floats
    iterations: int
    seed: int

    def measures(self, threads: int | None = None) -> Floats:
        """Do every run and return H(W), I(Z;W) and I(Z;Y|X,W). Axes (3, run)."""
        stop = Event()

        def measured(first: int) -> Floats:
            return measure(self.joint, self._posteriors(first, stop))

        tasks = [partial(measured, first) for first in range(0, self.betas.shape[1], self._batch_runs)]
        fit_in_memory = max(1, _HELD_BY_ALL_THREADS // (2 * self._batch_runs * self.joint.size * self.states))
        workers = min(threads or cores(), fit_in_memory)
        try:
            return np.concatenate(list(in_parallel(tasks, workers, threads=True)), axis=1)
        finally:
            stop.set()

    def posterior(self, run: int) -> Floats:
        """Replay one run and return its q(w|z,x,y). Axes (z, x, y, w)."""
        position = run % self._batch_runs
        return self._posteriors(run - position)[..., position].copy()

    @property
    def _block_runs(self) -> int:
        fitting = max(1, LARGEST_RUN // (self.joint.size * self.states))
        return min(_RUNS_PER_BLOCK, fitting // 16 * 16 or fitting)

    @property
    def _batch_runs(self) -> int:
        return self._block_runs * max(1, _BATCH // (self._block_runs * self.joint.size * self.states))

    def _posteriors(self, first: int, stop: Event | None = None) -> Floats:
        """Do the batch of runs that begins with `first`."""
        end, size = min(first + self._batch_runs, self.betas.shape[1]), self._block_runs
        # Normalised exponentials are uniform on the simplex.
        draws = [
            np.random.default_rng([self.seed, run // size]).standard_exponential(
                (*self.joint.shape, self.states, min(size, end - run))
            )
            for run in range(first, end, size)
        ]
        start = normalised(np.concatenate(draws, axis=4), 3)
        return iterate(self.joint, start, self.betas[:, first:end], self.iterations, stop)
