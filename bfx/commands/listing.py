"""The runs in a folder: what differs among them, their main figures, and how many trials they add up to."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bfx.engine.evaluation.overfitting import deflated_by_error
from bfx.errors import BfxError, unknown
from bfx.folders import MANIFEST, read_manifest
from bfx.report.cells import EXCESS, differing_settings
from bfx.report.records.earlier_formats import upgraded
from bfx.report.records.sweep import SweepRecord, judged_errors, judged_ratios
from bfx.report.storage import read_table
from bfx.report.wording import doubts_of

_SUITED_TO_THE_DATA = ("horizon", "lag", "train", "refit", "market")
_FIGURES = ("long_only", "ruined", *EXCESS, "sharpe", "annual_return", "max_drawdown", "turnover", "rank_ic")


def runs(folder: str | os.PathLike[str] = "runs", sort: str | None = None) -> pd.DataFrame:
    """A row for each backtest and sweep in `folder`, oldest first. A sweep shows its headline point.

    `sort` names a column: figures go highest first. `trials` counts the distinct results on a run's data,
    and `deflated_sharpe` allows for them. `.attrs` has the `settings` that differ and what was `skipped`.
    """
    entries, skipped = _entries(Path(folder).expanduser())
    if not entries:
        raise BfxError(f"{folder} holds no finished backtest or sweep. {' '.join(skipped[:3])}".strip())
    entries.sort(key=lambda entry: entry.manifest["created"])
    shown = pd.concat([entry.shown for entry in entries], ignore_index=True)
    settings = _settings_that_differ(entries)
    table = pd.DataFrame([entry.row() for entry in entries])
    table = pd.concat([table, settings, shown.reindex(columns=_FIGURES), _deflated(entries, shown)], axis=1)
    table[["long_only", "ruined"]] = table[["long_only", "ruined"]].eq(True)
    table.loc[table["ruined"], "deflated_sharpe"] = 0.0
    table.attrs = {"settings": list(settings.columns), "skipped": skipped}
    return table if sort is None else _sorted(table, sort, settings)


@dataclass(frozen=True, eq=False)
class _Entry:
    folder: Path
    manifest: dict[str, Any]
    trials: pd.DataFrame  # Summaries
    shown: pd.DataFrame  # One of them

    @classmethod
    def read(cls, folder: Path) -> "_Entry":
        manifest = read_manifest(folder)
        if manifest["kind"] == "sweep":
            sweep = SweepRecord.load(folder)
            best = sweep.sweep[sweep.sweep["point"] == sweep.overfitting["best_point"]]
            return cls(folder, manifest, sweep.headline_points, best)
        if manifest["kind"] != "backtest":
            raise BfxError(f"{folder} holds a {manifest['kind']} run.")
        summary = read_table(folder, "summary")
        if "long_only" not in summary:
            summary = upgraded(summary, read_table(folder, "returns"))[0]
        return cls(folder, manifest, summary, summary)

    def settings(self) -> dict[str, Any]:
        """The manifest, or for a sweep one with the settings of the point that is shown."""
        (point,) = self.shown.to_dict("records")
        swept = {key: point[key] for key in self.manifest.get("keys", ())}
        settings = self.manifest["settings"] | {"grid": None, "sample": None}
        settings["set"] = (settings["set"] or {}) | swept
        if settings["market"] == "auto":
            settings["market"] = None
        return self.manifest | {"settings": settings}

    def row(self) -> dict[str, Any]:
        manifest = self.manifest
        return {
            "run": self.folder.resolve().name,
            "folder": str(self.folder),
            "kind": manifest["kind"],
            "created": pd.Timestamp(manifest["created"]),
            "note": manifest.get("note") or "",
            "data": manifest["data"]["name"],
            "points": max(len(self.trials), 1),
            "doubts": " ".join(doubts_of(manifest)),
        }


def _entries(folder: Path) -> tuple[list[_Entry], list[str]]:
    if not folder.is_dir():
        raise BfxError(f"{folder} is not a folder. Give the one that holds your runs, as in bfx runs runs.")
    places = [folder] if (folder / MANIFEST).is_file() else sorted(folder.iterdir())
    entries, skipped = [], []
    for place in places:
        if place.is_dir() and (place == folder or not place.name.startswith(".")):
            try:
                entries.append(_checked(_Entry.read(place)))
            except BfxError as error:
                skipped.append(str(error))
            except KeyError as error:
                skipped.append(f"{place} is damaged: it lacks {error}.")
    return entries, skipped


def _checked(entry: _Entry) -> _Entry:
    """Raise now for a key that its manifest lacks, so that one bad folder does not hide the rest."""
    entry.row()
    entry.settings()
    _marks(entry.manifest)
    return entry


def _settings_that_differ(entries: list[_Entry]) -> pd.DataFrame:
    """A backtest records its own model's and steps' defaults, which another's lack without differing."""
    settings = differing_settings([entry.settings() for entry in entries])
    backtests = settings[[bool(entry.manifest.get("steps")) for entry in entries]]

    def differs(key: str) -> bool:
        owner, dotted, _ = key.partition(".")
        if settings[key].nunique() > 1 or not (dotted or key in _SUITED_TO_THE_DATA):
            return True
        alike = backtests[owner] if dotted and owner in backtests else np.zeros(len(backtests))
        return bool((backtests[key].groupby(alike).nunique(dropna=False) > 1).any())

    return settings[[key for key in settings.columns if key != "data" and differs(key)]]


