"""The report: one HTML page that needs no other file."""

import base64
import math
from collections.abc import Callable
from contextlib import suppress

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.axes import Axes

from ivbits.core.assumptions import Influence
from ivbits.core.record import plain
from ivbits.errors import InputError
from ivbits.report import plots
from ivbits.report.files import PAGE_ENDINGS, Place, checked_target, write
from ivbits.report.latex import latex
from ivbits.report.plots.canvas import picture
from ivbits.report.plots.ranges import rungs
from ivbits.report.text.analysis import TITLES, sections, subject, verdict
from ivbits.report.text.columns import column, grid, side_by_side
from ivbits.report.text.complier import has_sign
from ivbits.report.text.counts import counts
from ivbits.report.text.data import account
from ivbits.report.text.layout import once, printable
from ivbits.report.text.methods import methods
from ivbits.report.text.numbers import span
from ivbits.report.text.verdict import warning
from ivbits.results.analysis import Findings
from ivbits.version import __version__


def write_page(
    found: Findings, path: Place, *, overwrite: bool, command: str | None, with_curves: Callable[[], Findings]
) -> None:
    """Write the report, as `Analysis.to_html` describes."""
    target = checked_target(path, PAGE_ENDINGS, overwrite=overwrite)
    if target.exists() and target.name == found.table.source:
        raise InputError(f"{str(target)!r} has the name of the data file. Choose another name.")
    arguments = "".join(
        f", {name}=ivbits.{value!r}" if isinstance(value, Influence) else f", {name}={plain(value)!r}"
        for name, value in found.options.items()
    )
    call = f"ivbits.analyze(table{arguments}).to_html({target.name!r})  # table holds the data above"
    write(target, _page(with_curves(), command or call).encode())


def _page(found: Findings, command: str) -> str:
    environment = Environment(
        loader=PackageLoader("ivbits.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(text=printable, once=once)
    cells, notes = side_by_side({"Estimate": column(found)})
    results = grid(f"The results, to paste into a paper. {notes[0]}", ["Estimate"], cells)
    return environment.get_template("page.html").render(
        table=found.table,
        subject=subject(found),
        verdict=verdict(found),
        falsified=warning(found.falsification),
        titles=TITLES,
        sections=sections(found),
        figures=_figures(found),
        results=results,
        latex=latex(results, notes[:1]),
        counts=counts(found.table),
        methods=methods(found),
        version=__version__,
        command=command,
    )


def _figures(found: Findings) -> list[tuple[str, str, str]]:
    """Return the section, the caption and the image of each plot that the results allow."""
    figures = []

    def add(section: str, caption: str, draw: Callable[..., Axes], *results: object) -> None:
        with suppress(InputError):  # The results lack what this plot needs.
            # As an image, in which a browser runs nothing and fetches nothing.
            figures.append((section, caption, base64.b64encode(picture(draw, *results, kind="svg")).decode()))

    bounds, classical, tipping = found.bounds, found.classical, found.sensitivity
    add("findings", "Each arm's risk over time, allowing for censoring.", plots.risk_curves, found.table)
    if bounds and classical:
        ladder = "; ".join(f"{name}: {span(pair)}" for name, pair in rungs(bounds, classical).items())
        caption = (
            f"What the assumptions add. Natural and Balke–Pearl bounds set no limit on confounding. {ladder}."
        )
        add("effect", caption, plots.ladder, bounds, classical)
    if found.complier:
        caption = "Each instrument's effects, given the others, with bars of one standard error."
        add("complier", caption, plots.variant_scatter, found.complier)
    if found.complier and has_sign(found.complier):
        caption = "The complier effect, under a hidden confounder with these values of partial R²."
        add("overturn", caption, plots.complier_contour, found.complier)
    if found.extrapolation and found.extrapolation.covariates_only != found.extrapolation.no_limit:
        caption = "The effect for everyone, as a hidden factor that changes take-up and the effect grows."
        add("extrapolation", caption, plots.extrapolation_curve, found.extrapolation)
    if tipping:
        caption = (
            "The decisive end of the bounds, under a confounder of any kind. The contours are interpolated."
        )
        add("overturn", caption, plots.influence_contour, tipping)
        if tipping.assumptions.most_entropy < math.inf:
            caption = "The bounds as the limit on entropy varies, for a rare or discrete factor."
            add("overturn", caption, plots.confounding_curve, tipping)
        caption = "The bounds at the assumed confounding, if the exclusion restriction leaks."
        add("overturn", caption, plots.leakage_curve, tipping)
    if account(found.table).covariates:
        add("design", "Overlap: an arm's propensity score, in it and outside it.", plots.overlap, found.table)
    return figures
