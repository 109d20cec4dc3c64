"""Whole analyses: the largest tables against a binary trial's run, and small samples against another checkout.

Set IVBITS_BASELINE to the folder of that checkout. Without it, only this one is timed.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import ivbits

_CONTRAST = {"treated": 1, "control": 0, "event": 1}
_LARGE = {
    "447 strata, effect on the treated": ((447, 2, 2, 2), {"estimand": "effect_on_treated"}),
    "16 levels": ((1, 16, 16, 16), {"confounding": 0.5}),
    "1,000 arms": ((1, 1000, 2, 2), {"confounding": 0.5}),
    "150 strata, 4 levels": ((150, 4, 4, 4), {"confounding": 0.5}),
    "1,000 strata": ((1000, 2, 2, 2), {}),
    "1,000 strata, entropy and no defiers": ((1000, 2, 2, 2), {"confounding": 0.5, "no_defiers": True}),
    "1,000 strata, influence": ((1000, 2, 2, 2), {"influence": 0.02}),
    "200 treatments": ((1, 2, 200, 10), {"confounding": 0.5}),
    "100 outcomes": ((1, 20, 2, 100), {"confounding": 0.5}),
}
# Run in a process of its own, so that either checkout can be imported.
_SCRIPT = """
import json, sys, time, ivbits
ivbits.analyze(ivbits.simulate.valid(levels=3, rng=9).table, 1, treated=1, control=0, event=1, budget=0.1)
for counts, bits in json.load(sys.stdin):
    start, busy = time.perf_counter(), time.process_time()
    found = ivbits.analyze(ivbits.Table.from_counts(counts), bits, treated=1, control=0, event=1).bounds
    widths = [pair and pair[1] - pair[0] for pair in (found.outer, found.interval)]
    print(json.dumps([time.perf_counter() - start, time.process_time() - busy, *widths]))
"""


def large_sample(shape):
    """Draw 100,000 rows from a valid instrument with two states, one of which holds 7% of people."""
    rng, (strata, arms, treatments, outcomes) = np.random.default_rng(0), shape
    uptake = rng.dirichlet(np.full(treatments, 4), (strata, 2, arms))
    uptake = (uptake + np.eye(treatments)[np.arange(arms) % treatments]) / 2
    response = rng.dirichlet(np.full(outcomes, 2), (strata, 2, treatments))
    joint = np.einsum("u,vuzx,vuxy->vzxy", [0.93, 0.07], uptake, response)
    counts = rng.multinomial(100_000, joint.ravel() / joint.sum()).reshape(shape)
    return ivbits.Table.from_counts(counts if strata > 1 else counts[0])


def large(names):
    start = time.perf_counter()
    command = [sys.executable, "-m", "ivbits", "analyze", "--example", "lipid", "--confounding", "0.5"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    trial = time.perf_counter() - start
    for name in names:
        shape, options = _LARGE[name]
        table, start, busy = large_sample(shape), time.perf_counter(), time.process_time()
        ivbits.analyze(table, **_CONTRAST, **options)
        seconds, busy = time.perf_counter() - start, time.process_time() - busy
        yield {
            "part": "large",
            "table": name,
            "seconds": seconds,
            "processor": busy,
            "over_trial": seconds / trial,
        }


def measured(checkout, cases):
    """Return for each case the seconds, the processor's seconds, and the widths as given and of the interval."""
    environment = os.environ | {"PYTHONPATH": os.fspath(Path(checkout, "src"))}
    printed = subprocess.check_output(
        [sys.executable, "-c", _SCRIPT], input=json.dumps(cases), text=True, env=environment
    )
    return np.array([json.loads(line) for line in printed.splitlines()], float)


def small(levels, count):
    models = [
        ivbits.simulate.valid(levels=levels, confounding=(0.05, 0.9), rng=seed) for seed in range(count)
    ]
    cases = [(model.sample(5000, rng=0).counts.tolist(), model.confounding) for model in models]
    ours = measured(Path(__file__).parents[1], cases)
    row = {"part": "small", "levels": levels, "samples": count, "seconds": np.median(ours[:, 0])}
    if baseline := os.environ.get("IVBITS_BASELINE"):
        theirs = measured(baseline, cases)
        row |= dict(
            zip(("speedup", "by_processor"), np.median(theirs[:, :2] / ours[:, :2], axis=0), strict=True)
        )
        widened = np.fmax.reduce(ours[:, 2:] - theirs[:, 2:])
        row |= dict(zip(("most_widened_as_given", "most_widened_interval"), widened, strict=True))
    return row


def run(quick: bool) -> list[dict]:
    """Return one row for each number of levels, and one for each large table."""
    return [
        *(small(levels, 2 if quick else 6) for levels in (3, 4)),
        *large(list(_LARGE)[: 2 if quick else None]),
    ]
