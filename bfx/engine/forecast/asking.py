"""Questions to a fitted model, put so that it sees no later date, and its answers checked."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from bfx.engine.forecast.models.model import Prediction, Predictor, RowWise
from bfx.engine.forecast.samples import Inputs, Query, ReadyInputs, Samples
from bfx.engine.forecast.timing import Timing
from bfx.errors import BfxError
from bfx.kernels import Array

_CHUNK = 2048


@dataclass(frozen=True)
class Fitted:
    """Dates count from the window's start."""

    predictor: Predictor
    history: Samples  # Every label of the window
    timing: Timing
    label: str  # The first forecast date, for messages

    @property
    def row_wise(self) -> bool:
        return isinstance(self.predictor, RowWise)

    def predict(self, inputs: Inputs, rows: Array, dates: Array) -> Prediction:
        """With each date's mean centred, as the label's is."""
        mean, epistemic, noise = self._answers(inputs, rows, dates)
        return Prediction(mean - ByDate(dates).means(mean), epistemic, noise)

    def mean_for(self, x: Array, date: int) -> Array:
        """The answer on one date, had the inputs been `x`."""
        if isinstance(self.predictor, RowWise):
            return np.asarray(self._checked(self.predictor.function(x), len(x))[0])
        return np.asarray(self._answers(ReadyInputs(x), np.arange(len(x)), np.full(len(x), date))[0])

    def _answers(self, inputs: Inputs, rows: Array, dates: Array) -> Array:
        answers = [np.empty((3, 0))]
        if isinstance(self.predictor, RowWise):
            # Whole chunks, so that a row gets the same digits wherever the data ends.
            for start in range(0, len(rows), _CHUNK):
                chunk = rows[np.minimum(np.arange(start, start + _CHUNK), len(rows) - 1)]
                answers.append(self._checked(self.predictor.function(inputs.take(chunk)), _CHUNK))
        else:
            for start, stop in pairwise([*ByDate(dates).starts, len(rows)]):
                context = self.history.between(0, self.timing.matured_by(int(dates[start])))
                query = Query(inputs, rows[start:stop], dates[start:stop], context)
                answers.append(self._checked(self.predictor.predict(query), stop - start))
        return np.concatenate(answers, axis=1)[:, : len(rows)]

    def _checked(self, answer: Prediction, rows: int) -> Array:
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
                "The model's predict must return Prediction(mean, epistemic), with one value for each of "
                f"its {rows} rows."
            ) from None
        if not (np.abs(parts) < 1e15).all() or (parts[1:] < 0).any():
            raise BfxError(
                f"The model fitted for {self.label} gave a NaN, an infinity or a negative deviation. "
                "It may have diverged: try a smaller learning rate."
            )
        return parts


class ByDate:
    """Rows that are in date order: where each date starts, and how many rows it has."""

    def __init__(self, dates: Array) -> None:
        self.starts = np.flatnonzero(np.diff(dates, prepend=-1))
        self.counts = np.diff(self.starts, append=len(dates))

    def sums(self, values: Array) -> Array:
        """(date,)"""
        return np.add.reduceat(values, self.starts)

    def means(self, values: Array) -> Array:
        """(row,) the mean over the rows of the same date."""
        return np.repeat(self.sums(values) / self.counts, self.counts) if len(values) else values
