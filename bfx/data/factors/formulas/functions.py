"""The functions that a formula may call. Each reads its own row and earlier ones, so no formula can leak."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from bfx import errors
from bfx.data.factors import cross_section as cs
from bfx.data.factors import operators as ops
from bfx.data.factors import window_operators as windows
from bfx.data.factors.factor import Bars
from bfx.kernels import Array

_NAN = np.float32("nan")


class Function(NamedTuple):
    """`usage` names the arguments, and the compiler goes by those names: see `compiler._argument`.

    In it, `?` marks one that may be left out and `...` one that may repeat. `data` is Bars, never written.

    A "test" gives 1 or 0. A "window" is also handed the fewest values that it needs, which for a "total" is
    the whole window. A "date" function sees the date's members only.
    """

    apply: Callable[..., Any]
    usage: str
    kind: Literal["plain", "test", "window", "total", "date"] = "plain"


def tested(test: Callable[..., Any], *values: Any) -> Array:
    """1 or 0, and missing where a value is."""
    result = np.asarray(test(*values), np.float32)
    for value in values:
        np.copyto(result, _NAN, where=np.isnan(value))
    return result


def tested_as_qlib(test: Callable[..., Any], bars: Bars, *values: Any) -> Array:
    """A comparison with a missing value is false, once the asset has had a price."""
    result: Array = test(*values) + 0 * bars.close
    return result


def first_value(values: Array) -> Array:
    """Each asset's first value, from that row on."""
    started = np.logical_or.accumulate(np.isfinite(values), axis=0)
    return np.where(started, values[started.argmax(axis=0), np.arange(values.shape[1])], _NAN)


def _choose(test: Any, this: Any, that: Any) -> Array:
    chosen = np.where(test != 0, np.float32(this), np.float32(that))
    np.copyto(chosen, _NAN, where=np.isnan(test))
    return chosen


def _signed_power(values: Any, power: Any) -> Any:
    return np.sign(values) * abs(values) ** power


def _filled(values: Any, otherwise: Any) -> Array:
    return np.where(np.isfinite(values), np.float32(values), np.float32(otherwise))


def _count(bars: Bars, values: Array, window: int, least: int | None) -> Array:
    return ops.ts_sum(np.isfinite(values) + 0 * bars.close, window, least)


def _variance(values: Array, window: int, least: int | None) -> Array:
    return np.asarray(np.square(ops.ts_std(values, window, least)))


def _median(values: Array, window: int, least: int | None) -> Array:
    return windows.ts_quantile(values, window, 0.5, least)


def _ts_zscore(values: Array, window: int, least: int | None) -> Array:
    return np.asarray((values - ops.ts_mean(values, window, least)) / ops.ts_std(values, window, least))


def _date_mean(values: Array) -> Array:
    return np.broadcast_to(ops.cs_mean(values).astype(np.float32), values.shape)


def _group_demean(values: Array, groups: Array) -> Array:
    return cs.cs_neutralize(values, groups=groups)


def neutralize(values: Array, groups: Array | None, *exposures: Array) -> Array:
    return cs.cs_neutralize(values, *exposures, groups=groups)


def _of_asset(bars: Bars, values: Array, asset: str) -> Array:
    names = bars.panel.assets
    found = np.flatnonzero(names.str.lower() == asset.lower())
    if not len(found):
        raise errors.unknown("asset", asset, names)
    return np.broadcast_to(values[:, found[:1]], values.shape)


def _change_instrument(bars: Bars, asset: str, values: Array) -> Array:
    return _of_asset(bars, values, asset)


_plain, _test = partial(Function, kind="plain"), partial(Function, usage="a, b", kind="test")
_window, _date = partial(Function, usage="x, bars", kind="window"), partial(Function, kind="date")

