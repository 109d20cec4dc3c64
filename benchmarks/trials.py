"""Misses of the complier effect under censoring, its width against Greenwood's, and misses of its ratios."""

import zlib

import numpy as np
import pyarrow as pa
from scipy.optimize import brentq
from scipy.special import expit

import ivbits

ROLES = {"instrument": "z", "treatment": "x", "outcome": "y"}
HORIZON = 5.0
# The log hazard of censoring, but for a constant, and the covariates that the analysis needs.
CENSORING = {
    "at random": (lambda z, x, v, site: 0 * v, {}),
    "by arm": (lambda z, x, v, site: z, {}),
    "by arm and treatment": (lambda z, x, v, site: 0.5 * z - x, {}),
    "by all, linear": (lambda z, x, v, site: 0.4 * z - 0.6 * x + 0.5 * v, {"covariates": "v"}),
    "by all, crossed": (lambda z, x, v, site: 0.5 * v * (2 * z - 1) - 0.4 * x, {"covariates": "v"}),
    "by all, a step": (lambda z, x, v, site: (v > 0) * z - 0.4 * x, {"covariates": "v"}),
    "by all, strongly": (lambda z, x, v, site: 0.3 * z - 0.3 * x + 0.9 * v, {"covariates": "v"}),
    "by 30 sites": (lambda z, x, v, site: 0.6 * np.sin(site) * z - 0.4 * x, {"fixed_effects": "site"}),
}


def people(rng, n, uptake):
    """Return the arm, the treatment, and each person's kind: -1 never takes it, 0 complies and 1 always does."""
    z, kind = (
        rng.integers(2, size=n),
        rng.choice([-1, 0, 1], n, p=np.array([0.6, 0, 0.4]) * (1 - uptake) + [0, uptake, 0]),
    )
    return z, (z + kind > 0).astype(int), kind


def hazard(x, kind, v, site):
    return 0.1 * np.exp(-0.5 * x - 0.4 * kind + 0.7 * v + 0.4 * np.sin(site))


def censored_trial(rng, n, design, share, uptake=0.6, yearly=False):
    """Return rows of which `share` are censored before the horizon, and the compliers' difference in risk."""
    (z, x, kind), v, site = people(rng, n, uptake), rng.normal(size=n), rng.integers(30, size=n)
    event = rng.exponential(1 / hazard(x, kind, v, site))
    leaves = rng.exponential(np.exp(-CENSORING[design][0](z, x, v, site)))
    if yearly:
        event = np.ceil(event)

    def at(scale):
        return np.ceil(scale * leaves) if yearly else scale * leaves

    leaves = at(brentq(lambda scale: np.mean(at(scale) < event.clip(max=HORIZON)) - share, 0.01, 1e3))
    points, weights = np.polynomial.hermite_e.hermegauss(40)
    risks = [1 - np.exp(-HORIZON * hazard(one, 0, points, np.arange(30)[:, None])) for one in (0, 1)]
    rows = {"z": z, "x": x, "y": (event <= leaves) * 1, "t": np.minimum(event, leaves), "v": v, "site": site}
    return rows, np.average((risks[1] - risks[0]).mean(axis=0), weights=weights)


def misses(pieces, truth):
    return not any(lower <= truth <= upper for lower, upper in pieces)


def generators(name, draws):
    return (np.random.default_rng([zlib.crc32(name.encode()), seed]) for seed in range(draws))


def censoring(design, share, draws, n=2000, yearly=False):
    found, options = [], CENSORING[design][1]
    for rng in generators(design, draws):
        rows, truth = censored_trial(rng, n, design, share, yearly=yearly)
        read, options = (
            (ivbits.adjust, options | {"linear": True, "repeats": 1}) if options else (ivbits.tabulate, {})
        )
        try:
            effect = ivbits.complier_effect(
                read(pa.table(rows), **ROLES, time="t", horizon=HORIZON, **options)
            )
        except ivbits.InputError:
            continue
        found.append((misses(effect.confidence_set, truth), effect.estimate - truth, np.ptp(effect.interval)))
    missed, errors, widths = np.transpose(found)
    return {
        "part": "censoring",
        "design": design + ", in whole years" * yearly,
        "people": n,
        "censored": share,
        "draws": draws,
        "refused": draws - len(found),
        "misses": missed.mean(),
        "bias": errors.mean(),
        "width over 3.92 sd": np.median(widths) / (3.92 * errors.std()),
    }


