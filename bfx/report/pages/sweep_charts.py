"""How the Sharpe ratio varies over a sweep's grid, for any number of keys and points."""

import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from bfx.report.cells import setting
from bfx.report.pages import traces
from bfx.report.pages.blocks import Axis, Chart
from bfx.report.pages.traces import BLUE, GREY

_PAIRED_KEYS, _CHARTED_KEYS = 4, 12
_MOST_LEVELS, _FEWEST_LEVELS = 40, 6
_MOST_DOTS = 1500
_AXIS_CHARACTERS = 40  # That fit under a chart on a phone


def by_influence(points: pd.DataFrame, keys: Sequence[str]) -> list[str]:
    """The keys that vary, from the one that moves the Sharpe ratio most."""

    def influence(key: str) -> float:
        groups = points["judged"].groupby(_levels(points[key], _FEWEST_LEVELS), observed=True)
        return float(groups.transform("mean").var())

    return sorted((key for key in keys if points[key].nunique() > 1), key=influence, reverse=True)


def heat_maps(points: pd.DataFrame, keys: Sequence[str], measure: str) -> list[Chart]:
    """One for each pair of the first few keys, on one colour scale."""
    middle, pairs = float(points["judged"].median()), list(combinations(keys[:_PAIRED_KEYS], 2))
    # A random sample fills few of its grid's cells, so it gets fewer and larger ones.
    sparse = math.prod(points[key].nunique() for key in keys) > 1.5 * len(points)
    most = max(math.isqrt(len(points) // 2), _FEWEST_LEVELS) if sparse else _MOST_LEVELS
    grids = [_mean_over(points, *pair, most) for pair in pairs]
    reach = max([1e-9, *(np.nanmax(np.abs(grid.to_numpy() - middle)) for grid in grids)])
    scale = {"zmin": middle - reach, "zmax": middle + reach}

    return [
        Chart(
            f"{across} and {down}",
            f"Mean {measure}: blue above the median point's {middle:.2f}, red below.",
            [traces.heat(list(grid.columns), list(grid.index), grid.to_numpy(), ".2f", middle, **scale)],
            _along(points[across], list(grid.columns)),
            Axis(down, kind="category"),
            wide=len(pairs) == 1,
            height=min(130 + 28 * len(grid), 420),
        )
        for (across, down), grid in zip(pairs, grids, strict=True)
    ]


def key_charts(points: pd.DataFrame, keys: Sequence[str], measure: str) -> list[Chart]:
    return [_key_chart(points, key, measure, alone=len(keys) == 1) for key in keys[:_CHARTED_KEYS]]


def spread_charts(points: pd.DataFrame, measure: str) -> list[Chart]:
    if len(points) < 2:
        return []
    sharpe = points["judged"].to_numpy(float)
    # Rounded, so that points that differ by floating-point error alone share a bar.
    counts, edges = np.histogram(sharpe.round(6), min(40, 2 * math.isqrt(len(points)) + 1))
    some = points.sample(min(len(points), _MOST_DOTS), random_state=0)
    which = "Each dot is a point" if len(some) == len(points) else f"{len(some):,} points drawn at random"
    names = [f"point {point}" for point in some["point"]]
    return [
        Chart(
            "All points",
            "A best point far out on its own is more likely to be luck than one among many.",
            [traces.bars("Points", (edges[1:] + edges[:-1]) / 2, counts, traces.faint(BLUE, 0.7))],
            _ratio_axis(measure),
            Axis("Points"),
            layout={"bargap": 0.06},
        ),
        Chart(
            "Results against turnover",
            f"{which}. Those to the right suffer most if costs are higher than assumed.",
            [traces.dots("", some["turnover"], some["judged"], traces.faint(BLUE, 0.55), 6, text=names)],
            Axis("Turnover a year, times equity"),
            _ratio_axis(measure),
        ),
    ]


def _key_chart(points: pd.DataFrame, key: str, measure: str, alone: bool) -> Chart:
    ordered = _is_number(points[key])
    if alone and ordered:
        rows = points.sort_values(key)
        marks = "lines+markers" if len(rows) <= 100 else "lines"
        curve = traces.line(measure, rows[key], rows["judged"], mode=marks)
        return Chart(
            key,
            "Trust a broad plateau more than a narrow peak.",
            [curve],
            Axis(key),
            _ratio_axis(measure),
            wide=True,
        )
    levels = _levels(points[key], max(len(points) // 4, _FEWEST_LEVELS))
    spread = points["judged"].groupby(levels, observed=True).agg(["min", "median", "max"])
    reach = traces.whiskers(spread["median"], spread["min"], spread["max"], GREY)
    median = traces.dots("Median", list(spread.index), spread["median"], error_y=reach)
    hint = (
        f"The {measure} at each value."
        if alone
        else "The median point at each value, with the worst and the best."
    )
    across = _along(points[key], list(spread.index))
    return Chart(key, hint, [median], across, _ratio_axis(measure), wide=alone, height=240)


def _ratio_axis(measure: str) -> Axis:
    return Axis(measure[0].upper() + measure[1:].partition(" (")[0], ".2f", options={"tickformat": ""})


def _mean_over(points: pd.DataFrame, across: str, down: str, most: int) -> pd.DataFrame:
    levels = [_levels(points[key], most) for key in (down, across)]
    return points["judged"].groupby(levels, observed=True).mean().unstack().sort_index(axis=1)


def _along(values: "pd.Series[float]", labels: Sequence[str]) -> Axis:
    """Labels of numbers are skipped rather than tilted."""
    options: dict[str, object] = {"range": [-0.5, len(labels) - 0.5]}
    if _is_number(values):
        every = math.ceil(len(labels) * (max(map(len, labels)) + 2) / _AXIS_CHARACTERS)
        options |= {"tickangle": 0, "dtick": every}
    return Axis(str(values.name), kind="category", options=options)


def _levels(values: "pd.Series[float]", most: int) -> "pd.Series[str]":
    """Values as ordered labels. Beyond `most` numbers, neighbours share one."""
    codes, distinct = pd.factorize(values, sort=_is_number(values))
    count = min(most if _is_number(values) else _MOST_LEVELS, _MOST_LEVELS, len(distinct))
    groups = np.array_split(np.arange(len(distinct)), count)
    ends = [distinct[np.unique(group[[0, -1]])].tolist() for group in groups]
    for digits in range(3, 18):
        labels = [" to ".join(_short(end, digits) for end in pair) for pair in ends]
        if len(set(labels)) == len(labels):
            break
    group_of = np.repeat(np.arange(count), [len(group) for group in groups])
    levels = pd.Categorical.from_codes(group_of[codes], pd.Index(labels), ordered=True)
    return pd.Series(levels, values.index, name=values.name)


def _short(value: object, digits: int) -> str:
    if isinstance(value, float) and not value.is_integer():
        return f"{value:.{digits}g}"
    return setting(value)


def _is_number(values: "pd.Series[float]") -> bool:
    return values.dtype.kind in "iuf"
