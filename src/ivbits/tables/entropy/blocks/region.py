"""Probabilities that range over a likelihood-ratio region, as linear constraints.

A cell with n rows and expectation μ adds d(μ) = 2·(n·log(n/μ) - n + μ) to the deviance. d is convex, so the
broken line made of its tangents lies under it, and the region that this line defines contains the true one.
"""

import numpy as np

from ivbits.core.arrays import Floats
from ivbits.optimize.affine import Affine
from ivbits.optimize.program import Builder

_MANY_CELLS = 1000
_DEEPEST = -14.0  # No tangent is taken below this log(μ/n), where the slopes would be of no numerical use.


def uncertain(
    builder: Builder, counts: Floats, exposure: Floats, radius: float, upper: Floats | float = 1.0
) -> tuple[Affine, Affine, Floats]:
    """Add probabilities c with μ = exposure · c.

    Return them, a lower estimate of each one's deviance as a fraction of `radius`, and their box.
    """
    exposure = np.broadcast_to(exposure, counts.shape)
    seen = counts > 0
    n = np.where(seen, counts, 1.0)[..., None, None]
    scale = np.divide(1.0, exposure, out=np.zeros(counts.shape), where=exposure > 0)
    # Tangents are spaced in the root of the deviance: evenly near zero, and in proportion further out.
    spacing = 0.13 if counts.size <= 32 else 0.25 if counts.size <= 200 else 0.4
    furthest = np.arcsinh(np.sqrt(radius))
    roots = np.sinh(np.linspace(0, furthest, int(furthest / spacing) + 2)[1:])
    if counts.size > _MANY_CELLS:
        # So many cells share the radius that hardly any goes far.
        roots = np.append(roots[:-1][roots[:-1] < 4 * max(np.sqrt(radius / counts.size), 1.0)], roots[-1])
    logs = _log_ratios(roots**2 / (2 * n))  # (..., side, tangent)

    touch = np.concatenate([np.zeros((*logs.shape[:-1], 1)), np.maximum(logs, _DEEPEST)], axis=-1)
    step = np.diff(touch, axis=-1)
    crossing = np.divide(step, -np.expm1(-step), out=np.ones(step.shape), where=step != 0)
    ratios = np.concatenate([np.exp(touch[..., :-1]) * crossing, np.exp(logs[..., -1:])], axis=-1)
    widths = n * np.diff(ratios, axis=-1, prepend=1.0)
    prices = np.maximum(-2 * np.expm1(-touch) * widths, 0.0) / radius

    low = np.where(seen, np.maximum(counts + widths[..., 0, :].sum(axis=-1), 0) * scale, 0.0)
    high = np.where(seen, counts + widths[..., 1, :].sum(axis=-1), radius / 2) * scale
    box = np.stack([low * (1 - 1e-12), np.minimum(np.where(exposure > 0, high * (1 + 1e-12), 1.0), upper)])
    cells = builder.variables(counts.shape, box[0], box[1])
    pieces = builder.variables(widths.shape, 0.0, seen[..., None, None])
    builder.zero((cells - counts * scale - (pieces * (widths * scale[..., None, None])).sum(-2, -1))[seen])
    deviance = (pieces * prices).sum(-2, -1) + cells * np.where(seen, 0.0, 2 * exposure / radius)
    return cells, deviance, box


def _log_ratios(excess: Floats) -> Floats:
    """Solve e^s - 1 - s = excess for its negative and its positive root, along axis -2.

    Newton's method on a convex function stays on the side it starts from, here the outside.
    """
    root = np.sqrt(2 * excess)
    logs = np.concatenate([-excess - root, np.log1p(2 * excess + root)], axis=-2)
    for _ in range(6):
        slope = np.expm1(logs)
        logs = logs - (slope - logs - excess) / slope
    return np.asarray(logs * (1 + 1e-7))
