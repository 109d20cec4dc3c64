"""The interval at and near a limit of zero: its width beside the textbook's, and its level."""

import math
import zlib
from functools import partial
from itertools import product

import numpy as np
from scipy import stats
from scipy.special import chdtri, expit, logit, xlogy

import ivbits
from benchmarks.calibration.cases import ACROSS, BY_ARM, INFORMATIVE
from benchmarks.calibration.designs import independent, lognormal, survey
from benchmarks.calibration.rates import ALPHA, asked_of, error, misses, sampling_of
from benchmarks.calibration.truths import Truth, binary, known, plain, stratified, unconfounded
from ivbits.core.arrays import normalised
from ivbits.tables.regions.textbook import textbook_law

FIRST_ALPHA = 0.95 * ALPHA  # What the second region leaves.
LINKS = {
    "risk_difference": (np.positive, np.positive),
    "risk_ratio": (np.log, np.exp),
    "odds_ratio": (logit, expit),
}


def wald_width(counts, estimand):
    """Return the width of the textbook interval from counts (z, x, y), on the log scale for a ratio."""
    cells = counts.sum(axis=0)
    sizes = cells.sum(axis=1)
    risks = cells[:, 1] / sizes
    variances = {
        "risk": (risks * (1 - risks) / sizes)[1:],
        "risk_ratio": (1 - risks) / cells[:, 1],
        "odds_ratio": 1 / cells,
    }.get(estimand, risks * (1 - risks) / sizes)
    return 2 * stats.norm.isf(ALPHA / 2) * math.sqrt(variances.sum())


def textbook_widths(quick):
    """The width from `bounds` over Wald's, for tables whose counts are their expectations."""
    rows, estimands = [], (*LINKS, "effect_on_treated", "risk")
    for name, uptake, risks, n in (
        ("no instrument, 100 and 300 events", (0.5,), (0.001, 0.003), 200_000),
        ("100 and 300 events", (0.3, 0.7), (0.001, 0.003), 200_000),
        ("10 and 10 events", (0.3, 0.7), (0.01, 0.01), 2000),
        ("10 and 20 events", (0.3, 0.7), (0.01, 0.02), 2000),
        ("common outcome", (0.3, 0.7), (0.3, 0.5), 1000),
        ("common outcome", (0.3, 0.7), (0.3, 0.5), 1_000_000),
    )[: 1 if quick else None]:
        counts = np.round(n * plain(uptake, risks)().joint[0])
        for limit, bits in product(("confounding", "influence"), (0, 1e-6, 1e-4, 1e-3)):
            ratios = []
            for estimand in estimands[: 1 if quick else None]:
                ends = ivbits.bounds(
                    ivbits.Table.from_counts(counts), estimand=estimand, **{limit: bits}
                ).interval
                ratios.append(
                    np.ptp(np.log(ends) if "ratio" in estimand else ends) / wald_width(counts, estimand)
                )
            rows.append({"case": name, "n": n, limit: bits, "least": min(ratios), "largest": max(ratios)})
    return rows


def exact_miss(sizes, risks, estimand, alpha):
    """Sum the chance that the likelihood-ratio interval misses, over all the counts in two groups of fixed sizes."""
    laws = [stats.binom(n, risk) for n, risk in zip(sizes, risks, strict=True)]
    events = np.array(list(product(*(np.arange(law.ppf(1e-5), law.isf(1e-5) + 1) for law in laws))))
    cells = np.stack([sizes - events, events], axis=2)
    control = expit(logit(risks[0]) + np.linspace(-4, 4, 1601))
    if estimand == "risk":
        pairs, cells[:, 0] = np.array([[0.5, risks[1]]]), 1
    else:
        link, inverse = LINKS[estimand]
        pairs = np.column_stack([control, inverse(link(control) + link(risks[1]) - link(risks[0]))])
        pairs = pairs[((pairs > 0) & (pairs < 1)).all(axis=1)]
    fitted = (cells.reshape(-1, 4) @ np.log(np.stack([1 - pairs, pairs], axis=2)).reshape(-1, 4).T).max(
        axis=1
    )
    deviances = 2 * (xlogy(cells, cells / cells.sum(axis=2, keepdims=True)).sum(axis=(1, 2)) - fitted)
    asked = ivbits.Estimand.of(ivbits.Table.from_counts(np.ones((1, 2, 2))), estimand=estimand)
    # The corrections only raise the radius.
    far = deviances > chdtri(1, alpha)
    far[far] = deviances[far] > [
        textbook_law(one[None], asked, math.inf).quantile(alpha) for one in cells[far]
    ]
    return float((laws[0].pmf(events[:, 0]) * laws[1].pmf(events[:, 1]))[far].sum())


