"""A study in words: what is adjusted for, by which learners, and how far the arms overlap."""

from collections.abc import Iterable, Mapping

from ivbits.core.description import SCARCE, Description
from ivbits.core.public import words
from ivbits.core.variable import Variable
from ivbits.report.text.layout import paragraphs
from ivbits.report.text.numbers import percent

_MOST_LISTED = 12
# Less than this share of people in want of an arm is not worth a warning beside every result.
_NOTABLY_SCARCE = 0.01


def _listed(names: Iterable[str]) -> str:
    *others, last = shown = list(names)
    if len(shown) > _MOST_LISTED:
        return f"{', '.join(shown[:_MOST_LISTED])} and {len(shown) - _MOST_LISTED} more"
    return f"{', '.join(others)} and {last}" if others else last


def _variable(role: str, variable: Variable) -> str:
    return f"{role}: {variable.name}" + (f" ({variable.listing(6)})." if len(variable) else ", as numbers.")


def _by_learner(learners: Mapping[str, str]) -> dict[str, str]:
    return {
        learner: "; ".join([target for target, one in learners.items() if one == learner][:_MOST_LISTED])
        for learner in learners.values()
    }


def adjusted_for(study: Description) -> str:
    """Name the covariates."""
    names = [f"{name} (fixed effects)" if name in study.fixed_effects else name for name in study.covariates]
    how = ", linearly," * (study.linear and bool(names))
    said = f"Adjusted{how} for {_listed(names) if names else 'no covariates'}."
    return said + f" Randomized{' within the fixed effects' * bool(study.fixed_effects)}." * study.randomized


def about_sampling(study: Description) -> str:
    """Name the weights and the clusters, if there are any."""
    clusters = " and ".join(f"{name} ({count:,} clusters)" for name, count in study.clusters.items())
    said = [f"Weighted by {study.weight}."] * (study.weight is not None)
    return " ".join(said + [f"Clustered by {clusters}."] * bool(clusters))


def about_fitting(study: Description) -> str:
    """Say how the rows were split, and which learners were chosen."""
    if not study.covariates or (study.linear and not study.learners):
        return ""
    times = "once" if study.repeats == 1 else f"{study.repeats} times"
    said = [
        f"Cross-fitted in {study.folds} folds, split {times}." if study.folds > 1 else "Not cross-fitted."
    ]
    if study.fitted_rows < study.n:
        said.append(
            f"The models learnt from {study.fitted_rows:,} rows drawn at random, and scored them all."
        )
    said += [f"Fitted by {learner}: {targets}." for learner, targets in _by_learner(study.learners).items()]
    return " ".join(said)


def about_overlap(study: Description) -> str:
    """Say whether people with like covariates are found in every arm."""
    if (overlap := study.overlap) is None or not study.covariates:
        return ""
    worst = max(range(len(overlap.scarce)), key=overlap.scarce.__getitem__)
    rule = f"under {SCARCE:.0%} of that arm's share"
    if not overlap.scarce[worst]:
        return (
            f"Overlap: given the covariates, no one's chance of an arm of {study.instrument.name} is {rule}."
        )
    said = (
        f"Overlap: given the covariates, {percent(overlap.scarce[worst])} of people have a chance of "
        f"{study.instrument.phrase(worst)} that is {rule}."
    )
    lacking = (
        f" In all, {percent(overlap.lacking)} are likely to be in one arm only. They stay in, though the instrument "
        "says little about them."
    )
    return said + lacking * bool(overlap.lacking)


def study_caveats(study: Description) -> list[str]:
    """Return what any result on this study must say about how it was fitted."""
    said = [
        f"{learner} was not used: on held-out rows, it clearly loses to the default learner for {targets}."
        for learner, targets in _by_learner(study.rejected).items()
    ]
    if not study.checked:
        said.append(
            "The learner was not checked against the default. If it fits poorly, the answer may be wrong."
        )
    if study.overlap is not None and max(study.overlap.scarce) >= _NOTABLY_SCARCE:
        said.append(about_overlap(study))
    return said


@words.register
def _description(study: Description) -> str:
    from ivbits.report.text.question import caveats, empty_cells

    instruments = [_variable("Instrument", one) for one in study.instruments]
    if len(instruments) > 1 or not instruments:
        instruments = [f"Instruments: {_listed([one.name for one in study.instruments] or ['none'])}."]
    roles = [*instruments, _variable("Treatment", study.treatment), _variable("Outcome", study.outcome)]
    further = {"Subgroups": [one.name for one in study.subgroups], "Placebo outcomes": study.placebos}
    lines = [
        f"A study of {study.n:,} people{f' in {study.source}' if study.source else ''}.",
        " ".join(roles + [f"{role}: {_listed(names)}." for role, names in further.items() if names]),
        " ".join(filter(None, [adjusted_for(study), about_sampling(study), *empty_cells(study)])),
        about_fitting(study),
        about_overlap(study),
    ]
    return paragraphs(*dict.fromkeys([*lines, *caveats(study)]))
