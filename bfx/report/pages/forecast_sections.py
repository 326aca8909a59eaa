"""How good a run's forecasts were: sigma's calibration, and mu's skill."""

import pandas as pd
from numpy.typing import ArrayLike

from bfx.report.pages import traces
from bfx.report.pages.answers import ERRORS_95
from bfx.report.pages.blocks import DATES, Axis, Chart, Section, Table, Trace
from bfx.report.pages.over_time import smoothed, window_of
from bfx.report.pages.traces import BLUE, GREY, ORANGE, PURPLE, TEAL
from bfx.report.records.run import RunRecord
from bfx.report.terminal import number

_INTERVALS = {
    "coverage": ("As published", BLUE),
    "raw_coverage": ("Raw sigma", ORANGE),
    "ewma_coverage": ("Volatility alone", TEAL),
    "epistemic_coverage": ("Epistemic only", PURPLE),
}
_SIGMAS = {
    "sigma": ("Total sigma", BLUE),
    "sigma_epistemic": ("Epistemic sigma", PURPLE),
    "novelty": ("Novelty", GREY),
}
_SCORES = {
    "crps": ("CRPS", ".4f"),
    "nll": ("Negative log likelihood", ".3f"),
    "interval_score_90": ("Interval score, 90%", ".4f"),
    "interval_score_90_both_skewed": ("The same, if the rival may skew too", ".4f"),
    "rmse": ("Root mean squared error", ".2%"),
}
_FACTORS = 20


def calibration_section(result: RunRecord) -> Section:
    if not len(result.forecasts):
        return Section("Calibration", [])
    rescaled = "rescaled" if result.manifest["settings"]["conformal"] else "not rescaled"
    return Section(
        "Calibration",
        [
            _reliability(result.calibration),
            _pit(result.pit),
            _coverage_over_time(result.skill),
            _coverage_by_volatility(result.calibration),
            *_diagnostics(result.diagnostics),
        ],
        f"Published intervals are raw sigma's, {rescaled} on past errors. The epistemic part of sigma is the "
        "model's doubt about its own fit, and novelty is how unfamiliar a name's factors look to it.",
    )


def skill_section(result: RunRecord) -> Section:
    if not len(result.forecasts):
        return Section("Forecast skill", [])
    horizon = result.manifest["settings"]["horizon"]
    return Section(
        "Forecast skill",
        [_ic(result), _quantiles(result.quantiles), *_selective(result.selective), _factors(result.factors)],
        f"Mu forecasts each name's {horizon}-bar return against the universe's mean. IC is its correlation "
        "with what followed, among the names that could have been traded.",
    )


def _reliability(calibration: pd.DataFrame) -> Chart:
    overall = calibration[calibration["slice"] == "all"]
    span = [0.0, 1.0] if len(overall) else []
    diagonal = traces.line("Ideal", span, span, GREY, 1, "dot", showlegend=False, hoverinfo="skip")
    return Chart(
        "Reliability",
        "A calibrated interval lies on the dotted line. Below it, intervals are too narrow.",
        [diagonal, *_coverage_lines(overall, overall["level"], "epistemic_coverage")],
        Axis("Share the interval should hold", ".0%"),
        Axis("Share it held", ".1%"),
    )


def _coverage_by_volatility(calibration: pd.DataFrame) -> Chart:
    rows = calibration[(calibration["level"] == 0.9) & calibration["slice"].str.startswith("volatility")]
    fifths = rows["slice"].str.removeprefix("volatility ").replace({"1": "1, calmest", "5": "5, wildest"})
    return Chart(
        "Coverage by volatility",
        "The 90% interval should hold 90% for calm and volatile names alike.",
        _coverage_lines(rows, fifths, "ewma_coverage"),
        Axis("Fifth of names by trailing volatility", kind="category"),
        Axis("Share held", ".1%", mark=0.9, options={"autorangeoptions": {"include": [0.85, 0.95]}}),
    )


def _coverage_lines(rows: pd.DataFrame, x: ArrayLike, rival: str) -> list[Trace]:
    """The published line is drawn on top, since the others often lie under it."""
    return [
        traces.line(name, x, rows[column], colour, mode="lines+markers", zorder=int(column == "coverage"))
        for column, (name, colour) in _INTERVALS.items()
        if column in ("coverage", "raw_coverage", rival) and rows[column].notna().any()
    ]


def _pit(pit: pd.DataFrame) -> Chart | None:
    if not pit["share"].sum() > 0:
        return None
    return Chart(
        "Where outcomes fell in the forecast (PIT)",
        "Flat is right. Tall ends: raw sigma too small. A hump: too large. A tilt: skew.",
        [traces.bars("Outcomes", (pit["low"] + pit["high"]) / 2, pit["share"], traces.faint(BLUE, 0.7))],
        Axis("Percentile of the forecast distribution", ".1%"),
        Axis("Share of outcomes", ".1%", mark=1 / len(pit)),
        layout={"bargap": 0.06},
    )


