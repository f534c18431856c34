"""Metadata as every format stores it: a mapping that fits both JSON and TOML.

The keys here are a file format, which docs/reference/state-log.md describes.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.topics import Topic
from skelarm_recording.recording.causes import is_cause
from skelarm_recording.recording.health import HealthReport
from skelarm_recording.recording.labels import is_label
from skelarm_recording.recording.metadata import Metadata, System

#: The version of what this package adds to the state log. The archive has a version of its own.
FORMAT_VERSION = 2
_REQUIRED_NUMBERS = ('received', 'rate', 'longest_gap')
_OPTIONAL_NUMBERS = ('stored', 'dropped', 'damaged', 'lost', 'bad', 'late_start')


def metadata_to_dict(metadata: Metadata) -> dict[str, Any]:
    """Return the stored form."""
    return {
        'version': FORMAT_VERSION,
        'producer': metadata.producer,
        'created_at': metadata.created_at,
        'description': metadata.description,
        'task': metadata.task,
        'start_ns': metadata.start_ns,
        'rate': metadata.rate,
        'clock': metadata.clock,
        'recording_id': metadata.recording_id,
        'part': metadata.part,
        'began_because': metadata.began_because,
        'ended_because': metadata.ended_because,
        'complete': metadata.complete,
        'urdf': metadata.urdf,
        'skeleton': metadata.skeleton,
        'topics': [_topic_to_dict(topic) for topic in metadata.topics.values()],
        'examples': metadata.examples,
        'health': metadata.health,
        'initial': metadata.initial,
        'extra': metadata.extra,
        'notes': metadata.notes,
        'lossy': metadata.lossy,
        'labels': metadata.labels,
        'marks': metadata.marks,
        'parameters': metadata.parameters,
        'system': metadata.system,
        'recorded_as': metadata.recorded_as,
        'boot_id': metadata.boot_id,
        'uptime_ns': metadata.uptime_ns,
        'causes': metadata.causes,
        'has_on_saved': metadata.has_on_saved,
    }


def metadata_from_dict(stored: Mapping[str, Any], latest: int = FORMAT_VERSION) -> Metadata:
    """Read the stored form, passing over keys that it does not know.

    Raises
    ------
    FormatError
        If its version is later than `latest`, or a value has the wrong type.
    """
    version = stored.get('version') if isinstance(stored, Mapping) else None
    if version not in range(1, latest + 1):
        raise FormatError(
            f'its format version is {version!r}, and this release reads up to {latest}: '
            'upgrade skelarm_recording'
        )
    metadata = Metadata(
        producer=_value(stored, 'producer', ''),
        created_at=_value(stored, 'created_at', ''),
        description=_value(stored, 'description', ''),
        task=_value(stored, 'task', ''),
        start_ns=_value(stored, 'start_ns', 0),
        rate=_value(stored, 'rate', 0.0),
        clock=_value(stored, 'clock', ''),
        recording_id=_value(stored, 'recording_id', ''),
        part=_value(stored, 'part', 1),
        began_because=_value(stored, 'began_because', ''),
        ended_because=_value(stored, 'ended_because', ''),
        complete=_value(stored, 'complete', True),
        urdf=_value(stored, 'urdf', ''),
        skeleton=_value(stored, 'skeleton', {}),
        topics=_topics(stored.get('topics', ())),
        examples=_value(stored, 'examples', {}),
        health=_value(stored, 'health', {}),
        initial=_value(stored, 'initial', {}),
        extra=_value(stored, 'extra', {}),
        notes=_value(stored, 'notes', []),
        lossy=_value(stored, 'lossy', {}),
        labels=_value(stored, 'labels', {}),
        marks=_value(stored, 'marks', []),
        parameters=_value(stored, 'parameters', []),
        system=_value(stored, 'system', {}),
        recorded_as=_value(stored, 'recorded_as', ''),
        boot_id=_value(stored, 'boot_id', ''),
        uptime_ns=_value(stored, 'uptime_ns', 0),
        causes=_value(stored, 'causes', []),
        has_on_saved=_value(stored, 'has_on_saved', False),
    )
    _check(metadata)
    for report in metadata.health.get('topics', {}).values():
        report.setdefault('lost', None)  # TOML has no way to say that it is unknown.
    return metadata


def _value(stored: Mapping[str, Any], key: str, default: Any) -> Any:
    """Return a key's value, which must have the type of its default."""
    value = stored.get(key, default)
    kind = type(default)
    if not isinstance(value, (int, float) if kind is float else kind):
        raise FormatError(f'its metadata key {key} is not a {kind.__name__}')
    return value


