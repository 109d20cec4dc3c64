"""Several instruments, of which some may be invalid."""

import numpy as np

from ivbits.core.arrays import Pair
from ivbits.report.text.checks import MOST_NAMED
from ivbits.report.text.data import p_note
from ivbits.report.text.layout import Blocks, Grid, joined, listed
from ivbits.report.text.numbers import confidence_set, level
from ivbits.results.complier import ComplierEffect

ASSUMED = "one effect for everyone, and at most so many instruments invalid"
_MOST_SETS = 6


def disagreement(found: ComplierEffect) -> str:
    """Warn if several instruments give different effects."""
    if not found.disagree:
        return ""
    p_value, least = found.agreement_p_value or 0.0, found.pleiotropy and found.pleiotropy.least_invalid
    tested = found.agreement_p_value is not None and p_value <= found.alpha
    count = f"then with {level(found.alpha)} confidence at least {least:,}" if least else "some"
    return joined(
        f"The instruments disagree{p_note(found.table, p_value) * tested}.",
        f"These stand apart: {listed(found.outliers, MOST_NAMED)}." if found.outliers else "",
        f"If the effect is the same for everyone, {count} of them "
        f"{'is' if least == 1 else 'are'} invalid, and an estimate that trusts them all is not sound. "
        "Otherwise they may only move different people.",
    )


def across(found: ComplierEffect) -> dict[int, tuple[Pair, ...]]:
    """Return the sets at evenly spread numbers of invalid instruments, from none to just under half."""
    if found.pleiotropy is None:
        return {}
    sets = found.pleiotropy.sets
    counts = np.linspace(0, (len(sets) - 1) // 2, _MOST_SETS).round().astype(int)
    return {invalid: sets[invalid] for invalid in counts.tolist()}


def leads(found: ComplierEffect) -> bool:
    """Whether the sets across s come before the estimate."""
    return found.disagree or found.invalid is not None


def lead(found: ComplierEffect) -> Blocks:
    """Give any disagreement, and those sets."""
    rows = [[f"{invalid:,}", confidence_set(pieces)] for invalid, pieces in across(found).items()]
    grid = Grid("", ["Invalid, at most", f"{level(found.alpha)} confidence set"], rows)
    return [disagreement(found), grid, sign(found)] if leads(found) else []


def sign(found: ComplierEffect) -> str:
    """Say how many invalid instruments the sign can bear, and that the data do not count them."""
    if (allowed := found.pleiotropy) is None:
        return ""
    most = allowed.most_invalid_with_sign
    said = "No number of invalid instruments that fits the data shows a sign."
    if most is not None:
        side = "above" if allowed.sets[most][0][0] > 0 else "below"
        said = f"A common effect is {side} 0 if at most {most:,} of {len(allowed.sets):,} instruments are invalid."
    return joined(
        said,
        "The data give only a lower limit on that number: small direct effects hide, so a set at the limit is too "
        "narrow. Choose it from what you know.",
    )


def condition(found: ComplierEffect) -> str:
    """Say how many instruments the estimate trusts, where that is in doubt."""
    if found.invalid is None:
        return ", if every instrument is valid" * found.disagree
    return f", with at most {found.invalid:,} invalid"


def statement(found: ComplierEffect) -> str:
    """State the assumptions under `invalid`."""
    return (found.invalid is not None) * (
        f"Assumed: all but {found.invalid} of the instruments are as good as random, given the others and any "
        f"covariates, and affect {found.table.outcome.name} only through {found.table.treatment.name}, whose effect "
        "is the same for everyone. The linear model trusts them all."
    )
