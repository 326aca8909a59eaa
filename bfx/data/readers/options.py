"""What a user can tell the readers when a file does not speak for itself."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

import pandas as pd

from bfx.errors import BfxError

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame


@dataclass(frozen=True)
class ReadOptions:
    """Each field is the flag of the same name. None leaves the matter to the file."""

    columns: Mapping[str, str] = field(default_factory=dict)  # Canonical name -> the user's header.
    date_format: str | None = None
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    universe: str | None = None  # The name of an instruments file in a Qlib folder.
    groups: frozenset[str] = frozenset()  # No flag: the columns that formulas neutralise by, in lower case

    @property
    def delimiter(self) -> str | None:
        names = {"\\t": "\t", "tab": "\t", "space": " ", "comma": ",", "semicolon": ";"}
        return self.separator and names.get(self.separator.lower(), self.separator)

    def check(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise BfxError(f"--decimal must be . or , and not {self.decimal!r}.")
        if (mark := self.delimiter) is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n'):
            raise BfxError(f"--separator must be one character, or 'tab'; got {self.separator!r}.")
        try:
            "a".encode(self.encoding or "utf8")
        except LookupError:
            raise BfxError(f"Unknown --encoding {self.encoding!r}. Try utf-8, gbk or cp1252.") from None


DEFAULT_OPTIONS = ReadOptions()
