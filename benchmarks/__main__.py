"""Prints the rows of docs/benchmarks.md. Without options, those that need only this project."""

import argparse
import compileall
from functools import partial
from pathlib import Path

import bfx
from benchmarks import ledger, networks, optimizer, peers, reading, scale
from benchmarks.measuring import bfx_process

parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
parser.add_argument("--peers", type=Path, help="folder with baseline.py, peer_qlib.py and data/")
parser.add_argument("--qlib-python", type=Path, help="a Python that has pyqlib")
parser.add_argument("--cvxportfolio-python", type=Path, help="a Python that has cvxportfolio")
parser.add_argument("--only", nargs="+", help="the parts to run, by their names in this file")
arguments = parser.parse_args()

parts = {
    "networks": networks.measure,
    "ledger": ledger.measure,
    "reading": reading.measure,
    "scale": scale.measure,
    "next-day": scale.next_day,
}
if arguments.cvxportfolio_python:
    parts["optimizer"] = partial(optimizer.against_cvxportfolio, arguments.cvxportfolio_python.absolute())
if arguments.peers:
    folder = arguments.peers.absolute()
    parts |= {
        "loop": partial(peers.research_loop, folder),
        "baseline": partial(peers.against_baseline, folder),
    }
    if arguments.qlib_python:
        parts["qlib"] = partial(peers.against_qlib, folder, arguments.qlib_python.absolute())

compileall.compile_dir(Path(bfx.__file__).parent, quiet=1)  # As pip does
bfx_process("backtest")  # Compiles the kernels, as a user's first run does.
for name in arguments.only or parts:
    for row in parts[name]():
        print(f"| {' | '.join(row)} |", flush=True)
