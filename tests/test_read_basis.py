"""One made-up market with splits and dividends, written as each vendor would, reads as the same market."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bfx.data.readers import ReadOptions, read_panel
from bfx.engine.trading.china import price_limit_blocks
from bfx.errors import BfxError

DATES = pd.bdate_range("2021-01-04", periods=200)
NAMES = [f"60000{n}.SH" for n in range(6)]
_random = np.random.default_rng(0)
_splits, _dividends = np.ones((2, 200, 6))
_splits[60, 0], _splits[120, 0], _splits[90, 1], _splits[150, 2], _splits[100, 3] = 2, 3, 1.5, 2, 4
_dividends[[30, 40, 50, 170], [0, 4, 1, 5]] = 1.02
SPLITS, FACTOR = _splits.cumprod(axis=0), (_splits * _dividends).cumprod(axis=0)
QUOTED = (60 * np.exp(_random.normal(0, 0.02, (200, 6)).cumsum(axis=0)) / FACTOR).round(2)
SHARES = (3e7 * _random.lognormal(0, 0.3, (200, 6)) / QUOTED).round()
TRUE, VALUE = QUOTED * FACTOR, QUOTED * SHARES
BACKWARD, FUTURE_SPLITS = TRUE / FACTOR[-1], SPLITS[-1] / SPLITS
PREVIOUS = np.vstack([TRUE[:1], TRUE[:-1]]) / FACTOR


def table(asset="asset", **columns):
    keys = {"date": DATES.repeat(6), asset: NAMES * 200}
    return pd.DataFrame(keys | {name: np.ravel(values) for name, values in columns.items()})


def tushare(close, **more):
    return table("ts_code", close=close, vol=SHARES / 100, amount=VALUE / 1000, **more)


def akshare(close, lot=100):
    columns = {"收盘": close, "最高": close * 1.002, "最低": close * 0.998, "振幅": close * 0}
    return table("股票代码", **columns, 成交量=SHARES / lot, 成交额=VALUE)


def assert_same_returns(panel):
    assert_allclose(panel.close[1:] / panel.close[:-1], TRUE[1:] / TRUE[:-1], rtol=1e-5)


EXPORTS = {
    "EODHD": table(Close=QUOTED, Adjusted_close=BACKWARD, Volume=SHARES * FUTURE_SPLITS),
    "EODHD, renamed": table(close=QUOTED, adj_close=BACKWARD, volume=SHARES * FUTURE_SPLITS),
    "EODHD's headers, shares as traded": table(Close=QUOTED, Adjusted_close=BACKWARD, Volume=SHARES),
    "Yahoo": table(Close=QUOTED / FUTURE_SPLITS, Volume=SHARES * FUTURE_SPLITS, **{"Adj Close": BACKWARD}),
    "Sharadar": table(
        close=QUOTED / FUTURE_SPLITS, closeadj=BACKWARD, closeunadj=QUOTED, volume=SHARES * FUTURE_SPLITS
    ),
    "Tushare daily": tushare(QUOTED, pre_close=PREVIOUS),
    "Tushare, renamed": table(close=QUOTED, pre_close=PREVIOUS, volume=SHARES / 100, amount=VALUE / 1000),
    "Tushare with a factor": tushare(QUOTED, adj_factor=FACTOR),
    "Tushare hfq with its factor": tushare(TRUE, adj_factor=FACTOR),
    "Tushare qfq with its factor": tushare(BACKWARD, adj_factor=FACTOR),
    "hfq with an amount": table(close=TRUE * 3, volume=SHARES, amount=VALUE),
    "J-Quants": table(Close=QUOTED, AdjustmentFactor=1 / _splits / _dividends, TurnoverValue=VALUE),
    "a factor for each event": table(close=QUOTED, adj_factor=1 / _splits / _dividends, volume=SHARES),
    "a factor that divides": table(close=QUOTED, adj_factor=1 / FACTOR, volume=SHARES),
    "CRSP with CFACPR": table("PERMNO", PRC=QUOTED, CFACPR=FACTOR[-1] / FACTOR, VOL=SHARES),
    "CRSP with RET too": table(
        "PERMNO", PRC=QUOTED, CFACPR=FUTURE_SPLITS, RET=QUOTED / PREVIOUS - 1, VOL=SHARES
    ),
    "RiceQuant": table("order_book_id", close=QUOTED, prev_close=PREVIOUS, total_turnover=VALUE),
    "RiceQuant, adjusted": table("order_book_id", close=BACKWARD, prev_close=PREVIOUS, total_turnover=VALUE),
}


@pytest.mark.parametrize("vendor", EXPORTS)
def test_every_vendor_gives_the_true_returns_and_value_traded(vendor):
    panel = read_panel(EXPORTS[vendor])
    assert_same_returns(panel)
    assert_allclose(panel.traded_value, VALUE, rtol=1e-5)
    if "volume" in panel and vendor != "Yahoo":  # Yahoo does not say when it split a share.
        assert_allclose(panel["volume"], SHARES, rtol=1e-5)
    again = read_panel(panel.to_frame())
    assert (again.digest(), again.adjusted) == (panel.digest(), panel.adjusted)


def test_splits_after_the_last_row_do_not_reach_the_value_traded():
    early = read_panel(EXPORTS["EODHD"][: 6 * 55])
    assert_allclose(early.traded_value, VALUE[:55], rtol=1e-5)


def test_prices_that_already_hold_their_factor_show_it_at_splits():
    assert_same_returns(read_panel(table(close=TRUE, adj_factor=FACTOR)))


def test_one_faulty_factor_does_not_cost_every_name_its_dividends():
    factor = np.where(np.arange(200)[:, None] % 25 == 24, 1.03, np.ones(6)).cumprod(axis=0)
    faulty = factor * np.where((np.arange(200)[:, None] > 180) & (np.arange(6) == 0), 2, 1)
    assert_allclose(read_panel(table(close=TRUE / factor, adj_factor=faulty)).close[:180], TRUE[:180])


def test_a_factor_that_steps_in_a_halt_or_a_day_late_still_adjusts():
    def read(close, factor, volume):
        return read_panel(pd.DataFrame({"close": close, "adj_factor": factor, "volume": volume}, DATES[:6]))

    assert_allclose(read([8, 8, 8, 8, 4, 4], [1, 1, 2, 2, 2, 2], [1, 0, 0, 0, 1, 1]).close, 8)
    assert read([8, 8, 4, 4, 4, 4], [1, 1, None, 2, 2, 2], 1).close[-1] == 8


def test_falls_that_the_limits_allow_are_not_refused():
    def read(code, dates):
        close = np.r_[100, 78, 80, 81.0]
        frame = {"ts_code": code, "close": close, "vol": 100, "amount": close * 10, "date": dates}
        return read_panel(pd.DataFrame(frame)).close[1]

    assert read("688001.SH", DATES[:4]) == 78  # The days after a listing
    assert read("600001.SH", DATES[[0, 3, 4, 5]]) == 78  # Three days' moves


def test_a_close_of_zero_is_a_total_loss_though_the_ticker_is_used_again():
    close = QUOTED.copy()
    close[50, 0], close[51:120, 0] = 0, np.nan
    assert np.argwhere(read_panel(table(adj_close=close))["delisting_return"] == -1).tolist() == [[50, 0]]


@pytest.mark.parametrize("divided", [True, False])
@pytest.mark.parametrize("bars", [25, 200])  # Without a split, only whole numbers tell the two apart.
def test_qlib_volume_and_indices(tmp_path: Path, divided, bars):
    factor = FACTOR / TRUE[0]
    fields = {"close": QUOTED * factor, "factor": factor, "volume": SHARES / factor if divided else SHARES}
    (tmp_path / "calendars").mkdir()
    (tmp_path / "calendars/day.txt").write_text("\n".join(DATES.strftime("%Y-%m-%d")))
    for at, name in enumerate([*(f"sh60000{n}" for n in range(6)), "sh000300"]):
        (tmp_path / "features" / name).mkdir(parents=True)
        for field, values in fields.items():
            np.r_[0, values[:bars, at % 6]].astype("<f4").tofile(
                tmp_path / f"features/{name}/{field}.day.bin"
            )
    panel = read_panel(tmp_path)
    assert panel.adjusted
    assert_allclose(panel.traded_value, VALUE[:bars], rtol=1e-5)


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (akshare(QUOTED), "not adjusted"),
        (tushare(QUOTED, pre_close=np.vstack([QUOTED[:1], QUOTED[:-1]])), "not adjusted"),
        (table(close=QUOTED), "not adjusted"),
        (akshare(QUOTED * SPLITS + 1.4)[:30], "adding dividends"),
        (table(close=QUOTED * SPLITS + 15, volume=SHARES, amount=VALUE), "adding dividends"),
        (table(close=QUOTED * SPLITS - 10, volume=SHARES, amount=VALUE), "adding dividends"),
        (table(close=QUOTED, close_hfq=QUOTED * SPLITS + 15), "adding dividends"),
    ],
)
def test_unusable_prices_are_refused_with_a_download_that_works(frame, cause):
    with pytest.raises(BfxError, match=f"{cause}.*stock_zh_a_daily"):
        read_panel(frame)
    assert read_panel(frame, strict=False).set_aside is not None


def test_real_falls_and_noisy_amounts_are_not_refused():
    noise = np.random.default_rng(1).lognormal(0, 0.03, VALUE.shape)
    assert_same_returns(read_panel(table(close=TRUE * 2, volume=SHARES, amount=VALUE * noise)))
    korean = table(close=QUOTED, volume=SHARES, amount=VALUE).assign(
        asset=[f"0059{n}0" for n in range(6)] * 200
    )
    assert_array_equal(read_panel(korean).close, QUOTED)
    assert_array_equal(read_panel(table(close=QUOTED), ReadOptions({"adj_close": "close"})).close, QUOTED)
    after_a_halt = tushare(QUOTED)[_splits[np.minimum(np.arange(200) + 1, 199)].ravel() == 1]
    assert_array_equal(read_panel(after_a_halt).close[-1], QUOTED[-1])


def test_akshare_counts_us_volume_in_shares():
    frame = akshare(QUOTED, lot=1).assign(股票代码=list("ABCDEF") * 200)
    assert_allclose(read_panel(frame)["volume"], SHARES, rtol=1e-6)


@pytest.mark.parametrize("names", [NAMES, NAMES[4:5]])
@pytest.mark.parametrize("everyone", [True, False])
def test_a_missing_row_in_a_chain_keeps_its_move(names, everyone):
    frame = EXPORTS["Tushare daily"].query("ts_code in @names")
    panel = read_panel(
        frame[(frame["date"] != DATES[80]) | ((frame["ts_code"] != NAMES[4]) & (not everyone))]
    )
    assert_allclose(panel.close[-1], TRUE[-1, [NAMES.index(name) for name in names]])
    assert set(panel.set_aside["problem"]) == {"missing row"}


@pytest.mark.parametrize("everyone", [True, False])
def test_a_missing_row_among_returns_keeps_its_move(everyone):
    frame = EXPORTS["CRSP with RET too"]
    panel = read_panel(frame[(frame["date"] != DATES[80]) | ((frame["PERMNO"] != NAMES[4]) & (not everyone))])
    assert_allclose(panel.close[-1], TRUE[-1], rtol=1.1e-3)
    assert set(panel.set_aside["problem"]) == {"missing row"}


def test_a_month_in_which_most_names_pay_keeps_its_dividends():
    months = pd.date_range("2021-01-31", periods=4, freq="ME").repeat(3)
    frame = {"date": months, "PERMNO": [1, 2, 3] * 4, "PRC": 10.0, "RET": np.repeat([0, 0, 0.02, 0], 3)}
    assert_allclose(read_panel(pd.DataFrame(frame)).close[-1], 10.2)


def test_a_spin_off_on_yahoo_and_an_amount_of_zero_leave_the_value_traded():
    close = np.where(np.arange(200)[:, None] < [100, 0, 0, 0, 0, 0], 2, 1) * TRUE
    yahoo = table(Close=close, Volume=np.full((200, 6), 1e6), **{"Adj Close": TRUE})
    for frame in (yahoo, yahoo.assign(amount=0.0)):
        assert_allclose(read_panel(frame).traded_value, 1e6 * close, rtol=1e-6)


def test_a_split_during_a_halt_is_still_a_split():
    halted = table(close=np.where(SPLITS > 1, 5.0, 10.0), pre_close=np.where(SPLITS > 1, 5.0, 10.0))
    panel = read_panel(halted[(halted["asset"] != NAMES[0]) | ~halted["date"].isin(DATES[55:60])])
    assert panel.close[-1, 0] == 10


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("role", "values"), [("adj_factor", 7 * FACTOR), ("adj_close", BACKWARD)])
def test_an_adjustment_that_starts_late_changes_nothing_earlier(seed, role, values):
    random = np.random.default_rng(seed)
    frame = table(
        close=QUOTED, **{role: np.where(np.arange(200)[:, None] < random.integers(0, 200, 6), np.nan, values)}
    )
    frame, cut = frame.sample(frac=0.95, random_state=seed), DATES[random.integers(20, 180)]
    whole, early = read_panel(frame), read_panel(frame[frame["date"] < cut])
    assert_array_equal(whole.close[: len(early.dates)], early.close)
    assert_array_equal(np.isnan(whole.close), np.isnan(whole["raw_close"]))
    assert np.nanmax(np.abs(np.diff(np.log(whole.close[:, 4:]), axis=0))) < 0.1


@pytest.mark.parametrize(
    ("closes", "volumes", "lost"),
    [
        ([9, 9, 0, None], [1, 1, 1, None], [2]),
        ([9, 9, 0, None], [1, 1, 0, None], [2]),
        ([9, 9, 9, 0], [1, 1, 1, 1], [3]),
        ([9, 0, 9, 9], [1, 1, 1, 1], []),  # A bad tick
        ([9, 9, 0, 0], [1, 1, 0, 0], []),  # A suspension
    ],
)
def test_a_last_close_of_zero_is_a_total_loss(closes, volumes, lost):
    keys = {"date": np.tile(DATES[:4], 2), "asset": list("AAAABBBB")}
    panel = read_panel(pd.DataFrame(keys | {"close": closes + [5] * 4, "volume": volumes + [1] * 4}))
    assert np.flatnonzero(panel.columns.get("delisting_return", panel.close)[:, 0] == -1).tolist() == lost


def test_limit_days_are_found_in_a_close_that_is_adjusted_for_splits():
    quoted = np.ravel([(price, np.floor(price * 110 + 0.5) / 100) for price in np.arange(1000, 1050) / 100])
    frame = pd.DataFrame({"date": DATES[:100], "ticker": "600001.SS", "Close": quoted / 1.3})
    panel = read_panel(frame.assign(High=frame["Close"], **{"Adj Close": frame["Close"] * 0.9}))
    assert price_limit_blocks(panel, False)[0].sum() == 50


def test_price_limits_beside_a_split_stay_on_the_closes_scale():
    bars = {"close": [12, 10], "pre_close": [12, 10], "limit_up": [13.2, 11], "limit_down": [10.8, 9]}
    assert not np.any(price_limit_blocks(read_panel(pd.DataFrame(bars, DATES[:2])), False))
