"""The command: `python -m reproduction`."""

from pathlib import Path

import click

from reproduction import examples, real_data, selection, testing, widths
from reproduction.workspace import Workspace

STUDIES = {
    "drug": examples.drug,
    "sweep": examples.sweep,
    "asia": examples.asia,
    "valid": testing.valid,
    "invalid": testing.invalid,
    "widths": widths.widths,
    "selection": selection.selection,
    "pima": real_data.PIMA,
    "colonial": real_data.COLONIAL,
    "schooling": real_data.SCHOOLING,
}


@click.command()
@click.option("--full/--quick", help="The sizes reported in the docs, or a small trial (the default).")
@click.option(
    "--data",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The folder with pima.csv, ajrcomment.dta and ak91.csv.gz. A study without its file is skipped.",
)
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder for the results.  [default: reproduced/quick or reproduced/full]",
)
@click.option("--only", multiple=True, type=click.Choice(list(STUDIES)), help="Run this study. Repeatable.")
def main(full: bool, data: Path | None, out: Path | None, only: tuple[str, ...]) -> None:
    """Rerun the paper's experiments, by its method and by the proven one.

    Every finished run is saved, so the same command resumes where it stopped. The tables and figures in the
    output folder are rewritten from the saved runs.
    """
    work = Workspace(out or Path("reproduced", "full" if full else "quick"), data, full)
    for name in only or STUDIES:
        click.echo(f"\n== {name} ==")
        STUDIES[name](work)
    click.echo(f"\nComputed {work.computed:,} runs and reused {work.reused:,}. Results are in {work.folder}.")


if __name__ == "__main__":
    main()
