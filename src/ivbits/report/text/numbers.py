"""Figures for print. Ranges are rounded outward."""

import math
from collections.abc import Sequence

from ivbits.core.arrays import Pair
from ivbits.core.information import odds_ratio, share_apart

WEAK_F = 10  # Staiger and Stock's rule of thumb for the first-stage F.
_NOISE = 1e-6  # Of one printed unit: the proofs' own margins should not cost a digit.


def places_for(*values: float) -> int:
    """Choose the decimal places that show figures of this size."""
    largest = max(filter(math.isfinite, map(abs, values)), default=1.0)
    return 4 if largest < 0.05 else 3 if largest < 10 else 1 if largest < 1000 else 0


def _three_figures(*values: float) -> int:
    largest = max(filter(math.isfinite, map(abs, values)), default=0) or 0.1
    return max(2 - math.floor(math.log10(largest)), 0)


def down(value: float, places: int | None = None, sign: int = 1) -> str:
    """Print a lower bound, rounded down, by default to the places that its size needs."""
    if math.isinf(value):
        return "∞" if value > 0 else "-∞"
    places = places_for(value) if places is None else places
    return f"{sign * math.floor(sign * value * 10**places + _NOISE) / 10**places:,.{places}f}"


def up(value: float, places: int | None = None) -> str:
    """Print an upper bound, rounded up."""
    return down(value, places, -1)


def figure(value: float) -> str:
    """Print a number of any size to three figures."""
    return "undefined" if math.isnan(value) else f"{value:,.{_three_figures(value)}f}" if value else "0"


def span(pair: Pair | None, *, outward: bool = True) -> str:
    """Print an interval, rounded outward, or inward if its ends are values that were reached."""
    if pair is None:
        return "no model fits"
    lower, upper = pair
    if -lower == upper == math.inf:
        return "unbounded"
    # A wide range keeps the digits of its smaller end, on which the conclusion turns.
    places = max(places_for(*pair), min(places_for(min(pair, key=abs)), 2))
    if not outward and upper - lower > 10**-places:
        return f"[{up(lower, places)}, {down(upper, places)}]"
    return f"[{down(lower, places)}, {'unbounded)' if upper == math.inf else up(upper, places) + ']'}"


def confidence_set(pieces: Sequence[Pair]) -> str:
    """Print one interval, two rays or the whole line, rounded outward."""
    if not pieces:
        return "empty"
    lower, upper = pieces[0]
    if len(pieces) == 2:
        above = pieces[1][0]
        return f"up to {up(upper, _three_figures(upper))}, or from {down(above, _three_figures(above))}"
    places = _three_figures(lower, upper)
    places = min(places + 3, max(places, _three_figures(upper - lower) - 1))
    return "every value" if -lower == upper == math.inf else f"[{down(lower, places)}, {up(upper, places)}]"


def percent(share: float) -> str:
    """Print a share."""
    return f"{100 * share:.2g}%" if 0 < share < 0.01 else f"{share:.1%}"


def bits_and_share(bits: float) -> str:
    """Print a lower bound on an entropy, with the most people that so many bits can set apart.

    The bound is on the bits alone: a factor with many rare states has them with fewer people.
    """
    return f"{down(bits)} bits (enough to set {percent(share_apart(bits))} of people apart)"


def odds(bits: float, *, total: bool) -> str:
    """Picture an influence by an odds ratio. A `total` is shared by the treatment and the outcome."""
    ratio = odds_ratio(bits / 2 if total else bits)
    size = (
        "any odds ratio"
        if ratio >= 1000
        else f"an odds ratio of {down(ratio, 2 if ratio < 2 else int(ratio < 20))}"
    )
    return f"(enough for {size}{' with both treatment and outcome' * total})"


def bits_and_odds(bits: float) -> str:
    """Print a lower bound on a total influence, with a yes-or-no factor that it allows."""
    return f"{down(bits)} bits {odds(bits, total=True)}"


def level(alpha: float) -> str:
    """Print a confidence level, such as "95%"."""
    return f"{100 * (1 - alpha):.6g}%"


def p_text(p_value: float) -> str:
    """Print a p-value."""
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3g}"
