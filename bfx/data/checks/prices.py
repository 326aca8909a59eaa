"""Tells bad ticks and unadjusted splits from real moves. docs/checks.md has the rules.

Evidence that the data lacks is NaN, which fails every comparison: `not surge >= x` reads "no known surge".
"""

from collections.abc import Iterator, Sequence
from itertools import groupby
from math import exp, isnan, log

import numpy as np
import pandas as pd

from bfx.data.checks.jumps import FREAK_SIGMAS, LONG_HALT, SURGE, Jump, find_jumps
from bfx.data.checks.problems import Action, problem_rows
from bfx.data.checks.splits import Edits, has_news, proven_splits, split_ratio, volume_follows
from bfx.data.panel import Panel

_LONGEST_BAD_RUN = {"intraday": 20, "daily": 20, "weekly": 4, "monthly": 2}
# A fall below the first ratio or a rise above the second is worth a warning even when it is real.
_LARGE_MOVE = {"intraday": (0.55, 1.5), "daily": (0.55, 1.5), "weekly": (0.52, 2.0), "monthly": (0.4, 3.0)}
_ABSURD = log(4.8)  # No market goes this far and straight back, unless on heavy volume.
_ABSURD_ON_LONG_BARS = (-log(50), log(8))  # A fall of 80% can be made good in a few weeks.

_Finding = tuple[int, int, str, Action, str]  # Row, asset, problem, action, detail.


def settle_prices(panel: Panel, jumps: Sequence[Jump]) -> tuple[Panel, pd.DataFrame]:
    """The panel cleaned with hindsight, and what was found. Columns that need no change are shared."""
    findings: list[_Finding] = []
    edits = Edits(panel)
    for asset, group in groupby(jumps, lambda jump: jump.asset):
        own, lasting, position = list(group), [], 0
        while position < len(own):
            jump = own[position]
            stop, used = _bad_run(own[position : position + 4], panel)
            position += used
            if stop:
                findings += _bad_ticks(jump, stop, panel)
                for prices in edits.columns("close", "open", "high", "low"):
                    prices[jump.row : stop, asset] = np.nan
            else:
                lasting.append(jump)
        splits = proven_splits(lasting, panel)
        for jump in lasting:
            if shares := splits.get(jump.row):
                detail = f"{_describe(jump)}; later prices multiplied by {shares:.4g}"
                findings.append((jump.row, asset, "unadjusted split", "adjusted", detail))
                edits.rescale(jump, shares, volume_follows(jump, shares))
            elif problem := _warning(jump, split_ratio(jump), panel):
                findings.append((jump.row, asset, problem, "kept", _describe(jump)))

    if "open" in panel:
        for jump in find_jumps(edits.panel(), "open"):
            if _is_bad_open(jump, panel):
                findings.append((jump.row, jump.asset, "bad open", "set aside", _describe(jump)))
                for opens in edits.columns("open"):
                    opens[jump.row, jump.asset] = np.nan

    rows, assets, problems, actions, details = np.array(findings, object).reshape(-1, 5).T
    dates, names = panel.dates[rows.astype(int)], panel.assets[assets.astype(int)]
    return edits.panel(), problem_rows(dates, names, problems, actions, details)


def range_problems(panel: Panel) -> Iterator[pd.DataFrame]:
    """Bars that contradict themselves. No money changes hands at a high or a low, so they are kept."""
    if "high" not in panel or "low" not in panel:
        return
    high, low = panel["high"], panel["low"]
    inverted = high < low
    rows, assets = np.divmod(np.flatnonzero(inverted), panel.shape[1])
    pairs = zip(high[rows, assets].tolist(), low[rows, assets].tolist(), strict=True)
    details = (f"high {top:.6g}, low {bottom:.6g}" for top, bottom in pairs)
    yield problem_rows(panel.dates[rows], panel.assets[assets], "high below low", "kept", details)

    # One row an asset: where only the close was adjusted, nearly every bar is like this.
    outside = ((panel.close > high * np.float32(1.01)) | (panel.close < low * np.float32(0.99))) & ~inverted
    assets = np.flatnonzero(outside.any(axis=0))
    outside = outside[:, assets]
    details = (f"over 1% beyond the high or low; bars like this: {bars}" for bars in outside.sum(axis=0))
    dates = panel.dates[outside.argmax(axis=0)]
    yield problem_rows(dates, panel.assets[assets], "close outside range", "kept", details)


