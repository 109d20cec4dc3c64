"""The DuckDB connection that counts the rows of files."""

import glob
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from ivbits.errors import InputError, Parameter

_SETTINGS: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    # Without a place to spill to, an identifier fails fast instead of filling the disk.
    "temp_directory": "",
}
_MEGABYTES_FOR_COUNTS = 1000
_MEGABYTES_A_THREAD = 125  # What DuckDB's manual asks for.


@contextmanager
def connect(name: str) -> Iterator[duckdb.DuckDBPyConnection]:
    """Open a private connection, and turn its failures into messages about the file `name`."""
    with duckdb.connect(config=_SETTINGS) as connection:
        ((threads,),) = connection.execute("SELECT current_setting('threads')").fetchall()
        connection.execute(
            f"SET memory_limit = '{_MEGABYTES_FOR_COUNTS + _MEGABYTES_A_THREAD * threads}MB'; "
            "SET enable_progress_bar = false; SET enable_external_file_cache = false"
        )
        try:
            yield connection
        except (duckdb.OutOfMemoryException, MemoryError):
            raise InputError(
                f"The columns of {name} have too many combinations of values to count. "
                "Check that none is an identifier, and give ",
                Parameter("bins"),
                " for each continuous one.",
            ) from None
        except duckdb.Error as error:
            cause = str(error).splitlines()[0]
            raise InputError(
                f"{name} cannot be read; it may be cut short or of another type. {cause}"
            ) from None


def quoted(text: str) -> str:
    """Write a text as an SQL literal. Binding it as a parameter would import pandas."""
    return "'" + text.replace("'", "''") + "'"


def quoted_path(path: Path) -> str:
    """Write a path so that DuckDB takes it for one local file, never a pattern or a URL."""
    return quoted(glob.escape(str(path.absolute())))
