"""Branch and bound on the unit square, for many functions at once.

A point is two chances, each written as sin² of an angle. The functions must have this property: on a square whose
sides span an angle Δ, none is below its least corner by more than curvature·sin²Δ.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ivbits.core.arrays import Floats, Indices

# Takes the function of each box, and two chances with axes (k, 1, box) and (1, k, box). Returns (k, k, box).
Evaluate = Callable[[Indices, Floats, Floats], Floats]

_FIRST_SPLIT, _SPLIT = 8, 4
_BLOCKS = 4  # Along each side. The best point of each block is reported.
_DEEPEST = 9
_BATCH = 1 << 16  # Numbers in one array, few enough to stay in the cache.


class Minima(NamedTuple):
    """What is known of each function's minimum.

    Attributes:
        lower: A proven floor. Axis (function).
        values: The least value found in each block of the square. Axes (block, function).
        points: Where. Axes (2, block, function).
        evaluations: How many points were tried.
    """

    lower: Floats
    values: Floats
    points: Floats
    evaluations: int


def minimise(
    evaluate: Evaluate, curvature: Floats, tolerance: float, *, most_boxes: int, width: int = 1
) -> Minima:
    """Bracket each function's minimum to within `tolerance`.

    At most `most_boxes` are split at one depth, on average for a function. The rest keep the floors that they have.
    `width` is how many numbers `evaluate` holds for one point.
    """
    count = len(curvature)
    lower, values = np.full(count, math.inf), np.full(_BLOCKS**2 * count, math.inf)
    points, evaluations = np.zeros((2, len(values))), 0
    owner, corner, cells = np.arange(count), np.zeros((2, count), np.int64), 1
    for depth in range(_DEEPEST):
        split = _SPLIT if depth else _FIRST_SPLIT
        corner, cells = corner * split, cells * split
        chances = np.sin((corner[:, None] + np.arange(split + 1)[:, None]) * (math.pi / 2 / cells)) ** 2
        step = max(_BATCH // (width * (split + 1) ** 2), 1)
        batches = [slice(start, start + step) for start in range(0, len(owner), step)]
        nodes = np.concatenate(
            [evaluate(owner[at], chances[0][:, None, at], chances[1][None, :, at]) for at in batches], axis=2
        )
        evaluations += nodes.size
        _record(nodes, chances, owner, corner, cells, values, points)

        edges = np.minimum(nodes[1:], nodes[:-1])
        floors = (
            np.minimum(edges[:, 1:], edges[:, :-1]) - curvature[owner] * math.sin(math.pi / 2 / cells) ** 2
        )
        shortfall = values.reshape(-1, count).min(axis=0)[owner] - floors
        needed = tolerance if depth < _DEEPEST - 1 else math.inf
        if np.count_nonzero(shortfall > needed) > most_boxes * count:
            needed = np.partition(shortfall, -most_boxes * count, axis=None)[-most_boxes * count]
        unsettled = shortfall > needed
        np.minimum.at(lower, owner, np.where(unsettled, math.inf, floors).min(axis=(0, 1)))
        *place, box = np.nonzero(unsettled)
        if not len(box):
            break
        owner, corner = owner[box], corner[:, box] + np.stack(place)
    lower = np.where(np.isnan(lower), -math.inf, lower)
    return Minima(lower, values.reshape(-1, count), points.reshape(2, -1, count), evaluations)


def _record(
    nodes: Floats,
    chances: Floats,
    owner: Indices,
    corner: Indices,
    cells: int,
    values: Floats,
    points: Floats,
) -> None:
    """Update each block's best value and point."""
    side, boxes = len(nodes), len(owner)
    if cells == _FIRST_SPLIT:
        first, second, box = np.indices(nodes.shape).reshape(3, -1)
    else:
        (first, second), box = np.divmod(nodes.reshape(-1, boxes).argmin(axis=0), side), np.arange(boxes)
    row, column = (
        (corner[axis, box] + at) * _BLOCKS // (cells + 1) for axis, at in enumerate((first, second))
    )
    slot, found = (
        (row * _BLOCKS + column) * (len(values) // _BLOCKS**2) + owner[box],
        nodes[first, second, box],
    )
    np.minimum.at(values, slot, found)
    best = np.flatnonzero(found == values[slot])
    points[:, slot[best]] = chances[0, first[best], box[best]], chances[1, second[best], box[best]]
