"""The YAML in which rosbag2 describes a bag, and the QoS of its topics."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from skelarm_recording.formats.bag import qos
from skelarm_recording.messages.topics import Topic

#: The last version that Humble reads. Later releases read it too.
METADATA_VERSION = 5


def offered_qos_text(topic: Topic, publishers: int = 1) -> str:
    """Return a topic's offered QoS. If it is unknown, that of so many ordinary publishers."""
    ordinary = qos.QosProfile(
        reliability=qos.RELIABLE if topic.reliable else qos.BEST_EFFORT,
        durability=qos.TRANSIENT_LOCAL if topic.latched else qos.VOLATILE,
    )
    return qos.profiles_text(qos.parse_profiles(topic.qos) or [ordinary] * publishers)


def metadata_text(
    topics: Sequence[tuple[Any, ...]], file_name: str, start_ns: int, duration_ns: int
) -> str:
    """Describe a bag of one file, given the name, type, offered QoS and count of each topic."""
    import yaml

    def extent() -> dict[str, Any]:
        return {
            'starting_time': {'nanoseconds_since_epoch': int(start_ns)},
            'duration': {'nanoseconds': int(duration_ns)},
            'message_count': int(sum(topic[-1] for topic in topics)),
        }

    keys = ('name', 'type', 'offered_qos_profiles')
    metadata = {
        'version': METADATA_VERSION,
        'storage_identifier': 'mcap',
        **extent(),
        'topics_with_message_count': [
            {
                'topic_metadata': dict(zip(keys, about, strict=True), serialization_format='cdr'),
                'message_count': int(count),
            }
            for *about, count in topics
        ],
        'compression_format': '',
        'compression_mode': '',
        'relative_file_paths': [file_name],
        'files': [{'path': file_name, **extent()}],
    }
    return yaml.safe_dump(metadata, sort_keys=False, allow_unicode=True)
