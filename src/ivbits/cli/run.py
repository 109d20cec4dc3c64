"""One run of a command: from its options to a table, and from its result to the terminal and to files."""

import json
import os
import shlex
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import ivbits
from ivbits.cli import options
from ivbits.core.table import Table
from ivbits.data.labels.spelling import name_key
from ivbits.data.request import as_list
from ivbits.errors import InputError
from ivbits.report.files import PAGE_ENDINGS, PLOT_ENDINGS, checked_target, write
from ivbits.report.text.layout import printable
from ivbits.results.result import Result, document

if TYPE_CHECKING:
    from ivbits.studies.study import Study

_ROLES = ("instrument", "treatment", "outcome")
_READING = [str(option.name) for option in options.READING[1]]
_ADJUSTING = [str(option.name) for option in options.ADJUSTING[1]]
_TABLES_ONLY = ("example", "outcome_file", "covariates", "probability", "yardsticks")
_NAME_INSTRUMENT = "Name the instrument's column with --instrument, or add --no-instrument."
_OUTPUTS = {
    "report": PAGE_ENDINGS,
    **dict.fromkeys(("plot", "leakage_plot", "ladder", "map", "contour"), PLOT_ENDINGS),
}


class Run:
    """Takes the options that are about input and output. What is left in `options` is for the analysis."""

    def __init__(self, given: dict[str, Any]) -> None:
        self.options = {name: value for name, value in given.items() if value is not None}
        self.progress = not self.options.pop("quiet", False) and sys.stderr.isatty()
        self.command_line = shlex.join(["ivbits", *click.get_current_context().obj])
        self.overwrite, self._json = self.options.pop("overwrite", False), self.options.pop("json", False)
        self._details = self._take("details")
        self.outputs = {
            name: checked_target(self.options.pop(name), endings, overwrite=True)
            for name, endings in _OUTPUTS.items()
            if name in self.options
        }
        self._check_outputs()
        if self.options.pop("randomised", False) and not self.options.setdefault("exchangeable", True):
            raise click.UsageError("--exchangeable cannot be combined with --not-exchangeable.")

    def _check_outputs(self) -> None:
        inputs = [self.options[name] for name in ("file", "outcome_file") if name in self.options]
        for name, path in self.outputs.items():
            if any(_same_file(path, data) for data in inputs):
                raise click.UsageError(f"{str(path)!r} is the data file, which is never overwritten.")
            checked_target(path, _OUTPUTS[name], overwrite=self.overwrite)
        if len({os.path.realpath(path) for path in self.outputs.values()}) < len(self.outputs):
            raise click.UsageError("Two outputs have the same file name.")

    def _take(self, *names: str) -> dict[str, Any]:
        return {name: self.options.pop(name) for name in names if name in self.options}

    def file(self) -> str:
        """Return the data file."""
        if "file" not in self.options:
            raise click.UsageError("Name a data file, or - for standard input.")
        for role in ("treatment", "outcome"):
            if not self.options.keys() & {role, "formula"}:
                raise click.UsageError(f"Name the column that holds the {role} with --{role}.")
        return str(self.options.pop("file"))

    def data(self) -> "Table | Study":
        """Read a study, if any option about adjusting is given, and otherwise a table."""
        if not self.options.keys() & set(_ADJUSTING):
            return self.table()
        self._refuse("Adjusting", *_TABLES_ONLY)
        file, empty = self.file(), self.options.pop("empty", ())
        if self.options.pop("no_instrument", False):
            self._refuse("--no-instrument", "formula")
            self.options.pop("instrument", None)
        elif not self.options.keys() & {"instrument", "formula"}:
            raise click.UsageError(_NAME_INSTRUMENT)
        covariates = self.options.pop("adjust", ())
        study = ivbits.adjust(
            file, covariates=covariates, **self._take(*_ROLES, *_READING, *_ADJUSTING, "outcome_rate")
        )
        return study.declare_empty(*empty) if empty else study

    def data_of_any_kind(self) -> "Table | Study":
        """Read as `data` does, but give a study with no covariates where a continuous variable leaves no table."""
        given = dict(self.options)
        try:
            return self.data()
        except InputError as error:
            if (
                "bins" not in error.parameters
                or given.keys() & {*_ADJUSTING, *_TABLES_ONLY}
                or not os.path.isfile(given["file"])
            ):
                raise
            self.options = {**given, "adjust": []}
            with suppress(InputError):
                study = self.data()
                assert not isinstance(study, Table)
                treatment, outcome = study.description.treatment, study.description.outcome
                armless = not len(study.description.instrument)
                if (
                    armless
                    or not len(treatment)
                    or (not len(outcome) and (len(treatment) > 2 or "estimand" in given))
                ):
                    return study
            raise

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
            table = table.drawn_on_outcome(self.options.pop("outcome_rate"))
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
            return ivbits.tabulate_two_samples(file, second, **self._take(*_ROLES, *_READING))
        if "yardsticks" in self.options:
            self._refuse("--yardsticks", "outcome_rate")
            return self._read_with_yardsticks(file)
        return ivbits.tabulate(file, **self._take(*_ROLES, *_READING))

    def _read_with_yardsticks(self, file: str) -> Table:
        """Read the file twice, giving each reading the bins, codes and levels of its own columns."""
        if file == "-" or Path(file).is_fifo():
            raise click.UsageError("--yardsticks reads the data again, so it needs a file and not a pipe.")

        def keys(*roles: str) -> set[str]:
            return {name_key(name) for role in roles for name in as_list(self.options.get(role))}

        measured = keys("yardsticks", "count", "weight", "probability")
        measured_only = keys("yardsticks") - keys(
            *_ROLES, "covariates", "cluster", "count", "weight", "probability"
        )
        columns = self._take(*_ROLES, "covariates", "cluster")
        reading = self._take(*_READING)
        # A setting for a column that neither reading uses goes to the first, which refuses it by name.
        table = ivbits.tabulate(file, **columns, **_settings(reading, lambda key: key not in measured_only))
        found = ivbits.yardsticks(
            file, self.options["yardsticks"], **_settings(reading, lambda key: key in measured)
        )
        self.options["yardsticks"] = found
        return replace(table, notes=tuple(dict.fromkeys(table.notes + found.notes)))

    def show(self, result: Result, name: str | None, table: "Table | Study | None" = None) -> None:
        """Print the result. In JSON it stands under `name`, beside the table, unless it is a whole analysis."""
        if self._json:
            about = getattr(table, "description", table)
            content = result.to_dict() if name is None else document(about, **{name: result})
            text = json.dumps(content, allow_nan=False)
        else:
            text = "\n".join(map(printable, result.summary(**self._details).split("\n")))
        print(text, flush=True)

    def save(self, output: str, plot: str, *results: object) -> None:
        """Draw the plot of this name, if the option `output` asked for it."""
        if (path := self.outputs.get(output)) is not None:
            from ivbits.report.plots.canvas import picture

            write(path, picture(getattr(ivbits.plots, plot), *results, kind=path.suffix.lower()[1:]))
            self.announce(path)

    def announce(self, path: Path) -> None:
        """Say that a file was written."""
        print(f"Wrote {printable(path)}", file=sys.stderr)


def _same_file(output: Path, data: str) -> bool:
    """Compare the files themselves, so that links and redirected input are seen through."""
    try:
        return os.path.samestat(output.stat(), os.stat(0 if data == "-" else os.path.expanduser(data)))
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
