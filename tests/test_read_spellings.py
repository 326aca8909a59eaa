"""The same prices, saved in other ways, give the same Panel or a message that names the cause."""

import bz2
import gzip
import lzma
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from bfx.data.panel import Panel
from bfx.data.readers import ReadOptions, read_panel
from bfx.data.readers.dates import parse_dates
from bfx.data.readers.numbers import parse_numbers
from bfx.errors import BfxError

CLEAN = """date,asset,close,volume
2024-01-12,000001,9.25,1200
2024-01-12,NA,1500.5,300
2024-01-15,000001,9.5,1100
2024-01-15,NA,1510.25,350
"""
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def read(folder: Path, text: str | bytes, options: ReadOptions = ReadOptions()) -> Panel:  # noqa: B008
    path = folder / "prices.csv"
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    return read_panel(path, options)


def assert_clean(panel: Panel) -> None:
    assert list(panel.assets) == ["000001", "NA"]
    assert list(panel.dates) == [pd.Timestamp("2024-01-12"), pd.Timestamp("2024-01-15")]
    assert panel.close.tolist() == [[9.25, 1500.5], [9.5, 1510.25]]
    assert panel["volume"].tolist() == [[1200, 300], [1100, 350]]


def each_line(change: Callable[[str], str]) -> str:
    return "\n".join(map(change, CLEAN.splitlines()))


SAVED_AS: dict[str, str | bytes] = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "decimal comma": EUROPEAN,
    "thousands points": EUROPEAN.replace(";15", ";1.5").replace(";1200", ";1.200"),
    "thousands commas": CLEAN.replace("1500.5", '"$1,500.50"'),
    "windows": ("\ufeff" + CLEAN.replace("\n", "\r\n")).encode(),
    "old mac": CLEAN.replace("\n", "\r"),
    "utf-16": CLEAN.encode("utf-16"),
    "gbk": CLEAN.replace("date,asset,close,volume", "日期,代码,收盘价(元),成交量(股)").encode("gbk"),
    "letter case": CLEAN.replace("date,asset,close", " DATE , Ticker,Close "),
    "title": "Prices, daily\nExported,2024-02-01\n\n" + CLEAN,
    "separator hint": "sep=;\n" + EUROPEAN,
    "empty rows": CLEAN.replace("300\n", "300\n\n,,,\n   \n"),
    "units row": CLEAN.replace("volume\n", "volume\n,,USD,shares\n"),
    "repeated header": CLEAN.replace("300\n", "300\ndate,asset,close,volume\n"),
    "footers": CLEAN + "Total,,3029.5,2950\nSource: made up\n",
    "all quoted": each_line(lambda line: '"' + line.replace(",", '", "') + '"'),
    "separator ends rows": each_line(lambda line: line + "," * line[0].isdigit()),
    "columns reversed": each_line(lambda line: ",".join(reversed(line.split(",")))),
    "formula tickers": CLEAN.replace("000001", '="000001"'),
    "day first": CLEAN.replace("2024-01-12", "12/01/2024").replace("2024-01-15", "15/01/2024"),
    "closing time": CLEAN.replace("-12,", "-12 16:00:00,").replace("-15,", "-15 16:00:00,"),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_saved_another_way(tmp_path: Path, way: str) -> None:
    assert_clean(read(tmp_path, SAVED_AS[way]))


def test_footers_are_listed_and_empty_rows_are_not(tmp_path: Path) -> None:
    assert read(tmp_path, SAVED_AS["empty rows"]).set_aside is None
    set_aside = read(tmp_path, SAVED_AS["footers"]).set_aside
    assert set_aside is not None
    assert set_aside["problem"].tolist() == ["not a data row"] * 2


def test_compressed_and_typed_files(tmp_path: Path) -> None:
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    (tmp_path / "a.csv.bz2").write_bytes(bz2.compress(CLEAN.encode()))
    (tmp_path / "a.csv.xz").write_bytes(lzma.compress(CLEAN.encode()))
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", CLEAN)
    frame = read(tmp_path, CLEAN).to_frame()
    frame.to_feather(tmp_path / "a.feather")
    frame.set_index(["date", "asset"]).to_parquet(tmp_path / "a.parquet")
    frame.to_excel(tmp_path / "a.xlsx", index=False, startrow=2, startcol=1)
    for path in tmp_path.iterdir():
        assert_clean(read_panel(path))


