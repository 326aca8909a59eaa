"""Opening finished runs, rewriting their pages, and putting notes on them."""

import json
import os
from collections.abc import Callable, Sequence
from pathlib import Path

from bfx.errors import BfxError
from bfx.folders import MANIFEST, read_manifest, replacing, require_writable
from bfx.report.comparison import Comparison
from bfx.report.result import Result
from bfx.report.sweep_result import SweepResult
from bfx.report.tear_sheet import TearSheet

_Paged = Result | SweepResult | Comparison | TearSheet
_LOADERS: dict[str, Callable[[Path], _Paged]] = {
    "backtest": Result.load,
    "sweep": SweepResult.load,
    "comparison": Comparison.load,
    "factor": TearSheet.load,
}


def load_run(folder: str | os.PathLike[str]) -> Result:
    """A saved backtest, from this or any earlier release."""
    return Result.load(Path(folder).expanduser())


def load_sweep(folder: str | os.PathLike[str]) -> SweepResult:
    return SweepResult.load(Path(folder).expanduser())


def write_report(
    run: str | os.PathLike[str] | _Paged,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    asset: str | Sequence[str] = (),
) -> Path:
    """Write the page of a backtest, sweep or comparison, and return its path.

    Without `out` it replaces the folder's report.html. A file at `out` is replaced only with `overwrite`.
    `asset` names those whose forecasts, position and profit a backtest's page must show.
    """
    if out is not None:
        file = Path(out).expanduser()
        require_free_file(file, overwrite)
    elif isinstance(run, _Paged):
        raise BfxError('A result in memory needs a file to go to, as in out="report.html".')
    else:
        file = Path(run).expanduser() / "report.html"
    shown = run if isinstance(run, _Paged) else _load(Path(run).expanduser())
    assets = [asset] if isinstance(asset, str) else list(asset)
    if assets and not isinstance(shown, Result):
        raise BfxError(f"Only a backtest's page shows single assets, and this is a {shown.manifest['kind']}.")
    page = shown.to_html(assets) if isinstance(shown, Result) else shown.to_html()
    with replacing(file) as draft:
        file.parent.mkdir(parents=True, exist_ok=True)
        draft.write_text(page, encoding="utf-8")
    return file


def note(run: str | os.PathLike[str], text: str) -> None:
    """Put a note on a finished run, in place of any that it has. An empty one removes it."""
    folder = Path(run).expanduser()
    manifest = read_manifest(folder) | {"note": text}
    with replacing(folder / MANIFEST) as draft:  # Its format and checksums stay as they were.
        draft.write_text(json.dumps(manifest, indent=2, ensure_ascii=False), encoding="utf-8")
    if manifest["kind"] in _LOADERS and manifest.get("complete", True):
        write_report(folder)


def _load(folder: Path) -> _Paged:
    kind = read_manifest(folder)["kind"]
    if kind not in _LOADERS:
        raise BfxError(f"{folder} holds a {kind}. Pages are rewritten for: {', '.join(_LOADERS)}.")
    return _LOADERS[kind](folder)


def require_free_file(file: Path, overwrite: bool) -> None:
    if file.is_dir():
        raise BfxError(f"{file} is a folder. Give --out a file, such as {file / 'report.html'}.")
    if os.path.lexists(file) and not overwrite:
        raise BfxError(f"{file} already exists. Choose another --out, or pass --overwrite.")
    require_writable(file)
