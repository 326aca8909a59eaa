"""A strategy is a sequence of steps: score, gate, size, shape, hold, stop, scale."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

import numpy as np

from bfx.engine.evaluation.leaks import first_difference, telling_cuts
from bfx.engine.forecast.forecast import Forecast
from bfx.engine.targets import Broker, Targets
from bfx.errors import BfxError, LookAheadError
from bfx.parameters import fields_of, values_of
from bfx.plugins import blaming
from bfx.strategies.known import Known
from bfx.strategies.naming import arranged, is_built_in, name_of
from bfx.strategies.optimizer.step import Optimize
from bfx.strategies.shaping import capped
from bfx.strategies.step import Book, PolicyStep, Stage, Step


@dataclass(frozen=True)
class Strategy:
    steps: tuple[Step, ...]

    @classmethod
    def named(cls, request: Any, changes: Mapping[str, Any] | None = None) -> "Strategy":
        return cls(arranged(request, changes or {}))

    @property
    def whole_array_steps(self) -> int:
        """How many steps come before the first policy, and so do not depend on costs or holdings."""
        return len(list(takewhile(lambda step: not isinstance(step, PolicyStep), self.steps)))

    def settings(self) -> dict[str, Any]:
        """The values that repeat the strategy if set again: not None, nor one on which steps differ."""
        pairs = [pair for step in self.steps for pair in values_of(step).items()]
        plain = {key: value for key, value in pairs if isinstance(value, str | int | float)}
        return {
            key: value
            for key, value in plain.items()
            if all(own == value for name, own in pairs if name == key)
        }

    def books(self, known: Known, broker: Broker, start: Sequence[Book] = ()) -> list[Book]:
        """The book before any step and after each. `start` holds the first of them, if already known."""
        books = list(start) or [Book(known.mu)]
        return [*books, *self._after(len(books) - 1, books[-1], known, broker)]

    def targets(self, known: Known, broker: Broker, start: Sequence[Book] = ()) -> Targets:
        """The same without keeping each step's book."""
        books = list(start) or [Book(known.mu)]
        return targets_of(deque(self._after(len(books) - 1, books[-1], known, broker), maxlen=1)[0])

    def uses_sigma(self, books: Sequence[Book], known: Known, forecast: Forecast) -> bool:
        """A user's step does if other sigmas give it another book."""
        rng = np.random.default_rng(0)

        def reads(step: Step, before: Book, after: Book) -> bool:
            if is_built_in(step):
                return isinstance(step, Optimize) or any(key.endswith("_sigma") for key in fields_of(step))
            other = forecast.with_sigmas(
                lambda part: part * rng.lognormal(size=part.shape).astype(part.dtype)
            )
            return (
                first_difference(after.values, _apply(step, before, known.with_sigma_of(other)).values)
                is not None
            )

        return any(map(reads, self.steps, books, books[1:]))

    def refuse_look_ahead(self, books: Sequence[Book], known: Known) -> None:
        """Stop if a user's step gives another book once later dates are cut off."""
        for step, before, after in zip(self.steps, books, books[1:], strict=False):
            for cut in () if is_built_in(step) or len(known.mu) < 2 else telling_cuts(after.values):
                earlier = _apply(step, before.until(cut), known.until(cut))
                if (row := first_difference(after.values[:cut], earlier.values)) is not None:
                    dates = known.dates
                    raise LookAheadError(
                        f"Step {name_of(step)!r} looks ahead: its book on {dates[row]:%Y-%m-%d} changes "
                        f"when the data after {dates[cut - 1]:%Y-%m-%d} is removed. Use earlier rows only.",
                        stage="strategy",
                    )

    def _after(self, done: int, book: Book, known: Known, broker: Broker) -> Iterator[Book]:
        absorbed: list[Step] = []
        for place, step in enumerate(self.steps[done:], done + 1):
            if is_built_in(step) and step in absorbed:
                pass
            elif isinstance(step, PolicyStep):
                later = list(filter(is_built_in, self.steps[place:]))
                with np.errstate(all="ignore"):
                    book = _tidied(step.decide(book, known, broker, later), step, known)
                absorbed = later * step.absorbs_later_steps
            else:
                book = _apply(step, book, known)
            yield book


def targets_of(book: Book) -> Targets:
    return Targets(book.values.astype(np.float64, copy=False), book.band, book.untouched)


def _apply(step: Step, book: Book, known: Known) -> Book:
    book.values.flags.writeable = False
    with blaming(f"Step {name_of(step)!r}"), np.errstate(all="ignore"):
        after = _checked(step.apply(book, known), book, step, known)
    if after.untouched is not None and not np.array_equal(after.values, book.values, equal_nan=True):
        after = replace(after, untouched=None)  # What is held is no longer what the policy thinks.
    if after.gated is not None and step.stage == Stage.GATE and not is_built_in(step):
        after = replace(after, gated=None)  # It never saw the gated names, and might have ruled them out.
    return _tidied(after, step, known)


def _tidied(book: Book, step: Step, known: Known) -> Book:
    if step.stage == Stage.SIZE and known.idle.any() and not isinstance(step, Optimize):
        book = book.with_values(np.where(known.idle[:, None], np.nan, book.values))
    if book.max_weight < np.inf and (np.abs(book.values) > book.max_weight * (1 + 1e-12)).any():
        book = capped(book)
    return book


def _checked(book: Book, before: Book, step: Step, known: Known) -> Book:
    if is_built_in(step):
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
    # Before `hold` a missing weight is 0, unless a policy had already left that holding alone.
    whole = (step.stage < Stage.HOLD) & ((step.stage == Stage.SIZE) | ~np.isnan(before.values))
    return book.with_values(np.where(whole, np.nan_to_num(values), values))