def _topic_to_dict(topic: Topic) -> dict[str, Any]:
    return {
        'name': topic.name,
        'type': topic.type,
        'definition': topic.definition,
        'reliable': topic.reliable,
        'latched': topic.latched,
        'qos': topic.qos,
        'type_hash': topic.type_hash,
    }


def topic_from_dict(stored: Mapping[str, Any]) -> Topic:
    """Read a stored topic. KeyError or TypeError if it is malformed."""
    return Topic(
        name=stored['name'],
        type=stored['type'],
        definition=stored.get('definition', ''),
        reliable=stored.get('reliable', True),
        latched=stored.get('latched', False),
        qos=stored.get('qos', ''),
        type_hash=stored.get('type_hash', ''),
    )


def _topics(stored: Any) -> dict[str, Topic]:
    try:
        return {topic.name: topic for topic in map(topic_from_dict, stored)}
    except (KeyError, TypeError) as error:
        raise FormatError(f'its list of topics is malformed ({error})') from error


def _check(metadata: Metadata) -> None:
    """Refuse malformed values now, while the error can still name the key."""
    validity = {
        'start_ns': abs(metadata.start_ns) < 2**63,
        'rate': 0 <= metadata.rate < 1e12,
        'topics': all(map(_is_topic, metadata.topics.values())),
        'notes': _is_list(metadata.notes, str),
        'lossy': all(map(_is_lossy_codec, metadata.lossy.values())),
        'labels': all(map(is_label, metadata.labels.values())),
        'marks': all(_is_event(mark, 'text') for mark in metadata.marks),
        'causes': all(map(is_cause, metadata.causes)),
        'parameters': all(_is_event(item, 'node', 'values') for item in metadata.parameters),
        'system': _is_system(metadata.system),
        'examples': all(_is_list(texts, str) for texts in metadata.examples.values()),
        'health': _is_health(metadata.health),
    }
    for key, is_valid in validity.items():
        if not is_valid:
            raise FormatError(f'its metadata key {key} is malformed')


def _is_list(items: Any, kind: Any) -> bool:
    return isinstance(items, list | tuple) and all(isinstance(item, kind) for item in items)


def _is_topic(topic: Topic) -> bool:
    texts = topic.name, topic.type, topic.definition, topic.qos, topic.type_hash
    return _is_list(texts, str) and _is_list((topic.reliable, topic.latched), int)


def _is_lossy_codec(stored: Any) -> bool:
    if not isinstance(stored, dict) or not isinstance(stored.get('codec'), str):
        return False
    resolution = stored.get('resolution', 1.0)
    quality = stored.get('quality', 1)
    return isinstance(resolution, int | float) and resolution > 0 and quality in range(1, 101)


def _is_event(event: Any, *text_keys: str) -> bool:
    if not isinstance(event, dict) or not isinstance(event.get('time_ns'), int):
        return False
    return abs(event['time_ns']) < 2**63 and _is_list([event.get(key) for key in text_keys], str)


def _is_system(system: System) -> bool:
    return _is_list(system.get('nodes', []), str) and _is_list(system.get('unanswered', []), str)


def _is_health(health: HealthReport) -> bool:
    topics = health.get('topics', {})
    return (
        _is_list(health.get('problems', []), str)
        and isinstance(health.get('dropped_frames', 0), int)
        and isinstance(topics, dict)
        and all(map(_is_topic_report, topics.values()))
    )


def _is_topic_report(report: Any) -> bool:
    if not isinstance(report, dict):
        return False
    gaps = report.get('gaps', [])
    if not _is_list(gaps, list) or any(len(gap) != 2 for gap in gaps):
        return False
    numbers = [report.get(key) for key in _REQUIRED_NUMBERS]
    numbers += (report.get(key) or 0 for key in _OPTIONAL_NUMBERS)
    numbers += (time for gap in gaps for time in gap)
    return _is_list(numbers, int | float)
