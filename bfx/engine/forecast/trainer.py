"""A model with all that a worker needs to fit it on a window."""

from contextlib import AbstractContextManager, ExitStack, nullcontext
from copy import deepcopy
from dataclasses import dataclass, replace
from importlib import metadata
from typing import Any

from bfx.engine.forecast.dataset import Dataset
from bfx.engine.forecast.models import MODELS
from bfx.engine.forecast.models.model import Model, Trained
from bfx.engine.forecast.window import Window, forecast_window
from bfx.engine.isolation import one_thread, seeded_globals
from bfx.errors import BfxError, unknown
from bfx.kernels import Array
from bfx.parameters import configure, fields_of
from bfx.plugins import Plugin, blaming, is_plugin, joined_names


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
        with blaming("The model"), nullcontext() if self.built_in else seeded_globals(0):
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
            code = self.origin.name, self.origin.path, self.origin.digest, self.origin.libraries
            return repr((code, sorted(self.changes.items()), self.device))
        return repr((self.model(), self.device)) if self.built_in else None

    @property
    def needs_torch(self) -> bool:
        if isinstance(self.origin, Plugin) and "torch" in self.origin.libraries:
            return True
        return isinstance(model := self.model(), Trained) and model.needs_torch(self.device)

    def alone(self) -> AbstractContextManager[None]:
        """One thread for each window, so that --jobs changes nothing."""
        if self.needs_torch:
            import torch  # noqa: F401  (loaded now, so that its threads and generator are covered)
        return one_thread(single_precision=self.built_in)

    def forecast(self, data: Dataset, window: Window) -> tuple[dict[str, Array], bool]:
        """The window's forecasts, and whether `identity` covers all the code that made them."""
        plugin = self.origin if isinstance(self.origin, Plugin) else None
        with self.alone(), blaming("The model"), ExitStack() as stack:
            if not self.built_in:
                stack.enter_context(seeded_globals(window.seed))
            if plugin:
                stack.enter_context(plugin.running())
            return forecast_window(
                self.model(), data, window, self.device
            ), not plugin or plugin.ran_as_read()


def trainers_of(choice: Any, changes: dict[str, Any], device: str = "cpu") -> list[Trainer]:
    """One for each model of a blend: names joined by +, or a list. A change goes to all that have it."""
    if isinstance(choice, str):
        choice = joined_names(choice, "+")
    plain = [
        Trainer.named(model, {}, device)
        for model in (choice if isinstance(choice, list | tuple) else [choice])
    ]
    if not plain:
        raise BfxError("The list of models is empty.")
    fields = [fields_of(trainer.model()) for trainer in plain]
    if stray := [key for key in changes if not any(key in own for own in fields)]:
        raise unknown("setting", f"model.{stray[0]}", {f"model.{key}": 0 for own in fields for key in own})
    return [
        replace(trainer, changes={key: value for key, value in changes.items() if key in own})
        for trainer, own in zip(plain, fields, strict=True)
    ]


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
