"""A Chart as the plain JSON that plotly.js reads. plotly's Python figures take too long to import."""

import base64
import html
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from bfx.kernels import Array
from bfx.report.pages.blocks import Axis, Chart, Trace

_TEMPLATES = ("hovertemplate", "texttemplate")  # The only markup: never put a user's text in one.
_DIGITS = 5
_PANEL_GAP = 0.05
_MOST_STEPS = 2**15 - 1
_INK, _RULE = "#4a5361", "#e9ebee"


class Calendars:
    """The dates of a page's series. Most series have the same, which the page then holds once."""

    def __init__(self) -> None:
        self.listed: list[list[str]] = []
        self._places: dict[bytes, int] = {}

    def place_of(self, dates: Array) -> int:
        place = self._places.setdefault(dates.astype("datetime64[s]").tobytes(), len(self.listed))
        if place == len(self.listed):
            self.listed.append([date.replace("T", " ") for date in _listed(dates)])
        return place


def figure_of(chart: Chart, calendars: Calendars) -> dict[str, Any]:
    over_time, views, panels = chart.x.kind == "date", list(chart.views.values()), [chart.y, *chart.below]
    axes = {"xaxis": _axis(chart.x)}
    marks = [] if chart.x.mark is None else [_mark("x", chart.x.mark)]
    edges = np.cumsum([0, *[1] * len(chart.below), 1.7]) / (len(chart.below) + 1.7)
    for place, (axis, low, high) in enumerate(zip(panels, edges[-2::-1], edges[::-1], strict=False)):
        number = str(place + 1) if place else ""
        domain = [low, high - _PANEL_GAP * bool(place)]
        axes[f"yaxis{number}"] = _axis(axis) | {"domain": domain, "fixedrange": over_time}
        axes["xaxis"]["anchor"] = f"y{number}"
        marks += [] if axis.mark is None else [_mark(f"y{number}", axis.mark)]
    if chart.right:
        side = {"overlaying": "y", "side": "right", "showgrid": False, "fixedrange": over_time}
        axes["yaxis2"] = _axis(chart.right) | side
    if over_time:
        daily = all(_whole_days(np.asarray(trace["x"])) for trace in views[0])
        axes["xaxis"]["hoverformat"] = "%Y-%m-%d" if daily else "%Y-%m-%d %H:%M"
        views = [[_packed(trace, calendars, chart.coarse) for trace in traces] for traces in views]
    layout = {
        **axes,
        "shapes": marks,
        "height": chart.height,
        # Charts over time share their margins, so that dates line up down the page.
        "margin": {"l": 62, "r": 56 if over_time and chart.wide else 12, "t": 8, "b": 28},
        "font": {"family": "system-ui, Segoe UI, Helvetica, Arial, sans-serif", "size": 12, "color": _INK},
        "legend": {"orientation": "h", "x": 0, "y": 1.01, "yanchor": "bottom", "traceorder": "normal"},
        "hovermode": "x unified" if over_time else "closest",
        "hoversubplots": "axis",
        "hoverlabel": {"namelength": -1},
        "bargap": 0.25,
        **chart.layout,
    }
    return {"views": _plain(views), "layout": _plain(layout)}


def has_figures(trace: Trace) -> bool:
    """Whether anything would be drawn."""
    coordinates = [np.asarray(trace[name]) for name in "xyz" if name in trace]
    return all(
        np.isfinite(values).any() if values.dtype.kind == "f" else values.size for values in coordinates
    )


def _packed(trace: Trace, calendars: Calendars, coarse: bool) -> Trace:
    """Values as base64, for page.js: 32-bit floats, or 16-bit counts of a step with the lowest for NaN."""
    if trace["type"] != "scatter" or trace.keys() & {"text", "error_y"}:
        return trace
    values = np.asarray(trace["y"], float)
    packed: dict[str, Any] = {"calendar": calendars.place_of(np.asarray(trace["x"]))}
    known = np.isfinite(values)
    if coarse:
        step = packed["step"] = np.abs(values[known]).max(initial=0) / _MOST_STEPS or 1.0
        content = np.where(known, np.round(values / step), -_MOST_STEPS - 1).astype("<i2").tobytes()
    else:
        with np.errstate(over="ignore"):
            content = np.where(known, values, np.nan).astype("<f4").tobytes()
    packed["y"] = base64.b64encode(content).decode()
    return {key: item for key, item in trace.items() if key not in ("x", "y")} | {"packed": packed}


def _axis(axis: Axis) -> dict[str, Any]:
    return {
        "type": axis.kind,
        "title": {"text": axis.title, "standoff": 8, "font": {"size": 12}},
        # With "~", ticks lose their trailing zeros and stay distinct when the reader zooms in.
        "tickformat": ".2~%" if axis.format.endswith("%") else axis.format,
        "hoverformat": axis.format,
        "automargin": True,
        "showgrid": axis.kind != "category",
        "gridcolor": _RULE,
        "zeroline": False,
        "ticks": "",
        "ticklabelstandoff": 4,
        **axis.options,
    }


def _mark(axis: str, value: float) -> dict[str, Any]:
    along, across = ("x", "y") if axis == "x" else ("y", "x")
    place = {
        f"{along}ref": axis,
        f"{along}0": value,
        f"{along}1": value,
        f"{across}ref": "paper",
        f"{across}0": 0,
        f"{across}1": 1,
    }
    return {"type": "line", "line": {"color": _INK, "width": 1, "dash": "dot"}, **place}


def _plain(value: Any) -> Any:
    """plotly.js reads tags in any label, so all text is escaped. JSON has no NaN."""
    if isinstance(value, str):
        return html.escape(value, quote=False)
    if isinstance(value, Mapping):
        return {key: item if key in _TEMPLATES else _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    if isinstance(value, np.generic):
        return _plain(value.item())
    if hasattr(value, "__array__"):
        return _listed(np.asarray(value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _whole_days(dates: Array) -> bool:
    return bool((dates == dates.astype("datetime64[D]")).all())


def _listed(values: Array) -> Any:
    if values.dtype.kind == "M":
        return np.datetime_as_string(values, "D" if _whole_days(values) else "s").tolist()
    if values.dtype.kind != "f":
        return _plain(values.tolist())
    with np.errstate(all="ignore"):
        values = values.astype(float)
        scale = 10.0 ** (_DIGITS - 1 - np.floor(np.log10(np.abs(values)))).clip(0, 15)
        rounded = np.round(values * scale) / scale
    return np.where(np.isfinite(rounded), rounded.astype(object), np.array(None)).tolist()
