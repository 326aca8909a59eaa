"""From keywords, a config file and `set` entries to checked Settings, and back into a manifest."""

import functools
import glob
import inspect
import json
import os
import re
import tomllib
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

import xxhash

from bfx.errors import BfxError, unknown
from bfx.folders import MANIFEST, checksum
from bfx.parameters import configure, fields_of, values_of
from bfx.plugins import Plugin, is_plugin, joined_names
from bfx.settings import (
    DataSettings,
    PredictSettings,
    ProcessSettings,
    Settings,
    SweepSettings,
    TearSheetSettings,
    belongs_to,
)

_Keywords = ParamSpec("_Keywords")
_Settings = TypeVar("_Settings", bound=DataSettings)
_Output = TypeVar("_Output")

EARLIER_DEFAULT = "mu-over-sigma+gate"
_OWNERS = ("model", "strategy")
_PATHS = ("data", "formulas", "factor_data", "forecasts", "weights", "benchmark", "holdings")
_SEPARATORS = {"model": "+", "strategy": "+", "factors": ","}  # Of the names in a setting
_IN_MEMORY = "<in memory>"


def takes(
    kind: Callable[_Keywords, _Settings],
) -> Callable[[Callable[[_Settings], _Output]], Callable[_Keywords, _Output]]:
    """Give a function of Settings the settings' own fields as its arguments, for editors and at run time."""

    def decorate(function: Callable[[_Settings], _Output]) -> Callable[_Keywords, _Output]:
        @functools.wraps(function)
        def call(*args: Any, **keywords: Any) -> _Output:
            if len(args) > 1 or (args and "data" in keywords):
                raise TypeError(f"{function.__name__}() takes the data once, and the rest as keywords.")
            return function(
                resolve(cast(type[_Settings], kind), keywords | ({"data": args[0]} if args else {}))
            )

        returns = inspect.signature(function).return_annotation
        cast(Any, call).__signature__ = inspect.signature(kind).replace(return_annotation=returns)
        return call

    return decorate


def resolve(kind: type[_Settings], given: Mapping[str, Any]) -> _Settings:
    """Defaults, then the config file, then keywords, then `set`."""
    saved = _read_config(given["config"]) if given.get("config") else {}
    saved = _settings_of(saved) if "format_version" in saved else saved
    commands = (SweepSettings, PredictSettings, TearSheetSettings)
    others = {name for command in commands for name in fields_of(command)} - set(fields_of(kind))
    values = flatten({key: value for key, value in saved.items() if key not in others})
    explicit = flatten(given)
    for owner in _OWNERS:  # A file's parameters for one model or strategy do not suit another.
        if owner in explicit and explicit[owner] != values.get(owner, fields_of(Settings)[owner].default):
            values = {key: value for key, value in values.items() if not key.startswith(owner + ".")}
    for key in ("grid", "column", "formula"):
        if values.get(key) and explicit.get(key):
            explicit[key] = {**values[key], **explicit[key]}
    values |= explicit
    for key, value in values.items():
        if isinstance(value, str) and value == _IN_MEMORY:
            raise BfxError(f"That run was given its {key} as a Python object, so pass {key} again.")
    return changed(kind(), values)


def _settings_of(manifest: Mapping[str, Any]) -> dict[str, Any]:
    """In format 1, `sigma-gate` named another book, which is the one to repeat."""
    settings = dict(manifest.get("settings", {}))
    if manifest["format_version"] == 1:
        for place in (settings, settings.get("grid") or {}):
            if "strategy" in place:
                text = re.sub(
                    r"(?<![\w/\\:-])sigma-gate(?![\w./\\-])", EARLIER_DEFAULT, json.dumps(place["strategy"])
                )
                place["strategy"] = json.loads(text)
    return settings


def changed(settings: _Settings, values: Mapping[str, Any]) -> _Settings:
    """A copy with flat `values`, in which `model.dropout` stands beside `cost_bps`."""
    nested = {key: value for key, value in values.items() if "." in key}
    for key in nested:
        if key.partition(".")[0] not in _OWNERS:
            raise unknown("setting", key, [f"{owner}.{key.partition('.')[2]}" for owner in _OWNERS])
    fields = {key: value for key, value in values.items() if key not in nested}
    if nested:
        fields["set"] = {**(getattr(settings, "set", None) or {}), **nested}
    return configure(settings, fields)


