"""The complier average causal effect, of a table or a study."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, overload

from ivbits.api.problem import model_of
from ivbits.complier.coding import Coding
from ivbits.complier.confounding import Limit
from ivbits.complier.effect import effect_of
from ivbits.complier.model import check_instrument
from ivbits.complier.ratio import ratio_of
from ivbits.core.arrays import Pair
from ivbits.core.numbers import proportion
from ivbits.core.progress import showing
from ivbits.core.seeds import whole_number
from ivbits.core.table import Table
from ivbits.core.variable import Level
from ivbits.errors import InputError, Parameter
from ivbits.results.complier import ComplierEffect
from ivbits.results.ratio import RATIOS, ComplierRatio, RatioName

if TYPE_CHECKING:
    from ivbits.studies.study import Study


@overload
def complier_effect(table: "Table | Study", *, estimand: RatioName, **options: Any) -> ComplierRatio: ...
@overload
def complier_effect(table: "Table | Study", **options: Any) -> ComplierEffect: ...
def complier_effect(  # type: ignore[misc]
    table: "Table | Study",
    *,
    estimand: Literal["risk_difference", "mean_difference"] | RatioName = "risk_difference",
    like: str | Sequence[str] | None = None,
    times: float = 1.0,
    share: float | Pair | None = None,
    invalid: int | None = None,
    treated: Level | None = None,
    control: Level | None = None,
    event: Level | Sequence[Level] | None = None,
    alpha: float = 0.05,
) -> ComplierEffect | ComplierRatio:
    """Estimate the complier average causal effect (LATE, CACE), however weak or many the instruments.

    Compliers are those whose treatment the instrument moves. Their average effect is the intention-to-treat effect
    over the first stage. That assumes that, given the covariates, the instrument is as good as random, reaches the
    outcome only through the treatment (the exclusion restriction), and moves everyone the same way (monotonicity).

    Args:
        table: A table, from `tabulate`, or a study, from `adjust`. Numbers are taken as they are: the effect is
            then on the outcome's mean, for each unit of the treatment.
        estimand: "risk_ratio" or "odds_ratio" gives the compliers' two risks and their ratio. For a treatment that is
            an amount, it is Wald's ratio for each unit, in a log-linear or a logistic model. By default the difference.
        like: A covariate of a study, or a list taken together. A hidden confounder as strong may move the
            instrument and the outcome.
        times: How many twins of `like` the confounder may amount to: about that multiple of the variance it explains.
        share: In place of `like`, the partial R² that it may have with both the instrument and the outcome, or a
            pair: the instrument's and the outcome's.
        invalid: The most instruments, of several such as genetic variants, that may have a direct effect on the
            outcome. The set then holds whichever they are, if the rest estimate one effect. Choose it from what you
            know: the least number that the data allow gives a set that often misses.
        treated: The treated level of a treatment that has two, where that is not plain.
        control: The level that it is set against.
        event: The outcome's level, or levels, whose chance is wanted in place of its mean.
        alpha: The chance that the confidence set misses.

    Returns:
        The `estimate`, its `confidence_set` and that set's hull `interval`. Beside them stand `two_stage` and
        `ols`, the `first_stage` with its effective F, the `intention_to_treat` and the `adherence` of two arms,
        the `breakdown` values that would overturn the sign, who the `compliers` are, and whether several
        `instruments` agree. A ratio is a `ComplierRatio`, which holds all those in its `difference`.

    Raises:
        InputError: If the contrast or the kind of instrument is unclear, the covariates determine a variable, or a
            fit does not converge.

    Notes:
        An instrument with two values gives the LATE where its arms overlap, by augmented inverse-probability
        weighting. Any other, and any linear study, gives an average that is `weighted`, as that of two-stage least
        squares is. Several instruments are jackknifed (UJIVE).

        The set inverts an Anderson–Rubin test, with HC2 or CR2 variances, so it keeps its level with a weak
        instrument. Where the data do not show that the instrument moves anyone, it is two rays or the whole line.

        Under `invalid`, an effect is rejected if the instruments' squared t statistics, less that many of the largest,
        add up to too much. That holds for correlated instruments and for case-control samples. The result's
        `pleiotropy` has the set for every such number, whether or not one was given.

        No figure is given for a covariate's level, a subgroup or one of several arms that fewer than 5 people share.

    References:
        Imbens and Angrist (1994), "Identification and estimation of local average treatment effects",
        Econometrica 62.

        Anderson and Rubin (1949), "Estimation of the parameters of a single equation in a complete system of
        stochastic equations", Annals of Mathematical Statistics 20.

        Imbens and Rubin (1997), "Estimating outcome distributions for compliers in instrumental variables models",
        Review of Economic Studies 64.

        Kolesár (2013), "Estimation in an instrumental variables model with treatment effect heterogeneity".

        Kang, Lee, Cai and Small (2022), "Two robust tools for inference about causal effects with invalid
        instruments", Biometrics 78.

        Cinelli and Hazlett (2025), "An omitted variable bias framework for sensitivity analysis of instrumental
        variables", Biometrika 112.

    See Also:
        `bounds`, for the average treatment effect (ATE). `balance` and `falsify`, to test the assumptions.

    Examples:
        >>> import ivbits
        >>> effect = ivbits.complier_effect(ivbits.example("lipid"))
        >>> [round(value, 2) for value in (effect.estimate, *effect.interval)]
        [0.76, 0.64, 0.89]
    """
    alpha, limit, model = proportion("alpha", alpha), Limit.of(like, times, share), model_of(table)
    check_instrument(model)
    if invalid is not None:
        invalid = whole_number("invalid", invalid, 0)
        if limit.like or limit.share:
            raise InputError(Parameter("invalid"), " cannot be combined with a limit on a hidden confounder.")
    if estimand not in ("risk_difference", "mean_difference", *RATIOS):
        raise InputError(
            Parameter("estimand"), f" is risk_difference, risk_ratio or odds_ratio here, not {estimand!r}."
        )
    if estimand in RATIOS and (limit.like or limit.share):
        raise InputError(
            "A limit on a hidden confounder is for the difference. Leave out ", Parameter("estimand"), "."
        )
    coding = Coding.of(model.described, treated, control, event)
    with showing("Fitting"):
        found = effect_of(model, coding, limit, alpha, invalid)
        return ratio_of(model, coding, found, estimand) if estimand in RATIOS else found
