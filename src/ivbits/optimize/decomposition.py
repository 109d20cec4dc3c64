"""Lagrangian bounds for programs that fall into parts, such as strata, but for a few shared rows.

For any dual variables y on the shared rows, the least cost is at least y·(their limits) plus the sum over the parts of
the least (cost - Aᵀy)·x, and each part is searched alone. So the work grows with the number of parts, where
branching on all of them at once would grow exponentially. The first duals are those of the whole program's
relaxation. A master linear program over the points found so far proposes the next (Dantzig and Wolfe), within a
box around the best so far. It is no part of the proof.
"""

import math

import numpy as np

from ivbits.core.arrays import Floats, Indices
from ivbits.optimize import highs
from ivbits.optimize.affine import ONE
from ivbits.optimize.branch_and_bound import BranchAndBound, SearchResult
from ivbits.optimize.certificate import Constraints, lagrangian
from ivbits.optimize.intervals import Intervals
from ivbits.optimize.program import Program, RowType
from ivbits.optimize.relaxation import Relaxation
from ivbits.optimize.work import Work

_MOST_ROUNDS = 40
_ROUNDS_EXPECTED = 12
# How far a dual variable may move at first: from zero, where the relaxation says nothing of it, or relative to itself.
_FROM_ZERO, _FIRST_REACH = 0.8, 0.5
_GROWTH_ON_GAIN, _GROWTH_ON_STALL = 2.5, 4.0  # Of that box, when a dual reaches its side.
_COARSEST_GAP = 0.02
_ROOT_ENTRIES_PER_UNIT = 100
_MOST_DISCOUNT = 20  # A pivot in one of several parts costs about that part's share of the usual charge.
_LEAST_PER_PART = 15  # The work of one part's root, without which no round is begun.


class Decomposition:
    """A search with the same contract as `BranchAndBound`, whose bound may fall short by one part's non-convexity."""

    def __init__(self, program: Program, cost: Floats, parts: int) -> None:
        self._program, self._cost, self._count = program, cost, parts
        self._shared = shared = np.flatnonzero(program.row_type == RowType.SHARED)
        entries = program.row_type[program.row] == RowType.SHARED
        row, column = np.searchsorted(shared, program.row[entries]), program.column[entries]
        self._links = np.zeros((len(shared), program.size))
        self._links[row, column] = program.value[entries]
        self._row_lower, self._row_upper = program.row_lower[shared], program.row_upper[shared]
        self._parts: list[tuple[Indices, Program]] = []
        self._points: list[list[Floats]] = []  # By round, then by part.
        self._columns: list[Floats] = []  # By round: each part's cost and shared rows.

    def run(self, work: Work, *, gap: float, known: float = -math.inf) -> SearchResult:
        """Return a proven bound, and a point that joins a good point of each part."""
        program, cost = self._program, self._cost
        root, duals = self._root(work)
        least = _LEAST_PER_PART * self._count
        if root.finished or work.left < least:
            return root
        self._parts = _split(program)
        dearest = float(np.maximum(cost * program.lower, cost * program.upper).sum())
        centre, finished, best, estimate = duals, False, -math.inf, math.inf
        reach = np.where(np.abs(duals) < 1e-6, _FROM_ZERO, _FIRST_REACH * np.abs(duals))
        mixture = np.ones((1, len(self._parts)))
        for turn in range(_MOST_ROUNDS):
            precision = max(gap / 2, min((estimate - best) / 4, _COARSEST_GAP))
            bound, searched = self._search_parts(
                duals, precision, work.part(1 / max(_ROUNDS_EXPECTED - turn, 3))
            )
            if bound > dearest + 1e-9:
                return SearchResult(math.inf, finished=True)
            if bound > best:
                reach = np.where(np.abs(duals - centre) > 0.99 * reach, _GROWTH_ON_GAIN * reach, reach)
                best, centre = bound, duals
            proposal = self._master(centre, reach, work)
            if proposal is None:
                break
            stalled = precision == gap / 2 and (np.abs(proposal[0] - duals) < 0.01 * reach).all()
            duals, mixture, estimate = proposal
            inside = (np.abs(duals - centre) < 0.99 * reach).all()
            converged = inside and estimate - max(best, known) < gap
            finished = bool(converged and searched)
            # An estimate under a proven bound comes from the infeasible points of searches that were cut short.
            if converged or stalled or work.left < least or estimate < best - gap:
                break
            if estimate - best < gap:
                reach = _GROWTH_ON_STALL * reach
        point = np.ones(program.size)
        for place, (variables, _) in enumerate(self._parts):
            point[variables] = self._points[int(mixture[:, place].argmax())][place]
        return SearchResult(max(best, root.bound), point, finished=finished)

    def _root(self, work: Work) -> tuple[SearchResult, Floats]:
        """Solve the whole program's relaxation, which settles a linear program. Return the shared rows' duals too."""
        program, duals = self._program, np.zeros(len(self._program.row_type))
        work.spend(len(program.value) / _ROOT_ENTRIES_PER_UNIT)
        box = program.box
        if not Intervals(program, self._cost).tighten(box, math.inf)[0]:
            return SearchResult(math.inf, finished=True), duals[self._shared]
        relaxation = Relaxation(program)
        root = relaxation.solve(
            self._cost,
            box,
            [None],
            work.apart(0.0, 1 / min(self._count, _MOST_DISCOUNT)),
            simplex_dual_edge_weight_strategy=2,
        )
        bound, point = float(root.bound[0]), root.point[0] if root.solved[0] else None
        if point is not None:
            duals[relaxation.linear] = root.duals[0, : relaxation.linear.sum()]
        finished = bound == math.inf or (point is not None and not program.products.size)
        return SearchResult(bound, point, finished=finished), duals[self._shared]

    def _search_parts(self, duals: Floats, gap: float, work: Work) -> tuple[float, bool]:
        """Search every part at these duals, and keep the points. Return the bound, and whether all finished."""
        on_rows = np.zeros(len(self._program.row_type))
        on_rows[self._shared] = duals
        constant, reduced = lagrangian(self._cost, self._program, on_rows)
        bound = constant + reduced[0]
        points, columns, finished = [], [], True
        for place, (variables, program) in enumerate(self._parts):
            own = np.concatenate([[0.0], reduced[variables[1:]]])
            share = work.part(1 / (len(self._parts) - place))
            result = BranchAndBound(program, own).run(share, gap=gap / len(self._parts))
            bound, finished = bound + result.bound, finished and result.finished
            if bound == math.inf:
                return math.inf, True
            points.append(program.lower if result.point is None else result.point)
            mine, values = variables[1:], points[-1][1:]
            columns.append([self._cost[mine] @ values, *(self._links[:, mine] @ values)])
        self._points.append(points)
        self._columns.append(np.array(columns))
        return float(bound), finished

    def _master(self, centre: Floats, reach: Floats, work: Work) -> tuple[Floats, Floats, float] | None:
        """Mix the points found. Return the new duals, the mixture (round, part), and its cost."""
        columns = np.concatenate(self._columns)
        count, links, parts = len(columns), len(centre), len(self._parts)
        # Two slacks on each shared row, at costs that keep its dual within reach of the centre.
        linking = np.concatenate([columns[:, 1:].T, np.eye(links), -np.eye(links)], axis=1)
        row, column = np.nonzero(linking)
        cost = np.concatenate([columns[:, 0], centre + reach, reach - centre])
        master = Constraints(
            lower=np.zeros(len(cost)),
            upper=np.full(len(cost), np.inf),
            row=np.r_[row, links + np.arange(count) % parts],
            column=np.r_[column, np.arange(count)],
            value=np.r_[linking[row, column], np.ones(count)],
            row_lower=np.r_[self._row_lower, np.ones(parts)],
            row_upper=np.r_[self._row_upper, np.ones(parts)],
        )
        point, duals, *_ = highs.solve(cost, master, work)
        if point is None or duals is None:
            return None
        duals = np.where(np.isfinite(self._row_upper), duals[:links], np.maximum(duals[:links], 0.0))
        return duals, point[:count].reshape(-1, parts), float(cost @ point + self._cost[0])


