"""One run of a command: from its options to a table, and from its result to the terminal and to files."""

import json
import os
import shlex
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import click

import ivbits
from ivbits.cli import options
from ivbits.core.table import Table
from ivbits.core.variable import as_list
from ivbits.data.labels.spelling import name_key
from ivbits.errors import InputError
from ivbits.report.files import PAGE_ENDINGS, PLOT_ENDINGS, checked_target, write
from ivbits.report.text.layout import printable
from ivbits.results.result import Result, document

_ROLES = ("instrument", "treatment", "outcome")
_READING = options.keywords(options.READING[1])
_ADJUSTING = options.keywords(options.ADJUSTING[1])
_TABLES_ONLY = ("example", "outcome_file", "covariates", "probability", "yardsticks")
_NAME_INSTRUMENT = "Name the instrument's column with --instrument, or add --no-instrument."
_HORIZONS = 5

Answer = TypeVar("Answer", bound=Result)


class Run:
    """Takes the options that are about input and output. What is left in `options` is for the analysis."""

    def __init__(self, given: dict[str, Any], outputs: Sequence[str]) -> None:
        self.options = {name: value for name, value in given.items() if value is not None}
        self.command_line = shlex.join(["ivbits", *click.get_current_context().obj])
        self.overwrite, self._json = self.options.pop("overwrite", False), self.options.pop("json", False)
        self._details, self._data = self.take("details"), None
        self.outputs = {name: self._target(name, place) for name, place in self.take(*outputs).items()}
        if len(set(map(os.path.realpath, self.outputs.values()))) < len(self.outputs):
            raise click.UsageError("Two outputs have the same file name.")
        if self.options.pop("randomised", False) and not self.options.setdefault("exchangeable", True):
            raise click.UsageError("--exchangeable cannot be combined with --not-exchangeable.")

    def _target(self, name: str, place: str) -> Path:
        if any(
            _same_file(place, self.options[data]) for data in self.options.keys() & {"file", "outcome_file"}
        ):
            raise click.UsageError(f"{place!r} is the data file, which is never overwritten.")
        return checked_target(
            place, PAGE_ENDINGS if name == "report" else PLOT_ENDINGS, overwrite=self.overwrite
        )

    def take(self, *names: str) -> dict[str, Any]:
        """Remove and return those of these options that were given."""
        return {name: self.options.pop(name) for name in names if name in self.options}

    def file(self, roles: Sequence[str] = ("treatment", "outcome")) -> str:
        """Return the data file, once the columns in these roles are named."""
        if "file" not in self.options:
            raise click.UsageError("Name a data file, or - for standard input.")
        for role in roles:
            if not self.options.keys() & {role, "formula"}:
                raise click.UsageError(f"Name the column that holds the {role} with --{role}.")
        return str(self.options.pop("file"))

    def ask(self, question: Callable[..., Answer], data: Any = None) -> Answer:
        """Put the remaining options to a public function, with the data, which by default are read now."""
        self._data = data = self.data() if data is None else data
        return question(data, **self.options)

    def data(self, *, rows: bool = False, continuous: bool = False) -> Any:
        """Read a study if any option about adjusting is given, and otherwise a table.

        Args:
            rows: Read rows of people as a study in any case, so that no column needs bins.
            continuous: Do so if a table would need bins that the answer can do without.
        """
        given = dict(self.options)
        pattern = any("*" in name for name in given.get("instrument", ())) and not given.keys() & _TABLES_ONLY
        if (
            pattern
            or given.keys() & {*_ADJUSTING, "invalid"}
            or (rows and not given.keys() & {*_TABLES_ONLY, "count"})
        ):
            return self._study()
        try:
            return self.table()
        except InputError as error:
            if continuous and "bins" in error.parameters and os.path.isfile(given.get("file", "")):
                self.options = given
                with suppress(InputError, click.UsageError):
                    about = (study := self._study()).description
                    z, x, y = map(len, (about.instrument, about.treatment, about.outcome))
                    if not z or not x or (not y and (x > 2 or "estimand" in given)):
                        return study
            raise

    def earlier(self) -> list["ivbits.Analysis"]:
        """Analyse the data at equal steps before the horizon, but for any that is refused, as one with no events is."""
        given, found = self.options, []
        if "horizon" not in given or not os.path.isfile(os.path.expanduser(given.get("file", ""))):
            raise click.UsageError("--horizon-plot needs --horizon, and a file that it can read again.")
        for step in range(1, _HORIZONS):
            self.options = given | {"horizon": given["horizon"] * step / _HORIZONS}
            with suppress(InputError):
                found.append(self.ask(ivbits.analyze, self.data(continuous=True)))
        self.options = given
        return found

    def _study(self) -> "ivbits.Study":
        self._refuse("Adjusting", *_TABLES_ONLY)
        file, empty = self.file(), self.options.pop("empty", ())
        if self.options.pop("no_instrument", False):
            self._refuse("--no-instrument", "formula")
            self.options.pop("instrument", None)
        elif not self.options.keys() & {"instrument", "formula"}:
            raise click.UsageError(_NAME_INSTRUMENT)
        asked = self.take(*_ROLES, *_READING, *_ADJUSTING, "outcome_rate")
        event = self.options.get("event") if "outcome_rate" in asked else None
        study = ivbits.adjust(file, event=event, covariates=asked.pop("adjust", ()), **asked)
        return study.declare_empty(*empty) if empty else study

    def table(self) -> Table:
        """Read the table, and measure any yardsticks."""
        alone, empty = self.options.pop("no_instrument", False), self.options.pop("empty", ())
        if "example" in self.options:
            self._refuse(
                "--example is a finished table, and", "file", "outcome_file", "yardsticks", *_ROLES, *_READING
            )
            table = ivbits.example(self.options.pop("example"))
        elif "file" not in self.options:
            raise click.UsageError("Name a data file, or a published table such as --example vitamin_a.")
        elif "instrument" not in self.options and not alone:
            raise click.UsageError(_NAME_INSTRUMENT)
        else:
            table = self._read(self.file())
        table = table.declare_empty(*empty) if empty else table
        if "outcome_rate" in self.options:
            table = table.drawn_on_outcome(self.options.pop("outcome_rate"), self.options.get("event"))
        return table.without_instrument() if alone else table

    def _refuse(self, subject: str, *names: str) -> None:
        if given := [name for name in names if name in self.options]:
            other = "a file" if given[0] == "file" else f"--{given[0].replace('_', '-')}"
            raise click.UsageError(f"{subject} cannot be combined with {other}.")

    def _read(self, file: str) -> Table:
        if "outcome_file" in self.options:
            self._refuse("--outcome-file", "weight", "cluster", "covariates", "yardsticks")
            if "instrument" not in self.options:
                raise click.UsageError("--outcome-file needs --instrument, which links the two samples.")
            second = self.options.pop("outcome_file")
            return ivbits.tabulate_two_samples(file, second, **self.take(*_ROLES, *_READING))
        if "yardsticks" in self.options:
            self._refuse("--yardsticks", "outcome_rate")
            return self._read_with_yardsticks(file)
        return ivbits.tabulate(file, **self.take(*_ROLES, *_READING))

    def _read_with_yardsticks(self, file: str) -> Table:
        """Read the file twice, giving each reading the bins, codes and levels of its own columns."""
        if file == "-" or Path(file).is_fifo():
            raise click.UsageError("--yardsticks reads the data again, so it needs a file and not a pipe.")

        def keys(*roles: str) -> set[str]:
            return {name_key(name) for role in roles for name in as_list(self.options.get(role))}

        measured = keys("yardsticks", "count", "weight", "probability")
        measured_only = keys("yardsticks") - keys(
            *_ROLES, "time", "covariates", "cluster", "count", "weight", "probability"
        )
        columns = self.take(*_ROLES, "covariates", "cluster", "time", "horizon")
        reading = self.take(*_READING)
        # A setting for a column that neither reading uses goes to the first, which refuses it by name.
        table = ivbits.tabulate(file, **columns, **_settings(reading, lambda key: key not in measured_only))
        found = ivbits.yardsticks(
            file, self.options["yardsticks"], **_settings(reading, lambda key: key in measured)
        )
        self.options["yardsticks"] = found
        return replace(table, notes=tuple(dict.fromkeys(table.notes + found.notes)))

    def show(self, result: Result, name: str | None) -> None:
        """Print the result. In JSON it stands under `name`, beside the data, unless it is a whole analysis."""
        if self._json:
            about = None if isinstance(self._data, str) else getattr(self._data, "description", self._data)
            print(
                json.dumps(document(about, **{name: result}) if name else result.to_dict(), allow_nan=False),
                flush=True,
            )
        else:
            print(result.summary(**self._details), flush=True)

    def save(self, output: str, plot: str, *results: object) -> None:
        """Draw the plot of this name, if the option `output` asked for it."""
        if (path := self.outputs.get(output)) is not None:
            from ivbits.report.plots.canvas import picture

            write(path, picture(getattr(ivbits.plots, plot), *results, kind=path.suffix.lower()[1:]))
            self.announce(path)

    def announce(self, path: Path) -> None:
        """Say that a file was written."""
        print(f"Wrote {printable(path)}", file=sys.stderr)


def _same_file(output: str, data: str) -> bool:
    """Compare the files themselves, so that links and redirected input are seen through."""
    try:
        return os.path.samestat(
            os.stat(os.path.expanduser(output)), os.stat(0 if data == "-" else os.path.expanduser(data))
        )
    except OSError:
        return False


def _settings(reading: dict[str, Any], wanted: Callable[[str], bool]) -> dict[str, Any]:
    """Keep, of the options that are set column by column, the settings for the wanted columns."""
    return {
        option: {column: one for column, one in value.items() if wanted(name_key(column))}
        if isinstance(value, dict)
        else value
        for option, value in reading.items()
    }
