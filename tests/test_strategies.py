from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from markets import NAN, QUICK, long_table, random_walks, small_market, stacked, wide

import bfx
from bfx.engine.costs import Costs
from bfx.engine.forecast.forecast import Forecast
from bfx.engine.forecast.timing import Timing
from bfx.engine.trading.simulator import SimulatedBroker
from bfx.engine.trading.venue import Venue
from bfx.strategies import STEPS, STRATEGIES
from bfx.strategies.naming import name_of
from bfx.strategies.strategy import Strategy

approx = pytest.approx


def known_from(mu, sigma=None, panel=None, lag=1):
    mu = np.array(mu, "f4", ndmin=2)
    sigma = np.where(np.isnan(mu), np.nan, np.broadcast_to(1.0 if sigma is None else sigma, mu.shape)).astype(
        "f4"
    )
    panel = panel or bfx.read_panel(random_walks(mu.shape[1], len(mu), 0))
    return bfx.Known(
        Forecast(0, mu, sigma, None, None, np.zeros(len(mu), int)), bfx.Bars(panel), sigma, Timing(1, lag)
    )


def targets(strategy, known, **changes):
    broker = SimulatedBroker(Venue(known.panel, known.rows, known.timing, hindsight=False), Costs())
    return Strategy.named(strategy, changes).targets(known, broker).weights


def after(step, known, values=None, **changes):
    book = bfx.Book(known.mu if values is None else np.array(values, float))
    return replace(STEPS[step], **changes).apply(book, known).values


def test_scores():
    known = known_from([0.3, -0.2], [[0.1, 0.4]])
    assert after("mu-over-sigma", known)[0] == approx([3, -0.5])
    assert after("kelly", known)[0] == approx([30, -1.25])
    assert after("shrink", known, k=1)[0] == approx([0.2, 0])
    assert after("sigmoid", known)[0] == approx([0.3 / (1 + np.exp(-1)), -0.2 / (1 + np.exp(1))])


def test_books():
    known = known_from([4, 1, 0, NAN, -1])
    assert targets("mu", known)[0] == approx([0.5, 0, -1 / 6, 0, -1 / 3])
    assert targets("mu", known, quantile=0.25)[0] == approx([0.5, 0, 0, 0, -0.5])
    assert targets("mu", known, top=2)[0] == approx([0.5, 0.5, 0, 0, 0])
    assert not targets("mu", known_from([0.1, 0.1, 0.1])).any()


def test_top_k_keeps_a_holding_inside_its_buffer():
    known = known_from([[3, 2, 1], [2, 3, 1], [1, 3, 2]])
    assert targets("top-k", known, top=1, drop_buffer=1).argmax(axis=1).tolist() == [0, 0, 1]


def test_the_gate_drops_the_most_uncertain_and_says_where_the_weight_goes():
    known = known_from([1, -1, 5, 9], [[1, 2, 3, 4]])
    assert targets("mu+gate", known, keep=0.5)[0] == approx([0.5, -0.5, 0, 0])
    assert targets("mu+gate", known, keep=0.5, freed="cash")[0] == approx([0.25, -0.25, 0, 0])


def test_the_buffer_stops_flicker():
    sigma = np.tile(np.arange(1.0, 11), (6, 1))
    sigma[1::2, [4, 5]] = sigma[1::2, [5, 4]]
    known = known_from(np.ones((6, 10)), sigma)
    assert np.isnan(after("gate", known, keep=0.5, buffer=0)[:, 4]).tolist() == [False, True] * 3
    assert not np.isnan(after("gate", known, keep=0.5, buffer=0.1)[:, 4]).any()


def test_a_threshold_from_the_past_abstains_more_when_everything_is_uncertain():
    sigma = np.tile(np.arange(1.0, 11), (30, 1))
    sigma[-1] *= 4
    kept = np.isfinite(
        after("gate", known_from(np.ones((30, 10)), sigma), keep=0.8, buffer=0, gate_by="threshold")
    )
    assert kept.sum(axis=1)[[0, -2, -1]].tolist() == [10, 8, 2]


def test_deleveraging_leaves_cash_when_market_sigma_is_high():
    sigma = np.ones((40, 2))
    sigma[-2:] = [[1.25], [9]]
    gross = np.abs(targets("delever", known_from(np.tile([1, -1], (40, 1)), sigma))).sum(axis=1)
    assert gross[-3:] == approx([1, 0.64, 0.25])


def test_holding_and_rebalancing():
    known = known_from([[1, -1], [-1, 1], [-1, 1], [1, -1]])
    assert targets("mu", known, hold=2)[:, 0] == approx([0.5, 0, -0.5, 0])
    assert targets("mu", known, rebalance=2)[:, 0] == approx([0.5, NAN, -0.5, NAN], nan_ok=True)


def test_the_cap_passes_the_excess_on_and_stays_neutral():
    known = known_from(np.ones(6))
    assert after("cap", known, [[0.35, 0.1, 0.05, -0.2, -0.2, -0.1]], max_weight=0.2)[0] == approx(
        [0.2, 0.2, 0.1, -0.2, -0.2, -0.1]
    )
    assert after("cap", known, [[0.5, 0, 0, -0.3, -0.2, 0]], max_weight=0.2)[0] == approx(
        [0.2, 0, 0, -0.12, -0.08, 0]
    )


