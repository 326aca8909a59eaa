"""The three questions that open a run's page, answered in words."""

import math
from dataclasses import replace
from typing import Any

import pandas as pd

from bfx.report.cells import HEADERS
from bfx.report.pages.blocks import Answer, Tone
from bfx.report.records.run import RunRecord
from bfx.report.terminal import number
from bfx.report.wording import doubts_of

ERRORS_95 = 1.96  # Standard errors on each side of a 95% interval
_FEWEST_BARS = 24  # Below this a standard error is itself a guess.
_FEWEST_OUTCOMES = 400  # That do not overlap
# How far coverage may stray from its level, unless chance allows more
_OVERALL_MISS, _SLICE_MISS = 0.02, 0.04
_WORST_SCORE = 1.2  # Of the 90% interval, as a multiple of trailing volatility's
_VERDICTS: dict[str | None, tuple[str, Tone]] = {
    "helps": ("Yes", "good"),
    "hurts": ("No, it hurt", "bad"),
    "no evidence": ("No evidence", "unclear"),
    None: ("Not used", "unclear"),
}


def run_answers(result: RunRecord) -> list[Answer]:
    money = _excess(result) if result.long_only else _money(result.summary.iloc[0])
    calibration, sigma = _calibration(result), _sigma(result)
    if not doubts_of(result.manifest):
        return [money, calibration, sigma]
    # With a profit in doubt, nothing on the first screen says yes.
    if money.word.startswith("Yes"):
        outcome = money.sentence.partition(" The 95% interval")[0]
        sentence = f"{outcome} But that may not be real: see the warning above."
        money = replace(money, word="Only on paper", sentence=sentence, tone="bad")
    if calibration.word == "Yes":
        calibration = replace(calibration, word="Calibrated")
    return [
        money,
        calibration,
        replace(sigma, word="Only on paper", tone="unclear") if sigma.word == "Yes" else sigma,
    ]


def _excess(result: RunRecord) -> Answer:
    summary = result.summary.iloc[0]
    gained = summary["excess_return"]
    outcome = (
        f"This long-only book {'trailed' if gained <= 0 else 'beat'} {result.benchmark} "
        f"by {number(abs(gained), '.1%')} a year."
    )
    word, tone, sentence = _in_words(summary, "information_ratio", gained, outcome)
    figures = [
        ("Excess return", number(summary["excess_return"], "+.1%")),
        ("Tracking error", number(summary["tracking_error"], ".1%")),
        ("Information ratio", number(summary["information_ratio"])),
    ]
    return Answer("Did it beat its benchmark after costs?", word, sentence, figures, tone)


def _money(summary: "pd.Series[Any]") -> Answer:
    total = summary["total_return"]
    outcome = f"It {'lost' if total < 0 else 'made'} {number(abs(total), ',.1%')} in all."
    word, tone, sentence = _in_words(summary, "sharpe", total, outcome)
    short = summary["bars"] < summary["periods_per_year"]  # Less than a year is not worth annualising.
    label, column = ("Return in all", "total_return") if short else ("Return a year", "annual_return")
    figures = [
        (label, number(summary[column], "+.1%")),
        ("Sharpe ± error", f"{number(summary['sharpe'])} ± {number(summary['sharpe_error'])}"),
        ("Drawdown", number(summary["max_drawdown"], ".1%")),
    ]
    return Answer("Did it make money after costs?", word, sentence, figures, tone)


def _in_words(summary: "pd.Series[Any]", ratio: str, gained: float, outcome: str) -> tuple[str, Tone, str]:
    reach = ERRORS_95 * summary[f"{ratio}_error"]
    low, high = summary[ratio] - reach, summary[ratio] + reach
    if summary["ruined"]:
        return "No, it lost everything", "bad", "Equity reached zero, and the run stops there."
    if summary["turnover"] == 0:
        return "Nothing was traded", "unclear", "The book stayed in cash throughout."
    if summary["bars"] < _FEWEST_BARS or not math.isfinite(low):
        return (
            "Too little to tell",
            "unclear",
            f"{outcome} These {summary['bars']:,} bars cannot tell skill from luck.",
        )
    name = "Sharpe ratio" if ratio == "sharpe" else "information ratio"
    interval = f"{outcome} The 95% interval on its {name} is {low:.2f} to {high:.2f}"
    if gained <= 0:
        doubt = ", all below zero." if high < 0 else ", so the loss may be bad luck."
        before = f" Before costs the ratio was {number(summary['gross_sharpe'])}."
        return "No", "bad", interval + doubt + (before if ratio == "sharpe" else "")
    if low <= 0:
        return "Yes, but it may be luck", "unclear", f"{interval}, which includes zero."
    return (
        "Yes",
        "good",
        f"{interval}, clear of zero. That does not allow for other settings that were tried.",
    )


