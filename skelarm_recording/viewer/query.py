"""A request's checked parameters, and the reply to a request."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from skelarm_recording.analysis.listing.summary import json_safe
from skelarm_recording.errors import ParameterError


class Reply(NamedTuple):
    """A body with its type, and headers. An empty body is sent as status 204."""

    body: bytes
    type: str = 'application/octet-stream'
    headers: Mapping[str, str] | None = None


def json_reply(value: Any) -> Reply:
    """Encode as JSON that a browser accepts: NaN and infinity become null."""
    return Reply(json.dumps(json_safe(value), separators=(',', ':')).encode(), 'application/json')


class Query:
    """Each method raises ParameterError, with the reason, for a value that is absent or wrong."""

    def __init__(self, values: Mapping[str, str]) -> None:
        self._values = values

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def text(self, name: str, default: str | None = None) -> str:
        """Return a parameter as given."""
        text = self._values.get(name, default)
        if text is None:
            raise ParameterError(f'{name} is missing')
        return text

    def texts(self, name: str, most: int) -> list[str]:
        """Return up to `most` lines of a parameter."""
        items = self.text(name).split('\n')
        if len(items) > most:
            raise ParameterError(f'{name} lists {len(items)} items, and the most is {most}')
        return items

    def number(self, name: str) -> float:
        """Return a finite number."""
        text = self.text(name)
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if not abs(value) < 1e30:
            raise ParameterError(f'{name} must be a finite number, not {text[:40]!r}')
        return value

    def integer(self, name: str, low: int, high: int, default: str | None = None) -> int:
        """Return a whole number from `low` to `high`."""
        text = self.text(name, default)
        if not (text.isdecimal() and len(text) < 20 and low <= int(text) <= high):
            raise ParameterError(
                f'{name} must be a whole number, {low} to {high}, not {text[:40]!r}'
            )
        return int(text)