def test_neutrality():
    panel = small_market()
    known = known_from(
        np.where(panel.members, np.random.default_rng(0).normal(size=panel.shape), NAN), panel=panel
    )
    weights = targets("mu", known, neutral="both")
    assert np.abs(weights).sum(axis=1) == approx(1)
    assert (weights * known.beta).sum(axis=1) == approx(0, abs=1e-9)
    for sector in range(len(panel.sectors)):
        assert (weights * (panel.last_sector == sector)).sum(axis=1) == approx(0, abs=1e-9)


def test_a_stop_exits_after_the_lag_and_waits():
    # A falls 4% on its fill bar, which is not its loss, and then 3% a bar against the market.
    a = 100 * np.cumprod([1, 0.92, 0.94, 0.94, 1, 1, 1])
    panel = bfx.read_panel(long_table(close={"A": a, "B": [100] * 7}))
    known = known_from(np.tile([1, -1], (7, 1)), np.tile([0.025, 9], (7, 1)), panel)
    assert targets("mu", known, stop=2, cooldown=2)[:, 0].tolist() == [0.5, 0.5, 0.5, 0, 0, 0.5, 0.5]


@pytest.mark.parametrize("strategy", ["sigma-gate", "mu"])
def test_a_volatility_target_is_met(strategy):
    result = bfx.backtest(
        small_market(), strategy=strategy, set={"strategy.target_volatility": 0.04}, **QUICK
    )
    assert result.returns["net_return"][40:].std() * 261**0.5 == approx(0.04, rel=0.25)


def test_a_band_cuts_trading():
    plain, banded = (
        bfx.backtest(small_market(), strategy="mu", set={"strategy.band": band}, **QUICK)
        for band in (0, 0.01)
    )
    assert len(banded.trades) < 0.6 * len(plain.trades)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_named_strategies_are_dollar_neutral(strategy):
    book = wide(bfx.backtest(small_market(), strategy=strategy, **QUICK).positions, "target")
    assert book.sum(axis=1).abs().max() < 1e-9
    most = 2 if strategy == "sigma-gate" else 1
    assert 0.1 < book.abs().sum(axis=1).min() <= book.abs().sum(axis=1).max() < most + 1e-9


def test_scaling_comes_last_however_steps_are_listed():
    steps = Strategy.named("deleverage+cap+gate+kelly").steps
    assert list(map(name_of, steps)) == ["kelly", "gate", "long-short", "cap", "hold", "deleverage"]


def test_a_parameter_of_a_missing_step_is_an_error():
    with pytest.raises(bfx.BfxError, match="belongs to the step 'gate'"):
        Strategy.named("mu", {"keep": 0.5})
    with pytest.raises(bfx.BfxError, match=r"Did you mean 'strategy\.keep'"):
        Strategy.named("sigma-gate", {"kep": 0.5})


def test_a_users_step_takes_settings_and_gets_controls():
    @dataclass(frozen=True)
    class Power(bfx.Step):
        power: float = 1.0

        def apply(self, book, known):
            return book.with_values(book.values / known.sigma() ** self.power)

    own = bfx.backtest(small_market(), strategy=Power, set={"strategy.power": "2"}, **QUICK)
    pd.testing.assert_frame_equal(
        own.controls, bfx.backtest(small_market(), strategy="kelly", **QUICK).controls, atol=1e-5
    )


def test_weekly_forecasts_drift_in_between():
    prices = random_walks(6, 40, 0)
    forecasts = stacked(mu=prices.pct_change().iloc[5::5], sigma=prices.iloc[5::5] * 0 + 0.1)
    turnover = bfx.backtest(prices, forecasts=forecasts, strategy="mu").returns["turnover"]
    assert np.flatnonzero(turnover).tolist() == list(range(1, 35, 5))


def test_a_users_dataframe_goes_by_its_labels():
    def reordered(known):
        return known.frame(known.mu).iloc[:, ::-1].reindex(known.panel.dates)

    own, plain = (bfx.backtest(small_market(), strategy=strategy, **QUICK) for strategy in (reordered, "mu"))
    assert own.returns["equity"].equals(plain.returns["equity"])
    unlabelled = bfx.backtest(
        small_market(), factors=lambda bars: pd.DataFrame(bars.close).pct_change(5), **QUICK
    )
    assert unlabelled.factors["missing"].iloc[0] < 0.05


def test_recorded_settings_repeat_steps_that_share_a_name():
    @dataclass(frozen=True)
    class Own(bfx.Step):
        k: float = 2.0
        lookback: int = 10

    strategy = Strategy.named([Own(), "shrink", "deleverage"])
    assert Strategy.named([Own(), "shrink", "deleverage"], strategy.settings()) == strategy
    assert "hold" not in map(
        name_of, Strategy.named("mu", Strategy.named("mu").settings() | {"top": 5}).steps
    )


