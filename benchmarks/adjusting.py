"""Adjusting for covariates: the bias that the default learner leaves, small fixed effects, and the cost of many rows.

The full run writes about 4 GB to the temporary folder, and takes about half an hour.
"""

import json
import subprocess
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.special import expit

import ivbits
from benchmarks.studies import Design
from ivbits.data.rows import reading

LARGE = Design(covariates=20)
CHUNK = 250_000
# The learners' own time is that of the three fits, and of their predictions for every row.
MEASURED = """
import json, resource, sys, time
import ivbits
from benchmarks.adjusting import LARGE

ivbits.bounds(LARGE.study(300, 0, covariates="v0", repeats=1))  # Imports and compiles.
marks = [time.process_time()]
study = ivbits.adjust(sys.argv[1], instrument="z", treatment="x", outcome="y", covariates=LARGE.names)
marks.append(time.process_time())
fits = study.fit_instrument(), study.fit_treatment(), study.fit_outcome(study.y)
marks.append(time.process_time())
interval = ivbits.bounds(study, influence=ivbits.Influence(treatment=0.05, outcome=0.06)).interval
marks.append(time.process_time())
for rows in study.batches():
    for fit in fits:
        fit.predict(rows, 0)
marks.append(time.process_time())
if sys.platform == "linux":  # There getrusage reports the parent's peak, if that was higher.
    peak = 1024 * int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
else:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(json.dumps([marks, peak, interval]))
"""


def cost(rows):
    """Bound the effect from a Parquet file in a fresh process."""
    with TemporaryDirectory() as folder:
        path = Path(folder) / "rows.parquet"
        chunks = (pa.table(LARGE.draw(min(CHUNK, rows - at), at)) for at in range(0, rows, CHUNK))
        with pq.ParquetWriter(path, (first := next(chunks)).schema, use_dictionary=False) as file:
            file.write_table(first)
            for chunk in chunks:
                file.write_table(chunk)
        output = subprocess.check_output([sys.executable, "-c", MEASURED, path], text=True)
    marks, peak, interval = json.loads(output.splitlines()[-1])
    reading, fitting, bounding, predicting = np.diff(marks)
    return {
        "part": "cost",
        "rows": rows,
        "reading": reading,
        "fitting": fitting,
        "bounding": bounding,
        "predicting": predicting,
        "ratio": (reading + fitting + bounding) / (fitting + predicting),
        "megabytes": round(peak / 1e6),
        "holds_truth": interval[0] <= LARGE.truth.effect <= interval[1],
    }


@dataclass(frozen=True)
class Shaped(Design):
    """A design with three more shapes, each of which the default learner is slow to find."""

    def index(self, v):
        size = v.shape[1]
        if self.shape == "levelling":
            return 1.2 * np.tanh(2 * v.sum(axis=1) / size**0.5)
        if self.shape == "many products":
            products = (v.sum(axis=1) ** 2 - (v**2).sum(axis=1)) / (2 * size * (size - 1)) ** 0.5
            return 0.5 * v[:, 0] + 0.6 * products
        if self.shape == "steps":
            first = (v[:, 0] > 0) & (v[:, 1] > -0.5) & (v[:, 2] < 0.5)
            return 1.5 * first - 1.0 * ((v[:, 3] > 0.3) & (v[:, 0] < 0.5))
        return super().index(v)


def _interval(found):
    return found.interval or (np.nan, np.nan)


# The treatment has no effect. Each question has its design, its outcome, and what gives an interval that should hold 0.
QUESTIONS = {
    "complier": ({}, "amount", lambda study: ivbits.complier_effect(study).interval),
    # Nearly everyone complies, so the bounds meet.
    "no limit": ({"strength": 16}, "y", lambda study: _interval(ivbits.bounds(study))),
    # A falsified study counts as a miss.
    "no confounder": ({"confounding": 0}, "y", lambda study: _interval(ivbits.bounds(study, influence=0))),
}


def misses(question, rows, covariates, shape, studies, sample=reading.MOST_SAMPLE_ROWS):
    """Count the intervals that miss, by default and without help. The models learn from `sample` rows.

    Without help, the complier effect's study is linear, and bounds have no allowance for bias.
    """
    changes, outcome, ask = QUESTIONS[question]
    design, found = Shaped(covariates, shape, effect=0, **changes), []
    for seed in range(studies):
        with patch.object(reading, "MOST_SAMPLE_ROWS", sample):
            study = design.study(rows, [rows, seed], outcome=outcome)
        if question == "complier":
            bare = ask(design.study(rows, [rows, seed], outcome=outcome, linear=True))
        else:
            with patch.object(type(study), "learns", False):
                bare = ask(study)
        found.append([bare, ask(study)])
    lower, upper = np.transpose(found)
    without, missed = (~((lower <= 0) & (upper >= 0))).sum(axis=1)
    return {
        "part": "misses",
        "question": question,
        "rows": rows,
        "sample": min(sample, rows),
        "covariates": covariates,
        "shape": shape,
        "studies": studies,
        "missed": missed,
        "without": without,
        "widening": np.nanmedian((upper - lower)[1] / (upper - lower)[0]),
    }


