"""A strategy is a sequence of steps: score, gate, size, shape, hold, stop, scale."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bfx.engine.evaluation.leaks import first_difference, telling_cuts
from bfx.engine.targets import Targets
from bfx.errors import BfxError, LookAheadError, unknown
from bfx.kernels import Array
from bfx.parameters import configure, fields_of, values_of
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


@dataclass(frozen=True)
class Strategy:
    steps: tuple[Step, ...]

    @classmethod
    def named(cls, request: Any, changes: Mapping[str, Any] | None = None) -> "Strategy":
        """`request` is a name, `file.py:name`, a step or a function, a list of them, or names joined by +."""
        changes = changes or {}
        steps = list(_steps(request))
        for name in _OPTIONAL:
            if (changes.keys() & fields_of(STEPS[name])) - {key for step in steps for key in fields_of(step)}:
                steps.append(STEPS[name])
        sizing = [step for step in steps if step.stage == Stage.SIZE]
        if len(sizing) > 1:
            raise BfxError(
                f"A strategy sizes its book once, but this has {' and '.join(map(name_of, sizing))}."
            )
        steps += [] if sizing else [STEPS["long-short"]]
        if not {"hold", "top-k"} & set(map(name_of, steps)):  # The drop buffer sets top-k's holding period.
            steps.append(STEPS["hold"])
        steps.sort(key=lambda step: (step.stage, _place(step)))
        own = {key for step in steps for key in fields_of(step)}
        for key in changes.keys() - own:
            raise _no_such_setting(key, settable(steps))
        return cls(
            tuple(
                configure(step, {key: changes[key] for key in fields_of(step) if key in changes}, "strategy.")
                for step in steps
            )
        )

    @property
    def built_in(self) -> bool:
        return all(type(step) in _NAMES for step in self.steps)

    def settings(self) -> dict[str, Any]:
        """The values that repeat the strategy if set again: not None, nor one on which steps differ."""
        pairs = [pair for step in self.steps for pair in values_of(step).items()]
        plain = {key: value for key, value in pairs if isinstance(value, str | int | float)}
        return {
            key: value
            for key, value in plain.items()
            if all(own == value for name, own in pairs if name == key)
        }

    def books(self, known: Known, start: Sequence[Book] = ()) -> list[Book]:
        """The book before any step and after each. `start` holds the first of them, if already known."""
        books = list(start) or [Book(known.mu)]
        for step in self.steps[len(books) - 1 :]:
            books.append(_apply(step, books[-1], known))
        return books

    def targets(self, known: Known) -> Targets:
        book = Book(known.mu)
        for step in self.steps:
            book = _apply(step, book, known)
        return targets_of(book)

    def refuse_look_ahead(self, known: Known) -> None:
        """Stop if a user's step gives other books once later dates are cut off."""
        if self.built_in or len(known.mu) < 2:
            return
        whole = self.books(known)[1:]
        own = [book for step, book in zip(self.steps, whole, strict=True) if type(step) not in _NAMES]
        for cut in telling_cuts(own[0].values):
            for step, book, earlier in zip(self.steps, whole, self.books(known.until(cut))[1:], strict=True):
                if (row := first_difference(book.values[:cut], earlier.values)) is not None:
                    dates = known.dates
                    raise LookAheadError(
                        f"Step {name_of(step)!r} looks ahead: its book on {dates[row]:%Y-%m-%d} changes "
                        f"when the data after {dates[cut - 1]:%Y-%m-%d} is removed. Use earlier rows only.",
                        stage="strategy",
                    )


def settable(request: Any) -> set[str]:
    """The `strategy.*` keys that a strategy has, or gains by their being set."""
    steps = [*_steps(request), *(STEPS[name] for name in _OPTIONAL)]
    return {key for step in steps for key in fields_of(step)}


def targets_of(book: Book) -> Targets:
    return Targets(book.values.astype(np.float64, copy=False), book.band)


def name_of(step: Step) -> str:
    if isinstance(step, _ScoreFunction):
        return str(getattr(step.function, "__name__", "score"))
    return _NAMES.get(type(step), type(step).__name__)


def portable(request: Any) -> Any:
    """A request with its names looked up and its plug-ins read, so that another machine can build it."""
    if isinstance(request, list | tuple):
        return [portable(item) for item in request]
    if not isinstance(request, str):
        return request
    parts: list[Step | Plugin] = []
    for name in _split(request):
        if is_plugin(name):
            parts.append(Plugin.read(name))
        elif name in STRATEGIES or name in STEPS:
            parts += [STEPS[step] for step in STRATEGIES.get(name, (name,))]
        else:
            raise unknown("strategy", name, dict.fromkeys([*STRATEGIES, *STEPS]))
    return parts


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


def _steps(request: Any) -> Iterator[Step]:
    if isinstance(request, str):
        yield from _steps(portable(request))
    elif isinstance(request, Plugin):
        yield from _steps(request.load())
    elif isinstance(request, Strategy):
        yield from request.steps
    elif isinstance(request, list | tuple):
        yield from (step for item in request for step in _steps(item))
    elif isinstance(request, type) and issubclass(request, Step):
        with blaming(f"Step {request.__name__!r}"):
            step = request()
        yield step
    elif isinstance(request, Step):
        yield request
    elif callable(request) and not isinstance(request, type):
        yield _ScoreFunction(request)
    else:
        raise BfxError(
            f"{request!r} is not a strategy. Give a Step, a function of `known`, or a list of them."
        )


def _place(step: Step) -> int:
    """After sizing the order is fixed: a cap after neutrality, deleveraging after a volatility target."""
    return list(_NAMES).index(type(step)) if step.stage > Stage.SIZE and type(step) in _NAMES else len(_NAMES)


def _apply(step: Step, book: Book, known: Known) -> Book:
    book.values.flags.writeable = False
    reads = known.sigma_reads.total()
    with blaming(f"Step {name_of(step)!r}"), np.errstate(all="ignore"):
        book = _checked(step.apply(book, known), step, known)
    if step.stage == Stage.SIZE and known.idle.any():
        book = book.with_values(np.where(known.idle[:, None], np.nan, book.values))
    return replace(book, read_sigma=known.sigma_reads.total() > reads)


def _checked(book: Book, step: Step, known: Known) -> Book:
    if type(step) in _NAMES:
        return book
    name = f"Step {name_of(step)!r}"
    if not isinstance(book, Book):
        raise BfxError(f"{name} must return a Book, as in book.with_values(scores).")
    aligned = known.panel.aligned(book.values, name, known.rows)
    values = np.broadcast_to(aligned, known.mu.shape).astype(np.float64, order="C")
    if step.stage < Stage.SIZE:
        return book.with_values(np.where(np.isnan(known.mu), np.nan, values))
    if np.isinf(values).any():
        raise BfxError(f"Step {name_of(step)!r} gave an infinite weight.")
    return book.with_values(np.nan_to_num(values) if step.stage < Stage.HOLD else values)


def _no_such_setting(key: str, own: set[str]) -> BfxError:
    if owners := [name for name, step in STEPS.items() if key in fields_of(step)]:
        return BfxError(
            f"strategy.{key} belongs to the step {owners[0]!r}, which this strategy lacks. "
            f"Add it, as in --strategy mu+{owners[0]}."
        )
    return unknown("setting", f"strategy.{key}", [f"strategy.{name}" for name in sorted(own)])
