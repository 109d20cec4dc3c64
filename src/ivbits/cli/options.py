"""The options, in the groups in which commands share them and `--help` shows them.

An option has the name of the library's keyword. One that is not given is not passed on, so each default
stands in one place.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any

import click

Group = tuple[str, Sequence[click.Parameter]]


def split(text: str) -> list[str]:
    r"""Split a list at its commas. A comma inside a name is written \,."""
    return [part.replace("\\,", ",").strip() for part in re.split(r"(?<!\\),", text)]


def keywords(declared: Sequence[click.Parameter]) -> list[str]:
    """Return the keywords under which options are passed on."""
    return [str(one.name) for one in declared]


def underscored(name: str) -> str:
    """Spell a name as the library does."""
    return name.replace("-", "_")


def _numbers(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a list of numbers with commas between them.") from None


def _count_or_numbers(text: str) -> int | list[float]:
    return int(text) if text.isdecimal() else _numbers(text)


def _influence(text: str) -> object:
    from ivbits import Influence

    parts = _by_column([part if "=" in part else f"total={part}" for part in split(text)])
    try:
        return Influence(**{part.strip(): float(bits) for part, bits in parts.items()})
    except (TypeError, ValueError):
        raise click.BadParameter(
            f"{text!r} is neither a number of bits, at least 0, nor such limits on the instrument, "
            "treatment and outcome, as in treatment=0.01,outcome=0.06."
        ) from None


def _joined(lists: Sequence[str]) -> list[str]:
    return [name for text in lists for name in split(text)]


def _by_column(settings: Sequence[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for setting in settings:
        column, _, value = setting.partition("=")
        if not column or not value:
            raise click.BadParameter(f"{setting!r} does not have the form COLUMN=VALUES.")
        if found.setdefault(column, value) != value:
            raise click.BadParameter(f"the column {column!r} is given twice.")
    return found


def _missing(settings: Sequence[str]) -> list[str] | dict[str, list[str]]:
    named = ["=" in setting for setting in settings]
    if not any(named):
        return _joined(settings)
    if not all(named):
        raise click.BadParameter("give codes either for every column or by column, not both.")
    return _lists_by_column(settings)


def _lists_by_column(settings: Sequence[str]) -> dict[str, list[str]]:
    return {column: split(text) for column, text in _by_column(settings).items()}


def option(
    names: str, metavar: str, about: str, read: Callable[[Any], object] | None = None, **settings: Any
) -> click.Option:
    """Declare an option. `read` turns its text into what the library takes."""

    def callback(context: click.Context, parameter: click.Parameter, value: object) -> object:
        return None if value in (None, ()) else read(value) if read else value

    return click.Option(names.split(), metavar=metavar, help=about, callback=callback, **settings)


def flag(names: str, about: str, value: bool = True) -> click.Option:
    """Declare an option that takes no value."""
    return click.Option(
        names.split(), help=about, is_flag=True, callback=lambda _, __, given: value if given else None
    )


def _columns(names: str, about: str, **settings: Any) -> click.Option:
    return option(names, "A,B,...", about, _joined, multiple=True, **settings)


FILE = click.Argument(["file"], required=False)
TREATMENT = option("-x --treatment", "COLUMN", "The treatment. Repeat it to merge columns.", multiple=True)
OUTCOME = option("-y --outcome", "COLUMN", "The outcome. Repeat it to merge columns.", multiple=True)

TABLE: Group = (
    "The table",
    [
        option(
            "-z --instrument",
            "COLUMN",
            "The instrument. Repeat it for several, or give a pattern: 'rs*'.",
            multiple=True,
        ),
        TREATMENT,
        OUTCOME,
        flag("--no-instrument", "Use the treatment and the outcome alone."),
        option("--example", "NAME", "In place of FILE: asia, drug, flu, homocysteine, lipid or vitamin_a."),
        option(
            "--outcome-rate",
            "P[,Q]",
            "For a case-control sample: the share of the population that has the event, or a range.",
            _numbers,
        ),
        option("--outcome-file", "FILE", "A second sample with the instrument and the outcome."),
        option(
            "--empty",
            "Z,X[,Y]",
            "Levels that the design rules out, as 0,1 if controls cannot be treated. Repeatable.",
            lambda cells: [split(cell) for cell in cells],
            multiple=True,
        ),
    ],
)

CANDIDATES: Group = (
    "The candidates",
    [
        _columns("--candidates", "The candidate instruments.", required=True),
        TREATMENT,
        OUTCOME,
        option("--relevance-alpha", "P", "The level of the tests of a link to the treatment.", type=float),
    ],
)

READING: Group = (
    "Reading the data",
    [
        option("--count", "COLUMN", "How many people each row stands for."),
        option("--weight", "COLUMN", "Survey weights."),
        option(
            "--time",
            "COLUMN",
            "The time to an event or to censoring. The outcome says which, with 0 for none.",
        ),
        option("--horizon", "T", "With --time: the outcome is whether the event came by then.", type=float),
        option("--probability", "COLUMN", "Each row's probability, if the rows are a known distribution."),
        option(
            "--cluster",
            "COLUMN",
            "Groups whose members were not sampled independently. With --adjust, repeat it for two ways.",
            read=lambda names: names[0] if len(names) == 1 else list(names),
            multiple=True,
        ),
        _columns("--covariates", "Columns whose combinations are the strata."),
        option(
            "--bins",
            "COLUMN=RULE",
            "Cut points (400,700), quantiles (q4) or informative cuts (mi3). Repeatable.",
            _by_column,
            multiple=True,
        ),
        option(
            "--missing",
            "[COLUMN=]A,B",
            "Codes that mean missing, in every column or in one. Repeatable.",
            _missing,
            multiple=True,
        ),
        option(
            "--levels",
            "COLUMN=A,B",
            "All of a column's levels, control first; or a real value that looks missing. Repeatable.",
            _lists_by_column,
            multiple=True,
        ),
        option("--decimal", "MARK", "The decimal mark, if a number such as 1,234 is ambiguous."),
        option("--sheet", "NAME", "The sheet of a workbook."),
        option("--encoding", "NAME", "The encoding, if not UTF-8, UTF-16 or Windows-1252."),
    ],
)

ADJUSTING: Group = (
    "Adjusting for covariates",
    [
        option(
            "--adjust",
            "A,B,...",
            "Covariates of any kind, in place of strata. With none (--adjust ''), no column needs bins.",
            lambda lists: [name for name in _joined(lists) if name],
            multiple=True,
        ),
        _columns("--fixed-effects", "Covariates whose every value is a level."),
        option(
            "--formula",
            "'Y ~ V | FE | X ~ Z'",
            "A linear model in fixest's syntax, in place of -z, -x, -y and those two.",
        ),
        flag("--linear", "Enter the covariates as they are, with no learnt nuisance model."),
        flag("--randomized", "The instrument was drawn by lottery, within any fixed effects."),
        _columns("--amounts", "Instruments or covariates whose whole numbers measure something."),
        _columns("--categories", "Those whose whole numbers only name something."),
        option(
            "--blanks", "drop|keep", "Rows that lack a covariate. Default: drop, or keep if --randomized."
        ),
        _columns("--subgroups", "Also give the effect within each level of these."),
        _columns("--placebos", "Outcomes that the treatment cannot have changed."),
        option(
            "--repeats", "N", "How often to split the rows into folds. Default: by their number.", type=int
        ),
        option("--seed rng", "N", "The seed of the splits. Default: 0.", type=int),
    ],
)

CONFOUNDING = option(
    "--confounding",
    "BITS",
    "The most entropy of hidden confounding (theta), for a rare or discrete factor. Default: no limit.",
    type=float,
)
INFLUENCE = option(
    "--influence",
    "BITS|PART=BITS,...",
    "The most that hidden confounding of any kind tells about the data: a total, or parts, as in "
    "treatment=0.01,outcome=0.06. Default: no limit.",
    _influence,
)
NOT_EXCHANGEABLE = flag(
    "--not-exchangeable exchangeable", "The instrument may depend on the hidden factors.", value=False
)
_ABOUT_INSTRUMENT = [
    option(
        "--leakage",
        "BITS",
        "The most entropy of a leak past the exclusion restriction (phi). Default: 0.",
        type=float,
    ),
    NOT_EXCHANGEABLE,
    flag(
        "--no-defiers",
        "Monotonicity: the instrument moves everyone the same way, along its --levels, if given.",
    ),
]
INSTRUMENT_ASSUMPTIONS: Group = ("Assumptions", _ABOUT_INSTRUMENT)
ASSUMPTIONS: Group = (
    "Assumptions",
    [
        INFLUENCE,
        option(
            "--like",
            "A,B,...",
            "With --adjust: hidden confounding has no more influence than a twin of these, on the instrument too.",
            split,
        ),
        option("--times", "K", "With --like: this many twins. Default: 1.", type=float),
        flag(
            "--exchangeable randomised", "With --like: the instrument is independent of the hidden factors."
        ),
        CONFOUNDING,
        option("--prevalence", "SHARE", "The confounder is one yes-or-no factor, this common.", type=float),
        option("--marginal", "P,Q,...", "The confounder's states have these probabilities.", _numbers),
        option("--states", "N", "The confounder has at most this many states.", type=int),
        *_ABOUT_INSTRUMENT,
        option(
            "--response", "WAY", "helps: the treatment lowers no one's outcome. harms: it raises no one's."
        ),
        option(
            "--attrition",
            "[LIMIT]",
            "Allow for missing outcomes: they could have been any, or have a risk within LIMIT of the rest's.",
            type=float,
            is_flag=False,
            flag_value=1.0,
        ),
    ],
)

CONTRAST = [
    option("--treated", "LEVEL", "The treated level. Needed unless it is plain, as with 0 and 1."),
    option("--control", "LEVEL", "The control level. Needed with three or more levels."),
    option(
        "--event",
        "LEVEL",
        "The outcome counted. Repeatable. Needed unless it is plain; of bins, the upper half.",
        multiple=True,
    ),
]
ESTIMAND: Group = (
    "The effect",
    [
        option(
            "--estimand",
            "NAME",
            "risk_difference (the ATE; default), risk_ratio, odds_ratio, risk, effect_on_treated (the ATT),  "
            "mean_difference, mean or mean_effect_on_treated.",
            underscored,
        ),
        *CONTRAST,
        option("--outcome-range", "LOW,HIGH", "The possible outcomes, where a mean needs them.", _numbers),
    ],
)

VARIANCE_LIMITS = [
    _columns("--like", "It is as strong as these adjusted covariates together."),
    option("--times", "K", "Or this many times as strong.", type=float),
    option(
        "--share",
        "P[,Q]",
        "Or it has this partial R2, or these with the instrument and with the outcome.",
        lambda text: _numbers(text) * (1 if "," in text else 2),
    ),
]

INVALID = option(
    "--invalid", "N", "For the LATE: at most this many instruments have a direct effect.", type=int
)

TIPPING = [
    option("--threshold", "VALUE", "The value to stay clear of. Default: no effect.", type=float),
    _columns("--yardsticks", "Columns whose entropies to show for comparison."),
]
CURVES = [
    option(
        f"--{name}-values",
        "N|A,B,...",
        f"How many limits on {name} to try, or which.",
        _count_or_numbers,
    )
    for name in ("influence", "confounding", "leakage")
]
QUANTILES = option("--quantiles", "P,Q,...", "The orders of the quantiles. Default: the quartiles.", _numbers)

ALPHA = option("--alpha", "P", "The error rate of tests and intervals. Default: 0.05.", type=float)
BUDGET = option(
    "--budget", "TIMES", "A multiple of the default work. More gives tighter answers.", type=float
)
SEED = option("--seed rng", "N", "The seed of the random draws. Default: 0.", type=int)
PRECISION: Group = (
    "Sampling error and effort",
    [
        ALPHA,
        option("--region", "NAME", "profile (default), chi2, or finite, which holds at any sample size."),
        BUDGET,
    ],
)

JSON = flag("--json", "Print strict JSON and nothing else.")
QUIET = flag("--quiet", "Show no progress bar.")
OVERWRITE = flag("--overwrite", "Replace output files that already exist.")
REPORT = option("--report", "FILE.html", "Write a report: one page that needs no other file.")


def plot(names: str, what: str) -> click.Option:
    """Declare an option that saves a plot."""
    return option(names, "FILE", f"Save {what} as .png, .svg or .pdf.")


class Command(click.Command):
    """A command whose help shows its options in groups, and ends with examples."""

    def __init__(
        self, *arguments: Any, groups: Sequence[Group], examples: Sequence[str], **settings: Any
    ) -> None:
        settings["params"] = [FILE, *(one for _, group in groups for one in group)]
        super().__init__(*arguments, **settings)
        self.groups, self.examples = groups, examples

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, group in self.groups:
            with formatter.section(title):
                formatter.write_dl([record for one in group if (record := one.get_help_record(ctx))])

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Examples"):
            for example in self.examples:
                formatter.write(f"  ivbits {self.name} {example}\n")
