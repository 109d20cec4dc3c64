"""Choosing the reader for a path, standard input or a frame."""

import gzip
import os
import shutil
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any

from ivbits.data.readers.frames import read_frame
from ivbits.data.readers.source import File, Source
from ivbits.errors import InputError, Parameter

# Each module has `read(file, connection)`. It is imported on use, so that a CSV file does not wait for pandas.
_READERS = {
    "parquet": (".parquet", ".pq"),
    "workbook": (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
    "readstat": (".dta", ".sav", ".zsav", ".sas7bdat", ".xpt"),
    "r": (".rds", ".rda", ".rdata"),
}
_WITH_SHEETS = (*_READERS["workbook"], *_READERS["r"], ".xpt")

_OPEN_FILES = Path("/proc/self/fd")


@contextmanager
def open_source(
    data: object, names: Sequence[str], *, sheet: str | None, encoding: str | None
) -> Iterator[Source]:
    """Open the named columns of the data. Any temporary copy is removed on leaving."""
    if not isinstance(data, str | os.PathLike):
        if sheet is not None or encoding is not None:
            raise InputError(Parameter("sheet"), " and ", Parameter("encoding"), " apply only to a file.")
        yield read_frame(data, names)
        return
    from ivbits.data.readers.database import connect

    given = Path("standard input" if data == "-" else os.path.expanduser(data))
    suffix = Path(given.name.lower().removesuffix(".gz")).suffix
    if sheet is not None and suffix not in _WITH_SHEETS:
        raise InputError(f"The sheet {sheet!r} was asked for, but {given.name} is not a workbook.")
    reader = next((module for module, suffixes in _READERS.items() if suffix in suffixes), "delimited")
    with ExitStack() as stack, connect(given.name) as connection:

        def scratch() -> Path:
            # Where the system allows, a copy has no name, so it goes with the process however that ends.
            if _OPEN_FILES.is_dir():
                return _OPEN_FILES / str(stack.enter_context(TemporaryFile()).fileno())
            return Path(stack.enter_context(TemporaryDirectory(prefix="ivbits-")), "copy")

        file = File(
            _plain_file(given, scratch, piped=data == "-"), given, suffix, names, sheet, encoding, scratch
        )
        source = import_module(f"ivbits.data.readers.{reader}").read(file, connection)
        source.name, source.check_unchanged = (
            file.name,
            partial(_check_unchanged, file.name, file.path.absolute(), _stamp(file.path)),
        )
        yield source


def _stamp(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_mtime_ns, path.stat().st_size) if path.exists() else None


def _check_unchanged(name: str, path: Path, stamp: tuple[int, int] | None) -> None:
    if _stamp(path) != stamp:
        raise InputError(f"{name} has changed or gone since it was read. Read it again.")


def _plain_file(given: Path, scratch: Callable[[], Path], *, piped: bool) -> Path:
    """Return a file that is not compressed and can be read more than once."""

    def copied(opened: Any) -> Path:
        with opened as stream, (copy := scratch()).open("wb") as target:
            shutil.copyfileobj(stream, target)
        return copy

    try:
        path = given
        if piped or not given.is_file():
            path = copied(nullcontext(sys.stdin.buffer) if piped else given.open("rb"))
        with path.open("rb") as file:
            start = file.read(2)
        if not start:
            raise InputError(f"{given.name} is empty.")
        # Unpacking first checks the checksum, and lets every later pass use all cores.
        return copied(gzip.open(path)) if start == b"\x1f\x8b" else path
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{given.name} cannot be unpacked; it may be cut short ({error}).") from None
    except OSError as error:
        raise InputError(f"Cannot read {given}: {error.strerror}.") from None
