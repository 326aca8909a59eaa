"""Finished backtests side by side."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bfx.commands.runs import require_free_file, write_report
from bfx.engine.evaluation.bootstrap import sharpe_gain_interval, sign_of_gain
from bfx.engine.evaluation.performance import sharpe
from bfx.errors import BfxError
from bfx.folders import read_manifest, require_free
from bfx.report.cells import differing_settings
from bfx.report.comparison import Comparison
from bfx.report.records.comparison import BETTER, NO_EVIDENCE, WORSE
from bfx.report.records.earlier_formats import upgraded
from bfx.report.records.run import judged_series
from bfx.report.result import Result
from bfx.report.storage import new_manifest, read_table
from bfx.report.wording import describe_book, warnings_of

_LONGEST_NAME = 26  # Longer names make poor column headers.


def compare(
    *runs: str | os.PathLike[str] | Result, out: str | os.PathLike[str] | None = None, overwrite: bool = False
) -> Comparison:
    """Put backtests side by side, each against the first. They are folders or Results.

    Files and folders that hold anything else are skipped, with a warning. Nothing is written unless `out`
    is given: a folder, or a name ending in .html for the page alone.
    """
    reasons = [_reason_to_skip(run) for run in runs]
    kept = [run for run, reason in zip(runs, reasons, strict=True) if not reason]
    others = ", ".join(filter(None, reasons))
    skipped = [f"Skipped {others}: only backtests can be compared."] if others else []
    if len(kept) < 2:
        raise BfxError(" ".join([f"A comparison needs two runs or more, and got {len(kept)}.", *skipped]))
    if out is not None and is_page(out):
        require_free_file(Path(out).expanduser(), overwrite)
    elif out is not None:
        require_free(Path(out).expanduser(), overwrite)
    entrants = [_Entrant.of(run) for run in kept]
    named = dict(zip(_names(entrants), entrants, strict=True))
    summary = pd.DataFrame(
        [{"run": name, **run.row(), **_gain(run, entrants[0])} for name, run in named.items()]
    )
    series = [run.series() for run in entrants]
    returns = pd.concat(series, keys=list(named), names=["run"]).reset_index("run").reset_index(drop=True)
    manifest = new_manifest("comparison", warnings=[*_warnings(named), *skipped])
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
    problems: pd.DataFrame
    folder: Path | None = None

    @classmethod
    def of(cls, run: str | os.PathLike[str] | Result) -> "_Entrant":
        if isinstance(run, Result):
            return cls(run.manifest, run.summary, run.returns, run.problems)
        folder = Path(run).expanduser()
        summary, returns, problems = (read_table(folder, name) for name in ("summary", "returns", "problems"))
        return cls(read_manifest(folder), *upgraded(summary, returns), problems, folder)

    @property
    def long_only(self) -> bool:
        return bool(self.summary["long_only"].iloc[0])

    def judged(self) -> pd.DataFrame:
        return self.returns[["date"]].assign(judged=judged_series(self.returns, "net_return", self.long_only))

    def series(self) -> pd.DataFrame:
        excess = (1 + self.judged()["judged"]).cumprod() if self.long_only else np.nan
        return self.returns[["date", "net_return", "equity", "drawdown"]].assign(excess_equity=excess)

    def row(self) -> dict[Any, Any]:
        return {
            "label": self.manifest["label"],
            "book": describe_book(self.manifest, [self.long_only]),
            "note": self.manifest.get("note") or "",
            "folder": str(self.folder or ""),
            "data": self.manifest["data"]["name"],
            "start": self.returns["date"].iloc[0],
            "end": self.returns["date"].iloc[-1],
            **self.summary.to_dict("records")[0],
            "sigma_verdict": self.manifest["verdict"] or "not used",
        }


def _reason_to_skip(run: object) -> str:
    """Nothing for a backtest. A name that does not exist is a slip, and raises."""
    if isinstance(run, Result):
        return ""
    if not isinstance(run, str | os.PathLike):
        raise BfxError(f"compare takes run folders or Results, one an argument, not a {type(run).__name__}.")
    place = Path(run).expanduser()
    try:
        kind = read_manifest(place)["kind"]
    except BfxError:
        if not place.exists() or (place / "summary.parquet").exists():  # A run, but damaged or too new
            raise
        kind = "not a bfx run"
    return "" if kind == "backtest" else f"{place.name} ({kind})"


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
    settings = differing_settings([run.manifest for run in runs.values()]).fillna("-")
    rows = [(key, *pair) for key in settings for pair in zip(runs, settings[key], strict=True)]
    return pd.DataFrame(rows, columns=["setting", "run", "value"], dtype="str")


def _shared_data(one: _Entrant, other: _Entrant) -> str:
    own, theirs = one.manifest["data"], other.manifest["data"]
    if own["hash"] == theirs["hash"]:
        return "all"
    return "prices" if "price_hash" in own and own["price_hash"] == theirs.get("price_hash") else "nothing"


def _warnings(runs: dict[str, _Entrant]) -> list[str]:
    first_name, first = next(iter(runs.items()))

    def names(unlike: Callable[[_Entrant], object]) -> str:
        return ", ".join(name for name, run in runs.items() if unlike(run))

    own = {run: warnings_of(run.manifest, run.problems) for run in runs.values()}
    warnings = []
    for warning in dict.fromkeys(chain(*own.values())):
        concerned = [name for name, run in runs.items() if warning in own[run]]
        warnings.append(warning if len(concerned) == len(runs) else f"{', '.join(concerned)}: {warning}")
    if found := names(lambda run: run.long_only != first.long_only):
        warnings.append(
            f"{found} is judged otherwise than {first_name}: a long-only book goes by its information ratio, "
            "and a long-short one by its Sharpe ratio."
        )
    if found := names(lambda run: _shared_data(run, first) == "nothing"):
        warnings.append(f"{found} ran on different data from {first_name}.")
    if found := names(lambda run: _shared_data(run, first) == "prices"):
        warnings.append(f"{found} had the prices of {first_name}, but other columns or another universe.")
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
