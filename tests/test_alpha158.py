"""Alpha158 and the window operators against pandas, one asset at a time."""

from collections.abc import Callable
from functools import cache

import numpy as np
import pandas as pd
import pytest

from bfx.data.factors import window_operators as window
from bfx.data.factors.alpha158 import alpha158
from bfx.data.factors.factor import Bars
from bfx.data.panel import Panel
from bfx.errors import BfxError, LookAheadError

DATES = 130


@cache
def market() -> Panel:
    """A plain asset, a late listing, one with a flat suspension, one with a gap, and an empty one."""
    random = np.random.default_rng(0)
    shape = (DATES, 5)
    close = (10 * np.exp(np.cumsum(random.normal(0, 0.02, shape), axis=0))).round(1)
    opens = (close + random.normal(0, 0.1, shape)).round(1)
    columns = {
        "close": close,
        "open": opens,
        "high": np.maximum(opens, close) + random.integers(0, 3, shape) / 8,
        "low": np.minimum(opens, close) - random.integers(0, 3, shape) / 8,
        "volume": random.lognormal(12, 0.5, shape),
    }
    for name, values in columns.items():
        values[:17, 1] = values[70:78, 3] = values[:, 4] = np.nan
        values[40:52, 2] = 0 if name == "volume" else close[39, 2]
        columns[name] = values.astype(np.float32).astype(float if name in ("close", "open") else np.float32)
    return Panel(pd.bdate_range("2020-01-01", periods=DATES), pd.Index(list("ABCDE")), columns)


def trend(values: np.ndarray) -> tuple[float, float, float]:
    """Slope, R squared and last residual."""
    times = np.flatnonzero(np.isfinite(values))
    if len(times) < 2:
        return np.nan, np.nan, np.nan
    line = np.polyfit(times, values[times], 1)
    fit = np.corrcoef(times, values[times])[0, 1] ** 2 if np.ptp(values[times]) else np.nan
    return line[0], fit, values[-1] - np.polyval(line, len(values) - 1)


def deviation(values: np.ndarray) -> float:
    return np.nanstd(values, ddof=1) if np.isfinite(values).sum() > 1 else np.nan


def correlation(x: pd.Series, y: pd.Series, n: int) -> pd.Series:
    pairs = pd.concat([x, y], axis=1).replace(np.inf, np.nan).to_numpy()
    windows = (pairs[max(t - n + 1, 0) : t + 1] for t in range(len(pairs)))
    known = (w[np.isfinite(w).all(axis=1)] for w in windows)
    return pd.Series(
        [np.corrcoef(w.T)[0, 1] if len(w) and np.ptp(w, 0).all() else np.nan for w in known], x.index
    )


def in_pandas(bars: pd.DataFrame) -> dict[str, pd.Series]:
    o, h, lo, c, v = (bars[name] for name in ("open", "high", "low", "close", "volume"))
    body = pd.concat([o, c], axis=1)
    shapes = {
        "KMID": c - o,
        "KUP": h - body.max(axis=1),
        "KLOW": body.min(axis=1) - lo,
        "KSFT": 2 * c - h - lo,
    }
    out = {name: size / o for name, size in shapes.items()} | {"KLEN": (h - lo) / o}
    out |= {f"{name}2": size / (h - lo + 1e-12) for name, size in shapes.items()}
    out |= {"OPEN0": o / c, "HIGH0": h / c, "LOW0": lo / c, "VWAP0": (h + lo + c) / 3 / c}
    for n in (5, 10, 20, 30, 60):

        def roll(series: pd.Series, n: int = n) -> "pd.api.typing.Rolling":
            return series.astype(float).rolling(n, min_periods=1)

        slope, fit, residual = np.array([trend(w.to_numpy()) for w in roll(c)]).T
        top, bottom = roll(h).apply(np.nanargmax, True) + 1, roll(lo).apply(np.nanargmin, True) + 1
        up, down = roll(c.diff() > 0).mean(), roll(c.diff() < 0).mean()
        weighted = (c / c.shift() - 1).abs() * v
        found = {
            "ROC": c.shift(n) / c,
            "MA": roll(c).mean() / c,
            "STD": roll(c).apply(deviation, True) / c,
            "BETA": slope / c,
            "RSQR": pd.Series(fit, c.index),
            "RESI": residual / c,
            "MAX": roll(h).max() / c,
            "MIN": roll(lo).min() / c,
            "QTLU": roll(c).quantile(0.8) / c,
            "QTLD": roll(c).quantile(0.2) / c,
            "RANK": roll(c).rank(pct=True),
            "RSV": (c - roll(lo).min()) / (roll(h).max() - roll(lo).min() + 1e-12),
            "IMAX": top / n,
            "IMIN": bottom / n,
            "IMXD": (top - bottom) / n,
            "CORR": correlation(c, np.log(v + 1), n),
            "CORD": correlation(c / c.shift(), np.log(v / v.shift() + 1), n),
            "CNTP": up,
            "CNTN": down,
            "CNTD": up - down,
            "VMA": roll(v).mean() / (v + 1e-12),
            "VSTD": roll(v).apply(deviation, True) / (v + 1e-12),
            "WVMA": roll(weighted).apply(deviation, True) / (roll(weighted).mean() + 1e-12),
        }
        for prefix, steps in (("SUM", c.diff()), ("VSUM", v.diff())):
            gains, losses = roll(steps.clip(lower=0)).sum(), -roll(steps.clip(upper=0)).sum()
            for suffix, part in (("P", gains), ("N", losses), ("D", gains - losses)):
                found[prefix + suffix] = part / (gains + losses + 1e-12)
        out |= {f"{name}{n}": values for name, values in found.items()}
    return out


