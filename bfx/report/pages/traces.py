"""The few kinds of trace that the pages draw, and their colours."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bfx.kernels import Array
from bfx.report.pages.blocks import THINNED, Trace

BLUE, ORANGE, TEAL, PURPLE, RED, GREY = "#1f5fa8", "#d9822b", "#2a9d8f", "#8064a2", "#b8443c", "#8c939d"
PALETTE = (BLUE, ORANGE, TEAL, PURPLE, RED, "#7a8b2e", "#c76fa5", "#4aa8d8")
_DIVERGING = [[0, "#de8a80"], [0.5, "#f8f8f6"], [1, "#6fa3d8"]]  # Light enough to carry dark text
MOST_BARS = 12_000  # That are drawn whole: 47 years of days
_MOST_POINTS = 2000  # Of a longer series
_MOST_LABELLED_CELLS = 500


def faint(colour: str, opacity: float = 0.18) -> str:
    """
    >>> faint("#ff0010", 0.5)
    'rgba(255,0,16,0.5)'
    """
    return f"rgba({','.join(map(str, bytes.fromhex(colour[1:])))},{opacity})"


def tint(strength: float) -> str:
    """Blue up to 1 and red down to -1, light enough to carry dark text."""
    if np.isnan(strength):
        return "none"
    return faint(BLUE if strength > 0 else RED, round(0.55 * min(abs(strength), 1), 2))


def line(
    name: str,
    x: ArrayLike,
    y: ArrayLike,
    colour: str = BLUE,
    width: float = 1.6,
    dash: str = "solid",
    share: float = 1.0,
    **more: Any,
) -> Trace:
    """A very long series is thinned, and sooner with a small `share` of the page.

    `more` are plotly.js attributes, here and below.
    """
    values = np.asarray(y, float)
    kept: slice | Array = slice(None)
    if len(values) > MOST_BARS * share:
        kept, more = extremes(values, max(int(_MOST_POINTS * share), 2)), {"meta": THINNED, **more}
    style = {"line": {"color": colour, "width": width, "dash": dash}, "mode": "lines"}
    return {
        "type": "scatter",
        "name": name,
        "x": np.asarray(x)[kept],
        "y": values[kept],
        **style,
        **more,
    }


def dots(name: str, x: ArrayLike, y: ArrayLike, colour: str = BLUE, size: float = 8, **more: Any) -> Trace:
    style = {"mode": "markers", "marker": {"color": colour, "size": size}}
    return {"type": "scatter", "name": name, "x": x, "y": y, **style, **more}


def bars(name: str, x: ArrayLike, y: ArrayLike, colour: str = BLUE, **more: Any) -> Trace:
    return {"type": "bar", "name": name, "x": x, "y": y, "marker": {"color": colour}, **more}


def whiskers(value: ArrayLike, low: ArrayLike, high: ArrayLike, colour: str = BLUE) -> dict[str, Any]:
    """For a trace's `error_x` or `error_y`."""
    reach = {"array": np.subtract(high, value), "arrayminus": np.subtract(value, low)}
    return {"type": "data", "symmetric": False, **reach, "color": colour, "thickness": 1.4, "width": 3}


def band(name: str, x: ArrayLike, low: ArrayLike, high: ArrayLike, colour: str = BLUE) -> list[Trace]:
    """The area between two series."""
    return [
        line(name, x, low, colour, 0, showlegend=False, legendgroup=name),
        line(name, x, high, colour, 0, fill="tonexty", fillcolor=faint(colour), legendgroup=name),
    ]


def heat(x: ArrayLike, y: ArrayLike, z: Array, spec: str, middle: float = 0.0, **more: Any) -> Trace:
    """`z` is (y, x): blue above `middle` and red below it. `spec` is a d3 format."""
    labelled = z.size <= _MOST_LABELLED_CELLS and z.shape[1] <= 13
    gap = 2 if labelled else 0
    return {
        "type": "heatmap",
        "x": x,
        "y": y,
        "z": z,
        "colorscale": _DIVERGING,
        "zmid": middle,
        "xgap": gap,
        "ygap": gap,
        "showscale": not labelled,
        "colorbar": {"thickness": 10, "outlinewidth": 0, "tickformat": spec},
        "texttemplate": f"%{{z:{spec}}}" if labelled else "",
        "textfont": {"size": 11, "color": "#1c2430"},
        "hovertemplate": f"%{{y}}, %{{x}}: %{{z:{spec}}}<extra></extra>",
        "hoverongaps": False,
        **more,
    }


def extremes(values: Array, most: int) -> Array:
    """The places of the ends, and of each stretch's lowest and highest value, so that no trough is lost.

    >>> extremes(np.array([1.0, 9, 2, 3, 4, -5, 6, 5]), most=4).tolist()
    [0, 1, 5, 6, 7]
    """
    if len(values) <= most:
        return np.arange(len(values))
    stretch = math.ceil(2 * len(values) / most)
    rows = np.pad(values, (0, -len(values) % stretch), "edge").reshape(-1, stretch)
    starts, missing = np.arange(0, len(values), stretch), np.isnan(rows)
    lowest = np.where(missing, np.inf, rows).argmin(axis=1)
    highest = np.where(missing, -np.inf, rows).argmax(axis=1)
    return np.unique(np.r_[0, starts + lowest, starts + highest, len(values) - 1])
