"""How often a study's interval holds the whole of the population's sharp bounds.

Some model that meets the limit attains each sharp end and gives the same data. So this is the coverage of an effect
that lies on a bound, at both ends at once. The sharp bounds come from the solver for tables, given the true law.
"""

from dataclasses import astuple, dataclass, field
from functools import cache
from typing import Any

import numpy as np
from scipy.special import entr, ndtri
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import ivbits
from benchmarks.studies import Design
from ivbits.core.variable import numbered
from ivbits.studies.twin import twin_limits

_STRATA = 60
_QUESTIONS = {
    "none": {},
    "ratio": {"estimand": "risk_ratio"},
    "treated": {"estimand": "effect_on_treated"},
}


@dataclass(frozen=True)
class Setting:
    """`questions` are asked of each study: "none" has no limit, "like" a benchmark, and the rest the true influence."""

    name: str
    design: Design
    rows: int
    studies: int
    questions: tuple[str, ...] = ("none", "true")
    options: dict[str, Any] = field(default_factory=dict)

    def study(self, seed: int) -> ivbits.Study:
        """Draw a study, and split it by a seed of its own."""
        design = self.design
        usual = {"instrument": "z", "treatment": "x", "outcome": "y", "covariates": design.names}
        usual |= {
            "cluster": "site" if design.clusters else None,
            "weight": "weight" if design.weighted else None,
        }
        return ivbits.adjust(design.draw(self.rows, [self.rows, seed]), rng=seed, **usual | self.options)


def _clean(**changes: Any) -> Design:
    """With no confounder and a limit of zero, the bounds meet, and only the learners' error can spoil them."""
    return Design(confounding=0.0, **changes)


_NO_COVARIATES = {"covariates": []}
_LEARNERS = (
    DummyClassifier(),
    LogisticRegression(),
    DecisionTreeClassifier(),
    RandomForestClassifier(20, min_samples_leaf=5),
)
SETTINGS = [
    Setting("Curved", Design(), 500, 20, ("none", "true", "treated")),
    Setting("Curved", Design(), 4000, 20, ("none", "true", "like")),
    Setting("Curved, 2 covariates", Design(covariates=2), 50_000, 4),
    Setting("Interacting", Design(shape="interacting"), 4000, 20),
    Setting("Not exchangeable", Design(imbalance=0.4, one_sided=True), 2000, 20, ("true",)),
    Setting("Poor overlap", Design(selection=3.0), 2000, 20),
    Setting("Weak instrument", Design(strength=0.2), 2000, 20),
    Setting("10 clusters, weights", Design(clusters=10, weighted=True), 2000, 20),
    Setting("No confounder, interacting", _clean(shape="interacting"), 500, 20),
    Setting("No confounder, interacting", _clean(shape="interacting"), 4000, 20),
    Setting("No confounder, 50 covariates", _clean(covariates=50), 1000, 10),
    *(
        Setting(f"No confounder, {type(one).__name__}", _clean(), 2000, 5, ("true",), {"learner": one})
        for one in _LEARNERS
    ),
    Setting("No covariates", Design(selection=0.0), 500, 200, ("none", "true", "treated"), _NO_COVARIATES),
    Setting("No covariates", Design(selection=0.0), 500, 40, ("ratio",), _NO_COVARIATES),
    Setting(
        "No covariates, irrelevant instrument",
        Design(selection=0.0, strength=0.0),
        500,
        200,
        options=_NO_COVARIATES,
    ),
]


def _covariates(design: Design, rows: int) -> Any:
    return np.random.default_rng(0).normal(size=(rows, design.covariates))


def population(setting: Setting) -> ivbits.Table:
    """Return the true law, at evenly spaced quantiles of the one index through which the covariates act."""
    design = setting.design
    v = _covariates(design, 1000 * _STRATA)
    cells = design.joint(v[np.argsort(design.index(v))[500::1000]]).sum(axis=1) / _STRATA
    axes = [numbered(name, 2) for name in "zxy"]
    if setting.options is _NO_COVARIATES:
        return ivbits.Table(cells.sum(axis=0, keepdims=True), *axes, exact=True)
    return ivbits.Table(cells, *axes, numbered("v", _STRATA), exact=True)


@cache
def benchmark(design: Design) -> ivbits.Influence:
    """Return the true influence of the first covariate."""
    nodes = ndtri((np.arange(100) + 0.5) / 100)
    v = np.repeat(_covariates(design, 2000), len(nodes), axis=0)
    v[:, 0] = np.tile(nodes, 2000)
    joint = design.joint(v).sum(axis=1).reshape(2000, len(nodes), 2, 2, 2)
    told = [
        (entr(seen.mean(axis=1)).sum() - entr(seen).sum() / len(nodes)) / 2000 / np.log(2)
        for seen in (joint.sum(axis=(3, 4)), joint.sum(axis=4), joint)
    ]
    return ivbits.Influence(*np.diff([0, *told]).tolist())


def _keywords(setting: Setting, question: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return what to ask of a study, and of the population."""
    if question == "like":
        twice = ivbits.Influence(
            *twin_limits(np.array(astuple(benchmark(setting.design))[:3]), 2, False, np.inf)
        )
        return {"like": "v0", "times": 2}, {"influence": twice}
    # Without the covariates, they are part of the confounder, so any limit that the population meets will do.
    limit = 0.15 if setting.options is _NO_COVARIATES else setting.design.truth.influence
    asked = {} if question == "none" else {"influence": limit, **_QUESTIONS.get(question, {})}
    return asked, asked


def answers(setting: Setting, seed: int) -> list[list[float]]:
    """Return, for each question, one study's interval and estimated bounds, which are NaN if it is falsified."""
    study = setting.study(seed)
    found = [ivbits.bounds(study, **_keywords(setting, question)[0]) for question in setting.questions]
    return [[*(one.interval or [np.nan] * 2), *(one.outer or [np.nan] * 2)] for one in found]


def summary(setting: Setting, found: list[list[list[float]]]) -> list[dict[str, Any]]:
    """Return a row for each question. A falsified study counts as a miss."""
    rows = []
    for question, (lower, upper, least, most) in zip(
        setting.questions, np.transpose(found, (1, 2, 0)), strict=True
    ):
        low = high = setting.design.truth.effect
        if setting.design.confounding or question != "true":
            low, high = ivbits.bounds(population(setting), **_keywords(setting, question)[1]).outer
        rows.append(
            {"setting": setting.name, "rows": setting.rows, "question": question, "studies": len(found)}
            | {"lower held": int((lower <= low).sum()), "upper held": int((high <= upper).sum())}
            | {"both": int(((lower <= low) & (high <= upper)).sum()), "falsified": int(np.isnan(lower).sum())}
            | {"sharp width": high - low, "width": np.nanmean(upper - lower)}
            | {"bias inward": max(np.nanmean(least - low), np.nanmean(high - most))}
        )
    return rows


def run(quick: bool) -> list[dict[str, Any]]:
    chosen = [(SETTINGS[0], 2)] if quick else [(setting, setting.studies) for setting in SETTINGS]
    return [
        row
        for one, studies in chosen
        for row in summary(one, [answers(one, seed) for seed in range(studies)])
    ]
