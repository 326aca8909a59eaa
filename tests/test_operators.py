import numpy as np
import pandas as pd
import pytest
from markets import random_walks

import bfx
from bfx.data.factors import operators as ops
from bfx.data.factors.table import compute_factors
from bfx.errors import LookAheadError


@pytest.fixture
def messy():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(200, 9)).round(1).astype("f4")
    values[rng.random(values.shape) < 0.2] = np.nan
    values[:, 3] = np.nan
    return values


@pytest.mark.parametrize("bars", [1, 2, 7, 50, 300])
@pytest.mark.parametrize("name", ["sum", "mean", "std", "max", "min"])
def test_rolling_operators_equal_pandas(messy, name, bars):
    expected = getattr(pd.DataFrame(messy).rolling(bars, min_periods=bars // 2 + 1), name)()
    np.testing.assert_allclose(getattr(ops, f"ts_{name}")(messy, bars), expected, atol=1e-5)


def test_correlation_and_beta_equal_pandas(messy):
    other = np.roll(messy, 1, axis=1)
    x, y = pd.DataFrame(other + 0 * messy), pd.DataFrame(messy + 0 * other)
    window = y.rolling(20, min_periods=11)
    np.testing.assert_allclose(ops.ts_corr(other, messy, 20), window.corr(x), atol=1e-5)
    slope = window.cov(x) / x.rolling(20, min_periods=11).var()
    np.testing.assert_allclose(ops.ts_beta(messy, other, 20), slope, atol=1e-5)


@pytest.mark.parametrize("outlier", [1e30, np.inf])
def test_an_outlier_leaves_no_trace_once_out_of_the_window(messy, outlier):
    spoilt = messy.copy()
    spoilt[40] = outlier
    np.testing.assert_array_equal(ops.ts_std(spoilt, 10)[50:], ops.ts_std(messy, 10)[50:])


def test_ewma_ranks_and_scores_equal_pandas(messy):
    frame = pd.DataFrame(messy)
    np.testing.assert_allclose(ops.ewma(messy, 5), frame.ewm(halflife=5, ignore_na=True).mean(), atol=1e-5)
    ranks = (frame.rank(axis=1) - 0.5).div(frame.count(axis=1), axis=0)
    np.testing.assert_allclose(ops.cs_rank(messy), ranks, atol=1e-6)
    scores = frame.sub(frame.mean(axis=1), axis=0).div(frame.std(axis=1, ddof=0), axis=0)
    np.testing.assert_allclose(ops.cs_zscore(messy), scores, atol=1e-5)
    np.testing.assert_array_equal(ops.fill_forward(messy), frame.ffill())


def test_operators_refuse_to_look_forward(messy):
    with pytest.raises(LookAheadError):
        ops.shift(messy, -1)
    with pytest.raises(LookAheadError):
        ops.ts_mean(messy, -5)


def test_the_factor_table_keeps_each_value_to_a_few_percent_of_its_gap_from_the_median():
    rng, bars = np.random.default_rng(0), bfx.Bars(bfx.read_panel(random_walks(200, 30, 0)))
    normal = rng.normal(size=(30, 200)).astype("f4")
    normal[rng.random(normal.shape) < 0.1] = np.nan
    given = {
        "large": 1e6 + 100 * normal,
        "skewed": np.exp(normal / 2),
        "flag": (normal > 2).astype("f4"),
        "one wild name": np.where(np.arange(200) == 7, 1e30, normal),
    }
    table = compute_factors(bars, [bfx.Factor(name, lambda _, own=own: own) for name, own in given.items()])
    kept = dict(zip(given, table.values(np.arange(normal.size)).T.reshape(-1, 30, 200), strict=True))
    np.testing.assert_allclose(kept["large"], given["large"], atol=3)
    np.testing.assert_allclose(kept["skewed"] - 1, given["skewed"] - 1, rtol=0.04, atol=0.03)
    np.testing.assert_allclose(kept["flag"], given["flag"], atol=1e-6)
    assert (kept["one wild name"][:, 7] > 10).all()
    np.testing.assert_allclose(kept["one wild name"][:, 8:], normal[:, 8:], rtol=0.03, atol=0.03)


@pytest.mark.parametrize(
    ("names", "wild", "zeros"), [(5, 1, 0), (30, 1, 0), (100, 4, 0), (300, 90, 0), (300, 3, 250)]
)
def test_placeholders_and_outliers_do_not_blur_the_other_names_values(names, wild, zeros):
    values = np.random.default_rng(0).normal(size=(30, names)).astype("f4")
    values[:, :wild], values[:, names - zeros :] = -99999, 0
    bars = bfx.Bars(bfx.read_panel(random_walks(names, 30, 0)))
    kept = compute_factors(bars, [bfx.Factor("own", lambda _: values)]).values(np.arange(values.size))
    errors = np.abs(kept.reshape(values.shape) - values)[:, wild:]
    assert errors.mean() < 0.03 and np.quantile(errors, 0.95) < 0.08


@pytest.mark.parametrize("missing", [0.0, 0.1, 0.6])
def test_ranks_equal_pandas_across_blocks_of_dates(missing):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(700, 400)).astype("f4")
    values[::2] = values[::2].round(1)
    values[rng.random(values.shape) < missing * rng.random((700, 1)) * 2] = np.nan
    np.testing.assert_allclose(
        ops.cs_percentile(values), pd.DataFrame(values).rank(axis=1, pct=True), rtol=1e-6
    )
