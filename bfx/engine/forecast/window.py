"""One window of the walk-forward loop: fit a model, and forecast in return units until the next refit."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import xxhash

from bfx.data.factors.table import MISSING_RANK, RANK_STEPS
from bfx.engine.forecast.dataset import Dataset
from bfx.engine.forecast.forecast import GAUSSIAN
from bfx.engine.forecast.models.model import Model, Prediction, Predictor, RowWise
from bfx.engine.forecast.noise import fit_noise
from bfx.engine.forecast.samples import FactorInputs, Inputs, Query, Samples
from bfx.engine.forecast.timing import Timing
from bfx.errors import BfxError
from bfx.kernels import Array

_HELD_OUT = 0.08  # Of the window's rows. The oldest are held out, since the newest teach the most.
_REFERENCE_ROWS = 24_576
_NOISE_ROWS = 24_576
_FEWEST_ROWS = 20
_CHUNK = 2048
# Belief about the share of a fitted signal that survives out of sample: mean, deviation and floor.
_SURVIVAL, _SURVIVAL_SPREAD, _SURVIVAL_FLOOR = 0.5, 0.3, 0.05


@dataclass(frozen=True)
class Window:
    """All that one fit may see. Dates count from the window's start; forecasts begin at `first`."""

    data: Dataset
    first: int
    timing: Timing
    seed: int
    label: str  # The first forecast date, for messages.

    def digest(self) -> str:
        state = xxhash.xxh3_128(
            repr((self.first, self.timing, self.seed, self.data.factors.gaps.shape)).encode()
        )
        for array in self.data.arrays():
            state.update(array.data)
        return state.hexdigest()


