"""Which of several candidate instruments needs the least hidden confounding."""

from typing import Unpack

from ivbits.core.numbers import proportion
from ivbits.core.progress import DELAY, is_shown
from ivbits.core.seeds import Seed, generator
from ivbits.core.table import Table
from ivbits.data.candidates import tabulate_candidates
from ivbits.data.request import Names, Reading
from ivbits.errors import InputError, Parameter
from ivbits.results.ranking import Ranked, Ranking
from ivbits.tables.budget import MAX_PROGRAM_CELLS, MAX_STRATUM_CELLS
from ivbits.tables.relevance import RELEVANCE_ALPHA, holm, relevance
from ivbits.tables.score import score


def rank(
    data: object,
    *,
    candidates: Names,
    treatment: Names,
    outcome: Names,
    alpha: float = 0.05,
    relevance_alpha: float = RELEVANCE_ALPHA,
    budget: float = 1.0,
    progress: bool | None = None,
    rng: Seed = 0,
    **reading: Unpack[Reading],
) -> Ranking:
    """Score each candidate Z by CCE_IV(Z; Y | X, V), where V is the other candidates. Lower is better.

    The score is at most H(U) if Z is independent of the hidden confounder U, and of the outcome given X, V
    and U. The candidates may be correlated. For more than a few of them, use `screen`.

    Args:
        data: A file or a data frame, as for `tabulate`.
        candidates: The columns that may be instruments.
        treatment: A column, or a list whose levels are merged.
        outcome: Likewise.
        alpha: The chance that any confidence limit, and so any settled ordering, is wrong.
        relevance_alpha: The chance that any candidate with no link to the treatment counts as relevant.
        budget: A multiple of the default work for each candidate.
        rng: A seed or a generator for the shuffles and draws.
        **reading: `count`, `probability`, `covariates`, `bins` and the other options of `tabulate`.

    Examples:
        >>> import ivbits
        >>> model = ivbits.simulate.candidates(confounding=(0.1, 0.3), rng=0)
        >>> ranking = ivbits.rank(model.rows(20_000, rng=0), candidates=["z1", "z2"], treatment="x", outcome="y")
        >>> ranking.best in model.valid
        True
    """
    from tqdm.auto import tqdm

    alpha, relevance_alpha = proportion("alpha", alpha), proportion("relevance_alpha", relevance_alpha)
    random = generator(rng)
    counted = tabulate_candidates(
        data, candidates=candidates, treatment=treatment, outcome=outcome, joint=True, **reading
    )
    usable = counted.usable
    for candidate in usable.values():
        _check_size(candidate.table)
    links = [relevance(candidate, relevance_alpha / len(usable), random) for candidate in usable.values()]
    adjusted = holm([link.p_value for link in links])
    level = alpha / (2 * len(usable))  # Every candidate has two limits.
    scored = []
    steps = list(zip(usable.items(), links, adjusted, strict=True))
    for (name, candidate), link, p_value in tqdm(
        steps, desc="Ranking", delay=DELAY, leave=False, disable=not is_shown(progress)
    ):
        found = score(candidate.table, level, budget, random)
        entry = Ranked(
            name=name,
            estimate=found.estimate,
            lower=found.lower,
            upper=found.upper,
            interval=found.interval,
            relevance=link.information,
            relevance_p_value=p_value,
            relevant=p_value <= relevance_alpha,
            unusable_rows=candidate.unusable_rows,
            table=candidate.table,
        )
        scored.append(
            ((not entry.eligible, not entry.relevant, round(found.estimate, 6), found.tie_break), entry)
        )
    entries = [entry for _, entry in sorted(scored, key=lambda pair: pair[0])]
    return Ranking(
        {entry.name: entry for entry in entries},
        counted.set_aside,
        next(iter(usable.values())).treatment,
        alpha,
        relevance_alpha,
    )


def _check_size(table: Table) -> None:
    if table.cells[0].size > MAX_STRATUM_CELLS or table.cells.size > MAX_PROGRAM_CELLS:
        raise InputError(
            f"With the other candidates merged into the treatment, the table of {table.instrument.name!r} has "
            f"{table.cells.size:,} cells; the limits are {MAX_STRATUM_CELLS:,} in a stratum and "
            f"{MAX_PROGRAM_CELLS:,} in all. Name fewer candidates, group their levels with ",
            Parameter("bins"),
            ", or screen them one at a time.",
        )
