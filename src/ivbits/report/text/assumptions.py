"""What is assumed, in words. Each assumption is one function, listed in `_ALL`.

It returns a name for the table of findings, and a full statement. Either is empty if there is nothing to say.
"""

import math

from ivbits.core.assumptions import Assumptions
from ivbits.core.information import share_apart
from ivbits.core.variable import Variable
from ivbits.report.text.data import Data, account, caveats, empty_cells, given, rows_left_out
from ivbits.report.text.layout import joined, listed
from ivbits.report.text.numbers import odds, percent

Stated = tuple[str, str]

MONOTONICITY = "monotonicity"
BEFORE_TWINS = "too little to cover a hidden factor that acts as a covariate does, so run this again"
_UNSAID = ("", "")


def _exclusion(assumed: Assumptions, data: Data) -> Stated:
    z, x, y = account(data).instrument, data.treatment.name, data.outcome.name
    if len(data.instrument) == 1:
        return "", "No instrument is used."
    if not assumed.leakage:
        return "exclusion restriction", f"Exclusion restriction: {z} affects {y} only through {x}."
    leak = f"a leak of at most {assumed.leakage:g} bits"
    return f"exclusion restriction, but for {leak}", (
        f"The exclusion restriction is relaxed: {z} may also reach {y} by {leak}, "
        f"which touches at most {percent(share_apart(assumed.leakage))} of people."
    )


def _independence(assumed: Assumptions, data: Data) -> Stated:
    z = account(data).instrument
    if len(data.instrument) == 1:
        return _UNSAID
    if not assumed.exchangeable:
        return "", f"The hidden factors may also move {z}."
    return f"{z} as good as random{given(data)}", f"Independence: {z} is as good as random{given(data)}."


def _monotonicity(assumed: Assumptions, data: Data) -> Stated:
    z, x = data.instrument, data.treatment
    if not assumed.no_defiers or len(z) == 1:
        return _UNSAID
    said = f"between any two levels of {z.name}, everyone whose {x.name} moves is moved the same way"
    if z.ordered and x.rises:
        said = f"moving {z.name} along {z.listing()} never moves anyone's {x.name} back"
        said += f" along {x.listing()}" if x else ""
    return MONOTONICITY, f"Monotonicity (no defiers): {said}."


def _entropy(assumed: Assumptions, data: Data) -> Stated:
    states, bits = assumed.states, assumed.confounding
    said = joined(
        f"at most {states} state{'s' * (states != 1)}" if states else "",
        ""
        if bits is None
        else f"an entropy of at most {bits:g} bits, which sets at most {percent(share_apart(bits))} of people apart",
        by=" and ",
    )
    if assumed.weights:
        said = f"states that hold {listed(map(percent, assumed.weights))} of people"
    return (
        (f"a confounder with {said}", f"All hidden confounding is one factor with {said}.")
        if said
        else _UNSAID
    )


def _influence(assumed: Assumptions, data: Data) -> Stated:
    parts = {
        f"{bits:.3g} bits {'in all' if part == 'total' else f'on the {part}'}": odds(
            bits, total=part == "total"
        )
        for part, bits in assumed.parts.to_dict().items()
        if bits is not None
    }
    if not parts:
        return _UNSAID
    return f"a hidden influence of at most {listed(parts)}", (
        f"Hidden confounding, of any kind, has an influence of at most {listed(map(' '.join, parts.items()))}."
    )


def _likeness(assumed: Assumptions, data: Data) -> Stated:
    like, twin = assumed.like, assumed.twin
    if not like:
        return _UNSAID
    names = listed(like) + (" together" if len(like) > 1 else "")
    if twin is None:  # Not yet measured, or measured by version 0.2.0.
        said = f"at most {assumed.times:g} times the influence of {names}"
        said += f", which is {BEFORE_TWINS}" if assumed.benchmark else ""
        return said, f"Hidden confounding has {said}."
    twins = "a twin" if assumed.times == 1 else f"{assumed.times:g} twins"
    parts = ("instrument", "treatment", "outcome")[bool(assumed.exchangeable) : 3 - bool(assumed.variances)]
    limits = listed(f"{bits:.2g} bits on the {part}" for part in parts if (bits := getattr(twin, part)))
    unlimited = " or the ".join(part for part in parts if getattr(twin, part) is None)
    transforms = listed(getattr(assumed.benchmark, "covariates", ())[len(like) :])
    shares = zip(like, getattr(assumed.benchmark, "unexplained", ()), strict=False)
    own = listed(f"{share:.0%} of {name}" for name, share in shares if share is not None)
    said = f"at most the influence of {twins} of {names}{transforms and f' (with {transforms})'}"
    return f"a confounder with {said}", joined(
        f"Hidden confounding, of any kind, has {said}{limits and f': {limits}, whose error is allowed for'}.",
        unlimited
        and f"No limit follows on the {unlimited}: {names} tells so much that {twins} could explain all the rest.",
        "A twin is an independent factor that acts like the part which the other covariates leave "
        f"unexplained{own and f' ({own})'}.",
    )


