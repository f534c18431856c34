"""The YAML in which rosbag2 describes a bag, and the QoS of its topics."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from skelarm_recording.messages.topics import Topic

#: The last version that Humble reads. Later releases read it too.
METADATA_VERSION = 5
_FOR_EVER = '\n    sec: 9223372036\n    nsec: 854775807'


def offered_qos_text(topic: Topic, publishers: int = 1) -> str:
    """Return the offered QoS with numbers for names, as versions before 9 have it."""
    policies = {
        'history': ' 1',
        'depth': ' 10',
        'reliability': ' 1' if topic.reliable else ' 2',
        'durability': ' 1' if topic.latched else ' 2',
        'deadline': _FOR_EVER,
        'lifespan': _FOR_EVER,
        'liveliness': ' 1',
        'liveliness_lease_duration': _FOR_EVER,
        'avoid_ros_namespace_conventions': ' false',
    }
    profile = '- ' + '\n  '.join(f'{key}:{value}' for key, value in policies.items())
    return '\n'.join([profile] * publishers)


def metadata_text(
    topics: Sequence[tuple[Any, ...]], file_name: str, start_ns: int, duration_ns: int
) -> str:
    """Describe a bag of one file, given the name, type, offered QoS and count of each topic."""

    def quoted(text: str) -> str:
        return json.dumps(text, ensure_ascii=False)  # A JSON string is a YAML string.

    extent = [
        'starting_time:',
        f'  nanoseconds_since_epoch: {start_ns}',
        'duration:',
        f'  nanoseconds: {duration_ns}',
        f'message_count: {sum(topic[-1] for topic in topics)}',
    ]
    lines = [f'version: {METADATA_VERSION}', 'storage_identifier: mcap', *extent]
    lines.append('topics_with_message_count:' + ('' if topics else ' []'))
    for name, kind, qos, count in topics:
        lines += [
            '  - topic_metadata:',
            f'      name: {quoted(name)}',
            f'      type: {quoted(kind)}',
            '      serialization_format: cdr',
            f'      offered_qos_profiles: {quoted(qos)}',
            f'    message_count: {count}',
        ]
    lines += ['compression_format: ""', 'compression_mode: ""']
    lines += ['relative_file_paths:', f'  - {quoted(file_name)}']
    lines += ['files:', f'  - path: {quoted(file_name)}', *(f'    {line}' for line in extent)]
    return '\n'.join(lines) + '\n'
