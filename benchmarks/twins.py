"""Whether `like="v"` covers hidden twins of v: in exact populations, and in samples through the public functions.

The twins are the only confounders, and the treatment has no effect, so every range should hold zero.
"""

import itertools
import math
from collections.abc import Collection
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.special import entr, expit

import ivbits
from benchmarks.means import in_closed_form
from ivbits.complier.omitted_variable import TOGETHER
from ivbits.core.variable import numbered
from ivbits.studies.twin import twin_limits

_LOG_ODDS = {"binary": 0.0, "rare": -2.2}
_STRENGTHS = {"weak": 0.3, "moderate": 0.7, "strong": 1.2}
_CORRELATION = 0.7
# Of the axes (w, v, u, z, x, y).
_V, _U, _Z, _X, _Y = range(1, 6)


@dataclass(frozen=True)
class Twins:
    """An even coin w, a covariate v, and twins that have v's law given w. All act through one sum, on the log-odds.

    Attributes:
        law: Of v. A skewed one is exponential, and a rare one is yes for a tenth of people unless w moves it.
        strength: What one standard deviation of v adds to the log-odds of z, x and y, and to the continuous `amount`.
        exchangeable: Whether v alone moves the instrument, and its twins do not.
        push: What the instrument adds to the log-odds of x.
    """

    law: Literal["normal", "binary", "skewed", "rare"]
    strength: str
    correlated: bool
    times: int
    exchangeable: bool
    push: float = 2.0

    def _yes(self, w: Any) -> Any:
        return expit(_LOG_ODDS[self.law] + 1.5 * self.correlated * w)

    def _own(self, w: Any, drawn: Any) -> Any:
        """Return v less its mean given w, from a yes-or-no or from a standardised number."""
        if self.law in _LOG_ODDS:
            usual = expit(_LOG_ODDS[self.law])
            return (drawn - self._yes(w)) / math.sqrt(usual * (1 - usual))
        return math.sqrt(1 - self.correlated * _CORRELATION**2) * drawn

    def _model(self, w: Any, v: Any, u: Any) -> tuple[Any, Any, Any]:
        """From the own parts, return P(z = 1), P(x = 1 | z) with a last axis for z, and the outcomes' index."""
        slope = _STRENGTHS[self.strength]
        index = slope * (v + u) + 0.3 * w
        return (
            expit(index - slope * u * self.exchangeable),
            expit(index[..., None] + [-self.push / 2, self.push / 2]),
            index,
        )

    def _nodes(self, w: int) -> tuple[Any, Any]:
        if self.law in _LOG_ODDS:
            return self._own(w, np.arange(2)), np.array([1 - self._yes(w), self._yes(w)])
        skewed = self.law == "skewed"
        own, mass = np.polynomial.laguerre.laggauss(6) if skewed else np.polynomial.hermite_e.hermegauss(7)
        return self._own(w, own - skewed), mass / mass.sum()

    def population(self) -> tuple[Any, Any]:
        """Return the law of (w, v, u, z, x, y), and the mean of `amount` with the same axes. u is the twins' sum."""
        laws, means = [], []
        for w in (-1, 1):
            v, mass = self._nodes(w)
            u, share = sum(np.ix_(*[v] * self.times)), math.prod(np.ix_(*[mass] * self.times))
            offered, treated, index = self._model(w, v[:, None], u.ravel())
            z, x, y = (np.stack([1 - p, p], -1) for p in (offered, treated, expit(index)))
            laws.append(np.einsum("v,u,vuz,vuzx,vuy->vuzxy", mass / 2, share.ravel(), z, x, y))
            means.append(index[..., None, None, None])
        return np.array(laws), np.array(means)

    def draw(self, rows: int, rng: Any) -> pd.DataFrame:
        rng = np.random.default_rng(rng)
        w, shape = rng.choice([-1, 1], rows), (1 + self.times, rows)
        if self.law in _LOG_ODDS:
            drawn = (rng.random(shape) < self._yes(w)) * 1
            v = drawn[0]
        else:
            drawn = rng.exponential(size=shape) - 1 if self.law == "skewed" else rng.normal(size=shape)
            v = self._own(w, drawn[0]) + self.correlated * _CORRELATION * w
        own, *twins = self._own(w, drawn)
        offered, treated, index = self._model(w, own, sum(twins))
        z = (rng.random(rows) < offered) * 1
        x, y = (rng.random((2, rows)) < [treated[np.arange(rows), z], expit(index)]) * 1
        return pd.DataFrame({"w": w, "v": v, "z": z, "x": x, "y": y, "amount": index + rng.normal(size=rows)})


