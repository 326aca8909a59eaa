"""Opening finished runs, rewriting their pages, and comparing them."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bfx.engine.evaluation.bootstrap import sharpe_gain_interval, sign_of_gain
from bfx.engine.evaluation.performance import excess_returns, sharpe
from bfx.errors import BfxError
from bfx.folders import read_manifest, replacing, require_free, require_writable
from bfx.report.cells import flat_settings
from bfx.report.comparison import Comparison
from bfx.report.records.comparison import BETTER, NO_EVIDENCE, WORSE
from bfx.report.records.earlier_formats import upgraded
from bfx.report.result import Result
from bfx.report.storage import new_manifest, read_table
from bfx.report.sweep_result import SweepResult
from bfx.report.tear_sheet import TearSheet

_Paged = Result | SweepResult | Comparison | TearSheet
_LOADERS: dict[str, Callable[[Path], _Paged]] = {
    "backtest": Result.load,
    "sweep": SweepResult.load,
    "comparison": Comparison.load,
    "factor": TearSheet.load,
}
_LONGEST_NAME = 26  # Longer names make poor column headers.


def load_run(folder: str | os.PathLike[str]) -> Result:
    """A saved backtest, from this or any earlier release."""
    return Result.load(Path(folder).expanduser())


def load_sweep(folder: str | os.PathLike[str]) -> SweepResult:
    return SweepResult.load(Path(folder).expanduser())


def write_report(
    run: str | os.PathLike[str] | _Paged, out: str | os.PathLike[str] | None = None, overwrite: bool = False
) -> Path:
    """Write the page of a backtest, sweep or comparison, and return its path.

    Without `out` it replaces the folder's report.html. A file at `out` is replaced only with `overwrite`.
    """
    if out is not None:
        file = Path(out).expanduser()
        _require_free_file(file, overwrite)
    elif isinstance(run, _Paged):
        raise BfxError('A result in memory needs a file to go to, as in out="report.html".')
    else:
        file = Path(run).expanduser() / "report.html"
    page = (run if isinstance(run, _Paged) else _load(Path(run).expanduser())).to_html()
    with replacing(file) as draft:
        file.parent.mkdir(parents=True, exist_ok=True)
        draft.write_text(page, encoding="utf-8")
    return file


def compare(
    *runs: str | os.PathLike[str] | Result, out: str | os.PathLike[str] | None = None, overwrite: bool = False
) -> Comparison:
    """Put backtests side by side, each against the first. They are folders or Results.

    Nothing is written unless `out` is given: a folder, or a name ending in .html for the page alone.
    """
    if len(runs) < 2:
        raise BfxError(f"A comparison needs two runs or more, and got {len(runs)}.")
    if out is not None:
        (_require_free_file if is_page(out) else require_free)(Path(out).expanduser(), overwrite)
    entrants = [_Entrant.of(run) for run in runs]
    named = dict(zip(_names(entrants), entrants, strict=True))
    summary = pd.DataFrame(
        [{"run": name, **run.row(), **_gain(run, entrants[0])} for name, run in named.items()]
    )
    series = [run.returns[["date", "net_return", "equity", "drawdown"]] for run in entrants]
    returns = pd.concat(series, keys=list(named), names=["run"]).reset_index("run").reset_index(drop=True)
    manifest = new_manifest("comparison", warnings=_warnings(named))
    comparison = Comparison(manifest, summary, _differing_settings(named), returns)
    if out is not None and is_page(out):
        write_report(comparison, out, overwrite)
    elif out is not None:
        comparison.save(out, overwrite)
    return comparison


def is_page(out: str | os.PathLike[str]) -> bool:
    return Path(out).suffix.lower() in (".html", ".htm")


@dataclass(frozen=True, eq=False)
class _Entrant:
    """The small part of a run that a comparison reads."""

    manifest: dict[str, Any]
    summary: pd.DataFrame
    returns: pd.DataFrame
    folder: Path | None = None

    @classmethod
    def of(cls, run: object) -> "_Entrant":
        if isinstance(run, Result):
            return cls(run.manifest, run.summary, run.returns)
        if not isinstance(run, str | os.PathLike):
            raise BfxError(
                f"compare takes run folders or Results, one an argument, not a {type(run).__name__}."
            )
        folder = Path(run).expanduser()
        manifest = read_manifest(folder)
        if manifest["kind"] != "backtest":
            raise BfxError(f"{folder} holds a {manifest['kind']}, and only backtests can be compared.")
        return cls(manifest, *upgraded(read_table(folder, "summary"), read_table(folder, "returns")), folder)

    def judged(self) -> pd.DataFrame:
        """`date`, and the `judged` return: net, and less the benchmark's for a long-only book."""
        returns = self.returns["net_return"].to_numpy()
        if self.summary["long_only"].iloc[0]:
            returns = excess_returns(returns, self.returns["benchmark_return"].to_numpy())
        return self.returns[["date"]].assign(judged=returns)

    def row(self) -> dict[Any, Any]:
        return {
            "label": self.manifest["label"],
            "folder": str(self.folder or ""),
            "data": self.manifest["data"]["name"],
            "start": self.returns["date"].iloc[0],
            "end": self.returns["date"].iloc[-1],
            **self.summary.to_dict("records")[0],
            "sigma_verdict": self.manifest["verdict"] or "not used",
        }


