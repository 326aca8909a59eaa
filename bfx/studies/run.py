"""Run a study by name."""

import os
import time
from collections.abc import Mapping
from dataclasses import asdict
from numbers import Integral
from pathlib import Path

from bfx.engine.isolation import one_thread
from bfx.errors import BfxError, unknown
from bfx.folders import require_free
from bfx.report.storage import new_manifest
from bfx.studies.dropout import DropoutStudy
from bfx.studies.processes import ProcessStudy
from bfx.studies.result import StudyResult

DESIGNS: Mapping[str, DropoutStudy | ProcessStudy] = {
    "mc-dropout": DropoutStudy(),
    "neural-process": ProcessStudy(),
}


def study(
    name: str, *, seed: int = 0, out: str | os.PathLike[str] | None = None, overwrite: bool = False
) -> StudyResult:
    """Rerun a controlled experiment. `seed` sets its data and its training; `out` is a folder to write."""
    if name not in DESIGNS:
        raise unknown("study", name, DESIGNS)
    seed = _whole(seed)
    if out is not None:
        require_free(Path(out).expanduser(), overwrite)
    design, began = DESIGNS[name], time.perf_counter()
    with one_thread():
        findings = design.run(seed)
    seconds = {"study": round(time.perf_counter() - began, 3)}
    manifest = new_manifest("study", study=name, seed=seed, settings=asdict(design), seconds=seconds)
    result = StudyResult(manifest, findings.table(), findings)
    if out is not None:
        result.save(out, overwrite)
    return result


def _whole(seed: object) -> int:
    if not isinstance(seed, Integral) or int(seed) < 0:
        raise BfxError(f"seed must be a whole number, at least 0, not {seed!r}.")
    return int(seed)
