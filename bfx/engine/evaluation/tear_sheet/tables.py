"""The tables of a tear sheet, from one pass over its factors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np
import pandas as pd

from bfx.data.calendar import periods_per_year
from bfx.data.factors.factor import Bars, Factor
from bfx.data.factors.formulas.graph import sharing
from bfx.data.factors.styles import style_exposures
from bfx.data.factors.table import factor_values
from bfx.data.memory import require_memory
from bfx.data.panel import Panel
from bfx.engine.costs import Costs
from bfx.engine.evaluation.tear_sheet.measures import QUANTILE_COLUMNS, SLICE_COLUMNS, Bench, Measures
from bfx.engine.evaluation.tear_sheet.outcomes import Outcomes
from bfx.engine.evaluation.tear_sheet.overlap import Baseline, rank_correlations, sampled_dates
from bfx.engine.evaluation.tear_sheet.ranks import Ordered
from bfx.engine.evaluation.tear_sheet.significance import holm, p_values
from bfx.engine.trading.venue import Venue
from bfx.kernels import Array
from bfx.threads import in_threads

MOST_NEIGHBOURS = 300  # Of one factor in the table of correlations


@dataclass(frozen=True, eq=False)
class Question:
    factors: Sequence[Factor]
    beyond: Sequence[Factor]
    horizons: Sequence[int]
    quantiles: int
    trials: int


def tear_sheet_tables(
    question: Question,
    panel: Panel,
    venue: Venue,
    costs: Costs,
    jobs: int | None,
    progress: Callable[[str, int, int], None],
) -> dict[str, pd.DataFrame]:
    factors, beyond, bars, rows = question.factors, question.beyond, Bars(panel), venue.rows
    cells = (rows.stop - rows.start) * int(panel.priced_members[rows].sum(axis=1).max())
    needed = cells * (100 + 12 * len(question.horizons) + 4 * len(beyond)) + 60 * panel.close.size
    require_memory(
        needed + 100 * len(factors) * len(panel.dates), f"A tear sheet of {len(factors):,} factors"
    )
    styles = style_exposures(bars)
    outcomes = Outcomes.of(panel, venue, costs, question.horizons, styles.get("liquidity"))
    packing, dates = outcomes.packing, panel.dates[rows]

    def ordered(values: Array) -> Ordered:
        return Ordered.of(packing(values[rows]))

    design = np.ones((len(dates), 1 + len(beyond), packing.used.shape[1]), np.float32)
    for place, factor in enumerate(sharing(beyond, bars), 1):
        design[:, place] = np.nan_to_num(ordered(factor_values(factor, bars)).centred(), copy=False)
    judged = {factor.name: factor for factor in factors}
    baseline = Baseline([own.name if _is_same(own, judged.get(own.name)) else None for own in beyond], design)
    bench = Bench(
        outcomes, baseline, dates.year.to_numpy(), periods_per_year(panel.dates), question.quantiles
    )

    sampled = sampled_dates(packing.used.shape, len(factors))
    samples = np.empty((len(factors) + len(styles), len(sampled), packing.used.shape[1]), np.float32)
    for place, values in enumerate(styles.values(), len(factors)):
        samples[place] = Ordered.of(packing(values[rows])[sampled]).centred()
    shared, started = sharing(factors, bars), count()

    def measure(place: int) -> Measures:
        progress("Factors", next(started), len(factors))
        own = ordered(factor_values(shared[place], bars))
        centred = own.centred()
        samples[place] = centred[sampled]
        return bench.measure(factors[place].name, own, centred)

    measures = [measure(0), *in_threads(measure, range(1, len(factors)), jobs)]  # The first starts the bar.
    names = np.array([factor.name for factor in factors], object)
    matrix = rank_correlations(samples.reshape(len(samples), -1))[: len(names)]
    exposures = {"factor": np.repeat(names, len(styles)), "style": list(styles) * len(names)}
    correlations = _correlations(names, matrix[:, : len(names)])
    return {
        "summary": _summary(measures, question, correlations),
        "daily": _daily(measures, names, dates),
        "slices": pd.DataFrame([row for own in measures for row in own.slices], columns=SLICE_COLUMNS),
        "quantiles": pd.DataFrame(
            [row for own in measures for row in own.quantiles], columns=QUANTILE_COLUMNS
        ),
        "styles": pd.DataFrame(exposures).assign(correlation=matrix[:, len(names) :].ravel()),
        "correlations": correlations,
    }


def _is_same(one: Factor, other: Factor | None) -> bool:
    """A user's `momentum` is not the style of that name."""
    return other is not None and one.about == other.about


def _summary(measures: Sequence[Measures], question: Question, correlations: pd.DataFrame) -> pd.DataFrame:
    summary = pd.DataFrame([own.summary for own in measures])
    for prefix, name in (("", "rank_ic"), ("added_", "added_ic")):
        degrees = summary.pop(f"{prefix}degrees").to_numpy()
        p = p_values(summary[name].to_numpy(), summary[f"{name}_error"].to_numpy(), degrees)
        summary[f"{prefix}p_value"], summary[f"{prefix}p_adjusted"] = p, holm(p, question.trials)
    nearest = correlations.dropna().drop_duplicates("factor")
    nearest = nearest.rename(columns={"other": "nearest", "correlation": "nearest_correlation"})
    summary = summary.merge(nearest, how="left", on="factor")
    return summary.assign(about=[factor.about for factor in question.factors])


def _daily(measures: Sequence[Measures], names: Array, dates: pd.DatetimeIndex) -> pd.DataFrame:
    factor = pd.Categorical(names).repeat(len(dates))
    series = {key: np.concatenate([own.daily[key] for own in measures]) for key in measures[0].daily}
    return pd.DataFrame({"date": np.tile(dates, len(names)), "factor": factor, **series})


def _correlations(names: Array, matrix: Array) -> pd.DataFrame:
    """Each factor's neighbours, the most alike first."""
    distance = -np.nan_to_num(np.abs(matrix))
    np.fill_diagonal(distance, 1)
    others = np.argsort(distance, axis=1, kind="stable")[:, : min(len(names) - 1, MOST_NEIGHBOURS)]
    pairs = {"factor": np.repeat(names, others.shape[1]), "other": names[others.ravel()]}
    return pd.DataFrame(pairs, dtype="str").assign(correlation=np.take_along_axis(matrix, others, 1).ravel())