def _load(folder: Path) -> _Paged:
    kind = read_manifest(folder)["kind"]
    if kind not in _LOADERS:
        raise BfxError(f"{folder} holds a {kind}. Pages are rewritten for: {', '.join(_LOADERS)}.")
    return _LOADERS[kind](folder)


def _require_free_file(file: Path, overwrite: bool) -> None:
    if file.is_dir():
        raise BfxError(f"{file} is a folder. Give --out a file, such as {file / 'report.html'}.")
    if os.path.lexists(file) and not overwrite:
        raise BfxError(f"{file} already exists. Choose another --out, or pass --overwrite.")
    require_writable(file)


def _names(runs: Sequence[_Entrant]) -> list[str]:
    """Folders' names or labels if they are short and tell the runs apart, and otherwise numbers."""
    labels = [run.manifest["label"] for run in runs]
    folders = [run.folder.resolve().name if run.folder else run.manifest["label"] for run in runs]
    for names in (folders, labels):
        if len(set(names)) == len(names) and max(map(len, names)) <= _LONGEST_NAME:
            return names
    return [f"Run {place + 1}" for place in range(len(runs))]


def _gain(run: _Entrant, first: _Entrant) -> dict[str, Any]:
    """Returns over bars of different lengths cannot be paired, even where their dates agree."""
    pairs = run.judged().merge(first.judged(), on="date")
    if run.manifest["data"]["bar"] != first.manifest["data"]["bar"]:
        pairs = pairs[:0]
    gain = low = high = np.nan
    if run is not first and len(pairs) > 1:
        own, theirs = pairs["judged_x"].to_numpy(), pairs["judged_y"].to_numpy()
        periods = first.summary["periods_per_year"].iloc[0]
        gain = sharpe(own, periods) - sharpe(theirs, periods)
        horizon = max(side.manifest["settings"]["horizon"] or 1 for side in (run, first))
        if np.isfinite(gain):
            low, high = sharpe_gain_interval(own, theirs, periods, horizon)
    verdict = {1: BETTER, -1: WORSE, 0: NO_EVIDENCE}[sign_of_gain(low, high)]
    figures = {"shared_bars": len(pairs), "sharpe_gain": gain, "ci_low": low, "ci_high": high}
    return figures | {"verdict": None if run is first else verdict}


def _differing_settings(runs: dict[str, _Entrant]) -> pd.DataFrame:
    settings = {name: flat_settings(run.manifest) for name, run in runs.items()}
    rows = [
        (key, name, values.get(key, "-"))
        for key in dict.fromkeys(key for values in settings.values() for key in values)
        if len({values.get(key) for values in settings.values()}) > 1
        for name, values in settings.items()
    ]
    return pd.DataFrame(rows, columns=["setting", "run", "value"], dtype="str")


def _warnings(runs: dict[str, _Entrant]) -> list[str]:
    first_name, first = next(iter(runs.items()))

    def names(unlike: Callable[[_Entrant], object]) -> str:
        return ", ".join(name for name, run in runs.items() if unlike(run))

    warnings = []
    if found := names(lambda run: run.manifest["data"]["hash"] != first.manifest["data"]["hash"]):
        warnings.append(f"{found} ran on different data from {first_name}.")
    if found := names(lambda run: run.manifest["data"]["bar"] != first.manifest["data"]["bar"]):
        warnings.append(f"{found} had bars of another length than {first_name}, so no returns can be paired.")
    if found := names(lambda run: not run.returns["date"].equals(first.returns["date"])):
        warnings.append(
            f"{found} covered different dates from {first_name}. Only the difference in Sharpe ratio is "
            "limited to shared dates."
        )
    if found := names(lambda run: run.summary["ruined"].any()):
        warnings.append(f"{found} ended in ruin.")
    return warnings
