"""Vendors' conventions, on made-up values and, where BFX_TEST_DATA points to them, on real exports."""

import io
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from bfx.data.panel import Panel
from bfx.data.readers import ReadOptions, read_panel
from bfx.errors import BfxError


def read(lines: str, **columns: str) -> Panel:
    frame = pd.read_csv(io.StringIO(lines.replace(" | ", "\n")), dtype=str, keep_default_na=False)
    return read_panel(frame, ReadOptions(columns))


def test_the_adjusted_close_wins_and_scales_the_bar() -> None:
    text = "Date,Open,Close,Adj Close,vwap,limit_up,Volume | 2024-01-02,8,10,5,9,11,70"
    for panel in (read(text), read(text, close="Adj Close")):
        bar = {name: values.item() for name, values in panel.columns.items()}
        assert bar == {"close": 5, "open": 4, "vwap": 4.5, "limit_up": 5.5, "raw_close": 10, "volume": 70}
    assert read(text, close="Close").close.item() == 10


def test_tushare_chains_forwards_and_counts_shares() -> None:
    header = "ts_code,trade_date,close,pre_close,vol"
    rows = ["1.SZ,20240102,10,9,3", "1.SZ,20240103,5.5,5,4", "1.SZ,20240104,3,2.75,5"]
    panel = read(" | ".join([header, *reversed(rows)]))
    assert_allclose(panel.close.ravel(), [10, 11, 12])
    assert panel["volume"].ravel().tolist() == [300, 400, 500]
    assert np.array_equal(read(" | ".join([header, *rows[:2]])).close, panel.close[:2])


def test_a_bad_close_does_not_erase_that_days_move() -> None:
    panel = read("date,close,pre_close | 2024-01-02,10,10 | 2024-01-03,?,10 | 2024-01-04,12,11")
    assert_allclose(panel.close.ravel(), [10, np.nan, 12])


def test_sampled_rows_are_not_chained() -> None:
    close = np.linspace(10, 20, 24)
    frame = pd.DataFrame({"close": close, "pre_close": close}, pd.date_range("2020", periods=24, freq="ME"))
    with pytest.raises(BfxError, match="--column pre_close="):
        read_panel(frame)


def test_an_adjustment_factor_multiplies() -> None:
    assert read("date,close,adj_factor | 2024-01-02,10,1 | 2024-01-03,5,2").close.ravel().tolist() == [10, 10]


def test_crsp() -> None:
    panel = read(
        "PERMNO,date,PRC,RET,DLRET,VOL | 10001,20200131,-20,C,,1 | 10001,20200228,11,0.1,,2 | "
        "10001,20200331,0,-99,,-99 | 10001,20200430,22,C,S,3 | 10001,20200529,,,-0.3,"
    )
    assert_allclose(panel.close.ravel(), [20, 22, 44, np.nan])
    assert_allclose(panel["raw_close"].ravel(), [20, 11, 22, np.nan])
    assert_allclose(panel["delisting_return"].ravel(), [np.nan, np.nan, np.nan, -0.3])
    assert panel["volume"][0, 0] == 100
    assert panel.set_aside is None


@pytest.mark.parametrize(
    ("header", "first", "second"),
    [
        ("ret", "0.1", "-0.2"),
        ("pct_chg", "10", "-20"),
        ("Change %", "10%", "-20%"),
        ("Return (%)", "10", "-20"),
    ],
)
def test_returns_are_enough(header: str, first: str, second: str) -> None:
    assert_allclose(
        read(f"date,{header} | 2024-01-02,{first} | 2024-01-03,{second}").close.ravel(), [1.1, 0.88]
    )


def test_returns_in_percent_or_in_a_wide_table_need_saying() -> None:
    with pytest.raises(BfxError, match="return_percent=ret"):
        read("date,ret | 2024-01-02,1.5 | 2024-01-03,-0.9")
    wide = "date,A,B | 2024-01-02,-0.1,0.1 | 2024-01-03,-0.1,-0.1"
    with pytest.raises(BfxError, match=r"return=\*"):
        read(wide)
    assert_allclose(read(wide, **{"return": "*"}).close[1], [0.81, 0.99])


