"""The complier effect as a ratio, in words."""

from ivbits.core.public import words
from ivbits.report.text.checks import placebos
from ivbits.report.text.layout import joined, paragraphs
from ivbits.report.text.numbers import confidence_set, figure
from ivbits.report.text.pleiotropy import disagreement
from ivbits.report.text.trial import sampling
from ivbits.results.ratio import ComplierRatio


def name(found: ComplierRatio) -> str:
    """Name the ratio."""
    kind = found.estimand.replace("_", " ")
    return (
        f"{kind.capitalize()} for each {found.difference.units.per}" if found.model else f"Compliers' {kind}"
    )


def estimate(found: ComplierRatio) -> str:
    """Print the estimate, whose distance from 1 may be small."""
    return f"{found.estimate:.4f}" if abs(found.estimate - 1) < 0.05 else figure(found.estimate)


def assumed(found: ComplierRatio) -> str:
    """Name any model."""
    return (
        f"a {found.model} model of the risk in the predicted {found.table.treatment.name}"
        if found.model
        else ""
    )


def basis(found: ComplierRatio) -> str:
    """Give the two risks, or the model."""
    if found.model:
        return joined(
            f"The ratio is Wald's, and assumes {assumed(found)}, the same for everyone.",
            "Unless the event is rare, it is nearer 1 than each person's own odds ratio."
            * (found.model == "logistic"),
        )
    said = (
        f"{one.name} {figure(one.estimate)}"
        + f" {confidence_set(one.confidence_set)}" * (not found.table.exact)
        for one in found.risks
    )
    return f"The compliers' risks: {'; '.join(said)}."


def about(found: ComplierRatio) -> list[str]:
    """Give the estimate and its confidence set, and then their basis."""
    sampled = sampling(found.difference, found.confidence_set)
    return [f"{name(found)}: {estimate(found)}{sampled}", f"  {basis(found)}"]


@words.register
def _ratio(found: ComplierRatio) -> str:
    difference = found.difference
    own = paragraphs(placebos(difference.balance), disagreement(difference), *about(found))
    return f"{own}\n\nAs a risk difference:\n{words(difference)}"
