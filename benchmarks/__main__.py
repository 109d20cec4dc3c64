"""The command: `python -m benchmarks`."""

from importlib import import_module
from itertools import groupby

import click
import pandas as pd

NAMES = (
    "gaps",
    "speed",
    "analyses",
    "information",
    "influence",
    "influence_level",
    "influence_speed",
    "sweep",
    "scale",
    "screening",
    "soundness",
    "calibration",
    "ranking",
    "codes",
    "events",
    "coverage",
    "means",
    "twins",
    "seed",
    "study_speed",
    "edges",
    "adjusting",
    "complier",
    "ordinary_designs",
    "complier_tools",
    "extrapolation",
    "variants",
    "trials",
)


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(NAMES))
@click.option("--quick", is_flag=True, help="Use small sizes, to see that everything runs.")
def main(names: tuple[str, ...], quick: bool) -> None:
    """Run the named benchmarks, or all of them, and print their tables."""
    for name in names or NAMES:
        rows = import_module(f"benchmarks.{name}").run(quick)
        for part, some in groupby(rows, lambda row: row.pop("part", "")):
            table = pd.DataFrame(list(some)).to_string(index=False, float_format="{:.4g}".format, na_rep="")
            click.echo(f"{name} {part}\n{table}\n")


if __name__ == "__main__":
    main()