def in_blocks(sizes, blocks, rng, *, complying):
    """Return rows whose block moves the instrument, the treatment, the outcomes and the effects, and the two ATEs.

    Nothing is hidden. If everyone is `complying`, each block has both arms, so that the bounds meet.
    """
    block = np.repeat(np.arange(blocks), rng.integers(sizes[0], sizes[1] + 1, blocks))
    level, luck = rng.normal(size=blocks)[block], rng.random((3, len(block)))
    v = rng.normal(size=len(block)) + 0.5 * level
    z = luck[0] < expit(level + 0.5 * v)
    while complying and (redrawn := (np.bincount(block, z) % np.bincount(block) == 0)[block]).any():
        z = np.where(redrawn, rng.random(len(block)) < expit(level + 0.5 * v), z)
    x = z if complying else luck[1] < expit(0.7 * level + 0.3 * v + 3 * (z - 0.5))
    base, gain = level + 0.5 * v, 0.5 + 0.5 * level
    rows = {"block": block, "level": level, "v": v, "z": z, "x": x, "y": luck[2] < expit(base + gain * x)}
    rows["amount"] = base + gain * x + rng.normal(size=len(block))
    return pd.DataFrame(rows), {"y": (expit(base + gain) - expit(base)).mean(), "amount": gain.mean()}


# Each has whether everyone complies, the outcome, and what is asked of the bounds.
BLOCK_QUESTIONS = {
    "no limit, all comply": (True, "y", {}),
    "no limit": (False, "y", {}),
    "no confounder": (False, "y", {"influence": 0}),
    "no confounder, mean": (False, "amount", {"influence": 0, "estimand": "mean_difference"}),
}


def block_misses(question, sizes, blocks, studies, oracles=3):
    """Count the intervals that miss, given fixed effects. The oracle is given each block's true effect as a number."""
    (complying, outcome, asked), found, ideal = BLOCK_QUESTIONS[question], [], []
    for seed in range(studies):
        rows, truth = in_blocks(sizes, blocks, np.random.default_rng([*sizes, seed]), complying=complying)
        adjusted = partial(ivbits.adjust, rows, instrument="z", treatment="x", outcome=outcome, repeats=1)
        interval = _interval(ivbits.bounds(adjusted(covariates="v", fixed_effects="block"), **asked))
        found.append(np.subtract(interval, truth[outcome]))
        if seed < oracles:
            ideal.append(np.ptp(_interval(ivbits.bounds(adjusted(covariates=["v", "level"]), **asked))))
    lower, upper = np.transpose(found)
    return {
        "part": "fixed effects",
        "question": question,
        "sizes": sizes,
        "blocks": blocks,
        "studies": studies,
        "missed": int((~((lower <= 0) & (upper >= 0))).sum()),
        "off centre": np.nanmean(lower + upper) / 2,
        "width": np.nanmedian(upper - lower),
        "oracle": np.nanmedian(ideal) if ideal else np.nan,
    }


BLOCKS = [((2, 6), 300, 40), ((20, 20), 200, 20), ((100, 100), 200, 10)]
CASES = [
    ("complier", 500, 2, "interacting", 100),
    ("complier", 500, 50, "interacting", 20),
    *(("complier", 500, 10, shape, 40) for shape in ("linear", "many products", "levelling", "steps")),
    *(("complier", 3000, 10, shape, 40) for shape in ("curved", "many products", "levelling", "steps")),
    *(("complier", 200_000, 5, shape, 20, 4000) for shape in ("linear", "interacting", "steps")),
    *(("complier", 2_000_000, 5, shape, 2) for shape in ("curved", "interacting", "levelling")),
    ("no limit", 3000, 5, "steps", 30),
    *((question, 10_000, 5, "levelling", 10) for question in ("no limit", "no confounder")),
]


def run(quick: bool) -> list[dict]:
    found = [misses(*case) for case in ([("complier", 500, 2, "curved", 3)] if quick else CASES)]
    sizes = [((2, 6), 50, 1)] if quick else BLOCKS
    found += [block_misses(question, *size) for question in BLOCK_QUESTIONS for size in sizes]
    return found + [cost(rows) for rows in ((20_000,) if quick else (1_000_000, 10_000_000))]
