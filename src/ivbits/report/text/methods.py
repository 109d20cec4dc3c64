"""What goes into a paper: a table of the results, and a paragraph on the methods with its references."""

import math

from ivbits.core.description import Description
from ivbits.report.text.analysis import lead
from ivbits.report.text.complier import figure, limit_text, pieces_text
from ivbits.report.text.numbers import floor_text, level, p_text
from ivbits.report.text.study import adjusted_for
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
_RADIUS = {
    "finite": "holds at every sample size, by Guo and Richardson (2021)",
    "chi2": "comes from the large-sample χ² distribution for the whole table",
    "profile": "comes from a large-sample χ² approximation for the profile likelihood",
}


def methods(analysis: Findings) -> tuple[str, list[str]]:
    """Return the paragraph and its references."""
    table, test = analysis.table, analysis.falsification
    said = [f"We used ivbits {__version__}, which builds on Jiang and Kocaoglu (2024)."]
    if isinstance(table, Description):
        learners = "; ".join(dict.fromkeys(table.learners.values()))
        fitted = (
            f"The models were cross-fitted in {table.folds} folds, and chosen by held-out loss: {learners}."
        )
        said += [adjusted_for(table), fitted * (bool(table.covariates) and table.folds > 1)]
    if analysis.complier is not None:
        said += _of_complier(analysis.complier)
    if analysis.bounds is not None:
        said += _of_bounds(analysis.bounds)
    if test is not None and test.monotonicity is not None:
        said.append(
            "No defiers was also tested on the outcome's whole distribution, after Kitagawa (2015), at half the level."
        )
    text = " ".join(filter(None, said))
    return text, [reference for cited, reference in _REFERENCES.items() if cited in text]


def _of_complier(effect: ComplierEffect) -> list[str]:
    test = (
        "the test of Anderson and Rubin (1949)"
        if effect.rank == 1
        else "a jackknife score test, as in Matsushita and Otsu (2024)"
    )
    sampled = (
        f"The complier effect's confidence set inverts {test}, so it holds for weak instruments. Their strength is the "
        "effective F of Montiel Olea and Pflueger (2013)."
    )
    estimand = "The complier effect is the LATE, from the augmented inverse-probability score of Tan (2006)."
    adjusted = effect.table.strata is not None or bool(getattr(effect.table, "covariates", ()))
    return [
        "The complier effect is estimated with the UJIVE instrument of Kolesár (2013)."
        * (effect.left_out is not None),
        estimand * (adjusted and not effect.weighted and not getattr(effect.table, "linear", False)),
        sampled * (not effect.table.exact),
        "The complier effect's sensitivity is in shares of variance, as in Cinelli and Hazlett (2025).",
    ]


def _of_bounds(found: Bounds) -> list[str]:
    table = found.table
    by_variance = isinstance(table, Description) and not found.estimand.two_valued
    classical = "; with no limit on confounding, those are the bounds of Balke and Pearl (1997)"
    said = [
        f"The effect was bounded over all models that meet the stated assumptions{classical * (not by_variance)}. "
        "A hidden confounder's influence is its mutual "
        "information, in bits, with the instrument, the treatment and the outcome, given the covariates.",
        "For a mean, its part in the outcome is limited by the variance that it explains." * by_variance,
    ]
    if isinstance(table, Description):
        said.append(
            "Each bound is the mean of a cross-fitted dual score, after Ji, Lei "
            "and Spector (2023), with a large-sample "
            "confidence limit. A covariate's influence is the held-out log-loss that is lost by leaving it out."
        )
    else:
        said.append(
            "Each bound is proven from a dual certificate, so an unfinished search can only widen it."
        )
        sampled = (
            f"The test and the {level(found.alpha)} interval let the table vary over a likelihood-ratio "
            f"region, whose radius {_RADIUS.get(found.region, '')}."
        )
        said.append("The table is taken as a known distribution." if table.exact else sampled)
        pooled = (
            "Near a limit of zero, the interval is that of the pooled arms, widened by a bound on its bias."
        )
        said.append(pooled * (found.region == "profile" and found.assumptions.limited and not table.exact))
        said.append(
            "The counts were first adjusted for the design effect." * bool(table.weights or table.clusters)
        )
    return [
        *said,
        "Ranges are rounded outward. The data can refute a limit but never confirm one, "
        "and the bounds are only as good as that limit.",
    ]


def results_table(analysis: Findings) -> list[list[str]]:
    """Return a header, and a row for each figure: its name, its value, and its range or standard error."""
    table, effect, test, found = analysis.table, analysis.complier, analysis.falsification, analysis.bounds
    rows = [
        [
            "",
            "Estimate",
            "Bounds" if table.exact else f"{level(analysis.options.get('alpha', 0.05))} interval (or SE)",
        ]
    ]
    if effect is not None:
        for name, one in (
            ("Ordinary least squares", effect.ols),
            ("Two-stage least squares", effect.two_stage),
        ):
            rows += (
                [[name, figure(one.value), "" if table.exact else f"({figure(one.error)})"]] if one else []
            )
        rows.append(
            [
                "Complier effect",
                figure(effect.estimate),
                "" if table.exact else pieces_text(effect.unconfounded_set),
            ]
        )
        if effect.limit is not None:
            rows.append(
                [
                    f"Complier effect, with a confounder {limit_text(effect.limit)}",
                    "",
                    pieces_text(effect.confidence_set),
                ]
            )
    if found is not None:
        name = found.estimand.name.capitalize()
        rows.append([f"{name}, no limit on confounding", "", lead(analysis.unlimited or found)])
        rows += [[f"{name}, under the stated limit", "", lead(found)]] * (analysis.unlimited is not None)
    if (worst := analysis.worst_case) is not None:
        rows.append([f"{worst.estimand.name.capitalize()}, with any outcomes for the lost", "", lead(worst)])
    if analysis.sensitivity is not None and (bits := analysis.sensitivity.influence_breakdown) is not None:
        rows.append(["Breakdown influence (bits)", "any" if bits == math.inf else floor_text(bits), ""])
    if effect is not None and effect.first_stage_f is not None:
        rows.append(["First-stage effective F", f"{effect.first_stage_f:,.1f}", ""])
    if test is not None:
        rows.append(
            [
                "Test of the assumptions",
                ("falsified" if test.falsified else "not falsified") if table.exact else p_text(test.p_value),
                "",
            ]
        )
    if analysis.balance is not None:
        rows += [[f"Placebo test, {one.name}", p_text(one.p_value), ""] for one in analysis.balance.placebos]
    return rows + [["People", f"{table.n or 0:,}", ""]] * (not table.exact)
