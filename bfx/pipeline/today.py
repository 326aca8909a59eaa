"""Whether the newest data is fit to trade on. What it finds comes first in a prediction's notes."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from bfx.data.calendar import weekdays_between
from bfx.data.checks.dates import PARTIAL_BAR
from bfx.data.panel import CANONICAL_DTYPES, Panel
from bfx.errors import BfxError
from bfx.pipeline.defaults import requested_end
from bfx.pipeline.findings import Findings
from bfx.pipeline.load import Market
from bfx.settings import PredictSettings

# Weekdays after a bar by which there should be another, with room for a holiday.
_FRESH_FOR = {"intraday": 1, "daily": 2, "weekly": 6, "monthly": 24}
_RECENT_BARS = 21
_THIN_VOLUME = 0.4  # Of the usual, for the median name


def check_today(settings: PredictSettings, market: Market, row: int) -> Findings:
    """`row` is the bar that decides. A download that is plainly incomplete is refused."""
    panel = market.panel
    return Findings(
        (
            *_staleness(settings, panel, row),
            *_dates_left_out(settings, market, row),
            *_second_quotes(panel, row),
            *_thin_volume(panel, row),
            *_expired_columns(panel, row),
            *_jumps(panel, row),
        )
    )


def jump_warnings(panel: Panel, row: int) -> dict[int, str]:
    """By asset position, a jump in the last few bars that the forecasts took for a split."""
    since = panel.dates[max(row - _RECENT_BARS, 0)]
    return {
        asset: f"looks like a split or a change of unit on {date:%Y-%m-%d} (price x {1 / shares:.3g}): "
        "check the price and the shares held"
        for date, asset, shares in panel.rescalings
        if since <= date <= panel.dates[row]
    }


def _staleness(settings: PredictSettings, panel: Panel, row: int) -> Iterator[str]:
    end, date = requested_end(settings), panel.dates[row]
    now = pd.Timestamp.now() if end is None else end
    late = weekdays_between(panel.dates[[row]], pd.DatetimeIndex([now]))[0] > _FRESH_FOR[panel.bar]
    if late and not (panel.synthetic and end is None):
        yield (
            f"The data is stale: this book is for {date:%Y-%m-%d}, its last bar, which is "
            f"{(now - date).days:,} days before {'today' if end is None else '--end'}."
        )


def _dates_left_out(settings: PredictSettings, market: Market, row: int) -> Iterator[str]:
    date, end, found = market.panel.dates[row], requested_end(settings), market.inspection.false_dates
    later = found[found["date"] > date]
    if end is not None:
        later = later[later["date"].dt.normalize() <= end]
    if len(later):
        last = later.iloc[-1]
        if last["problem"] == PARTIAL_BAR and end is None:
            raise BfxError(
                f"The last date, {last['date']:%Y-%m-%d}, looks incomplete: {last['detail']}. "
                "Complete the download, or choose the date with --end."
            )
        yield (
            f"{last['date']:%Y-%m-%d} is not a new bar ({last['problem']}: {last['detail']}), "
            f"so this book is for {date:%Y-%m-%d}."
        )


def _second_quotes(panel: Panel, row: int) -> Iterator[str]:
    rows, date = panel.set_aside, panel.dates[row]
    if rows is not None and (rows["date"][rows["problem"] == "second quote"].dt.normalize() == date).any():
        yield f"A second quote on {date:%Y-%m-%d} is not a new bar, so this book uses the day's usual row."


def _thin_volume(panel: Panel, row: int) -> Iterator[str]:
    if "volume" not in panel or panel.bar == "intraday" or row < 5:
        return
    volume = pd.DataFrame(panel["volume"][max(row - _RECENT_BARS, 0) : row + 1, panel.traded[row]])
    share = (volume.iloc[-1] / volume.iloc[:-1].median()).median()
    if share < _THIN_VOLUME:
        yield (
            f"The bar of {panel.dates[row]:%Y-%m-%d} may be unfinished: the median name has {share:.0%} of "
            "its usual volume. Download it again after the close, or choose the date with --end."
        )


def _expired_columns(panel: Panel, row: int) -> Iterator[str]:
    own = (name for name in panel.columns if name not in CANONICAL_DTYPES)
    if empty := [name for name in own if np.isnan(panel[name][row]).all()]:
        yield f"These columns have no current value on {panel.dates[row]:%Y-%m-%d}: {', '.join(empty[:10])}."


def _jumps(panel: Panel, row: int) -> Iterator[str]:
    if names := [str(panel.assets[asset]) for asset in jump_warnings(panel, row)]:
        yield (
            f"A recent jump in {', '.join(names[:10])}{' and more' * (len(names) > 10)} looks like a split "
            "or a change of unit, so the forecasts ignore it. Check those prices and holdings before trading."
        )