@pytest.mark.parametrize("asset", range(4))
def test_every_factor_equals_pandas(asset: int) -> None:
    panel = market()
    bars = pd.DataFrame({name: values[:, asset] for name, values in panel.columns.items()}).astype(float)
    expected = in_pandas(bars.loc[bars["close"].first_valid_index() :])
    assert sorted(expected) == sorted(factor.name for factor in alpha158()) and len(expected) == 158
    for factor in alpha158():
        values = factor.compute(Bars(panel))
        assert values.dtype == np.float32 and np.isnan(values[:, 4]).all(), factor.name
        wanted = expected[factor.name].reindex(bars.index)
        np.testing.assert_allclose(values[:, asset], wanted, rtol=1e-4, atol=2e-5, err_msg=factor.name)


@pytest.mark.parametrize("stop", [1, 7, 61, 75])
def test_later_rows_change_no_bit(stop: int) -> None:
    whole, cut = Bars(market()), Bars(market().between(0, stop))
    for factor in alpha158():
        np.testing.assert_array_equal(factor.compute(cut), factor.compute(whole)[:stop], factor.name)


def test_each_factor_needs_only_the_columns_it_declares() -> None:
    panel = market()
    for factor in alpha158():
        columns = {name: panel[name] for name in ("close", *factor.needs)}
        assert factor.compute(Bars(Panel(panel.dates, panel.assets, columns))).shape == panel.shape


def test_the_datas_own_vwap_is_used() -> None:
    panel = market().with_columns(vwap=(2 * market().close).astype(np.float32))
    vwap = next(factor for factor in alpha158() if factor.name == "VWAP0")
    assert (vwap.compute(Bars(panel))[:, 0] == 2).all()


@pytest.mark.parametrize("bars", [1, 2, 7, 100])
@pytest.mark.parametrize(
    ("operator", "oracle"),
    [
        (window.ts_rank, lambda rolling: rolling.rank(pct=True)),
        (lambda v, n: window.ts_quantile(v, n, 0), lambda rolling: rolling.min()),
        (lambda v, n: window.ts_quantile(v, n, 0.5), lambda rolling: rolling.median()),
        (lambda v, n: window.ts_quantile(v, n, 1), lambda rolling: rolling.max()),
        (window.ts_argmax, lambda rolling: rolling.apply(np.nanargmax, True) + 1),
        (window.ts_argmin, lambda rolling: rolling.apply(np.nanargmin, True) + 1),
        (window.ts_slope, lambda rolling: rolling.apply(lambda w: trend(w)[0], True)),
        (window.ts_residual, lambda rolling: rolling.apply(lambda w: trend(w)[2], True)),
    ],
)
def test_operators_skip_missing_and_infinite_values(operator: Callable, oracle: Callable, bars: int) -> None:
    choices = [-2, -1, 0, 0, 1, 2, 3, 5, np.nan, np.inf, -np.inf]
    values = np.random.default_rng(1).choice(choices, (80, 3))
    values[0] = 1
    known = pd.DataFrame(np.where(np.isfinite(values), values, np.nan))
    expected = oracle(known.rolling(bars, min_periods=bars // 2 + 1))
    np.testing.assert_allclose(operator(values, bars), expected, atol=1e-6)


def test_bad_arguments_are_refused() -> None:
    with pytest.raises(LookAheadError):
        window.ts_rank(market().close, -5)
    with pytest.raises(BfxError, match="level is 80"):
        window.ts_quantile(market().close, 5, 80)
