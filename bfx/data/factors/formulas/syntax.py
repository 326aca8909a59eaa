"""From a formula's text to a syntax tree. Python's parser does the work, and nothing is ever evaluated."""

import ast
import re
from bisect import bisect_right
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from bfx.errors import BfxError

MOST_CHARACTERS = 10_000
MOST_NESTING = 200
TOO_DEEP = f"This nests more than {MOST_NESTING} operations deep."

_TOKEN = re.compile(
    r"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?(?!\w))
    |(?P<name>\${0,2}\w+(?:\.\w+)?|`[^`]+`)
    |(?P<text>'[^']*'|"[^"]*")
    |(?P<symbol>\*\*|&&|\|\||[<>=!]=|\S)""",
    re.VERBOSE,
)
# `a ? b : c` has the shape and the precedence of Python's `a if b else c`.
_IN_PYTHON = {"?": "if", ":": "else", "^": "**", "!": "~", "&": "and", "&&": "and", "|": "or", "||": "or"}
_IN_PYTHON |= {symbol: symbol for symbol in ("**", "<=", ">=", "==", "!=", *"+-*/<>~(),")}
# What a PDF or a Chinese keyboard gives in place of ASCII. Each keeps its place in the text.
_LOOKALIKES = str.maketrans("−–—×∗÷（），？：＜＞‘’“”\t\r\n", "---**/(),?:<>''\"\"   ")
_SHOWN = 45  # Characters on each side of a mistake


class Token(NamedTuple):
    kind: str
    text: str
    start: int


@dataclass(frozen=True)
class Source:
    name: str
    text: str
    origin: str = ""  # Such as "alphas.txt, line 3"

    @cached_property
    def tokens(self) -> list[Token]:
        if len(self.text) > MOST_CHARACTERS:
            raise BfxError(f"{self._title} is longer than the limit of {MOST_CHARACTERS:,} characters.")
        found = _TOKEN.finditer(self.text.translate(_LOOKALIKES))
        return [Token(str(match.lastgroup), match[0], match.start()) for match in found]

    @cached_property
    def tree(self) -> ast.expr:
        """Every name, number and quoted text is an `ast.Name`: `token_at` gives what was written."""
        self._check_brackets()
        try:
            return ast.parse(" ".join(self._python), mode="eval").body
        except (RecursionError, MemoryError):
            raise self.mistake(self.tokens[0], TOO_DEEP) from None
        except SyntaxError as error:
            raise self._explained(error) from None

    def names(self) -> list[Token]:
        """Those that are not called."""
        parts = list(ast.walk(self.tree))
        called = {part.func for part in parts if isinstance(part, ast.Call)}
        tokens = (self.token_at(part) for part in parts if isinstance(part, ast.Name) and part not in called)
        return [token for token in tokens if token.kind == "name"]

    def later_arguments(self, functions: Collection[str]) -> list[Token]:
        """The bare names that these functions are given, after their first argument."""
        calls = (part for part in ast.walk(self.tree) if isinstance(part, ast.Call))
        given = (call.args[1:] for call in calls if self.token_at(call).text.lower() in functions)
        return [self.token_at(part) for parts in given for part in parts if isinstance(part, ast.Name)]

    def token_at(self, node: ast.expr) -> Token:
        """The first token of a part of the tree."""
        return self.tokens[bisect_right(self._starts, node.col_offset) - 1]

    def mistake(self, token: Token, message: str, kind: type[BfxError] = BfxError) -> BfxError:
        """An error that quotes the formula, and marks the token."""
        from rich.cells import cell_len

        line = "".join(c if c.isprintable() else " " for c in self.text)
        before, after = line[: token.start], line[token.start :]
        before = "..." + before[-_SHOWN:] if len(before) > _SHOWN else before
        after = after[:_SHOWN] + "..." if len(after) > _SHOWN else after
        marks = " " * cell_len(before) + "^" * max(cell_len(token.text[:_SHOWN]), 1)
        return kind(f"{self._title}, character {token.start + 1}: {message}\n  {before}{after}\n  {marks}")

    @property
    def _title(self) -> str:
        return f"Formula {self.name[:60]!r}" + (f" ({self.origin})" if self.origin else "")

    @cached_property
    def _python(self) -> list[str]:
        words: list[str] = []
        for token in self.tokens:
            between_values = bool(words) and words[-1] in ("x", ")")
            if token.text.lower() in ("and", "or") and between_values:
                words.append(token.text.lower())
            elif token.kind == "symbol" and token.text not in _IN_PYTHON:
                hint = " To compare, use ==." if token.text == "=" else ""
                raise self.mistake(token, f"{token.text!r} has no meaning in a formula.{hint}")
            elif token.kind != "symbol" and between_values:
                raise self.mistake(token, "An operator or a comma is missing before this.")
            else:
                words.append(_IN_PYTHON[token.text] if token.kind == "symbol" else "x")
        return words

    @cached_property
    def _starts(self) -> list[int]:
        return list(accumulate((len(word) + 1 for word in self._python[:-1]), initial=0))

    def _check_brackets(self) -> None:
        if not self.tokens:
            raise BfxError(f"{self._title} is empty.")
        opened: list[Token] = []
        for token in self.tokens:
            if token.text == "(":
                opened.append(token)
                if len(opened) > MOST_NESTING:
                    raise self.mistake(token, TOO_DEEP)
            elif token.text == ")":
                if not opened:
                    raise self.mistake(token, "This bracket closes nothing.")
                opened.pop()
        if opened:
            raise self.mistake(opened[-1], "This bracket is never closed.")

    def _explained(self, error: SyntaxError) -> BfxError:
        token = self.tokens[bisect_right(self._starts, (error.offset or 0) - 1) - 1]
        if "'else'" in error.msg:
            return self.mistake(
                token, "A choice reads `test ? this : that`, with brackets round any inner one."
            )
        if token is self.tokens[-1] and token.text != ")":
            return self.mistake(token, "The formula ends too soon.")
        # A shell replaces $close by nothing, which leaves such a gap.
        hint = "" if "$" in self.text else " In a shell, put single quotes round a formula that has a $."
        return self.mistake(token, f"A value is missing here.{hint}")
