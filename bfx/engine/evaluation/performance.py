"""Return and risk statistics of one series of simple returns. The risk-free rate is zero."""

import numpy as np
import pandas as pd

from bfx.engine.trading import codes
from bfx.engine.trading.ledger import Ledger
from bfx.kernels import Array

_TAIL = 0.05
_NAN = float("nan")


def sharpe(returns: Array, periods: float) -> float:
    """
    >>> round(sharpe(np.array([0.01, 0.03, 0.02]), 4), 6)
    4.0
    """
    return _over(returns.mean() * periods**0.5, _deviation(returns))


def sharpe_moments(returns: Array) -> tuple[float, float, float, int]:
    """The Sharpe ratio a bar, skew, kurtosis and number of bars. NaN is skipped."""
    known = np.asarray(returns, np.float64)[np.isfinite(returns)]
    if len(known) < 2 or known.min() == known.max():
        return _NAN, _NAN, _NAN, len(known)
    scores = (known - known.mean()) / known.std()
    squares = scores * scores
    ratio = known.mean() / known.std(ddof=1)
    return float(ratio), float(np.mean(squares * scores)), float(np.mean(squares * squares)), len(known)


def sharpe_error(returns: Array, periods: float) -> float:
    """Standard error of the Sharpe ratio for independent returns with skew and fat tails (Mertens)."""
    if not _deviation(returns) > 0:
        return _NAN
    ratio, skew, kurtosis, _ = sharpe_moments(returns)
    variance = 1 - skew * ratio + (kurtosis - 1) / 4 * ratio**2
    return float(np.sqrt(max(variance, 0) / (len(returns) - 1) * periods))


def annual_return(returns: Array, periods: float) -> float:
    """Compound annual growth."""
    with np.errstate(over="ignore"):
        return float(np.prod(1 + returns) ** (periods / len(returns)) - 1)


def drawdown(returns: Array) -> Array:
    """(date,) equity against its running peak, the starting capital included: 0 or negative."""
    equity = np.cumprod(1 + returns)
    return np.asarray(equity / np.maximum(np.maximum.accumulate(equity), 1) - 1)


def excess_returns(returns: Array, benchmark: Array) -> Array:
    """(date,) less the benchmark's. Over bars that it lacks, the span's excess stands on the last."""
    benchmark, excess = benchmark[: len(returns)], np.zeros(len(returns))
    own, theirs, _ = on_shared_spans(returns, benchmark, 1)
    ends = np.flatnonzero(np.isfinite(benchmark))
    excess[ends[len(ends) - len(own) :]] = own - theirs
    return excess


def judged_returns(ledger: Ledger, benchmark: Array) -> Array:
    """What a book answers for: its net return, or for a long-only one the excess over the benchmark."""
    return excess_returns(ledger.net_returns, benchmark) if ledger.long_only else ledger.net_returns


def brief(ledger: Ledger, benchmark: Array, periods: float) -> dict[str, float]:
    """The figures by which two books are compared. Turnover is purchases plus sales a year, over equity."""
    returns = ledger.net_returns
    own, theirs, spans = on_shared_spans(returns, benchmark[: len(returns)], periods)
    excess = own - theirs if len(own) else np.array([_NAN])
    return {
        "sharpe": sharpe(returns, periods),
        "annual_return": annual_return(returns, periods),
        "annual_volatility": _deviation(returns) * periods**0.5,
        "max_drawdown": float(drawdown(returns).min()),
        "turnover": float(ledger.flows[:, codes.TURNOVER].mean() * periods),
        "gross_exposure": float(ledger.gross_exposure.mean()),
        "excess_return": float(excess.mean() * spans),
        "tracking_error": _deviation(excess) * spans**0.5,
        "information_ratio": sharpe(excess, spans),
        "information_ratio_error": sharpe_error(excess, spans),
    }


