"""bfx: uncertainty-aware factor backtesting. Start with `bfx.backtest(data)`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bfx import ops as ops
    from bfx.commands.audit import Audit as Audit
    from bfx.commands.audit import audit as audit
    from bfx.commands.backtest import backtest as backtest
    from bfx.commands.catalogue import catalogue as catalogue
    from bfx.commands.compare import compare as compare
    from bfx.commands.data import check_data as check_data
    from bfx.commands.data import convert as convert
    from bfx.commands.data import read_panel as read_panel
    from bfx.commands.factor import factor as factor
    from bfx.commands.factor_values import factor_values as factor_values
    from bfx.commands.listing import runs as runs
    from bfx.commands.predict import predict as predict
    from bfx.commands.runs import load_run as load_run
    from bfx.commands.runs import load_sweep as load_sweep
    from bfx.commands.runs import note as note
    from bfx.commands.runs import write_report as write_report
    from bfx.commands.sweep.run import sweep as sweep
    from bfx.data.factors.factor import Bars as Bars
    from bfx.data.factors.factor import Factor as Factor
    from bfx.data.panel import Panel as Panel
    from bfx.data.synthetic import synthetic_market as synthetic_market
    from bfx.engine.forecast.cache import Cache as Cache
    from bfx.engine.forecast.models.model import Prediction as Prediction
    from bfx.engine.forecast.models.model import RowWise as RowWise
    from bfx.engine.forecast.samples import Query as Query
    from bfx.engine.forecast.samples import Samples as Samples
    from bfx.errors import BfxError as BfxError
    from bfx.errors import LookAheadError as LookAheadError
    from bfx.parameters import parameter as parameter
    from bfx.report.comparison import Comparison as Comparison
    from bfx.report.result import Result as Result
    from bfx.report.sweep_result import SweepResult as SweepResult
    from bfx.report.target_book import TargetBook as TargetBook
    from bfx.report.tear_sheet import TearSheet as TearSheet
    from bfx.strategies.known import Known as Known
    from bfx.strategies.step import Book as Book
    from bfx.strategies.step import Stage as Stage
    from bfx.strategies.step import Step as Step
    from bfx.studies.run import study as study

# Names load on first use, so that `bfx --help` imports nothing heavy.
_HOMES = {
    "backtest": "commands.backtest",
    "sweep": "commands.sweep.run",
    "predict": "commands.predict",
    "audit": "commands.audit",
    "Audit": "commands.audit",
    "factor": "commands.factor",
    "TearSheet": "report.tear_sheet",
    "factor_values": "commands.factor_values",
    "study": "studies.run",
    "catalogue": "commands.catalogue",
    "read_panel": "commands.data",
    "check_data": "commands.data",
    "convert": "commands.data",
    "load_run": "commands.runs",
    "load_sweep": "commands.runs",
    "write_report": "commands.runs",
    "note": "commands.runs",
    "runs": "commands.listing",
    "compare": "commands.compare",
    "Comparison": "report.comparison",
    "Result": "report.result",
    "SweepResult": "report.sweep_result",
    "TargetBook": "report.target_book",
    "Panel": "data.panel",
    "synthetic_market": "data.synthetic",
    "Bars": "data.factors.factor",
    "Factor": "data.factors.factor",
    "Samples": "engine.forecast.samples",
    "Query": "engine.forecast.samples",
    "Prediction": "engine.forecast.models.model",
    "RowWise": "engine.forecast.models.model",
    "Cache": "engine.forecast.cache",
    "Step": "strategies.step",
    "Stage": "strategies.step",
    "Book": "strategies.step",
    "Known": "strategies.known",
    "parameter": "parameters",
    "BfxError": "errors",
    "LookAheadError": "errors",
}


def __getattr__(name: str) -> Any:
    if name == "ops":
        return import_module("bfx.ops")
    if name == "__version__":
        return import_module("importlib.metadata").version("bfx-backtest")
    if name not in _HOMES:
        raise AttributeError(f"module 'bfx' has no attribute {name!r}")
    return getattr(import_module(f"bfx.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*_HOMES, "ops"])