def test_the_sheet_with_data_is_found_or_asked_for(tmp_path: Path) -> None:
    frame, path = read(tmp_path, CLEAN).to_frame(), tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["Made up"]}).to_excel(book, sheet_name="Notes", index=False)
        frame.to_excel(book, sheet_name="Prices", index=False)
    assert_clean(read_panel(path))
    with pd.ExcelWriter(path, mode="a") as book:
        frame.to_excel(book, sheet_name="More", index=False)
    with pytest.raises(BfxError, match=r"Prices, More.*--sheet"):
        read_panel(path)
    assert_clean(read_panel(path, ReadOptions(sheet="more")))


def test_a_stored_number_ignores_the_decimal_mark_of_text_cells() -> None:
    cells = pd.Series([1.234, "2,5", "1.000,5"], pd.bdate_range("2024-01-01", periods=3))
    assert read_panel(cells.to_frame("close")).close.ravel().tolist() == [1.234, 2.5, 1000.5]


@pytest.mark.parametrize(
    "spelling",
    [
        *("2024-01-31", "2024/1/31", "20240131", "20240131.0", "2024年1月31日", "45322", "1706659200"),
        *("31/01/2024", "1/31/2024", "1/31/24", "31.01.2024", "31-JAN-2024", "31JAN2024", "31-Jan-24"),
        *("January 31st, 2024", "Wed, 31 Jan 2024", "2024-01", "202401", "Jan 2024", "1706659200000"),
        *("2024-01-31T00:00:00+08:00", "2024-01-31 00:00:00-0500", "2024-01-31T00:00:00.000Z"),
        "1/31/2024 12:00:00 AM",
    ],
)
def test_date_spellings(spelling: str) -> None:
    assert parse_dates(pa.array([spelling]), None)[0] == np.datetime64("2024-01-31")


def test_offsets_keep_the_local_clock_unless_they_differ_within_a_day() -> None:
    seasons = parse_dates(pa.array(["2024-03-08 09:30-05:00", "2024-03-11 09:30-04:00"]), None)[0]
    assert pd.DatetimeIndex(seasons).hour.tolist() == [9, 9]
    exchanges = parse_dates(pa.array(["2024-03-08 09:30-05:00", "2024-03-08 10:30+01:00"]), None)[0]
    assert pd.DatetimeIndex(exchanges).hour.tolist() == [14, 9]


def test_ambiguous_order_needs_a_format(tmp_path: Path) -> None:
    text = "date,close\n01/02/2024,1.5\n02/02/2024,1.6\n"
    with pytest.raises(BfxError, match=r"01/02/2024 is ambiguous.*--date-format '%d/%m/%Y'"):
        read(tmp_path, text)
    assert read(tmp_path, text, ReadOptions(date_format="%d/%m/%Y")).dates[0] == pd.Timestamp("2024-02-01")
    assert read(tmp_path, text, ReadOptions(date_format="%m/%d/%Y")).dates[0] == pd.Timestamp("2024-01-02")


def test_ambiguous_decimal_mark_needs_a_flag(tmp_path: Path) -> None:
    text = "date;close\n2024-01-02;1,234\n2024-01-03;1,250\n"
    with pytest.raises(BfxError, match=r"1,234.*--decimal"):
        read(tmp_path, text)
    assert read(tmp_path, text, ReadOptions(decimal=",")).close[0, 0] == 1.234
    assert read(tmp_path, text, ReadOptions(decimal=".")).close[0, 0] == 1234


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *[("-$3.5", -3.5), ("(3.5)", -3.5), ("3.5-", -3.5), ("\u22123.5", -3.5), ("1.2万", 12000)],
        *[("12,34,567", 1234567), ("1 234.5", 1234.5), ("50%", 0.5), ("2.5K", 2500), ("1e3", 1000)],
    ],
)
def test_number_spellings(text: str, value: float) -> None:
    assert parse_numbers(pa.array([text, "junk"]), ".").values[0] == value


