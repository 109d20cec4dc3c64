"""Testing many candidate instruments, one at a time, against one limit on confounding."""

from concurrent.futures import Executor
from contextlib import closing
from functools import partial
from typing import Unpack, get_args

from ivbits.api.falsify import falsify
from ivbits.core.assumptions import Assumptions, Influence
from ivbits.core.numbers import proportion
from ivbits.core.parallel import attempts
from ivbits.core.progress import DELAY, is_shown
from ivbits.core.seeds import Seed, generator, whole_number
from ivbits.data.candidates import Candidate, tabulate_candidates
from ivbits.data.request import Names, Reading
from ivbits.errors import InputError, Parameter
from ivbits.results.screening import Control, Screened, Screening
from ivbits.tables.budget import Budget, check_size
from ivbits.tables.relevance import RELEVANCE_ALPHA, Relevance, holm, relevance

Finding = tuple[float, float, Relevance]  # The test's p-value, the least confounding, and the link.

_NOTHING: Finding = (1.0, 0.0, Relevance(0.0, 1.0))


def screen(
    data: object,
    *,
    candidates: Names,
    treatment: Names,
    outcome: Names,
    confounding: float | None = None,
    influence: float | Influence | None = None,
    alpha: float = 0.05,
    control: Control = "family",
    relevance_alpha: float = RELEVANCE_ALPHA,
    workers: int | None = None,
    executor: Executor | None = None,
    budget: float = 1.0,
    progress: bool | None = None,
    rng: Seed = 0,
    **reading: Unpack[Reading],
) -> Screening:
    """Test each candidate by itself, as `falsify` does, with control for the number of tests.

    The other candidates are left out of each test. Any of them that moves both the treatment and the outcome
    is then part of the hidden confounder, and `confounding` must allow for it.

    Args:
        data: A file or a data frame, as for `tabulate`.
        candidates: The columns that may be instruments.
        treatment: A column, or a list whose levels are merged.
        outcome: Likewise.
        confounding: The most entropy, in bits, of the hidden confounder. None tests the classical model.
        influence: The most influence of it, as in `Assumptions`.
        control: What `alpha` limits: the chance of falsifying any sound candidate ("family", by Holm's method),
            or their expected share among the falsified ("discovery", by Benjamini and Yekutieli's).
        workers: The number of local processes. By default one for each core; 1 works in this process.
        executor: Any `concurrent.futures` executor, to use instead. It is left running.
        progress: Show a bar after two seconds. By default only in a terminal or a notebook.

    The other arguments are those of `rank`. The result does not depend on `workers` or `executor`.
    """
    from tqdm.auto import tqdm

    assumptions = Assumptions(confounding, influence=influence)
    alpha, relevance_alpha = proportion("alpha", alpha), proportion("relevance_alpha", relevance_alpha)
    if control not in get_args(Control):
        raise InputError(Parameter("control"), f" must be 'family' or 'discovery', not {control!r}.")
    if executor is not None and (workers is not None or not hasattr(executor, "submit")):
        raise InputError("Give either a number of workers or a concurrent.futures executor.")
    workers, random = None if workers is None else whole_number("workers", workers), generator(rng)
    counted = tabulate_candidates(
        data, candidates=candidates, treatment=treatment, outcome=outcome, joint=False, **reading
    )
    usable, many = counted.usable, len(counted.usable)
    smallest = min((candidate.table for candidate in usable.values()), key=lambda table: table.cells.size)
    check_size(smallest)
    Budget(budget)  # What would fail for every candidate is refused here, once.
    # No p-value is resolved far below its test's level, and neither control needs one below alpha / many².
    test = partial(_examine, assumptions, alpha / many**2, relevance_alpha / many, budget)
    seeds = random.integers(2**63, size=many).tolist()
    tasks = [partial(test, candidate, seed) for candidate, seed in zip(usable.values(), seeds, strict=True)]
    with closing(attempts(tasks, workers, executor)) as running:
        bar = tqdm(
            running,
            "Screening",
            many,
            leave=False,
            delay=DELAY,
            disable=not is_shown(progress),
            unit="candidate",
        )
        outcomes = dict(zip(usable, bar, strict=True))

    # A failed test still counts toward the number of tests, as one that rejects nothing.
    failed = {name: why for name, why in outcomes.items() if isinstance(why, str)}
    findings = [_NOTHING if isinstance(found, str) else found for found in outcomes.values()]
    adjusted = _adjusted([p_value for p_value, _, _ in findings], control)
    links = holm([link.p_value for _, _, link in findings])
    entries = {
        name: Screened(
            name,
            total <= alpha,
            p_value,
            total,
            least,
            link.information,
            linked,
            linked <= relevance_alpha,
            usable[name].table.n,
        )
        for name, (p_value, least, link), total, linked in zip(usable, findings, adjusted, links, strict=True)
        if name not in failed
    }
    return Screening(
        entries, failed, counted.set_aside, counted.shared, assumptions, alpha, control, relevance_alpha
    )


def _examine(
    assumptions: Assumptions, alpha: float, link_level: float, budget: float, candidate: Candidate, seed: int
) -> Finding:
    test = falsify(
        candidate.table, assumptions.confounding, influence=assumptions.influence, alpha=alpha, budget=budget
    )
    return test.p_value, test.least_confounding, relevance(candidate, link_level, generator(seed))


def _adjusted(p_values: list[float], control: Control) -> list[float]:
    if control == "family":
        return holm(p_values)
    from scipy.stats import false_discovery_control

    return list(map(float, false_discovery_control(p_values, method="by")))
