"""Reading the rows that a tally kept, batch by batch, as levels and numbers."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ivbits.data.counting.axes import Axis
from ivbits.data.counting.passes import require_same_rows
from ivbits.data.counting.tally import Tally
from ivbits.data.labels.column import VARIABLES, Column
from ivbits.data.rows.columns import Decoder
from ivbits.data.rows.people import AXES
from ivbits.data.rows.store import Rows
from ivbits.data.rows.stream import arrow_batches

Decoders = Mapping[Column, Decoder]


def batches(
    tally: Tally, decoders: Decoders, roles: Mapping[str, Axis], size: int, *, marks_lost: bool = False
) -> Iterator[Rows]:
    """Yield the rows. The `roles` are z, x and y. The axis "lost" marks those whose outcome is a placeholder."""
    further = [column for column in decoders if column not in tally.columns]
    numbers = [column.number for column in decoders if column.measured]
    frame = tally.kept_rows(*further).select("rows", *(column.key for column in decoders), *numbers)
    read = 0
    for batch in arrow_batches(frame, size):
        rows = _decode(batch, decoders, roles, marks_lost)
        yield replace(rows, serial=read + rows.serial)
        read += rows.count.sum()
    require_same_rows(read, tally.size)


def _decode(batch: Any, decoders: Decoders, roles: Mapping[str, Axis], marks_lost: bool) -> Rows:
    levels = {column: one.levels(batch) for column, one in decoders.items()}
    numbers = {column: one.numbers(batch, levels[column]) for column, one in decoders.items()}
    parts = {name: [column for column in decoders if column.role == role] for name, role in AXES.items()}
    axes = {}
    if marks_lost:
        lost = np.any([levels[column] < 0 for column in parts["y"]], axis=0)
        axes["lost"] = lost.astype(np.intp)
        for column, first in zip(parts["y"], roles["y"].positions[0] if parts["y"][1:] else [0], strict=True):
            levels[column][lost], variable = first, decoders[column].variable
            if (values := numbers[column]) is not None:
                values[lost] = (variable.extent or variable.numbers or [0])[0]
    for name, axis in roles.items():
        own = [levels[column] for column in parts[name]]
        if own[1:] and axis.variable:
            shape = axis.positions.max(axis=0) + 1
            occurring = np.ravel_multi_index(axis.positions.T, shape)
            axes[name] = np.searchsorted(occurring, np.ravel_multi_index(own, shape))
        elif axis.variable:
            axes[name] = own[0] if own else np.zeros(len(batch), np.intp)
    named = [column for column in decoders if column.role in (*VARIABLES, "time")]
    count = np.rint(batch["rows"]).astype(np.intp)
    weight = next((numbers[column] for column in decoders if column.role == "weight"), 1.0)
    clusters = [levels[column] for column in decoders if column.role == "cluster"]
    return Rows(
        axes,
        {column.name: levels[column] for column in named if decoders[column].variable},
        {column.name: values for column in named if (values := numbers[column]) is not None},
        weight * count,
        np.array(clusters, np.intp).reshape(len(clusters), len(batch)).T,
        np.cumsum(count) - count,
        count,
    )