GRID = [
    Twins(*cell)
    for cell in itertools.product(
        ("normal", "binary", "skewed", "rare"), _STRENGTHS, (False, True), (1, 3), (False, True), (2.0, 6.0)
    )
]
# In the population, these come nearest to a miss: of the risk difference, and of the mean difference.
HARDEST = [Twins("normal", "weak", True, 1, True, 6.0), Twins("binary", "weak", True, 1, False, 6.0)]
SAMPLED = [
    Twins("normal", "moderate", False, 1, False),
    Twins("skewed", "moderate", True, 3, False),
    Twins("binary", "strong", False, 3, True),
    Twins("rare", "moderate", True, 1, True),
    HARDEST[0],
    Twins("binary", "strong", False, 1, False),
]


def _given(law: Any, values: Any, *hidden: int) -> Any:
    """Return the mean of some values, given all but some axes."""
    return (law * values).sum(hidden, keepdims=True) / law.sum(hidden, keepdims=True).clip(1e-300)


def _gains(law: Any) -> Any:
    """Return the bits that v saves on z, on x given z, and on y given both. Axes (part, w, v, 1, z, x, y)."""
    seen = law.sum(_U, keepdims=True)
    ratios = [seen.sum(later, keepdims=True) for later in ((_Z, _X, _Y), (_X, _Y), (_Y,), ())]
    return np.diff([np.log2(one / one.sum(_V, keepdims=True)) + 0 * seen for one in ratios], axis=0)


def _limits(twins: Twins, law: Any, amount: Any) -> tuple[Any, Any]:
    """Return v's true bits, and the limits that `like` sets from its true measures."""
    added = _given(law, amount, _U, _Y) - _given(law, amount, _V, _U, _Y)
    added = _given(law, added, _U, _Z, _Y)
    variances = (law.sum((_U, _Z, _X, _Y), keepdims=True) * added**2).sum(axis=(0, _V)).ravel()
    gains, every = _gains(law), tuple(range(1, law.ndim + 1))
    bits = own = (law * gains).sum(every)
    if twins.exchangeable:
        bits = np.r_[own[0], np.maximum((law * gains / 2 ** gains[0]).sum(every), 4 ** own[0] * own)[1:]]
    entropy = (
        entr(2 * law.sum((_U, _Z, _X, _Y))).sum() / 2 / math.log(2) if twins.law in _LOG_ODDS else math.inf
    )
    return own, twin_limits(np.append(bits, variances), twins.times, twins.exchangeable, entropy)


def _reach(ends: Any) -> float:
    """Return how far from the middle of a range zero is, in half widths. Above 1 is a miss."""
    return math.inf if ends is None else abs(ends[0] + ends[1]) / (ends[1] - ends[0])


def _of_risk(twins: Twins, law: Any, bits: Any) -> float:
    cells = law.sum(_U).reshape(-1, 2, 2, 2)
    table = ivbits.Table(cells, *(numbered(name, 2) for name in "zxy"), numbered("v", len(cells)), exact=True)
    found = ivbits.bounds(table, influence=ivbits.Influence(*bits), exchangeable=twins.exchangeable)
    # The proven bounds have a tolerance, which could hide a miss.
    return _reach(found.attained or found.outer)


def _of_mean(twins: Twins, law: Any, amount: Any, limits: Any) -> float:
    if np.isinf(limits[3:]).any():
        return 0.0
    joint, means = law.sum((_U, _Y)).reshape(-1, 2, 2), _given(law, amount, _U, _Y).reshape(-1, 2, 2)
    nats = np.r_[math.log(2) * limits[:2] + 1e-12, limits[3:]]
    return _reach(in_closed_form(joint, means, nats, twins.exchangeable))


