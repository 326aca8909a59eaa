"""Flags made from a settings class, and the printing that all commands share."""

import json
import math
import sys
import typing
from collections.abc import Callable, Iterable
from dataclasses import Field
from typing import Any, Literal, TypeVar

import click

from bfx.parameters import fields_of, types_of

_Command = TypeVar("_Command", bound=Callable[..., Any])
_PAIRS = ("set", "grid", "column", "formula")

json_flag = click.option("--json", "as_json", is_flag=True, help="Print JSON for scripts, and nothing else")


def flags_of(settings: type, skip: Iterable[str] = ()) -> Callable[[_Command], _Command]:
    """A flag for each field. Values stay text here, and are checked where the Python keywords are."""

    def decorate(command: _Command) -> _Command:
        for name, field in reversed(fields_of(settings).items()):
            if name not in skip:
                command = _flag(name, field, types_of(settings)[name])(command)
        return command

    return decorate


def given(flags: dict[str, Any]) -> dict[str, Any]:
    """The flags that were passed, as keywords."""
    keywords = {name: value for name, value in flags.items() if value is not None and value != ()}
    for name in keywords.keys() & _PAIRS:
        pairs = [_pair(name, item) for item in keywords[name]]
        keywords[name] = dict(pairs)
        if name == "formula" and len(keywords[name]) < len(pairs):
            raise click.UsageError("Two formulas have the same name. Give each its own.")
    if "factors" in keywords:
        keywords["factors"] = ",".join(keywords["factors"])
    return keywords


def show(content: Any, *lines: str) -> None:
    """Print a rich renderable, and then plain lines. A pipe gets no colour and no wrapping."""
    from rich.console import Console

    from bfx.report.terminal import UNWRAPPED

    console = Console(width=None if sys.stdout.isatty() else UNWRAPPED, highlight=False)
    with console.capture() as captured:
        console.print(content)
    text = "\n".join([*(line.rstrip() for line in captured.get().splitlines()), *lines])
    encoding = sys.stdout.encoding or "utf-8"
    click.echo(text.encode(encoding, "replace").decode(encoding))


def show_json(content: Any) -> None:
    click.echo(json.dumps(_for_json(content), indent=2, allow_nan=False))


def _flag(name: str, field: Field[Any], kind: Any) -> Callable[[_Command], _Command]:
    flag, about = "--" + name.replace("_", "-"), field.metadata["about"]
    if kind is bool:
        return click.option(
            f"{flag}/--no-{flag[2:]}" if field.default else flag, is_flag=True, default=None, help=about
        )
    metavar = field.metadata["metavar"] or "N"
    if typing.get_origin(kind) is Literal:
        metavar = "|".join(typing.get_args(kind))
    about += "" if field.default is None else f" [{field.default}]"
    return click.option(flag, metavar=metavar, multiple=name in (*_PAIRS, "factors"), help=about)


def _pair(flag: str, item: str) -> tuple[str, str]:
    key, equals, value = item.partition("=")
    if not (key and equals):
        raise click.UsageError(f"--{flag} takes KEY=VALUE, not {item!r}.")
    return key.strip(), value


def _for_json(value: Any) -> Any:
    if hasattr(value, "columns"):
        value = value.to_dict("records")
    if isinstance(value, dict):
        return {str(key): _for_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_for_json(item) for item in value]
    if (isinstance(value, float) and not math.isfinite(value)) or value != value:  # NaT is unequal to itself.
        return None
    return value if isinstance(value, str | int | float | None) else str(value)
