"""One run, from the data to a Result."""

from bfx.configuration import takes
from bfx.engine.isolation import one_thread
from bfx.pipeline.evaluate import Evaluated, evaluate, forecast_scores
from bfx.pipeline.forecast import signals
from bfx.pipeline.process import Process
from bfx.pipeline.start import start
from bfx.pipeline.trade import trade
from bfx.report.result import Result
from bfx.settings import Settings
from bfx.threads import side_by_side


@takes(Settings)
def backtest(settings: Settings) -> Result:
    """Train, trade and score one strategy. `data` is a path, a DataFrame or a Panel, or None for the demo.

    The keywords are the command line's flags. Nothing is written unless `out` is given.
    """
    process = Process.of(settings)
    evaluated = _run(settings, process)
    with process.stage("tables"):
        result = evaluated.result(settings.jobs)
        del evaluated
    if settings.out is not None:
        result.save(settings.out, settings.overwrite)
    return result


def _run(settings: Settings, process: Process) -> Evaluated:
    settings, market = start(settings, process)
    source = signals(settings, market, process, rate_factors=True)
    with process.stage("trading"), one_thread(single_precision=False):
        # The forecasts' scores need nothing from trading, so they do not wait for it.
        trading, scores = side_by_side(
            lambda: trade(settings, market, source), lambda: forecast_scores(source), jobs=settings.jobs
        )
    return evaluate(settings, market, source, scores, trading, process)