def forecast_window(model: Model, window: Window, device: str = "cpu") -> dict[str, Array]:
    """mu, sigma, sigma_epistemic and novelty for each row from `first` on, and `degrees` for the fit."""
    data, dates = window.data, window.data.factors.dates()
    matured = window.timing.matured_by(window.first)
    ordered = data.ordered()
    labelled = ordered[np.isfinite(data.label[ordered])]
    when = dates[labelled]
    past = int(np.searchsorted(when, np.int32(matured)))
    last_held = when[int(_HELD_OUT * past)] if past else 0
    held, purged = np.searchsorted(
        when, np.array([last_held + 1, last_held + window.timing.horizon], np.int32)
    )
    held_out, training = labelled[: held : held // _REFERENCE_ROWS + 1], labelled[purged:past]
    future = np.arange(data.factors.offsets[window.first], data.factors.offsets[-1])
    # No factor has a value, as once a second file has expired.
    if len(future) and len(training) and data.factors.ranks[training[0] :].max() == MISSING_RANK:
        nothing, sigma = np.zeros(len(future), np.float32), data.volatility[future]
        parts = {"mu": nothing, "sigma": sigma, "sigma_epistemic": nothing, "novelty": nothing}
        return parts | {"degrees": np.array([GAUSSIAN])}
    _require_something_to_learn(window, training)

    inputs = FactorInputs.scaled_on(data.factors, dates, training)
    history = Samples(
        inputs, labelled, when, data.label[labelled], window.timing.maturity, window.seed, device
    )
    predictor = model.fit(history.select(slice(purged, past)))
    reference, prediction = (
        _predict(predictor, inputs, rows, dates[rows], history, window) for rows in (held_out, future)
    )

    scaled = np.clip(data.realized[training] / data.unit[training], -5, 5)
    full_slope = float(np.mean(scaled * data.label[training]))
    slope = full_slope * _survival(reference.mean * full_slope, data, held_out, dates, window.timing)
    residuals = data.realized[held_out] - slope * data.unit[held_out] * reference.mean
    if getattr(model, "noise", "head") == "constant":
        noise, degrees = np.full(len(future), max(residuals.std(), 1e-6)), GAUSSIAN
    else:
        noise, degrees = _noise(data, matured, held_out, residuals, future, reference, prediction)
    epistemic = full_slope * data.unit[future] * prediction.epistemic
    parts = {
        "mu": slope * data.unit[future] * prediction.mean,
        "sigma": np.hypot(noise, epistemic),
        "sigma_epistemic": epistemic,
        "novelty": _novelty(reference, dates[held_out], prediction, dates[future]),
    }
    return {name: part.astype(np.float32) for name, part in parts.items()} | {"degrees": np.array([degrees])}


def _require_something_to_learn(window: Window, training: Array) -> None:
    place = f"The window before {window.label}"
    if len(training) < _FEWEST_ROWS:
        raise BfxError(
            f"{place} has {len(training)} rows to train on. Use a later --start, a longer --train, "
            "or data with more assets in the universe."
        )
    if not window.data.label[training].any():
        raise BfxError(
            f"{place} has nothing to learn: on every date, all assets have the same return. "
            "bfx ranks assets against each other, so it needs at least two whose prices move."
        )
    if np.isnan(window.data.factors.values(training[:: len(training) // 4096 + 1])).all():
        raise BfxError(f"{place} has no factor values at all. Check --factors, or use a later --start.")


def _predict(
    predictor: Predictor, inputs: Inputs, rows: Array, dates: Array, history: Samples, window: Window
) -> Prediction:
    """The predictor's answers, checked, with each date's mean centred as the label's is."""
    if not len(rows):
        return Prediction(np.empty(0), np.empty(0))
    if isinstance(predictor, RowWise):
        # Whole chunks, so that a row gets the same digits wherever the data ends.
        padded = np.pad(rows, (0, -len(rows) % _CHUNK), "edge").reshape(-1, _CHUNK)
        answers = [_checked(predictor.function(inputs.take(chunk)), _CHUNK, window) for chunk in padded]
    else:
        answers = []
        for start, stop in pairwise([*np.flatnonzero(np.diff(dates, prepend=-1)), len(rows)]):
            context = history.between(0, window.timing.matured_by(int(dates[start])))
            query = Query(inputs, rows[start:stop], dates[start:stop], context)
            answers.append(_checked(predictor.predict(query), stop - start, window))
    mean, epistemic, noise = np.concatenate(answers, axis=1)[:, : len(rows)]
    return Prediction(mean - _date_means(mean, dates), epistemic, noise)


def _date_means(values: Array, dates: Array) -> Array:
    """(row,) the mean over the rows of the same date."""
    return np.asarray(np.bincount(dates, values)[dates] / np.bincount(dates)[dates])


def _checked(answer: Prediction, rows: int, window: Window) -> Array:
    try:
        mean, epistemic, noise = Prediction(*answer)
        parts = np.empty((3, rows))
        parts[0], parts[1], parts[2] = (
            np.reshape(mean, rows),
            np.ravel(epistemic),
            1 if noise is None else noise,
        )
    except (TypeError, ValueError):
        raise BfxError(
            f"The model's predict must return Prediction(mean, epistemic), with one value for each of its "
            f"{rows} rows."
        ) from None
    if not (np.abs(parts) < 1e15).all() or (parts[1:] < 0).any():
        raise BfxError(
            f"The model fitted for {window.label} gave a NaN, an infinity or a negative deviation. "
            "It may have diverged: try a smaller learning rate."
        )
    return parts


def _survival(signal: Array, data: Dataset, rows: Array, dates: Array, timing: Timing) -> float:
    """The held-out slope of returns on the signal. So few dates say little, so it leans on a prior."""
    returns = np.clip(data.realized[rows] / data.unit[rows], -5, 5)
    joint, square = np.bincount(dates[rows], signal * returns), np.bincount(dates[rows], signal * signal)
    if np.count_nonzero(square) < 3:
        return _SURVIVAL
    slope = joint.sum() / square.sum()
    variance = timing.horizon * np.square(joint - slope * square).sum() / square.sum() ** 2
    weight = _SURVIVAL_SPREAD**2 / (_SURVIVAL_SPREAD**2 + variance)
    return float(max(weight * slope + (1 - weight) * _SURVIVAL, _SURVIVAL_FLOOR))


def _novelty(reference: Prediction, reference_dates: Array, prediction: Prediction, dates: Array) -> Array:
    """The epistemic part over that of held-out rows whose signal is as strong.

    Strong signals come from unusual inputs, so a gate on unusualness alone would drop them first.
    """

    def strength(mean: Array, when: Array) -> Array:
        return np.asarray(np.minimum(np.abs(mean) / (_date_means(np.abs(mean), when) + 1e-12), 4) - 1)

    typical, seen = float(reference.epistemic.mean()), strength(reference.mean, reference_dates)
    if not typical > 0:
        return np.ones(len(dates))
    slope = np.clip(
        np.mean((seen - seen.mean()) * reference.epistemic) / (typical * seen.var() + 1e-12), 0, 0.5
    )
    return np.asarray(prediction.epistemic / (typical * (1 + slope * strength(prediction.mean, dates))))


def _noise(
    data: Dataset,
    matured: int,
    held_out: Array,
    residuals: Array,
    future: Array,
    reference: Prediction,
    prediction: Prediction,
) -> tuple[Array, int]:
    """The aleatoric deviation of the future rows, and its degrees of freedom.

    Residuals on training rows are too small, so none is used. The head is fitted on whole returns, and then
    shrunk by the share that mu explained on the held-out rows.
    """

    def features(rows: Array) -> Array:
        ranks = data.factors.ranks[rows]
        joined = np.hstack([data.risk[rows], ranks * (ranks != MISSING_RANK)], dtype=np.float32)
        joined[:, data.risk.shape[1] :] /= np.float32(RANK_STEPS)
        return joined

    rows = data.ordered()[: data.factors.offsets[matured]]
    rows = rows[np.isfinite(data.realized[rows])]
    rows = np.sort(np.random.default_rng(0).choice(rows, min(_NOISE_ROWS, len(rows)), replace=False))
    head = fit_noise(features(rows), data.realized[rows] / data.volatility[rows])
    scale = head.deviation(features(held_out)) * data.volatility[held_out]
    unexplained = np.abs(residuals / scale).mean() / max(
        np.abs(data.realized[held_out] / scale).mean(), 1e-12
    )
    noise = np.clip(unexplained, 0.01, 1) * head.deviation(features(future)) * data.volatility[future]
    if reference.noise is not None and prediction.noise is not None and reference.noise.std() > 0:
        # The model's own view counts for as much as it added on the held-out rows.
        seen, asked = (
            np.log(own + 1e-6).astype(np.float32)[:, None] for own in (reference.noise, prediction.noise)
        )
        noise *= fit_noise(seen, residuals / scale).effect(asked)
    return noise, head.degrees
