"""The optimiser as a user meets it: its limits, its size, and what it does with its holdings."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from markets import QUICK, random_walks, small_market, stacked, wide

import bfx

approx = pytest.approx
NAMES, BARS = 60, 700


@cache
def world():
    """Prices with three sectors and a true, slowly changing mu. Sigma is right too."""
    rng = np.random.default_rng(0)
    labels = random_walks(NAMES, BARS, 0)
    sector, volatility = np.arange(NAMES) % 3, rng.uniform(0.01, 0.025, NAMES)
    drift = pd.DataFrame(rng.normal(0, 0.004, labels.shape)).ewm(halflife=8, adjust=False).mean().to_numpy()
    shocks = rng.normal(0, 0.008, (BARS, 3))[:, sector] + rng.normal(0, volatility, labels.shape)
    returns = shocks + rng.normal(0, 0.01, (BARS, 1)) + np.roll(drift, 2, axis=0)
    blank = labels * 0
    close = 50 * (blank + 1 + returns).cumprod()
    data = stacked(close=close, volume=blank + 1e6, market_cap=close * rng.lognormal(0, 0.7, NAMES))
    data["sector"] = data["asset"].map(dict(zip(labels.columns, np.array(list("abc"))[sector], strict=True)))
    sigma = blank + np.hypot(volatility, 0.0065) * 5**0.5
    return data, stacked(mu=blank + 4 * drift, sigma=sigma).query("date >= '2018-07-01'")


def run(data=None, forecasts=None, strategy="sigma-gate", settings=None, **changes):
    return bfx.backtest(
        world()[0] if data is None else data,
        forecasts=world()[1] if forecasts is None else forecasts,
        strategy=strategy,
        set={f"strategy.{key}": value for key, value in changes.items()},
        **(settings or {}),
    )


def books(result):
    return wide(result.positions, "target").dropna(how="all").fillna(0)


def figure(result, name):
    return result.summary[name].iloc[0]


def test_the_default_book_is_neutral_with_a_gross_of_about_one_and_its_risk_is_foreseen():
    result = run()
    gross = books(result).abs().sum(axis=1)
    assert books(result).sum(axis=1).abs().max() < 1e-9
    assert gross.mean() == approx(1, abs=0.15) and gross.max() <= 2
    assert figure(result, "predicted_volatility") == approx(figure(result, "annual_volatility"), rel=0.12)
    assert list(result.steps["step"]) == ["mu", "optimize", "gate"]
    assert result.steps["sharpe"].iloc[0] == figure(run(strategy="mu"), "sharpe")


def test_the_book_shrinks_when_market_wide_sigma_rises():
    forecasts = world()[1]
    storm = forecasts["date"].between("2019-09-02", "2019-09-30")
    stormy = run(forecasts=forecasts.assign(sigma=forecasts["sigma"].mask(storm, forecasts["sigma"] * 2)))
    calm, gross = (books(result).abs().sum(axis=1)["2019-09-05":"2019-09-13"] for result in (run(), stormy))
    assert (gross / calm).max() < 0.5


@pytest.mark.parametrize(
    ("settings", "changes"),
    [({"cost_bps": 20}, {}), ({"capital": 3e8}, {}), ({"market": "cn"}, {}), ({}, {"hold": 10})],
)
def test_costs_and_a_longer_hold_cut_trading(settings, changes):
    assert figure(run(settings=settings, **changes), "turnover") < 0.85 * figure(run(), "turnover")


def test_a_holding_that_is_kept_is_not_ordered():
    result = run()
    assert len(result.trades) < 0.6 * (books(result) != 0).sum().sum()


def test_an_unsure_forecast_trades_less_and_a_gated_bet_never_grows():
    forecasts = world()[1]
    unsure = forecasts["asset"] < "S012"
    forecasts = forecasts.assign(sigma_epistemic=np.where(unsure, 0.025, 0.0001))

    def traded(result):
        return result.trades.query("asset < 'S012'")["value"].abs().sum()

    assert (
        0
        < traded(run(forecasts=forecasts, keep=1))
        < 0.5 * traded(run(forecasts=forecasts, strategy="optimize"))
    )
    assert traded(run(forecasts=forecasts, keep=0.8, buffer=0)) == 0


def test_dear_or_missing_lenders_are_avoided():
    data = world()[0]
    data = data.assign(
        shortable=data["asset"] >= "S010", borrow_bps=np.where(data["asset"] >= "S050", 9000, 50)
    )
    result = run(data)
    shorts = -books(result).clip(upper=0).mean()
    assert shorts[:"S009"].max() == 0 and shorts["S050":].mean() < 0.05 * shorts["S010":"S049"].mean()
    assert "not shortable" not in set(result.trades["reason"][result.trades["ordered"] < -0.002])


def test_mu_in_the_wrong_unit_is_rescaled_once_its_outcomes_show_it():
    right, percent = run(), run(forecasts=world()[1].assign(mu=lambda table: table["mu"] * 10))
    assert not any("too large" in note for note in right.manifest["notes"])
    assert any("mu is too large" in note for note in percent.manifest["notes"])
    late = [result.returns["turnover"][-250:].mean() for result in (right, percent)]
    assert late[1] < 1.6 * late[0]


def test_index_enhancement_keeps_every_limit():
    data = world()[0]
    limits = {"neutral": "sector,size", "rebalance": "weekly", "max_weight": 0.09, "max_turnover": 8}
    result = run(tracking_error=0.03, **limits)
    book, caps = books(result), wide(data, "market_cap")
    caps = caps.loc[book.index]
    active = book - caps.div(caps.sum(axis=1), axis=0)
    assert book.min().min() >= 0 and book.max().max() <= 0.09
    assert book.sum(axis=1).to_numpy() == approx(1)
    assert active.T.groupby(np.arange(NAMES) % 3).sum().abs().max().max() < 1e-6
    assert (active * np.log(caps)).sum(axis=1).abs().max() < 1e-5
    assert set(book.index.day_name()) == {"Monday"}
    assert figure(result, "turnover") < 8.1
    assert result.returns["net_exposure"].max() <= 1 + 1e-9
    assert figure(result, "tracking_error") == approx(0.03, rel=0.2)
    assert figure(result, "predicted_volatility") == approx(figure(result, "tracking_error"), rel=0.2)


def test_limits_that_conflict_give_way_in_order_and_the_run_says_so():
    result = run(neutral="sector", max_turnover=0.01)
    assert books(result).T.groupby(np.arange(NAMES) % 3).sum().abs().max().max() < 1e-6
    said = " ".join(result.manifest["notes"])
    assert "turnover gave way" in said and "neutrality gave way" not in said
    capped = run(long_only=True, max_weight=0.01)
    assert books(capped).sum(axis=1).max() == approx(0.6)
    assert "net exposure gave way" in " ".join(capped.manifest["notes"])


def test_a_halted_name_is_left_alone_and_one_that_leaves_is_sold():
    data = world()[0]
    held = wide(run().positions, "weight").loc["2019-05-31"].abs().nlargest(2).index
    halt = (data["asset"] == held[0]) & data["date"].between("2019-06-03", "2019-06-28")
    gone = (data["asset"] == held[1]) & (data["date"] >= "2019-06-03")
    result = run(data.assign(volume=data["volume"].mask(halt, 0), in_universe=~gone))
    assert result.trades.query("asset == @held[0] and '2019-06-04' <= date <= '2019-07-01'").empty
    assert result.trades.query("asset == @held[1]")["date"].max() == pd.Timestamp("2019-06-04")
    assert books(result).sum(axis=1).abs().max() < 1e-9


@pytest.mark.parametrize(("names", "step"), [(5, "B"), (2, "B"), (30, "W-FRI"), (30, "ME"), (30, "h")])
def test_few_names_and_any_bar_size(names, step):
    prices = random_walks(names, 200, 1).set_axis(pd.date_range("2001-01-01", periods=200, freq=step))
    forecasts = stacked(mu=(prices * 0 + np.linspace(-0.01, 0.01, names))[20:], sigma=prices * 0 + 0.04)
    result = bfx.backtest(prices, forecasts=forecasts, horizon=4, set={"strategy.learn_scale": False})
    assert figure(result, "gross_exposure") == approx(1, abs=0.25)
    assert figure(result, "predicted_volatility") == approx(figure(result, "annual_volatility"), rel=0.3)


def test_predict_optimises_from_the_holdings_that_it_is_given():
    settings = {"capital": 1e6, "impact": 0, **QUICK}
    simulated = bfx.predict(small_market(), **settings).positions
    holdings = simulated[["asset", "target"]].rename(columns={"target": "weight"})
    assert bfx.predict(small_market(), holdings=holdings, **settings).orders["value"].abs().sum() < 2e4
    opposite = bfx.predict(small_market(), holdings=holdings.assign(weight=-holdings["weight"]), **settings)
    assert (opposite.positions["target"] - simulated["target"]).abs().sum() > 0.1
    assert opposite.positions["target"].sum() == approx(0, abs=1e-9)


def test_a_later_step_of_your_own_sees_the_optimised_book():
    class Halve(bfx.Step):
        stage = bfx.Stage.SCALE

        def apply(self, book, known):
            return book.with_values(book.values / 2)

    pd.testing.assert_frame_equal(
        books(run(strategy=["sigma-gate", Halve], rebalance=5)), books(run(rebalance=5)) / 2
    )


def test_a_step_of_your_own_that_changes_nothing_changes_nothing():
    class Same(bfx.Step):
        stage = bfx.Stage.SHAPE

        def apply(self, book, known):
            return book.with_values(book.values.copy())

    limits = {"rebalance": "monthly", "stop": 2, "max_turnover": 6}
    assert (
        run(strategy=["sigma-gate", Same], **limits).returns["equity"].equals(run(**limits).returns["equity"])
    )


@pytest.mark.parametrize(("row", "cell"), [(9000, {"sigma": 1e-6}), (9000, {"mu": 10}), (0, {"sigma": 1e-6})])
def test_one_absurd_forecast_does_not_spoil_the_books_after_it(row, cell):
    forecasts = world()[1].reset_index(drop=True)
    forecasts.loc[row, list(cell)] = list(cell.values())
    spoilt, clean = run(forecasts=forecasts), run()
    assert spoilt.returns["net_return"][-300:].corr(clean.returns["net_return"][-300:]) > 0.98
    assert spoilt.returns["gross_exposure"][-300:].mean() == approx(1, abs=0.2)


@pytest.mark.parametrize("sigma", [999.0, 99999.0])
@pytest.mark.parametrize("changes", [{}, {"long_only": True}, {"target_volatility": 0.03}])
def test_one_name_with_a_huge_sigma_leaves_the_others_book_alone(sigma, changes):
    forecasts = world()[1]
    marked = forecasts["asset"] == "S003"
    wide_one, huge = (
        books(run(forecasts=forecasts.assign(sigma=forecasts["sigma"].mask(marked, own)), **changes))
        for own in (10.0, sigma)
    )
    assert wide_one.abs().sum(axis=1).mean() > 0.3
    assert huge.sub(wide_one, fill_value=0).abs().sum(axis=1).mean() < 0.1


def test_a_volatility_target_is_met_though_sigma_is_in_the_wrong_unit():
    result = run(forecasts=world()[1].assign(sigma=lambda table: table["sigma"] * 7), target_volatility=0.03)
    assert result.returns["net_return"][100:].std() * 261**0.5 == approx(0.03, rel=0.15)


def test_a_halt_without_rows_is_as_one_with_flat_rows():
    data = world()[0]
    halt = (data["asset"] < "S010") & data["date"].between("2019-06-03", "2019-07-19")
    result = run(data[~halt], long_only=True)
    assert (result.trades["reason"] == "no price").sum() <= 10
    gap = books(result).loc["2019-07-10"] - wide(result.positions, "weight").loc["2019-07-11"].fillna(0)
    assert gap.abs().sum() < 0.05


def test_a_book_that_cannot_short_is_cash_and_not_a_long_only_success():
    result = run(world()[0].assign(shortable=0))
    assert not figure(result, "long_only") and "Nothing was ever traded." in result.manifest["notes"]


def test_a_long_only_book_has_no_refusals_on_clean_data():
    assert set(run(long_only=True).trades["reason"]) == {"filled"}


def test_a_new_account_gets_a_whole_book_though_mu_is_faint():
    data, forecasts = world()
    faint = {"forecasts": forecasts.assign(mu=forecasts["mu"] / 6), "set": {"strategy.learn_scale": False}}
    cash = pd.DataFrame({"asset": ["S000"], "weight": [1e-4]})
    opened = bfx.predict(data, holdings=cash, capital=1e5, impact=0, **faint).positions["target"]
    assert 0.5 < opened.abs().sum() < 1.5
    with pytest.raises(bfx.BfxError, match="times --capital"):
        bfx.predict(data, holdings=pd.DataFrame({"asset": ["S000"], "shares": [1e9]}), capital=1e5, **faint)


@pytest.mark.parametrize("names", [1, 2, 3])
def test_a_long_only_book_stays_fully_invested_when_sigma_is_next_to_nothing(names):
    data, forecasts = world()
    few = data["asset"].unique()[:3]
    # The universe shrinks to these names, where a name's return less the market's is little or nothing.
    data = data[data["asset"].isin(few[:names]) | (data["asset"].isin(few) & (data["date"] < "2018-09-01"))]
    result = run(data, forecasts.merge(data[["date", "asset"]]).assign(sigma=1e-8), long_only=True)
    invested = result.positions.groupby("date")["target"].sum()
    assert invested.between(0.9, 1 + 1e-5).all() and (invested < 1 - 1e-5).sum() <= 1  # Halts can leave cash.
