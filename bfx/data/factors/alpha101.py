"""The 101 Formulaic Alphas. They are in alpha101.txt, which is an ordinary file of formulas."""

from functools import cache
from pathlib import Path

from bfx.data.factors.factor import Factor
from bfx.data.factors.formulas.compiler import compile_formula
from bfx.data.factors.formulas.files import formula_sources


@cache
def alpha101() -> tuple[Factor, ...]:
    return tuple(map(compile_formula, formula_sources(None, Path(__file__).with_suffix(".txt"))))
