"""A model with all that a worker needs to fit it on a window."""

import random
import sys
import threading
from copy import deepcopy
from dataclasses import dataclass
from importlib import metadata
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from bfx.engine.forecast.models import MODELS
from bfx.engine.forecast.models.model import Model, Trained
from bfx.engine.forecast.window import Window, forecast_window
from bfx.errors import BfxError, unknown
from bfx.kernels import Array
from bfx.parameters import configure
from bfx.plugins import Plugin, blaming, is_plugin

_GLOBAL_SEEDS = threading.Lock()


@dataclass(frozen=True)
class Trainer:
    """A plug-in travels as its source and is loaded where it runs."""

    origin: Plugin | Any
    changes: dict[str, Any]
    device: str = "cpu"

    @classmethod
    def named(cls, model: Any, changes: dict[str, Any], device: str = "cpu") -> "Trainer":
        """`model` is a built-in's name, `file.py:Name`, or a model or its class."""
        if isinstance(model, str):
            if not is_plugin(model) and model not in MODELS:
                raise unknown("model", model, MODELS)
            model = Plugin.read(model) if is_plugin(model) else MODELS[model]
        return cls(model, changes, _resolve_device(device))

    def model(self) -> Model:
        model = self.origin.load() if isinstance(self.origin, Plugin) else self.origin
        with blaming("The model"):
            # A copy, so that nothing that it learns in one window can reach an earlier one.
            model = model() if isinstance(model, type) else deepcopy(model)
        if not callable(getattr(model, "fit", None)):
            raise BfxError(f"{type(model).__name__} is not a model: it needs a method fit(self, samples).")
        configured: Model = configure(model, self.changes, "model.")
        return configured

    @property
    def built_in(self) -> bool:
        return any(type(self.origin) is type(model) for model in MODELS.values())

    def identity(self) -> str | None:
        """Text that changes whenever the model would.

        None for an object of the user's own class: its code in memory need not be that of any file.
        """
        if isinstance(self.origin, Plugin):
            return repr((self.origin.name, self.origin.digest, sorted(self.changes.items()), self.device))
        return repr((self.model(), self.device)) if self.built_in else None

    def forecast(self, window: Window) -> dict[str, Array]:
        model = self.model()
        if isinstance(model, Trained):
            import torch  # noqa: F401  (loaded now, so that its threads are limited below)
        if "torch" in sys.modules:
            sys.modules["torch"].set_num_threads(1)
        # One thread for each window: sums then run in the same order whatever --jobs is.
        with threadpool_limits(1), blaming("The model"):
            if self.built_in:
                return forecast_window(model, window, self.device)
            with _GLOBAL_SEEDS:
                _seed_globals(window.seed)
                return forecast_window(model, window, self.device)


def _seed_globals(seed: int) -> None:
    """A user's model may draw from the global generators, and should repeat all the same."""
    random.seed(seed)
    np.random.seed(seed)
    if "torch" in sys.modules:
        sys.modules["torch"].manual_seed(seed)


def _resolve_device(device: str) -> str:
    """`auto` is the CPU: networks this small wait on a GPU for longer than they compute."""
    if device in ("auto", "cpu"):
        return "cpu"
    import torch

    if not torch.cuda.is_available():
        raise BfxError(
            f"--device cuda: torch {metadata.version('torch')} sees no GPU here. Use --device cpu."
        )
    return device
