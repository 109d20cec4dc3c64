"""The compiled inner loop of Algorithm 1. The last axis of every array is the run, so that it vectorises."""

import math
from typing import cast

import numba
import numpy as np

from ivbits.core.arrays import Floats
from ivbits.optimize.compiled import Function, compiled

# Dying states shrink without end. Factors below this become zero, so that they do not linger as slow denormal
# numbers. It cannot be much larger: β₁ takes roots, which revives states from 1e-100 in a few iterations.
TINY = 1e-300

_LOG_2 = math.log(2)
_ONE_BITS = 1023 << 52
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
# Adding this rounds a small number to a whole one, which then sits in the low bits.
_ROUNDER = 1.5 * 2**52
_ROUNDER_BITS = int(np.float64(_ROUNDER).view(np.int64))
_ARTANH_SERIES = tuple(2 / _LOG_2 / (2 * k + 1) for k in reversed(range(10)))
_EXP_SERIES = tuple(_LOG_2**k / math.factorial(k) for k in reversed(range(14)))


def _inlined(function: Function) -> Function:
    return cast(Function, numba.njit(inline="always")(function))


@_inlined
def _bits_of(value: float) -> int:
    return np.float64(value).view(np.int64)  # type: ignore[return-value]


@_inlined
def _float_of(bits: int) -> float:
    return np.int64(bits).view(np.float64)


# The C library's logarithm and exponential take one number at a time, so they would stop the vectoriser.
@_inlined
def _log2(value: float) -> float:
    """Return log2 of a positive normal number, from log m = 2 artanh((m - 1) / (m + 1)) with m near 1."""
    bits = _bits_of(value)
    exponent = (bits + (_ONE_BITS - _ROOT_HALF_BITS) >> 52) - 1023
    mantissa = _float_of(bits - (exponent << 52))
    whole = _float_of(exponent + _ROUNDER_BITS) - _ROUNDER
    ratio = (mantissa - 1) / (mantissa + 1)
    series = 0.0
    for k in range(len(_ARTANH_SERIES)):
        series = series * (ratio * ratio) + _ARTANH_SERIES[k]
    return whole + ratio * series


@_inlined
def _exp2(power: float) -> float:
    """Return 2 to a power between -1000 and 1000."""
    shifted = power + _ROUNDER
    fraction = power - (shifted - _ROUNDER)
    series = 0.0
    for k in range(len(_EXP_SERIES)):
        series = series * fraction + _EXP_SERIES[k]
    return series * _float_of((_bits_of(shifted) << 52) + _ONE_BITS)


@_inlined
def _flushed(value: float) -> float:
    return value if value > TINY else 0.0


@compiled
def advance(
    joint: Floats, betas: Floats, by_zx: Floats, by_xy: Floats, left: Floats, right: Floats, iterations: int
) -> None:
    """Run iterations of q(w|z,x,y) ∝ left[z, x, w] right[x, y, w] in place, where

        left = q(w|z,x) q(w)^(β₀+β₁) / q(w|z)^β₁   and   right = q(w|x,y) / q(w|x).

    The state is `by_zx` = q(w|z,x) and `by_xy` = q(w|x,y); q(w|z,x,y) itself is never stored. `betas` has
    axes (2, run). On return `left` and `right` are the factors of the last iteration.
    """
    arms, treatments, outcomes = joint.shape
    states, runs = by_zx.shape[2:]
    p_zx, p_xy = np.zeros((arms, treatments)), np.zeros((treatments, outcomes))
    p_z, p_x = np.zeros(arms), np.zeros(treatments)
    for z in range(arms):
        for x in range(treatments):
            for y in range(outcomes):
                p_zx[z, x] += joint[z, x, y]
                p_xy[x, y] += joint[z, x, y]
                p_z[z] += joint[z, x, y]
                p_x[x] += joint[z, x, y]
    by_z, overall, work = np.empty((arms, runs)), np.empty(runs), np.empty(runs)

    for _ in range(iterations):
        for w in range(states):
            for r in range(runs):
                overall[r] = TINY
            for z in range(arms):
                for r in range(runs):
                    by_z[z, r] = TINY
                for x in range(treatments):
                    if p_zx[z, x] > 0:
                        share = p_zx[z, x] / p_z[z]
                        for r in range(runs):
                            by_z[z, r] += share * by_zx[z, x, w, r]
                share = p_z[z]
                for r in range(runs):
                    overall[r] += share * by_z[z, r]
            for r in range(runs):
                overall[r] = (betas[0, r] + betas[1, r]) * _log2(overall[r])
            for z in range(arms):
                for r in range(runs):
                    work[r] = overall[r] - betas[1, r] * _log2(by_z[z, r])
                for r in range(runs):
                    work[r] = _exp2(max(work[r], -1000.0))
                for x in range(treatments):
                    for r in range(runs):
                        left[z, x, w, r] = _flushed(by_zx[z, x, w, r] * work[r])
                        by_zx[z, x, w, r] = 0

            for x in range(treatments):
                for r in range(runs):
                    work[r] = TINY
                for y in range(outcomes):
                    if p_xy[x, y] > 0:
                        share = p_xy[x, y] / p_x[x]
                        for r in range(runs):
                            work[r] += share * by_xy[x, y, w, r]
                for r in range(runs):
                    work[r] = 1 / work[r]
                for y in range(outcomes):
                    for r in range(runs):
                        right[x, y, w, r] = _flushed(by_xy[x, y, w, r] * work[r])
                        by_xy[x, y, w, r] = 0

        for x in range(treatments):
            for z in range(arms):
                for y in range(outcomes):
                    if joint[z, x, y] == 0:
                        continue
                    given_zx, given_xy = joint[z, x, y] / p_zx[z, x], joint[z, x, y] / p_xy[x, y]
                    for r in range(runs):
                        work[r] = left[z, x, 0, r] * right[x, y, 0, r] + TINY
                    for w in range(1, states):
                        for r in range(runs):
                            work[r] += left[z, x, w, r] * right[x, y, w, r]
                    for r in range(runs):
                        work[r] = 1 / work[r]
                    for w in range(states):
                        for r in range(runs):
                            posterior = left[z, x, w, r] * right[x, y, w, r] * work[r]
                            by_zx[z, x, w, r] += given_zx * posterior
                            by_xy[x, y, w, r] += given_xy * posterior
