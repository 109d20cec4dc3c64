"""Small published tables that ship with the package."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from ivbits.core.table import Table
from ivbits.errors import InputError


@dataclass(frozen=True)
class _Published:
    """Cells with axes (z, x, y), the names of those axes, and the credit."""

    axes: tuple[str, str, str]
    cells: ArrayLike
    source: str
    exact: bool = False
    notes: tuple[str, ...] = ()


_EXAMPLES = {
    "asia": _Published(
        ("smoking", "bronchitis", "dyspnoea"),
        [
            [[0.31073784, 0.03926216], [0.02969556, 0.12030444]],
            [[0.1668768, 0.0331232], [0.0567192, 0.2432808]],
        ],
        "The fictitious Asia network of Lauritzen and Spiegelhalter 1988",
        exact=True,
    ),
    "drug": _Published(
        ("assigned", "took_drug", "recovered"),
        [[[341, 147], [0, 0]], [[99, 131], [86, 196]]],
        "Jiang and Kocaoglu 2024, Table 1 (made up by its authors)",
    ),
    "flu": _Published(
        ("encouraged", "vaccinated", "hospitalised"),
        [[[1027, 99], [233, 30]], [[935, 84], [422, 31]]],
        "McDonald et al. 1992, as in the R package noncompliance",
    ),
    "homocysteine": _Published(
        ("genotype", "high_homocysteine", "cardiovascular_disease"),
        [[[341, 272], [47, 41]], [[297, 269], [17, 38]], [[63, 56], [18, 35]]],
        "Meleady et al. 2003, as in the R package bpbounds",
        notes=("These are unweighted case-control counts, so their risks are not the population's.",),
    ),
    "lipid": _Published(
        ("assigned", "took_cholestyramine", "cholesterol_fell"),
        [[[158, 14], [0, 0]], [[52, 12], [23, 78]]],
        "Efron and Feldman 1991, as in Balke and Pearl 1997",
    ),
    "vitamin_a": _Published(
        ("assigned", "took_vitamin_a", "survived"),
        [[[74, 11514], [0, 0]], [[34, 2385], [12, 9663]]],
        "Sommer et al. 1986, as in Balke and Pearl 1997",
        notes=("Whole villages were randomised, and these counts do not record the village.",),
    ),
}

EXAMPLE_NAMES = tuple(_EXAMPLES)


def example(name: str) -> Table:
    """Return a published table: asia, drug, flu, homocysteine, lipid or vitamin_a.

    Levels are 0 for no and 1 for yes; the genotype has levels 0, 1 and 2. `Table.source` gives the credit.

    Examples:
        >>> example("lipid").n
        337
    """
    if name not in EXAMPLE_NAMES:
        raise InputError(f"There is no example named {name!r}. The examples are {', '.join(EXAMPLE_NAMES)}.")
    published = _EXAMPLES[name]
    labels = {axis: range(size) for axis, size in zip(published.axes, np.shape(published.cells), strict=True)}
    make = Table.from_probabilities if published.exact else Table.from_counts
    return replace(make(published.cells, labels=labels), source=published.source, notes=published.notes)