def _bad_run(jumps: list[Jump], panel: Panel) -> tuple[int, int]:
    """If bad prices start at the first jump, the row that ends them, else 0; and the jumps accounted for."""
    first = jumps[0]
    left = first.own_move
    for used, back in enumerate(jumps[1:], 2):
        if back.row - first.row > _LONGEST_BAD_RUN[panel.bar]:
            break
        left += back.own_move
        # The market's move is only a guide: it means nothing when a whole date is wrong.
        miss = min(abs(left), abs(sum(jump.move for jump in jumps[:used])))
        if miss < min(0.25 * abs(first.move), max(5 * first.noise, 0.1 * abs(first.move))):
            return (back.row, used) if _is_bad_excursion(first, back, used - 1, panel) else (0, 1)
    later = panel.close[first.row + 1 :, first.asset]
    payout = first.move < 0 and len(later) > 0  # A failed name's last close may be what its holders got.
    if first.outside_its_bar and not payout and not np.isfinite(later).any():
        return first.row + 1, 1
    return 0, 1


def _is_bad_excursion(out: Jump, back: Jump, steps: int, panel: Panel) -> bool:
    size = abs(out.move)
    if out.outside_its_bar:
        return True
    if out.one_tick or out.after_hole or back.after_hole:
        return False
    if _is_absurd(out, panel):
        return True
    # A price that works its way back in steps was traded there.
    if panel.bar in ("weekly", "monthly") or steps > 1:
        return False
    if out.surge >= SURGE or (back.surge >= SURGE and out.surge > 1.5):
        return False
    never_traded_between = out.untraded > 0.7 * size and back.untraded > 0.7 * abs(back.move)
    if never_traded_between and out.sigmas >= 6 and not isnan(out.surge):
        return True
    # With no volume to say otherwise, a lasting step may be a bid that fell through.
    least = 1.9 if isnan(out.surge) and back.row - out.row > 1 else 1.45
    return size >= log(least) and out.sigmas >= FREAK_SIGMAS


def _is_bad_open(jump: Jump, panel: Panel) -> bool:
    freak = abs(jump.move) >= log(1.45) and jump.sigmas >= FREAK_SIGMAS and not jump.surge >= SURGE
    freak &= panel.bar in ("intraday", "daily")
    unbroken = jump.halt < LONG_HALT and not jump.after_hole and not jump.one_tick
    return jump.outside_its_bar or (unbroken and (freak or _is_absurd(jump, panel)))


def _is_absurd(jump: Jump, panel: Panel) -> bool:
    fall, rise = _ABSURD_ON_LONG_BARS
    if panel.bar in ("intraday", "daily") and not jump.surge >= SURGE:
        fall, rise = -_ABSURD, _ABSURD
    return not fall < jump.move < rise


def _warning(jump: Jump, shares: float, panel: Panel) -> str:
    between_bars = not jump.untraded < 0.7 * abs(jump.move) and jump.halt < LONG_HALT
    # A spin-off or a rights issue leaves the same mark as a split, at any ratio.
    unexplained = jump.surge < SURGE and jump.sigmas >= FREAK_SIGMAS
    if (
        between_bars
        and not jump.one_tick
        and not has_news(jump, shares)
        and (unexplained or (shares and jump.sigmas >= 6))
    ):
        return "possible split"
    fall, rise = _LARGE_MOVE[panel.bar]
    return "" if fall < exp(jump.move) < rise else "large move"


def _bad_ticks(jump: Jump, stop: int, panel: Panel) -> list[_Finding]:
    closes = panel.close[jump.row : stop, jump.asset].tolist()
    before = jump.price / exp(jump.move)
    ending = (
        "reverses" if np.isfinite(panel.close[stop : stop + 1, jump.asset]).any() else "is outside its bar"
    )
    return [
        (row, jump.asset, "bad tick", "set aside", f"a spike from {before:.6g} to {close:.6g} that {ending}")
        for row, close in enumerate(closes, jump.row)
        if not isnan(close)
    ]


def _describe(jump: Jump) -> str:
    volume = "" if isnan(jump.surge) else f" on {jump.surge:.1f} times the usual volume"
    return f"{jump.price / exp(jump.move):.6g} to {jump.price:.6g} ({exp(jump.move) - 1:+.0%}){volume}"