def _coverage_over_time(skill: pd.DataFrame) -> Chart:
    window = window_of(skill["date"])
    return Chart(
        "Coverage over time",
        f"What the 90% interval held, as a {window:,}-bar average. Dips are spells of overconfidence.",
        [traces.line("Held", skill["date"], smoothed(skill["coverage_90"], window))],
        DATES,
        Axis("Share held", ".1%", mark=0.9, options={"autorangeoptions": {"include": [0.85, 0.95]}}),
    )


def _diagnostics(diagnostics: pd.DataFrame) -> list[Table]:
    rows = diagnostics.set_index("metric").to_dict("index")
    scores = [
        (label, number(rows[name]["value"], spec), number(rows[name]["ewma"], spec))
        for name, (label, spec) in _SCORES.items()
        if name in rows
    ]
    tracks = [
        (
            label,
            *(number(rows[f"{kind}_vs_{other}"]["value"]) for other in ("abs_error", "volatility", "abs_mu")),
        )
        for kind, (label, _) in _SIGMAS.items()
        if f"{kind}_vs_abs_error" in rows
    ]
    return [
        Table(
            "Scores against a simple rival",
            "Lower is better. The rival is a normal around zero with trailing volatility.",
            ("Score", "Model", "Volatility alone"),
            scores,
        ),
        Table(
            "What sigma follows",
            "Rank correlations. Near 1 with volatility, sigma says little that volatility does not.",
            ("Kind", "Size of error", "Volatility", "Size of mu"),
            tracks,
        ),
    ]


def _ic(result: RunRecord) -> Chart:
    skill, summary, window = result.skill, result.summary.iloc[0], window_of(result.skill["date"])
    overall = f"{number(summary['rank_ic'], '.3f')} ± {number(summary['rank_ic_error'], '.3f')}"
    return Chart(
        "IC over time",
        f"A {window:,}-bar average; above zero is skill. Rank IC overall was {overall}.",
        [
            traces.line("Rank IC", skill["date"], smoothed(skill["rank_ic"], window)),
            traces.line("IC", skill["date"], smoothed(skill["ic"], window), GREY, 1),
        ],
        DATES,
        Axis("Correlation", ".3f", mark=0, options={"tickformat": ""}),
    )


def _quantiles(quantiles: pd.DataFrame) -> Chart:
    return Chart(
        "Returns by tenth of the forecast",
        "Before costs. Bars should rise from left to right, and reach the dots if mu is to scale.",
        [
            traces.bars("Outcome", quantiles["quantile"], quantiles["realized"], traces.faint(BLUE, 0.7)),
            traces.dots("Forecast", quantiles["quantile"], quantiles["mu"], ORANGE),
        ],
        Axis("Tenth of mu, lowest first", kind="category"),
        Axis("Mean return", ".2%"),
    )


def _selective(selective: pd.DataFrame) -> list[Chart]:
    def lines(column: str) -> list[Trace]:
        return [
            traces.line(label, rows["kept"], rows[column], colour, mode="lines+markers", showlegend=True)
            for kind, (label, colour) in _SIGMAS.items()
            if len(rows := selective[selective["sigma"] == kind])
        ]

    kept = Axis("Share of names kept, most certain first", ".0%")
    return [
        Chart(
            "Error against the share kept",
            "Lower on the left means that sigma knows where the errors are large.",
            lines("rmse"),
            kept,
            Axis("Root mean squared error", ".2%"),
        ),
        Chart(
            "IC against the share kept",
            "Abstaining pays only if this is higher on the left.",
            lines("ic"),
            kept,
            Axis("IC", ".3f", mark=0, options={"tickformat": ""}),
        ),
    ]


def _factors(factors: pd.DataFrame) -> Chart:
    shown = factors.loc[factors["rank_ic"].dropna().abs().nlargest(_FACTORS).index]
    ic, reach = shown["rank_ic"], ERRORS_95 * shown["rank_ic_error"]
    which = f"The strongest {len(shown)} of {len(factors):,}. " if len(shown) < len(factors) else ""
    error = traces.whiskers(ic, ic - reach, ic + reach)
    return Chart(
        "Factors",
        f"{which}Each one's own Rank IC with its 95% interval. The model can use either sign.",
        [traces.dots("Rank IC", ic, shown["factor"], error_x=error)],
        Axis("Rank IC", ".3f", mark=0, options={"tickformat": ""}),
        Axis(kind="category", options={"range": [len(shown) - 0.5, -0.5], "dtick": 1, "showgrid": True}),
        wide=True,
        height=70 + 18 * len(shown),
    )
