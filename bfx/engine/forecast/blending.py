"""From the windows of one model, or of several, to a Forecast in true return units."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bfx.engine.forecast.forecast import GAUSSIAN, Forecast
from bfx.engine.forecast.scale import Record
from bfx.engine.forecast.walk_forward import Fits, Schedule
from bfx.kernels import Array

_EVEN_LABELS = 10.0  # After so many horizons of matured dates, skill counts for half of a weight.


class Blend(NamedTuple):
    forecast: Forecast
    weights: Array  # (model, date)
    importance: list[Array]  # For each model, (fit, factor)


def blend(fits: Sequence[Fits], record: Record, schedule: Schedule, members: Array) -> Blend:
    """Each signal is scaled by its own record, and weighted by the size that this leaves it: its skill."""
    members = members[schedule.first : schedule.stop]
    places = np.flatnonzero(members)
    counts, parts = members.sum(axis=1), [fit.arrays for fit in fits]

    def by_row(of_dates: Array) -> Array:
        return np.repeat(of_dates.astype(np.float32), counts)

    def mixed(shares: Array, values: Sequence[Array]) -> Array:
        return np.asarray(sum(by_row(share) * own for share, own in zip(shares, values, strict=True)))

    def spread_out(values: Array) -> Array:
        table = np.full(members.shape, np.nan, np.float32)
        table.ravel()[places] = values
        return table

    slopes, sizes = zip(
        *(record.survival(own["signal"], float(own["survival"][0])) for own in parts), strict=True
    )
    weights = _weights(np.array(sizes), record)
    means = [by_row(slope) * own["signal"] for slope, own in zip(slopes, parts, strict=True)]
    mu = mixed(weights, means)
    doubts = [
        (by_row(slope) * own["epistemic"]) ** 2 + (mean - mu) ** 2
        for slope, own, mean in zip(slopes, parts, means, strict=True)
    ]
    if len(parts) > 1:  # Averaging cancels errors, so a blend deserves more belief than its parts.
        mu *= by_row(record.survival(mu, 1.0)[0])

    degrees = np.stack([np.repeat(own["degrees"], schedule.refit)[: len(counts)] for own in parts])
    # A constant band says nothing of a name's noise, so it counts only if no model says more.
    heard = weights * ((degrees != GAUSSIAN) | (degrees == GAUSSIAN).all(axis=0))
    epistemic, noise = (
        mixed(weights, doubts),
        mixed(heard / heard.sum(axis=0), [own["noise"] ** 2 for own in parts]),
    )
    novelty = mixed(weights, [own["novelty"] for own in parts])
    mu, sigma, doubt, novelty = map(spread_out, (mu, np.sqrt(noise + epistemic), np.sqrt(epistemic), novelty))
    tails = degrees[heard.argmax(axis=0), np.arange(len(counts))]
    forecast = Forecast(schedule.first, mu, sigma, doubt, novelty, tails)
    return Blend(forecast, weights, [own["importance"].reshape(len(schedule.refits), -1) for own in parts])


def _weights(sizes: Array, record: Record) -> Array:
    matured = np.maximum(np.arange(sizes.shape[1]) - record.timing.maturity + 1, 0)
    trust = matured / (matured + _EVEN_LABELS * record.timing.horizon)
    skill = (sizes + 1e-30) / (sizes + 1e-30).sum(axis=0)
    return np.asarray(trust * skill + (1 - trust) / len(sizes))
