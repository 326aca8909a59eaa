"""The newest date's book in a notebook."""

from typing import Any

import pandas as pd

from bfx.report.pages.blocks import Notes, Table
from bfx.report.pages.origin import data_line
from bfx.report.pages.page import render_snippet
from bfx.report.terminal import number, problem_lines

_FIGURES = {"target": "Target", "mu": "Mu", "sigma": "Sigma", "lower_90": "90% low", "upper_90": "90% high"}
_EACH_END = 5


def target_book_snippet(
    manifest: dict[str, Any],
    sentences: list[str],
    book: pd.DataFrame,
    orders: pd.DataFrame,
    problems: pd.DataFrame,
) -> str:
    rows = [
        (row["asset"], *(number(row[name], ".2%") for name in _FIGURES), row["reason"])
        for row in book.drop(book.index[_EACH_END:-_EACH_END]).to_dict("records")
    ]
    title = (
        f"{(book['target'] > 0).sum():,} longs and {(book['target'] < 0).sum():,} shorts, "
        f"gross exposure {book['target'].abs().sum():.0%}"
    )
    title += f"; the first and last {_EACH_END} of .book" if len(rows) < len(book) else ""
    listed = [f"{len(orders):,} orders are in .orders."] if len(orders) else []
    return render_snippet(
        f"Book for {manifest['date']}: {manifest['label']}",
        [
            Notes("Today", [*manifest["warnings"], *sentences]),
            Table(title, "", ("Asset", *_FIGURES.values(), "Reason"), rows, left=(0, 6)),
            Notes(
                "Notes", [*listed, *manifest["notes"][len(manifest["warnings"]) :], *problem_lines(problems)]
            ),
        ],
        subtitle=data_line(manifest),
        synthetic=manifest["data"]["synthetic"],
    )
