"""A page is sent on, and the sender's folders are nobody's business."""

import html
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from jinja2.utils import htmlsafe_json_dumps
from markupsafe import escape

# A whole setting, or one of a list of plug-ins or files: its folder, and then its name
_PATH = re.compile(r"(?:^|(?<=[,+]))\s*((?:/|~/|[A-Za-z]:[\\/]|\\\\)(?:(?!\.py:|,\s*/).)*[/\\]([^,+:]+))")
_SPELLINGS: tuple[Callable[[str], str], ...] = (
    lambda text: str(escape(text)),  # In the markup
    lambda text: str(htmlsafe_json_dumps(html.escape(text, quote=False)))[1:-1],  # In a chart
)


def local_paths(value: Any) -> Iterator[tuple[str, str]]:
    """Each absolute path in some settings, with its last part.

    >>> list(local_paths({"data": "/my files/a.csv", "factors": ["default,/x/f.py:gap"], "day": "%d/%m/%Y"}))
    [('/my files/a.csv', 'a.csv'), ('/x/f.py', 'f.py')]
    """
    if isinstance(value, str):
        yield from _PATH.findall(value)
    elif isinstance(value, Mapping):
        yield from local_paths([item for key, item in value.items() if key != "formula"])
    elif isinstance(value, list | tuple):
        for item in value:
            yield from local_paths(item)


def without_folders(markup: str, settings: Any) -> str:
    """Wherever a path of `settings` stands, only its last part is left. Files of one name are numbered."""
    seen: Counter[str] = Counter()
    aliases: dict[str, str] = {}
    for path, name in dict(local_paths(settings)).items():
        seen[name] += 1
        alias = name if seen[name] == 1 else f"{name} ({seen[name]})"
        aliases |= {spelt(path): spelt(alias) for spelt in _SPELLINGS}
    if not aliases:
        return markup
    longest_first = "|".join(map(re.escape, sorted(aliases, key=len, reverse=True)))
    return re.sub(longest_first, lambda found: aliases[found[0]], markup)
