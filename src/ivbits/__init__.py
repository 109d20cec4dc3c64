"""Proven verdicts and effect bounds for instrumental variables under limited hidden confounding."""

from importlib import import_module
from typing import TYPE_CHECKING

from ivbits.version import __version__ as __version__

if TYPE_CHECKING:
    from ivbits import simulate as simulate
    from ivbits.api.adjust import adjust as adjust
    from ivbits.api.analysis import Analysis as Analysis
    from ivbits.api.analyze import analyze as analyze
    from ivbits.api.balance import balance as balance
    from ivbits.api.bounds import bounds as bounds
    from ivbits.api.classical import classical as classical
    from ivbits.api.common_entropy import common_entropy as common_entropy
    from ivbits.api.compare import Compared as Compared
    from ivbits.api.compare import compare as compare
    from ivbits.api.complier_effect import complier_effect as complier_effect
    from ivbits.api.edge_entropy import edge_entropy as edge_entropy
    from ivbits.api.extrapolate import extrapolate as extrapolate
    from ivbits.api.falsify import falsify as falsify
    from ivbits.api.latent_search import latent_search as latent_search
    from ivbits.api.least_influence import least_influence as least_influence
    from ivbits.api.potential_outcomes import potential_outcomes as potential_outcomes
    from ivbits.api.rank import rank as rank
    from ivbits.api.screen import screen as screen
    from ivbits.api.sensitivity import sensitivity as sensitivity
    from ivbits.api.strength import strength as strength
    from ivbits.core.assumptions import Assumptions as Assumptions
    from ivbits.core.assumptions import Influence as Influence
    from ivbits.core.description import Benchmark as Benchmark
    from ivbits.core.description import Description as Description
    from ivbits.core.description import Overlap as Overlap
    from ivbits.core.estimand import Estimand as Estimand
    from ivbits.core.follow_up import FollowUp as FollowUp
    from ivbits.core.table import Table as Table
    from ivbits.core.variable import Variable as Variable
    from ivbits.core.weights import Clusters as Clusters
    from ivbits.core.weights import Weights as Weights
    from ivbits.data.labels.bins import Cuts as Cuts
    from ivbits.data.labels.bins import InformativeCuts as InformativeCuts
    from ivbits.data.labels.bins import Quantiles as Quantiles
    from ivbits.data.margins import Yardsticks as Yardsticks
    from ivbits.data.margins import tabulate_two_samples as tabulate_two_samples
    from ivbits.data.margins import yardsticks as yardsticks
    from ivbits.data.tabulation import tabulate as tabulate
    from ivbits.errors import InputError as InputError
    from ivbits.errors import ProofError as ProofError
    from ivbits.examples import example as example
    from ivbits.report import plots as plots
    from ivbits.results.bounds import Bounds as Bounds
    from ivbits.results.bounds import Comparison as Comparison
    from ivbits.results.bounds import StratumBounds as StratumBounds
    from ivbits.results.checks import Association as Association
    from ivbits.results.checks import Balance as Balance
    from ivbits.results.checks import Monotonicity as Monotonicity
    from ivbits.results.classical import Classical as Classical
    from ivbits.results.complier import Adherence as Adherence
    from ivbits.results.complier import Coefficient as Coefficient
    from ivbits.results.complier import ComplierEffect as ComplierEffect
    from ivbits.results.complier import ComplierMean as ComplierMean
    from ivbits.results.complier import Difference as Difference
    from ivbits.results.complier import LocalEffect as LocalEffect
    from ivbits.results.complier import Pleiotropy as Pleiotropy
    from ivbits.results.complier import Robustness as Robustness
    from ivbits.results.complier import Units as Units
    from ivbits.results.complier import VarianceLimit as VarianceLimit
    from ivbits.results.complier import Variant as Variant
    from ivbits.results.edges import EdgeBound as EdgeBound
    from ivbits.results.edges import EdgeEntropy as EdgeEntropy
    from ivbits.results.edges import EdgeRanking as EdgeRanking
    from ivbits.results.edges import EdgeWitness as EdgeWitness
    from ivbits.results.edges import Separation as Separation
    from ivbits.results.extrapolation import AverageEffect as AverageEffect
    from ivbits.results.extrapolation import Extrapolation as Extrapolation
    from ivbits.results.falsification import Falsification as Falsification
    from ivbits.results.falsification import Violation as Violation
    from ivbits.results.latent_search import LatentSearch as LatentSearch
    from ivbits.results.least import CommonEntropy as CommonEntropy
    from ivbits.results.least import LeastInfluence as LeastInfluence
    from ivbits.results.potential_outcomes import Entry as Entry
    from ivbits.results.potential_outcomes import PotentialOutcomes as PotentialOutcomes
    from ivbits.results.ranking import Ranked as Ranked
    from ivbits.results.ranking import Ranking as Ranking
    from ivbits.results.ratio import ComplierRatio as ComplierRatio
    from ivbits.results.screening import Screened as Screened
    from ivbits.results.screening import Screening as Screening
    from ivbits.results.sensitivity import AttritionBreakdown as AttritionBreakdown
    from ivbits.results.sensitivity import Breakdown as Breakdown
    from ivbits.results.sensitivity import InfluenceBreakdown as InfluenceBreakdown
    from ivbits.results.sensitivity import InfluencePoint as InfluencePoint
    from ivbits.results.sensitivity import Multiple as Multiple
    from ivbits.results.sensitivity import Point as Point
    from ivbits.results.sensitivity import Sensitivity as Sensitivity
    from ivbits.results.strength import Strength as Strength
    from ivbits.results.witness import Witness as Witness
    from ivbits.stored import load as load
    from ivbits.studies.study import Study as Study
    from ivbits.tables.paper.latent_search import Sweep as Sweep

