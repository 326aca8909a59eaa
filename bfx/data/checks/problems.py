"""The table in which every check reports."""

from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
import pandas as pd

Action = Literal["set aside", "adjusted", "kept"]

_ACTION_ORDER = {"set aside": 0, "adjusted": 1, "kept": 2}


def problem_rows(dates: Any, assets: Any, problem: Any, action: Any, details: Iterable[str]) -> pd.DataFrame:
    """A row for each detail. Every other argument is one value, or one for each row."""
    text = np.array(list(details), object)
    labels = {"asset": assets, "problem": problem, "action": action, "detail": text}
    table = {name: np.broadcast_to(np.asarray(values, object), text.shape) for name, values in labels.items()}
    when = np.broadcast_to(np.asarray(dates, "datetime64[us]"), text.shape)
    return pd.DataFrame({"date": when} | {name: pd.array(values, "str") for name, values in table.items()})


def combine(tables: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """One table, in order of date and asset."""
    found = [table for table in tables if len(table)]
    if not found:
        return problem_rows(None, "", "", "kept", [])
    return pd.concat(found).sort_values(["date", "asset"], kind="stable", ignore_index=True)


def summarise(problems: pd.DataFrame) -> pd.DataFrame:
    """A row for each problem and action, with its count and first example. Changes to the data come first."""
    rows = []
    for (problem, action), found in problems.groupby(["problem", "action"]):
        first = found.iloc[0]
        date = "" if pd.isna(first["date"]) else str(first["date"]).removesuffix(" 00:00:00")
        place = f"{first['asset']} {date}".strip()
        rows.append((problem, action, len(found), ": ".join(filter(None, (place, first["detail"])))))
    rows.sort(key=lambda row: (_ACTION_ORDER[str(row[1])], -row[2]))
    return pd.DataFrame(rows, columns=["problem", "action", "count", "example"]).astype({"count": "int64"})


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
