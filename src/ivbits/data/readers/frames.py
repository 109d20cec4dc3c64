"""Reading data frames: the few steps that Narwhals cannot do alike in every engine."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

import narwhals as nw
import numpy as np

from ivbits.data.labels.numbers import EITHER_WAY
from ivbits.data.labels.spelling import plain_number
from ivbits.data.readers.source import PREVIEW_ROWS, Field, Frame, Kind, Source, find_columns, key_of
from ivbits.errors import InputError

# A date is written 2020-03-01 in every engine, with its time of day, as the clock showed it, only if it has one.
_NO_TIME = r"( 00:00:00(\.0+)?|\.0+)$"
_ZONE = r"(Z|[+-][0-9:]+)$"


def read_frame(data: Any, names: Sequence[str], headings: Sequence[str] = ()) -> Source:
    """Select the named columns of any frame, without a query on its rows. `headings` replace its own."""
    implementation = _implementation(data)
    if implementation.is_polars():
        header = data.collect_schema().names()
    else:
        header = data.column_names if implementation.is_pyarrow() else list(data.columns)
    positions = find_columns(names, headings or [str(heading) for heading in header])
    native = _select(data, implementation, header, sorted(set(positions.values())))
    orders: dict[str, tuple[str, ...]] = {}
    truths, clean = [], []
    if implementation.is_pandas() or implementation.is_dask():
        given = native if implementation.is_pandas() else {key: native[key] for key in native.columns}
        truths = [key for key, one in given.items() if one.dtype.kind == "b"]
        orders = {key: _pandas_order(one) for key, one in given.items()}
        plain = {key: _plain_pandas(one) for key, one in given.items()}
        if implementation.is_pandas():
            import pyarrow as pa

            # Each step of a query is several times quicker in Arrow, which takes NumPy's NaN for null.
            native = pa.table({key: pa.array(one, from_pandas=True) for key, one in plain.items()})
            clean = [key for key, one in plain.items() if one.dtype == "float64"]
        else:
            native = native.assign(**plain)
    elif implementation.is_pyarrow():
        orders = {key: arrow_order(native[key]) for key in native.column_names}
    frame: Frame = nw.from_native(native)
    fields, changed = {}, []
    for key, dtype in frame.collect_schema().items():
        if dtype.is_nested() or dtype in (nw.Binary, nw.Object):
            name = next(name for name, position in positions.items() if key_of(position) == key)
            raise InputError(
                f"The column {name!r} holds {dtype} values. It must hold numbers, dates or text."
            )
        kind = _kind(dtype)
        order = tuple(map(str, dtype.categories)) if isinstance(dtype, nw.Enum) else orders.get(key, ())
        words = dtype in (nw.String, nw.Categorical, nw.Enum) and key not in truths
        fields[key] = Field(key, kind, order=order, words=words)
        if not (kind == "integer" or dtype == nw.String or key in clean):
            changed.append(_plain(nw.col(key), kind, dtype))
    small = isinstance(frame, nw.DataFrame) and len(frame) <= PREVIEW_ROWS
    frame = frame.with_columns(changed) if changed else frame
    return Source(frame, {name: fields[key_of(at)] for name, at in positions.items()}, small=small)


def as_text(cell: object) -> str:
    """Write a cell of any type as its column would be written, if all its cells were of that type."""
    if isinstance(cell, datetime):
        return re.sub(_NO_TIME, "", str(cell.replace(tzinfo=None)))
    cell = cell / timedelta(seconds=1) if isinstance(cell, timedelta) else cell
    text = str(plain_number(cell) if isinstance(cell, float) else cell)
    # A further zero, so that no decimal mark can turn a true number such as 1.234 into thousands.
    return f"{text}0" if not isinstance(cell, str) and re.match(EITHER_WAY, text) else text


def arrow_order(column: Any) -> tuple[str, ...]:
    """Return the categories of a column of an Arrow table, if they are ordered."""
    ordered = getattr(column.type, "ordered", False)
    return tuple(map(as_text, column.combine_chunks().dictionary.to_pylist())) if ordered else ()


def _implementation(data: Any) -> nw.Implementation:
    # Narwhals refuses a whole frame for two unused columns of one name, so these two are not wrapped yet.
    if nw.dependencies.is_pandas_dataframe(data):
        return nw.Implementation.PANDAS
    if nw.dependencies.is_pyarrow_table(data):
        return nw.Implementation.PYARROW
    frame = nw.from_native(data, pass_through=True)
    if isinstance(frame, nw.DataFrame | nw.LazyFrame):
        return frame.implementation
    raise InputError(
        "The data must be a path, or a pandas, Polars, PyArrow, DuckDB, Dask or PySpark frame, "
        f"not {type(data).__name__}. For an array of counts, use Table.from_counts."
    )


def _select(data: Any, implementation: nw.Implementation, header: list[Any], positions: list[int]) -> Any:
    """Select and rename by position, since engines read dots, quotes, * and ^…$ in names as syntax."""
    keys = [key_of(position) for position in positions]
    if implementation.is_pandas():
        return {key_of(at): column for at, (_, column) in enumerate(data.items()) if at in positions}
    if implementation.is_dask():
        selected = data[[header[position] for position in positions]].reset_index(drop=True)
        selected.columns = keys
        return selected
    if implementation.is_pyarrow():
        return data.select(positions).rename_columns(keys)
    if implementation.is_duckdb():
        return data.project(", ".join(f"#{at + 1} AS {key_of(at)}" for at in positions))
    if implementation.is_polars():
        nth = implementation.to_native_namespace().nth
        return data.select(nth(at).alias(key_of(at)) for at in positions)
    if implementation.is_spark_like():
        return data.toDF(*map(key_of, range(len(header)))).select(*keys)
    raise InputError(f"Frames of {implementation} are not supported. Convert the data to pandas or PyArrow.")


def _pandas_order(column: Any) -> tuple[str, ...]:
    if hasattr(getattr(column.dtype, "pyarrow_dtype", None), "ordered") and hasattr(column, "array"):
        return arrow_order(column.array.__arrow_array__())
    if not getattr(column.dtype, "ordered", False):
        return ()
    known = column if getattr(column.cat, "known", True) else column.cat.as_known()
    return tuple(map(as_text, known.cat.categories))


def _plain_pandas(column: Any) -> Any:
    """Turn categoricals and mixed objects into text, and durations into seconds."""
    from pandas import SparseDtype
    from pandas.api.types import infer_dtype

    column = column.sparse.to_dense() if isinstance(column.dtype, SparseDtype) else column
    if column.dtype.kind == "m":  # Narwhals would drop the last digits.
        return column / timedelta(seconds=1)
    if isinstance(column.dtype, np.dtype) and not column.dtype.isnative:
        column = column.astype(column.dtype.newbyteorder())
    if column.dtype.kind in "iufM":
        return column.astype(float) if column.dtype == "longdouble" else column
    if nw.dependencies.is_pandas_series(column):
        if hasattr(getattr(column.dtype, "pyarrow_dtype", None), "ordered"):
            column = column.astype(object)
        if column.dtype.name in ("object", "category") and infer_dtype(column) != "string":
            column = column.map(as_text, na_action="ignore")
        try:
            return column.astype("string[pyarrow]")
        except UnicodeError:
            raise InputError(
                f"The column {column.name!r} holds broken text. Read its file with the right encoding."
            ) from None
    return column.astype("string")


def _kind(dtype: nw.dtypes.DType) -> Kind:
    if dtype.is_integer():
        return "integer"
    if dtype == nw.Float32:
        return "single"
    return "double" if dtype.is_float() or dtype == nw.Duration else "text"


def _plain(column: nw.Expr, kind: Kind, dtype: nw.dtypes.DType) -> nw.Expr:
    if isinstance(dtype, nw.Duration):
        fine = dtype.time_unit == "ns"
        # Polars divides by multiplying, which the rounding undoes.
        return (column.dt.total_nanoseconds() / 1e9 if fine else column.dt.total_microseconds() / 1e6).round(
            9
        )
    if dtype in (nw.Date, nw.Datetime):
        text = nw.when(~column.is_null()).then(column.cast(nw.String))
        text = text.str.replace_all(_ZONE, "") if getattr(dtype, "time_zone", None) else text
        return text.str.replace_all(_NO_TIME, "")
    # Decimals go through text too, since some engines' casts miss the nearest float.
    if isinstance(dtype, nw.Decimal) and dtype.scale == 3:
        return nw.concat_str(column.cast(nw.String), nw.lit("0"))  # As in `as_text`.
    return column.cast(nw.String) if kind == "text" else column.cast(nw.Float64).fill_nan(None)