def _variance(assumed: Assumptions, data: Data) -> Stated:
    """Say what a limit means for the mean of an outcome."""
    sizes = listed(
        f"{most:.3g} (SD {math.sqrt(most):.3g}) under {data.treatment.name} = {level}"
        for level, most in assumed.variances or ()
        if most < math.inf
    )
    how = "By the same measure" if assumed.like else "As if all were normal"
    return "", sizes and f"{how}, it explains a variance in {data.outcome.name} of at most {sizes}."


def _response(assumed: Assumptions, data: Data) -> Stated:
    x, y = data.treatment, data.outcome
    if assumed.response is None:
        return _UNSAID
    never = f"never {'lowers' if assumed.response == 'helps' else 'raises'} anyone's {y.name}"
    scale = f", which rises {_along(y)}" if y.ordered or str in map(type, y.levels) else ""
    return f"monotone response: {x.name} {never}", f"Moving {x.name} {_along(x)} {never}{scale}."


def _along(variable: Variable) -> str:
    first, *between, last = (str(variable.levels[at]) for at in variable.order or ())
    return joined(f"from {first}", listed(between, 6), by=" through ") + f" to {last}"


def _missing_outcomes(assumed: Assumptions, data: Data) -> Stated:
    y, limit = data.outcome.name, assumed.attrition
    if limit is None and data.follow_up:
        cox = data.follow_up.cox
        return "independent censoring" + ", which follows Cox's model" * cox, joined(
            f"Censoring is unrelated to the outcome and to hidden factors, within each arm and treatment{given(data)}.",
            "Its hazard follows Cox's model: if that is wrong, so are the answers and the tests." * cox,
            "Any rows left out are taken as missing completely at random." if rows_left_out(data) else "",
        )
    if limit is None or not data.lost:
        if data.left_out.get(f"missing {y}") or data.lost:
            said = "missing completely at random"
            return f"outcomes {said}", f"Missing outcomes in {y} are taken as {said}."
        return "", (f"No one's {y} is missing." if limit is not None else "")
    near = f"differs by at most {limit:g} from that of the rest"
    return (f"the risk of those with missing outcomes {near}" if limit < 1 else ""), joined(
        f"Those whose {y} is missing{' or censored' * bool(data.follow_up)} are kept in, and",
        "could have had any."
        if limit == 1
        else f"their risk {near} with the same arm and treatment{given(data)}.",
        "Any other rows left out are taken as missing completely at random." if rows_left_out(data) else "",
    )


def _drawn_on_outcome(assumed: Assumptions, data: Data) -> Stated:
    y = data.outcome
    if data.outcome_rate is None:
        return _UNSAID
    rates = " to ".join(dict.fromkeys(f"{100 * rate:.4g}%" for rate in data.outcome_rate))
    said = f"a population in which {rates} have {y.phrase(y.rated_level())}"
    return said, f"The sample was drawn on {y.name} alone, from {said}."


_LIMITS = (_entropy, _influence, _likeness, _variance)
_ALL = (_exclusion, _independence, _monotonicity, *_LIMITS, _response, _missing_outcomes, _drawn_on_outcome)


def names(assumed: Assumptions, data: Data) -> list[str]:
    """Name each assumption."""
    return [state(assumed, data)[0] for state in _ALL]


def limits(assumed: Assumptions, data: Data) -> str:
    """State the limits on the confounder."""
    return joined(*(state(assumed, data)[1] for state in _LIMITS)) or "Hidden confounding has no limit."


def statement(assumed: Assumptions, data: Data, *more: str) -> str:
    """State all the assumptions in one paragraph."""
    about, bits = account(data), assumed.most_entropy
    unused = joined(
        f"A study's bounds use the limit on entropy only as an influence of at most {bits:.3g} bits in all."
        * (bits < math.inf),
        "Monotonicity is tested, but does not narrow a study's bounds." * assumed.no_defiers,
    )
    stated = (state(assumed, data)[1] for state in _ALL)
    return joined("Assumed:", *stated, *more, unused * about.by_scores, empty_cells(data), about.design)


def fine_print(assumed: Assumptions, data: Data) -> list[str]:
    """Return what ends a result that rests on a limit: its assumptions, and the data's caveats."""
    return [
        statement(assumed, data, "Hidden confounding has no limit." * (not assumed.limited)),
        *caveats(data),
    ]
