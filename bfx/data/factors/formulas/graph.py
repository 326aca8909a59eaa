"""Formulas as a graph in which equal parts are one node, and its evaluation."""

import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import xxhash

from bfx.data.factors.factor import Bars, Factor
from bfx.kernels import Array

_MOST_KEPT_BYTES = 400e6  # Beyond this, or a few arrays of a large panel, a shared part is computed again.
_FEWEST_KEPT = 8


class Node:
    """`function` of `arguments`, which are nodes, plain values or `Bars` itself, for the data.

    Called with the data, it is a factor's `compute`. `needs` are the columns without which it has no value.
    """

    def __init__(self, function: Callable[..., Array], *arguments: Any, needs: Iterable[str] = ()) -> None:
        self.function, self.arguments = function, arguments
        self.parts = [argument for argument in arguments if isinstance(argument, Node)]
        self.needs: frozenset[str] = frozenset(needs).union(*(part.needs for part in self.parts))
        self.depth: int = 1 + max((part.depth for part in self.parts), default=0)
        self.size: int = 1 + sum(part.size for part in self.parts)
        keys = [argument.key if isinstance(argument, Node) else argument for argument in arguments]
        self.key: int = xxhash.xxh3_128_intdigest(repr((id(function), keys)).encode())

    def __call__(self, bars: Bars) -> Array:
        return _Evaluator(bars, [self]).value(self)


@dataclass
class _Slot:
    uses: int = 0
    value: Array | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)


class _Evaluator:
    """Computes each distinct node once, from any number of threads, and lets it go after its last use."""

    def __init__(self, bars: Bars, roots: Iterable[Node]) -> None:
        self._bars = bars
        self._slots: dict[int, _Slot] = {}
        self._kept: set[int] = set()
        self._room = max(_MOST_KEPT_BYTES // (4 * bars.panel.close.size), _FEWEST_KEPT)
        waiting = list(roots)
        while waiting:
            node = waiting.pop()
            if node.key not in self._slots:
                self._slots[node.key] = _Slot()
                waiting += node.parts
            self._slots[node.key].uses += 1

    def value(self, node: Node) -> Array:
        slot = self._slots[node.key]
        # Locks are taken from the whole to its parts, so no two threads can block each other.
        with slot.lock:
            value = slot.value
            if value is None:
                given = [self.value(item) if isinstance(item, Node) else item for item in node.arguments]
                with np.errstate(all="ignore"):
                    value = node.function(*(self._bars if item is Bars else item for item in given))
            slot.uses -= 1
            if slot.uses <= 0:
                slot.value = None
                self._kept.discard(node.key)
            elif len(self._kept) < self._room:
                slot.value = value
                self._kept.add(node.key)
        return value


def sharing(factors: Iterable[Factor], bars: Bars) -> list[Factor]:
    """The same factors for one pass over `bars`, in which formulas share what they have in common."""
    factors = list(factors)
    evaluator = _Evaluator(bars, [factor.compute for factor in factors if isinstance(factor.compute, Node)])

    def shared(factor: Factor) -> Factor:
        node = factor.compute
        return replace(factor, compute=lambda _: evaluator.value(node)) if isinstance(node, Node) else factor

    return list(map(shared, factors))