def _calibration(result: RunRecord) -> Answer:
    question, table = "Was sigma calibrated?", result.calibration
    if not len(result.forecasts):
        return Answer(question, "No forecasts", "The weights were supplied, so there is no sigma to check.")
    overall, ninety = table[table["slice"] == "all"], table[table["level"] == 0.9].set_index("slice")
    if pd.isna(ninety["coverage"].get("all")):
        return Answer(question, "Too little to tell", "No forecast has an outcome yet.")
    everyone = ninety.to_dict("index")["all"]
    fifths = ninety["coverage"][ninety.index.str.startswith("volatility")]
    separate = everyone["n"] / result.manifest["settings"]["horizon"]
    word, tone, reason = _calibration_in_words(overall, fifths, separate, everyone)
    sentence = f"Sigma, each forecast's error bar, gave 90% intervals that held {everyone['coverage']:.1%} "
    sentence += f"of {everyone['n']:,} outcomes{reason}"
    figures = [
        ("Coverage", number(everyone["coverage"], ".1%")),
        ("Before rescaling", number(everyone["raw_coverage"], ".1%")),
        ("Rank IC", number(result.summary["rank_ic"].iloc[0], ".3f")),
    ]
    return Answer(question, word, sentence, figures, tone)


def _calibration_in_words(
    overall: pd.DataFrame, fifths: "pd.Series[float]", outcomes: float, ninety: dict[Any, Any]
) -> tuple[str, Tone, str]:
    """Conformal adjustment gives almost any sigma the right coverage, so width and raw sigma count too."""

    def worst_miss(column: str) -> tuple[float, str]:
        row = overall.iloc[int((overall[column] - overall["level"]).abs().to_numpy().argmax())]
        return row[column] - row["level"], f"{row['level']:.0%} intervals held {row[column]:.1%}"

    (miss, worst), (raw_miss, raw_worst) = worst_miss("coverage"), worst_miss("raw_coverage")
    spread = f"{fifths.min():.1%} to {fifths.max():.1%} across calm and volatile names"
    if outcomes < _FEWEST_OUTCOMES:
        return "Too little to tell", "unclear", ", which is too few to judge by."
    if abs(miss) > max(_OVERALL_MISS, _chance_miss(0.5, outcomes)):
        return f"No, too {'wide' if miss > 0 else 'narrow'}", "bad", f". At the worst level, the {worst}."
    if ninety["interval_score"] > _WORST_SCORE * ninety["ewma_interval_score"]:
        return (
            "No, volatility does better",
            "bad",
            f". But they were {ninety['width']:.1%} wide against {ninety['ewma_width']:.1%} from trailing "
            f"volatility alone, and scored {ninety['interval_score'] / ninety['ewma_interval_score']:.1f} "
            "times as badly.",
        )
    if (fifths - 0.9).abs().max() > max(_SLICE_MISS, _chance_miss(0.9, outcomes / 5)):
        return "Only on average", "unclear", f", but {spread}."
    if abs(raw_miss) > _SLICE_MISS:
        return (
            "After adjustment",
            "unclear",
            f". That took rescaling on past errors: raw sigma's {raw_worst}.",
        )
    return "Yes", "good", ", for calm and volatile names alike."


def _chance_miss(level: float, outcomes: float) -> float:
    return ERRORS_95 * math.sqrt(level * (1 - level) / outcomes)


def _sigma(result: RunRecord) -> Answer:
    word, tone = _VERDICTS[result.verdict]
    figures = []
    for blind in result.controls[result.controls["control"] == "mu"].to_dict("records"):
        figures = [
            (f"{HEADERS[result.gains_in]} with sigma", number(result.summary[result.gains_in].iloc[0])),
            ("Without", number(blind[result.gains_in])),
            ("Gain", number(blind["sharpe_gain"], "+.2f")),
        ]
    return Answer("Did sigma help?", word, result.manifest["verdict_sentence"], figures, tone)
