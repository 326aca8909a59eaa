"""Every setting, declared once in the group of the stage that reads it.

Keywords, flags, config files, grids and manifests all derive from the groups. This module imports nothing
heavy, because `--help` is built from it.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from bfx.parameters import fields_of, parameter

if TYPE_CHECKING:
    from datetime import date

    import pandas as pd

    from bfx.data.factors.factor import Factor
    from bfx.data.panel import Panel
    from bfx.engine.forecast.models.model import Model
    from bfx.strategies.step import Step

    PathOrFrame: TypeAlias = str | os.PathLike[str] | pd.DataFrame
    Prices: TypeAlias = PathOrFrame | Panel
    Benchmark: TypeAlias = PathOrFrame | pd.Series[float]
    Factors: TypeAlias = str | Factor | Callable[..., Any] | Sequence[str | Factor | Callable[..., Any]]
    ModelChoice: TypeAlias = str | Model | type[Model] | Sequence[str | Model | type[Model]]
    Steps: TypeAlias = str | Step | Callable[..., Any] | Sequence[str | Step | Callable[..., Any]]
    Day: TypeAlias = str | date
else:
    PathOrFrame = Prices = Benchmark = Factors = ModelChoice = Steps = Day = Any

_MOST_BARS = 1_000_000


@dataclass(frozen=True, eq=False)
class DataSettings:
    """Which data to read, and what it does not say for itself."""

    data: Prices | None = parameter(
        None, "File or folder of prices (default: a synthetic market)", metavar="PATH"
    )
    _: KW_ONLY
    column: Mapping[str, str] | None = parameter(
        None, "Name a column, as in close=PX_LAST", metavar="NAME=HEADER"
    )
    date_format: str | None = parameter(None, "Such as %d/%m/%Y, when dates are ambiguous", metavar="FORMAT")
    encoding: str | None = parameter(None, "Of a text file, such as gbk", metavar="NAME")
    separator: str | None = parameter(None, "Of a text file", metavar="CHAR")
    decimal: str | None = parameter(None, "The decimal mark: . or ,", metavar="CHAR")
    sheet: str | None = parameter(None, "Of a workbook", metavar="NAME")
    universe: str | None = parameter(None, "Instruments file of a Qlib folder", metavar="NAME")


@dataclass(frozen=True, eq=False, kw_only=True)
class LoadSettings(DataSettings):
    """Which columns a run needs beside the prices."""

    factors: Factors = parameter(
        "default", "Sets, built-ins, columns, patterns or file.py:name", metavar="LIST"
    )
    formula: Mapping[str, str] | None = parameter(
        None, "One more factor, as in 'gap=open/delay(close,1)'", metavar="NAME=EXPRESSION"
    )
    formulas: str | os.PathLike[str] | None = parameter(None, "A file of such formulas", metavar="FILE")
    factor_data: PathOrFrame | None = parameter(
        None, "More factor columns, joined as of their dates", metavar="PATH"
    )
    factor_delay: int = parameter(
        0, "Bars before a value of --factor-data is public", least=0, most=_MOST_BARS
    )
    repair: bool = parameter(True, "Set bad ticks aside, and undo splits that are left in the prices")
    liquidity_floor: float | None = parameter(
        None,
        "Leave out the least traded names that make up this share of traded value; 0 keeps every name "
        "(default: up to 0.03, on a large panel with no in_universe)",
        least=0,
        most=0.9,
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class FactorValueSettings(LoadSettings):
    """Factors without a model. Formulas then stand alone, unless more factors are named."""

    factors: Factors = parameter(
        None, "Sets, built-ins, columns, patterns or file.py:name (default: the formulas)", metavar="LIST"
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class _Parameters:
    """A model's and a strategy's own parameters, which have no flags."""

    set: Mapping[str, Any] | None = parameter(
        None, "Any setting, as in model.dropout=0.2", metavar="KEY=VALUE"
    )

    def changes(self, owner: str) -> dict[str, Any]:
        """The `set` entries of "model" or "strategy", without the prefix."""
        prefix = owner + "."
        return {
            key.removeprefix(prefix): value
            for key, value in (self.set or {}).items()
            if key.startswith(prefix)
        }


@dataclass(frozen=True, eq=False, kw_only=True)
class ForecastSettings(_Parameters, LoadSettings):
    """All that shapes the forecasts. None for a number of bars means the one that suits the data's bars."""

    leak_ic: float = parameter(
        0.35, "Rank IC with later returns at which a factor stops the run", above=0, most=1
    )
    model: ModelChoice = parameter(
        "mc-dropout", "A name, file.py:Name, or several joined by +", metavar="NAME"
    )
    forecasts: PathOrFrame | None = parameter(
        None, "Skip training: date, asset, and score or mu, sigma", metavar="PATH"
    )
    weights: PathOrFrame | None = parameter(
        None, "Skip the strategy too: date, asset, weight", metavar="PATH"
    )
    horizon: int | None = parameter(None, "Bars that a forecast covers (daily: 5)", least=1, most=_MOST_BARS)
    lag: int | None = parameter(None, "Bars from decision to fill (daily: 1)", least=0, most=_MOST_BARS)
    fill: Literal["close", "open"] = parameter("close", "The price at which orders fill")
    market: Literal["auto", "generic", "cn"] = parameter("auto", "Trading rules; auto goes by the tickers")
    train: int | None = parameter(None, "Bars in the first window (daily: 1008)", least=2, most=_MOST_BARS)
    refit: int | None = parameter(None, "Bars between refits (daily: 126)", least=1, most=_MOST_BARS)
    window: Literal["rolling", "expanding"] = parameter(
        "expanding", "Train on all history, or on the last --train bars"
    )
    start: Day | None = parameter(
        None, "First forecast date (default: once a window is full)", metavar="DATE"
    )
    end: Day | None = parameter(None, "Last forecast date", metavar="DATE")
    conformal: bool = parameter(True, "Calibrate intervals on matured labels")
    seed: int = parameter(0, "Of training, and of the shuffled control", least=0, most=2**32 - 1)
    device: Literal["auto", "cpu", "cuda"] = parameter("auto", "Where networks train")


