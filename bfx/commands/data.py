"""Reading, checking and converting data without running anything on it."""

import os
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from rich.console import Group, RenderableType

from bfx.configuration import takes
from bfx.data import readers
from bfx.data.calendar import periods_per_year
from bfx.data.checks import inspect, summarise
from bfx.data.panel import Panel
from bfx.data.synthetic import synthetic_market
from bfx.errors import BfxError
from bfx.folders import replacing
from bfx.pipeline.load import read_options
from bfx.report.storage import write_table
from bfx.report.terminal import SYNTHETIC, as_text, grid, number, text
from bfx.settings import DataSettings


@dataclass(frozen=True, eq=False, repr=False)
class DataCheck:
    """`problems` has a row for each finding, and `summary` one for each kind."""

    panel: Panel
    problems: pd.DataFrame

    @property
    def summary(self) -> pd.DataFrame:
        return summarise(self.problems)

    def terminal(self) -> RenderableType:
        panel = self.panel
        facts = (
            f"{len(panel.assets):,} assets and {len(panel.dates):,} {panel.bar} bars "
            f"({number(periods_per_year(panel.dates), '.1f')} a year), {panel.dates[0]:%Y-%m-%d} to "
            f"{panel.dates[-1]:%Y-%m-%d}\nColumns: {', '.join(panel.columns)}"
        )
        found = grid(("Problem", "Action", "Count", "Example"), self.summary.to_numpy(), left=(0, 1, 3))
        title = text(SYNTHETIC, "yellow") if panel.synthetic else text(panel.name, "bold")
        notes = [text(f"- {note}", "dim") for note in panel.notes]
        return Group(
            title, text(facts), *notes, "", found if len(self.problems) else text("No problems found.")
        )

    def __repr__(self) -> str:
        return as_text(self.terminal())


@takes(DataSettings)
def read_panel(settings: DataSettings) -> Panel:
    """Read a file, a folder or a DataFrame of prices. With no data, the synthetic market."""
    return _read(settings, strict=True)


@takes(DataSettings)
def check_data(settings: DataSettings) -> DataCheck:
    """Every problem in the data, in one pass."""
    inspection = inspect(_read(settings, strict=False))
    return DataCheck(inspection.unrepaired, inspection.problems)


def convert(panel: Panel, out: str | os.PathLike[str], overwrite: bool = False) -> Path:
    """Write a Panel as one canonical long Parquet file."""
    path = Path(out).expanduser()
    if path.suffix.lower() not in (".parquet", ".pq"):
        raise BfxError(f"The output is Parquet, so name it so, as in {path.stem or 'panel'}.parquet.")
    if path.exists() and not overwrite:
        raise BfxError(f"{path} already exists. Choose another --out, or pass --overwrite.")
    with replacing(path) as draft:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_table(panel.to_frame(), draft, panel.synthetic)
    return path


def _read(settings: DataSettings, strict: bool) -> Panel:
    if settings.data is None:
        return synthetic_market().panel
    return readers.read_panel(settings.data, read_options(settings), strict=strict)