# Names load on first use, so that `ivbits --help` imports no solver.
_HOMES = {
    "adjust": "api.adjust",
    "Benchmark": "core.description",
    "Description": "core.description",
    "Overlap": "core.description",
    "Study": "studies.study",
    "load": "stored",
    "least_influence": "api.least_influence",
    "ProofError": "errors",
    "Estimand": "core.estimand",
    "Variable": "core.variable",
    "Clusters": "core.weights",
    "Weights": "core.weights",
    "Analysis": "api.analysis",
    "Bounds": "results.bounds",
    "Comparison": "results.bounds",
    "StratumBounds": "results.bounds",
    "Classical": "results.classical",
    "Falsification": "results.falsification",
    "Violation": "results.falsification",
    "LatentSearch": "results.latent_search",
    "CommonEntropy": "results.least",
    "LeastInfluence": "results.least",
    "Entry": "results.potential_outcomes",
    "PotentialOutcomes": "results.potential_outcomes",
    "Ranked": "results.ranking",
    "Ranking": "results.ranking",
    "Screened": "results.screening",
    "Screening": "results.screening",
    "AttritionBreakdown": "results.sensitivity",
    "Breakdown": "results.sensitivity",
    "InfluenceBreakdown": "results.sensitivity",
    "Multiple": "results.sensitivity",
    "InfluencePoint": "results.sensitivity",
    "Point": "results.sensitivity",
    "Sensitivity": "results.sensitivity",
    "Strength": "results.strength",
    "Witness": "results.witness",
    "compare": "api.compare",
    "Compared": "api.compare",
    "balance": "api.balance",
    "complier_effect": "api.complier_effect",
    "Association": "results.checks",
    "Balance": "results.checks",
    "Monotonicity": "results.checks",
    "Coefficient": "results.complier",
    "ComplierEffect": "results.complier",
    "ComplierMean": "results.complier",
    "LocalEffect": "results.complier",
    "Pleiotropy": "results.complier",
    "Variant": "results.complier",
    "Robustness": "results.complier",
    "Units": "results.complier",
    "VarianceLimit": "results.complier",
    "Sweep": "tables.paper.latent_search",
    "Yardsticks": "data.margins",
    "analyze": "api.analyze",
    "bounds": "api.bounds",
    "classical": "api.classical",
    "common_entropy": "api.common_entropy",
    "extrapolate": "api.extrapolate",
    "AverageEffect": "results.extrapolation",
    "Extrapolation": "results.extrapolation",
    "falsify": "api.falsify",
    "potential_outcomes": "api.potential_outcomes",
    "rank": "api.rank",
    "screen": "api.screen",
    "sensitivity": "api.sensitivity",
    "strength": "api.strength",
    "Assumptions": "core.assumptions",
    "Cuts": "data.labels.bins",
    "Influence": "core.assumptions",
    "InformativeCuts": "data.labels.bins",
    "InputError": "errors",
    "Quantiles": "data.labels.bins",
    "Table": "core.table",
    "FollowUp": "core.follow_up",
    "Adherence": "results.complier",
    "Difference": "results.complier",
    "ComplierRatio": "results.ratio",
    "edge_entropy": "api.edge_entropy",
    "EdgeBound": "results.edges",
    "EdgeEntropy": "results.edges",
    "EdgeRanking": "results.edges",
    "EdgeWitness": "results.edges",
    "Separation": "results.edges",
    "example": "examples",
    "latent_search": "api.latent_search",
    "plots": "report.plots",
    "simulate": "simulate",
    "tabulate": "data.tabulation",
    "tabulate_two_samples": "data.margins",
    "yardsticks": "data.margins",
}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'ivbits' has no attribute {name!r}")
    import_module("ivbits.report.text")  # It gives the results their words.
    module = import_module(f"ivbits.{_HOMES[name]}")
    return module if name in ("plots", "simulate") else getattr(module, name)


def __dir__() -> list[str]:
    return __all__
