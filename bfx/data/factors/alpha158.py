"""Qlib's Alpha158 set under Qlib's names: 9 candle shapes, 4 price ratios, and 29 statistics over 5 windows.

One difference is deliberate: IMAX, IMIN and IMXD skip a missing price, where Qlib points at it.
"""

from functools import cache

from bfx.data.factors.factor import Factor
from bfx.data.factors.formulas.compiler import compile_formula
from bfx.data.factors.formulas.syntax import Source

_WINDOWS = (5, 10, 20, 30, 60)
_RANGE = "($high - $low + 1e-12)"
_UPPER, _LOWER = "($high - Greater($open, $close))", "(Less($open, $close) - $low)"
_OFFSET = "(2 * $close - $high - $low)"
_UP, _DOWN = "($close > Ref($close, 1))", "($close < Ref($close, 1))"
_MOVES = "Abs($close / Ref($close, 1) - 1) * $volume"


def _share(part: str, column: str) -> str:
    """Of all the window's movement."""
    step = f"Delta({column}, 1)"
    return f"Sum({part.format(step)}, N) / (Sum(Abs({step}), N) + 1e-12)"


# Name, meaning, formula. N is the window.
_OF_ONE_BAR = (
    ("KMID", "Body over open", "($close - $open) / $open"),
    ("KLEN", "Range over open", "($high - $low) / $open"),
    ("KMID2", "Body over range", f"($close - $open) / {_RANGE}"),
    ("KUP", "Upper shadow over open", f"{_UPPER} / $open"),
    ("KUP2", "Upper shadow over range", f"{_UPPER} / {_RANGE}"),
    ("KLOW", "Lower shadow over open", f"{_LOWER} / $open"),
    ("KLOW2", "Lower shadow over range", f"{_LOWER} / {_RANGE}"),
    ("KSFT", "Close's offset over open", f"{_OFFSET} / $open"),
    ("KSFT2", "Close's offset over range", f"{_OFFSET} / {_RANGE}"),
    ("OPEN0", "Open over close", "$open / $close"),
    ("HIGH0", "High over close", "$high / $close"),
    ("LOW0", "Low over close", "$low / $close"),
    ("VWAP0", "vwap, or the mean of high, low and close, over close", "$vwap / $close"),
)

_OF_A_WINDOW = (
    ("ROC", "Earlier close over close", "Ref($close, N) / $close"),
    ("MA", "Mean close over close", "Mean($close, N) / $close"),
    ("STD", "Deviation of closes over close", "Std($close, N) / $close"),
    ("BETA", "Trend over close", "Slope($close, N) / $close"),
    ("RSQR", "Fit of the trend", "Rsquare($close, N)"),
    ("RESI", "Distance from the trend over close", "Resi($close, N) / $close"),
    ("MAX", "Highest high over close", "Max($high, N) / $close"),
    ("MIN", "Lowest low over close", "Min($low, N) / $close"),
    ("QTLU", "80th percentile over close", "Quantile($close, N, 0.8) / $close"),
    ("QTLD", "20th percentile over close", "Quantile($close, N, 0.2) / $close"),
    ("RANK", "Rank of the close", "Rank($close, N)"),
    ("RSV", "Close's place in the range", "($close - Min($low, N)) / (Max($high, N) - Min($low, N) + 1e-12)"),
    ("IMAX", "Recency of the high", "IdxMax($high, N) / N"),
    ("IMIN", "Recency of the low", "IdxMin($low, N) / N"),
    ("IMXD", "Time from low to high", "(IdxMax($high, N) - IdxMin($low, N)) / N"),
    ("CORR", "Correlation with volume", "Corr($close, Log($volume + 1), N)"),
    (
        "CORD",
        "Correlation of price and volume changes",
        "Corr($close / Ref($close, 1), Log($volume / Ref($volume, 1) + 1), N)",
    ),
    ("CNTP", "Share of bars up", f"Mean({_UP}, N)"),
    ("CNTN", "Share of bars down", f"Mean({_DOWN}, N)"),
    ("CNTD", "Share of bars up less down", f"Mean({_UP} - {_DOWN}, N)"),
    ("SUMP", "Gains over all movement", _share("Greater({}, 0)", "$close")),
    ("SUMN", "Losses over all movement", _share("Greater(-{}, 0)", "$close")),
    ("SUMD", "Net change over all movement", _share("{}", "$close")),
    ("VMA", "Mean volume over volume", "Mean($volume, N) / ($volume + 1e-12)"),
    ("VSTD", "Relative spread of volume", "Std($volume, N) / ($volume + 1e-12)"),
    ("WVMA", "Variation of volume-weighted moves", f"Std({_MOVES}, N) / (Mean({_MOVES}, N) + 1e-12)"),
    ("VSUMP", "SUMP of volume", _share("Greater({}, 0)", "$volume")),
    ("VSUMN", "SUMN of volume", _share("Greater(-{}, 0)", "$volume")),
    ("VSUMD", "SUMD of volume", _share("{}", "$volume")),
)


@cache
def alpha158() -> tuple[Factor, ...]:
    windowed = [
        (f"{name}{bars}", f"{about}, {bars} bars", formula.replace("N", str(bars)))
        for name, about, formula in _OF_A_WINDOW
        for bars in _WINDOWS
    ]
    return tuple(
        compile_formula(Source(name, formula), about=about)
        for name, about, formula in (*_OF_ONE_BAR, *windowed)
    )
