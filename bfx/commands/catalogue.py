"""Every model, strategy, step and factor, with its parameters."""

import inspect
from typing import Any

import pandas as pd

from bfx.data.factors.selection import factor_sets
from bfx.engine.forecast.models import MODELS
from bfx.parameters import fields_of, values_of
from bfx.strategies import STEPS, STRATEGIES
from bfx.strategies.naming import name_of
from bfx.strategies.strategy import Strategy


def catalogue() -> pd.DataFrame:
    """A row for each thing (`parameter` is ""), followed by one for each of its parameters."""
    rows: list[tuple[str, str, str, str, str]] = []
    for name, model in MODELS.items():
        rows += _described("model", name, model, "model.")
    for name in STRATEGIES:
        rows.append(("strategy", name, "", "", " + ".join(map(name_of, Strategy.named(name).steps))))
    for name, step in STEPS.items():
        rows += _described("step", name, step, "strategy.")
    for group, factors in factor_sets().items():
        rows += [
            ("factor", factor.name, "", "", f"{factor.about.rstrip('.')} [{group}]") for factor in factors()
        ]
    return pd.DataFrame(rows, columns=["kind", "name", "parameter", "default", "about"])


def _described(kind: str, name: str, thing: Any, prefix: str) -> list[tuple[str, str, str, str, str]]:
    summary = (inspect.getdoc(thing) or "").partition("\n")[0]
    values = values_of(thing)
    return [(kind, name, "", "", summary)] + [
        (kind, name, prefix + key, str(values[key]), field.metadata["about"])
        for key, field in fields_of(thing).items()
    ]
