"""One name under its several spellings."""

import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from bfx.kernels import Array

_EXCHANGES = {"SH": "SHSE XSHG SSE SH SS", "SZ": "SZSE XSHE SZ", "BJ": "BJSE XBSE XBEI BSE BJ", "": "CH"}
_CITIES = {spelling: city for city, spellings in _EXCHANGES.items() for spelling in spellings.split()}
_EXCHANGE = "|".join(_CITIES)
_MAINLAND = re.compile(rf"(?:({_EXCHANGE})[.:_]?)?(\d{{6}})(?:[._ ]?({_EXCHANGE})(?: EQUITY)?)?")


def mainland_ticker(asset: str) -> tuple[str, str]:
    """The six digits and the exchange as it is written, each "" where there is none."""
    match = _MAINLAND.fullmatch(str(asset).strip().upper())
    return (match[2], match[1] or match[3] or "") if match else ("", "")


def match_tickers(known: "pd.Index[str]", wanted: "pd.Index[str]") -> Array:
    """The position of each of `wanted` in `known`, or -1. Another spelling counts if it is unambiguous.

    >>> match_tickers(pd.Index(["BRK-B", "SH600001", "SZ000001"]), pd.Index(["600001.SH", "1", "brk.b", "X"]))
    array([ 1,  2,  0, -1])
    """
    positions = np.array(known.get_indexer(wanted))
    spellings: tuple[tuple[Callable[[str], str], Callable[[str], str]], ...] = (
        (_plain, _plain),
        (_digits, _plain),  # One side may lack the exchange, but 000001.SH is not 000001.SZ.
        (_plain, _digits),
    )
    for of_known, of_wanted in spellings:
        free, left = np.setdiff1d(np.arange(len(known)), positions), np.flatnonzero(positions < 0)
        if not len(free) or not len(left):
            break
        offered, names = pd.Series(free, known[free].map(of_known)), wanted[left].map(of_wanted)
        found = offered[~offered.index.duplicated(keep=False)].reindex(names, fill_value=-1)
        positions[left] = np.where(names.duplicated(keep=False), -1, found)
    return positions


def _plain(asset: str) -> str:
    code, exchange = mainland_ticker(asset)
    name = _CITIES.get(exchange, "") + code if code else asset
    return re.sub("[-/ ]", ".", name.casefold()).lstrip("0").rstrip(".")


def _digits(asset: str) -> str:
    return _plain(mainland_ticker(asset)[0] or asset)
