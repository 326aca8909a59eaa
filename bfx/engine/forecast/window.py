"""One window of the walk-forward loop: fit a model, and forecast in return units until the next refit."""

from dataclasses import dataclass

import numpy as np

from bfx.data.factors.table import MISSING_RANK
from bfx.engine.forecast.asking import Fitted
from bfx.engine.forecast.dataset import Dataset
from bfx.engine.forecast.forecast import GAUSSIAN
from bfx.engine.forecast.importance import importance
from bfx.engine.forecast.models.model import Model, Prediction, bars_read_by
from bfx.engine.forecast.noise import fit_noise, fit_return_noise
from bfx.engine.forecast.novelty import Answered, novelty
from bfx.engine.forecast.recent_bars import WithBars
from bfx.engine.forecast.samples import FactorInputs, Inputs, Samples
from bfx.engine.forecast.scale import SURVIVAL, held_out_survival
from bfx.engine.forecast.timing import Timing
from bfx.errors import BfxError
from bfx.kernels import Array

_HELD_OUT, _MOST_BLOCKS = 0.08, 10  # The most of a window's dates, and in how many blocks
_REFERENCE_ROWS, _SLOPE_ROWS, _IMPORTANCE_ROWS = 8192, 32_768, 256
_FEWEST_ROWS = 20
_FEW_HORIZONS = 10  # A shorter window holds out its newest dates, where labels overlap on one side only.


@dataclass(frozen=True)
class Window:
    """One fit. It learns from date `start` on, and forecasts dates `first` to `stop` - 1."""

    start: int
    first: int
    stop: int
    timing: Timing
    seed: int
    label: str  # The first forecast date, for messages.

    def digest(self, data: Dataset, with_bars: bool) -> str:
        seen = data.digest(self.start, self.stop, self.timing.matured_by(self.stop - 1), with_bars)
        return repr((self.first - self.start, self.stop - self.start, self.timing, self.seed, seen))


