"""The first stage: read the data and check it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from bfx.data.as_of import join_as_of
from bfx.data.checks import Inspection, inspect
from bfx.data.panel import Panel
from bfx.data.readers import ReadOptions, read_panel
from bfx.data.synthetic import synthetic_market
from bfx.pipeline.findings import Findings
from bfx.pipeline.process import Process
from bfx.settings import DataSettings, LoadSettings


@dataclass(frozen=True, eq=False)
class Market:
    """The first hand-off."""

    inspection: Inspection
    findings: Findings

    @property
    def panel(self) -> Panel:
        """For decisions: its rows up to t depend on no later row."""
        return self.inspection.panel

    @property
    def settled(self) -> Panel:
        """Repaired with hindsight: for the ledger and the final scoring only."""
        return self.inspection.settled


def describe(panel: Panel) -> dict[str, Any]:
    """The manifest's record of the data."""
    facts = {"name": panel.name, "synthetic": panel.synthetic, "hash": panel.digest(), "bar": panel.bar}
    return facts | {"assets": len(panel.assets), "bars": len(panel.dates)}


def read_options(settings: DataSettings) -> ReadOptions:
    return ReadOptions(
        settings.column or {},
        settings.date_format,
        settings.encoding,
        settings.separator,
        settings.decimal,
        settings.sheet,
        settings.universe,
    )


def side_options(settings: DataSettings) -> ReadOptions:
    """For a run's other files, which need not be saved as the prices were."""
    return ReadOptions(settings.column or {})


def factor_requests(settings: LoadSettings) -> list[Any]:
    listed = settings.factors if isinstance(settings.factors, list | tuple) else [settings.factors]
    split = [item.split(",") if isinstance(item, str) else [item] for item in listed]
    return [
        item.strip() if isinstance(item, str) else item for items in split for item in items if item != ""
    ]


def load(settings: LoadSettings, process: Process, strategies: Sequence[Any] = ()) -> Market:
    """`strategies` are those that will trade on the data: a user's own code may read any column."""
    requests = factor_requests(settings)
    own_code = any(not isinstance(item, str) or ".py:" in item for item in (*requests, *strategies))
    patterns = ["*"] if own_code else requests
    with process.stage("reading"):
        if settings.data is None:
            panel = synthetic_market().panel
        else:
            panel = read_panel(settings.data, read_options(settings), extra=patterns)
        if settings.factor_data is not None:
            panel = join_as_of(
                panel, settings.factor_data, patterns, settings.factor_delay, side_options(settings)
            )
        return Market(inspect(panel), Findings(panel.notes))
