"""Which of a user's columns are the forecast: mu and sigma, or a bare score."""

from dataclasses import replace

import pandas as pd

from bfx.data.readers.keyed import Keyed, read_keyed
from bfx.data.readers.options import DEFAULT_OPTIONS, ReadOptions, Source
from bfx.data.readers.roles import Request
from bfx.data.readers.sources import name_of
from bfx.errors import BfxError

_FORECASTS = Request(
    ("score", "mu", "sigma", "sigma_epistemic"), wide="score", needed="mu and sigma, or score"
)


def read_forecasts(source: "Source | pd.Series[float]", options: ReadOptions = DEFAULT_OPTIONS) -> Keyed:
    """With `mu`, `sigma` and perhaps `sigma_epistemic`, or else `score` alone, which a wide table holds."""
    if isinstance(source, pd.Series):  # As a Qlib model's predict gives
        source = source.to_frame("score")
    table = read_keyed(source, _FORECASTS, options)
    score_chosen = "score" in table.columns and "score" in options.columns
    if {"mu", "sigma"} <= set(table.columns) and not score_chosen:
        return replace(table, columns={name: own for name, own in table.columns.items() if name != "score"})
    if "score" in table.columns:
        return replace(table, columns={"score": table.columns["score"]})
    lacking = "sigma" if "mu" in table.columns else "mu"
    raise BfxError(
        f"{name_of(source)}: No column holds {lacking}. It needs date, asset, and either mu and sigma, or "
        f"score. Name another header with --column {lacking}=HEADER, or with --column score=HEADER."
    )
