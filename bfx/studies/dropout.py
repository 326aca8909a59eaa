"""The mc-dropout study: two recipes, and rivals that learn nothing, on factors that may have shifted."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from bfx.engine.forecast.models.model import Prediction, RowWise
from bfx.engine.forecast.models.perceptrons import McDropout
from bfx.engine.forecast.samples import Samples
from bfx.kernels import Array
from bfx.report.pages.blocks import Axis, Chart, Section, Trace
from bfx.report.pages.traces import BLUE, ORANGE, PALETTE, bars, line
from bfx.studies.detectors import distance, norm, separation, set_apart, sigma_of
from bfx.studies.factors import Draw
from bfx.studies.intervals import GAUSSIAN_REACH, LEVELS, coverage, coverage_chart
from bfx.studies.result import Metric, StudyScores
from bfx.threads import in_threads

_TRAINING, _FAMILIAR, _SHIFTED = 2000, 1400, 600  # Rows
_PLAIN_PASSES = 50
_METRICS = (
    Metric("ood_auc", "Chance that a shifted row has the larger epistemic sigma", ".3f", 0.966),
    Metric("ood_sigma_ratio", "Mean epistemic sigma of shifted rows over that of the rest", ".2f", 2.54),
    Metric("dependence_auc", "As ood_auc, when only the factors' correlations have changed", ".3f"),
    Metric("rmse", "Over the whole pool", ".3f", 1.341),
    Metric("rmse_at_70", "Over the 70% of it with the least epistemic sigma", ".3f", 0.801),
    Metric("rmse_drop_at_70", "RMSE saved by abstaining on the most uncertain 30%", ".1%", 0.40),
    Metric("coverage_90", "Fresh unshifted rows inside the 90% interval", ".1%", 0.893),
    Metric("coverage_90_pool", "The same on the pool's 1,400 unshifted rows: a noisier count", ".1%"),
    Metric("coverage_90_epistemic", "Fresh unshifted rows inside it, with the noise left out", ".1%", 0.50),
    Metric("error_correlation", "Of epistemic sigma with |error|, on fresh unshifted rows", ".3f", 0.075),
)
_NOTES = (
    "untrained, input-norm and input-distance learn nothing from labels. Where they match mc-dropout, its "
    "score is no evidence for dropout.",
    "A backtest runs mc-dropout's network and epistemic part, but narrower, on ranks within each date, and "
    "with a noise head. model.epistemic=dropout gives it mc-dropout-plain's epistemic part.",
)


@dataclass(frozen=True)
class DropoutStudy:
    model: McDropout = McDropout(
        steps=1000, epochs=1000, batch=128, learning_rate=1e-2, weight_decay=2.0, width=128, dropout=0.15
    )
    folds: int = 10
    fresh_rows: int = 20_000  # On the pool's 1,400 rows, chance alone moves coverage by 0.8 points.

    def run(self, seed: int) -> StudyScores:
        rng = np.random.default_rng(seed)
        training, network_seed = Draw.of(_TRAINING, rng), int(rng.integers(2**32))
        tests = Draw.of(_FAMILIAR, rng), Draw.of(_SHIFTED, rng, shifted=True), Draw.of(self.fresh_rows, rng)
        product = _cross_fitted(
            self.model, training.ranked_and_clipped(training).samples(network_seed), self.folds
        )
        plain_model = replace(self.model, epistemic="dropout", passes=_PLAIN_PASSES)
        plain = _in_sample(plain_model, training.samples(network_seed))
        trials = {
            "mc-dropout": product.tried_on(rows.ranked_and_clipped(training) for rows in tests),
            "mc-dropout-plain": plain.tried_on(tests),
        }
        scores = {name: trial.scores() for name, trial in trials.items()}
        untrained = replace(self.model, steps=1, learning_rate=1e-30)
        rivals = {
            "untrained": sigma_of(untrained, network_seed),
            "input-norm": norm,
            "input-distance": distance,
        }
        for name, rival in rivals.items():
            scores[name] = separation(rival(training), tests[0], tests[1])
        paired = Draw.paired(_TRAINING, rng), Draw.paired(_FAMILIAR, rng), Draw.paired(_SHIFTED, rng, True)
        detectors = {
            "mc-dropout": sigma_of(self.model, network_seed),
            "mc-dropout-plain": sigma_of(plain_model, network_seed, raw=True),
        }
        for name, detector in (detectors | rivals).items():
            scores[name]["dependence_auc"] = separation(detector(paired[0]), *paired[1:])["ood_auc"]
        return StudyScores(_METRICS, scores, _figures(trials), _NOTES)


@dataclass(frozen=True)
class _Errors:
    """(row,) each."""

    error: Array
    epistemic: Array
    sigma: Array


@dataclass(frozen=True)
class _Recipe:
    predictor: RowWise
    noise: float
    reach: Array  # (level,) half-widths, in sigmas

    def errors(self, rows: Draw) -> _Errors:
        mean, epistemic, _ = self.predictor.function(rows.x)
        return _Errors(rows.y - mean, epistemic, np.hypot(epistemic, self.noise))

    def tried_on(self, tests: Iterable[Draw]) -> "_Trial":
        familiar, shifted, fresh = map(self.errors, tests)
        return _Trial(familiar, shifted, fresh, self.reach)


def _fit(model: McDropout, samples: Samples) -> RowWise:
    return cast(RowWise, model.fit(samples))


def _in_sample(model: McDropout, samples: Samples) -> _Recipe:
    """Gaussian intervals, with the noise of the rows that the network was trained on."""
    predictor = _fit(model, samples)
    return _Recipe(predictor, float((samples.y - predictor.function(samples.x).mean).std()), GAUSSIAN_REACH)


def _cross_fitted(model: McDropout, samples: Samples, folds: int) -> _Recipe:
    """Conformal intervals, from each training row's error under a network that never saw it."""
    parts = np.array_split(np.arange(len(samples)), folds)

    def held_out(part: Array) -> Prediction:
        others = samples.select(np.delete(np.arange(len(samples)), part))
        return _fit(model, others).function(samples.x[part])

    predictions = in_threads(held_out, parts)
    error = samples.y - np.concatenate([prediction.mean for prediction in predictions])
    epistemic = np.concatenate([prediction.epistemic for prediction in predictions])
    noise = float(np.sqrt(max(np.mean(error**2 - epistemic**2), 1e-6)))
    reach = np.quantile(np.abs(error) / np.hypot(epistemic, noise), LEVELS)
    return _Recipe(_fit(model, samples), noise, reach)


