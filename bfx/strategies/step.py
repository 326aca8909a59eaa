"""A Step is one small rule: it takes a Book and what is Known, and gives a Book."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import TYPE_CHECKING, ClassVar, TypeVar

import numpy as np

from bfx.kernels import Array

if TYPE_CHECKING:
    from bfx.engine.targets import Broker
    from bfx.strategies.known import Known

_Step = TypeVar("_Step", bound="Step")


class Stage(IntEnum):
    """Steps run in this order, however they were listed."""

    SCORE = 1
    GATE = 2
    SIZE = 3
    SHAPE = 4
    HOLD = 5
    STOP = 6
    SCALE = 7


@dataclass(frozen=True, eq=False)
class Book:
    """(date, asset) `values`, each row decided at that date's close.

    Until sizing they are scores, which start as mu, and NaN abstains. After it they are fractions of
    equity, and NaN leaves a holding alone.
    """

    values: Array
    budget: Array | float = 1.0  # (date, 1): the gross exposure that sizing hands out
    leverage: Array | float = 1.0  # (date, 1): what scaling has applied so far
    band: float = 0.0
    max_weight: float = math.inf  # A cap that no later step may break
    gated: Array | None = None  # The scores that the built-in gate took out, and NaN elsewhere
    caution: float = 0.0  # Epistemic sigmas that the gate adds to the cost of a trade
    untouched: Array | None = None  # Where a policy's weight is what it already held, so nothing is ordered
    remarks: tuple[str, ...] = ()  # For the run's notes

    def with_values(self, values: Array) -> "Book":
        return replace(self, values=values)

    def until(self, rows: int) -> "Book":
        arrays = {name: value[:rows] for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        return replace(self, **arrays)  # type: ignore[arg-type]

    def scaled(self, factor: Array) -> "Book":
        """Every weight times a (date, 1) factor. What is removed stays in cash."""
        return replace(
            self, values=self.values * factor.astype(self.values.dtype), leverage=self.leverage * factor
        )


class Step:
    """Subclass it as a frozen dataclass: the fields become `strategy.*` settings.

    Row t of the result may use rows up to t only.
    """

    stage: ClassVar[Stage] = Stage.SCORE

    def apply(self, book: Book, known: "Known") -> Book:
        raise NotImplementedError


class PolicyStep(Step):
    """A step that decides bar by bar, from the past and the holdings of an account that follows it."""

    absorbs_later_steps: ClassVar[bool] = False  # Whether it carries out `later` itself

    def decide(self, book: Book, known: "Known", broker: "Broker", later: Sequence[Step]) -> Book:
        """`later` holds the built-in steps that come after this one."""
        raise NotImplementedError


def find(steps: Sequence[Step], kind: type[_Step]) -> _Step | None:
    return next((step for step in steps if isinstance(step, kind)), None)
