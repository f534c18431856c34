"""The YAML in which rosbag2 describes a bag, and the QoS of its topics."""

from __future__ import annotations

import sys
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from skelarm_recording.errors import FormatError
from skelarm_recording.formats.bag import qos
from skelarm_recording.messages.topics import Topic

#: The last version that spells QoS as Humble does. Humble passes over the keys that it lacks.
METADATA_VERSION = 8
#: The one key at the top of ``metadata.yaml``.
ROOT_KEY = 'rosbag2_bagfile_information'


def offered_qos_text(topic: Topic, publishers: int = 1) -> str:
    """Return a topic's offered QoS. If it is unknown, that of so many ordinary publishers."""
    ordinary = qos.QosProfile(
        reliability=qos.RELIABLE if topic.reliable else qos.BEST_EFFORT,
        durability=qos.TRANSIENT_LOCAL if topic.latched else qos.VOLATILE,
    )
    return qos.profiles_text(qos.parse_profiles(topic.qos) or [ordinary] * publishers)


class ListedTopic(NamedTuple):
    """A topic, and how many messages it has."""

    name: str
    type: str
    qos: str
    type_hash: str
    messages: int


class ListedFile(NamedTuple):
    """One file of a bag."""

    name: str
    start_ns: int
    duration_ns: int
    messages: int


@dataclass
class BagDescription:
    """What rosbag2 keeps in ``metadata.yaml``, and of one file at that file's end."""

    topics: list[ListedTopic]
    files: list[ListedFile]
    custom_data: dict[str, str] = field(default_factory=dict)
    ros_distro: str = ''

    @classmethod
    def joined(cls, parts: Iterable[BagDescription]) -> BagDescription:
        """Describe the bag that these files make up."""
        whole = cls([], [])
        topics: dict[str, ListedTopic] = {}
        for part in parts:
            whole.files += part.files
            whole.custom_data.update(part.custom_data)
            whole.ros_distro = part.ros_distro or whole.ros_distro
            for topic in part.topics:
                if known := topics.get(topic.name):
                    offered = known.qos
                    if topic.qos != offered:
                        offered = qos.merged_qos(offered, topic.qos)
                    topic = known._replace(qos=offered, messages=known.messages + topic.messages)
                topics[topic.name] = topic
        whole.topics = list(topics.values())
        return whole

    @classmethod
    def from_text(cls, text: str) -> BagDescription:
        """Read what `to_text` wrote. FormatError if it is anything else."""
        import yaml

        try:
            stored = yaml.load(text, getattr(yaml, 'CSafeLoader', yaml.SafeLoader))
            return cls(
                [_listed_topic(entry) for entry in stored['topics_with_message_count']],
                [_listed_file(entry) for entry in stored['files']],
                dict(stored['custom_data']),
                stored['ros_distro'],
            )
        except (yaml.YAMLError, LookupError, TypeError, ValueError) as error:
            raise FormatError(f'its description for rosbag2 is malformed ({error!r})') from error

    def to_text(self) -> str:
        """Return the YAML that ends a file."""
        import yaml

        # A file with no messages has no time.
        filled = [file for file in self.files if file.messages] or self.files
        start_ns = min(file.start_ns for file in filled)
        end_ns = max(file.start_ns + file.duration_ns for file in filled)
        stored = {
            'version': METADATA_VERSION,
            'storage_identifier': 'mcap',
            **_extent(start_ns, end_ns - start_ns, sum(file.messages for file in self.files)),
            'topics_with_message_count': [_topic_entry(topic) for topic in self.topics],
            'compression_format': '',
            'compression_mode': '',
            'relative_file_paths': [file.name for file in self.files],
            'files': [
                {'path': file.name, **_extent(file.start_ns, file.duration_ns, file.messages)}
                for file in self.files
            ],
            'custom_data': self.custom_data,
            'ros_distro': self.ros_distro,
        }
        dumper = getattr(yaml, 'CSafeDumper', yaml.SafeDumper)
        return yaml.dump(stored, Dumper=dumper, sort_keys=False, allow_unicode=True)

    def to_document(self) -> str:
        """Return the text of ``metadata.yaml``."""
        return f'{ROOT_KEY}:\n' + textwrap.indent(self.to_text(), '  ')


def _extent(start_ns: int, duration_ns: int, messages: int) -> dict[str, Any]:
    return {
        'starting_time': {'nanoseconds_since_epoch': int(start_ns)},
        'duration': {'nanoseconds': int(duration_ns)},
        'message_count': int(messages),
    }


def _topic_entry(topic: ListedTopic) -> dict[str, Any]:
    return {
        'topic_metadata': {
            'name': topic.name,
            'type': topic.type,
            'serialization_format': 'cdr',
            'offered_qos_profiles': topic.qos,
            'type_description_hash': topic.type_hash,
        },
        'message_count': int(topic.messages),
    }


def _listed_topic(entry: dict[str, Any]) -> ListedTopic:
    about = entry['topic_metadata']
    # Each of a bag's many files repeats the same texts.
    return ListedTopic(
        name=sys.intern(about['name']),
        type=sys.intern(about['type']),
        qos=sys.intern(about['offered_qos_profiles']),
        type_hash=sys.intern(about['type_description_hash']),
        messages=int(entry['message_count']),
    )


def _listed_file(entry: dict[str, Any]) -> ListedFile:
    return ListedFile(
        name=entry['path'],
        start_ns=int(entry['starting_time']['nanoseconds_since_epoch']),
        duration_ns=int(entry['duration']['nanoseconds']),
        messages=int(entry['message_count']),
    )
