"""From a formula's syntax tree to a graph of operators, checking every name and argument on the way."""

import ast
import math
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np

from bfx.data.factors.factor import Bars, Factor
from bfx.data.factors.formulas import functions
from bfx.data.factors.formulas.functions import FUNCTIONS, SPELLINGS, Function
from bfx.data.factors.formulas.graph import Node
from bfx.data.factors.formulas.names import Names, bare, column
from bfx.data.factors.formulas.syntax import MOST_NESTING, TOO_DEEP, Source, Token
from bfx.data.factors.operators import shift
from bfx.errors import BfxError, LookAheadError, UnknownNameError
from bfx.kernels import Array

MOST_OPERATIONS = 10_000  # With the formulas that it names written out
_ALL_BARS = 100_000_000
_OPERATORS: dict[type, str] = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div", ast.Pow: "power"},
    **{ast.Gt: "gt", ast.GtE: "ge", ast.Lt: "lt", ast.LtE: "le", ast.Eq: "eq", ast.NotEq: "ne"},
    **{ast.And: "and", ast.Or: "or"},
}
_NUMBERS = ("bars", "lag", "level", "span", "halflife", "total", "limit")

Value = Node | float | str
Argument = tuple[Value, Token]


def compile_formula(source: Source, names: Names | None = None, about: str = "") -> Factor:
    """With the data's `names`, a column that it lacks is a mistake. Without, it is one of `needs`."""
    compiler = _Compiler(source, names)
    node = compiler.series(compiler.read(source.tree, 1))
    return Factor(source.name, node, tuple(sorted(node.needs)), about or " ".join(source.text.split()))


def _everywhere(bars: Bars, number: float) -> Array:
    return np.broadcast_to(np.float32(number), bars.panel.shape)


def _single(values: Array) -> Array:
    return values.astype(np.float32)


