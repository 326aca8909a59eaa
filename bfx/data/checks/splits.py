"""Splits and changes of unit: what looks like one at the time, and what hindsight shows to be one.

Evidence that the data lacks is NaN, which fails every comparison: `not surge >= x` reads "no known surge".
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from math import isnan, log, sqrt

import pandas as pd

from bfx.data.checks.jumps import FREAK_SIGMAS, LONG_HALT, SURGE, Jump
from bfx.data.panel import Panel, Rescaling
from bfx.kernels import Array

_RATIOS = (1.5, 2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 25, 30, 40, 50, 100, 1000)
_STEPS = [(log(ratio), ratio) for ratio in _RATIOS]
_SCALED = ("close", "open", "high", "low", "vwap", "limit_up", "limit_down")
_LEAST_HISTORY, _LEAST_AFTERLIFE = 10, 5
_MARKET_CRASH = 0.1  # Companies do not all split on one day.
_LONGEST_SPIKE = 20  # Bars
_SUSPECT_SIGMAS = 8.0  # Lower than for a repair: ignoring a real move costs a signal, and hides no loss.
_UNIT = 100


class Edits:
    """A panel's columns, each copied when it is first changed."""

    def __init__(self, panel: Panel) -> None:
        self._panel = panel
        self._changed: dict[str, Array] = {}

    def columns(self, *names: str) -> Iterator[Array]:
        for name in filter(self._panel.__contains__, names):
            if name not in self._changed:
                self._changed[name] = self._panel[name].copy()
            yield self._changed[name]

    def rescale(self, jump: Jump, shares: float, with_volume: bool, close_alone: bool = False) -> None:
        """Undo a split from its bar on. The value traded is as it would have been without."""
        for prices in self.columns("close") if close_alone else self.columns(*_SCALED):
            prices[jump.row :, jump.asset] *= shares
        for volume in self.columns("volume") if with_volume else ():
            volume[jump.row :, jump.asset] /= shares

    def panel(self) -> Panel:
        """Made of views, because a Panel freezes its arrays and more edits may follow."""
        views = {name: values.view() for name, values in self._changed.items()}
        return self._panel.with_columns(**views) if views else self._panel


def without_suspect_jumps(panel: Panel, jumps: Sequence[Jump]) -> Panel:
    """The panel for decisions: a jump that looks like a split on its own bar is taken out from there on."""
    if is_adjusted(panel):
        return panel
    edits, found = Edits(panel), []
    for asset, group in groupby(jumps, lambda jump: jump.asset):
        last, last_shares = None, 0.0  # The jump before, and the ratio by which it was taken out
        for jump in map(Jump.at_the_time, group):
            if last and jump.row - last.row <= _LONGEST_SPIKE and _cancels(jump, last):
                # A spike ends as it began: taken out, or left in.
                shares = 1 / last_shares if last_shares else 0.0
                model, last = last, None
                with_volume = bool(shares) and _volume_jumped(model, last_shares)
            else:
                shares = split_ratio(jump)
                shares = shares if shares and _looks_like_split(jump, shares, panel) else 0.0
                model, last, last_shares = jump, jump, shares
                with_volume = bool(shares) and _volume_jumped(jump, shares)
            if shares:
                edits.rescale(jump, shares, with_volume, model.outside_its_bar)
                found.append(Rescaling(pd.Timestamp(panel.dates[jump.row]), asset, shares))
    return replace(edits.panel(), rescalings=(*panel.rescalings, *found)) if found else panel


def is_adjusted(panel: Panel) -> bool:
    return panel.adjusted or "raw_close" in panel


def split_ratio(jump: Jump) -> float:
    """New shares for each old one if the move is near a usual ratio, else 0."""
    sizes = abs(jump.move), abs(jump.own_move)
    miss, ratio = min((abs(step - size), ratio) for step, ratio in _STEPS for size in sizes)
    if miss > min(max(4 * jump.noise, 0.03), 0.12) or jump.one_tick:
        return 0.0
    return ratio if jump.move < 0 else 1 / ratio


