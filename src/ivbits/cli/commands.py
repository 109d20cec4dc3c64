"""One command for each question, and one for all of them."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

import ivbits
from ivbits.cli import options
from ivbits.cli.options import Command, Group, flag, option, plot
from ivbits.core.progress import showing

if TYPE_CHECKING:
    from ivbits.cli.run import Run

Action = Callable[["Run"], None]

_TRIAL = "trial.csv -z assigned -x took -y improved"
_DATA = (options.TABLE, options.READING)
_DATA_OR_STUDY = (*_DATA, options.ADJUSTING)
_CURVE_PLOTS = (
    plot("--plot", "the bounds against the limit on confounding"),
    plot("--contour", "the bounds over the influence on the treatment and on the outcome"),
)
_SCATTER = plot("--scatter", "each instrument's effects on the treatment and the outcome")
_RISKS = plot("--risk-plot", "each arm's risk over --time")
_MAP_VALUES = {"confounding_values": 11, "leakage_values": 6}


class _Program(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(cls=_Program, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(ivbits.__version__, message="ivbits %(version)s")
def program() -> None:
    """Test an instrumental variable, estimate the LATE, and bound the ATE under a limit on hidden confounding.

    FILE is a text, Parquet, Excel, Stata, SPSS, SAS or R file, or - for standard input. Each command has its
    own --help.

    \b
    Examples:
      ivbits analyze --example vitamin_a --confounding 0.025
      ivbits analyze trial.csv -z assigned -x took -y improved --report report.html
    """


def _save_curves(run: "Run", found: "ivbits.Sensitivity") -> None:
    """Draw the curve along the kind of limit that was given, or else along entropy where there is such a curve."""
    by_influence = found.assumptions.influence or not found.confounding_curve
    run.save("plot", "influence_curve" if by_influence else "confounding_curve", found)
    run.save("contour", "influence_contour", found)


def _command(
    *groups: Group, output: Sequence[click.Option] = (), examples: Sequence[str]
) -> Callable[[Action], None]:
    def register(action: Action) -> None:
        @wraps(action)
        def callback(**given: Any) -> None:
            from ivbits.cli.run import Run

            with showing("", False) if given.pop("quiet") else nullcontext():
                action(Run(given, options.keywords(output)))

        files = [*output, options.OVERWRITE] if output else []
        shown = [*groups, ("Output", [options.JSON, *files, options.QUIET])]
        program.command(cls=Command, groups=shown, examples=examples)(callback)

    return register


@_command(
    *_DATA_OR_STUDY,
    options.ASSUMPTIONS,
    options.ESTIMAND,
    (
        "Further answers",
        [
            options.INVALID,
            *options.TIPPING,
            flag("--distribution", "Also bound the outcome's distribution and quartiles."),
            flag("--details", "Print every figure, and not only one screen."),
        ],
    ),
    options.PRECISION,
    output=[
        options.REPORT,
        *_CURVE_PLOTS,
        plot("--ladder", "the bounds from no assumptions to yours"),
        _SCATTER,
        _RISKS,
        plot("--horizon-plot", "the LATE and the bounds at five horizons up to --horizon"),
    ],
    examples=[
        "--example vitamin_a --confounding 0.025",
        f"{_TRIAL} --count n --empty 0,1 --confounding 0.5 --json",
        "savings.csv -z e401k -x p401k -y nettfa --bins nettfa=0,10 --distribution",
    ],
)
def analyze(run: "Run") -> None:
    """Give the LATE, the ATE, and what would overturn each."""
    earlier = run.earlier() if "horizon_plot" in run.outputs else []
    analysis = run.ask(ivbits.analyze, run.data(continuous=True))
    run.save("risk_plot", "risk_curves", analysis.table)
    run.save("horizon_plot", "horizons", [*earlier, analysis])
    if run.outputs.keys() - {"risk_plot", "horizon_plot"}:
        analysis = analysis.with_curves()
    if "report" in run.outputs:
        analysis.to_html(run.outputs["report"], overwrite=run.overwrite, command=run.command_line)
        run.announce(run.outputs["report"])
    if analysis.sensitivity is not None:
        _save_curves(run, analysis.sensitivity)
        run.save("ladder", "ladder", analysis.bounds, analysis.classical)
    elif analysis.complier is not None:
        run.save("contour", "complier_contour", analysis.complier)
        if unmade := run.outputs.keys() & {"plot", "ladder"}:
            raise click.UsageError(
                f"--{min(unmade)} draws bounds, which need two levels to compare and an event or a mean."
            )
    run.save("scatter", "variant_scatter", analysis.complier)
    run.show(analysis, None)


@_command(
    *_DATA,
    options.INSTRUMENT_ASSUMPTIONS,
    options.PRECISION,
    examples=["--example asia", f"{_TRIAL} --count n --not-exchangeable"],
)
def entropy(run: "Run") -> None:
    """Find how much entropy a hidden confounder needs."""
    run.show(run.ask(ivbits.common_entropy), "common_entropy")


@_command(*_DATA_OR_STUDY, options.INSTRUMENT_ASSUMPTIONS, options.PRECISION, examples=["--example lipid"])
def influence(run: "Run") -> None:
    """Find how much hidden influence the data need."""
    run.show(run.ask(ivbits.least_influence), "least_influence")


@_command(
    *_DATA_OR_STUDY,
    options.ASSUMPTIONS,
    options.PRECISION,
    examples=["--example drug --confounding 0.3", "--example flu --no-defiers"],
)
def falsify(run: "Run") -> None:
    """Test whether the data rule the instrument out.

    A falsified instrument is a result, and exits with 0.
    """
    run.show(run.ask(ivbits.falsify), "falsification")


@_command(
    *_DATA_OR_STUDY,
    options.ASSUMPTIONS,
    options.ESTIMAND,
    options.PRECISION,
    output=[plot("--plot", "the bounds from no assumptions to yours")],
    examples=["--example lipid --confounding 0.5", f"{_TRIAL} --count n --estimand risk_ratio"],
)
def bounds(run: "Run") -> None:
    """Bound the identified set of the ATE, the ATT or a ratio."""
    table = run.data()
    found = run.ask(ivbits.bounds, table)
    if run.outputs:
        asked = run.take("budget", *options.keywords(options.ESTIMAND[1]))
        run.save("plot", "ladder", found, ivbits.classical(table, **asked))
    run.show(found, "bounds")


@_command(
    *_DATA_OR_STUDY,
    options.ASSUMPTIONS,
    options.ESTIMAND,
    (
        "The curves",
        [*options.TIPPING, *options.CURVES, flag("--grid", "Also bound it at every pair of the two limits.")],
    ),
    options.PRECISION,
    output=[
        *_CURVE_PLOTS,
        plot("--leakage-plot", "the bounds against the limit on leakage"),
        plot("--map", "the map of both limits, which implies --grid,"),
    ],
    examples=["--example lipid --threshold 0.3 --confounding-values 0.4,0.6,1 --leakage-values 0"],
)
def sensitivity(run: "Run") -> None:
    """Find what would overturn the conclusion."""
    if "map" in run.outputs or "grid" in run.options:
        run.options = {**_MAP_VALUES, **run.options, "grid": True}
    run.options["contour"] = "contour" in run.outputs
    found = run.ask(ivbits.sensitivity)
    _save_curves(run, found)
    run.save("leakage_plot", "leakage_curve", found)
    run.save("map", "limit_map", found)
    run.show(found, "sensitivity")


@_command(
    *_DATA_OR_STUDY,
    options.ASSUMPTIONS,
    (
        "The distribution",
        [
            option(
                "--under treatments", "LEVEL", "A treatment level. Repeatable. Default: all.", multiple=True
            ),
            options.QUANTILES,
        ],
    ),
    options.PRECISION,
    examples=["savings.csv -z e401k -x p401k -y nettfa --bins nettfa=q4 --quantiles 0.5"],
)
def distribution(run: "Run") -> None:
    """Bound the outcome's distribution and quantiles."""
    run.show(run.ask(ivbits.potential_outcomes), "potential_outcomes")


