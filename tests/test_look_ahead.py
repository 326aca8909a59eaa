"""The contract: over every model and strategy, data after T changes nothing up to T."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from markets import FORECASTERS, NAN, QUICK, long_table, random_walks, small_market, stacked, wide

import bfx
from bfx.commands.audit import scrambled
from bfx.configuration import resolve
from bfx.engine.forecast.timing import Timing
from bfx.pipeline.forecast import signals
from bfx.pipeline.process import Process
from bfx.pipeline.start import start
from bfx.pipeline.trade import trade
from bfx.report.tables import forecast_table, keyed_table
from bfx.settings import Settings
from bfx.strategies import STEPS, STRATEGIES

CUT = 275
DECIDED = ["date", "asset", "mu", "sigma", "sigma_epistemic", "novelty", "lower_50", "upper_90"]


def decisions(panel, **settings):
    """The forecasts and targets up to the cut. The stages that only judge them are left out, for speed."""
    process = Process.of(settings := resolve(Settings, QUICK | settings | {"data": panel}))
    settings, market = start(settings, process)
    source = signals(settings, market, process)
    weights, evaluation = trade(settings, market, source).decisions.targets.weights, source.evaluation
    axes = evaluation.dates, market.panel.assets
    cells = np.nonzero(np.abs(weights) > 0)
    tables = (
        forecast_table(evaluation.intervals, evaluation.realized, *axes)[DECIDED],
        keyed_table(*axes, *cells, {"target": weights[cells]}),
    )
    return [table[table["date"] <= small_market().dates[CUT]].reset_index(drop=True) for table in tables]


def assert_blind_to_the_future(**settings):
    panel = small_market()
    shorter = panel.between(0, CUT + 1).to_frame()  # Through the reader, so later listings are gone too.
    expected = decisions(panel, **settings)
    assert all(len(table) for table in expected)
    for other in (scrambled(panel, CUT, 0), shorter):
        for table, found in zip(expected, decisions(other, **settings), strict=True):
            pd.testing.assert_frame_equal(table, found, check_exact=True)


@pytest.mark.parametrize("model", FORECASTERS)
def test_every_model(model):
    assert_blind_to_the_future(**FORECASTERS[model], cache=False)


@pytest.mark.parametrize("strategy", [*STRATEGIES, *STEPS])
def test_every_strategy_and_step(strategy):
    assert_blind_to_the_future(strategy=strategy)


@pytest.mark.parametrize(
    "settings",
    [
        {"window": "rolling", "horizon": 10, "lag": 3},
        {"horizon": 1, "lag": 0},
        {"fill": "open"},
        {"factors": "alpha158"},
        {"set": {"strategy.gate_by": "threshold", "strategy.freed": "cash", "strategy.neutral": "both"}},
        {
            "model": "mc-dropout",
            "set": {"model.passes": 8, "model.epistemic": "dropout", "model.noise": "constant"},
        },
    ],
)
def test_other_settings(settings):
    assert_blind_to_the_future(**settings)


def test_the_contract_catches_a_one_bar_leak_in_the_purge(monkeypatch):
    monkeypatch.setattr(Timing, "matured_by", lambda self, date: date - self.maturity + 2)
    with pytest.raises(AssertionError, match="DataFrame"):
        assert_blind_to_the_future(start=small_market().dates[CUT], cache=False)


def test_the_contract_catches_a_one_bar_leak_in_a_factor(monkeypatch):
    monkeypatch.setattr("bfx.data.factors.default.shift", lambda values, bars=1: np.roll(values, -1, axis=0))
    with pytest.raises(AssertionError, match="DataFrame"):
        assert_blind_to_the_future()


@pytest.mark.parametrize("model", FORECASTERS)
def test_jobs_change_nothing(model):
    one, two = (
        bfx.backtest(small_market(), **QUICK | FORECASTERS[model] | {"jobs": jobs, "cache": False})
        for jobs in (1, 3)
    )
    pd.testing.assert_frame_equal(one.forecasts, two.forecasts, check_exact=True)


@pytest.mark.parametrize("model", ["mc-dropout", "cnp", "ridge"])
def test_pure_noise_gives_no_ic(model):
    summary = bfx.backtest(random_walks(60, 900, 0), model=model, train=250, refit=220).summary.iloc[0]
    assert abs(summary["rank_ic"]) < 3 * summary["rank_ic_error"] < 0.04


def test_a_model_only_ever_receives_matured_labels():
    gaps = []

    @dataclass(frozen=True)
    class Watcher:
        last_label: int = 0

        def fit(self, samples):
            return Watcher(int(samples.date.max()))

        def predict(self, rows):
            assert len(set(rows.date)) == 1
            if rows.date[0] > self.last_label:
                gaps.append((rows.date[0] - self.last_label, rows.date[0] - rows.context.date.max()))
            return bfx.Prediction(rows.x[:, 0], np.ones(len(rows)))

    bfx.backtest(
        small_market(), **QUICK | {"model": Watcher(), "horizon": 3, "lag": 2, "jobs": 1, "cache": False}
    )
    assert np.min(gaps, axis=0).tolist() == [5, 5]


def test_realized_follows_its_definition():
    panel = small_market()
    prices = panel.frame().ffill()
    payout = (1 + panel.frame("delisting_return").ffill().fillna(0)).where(panel.frame().isna(), 1)
    forward = (prices * payout).pct_change(5).shift(-6).where(panel.priced_members)
    found = wide(bfx.backtest(panel, **QUICK).forecasts, "realized")
    expected = forward.sub(forward.mean(axis=1), axis=0).loc[found.index, found.columns]
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_a_label_keeps_the_loss_of_a_delisting():
    table = long_table(
        close={"A": [10, 10, NAN], "B": [10] * 3}, delisting_return={"A": [NAN, -0.4, NAN], "B": [NAN] * 3}
    )
    np.testing.assert_allclose(Timing(2, 0).realized(bfx.read_panel(table))[0], [-0.2, 0.2], rtol=1e-6)


def shifts_backwards(bars):
    return bars.frame().pct_change().shift(-1)


def normalises_on_the_whole_sample(bars):
    return (bars.frame() - bars.frame().mean()) / bars.frame().std()


def scores_with_tomorrow(known):
    return np.roll(known.mu, -1, axis=0)


@pytest.mark.parametrize(
    ("settings", "stage", "name"),
    [
        ({"factors": ["default", shifts_backwards]}, "factors", "shifts_backwards"),
        ({"factors": normalises_on_the_whole_sample}, "factors", "normalises_on_the_whole_sample"),
        ({"strategy": scores_with_tomorrow}, "strategy", "scores_with_tomorrow"),
    ],
)
def test_a_leaking_plug_in_stops_a_backtest_and_fails_the_audit(settings, stage, name):
    with pytest.raises(bfx.LookAheadError, match=name):
        bfx.backtest(small_market(), **QUICK | settings)
    audit = bfx.audit(small_market(), **QUICK | settings)
    assert not audit.passed
    assert stage in audit.sentence and name in audit.sentence


@pytest.mark.parametrize(("bars", "sign"), [(1, 1), (5, -1), (21, 1), (63, 1)])
def test_a_column_that_holds_the_future_stops_the_run(bars, sign):
    prices = random_walks(40, 700, 1)
    table = stacked(
        close=prices,
        alpha=sign * prices.pct_change(bars).shift(-bars).fillna(0),
        honest=prices.pct_change(bars).fillna(0),
    )
    with pytest.raises(bfx.LookAheadError, match="'alpha' gives away the future"):
        bfx.backtest(table, factors="honest,alpha", **QUICK)
    assert list(bfx.backtest(table, factors="hon*", **QUICK).factors["factor"]) == ["honest"]


@pytest.mark.parametrize(
    "settings",
    [
        {"model": "mc-dropout", "strategy": "gate-delever+stop-loss", "capital": 1e8},
        {"strategy": "top-k", "market": "cn"},
    ],
)
def test_the_audit_passes_built_ins(settings):
    audit = bfx.audit(small_market(), **QUICK | settings)
    assert audit.passed, audit.sentence
    assert list(audit.audit["stage"]) == [
        "factors",
        "forecasts",
        "intervals",
        "strategy",
        "ledger",
        "ledger",
        "costs",
    ]


def test_a_leak_through_a_sparse_column_is_caught():
    prices = random_walks(20, 500, 0)
    table = stacked(close=prices).merge(stacked(eps=prices.pct_change().iloc[10::63]), how="left")
    for leak in (
        lambda bars: bars.frame("eps").shift(-2).fillna(0),
        lambda bars: bars.frame("eps").bfill(limit=3),
    ):
        with pytest.raises(bfx.LookAheadError, match="looks ahead"):
            bfx.backtest(table, factors=leak, **QUICK)


def test_what_a_model_remembers_reaches_no_other_window():
    class Remembers:
        def __init__(self):
            self.fits = []

        def fit(self, samples):
            self.fits.append(samples.seed)
            return bfx.RowWise(lambda x: bfx.Prediction(x[:, len(self.fits)], np.ones(len(x))))

    settings = QUICK | {"model": Remembers(), "jobs": 1}
    assert bfx.backtest(small_market(), **settings).forecasts.equals(
        bfx.backtest(small_market(), **settings).forecasts
    )


@pytest.mark.parametrize("as_text", [False, True])
def test_a_second_table_in_another_time_zone_is_refused(as_text):
    prices = random_walks(3, 50, 0).set_axis(pd.date_range("2021-03-01", periods=50, freq="h", tz="UTC"))
    same, other = (stacked(weight=prices.tz_convert(zone) * 0 + 0.1) for zone in ("UTC", "America/New_York"))
    if as_text:
        same, other = same.astype({"date": str}), other.astype({"date": str})
    assert len(bfx.backtest(prices, weights=same).returns) == 50
    for settings in ({"weights": other}, {"factor_data": other, "factors": "weight"}):
        with pytest.raises(bfx.BfxError, match="5 hours apart"):
            bfx.backtest(prices, **settings)


@pytest.mark.parametrize(
    "settings",
    [
        {"capital": 1e8, "set": {"strategy.stop": 1, "strategy.target_volatility": 0.05}},
        {
            "lag": 2,
            "set": {"strategy.long_only": True, "strategy.neutral": "sector", "strategy.max_turnover": 9},
        },
        {"strategy": "top-k+stop-loss", "lag": 0, "set": {"strategy.top": 8, "strategy.rebalance": "weekly"}},
    ],
)
def test_policies_never_learn_what_hindsight_knows(settings):
    """The cut falls inside a bad tick, a split, a halt and a gap, which later rows will each explain."""
    panel = small_market()
    columns = {name: panel[name].copy() for name in ("open", "high", "low", "close", "volume")}
    tick, split, halt, gap, dead = np.flatnonzero(panel.members[200:].all(axis=0))[:5]
    for name, values in columns.items():
        values[CUT - 30 :, split] *= 4 if name == "volume" else 0.25
        values[CUT - 2 : CUT + 2, tick] *= 1 if name == "volume" else 10
        values[CUT - 40 : CUT + 30, gap] = values[CUT - 3 : CUT + 3, halt] = values[CUT - 25 :, dead] = NAN
    dirty = panel.with_columns(**columns)
    expected = decisions(dirty, **settings)[1]
    for other in (scrambled(dirty, CUT, 0), dirty.between(0, CUT + 1).to_frame()):
        pd.testing.assert_frame_equal(expected, decisions(other, **settings)[1], check_exact=True)
