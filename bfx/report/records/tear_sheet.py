"""A tear sheet's tables and manifest."""

import os
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import pandas as pd

from bfx.errors import BfxError
from bfx.folders import read_manifest
from bfx.report.storage import read_table


@dataclass(frozen=True, eq=False, repr=False)
class TearSheetRecord:
    """Each table is the Parquet file of the same name."""

    manifest: dict[str, Any]
    summary: pd.DataFrame
    daily: pd.DataFrame
    slices: pd.DataFrame
    quantiles: pd.DataFrame
    styles: pd.DataFrame
    correlations: pd.DataFrame
    problems: pd.DataFrame

    def strongest(self, count: int) -> pd.DataFrame:
        """Rows of the summary, the most significant first."""
        strength = (self.summary["rank_ic"] / self.summary["rank_ic_error"]).abs()
        return self.summary.loc[strength.sort_values(ascending=False, kind="stable").index[:count]]

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Self:
        folder = Path(folder).expanduser()
        manifest = read_manifest(folder)
        if manifest["kind"] != "factor":
            raise BfxError(f"{folder} holds a {manifest['kind']}, not a tear sheet.")
        return cls(manifest, **{name: read_table(folder, name) for name in _TABLES})


_TABLES = tuple(field.name for field in fields(TearSheetRecord) if field.name != "manifest")
