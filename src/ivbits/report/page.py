"""The report: one HTML page that needs no other file."""

import base64
import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.axes import Axes

from ivbits.core.arrays import Floats, Pair
from ivbits.core.assumptions import Influence
from ivbits.core.description import Description
from ivbits.core.table import Table
from ivbits.core.variable import Variable
from ivbits.errors import InputError
from ivbits.report import plots
from ivbits.report.files import PAGE_ENDINGS, Place, checked_target, write
from ivbits.report.plots.canvas import picture
from ivbits.report.plots.ranges import rungs
from ivbits.report.text.analysis import people, sections
from ivbits.report.text.complier import overturning
from ivbits.report.text.effect import estimate, named_entries
from ivbits.report.text.layout import printable
from ivbits.report.text.methods import methods, results_table
from ivbits.report.text.numbers import level, percent, span
from ivbits.results.analysis import Findings
from ivbits.results.bounds import Bounds
from ivbits.results.result import plain
from ivbits.version import __version__


@dataclass(frozen=True)
class Grid:
    """A table on the page. The first `labels` columns hold text, and the rest hold figures."""

    caption: str
    header: list[str]
    rows: list[list[str]]
    labels: int = 1


def write_page(
    analysis: Findings,
    path: Place,
    *,
    overwrite: bool,
    command: str | None,
    with_curves: Callable[[], Findings],
) -> None:
    """Write the report, as `Analysis.to_html` describes."""
    target = checked_target(path, PAGE_ENDINGS, overwrite=overwrite)
    if target.exists() and target.name == analysis.table.source:
        raise InputError(f"{str(target)!r} has the name of the data file. Choose another name.")
    arguments = "".join(f", {name}={_as_code(value)}" for name, value in analysis.options.items())
    call = f"ivbits.analyze(table{arguments}).to_html({target.name!r})  # table holds the data above"
    write(target, _page(with_curves(), command or call).encode())


def _as_code(value: object) -> str:
    return f"ivbits.{value!r}" if isinstance(value, Influence) else repr(plain(value))


