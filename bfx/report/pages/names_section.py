"""Single names: those that made and lost most, and each one's forecasts, position and profit."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bfx.errors import unknown
from bfx.kernels import Array
from bfx.report.explanation import Explanation
from bfx.report.pages import traces
from bfx.report.pages.blocks import DATES, Axis, Chart, Section, Table, Trace
from bfx.report.pages.traces import BLUE, GREY, ORANGE, RED, TEAL
from bfx.report.records.run import RunRecord
from bfx.report.terminal import number

_LISTED = 5
# In bytes: what a page of 8 MB has left beside plotly.js, what each bar of the other charts takes, and a name
_ROOM, _OTHER_CHARTS, _NAME, _NAME_BAR = 2_700_000, 210, 2000, 19


def names_section(result: RunRecord, whole: Explanation | None, asked: Sequence[str]) -> Section:
    """`asked` are shown whatever their importance."""
    if whole is None:
        importance = result.positions["weight"].abs().groupby(result.positions["asset"]).sum()
        return Section("Names", [_explorer(result, importance, "the largest holdings", asked)])
    profits = whole.names.set_index("asset")["return"]
    importance = profits.abs().reindex(result.positions["asset"].unique(), fill_value=0.0)
    hint = "Before costs, as a share of starting equity."
    ends = {
        "Made most": profits[profits > 0].nlargest(_LISTED),
        "Lost most": profits[profits < 0].nsmallest(_LISTED),
    }
    tables = [
        Table(title, hint, ("Name", "Profit"), [(name, number(gain, "+.2%")) for name, gain in rows.items()])
        for title, rows in ends.items()
    ]
    return Section("Names", [_explorer(result, importance, "those that made or lost most", asked), *tables])


def _explorer(
    result: RunRecord, importance: "pd.Series[float]", which: str, asked: Sequence[str]
) -> Chart | None:
    for name in asked:
        if name not in importance.index:
            raise unknown("asset", name, sorted(importance.index))
    if not len(importance):
        return None
    ranked = list(dict.fromkeys([*asked, *importance.sort_values(ascending=False, kind="stable").index]))
    first = max(len(set(asked)), 1)
    names = [*ranked[:first], *sorted(ranked[first : _most_names(len(result.returns))])]
    dates = pd.DatetimeIndex(result.returns["date"])
    held = _by_name(result.positions, names, dates)
    forecasts = _by_name(result.forecasts, names, dates) if len(result.forecasts) else None
    axes = [Axis("Weight", ".2%", mark=0)]
    if "contribution" in result.positions:
        axes.append(Axis("Profit so far", ".2%"))
    holding = "weight at each close, and its profit before costs as a share of starting equity."
    hint = f"Its {holding}"
    if forecasts:
        axes.insert(0, Axis(f"Next {result.manifest['settings']['horizon']} bars, less the mean", ".1%"))
        hint = f"About one outcome in ten should be red. Below: its {holding}"
    if len(names) < len(ranked):
        hint += f" Here are {len(names):,} of {len(ranked):,} names: {which}."
        hint += " “bfx report --asset NAME” adds others."
    equity = result.returns["equity"].shift(fill_value=1.0).to_numpy()
    views = {
        name: [
            *(_band(forecasts[name]) if forecasts else []),
            *_holding(held[name], equity, ("y2", "y3") if forecasts else ("y", "y2")),
        ]
        for name in names
    }
    height = 50 + 130 * len(axes) + 90 * bool(forecasts)
    return Chart(
        "One name", hint, views, DATES, axes[0], below=axes[1:], wide=True, height=height, coarse=True
    )


def _most_names(bars: int) -> int:
    if bars > traces.MOST_BARS:
        return 1
    return (_ROOM - _OTHER_CHARTS * bars) // (_NAME + _NAME_BAR * bars)


def _by_name(table: pd.DataFrame, names: Sequence[str], dates: pd.DatetimeIndex) -> dict[str, pd.DataFrame]:
    """Each name's rows on all of the run's dates."""
    rows = table[table["asset"].isin(names)].set_index("date")
    assets = rows.pop("asset")
    places = assets.groupby(assets.to_numpy()).indices
    return {name: rows.iloc[places.get(name, [])].reindex(dates) for name in names}


def _band(rows: pd.DataFrame) -> list[Trace]:
    dates = rows.index
    low, high, outcome = (rows[name].to_numpy() for name in ("lower_90", "upper_90", "realized"))
    missed = (outcome < low) | (outcome > high)

    def outcomes(name: str, shown: Array, colour: str, size: float) -> Trace:
        style = {"mode": "markers", "marker": {"color": colour, "size": size}}
        return traces.line(name, dates, np.where(shown, outcome, np.nan)) | style

    # Plotly would fill across the dates on which the name has no forecast, so there the band has no width.
    return [
        *traces.band("90% interval", dates, np.nan_to_num(low), np.nan_to_num(high)),
        outcomes("Outcome", ~missed, traces.faint(GREY, 0.7), 3),
        outcomes("Outside it", missed, RED, 4),
        traces.line("Forecast", dates, rows["mu"], BLUE, 1.2),
    ]


def _holding(rows: pd.DataFrame, equity: Array, axes: Sequence[str]) -> list[Trace]:
    series = {"Weight": (np.nan_to_num(rows["weight"].to_numpy()), ORANGE)}
    if "contribution" in rows:
        series["Profit"] = np.nancumsum(rows["contribution"].to_numpy() * equity), TEAL
    return [
        traces.line(name, rows.index, values, colour, 1.2, yaxis=axis, showlegend=False)
        for (name, (values, colour)), axis in zip(series.items(), axes, strict=False)
    ]