def test_a_total_loss_is_a_delisting() -> None:
    panel = read("date,ret | 2024-01-02,0.1 | 2024-01-03,0.1 | 2024-01-04,-1")
    assert np.isnan(panel.close[2, 0])
    assert panel["delisting_return"][2, 0] == -1


def test_a_return_or_a_volatility_beside_a_close_is_just_a_column() -> None:
    panel = read("date,close,ret,vol | 2024-01-02,10,0.3,0 | 2024-01-03,11,0.4,0.2")
    assert panel.close.ravel().tolist() == [10, 11]
    assert list(panel.columns) == ["close", "ret", "vol"]


def test_baostock_flags() -> None:
    panel = read(
        "date,code,close,volume,tradestatus,isST | 2024-01-02,sz.1,5,90,1,0 | 2024-01-03,sz.1,5,,0,1"
    )
    assert panel["volume"].ravel().tolist() == [90, 0]
    assert panel["is_st"].ravel().tolist() == [False, True]


def test_csmar_codes_regain_their_zeros() -> None:
    panel = read("Stkcd,Trddt,Clsprc | 1,2022/6/1,14 | 600000,2022/6/1,8 | 000001,2022/6/2,15")
    assert list(panel.assets) == ["000001", "600000"]


def test_nse_keeps_one_series_of_shares() -> None:
    rows = ["A,N2,1000", "A,EQ,10", "A,BE,11", "B,BE,20"]
    panel = read(" | ".join(["SYMBOL,SERIES,CLOSE,TIMESTAMP", *(row + ",23-MAR-2021" for row in rows)]))
    assert panel.close.tolist() == [[10, 20]]
    assert panel.set_aside is not None
    assert panel.set_aside["detail"].tolist() == ["series N2", "series BE"]


def test_negative_forward_adjusted_prices_are_refused() -> None:
    with pytest.raises(BfxError, match="subtractive forward adjustment"):
        read("日期,收盘 | 2001-08-27,-13.1 | 2001-08-28,-12.9 | 2001-08-29,0.4")


def test_a_ruined_volume_is_named_and_left_out() -> None:
    panel = read('Date,Close,Volume | 2024-01-02,0.15,"$9.767.604,00" | 2024-01-03,0.16,"$1.787.704,00"')
    assert "volume" not in panel
    assert "'Volume'" in panel.notes[0]


@pytest.fixture
def formats() -> Path:
    if "BFX_TEST_DATA" not in os.environ:
        pytest.skip("BFX_TEST_DATA does not point to the real vendor files")
    return Path(os.environ["BFX_TEST_DATA"]) / "formats"


@pytest.mark.parametrize(
    ("name", "assets", "bar", "source"),
    [
        ("yahoo_classic_SPY.csv", 1, "daily", "Adj Close"),
        ("yfinance_long_tidy.csv", 1, "daily", "adj_close"),
        ("yfinance_multi_3row_header_monthly.csv", 7, "monthly", None),
        ("yfinance_multi_groupby_ticker_hourly.csv", 5, "intraday", None),
        ("wide_price_matrix_airlines.csv", 6, "daily", None),
        ("stooq_amzn_us_d.csv", 1, "daily", "Close"),
        ("baostock_000001.SZ.csv", 1, "daily", "close"),
        ("nasdaq_com_HistoricalData_AAPL.csv", 1, "daily", None),
        ("investing_com_Catalent.csv", 1, "daily", None),
        ("csmar_TRD_Dalyr_utf16_tab.csv", 1, "daily", None),
        ("wind_gbk_600000.SH.CSV", 1, "daily", None),
        ("csmar_excel_lost_leading_zeros.csv", 299, "daily", None),
        ("qlib_dir", 4, "daily", None),
    ],
)
def test_real_exports(formats: Path, name: str, assets: int, bar: str, source: str | None) -> None:
    panel = read_panel(formats / name)
    assert (len(panel.assets), panel.bar, panel.set_aside) == (assets, bar, None)
    if source:
        assert_allclose(panel.close.ravel(), pd.read_csv(formats / name)[source])