def _split(program: Program) -> list[tuple[Indices, Program]]:
    """Return the groups of variables that only shared rows connect, each led by the constant, and their programs."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    size, rows = program.size, len(program.row_type)
    private = program.row_type[program.row] != RowType.SHARED
    terms = np.concatenate([program.products, program.entropies], axis=1)
    heads = np.concatenate([program.column[private], terms[1], terms[2]])
    tails = np.concatenate([size + program.row[private], terms[0], terms[0]])
    heads, tails = heads[heads > 0], tails[heads > 0]
    graph = coo_array((np.ones(len(heads)), (heads, tails)), shape=(size + rows, size + rows))
    group = connected_components(graph, directed=False)[1].astype(np.intp)
    # Variables that nothing connects, as empty cells leave behind, need no search of their own.
    group[:size][np.bincount(group)[group[:size]] == 1] = -1
    of_variable, of_row, of_entry = group[:size], group[size:], group[size + program.row]
    parts = []
    for label in np.unique(of_variable[1:]):
        own, own_rows = of_variable == label, np.flatnonzero(of_row == label)
        variables, entries = np.union1d([ONE], np.flatnonzero(own)), np.flatnonzero(of_entry == label)
        part = Program(
            lower=program.lower[variables],
            upper=program.upper[variables],
            row=np.searchsorted(own_rows, program.row[entries]),
            column=np.searchsorted(variables, program.column[entries]),
            value=program.value[entries],
            row_lower=program.row_lower[own_rows],
            row_upper=program.row_upper[own_rows],
            row_type=program.row_type[own_rows],
            products=np.searchsorted(variables, program.products[:, own[program.products[0]]]),
            entropies=np.searchsorted(variables, program.entropies[:, own[program.entropies[0]]]),
        )
        parts.append((variables, part))
    return parts