@_command(
    *_DATA_OR_STUDY,
    ("A hidden confounder of the instrument", options.VARIANCE_LIMITS),
    ("Several instruments", [options.INVALID]),
    (
        "The effect",
        [
            option(
                "--estimand",
                "NAME",
                "risk_difference (default), risk_ratio or odds_ratio.",
                options.underscored,
            ),
            *options.CONTRAST,
            options.ALPHA,
        ],
    ),
    output=[plot("--plot", "the confidence set against a confounder's strength"), _SCATTER, _RISKS],
    examples=[
        "--example lipid --share 0.05",
        "card.csv -z nearc4 -x educ -y lwage --adjust exper,black,south,smsa --like smsa",
    ],
)
def complier(run: "Run") -> None:
    """Estimate the complier average causal effect (LATE, CACE).

    The treatment and the outcome may be continuous. Repeat -z for more instruments.
    """
    found = run.ask(ivbits.complier_effect, run.data(rows=True))
    difference = getattr(found, "difference", found)
    run.save("plot", "complier_contour", difference)
    run.save("scatter", "variant_scatter", difference)
    run.save("risk_plot", "risk_curves", found.table)
    run.show(found, "complier_effect")


@_command(
    *_DATA_OR_STUDY,
    ("A hidden factor that changes take-up and the effect", options.VARIANCE_LIMITS[:2]),
    ("The effect", [*options.CONTRAST, options.ALPHA]),
    output=[plot("--plot", "the interval against the factor's strength")],
    examples=["savings.csv -z e401k -x p401k -y nettfa --adjust inc,age --like inc"],
)
def extrapolate(run: "Run") -> None:
    """Carry the complier effect over to everyone (ATE, ATT).

    Confounding has no limit. It needs --adjust, and a benchmark in --like.
    """
    found = run.ask(ivbits.extrapolate, run.data(rows=True))
    run.save("plot", "extrapolation_curve", found)
    run.show(found, "extrapolation")


