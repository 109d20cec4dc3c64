"""The limits that cover hidden twins of a covariate. docs/proofs/scores.md has the derivation.

Leaving a covariate out measures it with its twin still hidden, but a limit is on the twin given the covariate.
"""

import math

import numpy as np

from ivbits.core.arrays import Floats


def twin_limits(measured: Floats, times: float, exchangeable: bool, entropy: float) -> Floats:
    """Return the same measures for `times` independent twins, with inf where no limit follows.

    The bits are exact for normal variables, and at `times=1` are Cinelli and Hazlett's (2020) bound.

    Args:
        measured: The covariate's bits on the instrument, the treatment and the outcome, and then any variances
            that it adds to the outcome's mean under a treatment.
        exchangeable: Whether the twins leave the instrument alone, even if the covariate moves it. Its other bits
            must then be those that it would have if it did not.
        entropy: The covariate's, given the others. Under one bit, it acts on only that share of people.
    """
    share, variances = min(entropy, 1.0), measured[3:]
    bits = measured[:3] / share
    left, parts = 1 - times * (4 ** (bits * [not exchangeable, 1, 1]).cumsum() - 1), np.full(3, math.inf)
    parts[left > 0] = np.diff(np.log2(1 / left[left > 0]) / 2, prepend=0.0)
    growth = times * 16 ** (bits + parts)[:2].sum()
    return np.append(share * parts, growth * variances if growth < math.inf else variances + growth)
