"""What a reader could not use: listed when it is little, refused when it is much."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from bfx.errors import BfxError
from bfx.kernels import Array

FEW_ROWS, FEW_SHARE, SMALL_FILE_SHARE = 10, 0.01, 0.05
CONFLICT_SHARE = 0.0001


@dataclass
class Problems:
    strict: bool = True  # False: list everything, refuse nothing.
    lenient: bool = True  # False: refuse even one bad row.
    notes: list[str] = field(default_factory=list)
    _found: list[pd.DataFrame] = field(default_factory=list)

    def are_many(self, count: int | np.integer, among: int | np.integer, copies: int = 1) -> bool:
        """Too many to be slips, which means that the file was misunderstood."""
        few = np.clip(SMALL_FILE_SHARE * among, 3 * copies, FEW_ROWS * copies)
        allowed = max(float(few), FEW_SHARE * among) if self.lenient else 0
        return bool(count > allowed or 2 * count > among)

    def add(
        self,
        problem: str,
        details: Sequence[str] | Array,
        dates: Array | None = None,
        assets: Array | None = None,
        refusal: str = "",
    ) -> None:
        """Set rows aside or, given a `refusal` with {count} and {examples} in it, stop."""
        if not len(details):
            return
        found = pd.DataFrame({"date": dates, "asset": assets, "problem": problem, "detail": details})
        found = found.fillna({"asset": ""}).astype({"date": "M8[ns]", "asset": str, "detail": str})
        if refusal and self.strict:
            refusal = refusal.replace("{count}", f"{len(found):,}")
            raise BfxError(refusal.replace("{examples}", _examples(found)))
        self._found.append(found)

    def set_aside(self) -> pd.DataFrame | None:
        return pd.concat(self._found, ignore_index=True) if self._found else None


def _examples(found: pd.DataFrame) -> str:
    examples = []
    for date, asset, _, detail in found.head(100).itertuples(index=False):
        when = "" if pd.isna(date) else str(date).removesuffix(" 00:00:00")
        place = " on ".join(filter(None, (asset, when)))
        examples.append(f"{place} ({detail[:80]})" if place else detail[:80])
    return "; ".join(list(dict.fromkeys(examples))[:3])