@dataclass(frozen=True, eq=False, kw_only=True)
class StrategySettings(_Parameters):
    """How forecasts become a book."""

    strategy: Steps = parameter("sigma-gate", "A name, steps joined by +, or file.py:name", metavar="NAME")


@dataclass(frozen=True, eq=False, kw_only=True)
class TradingSettings:
    """Assumptions about the world in which the book is traded and judged. In a sweep they are scenarios."""

    benchmark: Benchmark | None = parameter(
        None, "date, close (default: benchmark_weight, else market_cap, else equal weights)", metavar="PATH"
    )
    cost_bps: float = parameter(5.0, "Cost on traded value", least=0, most=10_000)
    buy_bps: float | None = parameter(None, "Cost on purchases, in place of --cost-bps", least=0, most=10_000)
    sell_bps: float | None = parameter(None, "Cost on sales, in place of --cost-bps", least=0, most=10_000)
    borrow_bps: float = parameter(50.0, "Cost a year on shorts", least=0, most=1_000_000)
    capital: float | None = parameter(None, "Starting equity; turns on impact and the volume cap", above=0)
    impact: float = parameter(0.5, "Cost = impact x volatility x root(share of volume)", least=0)
    participation: float = parameter(0.1, "Most of a bar's volume that an order may take", above=0, most=1)
    cash_limit: bool = parameter(
        True, "A long-only book pays for purchases and costs from the cash that it has"
    )
    simulator: Literal["native", "vectorbt"] = parameter("native", "What keeps the books")


@dataclass(frozen=True, eq=False, kw_only=True)
class ProcessSettings:
    """Where and how fast a run happens. These never change its result."""

    config: str | os.PathLike[str] | None = parameter(
        None, "TOML file, or a run's manifest.json", metavar="FILE"
    )
    jobs: int | None = parameter(None, "Cores to use (default: all)", least=1, most=1024)
    scheduler: str | None = parameter(None, "Dask scheduler to run on", metavar="ADDRESS")
    cache: bool = parameter(True, "Keep forecasts between runs")
    out: str | os.PathLike[str] | None = parameter(
        None, "Folder to write (default: a new one in runs/)", metavar="DIR"
    )
    overwrite: bool = parameter(False, "Replace an earlier bfx run in --out")
    note: str | None = parameter(None, "A remark to keep with the run, for bfx runs", metavar="TEXT")
    progress: bool = parameter(True, "Show a progress bar, if stderr is a terminal")


@dataclass(frozen=True, eq=False, kw_only=True)
class Settings(ProcessSettings, TradingSettings, StrategySettings, ForecastSettings):
    """A whole run. Each stage takes its own group."""


@dataclass(frozen=True, eq=False, kw_only=True)
class SweepSettings(Settings):
    grid: Mapping[str, Any] | None = parameter(
        None, "Values to try for any setting; LOW:HIGH:COUNT spaces them evenly", metavar="KEY=A,B,C"
    )
    sample: int | None = parameter(None, "Try only this many points of the grid, drawn at random", least=1)


@dataclass(frozen=True, eq=False, kw_only=True)
class PredictSettings(Settings):
    holdings: PathOrFrame | None = parameter(
        None, "What is held now: asset, and shares or weight", metavar="PATH"
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class TearSheetSettings(FactorValueSettings, Settings):
    start: Day | None = parameter(None, "First date", metavar="DATE")
    end: Day | None = parameter(None, "Last date, which no return reaches past", metavar="DATE")
    beyond: Factors = parameter("styles", "The set to which a factor should add something", metavar="LIST")
    trials: int | None = parameter(None, "Factors tried in all (default: those named)", least=1, most=10**9)
    quantiles: int = parameter(5, "Groups that names are sorted into", least=2, most=100)
    horizons: str | Sequence[int] | None = parameter(
        None, "More horizons for the IC (daily: 1,5,10,21,63)", metavar="LIST"
    )


UNUSED_BY_TEAR_SHEETS = frozenset(fields_of(Settings)).difference(
    fields_of(LoadSettings),
    ("leak_ic", "horizon", "lag", "fill", "start", "end"),
    ("market", "cost_bps", "buy_bps", "sell_bps", "borrow_bps"),
    ("config", "jobs", "cache", "out", "overwrite", "progress"),
)


def belongs_to(group: type, key: str) -> bool:
    """Whether a setting, or a dotted parameter such as `model.dropout`, is in a group.

    >>> belongs_to(ForecastSettings, "model.dropout"), belongs_to(ForecastSettings, "cost_bps")
    (True, False)
    """
    return key.partition(".")[0] in fields_of(group)