def names_of(request, **changes):
    return "+".join(map(name_of, Strategy.named(request, changes).steps))


def test_a_step_is_applied_once_and_in_one_order():
    assert Strategy.named("sigma-gate+delever") == Strategy.named("gate-delever")
    assert Strategy.named("shrink+mu-over-sigma") == Strategy.named("mu-over-sigma+shrink+mu-over-sigma")


def test_another_way_to_size_replaces_the_defaults_optimiser():
    assert names_of("sigma-gate") == names_of("gate+optimize") == "gate+optimize"
    assert names_of("sigma-gate", top=5) == names_of("sigma-gate+top-k") == "mu-over-sigma+gate+top-k"
    assert names_of("sigma-gate", score_sigma="aleatoric") == "mu-over-sigma+gate+long-short+hold"
    assert names_of("sigma-gate", hold=3, max_weight=0.1) == "gate+optimize+cap+hold"
    with pytest.raises(bfx.BfxError, match="sizes its book once"):
        Strategy.named("optimize+top-k")


@pytest.mark.parametrize("strategy", ["sigma-gate", "mu"])
def test_a_cap_holds_after_scaling(strategy):
    changes = {"strategy.max_weight": 0.04, "strategy.target_volatility": 0.3}
    book = bfx.backtest(small_market(), strategy=strategy, set=changes, **QUICK).positions
    assert book["target"].abs().max() == approx(0.04)


def test_tied_scores_share_the_weight():
    known = known_from([2, 1, 1, 1, 0, 0, 0, 0])
    assert targets("mu", known, quantile=0.25)[0] == approx([1 / 4, *[1 / 12] * 3, *[-1 / 8] * 4])
    assert targets("mu", known, top=2)[0] == approx([1 / 2, *[1 / 6] * 3, 0, 0, 0, 0])


def test_a_gate_keeps_names_that_are_equally_sure():
    assert np.isfinite(after("gate", known_from(np.arange(10)), keep=0.3)).all()


def test_value_weights():
    table = long_table(
        close=dict.fromkeys("ABCD", (1, 1)), market_cap={"A": [3, 3], "B": [1, 1], "C": [1, 1], "D": [4, 4]}
    )
    known = known_from([[4, 3, 2, 1]] * 2, panel=bfx.read_panel(table))
    assert targets("mu", known, quantile=0.5, weighting="value")[0] == approx([0.375, 0.125, -0.1, -0.4])
    assert targets("mu", known, quantile=0.5, long_only=True)[0] == approx([0.5, 0.5, 0, 0])
    assert targets("mu", known, top=2, weighting="value")[0] == approx([0.75, 0.25, 0, 0])


def test_top_k_counts_only_what_it_really_bought():
    # A is the first pick, but is halted on the fill bar, and has slipped into the buffer by then.
    table = long_table(
        close=dict.fromkeys("ABC", (1, 1, 1)), volume={"A": [1, 0, 1], "B": [1] * 3, "C": [1] * 3}
    )
    known = known_from([[3, 2, 1], [2, 3, 1], [2, 3, 1]], panel=bfx.read_panel(table))
    assert targets("top-k", known, top=1, drop_buffer=1).argmax(axis=1).tolist() == [0, 1, 1]


def test_a_stop_counts_no_loss_from_before_a_late_fill():
    # A's purchase is refused on bar 1, and fills on bar 2, after a fall that would have passed the stop.
    table = long_table(
        close={"A": [100, 100, 80, 80], "B": [100] * 4}, volume={"A": [1, 0, 1, 1], "B": [1] * 4}
    )
    known = known_from(np.tile([1, -1], (4, 1)), np.tile([0.025, 9], (4, 1)), bfx.read_panel(table))
    assert targets("mu", known, stop=2)[:, 0].tolist() == [0.5] * 4


@pytest.mark.parametrize(
    ("rule", "days"),
    [
        ("weekly", ["03-24", "03-29", "04-06"]),
        ("Friday", ["03-24", "03-26", "04-06", "04-09"]),
        ("monthly", ["03-24", "04-01"]),
        ("quarterly", ["03-24", "04-01"]),
    ],
)
def test_calendar_rebalancing_takes_each_periods_first_bar(rule, days):
    dates = pd.bdate_range("2021-03-24", "2021-04-09").drop(pd.to_datetime(["2021-04-02", "2021-04-05"]))
    panel = bfx.read_panel(random_walks(2, len(dates), 0).set_axis(dates))
    book = targets("mu", known_from(np.tile([1, -1], (len(dates), 1)), panel=panel), rebalance=rule)
    assert list(dates[np.isfinite(book[:, 0])].strftime("%m-%d")) == days


@pytest.mark.parametrize(
    "changes", [{"rebalance": "fortnightly"}, {"rebalance": 0}, {"neutral": "sector,value"}]
)
def test_a_misspelt_rule_is_refused(changes):
    with pytest.raises(bfx.BfxError, match=f"strategy.{next(iter(changes))}"):
        Strategy.named("mu", changes)
