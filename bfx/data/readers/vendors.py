"""What vendors call each column, and the habits of each vendor's exports."""

import re
import unicodedata
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import NamedTuple

# Role -> headers as `spelling` gives them, the most trusted first.
_HEADERS = {
    "date": "date tradedate tradingdate tradingday datetime dates trddt trdmnt trdwnt traddt tradedt date1 "
    "dlycaldt mthcaldt caldt timestamp anndate filingdate yyyymm 日期 交易日期 交易时间 时间 datum "
    "fecha time",
    "time": "time 时间",
    "asset": "asset permno tscode stkcd ticker symbol tckrsymb instrument code stockcode windcode "
    "sinfowindcode orderbookid tickers symbols stock security assetid stockid securityid secid sid tic ric "
    "gvkey isin cusip id name 证券代码 股票代码 代码",
    "close": "close closelast closeprice closingprice clsprc mclsprc wclsprc clspric sdqclose pxlast prc "
    "dlyprc mthprc 收盘 收盘价 日收盘价 price last lastprice",
    "adj_close": "adjclose adjustedclose closeadj closeadjusted adjcloseprice adjustedprice adjprice "
    "adjusted adjprcwd adjprcnd sdqadjclose closehfq closeqfq adjustmentclose 后复权收盘价 复权收盘价 "
    "考虑现金红利再投资的收盘价的可比价格",
    "adj_factor": "adjfactor adjustmentfactor sdqadjfactor 复权因子 cfacpr dlycumfacpr mthcumfacpr",
    "pre_close": "preclose sdqpreclose 前收盘 前收盘价 昨收 昨收价",
    "return": "return returns ret totalreturn dlyret mthret dretwd wretwd mretwd dailyreturn monthlyreturn",
    "return_percent": "returnpct pctchg changepct 涨跌幅",
    "log_return": "logreturn logret",
    "raw_close": "rawclose closeunadj",
    "open": "open openprice opnprc mopnprc wopnprc opnpric openprc dlyopen sdqopen pxopen "
    "开盘 开盘价 日开盘价",
    "high": "high highprice hiprc hghpric askhi dlyhigh sdqhigh pxhigh 最高 最高价 日最高价",
    "low": "low lowprice loprc lwpric bidlo dlylow sdqlow pxlow 最低 最低价 日最低价",
    "vwap": "vwap",
    "volume": "volume dnshrtrd wnshrtrd mnshrtrd tottrdqty ttltrdqnty ttltradgvol dlyvol mthvol sdqvolume "
    "pxvolume 成交量 日个股交易股数 vol",
    "amount": "amount sdqamount dnvaltrd wnvaltrd mnvaltrd tottrdval ttltrfval totalturnover turnovervalue "
    "成交额 成交金额",
    "bid": "bid dlybid pxbid",
    "ask": "ask dlyask pxask",
    "spread": "spread",
    "market_cap": "marketcap",
    "benchmark_weight": "benchmarkweight",
    "shortable": "shortable",
    "borrow_bps": "borrowbps",
    "in_universe": "inuniverse",
    "sector": "sector gsector gicssector industry 行业 所属行业",
    "delisting_return": "delistingreturn dlret delret",
    "limit_up": "limitup uplimit highlimit 涨停价",
    "limit_down": "limitdown downlimit lowlimit 跌停价",
    "is_st": "isst 是否st",
    "suspended": "suspended issuspended paused halted 是否停牌",
    "trading": "tradestatus 交易状态",
    "series": "series sctysrs",
}
HEADERS: Mapping[str, tuple[str, ...]] = {role: tuple(names.split()) for role, names in _HEADERS.items()}
KNOWN_HEADERS = frozenset(name for names in HEADERS.values() for name in names)

RETURN_ROLES = ("return", "return_percent", "log_return")
ADJUSTERS = ("adj_close", "adj_factor", *RETURN_ROLES, "pre_close")  # The best evidence first.
PRICE_SOURCES = ("adj_close", "close", *RETURN_ROLES)

