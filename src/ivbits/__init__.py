"""Proven verdicts and effect bounds for instrumental variables under limited hidden confounding."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ivbits.analyses.bounds import bounds as bounds
    from ivbits.analyses.classical import classical as classical
    from ivbits.analyses.common_entropy import common_entropy as common_entropy
    from ivbits.analyses.falsify import falsify as falsify
    from ivbits.analyses.latent_search import latent_search as latent_search
    from ivbits.analyses.potential_outcomes import potential_outcomes as potential_outcomes
    from ivbits.analyses.rank import rank as rank
    from ivbits.analyses.screen import screen as screen
    from ivbits.analyses.sensitivity import sensitivity as sensitivity
    from ivbits.analyses.strength import strength as strength
    from ivbits.core.assumptions import Assumptions as Assumptions
    from ivbits.core.table import Table as Table
    from ivbits.data import simulate as simulate
    from ivbits.data.bins import Cuts as Cuts
    from ivbits.data.bins import InformativeCuts as InformativeCuts
    from ivbits.data.bins import Quantiles as Quantiles
    from ivbits.data.examples import example as example
    from ivbits.data.margins import tabulate_two_samples as tabulate_two_samples
    from ivbits.data.margins import yardsticks as yardsticks
    from ivbits.data.tabulation import tabulate as tabulate
    from ivbits.errors import InputError as InputError
    from ivbits.report import plots as plots
    from ivbits.study import analyze as analyze

__version__ = "0.1.0"

# Names load on first use, so that `ivbits --help` imports no solver.
_HOMES = {
    "analyze": "study",
    "bounds": "analyses.bounds",
    "classical": "analyses.classical",
    "common_entropy": "analyses.common_entropy",
    "falsify": "analyses.falsify",
    "potential_outcomes": "analyses.potential_outcomes",
    "rank": "analyses.rank",
    "screen": "analyses.screen",
    "sensitivity": "analyses.sensitivity",
    "strength": "analyses.strength",
    "Assumptions": "core.assumptions",
    "Cuts": "data.bins",
    "InformativeCuts": "data.bins",
    "InputError": "errors",
    "Quantiles": "data.bins",
    "Table": "core.table",
    "example": "data.examples",
    "latent_search": "analyses.latent_search",
    "plots": "report.plots",
    "simulate": "data.simulate",
    "tabulate": "data.tabulation",
    "tabulate_two_samples": "data.margins",
    "yardsticks": "data.margins",
}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'ivbits' has no attribute {name!r}")
    module = import_module(f"ivbits.{_HOMES[name]}")
    return module if name in ("plots", "simulate") else getattr(module, name)


def __dir__() -> list[str]:
    return __all__
