"""Which factors the settings ask for, before any data is read."""

from typing import Any

from bfx.data.factors.formulas.files import formula_sources
from bfx.data.factors.formulas.functions import NEUTRALIZING
from bfx.data.factors.formulas.names import column_name
from bfx.data.factors.formulas.syntax import Source
from bfx.settings import LoadSettings


def formulas_of(settings: LoadSettings) -> list[Source]:
    return formula_sources(settings.formula, settings.formulas)


def factor_requests(settings: LoadSettings) -> list[Any]:
    """The items of --factors, and then the formulas' names. One that starts with _ only serves the others."""
    names = [source.name for source in formulas_of(settings) if not source.name.startswith("_")]
    return [*named_factors(settings), *names]


def named_factors(settings: LoadSettings) -> list[Any]:
    nothing_named = settings.factors is None and not settings.formula and settings.formulas is None
    return listed("default" if nothing_named else settings.factors)


def listed(factors: Any) -> list[Any]:
    """
    >>> listed("default, pe"), listed("none")
    (['default', 'pe'], [])
    """
    items = factors if isinstance(factors, list | tuple) else [factors]
    split = [map(str.strip, item.split(",")) if isinstance(item, str) else [item] for item in items]
    return [item for items in split for item in items if item not in ("", "none", None)]


def formula_columns(settings: LoadSettings) -> list[str]:
    """Every name in the formulas that may be a column. A mistake of syntax is raised here, and so at once."""
    names = (token.text for source in formulas_of(settings) for token in source.names())
    return list(dict.fromkeys(map(column_name, names)))


def formula_groups(settings: LoadSettings) -> frozenset[str]:
    """The names that the formulas neutralise by, in lower case. Only such a column may be text."""
    names = (token.text for source in formulas_of(settings) for token in source.later_arguments(NEUTRALIZING))
    return frozenset(column_name(name).lower() for name in names)
