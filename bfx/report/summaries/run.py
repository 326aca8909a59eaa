"""A backtest's summary: PnL and risk beside calibration."""

from typing import Any

import pandas as pd
from rich.console import Group, RenderableType
from rich.table import Table

from bfx.report.cells import HEADERS, interval
from bfx.report.records.run import DECIDING_CONTROLS, RunRecord
from bfx.report.terminal import grid, heading, notices, number, text, warning_lines
from bfx.report.wording import other_notes

_VERDICT_STYLES = {"helps": "bold green", "hurts": "bold red"}


def run_summary(result: RunRecord) -> RenderableType:
    manifest, summary, dates = result.manifest, result.summary.iloc[0], result.returns["date"]
    settings = manifest["settings"]
    timing = f"horizon {settings['horizon']}, lag {settings['lag']}"
    if "windows" in manifest:
        timing += (
            f", train {settings['train']}, refit {settings['refit']}; {len(manifest['factors'])} factors, "
            f"{manifest['windows_trained']} of {manifest['windows']} windows trained"
        )
    span = (
        f"{dates.iloc[0]:%Y-%m-%d} to {dates.iloc[-1]:%Y-%m-%d}, {manifest['data']['bar']} bars "
        f"({number(summary['periods_per_year'], '.1f')} a year), {settings['market']} rules\n{timing}"
    )
    if result.long_only:
        span += f"\nLong-only, so judged against {result.benchmark}"
    sides = Table.grid(padding=(0, 3))
    sides.add_row(_money(summary), _calibration(result) if len(result.forecasts) else "")
    parts = [
        *heading(manifest, manifest["label"]),
        text(span),
        *warning_lines(result.warnings),
        "",
        sides,
        "",
    ]
    if len(result.controls):
        parts += [_gains(result.controls, "control", "Against control", result.gains_in), ""]
    if len(result.steps) > 1:
        parts += [_gains(result.steps, "step", "Step by step", result.gains_in), ""]
    if len(result.forecasts):
        parts += [text(manifest["verdict_sentence"], _VERDICT_STYLES.get(manifest["verdict"], "bold")), ""]
    return Group(*parts, *notices(other_notes(manifest), result.problems))


def _money(summary: "pd.Series[Any]") -> Table:
    predicted = ("  predicted", number(summary["predicted_volatility"], ".1%"))
    ratio = f"{number(summary['information_ratio'])} +/- {number(summary['information_ratio_error'])}"
    excess = [
        ("Excess return a year", number(summary["excess_return"], ".1%")),
        ("Tracking error", number(summary["tracking_error"], ".1%")),
        predicted,
        ("Information ratio", ratio),
    ]
    rows = [
        *(excess if summary["long_only"] else []),
        ("Net Sharpe", f"{number(summary['sharpe'])} +/- {number(summary['sharpe_error'])}"),
        ("Gross Sharpe", number(summary["gross_sharpe"])),
        ("Return a year", number(summary["annual_return"], ".1%")),
        ("Volatility", number(summary["annual_volatility"], ".1%")),
        *([] if summary["long_only"] else [predicted]),
        ("Max drawdown", number(summary["max_drawdown"], ".1%")),
        ("Beta", number(summary["beta"])),
        ("Turnover a year", number(summary["turnover"], ".1f")),
        ("Break-even cost, bp", number(summary["break_even_bps"], ".1f")),
    ]
    return grid(("PnL and risk", ""), rows)


def _calibration(result: RunRecord) -> Table:
    scores = result.diagnostics.set_index("metric").to_dict("index")
    overall = result.calibration[result.calibration["slice"] == "all"].set_index("level").to_dict("index")
    ninety, half = overall.get(0.9, {}), overall.get(0.5, {})

    def beside(row: dict[Any, Any], own: str, ewma: str, spec: str) -> tuple[str, str]:
        return number(row.get(own), spec), number(row.get(ewma), spec)

    def with_error(name: str) -> str:
        return f"{number(scores[name]['value'], '.3f')} +/- {number(scores[name]['standard_error'], '.3f')}"

    rows = [
        ("Rank IC", with_error("rank_ic"), ""),
        ("IC", with_error("ic"), ""),
        ("90% interval covers", *beside(ninety, "coverage", "ewma_coverage", ".1%")),
        ("  uncalibrated", number(ninety.get("raw_coverage"), ".1%"), ""),
        ("  epistemic only", number(ninety.get("epistemic_coverage"), ".1%"), ""),
        ("50% interval covers", *beside(half, "coverage", "ewma_coverage", ".1%")),
        ("Interval score", *beside(scores["interval_score_90"], "value", "ewma", ".4f")),
        ("CRPS", *beside(scores["crps"], "value", "ewma", ".4f")),
    ]
    return grid(("Calibration", "Model", "EWMA"), rows)


def _gains(table: pd.DataFrame, key: str, title: str, measure: str) -> Table:
    rows = [
        (
            row[key],
            number(row[measure]),
            number(row["sharpe_gain"], "+.2f"),
            interval(row["ci_low"], row["ci_high"]),
            number(row["max_drawdown"], ".1%"),
            number(row["turnover"], ".1f"),
            row["verdict"] if isinstance(row["verdict"], str) else "",
            "decides" if key == "control" and row[key] in DECIDING_CONTROLS else "",
        )
        for row in table.to_dict("records")
    ]
    return grid(
        (title, HEADERS[measure], "Gain", "95% interval", "Drawdown", "Turnover", "Verdict", ""),
        rows,
        left=(0, 6, 7),
    )
