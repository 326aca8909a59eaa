"""Limits on a sized book: neutrality and a cap on single names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from bfx.errors import BfxError, unknown
from bfx.kernels import Array, kernel
from bfx.parameters import parameter
from bfx.strategies.known import Known
from bfx.strategies.step import Book, Stage, Step

_EXPOSURES = ("beta", "sector", "size")


@dataclass(frozen=True)
class Neutral(Step):
    """Leaves the book no exposure to beta, sectors or size.

    Under `optimize` these are constraints, and for a long-only book relative to the benchmark. Otherwise
    they are taken out by least squares, among the names held, at the same gross exposure.
    """

    stage: ClassVar[Stage] = Stage.SHAPE

    neutral: str | Sequence[str] | None = parameter("beta", "beta, sector, size, a list of them, or none")

    def __post_init__(self) -> None:
        given = self.neutral if isinstance(self.neutral, list | tuple) else [self.neutral]
        names = [name for item in given for name in re.split(r"[,+\s]+", str(item).lower()) if name]
        for name in set(names) - {*_EXPOSURES, "both", "none"}:
            raise unknown("strategy.neutral", name, [*_EXPOSURES, "both", "none"])
        object.__setattr__(self, "neutral", ",".join(names) or "none")

    def sectors(self, known: Known) -> Array | None:
        return known.sector if "sector" in self._names else None

    def styles(self, known: Known) -> Array:
        """(style, date, asset) float32."""
        styles = [getattr(known, name) for name in ("beta", "size") if name in self._names]
        return np.array(styles, np.float32).reshape(len(styles), *known.mu.shape)

    def apply(self, book: Book, known: Known) -> Book:
        sectors, styles = self.sectors(known), self.styles(known)
        if sectors is None and not len(styles):
            return book
        if (book.values > 0).any() and not (book.values < 0).any():
            raise BfxError(
                "strategy.neutral needs a long-short book, or the optimiser, which can hold a long-only one "
                "neutral to its benchmark: --strategy sigma-gate --set strategy.long_only=true."
            )
        groups = np.zeros(book.values.shape, np.int16) if sectors is None else sectors + np.int16(1)
        return book.with_values(_neutralise(np.array(book.values, np.float64), groups, styles))

    @property
    def _names(self) -> list[str]:
        return str(self.neutral).replace("both", "beta,sector").split(",")


@dataclass(frozen=True)
class Cap(Step):
    """Caps each name. The excess goes to the others on its side, or to cash when they are all full."""

    stage: ClassVar[Stage] = Stage.SHAPE

    max_weight: float = parameter(0.02, "Largest weight, long or short", above=0)

    def apply(self, book: Book, known: Known) -> Book:
        return capped(replace(book, max_weight=self.max_weight))


def capped(book: Book) -> Book:
    return book.with_values(_cap(np.array(book.values, np.float64), book.max_weight))


@kernel
def _neutralise(weights: Array, groups: Array, styles: Array) -> Array:
    for t in range(len(weights)):
        names = np.flatnonzero(np.abs(weights[t]) > 0)
        if not len(names):
            continue
        group, series = groups[t][names], np.empty((len(styles) + 1, len(names)))
        series[-1] = weights[t][names]
        for k in range(len(styles)):
            series[k] = styles[k, t][names]
        gross, counts = np.abs(series[-1]).sum(), np.bincount(group)
        # Gram-Schmidt: each series loses its groups' means, and then what the earlier styles explain.
        for k in range(len(series)):
            series[k] -= (np.bincount(group, series[k]) / counts)[group]
            for earlier in series[:k]:
                spread = (earlier * earlier).sum()
                if spread > 1e-12:
                    series[k] -= earlier * ((series[k] * earlier).sum() / spread)
        left = np.abs(series[-1]).sum()
        weights[t][names] = series[-1] * (gross / left if left > 1e-9 * gross else 0.0)
    return weights


@kernel
def _cap(weights: Array, most: float) -> Array:
    for row in weights:
        longs, shorts = np.flatnonzero(row > 0), np.flatnonzero(row < 0)
        long_total, short_total = row[longs].sum(), -row[shorts].sum()
        # Both sides shrink alike when one cannot hold its total, which keeps the book neutral.
        room = 1.0
        if len(longs):
            room = min(room, most * len(longs) / long_total)
        if len(shorts):
            room = min(room, most * len(shorts) / short_total)
        row[longs] = _fill(row[longs], room * long_total, most)
        row[shorts] = -_fill(-row[shorts], room * short_total, most)
    return weights


@kernel
def _fill(sizes: Array, total: float, most: float) -> Array:
    """`sizes` scaled so that they sum to `total` once each is cut at `most`."""
    full, scale = 0, total / sizes.sum()
    for _ in range(len(sizes)):
        count, rest = 0, 0.0
        for size in sizes:
            over = size * scale >= most
            count, rest = count + over, rest + (0.0 if over else size)
        if count <= full or rest == 0:
            break
        full, scale = count, (total - count * most) / rest
    return np.asarray(np.minimum(sizes * scale, most))