def _page(analysis: Findings, command: str) -> str:
    environment = Environment(
        loader=PackageLoader("ivbits.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["text"] = printable
    table, (header, *rows), (paragraph, references) = (
        analysis.table,
        results_table(analysis),
        methods(analysis),
    )
    grids: dict[str, list[Grid]] = {"effect": [], "distribution": [_outcomes(analysis)]}
    if analysis.bounds is not None:
        grids["effect"] = [_strata(analysis.bounds), _others(analysis.bounds)]
    return environment.get_template("page.html").render(
        table=table,
        people=people(table),
        falsified=analysis.falsification is not None and analysis.falsification.falsified,
        sections=sections(analysis, tables=False),
        figures=_figures(analysis),
        grids=grids,
        results=Grid("The results, to paste into a paper. The sections above define them.", header, rows),
        latex=_latex(header, rows),
        counts=_counts(table) if isinstance(table, Table) else [],
        methods=paragraph,
        references=references,
        version=__version__,
        command=command,
    )


def _figures(analysis: Findings) -> dict[str, list[tuple[str, str]]]:
    """Return the plots that the results allow, each with its caption, by section."""
    table, bounds, classical, tipping = (
        analysis.table,
        analysis.bounds,
        analysis.classical,
        analysis.sensitivity,
    )
    found: dict[str, list[tuple[str, str]]] = {"strength": [], "effect": [], "overturn": []}
    if isinstance(table, Description) and table.overlap is not None and table.covariates:
        found["strength"].append(
            (
                _image(plots.overlap, table),
                "Overlap: each arm's fitted chance, among its own people and the others.",
            )
        )
    if bounds is not None and classical is not None:
        ladder = "; ".join(f"{name}: {_range(pair)}" for name, pair in rungs(bounds, classical).items())
        found["effect"].append(
            (
                _image(plots.ladder, bounds, classical),
                "What the assumptions add. Natural and Balke–Pearl bounds take the instrument to "
                f"be sound, with no limit on confounding. {ladder}.",
            )
        )
    if (
        analysis.complier is not None
        and analysis.complier.breakdown is not None
        and overturning(analysis.complier)
    ):
        caption = "The complier effect, if a hidden confounder explains these shares of variance."
        found["overturn"].append((_image(plots.complier_contour, analysis.complier), caption))
    if tipping is not None:
        assumptions = tipping.assumptions
        band = " The band holds at all limits together, so it is wider than the interval." * (not table.exact)
        curves = (
            (
                plots.influence_contour,
                tipping.influence_grid,
                "The decisive end of the range for everyone, under a confounder of any kind with at "
                "most this influence. The contours are interpolated.",
            ),
            (
                plots.confounding_curve,
                assumptions.most_entropy < math.inf and tipping.confounding_curve,
                f"The bounds as the limit on entropy varies, for a rare or discrete factor.{band}",
            ),
            (
                plots.leakage_curve,
                tipping.leakage_curve,
                "The bounds at the assumed confounding, if the instrument also reaches the outcome by another path.",
            ),
        )
        found["overturn"] += [(_image(draw, tipping), caption) for draw, shown, caption in curves if shown]
    return found


def _latex(header: list[str], rows: list[list[str]]) -> str:
    import pandas as pd

    cells = pd.DataFrame(
        [[printable(cell).replace("∞", "inf") for cell in row] for row in rows], columns=header
    )
    return str(cells.to_latex(index=False, escape=True, column_format="lrr")).replace("<", r"\textless{}")


def _image(draw: Callable[..., Axes], *results: object) -> str:
    """Embed a plot as an image, in which a browser runs nothing and fetches nothing."""
    return "data:image/svg+xml;base64," + base64.b64encode(picture(draw, *results, kind="svg")).decode()


def _range(pair: Pair | None) -> str:
    return "no model fits" if pair is None else span(pair)


def _ranges(table: Table | Description, sampled: Pair | None, given: Pair | None) -> list[str]:
    return [_range(pair) for pair in (sampled, given)[table.exact :]]


def _range_header(table: Table | Description, alpha: float) -> list[str]:
    return ["Bounds"] if table.exact else [f"{level(alpha)} confidence", "Without sampling error"]


def _strata(found: Bounds) -> Grid:
    table = found.table
    return Grid(
        f"The {found.estimand.name} in each {'stratum' if table.strata else 'subgroup'}. "
        "They share one limit on confounding.",
        ["" if table.strata is None else table.strata.name, "Share", *_range_header(table, found.alpha)],
        [
            [str(part.stratum), percent(part.share), *_ranges(table, part.interval, part.bounds)]
            for part in found.strata
        ],
    )


def _outcomes(analysis: Findings) -> Grid:
    table, found = analysis.table, analysis.potential_outcomes
    return Grid(
        f"The distribution of {table.outcome.name} if everyone had one treatment. The ranges hold together.",
        [table.treatment.name, "Quantity", *_range_header(table, found.alpha if found else 0.0)],
        [
            [str(entry.treatment), name, *_ranges(table, entry.band, entry.bounds)]
            for name, entry in ([] if found is None else named_entries(found))
        ],
        labels=2,
    )


def _others(found: Bounds) -> Grid:
    return Grid(
        "Familiar estimates, for orientation. None of them is the quantity that is bounded.",
        ["Estimate", "What it estimates", "Value"],
        [
            [
                other.name[0].upper() + other.name[1:],
                other.meaning,
                estimate(other),
            ]
            for other in found.comparisons
            if other.name != "Wald estimate"
        ],
        labels=2,
    )


def _counts(table: Table) -> list[Grid]:
    z, x, y = table.instrument, table.treatment, table.outcome

    def grid(caption: str, cells: Floats, *variables: Variable) -> Grid:
        """Give the last variable the columns, and each combination of the others a row."""
        *rows, last = variables
        names = product(*(variable.levels for variable in rows))
        figures = np.reshape(cells, (-1, len(last)))
        return Grid(
            caption,
            [*(variable.name for variable in rows), *map(last.phrase, range(len(last)))],
            [
                [*map(str, name), *(f"{cell:.6f}" if table.exact else f"{cell:,.0f}" for cell in row)]
                for name, row in zip(names, figures, strict=True)
            ],
            labels=len(rows),
        )

    what = "Probabilities" if table.exact else "Numbers of people" + ", unweighted" * bool(table.weights)
    if table.outcome_sample is not None:
        first = table.cells[0].sum(axis=2)
        first = first / first.sum(axis=1, keepdims=True) if table.exact else first
        return [
            grid(f"{what} in the first sample.", first, z, x),
            grid(f"{what} in the second sample.", table.outcome_sample, z, y),
        ]
    leading = [variable for variable in (table.strata, z) if variable is not None and len(variable) > 1]
    return [grid(f"{what}.", table.cells, *leading, x, y)]
