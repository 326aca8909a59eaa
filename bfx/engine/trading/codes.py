"""The columns of a ledger's daily totals, and the reasons for which an order may go unfilled."""

COSTS = ("commission", "stamp_duty", "spread", "impact", "borrow")
FLOWS = ("equity", "turnover", "long_exposure", "short_exposure", "long_pnl", "short_pnl", *COSTS)
EQUITY, TURNOVER, LONG, SHORT, LONG_PNL, SHORT_PNL, COMMISSION, DUTY, SPREAD, IMPACT, BORROW = range(
    len(FLOWS)
)

REASONS = (
    *("filled", "no price", "no volume", "limit up", "limit down", "volume cap", "no cash", "delisted"),
    *("no quote", "not shortable", "bought today"),
)
FILLED, UNPRICED, UNTRADED, LIMIT_UP, LIMIT_DOWN, VOLUME_CAP, NO_CASH, DELISTED = range(8)
UNQUOTED, NOT_SHORTABLE, BOUGHT_TODAY = range(8, len(REASONS))
