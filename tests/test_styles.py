import numpy as np
import pytest
from markets import random_walks, small_market

import bfx
from bfx.data.factors.styles import style_exposures


def with_caps():
    panel = small_market()
    return panel.with_columns(market_cap=(panel.close * np.arange(1, 31)).astype("f4"))


def test_styles_are_standardised_among_members_and_use_no_later_row():
    panel = with_caps()
    whole, cut = (style_exposures(bfx.Bars(part)) for part in (panel, panel.between(0, 300)))
    assert tuple(whole) == ("size", "beta", "volatility", "momentum", "reversal", "liquidity")
    for name, values in whole.items():
        np.testing.assert_array_equal(np.isfinite(values), panel.members)
        np.testing.assert_allclose(np.nanmean(values, axis=1), 0, atol=1e-4)
        np.testing.assert_array_equal(cut[name], values[:300])


@pytest.mark.parametrize(("every", "recent", "year"), [(1, 21, 252), (21, 1, 12)])
def test_momentum_and_reversal_follow_their_definitions_on_any_bar(every, recent, year):
    close = random_walks(8, 600, 0)[::every]
    styles = style_exposures(bfx.Bars(bfx.read_panel(close)))
    assert set(styles) == {"beta", "volatility", "momentum", "reversal"}
    price = np.log(close.to_numpy())
    for name, raw in (
        ("momentum", price[-1 - recent] - price[-1 - year]),
        ("reversal", price[-1 - recent] - price[-1]),
    ):
        np.testing.assert_allclose(styles[name][-1], (raw - raw.mean()) / raw.std(), atol=1e-4)
