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

from ivbits.core.arrays import Floats
from ivbits.core.parallel import cores, in_parallel
from ivbits.core.public import public

# Sizes count the entries of q(w|z,x,y), over all the runs held at once.
LARGEST_RUN = 2**21
# An odd multiple of the vector width, so that rows do not compete for the same cache sets.
_RUNS_PER_BLOCK = 144
_HELD_BY_ALL_THREADS = 2**23
_UPDATES_BETWEEN_CHECKS = 2**26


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
    from ivbits.tables.paper.latent_kernel import TINY, advance

    joint, betas = np.array(joint, float, order="C"), np.array(betas, float, order="C")
    by_zx = np.einsum("zxy,zxywr->zxwr", _conditional(joint, axis=2), start, order="C")
    by_xy = np.einsum("zxy,zxywr->xywr", _conditional(joint, axis=0), start, order="C")
    left, right = np.empty_like(by_zx), np.empty_like(by_xy)
    stride = max(1, _UPDATES_BETWEEN_CHECKS // start.size)
    for done in range(0, iterations, stride):
        if stop is not None and stop.is_set():
            raise CancelledError
        advance(joint, betas, by_zx, by_xy, left, right, min(stride, iterations - done))
    posterior = left[:, :, None] * right + TINY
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
        blocks = range(-(-self.betas.shape[1] // self._block_runs))
        fit_in_memory = max(1, _HELD_BY_ALL_THREADS // (2 * self._block_runs * self._run_size))
        stop = Event()

        def measured(block: int) -> Floats:
            return measure(self.joint, self._posteriors(block, stop))

        # Threads of our own, ended before we return, are safe to fork; Numba's threading layers are not.
        tasks, workers = (
            [partial(measured, block) for block in blocks],
            min(threads or cores(), fit_in_memory),
        )
        try:
            return np.concatenate(list(in_parallel(tasks, workers, threads=True)), axis=1)
        finally:
            stop.set()

    def posterior(self, run: int) -> Floats:
        """Replay one run and return its q(w|z,x,y). Axes (z, x, y, w)."""
        block, position = divmod(run, self._block_runs)
        return self._posteriors(block)[..., position].copy()

    @property
    def _run_size(self) -> int:
        return self.joint.size * self.states

    @property
    def _block_runs(self) -> int:
        fitting = max(1, LARGEST_RUN // self._run_size)
        return min(_RUNS_PER_BLOCK, fitting // 16 * 16 or fitting)

    def _posteriors(self, block: int, stop: Event | None = None) -> Floats:
        betas = self.betas[:, block * self._block_runs : (block + 1) * self._block_runs]
        random = np.random.default_rng([self.seed, block])
        # Normalised exponentials are uniform on the simplex.
        start = random.standard_exponential((*self.joint.shape, self.states, betas.shape[1]))
        start /= start.sum(axis=3, keepdims=True)
        return iterate(self.joint, start, betas, self.iterations, stop)


def _conditional(joint: Floats, axis: int) -> Floats:
    mass = joint.sum(axis=axis, keepdims=True)
    return np.asarray(joint / np.where(mass > 0, mass, 1))
