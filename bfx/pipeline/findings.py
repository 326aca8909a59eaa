"""What a stage has to tell the user, handed on beside its result."""

from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True, eq=False)
class Findings:
    notes: tuple[str, ...] = ()
    problems: tuple[pd.DataFrame, ...] = ()  # Rows for problems.parquet

    def __add__(self, other: "Findings") -> "Findings":
        return Findings(tuple(dict.fromkeys(self.notes + other.notes)), self.problems + other.problems)

    def noting(self, *notes: str) -> "Findings":
        return self + Findings(notes)
