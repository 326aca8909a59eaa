"""Which factors the model leaned on, and how that changed from fit to fit."""

from bfx.report.pages import traces
from bfx.report.pages.blocks import DATES, Axis, Chart, Section
from bfx.report.pages.traces import BLUE, PALETTE
from bfx.report.records.run import RunRecord

_SHOWN, _FOLLOWED = 15, 5


def importance_section(result: RunRecord) -> Section:
    title = "What the model relies on"
    if not len(result.importance):
        return Section(title, [])
    shares = result.importance.pivot(index="date", columns="factor", values="importance")
    top = shares.mean().nlargest(_SHOWN)
    which = f"The top {len(top)} of {shares.shape[1]:,}. " if len(top) < shares.shape[1] else ""
    ranking = Chart(
        "Importance",
        f"{which}Dots are the mean over the fits, and whiskers their range.",
        [
            traces.dots(
                "Importance",
                top,
                top.index,
                BLUE,
                error_x=traces.whiskers(top, shares[top.index].min(), shares[top.index].max()),
            )
        ],
        Axis("Share", ".1%", mark=0),
        Axis(kind="category", options={"range": [len(top) - 0.5, -0.5], "dtick": 1, "showgrid": True}),
        height=340,
    )
    history = Chart(
        "Importance by fit",
        "A factor that comes and goes may have been luck.",
        [
            traces.line(name, shares.index, shares[name], colour, mode="lines+markers")
            for name, colour in zip(top.index[:_FOLLOWED], PALETTE, strict=False)
        ],
        DATES,
        Axis("Share", ".1%", mark=0),
        height=340,
    )
    return Section(
        title,
        [ranking, history if len(shares) > 1 else None],
        "A factor's importance is its share of how far forecasts move when one factor at a time is shuffled. "
        "It shows use, not profit, and factors that resemble each other split it.",
    )
