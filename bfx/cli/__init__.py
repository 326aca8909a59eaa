"""The command line: click and nothing else. Heavy imports happen inside the commands."""

import gc
import os
import sys

import click

from bfx.cli import data, explain, factor, pages, runs, tools
from bfx.errors import BfxError
from bfx.heap import share_one_heap

_INTERRUPTED = 130
_SHOW_CURSOR = "\x1b[?25h"


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="bfx-backtest", prog_name="bfx")
def bfx() -> None:
    """Uncertainty-aware factor backtesting.

    \b
    Examples:
      bfx backtest --strategy sigma-gate          the demo, on a synthetic market
      bfx backtest --data prices.csv              your own data
      bfx factor --data prices.csv --formula 'rev=-delta(close, 5) / close'
      bfx sweep --data prices.csv --grid strategy.keep=0.7,0.9 --grid cost_bps=0,5
      bfx predict --data prices.csv               tomorrow's book
    """


for command in (
    runs.backtest,
    runs.sweep,
    runs.predict,
    runs.audit,
    explain.explain,
    factor.factor,
    data.data,
    *pages.COMMANDS,
    *tools.COMMANDS,
):
    bfx.add_command(command)


def main() -> None:
    share_one_heap()
    # Collecting garbage while pandas, numba and torch are imported finds nothing, slowly.
    gc.set_threshold(1_000_000)
    try:
        # On Windows, click would swap --factors 'pe*' for the names of files.
        status = bfx(standalone_mode=False, prog_name="bfx", windows_expand_args=False) or 0
    except click.ClickException as error:
        error.show()
        status = error.exit_code
    except (click.Abort, KeyboardInterrupt):
        click.echo(_SHOW_CURSOR, err=True, nl=False)  # A progress bar hides it. Pipes never get this.
        click.echo("Interrupted. Finished windows and sweep points are kept for the same command.", err=True)
        os._exit(_INTERRUPTED)  # Worker threads would otherwise finish their jobs first.
    except (BfxError, OSError, MemoryError) as error:
        if os.environ.get("BFX_DEBUG"):
            raise
        cause = (
            "Out of memory. Use fewer assets, dates or factors." if isinstance(error, MemoryError) else error
        )
        click.echo(f"Error: {cause}", err=True)
        status = 1
    gc.freeze()  # Likewise on the way out.
    sys.exit(status)
