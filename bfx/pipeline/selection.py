"""The factors of a run, once its data has been read."""

from dataclasses import replace

from bfx.data.factors.selection import Selection, select_factors
from bfx.data.panel import Panel
from bfx.errors import BfxError, UnknownNameError
from bfx.pipeline.load import load
from bfx.pipeline.process import Process
from bfx.pipeline.requests import factor_requests, formulas_of
from bfx.settings import LoadSettings, ProcessSettings


def selection_of(settings: LoadSettings, panel: Panel) -> Selection:
    requests, formulas = factor_requests(settings), formulas_of(settings)
    try:
        return select_factors(requests, panel, formulas)
    except UnknownNameError as error:
        # Only the columns that were named have been read, and the nearest name may be among the others.
        try:
            whole = load(replace(settings, factors="*"), Process.of(ProcessSettings(cache=False))).panel
            select_factors(requests, whole, formulas)
        except UnknownNameError as better:
            raise better from None
        except BfxError:
            raise error from None
        raise
