"""What goes into a paper: a paragraph on the methods with its references."""

from ivbits.report.text import pleiotropy
from ivbits.report.text.data import account
from ivbits.report.text.extrapolation import assumed
from ivbits.report.text.layout import joined
from ivbits.results.analysis import Findings
from ivbits.results.bounds import Bounds
from ivbits.results.complier import ComplierEffect
from ivbits.version import __version__

# Each is listed if the paragraph cites it.
_REFERENCES = {
    "Anderson and Rubin (1949)": (
        "Anderson, T. W. and Rubin, H. (1949). Estimation of the parameters of a single equation in "
        "a complete system of stochastic equations. Annals of Mathematical Statistics, 20(1), 46–63."
    ),
    "Balke and Pearl (1997)": (
        "Balke, A. and Pearl, J. (1997). Bounds on treatment effects from studies with imperfect "
        "compliance. Journal of the American Statistical Association, 92(439), 1171–1176."
    ),
    "Cinelli and Hazlett (2025)": (
        "Cinelli, C. and Hazlett, C. (2025). An omitted variable bias framework for sensitivity "
        "analysis of instrumental variables. Biometrika."
    ),
    "Guo and Richardson (2021)": (
        "Guo, F. R. and Richardson, T. S. (2021). Chernoff-type concentration of empirical probabilities "
        "in relative entropy. IEEE Transactions on Information Theory."
    ),
    "Ji, Lei and Spector (2023)": (
        "Ji, W., Lei, L. and Spector, A. (2023). Model-agnostic covariate-assisted inference on "
        "partially identified causal effects. arXiv:2310.08115."
    ),
    "Jiang and Kocaoglu (2024)": (
        "Jiang, Z. and Kocaoglu, M. (2024). Conditional common entropy for instrumental variable "
        "testing and partial identification. International Conference on Machine Learning."
    ),
    "Kang, Lee, Cai and Small (2022)": (
        "Kang, H., Lee, Y., Cai, T. T. and Small, D. S. (2022). Two robust tools for inference about causal "
        "effects with invalid instruments. Biometrics, 78(1), 24–34."
    ),
    "Kitagawa (2015)": "Kitagawa, T. (2015). A test for instrument validity. Econometrica, 83(5), 2043–2063.",
    "Kolesár (2013)": (
        "Kolesár, M. (2013). Estimation in an instrumental variables model with treatment effect heterogeneity. "
        "Working paper, Yale University."
    ),
    "Matsushita and Otsu (2024)": (
        "Matsushita, Y. and Otsu, T. (2024). A jackknife Lagrange multiplier test "
        "with many weak instruments. Econometric Theory."
    ),
    "Montiel Olea and Pflueger (2013)": (
        "Montiel Olea, J. L. and Pflueger, C. (2013). A robust test for weak instruments. Journal "
        "of Business & Economic Statistics, 31(3), 358–369."
    ),
    "Tan (2006)": (
        "Tan, Z. (2006). Regression and weighting methods for causal inference using instrumental variables. "
        "Journal of the American Statistical Association, 101(476), 1607–1618."
    ),
}
_CERTIFIED = "Each bound is proven by a dual certificate, so an unfinished search can only widen it."
_REGION = (
    f"{_CERTIFIED} The test and the interval let the table vary over a likelihood-ratio region, whose radius"
)
_INFERENCE = {
    "exact": f"{_CERTIFIED} The table is taken as a known distribution.",
    "finite": f"{_REGION} holds at every sample size, by Guo and Richardson (2021).",
    "chi2": f"{_REGION} comes from the large-sample χ² distribution for the whole table.",
    "profile": f"{_REGION} comes from a large-sample χ² approximation for the profile likelihood. Near a limit of "
    "zero, the interval is that of the pooled arms, widened by a bound on its bias.",
    "scores": "Each bound is the mean of a cross-fitted dual score, after Ji, Lei and Spector (2023), with a "
    "large-sample confidence limit. A covariate's influence is the held-out log-loss that is lost by leaving it out. "
    "For a mean, a confounder's part in the outcome is limited by the variance that it explains.",
}


def methods(found: Findings) -> tuple[str, list[str]]:
    """Return the paragraph and its references."""
    about, test = account(found.table), found.falsification
    text = joined(
        f"We used ivbits {__version__}, which builds on Jiang and Kocaoglu (2024).",
        about.design,
        *about.fitting,
        "Censoring was allowed for by inverse-probability weights within each arm and treatment, from "
        f"{'Cox models of the covariates' if follow_up.cox else 'Kaplan–Meier curves'}."
        if (follow_up := found.table.follow_up)
        else "",
        _of_complier(found.complier) if found.complier else "",
        _of_bounds(found.bounds) if found.bounds else "",
        f"We also extrapolated from compliers to everyone, with confounding unlimited. {assumed(found.extrapolation)}"
        if found.extrapolation
        else "",
        "Monotonicity was also tested on the outcome's whole distribution, after Kitagawa (2015), at half the level."
        if test and test.monotonicity
        else "",
    )
    return text, [reference for cited, reference in _REFERENCES.items() if cited in text]


def _of_complier(effect: ComplierEffect) -> str:
    about, test = account(effect.table), "a jackknife score test, as in Matsushita and Otsu (2024)"
    trimmed = (
        "A set that allows s invalid instruments inverts the sum of all but the s largest of their squared t "
        "statistics, after Kang, Lee, Cai and Small (2022)."
    )
    if effect.invalid is not None:
        return f"{pleiotropy.statement(effect)} {trimmed}"
    if effect.rank == 1:
        test = "the test of Anderson and Rubin (1949)"
    return joined(
        "The complier average causal effect (LATE, CACE) rests on the exclusion restriction, the instrument's "
        "independence, and monotonicity.",
        "It is estimated with the UJIVE instrument of Kolesár (2013)." if effect.left_out else "",
        "It comes from the augmented inverse-probability score of Tan (2006)."
        if about.covariates and about.learnt and not effect.weighted
        else "",
        f"Its confidence set inverts {test}, so it holds for weak instruments. Their strength is the "
        "effective F of Montiel Olea and Pflueger (2013)." * (not effect.table.exact),
        trimmed if effect.pleiotropy else "",
        "Its sensitivity is in partial R², as in Cinelli and Hazlett (2025).",
    )


def _of_bounds(found: Bounds) -> str:
    return joined(
        f"We bounded the identified set of the {found.estimand.name}: its values in all models that meet the stated "
        "assumptions.",
        "With no limit on confounding, those are the bounds of Balke and Pearl (1997)."
        if found.estimand.two_valued
        else "",
        "A hidden confounder's influence is its mutual information, in bits, with the instrument, the treatment and "
        "the outcome, given the covariates.",
        _INFERENCE["exact" if found.table.exact else found.region],
        account(found.table).design_effect,
        "Ranges are rounded outward. The data can refute a limit but never confirm one, "
        "and the bounds are only as good as that limit.",
    )