def test_a_misplaced_mark_is_unreadable() -> None:
    cells = pa.array(["1,5", "0,123", "1.2.3", "(4", "about 5", "N/A", "#N/A N/A", None])
    assert parse_numbers(cells, ".").unreadable.tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "empty"),
        ("date,asset,close\n", {}, "no rows"),
        (CLEAN.partition("\n")[2], {}, "not a header"),
        (CLEAN.replace("close", "px"), {}, "--column close="),
        (CLEAN.replace("asset,close", "who,px"), {}, "--column asset="),
        (CLEAN.replace("asset", "who"), {}, "--column asset="),
        (CLEAN.replace("volume", "close"), {}, "Several columns"),
        (CLEAN.replace(".", ","), {}, "header has 4 fields"),
        ("asset,close\nA,1\nB,2\n", {}, "--column date="),
        ("asset,2024-01-02,2024-01-03\nA,1,2\n", {}, "down the rows"),
        ("date,close\n13/01/2024,1\n01/14/2024,2\n", {}, "mix day and month"),
        ("date,close\nQ1,1\nQ2,2\n", {}, "--date-format"),
        (CLEAN, {"columns": {"close": "clse"}}, "Did you mean 'close'"),
        (CLEAN, {"columns": {"clsoe": "close"}}, "Did you mean 'close'"),
        (CLEAN, {"encoding": "nonsense"}, "--encoding"),
        (CLEAN, {"separator": "ab"}, "--separator"),
        (CLEAN, {"decimal": ";"}, "--decimal"),
        (CLEAN, {"date_format": "%Q"}, "--date-format"),
        (CLEAN, {"universe": "csi300"}, "Qlib"),
        (CLEAN.replace("NA", "平安").encode("gbk"), {"encoding": "utf-8"}, "--encoding"),
    ],
)
def test_refusals_name_the_cause(tmp_path: Path, text: str, options: dict[str, str], message: str) -> None:
    with pytest.raises(BfxError, match=f"^prices.csv: .*{message}"):
        read(tmp_path, text, ReadOptions(**options))  # type: ignore[arg-type]


@pytest.mark.parametrize("name", ["a.csv", "a.parquet", "a.feather", "a.xlsx", "a.csv.gz", "a.zip", "a.pkl"])
def test_missing_and_damaged_files(tmp_path: Path, name: str) -> None:
    with pytest.raises(BfxError, match="no file"):
        read_panel(tmp_path / name)
    (tmp_path / name).write_bytes(np.random.default_rng(0).bytes(3000))
    with pytest.raises(BfxError, match=name):
        read_panel(tmp_path / name)


@pytest.mark.parametrize("name", ["Veë Föfé-Buçdâmö", "Nestlé", "平安银行"])
def test_utf8_is_never_taken_for_another_encoding(tmp_path, name):
    rows = [f"2024-01-{day},{asset},1.5" for day in (15, 22) for asset in (name, "MSFT")]
    (tmp_path / "a.csv").write_text("\n".join(["date,asset,close", *rows]), encoding="utf-8")
    assert name in read_panel(tmp_path / "a.csv").assets


@pytest.mark.parametrize(
    ("spellings", "date_format"),
    [
        (["31-Jan-62", "29-Feb-68", "31-Jan-69", "31-Jan-24"], None),
        (["1/31/62", "2/29/68", "1/31/69", "1/31/24"], None),
        (["620131", "680229", "690131", "240131"], "%y%m%d"),
    ],
)
def test_two_digit_years_are_in_the_past(spellings, date_format):
    days = pd.DatetimeIndex(parse_dates(pa.array(spellings), date_format)[0])
    assert days.year.tolist() == [1962, 1968, 1969, 2024]


def test_what_is_not_a_day_is_not_taken_for_one():
    spellings = ["2024Q1", "2024", "today", "now", "2024-W05", "Jan-24", "2024-13-01", "2024-01-31 25:61", ""]
    assert np.isnat(parse_dates(pa.array(spellings), None)[0]).all()


def test_a_wildcard_reads_the_files_that_match(tmp_path):
    header, *lines = CLEAN.splitlines()
    (folder := tmp_path / "prices [old]").mkdir()
    for at, line in enumerate([*lines, "2024-01-16,X,1,1"]):
        (folder / f"{'part' if at < 4 else 'other'}{at}.csv").write_text(f"{header}\n{line}\n")
    assert_clean(read_panel(folder / "part*.csv"))
    with pytest.raises(BfxError, match="no file"):
        read_panel(folder / "*.parquet")