def few_events(quick):
    """The exact level of the pooled interval at random designs, by the fewer events that a treatment expects."""
    random, rows = np.random.default_rng(1), []
    for (least, most), estimand in product(((2, 10), (10, 30)), (*LINKS, "risk")):
        rates = []
        for _ in range(2 if quick else 150):
            events = random.uniform(least, most) * random.permutation([1, 30 ** random.random() ** 2])
            events = np.sort(events)[::-1] if estimand == "risk" else events
            sizes = np.ceil(events / (0.5 * 100 ** -(random.random(2) ** 2)))
            rates.append([exact_miss(sizes, events / sizes, estimand, a * FIRST_ALPHA) for a in (1, 0.9)])
        row = {"events": f"{least} to {most}", "estimand": estimand, "designs": len(rates)}
        for name, own in zip(("no instrument", "pooled arms"), np.transpose(rates), strict=True):
            row |= {f"{name}, mean": own.mean(), f"{name}, worst": own.max()}
        rows.append(row)
    return rows


def normal_limit(quick):
    """The large-sample level where the truth is a few standard errors from no confounding.

    The pooled estimate has the bias b, and the arms' dependence the mean w. The region is taken to hold only the
    models on the line from there to no confounding, which overstates the misses. The bias allowed is 1.5·b, or more.
    """
    random, rows = np.random.default_rng(0), []
    samples, steps = 2000 if quick else 200_000, (0, 0.1, 0.2, 0.4, 0.7, 1, 1.5, 2, 3, 5, 10)
    for freedom in (1, 2, 4, 12, 100):
        noise, along = random.normal(size=(2, samples))
        rest = random.gamma((freedom - 1) / 2, 2, samples)
        own, (radius, whole) = (
            chdtri(1, 0.9 * FIRST_ALPHA),
            chdtri(freedom + 1, [FIRST_ALPHA, 0.1 * FIRST_ALPHA]),
        )
        rates = {}
        for b, w, more in product(steps, steps, (0, 0.3, 1, 3)):
            estimate, dependence, allowed = noise + b, along + w, 1.5 * b + more
            part = np.clip((estimate * b + dependence * w) / (b**2 + w**2 or 1), 0, 1)
            in_region = (estimate - part * b) ** 2 + (dependence - part * w) ** 2 + rest <= radius
            left = dependence - np.clip(dependence, 0, w * 3 / max(allowed, 3))
            fitting = estimate**2 <= np.minimum(own, whole - left**2 - rest)
            near = abs(estimate) <= math.sqrt(own) + allowed
            rates[b, w, more] = 1 - np.mean((in_region | fitting) & near)
        worst = max(rates, key=rates.get)
        row = {"freedom": freedom, "cells": len(rates), "at zero": rates[0, 0, 0], "worst": rates[worst]}
        rows.append(row | {"at": str(worst), "error": error(ALPHA, samples)})
    return rows


def confounded(n, uptake, risks, bias, state, limit, estimand="risk_difference"):
    """Return a truth with about `bias` standard errors of it, whose limit is its own entropy or influence.

    The confounder is a rare `state`, as (uptake, risks). Without one, it is an even factor that shifts both.
    """
    shift = bias * wald_width(n * plain(uptake, risks)().joint[0], "risk_difference") / 3.92
    if state is None:
        taking, size = np.mean(uptake), np.array([[-1], [1]]) * math.sqrt(shift / np.mean(risks) / 4)
        model = binary([0.5, 0.5], uptake + size * taking * np.ones(len(uptake)), risks * (1 + 2 * size))
    else:
        model = binary([1 - shift / 2, shift / 2], [uptake, state[0][: len(uptake)]], [risks, state[1]])
    bits = model.confounding if limit == "confounding" else model.influence.total
    return Truth(model.table.mass, known(model, estimand).value, {limit: bits}, estimand)


TAKERS, DEFIERS, NEVER = ((1, 1), (0, 1)), ((1, 0), (1, 1)), ((0, 0), (1, 0))
POPULATIONS = {
    "common": (1000, (0.3, 0.7), (0.3, 0.5)),
    "10 events": (2000, (0.3, 0.7), (0.01, 0.02)),
    "one-sided": (600, (0, 0.6), (0.1, 0.2)),
    "no instrument, 10 events": (1000, (0.5,), (0.02, 0.04)),
}


