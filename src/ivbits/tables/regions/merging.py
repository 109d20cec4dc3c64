"""The smaller table that an estimand needs, whose confidence region has fewer directions to pay for.

Outcomes with the same score become one level. The treatments that are not compared become one, whose outcome is
dropped. Every model of the table is then a model of the merged one, with the same U and the same effect.
"""

import numpy as np

from ivbits.core.arrays import Indices
from ivbits.core.estimand import Estimand
from ivbits.core.table import Table
from ivbits.core.variable import numbered


def merged_for(estimand: Estimand, table: Table) -> tuple[Table, Indices, Indices] | None:
    """Return the merged table, and for each of its compared treatments and its outcomes one of the table's own.

    Return None if merging saves no degree of freedom, which depends on the table's shape alone.
    """
    arms, treatments, outcomes = table.shape
    _, examples, outcome = np.unique(
        np.column_stack([estimand.low, estimand.high]), axis=0, return_index=True, return_inverse=True
    )
    compared = np.unique([estimand.treated, estimand.control if estimand.compares else estimand.treated])
    kept = np.arange(2) if treatments == 2 else compared
    saves = len(kept) < treatments or len(examples) < outcomes
    if not saves or len(examples) < 2 or arms == 1 or table.outcome_sample is not None:
        return None
    treatment = np.full(treatments, len(kept))
    treatment[kept] = np.arange(len(kept))
    z, x, y = np.indices(table.shape)
    merged = table.regrouped(
        (z, treatment[x], np.where(treatment[x] < len(kept), outcome.ravel()[y], 0)),
        table.instrument,
        numbered(table.treatment.name, int(treatment.max()) + 1),
        numbered(table.outcome.name, len(examples)),
    )
    return merged, kept, examples