def forecast_window(model: Model, data: Dataset, window: Window, device: str = "cpu") -> dict[str, Array]:
    """For each row to forecast: `signal`, `noise`, `epistemic` and `novelty`. For the fit: the rest.

    `signal` is the return that the model expects if all that it found is real, and `survival` is the share
    of that which the held-out rows bore out.
    """
    timing, offsets = window.timing, data.factors.offsets
    data = data.with_labels_before(timing.matured_by(window.stop - 1))
    future, length = np.arange(offsets[window.first], offsets[window.stop]), bars_read_by(model)
    inside = slice(data.labels_before(window.start), None)
    labelled, when = data.labelled[inside], data.label_dates[inside] - window.start
    held, kept = _split(when, timing.matured_by(window.first) - window.start, timing.horizon)
    held_out, training, labels = labelled[held], labelled[kept], data.label[inside][kept]
    factors = len(data.factors.names)
    if len(training) and not _has_values(data, int(training[0]), offsets[window.stop]):
        return _no_view(data.volatility[future], factors + bool(length))  # As once a second file has expired
    _require_something_to_learn(data, window, training, labels)

    inputs: Inputs = FactorInputs.scaled_on(data.factors, data.dates, training)
    if length:
        inputs = WithBars(inputs, data.bars[0], data.bars[1], length, int(offsets[window.start]))
    history = Samples(inputs, labelled, when, data.label[inside], timing.maturity, window.seed, device)
    samples = Samples(inputs, training, when[kept], labels, timing.maturity, window.seed, device)
    fitted = Fitted(model.fit(samples), history, timing, window.label)

    def answered(rows: Array) -> Answered:
        dates = data.dates[rows] - window.start
        return Answered(fitted.predict(inputs, rows, dates), dates, data.volatility[rows])

    reference = answered(held_out)
    shares = _importance(fitted, history.select(held), factors)
    asked = answered(future)

    some = slice(None, None, len(training) // _SLOPE_ROWS + 1)
    slope = float(np.mean(data.in_units(training[some]) * samples.y[some]))
    signal = slope * reference.prediction.mean
    survival = held_out_survival(signal, data.in_units(held_out), reference.dates, timing.horizon)
    residuals = data.realized[held_out] - survival * signal * data.unit[held_out]
    noise, degrees = _noise(model, data, window, held_out, residuals, reference.prediction, asked.prediction)
    parts = {
        "signal": slope * data.unit[future] * asked.prediction.mean,
        "noise": noise,
        "epistemic": abs(slope) * data.unit[future] * asked.prediction.epistemic,
        "novelty": novelty(reference, asked),
        "survival": np.array([survival]),
        "importance": shares,
    }
    return {name: part.astype(np.float32) for name, part in parts.items()} | {"degrees": np.array([degrees])}


def _split(when: Array, matured: int, horizon: int) -> tuple[Array, Array]:
    """Of the labels dated before `matured`: the places of those held out, and a mask of those trained on.

    Held-out blocks are spread evenly over the dates. Labels that overlap theirs go unused.
    """
    starts = np.searchsorted(when, np.arange(matured + 1, dtype=when.dtype))
    dates = np.flatnonzero(np.diff(starts))
    held, spent = np.zeros(matured, bool), np.zeros(matured, bool)
    budget = max(int(_HELD_OUT * len(dates)), 1)
    blocks = min(max(budget // (4 * horizon), 1), _MOST_BLOCKS)
    length = min(budget // blocks, max(2 * horizon, 8))
    # Never the oldest dates: they lack the slow factors, and beside them every later date would be novel.
    places = ((np.arange(blocks) + 0.5) * len(dates) / blocks).astype(int)
    if len(dates) < _FEW_HORIZONS * horizon:
        places = np.array([len(dates) - length])
    for place in places:
        if len(block := dates[place : place + length]):
            held[block], spent[max(block[0] - horizon + 1, 0) : block[-1] + horizon] = True, True
    chosen = np.concatenate(
        [np.arange(0), *(np.arange(starts[date], starts[date + 1]) for date in np.flatnonzero(held))]
    )
    kept = np.zeros(len(when), bool)
    kept[: starts[-1]] = np.repeat(~spent, np.diff(starts))
    return chosen[:: len(chosen) // _REFERENCE_ROWS + 1], kept


def _has_values(data: Dataset, start: int, stop: int) -> bool:
    ranks = data.factors.ranks[start:stop]
    return bool(ranks[-1].max() > MISSING_RANK or ranks.max() > MISSING_RANK)


def _no_view(volatility: Array, factors: int) -> dict[str, Array]:
    parts = dict.fromkeys(("signal", "epistemic", "novelty"), np.zeros(len(volatility), np.float32))
    of_fit = {"survival": [SURVIVAL], "importance": [0.0] * factors, "degrees": [GAUSSIAN]}
    return parts | {"noise": volatility} | {name: np.array(values) for name, values in of_fit.items()}


def _require_something_to_learn(data: Dataset, window: Window, training: Array, labels: Array) -> None:
    place = f"The window before {window.label}"
    if len(training) < _FEWEST_ROWS:
        raise BfxError(
            f"{place} has {len(training)} rows to train on. Use a later --start, a longer --train, "
            "or data with more assets in the universe. A bar with a volume of 0 gives no row."
        )
    if not labels.any():
        raise BfxError(
            f"{place} has nothing to learn: on every date, all assets have the same return. "
            "bfx ranks assets against each other, so it needs at least two whose prices move."
        )
    if np.isnan(data.factors.values(training[:: len(training) // 4096 + 1])).all():
        raise BfxError(f"{place} has no factor values at all. Check --factors, or use a later --start.")


def _importance(fitted: Fitted, held_out: Samples, factors: int) -> Array:
    """A predictor that is asked date by date gets the last held-out date again, so dates stay in order."""
    last = int(held_out.date[-1])
    rows = (held_out if fitted.row_wise else held_out.between(last, last + 1)).spread(_IMPORTANCE_ROWS)
    owners = np.full(rows.width, factors)  # Recent bars count as one more factor.
    owners[: 2 * factors] = np.tile(np.arange(factors), 2)
    return importance(lambda x: fitted.mean_for(x, last), rows.x, owners, held_out.seed)


def _noise(
    model: Model,
    data: Dataset,
    window: Window,
    held_out: Array,
    residuals: Array,
    reference: Prediction,
    prediction: Prediction,
) -> tuple[Array, int]:
    """The aleatoric deviation of the rows to forecast, and its degrees of freedom.

    Residuals on training rows are too small, so none is used. The head is fitted on whole returns, and then
    shrunk by the share that mu explained on the held-out rows.
    """
    kind, offsets = getattr(model, "noise", "head"), data.factors.offsets
    future = np.arange(offsets[window.first], offsets[window.stop])
    if kind == "constant":
        return np.full(len(future), max(residuals.std(), 1e-6)), GAUSSIAN
    matured = window.timing.matured_by(window.first)
    deviation, degrees = fit_return_noise(data, window.start, matured, by_group=kind == "cluster")
    scale = deviation(held_out)
    whole = max(np.abs(data.realized[held_out] / scale).mean(), 1e-12)
    noise = np.clip(np.abs(residuals / scale).mean() / whole, 0.01, 1) * deviation(future)
    if reference.noise is not None and prediction.noise is not None and reference.noise.std() > 0:
        # The model's own view counts for as much as it added on the held-out rows.
        seen, asked = (
            np.log(own + 1e-6).astype(np.float32)[:, None] for own in (reference.noise, prediction.noise)
        )
        noise *= fit_noise(seen, residuals / scale).effect(asked)
    return noise, degrees