def test_real_returns_match_the_vendors_own(formats: Path) -> None:
    tushare = read_panel(formats / "tushare_daily_600519.csv")
    assert_allclose(tushare.close[1:] / tushare.close[:-1] - 1, tushare["pct_chg"][1:] / 100, atol=1e-6)
    crsp = read_panel(formats / "crsp_monthly_negprc_lettercodes.csv", extra=["RET"])
    returns = crsp.close[1:] / crsp.close[:-1] - 1
    assert_allclose(returns[np.isfinite(returns)], crsp["RET"][1:][np.isfinite(returns)], atol=1e-6)
    assert np.nansum(crsp["delisting_return"]) == 0.017588


def test_real_faults_are_named(formats: Path) -> None:
    with pytest.raises(BfxError, match="subtractive forward adjustment"):
        read_panel(formats / "akshare_chinese_headers_negative_qfq_600519.csv")
    mangled = read_panel(formats / "stooq_excel_mangled_semicolon_dmy_aapl.csv")
    assert mangled.dates[0] == pd.Timestamp("1984-09-07")
    assert "'Volume'" in mangled.notes[0]
    assert read_panel(formats / "nse_bhavcopy").frame()["BRITANNIA"].iloc[0] == 3568.4


def test_market_columns_are_always_read_and_stay_as_quoted() -> None:
    days = {"date": ["2024-01-02", "2024-01-03"], "close": [10.0, 5.0], "pre_close": [10.0, 5.0]}
    rest = {"volume": [100, 200], "amount": [990.0, None], "bid": [9.9, 4.9], "shortable": ["no", None]}
    panel = read_panel(pd.DataFrame(days | rest), extra=())
    np.testing.assert_allclose(panel.traded_value[:, 0], [990, 1000])
    np.testing.assert_allclose(panel["bid"][:, 0], [9.9, 4.9], rtol=1e-6)
    np.testing.assert_array_equal(panel["shortable"][:, 0], [0, np.nan])


@pytest.mark.parametrize(("header", "adjusted"), [("close", False), ("Adj Close", True)])
def test_a_round_trip_keeps_whether_prices_are_adjusted(header: str, adjusted: bool) -> None:
    panel = read_panel(pd.DataFrame({"date": ["2024-01-02", "2024-01-03"], header: [10.0, 5.0]}))
    again = read_panel(panel.to_frame())
    assert (panel.adjusted, again.adjusted, again.digest()) == (adjusted, adjusted, panel.digest())


def test_crsp_ciz_returns_already_hold_the_delisting() -> None:
    panel = read("PERMNO,MthCalDt,MthPrc,MthRet,DelRet | 1,2020-01-31,10,0, | 1,2020-02-28,10,-0.5,-0.5")
    assert (panel.close[:, 0].tolist(), panel["delisting_return"][1, 0]) == ([10, 5], 0)


def test_a_row_for_each_distribution_is_one_bar() -> None:
    panel = read("PERMNO,date,PRC,DISTCD | 1,20200131,50,7 | 1,20200228,51,1232 | 1,20200228,51,5523")
    assert panel.close[:, 0].tolist() == [50, 51]
    np.testing.assert_array_equal(panel["DISTCD"][:, 0], [7, np.nan])


def test_repeated_rows_may_differ_in_columns_that_play_no_role() -> None:
    others = {"exdt": pd.bdate_range("2020", periods=3), "codes": pd.Categorical(["a", "b", "c"])}
    panel = read_panel(pd.DataFrame({"date": ["2020-01-31"] * 2 + ["2020-02-28"], "close": 5.0} | others))
    assert (list(panel.columns), panel.close.tolist()) == (["close"], [[5], [5]])


def test_csmar_weeks_are_not_months() -> None:
    panel = read("Stkcd,Trdwnt,Wclsprc | 1,2020-01,9 | 1,2020-52,9 | 1,2020-53,9 | 1,2021-02,9")
    assert list(panel.dates.strftime("%y%m%d")) == ["200103", "201225", "201231", "210108"]
