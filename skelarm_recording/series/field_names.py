"""The dotted names of a message's fields, and of the channels that they become."""

from __future__ import annotations

from collections.abc import Sequence

from skelarm_recording.messages.topics import Topic


def has_fields(topic: Topic, *names: str) -> bool:
    """Return whether a topic's definition has all of these dotted fields."""
    return {'.'.join(path) for path, _ in topic.schema.leaves}.issuperset(names)


def axes(name: str, letters: str = 'xyz') -> list[str]:
    """Return the dotted fields of a vector."""
    return [f'{name}.{letter}' for letter in letters]


def channels_of(topic: str, fields: Sequence[str]) -> tuple[str, ...]:
    """Return the names by which a topic's fields are plotted."""
    return tuple(f'{topic[1:]}.{name}' for name in fields)
