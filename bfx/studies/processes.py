"""The neural-process study: three processes between a network without context and the exact posterior."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bfx.engine.forecast.networks import backpropagation
from bfx.engine.forecast.networks.adamw import Course
from bfx.engine.forecast.networks.dropout import DropoutNetwork
from bfx.engine.forecast.networks.point_processes import (
    AttentivePointProcess,
    ConditionalPointProcess,
    LatentPointProcess,
)
from bfx.engine.forecast.networks.training import train
from bfx.kernels import Array
from bfx.report.pages.blocks import Axis, Chart, Section, Trace
from bfx.report.pages.traces import GREY, PALETTE, RED, band, dots, line
from bfx.studies.curves import EDGE, GRID, Tasks, exact_posterior, training_batches
from bfx.studies.intervals import GAUSSIAN_REACH, LEVELS, coverage, coverage_chart
from bfx.studies.result import Metric, StudyScores
from bfx.threads import in_threads

_Posterior = Callable[[Tasks, Array], tuple[Array, Array]]  # Mean and deviation, (task, point), at (point,)

_PROCESSES = {"cnp": ConditionalPointProcess, "np": LatentPointProcess, "anp": AttentivePointProcess}
_MODELS = (*_PROCESSES, "mlp", "gp")
_SCORED_POINTS = range(8, 16)
_NARROWING_POINTS = (3, 5, 8, 12, 20, 30)
_SHOWN_POINTS = 10
_REACH_95 = GAUSSIAN_REACH[LEVELS.index(0.95)]
_METRICS = (
    Metric("coverage_95", "Points off the context inside the 95% interval", ".1%", 0.93),
    Metric("coverage_95_raw", "The same before sigma is scaled on held-out functions", ".1%"),
    Metric("nll", "Negative log likelihood of a point off the context; lower is better", ".2f"),
    Metric("ood_sigma_ratio", "Mean sigma at x > 4, beyond any context, over that at |x| <= 4", ".2f", 1.20),
    Metric("sigma_narrowing", "Mean sigma at x = 0 with 3 context points over that with 30", ".2f", 0.93),
)
_NOTES = (
    "A backtest runs none of these networks. Its cnp, np and anp share their decoder and training loop, but "
    "encode whole dates and have another epistemic part, so these scores do not carry over.",
)


@dataclass(frozen=True)
class ProcessStudy:
    steps: int = 3000
    tasks: int = 32  # Functions in a step
    targets: int = 24  # Points of each
    width: int = 64
    learning_rate: float = 5e-3
    scored_tasks: int = 400  # For each size of context; as many again set sigma's scale

    def run(self, seed: int) -> StudyScores:
        rng = np.random.default_rng(seed)
        network_seed = int(rng.integers(2**32))
        held_out, scored, narrowing = (
            [Tasks.draw(self.scored_tasks, points, rng) for points in sizes]
            for sizes in (_SCORED_POINTS, _SCORED_POINTS, _NARROWING_POINTS)
        )

        def trial(name: str) -> _Trial:
            posterior = self._fit(name, network_seed)
            scale = 1.0 if name == "gp" else _scale(posterior, held_out)
            return _Trial.of(posterior, scale, scored, narrowing)

        trials = dict(zip(_MODELS, in_threads(trial, _MODELS), strict=True))
        scores = {name: trial.scores() for name, trial in trials.items()}
        return StudyScores(_METRICS, scores, _figures(trials, Tasks.draw(1, _SHOWN_POINTS, rng)), _NOTES)

    def _fit(self, name: str, seed: int) -> _Posterior:
        """Every network meets the same training functions."""
        if name == "gp":
            return exact_posterior
        batches = training_batches(self.tasks, self.targets, np.random.default_rng(seed))
        course = Course(self.steps, self.learning_rate, 0.0)
        if name == "mlp":
            blind = DropoutNetwork(1, self.width, 0.0, seed)
            rows = ((x.reshape(-1, 1), y.ravel()) for _, _, x, y in batches)
            backpropagation.train(blind, rows, course)
            return lambda tasks, x: (
                np.tile(blind.predict(x[:, None])[0], (len(tasks.y), 1)),
                np.ones((len(tasks.y), len(x))),
            )
        process = _PROCESSES[name](self.width, seed)
        train(process, batches, course)
        return lambda tasks, x: process.predict(*tasks.context, np.tile(x, (len(tasks.y), 1)))


def _on_grid(posterior: _Posterior, groups: Sequence[Tasks]) -> tuple[Array, Array, Array]:
    """Error, deviation and whether the point is off the context, each (task, grid point)."""
    means, deviations = zip(*(posterior(tasks, GRID) for tasks in groups), strict=True)
    error = np.concatenate([tasks.y for tasks in groups]) - np.concatenate(means)
    return error, np.concatenate(deviations), np.concatenate([tasks.hidden for tasks in groups])


def _scale(posterior: _Posterior, held_out: Sequence[Tasks]) -> float:
    """The one multiplier of sigma at which 95% intervals hold 95% of the held-out points."""
    error, deviation, hidden = _on_grid(posterior, held_out)
    return float(np.quantile(np.abs(error / deviation)[hidden], 0.95) / _REACH_95)


@dataclass(frozen=True)
class _Trial:
    posterior: _Posterior
    scale: float
    standardised: Array  # (point,) errors off the context, in sigmas
    nll: float
    profile: Array  # (grid point,) mean sigma
    at_zero: Array  # (context size,) mean sigma at x = 0

    @classmethod
    def of(
        cls, posterior: _Posterior, scale: float, scored: Sequence[Tasks], narrowing: Sequence[Tasks]
    ) -> "_Trial":
        error, deviation, hidden = _on_grid(posterior, scored)
        sigma = scale * deviation.astype(np.float64)
        standardised = (error / sigma)[hidden]
        nll = np.mean(standardised**2 / 2 + np.log(sigma[hidden] * np.sqrt(2 * np.pi)))
        at_zero = scale * np.array([posterior(tasks, np.zeros(1))[1].mean() for tasks in narrowing])
        return cls(posterior, scale, standardised, float(nll), sigma.mean(axis=0), at_zero)

    def scores(self) -> dict[str, float]:
        return {
            "coverage_95": coverage(self.standardised)[0.95],
            "coverage_95_raw": coverage(self.standardised * self.scale)[0.95],
            "nll": self.nll,
            "ood_sigma_ratio": self.profile[GRID > EDGE].mean() / self.profile[abs(GRID) <= EDGE].mean(),
            "sigma_narrowing": self.at_zero[0] / self.at_zero[-1],
        }

    def sketch(self, task: Tasks, colour: str) -> list[Trace]:
        mean, deviation = (part[0] for part in self.posterior(task, GRID))
        reach = _REACH_95 * self.scale * deviation
        return [
            *band("95% interval", GRID, mean - reach, mean + reach, colour),
            line("mean", GRID, mean, colour),
            line("truth", GRID, task.y[0], GREY, dash="dash"),
            dots("context", task.context[0][0], task.context[1][0], RED),
        ]


def _figures(trials: Mapping[str, _Trial], shown: Tasks) -> list[Section]:
    coloured = list(zip(trials.items(), PALETTE, strict=False))
    example = Chart(
        "One unseen function",
        "The band should pinch at the context points, and open between and beyond them.",
        {name: trial.sketch(shown, colour) for (name, trial), colour in coloured},
        Axis("x"),
        Axis("y"),
        wide=True,
        height=340,
    )
    profile = Chart(
        "Sigma along x",
        "No context point lies beyond 4 on either side.",
        [line(name, GRID, trial.profile, colour) for (name, trial), colour in coloured],
        Axis("x", mark=EDGE),
        Axis("Mean sigma", ".1f"),
    )
    narrowing = Chart(
        "Sigma as evidence grows",
        "At x = 0. Attention can tell how near the nearest points are.",
        [line(name, _NARROWING_POINTS, trial.at_zero, colour) for (name, trial), colour in coloured],
        Axis("Context points"),
        Axis("Mean sigma", kind="log", options={"tickvals": [0.01, 0.03, 0.1, 0.3, 1]}),
    )
    covering = coverage_chart(
        {name: coverage(trial.standardised) for name, trial in trials.items()},
        "Sigma is scaled for 95% on held-out functions; the other levels test its shape.",
    )
    return [Section("Predictions", [example]), Section("Sigma", [profile, narrowing, covering])]
