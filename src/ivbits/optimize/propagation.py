"""The rules of `Intervals`, compiled. Each deduction is used at once, and a box is left when it stops shrinking."""

import math

import numpy as np

from ivbits.core.arrays import Floats, Indices, Mask
from ivbits.optimize.compiled import compiled

_MOST_ROUNDS = 12
_WORTH_A_ROUND = 0.1  # The share of its range that some variable must have lost.


@compiled
def _entropy(mass: float, cap: float) -> tuple[float, float]:
    """Return the first two values of `least_entropy`."""
    rest = np.fmod(mass, cap)
    return -(mass - rest) * math.log2(cap) - rest * math.log2(max(rest, 1e-300)), np.rint((mass - rest) / cap)


@compiled
def tighten(
    boxes: Floats,
    starts: Indices,
    source: Indices,
    weight: Floats,
    limit: Floats,
    products: Indices,
    entropies: Indices,
    pad: float,
    alive: Mask,
) -> None:
    """Shrink boxes (-lower, upper) by rows -Σ weight · box[source] ≤ limit. Clear `alive` for the empty ones."""
    size = boxes.shape[1] // 2
    width = np.empty(size)
    for at in range(len(boxes)):
        box = boxes[at]
        for j in range(size):
            width[j] = box[j] + box[j + size]
        for _ in range(_MOST_ROUNDS):
            for row in range(len(limit)):
                slack = limit[row]
                for entry in range(starts[row], starts[row + 1]):
                    slack += weight[entry] * box[source[entry]]
                for entry in range(starts[row], starts[row + 1]):
                    own = source[entry]
                    other = own + size if own < size else own - size
                    if slack < weight[entry] * (box[own] + box[other]):
                        box[other] = min(box[other], slack / weight[entry] - box[own] + pad)
            for k in range(products.shape[1]):
                product, left, right = products[0, k], products[1, k], products[2, k]
                box[product] = min(box[product], pad - abs(box[left] * box[right]))
                box[product + size] = min(
                    box[product + size], pad + abs(box[left + size] * box[right + size])
                )
                low, high = pad - abs(box[product]), abs(box[product + size]) + pad
                for own, other in ((left, right), (right, left)):
                    box[own] = min(box[own], low / (abs(box[other + size]) + pad) + pad)
                    box[own + size] = min(box[own + size], high / (abs(box[other]) + 1e-200) + pad)
            for k in range(entropies.shape[1]):
                bits, mass, cap = entropies[0, k], entropies[1, k], max(box[entropies[2, k] + size], 1e-300)
                (low, fewest), (high, most) = (
                    _entropy(abs(box[mass]), cap),
                    _entropy(abs(box[mass + size]), cap),
                )
                floor = min(low, high) if fewest == most else -abs(box[mass]) * math.log2(cap)
                box[bits] = min(box[bits], 2 * pad - floor)
            shrank = False
            for j in range(size):
                now = box[j] + box[j + size]
                alive[at] &= now >= 0
                shrank |= now < (1 - _WORTH_A_ROUND) * width[j] - 1e-7
                width[j] = now
            if not (shrank and alive[at]):
                break
