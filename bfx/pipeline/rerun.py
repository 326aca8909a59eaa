"""What has changed since the run whose manifest is being repeated."""

from bfx.configuration import recorded_data
from bfx.pipeline.findings import Findings
from bfx.pipeline.load import Market
from bfx.settings import Settings


def changes_since_manifest(settings: Settings, market: Market) -> Findings:
    if (earlier := recorded_data(settings)) and earlier.get("hash") != market.panel.digest():
        return Findings(("The data differs from that of the run in --config, so results may differ too.",))
    return Findings()
