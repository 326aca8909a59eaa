"""A forecast beside what happened: its intervals, and every diagnostic of mu and sigma."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bfx.data.factors.operators import cs_mean, cs_rank
from bfx.engine.forecast.calibration.conformal import (
    GROUPS,
    LEVELS,
    Intervals,
    conformal_widths,
    volatility_fifths,
)
from bfx.engine.forecast.calibration.correlation import (
    daily_correlation,
    known_mean,
    overlap_error,
    pair_sums,
    pearson,
)
from bfx.engine.forecast.calibration.coverage import COUNT, COVERED, SCORE, coverage_table, tally_intervals
from bfx.engine.forecast.calibration.distributions import half_widths, score_dates
from bfx.engine.forecast.forecast import GAUSSIAN, Forecast
from bfx.engine.forecast.timing import Timing
from bfx.kernels import Array

_NINETY = int(np.flatnonzero(LEVELS == 0.9)[0])
_TENTHS = 10
_NAN = np.float32("nan")


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Arrays are (date, asset) float32 on the forecast's rows.

    Intervals learn from `observed`, the returns as the data showed them at the time. Scores use `realized`,
    the same with bad ticks taken out, which takes hindsight. Intervals are judged on every member, and mu
    only on the returns that could have been had.
    """

    forecast: Forecast
    dates: pd.DatetimeIndex
    observed: Array
    realized: Array
    volatility: Array
    timing: Timing
    conformal: bool = True
    fillable: Array | None = None  # Whether the order could have been filled. None if all could.

    @cached_property
    def intervals(self) -> Intervals:
        forecast, widths = self.forecast, np.repeat(self._raw_widths, GROUPS, axis=1)
        if self.conformal:
            errors = self.observed - forecast.mu
            widths = conformal_widths(errors, forecast.sigma, forecast.degrees, self._fifths, self.timing)
        return Intervals(forecast, self.volatility, self._fifths, widths)

    @cached_property
    def headline(self) -> dict[str, float]:
        """The summary's columns that depend on the forecast alone."""
        ninety = self._tally[:, :, _NINETY].sum(axis=(0, 1))
        return {
            "ic": known_mean(self._ic),
            "rank_ic": known_mean(self._rank_ic),
            "rank_ic_error": overlap_error(self._rank_ic, self.timing.horizon),
            "coverage_90": _ratio(ninety[COVERED], ninety[COUNT]),
            "crps": self._row_mean(self._scores[0]),
        }

    def calibration(self, held: Array) -> pd.DataFrame:
        """Coverage by level and slice: calibrated, raw, epistemic alone, and conformal EWMA."""
        forecast, gaussian = self.forecast, _symmetric(self._gaussian)
        epistemic = forecast.sigma * _NAN if forecast.sigma_epistemic is None else forecast.sigma_epistemic
        own = self._errors
        variants = {
            "": (own, forecast.sigma, self.intervals.widths),
            "raw_": (own, forecast.sigma, self._raw_widths),
            "epistemic_": (own, epistemic, gaussian),
            "ewma_": (self._outcomes, self.volatility, self._ewma_widths),
        }
        tallies = {
            prefix: (
                tally_intervals(errors, sigma, widths, self._fifths),
                tally_intervals(np.where(held, errors, _NAN), sigma, widths, self._fifths),
            )
            for prefix, (errors, sigma, widths) in variants.items()
        }
        return coverage_table(self.dates, tallies)

    def tables(self) -> dict[str, pd.DataFrame]:
        """Those that do not depend on what was traded."""
        ranks = self._sigma_ranks()
        return {
            "selective": self._selective(ranks),
            "diagnostics": self._diagnostics(ranks),
            "skill": self.skill(),
            "pit": self.pit(),
            "quantiles": self.quantiles(),
        }

    def _diagnostics(self, of_sigmas: dict[str, Array]) -> pd.DataFrame:
        """One figure a row, beside the same for a zero-mean forecast with EWMA volatility."""
        forecast, horizon, nan = self.forecast, self.timing.horizon, float("nan")
        ewma_scores = score_dates(self._outcomes, self.volatility, self._gaussian)
        rivals = (
            tally_intervals(self._outcomes, self.volatility, widths, self._fifths)
            for widths in (self._ewma_widths, self._conformal_ewma(tilted=True))
        )
        own, symmetric, tilted = (
            _ratio(*tally[:, :, _NINETY].sum(axis=(0, 1))[[SCORE, COUNT]]) for tally in (self._tally, *rivals)
        )
        errors = [self._row_mean(cs_mean(np.square(e))[:, 0]) ** 0.5 for e in (self._errors, self._outcomes)]
        everyone = daily_correlation(self._rank(forecast.mu), self._rank(self.realized))
        rows = [
            ("crps", self._row_mean(self._scores[0]), self._row_mean(ewma_scores[0]), nan),
            ("nll", self._row_mean(self._scores[1]), self._row_mean(ewma_scores[1]), nan),
            ("interval_score_90", own, symmetric, nan),
            ("interval_score_90_both_skewed", own, tilted, nan),
            ("rmse", *errors, nan),
            ("ic", known_mean(self._ic), nan, overlap_error(self._ic, horizon)),
            ("rank_ic", known_mean(self._rank_ic), nan, overlap_error(self._rank_ic, horizon)),
            ("rank_ic_all_members", known_mean(everyone), nan, overlap_error(everyone, horizon)),
        ]
        for name, other in (
            ("abs_error", np.abs(self._errors)),
            ("abs_mu", np.abs(forecast.mu)),
            ("volatility", self.volatility),
        ):
            ranks = self._rank(other)
            for kind, sigma_ranks in of_sigmas.items():
                daily = daily_correlation(sigma_ranks, ranks)
                rows.append((f"{kind}_vs_{name}", known_mean(daily), nan, overlap_error(daily, horizon)))
        return pd.DataFrame(rows, columns=["metric", "value", "ewma", "standard_error"])

    def skill(self) -> pd.DataFrame:
        ninety = self._tally[:, :, _NINETY].sum(axis=1)
        count = ninety[:, COUNT]
        coverage = ninety[:, COVERED] / np.where(count > 0, count, np.nan)
        columns = {
            "ic": self._ic,
            "rank_ic": self._rank_ic,
            "coverage_90": coverage,
            "n": count.astype(np.int64),
        }
        return pd.DataFrame({"date": self.dates, **columns})

    def pit(self) -> pd.DataFrame:
        counts = self._scores[2]
        edges = np.linspace(0, 1, len(counts) + 1)
        return pd.DataFrame({"low": edges[:-1], "high": edges[1:], "share": counts / max(counts.sum(), 1)})

    def quantiles(self) -> pd.DataFrame:
        """Mean forecast and outcome in each tenth of mu, lowest first."""
        count, mu, realized = _sums_by_tenth(self._mu_ranks, self.forecast.mu, self._earned).sum(axis=0).T[:3]
        table = pd.DataFrame({"quantile": np.arange(1, _TENTHS + 1), "mu": mu, "realized": realized})
        table[["mu", "realized"]] = table[["mu", "realized"]].div(count, axis=0)
        return table.assign(n=count.astype(np.int64))

    def _selective(self, of_sigmas: dict[str, Array]) -> pd.DataFrame:
        """RMSE and IC among the names with the lowest sigma, against the share kept."""
        rows, earned = [], self._earned
        for kind, ranks in of_sigmas.items():
            kept = _sums_by_tenth(ranks, self.forecast.mu, earned).cumsum(axis=1)
            for tenth in range(_TENTHS):
                n, _, _, xx, yy, xy = kept[:, tenth].T
                ic = pearson(kept[:, tenth], fewest=3)
                rmse = _ratio((xx - 2 * xy + yy).sum(), n.sum()) ** 0.5
                rows.append((kind, (tenth + 1) / _TENTHS, rmse, known_mean(ic), int(n.sum())))
        return pd.DataFrame(rows, columns=["sigma", "kept", "rmse", "ic", "n"])

    def _rank(self, values: Array) -> Array:
        return cs_rank(np.where(self._unscored, _NAN, values))

    @cached_property
    def _unscored(self) -> Array:
        return np.asarray(np.isnan(self._errors))

    def _row_mean(self, daily_means: Array) -> float:
        counts = self._tally[:, :, 0, COUNT].sum(axis=1)
        return _ratio(np.nansum(daily_means * counts), counts.sum())

    @property
    def _errors(self) -> Array:
        errors: Array = self.realized - self.forecast.mu
        return errors

    @property
    def _outcomes(self) -> Array:
        return np.where(np.isnan(self.forecast.mu), _NAN, self.realized)

    @property
    def _earned(self) -> Array:
        return self._outcomes if self.fillable is None else np.where(self.fillable, self._outcomes, _NAN)

    @cached_property
    def _fifths(self) -> Array:
        return volatility_fifths(np.where(np.isnan(self.forecast.mu), _NAN, self.volatility))

    @cached_property
    def _gaussian(self) -> Array:
        return np.full(len(self.dates), GAUSSIAN)

    @cached_property
    def _raw_widths(self) -> Array:
        return _symmetric(self.forecast.degrees)

    @cached_property
    def _ewma_widths(self) -> Array:
        return self._conformal_ewma(tilted=False)

    def _conformal_ewma(self, tilted: bool) -> Array:
        errors = np.where(np.isnan(self.forecast.mu), _NAN, self.observed)
        return conformal_widths(errors, self.volatility, self._gaussian, self._fifths, self.timing, tilted)

    @cached_property
    def _tally(self) -> Array:
        return tally_intervals(self._errors, self.forecast.sigma, self.intervals.widths, self._fifths)

    @cached_property
    def _scores(self) -> tuple[Array, Array, Array]:
        return score_dates(self._errors, self.forecast.sigma, self.forecast.degrees)

    @property
    def _mu_ranks(self) -> Array:
        return cs_rank(np.where(np.isnan(self._earned), _NAN, self.forecast.mu))

    def _sigma_ranks(self) -> dict[str, Array]:
        forecast = self.forecast
        parts = {
            "sigma": forecast.sigma,
            "sigma_epistemic": forecast.sigma_epistemic,
            "novelty": forecast.novelty,
        }
        return {name: self._rank(part) for name, part in parts.items() if part is not None}

    @cached_property
    def _ic(self) -> Array:
        return daily_correlation(self.forecast.mu, self._earned)

    @cached_property
    def _rank_ic(self) -> Array:
        return daily_correlation(self._mu_ranks, cs_rank(self._earned))


def _symmetric(degrees: Array) -> Array:
    """(date, 1, level, side) widths."""
    return np.repeat(half_widths(degrees, LEVELS)[:, None, :, None], 2, axis=3)


def _ratio(total: float, count: float) -> float:
    return float(total / count) if count else float("nan")


def _sums_by_tenth(ranks: Array, xs: Array, ys: Array) -> Array:
    return pair_sums(xs, ys, np.fmin(ranks * _TENTHS, _TENTHS).astype(np.int32), _TENTHS)