def performance(ledger: Ledger, benchmark: Array, periods: float) -> dict[str, float]:
    """Every figure of the summary that comes from the ledger. Legs and costs are yearly means."""
    returns, figures = ledger.net_returns, brief(ledger, benchmark, periods)
    gross = returns + ledger.cost_returns
    yearly = {
        name: float(ledger.share_of_equity(ledger.flows[:, column]).mean() * periods)
        for column, name in enumerate(codes.FLOWS)
        if column >= codes.LONG_PNL
    }
    tail = np.sort(returns)[: int((len(returns) - 1) * _TAIL) + 1]
    before_commission = judged_returns(ledger, benchmark).mean() * periods + yearly["commission"]
    return figures | {
        "sharpe_error": sharpe_error(returns, periods),
        "gross_sharpe": sharpe(gross, periods),
        "total_return": float(ledger.equity[-1] - 1),
        "sortino": _over(returns.mean() * periods**0.5, np.sqrt(np.mean(np.minimum(returns, 0) ** 2))),
        "calmar": _over(figures["annual_return"], -figures["max_drawdown"]),
        "value_at_risk_95": float(np.quantile(returns, _TAIL)),
        "expected_shortfall_95": float(tail.mean()),
        **_against(returns, benchmark[: len(returns)], periods),
        "net_exposure": float((ledger.flows[:, codes.LONG] - ledger.flows[:, codes.SHORT]).mean()),
        "long_return": yearly["long_pnl"],
        "short_return": yearly["short_pnl"],
        **{f"{name}_cost": yearly[name] for name in codes.COSTS},
        "break_even_bps": _over(1e4 * before_commission, figures["turnover"]),
    }


def by_year(dates: pd.DatetimeIndex, returns: Array, benchmark: Array, periods: float) -> pd.DataFrame:
    rows = []
    for year in dates.year.unique():
        own, market = returns[dates.year == year], benchmark[dates.year == year]
        growth = [np.nanprod(1 + series) - 1 for series in (own, market)]
        rows.append(
            (
                year,
                *growth,
                sharpe(own, periods),
                _deviation(own) * periods**0.5,
                drawdown(own).min(),
                len(own),
            )
        )
    names = ["year", "net_return", "benchmark_return", "sharpe", "annual_volatility", "max_drawdown", "bars"]
    return pd.DataFrame(rows, columns=names)


def worst_drawdowns(dates: pd.DatetimeIndex, returns: Array, count: int = 10) -> pd.DataFrame:
    """The deepest spells under water. `recovered` is missing for one that lasts to the end."""
    depth = drawdown(returns)
    starts, stops = np.flatnonzero(np.diff(depth < 0, prepend=False, append=False)).reshape(-1, 2).T
    troughs = np.array(
        [start + depth[start:stop].argmin() for start, stop in zip(starts, stops, strict=True)], int
    )
    table = pd.DataFrame({
        "start": dates[starts],
        "trough": dates[troughs],
        "recovered": dates[np.minimum(stops, len(dates) - 1)].where(stops < len(dates)),
        "depth": depth[troughs],
        "bars": stops - starts,
    })  # fmt: skip
    return table.nsmallest(count, "depth").reset_index(drop=True)


def on_shared_spans(returns: Array, benchmark: Array, periods: float) -> tuple[Array, Array, float]:
    """Both series from each bar that the benchmark has to its next, and the number of such spans a year."""
    ends = np.flatnonzero(np.isfinite(benchmark))
    if len(ends) == len(benchmark):
        return returns, benchmark, periods
    if len(ends) < 2:
        return returns[:0], benchmark[:0], periods
    growth = np.multiply.reduceat(1 + returns[: ends[-1] + 1], ends[:-1] + 1)
    return growth - 1, benchmark[ends[1:]], periods * len(growth) / int(ends[-1] - ends[0])


def _against(returns: Array, benchmark: Array, periods: float) -> dict[str, float]:
    returns, benchmark, periods = on_shared_spans(returns, benchmark, periods)
    if len(returns) < 2:
        return dict.fromkeys(("beta", "alpha"), _NAN)
    centred = benchmark - benchmark.mean()
    beta = _over((centred * returns).sum(), (centred * centred).sum())
    with np.errstate(all="ignore"):
        alpha = float((1 + (returns - beta * benchmark).mean()) ** periods - 1)
    return {"beta": beta, "alpha": alpha}


def _deviation(returns: Array) -> float:
    return float(returns.std(ddof=1)) if len(returns) > 1 else _NAN


def _over(value: float, size: float) -> float:
    return float(value / size) if size > 1e-15 else _NAN
