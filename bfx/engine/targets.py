"""The hand-off from a strategy to the ledger, and what passes between a policy and its account."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np
from numba.extending import overload

from bfx.engine.costs import Costs, Frictions
from bfx.kernels import PART, Array


@dataclass(frozen=True, eq=False)
class Targets:
    """(date, asset) fractions of equity, each decided at that date's close. NaN leaves a holding alone.

    So does `untouched`, where a policy chose to keep what it held, and a holding within `band` of a
    target other than zero.
    """

    weights: Array
    band: float = 0.0
    untouched: Array | None = None

    @property
    def ordered(self) -> Array:
        """The weights to trade to, and NaN elsewhere."""
        return self.weights if self.untouched is None else np.where(self.untouched, np.nan, self.weights)

    def scaled(self, factor: float) -> "Targets":
        return replace(self, weights=self.weights * factor)


class Holdings(NamedTuple):
    """An account at the close of a bar, worked out from that bar and earlier ones alone."""

    weights: Array  # (asset,) held now
    expected: Array  # (asset,) held once the orders already placed have filled
    gross: float  # Of `expected`
    equity: float  # In units of starting equity
    turnover: float  # Purchases plus sales since the policy was last asked, each over the equity of its bar


class Policy(Protocol):
    """A NamedTuple of arrays, whose `decide` is compiled into the account's own loop."""

    @staticmethod
    def decide(policy: Any, t: int, holdings: Holdings) -> Array:
        """(asset,) weights to trade to, with NaN to leave a holding alone."""


def ask(policy: Policy, t: int, holdings: Holdings) -> Array:
    return policy.decide(policy, t, holdings)


@overload(ask, strict=False, jit_options=PART)
def _ask_within_a_kernel(policy: Any, t: Any, holdings: Any) -> Any:
    return policy.instance_class.decide


class Broker(Protocol):
    """What a policy trades through. Nothing here is known with hindsight."""

    @property
    def costs(self) -> Costs: ...

    @property
    def frictions(self) -> Frictions: ...

    def follow(self, policy: Policy, bars: Array, band: float) -> None:
        """Open an account, ask `policy` at the close of each of `bars`, and fill its orders."""
