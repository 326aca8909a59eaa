"""Which returns could have been had. Models may not see the market's rules, so they are handed this."""

from bfx.data.panel import Panel
from bfx.engine.trading.venue import limit_blocks
from bfx.kernels import Array
from bfx.pipeline.defaults import timing_of
from bfx.settings import ForecastSettings


def fillable_of(settings: ForecastSettings, panel: Panel) -> Array:
    """(date, asset): whether the name traded on that date's fill bar, and was at neither price limit."""
    timing = timing_of(settings)
    cannot_buy, cannot_sell = limit_blocks(panel, settings.market, timing.at_open)
    return timing.at_fill(panel.traded & ~cannot_buy & ~cannot_sell)
