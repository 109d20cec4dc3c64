"""Figures for print. Ranges are rounded outward."""

import math

from ivbits.core.arrays import Pair
from ivbits.core.information import odds_ratio, share_apart

WEAK_F = 10  # Staiger and Stock's rule of thumb for the first-stage F.
_NOISE = 1e-6  # Of one printed unit: the proofs' own margins should not cost a digit.


def down(value: float, places: int = 3) -> str:
    """Print a lower limit, rounded down."""
    if math.isinf(value):
        return "∞" if value > 0 else "-∞"
    return f"{math.floor(value * 10**places + _NOISE) / 10**places:,.{max(places, 0)}f}"


def up(value: float, places: int = 3) -> str:
    """Print an upper limit, rounded up."""
    if math.isinf(value):
        return down(value)
    return f"{math.ceil(value * 10**places - _NOISE) / 10**places:,.{max(places, 0)}f}"


def places_for(*values: float) -> int:
    """Choose the decimal places that show figures of this size."""
    largest = max((abs(value) for value in values if math.isfinite(value)), default=1.0)
    return 4 if largest < 0.05 else 3 if largest < 10 else 1 if largest < 1000 else 0


def floor_text(value: float) -> str:
    """Print a proven floor, rounded down, with the places that its size needs."""
    return down(value, places_for(value))


def span(pair: Pair, *, outward: bool = True) -> str:
    """Print an interval, rounded outward, or inward if its ends are values that were reached."""
    if tuple(pair) == (-math.inf, math.inf):
        return "unbounded"
    # A wide range keeps the digits of its smaller end, on which the conclusion turns.
    places = max(places_for(*pair), min(places_for(min(pair, key=abs)), 2))
    if not outward and pair[1] - pair[0] > 10**-places:
        return f"[{up(pair[0], places)}, {down(pair[1], places)}]"
    return f"[{down(pair[0], places)}, {'unbounded)' if pair[1] == math.inf else up(pair[1], places) + ']'}"


def percent(share: float) -> str:
    """Print a share of the population."""
    return f"{100 * share:.2g}%" if 0 < share < 0.01 else f"{100 * share:.1f}%"


def bits_and_share(bits: float) -> str:
    """Print a proven floor on an entropy, with the most people that so many bits can set apart.

    The floor is on the bits alone: a factor with many rare states has them with fewer people.
    """
    return f"{floor_text(bits)} bits (enough to set {percent(share_apart(bits))} of people apart)"


def odds(bits: float) -> str:
    """Print the odds ratio that pictures so many bits about one variable."""
    ratio = odds_ratio(bits)
    return (
        "any odds ratio"
        if ratio >= 1000
        else f"an odds ratio of {down(ratio, 2 if ratio < 2 else 1 if ratio < 20 else 0)}"
    )


def bits_and_odds(bits: float) -> str:
    """Print a proven floor on a total influence, with a yes-or-no factor that it allows."""
    return f"{floor_text(bits)} bits (enough for {odds(bits / 2)} with both treatment and outcome)"


def level(alpha: float) -> str:
    """Print a confidence level, such as "95%"."""
    return f"{100 * (1 - alpha):.6g}%"


def p_text(p_value: float) -> str:
    """Print a p-value."""
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3g}"
