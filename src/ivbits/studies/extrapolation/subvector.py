"""A confidence interval for μ·θ, where K moments g(θ) = totals·(1, −θ) identify K slopes θ, perhaps weakly.

The subvector Anderson–Rubin set keeps θ if (h·g)² ≤ critical·Var(h·g) for every mixture h of the moments. Projecting
that takes a search, whose failure would narrow the answer. But any sum of those inequalities is one quadric in θ that
holds the set, and a quadric is projected exactly. The sums used are that of the h which estimates μ·θ, plus ε times
that of each moment alone, which keeps the other slopes finite if their first stages are strong enough.
"""

import math

import numpy as np

from ivbits.core.arrays import Floats, Pair

EVERY_VALUE: Pair = (-math.inf, math.inf)
_EPSILONS = np.geomspace(1e-8, 1e2, 41)


def projected(chosen: Floats, alone: Floats, target: Floats) -> Pair:
    """Return the range of target·θ in all the quadrics d·(chosen + ε·alone)·d ≤ 0, with d = (1, −θ)."""
    forms = chosen + _EPSILONS[:, None, None] * alone
    values = np.linalg.eigvalsh(forms[:, 1:, 1:])
    forms = forms[values[:, 0] > 1e-12 * abs(values[:, -1])]
    inverses, linear = np.linalg.inv(forms[:, 1:, 1:]), forms[:, 0, 1:]
    centres = np.einsum("eab,eb->ea", inverses, linear)
    radii = np.sqrt(abs((linear * centres).sum(axis=1) - forms[:, 0, 0]) * (inverses @ target @ target))
    return (centres @ target - radii).max(initial=-math.inf), (centres @ target + radii).min(initial=math.inf)