@_command(
    *_DATA_OR_STUDY,
    ("The tests", [options.ALPHA]),
    examples=["card.csv -z nearc4 -x educ -y lwage --adjust black,south,smsa --placebos IQ"],
)
def balance(run: "Run") -> None:
    """Test the instrument's link to covariates and placebo outcomes."""
    run.show(run.ask(ivbits.balance), "balance")


@_command(
    options.CANDIDATES,
    options.READING,
    ("Sampling error and effort", [options.ALPHA, options.BUDGET, options.SEED]),
    output=[plot("--plot", "the scores")],
    examples=["card.csv --candidates nearc2,nearc4 -x educ -y lwage --bins educ=12 --bins lwage=q2"],
)
def rank(run: "Run") -> None:
    """Rank a few candidate instruments.

    The score is the hidden confounding that each needs. Each is judged with the others held fixed.
    For many candidates, use screen.
    """
    found = run.ask(ivbits.rank, run.file())
    run.save("plot", "ranking", found)
    run.show(found, "ranking")


@_command(
    options.CANDIDATES,
    options.READING,
    (
        "The tests",
        [
            options.INFLUENCE,
            options.CONFOUNDING,
            options.ALPHA,
            option(
                "--control",
                "NAME",
                "What alpha limits: family (default), the chance of any false rejection, or discovery, their share.",
            ),
            option("--workers", "N", "The number of processes. Default: one for each core.", type=int),
            options.BUDGET,
            options.SEED,
        ],
    ),
    examples=[
        "card.csv --candidates nearc2,nearc4 -x educ -y lwage --bins educ=12 --bins lwage=q2 --workers 1"
    ],
)
def screen(run: "Run") -> None:
    """Test many candidate instruments, one at a time."""
    run.show(run.ask(ivbits.screen, run.file()), "screening")


@_command(
    (
        "The graph",
        [
            option(
                "--graph",
                "TEXT",
                "A causal graph of the columns, as in 'z -> x; x -> y; x <-> y'.",
                required=True,
            ),
            option("--edge", "TEXT", "The edge to measure. Without it, every unjoined pair is ranked."),
            options.CONFOUNDING,
        ],
    ),
    (options.READING[0], [one for one in options.READING[1] if one.name != "covariates"]),
    ("Sampling error and effort", [options.ALPHA, options.BUDGET]),
    output=[plot("--plot", "the graph, with the edges that the data need,")],
    examples=["trial.csv --count n --graph 'assigned -> took -> improved' --edge 'took <-> improved'"],
)
def edges(run: "Run") -> None:
    """Measure a hidden variable on any edge of a causal graph."""
    found = run.ask(ivbits.edge_entropy, run.file(roles=()))
    run.save("plot", "graph", found)
    run.show(found, "edge_entropy")


@_command(
    *_DATA,
    (
        "The search",
        [
            option("--states", "N", "The hidden states. Default: the most levels in the table.", type=int),
            option("--grid", "N", "Make N by N runs over the two penalties. Default: 100.", type=int),
            option("--iterations", "N", "The iterations in each run. Default: 200.", type=int),
            option(
                "--threshold", "BITS", "The most information that counts as none. Default: 1e-5.", type=float
            ),
            options.NOT_EXCHANGEABLE,
            option("--threads", "N", "The most threads. Default: one for each core.", type=int),
            options.SEED,
        ],
    ),
    output=[plot("--plot", "the trade-off, as in the paper's Figure 3,")],
    examples=["--example asia --plot trade-off.png"],
)
def sweep(run: "Run") -> None:
    """Run the paper's Algorithm 1 over a grid of penalties.

    It estimates the confounding from above, so it can never falsify an instrument.
    For proven limits, use entropy.
    """
    found = run.ask(ivbits.latent_search, run.table())
    run.save("plot", "trade_off", found)
    run.show(found, "latent_search")
