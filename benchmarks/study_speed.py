"""Studies, timed beside the fastest peers in one run. Each time is the least of a few, after one to warm up.

Set IVBITS_DATA to a folder with judges_stevenson.csv.gz, and IVBITS_BASELINE to another checkout, to include those
rows. The Parquet file takes 7 GB of the temporary folder.
"""

import compileall
import itertools
import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
from scipy.special import expit

import ivbits

# Rows, the levels of each fixed effect, and instruments.
LINEAR = [
    (5000, (), 1),
    (5000, (100, 10), 1),
    (50_000, (500, 20), 1),
    (500_000, (), 1),
    (500_000, (5000, 50), 1),
    (500_000, (50_000, 50), 1),
    (1_000_000, (10_000, 1000, 10), 1),
    (5_000_000, (5000, 50), 1),
    (50_000, (100,), 10),
    (500_000, (100,), 10),
    (5000, (), 200),
    (50_000, (100,), 200),
]
# Each runs in a process of its own, so that either checkout can be imported, and its memory measured. That is read
# from Linux's own record, since `getrusage` would report the parent's.
_ANALYZE = """
import sys, time, pandas, ivbits
rows = pandas.read_parquet(sys.argv[1])
roles = dict(instrument="z", treatment="x", outcome="y", covariates=list(rows)[:-3])
ivbits.bounds(ivbits.adjust(rows[:500], **roles, repeats=1), influence=0.01)
start = time.perf_counter()
ivbits.analyze(ivbits.adjust(rows, **roles), like="v0")
print(time.perf_counter() - start)
"""
_STREAM = """
import pathlib, sys, time, ivbits
start = time.perf_counter()
ivbits.complier_effect(ivbits.adjust(sys.argv[1], formula=sys.argv[2], cluster=sys.argv[3:]))
peak = pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
print(time.perf_counter() - start, int(peak) / 1e6)
"""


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
        9 if rows * instruments < 100_000 else 3,
    )


def judges(path):
    # An installed package has its bytecode, as the peer does, but a checkout may not.
    compileall.compile_dir(Path(ivbits.__file__).parent, quiet=1)
    formula = "guilt ~ 1 | bailDate | jail3 ~ C(judge_pre)"
    peer = f"import pandas, pyfixest; pyfixest.feols({formula!r}, pandas.read_csv({str(path)!r}), 'hetero').confint()"
    commands = ["-m", "ivbits", "complier", str(path), "--formula", formula], ["-c", peer]
    ours, theirs = (
        lambda words=words: subprocess.run([sys.executable, *words], check=True, capture_output=True)
        for words in commands
    )
    return _row("The judges with date effects, as a process; pyfixest", ours, theirs, 3)


def binary_study(rows, covariates):
    """Draw a study in which four covariates matter, one of them by its square."""
    random = np.random.default_rng(1)
    v, hidden = random.normal(size=(covariates, rows)), random.normal(size=rows)
    z = random.random(rows) < expit(0.5 * v[0] + 0.3 * v[1])
    x = random.random(rows) < expit(2 * z - 1 + 0.6 * v[0] + 0.4 * v[2] + 0.5 * hidden)
    y = random.random(rows) < expit(x - 1 + 0.7 * v[0] + 0.3 * v[1] ** 2 + 0.4 * v[3] + 0.5 * hidden)
    return pd.DataFrame(v.T).add_prefix("v").assign(z=1 * z, x=1 * x, y=1 * y)


def learners(rows, covariates):
    """DoubleML gets as many folds in all: five, in each split that the complier effect makes by default."""
    from doubleml import DoubleMLData, DoubleMLIIVM
    from lightgbm import LGBMClassifier, LGBMRegressor

    frame = binary_study(rows, covariates)
    roles = {"instrument": "z", "treatment": "x", "outcome": "y", "covariates": list(frame)[:-3]}
    splits = min(ivbits.adjust(frame, **roles).repeats, 4)

    def peer():
        models = LGBMRegressor(verbose=-1), LGBMClassifier(verbose=-1), LGBMClassifier(verbose=-1)
        data = DoubleMLData(frame, "y", "x", roles["covariates"], "z")
        with warnings.catch_warnings(action="ignore"):
            return DoubleMLIIVM(data, *models, n_folds=5, n_rep=splits).fit().confint()

    name = f"{rows:,} rows, {covariates} covariates, {splits} splits; DoubleML"
    return _row(name, lambda: ivbits.complier_effect(ivbits.adjust(frame, **roles)), peer, 1)


def _printed(script, *words, checkout=None):
    environment = os.environ | ({"PYTHONPATH": os.fspath(Path(checkout, "src"))} if checkout else {})
    return [
        *map(float, subprocess.check_output([sys.executable, "-c", script, *words], env=environment).split())
    ]


def analysis(rows, covariates, baseline, folder):
    binary_study(rows, covariates).to_parquet(path := Path(folder, "study.parquet"))
    (ours,), (peer,) = _printed(_ANALYZE, path), _printed(_ANALYZE, path, checkout=baseline)
    name = f"analyze, {rows:,} rows, {covariates} covariates; the baseline"
    return {"work": name, "ivbits": ours, "peer": peer, "ratio": ours / peer}


def parquet(rows, folder):
    path, names = Path(folder, "rows.parquet"), [f"v{at}" for at in range(5)]
    drawn = ", ".join(f"random() AS {name}" for name in [*names, "u"])
    database = duckdb.connect()
    database.execute(
        f"""SET enable_progress_bar = false;
        COPY (SELECT *, z + v0 + u + random() AS x, z + 2 * (v0 + u) + random() AS y
        FROM (SELECT {drawn}, (random() < 0.4)::INT AS z, floor(random() * 1000)::INT AS f FROM range({rows})))
        TO '{path}'"""
    )
    pairs = itertools.combinations_with_replacement([*names, "z", "x", "y", "1"], 2)
    sums = f"SELECT {', '.join(f'sum({one} * {other})' for one, other in pairs)} FROM '{path}'"
    for effects, groups in (("", []), ("| f ", ["f"])):
        query = sums + " GROUP BY f" * bool(groups)
        peer = seconds(lambda query=query: database.execute(query).fetchall(), 1)
        ours, memory = _printed(_STREAM, path, f"y ~ {' + '.join(names)} {effects}| x ~ z", *groups)
        name = f"{rows:,} rows in Parquet{', clustered by an effect' * bool(groups)}; DuckDB's cross-products"
        yield {"work": name, "ivbits": ours, "peer": peer, "ratio": ours / peer, "GB": memory}


def run(quick):
    rows = [linear(*case) for case in LINEAR[: 2 if quick else None]]
    if (path := Path(os.environ.get("IVBITS_DATA", "."), "judges_stevenson.csv.gz")).exists() and not quick:
        rows.append(judges(path))
    rows += [learners(*case) for case in ([(500, 4)] if quick else [(5000, 10), (50_000, 10), (500_000, 20)])]
    with tempfile.TemporaryDirectory() as folder:
        if (baseline := os.environ.get("IVBITS_BASELINE")) and not quick:
            rows += [analysis(*case, baseline, folder) for case in [(5000, 10), (50_000, 10)]]
        return [*rows, *parquet(100_000 if quick else 100_000_000, folder)]
