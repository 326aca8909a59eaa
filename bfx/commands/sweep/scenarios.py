"""Choosing among a sweep's points. They compete only with those that assume the same world."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bfx.engine.evaluation import overfitting
from bfx.kernels import Array
from bfx.report.records.sweep import best_first, judged_ratios

# Whether a higher value is harsher on a book, in the order in which the keys decide
_HARSHER = {
    **dict.fromkeys(("cost_bps", "buy_bps", "sell_bps", "borrow_bps", "impact", "capital"), 1),
    **{"participation": -1, "lag": 1, "factor_delay": 1},
}


def scenario_rows(table: pd.DataFrame, keys: Sequence[str]) -> list[Array]:
    """The rows of the table that each scenario has, in the grid's order."""
    if not keys:
        return [np.arange(len(table))]
    return sorted(map(np.asarray, table.groupby(list(keys), sort=False).indices.values()), key=min)


def deflated_within(scenarios: Sequence[Array], moments: Array) -> Array:
    """(point,) deflated Sharpe ratios, from (point, 4) moments."""
    confidence = np.full(len(moments), np.nan)
    for rows in scenarios:
        confidence[rows] = overfitting.deflated_sharpe(*moments[rows].T)
    return confidence


def scenario_table(table: pd.DataFrame, keys: Sequence[str], moments: Array) -> pd.DataFrame:
    """A row of statistics for each scenario, from every point's (point, block, 3) moments."""
    judged, failed = judged_ratios(table).to_numpy(float), table["error"].notna().to_numpy()
    confidence, periods = table["deflated_sharpe"].to_numpy(), table["periods_per_year"].to_numpy(float)
    found, standing = [], best_first(table).index.argsort()
    for rows in scenario_rows(table, keys):
        place = int(standing[rows].argmin())
        best, own = rows[place], moments[rows]
        past_only, hindsight = overfitting.past_only_sharpes(own, place)
        found.append({
            "trials": len(rows),
            "failed": int(failed[rows].sum()),
            "best_point": int(best),
            "best_sharpe": judged[best],
            "best_deflated_sharpe": confidence[best],
            "probability": overfitting.overfitting_probability(own),
            "past_only_sharpe": past_only * periods[best] ** 0.5,
            "best_sharpe_same_dates": hindsight * periods[best] ** 0.5,
        })  # fmt: skip
    statistics = pd.DataFrame(found)
    best_points = table.iloc[statistics["best_point"]].reset_index(drop=True)
    statistics["measure"] = np.where(best_points["long_only"].eq(True), "information_ratio", "sharpe")
    return pd.concat([best_points[list(keys)], statistics], axis=1)


def headline_of(scenarios: pd.DataFrame) -> int:
    """The harshest scenario that ran: the dearest and slowest, then that whose best point did worst."""
    ranks = [
        (row["failed"] < row["trials"], harshness(row), -np.nan_to_num(row["best_sharpe"], nan=np.inf))
        for row in scenarios.to_dict("records")
    ]
    return ranks.index(max(ranks))


def harshness(values: Mapping[Any, Any]) -> tuple[float, ...]:
    """Orders scenarios from the kindest. A setting that is left unset, such as capital, comes first."""
    known = (sign * pd.to_numeric(values[key], "coerce") for key, sign in _HARSHER.items() if key in values)
    return tuple(-np.inf if np.isnan(value) else float(value) for value in known)


def for_manifest(scenario: pd.DataFrame, keys: Sequence[str]) -> dict[str, Any]:
    """One row as plain values."""
    (row,) = scenario.to_dict("records")
    named = {key: row.pop(key) for key in keys}
    return {str(name): None if pd.isna(value) else value for name, value in row.items()} | {"scenario": named}
