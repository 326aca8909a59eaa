"""Forecasts, weights, and a second table of factors joined as of its dates."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from bfx.data.readers import ReadOptions, read_keyed, read_panel
from bfx.data.second_file import join_as_of
from bfx.errors import BfxError

NAN = np.nan
PANEL = read_panel(pd.DataFrame(1.0, pd.bdate_range("2024-01-04", periods=5), ["000001", "B"]))
FORECASTS = pd.DataFrame({"Date": "2024-01-04", "Ticker": ["B", "A"], "MU": [0.1, -0.2], "sigma": 0.3})


def test_required_and_optional_columns() -> None:
    frame = FORECASTS.assign(**{"Sigma Epistemic": 0.05, "other": 1})
    table = read_keyed(frame, ["mu", "sigma"], ["sigma_epistemic", "absent"], ReadOptions({"close": "PX"}))
    assert list(table.assets) == ["A", "B"]
    assert list(table.columns) == ["mu", "sigma", "sigma_epistemic"]
    assert table.columns["mu"].tolist() == [[-0.2, 0.1]]


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (FORECASTS.drop(columns="sigma"), "--column sigma="),
        (FORECASTS.drop(columns=["MU", "sigma"]), "--column mu="),
        (pd.concat([FORECASTS, FORECASTS[:1]]), "duplicates"),
        (FORECASTS.assign(Ticker="A"), "differ"),
        (FORECASTS.assign(MU=["0.1", "high"]), "not numbers"),
        (FORECASTS.assign(MU=[0.1, np.inf]), "infinite"),
        (FORECASTS.assign(Date=["2024-01-04", ""]), "unreadable date"),
    ],
)
def test_one_bad_row_is_an_error(frame: pd.DataFrame, message: str) -> None:
    with pytest.raises(BfxError, match=message):
        read_keyed(frame, ["mu", "sigma"])


def test_weights_may_be_wide_and_in_percent(tmp_path: Path) -> None:
    (tmp_path / "book.csv").write_text("date;NA;000001\n2024-01-04;50%;-0,25\n2024-01-05;;1\n")
    table = read_keyed(tmp_path / "book.csv", ["weight"])
    assert_array_equal(table.columns["weight"], [[-0.25, 0.5], [1, NAN]])


def test_times_are_kept_on_request() -> None:
    frame = FORECASTS.assign(Date="2024-01-04 15:30")
    assert read_keyed(frame, ["mu"]).dates[0].hour == 0
    assert read_keyed(frame, ["mu"], keep_times=True).dates[0].hour == 15


REPORTS = pd.DataFrame(
    [
        ("2024-01-04", 1, 1.0),
        ("2024-01-06", 1, 2.0),  # A Saturday.
        ("2024-01-07", 1, 3.0),
        ("2024-01-09", 1, NAN),
        ("2024-01-09", 7, 4.0),
        ("2024-02-01", 1, 5.0),
    ],
    columns=["date", "asset", "roe"],
)


@pytest.mark.parametrize(("delay", "expected"), [(0, [1, 1, 3, 3, 3]), (2, [NAN, NAN, 1, 1, 3])])
def test_values_stand_from_their_date_plus_the_delay(delay: int, expected: list[float]) -> None:
    joined = join_as_of(PANEL, REPORTS, ["RO*", "momentum"], delay)
    assert_array_equal(joined["roe"].T, [expected, [NAN] * 5])
    assert joined["roe"].dtype == np.float32
    assert [note.split(": ")[1][0] for note in joined.notes[-3:]] == ["1", "1", "1"]


def test_an_evening_release_waits_for_the_next_bar() -> None:
    joined = join_as_of(PANEL, REPORTS[:1].assign(date="2024-01-04 18:00"), ["roe"], 0)
    assert_array_equal(joined["roe"][:, 0], [NAN, 1, 1, 1, 1])


def test_on_intraday_bars_a_date_is_known_after_its_day() -> None:
    times = pd.to_datetime(["2024-01-04 10:00", "2024-01-04 11:00", "2024-01-04 12:00", "2024-01-05 10:00"])
    panel = read_panel(pd.DataFrame({"000001": 1.0}, times))
    assert_array_equal(join_as_of(panel, REPORTS, ["roe"], 0)["roe"].ravel(), [NAN, NAN, NAN, 1])


def test_a_wide_file_is_a_factor_named_after_it(tmp_path: Path) -> None:
    (tmp_path / "quality.csv").write_text("date,000001,B\n2024-01-05,1,2\n")
    for patterns in (["quality"], ["*"]):
        assert join_as_of(PANEL, tmp_path / "quality.csv", patterns, 0)["quality"][-1].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("frame", "patterns", "delay", "message"),
    [
        (REPORTS.assign(asset=REPORTS["asset"] + 10), ["roe"], 0, "None of its assets"),
        (REPORTS, ["size"], 0, "No column matches size"),
        (REPORTS[-1:], ["roe"], 0, "comes after"),
        (REPORTS, ["roe"], -1, "before they exist"),
        (REPORTS.rename(columns={"roe": "close"}), ["*"], 0, "No new"),
    ],
)
def test_joins_that_cannot_work(frame: pd.DataFrame, patterns: list[str], delay: int, message: str) -> None:
    with pytest.raises(BfxError, match=message):
        join_as_of(PANEL, frame, patterns, delay)