# The first name of each is Qlib's or the paper's. Letter case does not matter.
_TABLE: dict[str, Function] = {
    "Add": _plain(operator.add, "a, b"),
    "Sub": _plain(operator.sub, "a, b"),
    "Mul": _plain(operator.mul, "a, b"),
    "Div": _plain(operator.truediv, "a, b"),
    "Power pow": _plain(operator.pow, "a, b"),
    "SignedPower signed_power": _plain(_signed_power, "a, b"),
    "Greater": _plain(np.maximum, "a, b"),
    "Less": _plain(np.minimum, "a, b"),
    "Abs": _plain(np.abs, "a"),
    "Sign": _plain(np.sign, "a"),
    "Log": _plain(np.log, "a"),
    "exp": _plain(np.exp, "a"),
    "sqrt": _plain(np.sqrt, "a"),
    "clip": _plain(np.clip, "a, low, high"),
    "fillna": _plain(_filled, "a, b"),
    "If if_else where": _plain(_choose, "test, a, b"),
    "Gt": _test(np.greater),
    "Ge": _test(np.greater_equal),
    "Lt": _test(np.less),
    "Le": _test(np.less_equal),
    "Eq": _test(np.equal),
    "Ne": _test(np.not_equal),
    "And": _test(np.logical_and),
    "Or": _test(np.logical_or),
    "Not": _test(np.logical_not, usage="a"),
    "Ref delay ts_delay shift": _plain(ops.shift, "x, lag"),
    "Delta ts_delta": _plain(operator.sub, "x, lag"),
    "change": _plain(ops.change, "x, lag"),
    "ffill fill_forward": _plain(ops.fill_forward, "x"),
    "EMA ts_ema": _plain(ops.ts_ema, "x, span"),
    "ewma": _plain(ops.ewma, "x, halflife"),
    "Mask": _plain(_of_asset, "data, x, asset"),
    "ChangeInstrument": _plain(_change_instrument, "data, asset, x"),
    "Sum ts_sum": _window(ops.ts_sum, kind="total"),
    "product ts_product": _window(ops.ts_product, kind="total"),
    "Count ts_count": _window(_count, usage="data, x, bars"),
    "Mean ts_mean": _window(ops.ts_mean),
    "Std stddev ts_std ts_std_dev": _window(ops.ts_std),
    "Var ts_var": _window(_variance),
    "Skew ts_skew": _window(windows.ts_skew),
    "Kurt ts_kurt": _window(windows.ts_kurt),
    "Mad ts_mad": _window(windows.ts_mad),
    "Med ts_median": _window(_median),
    "Quantile ts_quantile": _window(windows.ts_quantile, usage="x, bars, level"),
    "Max ts_max": _window(ops.ts_max),
    "Min ts_min": _window(ops.ts_min),
    "IdxMax ts_argmax ts_arg_max": _window(windows.ts_argmax),
    "IdxMin ts_argmin ts_arg_min": _window(windows.ts_argmin),
    "ts_rank": _window(windows.ts_rank),
    "ts_zscore": _window(_ts_zscore),
    "Slope ts_slope": _window(windows.ts_slope),
    "Rsquare ts_rsquare": _window(windows.ts_rsquare),
    "Resi ts_residual": _window(windows.ts_residual),
    "WMA": _window(windows.qlib_wma),
    "decay_linear ts_decay ts_decay_linear": _window(windows.ts_decay),
    "Corr correlation ts_corr": _window(ops.ts_corr, usage="x, y, bars"),
    "Cov covariance ts_cov": _window(ops.ts_cov, usage="x, y, bars"),
    "ts_beta": _window(ops.ts_beta, usage="y, x, bars"),
    "rank cs_percentile": _date(ops.cs_percentile, "x"),
    "cs_rank": _date(ops.cs_rank, "x"),
    "zscore cs_zscore": _date(ops.cs_zscore, "x"),
    "demean cs_demean": _date(ops.cs_demean, "x"),
    "cs_mean": _date(_date_mean, "x"),
    "scale cs_scale": _date(cs.cs_scale, "x, total?"),
    "winsorize winsorise cs_winsorize": _date(cs.cs_winsorize, "x, limit?"),
    "indneutralize group_neutralize": _date(_group_demean, "x, groups"),
    "neutralize neutralise cs_neutralize": _date(neutralize, "x, by..."),
}

SPELLINGS = tuple(name for names in _TABLE for name in names.split())
FUNCTIONS = {name.lower(): function for names, function in _TABLE.items() for name in names.split()}
NEUTRALIZING = {name for name, function in FUNCTIONS.items() if function.apply in (_group_demean, neutralize)}
