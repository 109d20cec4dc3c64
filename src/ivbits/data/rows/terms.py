"""A formula's terms, made from a source's columns and added to it as further ones."""

from collections.abc import Mapping
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa
from formulaic import Formula
from formulaic.errors import FormulaicError

from ivbits.core.sizes import FEWEST_SHOWN
from ivbits.core.variable import as_list
from ivbits.data.labels.column import Column, with_keys
from ivbits.data.readers.source import Field, Source
from ivbits.data.rows.columns import Decoder, read_alone, survey
from ivbits.data.rows.stream import arrow_batches
from ivbits.errors import InputError, Parameter

_BATCH_ROWS = 1_000_000
_MOST_COLUMNS = 1000


def add_terms(
    source: Source, inputs: Mapping[str, Column], terms: Mapping[str, tuple[Any, list[str]]]
) -> dict[str, list[str]]:
    """Add each term's columns to the source, which is then in memory, and return their names. Levels are text."""
    for name, column in inputs.items():
        # As in fixest, a frame's text is levels. So is a column that is only crossed with others, as in a^b.
        uses = {"term", "categories", "words"} if source.name is None and column.field.words else {"term"}
        crossed = all("^" in label for label, (_, used) in terms.items() if name in used)
        column.uses = frozenset({"categories"} if crossed else uses)
        column.numeric = True
    survey(source, [*inputs.values()])
    decoders = {name: read_alone(source, column) for name, column in inputs.items()}
    table = pa.concat_tables(
        map(pa.table, arrow_batches(with_keys(source.frame, [*inputs.values()]), _BATCH_ROWS))
    )
    values = pd.DataFrame({name: _values(one, table, source.name is None) for name, one in decoders.items()})
    table, names = table.select(source.frame.columns), {}
    for name, (term, used) in terms.items():
        columns = _columns(name, term, values[used].dropna()).reindex(values.index)
        names[name] = list(columns)
        for label, made in columns.items():
            key = f"t{table.num_columns}"
            source.fields[label] = Field(key, "double" if made.dtype == float else "text", derived=True)
            table = table.append_column(key, pa.array(made, from_pandas=True))
    source.frame = nw.from_native(table)
    return names


def _values(decoder: Decoder, table: Any, typed: bool) -> Any:
    """Return a column's numbers, or its levels. Labels on 0 and 1, or on a few values, leave them numbers."""
    levels, variable = decoder.levels(table), decoder.variable
    numbers = decoder.numbers(table, levels)
    words = sum(isinstance(level, str) for level in variable.levels)
    if typed and decoder.column.field.words:
        return pd.Categorical(table[decoder.column.field.key].to_pandas().where(levels >= 0))
    if numbers is not None and (
        words <= len(variable) / 2 or decoder.column.dates or variable.codes == (0, 1)
    ):
        return numbers
    return pd.Categorical.from_codes(levels, list(map(str, variable.levels)))


def _columns(name: str, term: Any, values: Any) -> Any:
    """Return a term's columns, with NaN where it has no finite value. Dummies of several levels become one column."""
    context = {
        "i": _interaction,
        "factor": pd.Categorical,
        "c": lambda *values: values,
        "TRUE": True,
        "FALSE": False,
        "sqrt": np.sqrt,
        "pmax": np.maximum,
        "pmin": np.minimum,
    }
    try:
        with np.errstate(all="ignore"):
            made = Formula([term]).get_model_matrix(
                values, context=context, output="sparse", ensure_full_rank=False, na_action="ignore"
            )
    except (FormulaicError, ValueError, TypeError) as error:
        raise InputError(
            Parameter("formula"), f" cannot make {name!r}: {str(error).splitlines()[0]}"
        ) from None
    labels, matrix = made.model_spec.column_names, made.tocsr()
    matrix.eliminate_zeros()
    if len(labels) > 2 and (matrix.data == 1).all() and (np.diff(matrix.indptr) == 1).all():
        levels = np.array([label[label.find("[") :] for label in labels], object)
        return pd.DataFrame({name: levels[matrix.indices]}, values.index)
    if len(labels) > _MOST_COLUMNS:
        raise InputError(
            Parameter("formula"),
            f" makes {len(labels):,} columns of {name!r}. The limit is {_MOST_COLUMNS:,}.",
        )
    # A label names a level, which results must not do if few people share it.
    common = np.bincount(matrix.indices, minlength=len(labels)) >= FEWEST_SHOWN
    labels = [label if common[at] else f"{name} (rare {at + 1})" for at, label in enumerate(labels)]
    columns = pd.DataFrame(matrix.toarray(), values.index, labels if len(labels) > 1 else [name], float)
    columns = columns.where(np.isfinite(columns))
    if columns.nunique().max() < 2:
        raise InputError(
            Parameter("formula"),
            f" has the term {name!r}, which never varies. A frame's categories are text.",
        )
    return columns.loc[:, columns.nunique() > 1]


def _interaction(group: Any, by: Any = None, ref: Any = (), ref2: Any = ()) -> Any:
    """fixest's `i()`: a dummy for each level of a group but `ref`, or those dummies times a number or another's."""
    if by is not None and not hasattr(by, "dtype"):
        raise ValueError(f"name a reference level as in ref={by!r}.")
    group = _without(group, ref)
    if by is None or by.dtype == "category":
        pairs = group.astype("string") + (
            "" if by is None else ", " + _without(by, ref2).astype("string").array
        )
        return pd.Categorical(pairs.fillna("reference"))
    return {str(level): (group == level) * np.asarray(by) for level in group.dropna().unique()}


def _without(group: Any, reference: Any) -> Any:
    group, levels = pd.Series(group), pd.Series(as_list(reference))
    if group.dtype == "category" and group.cat.categories.dtype.kind != "f":
        levels = levels.astype(str)
    if not levels.isin(group).all():
        raise ValueError(f"it has no level {reference!r}.")
    return group.where(~group.isin(levels))
