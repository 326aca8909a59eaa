"""The optimiser bar by bar: it sets each decision's aversion and turnover from what has happened so far."""

import math
from dataclasses import dataclass

import numpy as np

from bfx.engine.risk.bias import RiskBias
from bfx.engine.targets import Holdings
from bfx.kernels import Array
from bfx.strategies.known import Known
from bfx.strategies.optimizer.aversion import Aversion
from bfx.strategies.optimizer.posing import LIMITS, Brief, Fees, Mandate, Views, decide
from bfx.strategies.stops import Stops

_OPENING = 0.25  # Of the last book. Holdings this small are built up afresh.
_RISK_BAND = (0.95, 1.05)  # Inside it the aversion is left alone, since chasing the target costs trades.


@dataclass(frozen=True, eq=False)
class Appetite:
    """How large a book is wanted."""

    size: Array  # (date,) 1, less what the gate and deleveraging keep in cash
    volatility: float | None  # A year, against any benchmark. None asks for a gross exposure of about 1.
    turnover: float | None  # A year


class Optimizer:
    """A Policy for one account. Afterwards `weights`, `untouched` and `gave_way` hold its decisions."""

    def __init__(
        self,
        known: Known,
        views: Views,
        scale: Array,
        limits: tuple[Fees, Mandate],
        appetite: Appetite,
        decisions: Array,
        stops: Stops | None,
    ) -> None:
        dates, assets = views.mu.shape
        self.weights, self.untouched = np.full((dates, assets), np.nan), np.zeros((dates, assets), np.bool_)
        self.weights[decisions] = 0.0
        self.gave_way = np.zeros((dates, len(LIMITS)), np.bool_)
        self.reached = np.full(dates, np.nan)  # The book's size over the size that was wanted
        self._known, self._appetite, self._stops = known, appetite, stops
        self._decisions = set(decisions.tolist())
        correlations, (fees, mandate) = known.risk.correlations, limits
        self._inputs, self._benchmark = (views, correlations, fees, mandate), mandate.benchmark
        sectors = int(mandate.sectors.max(initial=-1)) + 2
        self._memory = np.zeros(correlations.loadings.shape[2] + 1 + len(mandate.styles) + sectors + 2)
        self._no_stops = np.zeros(assets, np.bool_)
        self._bars_per_year = known.bars_per_year[:, 0].tolist()
        self._aversion = Aversion(views, scale, appetite.volatility is None, known.risk.halflife)
        self._last, self._gross = -1, 0.0  # Of the last decision
        self._bias, self._active, self._variance = RiskBias(known.risk.halflife), np.zeros(assets), 0.0
        self._credit = 0.0  # Turnover allowed less that spent

    def __call__(self, t: int, holdings: Holdings) -> Array:
        self._credit -= holdings.turnover
        barred = self._stops.barred(t, holdings.weights) if self._stops else self._no_stops
        if t not in self._decisions:
            self.weights[t, barred] = 0.0
            return np.asarray(self.weights[t])
        size, by_gross = float(self._appetite.size[t]), self._appetite.volatility is None
        wanted = size if by_gross else size * self._wanted_risk(t)
        opening = holdings.gross <= _OPENING * self._gross
        brief = Brief(
            holdings.equity,
            size,
            opening,
            math.inf if opening else self._turnover(t),
            self._aversion.bracket(t, wanted, opening),
            (0.0, math.inf) if by_gross else (wanted * _RISK_BAND[0], wanted * _RISK_BAND[1]),
        )
        outputs = self.weights, self.untouched, self.gave_way
        orders, self._gross, risk, aversion = decide(
            t, holdings.expected, barred, brief, self._inputs, self._memory, outputs
        )
        self.reached[t] = reached = (self._gross if by_gross else risk) / wanted if wanted else 1.0
        self._aversion.learn(t, t - self._last if self._last >= 0 else 1, aversion, wanted, reached)
        if not by_gross:
            self._active = self.weights[t] - (self._benchmark[t] * size if len(self._benchmark) else 0)
            self._variance = risk * risk / self._known.timing.horizon
        self._last = t
        return orders

    def _wanted_risk(self, t: int) -> float:
        """The target over the horizon, in the risk model's own terms: less the bias that it has shown."""
        assert self._appetite.volatility is not None
        known, names, since = self._known, np.flatnonzero(self._active), slice(self._last + 1, t + 1)
        returns = np.clip(known.returns[since][:, names] - known.market_returns[since], -1, 1)
        for outcome in (returns * self._active[names]).sum(axis=1).tolist():
            self._bias.add(outcome, self._variance)
        return self._appetite.volatility * math.sqrt(
            known.timing.horizon / self._bars_per_year[t] / self._bias.value
        )

    def _turnover(self, t: int) -> float:
        """This decision's share of the year's limit. The first book is bought whole, and paid off later."""
        if self._appetite.turnover is None:
            return math.inf
        share = self._appetite.turnover * (t - self._last) / self._bars_per_year[t]
        self._credit = min(self._credit, 0.0) + share
        return float(max(self._credit, share / 2))
