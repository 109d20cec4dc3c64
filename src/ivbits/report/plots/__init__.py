"""Pictures of results. Each draws on the Matplotlib `ax` given, or on a new figure, and returns the axes."""

from ivbits.report.plots.arms import overlap
from ivbits.report.plots.complier import complier_contour
from ivbits.report.plots.curves import confounding_curve, influence_curve, leakage_curve
from ivbits.report.plots.extrapolation import extrapolation_curve
from ivbits.report.plots.follow_up import horizons, risk_curves
from ivbits.report.plots.graph import graph
from ivbits.report.plots.ranges import ladder, ranking
from ivbits.report.plots.surfaces import influence_contour, limit_map
from ivbits.report.plots.sweep import trade_off
from ivbits.report.plots.variants import variant_scatter

__all__ = [
    "complier_contour",
    "confounding_curve",
    "extrapolation_curve",
    "graph",
    "horizons",
    "influence_contour",
    "influence_curve",
    "ladder",
    "leakage_curve",
    "limit_map",
    "overlap",
    "ranking",
    "risk_curves",
    "trade_off",
    "variant_scatter",
]
