"""What has changed since the run whose manifest is being repeated."""

from collections.abc import Mapping, Sequence
from importlib import metadata
from typing import Any

from bfx.configuration import EARLIER_DEFAULT, input_digests, repeated_manifest
from bfx.pipeline.findings import Findings
from bfx.pipeline.load import Market
from bfx.settings import Settings


def changes_since_manifest(
    settings: Settings, market: Market, axes: Mapping[str, Sequence[Any]] | None = None
) -> Findings:
    if not (earlier := repeated_manifest(settings)):
        return Findings()
    data = "The data, or how it is read," if earlier["format_version"] == 1 else "The data"
    changed = [data] if earlier.get("data") and earlier["data"].get("hash") != market.panel.digest() else []
    now = input_digests(settings, axes)
    changed += [path for path, digest in earlier.get("inputs", {}).items() if now.get(path, digest) != digest]
    notes = [
        f"{name} differs from that of the run in --config, so results may differ too." for name in changed
    ]
    if (version := earlier.get("versions", {}).get("bfx", "0.1.0")) != metadata.version("bfx-backtest"):
        notes.append(
            f"The run in --config was made by bfx {version}. Models, costs or data checks have changed "
            "since, so results may differ; CHANGELOG.md lists how."
        )
    if earlier["format_version"] == 1 and "sigma-gate" in str(earlier.get("settings")):
        notes.append(
            f"sigma-gate is now gate+optimize. In that run it meant {EARLIER_DEFAULT}, which is what is "
            "repeated unless you pass --strategy."
        )
    return Findings(tuple(notes))
