"""The setting, the saved runs, and the folder that tables and figures go to."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click
import pandas as pd
from matplotlib.figure import Figure
from tqdm import tqdm

import ivbits

Record = dict[str, Any]


class Workspace:
    """One output folder, which belongs to one setting and one version of ivbits."""

    def __init__(self, folder: Path, data: Path | None, full: bool) -> None:
        self.folder, self.data, self.full = folder, data, full
        self.computed = self.reused = 0
        self.grid = 100 if full else 10
        self.budget = 1.0 if full else 0.05
        label, marker = (
            f"ivbits {ivbits.__version__}, {'full' if full else 'quick'}\n",
            folder / "setting.txt",
        )
        ours = marker.is_file() and marker.read_text(errors="replace") == label
        if not ours and any(folder.glob("*")):
            raise click.UsageError(
                f"{folder} holds other files, or runs of another setting or version. Choose another --out."
            )
        (folder / "runs").mkdir(parents=True, exist_ok=True)
        marker.write_text(label)

    def seeds(self, count: int) -> range:
        """Return the seeds of a batch that has `count` models in the full setting."""
        return range(count if self.full else min(count // 20, 3))

    def once(self, name: str, compute: Callable[[], Any]) -> Any:
        """Return the saved run of this name, computing and saving it first if need be."""
        path = self.folder / "runs" / f"{name}.json"
        if path.exists():
            self.reused += 1
        else:
            # Renamed into place, so that an interruption leaves no half-written run.
            partial = path.with_suffix(".part")
            partial.write_text(json.dumps(compute()))
            partial.replace(path)
            self.computed += 1
        return json.loads(path.read_text())

    def runs(self, trial: Callable[..., Record], cases: Iterable[Record]) -> pd.DataFrame:
        """Call `trial(self, **case)` once for each case. Return a row for each, with the case and the findings."""
        rows = []
        for case in tqdm(list(cases), trial.__name__, leave=False, delay=1):
            name = "-".join(map(str, [trial.__name__, *case.values()]))
            rows.append(case | self.once(name, lambda case=case: trial(self, **case)))
        return pd.DataFrame(rows)

    def table(self, name: str, frame: pd.DataFrame, *, show: bool = True) -> None:
        frame.to_csv(self.folder / f"{name}.csv", index=False)
        if show:
            click.echo(f"{name}.csv\n{frame.to_string(index=False, float_format='{:.4g}'.format)}")

    def figure(self, name: str, figure: Figure) -> None:
        figure.savefig(self.folder / f"{name}.png", dpi=100)
        click.echo(f"{name}.png")
