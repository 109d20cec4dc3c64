"""The level, power and width of the tests and intervals, by simulation."""

from functools import partial

from benchmarks.calibration.alternatives import alternatives
from benchmarks.calibration.as_run import as_run, studies_as_run
from benchmarks.calibration.cases import BOUNDARIES, DESIGNS, LEVELS, MODELS, STRATA
from benchmarks.calibration.checks import cuts, links, many_levels, margins, powers
from benchmarks.calibration.corners import corners
from benchmarks.calibration.rates import public_rates, rates
from benchmarks.calibration.textbook import (
    few_events,
    near_zero,
    near_zero_public,
    normal_limit,
    textbook_widths,
)


def table_of(cases, quick):
    return [
        rates(case, max(case.samples // 20, 10) if quick else case.samples, extras=not quick)
        for case in cases
    ]


def public(quick):
    """Every case through the public functions, with fewer samples, since each costs a whole analysis."""
    cases = (*LEVELS, *BOUNDARIES, *MODELS, *STRATA, *DESIGNS)
    return [public_rates(case, 2 if quick else case.samples // 10) for case in cases]


PARTS = {
    "levels": partial(table_of, LEVELS),
    "boundaries": partial(table_of, BOUNDARIES),
    "models": partial(table_of, MODELS),
    "strata": partial(table_of, STRATA),
    "designs": partial(table_of, DESIGNS),
    **{
        part.__name__: part
        for part in (
            public,
            many_levels,
            textbook_widths,
            few_events,
            normal_limit,
            near_zero,
            near_zero_public,
            corners,
            as_run,
            studies_as_run,
            links,
            cuts,
            margins,
            powers,
            alternatives,
        )
    },
}


def run(quick: bool) -> list[dict]:
    """Return the rows of every part."""
    return [{"part": name, **row} for name, part in PARTS.items() for row in part(quick)]
