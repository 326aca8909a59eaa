"""The command line of a script that compares bfx with a package in another environment.

The script runs twice: with bfx, and again in the other Python. The two share a scratch folder.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

_AS_PEER = "--as-peer"


def parser_for(doc: str, package: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=doc.splitlines()[0])
    parser.add_argument("data", type=Path, help="daily bars with open, high, low, close and volume")
    parser.add_argument("python", type=Path, help=f"an interpreter that can import {package}")
    return parser


def main(parser: argparse.ArgumentParser, compare: Callable[..., None], peer: Callable[[Path], None]) -> None:
    """`compare` gets the arguments and the `folder`. `peer` is what `run_peer` has the other Python do."""
    if sys.argv[1:2] == [_AS_PEER]:
        peer(Path(sys.argv[2]))
        return
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        compare(folder=Path(folder), **vars(arguments))


def run_peer(python: Path, folder: Path) -> None:
    subprocess.run([python.absolute(), Path(sys.argv[0]).resolve(), _AS_PEER, folder], check=True, cwd=folder)
