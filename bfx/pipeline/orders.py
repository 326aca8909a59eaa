"""From today's holdings to the target book, in shares that can be ordered."""

import numpy as np
import pandas as pd

from bfx.data.as_of import place
from bfx.data.calendar import LONGEST_BREAK
from bfx.data.factors.operators import fill_forward
from bfx.data.panel import Panel
from bfx.data.readers import Keyed, read_holdings
from bfx.data.readers.keyed import UNDATED
from bfx.engine.trading.china import board_lot
from bfx.errors import BfxError
from bfx.kernels import Array
from bfx.pipeline.findings import Findings
from bfx.pipeline.load import read_beside
from bfx.pipeline.supplied import require_fractions
from bfx.pipeline.today import jump_warnings
from bfx.settings import PredictSettings

_TOTAL = r"(?i)(?:grand )?totals?:?|合计|总计"  # A statement's last row
_MOST_LEVERAGE = 10


def list_orders(
    settings: PredictSettings, panel: Panel, row: int, target: Array, band: float
) -> tuple[pd.DataFrame, Findings]:
    """Priced at the last close. Sales are negative. No rows without `capital`."""
    price = last_prices(panel, row)
    held, shares, findings = np.zeros(len(price)), np.zeros(len(price)), Findings()
    if settings.capital is not None:
        if settings.holdings is not None:
            held, findings = _holdings(settings, panel, row)
        shares = np.nan_to_num(target * settings.capital / price - held)
        shares[(np.abs(shares * price) <= band * settings.capital) & (target != 0)] = 0
        lots = np.array([board_lot(asset) if settings.market == "cn" else (1, 1) for asset in panel.assets])
        shares = in_lots(shares, held, *lots.T)
        if "raw_close" not in panel and not panel.synthetic:
            findings = findings.noting(
                "Orders use the data's close. If that is adjusted, add --column raw_close=HEADER."
            )
    warnings = jump_warnings(panel, row)
    notes = [
        "; ".join(filter(None, ("" if traded else "not traded on this date", warnings.get(asset))))
        for asset, traded in enumerate(panel.traded[row])
    ]
    columns = {
        "date": panel.dates[row].as_unit("ns"),
        "asset": panel.assets,
        "side": np.where(shares > 0, "buy", "sell"),
        "shares": shares,
        "price": price,
        "value": shares * price,
        "held": held,
        "target": target,
        "note": notes,
    }
    orders: pd.DataFrame = pd.DataFrame(columns)[shares != 0]
    return orders.reset_index(drop=True), findings


def held_weights(settings: PredictSettings, panel: Panel, row: int) -> Array | None:
    """(asset,) --holdings as fractions of --capital."""
    if settings.holdings is None or settings.capital is None:
        return None
    values = _holdings(settings, panel, row)[0] * last_prices(panel, row)
    return np.asarray(np.nan_to_num(values / settings.capital))


def in_lots(wanted: Array, held: Array, least: Array, step: Array) -> Array:
    """Orders rounded towards zero to whole lots. One that closes a holding goes through whole.

    >>> lot = np.full(3, 100)
    >>> in_lots(np.array([250.0, -99.0, -130.0]), np.array([0.0, 500.0, 130.0]), lot, lot)
    array([ 200.,   -0., -130.])
    """
    size = np.floor(np.abs(wanted) / step + 1e-9) * step
    return np.where(wanted == -held, wanted, np.sign(wanted) * np.where(size >= least, size, 0))


def last_prices(panel: Panel, row: int) -> Array:
    """(asset,) the latest quoted close up to `row`."""
    prices = np.array(fill_forward(panel.quoted_close[: row + 1].astype(np.float64))[-1])
    for date, asset, shares in panel.rescalings:
        prices[asset] /= shares if date <= panel.dates[row] else 1.0
    return prices


def _holdings(settings: PredictSettings, panel: Panel, row: int) -> tuple[Array, Findings]:
    source = settings.holdings
    assert source is not None and settings.capital is not None
    price = last_prices(panel, row)
    table = read_beside(settings, lambda how: read_holdings(source, how))
    if len(table.dates) > 1:
        raise BfxError(f"--holdings lists {len(table.dates):,} dates. Give the current holdings alone.")
    placed = place(table, panel)
    positions, findings = placed.assets, _on_their_date(table, int(placed.bars[0]), panel, row)
    amounts = table.columns["shares" if "shares" in table.columns else "weight"][0]
    amounts = np.where(table.assets.str.fullmatch(_TOTAL) & (positions < 0), 0.0, amounts)
    if (blank := np.isnan(amounts)).any():
        raise BfxError(f"--holdings gives no amount for {table.assets[blank][0]}.")
    if (unpriced := (amounts != 0) & ((positions < 0) | np.isnan(price[positions]))).any():
        raise BfxError(
            f"--holdings lists {', '.join(table.assets[unpriced][:5])}, which the data does not price."
        )
    held, listed = np.zeros(len(price)), amounts != 0
    held[positions[listed]] = amounts[listed]
    if "shares" in table.columns:
        if (worth := np.nansum(np.abs(held) * price)) > _MOST_LEVERAGE * settings.capital:
            raise BfxError(
                f"--holdings is worth {worth:,.0f}, over {_MOST_LEVERAGE} times --capital. Check the "
                "currency and the unit of the shares."
            )
        return held, findings
    require_fractions(held[None], "--holdings")
    return np.nan_to_num(held * settings.capital / price), findings


def _on_their_date(table: Keyed, bar: int, panel: Panel, row: int) -> Findings:
    """Holdings may be newer than the newest bar, as on the morning after it, but not than an earlier one."""
    date, today = table.dates[0], panel.dates[row]
    if date == pd.Timestamp(UNDATED):
        return Findings()
    if row + 1 < len(panel.dates) and bar > row + 1:
        raise BfxError(
            f"--holdings is dated {date:%Y-%m-%d}, after the book's date, {today:%Y-%m-%d}. "
            "Give the holdings of that date, or another --end."
        )
    if (age := (today - date).days) > LONGEST_BREAK[panel.bar]:
        return Findings(
            (f"--holdings is stale: it is dated {date:%Y-%m-%d}, {age:,} days before this book.",)
        )
    return Findings()