def _of_compliers(twins: Twins, law: Any, outcome: Any, noise: float = 0.0) -> float:
    """Return the moment's bias over the most that docs/proofs/complier.md allows: the LATE's or the linear one's."""
    pair, reaches = (np.arange(2)[:, None, None], outcome), []
    seen = [_given(law, one, _U, _Z, _X, _Y) for one in pair]
    for scales in ((1 / (seen[0] * (1 - seen[0])), 1), (1, 1)):
        left = [scale * (one - mean) for scale, one, mean in zip(scales, pair, seen, strict=True)]
        moved = [
            scale * (mean - _given(law, mean, _V, _U, _Z, _X, _Y))
            for scale, mean in zip(scales, seen, strict=True)
        ]
        added, whole = (np.array([(law * one**2).sum() for one in both]) for both in (moved, left))
        allowed = twins.times * np.sqrt(
            np.prod(added * (1 + TOGETHER * added / (whole + np.array([0, noise]))))
        )
        reaches.append(abs((law * left[0] * left[1]).sum()) / allowed)
    return float(max(reaches))


def exact(twins: Twins) -> dict[str, Any]:
    """Return the `_reach` of each answer in the population, and of the risk difference under v's own influence."""
    law, amount = twins.population()
    own, limits = _limits(twins, law, amount)
    return asdict(twins) | {
        "uncorrected": _of_risk(twins, law, twins.times * own),
        "risk": _of_risk(twins, law, limits[:3]),
        "mean": _of_mean(twins, law, amount, limits),
        "complier, y": _of_compliers(twins, law, np.arange(2)),
        "complier, amount": _of_compliers(twins, law, amount, noise=1.0),
    }


def misses(twins: Twins, rows: int, seed: int, skipped: Collection[str] = ()) -> dict[str, bool]:
    """Ask each public function about one sample. A falsified limit is a miss, and a refusal is left out."""
    frame, like = twins.draw(rows, [rows, seed]), {"like": "v", "times": twins.times}
    event, amount = (
        ivbits.adjust(frame, instrument="z", treatment="x", outcome=name, covariates=["v", "w"])
        for name in ("y", "amount")
    )
    assumed = {"exchangeable": True} if twins.exchangeable else {}
    questions = {
        "risk": partial(ivbits.bounds, event, **assumed),
        "mean": partial(ivbits.bounds, amount, **assumed, estimand="mean_difference"),
        "complier, y": partial(ivbits.complier_effect, event),
        "complier, amount": partial(ivbits.complier_effect, amount),
    }
    found = {}
    for name in [name for name in questions if name not in skipped]:
        with suppress(ivbits.InputError):  # A weak v cannot always be told from zero.
            answer = questions[name](**like)
            found[name] = not (answer.interval and answer.interval[0] <= 0 <= answer.interval[1])
            if name == "risk":
                found["falsified"] = answer.falsification.falsified
    if "multiple" not in skipped:
        breakdown = ivbits.sensitivity(event, **assumed).multiples.get("v")
        found["multiple"] = breakdown is not None and breakdown.times >= twins.times
    return found


def sampled(twins: Twins, rows: int, draws: int, fewer: dict[str, int]) -> dict[str, Any]:
    """Count the misses. Some slow questions are asked of `fewer` draws."""
    found = pd.DataFrame(
        misses(twins, rows, seed, [name for name in fewer if seed >= fewer[name]]) for seed in range(draws)
    )
    counts = {name: f"{column.sum():.0f} of {column.count()}" for name, column in found.items()}
    return asdict(twins) | {"rows": rows} | counts


def run(quick: bool) -> list[dict[str, Any]]:
    cells = [(one, 2000, 20, {"multiple": 5}) for one in SAMPLED]
    cells += [(one, 200_000, 20, {"multiple": 0}) for one in HARDEST]
    return [
        *({"part": "exact"} | exact(one) for one in GRID[:: 47 if quick else 1]),
        *({"part": "misses"} | sampled(*cell) for cell in ([(SAMPLED[0], 2000, 1, {})] if quick else cells)),
    ]
