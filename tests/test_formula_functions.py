"""Every function of the formula language against pandas, on data with gaps, ties and a changing universe."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bfx
from bfx.data.factors.formulas.compiler import compile_formula
from bfx.data.factors.formulas.functions import FUNCTIONS
from bfx.data.factors.formulas.names import Names
from bfx.data.factors.formulas.syntax import Source

SHAPE = (40, 9)


@cache
def market():
    rng = np.random.default_rng(0)
    columns = {"close": np.exp(rng.normal(size=SHAPE)), "in_universe": rng.random(SHAPE) < 0.9}
    for name in "xyz":
        values = (rng.integers(-24, 25, SHAPE) / 8).astype("f4")
        values[1:][rng.random(SHAPE)[1:] < 0.12] = np.nan
        columns[name] = values
    columns["sector"] = np.tile(np.int16([0, 0, 0, 0, 1, 1, 1, -1, -1]), (SHAPE[0], 1))
    columns["board"] = rng.choice(np.float32([0.5, 7]), SHAPE)
    return bfx.Panel(pd.bdate_range("2020-01-01", periods=SHAPE[0]), pd.Index(list("ABCDEFGHI")), columns)


def computed(text):
    factor = compile_formula(Source("f", text), Names(market().columns))
    values = factor.compute(bfx.Bars(market()))
    assert values.dtype == np.float32
    return np.where(np.isfinite(values), values, np.nan)


X, Y, Z, SECTOR, BOARD = (
    pd.DataFrame(market()[name], dtype=float) for name in ("x", "y", "z", "sector", "board")
)
MEMBERS = X.where(market().members)


def each_window(statistic, least=4):
    return X.rolling(7, min_periods=least).apply(statistic, raw=True)


def known(window):
    return window[np.isfinite(window)]


def line(window):
    times = np.flatnonzero(np.isfinite(window))
    return stats.linregress(times, window[times])


def decayed(window):
    return np.average(known(window), weights=np.flatnonzero(np.isfinite(window)) + 1)


def each_date(statistic):
    return MEMBERS.apply(statistic, axis=1)


def regressed(*exposures, groups=None):
    out = MEMBERS * np.nan
    for t in X.index:
        dummies = pd.get_dummies(0 * SECTOR.loc[t] if groups is None else groups.loc[t], dtype=float)
        rows = pd.concat([MEMBERS.loc[t], dummies, *(e.loc[t] for e in exposures)], axis=1).dropna()
        y, design = rows.iloc[:, 0], rows.iloc[:, 1:].to_numpy()
        out.loc[t] = y - design @ np.linalg.lstsq(design, y)[0]
    return out


def within_mads(row):
    reach = 1.4826 * (row - row.median()).abs().median() or np.inf
    return row.clip(row.median() - reach, row.median() + reach)


def flag(test):
    return test + 0 * X + 0 * Y


def rolling(frame=X, least=4):
    return frame.rolling(7, min_periods=least)


CASES = {
    "Add(x, y) * Sub(x, 2) / Div(Mul(z, 3), 7)": lambda: (X + Y) * (X - 2) / (Z * 3 / 7),
    "Power(abs(x), y) + SignedPower(z, 0.5)": lambda: X.abs() ** Y + np.sign(Z) * Z.abs() ** 0.5,
    "Greater(x, y) + 2 * Less(x, 1)": lambda: np.maximum(X, Y) + 2 * np.minimum(X, 1),
    "sign(x) + log(abs(y) + 1) + exp(z) + sqrt(abs(z))": (
        lambda: np.sign(X) + np.log1p(Y.abs()) + np.exp(Z) + Z.abs() ** 0.5
    ),
    "clip(x, -1, 2) + fillna(y, 5)": lambda: X.clip(-1, 2) + Y.fillna(5),
    "If(x, y, z)": lambda: Y.where(X != 0, Z) + 0 * X,
    "Gt(x, y) + 2 * Ge(x, y) + 4 * Eq(x, y)": lambda: flag(X.gt(Y) + 2 * X.ge(Y) + 4 * X.eq(Y)),
    "Lt(x, y) + 2 * Le(x, y) + 4 * Ne(x, y)": lambda: flag(X.lt(Y) + 2 * X.le(Y) + 4 * X.ne(Y)),
    "And(x > 0, y > 0) + 2 * Or(x > 0, Not(y > 0))": lambda: flag(
        (X.gt(0) & Y.gt(0)) + 2 * (X.gt(0) | Y.le(0))
    ),
    "delay(x, 3) + delta(y, 2.9)": lambda: X.shift(3) + Y.diff(2),
    "change(x, 2)": lambda: X / X.shift(2) - 1,
    "ffill(x)": X.ffill,
    "EMA(x, 6)": X.ewm(span=6).mean,
    "ewma(x, 3)": X.ewm(halflife=3, ignore_na=True).mean,
    "Mask(x, 'b') - ChangeInstrument('C', y)": lambda: (0 * SECTOR).add(X[1] - Y[2], axis=0),
    "sum(x, 7)": rolling(least=7).sum,
    "product(x, 7)": lambda: each_window(np.prod, 7),
    "Count(x, 7)": rolling().count,
    "mean(x, 7)": rolling().mean,
    "stddev(x, 7)": rolling().std,
    "Var(x, 7)": rolling().var,
    "Skew(x, 7)": lambda: each_window(lambda w: pd.Series(w).skew()),
    "Kurt(x, 7)": lambda: each_window(lambda w: pd.Series(w).kurt()),
    "Mad(x, 7)": lambda: each_window(lambda w: np.abs(known(w) - known(w).mean()).mean()),
    "Med(x, 7)": rolling().median,
    "Quantile(x, 7, 0.3)": lambda: rolling().quantile(0.3),
    "max(x, 7) - ts_min(x, 7.9)": lambda: rolling().max() - rolling().min(),
    "ts_argmax(x, 7)": lambda: each_window(np.nanargmax) + 1,
    "ts_argmin(x, 7)": lambda: each_window(np.nanargmin) + 1,
    "Ts_Rank(x, 7)": lambda: rolling().rank(pct=True),
    "ts_zscore(x, 7)": lambda: (X - rolling().mean()) / rolling().std(),
    "Slope(x, 7)": lambda: each_window(lambda w: line(w).slope),
    "Rsquare(x, 7)": lambda: each_window(lambda w: line(w).rvalue ** 2),
    "Resi(x, 7)": lambda: each_window(lambda w: w[-1] - np.polyval(line(w)[:2], len(w) - 1)),
    "decay_linear(x, 7)": lambda: each_window(decayed),
    "correlation(x, y, 7)": lambda: rolling().corr(Y),
    "covariance(x, y, 7)": lambda: rolling().cov(Y),
    "ts_beta(y, x, 7)": lambda: rolling().cov(Y) / rolling(X + 0 * Y).var(),
    "rank(x)": lambda: MEMBERS.rank(axis=1, pct=True),
    "cs_rank(x)": lambda: each_date(lambda row: (row.rank() - 0.5) / row.count()),
    "zscore(x)": lambda: each_date(lambda row: (row - row.mean()) / row.std(ddof=0)),
    "demean(x) + 2 * cs_mean(x)": lambda: each_date(lambda row: row + row.mean()),
    "scale(x) + scale(x, 2)": lambda: each_date(lambda row: 3 * row / row.abs().sum()),
    "winsorize(x, 0.2)": lambda: each_date(lambda row: row.clip(*row.quantile([0.2, 0.8]))),
    "winsorize(x, 1)": lambda: each_date(within_mads),
    "indneutralize(x, IndClass.subindustry)": lambda: regressed(groups=SECTOR),
    "group_neutralize(x, board)": lambda: regressed(groups=BOARD),
    "neutralize(x, y, z, y + z)": lambda: regressed(Y, Z),
    "neutralize(x, y, sector)": lambda: regressed(Y, groups=SECTOR),
    # As Qlib reads them
    "Sum($x, 7) + Mean($x, 7)": lambda: rolling(least=1).sum() + rolling(least=1).mean(),
    "Rank($x, 7)": lambda: rolling(least=1).rank(pct=True),
    "Max($x, 0) + Std($x, 0)": lambda: X.expanding().max() + X.expanding().std(),
    "max($x, 0)": lambda: np.maximum(X, 0),
    "Ref($x, 0) + Delta($y, 0)": lambda: Y + (X.loc[0] - Y.loc[0]),
    "Mean($x, 0.3)": X.ewm(alpha=0.3).mean,
    "If($x > $y, 1, 2)": lambda: 2 - X.gt(Y),
    "WMA($x, 7)": lambda: each_window(lambda w: np.nanmean(w * (k := np.arange(len(w)) + 1) / k.sum()), 1),
}


@pytest.mark.parametrize("text", CASES)
def test_a_function_equals_pandas(text):
    with np.errstate(all="ignore"):
        expected = CASES[text]().replace([np.inf, -np.inf], np.nan)
    assert expected.count().sum() > 80
    np.testing.assert_allclose(computed(text), expected, rtol=2e-5, atol=2e-5)


def test_every_function_has_a_case():
    called = {token.text.lower() for text in CASES for token in Source("f", text).tokens}
    assert {FUNCTIONS[name] for name in called & set(FUNCTIONS)} == set(FUNCTIONS.values())


@pytest.mark.parametrize("stop", [1, 13, 28])
def test_no_function_reads_a_later_row(stop):
    for text in CASES:
        compute = compile_formula(Source("f", text), Names(market().columns)).compute
        whole, cut = (compute(bfx.Bars(panel)) for panel in (market(), market().between(0, stop)))
        np.testing.assert_array_equal(cut, whole[:stop], text)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("x > 0 ? y : z > 0 ? 1 : 2", "If(Gt(x, 0), y, If(Gt(z, 0), 1, 2))"),
        ("x > 0 || y > 0 && !(z > 0)", "Or(Gt(x, 0), And(Gt(y, 0), Not(Gt(z, 0))))"),
        ("x > 0 & y > 0 and ~(z > 0) OR x == 1", "Or(And(And(x > 0, y > 0), Not(z > 0)), Eq(x, 1))"),
        ("-x^2 * 2.**.5e1 + +1", "Add(Mul(Mul(-1, Mul(x, x)), 32), 1)"),
        ("RANK（`X` − 05）", "rank(x - 5)"),
        ("max(x, y) + min(x, 1)", "Greater(x, y) + Less(x, 1)"),
        ("delay(x, 2 * 3 - 1)", "delay(x, 5)"),
    ],
)
def test_spellings_mean_the_same(written, meant):
    np.testing.assert_array_equal(computed(written), computed(meant))
