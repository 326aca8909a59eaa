"""The formulas of a run: those of --formulas FILE, and then those of --formula."""

import csv
import json
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

from bfx.data.factors.formulas.syntax import Source
from bfx.errors import BfxError

MOST_BYTES = 10_000_000

_NAME = r"\w[\w#.-]*+(?: [\w#.-]++)*+"
_NAMED = re.compile(rf"""["']?({_NAME})["']?\s*+(=(?!=)|[:：])(.*)""")
_LIST_ITEM = re.compile(rf"""(?:- |(["']?{_NAME}["']?\s*+[=:]\s*+))?(["'])(.*)\2,?""")  # Of Python or YAML
_COMMENT = re.compile(r"(?:^|\s)#")
_JOINING = tuple("+-*/^<>=&|?:,")
_HEADER = re.compile(r'(?:^|[,;\t])[" ]*+(?:formula|expression|expr)[" ]*+(?:$|[,;\t])', re.IGNORECASE)


def formula_sources(formula: Mapping[str, str] | None, file: str | os.PathLike[str] | None) -> list[Source]:
    if not isinstance(formula, Mapping | None):
        raise BfxError(f"formula must be a table of names and texts, not {formula!r}.")
    sources = [] if file is None else _read(Path(file).expanduser())
    for name, text in (formula or {}).items():
        if not isinstance(text, str) or not re.fullmatch(_NAME, str(name)):
            raise BfxError(f"--formula takes NAME=EXPRESSION, with a plain name, not {name}={text}.")
        sources.append(Source(str(name), text))
    for name, count in Counter(["date", "asset", *(source.name for source in sources)]).items():
        if count > 1:
            raise BfxError(f"The name {name!r} is taken already. Give each formula a name of its own.")
    return sources


def _read(path: Path) -> list[Source]:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise BfxError(f"{path} is over {MOST_BYTES // 10**6} MB, the limit for a file of formulas.")
        text = path.read_text(encoding="utf-8-sig")
        reader = {".json": _from_json, ".csv": _from_table, ".tsv": _from_table}.get(path.suffix.lower())
        sources = list((reader or _from_lines)(text, path.name))
    except OSError as error:
        raise BfxError(f"Cannot read the formulas in {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise BfxError(f"{path} is not UTF-8 text. Save it in that encoding.") from None
    except (json.JSONDecodeError, RecursionError, csv.Error) as error:
        raise BfxError(f"Cannot read the formulas in {path}: {error}.") from None
    if not sources:
        raise BfxError(f"{path} holds no formulas. Write one a line, as NAME = EXPRESSION.")
    return sources


def _from_lines(text: str, file: str) -> Iterator[Source]:
    """`NAME = TEXT`, `NAME: TEXT` or a bare formula, which is its own name. An unfinished one runs on.

    >>> [source.name for source in _from_lines("# Mine\\nAlpha#1: (open -\\n close)\\n$low / $high", "")]
    ['Alpha#1', '$low / $high']
    """
    entries: list[tuple[str, list[str], int]] = []
    open_brackets = open_choices = 0
    for number, written in enumerate(text.splitlines(), 1):
        line = _COMMENT.split(written, maxsplit=1)[0].strip()
        if listed := _LIST_ITEM.fullmatch(line):
            line = (listed[1] or "") + listed[3]
        if not line or line in ("[", "]", "{", "}") or re.fullmatch(r"\[\w+\]", line):
            continue
        named = _NAMED.fullmatch(line)
        if named and (named[2] == "=" or open_choices <= 0):
            line, open_brackets, open_choices = named[3].strip(), 0, 0
            entries.append((named[1], [line], number))
        elif entries and (open_brackets > 0 or _runs_on(entries[-1][1][-1], line, bool(entries[-1][0]))):
            entries[-1][1].append(line)
        else:
            open_brackets = open_choices = 0
            entries.append(("", [line], number))
        open_brackets += line.count("(") - line.count(")")
        open_choices += line.count("?") - line.count(":")
    for name, lines, number in entries:
        formula = " ".join(lines).strip()
        formula = formula[1:-1] if re.fullmatch(r"""(["']).*\1""", formula) else formula
        yield Source(name or formula, formula, f"{file}, line {number}")


def _runs_on(before: str, line: str, is_named: bool) -> bool:
    """Among bare formulas, a line that starts with a minus is a new one."""
    return (
        not before
        or before.endswith(_JOINING)
        or (line.startswith(_JOINING) and (is_named or line[0] != "-"))
    )


def _from_json(text: str, file: str) -> Iterator[Source]:
    content = json.loads(text, object_pairs_hook=tuple)
    if not isinstance(content, tuple) or not all(isinstance(formula, str) for _, formula in content):
        raise BfxError(f'{file} must hold one object, such as {{"name": "formula"}}.')
    return (Source(name, formula, file) for name, formula in content)


def _from_table(text: str, file: str) -> Iterator[Source]:
    """Under a header that says which column is which, or else a name and then a formula."""
    lines = text.splitlines(keepends=True)  # A line break in a cell still parts two words.
    top = next((at for at, line in enumerate(lines) if _HEADER.search(line)), -1)
    found = re.search(r"[,;\t]", lines[top] if top >= 0 else text)
    rows = csv.reader(lines[max(top, 0) :], delimiter=found[0] if found else ",", skipinitialspace=True)
    headers = [cell.strip().lower() for cell in next(rows)] if top >= 0 else ["name", "formula"]
    at = next((at for at, header in enumerate(headers) if _HEADER.fullmatch(header)), 1)
    named = next((headers.index(header) for header in ("name", "factor") if header in headers), int(at == 0))
    for row in rows:
        if len(row) > max(at, named):
            # In the last column, a formula's own commas need no quotes.
            formula = ",".join(filter(None, row[at:] if at == len(headers) - 1 else row[at : at + 1])).strip()
            if formula:
                yield Source(
                    row[named].strip() or formula, formula, f"{file}, line {max(top, 0) + rows.line_num}"
                )