def cases():
    """Yield a name, a truth, its people and a way to draw them."""
    for (name, (n, *shape)), estimand in product(
        POPULATIONS.items(), ("risk_difference", "risk_ratio", "effect_on_treated", "risk")
    ):
        yield f"zero, {name}, {estimand}", plain(*shape, estimand=estimand)(), n, independent
    for count, n in ((5, 300), (5, 5000), (50, 500), (50, 1000), (50, 5000), (300, 6000)):
        yield f"zero, {count} strata, {n}", stratified(count)(), n, independent
        truth = stratified(count)()
        alone = Truth(truth.joint.sum(axis=1, keepdims=True), truth.value, truth.assumed)
        yield f"zero, no instrument, {count} strata, {n}", alone, n, independent
    yield "zero, 20 strata, rare outcome", stratified(20, rare=0.04)(), 1500, independent
    yield "zero, 30 uneven strata", stratified(30, skew=1.2)(), 3000, independent
    yield "zero, no effect, helps", plain(risks=(0.3, 0.3), response="helps")(), 1000, independent
    yield "zero, no link, no defiers", plain(uptake=(0.5, 0.5), no_defiers=True)(), 1000, independent
    # A count with a long tail.
    response = normalised(np.array([[0.4], [0.6]]) ** np.arange(10), 1)
    joint = np.array([[0.4, 0.1], [0.3, 0.2]])[None, :, :, None] * response
    for n in (60, 600):
        truth = Truth(joint, np.diff(response @ np.arange(10))[0], {"confounding": 0}, "mean_difference")
        yield f"zero, a skewed mean, {n}", truth, n, independent
    yield "zero, 4 levels", unconfounded(4), 300, independent
    for name, n, options in (
        ("log-normal weights", 300, {"spread": lognormal}),
        ("informative weights", 300, {"weight": INFORMATIVE}),
        ("20 clusters, arm by cluster", 600, {"clusters": 20, "shared": BY_ARM}),
        ("100 clusters across arms", 3000, {"clusters": 100, "shared": ACROSS}),
        ("100 clusters of twins", 1000, {"clusters": 100, "shared": (0, 1, 1, 1)}),
    ):
        yield f"zero, {name}", plain()(), n, partial(survey, **options)
    states = {"takers": TAKERS, "defiers": DEFIERS, "never-takers": NEVER, "even": None}
    for (name, shape), bias, (kind, state), limit in product(
        POPULATIONS.items(), (0.2, 0.7, 2), states.items(), ("confounding", "influence")
    ):
        if state is not None or (limit == "influence" and min(shape[1]) > 0):
            estimand = "risk_ratio" if "10" in name else "risk_difference"
            yield (
                f"{limit}, {name}, {kind}, {bias}",
                confounded(*shape, bias, state, limit, estimand),
                shape[0],
                independent,
            )
    # A handful of people make the arms differ, and bring next to no bias.
    for people, arms in product((4, 12, 40), (2, 12)):
        uptake = [(0, *[0.6] * (arms - 1)), (1, *[0.6] * (arms - 1))]
        model = binary([1 - people * arms / 2e6, people * arms / 2e6], uptake, [(0.3, 0.2), (0.3, 1)])
        truth = Truth(model.table.mass, model.effect, {"confounding": model.confounding})
        yield f"confounding, {arms} arms, {people // 2} cross over", truth, 1_000_000, independent
    # With a rare treatment and a rare outcome, the bias comes near its bound.
    for people in (3, 10, 30):
        model = binary([1 - people / 4e4, people / 4e4], [[0.05] * 12, [1] * 12], [(0.03, 0.03), (0, 1)])
        truth = Truth(model.table.mass, model.effect, {"confounding": model.confounding})
        yield f"confounding, 12 arms, rare treatment, {people} people", truth, 40_000, independent


def near_zero(quick):
    """The level by the shortcut."""
    samples, rows = 2 if quick else 1000, []
    for name, truth, n, draw in cases():
        random = np.random.default_rng([zlib.crc32(name.encode()), 0])
        drawn = (sampling_of(truth, draw(truth.joint, n, random)) for _ in range(samples))
        rate = np.mean([misses(truth, sampling, "interval") for sampling in drawn])
        rows.append({"case": name, "samples": samples, "interval": rate, "error": error(ALPHA, samples)})
    return rows


HARDEST = (
    "zero, common, effect_on_treated",
    "zero, no instrument, 10 events, risk_ratio",
    "zero, no effect, helps",
    "confounding, 2 arms, 2 cross over",
    "confounding, one-sided, never-takers, 0.2",
    "influence, common, never-takers, 0.2",
)


def near_zero_public(quick):
    """The level through `bounds`, and how often an interval is missing or narrow though nothing was falsified."""
    samples, rows = 2 if quick else 300, []
    for name, truth, n, draw in (case for case in cases() if case[0] in HARDEST):
        random, seen = np.random.default_rng(zlib.crc32(f"public {name}".encode())), []
        for _ in range(samples):
            table = draw(truth.joint, n, random)
            found = ivbits.bounds(table, **asked_of(truth), **truth.assumed)
            ends = found.interval or (math.inf, math.inf)
            width = found.interval and np.ptp(np.log(ends) if "ratio" in truth.estimand else ends)
            narrow = (width or 0.0) < 0.95 * wald_width(table.mass.sum(axis=0), truth.estimand)
            missed = not ends[0] <= truth.value <= ends[1]
            seen.append([missed, not found.interval, narrow, narrow and not found.falsification.falsified])
        names = ("interval", "empty", "narrow", "narrow, not falsified")
        rows.append(
            {"case": name, "samples": samples, **dict(zip(names, np.mean(seen, axis=0), strict=True))}
        )
    return rows
