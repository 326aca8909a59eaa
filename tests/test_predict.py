import numpy as np
import pandas as pd
import pytest
from markets import QUICK, random_walks, small_market

import bfx


@pytest.mark.parametrize(
    "settings",
    [
        {"model": "mc-dropout", "strategy": "gate-delever+stop-loss"},
        {"strategy": "top-k", "set": {"strategy.top": 5}},
        {"capital": 1e8, "set": {"strategy.target_volatility": 0.05, "strategy.neutral": "sector"}},
    ],
)
@pytest.mark.parametrize("row", [235, 333])
def test_a_prediction_equals_that_date_in_a_later_backtest(settings, row):
    panel = small_market()
    outlook = bfx.predict(panel.between(0, row + 1), **QUICK | settings)
    later, date = bfx.backtest(panel, **QUICK | settings), panel.dates[row]
    expected = later.positions.query("date == @date and target != 0").set_index("asset")["target"]
    assert outlook.positions.query("target != 0").set_index("asset")["target"].equals(expected)
    forecasts = (
        later.forecasts.query("date == @date").drop(columns=["realized", "fillable"]).reset_index(drop=True)
    )
    pd.testing.assert_frame_equal(outlook.forecasts, forecasts, check_exact=True)
    assert outlook.manifest["leverage"] == later.returns.set_index("date").loc[date, "leverage"]


def test_each_abstention_has_its_reason():
    book = bfx.predict(
        small_market(),
        strategy="mu+gate",
        set={"strategy.keep": 0.6, "strategy.hold": 1, "strategy.buffer": 0},
        **QUICK,
    ).book
    gated = book["reason"] == "gate: high novelty"
    assert gated.equals(book["target"] == 0)
    assert book["novelty"][gated].min() > book["novelty"][~gated].max()


def test_a_share_orders_come_in_board_lots(tmp_path):
    prices = random_walks(3, 5, 0).set_axis(["000001", "600000", "600001"], axis=1)
    prices.iloc[-1] = [10.0, 30.0, 50.0]
    forecasts = pd.DataFrame(
        {"date": prices.index[-1], "asset": prices.columns, "mu": [3, 2, 1], "sigma": 1.0}
    )
    (tmp_path / "held.csv").write_text("Ticker;Shares\n000001;1250\n600001;130\n")
    settings = {"forecasts": forecasts, "strategy": "top-k", "set": {"strategy.top": 2}, "capital": 100_000}
    kept = bfx.predict(prices, holdings=tmp_path / "held.csv", **settings).orders
    assert list(kept["asset"]) == ["000001", "600001"]  # A real holding stays while inside the buffer.
    settings["set"]["strategy.drop_buffer"] = 0
    orders = bfx.predict(prices, holdings=tmp_path / "held.csv", **settings).orders
    np.testing.assert_array_equal(orders["shares"], [3700, 1600, -130])
    with pytest.raises(bfx.BfxError, match="GHOST"):
        bfx.predict(
            prices, holdings=pd.DataFrame({"asset": ["000001", "GHOST"], "shares": [1, 1]}), **settings
        )


def test_a_half_downloaded_last_date_is_refused():
    prices = small_market().frame().copy()
    prices.iloc[-1, 3:] = np.nan
    with pytest.raises(bfx.BfxError, match="Complete the download"):
        bfx.predict(prices, **QUICK)
