"""What a trial reports beside the complier effect, in words."""

from ivbits.report.text.layout import joined
from ivbits.report.text.numbers import confidence_set, figure, level
from ivbits.results.complier import ComplierEffect, ConfidenceSet


def sampling(found: ComplierEffect, pieces: ConfidenceSet, name: str = "confidence set") -> str:
    """Give what follows an estimate from a sample. A known distribution has nothing."""
    return f"; {level(found.alpha)} {name}: {confidence_set(pieces)}" * (not found.table.exact)


def intention_to_treat(found: ComplierEffect) -> str:
    """Give the effect of the arm."""
    if (one := found.intention_to_treat) is None:
        return ""
    z, sampled = found.table.instrument, sampling(found, (one.interval,), "interval")
    return f"Intention to treat, {z.phrase(1)} against {z.levels[0]}: {figure(one.value)}{sampled}"


def arms(found: ComplierEffect) -> str:
    """Count each arm's people by their treatment, and give its outcome."""
    if (own := found.adherence) is None:
        return ""
    z, x, treated = found.table.instrument, found.units.treatment, found.units.treated or 0
    said = (
        f"with {z.phrase(at)}, {people[treated]:,} of {sum(people):,} had {x.phrase(treated)}, and the "
        f"{'risk' if found.units.events else 'mean'} was {figure(own.outcomes[at])}"
        for at, people in enumerate(own.people)
    )
    return f"By arm: {'; '.join(said)}."


def comparisons(found: ComplierEffect) -> dict[str, str]:
    """Give the comparisons by what people took."""
    own = found.adherence
    named = {"per protocol": own.per_protocol, "as treated": own.as_treated} if own else {}
    return {
        name: f"{figure(one.value)} {confidence_set([one.interval])}" for name, one in named.items() if one
    }


def confounded(found: ComplierEffect) -> str:
    """Give them with a warning."""
    said = "; ".join(map(" ".join, comparisons(found).items()))
    return said and f"Confounded by who took it: {said}."


def kaplan_meier(found: ComplierEffect) -> str:
    """Give each arm's plain risk, if that would move the intention to treat by an eighth of its interval."""
    follow_up, own = found.table.follow_up, found.intention_to_treat
    if not (follow_up and own and len(follow_up.risks) == 2):
        return ""
    plain, weighted = (
        one[:, -1, found.units.events].sum(axis=1) for one in (follow_up.kaplan_meier, follow_up.risks)
    )
    differs = bool(abs((plain - weighted) @ [-1, 1]) > (own.interval[1] - own.interval[0]) / 8)
    return differs * joined(
        "By arm alone, Kaplan–Meier risks are {} and {}, not {} and {}:".format(
            *map(figure, [*plain, *weighted])
        ),
        "censoring goes with treatment or covariates, or treatment began later.",
    )
