"""Level and width with invalid variants, against the weighted median and MR-Egger.

Ours is the set at the true number of invalid variants, which the other two are not told. They are written here from
their definitions, on each variant's own regressions, in the same sample.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, ndtri, stdtrit

from ivbits.complier.estimator import Design, moment_of
from ivbits.complier.pleiotropy import trimmed_test
from ivbits.complier.projection import Columns
from ivbits.inference.variance import Sample
from ivbits.results.complier import hull

EFFECT = 0.3


@dataclass(frozen=True)
class Genetics:
    """Each variant moves the treatment, with an F near `strength`. Some are `invalid`, and have a direct effect.

    Attributes:
        size: Of a direct effect, in standard errors, times a draw from 0.5 to 1.5.
        linkage: The chance that an allele copies its neighbour's, in blocks of five, which is their correlation.
        cases: If given, the outcome is a disease on which the treatment has no effect, and about this share have it.
        controls: The share of the others who are sampled.
    """

    variants: int
    invalid: int
    both_ways: bool = False
    size: float = 6.0
    strength: float = 30.0
    linkage: float = 0.0
    cases: float = 0.0
    controls: float = 1.0
    people: int = 4000

    def draw(self, rng):
        """Return the genotypes, the treatment and the outcome."""
        count, people = self.variants, self.people
        frequency = np.repeat(rng.uniform(0.1, 0.5, count), 5)[:count]
        alleles = rng.random((count, 2, people), np.float32) < frequency[:, None, None]
        for at in range(count if self.linkage else 0):
            if at % 5:
                np.copyto(alleles[at], alleles[at - 1], where=rng.random((2, people)) < self.linkage)
        genotypes = alleles.sum(axis=1).T * 1.0
        standard = (genotypes - 2 * frequency) / np.sqrt(2 * frequency * (1 - frequency) * people)
        hidden, first, second = rng.normal(size=(3, people)) / np.sqrt(2)
        x = standard @ rng.uniform(0.5, 1.5, count) * np.sqrt(self.strength) + hidden + first
        direct = rng.uniform(0.5, 1.5, self.invalid) * rng.choice([1, 1 - 2 * self.both_ways], self.invalid)
        rest = standard[:, rng.permutation(count)[: self.invalid]] @ direct * self.size + hidden + second
        if not self.cases:
            return genotypes, x, EFFECT * x + rest
        ill = rng.random(people) < expit(rest + np.log(self.cases) - 0.5)
        kept = ill | (rng.random(people) < self.controls)
        return genotypes[kept], x[kept], 1.0 * ill[kept]


def ours(genotypes, x, y, invalid):
    """Return the hull of the set that `complier_effect(study, invalid=...)` gives, without reading a file."""
    sample = Sample(np.ones(len(x)), np.ones(len(x)))
    test = trimmed_test(moment_of(Design(sample, Columns.of(x), Columns((), genotypes), np.c_[y, x])), 0.05)
    return hull(test.sets()[invalid])


def summaries(genotypes, x, y):
    """Return each variant's slopes and their errors, turned so as to raise the treatment. Axes (response, variant)."""
    centred, responses = genotypes - genotypes.mean(axis=0), np.array([x - x.mean(), y - y.mean()])
    squares = (centred**2).sum(axis=0)
    slopes = responses @ centred / squares
    errors = np.sqrt(((responses**2).sum(axis=1)[:, None] / squares - slopes**2) / (len(x) - 2))
    return slopes * np.sign(slopes[0]), errors


def weighted_median(slopes, errors, rng):
    """Return the interval from the ratios' weighted median, with a parametric bootstrap's standard error."""
    weights = (slopes[0] / errors[1]) ** 2

    def median(one):
        order = np.argsort(ratios := one[1] / one[0])
        return np.interp(0.5, (weights[order].cumsum() - weights[order] / 2) / weights.sum(), ratios[order])

    error = np.std([median(one) for one in rng.normal(slopes, errors, (200, *slopes.shape))])
    return median(slopes) + np.array([-1, 1]) * ndtri(0.975) * error


def egger(slopes, errors):
    """Return the interval for the slope of a weighted regression with an intercept, allowing for overdispersion."""
    columns, freedom = np.c_[np.ones(slopes.shape[1]), slopes[0]] / errors[1][:, None], slopes.shape[1] - 2
    fit, (left,) = np.linalg.lstsq(columns, slopes[1] / errors[1])[:2]
    error = np.sqrt(np.linalg.inv(columns.T @ columns)[1, 1] * max(left / freedom, 1))
    return fit[1] + np.array([-1, 1]) * stdtrit(freedom, 0.975) * error


CASES = [
    *(
        (Genetics(count, round(share * count), both_ways, people=max(4000, 20 * count)), draws)
        for count, draws in ((10, 400), (50, 200), (500, 20))
        for share, both_ways in ((0.1, False), (0.3, False), (0.3, True))
    ),
    (Genetics(50, 0), 200),
    (Genetics(50, 15, size=2), 200),
    (Genetics(50, 5, size=20), 200),
    (Genetics(50, 5, strength=2), 200),
    (Genetics(50, 5, linkage=0.8, size=20), 200),
    (Genetics(50, 0, cases=0.01), 200),
    (Genetics(50, 5, size=60, cases=0.02, controls=0.05, people=20_000), 200),
]


def run(quick: bool) -> list[dict]:
    """Return the share of misses and the median width of each method. An empty set misses, and has no width."""
    rows = []
    for seed, (case, draws) in enumerate(CASES[:1] if quick else CASES):
        rng, intervals = np.random.default_rng(seed), []
        for _ in range(5 if quick else draws):
            data = case.draw(rng)
            each = summaries(*data)
            intervals.append([ours(*data, case.invalid), weighted_median(*each, rng), egger(*each)])
        (lower, upper), truth = np.array(intervals).T, 0 if case.cases else EFFECT
        row = {**vars(case), "draws": len(intervals)}
        for name, low, high in zip(("ours", "median", "egger"), lower, upper, strict=True):
            row[f"{name}_misses"] = 1 - np.mean((low <= truth) & (truth <= high))
            row[f"{name}_width"] = np.nanmedian(high - low)
        rows.append(row)
    return rows
