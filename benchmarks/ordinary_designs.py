"""The complier effect's misses and width on ordinary designs, through `adjust` and `complier_effect` as they come."""

import zlib
from functools import partial

import numpy as np
import pyarrow as pa

import ivbits
from benchmarks.complier.ordinary import DESIGNS, EFFECT
from benchmarks.complier.peers import Linear
from ivbits.core.parallel import in_parallel

ROLES = {"instrument": "z", "treatment": "x", "outcome": "y"}
DRAWS, MOST_MISSES = 400, 0.075


def trial(name, seed):
    """Return the width of our set and whether it misses, and the same for each peer."""
    draw, peers = DESIGNS[name]
    rows, options = draw(np.random.default_rng([zlib.crc32(name.encode()), seed]))
    found = ivbits.complier_effect(ivbits.adjust(pa.table(rows), **ROLES | options))
    missed = not any(lower <= EFFECT <= upper for lower, upper in found.confidence_set)
    model = Linear(rows, ROLES | options) if peers else None
    return [(np.ptp(found.interval), missed), *(getattr(model, peer)(EFFECT) for peer in peers)]


def measure(name, seeds):
    """Set our median width against that of the narrowest peer that holds its level."""
    widths, missed = np.array([trial(name, seed) for seed in seeds]).transpose(2, 1, 0)
    (width, *widths), (misses, *theirs) = np.sort(widths)[:, len(seeds) // 2], missed.mean(axis=1)
    holding = sorted(
        one for one in zip(widths, theirs, DESIGNS[name][1], strict=True) if one[1] <= MOST_MISSES
    )
    row = {"design": name, "draws": len(seeds), "misses": misses}
    for least, rate, peer in holding[:1]:
        row |= {
            "peer": peer,
            "its misses": rate,
            "width ratio": width / least if np.isfinite(least) else np.nan,
        }
    return row


def run(quick):
    return list(in_parallel([partial(measure, name, range(2 if quick else DRAWS)) for name in DESIGNS]))