class _Compiler:
    def __init__(self, source: Source, names: Names | None) -> None:
        self.source, self.names, self.has_data = source, names or Names(), names is not None
        self.as_qlib = any(token.text.startswith("$") for token in source.tokens)
        self.labels = {column(name).key for name in self.names.labelled}

    def read(self, tree: ast.expr, depth: int) -> Argument:
        token = self.source.token_at(tree)
        if depth > MOST_NESTING:
            raise self.source.mistake(token, TOO_DEEP)
        parts: Sequence[ast.expr]
        match tree:
            case ast.Name():
                return self._leaf(token), token
            case ast.Call(func=ast.Name(), args=parts, keywords=[]) if token.kind == "name":
                name = token.text
            case ast.BinOp(left, operator, right) | ast.Compare(left, [operator], [right]):
                name, parts = _OPERATORS[type(operator)], [left, right]
            case ast.BoolOp(logic, [first, *others]):
                rest = (
                    others[0] if len(others) == 1 else ast.copy_location(ast.BoolOp(logic, others), others[0])
                )
                name, parts = _OPERATORS[type(logic)], [first, rest]
            case ast.IfExp(body=test, test=this, orelse=that):
                name, parts = "if", [test, this, that]
            case ast.UnaryOp(ast.Invert(), operand):
                name, parts = "not", [operand]
            case ast.UnaryOp(sign, operand):
                factor = -1.0 if isinstance(sign, ast.USub) else 1.0
                return self._call("mul", token, [(factor, token), self.read(operand, depth + 1)]), token
            case ast.Compare():
                raise self.source.mistake(token, "Comparisons do not chain. Join them with &&.")
            case _:
                raise self.source.mistake(token, "An operator or a value is missing, or a comma is astray.")
        return self._call(name, token, [self.read(part, depth + 1) for part in parts]), token

    def series(self, argument: Argument) -> Node:
        value = self._numeric(argument)
        return value if isinstance(value, Node) else Node(_everywhere, Bars, value)

    def _leaf(self, token: Token) -> Value:
        if token.kind != "name":
            return float(token.text) if token.kind == "number" else token.text[1:-1]
        node = self.names.find(token.text)
        if node is None:
            if token.text.lower() in FUNCTIONS:
                raise self.source.mistake(token, f"{token.text} is a function, and needs its arguments.")
            raise self._unknown("numeric column or name", token, self.names.choices())
        if self.has_data and (lacking := sorted(node.needs.difference(self.names.columns))):
            raise self.source.mistake(token, f"This needs the column {lacking[0]!r}, which the data lacks.")
        return node

    def _call(self, written: str, token: Token, given: list[Argument]) -> Value:
        name = self._meaning(written, given)
        if name not in FUNCTIONS:
            raise self._unknown("function", token, SPELLINGS)
        function = FUNCTIONS[name]
        takes_data, usage = function.usage.startswith("data, "), function.usage.removeprefix("data, ")
        kinds = usage.replace("?", "").replace("...", "").split(", ")
        if usage.endswith("..."):
            kinds += [kinds[-1]] * (len(given) - len(kinds))
        if not len(kinds) - usage.count("?") <= len(given) <= len(kinds):
            raise self.source.mistake(token, f"Write {written}({usage.replace('?', '')}).")
        arguments = [self._argument(kind, argument) for kind, argument in zip(kinds, given, strict=False)]
        if len({own.key for own in arguments if isinstance(own, Node)} & self.labels) > 1:
            raise self.source.mistake(token, "This takes one column of groups. For two, nest two calls.")
        value = self._applied(function, [Bars, *arguments] if takes_data else arguments)
        if isinstance(value, Node) and value.depth > MOST_NESTING:
            raise self.source.mistake(token, TOO_DEEP)
        if isinstance(value, Node) and value.size > MOST_OPERATIONS:
            raise self.source.mistake(token, f"This takes more than {MOST_OPERATIONS:,} operations.")
        return value

    def _meaning(self, written: str, given: list[Argument]) -> str:
        """Qlib and the paper use a few names for two things each. The second argument tells which."""
        name, second = written.lower(), given[1][0] if len(given) == 2 else None
        if name == "rank" and second is not None:
            return "ts_rank"
        if name in ("max", "min") and second is not None:
            qlibs = self.as_qlib and written in ("Max", "Min")
            is_window = isinstance(second, float) and (qlibs or second >= 2)
            return name if is_window else "greater" if name == "max" else "less"
        if name == "mean" and self.as_qlib and isinstance(second, float) and 0 < second < 1:
            return "ema"
        return name

    def _argument(self, kind: str, argument: Argument) -> Any:
        value, token = argument
        if kind == "asset":
            if not isinstance(value, str):
                raise self.source.mistake(token, "Give an asset's name, in quotes.")
            return value
        if kind in ("by", "groups") and isinstance(value, Node):
            return value
        if kind not in _NUMBERS:
            return self.series(argument) if kind in ("x", "y", "by", "groups") else self._numeric(argument)
        if not isinstance(value, float) or not math.isfinite(value):
            raise self.source.mistake(token, f"`{kind}` must be a plain number.")
        if value < 0 and kind in ("bars", "lag", "span", "halflife"):
            message = "A negative number of bars would read the future. A label is not a factor."
            raise self.source.mistake(token, message, LookAheadError)
        if kind == "lag":
            return min(int(value), _ALL_BARS)
        if kind == "bars" and (value >= 1 or (self.as_qlib and value == 0)):
            return min(int(value), _ALL_BARS) or _ALL_BARS
        if kind == "bars" or (not 0 <= value <= 1 if kind == "level" else value <= 0):
            rule = {"bars": "at least 1", "level": "from 0 to 1"}.get(kind, "above 0")
            raise self.source.mistake(token, f"`{kind}` must be {rule}.")
        return 2 / value - 1 if kind == "span" and value < 1 else value  # Qlib's way to give the decay

    def _numeric(self, argument: Argument) -> Node | float:
        value, token = argument
        if isinstance(value, str):
            raise self.source.mistake(token, "Text is no value. A column's name may go in `backticks`.")
        return Node(_single, value) if isinstance(value, Node) and value.key in self.labels else value

    def _applied(self, function: Function, arguments: list[Any]) -> Value:
        apply = function.apply
        if not any(isinstance(argument, Node) for argument in arguments):
            with np.errstate(all="ignore"):
                return float(apply(*map(np.float64, arguments)))
        if function.kind == "test":
            if self.as_qlib:
                return Node(functions.tested_as_qlib, apply, Bars, *arguments)
            return Node(functions.tested, apply, *arguments)
        if function.kind in ("window", "total"):
            whole = arguments[-1] if function.kind == "total" else None
            return Node(apply, *arguments, 1 if self.as_qlib else whole)
        if function.kind == "date":
            values, *others = arguments
            if apply is functions.neutralize:
                groups = next((other for other in others if other.key in self.labels), None)
                others = [groups, *(other for other in others if other.key not in self.labels)]
            return Node(apply, Node(Bars.in_universe, Bars, values), *others)
        if function in (FUNCTIONS["ref"], FUNCTIONS["delta"]):
            values, lag = arguments
            from_start = self.as_qlib and lag == 0
            earlier = Node(functions.first_value, values) if from_start else Node(shift, values, lag)
            return earlier if apply is shift else Node(apply, values, earlier)
        return Node(apply, *arguments)

    def _unknown(self, kind: str, token: Token, choices: Iterable[str]) -> BfxError:
        spellings = {choice.lower(): choice for choice in choices}
        nearest = get_close_matches(bare(token.text).lower(), spellings, n=1)
        hint = f" Did you mean {spellings[nearest[0]]!r}?" if nearest else ""
        return self.source.mistake(token, f"Unknown {kind} {bare(token.text)!r}.{hint}", UnknownNameError)
