"""What the result of every command can do: print itself, and be saved as a folder."""

import os
import time
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import pandas as pd
from rich.console import RenderableType

from bfx.folders import whole_folder, write_manifest
from bfx.report.storage import write_tables
from bfx.report.terminal import as_text
from bfx.threads import side_by_side


class Output(ABC):
    """Mixed into a dataclass, each of whose DataFrames is saved under its own name."""

    manifest: dict[str, Any]

    @abstractmethod
    def terminal(self) -> RenderableType: ...

    @property
    def synthetic(self) -> bool:
        return bool(self.manifest["data"]["synthetic"])

    def save(self, folder: str | os.PathLike[str], overwrite: bool = False) -> Path:
        """Write the tables, the manifest and any report.html. The folder appears whole or not at all."""
        folder, seconds = Path(folder).expanduser(), self.manifest.get("seconds", {})
        with whole_folder(folder, overwrite) as draft:

            def tables() -> None:
                began = time.perf_counter()
                write_tables(self._saved_tables(), draft, self.synthetic)
                seconds["writing"] = round(time.perf_counter() - began, 3)

            def page() -> None:
                if isinstance(self, PagedOutput):
                    began = time.perf_counter()
                    (draft / "report.html").write_text(self.to_html(), encoding="utf-8")
                    seconds["report"] = round(time.perf_counter() - began, 3)

            side_by_side(page, tables, jobs=None)
            write_manifest(draft, self.manifest)
        return folder

    def __repr__(self) -> str:
        return as_text(self.terminal())

    def _saved_tables(self) -> dict[str, pd.DataFrame]:
        return {name: value for name, value in vars(self).items() if isinstance(value, pd.DataFrame)}


class PagedOutput(Output):
    @abstractmethod
    def to_html(self) -> str:
        """The self-contained page."""
