"""The weights that a long-only book is measured against."""

import numpy as np

from bfx.data.factors.operators import cs_sum, fill_forward
from bfx.data.panel import Panel
from bfx.kernels import Array

_NAN = np.float32("nan")


def benchmark_name(panel: Panel) -> str:
    if "benchmark_weight" in panel:
        return "the data's benchmark weights"
    return "the universe by market cap" if "market_cap" in panel else "the universe in equal weights"


def benchmark_weights(panel: Panel) -> Array:
    """(date, asset) float32, summing to 1: by `benchmark_weight`, else `market_cap`, else equal.

    Between the dates that state them, weights and caps move with the price. Before the first, the next
    source stands in.
    """
    sizes = panel.members.astype(np.float32)
    if "market_cap" in panel or "benchmark_weight" in panel:
        price = fill_forward(panel.close.astype(np.float32))
    if "market_cap" in panel:
        caps = fill_forward(np.where(panel["market_cap"] > 0, panel["market_cap"], _NAN) / price) * price
        sizes = _where_given(np.where(panel.members, caps, _NAN), sizes)
    if "benchmark_weight" in panel:
        stated = panel["benchmark_weight"]
        # A date that states any weight states the whole index.
        whole = np.where((stated > 0).any(axis=1, keepdims=True), np.fmax(stated, 0), _NAN)
        listed = panel.members | np.isfinite(panel.close)
        sizes = _where_given(np.where(listed, fill_forward(whole / price) * price, _NAN), sizes)
    return np.asarray(sizes / np.maximum(cs_sum(sizes), 1e-30).astype(np.float32))


def _where_given(sizes: Array, otherwise: Array) -> Array:
    return np.where((sizes > 0).any(axis=1, keepdims=True), np.nan_to_num(sizes), otherwise)
