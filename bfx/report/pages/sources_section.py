"""Where a run's return and risk came from."""

import pandas as pd

from bfx.report.cells import day
from bfx.report.explanation import Explanation
from bfx.report.pages import traces
from bfx.report.pages.blocks import DATES, Axis, Chart, Section, Table
from bfx.report.pages.over_time import smoothed, window_of
from bfx.report.pages.traces import BLUE, GREY, ORANGE, PURPLE, RED
from bfx.report.records.run import RunRecord
from bfx.report.terminal import number
from bfx.report.wording import benchmark_of

_KINDS = {
    "selection": ("Stock selection", BLUE),
    "style": ("Styles", ORANGE),
    "sector": ("Sectors", PURPLE),
    "market": ("Market", GREY),
    "cost": ("Costs", RED),
}
_SECTORS = 3


def sources_section(result: RunRecord, whole: Explanation | None) -> Section:
    if whole is None:
        return Section("Sources", [])
    rows = result.attribution
    rows = rows[(rows["kind"] != "market") | (rows["source"] != "benchmark")]
    kinds = rows.groupby(["date", "kind"])["return"].sum().unstack()
    kinds = kinds[[kind for kind in _KINDS if kind in kinds]]
    relative = " Everything is relative to the benchmark's weights." if result.long_only else ""
    if result.long_only and result.manifest["settings"]["benchmark"]:
        relative = (
            " Everything is relative to the universe's weights (benchmark_weight, else market_cap, else "
            f"equal), and not to {benchmark_of(result.manifest)}, so its tracking error differs."
        )
    return Section(
        "Sources",
        [_summed(kinds), _by_source(whole), _by_year(kinds), _exposures(result.exposures)],
        f"Stock selection is what the market, styles and sectors leave unexplained.{relative} "
        "The command “bfx explain” does this for any period.",
    )


def _summed(kinds: pd.DataFrame) -> Chart:
    return Chart(
        "Return by source",
        "Each bar's return, summed from the start without compounding.",
        [
            traces.line(name, kinds.index, kinds[kind].cumsum(), colour)
            for kind, (name, colour) in _KINDS.items()
            if kind in kinds
        ],
        DATES,
        Axis("Sum of returns", ".1%", mark=0),
        wide=True,
    )


def _by_source(whole: Explanation) -> Table:
    sources = whole.sources
    risk = "tracking_error" if "tracking_error" in sources else "volatility"
    largest = set(sources["return"][sources["kind"] == "sector"].abs().nlargest(_SECTORS).index)

    def label(place: int, kind: str, name: str) -> str:
        if kind == "sector":
            return f"Sector {name}" if place in largest else "Other sectors"
        return {"style": f"{name.capitalize()} style", "market": name.capitalize()}.get(kind, _KINDS[kind][0])

    names = pd.Series([label(*row) for row in sources[["kind", "source"]].itertuples()])
    parts = sources[["return", risk]].groupby(names).sum().reindex(names.drop_duplicates(keep="last"))
    parts.loc["Total"] = parts.sum()
    return Table(
        "The whole run",
        f"{day(whole.start)} to {day(whole.end)}, compounded. Risk is a year, and both columns add up.",
        ("Source", "Return", risk.replace("_", " ").capitalize()),
        [(name, number(gain, "+,.1%"), number(share, ".2%")) for name, gain, share in parts.itertuples()],
    )


def _by_year(kinds: pd.DataFrame) -> Table:
    years = kinds.groupby(pd.DatetimeIndex(kinds.index).year).sum()
    return Table(
        "Sources by year",
        "Sums of each bar's return.",
        ("Year", *(_KINDS[kind][0] for kind in years.columns)),
        [(year, *(number(value, "+.1%") for value in values)) for year, *values in years.itertuples()],
    )


def _exposures(exposures: pd.DataFrame) -> Chart:
    styles = exposures[exposures["kind"] == "style"].pivot(index="date", columns="source", values="exposure")
    window = window_of(styles.index.to_series())
    return Chart(
        "Style exposures",
        f"Weights times standardised styles, as a {window:,}-bar average. Zero is neutral.",
        [
            traces.line(str(name).capitalize(), styles.index, smoothed(own, window), colour, 1.3)
            for (name, own), colour in zip(styles.items(), traces.PALETTE, strict=False)
        ],
        DATES,
        Axis("Deviations", ".2f", mark=0, options={"tickformat": ""}),
        wide=True,
    )
