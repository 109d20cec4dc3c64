"""How often the complier effect's confidence set misses, and the level and power of the tests beside it."""

import numpy as np

from benchmarks.complier import designs, tests


def rate(trial, draws, seed=0):
    """Return the share of draws in which a trial returns True."""
    rng = np.random.default_rng(seed)
    return np.mean([trial(rng) for _ in range(draws)], axis=0)


def named(part, trials, quick):
    for name, (trial, draws) in trials.items():
        draws = 2 if quick else draws
        yield {"part": part, "design": name, "draws": draws, "rate": rate(trial, draws)}


def run(quick):
    return [
        *named("misses, through the public functions", designs.PUBLIC, quick),
        *named("false rejections", tests.LEVEL, quick),
        *named("power", tests.POWER, quick),
    ]
