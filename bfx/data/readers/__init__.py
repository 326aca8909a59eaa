"""Files as people have them, read into date x asset arrays.

source -> Stored (as written) -> Tidy (long form, by role) -> Slots (a cell for each row) -> Panel or Keyed
"""

from bfx.data.readers.keyed import Keyed, read_columns, read_holdings, read_weights
from bfx.data.readers.options import ReadOptions, Source
from bfx.data.readers.panels import read_panel

__all__ = ["Keyed", "ReadOptions", "Source", "read_columns", "read_holdings", "read_panel", "read_weights"]