def flatten(values: Mapping[str, Any]) -> dict[str, Any]:
    """[model] and [strategy] tables and `set` become dotted keys, and dashes become underscores."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        key = str(key).replace("-", "_")
        if key in _OWNERS and isinstance(value, Mapping):
            names = {"name": key, "steps": key} if key == "strategy" else {"name": key}
            flat |= {names.get(name, f"{key}.{name.replace('-', '_')}"): item for name, item in value.items()}
        elif key in ("set", "grid", "column", "formula") and not isinstance(value, Mapping | None):
            raise BfxError(f"{key} must be a table of keys and values, not {value!r}.")
        elif key != "set":
            flat[key] = flatten(value) if key == "grid" and value else value
    if values.get("set"):
        flat |= flatten(values["set"])
    return flat


def recorded(settings: Settings, **resolved: Any) -> dict[str, Any]:
    """The settings that shape the result, as plain values from which --config repeats the run."""
    values = {
        key: value
        for key, value in (values_of(settings) | resolved).items()
        if not belongs_to(ProcessSettings, key)
    }
    texts = {"formula": dict(settings.formula)} if settings.formula else {}  # A formula may bear any name.
    return {key: plain(value, key in _PATHS) for key, value in values.items()} | texts


def fingerprint(settings: Settings, axes: Mapping[str, Sequence[Any]]) -> list[str]:
    """Text that changes when a plug-in or a second file does. An object in memory never matches again."""
    digests = list(input_digests(settings, axes).values())
    if any(plain(value) == _IN_MEMORY for _, value in _inputs(settings, axes)):
        digests.append(uuid.uuid4().hex)
    return digests


def input_digests(settings: Settings, axes: Mapping[str, Sequence[Any]] | None = None) -> dict[str, str]:
    """By path, the digest of each plug-in and of each file but the run's own data."""
    digests = {}
    for key, value in _inputs(settings, axes or {}):
        for item in value if isinstance(value, list | tuple) else [value]:
            if key in _PATHS and isinstance(item, str | os.PathLike):
                path = plain(item, is_path=True)
                matches = [path] if Path(path).exists() else glob.glob(path, recursive=True)  # noqa: PTH207
                files = sorted(file for place in map(Path, matches) for file in (place, *place.rglob("*")))
                checksums = [checksum(file) for file in files if file.is_file()]
                digests[path] = xxhash.xxh3_64_hexdigest("".join(checksums).encode())
            elif isinstance(item, str):
                names = joined_names(item, _SEPARATORS[key])
                digests |= {
                    plugin.path: plugin.digest for plugin in map(Plugin.read, filter(is_plugin, names))
                }
    return digests


def _inputs(settings: Settings, axes: Mapping[str, Sequence[Any]]) -> Iterator[tuple[str, Any]]:
    for key in (*_PATHS, *_SEPARATORS):
        if key in axes:
            yield from ((key, value) for value in axes[key])
        elif key != "data":
            yield key, getattr(settings, key, None)


def plain(value: Any, is_path: bool = False) -> Any:
    if isinstance(value, os.PathLike) or (is_path and isinstance(value, str)):
        return str(Path(value).expanduser().resolve())
    if isinstance(value, Mapping):
        return {key: plain(item, key in _PATHS) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        items = [plain(item, is_path) for item in value]
        return _IN_MEMORY if _IN_MEMORY in items else items
    if isinstance(value, str) and is_plugin(value):
        for separator in ",+":
            if len(names := joined_names(value, separator)) > 1:
                return separator.join(map(plain, names))
        file, _, name = value.rpartition(":")
        return f"{Path(file).resolve()}:{name}" if Path(file).is_file() else value
    if isinstance(value, date):
        return value.isoformat()
    if getattr(value, "shape", None) == ():  # A numpy scalar
        return value.item()
    return value if isinstance(value, str | int | float | None) else _IN_MEMORY


def repeated_manifest(settings: Settings) -> dict[str, Any]:
    """The content of --config, if it is a manifest."""
    content = _read_config(settings.config) if settings.config else {}
    return content if "format_version" in content else {}


def _read_config(file: str | os.PathLike[str]) -> dict[str, Any]:
    path = Path(file).expanduser()
    path = path / MANIFEST if path.is_dir() else path
    try:
        text = path.read_text(encoding="utf-8-sig")
        content = json.loads(text) if path.suffix.lower() == ".json" else tomllib.loads(text)
        return dict(content)
    except OSError as error:
        raise BfxError(f"Cannot read the config file {path}: {error.strerror}.") from None
    except (ValueError, TypeError) as error:
        raise BfxError(f"{path} is neither UTF-8 TOML nor a run's manifest.json: {error}.") from None
