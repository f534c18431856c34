"""A field of a settings class, from which a node parameter, a flag and an argument are made."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

#: Quoted text, though not from an apostrophe inside a word; or else one character.
_TOKEN = re.compile(r"""(?<!\w)(?:"[^"]*"|'[^']*')|.""", re.S)


def setting(default: Any, help: str, metavar: str | None = None) -> Any:
    """Return the field. `metavar` is for its flag."""
    return dataclasses.field(default=default, metadata={'help': help, 'metavar': metavar})


def with_tuples(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Return settings as JSON gave them back, with their lists as tuples again."""
    return {key: tuple(item) if isinstance(item, list) else item for key, item in stored.items()}


def split_list(text: str) -> list[str]:
    """Return the items of ``a,b`` or ``['a', 'b']``. Commas in quotes or brackets stay."""
    text = text.strip()
    is_bracketed = text.startswith('[') and text.endswith(']')
    items = ['']
    depth = 0
    for token in _TOKEN.findall(text[1:-1] if is_bracketed else text):
        depth += (token in ('(', '[')) - (token in (')', ']'))
        if token == ',' and depth <= 0:
            items.append('')
        else:
            items[-1] += token
    return list(filter(None, (_unquoted(item.strip(), is_bracketed) for item in items)))


def _unquoted(item: str, is_bracketed: bool) -> str:
    is_quoted = len(item) > 1 and item[0] == item[-1] and item[0] in '\'"'
    # Without brackets, 'a' in b or c == 'd' only happens to begin and end with a quote.
    if is_quoted and (is_bracketed or item[0] not in item[1:-1]):
        return item[1:-1]
    return item
