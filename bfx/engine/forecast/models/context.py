"""A neural process's context on a panel: each matured date encoded once, and averaged over bands of age.

A few hundred rows drawn from the past are mostly noise. A whole date's mean of exposure times label is an
estimate of that date's factor returns, and costs a few dozen numbers to keep.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bfx.engine.forecast.models.remoteness import REFERENCE_ROWS
from bfx.engine.forecast.samples import Query, Samples
from bfx.kernels import Array

_DAMPING = 0.2  # Of the inputs' mean variance, so that near-copies of a factor do not amplify noise.
_NAMES_TOGETHER = 8  # Rows of one date in a batch. They share the work on its context.


def band_edges(memory: int, bands: int) -> Array:
    """(band + 1,) ages in bars from the newest matured date. Older bands are wider, and none is empty."""
    return np.unique(np.round(memory * np.linspace(0, 1, bands + 1) ** 2).astype(np.intp))


@dataclass(frozen=True)
class DateEncoder:
    """The fixed half of the encoder. It is scaled on the training rows."""

    basis: Array  # (input, component): inputs to exposures that are uncorrelated
    usual: Array  # (component,) the training window's factor returns, which need no context
    names: float  # On a typical date

    def encode(self, moment: Array, names: int) -> Array:
        """(component,) a date's factor returns less the usual ones. A thin date counts for less."""
        code: Array = (moment @ self.basis - names * self.usual) / max(names, self.names)
        return code


@dataclass(frozen=True)
class Episodes:
    """The training window as tasks: rows of one date, with the bands that had matured by that date."""

    samples: Samples
    encoder: DateEncoder
    starts: Array  # (date + 1,) each date's first row
    codes: Array  # (date, component); zero on a date without labels
    totals: Array  # (date + 1, component) running sums of the codes
    edges: Array
    scale: Array  # (band, 1): gives each band's sum a typical length of 1

    @classmethod
    def of(cls, samples: Samples, components: int, edges: Array) -> "Episodes":
        starts = _starts(samples, 0, int(samples.date[-1]) + 1)
        names = np.diff(starts)
        basis = _principal_axes(samples.spread(REFERENCE_ROWS).x, components)
        moments = [_moment(samples, *starts[date : date + 2]) for date in range(len(names))]
        usual = np.sum(moments, axis=0) @ basis / len(samples)
        encoder = DateEncoder(basis, usual, float(np.median(names[names > 0])))
        codes = np.stack([encoder.encode(*pair) for pair in zip(moments, names.tolist(), strict=True)])
        totals = _running(codes)
        sums = _band_sums(totals, np.flatnonzero(names) + 1, edges)
        length = np.sqrt(np.square(sums).sum(axis=2).mean(axis=0))
        return cls(samples, encoder, starts, codes, totals, edges, 1 / np.maximum(length, 1e-3)[:, None])

    @property
    def spread(self) -> Array:
        """(component,) the deviation of factor returns from date to date."""
        spread: Array = self.codes[np.diff(self.starts) > 0].std(axis=0) + 1e-3
        return spread

    def bands(self, dates: Array) -> Array:
        """(date, band, component), from dates at least `maturity` bars earlier."""
        bands: Array = _band_sums(self.totals, dates - self.samples.maturity + 1, self.edges) * self.scale
        return bands

    def reference(self) -> tuple[Array, Array]:
        """x and bands of rows spread evenly over the window, each as a task of its own."""
        rows = self.samples.spread(REFERENCE_ROWS)
        return rows.x[:, None], self.bands(rows.date)

    def batches(self, size: int, rng: np.random.Generator) -> Iterator[tuple[Array, ...]]:
        """Endless (x, y, bands, the date's own code, its names), of about `size` rows."""
        names = np.diff(self.starts)
        together = min(_NAMES_TOGETHER, int(self.encoder.names), size)
        groups = -(-names // together)
        group_dates, first_group = np.repeat(np.arange(len(names)), groups), np.cumsum(groups) - groups
        tasks = size // together
        while True:
            laps = tasks // len(group_dates) + 1
            order = np.concatenate([rng.permutation(len(group_dates)) for _ in range(laps)])
            for chosen in order[: len(order) // tasks * tasks].reshape(-1, tasks):
                dates = group_dates[chosen]
                # A group takes every so-many-th name of its date, and wraps round at the end.
                places = chosen - first_group[dates] + np.arange(together)[:, None] * groups[dates]
                rows = self.samples.select((self.starts[dates] + places % names[dates]).T.ravel())
                x, y = rows.x.reshape(tasks, together, -1), rows.y.reshape(tasks, together)
                yield x, y, self.bands(dates), self.codes[dates], names[dates]


class Memory:
    """The bands of a forecast date. A matured date never changes, so its code is kept."""

    def __init__(self, episodes: Episodes) -> None:
        self._encoder, self._edges, self._scale = episodes.encoder, episodes.edges, episodes.scale
        self._codes: dict[int, Array] = {}

    def bands(self, rows: Query) -> Array:
        """(1, band, component). Dates that the context lacks count as ordinary ones."""
        context, memory = rows.context, int(self._edges[-1])
        first = int(rows.date[0]) - context.maturity + 1 - memory
        starts = _starts(context, first, first + memory)
        codes = np.zeros((memory, len(self._encoder.usual)), np.float32)
        for place in np.flatnonzero(np.diff(starts)).tolist():
            if first + place not in self._codes:
                start, stop = starts[place : place + 2].tolist()
                self._codes[first + place] = self._encoder.encode(_moment(context, start, stop), stop - start)
            codes[place] = self._codes[first + place]
        bands: Array = _band_sums(_running(codes), np.array([memory]), self._edges) * self._scale
        return bands


def _starts(samples: Samples, first: int, stop: int) -> Array:
    # In the dates' own type, or searchsorted would convert all of them on every call.
    return np.searchsorted(samples.date, np.arange(first, stop + 1, dtype=samples.date.dtype))


def _moment(samples: Samples, start: int, stop: int) -> Array:
    """(input,) the sum of input times label over one date's rows."""
    rows = samples.select(slice(start, stop))
    moment: Array = (rows.y - rows.y.sum() / max(len(rows), 1)) @ rows.x
    return moment


def _principal_axes(x: Array, components: int) -> Array:
    centred = x - x.mean(axis=0)
    variances, axes = np.linalg.eigh((centred.T @ centred).astype(np.float64) / len(x))
    whitening = axes / np.sqrt(variances + _DAMPING * variances.mean() + 1e-6)
    return np.ascontiguousarray(whitening[:, -components:], np.float32)


def _running(codes: Array) -> Array:
    return np.concatenate([np.zeros_like(codes[:1]), np.cumsum(codes, axis=0)])


def _band_sums(totals: Array, stops: Array, edges: Array) -> Array:
    """(stop, band, component), with ages counted back from the date before each stop."""
    at_edges = totals[np.maximum(stops[:, None] - edges, 0)]
    sums: Array = at_edges[:, :-1] - at_edges[:, 1:]
    return sums
