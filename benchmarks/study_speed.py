"""Studies, timed beside the fastest peers in one run. Each time is the least of a few, after one to warm up."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

import ivbits

# Rows, the levels of each fixed effect, and instruments.
LINEAR = [
    (5000, (), 1),
    (5000, (100, 10), 1),
    (500_000, (), 1),
    (500_000, (5000, 50), 1),
    (1_000_000, (10_000, 1000, 10), 1),
    (50_000, (100,), 200),
]


def frame_and_formula(rows, effects, instruments, seed=0):
    """Draw a linear study with five covariates."""
    random = np.random.default_rng(seed)
    columns = {f"v{at}": random.normal(size=rows) for at in range(5)}
    columns |= {f"f{at}": random.integers(levels, size=rows) for at, levels in enumerate(effects)}
    z = random.binomial(1 + (instruments > 1), 0.4, (instruments, rows))
    shared = (
        columns["v0"]
        + random.normal(size=rows)
        + sum(np.sin(columns[f"f{at}"]) for at in range(len(effects)))
    )
    x = z.sum(axis=0) / np.sqrt(instruments) + shared + random.normal(size=rows)
    columns |= {f"z{at}": one for at, one in enumerate(z)} | {
        "x": x,
        "y": x + shared + random.normal(size=rows),
    }
    parts = [" + ".join(name for name in columns if name[0] == kind) for kind in "vfz"]
    return pd.DataFrame(columns), " | ".join(filter(None, [f"y ~ {parts[0]}", parts[1], f"x ~ {parts[2]}"]))


def seconds(work, times=3):
    work()
    taken = []
    for _ in range(times):
        start = time.perf_counter()
        work()
        taken.append(time.perf_counter() - start)
    return min(taken)


def _row(name, ours, peer, times):
    ours, peer = seconds(ours, times), seconds(peer, times)
    return {"work": name, "ivbits": ours, "peer": peer, "ratio": ours / peer}


def linear(rows, effects, instruments):
    import pyfixest

    frame, formula = frame_and_formula(rows, effects, instruments)
    cluster = "f0" if effects and instruments == 1 else None
    return _row(
        f"{rows:,} rows, effects {effects}, {instruments} instruments; pyfixest",
        lambda: ivbits.complier_effect(ivbits.adjust(frame, formula=formula, cluster=cluster)),
        lambda: pyfixest.feols(formula, frame, vcov={"CRV1": cluster} if cluster else "hetero").confint(),
        5 if rows * instruments < 100_000 else 1,
    )


def judges(path):
    formula = "guilt ~ 1 | bailDate | jail3 ~ C(judge_pre)"
    peer = f"import pandas, pyfixest; pyfixest.feols({formula!r}, pandas.read_csv({str(path)!r}), 'hetero').confint()"
    commands = ["-m", "ivbits", "complier", str(path), "--formula", formula], ["-c", peer]
    ours, theirs = (
        lambda words=words: subprocess.run([sys.executable, *words], check=True, capture_output=True)
        for words in commands
    )
    return _row("The judges with date effects, as a process; pyfixest", ours, theirs, 1)


def run(quick):
    rows = [linear(*case) for case in LINEAR[: 2 if quick else None]]
    path = Path(os.environ.get("IVBITS_DATA", ".")) / "judges_stevenson.csv.gz"
    return rows + ([judges(path)] if path.exists() and not quick else [])
