"""Labels: the booleans, numbers and text that users attach to a recording."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping

from skelarm_recording.errors import ParameterError

MAX_LABELS = 200
MAX_LABEL_CHARS = 1000
Label = bool | int | float | str
_NUMBER = re.compile(r'-?(0|[1-9][0-9]{0,17})(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?')


def parse_labels(items: Iterable[str]) -> dict[str, Label | None]:
    """Read ``KEY=VALUE`` items. An empty value is None, which removes the label.

    ``true`` and ``false`` are booleans. A number is one unless it is quoted or padded, as ``007``.
    """
    labels: dict[str, Label | None] = {}
    for item in items:
        key, equals, text = (part.strip() for part in item.partition('='))
        if len(item) > MAX_LABEL_CHARS:
            raise ParameterError(f'the label {key[:40]!r} is over {MAX_LABEL_CHARS} characters')
        if not key or not equals or not key.isprintable():
            raise ParameterError(f'a label is KEY=VALUE, or KEY= to remove it, not {item!r}')
        labels[key] = _typed(text.encode(errors='replace').decode()) if text else None
    return labels


def _typed(text: str) -> Label:
    if text.lower() in ('true', 'false'):
        return text.lower() == 'true'
    if number := _NUMBER.fullmatch(text):
        return float(text) if number[2] or number[3] else int(text)
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in '\'"' else text


def updated(labels: Mapping[str, Label], changes: Mapping[str, Label | None]) -> dict[str, Label]:
    """Return the labels after some changes. ParameterError if they would be too many."""
    merged = {key: value for key, value in {**labels, **changes}.items() if value is not None}
    if len(merged) > MAX_LABELS:
        raise ParameterError(f'a recording has at most {MAX_LABELS} labels')
    return merged


def is_label(value: object) -> bool:
    """Return whether a stored value can be a label."""
    return isinstance(value, bool | int | str) or (
        isinstance(value, float) and math.isfinite(value)
    )


def labels_text(labels: Mapping[str, Label]) -> str:
    """Spell labels as they are typed."""
    return ' '.join(f'{key}={text}' for key, text in custom_data_of(labels).items())


def custom_data_of(labels: Mapping[str, Label]) -> dict[str, str]:
    """Return labels as rosbag2's ``custom_data``, which has only text."""
    return {key: _spelt(value) for key, value in labels.items()}


def labels_of(custom_data: Mapping[str, str], known: Mapping[str, Label]) -> dict[str, Label]:
    """Return ``custom_data`` as labels that are spelt the same. Those `known` keep their type."""
    labels: dict[str, Label] = {}
    for key, text in custom_data.items():
        guess = known.get(key, text)
        if key not in known or _spelt(guess) != text:
            guess = _typed(text)
        labels[key] = guess if _spelt(guess) == text else text  # 1.10 is no number here.
    return labels


def label_item(key: str, text: str) -> str:
    """Return the ``KEY=VALUE`` that gives a label which is spelt exactly as `text`."""
    is_plain = text and text == text.strip() and _spelt(_typed(text)) == text
    return f'{key}={text}' if is_plain else f'{key}="{text}"'


def _spelt(value: Label) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
