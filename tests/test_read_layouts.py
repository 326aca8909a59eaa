"""Long, wide and layered tables, DataFrames, folders and Qlib's binary folder."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bfx.data.panel import CANONICAL_DTYPES, MARKET_COLUMNS, Panel
from bfx.data.readers import ReadOptions, read_panel
from bfx.errors import BfxError

DATES = pd.bdate_range("2024-01-10", periods=4, name="Date")
CLOSE = pd.DataFrame(np.arange(12).reshape(4, 3) + 10.5, DATES, ["AAA", "LOW", "ZZZ"])
LAYERED = pd.concat({"Close": CLOSE, "Volume": CLOSE * 100}, axis=1, names=["Price", "Ticker"])
LONG = CLOSE.stack().rename_axis(["date", "asset"]).rename("close").reset_index()


def assert_closes(panel: Panel) -> None:
    assert list(panel.assets) == list(CLOSE.columns)
    assert list(panel.dates) == list(DATES)
    np.testing.assert_array_equal(panel.close, CLOSE)


FRAMES = {
    "long": LONG,
    "shuffled": LONG.sample(frac=1, random_state=0),
    "indexed": LONG.set_index(["asset", "date"]),
    "unnamed index": LONG.set_index(["date", "asset"]).rename_axis([None, None]),
    "categories": LONG.astype({"asset": "category", "close": "Float64"}),
    "zoned": LONG.assign(date=LONG["date"].dt.tz_localize("Asia/Shanghai")),
    "date objects": LONG.assign(date=LONG["date"].dt.date),
    "whole-number dates": LONG.assign(date=LONG["date"].dt.strftime("%Y%m%d").astype(int)),
    "wide": CLOSE,
    "wide, unnamed": CLOSE.rename_axis(None),
    "wide with remarks": CLOSE.assign(Remarks="checked"),
    "layered": LAYERED,
    "layered, unnamed": LAYERED.rename_axis([None, None], axis=1),
    "grouped by ticker": LAYERED.swaplevel(axis=1).sort_index(axis=1),
    "flattened": LAYERED.set_axis([f"{ticker}.{field}" for field, ticker in LAYERED.columns], axis=1),
    "flattened, field first": LAYERED.set_axis(["_".join(pair) for pair in LAYERED.columns], axis=1),
}


@pytest.mark.parametrize("store", ["frame", "csv", "parquet", "xlsx"])
@pytest.mark.parametrize("layout", FRAMES)
def test_layouts_agree(tmp_path: Path, layout: str, store: str) -> None:
    frame, path = FRAMES[layout], tmp_path / f"prices.{store}"
    if store == "frame" or (store, layout) == ("xlsx", "zoned"):
        assert_closes(read_panel(frame))
        return
    if store == "xlsx":
        frame.to_excel(path, merge_cells=frame.columns.nlevels > 1)
    else:
        getattr(frame, f"to_{store}")(path)
    panel = read_panel(path)
    assert_closes(panel)
    assert panel.name == path.name
    assert panel.set_aside is None
    assert set(panel.columns) == ({"close", "volume"} if frame.shape[1] == 6 else {"close"})


def test_one_ticker_under_a_layered_header(tmp_path: Path) -> None:
    LAYERED.loc[:, (slice(None), ["ZZZ"])].to_csv(tmp_path / "download.csv")
    assert list(read_panel(tmp_path / "download.csv").assets) == ["ZZZ"]


def test_remarks_beside_a_layered_header_are_no_asset() -> None:
    frame = LAYERED.copy()
    frame["checked", "Remarks"] = "yes"
    assert_closes(read_panel(frame))


def test_an_empty_column_of_dates_is_harmless() -> None:
    assert_closes(read_panel(LONG.assign(delisted_on=pd.NaT)))


def test_a_long_parquet_file_is_loaded_a_column_at_a_time(tmp_path: Path, monkeypatch) -> None:
    monkeypatch.setattr("bfx.data.readers.files._LONG_FILE_ROWS", 1)
    for frame in (LONG, CLOSE, LAYERED, FRAMES["whole-number dates"], pd.concat([LONG, LONG])):
        frame.to_parquet(tmp_path / "prices.parquet")
        assert_closes(read_panel(tmp_path / "prices.parquet"))


def test_the_frame_is_neither_shared_nor_frozen() -> None:
    frame = LONG.copy()
    panel = read_panel(frame)
    frame.loc[0, "close"] = 99.0
    assert_closes(panel)
    assert read_panel(panel) is panel


def test_every_canonical_column_survives_a_round_trip(tmp_path: Path) -> None:
    frame = LONG.assign(
        **dict.fromkeys(
            ["open", "high", "low", "volume", "limit_up", "limit_down", "raw_close", "vwap"], 9.5
        ),
        in_universe=LONG["asset"] != "LOW",
        **dict.fromkeys(MARKET_COLUMNS, 1),
        is_st=0,
        sector=LONG["asset"].map({"AAA": "Tech", "LOW": "Retail"}),
        delisting_return=[np.nan] * 11 + [-0.3],
    )
    panel = read_panel(frame)
    assert {name: panel[name].dtype for name in CANONICAL_DTYPES} == CANONICAL_DTYPES
    assert (panel.sectors, panel["sector"][0].tolist()) == (("Retail", "Tech"), [1, 0, -1])
    panel.to_frame().to_parquet(tmp_path / "again.parquet")
    assert read_panel(tmp_path / "again.parquet").digest() == panel.digest()


def test_extra_columns_are_kept_by_name_or_pattern() -> None:
    frame = LONG.rename(columns={"close": "PX_LAST"}).assign(Value_1=1, value_2="2.5", size=3.0, name="Acme")
    assert list(read_panel(frame).columns) == ["close", "Value_1", "value_2", "size"]
    panel = read_panel(frame, extra=["value_*", "px_last", "alpha158"])
    assert list(panel.columns) == ["close", "PX_LAST", "Value_1", "value_2"]
    assert panel["Value_1"].dtype == np.float32
    with pytest.raises(BfxError, match="'name' is not numeric"):
        read_panel(frame, extra=["name"])


def test_columns_can_be_named_and_ignored() -> None:
    frame = LONG.set_axis(["when", "who", "what"], axis=1).assign(volume=-1, close=1.0)
    panel = read_panel(frame, ReadOptions({"date": "when", "asset": "WHO", "close": "what", "volume": ""}))
    assert_closes(panel)
    assert list(panel.columns) == ["close"]


def test_a_time_column_makes_intraday_bars(tmp_path: Path) -> None:
    lines = ["<TICKER>,<DATE>,<TIME>,<CLOSE>", "A.US,20240102,093000,1.5", "A.US,20240102,103000,1.6"]
    (tmp_path / "a.txt").write_text("\n".join(lines))
    panel = read_panel(tmp_path / "a.txt")
    assert (panel.bar, panel.dates[1]) == ("intraday", pd.Timestamp("2024-01-02 10:30"))


def test_a_file_for_each_asset(tmp_path: Path) -> None:
    CLOSE["AAA"].rename("Close").to_csv(tmp_path / "AAA.csv.gz")
    CLOSE["LOW"].rename("close").to_frame().to_parquet(tmp_path / "LOW.parquet")
    (tmp_path / "more").mkdir()
    CLOSE["ZZZ"].rename("Close").to_csv(tmp_path / "more" / "ZZZ.CSV", sep=";", date_format="%d.%m.%Y")
    (tmp_path / "GONE.csv").write_text("Date,Close\n")
    (tmp_path / "README.txt").write_text("Made up.")
    panel = read_panel(tmp_path)
    assert_closes(panel)
    assert panel.set_aside is not None
    assert panel.set_aside["detail"].str.startswith("GONE.csv").tolist() == [True]
    (tmp_path / "list.csv").write_text("ticker,name\nAAA,Acme\n")
    with pytest.raises(BfxError, match=r"list\.csv"):
        read_panel(tmp_path)
    assert_closes(read_panel(tmp_path, strict=False))


def test_a_file_or_a_partition_for_each_day(tmp_path: Path) -> None:
    (tmp_path / "days").mkdir()
    for date, day in LONG.groupby("date"):
        day.drop(columns="date").to_csv(tmp_path / "days" / f"prices_{date:%Y%m%d}.csv", index=False)
    assert_closes(read_panel(tmp_path / "days"))
    for key in ("date", "asset"):
        LONG.astype({key: str}).to_parquet(tmp_path / key, partition_cols=[key])
        assert_closes(read_panel(tmp_path / key))


def test_qlib_folder(tmp_path: Path) -> None:
    for folder in ("calendars", "instruments", "features/sh600000", "features/sz000002"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "calendars/day.txt").write_text("\n".join(DATES.strftime("%Y-%m-%d")))
    (tmp_path / "instruments/all.txt").write_text(
        "SH600000\t2024-01-10\t2024-01-15\nSZ000002\t2024-01-12\t2024-01-15"
    )
    (tmp_path / "instruments/top.txt").write_text(
        "SH600000\t2024-01-10\t2024-01-10\nSH600000\t2024-01-15\t9999-12-31"
    )
    fields = {
        "sh600000/close": [0, 2, 4, 6, 8],
        "sh600000/factor": [0, 2, 2, 2, 4],
        "sz000002/close": [2, 7, 9],
    }
    for name, values in fields.items():
        np.array(values, "<f4").tofile(tmp_path / f"features/{name}.day.bin")
    top = read_panel(tmp_path)
    assert top["in_universe"].ravel().tolist() == [True, False, False, True]
    assert top["raw_close"].ravel().tolist() == [1, 2, 3, 2]
    everything = read_panel(tmp_path, ReadOptions(universe="all"))
    np.testing.assert_array_equal(everything.close.T, [[2, 4, 6, 8], [np.nan, np.nan, 7, 9]])
    with pytest.raises(BfxError, match="Did you mean 'top'"):
        read_panel(tmp_path, ReadOptions(universe="topp"))
