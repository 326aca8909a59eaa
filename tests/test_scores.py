"""Scores without units as --forecasts."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from markets import stacked, wide

import bfx
from bfx.engine.forecast.scores import from_scores
from bfx.engine.forecast.timing import Timing

DAILY = Timing(1, 0)
PLAIN = {"horizon": 1, "lag": 0, "strategy": "mu", "market": "generic"}


@cache
def market(bars=700, assets=40):
    """Prices, scores, and the true mu and sigma of the next bar: the IC is 0.15."""
    rng = np.random.default_rng(0)
    axes = pd.bdate_range("2018-01-01", periods=bars), [f"SH{600000 + k}" for k in range(assets)]
    scores = pd.DataFrame(rng.normal(size=(bars, assets)), *axes)
    sigma = 0 * scores + np.geomspace(0.01, 0.04, assets)
    mu = 0.15 * 0.02 * scores
    returns = mu + sigma * rng.standard_t(5, scores.shape) * 0.6**0.5
    return 50 * (1 + returns.shift(fill_value=0)).cumprod(), scores, mu, sigma


def learnt(close, scores, timing=DAILY):
    panel = bfx.read_panel(close)
    return from_scores(
        scores.to_numpy(np.float32), 0, bfx.Bars(panel), timing, timing.at_fill(panel.traded)
    ).forecast


def test_the_scale_and_sigma_of_a_known_market_are_recovered():
    close, scores, mu, sigma = market()
    result = bfx.backtest(close, forecasts=stacked(score=np.exp(3 * scores)), **PLAIN)
    got_mu, got_sigma = (wide(result.forecasts, name).to_numpy()[-300:] for name in ("mu", "sigma"))
    assert np.polyfit(got_mu.ravel(), mu[400:].to_numpy().ravel(), 1)[0] == pytest.approx(1, abs=0.15)
    assert np.median(got_sigma / sigma[400:]) == pytest.approx(1, abs=0.07)
    assert result.summary["coverage_90"][0] == pytest.approx(0.9, abs=0.01)


@pytest.mark.parametrize("cut", [7, 61, 300])
def test_later_prices_and_scores_change_nothing(cut):
    close, scores, *_ = market()
    timing, rng = Timing(5, 1), np.random.default_rng(1)
    other = close.copy()
    other[cut:] *= rng.lognormal(0, 0.05, other[cut:].shape)
    whole = learnt(close, scores, timing)
    for changed in (learnt(close[:cut], scores[:cut], timing), learnt(other, scores, timing)):
        for part in ("mu", "sigma", "novelty", "degrees"):
            np.testing.assert_array_equal(getattr(changed, part)[:cut], getattr(whole, part)[:cut], part)


def test_useless_scores_shrink_and_backward_ones_turn_round_with_a_note():
    close, scores, mu, _ = market()
    assert np.abs(learnt(close, scores[::-1]).mu[-1]).mean() < 0.15 * mu.abs().mean().mean()
    result = bfx.backtest(close, forecasts=stacked(score=-scores), **PLAIN)
    assert result.summary["rank_ic"][0] > 0.1 and "the other way" in " ".join(result.manifest["notes"])


def test_every_layout_gives_the_same_forecasts(tmp_path):
    close, scores = (frame[:80] for frame in market()[:2])
    long = stacked(score=scores)
    qlibs = scores.stack().rename_axis(["datetime", "instrument"]).to_frame("score").assign(label=1.0)
    qlibs.to_parquet(tmp_path / "pred.parquet")
    qlibs.to_csv(tmp_path / "pred.csv")
    others = [tmp_path / "pred.parquet", tmp_path / "pred.csv", qlibs, qlibs["score"], scores]
    others.append(long.assign(asset=long["asset"].str[2:] + ".SH"))
    qlibs["score"].rename(None).to_csv(tmp_path / "unnamed.csv")
    others += [tmp_path / "unnamed.csv", 1e6 + scores / 1000, 1e60 * scores]  # These two are beyond float32.
    expected = bfx.backtest(close, forecasts=long, **PLAIN).forecasts
    for source in others:
        pd.testing.assert_frame_equal(bfx.backtest(close, forecasts=source, **PLAIN).forecasts, expected)
    for source, header in (
        (stacked(mu=scores), "mu"),
        (stacked(mine=scores, mu=-scores, sigma=close), "mine"),
    ):
        named = bfx.backtest(close, forecasts=source, column={"score": header}, **PLAIN)
        pd.testing.assert_frame_equal(named.forecasts, expected)
    for source, message in (
        (stacked(mu=scores), "--column score=HEADER"),
        (stacked(a=scores, b=scores), "mu and sigma, or score"),
        (stacked(score=0 * scores), "whose scores differ"),
    ):
        with pytest.raises(bfx.BfxError, match=message):
            bfx.backtest(close, forecasts=source, **PLAIN)


def test_a_mu_that_is_not_in_return_units_is_named():
    close, scores, mu, sigma = (frame[:80] for frame in market())
    for own, is_named in (
        (mu, False),
        (100 * mu, True),
        (scores.rank(axis=1, pct=True), True),
        (1 + mu, True),
    ):
        notes = bfx.backtest(close, forecasts=stacked(mu=own, sigma=sigma), **PLAIN).manifest["notes"]
        assert ("not in return units" in " ".join(notes)) == is_named
