"""Did sigma help? The same forecasts, steps and costs, with sigma flattened or swapped."""

from collections import ChainMap
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bfx.engine.evaluation import stand_ins
from bfx.engine.evaluation.bootstrap import ROUNDING, sharpe_gain_interval, sign_of_gain
from bfx.engine.evaluation.performance import brief, excess_returns, sharpe
from bfx.engine.targets import Targets
from bfx.engine.trading.ledger import Ledger
from bfx.engine.trading.simulator import simulate
from bfx.kernels import Array
from bfx.pipeline.forecast import Forecasts
from bfx.pipeline.trade import Trading
from bfx.strategies.known import Known
from bfx.strategies.naming import name_of
from bfx.strategies.optimizer.step import Optimize
from bfx.strategies.step import Stage, Step, find
from bfx.strategies.strategy import Strategy
from bfx.threads import in_threads

HELPS, HURTS, NO_EVIDENCE = "helps", "hurts", "no evidence"
_ORDER = ("mu", "no-risk-model", "volatility", "shuffled", "equal-exposure")


@dataclass(frozen=True)
class Verdict:
    controls: pd.DataFrame
    returns: dict[str, Array]  # Each control's net returns
    word: str | None
    sentence: str


NOT_USED = Verdict(pd.DataFrame(), {}, None, "The strategy does not use sigma.")


@dataclass(frozen=True, eq=False)
class Controls:
    """Variations of a run's strategy beside its own ledger. Long-only books are compared on excess return."""

    forecasts: Forecasts
    trading: Trading
    jobs: int | None

    def verdict(self, seed: int) -> Verdict:
        known, forecast, strategy = (
            self.forecasts.known,
            self.forecasts.forecast,
            self.trading.decisions.strategy,
        )
        if not strategy.uses_sigma(self.trading.decisions.books, known, forecast):
            return NOT_USED
        own = self.trading.ledger
        swaps: dict[str, Callable[[], Known]] = {
            "mu": lambda: known.with_sigma_of(stand_ins.flattened(forecast), steady=True),
            "no-risk-model": lambda: known.with_sigma_of(
                stand_ins.flattened(forecast), correlated=False, steady=True
            ),
            "volatility": lambda: known.with_sigma_of(stand_ins.from_volatility(forecast, known.volatility)),
            "shuffled": lambda: known.with_sigma_of(stand_ins.shuffled(forecast, known.panel.assets, seed)),
        }
        if not find(strategy.steps, Optimize):
            del swaps["no-risk-model"]

        def traded(name: str) -> dict[str, Ledger]:
            targets = self._targets(strategy, swaps[name]())
            ledger = self._simulate(targets)
            if name != "mu":
                return {name: ledger}
            scale = own.gross_exposure.mean() / max(ledger.gross_exposure.mean(), 1e-12)
            return {name: ledger, "equal-exposure": self._simulate(targets.scaled(scale))}

        done = ChainMap(*in_threads(traded, swaps, self.jobs))
        ledgers = {name: done[name] for name in _ORDER if name in done}
        controls = pd.DataFrame(
            [
                {"control": name, **self._brief(ledger), **self._gain(own, ledger)}
                for name, ledger in ledgers.items()
            ]
        )
        returns = {name: self._returns(ledger) for name, ledger in ledgers.items()}
        return Verdict(controls, returns, *judge(controls, own.long_only))

    def step_by_step(self) -> pd.DataFrame:
        """The plainest book, and then each further step added in order, against the row before."""
        steps = self.trading.decisions.strategy.steps
        optimize = find(steps, Optimize)
        included = [
            step for step in steps if step.stage == Stage.SIZE or (name_of(step) == "hold" and not optimize)
        ]
        rungs = [("mu", list[Step]())] if optimize and not optimize.against_benchmark else []
        rungs.append(("optimize" if optimize else "mu", list(included)))
        for added in [step for step in steps if step not in included]:
            included.append(added)
            rungs.append((name_of(added), [step for step in steps if step in included]))
        ledgers = [
            *in_threads(self._ledger_of, [own for _, own in rungs[:-1]], self.jobs),
            self.trading.ledger,
        ]
        rows = [
            {"step": name, **self._brief(ledger), **(self._gain(ledger, ledgers[place - 1]) if place else {})}
            for place, ((name, _), ledger) in enumerate(zip(rungs, ledgers, strict=True))
        ]
        table = pd.DataFrame(rows, columns=[*rows[0], *self._gain(ledgers[0], ledgers[0])])
        return table.astype({"verdict": "str"})

    def _ledger_of(self, steps: Sequence[Step]) -> Ledger:
        return self._simulate(self._targets(Strategy.named(steps), self.forecasts.known))

    def _targets(self, strategy: Strategy, known: Known) -> Targets:
        return strategy.targets(known, self.trading.desk.broker(self.trading.costs))

    def _simulate(self, targets: Targets) -> Ledger:
        return simulate(targets, self.trading.desk.venue, self.trading.costs, "totals")

    def _brief(self, ledger: Ledger) -> dict[str, float]:
        return brief(ledger, self.trading.desk.benchmark, self.trading.desk.periods)

    def _returns(self, ledger: Ledger) -> Array:
        """Zero after ruin, so that all books cover the same dates."""
        return np.pad(ledger.net_returns, (0, len(self.trading.desk.benchmark) - len(ledger.flows)))

    def _gain(self, ledger: Ledger, other: Ledger) -> dict[str, float | str]:
        desk, own, theirs = self.trading.desk, self._brief(ledger), self._brief(other)
        series = [self._returns(ledger), self._returns(other)]
        if self.trading.ledger.long_only:
            series = [excess_returns(returns, desk.benchmark) for returns in series]
        low, high = sharpe_gain_interval(series[0], series[1], desk.periods, desk.venue.timing.horizon)
        return {
            "sharpe_gain": sharpe(series[0], desk.periods) - sharpe(series[1], desk.periods),
            "ci_low": low,
            "ci_high": high,
            "drawdown_change": own["max_drawdown"] - theirs["max_drawdown"],
            "turnover_change": own["turnover"] - theirs["turnover"],
            "verdict": {1: HELPS, -1: HURTS, 0: NO_EVIDENCE}[sign_of_gain(low, high)],
        }


def judge(controls: pd.DataFrame, long_only: bool = False) -> tuple[str, str]:
    """One word and one sentence. To help, sigma must beat both no sigma and a shuffled one."""
    rows = controls.set_index("control").to_dict("index")
    blind, shuffled, volatility = rows["mu"], rows["shuffled"], rows["volatility"]
    if np.isnan(blind["ci_low"] + blind["sharpe_gain"]):
        return NO_EVIDENCE, "No evidence that sigma helped: the run has too few bars or trades to tell."
    measure, without = (
        ("the information ratio", blind["information_ratio"])
        if long_only
        else ("net Sharpe", blind["sharpe"])
    )
    figures = (
        f"{measure} was {without + blind['sharpe_gain']:.2f} with it and {without:.2f} "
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
