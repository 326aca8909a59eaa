"""From the names in --factors to the factors that the data can support."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache, partial
from operator import itemgetter
from typing import Any, cast

from bfx.data.calendar import Bar
from bfx.data.factors.alpha101 import alpha101
from bfx.data.factors.alpha158 import alpha158
from bfx.data.factors.default import default_factors
from bfx.data.factors.factor import Factor
from bfx.data.factors.formulas.compiler import compile_formula
from bfx.data.factors.formulas.graph import Node
from bfx.data.factors.formulas.names import Names
from bfx.data.factors.formulas.syntax import Source
from bfx.data.factors.styles import style_factors
from bfx.data.panel import CANONICAL_DTYPES, Panel
from bfx.errors import BfxError, unknown
from bfx.plugins import Plugin, is_plugin

MOST_FACTORS = 5000


@dataclass(frozen=True)
class Selection:
    factors: tuple[Factor, ...]
    coded: tuple[Factor, ...]  # The user's own code among them
    supplied: tuple[str, ...]  # The names of those, of the user's formulas, and of the data's own columns
    notes: tuple[str, ...]


def factor_sets(bar: Bar = "daily") -> dict[str, Callable[[], tuple[Factor, ...]]]:
    """Each set is made when it is asked for, since formulas take a moment to read."""
    return {
        "default": partial(default_factors, bar),
        "alpha158": alpha158,
        "alpha101": alpha101,
        "styles": style_factors,
    }


def select_factors(
    requests: Sequence[str | Factor | Callable[..., Any]], panel: Panel, formulas: Sequence[Source] = ()
) -> Selection:
    """A request is a formula's name, a set, a column or a pattern for columns, a built-in, `file.py:name`, or
    a function. Formulas that are not requested may still be named by later ones.
    """
    if len(formulas) > MOST_FACTORS:
        raise BfxError(f"There are {len(formulas):,} formulas, and a run takes up to {MOST_FACTORS:,}.")
    sets = factor_sets(panel.bar)

    @cache
    def built_in() -> dict[str, Factor]:
        return {factor.name: factor for group in (default_factors, *sets.values()) for factor in group()}

    names = Names(panel.columns, built_in, labelled=_labelled(panel))
    written: dict[str, Factor] = {}
    for source in formulas:
        written[source.name] = compile_formula(source, names)
        names.formulas[source.name] = cast(Node, written[source.name].compute)
    chosen: dict[str, Factor] = {}
    coded: dict[str, Factor] = {}
    columns: dict[str, Factor] = {}
    left_out: list[Factor] = []
    for request in requests:
        if not isinstance(request, str) or is_plugin(request):
            found = _own_factors(request)
            coded |= {factor.name: factor for factor in found}
        elif request in written:
            found = [written[request]]
        elif request in sets:
            group = sets[request]()
            found = [factor for factor in group if all(column in panel for column in factor.needs)]
            left_out += [factor for factor in group if not all(column in panel for column in factor.needs)]
        elif matching := _matching_columns(request, panel):
            found = [columns.setdefault(name, Factor(name, itemgetter(name))) for name in matching]
        elif request in built_in():
            found = [built_in()[request]]
        else:
            raise unknown("factor or numeric column", request, [*sets, *panel.columns, *written, *built_in()])
        for factor in found:
            if missing := [column for column in factor.needs if column not in panel]:
                raise BfxError(
                    f"Factor {factor.name!r} needs the column {missing[0]!r}, which the data lacks."
                )
            if chosen.setdefault(factor.name, factor).compute is not factor.compute and (
                factor.name in coded or factor.name in columns or factor.name in written
            ):
                raise BfxError(f"Two different factors are named {factor.name!r}. Rename one.")
    if not 0 < len(chosen) <= MOST_FACTORS:
        raise BfxError(f"--factors names {len(chosen):,} factors. Name between 1 and {MOST_FACTORS:,}.")
    supplied = (*coded, *columns, *(name for name in written if chosen.get(name) is written[name]))
    return Selection(tuple(chosen.values()), tuple(coded.values()), supplied, _notes(left_out, panel))


def _matching_columns(request: str, panel: Panel) -> list[str]:
    if request in panel:
        return [request]
    if exact := [name for name in panel.columns if name.lower() == request.lower()]:
        return exact
    own = [name for name in panel.columns if name not in (*CANONICAL_DTYPES, "vwap")]
    return [
        name for name in own if fnmatchcase(name.lower(), request.lower()) and name not in _labelled(panel)
    ]


def _labelled(panel: Panel) -> list[str]:
    """The columns that were text."""
    return [name for name, values in panel.columns.items() if values.dtype == CANONICAL_DTYPES["sector"]]


def _own_factors(request: Any, name: str | None = None) -> list[Factor]:
    if isinstance(request, str):
        plugin = Plugin.read(request)
        request, name = plugin.load(), plugin.name
    if isinstance(request, Factor):
        return [request]
    if isinstance(request, Mapping):
        return [Factor(str(key), compute) for key, compute in request.items()]
    if isinstance(request, list | tuple) and not any(isinstance(item, str) for item in request):
        return [factor for item in request for factor in _own_factors(item)]
    if callable(request):
        return [Factor(name or str(getattr(request, "__name__", "factor")), request)]
    raise BfxError(
        f"{name or request!r} is not a factor. Give a function of `bars`, or a list or dict of them."
    )


def _notes(left_out: list[Factor], panel: Panel) -> tuple[str, ...]:
    if not left_out:
        return ()
    lacking = sorted({column for factor in left_out for column in factor.needs if column not in panel})
    names = ", ".join(factor.name for factor in left_out[:20]) + (", ..." if len(left_out) > 20 else "")
    return (f"Left out {len(left_out)} factors, since the data has no {' or '.join(lacking)}: {names}.",)
