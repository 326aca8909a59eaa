"""Did sigma help? The same forecasts and costs, with sigma taken away in four ways."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from operator import call

import numpy as np
import pandas as pd
import xxhash

from bfx.engine.evaluation.bootstrap import ROUNDING, sharpe_gain_interval, sign_of_gain
from bfx.engine.evaluation.performance import brief
from bfx.engine.forecast.forecast import Forecast
from bfx.engine.targets import Targets
from bfx.engine.trading.ledger import Costs, Ledger
from bfx.engine.trading.simulator import simulate
from bfx.engine.trading.venue import Venue
from bfx.kernels import Array, in_threads, kernel
from bfx.strategies.known import Known
from bfx.strategies.step import Stage, Step
from bfx.strategies.strategy import Strategy, name_of

HELPS, HURTS, NO_EVIDENCE = "helps", "hurts", "no evidence"


@dataclass(frozen=True)
class Verdict:
    controls: pd.DataFrame
    returns: dict[str, Array]  # Each control's net returns
    word: str
    sentence: str


@dataclass(frozen=True, eq=False)
class Trial:
    """A strategy's ledger, and the means to run variations of the strategy beside it."""

    strategy: Strategy
    sigma_steps: Sequence[Step]
    known: Known
    venue: Venue
    costs: Costs
    ledger: Ledger
    periods: float
    _ledgers: dict[tuple[int, ...], Ledger] = field(default_factory=dict)

    def verdict(self, forecast: Forecast, seed: int, jobs: int | None) -> Verdict:
        known = self.known

        def blind() -> dict[str, Ledger]:
            steps = [step for step in self.strategy.steps if step not in self.sigma_steps]
            targets = Strategy.named(steps).targets(known)
            ledger = self._ledgers[_key(steps)] = self._simulate(targets)
            scale = self.ledger.gross_exposure.mean() / max(ledger.gross_exposure.mean(), 1e-12)
            return {
                "mu": ledger,
                "equal-exposure": self._simulate(replace(targets, weights=targets.weights * scale)),
            }

        def stand_ins() -> dict[str, Ledger]:
            volatility = np.where(np.isnan(forecast.mu), np.float32("nan"), known.volatility)
            ring = np.argsort(
                [xxhash.xxh3_64_intdigest(name.encode(), seed) >> 1 for name in known.panel.assets]
            )
            changes = {"volatility": lambda _: volatility, "shuffled": lambda sigma: _from_next(sigma, ring)}
            return {
                name: self._simulate(self.strategy.targets(known.with_forecast(forecast.with_sigmas(change))))
                for name, change in changes.items()
            }

        first, second = in_threads(call, (blind, stand_ins), jobs)
        ledgers = {
            name: (first | second)[name] for name in ("mu", "volatility", "shuffled", "equal-exposure")
        }
        rows = [
            {"control": name, **brief(ledger, self.periods), **self._gain(self.ledger, ledger)}
            for name, ledger in ledgers.items()
        ]
        controls = pd.DataFrame(rows)
        returns = {name: self._returns(ledger) for name, ledger in ledgers.items()}
        return Verdict(controls, returns, *judge(controls))

    def attribution(self) -> pd.DataFrame:
        """The plain book, and then each further step added in order, against the row before."""
        steps = self.strategy.steps
        plain = [
            step
            for step in steps
            if step not in self.sigma_steps and (step.stage == Stage.SIZE or name_of(step) == "hold")
        ]
        before, included = self._ledger_of(plain), list(plain)
        rows = [{"step": "mu", **brief(before, self.periods)}]
        for added in (step for step in steps if step not in plain):
            included.append(added)
            after = self._ledger_of([step for step in steps if step in included])
            rows.append({"step": name_of(added), **brief(after, self.periods), **self._gain(after, before)})
            before = after
        table = pd.DataFrame(rows, columns=[*rows[0], *self._gain(before, before)])
        return table.astype({"verdict": "str"})

    def _ledger_of(self, steps: Sequence[Step]) -> Ledger:
        if len(steps) == len(self.strategy.steps):
            return self.ledger
        return self._ledgers.get(_key(steps)) or self._simulate(Strategy.named(steps).targets(self.known))

    def _simulate(self, targets: Targets) -> Ledger:
        return simulate(targets, self.venue, self.costs, detail=False)

    def _returns(self, ledger: Ledger) -> Array:
        """Zero after ruin, so that all books cover the same dates."""
        return np.pad(ledger.net_returns, (0, len(self.venue.dates) - len(ledger.flows)))

    def _gain(self, ledger: Ledger, other: Ledger) -> dict[str, float | str]:
        own, theirs = brief(ledger, self.periods), brief(other, self.periods)
        low, high = sharpe_gain_interval(
            self._returns(ledger), self._returns(other), self.periods, self.known.timing.horizon
        )
        return {
            "sharpe_gain": own["sharpe"] - theirs["sharpe"],
            "ci_low": low,
            "ci_high": high,
            "drawdown_change": own["max_drawdown"] - theirs["max_drawdown"],
            "turnover_change": own["turnover"] - theirs["turnover"],
            "verdict": {1: HELPS, -1: HURTS, 0: NO_EVIDENCE}[sign_of_gain(low, high)],
        }


def judge(controls: pd.DataFrame) -> tuple[str, str]:
    """One word and one sentence. To help, sigma must beat both no sigma and a shuffled one."""
    rows = controls.set_index("control").to_dict("index")
    blind, shuffled, volatility = rows["mu"], rows["shuffled"], rows["volatility"]
    if np.isnan(blind["ci_low"] + blind["sharpe_gain"]):
        return NO_EVIDENCE, "No evidence that sigma helped: the run has too few bars or trades to tell."
    figures = (
        f"net Sharpe was {blind['sharpe'] + blind['sharpe_gain']:.2f} with it and {blind['sharpe']:.2f} "
        f"without (gain {blind['sharpe_gain']:+z.2f}, "
        f"95% interval {blind['ci_low']:+z.2f} to {blind['ci_high']:+z.2f})"
    )
    if blind["verdict"] == HURTS:
        return HURTS, f"Sigma hurt: {figures}."
    if blind["verdict"] == NO_EVIDENCE:
        return NO_EVIDENCE, f"No evidence that sigma helped: {figures}."
    # Shuffling leaves market-wide sigma as it was, so it says nothing of a strategy that uses only that.
    if shuffled["verdict"] != HELPS and abs(shuffled["sharpe_gain"]) > ROUNDING:
        return (
            NO_EVIDENCE,
            f"No evidence that sigma helped: {figures}, but a shuffled sigma did about as well.",
        )
    rival = {
        HELPS: "and it beat trailing volatility in its place",
        HURTS: "but trailing volatility in its place did better still",
        NO_EVIDENCE: "but not clearly more than trailing volatility in its place",
    }
    return HELPS, f"Sigma helped: {figures}, {rival[volatility['verdict']]}."


def _key(steps: Sequence[Step]) -> tuple[int, ...]:
    return tuple(map(id, steps))


@kernel
def _from_next(sigma: Array, ring: Array) -> Array:
    """Each name takes the sigma of the next in `ring` that has one: the same one for as long as both last."""
    out = np.full(sigma.shape, np.nan, np.float32)
    for t in range(len(sigma)):
        names = ring[~np.isnan(sigma[t][ring])]
        for k in range(len(names)):
            out[t, names[k - 1]] = sigma[t, names[k]]
    return out
