"""Coverage, width and interval score, by level and slice."""

import numpy as np
import pandas as pd

from bfx.engine.forecast.calibration.conformal import GROUPS, LEVELS
from bfx.kernels import Array, kernel

COUNT, COVERED, WIDTH, SCORE = range(4)


def tally_intervals(errors: Array, sigma: Array, widths: Array, fifths: Array) -> Array:
    """(date, fifth, level, 4): the rows, the rows covered, and the summed width and interval score.

    The interval score is the width, plus 2 / (1 - level) times the distance by which the interval missed.
    """
    shape = (len(errors), GROUPS, len(LEVELS), 2)
    return _tally(errors, sigma, np.broadcast_to(widths, shape).copy(), fifths)


def coverage_table(dates: pd.DatetimeIndex, tallies: dict[str, tuple[Array, Array]]) -> pd.DataFrame:
    """`tallies` maps a column prefix to the tally of all names and that of held names."""
    columns: dict[str, Array] = {}
    for prefix, (everyone, held) in tallies.items():
        slices = {"all": everyone.sum(axis=(0, 1)), "held": held.sum(axis=(0, 1))}
        slices |= {
            f"year {year}": everyone[dates.year == year].sum(axis=(0, 1)) for year in dates.year.unique()
        }
        slices |= {f"volatility {fifth + 1}": everyone[:, fifth].sum(axis=0) for fifth in range(GROUPS)}
        totals = np.concatenate(list(slices.values()))
        count = np.where(totals[:, COUNT] > 0, totals[:, COUNT], np.nan)
        if not prefix:
            columns |= {"level": np.tile(LEVELS, len(slices)), "slice": np.repeat(list(slices), len(LEVELS))}
            columns["n"] = totals[:, COUNT].astype(np.int64)
        for name, part in (("coverage", COVERED), ("width", WIDTH), ("interval_score", SCORE)):
            columns[prefix + name] = totals[:, part] / count
    table = pd.DataFrame(columns)
    return table[table["n"] > 0].reset_index(drop=True)


@kernel
def _tally(errors: Array, sigma: Array, widths: Array, fifths: Array) -> Array:
    totals = np.zeros((len(errors), GROUPS, len(LEVELS), 4))
    counts, sigmas, misses = np.empty(GROUPS), np.empty(GROUPS), np.empty((GROUPS, len(LEVELS), 2))
    for t in range(len(errors)):
        counts[:], sigmas[:], misses[:] = 0.0, 0.0, 0.0
        for i in range(errors.shape[1]):
            size, group, side = abs(errors[t, i]), np.uint8(fifths[t, i]), np.uint8(errors[t, i] > 0)
            if size < np.inf and sigma[t, i] >= 0:
                counts[group] += 1
                sigmas[group] += sigma[t, i]
                for k in range(len(LEVELS)):
                    miss = size - widths[t, group, k, side] * sigma[t, i]
                    misses[group, k, 0] += miss > 0
                    misses[group, k, 1] += max(miss, 0.0)
        for fifth in range(GROUPS):
            for k, level in enumerate(LEVELS):
                own, width = totals[t, fifth, k], widths[t, fifth, k].sum() * sigmas[fifth]
                own[COUNT], own[COVERED] = counts[fifth], counts[fifth] - misses[fifth, k, 0]
                own[WIDTH], own[SCORE] = width, width + 2 / (1 - level) * misses[fifth, k, 1]
    return totals