def bounds(design, draws):
    """With full compliance the identified set is one point, so its interval has no width to spare."""
    found, options = [], CENSORING[design][1]
    for rng in generators(design, draws):
        rows, truth = censored_trial(rng, 2000, design, 0.6, uptake=1.0)
        read, more = (ivbits.adjust, {"repeats": 1}) if options else (ivbits.tabulate, {})
        data = read(pa.table(rows), **ROLES, time="t", horizon=HORIZON, **options, **more)
        interval = ivbits.bounds(data.declare_empty((0, 1), (1, 0)), budget=0.1).interval
        found.append(interval is None or misses([interval], truth))
    return {"part": "bounds", "design": design, "draws": draws, "misses": np.mean(found)}


def greenwood(time, event):
    """Return Greenwood's variance of the risk by the horizon."""
    moments = np.unique(time[event & (time <= HORIZON)])
    at_risk, events = (time >= moments[:, None]).sum(axis=1), (event & (time == moments[:, None])).sum(axis=1)
    return np.prod(1 - events / at_risk) ** 2 * (events / at_risk / (at_risk - events)).sum()


def width(share, n, draws):
    ratios = []
    for rng in generators("width", draws):
        rows, _ = censored_trial(rng, n, "at random", share, uptake=1.0)
        effect = ivbits.complier_effect(ivbits.tabulate(pa.table(rows), **ROLES, time="t", horizon=HORIZON))
        variance = sum(
            greenwood(rows["t"][arm], rows["y"][arm] == 1) for arm in (rows["z"] == 0, rows["z"] == 1)
        )
        ratios.append(np.ptp(effect.interval) / (2 * 1.959964 * np.sqrt(variance)))
    return {
        "part": "against Greenwood",
        "people": n,
        "censored": share,
        "median": np.median(ratios),
        "most": max(ratios),
    }


def ratios(n, uptake, control, treated, draws):
    """Never-takers have twice the control's odds, and always-takers half those of the treated."""
    truths = {
        "risk_ratio": treated / control,
        "odds_ratio": treated / control * (1 - control) / (1 - treated),
    }
    row = {
        "part": "ratios",
        "people": n,
        "compliers": uptake,
        "risks": f"{control}, {treated}",
        "draws": draws,
    }
    for rng in generators("ratios", draws):
        z, x, kind = people(rng, n, uptake)
        risk = np.where(x, treated, control)
        y = rng.random(n) < expit(np.log(risk / (1 - risk)) - np.log(2) * kind)
        table = ivbits.Table.from_counts(np.bincount(4 * z + 2 * x + y, minlength=8).reshape(2, 2, 2))
        for name, truth in truths.items():
            missed = y.any() and misses(ivbits.complier_effect(table, estimand=name).confidence_set, truth)
            row[name] = row.get(name, 0) + missed / draws
    return row


def per_unit(strength, slope, variants, draws, n=3000):
    """The risk is log-linear, or logistic, in the treatment and in a confounder. About a tenth have the event."""
    row = {
        "part": "for each unit",
        "strength": strength,
        "ratio": np.exp(slope),
        "variants": variants,
        "draws": draws,
    }
    for rng in generators("unit", draws):
        z, (u, noise) = rng.binomial(2, 0.3, (variants, n)), rng.normal(size=(2, n))
        x = strength * (z - 0.6).sum(axis=0) / np.sqrt(0.42 * variants) + 0.6 * u + 0.6 * noise
        columns = {f"z{at}": one for at, one in enumerate(z)}
        for name, link in ("risk_ratio", np.exp), ("odds_ratio", expit):
            rows = pa.table(columns | {"x": x, "y": rng.random(n) < link(-2.5 + slope * x + 0.3 * u)})
            study = ivbits.adjust(rows, **ROLES | {"instrument": [*columns]}, amounts=[*columns], repeats=1)
            found = ivbits.complier_effect(study, estimand=name)
            row[name] = row.get(name, 0) + misses(found.confidence_set, np.exp(slope)) / draws
    return row


def run(quick):
    draws = 20 if quick else 400
    for design in CENSORING:
        yield censoring(design, 0.6, draws)
    yield censoring("by all, linear", 0.6, draws, yearly=True)
    yield censoring("by arm and treatment", 0.6, draws, n=400)
    for design in "by arm", "by all, crossed":
        yield bounds(design, min(draws, 100))
    for share in (0.3, 0.6):
        for n in (300, 2000):
            yield width(share, n, min(draws, 40))
    for n, uptake in (1000, 0.8), (1000, 0.2), (1000, 0.1), (1000, 0.02):
        for risks in (0.4, 0.2), (0.3, 0.8), (0.02, 0.005):
            yield ratios(n, uptake, *risks, draws)
    for setting in (0.5, 0.4, 1), (0.03, 0.4, 1), (0.3, 0.0, 6):
        yield per_unit(*setting, min(draws, 150))