def proven_splits(jumps: Sequence[Jump], panel: Panel) -> dict[int, float]:
    """Of one asset's lasting jumps, the rows that hindsight shows to be splits, with their ratios."""
    if is_adjusted(panel) or panel.bar in ("weekly", "monthly"):
        return {}
    marked = [(jump, shares) for jump in jumps if (shares := split_ratio(jump)) and _has_marks(jump, shares)]
    proven = {jump.row: shares for jump, shares in marked if _is_borne_out(jump, shares)}
    # Two quiet steps that cancel: the stretch between them was spliced in on another scale.
    quiet = [(jump, shares) for jump, shares in marked if _is_full_bar(jump) and not jump.halt]
    while len(quiet) > 1:
        (jump, shares), (back, undone) = quiet.pop(0), quiet[0]
        backed = shares < 1 or jump.row in proven or back.row in proven  # A fall may be real, and recover.
        if backed and abs(log(shares)) > log(1.9) and abs(shares * undone - 1) < 1e-9:
            proven |= {jump.row: shares, back.row: quiet.pop(0)[1]}
    return proven


def volume_follows(jump: Jump, shares: float) -> bool:
    """Whether the usual volume moved with the number of shares, and stayed there."""
    shift = jump.surge if isnan(jump.volume_shift) else jump.volume_shift
    return _follows(shift, shares, 0.6, 1.6)


def has_news(jump: Jump, shares: float) -> bool:
    """Whether volume rose by more than a change in the number of shares explains."""
    shift = shares if isnan(jump.volume_shift) else jump.volume_shift
    explained = min(shift, shares) if shift > 1 and shares > 1 else 1.0
    return jump.surge >= SURGE * explained or jump.volume_shift >= 2 * max(shares, 1)


def _looks_like_split(jump: Jump, shares: float, panel: Panel) -> bool:
    size, sigmas = abs(log(shares)), jump.sigmas / sqrt(jump.bars)
    if _is_wide(jump) or jump.surge >= SURGE * (min(shares, 20) if shares >= 2 else 1):
        return False
    if size > log(0.99 * _UNIT):
        return jump.history > 0 and sigmas >= _SUSPECT_SIGMAS
    if jump.history < _LEAST_HISTORY or jump.after_hole:
        return False
    if panel.bar in ("weekly", "monthly"):  # Real falls of this size are common there.
        return size > log(1.9) and sigmas >= FREAK_SIGMAS and _volume_jumped(jump, shares)
    if size < log(1.9):  # A profit warning is as likely.
        return sigmas >= FREAK_SIGMAS and _is_full_bar(jump)
    return sigmas >= _SUSPECT_SIGMAS


def _volume_jumped(jump: Jump, shares: float) -> bool:
    return not jump.outside_its_bar and _follows(jump.surge, shares, 0.3, 9)


def _has_marks(jump: Jump, shares: float) -> bool:
    freak = jump.history >= _LEAST_HISTORY and jump.sigmas >= FREAK_SIGMAS
    return freak and not jump.after_hole and not has_news(jump, shares) and not _is_wide(jump)


def _is_borne_out(jump: Jump, shares: float) -> bool:
    # A consolidation or a change of unit. A bare close that falls may be a failure.
    vast = shares <= 0.1 or (shares >= _UNIT and _is_full_bar(jump))
    if vast and jump.sigmas >= 2 * FREAK_SIGMAS and (not jump.halt or not isnan(jump.surge)):
        return True
    if abs(jump.market) > _MARKET_CRASH or (shares > 1 and _may_be_a_crash(jump, shares)):
        return False
    plain = _is_full_bar(jump) and jump.halt < LONG_HALT
    return volume_follows(jump, shares) and (plain or abs(log(shares)) > log(1.9))


def _may_be_a_crash(jump: Jump, shares: float) -> bool:
    """Bad news raises volume too, but by more at first. It also follows halts, and ends listings."""
    heavy = jump.surge > 2 * max(jump.volume_shift, shares) or jump.volume_shift > 1.35 * shares
    return heavy or jump.halt >= LONG_HALT or jump.afterlife < _LEAST_AFTERLIFE


def _is_wide(jump: Jump) -> bool:
    return jump.bar_range > (0.06 if isnan(jump.surge) else max(4 * jump.noise, 0.06))


def _is_full_bar(jump: Jump) -> bool:
    return not isnan(jump.bar_range) and not isnan(jump.surge)


def _follows(volume_ratio: float, shares: float, least: float, most: float) -> bool:
    return volume_ratio > 0 and least < log(volume_ratio) / log(shares) < most


def _cancels(jump: Jump, earlier: Jump) -> bool:
    return abs(jump.move + earlier.move) < 0.25 * abs(earlier.move)
