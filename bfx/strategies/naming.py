"""From what a user asks for, by name or as objects, to the steps that are run and their order."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from bfx.errors import BfxError, unknown
from bfx.kernels import Array
from bfx.parameters import configure, fields_of
from bfx.plugins import Plugin, blaming, is_plugin
from bfx.strategies import STEPS, STRATEGIES
from bfx.strategies.known import Known
from bfx.strategies.step import Book, Stage, Step

# Setting a parameter of one of these adds it to any strategy.
_OPTIONAL = (
    "quantiles",
    "top-k",
    "neutral",
    "cap",
    "hold",
    "rebalance",
    "no-trade-band",
    "stop-loss",
    "volatility-target",
)
_NAMES = {type(step): name for name, step in STEPS.items()}
_SHARED_KEYS = {"long_only", "weighting"}  # Several steps have these, so they add none.


def arranged(request: Any, changes: Mapping[str, Any]) -> tuple[Step, ...]:
    """`request` is a name, `file.py:name`, a step or a function, a list of them, or names joined by +."""
    steps = _requested(_opened(request), changes)
    if len(sizing := [step for step in steps if step.stage == Stage.SIZE]) > 1:
        raise BfxError(f"A strategy sizes its book once, but this has {' and '.join(map(name_of, sizing))}.")
    steps += [] if sizing else [STEPS["long-short"]]
    if not {"hold", "top-k", "optimize"} & set(map(name_of, steps)):  # These set their own holding period.
        steps.append(STEPS["hold"])
    for key in changes.keys() - _keys(steps):
        raise _no_such_setting(key, settable(request))
    return tuple(
        configure(step, {key: changes[key] for key in fields_of(step) if key in changes}, "strategy.")
        for step in _in_order(steps)
    )


def settable(request: Any, given: Iterable[str] = ()) -> set[str]:
    """The `strategy.*` keys that a strategy has, or gains by their being set, once those `given` are."""
    parts = _opened(request)
    sized = any(step.stage == Stage.SIZE for step in _steps(parts))
    optional = [STEPS[name] for name in _OPTIONAL if not (sized and STEPS[name].stage == Stage.SIZE)]
    keys = _keys(optional) - _SHARED_KEYS | ({"score_sigma"} if _is_default(parts) else set())
    return keys | _keys(_requested(parts, {key: None for key in given if key in keys}))


def is_built_in(step: Step) -> bool:
    return type(step) in _NAMES


def name_of(step: Step) -> str:
    if isinstance(step, _ScoreFunction):
        return str(getattr(step.function, "__name__", "score"))
    return _NAMES.get(type(step), type(step).__name__)


def portable(request: Any) -> list[Any]:
    """A request as a flat list, with names checked and plug-ins read, for another machine to build."""
    if isinstance(request, list | tuple):
        return [part for item in request for part in portable(item)]
    if not isinstance(request, str):
        return [request]
    for name in (names := _split(request)):
        if not (is_plugin(name) or name in STRATEGIES or name in STEPS):
            raise unknown("strategy", name, dict.fromkeys([*STRATEGIES, *STEPS]))
    return [Plugin.read(name) if is_plugin(name) else name for name in names]


def _requested(parts: Sequence[Any], changes: Mapping[str, Any]) -> list[Step]:
    """The steps that are named, and those that `changes` add. A built-in step counts once."""
    steps = list(_steps(parts))
    for name in _OPTIONAL:
        if (changes.keys() & fields_of(STEPS[name])) - _keys(steps) - _SHARED_KEYS:
            steps.append(STEPS[name])
    if _is_default(parts):
        # The optimiser is how the default sizes by mu and sigma. Any other way that is asked for replaces it.
        replaced = "score_sigma" in changes.keys() - _keys(steps) or any(
            name_of(step) == "mu-over-sigma" or (step.stage == Stage.SIZE and name_of(step) != "optimize")
            for step in steps
        )
        steps.append(STEPS["mu-over-sigma" if replaced else "optimize"])
    kinds = list(map(type, steps))
    return [
        step for place, step in enumerate(steps) if not (is_built_in(step) and type(step) in kinds[:place])
    ]


def _opened(request: Any) -> list[Any]:
    """Names and objects, with each plug-in replaced by what it holds."""
    parts = portable(request)
    return [item for part in parts for item in (_opened(part.load()) if isinstance(part, Plugin) else [part])]


def _is_default(parts: Sequence[Any]) -> bool:
    return any(isinstance(part, str) and part == "sigma-gate" for part in parts)


def _in_order(steps: Sequence[Step]) -> list[Step]:
    """By stage, and built-in steps as in STEPS. Up to sizing, a user's step keeps its place among them."""
    places = {kind: place for place, kind in enumerate(_NAMES)}
    built_in = iter(sorted(filter(is_built_in, steps), key=lambda step: places[type(step)]))
    staged = sorted(steps, key=lambda step: (step.stage, step.stage > Stage.SIZE and not is_built_in(step)))
    return [next(built_in) if is_built_in(step) else step for step in staged]


def _keys(steps: Sequence[Step]) -> set[str]:
    return {key for step in steps for key in fields_of(step)}


def _split(request: str) -> list[str]:
    """The names in `a+b`. A + that is followed by the rest of a path is part of that path."""
    parts: list[str] = []
    for part in map(str.strip, request.split("+")):
        if parts and is_plugin(request) and not (is_plugin(parts[-1]) or parts[-1] in (*STRATEGIES, *STEPS)):
            parts[-1] += "+" + part
        else:
            parts.append(part)
    return parts


class _ScoreFunction(Step):
    """The short way to write a step: a function of what is known, which returns scores."""

    def __init__(self, function: Callable[[Known], Array]) -> None:
        self.function = function

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _ScoreFunction) and other.function is self.function

    def apply(self, book: Book, known: Known) -> Book:
        return book.with_values(self.function(known))


def _steps(parts: Sequence[Any]) -> Iterator[Step]:
    """All but the default's optimiser, which may yet be replaced."""
    for part in parts:
        if isinstance(part, str):
            names = STRATEGIES.get(part, (part,))
            yield from (STEPS[name] for name in names if name != "optimize" or part == "optimize")
        elif isinstance(part, type) and issubclass(part, Step):
            with blaming(f"Step {part.__name__!r}"):
                step = part()
            yield step
        elif isinstance(part, Step):
            yield part
        elif callable(part) and not isinstance(part, type):
            yield _ScoreFunction(part)
        else:
            raise BfxError(
                f"{part!r} is not a strategy. Give a Step, a function of `known`, or a list of them."
            )


def _no_such_setting(key: str, own: set[str]) -> BfxError:
    if owners := [name for name, step in STEPS.items() if key in fields_of(step)]:
        return BfxError(
            f"strategy.{key} belongs to the step {owners[0]!r}, which this strategy lacks. "
            f"Add it, as in --strategy mu+{owners[0]}."
        )
    return unknown("setting", f"strategy.{key}", [f"strategy.{name}" for name in sorted(own)])