def _deflated(entries: list[_Entry], shown: pd.DataFrame) -> pd.DataFrame:
    """A repeated run is no new trial, so results that are the same count once."""
    ratios, errors = judged_ratios(shown), judged_errors(shown)
    found = pd.DataFrame({"dataset": _datasets(entries), "trials": 0, "deflated_sharpe": float("nan")})
    for _, rows in found.groupby("dataset"):
        tried = pd.concat([judged_ratios(entries[place].trials) for place in rows.index]).dropna()
        distinct = tried.round(10).unique()
        found.loc[rows.index, "trials"] = len(distinct)
        found.loc[rows.index, "deflated_sharpe"] = deflated_by_error(
            ratios[rows.index], errors[rows.index], distinct
        )
    return found


def _datasets(entries: list[_Entry]) -> list[int]:
    """A number from 1 for each run's data. Runs share it if they have the same prices or the same file."""
    groups: list[set[str]] = []
    for entry in entries:
        own = _marks(entry.manifest)
        joined = own.union(*(group for group in groups if group & own))
        groups = [*(group for group in groups if not group & own), joined]
    group_of = {mark: place for place, group in enumerate(groups) for mark in group}
    places = [group_of[entry.manifest["data"]["hash"]] for entry in entries]
    return list(pd.factorize(pd.Series(places))[0] + 1)


def _marks(manifest: Mapping[str, Any]) -> set[str]:
    """The hash covers the factors' columns too, so each new idea changes it. Format 1 has no other."""
    file, data = manifest["settings"]["data"], manifest["data"]
    hashes = {data["hash"], data.get("price_hash", data["hash"])}
    return hashes | ({file} if isinstance(file, str) and Path(file).is_absolute() else set())


def _sorted(table: pd.DataFrame, column: str, settings: pd.DataFrame) -> pd.DataFrame:
    column = column.replace("-", "_")
    if column not in table:
        raise unknown("column to sort by", column, table.columns)
    values = table[column]
    if column in settings and (numbers := pd.to_numeric(values, "coerce")).notna().equals(values.notna()):
        values = numbers
    rising = column in settings or not pd.api.types.is_numeric_dtype(values)
    return table.loc[values.sort_values(ascending=rising, kind="stable").index].reset_index(drop=True)