# Mainland codes have six digits, whatever a spreadsheet left of them.
SIX_DIGIT_HEADERS = frozenset({"stkcd", "证券代码", "股票代码", "代码"})

# Real tickers that are also headers above. In a wide table they name assets.
TICKERS_LIKE_HEADERS = frozenset("ASK BID CODE LAST LOW OPEN RET RIC SID TIC TIME VOL".split())  # noqa: SIM905

# NSE's series for ordinary shares, the main one first. The rest are bonds, warrants, funds and block deals.
SHARE_SERIES = ("EQ", "BE", "BZ", "SM", "ST", "SZ")

WORKING_DOWNLOADS = (
    "For A-shares, download AKShare's stock_zh_a_daily(adjust='hfq'), Tushare's daily() or "
    "pro_bar(adj='hfq'), or baostock's adjustflag=1. Elsewhere, export quoted prices with a factor."
)

_UNITS = {"%": 0.01, "股": 1.0, "手": 100.0, "万股": 1e4, "万手": 1e6, "千元": 1e3, "万元": 1e4, "亿元": 1e8}
_UNIT = re.compile(r"\s*[(\[](%|万?[股手]|[千万亿]?元|[$€£¥]|usd|eur|gbp|cny|rmb|jpy|inr|hkd|chf)[)\]]$")


class Vendor(NamedTuple):
    """One header from each group of `marks` identifies it. Habits that only one vendor has go by its name."""

    name: str
    marks: tuple[str, ...] = ()
    lot: int = 1  # Shares in a unit of volume.
    money: int = 1  # Currency units in a unit of amount.
    returns_win: bool = False  # Prices are as quoted, and the returns column includes dividends and splits.
    coded: bool = False  # A negative price is a quote midpoint; letters and -66, -99 and so on are missing.


NO_VENDOR = Vendor("")
VENDORS = (
    Vendor("CRSP CIZ", ("dlyprc mthprc dlyret mthret",), returns_win=True, coded=True),
    Vendor("CRSP", ("prc permno", "prc ret"), returns_win=True, coded=True),
    Vendor("CSMAR", ("clsprc wclsprc mclsprc",), returns_win=True),
    Vendor("Tushare", ("tscode", "vol"), lot=100, money=1000),
    Vendor("AKShare", ("成交量", "振幅"), lot=100),
    Vendor("Wind", ("sdqvolume",), lot=100, money=1000),
    Vendor("RiceQuant", ("orderbookid totalturnover", "prevclose")),
    Vendor("J-Quants", ("adjustmentfactor", "adjustmentclose turnovervalue upperlimit")),
    Vendor("Sharadar", ("closeunadj",)),
    Vendor("Alpha Vantage", ("adjustedclose", "dividendamount splitcoefficient")),  # Volume is as traded.
    Vendor("EODHD", ("adjustedclose",)),
)


def names_role(headers: Collection[str], role: str | None = None) -> bool:
    """Whether any of the headers is known for the role or, without one, for a price."""
    return any(spelling(h) in HEADERS[own] for h in headers for own in ([role] if role else PRICE_SOURCES))


def vendor_of(spellings: Collection[str]) -> Vendor:
    known = (v for v in VENDORS if all(any(mark in spellings for mark in own.split()) for own in v.marks))
    return next(known, NO_VENDOR)


@lru_cache(maxsize=1 << 16)
def spelling(header: str) -> str:
    """A header without its case, spacing, punctuation and unit: "Change %" is changepct."""
    return re.sub(r"[\W_]", "", _UNIT.sub("", _folded(header)).replace("%", "pct"))


def unit_of(header: str) -> float | None:
    """What a header's own unit says to multiply by, to get shares or a fraction."""
    return _UNITS.get(unit[1]) if (unit := _UNIT.search(_folded(header))) else None


def _folded(header: str) -> str:
    return unicodedata.normalize("NFKC", header).strip().casefold()
