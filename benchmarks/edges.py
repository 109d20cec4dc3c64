"""`edge_entropy` on random graphs with a planted hidden variable, on samples with none, and on the Asia network."""

import time
from itertools import combinations, product

import numpy as np
import pandas as pd

import ivbits

ASIA = (
    "asia -> tuberculosis -> either -> xray; smoking -> cancer -> either -> dyspnoea; "
    "smoking -> bronchitis -> dyspnoea"
)


def law(parents, chances):
    """Return the joint law of variables in causal order, from each one's chances, with axes (its parents, itself)."""
    frame = pd.DataFrame(product(*(range(one.shape[-1]) for one in chances.values())), columns=list(chances))
    factors = [chances[name][tuple(frame[[*parents[name], name]].to_numpy().T)] for name in chances]
    return frame.assign(p=np.prod(factors, axis=0))


def asia():
    """Return the law of Lauritzen and Spiegelhalter's (1988) network."""
    given = {
        "asia": ([], 0.01),
        "smoking": ([], 0.5),
        "tuberculosis": (["asia"], [0.01, 0.05]),
        "cancer": (["smoking"], [0.01, 0.1]),
        "bronchitis": (["smoking"], [0.3, 0.6]),
        "either": (["tuberculosis", "cancer"], [[0, 1], [1, 1]]),
        "xray": (["either"], [0.05, 0.98]),
        "dyspnoea": (["either", "bronchitis"], [[0.1, 0.8], [0.7, 0.9]]),
    }
    chances = {name: np.stack([1 - np.array(yes), yes], axis=-1) for name, (_, yes) in given.items()}
    return law({name: parents for name, (parents, _) in given.items()}, chances)


def random_model(seed, *, planted=True, levels=2, other=False):
    """Return a law, its graph, an edge, and the entropy planted there. `other` adds a further hidden common cause."""
    random = np.random.default_rng(seed)
    names = [f"v{at}" for at in range(random.integers(3, 8 if levels == 2 else 6))]
    pairs = [*combinations(names, 2)]
    arrows = [pair for pair in pairs if random.random() < 2 / len(names)]
    (first, second), spouses = (pairs[at] for at in random.choice(len(pairs), 2, replace=False))
    parents = {"u": [], "w": [], **{name: [a for a, b in arrows if b == name] for name in names}}
    mediates = planted and (first, second) in arrows and random.random() < 0.5
    if mediates:
        parents[second].remove(first)
        parents["w"] = [first]
    for name in ((second,) if mediates else (first, second)) if planted else ():
        parents[name].append("w")
    for name in spouses if other else ():
        parents[name].append("u")
    sizes = {"u": 2, "w": random.integers(2, 4), **dict.fromkeys(names, levels)}
    chances = {
        name: random.dirichlet([0.7] * sizes[name], [sizes[one] for one in parents[name]]) for name in parents
    }
    full = law(parents, chances)
    weights = full.groupby("w").p.sum()
    edge = f"{first} {'->' if mediates else '<->'} {second}"
    text = [*names, *(f"{a} -> {b}" for a, b in arrows), *[" <-> ".join(spouses)] * other]
    return full.groupby(names, as_index=False).p.sum(), "; ".join(text), edge, -weights @ np.log2(weights)


def sample(frame, rows, seed):
    return frame.assign(p=np.random.default_rng(seed).multinomial(rows, frame.p / frame.p.sum())).query(
        "p > 0"
    )


def _planted(models, **design):
    found = []
    for seed in range(models):
        frame, graph, edge, bits = random_model(seed, **design)
        one = ivbits.edge_entropy(frame, graph=graph, edge=edge, probability="p")
        found.append((one.lower, one.upper, bits, bool(one.unexplained)))
    lower, upper, bits, unexplained = np.array(found).T
    gaps = (upper - lower)[upper < np.inf]
    return {
        "part": "planted",
        "design": str(design),
        "models": models,
        "lower passes planted": (lower > bits + 1e-9).sum(),
        "true graph falsified": unexplained.sum(),
        "witnesses": len(gaps),
        "median gap": np.median(gaps) if len(gaps) else None,
        "median gap if needed": np.median((upper - lower)[(upper < np.inf) & (upper > 1e-6)])
        if len(gaps)
        else None,
        "largest gap": max(gaps, default=None),
    }


def _flagged(samples, rows, **design):
    flagged = tested = 0
    for seed in range(samples):
        frame, graph, _, _ = random_model(1000 + seed, planted=False, **design)
        found = ivbits.edge_entropy(sample(frame, rows, seed), graph=graph, count="p")
        flagged, tested = flagged + bool(found.flagged), tested + any(pair.separation for pair in found.pairs)
    return {
        "part": "none planted",
        "design": str(design),
        "rows": rows,
        "samples": tested,
        "flagged": flagged,
    }


def _seconds(work):
    work()
    start = time.process_time()
    work()
    return time.process_time() - start


def run(quick=False):
    few = 20 if quick else 1
    rows = [_planted(400 // few), _planted(80 // few, other=True), _planted(20 // few, levels=3)]
    rows += [_flagged(200 // few, size) for size in (300, 20_000)] + [_flagged(100 // few, 2000, other=True)]
    trial = _seconds(lambda: ivbits.analyze(ivbits.example("lipid")))
    for name, frame, reading in (
        ("law", asia(), "probability"),
        ("10,000 rows", sample(asia(), 10_000, 0), "count"),
    ):
        seconds = _seconds(lambda: ivbits.edge_entropy(frame, graph=ASIA, **{reading: "p"}))  # noqa: B023
        rows.append(
            {"part": "Asia", "data": name, "seconds": seconds, "analyses of a binary trial": seconds / trial}
        )
    return rows