@dataclass(frozen=True)
class _Trial:
    """One recipe on the pool, which is `familiar` and `shifted` together, and on the fresh rows."""

    familiar: _Errors
    shifted: _Errors
    fresh: _Errors
    reach: Array

    @property
    def pool_epistemic(self) -> Array:
        return np.concatenate([self.familiar.epistemic, self.shifted.epistemic])

    def rmse(self, kept: float) -> float:
        """Over that share of the pool which has the least epistemic sigma."""
        error = np.concatenate([self.familiar.error, self.shifted.error])[np.argsort(self.pool_epistemic)]
        return float(np.sqrt(np.square(error[: round(kept * len(error))]).mean()))

    def coverage(self, rows: _Errors) -> dict[float, float]:
        return coverage(rows.error / rows.sigma, self.reach)

    def epistemic_coverage(self) -> dict[float, float]:
        return coverage(self.fresh.error / self.fresh.epistemic)

    def scores(self) -> dict[str, float]:
        return {
            **set_apart(self.familiar.epistemic, self.shifted.epistemic),
            "rmse": self.rmse(1),
            "rmse_at_70": self.rmse(0.7),
            "rmse_drop_at_70": 1 - self.rmse(0.7) / self.rmse(1),
            "coverage_90": self.coverage(self.fresh)[0.9],
            "coverage_90_pool": self.coverage(self.familiar)[0.9],
            "coverage_90_epistemic": self.epistemic_coverage()[0.9],
            "error_correlation": np.corrcoef(self.fresh.epistemic, np.abs(self.fresh.error))[0, 1],
        }


def _figures(trials: Mapping[str, _Trial]) -> list[Section]:
    coloured = list(zip(trials.items(), PALETTE, strict=False))
    kept = np.linspace(0.1, 1, 19)
    overlap = Chart(
        "Epistemic sigma",
        "The less the two groups overlap, the better sigma flags a shift.",
        {name: _histograms(trial) for name, trial in trials.items()},
        Axis("Epistemic sigma"),
        Axis("Share of the group", ".0%"),
        layout={"barmode": "overlay", "bargap": 0},
    )
    abstaining = Chart(
        "Abstaining",
        "The pool's most uncertain rows go first. 30% of the pool is shifted.",
        [line(name, kept, list(map(trial.rmse, kept)), colour) for (name, trial), colour in coloured],
        Axis("Share kept", ".0%", mark=0.7),
        Axis("RMSE", ".2f"),
    )
    coverages = {name: trial.coverage(trial.fresh) for name, trial in trials.items()}
    coverages |= {f"{name}, no noise": trial.epistemic_coverage() for name, trial in trials.items()}
    errors = Chart(
        "Error by sigma",
        "Among unshifted rows most error is noise, which epistemic sigma cannot foresee.",
        [bars(name, np.arange(1, 11), _by_tenth(trial.fresh), colour) for (name, trial), colour in coloured],
        Axis("Tenth of epistemic sigma", kind="category"),
        Axis("Mean |error|", ".2f"),
    )
    covering = coverage_chart(coverages, "Without the noise term, intervals are far too narrow.")
    return [Section("Shifted rows", [overlap, abstaining]), Section("Unshifted rows", [covering, errors])]


def _histograms(trial: _Trial) -> list[Trace]:
    edges = np.linspace(0, np.quantile(trial.pool_epistemic, 0.995), 50)
    middles = (edges[:-1] + edges[1:]) / 2
    return [
        bars(name, middles, np.histogram(rows.epistemic, edges)[0] / len(rows.error), colour, opacity=0.7)
        for name, rows, colour in (("unshifted", trial.familiar, BLUE), ("shifted", trial.shifted, ORANGE))
    ]


def _by_tenth(rows: _Errors) -> list[float]:
    return [float(part.mean()) for part in np.array_split(np.abs(rows.error)[np.argsort(rows.epistemic)], 10)]
