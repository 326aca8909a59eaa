"""Tables of forecasts and weights."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from bfx.data.forecast_file import read_forecasts
from bfx.data.readers import ReadOptions, read_weights
from bfx.errors import BfxError

NAN = np.nan
FORECASTS = pd.DataFrame({"Date": "2024-01-04", "Ticker": ["B", "A"], "MU": [0.1, -0.2], "sigma": 0.3})


def test_required_and_optional_columns() -> None:
    frame = FORECASTS.assign(**{"Sigma Epistemic": 0.05, "other": 1})
    table = read_forecasts(frame, ReadOptions({"close": "PX"}))
    assert list(table.assets) == ["A", "B"]
    assert list(table.columns) == ["mu", "sigma", "sigma_epistemic"]
    assert table.columns["mu"].tolist() == [[-0.2, 0.1]]


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (FORECASTS.drop(columns="sigma"), "--column sigma="),
        (FORECASTS.drop(columns=["MU", "sigma"]), "--column score="),
        (pd.concat([FORECASTS, FORECASTS[:1]]), "duplicates"),
        (FORECASTS.assign(Ticker="A"), "differ"),
        (FORECASTS.assign(MU=["0.1", "high"]), "not numbers"),
        (FORECASTS.assign(MU=[0.1, np.inf]), "infinite"),
        (FORECASTS.assign(Date=["2024-01-04", ""]), "unreadable date"),
    ],
)
def test_one_bad_row_is_an_error(frame: pd.DataFrame, message: str) -> None:
    with pytest.raises(BfxError, match=message):
        read_forecasts(frame)


def test_weights_may_be_wide_and_in_percent(tmp_path: Path) -> None:
    (tmp_path / "book.csv").write_text("date;NA;000001\n2024-01-04;50%;-0,25\n2024-01-05;;1\n")
    table = read_weights(tmp_path / "book.csv")
    assert_array_equal(table.columns["weight"], [[-0.25, 0.5], [1, NAN]])


def test_times_are_kept() -> None:
    assert read_forecasts(FORECASTS.assign(Date="2024-01-04 15:30")).dates[0].hour == 15
