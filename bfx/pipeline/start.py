"""How every command begins: refuse what is plainly wrong, load the market, and suit the settings to it."""

from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from bfx.errors import BfxError
from bfx.folders import require_free
from bfx.pipeline.defaults import suited_to
from bfx.pipeline.load import Market, load
from bfx.pipeline.process import Process
from bfx.pipeline.rerun import changes_since_manifest
from bfx.pipeline.trade import strategy_of
from bfx.pipeline.training import trainers
from bfx.settings import Settings

_Settings = TypeVar("_Settings", bound=Settings)


def start(settings: _Settings, process: Process) -> tuple[_Settings, Market]:
    _refuse_early(settings)
    market = load(settings, process, [settings.strategy])
    settings, chosen = suited_to(settings, market.panel)
    findings = market.findings + changes_since_manifest(settings, market) + chosen
    return settings, replace(market, findings=findings)


def _refuse_early(settings: Settings) -> None:
    """Raise for whatever is wrong that needs no data to see."""
    if settings.forecasts is not None and settings.weights is not None:
        raise BfxError("--forecasts and --weights exclude each other: weights skip the strategy as well.")
    if settings.out is not None:
        require_free(Path(settings.out).expanduser(), settings.overwrite)
    trainers(settings)
    strategy_of(settings)
