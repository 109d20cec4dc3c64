"""What results say about the study that they come from. Nothing here holds a person's row."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ivbits.core.arrays import Floats, Mask
from ivbits.core.assumptions import Influence
from ivbits.core.follow_up import FollowUp
from ivbits.core.public import public, words
from ivbits.core.record import Fields, Record, data_fields, picked, plain
from ivbits.core.variable import Variable

# An arm is scarce where its chance is under this fraction of its share of all people.
SCARCE = 0.1


@public
@dataclass(frozen=True)
class Benchmark(Influence):
    """The influence of observed covariates: the held-out log-loss that is lost by leaving them out.

    Attributes:
        covariates: Those that were named, and then any transforms of them.
        errors: The standard errors of the instrument's, the treatment's and the outcome's parts.
        in_noise: The parts that cannot be told from zero, which are taken at their upper 95% limits.
        unexplained: For each of the `covariates`, the share of its variance that the study's others leave. None
            if it has too many levels to predict.
    """

    covariates: tuple[str, ...] = ()
    errors: tuple[float, ...] = ()
    in_noise: tuple[str, ...] = ()
    unexplained: tuple[float | None, ...] = ()

    def __post_init__(self) -> None:
        """The parts are measured, so they need none of the checks on what a user types."""

    def to_dict(self) -> Fields:
        """Return the parts by name, as any influence does."""
        return Influence(self.instrument, self.treatment, self.outcome).to_dict()


@public
@dataclass(frozen=True)
class Overlap(Record):
    """How far people with like covariates are found in every arm of the instrument.

    Attributes:
        shares: Each arm's share of people.
        scarce: For each arm, the share of people whose propensity score is under a tenth of its share.
        lacking: The share of people for whom every arm but one is that scarce.
        inside: For each arm, the share of its own people in each of equal bins of its propensity score.
        outside: The same for the people in the other arms.
        reach: For each arm, the chance at which the bins end. They start at 0.
    """

    shares: tuple[float, ...]
    scarce: tuple[float, ...]
    lacking: float
    inside: tuple[tuple[float, ...], ...] = field(repr=False)
    outside: tuple[tuple[float, ...], ...] = field(repr=False)
    reach: tuple[float, ...] = field(repr=False)

    _hidden = ("inside", "outside", "reach")


@public
@dataclass(frozen=True, eq=False, repr=False)
class Description:
    """A study's variables, and how it was fitted. Results carry this in place of a `Table`.

    Attributes:
        instrument: The instrument's columns, merged. Like the treatment and the outcome, it has no levels if
            it is continuous.
        instruments: Each of the instrument's columns.
        continuous: Those that have bins only for the sake of analyses that need arms.
        cells: Numbers of people, with axes (1, z, x, y). An axis with no levels has length 1.
        covariates: The names of all that is adjusted for, fixed effects and subgroups included.
        weight: The name of the column of weights.
        clusters: The number of clusters in each column of them.
        fitted_rows: How many rows the learners were given. The rest are only scored.
        learners: The learner that was chosen for each fit so far, by what it predicts.
        rejected: The user's estimator, for each fit in which it lost to the default.
        checked: Whether a user's learner had to hold its own against the default.
        overlap: None if the instrument has not been fitted, or has no arms.
        lost, attrition, outcome_rate, follow_up: As in a `Table`. Those with a missing outcome are never in `cells`.
        linear, formula, randomized: As given to `adjust`. A formula's study is linear.
        amounts, categories: The instruments that the user said are of each kind.
    """

    instrument: Variable
    treatment: Variable
    outcome: Variable
    cells: Floats
    instruments: tuple[Variable, ...] = ()
    covariates: tuple[str, ...] = ()
    fixed_effects: tuple[str, ...] = ()
    subgroups: tuple[Variable, ...] = ()
    placebos: tuple[str, ...] = ()
    weight: str | None = None
    clusters: Mapping[str, int] = field(default_factory=dict)
    left_out: Mapping[str, int] = field(default_factory=dict)
    cuts_tried: int = 1
    empty_by_design: Mask | None = None
    notes: tuple[str, ...] = ()
    source: str | None = None
    folds: int = 1
    repeats: int = 1
    fitted_rows: int = 0
    learners: Mapping[str, str] = field(default_factory=dict)
    rejected: Mapping[str, str] = field(default_factory=dict)
    checked: bool = True
    overlap: Overlap | None = None
    continuous: tuple[str, ...] = ()
    lost: int = 0
    attrition: float | None = None
    outcome_rate: tuple[float, float] | None = None
    linear: bool = False
    formula: str | None = None
    randomized: bool = False
    amounts: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    follow_up: FollowUp | None = None

    # What a Table may be or have, and a study never does.
    exact = False
    strata = None
    outcome_sample = None

    @property
    def n(self) -> int:
        """The number of people."""
        return round(float(self.cells.sum()))

    def to_dict(self) -> Fields:
        """Return the description as plain data, with every key that a table's has."""
        counted = all(map(len, (self.instrument, self.treatment, self.outcome)))
        shared = data_fields(
            self,
            weight=self.weight,
            cluster=", ".join(self.clusters) or None,
            counts=self.cells[0].astype(int) if counted else None,
            joint=self.cells[0] / self.n if counted and self.weight is None else None,
        )
        design = picked(self, "covariates fixed_effects subgroups placebos clusters")
        fit = picked(
            self, "folds repeats fitted_rows learners rejected checked linear formula randomized overlap"
        )
        return shared | dict(plain(design | fit))

    def __str__(self) -> str:
        return words(self)

    def __repr__(self) -> str:
        names = ", ".join(axis.name for axis in (self.instrument, self.treatment, self.outcome))
        return f"<Study of {self.n:,} rows: {names}, given {', '.join(self.covariates) or 'no covariates'}>"
